"""This module has the hash table that kernels use to number n-grams, contexts and spellings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class KeyTable(NamedTuple):
    """A `KeyTable` is a hash table that numbers 64-bit keys from 1, in order of arrival.

    It resolves collisions by linear probing.
    """

    keys: Array  # uint64
    numbers: Array  # int32; 0 in a free slot
    state: Array  # int64: the mask of the slots in use, and the number of keys

    @classmethod
    def with_room(cls, keys: int) -> KeyTable:
        slots = 4 << int(keys).bit_length()
        return cls(np.empty(slots, np.uint64), np.empty(slots, np.int32), np.zeros(2, np.int64))

    @property
    def size(self) -> int:
        return int(self.state[1])

    def copied(self, count: int, room: int) -> KeyTable:
        """Return a new table with this one's first ``count`` keys, and space for ``room`` in all.

        The copied keys keep their numbers.
        """
        used = np.flatnonzero(self.numbers[: self.state[0] + 1] if count else [])
        keys = self.keys[used[np.argsort(self.numbers[used])][:count]]
        table = KeyTable.with_room(room)
        _refill(table, keys, room)
        return table


@jit
def clear(table: KeyTable, room: int) -> None:
    """Empty the table for up to ``room`` new keys. Only the slots that they need are cleared."""
    slots = 2
    while slots < 2 * room:
        slots *= 2
    table.state[0], table.state[1] = slots - 1, 0
    for slot in range(slots):
        table.numbers[slot] = 0


@jit
def _slot(table: KeyTable, key: np.uint64) -> int:
    mask = table.state[0]
    slot = np.int64((key * _GOLDEN_RATIO) >> np.uint64(33)) & mask
    while table.numbers[slot] and table.keys[slot] != key:
        slot = (slot + 1) & mask
    return slot


@jit
def find(table: KeyTable, key: np.uint64) -> int:
    """Return a key's number, or 0 if the table lacks the key."""
    return table.numbers[_slot(table, key)]


@jit
def insert(table: KeyTable, key: np.uint64) -> int:
    """Return a key's number. A new key gets the next number, and there must be room for it."""
    slot = _slot(table, key)
    if table.numbers[slot] == 0:
        table.state[1] += 1
        table.keys[slot], table.numbers[slot] = key, table.state[1]
    return table.numbers[slot]


@kernel
def _refill(table: KeyTable, keys: Array, room: int) -> None:
    clear(table, room)
    for key in keys:
        insert(table, key)


@jit
def key_count(table: KeyTable) -> int:
    return table.state[1]


@jit
def ngram_key(prefix: int, word: int) -> np.uint64:
    """Return the key of the n-gram that is made by appending ``word`` to a shorter n-gram.

    ``prefix`` is the shorter n-gram's number in the table, or 0 for the empty n-gram.
    """
    return np.uint64(np.int64(prefix) << 32 | word)
