"""Finds the features of a row that share a slot, given `index.key_of` each.

A count is kept for each slot. Counts start from the number of features before the row, so that
those of earlier rows look like none, and nothing needs clearing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.memory import reserve

#: Two features of one row, by their places in it, that share a slot. None between them does.
REPEAT = np.dtype([("earlier", "u4"), ("later", "u4")], align=True)

_SPARSENESS, _CACHED_PAIRS = 32, 8192


class SlotCounts(NamedTuple):
    entries: Array  # uint32: a hash table of pairs, each a count and a key.
    features_before: Array  # int64, one element: in the earlier batches

    @classmethod
    def with_room(cls, features: int) -> SlotCounts:
        return cls(reserve(2 << _bits_for(features), np.uint32), np.zeros(1, np.int64))


@jit
def _bits_for(features: int) -> int:
    wanted, bits = max(min(_SPARSENESS * features, _CACHED_PAIRS), 4 * features), 6
    while 1 << bits < wanted:
        bits += 1
    return bits


@jit
def _begin(counts: SlotCounts, features: int) -> int:
    """Returns the number of features before this batch."""
    if counts.features_before[0] + features >= 1 << 32:
        counts.entries[:] = counts.features_before[0] = 0
    counts.features_before[0] += features
    return counts.features_before[0] - features


@jit
def _claim(counts: SlotCounts, key: int, bits: int, floor: int) -> tuple[int, int]:
    """The place of a key's count, and that count; which is ``floor`` if the key is new."""
    entries, place = counts.entries, key >> (32 - bits & 31)
    while True:
        count, owner = max(int(np.int64(entries[2 * place])), floor), entries[2 * place + 1]
        if (np.int64(owner) ^ key) * (
            count - floor
        ) == 0:  # Ours or free, in one predictable branch.
            entries[2 * place + 1] = key
            return 2 * place, count
        place = (place + 1) & ((1 << bits) - 1)


@jit
def has_none(hashes: Array, offsets: Array, slot_mask: int) -> bool:
    """A quick test that suits a matrix: in each row the slots rise, but for the constant's."""
    for row in range(len(offsets) - 1):
        slots, is_plain = hashes[offsets[row] : offsets[row + 1]], True
        last = slots[len(slots) - 1] & slot_mask if len(slots) else 0
        for at in range(len(slots) - 1):
            slot, following = np.uint32(slots[at] & slot_mask), np.uint32(slots[at + 1] & slot_mask)
            is_plain &= (slot != np.uint32(last)) & (
                (slot < following) | (following == np.uint32(last))
            )
        if not is_plain:
            return False
    return True


@jit
def count_copies(keys: Array, offsets: Array, counts: SlotCounts, copies: Array) -> None:
    before = _begin(counts, offsets[len(offsets) - 1])
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        bits, floor = _bits_for(end - start), before + start
        for at in range(start, end):
            place, count = _claim(counts, int(np.int64(keys[at])), bits, floor)
            counts.entries[place], copies[at] = count + 1, count + 1 - floor


@jit
def list_repeats(
    keys: Array, offsets: Array, counts: SlotCounts, repeats: Array, ends: Array
) -> None:
    """Here a slot's count runs to the end of its last feature."""
    before, found = _begin(counts, offsets[len(offsets) - 1]), 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        bits, floor = _bits_for(end - start), before + start
        for at in range(start, end):
            place, count = _claim(counts, int(np.int64(keys[at])), bits, floor)
            counts.entries[place] = before + at + 1
            if count > floor:
                repeats[found].earlier, repeats[found].later = count - 1 - floor, at - start
                found += 1
        ends[row + 1] = found
