"""Reads the two commonest kinds of feature sixteen at a time: ``name`` and ``name:decimal``.

Each function takes as many as it can from ``mark`` on, where the mark before is the blank before
a name, and leaves anything unusual to `namespaces.read_features`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    broadcast,
    compress,
    count_ones,
    lane_bits,
    load,
    store,
    trailing_zeros,
    unzip,
)
from features.numbers import decimal_lanes
from features.vw.marks import Marks
from features.vw.syntax import COLON, NEWLINE, RETURN, SPACE

STRIDE = 16
_KINDS: Vector = Lanes(np.uint8, STRIDE)
_WORDS: Vector = Lanes(np.uint32, STRIDE)
_FLOATS: Vector = Lanes(np.float32, STRIDE)


class Names(NamedTuple):
    """Where each feature's name is in the text. Names are hashed later, many at once."""

    starts: Array
    lengths: Array  # 0 where the feature's hash is already final.
    shape: Array  # Scratch: the text with each byte's shape in its place.
    marks: Marks


@jit
def _add(
    starts: Vector, ends: Vector, seed: Any, values: Vector, out: Batch, names: Names, size: int
) -> None:
    store(names.starts, size, starts)
    store(names.lengths, size, ends - starts)
    store(out.hashes, size, broadcast(seed, _WORDS))
    store(out.values, size, values)


@jit
def _leading(is_plain: Vector, enders: Vector) -> tuple[int, bool]:
    """How many plain features come first, up to the line's end; and whether more may follow."""
    go_on = lane_bits(is_plain & (enders == SPACE))
    if go_on == (1 << STRIDE) - 1:  # Guessing this lets the next stride start at once.
        return STRIDE, True
    count, are_last = trailing_zeros(~go_on), is_plain & ((enders == NEWLINE) | (enders == RETURN))
    return count + int(np.int64(lane_bits(are_last)) >> count & 1), False


@jit
def add_words(mark: int, seed: Any, value: Any, out: Batch, names: Names, size: int) -> int:
    """Returns how many it added, each of which takes one mark."""
    places, added, goes_on = names.marks.places, 0, True
    while goes_on:
        starts = load(places, mark + added - 1, _WORDS) + 1
        ends = load(places, mark + added, _WORDS)
        _add(starts, ends, seed, broadcast(value, _FLOATS), out, names, size + added)
        count, goes_on = _leading(ends > starts, load(names.marks.kinds, mark + added, _KINDS))
        added += count
    return added


@jit
def _every_other(array: Array, at: int, like: Vector) -> tuple[Vector, Vector]:
    return unzip(load(array, at, like), load(array, at + STRIDE, like))


@jit
def add_pairs(
    text: Array, mark: int, seed: Any, scale: Any, out: Batch, names: Names, size: int
) -> tuple[int, int]:
    """Returns how many it read, each of which takes two marks, and the new size."""
    read, goes_on = 0, True
    while goes_on:
        starts = _every_other(names.marks.places, mark + 2 * read - 1, _WORDS)[0] + 1
        colons, ends = _every_other(names.marks.places, mark + 2 * read, _WORDS)
        middles, enders = _every_other(names.marks.kinds, mark + 2 * read, _KINDS)
        numbers, is_decimal = decimal_lanes(text, colons + 1, ends - colons - 1)
        count, goes_on = _leading((middles == COLON) & (colons > starts) & is_decimal, enders)
        values, is_kept, kept = numbers * scale, numbers != 0, count
        zeros = lane_bits(~is_kept) & np.uint64((1 << count) - 1)
        if zeros:
            starts, colons = compress(starts, is_kept), compress(colons, is_kept)
            values, kept = compress(values, is_kept), count - count_ones(zeros)
        _add(starts, colons, seed, values, out, names, size)
        read, size = read + count, size + kept
    return read, size
