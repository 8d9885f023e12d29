"""This module describes a table's model as a sum of terms, each with its importance and values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import Expander
from features.hashing import TEXT_PADDING
from features.kernels import Array
from features.spans import owners_of, sample_in_order
from features.tables.assembly import Assembler, Cells
from features.tables.columns import NESTED, NUMERIC, STRINGS, Kind
from features.tables.parts import MISSING, PART_NAMES, TERM, VALUE, WORD
from features.tables.table import Table
from features.tables.terms import Axis, Side
from learners.datasets.preprocessing import Preprocessing
from learners.linear.model import LinearModel

#: A sample has at most this many rows and cells, and a number at most this many points.
_MOST_ROWS, _MOST_CELLS, _MOST_POINTS = 5000, 1_000_000, 257
#: This term holds the features that belong to no one column.
REST = "(n-grams and interactions)"
_OTHER, _UNNAMED = "(other)", "(unnamed)"


class NoTerms(InputError, AttributeError):
    """A `NoTerms` error says that a model's score is not a sum over a table's columns."""


class TermSummary(NamedTuple):
    """A `TermSummary` says what one column, or one cross of columns, adds to the score."""

    name: str
    #: The mean distance of the term's score from its average, over the rows.
    importance: float
    #: For each of the term's dimensions, this has its name and the numbers or categories along it.
    points: dict[str, Array]
    #: The term's score at those points. With several classes, a last dimension has the classes.
    scores: Array
    #: For one column, this says how many rows of the sample are nearest to each point.
    counts: Array | None = None

    def __repr__(self) -> str:
        return f"TermSummary({self.name!r}, importance={self.importance:.4g})"


def sample_of(table: Table, assembler: Assembler) -> Cells:
    """Return a copy of the cells of some random rows, from which terms can be described."""
    count = max(min(_MOST_ROWS, _MOST_CELLS // max(len(assembler.columns), 1)), 100)
    if table.row_count > count:
        table = table.take(sample_in_order(table.row_count, count, seed=0))
    cells = assembler.cells(table)
    return cells._replace(numbers=cells.numbers.copy())


class TermReader:
    """A `TermReader` finds each term's part in the scores of a ``sample`` of rows.

    Without a sample it makes up rows that span the numbers' ranges, and cannot name categories.
    """

    def __init__(
        self, model: LinearModel, preprocessing: Preprocessing, sample: Cells | None
    ) -> None:
        assert preprocessing.schema
        self._model, self._unit, self._is_made_up = model, preprocessing.label_scale, not sample
        self._terms = preprocessing.schema.terms
        self._assembler = Assembler(preprocessing.schema, model.settings.recipe)
        self._cells = sample or self._made_up()
        self._names = [column.name for column in self._assembler.columns]
        #: These are the indices of the terms over several columns.
        self._crosses: list[int] = []
        self._parts = self._find_parts()

    def _made_up(self) -> Cells:
        assembler, ranks = self._assembler, np.linspace(0, 1, _MOST_POINTS)
        knots = {
            axis.column: axis.knots
            for axis in self._terms.axes
            if axis.part == VALUE and axis.is_smooth
        }
        scaling, numbers = assembler.schema.scaling, []
        for position, column in zip(assembler.positions, assembler.columns):
            spread = scaling.mean[position] + np.array([-2, 2]) * scaling.variance[position] ** 0.5
            ends = knots.get(column.name) or column.date_range or spread
            if column.kind in NUMERIC:
                line = np.interp(ranks, np.linspace(0, 1, len(ends)), ends)
                numbers.append(ranks.round() if column.kind == Kind.BOOLEAN else line)
        strings, nested = (
            np.zeros(_MOST_POINTS * len(assembler.schema.positions(*kinds)) + 1, np.int64)
            for kinds in (STRINGS, NESTED)
        )
        matrix, text = (
            np.reshape(numbers, (-1, _MOST_POINTS)).T.copy(),
            np.zeros(TEXT_PADDING, "u1"),
        )
        return Cells(matrix, text, strings, np.zeros(0, "u4"), np.zeros(0, "f4"), nested)

    def _find_parts(self) -> Array:
        """Return the parts of the scores by term, row and class. The columns come first."""
        terms, names, owners = self._terms, self._names, []
        for at, grid in enumerate(terms.grids):
            if len(columns := terms.columns_of(grid)) > 1:
                self._crosses.append(at)
                names.append(terms.name_of(grid))
            owners.append(len(names) - 1 if len(columns) > 1 else names.index(columns[0]))
        batch, origins = self._assembler.traced(self._cells)
        groups, is_node = origins["field"].astype(np.int64), origins["part"] == TERM
        nodes = batch.hashes[is_node] - np.uint32(terms.first_hash)
        groups[is_node] = np.take(owners, self._assembler.term_of(nodes)) if owners else 0
        places = groups * batch.row_count + owners_of(batch.row_offsets)
        parts = self._sums(batch, places, len(names) * batch.row_count)
        parts = parts.reshape(len(names), batch.row_count, -1)
        if (recipe := self._model.settings.recipe).interactions or recipe.ngrams:
            pieces = Expander(recipe._replace(constant=False)).pieces(batch)
            totals = [
                self._sums(piece, owners_of(piece.row_offsets), piece.row_count) for piece in pieces
            ]
            names.append(REST)
            parts = np.concatenate([parts, [np.concatenate(totals) - parts.sum(axis=0)]])
        return parts

    def _sums(self, batch: Batch, places: Array, count: int) -> Array:
        products = self._model.weights_of(batch.hashes).T * batch.values
        return np.stack([np.bincount(places, row, count) for row in products], axis=1) * self._unit

    def importances(self) -> dict[str, float]:
        distances = abs(self._parts - self._parts.mean(axis=1, keepdims=True)).mean(axis=(1, 2))
        return dict(zip(self._names, distances.tolist()))

    def summaries(self, importances: Mapping[str, float]) -> list[TermSummary]:
        """Return all the terms, the most important first. ``importances`` override the sample's."""
        importances, listed = self.importances() | dict(importances), []
        for name, (points, scores, counts) in zip(self._names, self._values()):
            scores = scores[..., 0] if scores.shape[-1] == 1 else scores
            counts = None if self._is_made_up else counts
            listed.append(TermSummary(name, importances[name], points, scores, counts))
        return sorted(listed, key=lambda term: -term.importance)

    def _values(self) -> Iterator[tuple[dict[str, Array], Array, Array | None]]:
        assembler, cells = self._assembler, self._cells
        hashes, nothing = assembler.category_hashes(cells), self._parts[0, :0]
        for column, field, parts in zip(assembler.columns, assembler.layout.fields, self._parts):
            if column.kind in NUMERIC:
                values = cells.numbers[:, field["place"]]
                rows, counts = _spread_rows(values)
                yield {column.name: _shown(values[rows], column.kind)}, parts[rows], counts
            elif column.kind == Kind.CATEGORY and not self._is_made_up:
                _, rows, counts = np.unique(
                    hashes[field["place"]], return_index=True, return_counts=True
                )
                order = np.argsort(-counts, kind="stable")
                yield (
                    {column.name: self._categories(column.name, rows[order])},
                    parts[rows[order]],
                    counts[order],
                )
            else:
                yield {}, nothing, None
        offsets = self._terms.first_hash + self._terms.node_offsets()
        for at in self._crosses:
            sides = self._terms.grids[at]
            weights = self._model.weights_of(np.arange(offsets[at], offsets[at + 1]).astype("u4"))
            scores = weights.reshape(*(side.size for side in sides), -1, order="F") * np.float64(
                self._unit
            )
            points = {self._terms.axes[side.axis].name: self._points(side) for side in sides}
            yield points, scores[tuple(slice(len(along)) for along in points.values())], None
        yield {}, nothing, None  # This is for `REST`.

    def _field_of(self, column: str) -> Any:
        return self._assembler.layout.fields[self._names.index(column)]

    def _categories(self, column: str, rows: Array) -> Array:
        strings = self._assembler.strings(self._cells, self._field_of(column)["place"], rows)
        return np.array([text.strip() or PART_NAMES[MISSING] for text in strings], object)

    def _points(self, side: Side) -> Array:
        """Return what a side's nodes stand for. The last is left out unless a row is at it."""
        axis: Axis = self._terms.axes[side.axis]
        (positions,) = self._assembler.along([axis], self._cells)
        if axis.is_smooth:
            places = np.linspace(0, len(axis.knots) - 1, side.size - 1)
            points = np.interp(places, range(len(axis.knots)), axis.knots)
            points = np.append(points, [np.nan] * bool((positions >= len(axis.knots)).any()))
            kind = self._assembler.columns[self._names.index(axis.column)].kind
            return _shown(points, kind) if axis.part == VALUE else points
        nodes, rows = np.unique(np.minimum(positions, side.size - 1).astype(int), return_index=True)
        names = np.full(side.size, _UNNAMED, object)
        if axis.part == WORD and not self._is_made_up:
            names[nodes] = self._categories(axis.column, rows)
        elif axis.part == VALUE:
            ids = self._cells.numbers[rows, self._field_of(axis.column)["place"]]
            names[nodes] = [f"{number:.0f}" for number in ids]
        names[-1] = _OTHER
        return names if nodes[-1] == side.size - 1 else names[:-1]


def _spread_rows(values: Array) -> tuple[Array, Array]:
    """Return rows with distinct values from all over the range, and how many each stands for."""
    distinct, rows, counts = np.unique(values, return_index=True, return_counts=True)
    known = int(np.count_nonzero(~np.isnan(distinct)))
    starts = np.unique(np.linspace(0, known - 1, min(known, _MOST_POINTS)).astype(int))
    starts = np.append(starts, np.arange(known, len(distinct)))
    return rows[starts], np.add.reduceat(counts, starts)


def _shown(numbers: Array, kind: Kind) -> Array:
    return numbers.astype("datetime64[s]") if kind == Kind.DATE else numbers
