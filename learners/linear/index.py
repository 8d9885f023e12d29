"""Gives each slot of the hash space that is in use a row of the table, in order of first use.

So memory follows the weights in use, and common features share cache lines. Any thread may look
rows up, even while one thread adds some: a row that it misses is found by `find_or_add`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_bits, load, prefetch, trailing_zeros
from features.memory import HUGE_PAGE, claim_pages, reserve

#: The row of every slot that has none. It holds the weight that all start with.
BLANK = 0

# A bucket fills one cache line: eight keys, then their rows. The last of the eight stays free.
_BUCKET, _LAST = 8, np.uint64(1 << 7)
_GOLDEN_RATIO = 0x9E3779B1
_KEYS: Vector = Lanes(np.uint32, _BUCKET)
_BUCKET_BYTES, _ROWS_IN_BUCKET, _FEWEST_BUCKET_BITS = 8 * _BUCKET, 4, 10
_SMALL_BYTES = 64 << 20
_AHEAD = 24  # Features.


class IndexArrays(NamedTuple):
    entries: Array  # uint32: buckets or, if `bucket_bits` is 0, simply each slot's row.
    slots: Array  # uint32, each row's slot. No more rows than these can be added.
    row_count: Array  # int64, one element
    slot_mask: int
    bucket_bits: int


@jit
def spread_key(number: int) -> np.uint32:
    """Each number has its own key, whose high bits are well mixed (Fibonacci hashing)."""
    return np.uint32(number * _GOLDEN_RATIO)


@jit
def key_of(index: IndexArrays, hash_: int) -> np.uint32:
    return spread_key(hash_ & index.slot_mask)


@jit
def _bucket_of(index: IndexArrays, key: np.uint32) -> int:
    return int(np.int64(key) >> (32 - index.bucket_bits & 31)) * 2 * _BUCKET


@jit
def find_rows(index: IndexArrays, hashes: Array, keys: Array) -> None:
    """Replace the hashes' keys by their rows. There must be some entries to spare after them.

    It has no branch, so it misses the few keys that have overflowed their bucket.
    """
    entries, rows = index.entries, keys
    if not index.bucket_bits:
        for at in range(len(hashes)):
            rows[at] = entries[hashes[at] & index.slot_mask]
        return
    for at in range(len(hashes)):
        prefetch(entries, _bucket_of(index, keys[at + _AHEAD]))
        bucket = _bucket_of(index, keys[at])
        matches = lane_bits(load(entries, bucket, _KEYS) == keys[at])
        rows[at] = entries[bucket + _BUCKET + trailing_zeros(matches | _LAST)]


@jit
def _first_place(index: IndexArrays, hash_: int) -> int:
    return _bucket_of(index, key_of(index, hash_)) if index.bucket_bits else hash_ & index.slot_mask


@jit
def _place_of_row(index: IndexArrays, hash_: int) -> int:
    """Where in the entries a hash's row is, or else would go."""
    entries, place = index.entries, _first_place(index, hash_)
    while index.bucket_bits:
        is_free = load(entries, place + _BUCKET, _KEYS) == BLANK
        found = lane_bits((load(entries, place, _KEYS) == key_of(index, hash_)) | is_free) & ~_LAST
        if found:
            return place + _BUCKET + trailing_zeros(found)
        place = (place + 2 * _BUCKET) & (len(entries) - 1)
    return place


@jit
def find_or_add(index: IndexArrays, hashes: Array, chosen: Array, rows: Array, adds: bool) -> None:
    """Set the rows of the chosen hashes. There must be room for all of them to be new."""
    entries, count = index.entries, index.row_count[0]
    for at in range(len(chosen)):
        prefetch(entries, _first_place(index, hashes[chosen[min(at + _AHEAD, len(chosen) - 1)]]))
        hash_ = hashes[chosen[at]]
        place = _place_of_row(index, hash_)
        row = np.int64(entries[place])
        if adds:
            is_new = row == BLANK
            if index.bucket_bits:
                entries[place - _BUCKET] = key_of(index, hash_)
            index.slots[count], row = hash_ & index.slot_mask, count if is_new else row
            entries[place], count = row, count + is_new
        rows[chosen[at]] = row
    if adds:
        index.row_count[0] = count


_find_or_add = kernel(find_or_add)
_AT_ONCE = 1 << 16


class RowIndex:
    """Several models of the same features can share one.

    >>> index = RowIndex(bits=30)
    >>> index.rows_of([7, 900_000_000, 7], adds=True).tolist(), index.rows_of([8, 7]).tolist()
    ([1, 2, 1], [0, 1])
    """

    def __init__(self, bits: int) -> None:
        self.slot_count = 1 << bits
        nothing = np.zeros(1, np.uint32)
        self.arrays = IndexArrays(nothing, nothing, np.ones(1, np.int64), self.slot_count - 1, 0)
        self.make_room(1)

    @property
    def row_count(self) -> int:
        """With the blank row."""
        return int(self.arrays.row_count[0])

    @property
    def slots(self) -> Array:
        return self.arrays.slots[: self.row_count]

    def rows_of(self, hashes: Array | list[int], adds: bool = False) -> Array:
        """The hashes are sliced a part at a time, so they may be an array on disk."""
        self.make_room(len(hashes) * adds)
        return _all_rows(self.arrays, hashes, adds)

    def make_room(self, more: int) -> None:
        """For so many more rows. Threads that still read the old arrays just miss more."""
        needed = min(self.row_count + more, self.slot_count + 1)
        if needed < len(self.arrays.slots):
            return
        bits = max(_FEWEST_BUCKET_BITS, (2 * needed // _ROWS_IN_BUCKET).bit_length())
        size, room = _BUCKET_BYTES << bits, _ROWS_IN_BUCKET << bits
        if 4 * self.slot_count <= max(2 * size, min(16 * size, _SMALL_BYTES)):  # And it is faster.
            bits, size, room = 0, 4 * self.slot_count, self.slot_count + 2
        entries = reserve(size // 4, np.uint32, huge_pages=True)
        slots = reserve(room, np.uint32, huge_pages=4 * needed > HUGE_PAGE)
        claim_pages(entries)
        arrays = IndexArrays(entries, slots, np.ones(1, np.int64), self.slot_count - 1, bits)
        _all_rows(arrays, self.slots[1:], adds=True)
        self.arrays = arrays._replace(row_count=self.arrays.row_count)


def _all_rows(index: IndexArrays, hashes: Array | list[int], adds: bool) -> Array:
    rows = reserve(len(hashes), np.uint32, huge_pages=True)
    in_order = np.arange(min(len(hashes), _AT_ONCE), dtype=np.uint32)
    for start in range(0, len(hashes), _AT_ONCE):
        part = np.ascontiguousarray(hashes[start : start + _AT_ONCE], np.uint32)
        _find_or_add(index, part, in_order[: len(part)], rows[start:], adds)
    return rows
