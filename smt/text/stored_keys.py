"""Keys that a model stored, as a table that kernels can search."""

from __future__ import annotations

from features.errors import InputError
from features.kernels import Array, kernel
from features.key_table import KeyTable, clear, insert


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
