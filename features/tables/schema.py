"""What each column of a table is. Training decides it, and all later input is read by it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.tables.columns import NESTED, NUMERIC, Column, Kind
from features.tables.scaling import LARGEST, Scaling
from features.tables.table import (
    Container,
    Table,
    are_bags,
    find_name,
    is_too_sparse,
    nearest,
    suggestion,
    wrong_width,
)

DEFAULT_BINS, MAX_BINS = 10, 1000
MAX_COLUMNS = 1_000_000
_FEW_ROWS = 50


class Hints(NamedTuple):
    """What the user says of columns, by name. A column's ``bins`` are a count, or their edges."""

    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    bins: Mapping[str, Any] = {}
    ignored: tuple[str, ...] = ()  # The label and the weight.
    centres: bool = True  # Not without a constant feature, which makes up for it.

    def names_columns(self) -> bool:
        return bool(self.categorical or self.text or self.bins)

    def kinds_in(self, table: Table) -> dict[str, Kind]:
        kinds: dict[str, Kind] = {}
        named = (Kind.CATEGORY, self.categorical), (Kind.TEXT, self.text), (Kind.NUMBER, self.bins)
        for kind, names in named:
            for name in map(table.require, names):
                if kinds.setdefault(name, kind) != kind:
                    raise InputError(f"'{name}' is named in two of categorical, text and bins")
        return kinds


class Schema(NamedTuple):
    """Printing it gives a line for each column. It holds names and moments, but no cell's text."""

    columns: tuple[Column, ...]
    scaling: Scaling
    container: Container  # That it was learned from.
    is_growing: bool = False  # Learned from a stream of dicts, so new keys are to be expected.
    row_count: int = 0

    @classmethod
    def blank(cls, table: Table, is_growing: bool = False) -> Schema:
        return cls((), Scaling.identity(0), table.container, is_growing and bool(table.dicts))

    @property
    def names(self) -> list[str]:
        return [it.name for it in self.columns]

    def kinds(self) -> dict[str, str]:
        """Each column's kind, by its name."""
        return {it.name: it.kind.value for it in self.columns}

    def unlike(self) -> InputError:
        fitted = f"the columns {', '.join(self.names)}"
        if self.container == "matrix":
            fitted = f"a matrix with {len(self.columns)} features"
        return InputError(f"the model was fitted on {fitted}, and X is not like that")

    def spelling_of(self, name: str) -> str:
        return find_name(name, self.names) or name

    def is_all_numbers(self) -> bool:
        """If so, `examples_of_numbers` has every feature but the products of missing ones."""
        return all(it.kind in (Kind.NUMBER, Kind.BOOLEAN) and not it.edges for it in self.columns)

    def examples_of_numbers(self) -> Table:
        rows = np.array([self.scaling.centre + self.scaling.scale] * 2)
        rows[1, self.scaling.weight < self.scaling.weight.max()] = np.nan
        table = Table(self.names, 2, lambda name: rows[:, self.names.index(name)], self.container)
        table.matrix = rows
        return table

    def places(self, *kinds: Kind) -> list[int]:
        return [at for at, it in enumerate(self.columns) if it.kind in kinds]

    def learned(self, table: Table, hints: Hints, weights: Array | None = None) -> Schema:
        """With a table's columns and moments added. `Scaling.settled` then puts those to use."""
        if self.columns:
            self.check(table, hints.ignored, may_grow=True)
        kinds, known = {} if self.columns else hints.kinds_in(table), self.names
        kinds |= dict.fromkeys(hints.text, Kind.TEXT)
        kinds |= dict.fromkeys(hints.categorical, Kind.CATEGORY)
        taken = {*map(table.find, (*known, *hints.ignored))}
        fresh = [it for it in table.names if it not in taken] if table.dicts or not known else []
        if len(known) + len(fresh) > MAX_COLUMNS:
            raise InputError(f"the limit is {MAX_COLUMNS:,} columns: give a sparse matrix")
        added = [Column(it, Kind.EMPTY, is_required=not known) for it in fresh]
        bins = {table.find(name): it for name, it in hints.bins.items()}
        columns = [
            _decided(it, table, kinds.get(it.name), bins.get(it.name), self.row_count < _FEW_ROWS)
            for it in (*self.columns, *added)
        ]
        schema = self._replace(columns=tuple(columns), row_count=self.row_count + table.row_count)
        if table.matrix is None:
            has_blanks: Any = np.isnan(schema.numbers(table)).any(axis=0)
            for at in itertools.compress(schema.places(*NUMERIC), has_blanks):
                columns[at] = columns[at]._replace(is_required=False)
        scaling = self.scaling.placed(range(len(known)), len(columns)) if fresh else self.scaling
        scaling = scaling.merged(schema.moments(table, weights))
        return schema._replace(columns=tuple(columns), scaling=scaling)

    def moments(self, table: Table, weights: Array | None = None) -> Scaling:
        """Of the numbers and dates. Booleans need no scaling."""
        places = self.places(*NUMERIC)
        moments = Scaling.of(self.numbers(table), weights).placed(places, len(self.columns))
        if not (fits := abs(moments.mean) + moments.variance**0.5 < LARGEST).all():
            raise self.too_large(table, int(fits.argmin()))
        scaled = self.places(Kind.NUMBER, Kind.DATE)
        return (
            moments if scaled == places else moments.part(scaled).placed(scaled, len(self.columns))
        )

    def too_large(self, table: Table, place: int) -> InputError:
        numbers = self.numbers(table)[:, self.places(*NUMERIC).index(place)]
        row = int(np.nanargmax(abs(numbers)))
        cause = (
            "infinity is not allowed" if np.isinf(numbers[row]) else f"{numbers[row]} is too large"
        )
        return table.fault(self.columns[place].name, row, cause)

    def numbers(self, table: Table) -> Array:
        """A matrix of the columns that are numbers, booleans or dates."""
        columns = tuple(it for it in self.columns if it.kind in NUMERIC)
        if table.matrix is not None and len(columns) == table.matrix.shape[1]:
            return table.matrix
        if (key := tuple((it.name, it.kind) for it in columns)) not in table.converted:
            from features.tables.cells import numbers_of

            table.converted[key] = np.empty((table.row_count, len(columns)))
            for at, column in enumerate(columns):
                table.converted[key][:, at] = numbers_of(table, column)
        return table.converted[key]

    def check(self, table: Table, ignored: tuple[str, ...] = (), may_grow: bool = False) -> None:
        """Refuse a table that lacks a column, and dicts with a key that is none."""
        if table.names != self.names:
            if table.container == self.container == "matrix":
                raise wrong_width(len(table.names), len(self.columns))
            if "matrix" in (table.container, self.container):
                raise self.unlike()
            if not table.dicts:
                self._check_columns(table)
        if table.dicts:
            self._check_keys(table, ignored, may_grow)

    def _check_columns(self, table: Table) -> None:
        own = {*self.names}
        for name in self.names:
            if (found := table.find(name)) is None or (found != name and found in own):
                similar = nearest(name, [*{*table.names} - own])
                cause = f"the column '{name}' is missing"
                raise InputError(cause + f"; is it '{similar}'?" * bool(similar), table.source)

    def _check_keys(self, table: Table, ignored: tuple[str, ...], may_grow: bool) -> None:
        known = {*self.names, *ignored}
        unknown = [it for it in table.names if it not in known]
        required = (it.name for it in self.columns if it.is_required)
        absent = [it for it in required if not table.is_in_every_row(it)]
        # Where new keys are expected, only one that takes a like key's place is a mistake.
        replaced = absent if 2 * len(unknown) <= len(table.names) else []
        for key in unknown:
            if not (self.is_growing or may_grow) or nearest(key, replaced):
                raise InputError(f"the key '{key}' is not a column{suggestion(key, self.names)}")
        if absent and not self.is_growing:
            raise InputError(f"the key '{absent[0]}' is missing: give None if it has no value")

    def suits(self, table: Table, ignored: tuple[str, ...]) -> bool:
        """Not if dicts are bags of features. A stream may show that only by its later keys."""
        if not table.dicts or (self.columns and not self.is_growing):
            return True
        new = {*table.names} - {*self.names, *ignored}
        if not self.columns:
            return not are_bags(table.dicts, ignored)
        is_mostly_new = 2 * len(new) > len(table.names) and self.row_count < _FEW_ROWS
        return not (is_mostly_new or is_too_sparse(len(new) + len(self.columns), table.dicts))

    def __str__(self) -> str:
        width = max(map(len, self.names), default=0)
        lines = [
            f"{it.name:{width}}  {it.kind:8}  {_details(it, self.scaling.part(at))}".rstrip()
            for at, it in enumerate(self.columns)
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"scaling": self.scaling.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        columns = tuple(
            Column(str(name), Kind(kind), required, (*map(float, edges),), str(days))
            for name, kind, required, edges, days in stored["columns"]
        )
        scaling = Scaling.from_json(stored["scaling"], len(columns))
        return cls(
            columns, scaling, stored["container"], stored["is_growing"], int(stored["row_count"])
        )


def _decided(column: Column, table: Table, given: Kind | None, bins: Any, is_early: bool) -> Column:
    """A column stays open until it has a value; and early on, a category may prove to be text."""
    if table.matrix is not None and not given:
        return column._replace(kind=Kind.NUMBER) if column.kind == Kind.EMPTY else column
    from features.tables.cells import guess, is_prose, numbers_of, typed

    if column.kind == Kind.EMPTY:
        kind, date_format = (given, "") if given and bins is None else guess(table, column.name)
        kind = given if given and kind != Kind.DATE else kind
        column = column._replace(kind=kind, date_format=date_format)
        if bins is not None:
            column = column._replace(edges=bin_edges(numbers_of(table, column), bins))
    elif column.kind == Kind.CATEGORY and not given and is_early:
        column = column._replace(kind=Kind.TEXT) if is_prose(table, column.name) else column
    if column.is_required and column.kind not in NUMERIC:
        # Dicts have always been free to leave out a namespace, but a number left out is no 0.
        is_optional = (
            column.kind in NESTED or table.dicts or typed(table, column.name)[0].null_count
        )
        column = column._replace(is_required=not is_optional)
    return column


def bin_edges(numbers: Array, bins: Any) -> tuple[float, ...]:
    """The given edges, or those of so many bins that are about equally full."""
    if isinstance(bins, (int, np.integer)) and 2 <= bins <= MAX_BINS:
        numbers = numbers[np.isfinite(numbers)]
        shares = np.arange(1, bins) / bins
        edges = np.quantile(numbers, shares, method="lower") if len(numbers) else numbers
        return tuple(np.unique(edges[edges < numbers.max(initial=-np.inf)]).tolist())
    edges = np.asarray(bins)
    if edges.ndim != 1 or edges.dtype.kind not in "iuf" or not np.isfinite(edges).all():
        raise InputError(f"bins are a count from 2 to {MAX_BINS}, or a list of edges; not {bins!r}")
    return tuple(np.unique(edges).astype(float).tolist())


def _details(column: Column, scaling: Scaling) -> str:
    bins = f", {len(column.edges) + 1} bins" if column.edges else ""
    if column.kind == Kind.NUMBER:
        return f"mean {scaling.mean:.6g}, deviation {scaling.variance**0.5:.6g}{bins}"
    if column.kind == Kind.DATE:
        return f"trend, month, day, weekday and hour{bins}"
    return "ignored" if column.kind == Kind.EMPTY else ""
