"""This module holds what the post-editor knows of Polish for sure, whatever its models say.

It repairs two kinds of agreement that translations seldom teach, and spares the partitive.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from smt.languages.language import RepairRules, TaggedWord
from smt.languages.polish_agreement import counted
from smt.languages.polish_words import CLASSES, WORDS
from smt.morphology import Dictionary, Tag, parse_tag

#: The object of these verbs may be in the genitive, to mean some of a thing: daj chleba.
_PARTITIVE_VERBS = """dać dawać podać dodać dodawać kupić dokupić nalać dolać wlać nasypać dosypać
    wsypać ukroić odkroić nałożyć dołożyć przynieść przywieźć pożyczyć wziąć nabrać zjeść wypić
    zostawić zrobić zaparzyć ugotować zagotować chcieć""".split()  # noqa: SIM905
#: These verbs surely take the accusative. Many others take the genitive: brakuje 4 plików.
_ACCUSATIVE_VERBS = """mieć posiadać zawierać widzieć zobaczyć znaleźć odnaleźć wykryć wybrać
    zaznaczyć usunąć usuwać skasować skopiować kopiować przenieść pobrać pobierać wysłać wysyłać
    przesłać otrzymać dostać odebrać zapisać wczytać załadować zaimportować wyeksportować utworzyć
    stworzyć zmienić przetworzyć zainstalować zaktualizować otworzyć zamknąć pominąć przywrócić
    zastąpić wyświetlić dodać kupić sprzedać zamówić przeczytać napisać zdobyć
    stracić""".split()  # noqa: SIM905
#: With się these verbs have a subject. Others may be impersonal: książki czyta się szybko.
_REFLEXIVE_VERBS = """bawić śmiać uśmiechać uśmiechnąć cieszyć modlić starać kłócić spieszyć
    śpieszyć zgadzać zgodzić pojawiać pojawić""".split()  # noqa: SIM905
_TENSED = ("fin", "praet")
_YEARS = range(1000, 2200)


def _may_break_a_rule(previous: Tag, tag: Tag) -> bool:
    if previous.word_class in (*CLASSES.numeral, "dig"):
        return tag.number == "pl" and tag.word_class in ("subst", *CLASSES.adjective)
    return previous[:2] == ("subst", "pl") and tag.word_class in _TENSED and tag.number == "sg"


def _repairs(words: Sequence[TaggedWord], at: int, dictionary: Dictionary) -> dict[int, Tag]:
    if any(word.lemma in WORDS.negation for word in words[:at]):
        return {}
    is_counted = words[at - 1].form.isdecimal()
    return (_after_count if is_counted else _after_subject)(words, at, dictionary)


def _has_passive(verb: TaggedWord, dictionary: Dictionary) -> bool:
    return any(form.tags[0].startswith("ppas") for form in dictionary.paradigm(verb.lemma))


def _after_count(words: Sequence[TaggedWord], at: int, dictionary: Dictionary) -> dict[int, Tag]:
    """Return the right tags of a verb's object that follows a number: usunięto 22 pliki."""
    digits, verb = words[at - 1].form, words[max(at - 2, 0)]
    head = at + len([*takewhile(lambda word: word.is_a(CLASSES.adjective), words[at:])])
    if (
        len(digits) > 9
        or int(digits) in _YEARS
        or head == len(words)
        or words[head].tag[:2] != ("subst", "pl")
        or not verb.is_a(CLASSES.verb)
        or any(word.lemma in WORDS.reflexive for word in words)
        or not (verb.lemma == "mieć" or _has_passive(verb, dictionary))
    ):
        return {}
    noun = words[head].tag
    readings = [parse_tag(one.tag) for one in Dictionary("morfeusz").analyses(words[head].form)]
    kinds = {tag.rest for tag in readings if tag.word_class == "subst"}  # Such as collective.
    rest = kinds.pop() if len(kinds) == 1 else ""
    number, case = counted(int(digits), "acc", noun._replace(rest=rest))
    is_sure = case == "gen" or verb.lemma in _ACCUSATIVE_VERBS
    if not is_sure or number != "pl" or noun.case not in ("nom", "acc", "gen"):
        return {}
    trailing = takewhile(lambda word: word.tag[:4] == ("adj", *noun[1:4]), words[head + 1 :])
    places = range(at, head + 1 + len([*trailing]))
    return {place: words[place].tag._replace(case=case, gender=noun.gender) for place in places}


def _after_subject(words: Sequence[TaggedWord], at: int, dictionary: Dictionary) -> dict[int, Tag]:
    """Return the plural tag of a verb that follows a line's plural subject: dzieci bawią się."""
    noun, verb, rest = words[at - 1], words[at], words[at + 1 :]
    if verb.tag.person not in ("ter", "") or verb.tag.word_class not in _TENSED:
        return {}
    readings = [parse_tag(one.tag) for one in dictionary.analyses(noun.form) if not one.qualifiers]
    cases = {tag.case for tag in readings}
    if any(word.lemma in WORDS.reflexive for word in rest):
        needs_subject = verb.lemma in _REFLEXIVE_VERBS
    else:
        needs_subject = not (
            "gen" in cases or verb.lemma == "mieć" or _has_passive(verb, dictionary)
        )
    if (
        not needs_subject
        or "nom" not in cases
        or any(tag.number != "pl" for tag in readings)
        or not all(word.is_a(CLASSES.adjective) for word in words[: at - 1])
        or any(word.tag[1:3] == ("sg", "nom") for word in rest)
    ):
        return {}
    return {at: verb.tag._replace(number="pl", gender=verb.tag.gender and noun.tag.gender)}


def _is_grammatical(words: Sequence[TaggedWord], at: int, new: Tag) -> bool:
    """Return whether a word that would leave the genitive is a partitive, or describes one."""
    start = at - len([*takewhile(lambda word: word.is_a(CLASSES.adjective), words[:at][::-1])])
    end = at + len([*takewhile(lambda word: word.is_a(CLASSES.adjective), words[at:-1])])
    noun = words[end].tag
    is_substance = noun.word_class == "subst" and noun.gender not in ("m1", "m2")
    is_genitive = all(word.tag[1:3] == (noun.number, "gen") for word in words[start : end + 1])
    verbs = [word for word in words[:at] if word.is_a((*CLASSES.verb, *CLASSES.preposition))]
    is_object = bool(verbs) and verbs[-1].lemma in _PARTITIVE_VERBS
    return is_object and is_substance and is_genitive and new.case in ("acc", "nom")


RULES = RepairRules(_may_break_a_rule, _repairs, _is_grammatical)
