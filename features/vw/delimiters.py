"""Finds every delimiter in some lines of text, 64 bytes at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    compress,
    compresses_bytes,
    convert,
    count_ones,
    halves,
    lane_bits,
    load,
    store,
    trailing_zeros,
)
from features.vw.syntax import BAR, COLON, NEWLINE, NUL, RETURN, SPACE, TAB

_WINDOW = 64
_BYTES: Vector = Lanes(np.uint8, _WINDOW)
_OFFSETS = np.arange(_WINDOW, dtype=np.uint8)
_AT_ONCE = 16


class Delimiters(NamedTuple):
    """The delimiters, in order. Entries past the last mean nothing, but are places in the text."""

    places: Array  # uint32
    kinds: Array  # The bytes themselves.


@jit
def place_of(delimiters: Delimiters, cursor: int) -> int:
    return int(np.int64(delimiters.places[cursor]))


@jit
def _add_window(
    text: Array, at: int, is_delimiter: Vector, delimiters: Delimiters, count: int
) -> int:
    """Writing too many is faster than a loop whose end the processor cannot guess."""
    bits = lane_bits(is_delimiter)
    end = count + count_ones(bits)
    if compresses_bytes():
        offsets = compress(load(_OFFSETS, 0, _BYTES), is_delimiter)
        low, high = halves(offsets)
        store(delimiters.kinds, count, compress(load(text, at, _BYTES), is_delimiter))
        store(delimiters.places, count, convert(low, np.uint32) + at)
        if end > count + _WINDOW // 2:
            store(delimiters.places, count + _WINDOW // 2, convert(high, np.uint32) + at)
        return end
    for first in range(count, end, _AT_ONCE):
        for cursor in range(first, first + _AT_ONCE):
            place = at + trailing_zeros(bits)
            delimiters.places[cursor], delimiters.kinds[cursor] = place, text[place]
            bits &= bits - np.uint64(1)
    return end


@jit
def find_delimiters(text: Array, at: int, end: int, delimiters: Delimiters) -> int:
    """Scan from ``at`` to the end of a line near ``end``, and return where the next line starts."""
    count = 0
    while True:
        window = load(text, at, _BYTES)
        feeds, blanks = window == NEWLINE, (window == SPACE) | (window == TAB)
        others = (window == COLON) | (window == BAR) | (window == RETURN) | (window == NUL)
        count = _add_window(text, at, feeds | blanks | others, delimiters, count)
        if at + _WINDOW >= end and lane_bits(feeds):
            return at + trailing_zeros(lane_bits(feeds)) + 1
        at += _WINDOW
