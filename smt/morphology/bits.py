"""Tags as bit sets, so that a kernel tests agreement with a few instructions.

A *grammar* is a uint32 with a bit for each number, case, gender and person. The grammar of an
ambiguous word is the union of its tags' grammars, and ``grammar & CASE`` is its set of cases.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from features.kernels import Array, jit
from smt.morphology.tags import CATEGORIES, parse_tag

AGREEING = ("number", "case", "gender", "person")
_BITS = {
    value: 1 << position
    for position, value in enumerate(value for name in AGREEING for value in CATEGORIES[name])
}
NUMBER, CASE, GENDER, PERSON = (sum(_BITS[v] for v in CATEGORIES[name]) for name in AGREEING)

#: What `agreement` says of each category.
NOT_SHARED, AGREES, CLASHES = 0, 1, 2


@functools.lru_cache(maxsize=1 << 14)
def grammar(tag: str) -> int:
    """The bits of a tag's number, case, gender and person.

    >>> grammar("subst:sg:acc:f") & CASE == grammar("prep:acc")
    True
    """
    parsed = parse_tag(tag)
    return sum(_BITS.get(getattr(parsed, name), 0) for name in AGREEING)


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
        if tag.number and tag.case and tag.gender:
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
