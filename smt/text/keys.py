"""64-bit keys of sequences, and a model's stored keys as a table that kernels can search."""

from __future__ import annotations

import numpy as np

from features.errors import InputError
from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, insert

_MIXER, _HALF = np.uint64(0xD6E8FEB86659FD93), np.uint64(32)


@jit
def extended_key(key: np.uint64, symbol: np.uint64) -> np.uint64:
    """The key of a sequence with one more symbol. Stored language models depend on it."""
    mixed = (key ^ symbol) * _MIXER
    return mixed ^ (mixed >> _HALF)


@kernel
def extend_keys(keys: Array, symbols: Array) -> None:
    for at in range(len(keys)):
        keys[at] = extended_key(keys[at], np.uint64(symbols[at]))


@kernel
def _insert_all(table: KeyTable, keys: Array) -> None:
    clear(table, len(keys) + 1)
    for key in keys:
        insert(table, key)


def table_of(keys: Array) -> KeyTable:
    """A table in which each of the uint64 ``keys`` has its place, counted from 1."""
    table = KeyTable.with_room(len(keys) + 1)
    _insert_all(table, keys)
    if table.size < len(keys):
        raise InputError("the model has a key twice")
    return table


def shuffled_within(keys: Array, random: np.random.Generator) -> Array:
    """For each item, the place of a random one with the same key. Each is taken once."""
    places = np.empty(len(keys), np.int64)
    places[np.argsort(keys, kind="stable")] = np.lexsort((random.random(len(keys)), keys))
    return places
