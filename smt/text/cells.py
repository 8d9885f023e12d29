"""Columns of strings held as ids, and their text, which a kernel puts together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from features.hashing import padded
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, load, store
from features.spans import offsets_of
from smt.text.vocabulary import Vocabulary

_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)


class Coded(NamedTuple):
    """A column whose cell ``n`` is ``names[ids[n]]``. It costs no Python object for each cell."""

    names: Sequence[str]
    ids: Array

    @classmethod
    def numbers(cls, numbers: Array) -> Coded:
        """Small whole numbers, in decimal."""
        return cls(list(map(str, range(numbers.max(initial=0) + 1))), numbers)

    @classmethod
    def constant(cls, name: str, count: int) -> Coded:
        return cls([name], np.zeros(count, np.int32))

    def spelled(self, spell: Callable[[str], str]) -> Coded:
        return Coded(list(map(spell, self.names)), self.ids)


Column: TypeAlias = list[str] | Coded


class OtherLines(NamedTuple):
    """Lines between the rows of a table, such as comments and blanks."""

    lines: list[str]  # Without their ends.
    places: Array  # int64, the number of rows before each


def named(names: Sequence[str], ids: Array) -> list[str]:
    """The name of each id."""
    if len(ids) > len(names):  # Then a table pays for itself.
        return np.array(names[:], object)[ids].tolist()
    return list(map(names.__getitem__, ids.tolist()))


def numbered(values: list[str], names: list[str]) -> Array:
    """Each value's place among the names, or -1."""
    ids = Vocabulary(clean=str).add([*names, *values])[len(names) :]
    return np.where(ids < len(names), ids, np.int32(-1))


def coded(column: Column) -> Coded:
    """Any column as ids into just the names that it uses."""
    if isinstance(column, Coded):
        is_used = np.zeros(len(column.names), bool)
        is_used[column.ids] = True
        renumbered = np.cumsum(is_used, dtype=np.int32) - 1
        return Coded(named(column.names, np.flatnonzero(is_used)), renumbered.take(column.ids))
    names = Vocabulary(clean=str)
    return Coded(names.words, names.add(column))


class _Pool(NamedTuple):
    """The other lines, and then each column's names."""

    text: Array  # uint8, padded
    starts: Array  # Of each line or name in the text.
    firsts: Array  # Each column's first name.


@jit
def _append(pool: _Pool, item: int, text: Array, end: int) -> int:
    start, size = pool.starts[item], pool.starts[item + 1] - pool.starts[item]
    for at in range(0, size, _WIDTH):
        store(text, end + at, load(pool.text, start + at, _BYTES))
    return end + size


@kernel
def _write_table(pool: _Pool, cells: Array, places: Array, text: Array) -> None:
    end, line, rows = 0, 0, cells.shape[1]
    for row in range(rows + 1):
        while line < len(places) and places[line] == row:
            end, line = _append(pool, line, text, end), line + 1
        for column in range(len(cells) if row < rows else 0):
            end = _append(pool, pool.firsts[column] + cells[column, row], text, end)


def table_text(columns: Sequence[Coded], others: OtherLines) -> bytes:
    """UTF-8 of the cells, row by row, with the other lines. Separators are part of the names.

    >>> ends = Coded([" ", "\\n"], np.array([0, 1, 1]))
    >>> table_text([coded(["a", "b", "a"]), ends], OtherLines(["#"], np.array([2])))
    b'a b\\n#\\na\\n'
    """
    groups = [[f"{line}\n" for line in others.lines], *(column.names for column in columns)]
    items = list(map(str.encode, chain.from_iterable(groups)))
    sizes = np.fromiter(map(len, items), np.int64, len(items))
    firsts = offsets_of(list(map(len, groups)))[1:]
    cells = np.array([column.ids for column in columns], np.int32)
    # Unlike a look-up, counting refuses any id that would lead the kernel astray.
    uses = [np.bincount(ids, minlength=len(names)) for names, ids in columns]
    size = np.concatenate([np.ones(len(others.lines), np.int64), *uses]) @ sizes
    text = np.empty(size + _WIDTH, np.uint8)
    pool = _Pool(padded(b"".join(items)), offsets_of(sizes), firsts)
    _write_table(pool, cells, others.places, text)
    return text[:size].tobytes()
