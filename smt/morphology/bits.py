"""Tags as bit sets, so that a kernel tests agreement with a few instructions.

A *grammar* is a uint32 with a bit for each number, case, gender and person. The grammar of an
ambiguous word is the union of its tags' grammars, and ``grammar & CASE`` is its set of cases.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from features.kernels import Array, jit
from smt.morphology.tags import CATEGORIES, parse_tag

AGREEING = ("number", "case", "gender", "person")
#: What only FEATS have. Any still rarer value shares a bit with one of these.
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

#: What `agreement` says of a category that both have; of any other it says 0.
AGREES, CLASHES = 1, 2


@functools.lru_cache(maxsize=1 << 14)
def grammar(tag: str) -> int:
    """The bits of a tag's number, case, gender and person.

    >>> grammar("subst:sg:acc:f") & CASE == grammar("prep:acc")
    True
    """
    parsed = parse_tag(tag)
    return sum({_bit(name, it) for name in AGREEING for it in getattr(parsed, name).split(".")})


def _bit(category: str, value: str) -> int:
    if value and (category, value) not in _BITS and (others := _OTHER_VALUES.get(category)):
        value = others[zlib.crc32(value.encode()) % len(others)]
    return _BITS.get((category, value), 0)


def grammar_table(tags: Iterable[str]) -> Array:
    """The grammar of each of the ``tags``, for a kernel to index by tag id.

    >>> grammar_table(["interp", "adj:pl"]).tolist()
    [0, 2]
    """
    return np.fromiter(map(grammar, tags), np.uint32)


def cell_table(tags: Sequence[str]) -> Array:
    """A bit for each tag's number, case and gender together. The vocative counts as nominative."""
    numbers, cases, genders = (CATEGORIES[name] for name in ("number", "case", "gender"))
    cells = np.zeros(len(tags), np.uint64)
    for at, tag in enumerate(map(parse_tag, tags)):
        if tag.number in numbers and tag.case in cases and tag.gender in genders:
            row = numbers.index(tag.number) * 6 + cases.index(tag.case) % 6
            cells[at] = 1 << row * len(genders) + genders.index(tag.gender)
    return cells


@jit
def _agreement_in(category: int, left: Any, right: Any) -> Any:
    is_shared = ((left & category) != 0) & ((right & category) != 0)
    return is_shared * (AGREES + ((left & right & category) == 0))


@jit
def agreement(left: Any, right: Any) -> Any:
    """How two grammars agree: two bits each for number (the lowest), case, gender and person.

    It runs in kernels, on integers and on arrays.

    >>> f"{agreement(grammar('adj:sg:acc:f:pos'), grammar('subst:sg:gen:f')):08b}"
    '00011001'
    """
    return (
        _agreement_in(NUMBER, left, right)
        | _agreement_in(CASE, left, right) << 2
        | _agreement_in(GENDER, left, right) << 4
        | _agreement_in(PERSON, left, right) << 6
    )
