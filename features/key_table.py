"""A small hash table that kernels clear and refill for each list: of n-grams, or of contexts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class KeyTable(NamedTuple):
    """Numbers 64-bit keys from 1 in order of arrival."""

    keys: Array  # uint64
    numbers: Array  # int32; 0 in a free slot
    state: Array  # int64: the mask of the slots in use, and the number of keys

    @classmethod
    def with_room(cls, keys: int) -> KeyTable:
        slots = 4 << int(keys).bit_length()
        return cls(np.empty(slots, np.uint64), np.empty(slots, np.int32), np.zeros(2, np.int64))


@jit
def clear(table: KeyTable, room: int) -> None:
    """Forget all keys, and use as few slots as suit ``room`` new ones."""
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
    """A key's number, or 0."""
    return table.numbers[_slot(table, key)]


@jit
def insert(table: KeyTable, key: np.uint64) -> int:
    slot = _slot(table, key)
    if table.numbers[slot] == 0:
        table.state[1] += 1
        table.keys[slot], table.numbers[slot] = key, table.state[1]
    return table.numbers[slot]


@jit
def key_count(table: KeyTable) -> int:
    return table.state[1]


@jit
def ngram_key(prefix: int, word: int) -> np.uint64:
    """The key of a word after the n-gram with the number ``prefix``, or after nothing for 0."""
    return np.uint64(np.int64(prefix) << 32 | word)
