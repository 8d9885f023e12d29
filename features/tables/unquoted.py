"""This module splits CSV text that has no quotes into Arrow's columns of strings.

It gives what Arrow's own parser gives, in about a third of the time.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from features.hashing import padded
from features.kernels import Array, kernel
from features.kernels.lanes import Lanes, Vector, count_ones, lane_bits, load, store, trailing_zeros

_SCANNED, _COPIED, _LISTED = 64, 16, 8  # Bytes, bytes and cells at once.
_WINDOW: Vector = Lanes(np.uint8, _SCANNED)
_PIECE: Vector = Lanes(np.uint8, _COPIED)
_NEWLINE = ord("\n")


@kernel
def _split(
    text: Array, size: int, separator: int, starts: Array, offsets: Array, blanks: Array, out: Array
) -> int:
    """Copy the cells of ``text[:size]`` to ``out``, column after column, and return 1.

    Return 0 unless every line has a cell for each column. ``offsets[column, row]`` gets the cell's
    place in ``out``, and ``blanks[column]`` the number of empty cells. ``starts`` is scratch space.
    """
    width, rows, count = offsets.shape[0], offsets.shape[1] - 1, 1
    for at in range(0, size, _SCANNED):
        window = load(text, at, _WINDOW)
        ends = lane_bits((window == separator) | (window == _NEWLINE))
        before, count = count, count + count_ones(ends)
        if count > rows * width + 1:
            return 0
        for first in range(before, count, _LISTED):  # What is written past the count is junk.
            for cell in range(first, first + _LISTED):
                starts[cell] = at + trailing_zeros(ends) + 1
                ends &= ends - np.uint64(1)
    if count != rows * width + 1:
        return 0
    starts[0], place = 0, 0
    for row in range(1, rows + 1):
        if text[starts[row * width] - 1] != _NEWLINE:
            return 0
    for column in range(width):
        column_offsets, blank_count = offsets[column], 0
        for row in range(rows):
            start = int(np.int64(starts[row * width + column]))
            length = starts[row * width + column + 1] - start - 1
            store(out, place, load(text, start, _PIECE))
            for done in range(_COPIED, length, _COPIED):
                store(out, place + done, load(text, start + done, _PIECE))
            column_offsets[row], place = place, place + length
            blank_count += length == 0
        column_offsets[rows], blanks[column] = place, blank_count
    return 1


def split_unquoted(text: bytes, separator: str, rows: int, width: int) -> list[pa.Array] | None:
    """Return the columns of ``rows`` whole lines, or None unless each line has ``width`` cells.

    An empty cell is null.

    >>> [column.to_pylist() for column in split_unquoted(b"a,\\nb,2\\n", ",", 2, 2)]
    [['a', 'b'], [None, '2']]
    """
    if rows * width > len(text):
        return None
    starts, offsets = np.empty(rows * width + 1 + _LISTED, "u4"), np.empty((width, rows + 1), "i4")
    blanks, out = np.empty(width, np.int64), np.empty(len(text) + _COPIED, np.uint8)
    if not _split(padded(text), len(text), ord(separator), starts, offsets, blanks, out):
        return None
    content, columns = pa.py_buffer(out), []
    for places, count in zip(offsets, blanks.tolist()):
        is_valid = (
            pa.py_buffer(np.packbits(np.diff(places) > 0, bitorder="little")) if count else None
        )
        buffers = [is_valid, pa.py_buffer(places), content]
        columns.append(pa.Array.from_buffers(pa.string(), rows, buffers, count))
    return columns
