"""A `Table` has named columns in memory, from a frame, dicts, a matrix or part of a file."""

from __future__ import annotations

import copy
import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import as_sequence, is_frame, is_numbers, real_numbers
from features.tables.options import TableOptions

if TYPE_CHECKING:
    import pyarrow as pa

Container: TypeAlias = Literal["frame", "dicts", "matrix", "csv", "parquet"]

#: Cells of these types hold several features.
COLLECTIONS = (list, tuple, set, frozenset, Mapping, np.ndarray)
#: These names are those of a saved frame's index, and of what a last separator leaves.
NO_NAME = re.compile(r"Unnamed: \d+|__index_level_\d+__|__null_dask_index__")
#: Dicts with more keys than this, or that mostly lack them, are bags of features.
MOST_KEYS = 2000
#: Of the rows that are skipped, this many get a message.
MOST_NOTES = 5
_FEW_KEYS, _DICTS_SAMPLED = 16, 1000


def folded(name: str) -> str:
    """Return a name in lower case and with single spaces, so that names can be compared loosely."""
    return " ".join(name.casefold().split())


def numbered(names: Iterable[str]) -> list[str]:
    """Return the names with their repeats numbered, as pandas reads them.

    >>> numbered(["note", "x", "note", ""])
    ['note', 'x', 'note.1', 'Unnamed: 3']
    """
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    taken, counts = {*names}, Counter[str]()
    for position, name in enumerate(names if len(taken) < len(names) else ()):
        while counts[name] and names[position] in taken:
            names[position] = f"{name}.{counts[name]}"
            counts[name] += names[position] in taken
        taken.add(names[position])
        counts[name] += 1
    return names


class ColumnNames:
    """`ColumnNames` looks up a table's columns by name, ignoring letter case and spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.positions = names, {name: at for at, name in enumerate(names)}

    @functools.cached_property
    def _by_folded(self) -> dict[str, str | None]:
        names: dict[str, str | None] = {}
        for name in self.names:
            names[folded(name)] = None if folded(name) in names else name
        return names

    def find(self, name: str) -> str | None:
        """Return the column name that matches ``name`` exactly, or else up to case and spacing.

        Return None if no name matches, or if several match loosely.
        """
        return name if name in self.positions else self._by_folded.get(folded(name))


class Table:
    """A `Table` holds named columns in memory, from a frame, dicts, a matrix or part of a file.

    ``fetch`` takes a column's index, and returns its cells as a list or an array.
    """

    def __init__(
        self, names: list[str], row_count: int, fetch: Callable[[int], Any], container: Container
    ) -> None:
        self.names, self.row_count, self.container = names, row_count, container
        self._index, self._fetch = ColumnNames(names), fetch
        self.options = TableOptions()
        #: The rows themselves, if a matrix or dicts hold them.
        self.matrix: Array | None = None
        self.dicts: list[Mapping[Any, Any]] = []
        self.keys: list[Any] = []  # Those of the dicts, which need not be strings.
        #: For messages: the file, and each row's line in it or else its number in the whole table.
        self.source: str | None = None
        self.positions: Array | None = None
        #: Whether semicolons separate the cells, which leaves commas free to be decimal marks.
        self.has_semicolons = False
        #: Which rows are bad, under ``skip_bad_lines``.
        self.is_skipped = np.zeros(row_count, bool)
        #: How many of a file's rows are no data, such as its totals, and so are not in the table.
        self.dropped_count = 0
        #: What the user should know of single rows, such as why they were skipped.
        self.notes: list[InputError] = []
        #: Conversions are kept here, because both fitting and encoding need them.
        self.cache: dict[Hashable, Any] = {}

    @classmethod
    def of_arrow(cls, rows: pa.Table, container: Container) -> Table:
        """Return the table that holds Arrow's rows."""
        from features.tables.arrays import arrow_column

        fetch = functools.partial(arrow_column, rows)
        return cls(numbered(rows.column_names), rows.num_rows, fetch, container)

    @classmethod
    def joined(cls, tables: Sequence[Table]) -> Table:
        """Join the tables of a file's parts, whose columns are Arrow arrays, into one table."""
        import pyarrow as pa

        def fetch(position: int) -> pa.Array | pa.ChunkedArray | list[object]:
            parts = [part._fetch(position) for part in tables]
            if len({getattr(cells, "type", at) for at, cells in enumerate(parts)}) == 1:
                return parts[0] if len(parts) == 1 else pa.chunked_array(parts)
            lists = (cells if isinstance(cells, list) else cells.to_pylist() for cells in parts)
            return [*itertools.chain.from_iterable(lists)]

        table = copy.copy(tables[0])
        table._fetch, table.cache = fetch, {}
        table.positions = np.concatenate([part.positions for part in tables])
        table.is_skipped = np.concatenate([part.is_skipped for part in tables])
        table.row_count, table.notes = len(table.is_skipped), []
        table.notes += itertools.chain.from_iterable(part.notes for part in tables)
        table.dropped_count = sum(part.dropped_count for part in tables)
        return table

    def find(self, name: str) -> str | None:
        """Return the column name that matches ``name``, ignoring case and spacing, or else None.

        In a table of dicts, the key must match exactly.
        """
        if self.dicts and name not in self._index.positions:
            return None
        return self._index.find(name)

    def require(self, name: str) -> str:
        """Return the column name that `find` gives, or raise an `InputError` if there is none."""
        if (spelling := self.find(name)) is None:
            raise no_such_column(name, self.names, self.source)
        return spelling

    def cells(self, name: str) -> Any:
        """Return a column's cells, which are all blank if the table lacks it."""
        if (spelling := self.find(name)) is None:
            return [None] * self.row_count
        return self._fetch(self._index.positions[spelling])

    def is_in_every_row(self, name: str) -> bool:
        """Return whether the table has this column. If the rows are dicts, all must have it."""
        if self.find(name) is None:
            return False
        key = self.keys[self._index.positions[name]] if self.dicts else name
        return all(map(operator.contains, self.dicts, itertools.repeat(key)))

    def take(self, rows: Array) -> Table:
        """Return a table of the rows at these indices. Its errors cite their original numbers."""
        table = copy.copy(self)
        table.row_count, table.is_skipped = len(rows), self.is_skipped[rows]
        table.positions = rows if self.positions is None else self.positions[rows]
        table.cache = {}
        table.matrix = None if self.matrix is None else self.matrix[rows]
        table.dicts = self.dicts and _taken(self.dicts, rows)
        table._fetch = lambda position: _taken(self._fetch(position), rows)
        return table

    def error(self, row: int, cause: str, name: str | None = None) -> InputError:
        """Return an `InputError` that cites the row's line or number, and any column ``name``."""
        position = int(row if self.positions is None else self.positions[row])
        cause = cause if name is None else f"column '{self.find(name) or name}': {cause}"
        if self.source:
            return InputError(cause, self.source, position)
        return InputError(f"row {position}, {cause}")

    def reject(self, is_bad: Array, cause_of: Callable[[int], str], name: str | None) -> None:
        """Raise an error for the first bad row or, under ``skip_bad_lines``, skip all bad rows.

        ``is_bad`` marks the rows, ``cause_of(row)`` gives the message, and ``name`` is the column.
        """
        for row in np.flatnonzero(is_bad & ~self.is_skipped)[:MOST_NOTES].tolist():
            error = self.error(row, cause_of(row), name)
            if not self.options.skip_bad_lines:
                raise error
            self.notes.append(InputError(f"skipped: {error.cause}", error.source, error.line))
        self.is_skipped |= is_bad


def _taken(cells: Any, rows: Array) -> Any:
    if isinstance(cells, list):
        return [cells[row] for row in rows.tolist()]
    if hasattr(cells, "dtype"):  # Of NumPy or pandas.
        return cells.take(rows)
    from features.tables.arrays import from_numpy, single_array

    return single_array(cells).take(from_numpy(rows))


def no_such_column(name: str, names: list[str], source: str | None, advice: str = "") -> InputError:
    return InputError(f"there is no column '{name}'{suggestion(name, names)}{advice}", source)


def suggestion(name: str, others: list[str]) -> str:
    """Return a hint to append to an error about an unknown column name.

    It offers the closest of the ``others``, or else lists them.
    """
    if similar := nearest(name, others):
        return f"; did you mean '{similar}'?"
    listed = ", ".join(other[:40] for other in others[:20])
    return f"; the columns are {listed}{', ...' * (len(others) > 20)}"


def nearest(name: str, others: list[str]) -> str | None:
    """Return the name in ``others`` that ``name`` may be a misspelling of, or else None."""
    import difflib

    return next(iter(difflib.get_close_matches(name, others, 1, 0.75)), None)


def wrong_width(found: int, expected: int) -> InputError:
    return InputError(
        f"X has {found} features, but Leveret is expecting {expected} features as input"
    )


def is_too_sparse(key_count: int, dicts: list[Mapping[Any, Any]]) -> bool:
    """Return whether the dicts are too sparse to be a table's rows.

    They are if ``key_count``, the number of distinct keys in all the dicts, is huge or is far more
    than the average dict has.
    """
    keys_per_row = sum(map(len, dicts)) / len(dicts)
    return key_count > MOST_KEYS or key_count > max(_FEW_KEYS, 4 * keys_per_row)


def are_bags(dicts: list[Mapping[Any, Any]]) -> bool:
    """Return whether the keys are features, such as words, and not columns that all rows have."""
    sample = dicts[:: max(1, len(dicts) // _DICTS_SAMPLED)]
    counts = Counter(itertools.chain.from_iterable(sample))
    if isinstance(dicts[0], Counter) or is_too_sparse(len(counts), sample):
        return True
    values = [value for row in sample for value in row.values()]
    numbers: list[Any] = [value for value in values if isinstance(value, Real)]
    rare_keys = sum(2 * count <= len(sample) for count in counts.values())
    has_absent_values = 0 in numbers or any(value is None for value in values)
    only_marks_presence = 2 * numbers.count(1) > len(values) and not has_absent_values
    return only_marks_presence or (2 * rare_keys >= len(counts) and len(numbers) == len(values))


def as_table(data: Any) -> Table | None:
    """Return data in memory as a table; None for token lists, VW text and sparse matrices."""
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray) and hasattr(data, "filled"):  # It is masked.
        data = np.ma.filled(data.astype(float), np.nan)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        has_strings = data.dtype == object and str in map(type, data.reshape(-1))
        if has_strings or data.dtype.kind == "U":  # As a frame's `values` are.
            names = [*map(str, range(data.shape[1]))]
            return Table(names, len(data), lambda position: data[:, position].tolist(), "frame")
    data = as_sequence(data)
    if is_frame(data):
        return _from_frame(data)
    if isinstance(data, list) and all(issubclass(kind, Mapping) for kind in set(map(type, data))):
        return _from_dicts(data)
    if isinstance(data, np.ndarray) or (isinstance(data, list) and is_numbers(data)):
        return _from_matrix(data)
    return None


def _from_frame(frame: Any) -> Table:
    """Return a frame as a table. Columns are converted one by one, as some hold Python objects."""
    import pyarrow as pa

    from features.tables.arrays import arrow_column

    def pandas_column(position: int) -> Any:
        return frame.iloc[:, position]

    def polars_column(position: int) -> pa.Array | list[object]:
        series = frame.to_series(position)
        if series.dtype.is_object():
            return series.to_list()
        return arrow_column(series.to_frame().to_arrow(), 0)

    if hasattr(frame, "iloc") or hasattr(frame, "to_series"):
        fetch = pandas_column if hasattr(frame, "iloc") else polars_column
        return Table(numbered(map(str, frame.columns)), len(frame), fetch, "frame")
    try:
        return Table.of_arrow(pa.table(frame), "frame")
    except pa.ArrowException as error:
        raise InputError(f"the frame has a type that Arrow cannot read: {error}") from None


def _from_dicts(dicts: list[Mapping[Any, Any]]) -> Table:
    keys = list(dict.fromkeys(itertools.chain.from_iterable(dicts)))
    names = [*map(str, keys)]
    if len({*names}) < len(names):
        raise InputError(f"two keys are named '{Counter(names).most_common()[0][0]}'")

    def column(position: int) -> list[Any]:
        return list(map(operator.methodcaller("get", keys[position]), dicts))

    table = Table(names, len(dicts), column, "dicts")
    table.dicts, table.keys = dicts, keys
    return table


def _from_matrix(data: object) -> Table:
    matrix = real_numbers(data, "the features")
    if matrix.ndim != 2:
        cause = f"expected a matrix of examples by features, not shape {matrix.shape}"
        raise InputError(f"{cause}. Reshape your data")
    if not matrix.shape[1]:
        raise InputError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    names = [*map(str, range(matrix.shape[1]))]
    table = Table(names, len(matrix), lambda position: matrix[:, position], "matrix")
    table.matrix = matrix
    return table
