"""A schema says what each column of a table is. Training decides it, and later input follows it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.tables.columns import (
    LEFT_OUT,
    NESTED,
    NUMERIC,
    STRINGS,
    USUAL_MISSING,
    Column,
    Kind,
)
from features.tables.parts import PARTS_OF_AXES
from features.tables.scaling import LARGEST, Scaling
from features.tables.table import (
    NO_NAME,
    ColumnNames,
    Container,
    Table,
    are_bags,
    is_too_sparse,
    nearest,
    suggestion,
    wrong_width,
)
from features.tables.terms import Terms

MAX_BINS, MAX_COLUMNS = 1000, 1_000_000
#: Until a stream has had this many rows, what they seemed to show may still be revised.
_FEW_ROWS = 50
#: In fewer rows than this, values may all be distinct by chance.
_ROWS_FOR_IDENTIFIERS = 10
_UNUSED = (Kind.EMPTY, *LEFT_OUT)
_DATE_ORDERS = {"dmy": ", day first", "mdy": ", month first"}
_DETAILS = {
    Kind.DATE: "trend, month, day, weekday and hour",
    Kind.EMPTY: "ignored",
    Kind.IDENTIFIER: "ignored, as no value is repeated",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """A `Schema` holds a `Column` for each of a table's columns, and the scaling of its numbers.

    It prints as one line for each column. It holds names, moments and the model's `Terms`, but no
    cell's text.
    """

    columns: tuple[Column, ...]
    scaling: Scaling
    container: Container  # What held the training data.
    is_growing: bool = False  # Whether it comes from a stream of dicts, which may bring new keys.
    row_count: int = 0
    terms: Terms = dataclasses.field(default_factory=Terms)

    @classmethod
    def blank(cls, table: Table, is_stream: bool = False) -> Schema:
        """Return the schema that has seen no rows yet, for a table like this one."""
        return cls((), Scaling.identity(0), table.container, is_stream and bool(table.dicts))

    @functools.cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @functools.cached_property
    def _index(self) -> ColumnNames:
        return ColumnNames(self.names)

    def kinds(self) -> dict[str, str]:
        """Return each column's kind, by its name."""
        return {column.name: column.kind.value for column in self.columns}

    def spelling_of(self, name: str) -> str:
        """Return the schema's spelling of a column's name, which may differ in case or spacing.

        A name that matches no column is returned as it is.
        """
        return self._index.find(name) or name

    def positions(self, *kinds: Kind) -> list[int]:
        """Return the positions of the columns of these kinds."""
        return [at for at, column in enumerate(self.columns) if column.kind in kinds]

    def is_all_numbers(self) -> bool:
        """Return whether every column in use holds numbers or booleans, and has no bins.

        If so, the features can be named from `examples_of_numbers`, without the training data.
        """
        kinds = (Kind.NUMBER, Kind.BOOLEAN, *LEFT_OUT)
        return all(column.kind in kinds and not column.edges for column in self.columns)

    def examples_of_numbers(self) -> Table:
        """Return a made-up table of two rows, from which a numeric table's features can be named.

        The first row has a value in every column. The second has NaN in each column that had
        missing values in training.
        """
        rows = np.array([self.scaling.centre + self.scaling.scale] * 2)
        rows[1, self.scaling.weight < self.scaling.weight.max()] = np.nan
        table = Table(self.names, 2, lambda position: rows[:, position], self.container)
        table.matrix = rows
        return table

    def with_columns_of(self, table: Table, others: Collection[str], is_stream: bool) -> Schema:
        """Return a copy with the table's new columns added, and their kinds and formats inferred.

        The moments are left to `with_moments_of`. ``others`` names the label's and the weight's
        columns, which are left out. The user's choices come from `Table.options`.
        """
        if self.columns:
            self.check(table, others, may_grow=True)
        user_kinds = _kinds_given(table, must_exist=not self.columns)
        bins = {table.find(name): count for name, count in table.options.bins.items()}
        known = {*map(table.find, (*self.names, *others))}
        names = table.names if table.dicts or not self.columns else []
        new = [name for name in names if name not in known and not _is_index(name, user_kinds)]
        if len(self.columns) + len(new) > MAX_COLUMNS:
            raise InputError(f"the limit is {MAX_COLUMNS:,} columns: give a sparse matrix")
        added = [Column(name, Kind.EMPTY, is_required=not self.columns) for name in new]
        columns = [
            self._decided(column, table, user_kinds.get(column.name))
            for column in (*self.columns, *added)
        ]
        if not self.columns and table.matrix is None and table.row_count >= _ROWS_FOR_IDENTIFIERS:
            columns = _without_identifiers(columns, table, user_kinds, is_stream)
        if not _is_plain_matrix(table, columns):
            from features.tables.inference import settle_conventions

            columns = settle_conventions(table, columns, [*filter(table.find, others)])
        for position, column in enumerate(columns if bins else ()):
            is_new = position >= len(self.columns) or self.columns[position].kind == Kind.EMPTY
            if is_new and column.name in bins:
                columns[position] = _with_bins(column, table, bins[column.name])
        scaling = (
            self.scaling.placed(range(len(self.columns)), len(columns)) if new else self.scaling
        )
        return dataclasses.replace(self, columns=tuple(columns), scaling=scaling)

    def _decided(self, column: Column, table: Table, user_kind: Kind | None) -> Column:
        """Return the column with its `Kind` set to ``user_kind``, or else inferred from the table.

        An inferred kind stays `Kind.EMPTY` until the column has had a value.
        """
        if table.matrix is not None and not user_kind:
            is_open, marks = column.kind == Kind.EMPTY, table.options.missing or ()
            return column._replace(kind=Kind.NUMBER, missing=marks) if is_open else column
        if user_kind == Kind.IGNORED or column.kind in LEFT_OUT:
            return Column(column.name, column.kind if column.kind in LEFT_OUT else Kind.IGNORED)
        from features.tables import inference

        if column.kind == Kind.EMPTY:
            kind = user_kind if user_kind in STRINGS else inference.guess_kind(table, column.name)
            kind = user_kind if user_kind and kind != Kind.DATE else kind
            usual, named = USUAL_MISSING if kind in STRINGS else (), table.options.missing
            column = column._replace(kind=kind, missing=usual if named is None else named)
            if kind == Kind.CATEGORY:
                column = column._replace(value_type=inference.value_type_of(table, column))
        elif column.kind == Kind.CATEGORY and not user_kind and self.row_count < _FEW_ROWS:
            column = (
                column._replace(kind=Kind.TEXT) if inference.is_prose(table, column) else column
            )
        if column.is_required and column.kind not in NUMERIC:
            # A dict may leave out a category, but a number that is left out may be meant as 0.
            is_optional = (
                column.kind in NESTED or table.dicts or inference.has_blanks(table, column)
            )
            column = column._replace(is_required=not is_optional)
        return column

    def with_moments_of(self, table: Table, weights: Array | None) -> Schema:
        """Return a copy whose means, variances and date ranges also cover this table's rows.

        The centres and scales do not change until `Scaling.settled` is called.
        """
        numbers, positions = self.numbers(table), self.positions(*NUMERIC)
        moments = Scaling.of(numbers, weights).placed(positions, len(self.columns))
        if not (fits := abs(moments.mean) + moments.variance**0.5 < LARGEST).all():
            raise self.too_large(table, int(fits.argmin()))
        if (scaled := self.positions(Kind.NUMBER, Kind.DATE)) != positions:  # Booleans stay 0 or 1.
            moments = moments.part(scaled).placed(scaled, len(self.columns))
        columns = [*self.columns]
        if table.matrix is None:
            for position in np.compress(np.isnan(numbers).any(axis=0), positions):
                columns[position] = columns[position]._replace(is_required=False)
            for position, values in zip(positions, numbers.T):
                column, is_first = columns[position], not self.scaling.weight[position]
                if column.kind == Kind.DATE and (is_first or column.date_range):
                    dates = np.append(values[~np.isnan(values)], column.date_range)
                    ends = (float(dates.min()), float(dates.max())) if len(dates) else ()
                    columns[position] = column._replace(date_range=ends)
        scaling, row_count = self.scaling.merged(moments), self.row_count + table.row_count
        return dataclasses.replace(
            self, columns=tuple(columns), scaling=scaling, row_count=row_count
        )

    def too_large(self, table: Table, position: int) -> InputError:
        """Return an `InputError` that reports the largest number in a column as too large."""
        numbers = self.numbers(table)[:, self.positions(*NUMERIC).index(position)]
        row = int(np.nanargmax(abs(numbers)))
        is_infinite = np.isinf(numbers[row])
        cause = "infinity is not allowed" if is_infinite else f"{numbers[row]} is too large"
        return table.error(row, cause, self.columns[position].name)

    def numbers(self, table: Table) -> Array:
        """Return a matrix of the table's numbers, booleans and dates, with NaN for a blank."""
        columns = [column for column in self.columns if column.kind in NUMERIC]
        if table.matrix is not None and _is_plain_matrix(table, columns):
            return table.matrix
        readings = [column._replace(is_required=False, date_range=()) for column in columns]
        if table.cache.get("readings") != readings:
            from features.tables.cells import as_written_in, numbers_of

            numbers = np.empty((table.row_count, len(columns)))
            for position, column in enumerate(as_written_in(table, columns)):
                numbers[:, position] = numbers_of(table, column)
            table.cache |= {"readings": readings, "numbers": numbers}
        return table.cache["numbers"]

    def mark_bad_cells(self, table: Table) -> None:
        """Parse the cells of numbers, dates, lists and dicts now, to find any that are unreadable.

        Under ``skip_bad_lines`` their rows are marked as skipped; otherwise an error is raised.
        """
        from features.tables.cells import nested_of

        self.numbers(table)
        for position in self.positions(*NESTED):
            nested_of(table, self.columns[position])

    def unlike(self) -> InputError:
        """Return the error for input that is not the sort of table that the model was fitted on."""
        fitted = f"the columns {', '.join(self.names[:20])}{', ...' * (len(self.names) > 20)}"
        if self.container == "matrix":
            fitted = f"a matrix with {len(self.columns)} features"
        return InputError(f"the model was fitted on {fitted}, and X is not like that")

    def check(self, table: Table, others: Collection[str] = (), may_grow: bool = False) -> None:
        """Refuse a table that lacks one of the schema's columns, or dicts with an unknown key.

        ``others`` lists further keys to allow, such as the label's. ``may_grow`` allows any new key
        that does not look like a misspelling of a missing column.
        """
        if table.names != self.names:
            if table.container == self.container == "matrix":
                raise wrong_width(len(table.names), len(self.columns))
            if "matrix" in (table.container, self.container):
                raise self.unlike()
            if not table.dicts:
                self.check_names(ColumnNames(table.names), table.source)
        if table.dicts:
            self._check_keys(table, others, may_grow)

    def check_names(self, given: ColumnNames, source: str | None, advice: str = "") -> None:
        """Raise an `InputError` if the ``given`` names lack a column that gives features."""
        known = self._index.positions
        for name in (column.name for column in self.columns if column.kind not in _UNUSED):
            if (spelling := given.find(name)) is None or (spelling != name and spelling in known):
                similar = nearest(name, [other for other in given.names if other not in known])
                advice = f"; is it '{similar}'?" if similar else advice
                raise InputError(f"the column '{name}' is missing{advice}", source)

    def _check_keys(self, table: Table, others: Collection[str], may_grow: bool) -> None:
        unknown = [name for name in table.names if name not in self._index.positions]
        unknown = [name for name in unknown if name not in others and not _is_index(name)]
        required = (column.name for column in self.columns if column.is_required)
        absent = [name for name in required if not table.is_in_every_row(name)]
        # Where new keys are expected, only one that takes a like key's place is a mistake.
        replaced = absent if 2 * len(unknown) <= len(table.names) else []
        for key in unknown:
            if not (self.is_growing or may_grow) or nearest(key, replaced):
                raise InputError(f"the key '{key}' is not a column{suggestion(key, self.names)}")
        if absent and not self.is_growing:
            raise InputError(f"the key '{absent[0]}' is missing: give None if it has no value")

    def suits(self, table: Table) -> bool:
        """Return whether the data can be read as a table with fixed columns.

        The answer is no only for dicts whose keys are features, such as word counts. In a stream,
        that may become clear only when later dicts bring many new keys.
        """
        if not table.dicts or (self.columns and not self.is_growing):
            return True
        if not self.columns:
            return not are_bags(table.dicts)
        new = {*table.names} - {*self.names}
        is_mostly_new = 2 * len(new) > len(table.names) and self.row_count < _FEW_ROWS
        return not (is_mostly_new or is_too_sparse(len(new) + len(self.columns), table.dicts))

    def __str__(self) -> str:
        width = max(map(len, self.names), default=0)
        kind_width, lines = 10 if self.positions(Kind.IDENTIFIER) else 8, []
        for column, mean, variance in zip(self.columns, self.scaling.mean, self.scaling.variance):
            details = _DETAILS.get(column.kind, "")
            if column.kind == Kind.NUMBER:
                details = f"mean {mean:.6g}, deviation {variance**0.5:.6g}"
                details += ", decimal comma" * (column.decimal_mark == ",")
            details += _DATE_ORDERS.get(column.date_order or "", "")
            details += f", {len(column.edges) + 1} bins" * bool(column.edges)
            lines.append(f"{column.name:{width}}  {column.kind:{kind_width}}  {details}".rstrip())
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": [*map(column_to_json, self.columns)],
            "scaling": self.scaling.to_json(),
            "container": self.container,
            "is_growing": self.is_growing,
            "row_count": self.row_count,
        } | ({"terms": self.terms} if self.terms.grids else {})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Schema:
        columns = tuple(map(column_from_json, stored["columns"]))
        scaling = Scaling.from_json(stored["scaling"], len(columns))
        is_growing, row_count = bool(stored["is_growing"]), int(stored["row_count"])
        parts = {column.name: PARTS_OF_AXES.get(column.kind, ()) for column in columns}
        terms = Terms.from_json(stored.get("terms", Terms()), parts)
        return cls(columns, scaling, stored["container"], is_growing, row_count, terms)


def column_to_json(column: Column) -> dict[str, Any]:
    """Return the fields of a column that do not have their defaults."""
    defaults = Column._field_defaults
    return {
        name: value for name, value in column._asdict().items() if value != defaults.get(name, ...)
    }


def column_from_json(stored: Mapping[str, Any]) -> Column:
    column = Column(**stored)
    if len(column.date_range) not in (0, 2):
        raise ValueError("a range of dates needs two ends")
    return column._replace(
        name=str(column.name),
        kind=Kind(column.kind),
        edges=tuple(map(float, column.edges)),
        missing=tuple(map(str, column.missing)),
        date_range=tuple(map(float, column.date_range)),
    )


def _is_index(name: str, user_named: Collection[str] = ()) -> bool:
    """Return whether a column looks like a saved pandas index, and the user has not named it."""
    return bool(NO_NAME.fullmatch(name)) and name not in user_named


def _is_plain_matrix(table: Table, columns: Sequence[Column]) -> bool:
    """Return whether the table is a matrix whose numbers can all be used as they are."""
    if table.matrix is None or len(columns) != table.matrix.shape[1]:
        return False
    return all(column.kind in NUMERIC and not column.missing for column in columns)


def _kinds_given(table: Table, must_exist: bool) -> dict[str, Kind]:
    """Return the kinds that the user has given to columns."""
    options, kinds = table.options, dict[str, Kind]()
    lists = options.categorical, options.text, options.bins, options.ignore
    for kind, names in zip((Kind.CATEGORY, Kind.TEXT, Kind.NUMBER, Kind.IGNORED), lists):
        for name in map(table.require, names) if must_exist else names:
            if kinds.setdefault(name, kind) != kind:
                raise InputError(f"'{name}' is named in two of categorical, text, bins and ignore")
    return kinds


def _without_identifiers(
    columns: list[Column], table: Table, user_named: Collection[str], is_stream: bool
) -> list[Column]:
    """Return the columns with row ids marked as unused, unless nothing else would be left."""
    from features.tables.inference import is_identifier

    # In a stream, a user or an item may yet come again, and learning them does no harm.
    kinds = (Kind.NUMBER,) if is_stream else (Kind.NUMBER, Kind.CATEGORY)
    marked = [
        Column(column.name, Kind.IDENTIFIER)
        if column.kind in kinds and column.name not in user_named and is_identifier(table, column)
        else column
        for column in columns
    ]
    return columns if all(column.kind in LEFT_OUT for column in marked) else marked


def _with_bins(column: Column, table: Table, bins: int | Sequence[float]) -> Column:
    """Return the column with its bin edges set from ``bins``.

    ``bins`` is either the list of edges, or the number of equally full bins to make.
    """
    from features.tables.cells import as_written_in, numbers_of
    from features.tables.inference import value_type_of

    if isinstance(bins, (int, np.integer)) and 2 <= bins <= MAX_BINS:
        numbers = numbers_of(table, *as_written_in(table, [column]))
        numbers, shares = numbers[np.isfinite(numbers)], np.arange(1, bins) / bins
        edges = np.quantile(numbers, shares, method="lower") if len(numbers) else numbers
        edges = edges[edges < numbers.max(initial=-np.inf)]
    elif (edges := np.asarray(bins)).ndim != 1 or edges.dtype.kind not in "iuf":
        edges = np.array([np.nan])
    if not np.isfinite(edges).all():
        raise InputError(f"bins are a count from 2 to {MAX_BINS}, or a list of edges; not {bins!r}")
    column = column._replace(edges=tuple(np.unique(edges).astype(float).tolist()))
    return column._replace(value_type=value_type_of(table, column))
