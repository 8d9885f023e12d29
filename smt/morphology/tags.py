"""This module parses and converts morphological tags, and tests their agreement.

Positional tags, such as ``subst:sg:acc:f``, are in Morfeusz's tagset or in the NKJP's. The FEATS of
Universal Dependencies are translated into the values of positional tags.

A *grammar* is a uint32 with a bit for each number, case, gender and person, so a kernel tests
agreement with a few instructions. The grammar of an ambiguous word is the union of its tags'
grammars, and ``grammar & CASE`` is its set of cases.
"""

from __future__ import annotations

import functools
import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from features.kernels import Array, jit

#: Each category that positional tags share with FEATS: its name in FEATS, and a map of its values.
_SHARED = {
    "number": ("Number", {"Sing": "sg", "Plur": "pl", "Ptan": "pl", "Coll": "sg"}),
    "case": ("Case", {"Ins": "inst"}),
    "gender": ("Gender", {"Masc": "m1.m2.m3", "Fem": "f", "Neut": "n"}),
    "person": ("Person", {"1": "pri", "2": "sec", "3": "ter"}),
    "aspect": ("Aspect", {"Imp": "imperf"}),
    "degree": ("Degree", {"Cmp": "com"}),
    "negation": ("Polarity", {"Pos": "aff"}),
}
_MASCULINES = {"Hum": "m1", "Anim": "m1.m2", "Nhum": "m2", "Inan": "m3"}


def parse_feats(feats: str) -> dict[str, str]:
    """Parse a CoNLL-U FEATS string into a dict. An item without ``=`` has an empty value.

    >>> parse_feats("Case=Ins|Gender=Fem,Neut"), parse_feats("_")
    ({'Case': 'Ins', 'Gender': 'Fem,Neut'}, {})
    """
    items = (item.partition("=") for item in feats.split("|") if item.strip() not in ("", "_"))
    return {name.strip(): value.strip() for name, _, value in items}


def format_feats(feats: Mapping[str, str]) -> str:
    """Undo `parse_feats`, writing the items in the order that CoNLL-U asks for.

    >>> format_feats({"NumType": "Card", "Number": "Plur"}), format_feats({})
    ('Number=Plur|NumType=Card', '_')
    """
    return "|".join(f"{name}={feats[name]}" for name in sorted(feats, key=str.lower)) or "_"


def in_order(feats: str) -> str:
    """Sort the ``Name=Value`` items of ``feats``.

    If any item lacks a name, nothing is sorted, since the items' order may then carry meaning.

    >>> in_order("Number=Sing|Case=Nom"), in_order("sg|nom")
    ('Case=Nom|Number=Sing', 'sg|nom')
    """
    items = feats.split("|")
    return "|".join(sorted(items, key=str.lower)) if all("=" in item for item in items) else feats


def categories_in(feats: Mapping[str, str]) -> dict[str, str]:
    """Translate parsed UD ``feats`` into the fields of a `Tag`. Dots join alternative values.

    Values that positional tags lack, such as the inessive, are only put in lower case.

    >>> categories_in({"Case": "Ine", "Gender": "Fem,Masc", "Animacy": "Inan", "Mood": "Ind"})
    {'case': 'ine', 'gender': 'f.m3'}
    """
    categories = {}
    for category, (name, values) in _SHARED.items():
        if feats.get(name):
            categories[category] = ".".join(
                values.get(value, value.lower()) for value in feats[name].split(",")
            )
    if "gender" in categories and feats.get("Animacy") in _MASCULINES:
        categories["gender"] = categories["gender"].replace(
            "m1.m2.m3", _MASCULINES[feats["Animacy"]]
        )
    return categories


TAGSETS = ("morfeusz", "nkjp")
#: This joins the tags of a word that corpora split: ``praet:sg:f:imperf+aglt:sg:pri:imperf:nwok``.
GLUE = "+"
#: This joins a word class and FEATS into one tag. No corpus has a tab inside a tag.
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
    """A `Tag` holds a tag's fields by name. A category that the tag lacks is empty.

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
    """Split a tag into its named fields.

    A tag that joins a stem and clitics by ``+`` gives the stem's fields, with the clitic's person.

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
    """Return a tag's word class: a positional tag's first field, or all of a plain tag.

    >>> class_of("subst:sg:acc:f"), class_of("NNS"), class_of(":")
    ('subst', 'NNS', ':')
    """
    if WITH_FEATS in tag:
        return tag.partition(WITH_FEATS)[0]
    return tag[:1] + tag[1:].partition(":")[0]


def convert_tag(tag: str, tagset: str) -> str:
    """Convert one of Morfeusz's tags to the given tagset.

    The tags of numbers in digits, symbols and unknown words stay as they are. The NKJP tags a
    number or symbol as the word that is spoken for it, which a dictionary cannot tell.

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
    """Return the name that ``tagset`` has for the word class of a Morfeusz or NKJP tag.

    >>> class_in("morfeusz", "qub:wok"), class_in("nkjp", "PART")
    ('part', 'qub')
    """
    word_class = tag.partition(":")[0].partition(GLUE)[0].strip().lower()
    return (_NKJP_CLASSES if tagset == "nkjp" else _MORFEUSZ_CLASSES).get(word_class, word_class)


@functools.cache
def expand_tag(dotted: str, tagset: str) -> tuple[str, ...]:
    """Return the tags that one of Morfeusz's dotted tags stands for.

    >>> expand_tag("subst:sg:nom.acc:n:ncol", "nkjp")
    ('subst:sg:nom:n', 'subst:sg:acc:n')
    """
    choices = itertools.product(*(field.split(".") for field in dotted.split(":")))
    return tuple(dict.fromkeys(convert_tag(":".join(fields), tagset) for fields in choices))


def detect_tagset(tags: Iterable[str]) -> str:
    """Return which of `TAGSETS` a corpus uses, judging by its ``tags`` or word classes.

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


AGREEING = ("number", "case", "gender", "person")
#: The values that only FEATS have. Any still rarer value shares a bit with one of these.
_OTHER_VALUES = {
    "number": ["dual"],
    "case": "par ine ela ill ade abl all ess tra abs erg sbl sup".split(),  # noqa: SIM905
    "gender": ["com"],
}
_VALUES = [(name, value) for name in AGREEING for value in CATEGORIES[name]]
_VALUES += [(name, value) for name, values in _OTHER_VALUES.items() for value in values]
_BITS = {pair: 1 << position for position, pair in enumerate(_VALUES)}
NUMBER, CASE, GENDER, PERSON = (
    sum(bit for pair, bit in _BITS.items() if pair[0] == name) for name in AGREEING
)

#: The codes of `agreement` for a category that both grammars have. Any other category gets 0.
AGREES, CLASHES = 1, 2
_Bits = TypeVar("_Bits", int, Array)


@functools.lru_cache(maxsize=1 << 14)
def grammar(tag: str) -> int:
    """Return a bit set with one bit each for a tag's number, case, gender and person.

    >>> grammar("subst:sg:acc:f") & CASE == grammar("prep:acc")
    True
    """
    parsed = parse_tag(tag)
    return sum(
        {_bit(name, value) for name in AGREEING for value in getattr(parsed, name).split(".")}
    )


def _bit(category: str, value: str) -> int:
    if value and (category, value) not in _BITS and (others := _OTHER_VALUES.get(category)):
        value = others[zlib.crc32(value.encode()) % len(others)]
    return _BITS.get((category, value), 0)


def grammar_table(tags: Iterable[str]) -> Array:
    """Return an array with the `grammar` bit set of each of the ``tags``, to index by tag id.

    >>> grammar_table(["interp", "adj:pl"]).tolist()
    [0, 2]
    """
    return np.fromiter(map(grammar, tags), np.uint32)


def cell_table(tags: Sequence[str]) -> Array:
    """Return a uint64 for each tag, with one bit for its combination of number, case and gender.

    So two tags agree in all three if they share a bit. A tag that lacks any of the three gets 0.
    The vocative counts as nominative.
    """
    numbers, cases, genders = (CATEGORIES[name] for name in ("number", "case", "gender"))
    cells = np.zeros(len(tags), np.uint64)
    for at, tag in enumerate(map(parse_tag, tags)):
        if tag.number in numbers and tag.case in cases and tag.gender in genders:
            row = numbers.index(tag.number) * 6 + cases.index(tag.case) % 6
            cells[at] = 1 << row * len(genders) + genders.index(tag.gender)
    return cells


@jit
def _agreement_in(category: int, left: _Bits, right: _Bits) -> _Bits:
    is_shared = ((left & category) != 0) & ((right & category) != 0)
    return is_shared * (AGREES + ((left & right & category) == 0))


@jit
def agreement(left: _Bits, right: _Bits) -> _Bits:
    """Compare two `grammar` bit sets, and return a two-bit code for each category.

    From the lowest bits up, the categories are number, case, gender and person. A code is `AGREES`,
    `CLASHES`, or 0 if either side lacks the category. This works in kernels, on integers and on
    arrays.

    >>> f"{agreement(grammar('adj:sg:acc:f:pos'), grammar('subst:sg:gen:f')):08b}"
    '00011001'
    """
    return (
        _agreement_in(NUMBER, left, right)
        | _agreement_in(CASE, left, right) << 2
        | _agreement_in(GENDER, left, right) << 4
        | _agreement_in(PERSON, left, right) << 6
    )
