"""What features know of Polish tags and lemmas, for choosing among forms."""

from __future__ import annotations

import functools

from smt.languages.language import FormRules, LemmaFacts
from smt.languages.polish_clitics import with_clitics
from smt.languages.polish_words import CLASSES, WORDS
from smt.morphology import CATEGORIES, GLUE, Form, parse_tag

_ATTRIBUTES = (
    *(value for name in ("number", "case", "gender", "person") for value in CATEGORIES[name]),
    *("com", "sup", "neg", "nakc", "praep", "wok", "agl", "rec"),
    *("praet", "inf", "impt", "conditional"),
    *(f"pl.{value}" for value in CATEGORIES["case"][:-1]),
    *(f"sg.{value}" for value in CATEGORIES["case"][:-1]),
    *("pl.m1", "sg.f", "sg.n", "pl.pri", "sg.pri", "sg.sec"),
)
_FUNCTION_CLASSES = frozenset(
    (
        *(CLASSES.preposition + CLASSES.coordinator + CLASSES.subordinator),
        *(CLASSES.particle + CLASSES.punctuation),
        "ppron12",  # The third person has one lemma, so its class says all.
    )
)
# Stored models know only the first relative pronoun by its lemma.
_FUNCTION_WORDS = (WORDS.relative[0], *WORDS.copula)


@functools.lru_cache(maxsize=1 << 14)
def _attributes_of(tag: str) -> tuple[str, ...]:
    """
    >>> _attributes_of("fin:sg:pri:perf")
    ('sg', 'pri', 'sg.pri')
    """
    parsed = parse_tag(tag)
    present = {*parsed, *parsed.rest.split(":"), *(f"{parsed.number}.{value}" for value in parsed)}
    if f"{GLUE}qub" in tag or f"{GLUE}part" in tag:
        present.add("conditional")
    return tuple(name for name in _ATTRIBUTES if name in present)


@functools.lru_cache(maxsize=1 << 14)
def _values(tag_sets: frozenset[tuple[str, ...]], category: str) -> str:
    return ".".join(sorted({getattr(parse_tag(t), category) for tags in tag_sets for t in tags}))


def _describe(lemma: str, word_class: str, own: list[Form], paradigm: list[Form]) -> LemmaFacts:
    usual = [form for form in own if not form.qualifiers] or own
    values = functools.partial(_values, frozenset([form.tags for form in usual]))
    gender, sort = word_class, ""
    if lemma.isascii() and lemma.isdigit():
        is_few = lemma[-1] in "234" and lemma[-2:-1] != "1"  # 22 koty, but 12 kotów.
        kind = "year" if len(lemma) == 4 else "one" if lemma == "1" else "few" if is_few else "many"
    elif word_class == "subst":
        gender, sort = values("gender"), usual[0].name if usual else ""
        kind = f"{gender}:{values('number')}"
    elif word_class in CLASSES.preposition:
        kind = values("case")
    elif word_class in _FUNCTION_CLASSES or word_class.startswith(CLASSES.numeral):
        kind = lemma
    else:
        kind, sort = values("aspect"), values("degree")
        if any(form.tags[0].startswith("ppas") for form in paradigm):
            sort = "transitive"
    is_function_word = word_class in _FUNCTION_CLASSES or lemma in _FUNCTION_WORDS
    sketch = lemma if is_function_word else word_class
    return LemmaFacts(f"{word_class}:{kind}", sketch, gender, sort)


RULES = FormRules(_ATTRIBUTES, ("wok", "agl", "praep"), _attributes_of, _describe, with_clitics)
