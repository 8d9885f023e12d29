"""Named columns, whatever holds them: a data frame, a list of dicts, a matrix or part of a file."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import as_sequence, is_frame, is_numbers
from features.objects.examples import real_numbers

Container: TypeAlias = Literal["frame", "dicts", "matrix", "csv", "parquet"]

#: Cells of these types hold several features.
COLLECTIONS = (list, tuple, set, frozenset, Mapping, np.ndarray)
#: Dicts with more keys than this, or that mostly lack them, are bags of features.
MOST_KEYS = 2000
_FEW_KEYS, _DICTS_SAMPLED = 16, 1000


def folded(name: str) -> str:
    """Names that differ only in letter case or spacing stand for the same column."""
    return " ".join(name.casefold().split())


def find_name(name: str, names: list[str]) -> str | None:
    """Itself, or else the only one that it may stand for."""
    similar = [it for it in names if folded(it) == folded(name)]
    return name if name in similar else similar[0] if len(similar) == 1 else None


def no_such_column(name: str, names: list[str], source: str | None) -> InputError:
    return InputError(f"there is no column '{name}'{suggestion(name, names)}", source)


class Table:
    """``fetch`` gives the cells under one of the ``keys``: a list, or what Arrow can convert."""

    def __init__(
        self, keys: Iterable[Any], row_count: int, fetch: Callable[[Any], Any], container: Container
    ) -> None:
        keys = list(keys)
        self._keys, self._fetch = {str(key): key for key in keys}, fetch
        self.names, self.row_count, self.container = list(self._keys), row_count, container
        if len(self.names) < len(keys):
            raise InputError(
                f"two columns are named '{Counter(map(str, keys)).most_common()[0][0]}'"
            )
        self.matrix: Array | None = None
        self.dicts: list[Any] = []
        self.source: str | None = None
        #: Where semicolons separate the cells: "," or "." if the file shows which, or else "?".
        self.decimal_mark = ""
        #: Gives the line of the file on which a row starts.
        self.line_of: Callable[[int], int] | None = None
        #: What has been converted, since both the schema and the encoder need it.
        self.converted: dict[Hashable, Any] = {}

    def find(self, name: str) -> str | None:
        """This table's spelling of a name. The keys of dicts are taken as they are."""
        return name if name in self._keys else None if self.dicts else find_name(name, self.names)

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise no_such_column(name, self.names, self.source)
        return found

    def cells(self, name: str) -> Any:
        """All blank if the table lacks the column."""
        found = self.find(name)
        return [None] * self.row_count if found is None else self._fetch(self._keys[found])

    def is_in_every_row(self, name: str) -> bool:
        if (found := self.find(name)) is None:
            return False
        return all(map(operator.contains, self.dicts, itertools.repeat(self._keys[found])))

    def fault(self, name: str, row: int, cause: str) -> InputError:
        cause = f"column '{self.find(name) or name}': {cause}"
        if self.line_of:
            return InputError(cause, self.source, self.line_of(row))
        return InputError(f"row {row}, {cause}", self.source)


def suggestion(name: str, others: list[str]) -> str:
    """The end of a message about an unknown name."""
    if similar := nearest(name, others):
        return f"; did you mean '{similar}'?"
    return f"; the columns are {', '.join(others[:20])}{', ...' * (len(others) > 20)}"


def nearest(name: str, others: list[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name, others, 1, 0.75)), None)


def wrong_width(found: int, expected: int) -> InputError:
    return InputError(
        f"X has {found} features, but Leveret is expecting {expected} features as input"
    )


def is_too_sparse(key_count: int, dicts: list[Any]) -> bool:
    keys_per_row = sum(map(len, dicts)) / len(dicts)
    return key_count > MOST_KEYS or key_count > max(_FEW_KEYS, 4 * keys_per_row)


def are_bags(dicts: list[Any], ignored: tuple[str, ...]) -> bool:
    """Whether the keys are features, such as words, rather than columns that all rows have."""
    sample = dicts[:: max(1, len(dicts) // _DICTS_SAMPLED)]
    counts = Counter(itertools.chain.from_iterable(sample))
    values = [it for row in sample for key, it in row.items() if key not in ignored]
    if isinstance(dicts[0], Counter) or is_too_sparse(len(counts), sample):
        return True
    numbers: list[Any] = [it for it in values if isinstance(it, Real)]
    rare = sum(2 * it <= len(sample) for it in counts.values())
    only_marks = 2 * numbers.count(1) > len(values) and not (
        0 in numbers or any(it is None for it in values)
    )
    return only_marks or (2 * rare >= len(counts) and len(numbers) == len(values))


def as_table(data: Any) -> Table | None:
    """None for what has no columns: token lists, VW text and sparse matrices."""
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray) and hasattr(data, "filled"):  # It is masked.
        data = np.ma.filled(data.astype(float), np.nan)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        has_strings = data.dtype == object and str in map(type, data.reshape(-1))
        if has_strings or data.dtype.kind == "U":  # As a frame's `values` are.
            return Table(range(data.shape[1]), len(data), lambda at: data[:, at].tolist(), "frame")
    data = as_sequence(data)
    if is_frame(data):
        return _from_frame(data)
    if isinstance(data, list) and all(issubclass(it, Mapping) for it in set(map(type, data))):
        return _from_dicts(data)
    if isinstance(data, np.ndarray) or (isinstance(data, list) and is_numbers(data)):
        return _from_matrix(data)
    return None


def _from_frame(frame: Any) -> Table:
    if hasattr(frame, "iloc"):  # Arrow refuses a whole pandas frame for one column of mixed types.
        return Table(frame.columns, len(frame), frame.__getitem__, "frame")
    import pyarrow as pa

    try:
        table = pa.table(frame)
    except pa.ArrowException as error:
        raise InputError(f"the frame has a type that Arrow cannot read: {error}") from None
    return Table(table.column_names, table.num_rows, table.column, "frame")


def _from_dicts(dicts: list[Any]) -> Table:
    keys = dict.fromkeys(itertools.chain.from_iterable(dicts))
    getter = operator.methodcaller
    table = Table(keys, len(dicts), lambda key: list(map(getter("get", key), dicts)), "dicts")
    table.dicts = dicts
    return table


def _from_matrix(data: Any) -> Table:
    matrix = real_numbers(data, "the features")
    if matrix.ndim != 2:
        cause = f"expected a matrix of examples by features, not shape {matrix.shape}"
        raise InputError(f"{cause}. Reshape your data")
    if not matrix.shape[1]:
        raise InputError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    table = Table(range(matrix.shape[1]), len(matrix), lambda at: matrix[:, at], "matrix")
    table.matrix = matrix
    return table
