"""Positional tags, such as ``subst:sg:acc:f``, in Morfeusz's tagset and in the NKJP's."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from smt.morphology.feats import categories_in, parse_feats

TAGSETS = ("morfeusz", "nkjp")
#: Joins the tags of a word that corpora split: ``praet:sg:f:imperf+aglt:sg:pri:imperf:nwok``.
GLUE = "+"
#: Joins a word class and FEATS into what reads as a tag. No corpus has it in a tag.
WITH_FEATS = "\t"
#: The values of each category. Stored models depend on their order.
CATEGORIES = {
    "number": ("sg", "pl"),
    "case": ("nom", "gen", "dat", "acc", "inst", "loc", "voc"),
    "gender": ("m1", "m2", "m3", "f", "n"),
    "person": ("pri", "sec", "ter"),
    "aspect": ("imperf", "perf"),
    "degree": ("pos", "com", "sup"),
    "negation": ("aff", "neg"),
}

_CATEGORY_OF = {value: name for name, values in CATEGORIES.items() for value in values}
_NKJP_CLASSES = {"part": "qub", "frag": "burk"}
_MORFEUSZ_CLASSES = {"qub": "part", "burk": "frag", "numcol": "num"}
_COLLECTIVITY = ("col", "ncol", "pt")


class Tag(NamedTuple):
    """A tag's fields by name. A category that the tag lacks is empty.

    >>> Tag("prep", case="gen") == parse_tag("prep:gen")
    True
    """

    word_class: str
    number: str = ""
    case: str = ""
    gender: str = ""
    person: str = ""
    aspect: str = ""
    degree: str = ""
    negation: str = ""
    rest: str = ""  # The other fields, such as ``nakc:npraep``.


@functools.lru_cache(maxsize=1 << 14)
def parse_tag(tag: str) -> Tag:
    """Name a tag's fields. A glued tag is its first part, with the person of its ending.

    >>> tag = parse_tag("praet:sg:f:imperf+aglt:sg:pri:imperf:nwok")
    >>> tag.word_class, tag.gender, tag.person, tag.case
    ('praet', 'f', 'pri', '')
    >>> parse_tag(f"NOUN{WITH_FEATS}Case=Ine|Number=Plur")[:3]
    ('NOUN', 'pl', 'ine')
    """
    if WITH_FEATS in tag:
        word_class, _, feats = tag.partition(WITH_FEATS)
        return Tag(word_class, **categories_in(parse_feats(feats)))
    stem, *clitics = tag.split(GLUE)
    word_class, *fields = stem.split(":")
    named = {_CATEGORY_OF[field]: field for field in fields if field in _CATEGORY_OF}
    for ending in map(parse_tag, clitics):
        if ending.word_class == "aglt":
            named = {"number": ending.number, **named, "person": ending.person}
    rest = ":".join(field for field in fields if field not in _CATEGORY_OF)
    return Tag(word_class, **named, rest=rest)


def class_of(tag: str) -> str:
    """A positional tag's first field, or all of a plain tag.

    >>> class_of("subst:sg:acc:f"), class_of("NNS"), class_of(":")
    ('subst', 'NNS', ':')
    """
    if WITH_FEATS in tag:
        return tag.partition(WITH_FEATS)[0]
    return tag[:1] + tag[1:].partition(":")[0]


def convert_tag(tag: str, tagset: str) -> str:
    """One of Morfeusz's tags in the given tagset.

    The NKJP tags a number or a symbol as the word that is read for it, which no dictionary can
    tell, so ``dig``, ``romandig``, ``sym`` and ``ign`` stay as they are.

    >>> convert_tag("num:pl:nom:n:rec:col", "nkjp")
    'numcol:pl:nom:n:rec'
    """
    if tagset == "morfeusz":
        return tag
    word_class, *fields = tag.split(":")
    if word_class == "adjp":
        return word_class
    if fields and fields[-1] in _COLLECTIVITY and fields.pop() == "col" and word_class == "num":
        word_class = "numcol"
    return ":".join([_NKJP_CLASSES.get(word_class, word_class), *fields])


def class_in(tagset: str, tag: str) -> str:
    """The word class of a tag of either tagset, as the given one calls it.

    >>> class_in("morfeusz", "qub:wok"), class_in("nkjp", "PART")
    ('part', 'qub')
    """
    word_class = tag.partition(":")[0].partition(GLUE)[0].strip().lower()
    return (_NKJP_CLASSES if tagset == "nkjp" else _MORFEUSZ_CLASSES).get(word_class, word_class)


@functools.cache
def expand_tag(dotted: str, tagset: str) -> tuple[str, ...]:
    """The tags that one of Morfeusz's dotted tags stands for.

    >>> expand_tag("subst:sg:nom.acc:n:ncol", "nkjp")
    ('subst:sg:nom:n', 'subst:sg:acc:n')
    """
    choices = itertools.product(*(field.split(".") for field in dotted.split(":")))
    return tuple(dict.fromkeys(convert_tag(":".join(fields), tagset) for fields in choices))


def detect_tagset(tags: Iterable[str]) -> str:
    """Which of `TAGSETS` a corpus uses, from its ``tags`` or word classes.

    >>> detect_tagset(["part", "subst:sg:nom:f"]), detect_tagset(["qub"])
    ('morfeusz', 'nkjp')
    """
    votes: Counter[str] = Counter()
    for tag in tags:
        if convert_tag(tag, "nkjp") != tag:
            votes["morfeusz"] += 1
        elif tag.partition(":")[0] in ("qub", "burk", "numcol"):
            votes["nkjp"] += 1
    return "morfeusz" if votes["morfeusz"] > votes["nkjp"] else "nkjp"
