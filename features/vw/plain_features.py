"""Reads the two commonest kinds of feature sixteen at a time: ``name`` and ``name:decimal``.

Each function takes as many as it can from the delimiter ``cursor``, which ends a name, and leaves
anything unusual to `namespaces.read_features`.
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
from features.vw.delimiters import Delimiters
from features.vw.syntax import COLON, NEWLINE, RETURN, SPACE

_AT_ONCE = 16
_KINDS: Vector = Lanes(np.uint8, _AT_ONCE)
_WORDS: Vector = Lanes(np.uint32, _AT_ONCE)
_FLOATS: Vector = Lanes(np.float32, _AT_ONCE)


class Names(NamedTuple):
    """Where each feature's name is in the text. Names are hashed later, many at once."""

    starts: Array
    lengths: Array  # 0 where the feature's hash is already final.
    shape: Array  # Scratch: the text with each byte's shape in its place.
    delimiters: Delimiters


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
    if go_on == (1 << _AT_ONCE) - 1:  # Guessing this lets the next vector start at once.
        return _AT_ONCE, True
    count, are_last = trailing_zeros(~go_on), is_plain & ((enders == NEWLINE) | (enders == RETURN))
    return count + int(np.int64(lane_bits(are_last)) >> count & 1), False


@jit
def add_words(cursor: int, seed: Any, value: Any, out: Batch, names: Names, size: int) -> int:
    """Returns how many it added, each of which takes one delimiter."""
    places, added, goes_on = names.delimiters.places, 0, True
    while goes_on:
        starts = load(places, cursor + added - 1, _WORDS) + 1
        ends = load(places, cursor + added, _WORDS)
        _add(starts, ends, seed, broadcast(value, _FLOATS), out, names, size + added)
        count, goes_on = _leading(
            ends > starts, load(names.delimiters.kinds, cursor + added, _KINDS)
        )
        added += count
    return added


@jit
def _every_other(array: Array, at: int, like: Vector) -> tuple[Vector, Vector]:
    return unzip(load(array, at, like), load(array, at + _AT_ONCE, like))


@jit
def add_pairs(
    text: Array, cursor: int, seed: Any, scale: Any, out: Batch, names: Names, size: int
) -> tuple[int, int]:
    """Returns how many it read, each of which takes two delimiters, and the new size."""
    read, goes_on = 0, True
    while goes_on:
        starts = _every_other(names.delimiters.places, cursor + 2 * read - 1, _WORDS)[0] + 1
        colons, ends = _every_other(names.delimiters.places, cursor + 2 * read, _WORDS)
        middles, enders = _every_other(names.delimiters.kinds, cursor + 2 * read, _KINDS)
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
