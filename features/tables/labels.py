"""This module reads a table's labels and weights, and adds them up over the training rows."""

from __future__ import annotations

import contextlib
import copy
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.tables.columns import MISSING_AMONG_NUMBERS, USUAL_MISSING, Column, Kind
from features.tables.scaling import Scaling
from features.tables.table import MOST_NOTES, Table

#: What the labels are. "auto" takes words or two numbers for classes, and else numbers.
LabelType: TypeAlias = Literal["class", "number", "auto"]
MAX_CLASSES_IN_A_COLUMN = 10_000

#: These are as likely to be a class, such as North America, as to stand for no label.
_DOUBTFUL = tuple(mark for mark in USUAL_MISSING if mark != "None")
_QUOTED_MARKS = {f'"{mark}"': mark for mark in USUAL_MISSING}
_NO_WORD = re.compile(r"(?i)[-+.,]*\d[.,\d]*|true|false")


class CodedLabels(NamedTuple):
    """`CodedLabels` holds the distinct classes, and each row's index into them; -1 for none."""

    distinct: list[Any]
    positions: Array

    def take(self, rows: Array) -> CodedLabels:
        """Return the labels of the chosen rows, keeping only the classes that those rows have."""
        used, positions = np.unique(self.positions[rows], return_inverse=True)
        return CodedLabels([self.distinct[at] for at in used.tolist()], positions)


#: The labels of some rows. Numbers are NaN where a row has none.
Labels: TypeAlias = CodedLabels | Array


def is_labelled(labels: Labels) -> Array:
    return labels.positions >= 0 if isinstance(labels, CodedLabels) else ~np.isnan(labels)


def sorted_if_possible(labels: Iterable[Any]) -> list[Any]:
    labels = list(labels)
    with contextlib.suppress(TypeError):
        return sorted(labels)
    return labels


def positions_of(labels: Sequence[Any], classes: Sequence[Any]) -> Array:
    """Return each label's position among the classes."""
    positions = {label: position for position, label in enumerate(classes)}
    try:
        return np.fromiter(map(positions.__getitem__, labels), int, len(labels))
    except KeyError as error:
        raise InputError(f"{error} is not one of the classes {[*classes]}") from None


def storable(label: object) -> str | int | float:
    """Return a cell's value as a label that a model file can hold."""
    if isinstance(label, Decimal):
        return int(label) if label % 1 == 0 else float(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return label if isinstance(label, (str, int, float)) else str(label)


def numbers_in(table: Table, column: Column) -> Array:
    """Return a column of labels or of weights, with NaN for a blank."""
    from features.tables.cells import as_written_in, numbers_of

    column = column._replace(name=table.require(column.name), kind=Kind.NUMBER)
    marks = column.missing + (*_QUOTED_MARKS,) * (table.container == "csv")
    return numbers_of(table, *as_written_in(table, [column._replace(missing=marks)]))


def weights_in(table: Table, column: Column, is_needed: Array) -> Array:
    """Return a column of weights. A blank is refused where ``is_needed``, and is 0 elsewhere."""
    weights = numbers_in(table, column)
    is_bad = is_needed & ~(weights >= 0)
    table.reject(is_bad, lambda _row: "a weight must be a number of 0 or more", column.name)
    return np.where(weights >= 0, weights, 0)


def _distinct_cells(table: Table, column: Column) -> tuple[list[Any], Array]:
    """Return a column's distinct values, and each row's position among them; -1 for a null."""
    import pyarrow.compute as pc

    from features.tables.arrays import decoded, distinct_of, is_string
    from features.tables.cells import pieces_of

    values, positions = list[Any](), np.full(table.row_count, -1)
    for rows, cells in pieces_of(table, column):
        cells = decoded(getattr(cells, "storage", cells))
        distinct, codes = distinct_of(
            pc.utf8_trim_whitespace(cells) if is_string(cells.type) else cells
        )
        positions[rows] = np.where(codes < 0, -1, codes + len(values))
        values += map(storable, distinct.to_pylist())
    return values, positions


def _spelling(label: object) -> Any:
    """Return a key that is equal for all spellings of a label, such as 1, 1.0 and TRUE."""
    text = str(label).strip()
    if whole := re.fullmatch(r"(0|-?[1-9][0-9]{0,30})([.,]0+)?", text):  # 007 is a name.
        return int(whole[1])
    return {"true": 1, "false": 0}.get(text.lower(), text)


def missing_labels(
    table: Table, column: Column, known: Sequence[Any], sample: Table | None = None
) -> tuple[str, ...]:
    """Return the spellings that mean "no label" in a column of classes.

    In a CSV, a label such as NA is a class if it is quoted or is among the ``known`` classes.
    Failing that, it means "no label" if the other labels are numbers, or if a numeric column has NA
    too. If neither rule applies, an error asks the user to choose. ``sample`` supplies the other
    columns if ``table`` has only labels.
    """
    marks = (*column.missing, *(table.options.missing or ()))
    if table.container != "csv":
        return marks
    values, positions = _cached_cells(table, column)
    suspects = [value for value in values if value.lower() in MISSING_AMONG_NUMBERS]
    suspects = [value for value in suspects if value not in ("", *marks, *known)]
    others = {*values, *map(str, known)} - {"", *marks, *suspects, *_QUOTED_MARKS}
    if suspects and others and all(map(_NO_WORD.fullmatch, others)):
        return (*marks, *suspects, *_QUOTED_MARKS)
    for value in suspects if table.options.missing is None else ():
        if _numbers_use(sample or table, value, column.name):
            marks += (value,)
        elif value in _DOUBTFUL:
            cause = f"'{value}' may be a class, or may mean that the row has no label"
            remedy = f"give --missing {value} if it is missing, or --missing '' if it is a class"
            row = int((positions == values.index(value)).argmax())
            raise table.error(row, f"{cause}: {remedy}", column.name)
    return marks


def _cached_cells(table: Table, column: Column) -> tuple[list[Any], Array]:
    if (key := ("distinct", column.name)) not in table.cache:
        table.cache[key] = _distinct_cells(table, column)
    return table.cache[key]


def has_cell(table: Table, name: str) -> Array:
    """Return which rows are not null in a column of labels."""
    return _cached_cells(table, Column(name, Kind.CATEGORY))[1] >= 0


def _numbers_use(table: Table, mark: str, label: str) -> bool:
    """Return whether a column of numbers or dates, other than ``label``, contains ``mark``.

    If so, this file uses that mark, such as NA, for a missing value.
    """
    import pyarrow.compute as pc

    from features.tables.arrays import are_among, single_array
    from features.tables.inference import guess_kind

    return any(
        are_among(pc.utf8_trim_whitespace(single_array(table.cells(name))), (mark,)).any()
        and guess_kind(table, name) in (Kind.NUMBER, Kind.DATE)
        for name in table.names
        if name != table.find(label)
    )


def classes_in(table: Table, column: Column, known: Sequence[Any] = ()) -> CodedLabels:
    """Read a column of classes as `CodedLabels`.

    Another spelling of a ``known`` class, such as 1.0 for 1, is read as that class.
    """
    table.require(column.name)
    values, positions = _cached_cells(table, column)
    missing = {"", *missing_labels(table, column, known)}
    missing |= {*map(_spelling, missing)}
    is_kept = [value == value and value not in missing for value in values]
    values = [*itertools.compress(values, is_kept)]
    if table.container == "csv":
        values = [_QUOTED_MARKS.get(value, value) for value in values]
        if all(re.fullmatch("0|-?[1-9][0-9]*", value) for value in values):
            values = [*map(_spelling, values)]
    if table.container == "csv" or known:
        exact = {*known}
        spellings = {_spelling(label): label for label in sorted_if_possible(known)}
        values = [
            value if value in exact else spellings.setdefault(_spelling(value), value)
            for value in values
        ]
    distinct = sorted_if_possible(dict.fromkeys(values))
    renumbered = np.full(len(is_kept) + 1, -1)
    renumbered[np.flatnonzero(is_kept)] = positions_of(values, distinct)
    return CodedLabels(distinct, renumbered[positions])


class RowCounts(NamedTuple):
    """`RowCounts` says how many of a table's rows were learned from, and why others were not.

    `read` is the sum of the other counts.
    """

    read: int = 0
    learned: int = 0
    unlabelled: int = 0
    weightless: int = 0  # These have a label, and a weight of 0.
    skipped: int = 0  # These are bad rows under ``skip_bad_lines``, totals and footnotes.
    #: The first few remarks on single rows, with their files and lines.
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table, has_label: Array, weights: Array | None) -> RowCounts:
        """Return the counts of a table's rows, once its cells have been read."""
        is_kept = has_label & ~table.is_skipped
        kept, skipped = int(is_kept.sum()), int(table.is_skipped.sum())
        weightless = 0 if weights is None else int((is_kept & (weights == 0)).sum())
        return cls(
            read=table.row_count + table.dropped_count,
            learned=kept - weightless,
            unlabelled=table.row_count - kept - skipped,
            weightless=weightless,
            skipped=skipped + table.dropped_count,
            notes=tuple(dict.fromkeys(map(str, table.notes))),
        )

    def plus(self, other: RowCounts) -> RowCounts:
        sums: Any = map(operator.add, self[:-1], other[:-1])
        notes = self.notes + other.notes
        # The last notes are kept too, as they tell of the footer.
        return RowCounts(*sums)._replace(notes=notes[:MOST_NOTES] + notes[MOST_NOTES:][-2:])

    def described(self, use: str) -> str:
        """Return a line like "9 rows read: 8 tested, 1 unlabelled" if ``use`` is "tested"."""
        weightless = f", {self.weightless} with a weight of 0" * bool(self.weightless)
        return (
            f"{self.read} rows read: {self.learned} {use}, {self.unlabelled} unlabelled"
            f"{weightless}, {self.skipped} skipped"
        )

    def __str__(self) -> str:
        return self.described("learned from")


class LabelTotals:
    """`LabelTotals` accumulates statistics of the training labels, a chunk of rows at a time.

    It keeps each class's total weight, or the mean and variance of numeric labels.
    """

    def __init__(self) -> None:
        #: The summed weights of each class; or the moments of labels that are numbers.
        self.class_weights = Counter[Any]()
        self.moments = Scaling.identity(1)
        self._counts = Counter[Any]()
        self._row_count, self._changes = 0, 0.0

    def add(self, labels: Labels, weights: Array | None) -> None:
        if isinstance(labels, CodedLabels):
            distinct, positions = labels
            totals = np.bincount(positions, weights, len(distinct)).tolist()
            for label, total in zip(distinct, totals):  # Two types of cell may hold one value.
                self.class_weights[label] += total
            self._counts.update(dict(zip(distinct, np.bincount(positions).tolist())))
            self._changes += np.count_nonzero(np.diff(positions))
            self._row_count += len(positions)
        else:
            self.moments = self.moments.merged(Scaling.of(labels[:, None], weights))
            self._changes += float(np.square(np.diff(labels)).sum()) / 2
            self._row_count += len(labels)

    @property
    def are_sorted(self) -> bool:
        """Return whether the rows seem to be sorted by label.

        They do if neighbouring labels differ less than half as much as those of random rows.
        """
        shares = np.array([*self._counts.values()]) / max(1, self._row_count)
        spread = 1 - np.square(shares).sum() if self._counts else self.moments.variance.item()
        return bool(self._changes < self._row_count * spread / 2)


class LabelCensus:
    """A `LabelCensus` collects the distinct cells of a label column, a chunk of rows at a time.

    The cells are not yet interpreted, since whether ``?`` is a class depends on the other labels.
    """

    def __init__(self, name: str) -> None:
        self._column, self._totals = Column(name, Kind.CATEGORY), LabelTotals()
        self._first_positions: dict[Any, int] = {}

    def __len__(self) -> int:
        return len(self._first_positions)

    def add(self, table: Table, weights: Array | None) -> None:
        values, positions = _cached_cells(table, self._column)
        rows = np.flatnonzero(positions >= 0)
        self._totals.add(
            CodedLabels(values, positions[rows]), None if weights is None else weights[rows]
        )
        assert table.positions is not None
        if not self._first_positions.keys() >= {*values}:
            used, firsts = np.unique(positions[rows], return_index=True)
            for value, position in zip(used.tolist(), table.positions[rows[firsts]].tolist()):
                if values[value] == values[value]:
                    self._first_positions.setdefault(values[value], position)

    def as_table(self, like: Table) -> Table:
        """Return a one-column table with a row for each distinct cell.

        For error messages, each row has the position at which its cell first occurred.
        """
        cells = [*self._first_positions]
        table = Table([self._column.name], len(cells), lambda _position: cells, like.container)
        table.source, table.options = like.source, like.options
        table.positions = np.array([*self._first_positions.values()], int)
        return table

    def totals(self, classes: CodedLabels) -> LabelTotals:
        """Return the totals by class. ``classes`` gives the class of each distinct cell."""
        totals, by_cell = copy.copy(self._totals), self._totals.class_weights
        totals.class_weights = Counter()
        for cell, position in zip(self._first_positions, classes.positions.tolist()):
            if position >= 0:
                totals.class_weights[classes.distinct[position]] += by_cell[cell]
        return totals
