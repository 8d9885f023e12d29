"""This module maps each hash slot in use to a row of the weight table, in order of first use.

Memory therefore grows with the weights in use, and common features share cache lines. Any thread
may look rows up, even while one thread adds rows. `find_or_add` finds any row that a lookup missed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_bits, load, prefetch, trailing_zeros
from features.memory import HUGE_PAGE, claim_pages, reserve

#: Every unused slot maps to this row, which holds the initial weight.
BLANK = 0

# A bucket fills one cache line: eight keys, then their rows. The last of the eight stays free.
_BUCKET, _LAST = 8, np.uint64(1 << 7)
_GOLDEN_RATIO = 0x9E3779B1
_KEYS: Vector = Lanes(np.uint32, _BUCKET)
_BUCKET_BYTES, _ROWS_IN_BUCKET, _FEWEST_BUCKET_BITS = 8 * _BUCKET, 4, 10
_SMALL_BYTES = 64 << 20
_AHEAD, _FAR_AHEAD = 24, 96  # The prefetch distances, in features, for buckets and for an array.
_CACHED_SLOTS = 1 << 20


class IndexArrays(NamedTuple):
    """`IndexArrays` are the contents of a `RowIndex`, in the form that kernels take."""

    entries: Array  # uint32: buckets or, if `bucket_bits` is 0, simply each slot's row.
    slots: Array  # uint32, each row's slot. Its length limits the number of rows.
    row_count: Array  # int64, one element
    slot_mask: int
    bucket_bits: int


@jit
def spread_key(number: int) -> np.uint32:
    """Scramble a 32-bit number into a key with well-mixed high bits (Fibonacci hashing).

    Different numbers always get different keys.
    """
    return np.uint32(number * _GOLDEN_RATIO)


@jit
def key_of(index: IndexArrays, hash_: int) -> np.uint32:
    return spread_key(hash_ & index.slot_mask)


@jit
def _bucket_of(index: IndexArrays, key: np.uint32) -> int:
    return int(np.int64(key) >> (32 - index.bucket_bits & 31)) * 2 * _BUCKET


@jit
def find_rows(index: IndexArrays, hashes: Array, keys: Array) -> None:
    """Overwrite ``keys`` with each hash's row of the weight table, or `BLANK` if none is found.

    On entry, ``keys`` holds `key_of` for each hash, plus spare entries for prefetching. For speed,
    only one hash bucket is searched, so a few known hashes are missed. `find_or_add` finds them.
    """
    entries, rows = index.entries, keys
    if not index.bucket_bits:
        fetched = max(0, len(hashes) - _FAR_AHEAD) if len(entries) > _CACHED_SLOTS else 0
        for at in range(fetched):
            prefetch(entries, hashes[at + _FAR_AHEAD] & index.slot_mask)
            rows[at] = entries[hashes[at] & index.slot_mask]
        for at in range(fetched, len(hashes)):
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
    """Return the position in ``index.entries`` where a hash's row is stored, or would be stored."""
    entries, place = index.entries, _first_place(index, hash_)
    while index.bucket_bits:
        is_free = load(entries, place + _BUCKET, _KEYS) == BLANK
        matches = (
            lane_bits((load(entries, place, _KEYS) == key_of(index, hash_)) | is_free) & ~_LAST
        )
        if matches:
            return place + _BUCKET + trailing_zeros(matches)
        place = (place + 2 * _BUCKET) & (len(entries) - 1)
    return place


@jit
def find_or_add(index: IndexArrays, hashes: Array, chosen: Array, rows: Array, adds: bool) -> None:
    """Look up ``hashes[chosen]``, and write their table rows to the same entries of ``rows``.

    An unknown hash gets a new row if ``adds`` is true, and otherwise `BLANK`. The caller must first
    make room in the index for any new rows.
    """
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
    """A `RowIndex` maps feature hashes to rows of the weight table.

    Unknown hashes get row 0, the *blank row*, which holds the initial weight. Models of the same
    features can share one index.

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
        """Return the number of rows, including the blank row."""
        return int(self.arrays.row_count[0])

    @property
    def slots(self) -> Array:
        return self.arrays.slots[: self.row_count]

    def rows_of(self, hashes: Array | list[int], adds: bool = False) -> Array:
        """Return each hash's row of the weight table. With ``adds``, unknown hashes get new rows.

        The hashes are read a slice at a time, so they may be an array on disk.
        """
        self.make_room(len(hashes) * adds)
        return _all_rows(self.arrays, hashes, adds)

    def make_room(self, more: int) -> None:
        """Grow the index, if need be, so that it can take ``more`` new rows.

        Other threads may safely go on reading the old arrays, where they only miss the newer rows.
        """
        needed = min(self.row_count + more, self.slot_count + 1)
        if needed < len(self.arrays.slots):
            return
        bits = max(_FEWEST_BUCKET_BITS, (2 * needed // _ROWS_IN_BUCKET).bit_length())
        size, room = _BUCKET_BYTES << bits, _ROWS_IN_BUCKET << bits
        # A plain array of each slot's row is faster than buckets, so it may be somewhat larger.
        if 4 * self.slot_count <= max(2 * size, min(16 * size, _SMALL_BYTES)):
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
