"""This module hashes sequences of integers, such as n-grams, to 64-bit keys for a `KeyTable`."""

from __future__ import annotations

import numpy as np

from features.errors import InputError
from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, insert

_MIXER, _HALF = np.uint64(0xD6E8FEB86659FD93), np.uint64(32)


@jit
def extended_key(key: np.uint64, symbol: np.uint64) -> np.uint64:
    """Return the 64-bit hash of a sequence, from the ``key`` so far and one more ``symbol``.

    Stored models depend on this formula.
    """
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
    """Return a table that maps each of the uint64 ``keys`` to its position, counted from 1."""
    table = KeyTable.with_room(len(keys) + 1)
    _insert_all(table, keys)
    if table.size < len(keys):
        raise InputError("the model has a key twice")
    return table
