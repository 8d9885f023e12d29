"""This module defines tables that are read a part at a time, such as files and lazy frames."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array
from features.tables.options import TableOptions
from features.tables.table import ColumnNames, Container, Table, no_such_column


class Part(NamedTuple):
    """A `Part` is a chunk of consecutive rows of a `TableSource`, read but perhaps not parsed.

    `load` turns it into a `Table`. That may be slow, and any thread may do it.
    """

    size: int  # In bytes.
    #: It may be given the columns that are needed first, so that it can put off parsing the rest.
    load: Callable[..., Table]


class TableSource:
    """A `TableSource` is a table that can be read many times, and need not fit in memory."""

    def __init__(self, names: list[str], name: str | None, options: TableOptions) -> None:
        self.names, self.name, self.options = names, name, options
        self._index = ColumnNames(names)
        #: The bytes that its rows take at least. A file that is compressed has more.
        self.least_size = os.path.getsize(name) if name and os.path.isfile(name) else 0

    def parts(self) -> Iterator[Part]:
        """Yield the rows in order, in at least one part."""
        raise NotImplementedError

    def tables(self) -> Iterator[Table]:
        return (part.load() for part in self.parts())

    def whole(self) -> Table:
        return Table.joined([*self.tables()])

    def find(self, name: str) -> str | None:
        """Return the column name that matches ``name``, ignoring case and spacing, or else None."""
        return self._index.find(name)

    def require(self, name: str) -> str:
        """Return the column name that `find` gives, or raise an `InputError` if there is none."""
        if (spelling := self.find(name)) is None:
            raise no_such_column(name, self.names, self.name, self.advice_on_missing_column())
        return spelling

    def advice_on_missing_column(self) -> str:
        return ""

    def table_of(
        self, fetch: Callable[[int], Any], positions: Array, container: Container
    ) -> Table:
        """Return a part's `Table`. ``positions`` has each row's line or number in the source."""
        table = Table(self.names, len(positions), fetch, container)
        table.source, table.positions, table.options = self.name, positions, self.options
        return table


def _as_loaded(table: Table, *_columns: object) -> Table:
    return table


class FirstRows(TableSource):
    """This source has only the first ``count`` rows of another."""

    def __init__(self, source: TableSource, count: int) -> None:
        super().__init__(source.names, source.name, source.options)
        self._source, self._count, self.least_size = source, count, 0

    def parts(self) -> Iterator[Part]:
        left, self._source.options = self._count, self.options
        for part in self._source.parts():
            table = part.load()
            if table.row_count > left:
                table = table.take(np.arange(left))
            yield Part(part.size, functools.partial(_as_loaded, table))
            if (left := left - table.row_count) == 0:
                return


def first_parts(parts: Iterator[Part], size: float) -> tuple[list[Part], bool]:
    """Take parts from an iterator until their total size exceeds ``size`` bytes.

    Return the parts taken, and whether the iterator ran out first.
    """
    taken = []
    for part in parts:
        taken.append(part)
        if (size := size - part.size) < 0:
            return taken, False
    return taken, True


class SpreadSample:
    """A `SpreadSample` samples about ``size`` bytes of a stream, in evenly spaced chunks."""

    def __init__(self, size: int) -> None:
        self._size, self._step, self._count = size, 1, 0
        self._spread: dict[int, Part] = {}
        self._others: dict[int, Part] = {}

    def add(self, part: Part, must_keep: bool = False) -> None:
        """Consider the stream's next part for the sample; ``must_keep`` forces it in.

        The stream's last part is always kept, because a log's latest dates are there.
        """
        self._last = part
        if must_keep:
            self._others[self._count] = part
        if self._count % self._step == 0:
            self._spread[self._count] = part
            if (
                len(self._spread) > 4
                and sum(kept.size for kept in self._spread.values()) > self._size
            ):
                self._step *= 2
                self._spread = dict(itertools.islice(self._spread.items(), 0, None, 2))
        self._count += 1

    def parts(self) -> list[Part]:
        """Return the parts that were kept, in their order."""
        kept = self._spread | self._others | {self._count - 1: self._last}
        return [kept[number] for number in sorted(kept)]
