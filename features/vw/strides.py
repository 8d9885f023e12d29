"""Reads the two commonest kinds of feature sixteen at a time: ``name`` and ``name:decimal``.

Each function takes as many as it can from ``marks[mark]`` on, where the mark before is the blank
before a name, and leaves anything unusual to `namespaces.read_features`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    gather_words,
    lane_bits,
    load,
    store,
    trailing_zeros,
)
from features.numbers import NOT_DECIMAL, decimal_lanes, decimal_value
from features.vw.syntax import COLON, SPACE

STRIDE = 16
_WORDS: Vector = Lanes(np.uint32, STRIDE)
_FLOATS: Vector = Lanes(np.float32, STRIDE)
_EVERY_OTHER = np.arange(0, 2 * STRIDE, 2, dtype=np.uint32)


class Names(NamedTuple):
    """Where each feature's name is in the text. Names are hashed later, many at once."""

    starts: Array
    lengths: Array  # 0 where the feature's hash is already final.
    shape: Array  # Scratch for a name's spelling.
    marks: Array  # Scratch for the places of a line's delimiters.
    decimals: Array  # Scratch for a stride's numbers.


@jit
def marked(names: Names, mark: int) -> int:
    return int(np.int64(names.marks[mark]))


@jit
def _bytes_at(text: Array, places: Vector) -> Vector:
    return gather_words(text, places)[0] & 0xFF


@jit
def add_words(
    text: Array, mark: int, seed: Any, value: Any, out: Batch, names: Names, size: int
) -> int:
    """Returns how many it added, each of which takes one mark."""
    starts, ends = load(names.marks, mark - 1, _WORDS) + 1, load(names.marks, mark, _WORDS)
    store(names.starts, size, starts)
    store(names.lengths, size, ends - starts)
    store(out.hashes, size, _WORDS + seed)
    store(out.values, size, _FLOATS + value)
    return trailing_zeros(~lane_bits((_bytes_at(text, ends) == SPACE) & (ends > starts)))


@jit
def add_pairs(
    text: Array, mark: int, seed: Any, scale: Any, out: Batch, names: Names, size: int
) -> tuple[int, int]:
    """Returns how many it read, each of which takes two marks, and the new size."""
    marks, decimals = names.marks, names.decimals
    blanks, colons, ends, _ = gather_words(marks, load(_EVERY_OTHER, 0, _WORDS) + (mark - 1))
    digits, forms = decimal_lanes(text, colons + 1, ends - colons - 1)
    is_pair = (_bytes_at(text, colons) == COLON) & (_bytes_at(text, ends) == SPACE)
    count = trailing_zeros(~lane_bits(is_pair & (colons > blanks + 1) & (forms != NOT_DECIMAL)))
    store(decimals, 0, digits)
    store(decimals, STRIDE, forms)
    store(out.hashes, size, _WORDS + seed)
    for pair in range(count):
        start, colon = marks[mark + 2 * pair - 1] + 1, marks[mark + 2 * pair]
        names.starts[size], names.lengths[size] = start, colon - start
        out.values[size] = (
            np.float32(decimal_value(decimals[pair], decimals[STRIDE + pair])) * scale
        )
        size += decimals[pair] != 0
    return count, size
