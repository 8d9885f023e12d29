"""English, as a source of translations. As a target, it is learned from a corpus alone."""

from smt.languages.language import FunctionWords, Language, SourceCues


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


class English(Language):
    words = FunctionWords(negative_clitics=("n't", "n’t"))
    source_cues = SourceCues(
        pronouns=_words("i you he she it we they there who this that these those"),
        prepositions=_words(
            "of to in on at for with by from about into as than without over under like"
        ),
        auxiliaries=_words(
            "am 'm is 's are 're was were be been do does did don doesn didn have has had 've "
            "will 'll won would 'd can could should must let please"
        ),
        negations=_words("not 't n't no never nothing nobody"),
        persons=_words("he him his she her they them their we us our"),
        endings=("ing", "ed", "ss", "s"),
    )


ENGLISH = English("en")
