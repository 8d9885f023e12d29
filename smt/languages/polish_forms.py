"""This module holds the Polish rules behind the features for choosing among a lemma's forms.

`link_tokens` guesses a rough syntax from lemmas and word classes: what may govern each word, and
what the word agrees with. Templates name both ends of a link, so the learner finds out when to
trust the guess. `RULES` describes tags and lemmas. It also makes whole words from the stems and
endings that corpora keep apart: była + m, był + by + ś.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from smt.languages.language import GROUPS, FormRules, LemmaFacts
from smt.languages.polish_agreement import FIRST_NAME, SURNAME, plural_class
from smt.languages.polish_phrases import phrase_forms
from smt.languages.polish_words import CLASSES, CLITIC_HOSTS, SPEAKING_GENDERS, WOMEN, WORDS
from smt.morphology import CATEGORIES, GLUE, Form, convert_tag, parse_tag
from smt.templates import Tokens

_SPEAKER_PRONOUNS = ("ja", "ty", "my", "wy", "mój", "twój", "nasz")
_SUBJECTLESS = (*CLASSES.infinitive, "pcon", "pred", "imps")
_DIVIDERS = (CLASSES.preposition, CLASSES.subordinator, _SUBJECTLESS, CLASSES.coordinator)
_QUOTES = ('"', "„", "”", "“", "«", "»", "'", "-")


def link_tokens(tokens: Tokens, has_choice: Array) -> None:
    links, nowhere = tokens.links, tokens.nowhere
    in_class = functools.partial(tokens.has, "class")
    noun, adjective = in_class(*CLASSES.noun), in_class(*CLASSES.adjective)
    numeral, preposition = in_class(*CLASSES.numeral, "dig"), in_class(*CLASSES.preposition)
    verb, finite = in_class(*CLASSES.verb), in_class(*CLASSES.finite_verb)
    infinitive, ending = in_class(*CLASSES.infinitive), in_class("aglt")
    quote, relative = tokens.has("lemma", *_QUOTES), tokens.has("lemma", *WORDS.relative)
    filler = in_class(*CLASSES.particle, *CLASSES.adverb, "adja") | ending | quote
    joiner = in_class(*CLASSES.coordinator) | tokens.has("lemma", ",")
    boundary = (in_class(*CLASSES.punctuation) & ~quote) | in_class(*CLASSES.subordinator)
    previous, following = tokens.follow("-1"), tokens.follow("1")
    joins_adjectives = joiner & adjective[previous] & (adjective & ~relative)[following]
    modifier = adjective | filler | joins_adjectives

    links["left"], links["right"] = tokens.before(~filler), tokens.after(~filler)
    links["head"] = tokens.after(~modifier)
    links["gov"] = tokens.before(~modifier)
    links["outer"] = outer = tokens.before(~(modifier | numeral))
    links["noun"] = tokens.before(noun)
    links["prep"] = tokens.before(preposition, verb | boundary)
    links["lverb"] = tokens.before(verb, boundary)
    links["rverb"] = tokens.after(verb, boundary)
    links["verb"] = tokens.first_of(links["lverb"], links["rverb"], tokens.before(verb))
    links["ruler"] = tokens.before(verb | in_class("ger", "pact", "ppas"), boundary)
    links["finite"] = tokens.before(finite)
    links["opener"] = tokens.before(boundary | joiner)
    links["ending"] = tokens.after(ending, boundary | verb)
    links["speaker"] = tokens.first_of(
        *_either_side(tokens, tokens.has("lemma", *_SPEAKER_PRONOUNS))
    )
    links["last"] = np.append(tokens.offsets[1:] - 1, nowhere)[tokens.sentence]

    # A noun that no preposition or other noun governs is a subject or an object.
    free = noun & ~(preposition | (noun & ~in_class(*CLASSES.pronoun)))[outer]
    free &= ~in_class(*CLASSES.reflexive)
    links["lfree"] = tokens.before(free, boundary | finite)
    links["rfree"] = tokens.after(free, boundary | finite)
    links["far"] = tokens.before(free)
    links["subject"] = tokens.first_of(links["lfree"][links["lfree"]], links["lfree"])
    links["relative"] = tokens.before(relative, boundary | finite)

    links["first"] = np.append(tokens.offsets[:-1], nowhere)[tokens.sentence]
    links["rnoun"] = tokens.after(noun)
    links["actor"] = tokens.first_of(
        links["noun"][links["relative"]], links["subject"], links["rfree"], links["far"]
    )
    is_name = tokens.has("sort", FIRST_NAME, SURNAME) | tokens.has("lemma", *WOMEN)
    links["person"] = tokens.first_of(*_either_side(tokens, is_name | tokens.has("gender", "m1")))

    groups = hash_names(GROUPS)
    members = [noun, adjective | numeral, finite | ending | infinitive]
    tokens.add_fact("group", np.select(members, groups[:-1], groups[-1]))
    negated = (tokens.has("lemma", *WORDS.negation) & ~noun)[previous]
    _add_number(tokens, "negated", negated + 2 * (infinitive & negated[links["lverb"]]))
    reflexive = tokens.has("lemma", *WORDS.reflexive)
    _add_number(tokens, "reflexive", _near(tokens, reflexive, boundary | finite))
    _add_number(tokens, "free", _near(tokens, free, boundary | verb))
    _add_number(tokens, "infinitive", _near(tokens, infinitive, boundary | finite))
    distance = np.where(links["lverb"] == nowhere, 0, tokens.positions - links["lverb"])
    _add_number(tokens, "distance", np.digitize(distance, [1, 2, 3, 4, 6, 9]))
    _add_number(tokens, "side", (links["lverb"] != nowhere) + 2 * (links["rverb"] != nowhere))
    _link_chain(tokens, has_choice)


def _link_chain(tokens: Tokens, is_member: Array) -> None:
    """Link each token, as ``previous``, to the nearest token on its left that ``is_member`` marks.

    Also add the fact ``gap``, which says what stands between the two tokens, such as a preposition
    or a comma.
    """
    tokens.links["previous"] = tokens.before(is_member)
    dividers = [
        *(tokens.has("class", *classes) for classes in _DIVIDERS),
        tokens.has("lemma", ","),
        tokens.has("class", *CLASSES.punctuation),
    ]
    in_gap = [
        tokens.before(divider & ~is_member, is_member) != tokens.nowhere for divider in dividers
    ]
    _add_number(tokens, "gap", np.select(in_gap, range(1, len(in_gap) + 1), 0))


def _add_number(tokens: Tokens, fact: str, digits: Array) -> None:
    """Give each token a value from 0 to 9 for features to read, under the name ``fact``.

    The ``digits`` are hashed as characters, and stored models depend on that.
    """
    tokens.add_fact(fact, hash_names("0123456789").take(digits))


def _either_side(tokens: Tokens, wanted: Array, barrier: Array | None = None) -> list[Array]:
    return [tokens.before(wanted, barrier), tokens.after(wanted, barrier)]


def _near(tokens: Tokens, wanted: Array, barrier: Array) -> Array:
    """Return, for each token, which of its sides have a token that the mask ``wanted`` marks.

    The result is 0 for neither side, 1 for the left, 2 for the right and 3 for both. The search on
    each side stops at a token that the mask ``barrier`` marks.
    """
    left, right = _either_side(tokens, wanted, barrier)
    return (left != tokens.nowhere) + 2 * (right != tokens.nowhere)


_ENDINGS = {"sg": {"pri": "m", "sec": "ś"}, "pl": {"pri": "śmy", "sec": "ście"}}
_SPEAKERS = (*SPEAKING_GENDERS, "")
_VOWELS = tuple("aeiouy")
_CONSONANT = "[bcćdfghjklłmnńprsśtwzźż]"
_CLUSTER = re.compile(
    f"(?P<mn>ja$|m[gn])|(?P<ws>w[szś]{_CONSONANT})|(?P<w>[wf]{_CONSONANT})"
    f"|(?P<z>(?:sz|rz|s(?!z)|[śzźż]){_CONSONANT})"
)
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


def with_clitics(form: Form, tagset: str) -> Iterator[Form]:
    """Yield the form itself if it can stand alone, and then the form with each of its clitics.

    >>> stem = Form("była", ("praet:sg:f:imperf",), "", "")
    >>> [word.text for word in with_clitics(stem, "nkjp")]
    ['była', 'byłam', 'byłaś', 'byłaby', 'byłabym', 'byłabyś']
    """
    for suffix, tags in _suffixes(form.tags, form.text[-2:], tagset):
        yield Form(form.text + suffix, tags, form.qualifiers, form.name) if suffix else form


@functools.cache
def _suffixes(tags: tuple[str, ...], end: str, tagset: str) -> list[tuple[str, tuple[str, ...]]]:
    stem, suffixes = parse_tag(tags[0]), []
    if stem.rest != "agl":  # Such as mogł-, which needs an ending.
        suffixes.append(("", tags))
    takes_endings = stem.word_class in CLITIC_HOSTS and stem.rest != "nagl"
    if takes_endings or (stem.word_class == "comp" and end == "by"):
        suffixes += _with_endings("", tags, end.endswith(_VOWELS))
    if stem.word_class == "praet" and stem.rest != "agl":
        conditional = tuple(tag + GLUE + convert_tag("part", tagset) for tag in tags)
        suffixes += [("by", conditional), *_with_endings("by", conditional, True)]
    return suffixes


def _with_endings(
    suffix: str, tags: tuple[str, ...], after_vowel: bool
) -> Iterator[tuple[str, tuple[str, ...]]]:
    vowel, vocalicity = ("", "nwok") if after_vowel else ("e", "wok")
    for number, endings in _ENDINGS.items():
        speaking = [
            tag
            for tag in tags
            if parse_tag(tag).number in (number, "") and parse_tag(tag).gender in _SPEAKERS
        ]
        for person, ending in endings.items() if speaking else ():
            clitic = f"{GLUE}aglt:{number}:{person}:imperf:{vocalicity}"
            yield suffix + vowel + ending, tuple(tag + clitic for tag in speaking)


@functools.lru_cache(maxsize=1 << 14)
def _attributes_of(tag: str) -> tuple[str, ...]:
    """Return the parts of a tag by which it shares weights with other tags, such as its number.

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
    return ".".join(
        sorted({getattr(parse_tag(tag), category) for tags in tag_sets for tag in tags})
    )


def _describe(
    lemma: str, word_class: str, class_forms: list[Form], paradigm: list[Form]
) -> LemmaFacts:
    usual = [form for form in class_forms if not form.qualifiers] or class_forms
    values = functools.partial(_values, frozenset([form.tags for form in usual]))
    gender, sort = word_class, ""
    if lemma.isascii() and lemma.isdigit():
        kind = "year" if len(lemma) == 4 else plural_class(int(lemma[-2:]) + 100 * (len(lemma) > 1))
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


def _cluster(lemma: str) -> str:
    """Classify a lemma's first consonants by how they change the preposition before the word.

    Some clusters add an e to it: we wsi, ze szkoły, ode mnie. Any other start gives ``""``.

    >>> list(map(_cluster, ["francja", "szkoła", "szafa", "ja", "wszystko", "woda"]))
    ['w', 'z', '', 'mn', 'ws', '']
    """
    match = _CLUSTER.match(lemma)
    return match.lastgroup or "" if match else ""


RULES = FormRules(
    _ATTRIBUTES,
    ("wok", "agl", "praep"),
    _attributes_of,
    _describe,
    with_clitics,
    _cluster,
    phrase_forms,
)
