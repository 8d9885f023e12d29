"""This module lists the English words that hint at the word endings in their translation.

English has no dictionary here, so its tagger learns from a corpus alone.
"""

from smt.languages.language import FunctionWords, Language, TranslationCues


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


class English(Language):
    words = FunctionWords(negative_clitics=("n't", "n’t"))
    cues = TranslationCues(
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
        subjects=_words("i you he she it we they"),
        other_auxiliaries=_words(
            "isn aren wasn weren hasn haven hadn couldn wouldn shouldn may might"
        ),
        adverbs=_words(
            "always just really still already often usually probably also ever even only all "
            "both sometimes almost actually finally"
        ),
        determiners=_words(
            "the a an my your his her its our their this that these those some any no every"
        ),
        other_function_words=_words("and or if when what how me him us them going"),
        past_ending="ed",
        past_forms=_words(
            "was were did had could ate became began bought broke brought built came caught chose "
            "drank drew drove fell felt flew forgot fought found gave got grew heard held hid kept "
            "knew led left lost made meant met paid ran rode said sang sat saw sent shook slept "
            "sold spent spoke stole stood swam taught thought threw told took understood went "
            "woke wore wrote"
        ),
        participles=_words(
            "born broken chosen done driven eaten forgotten given gone gotten known seen spoken "
            "stolen taken written"
        ),
    )


ENGLISH = English("en")
