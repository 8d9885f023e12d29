"""Before any learning: finds the labels, the schema and the scaling, in memory or in a file."""

from __future__ import annotations

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.tables.columns import Kind
from features.tables.scaling import Scaling
from features.tables.schema import Hints, Schema, bin_edges
from features.tables.table import Table
from learners.estimators.inputs import Inputs, Labelled
from learners.estimators.labels import (
    CodedLabels,
    TargetKind,
    class_factors,
    numbers_in,
    resolved,
    sorted_if_possible,
)
from learners.linear.preprocessing import Preprocessing

if TYPE_CHECKING:
    from features.tables.files import TableFile

#: A file whose cells take more memory than this streams.
IN_MEMORY_BYTES = 100 << 20
_HEAD_BYTES = 4 << 20
_ROWS_IN_A_QUANTILE_SAMPLE = 64
_ROWS_FOR_QUANTILES = 100


class Misjudged(Exception):
    """A file's first rows were not like the rest."""


@dataclass
class Survey:
    """``before`` is what `partial_fit` goes on from. Unless ``is_exact``, a fair scaling stays."""

    given: Labelled
    hints: Hints
    target_kind: TargetKind
    scales_labels: bool
    class_weight: Any
    before: Preprocessing | None
    is_exact: bool
    keeps_scaling: bool  # As it must for a network, whose weights cannot be converted.
    _totals: Counter[Any] = field(default_factory=Counter)  # Each class's examples' weight.
    _factors: dict[Any, float] = field(default_factory=dict)

    def run(self, is_thorough: bool) -> Labelled:
        """The data as the learner takes it. Unless ``is_thorough``, it may raise `Misjudged`."""
        given, inputs = self.given, self.given.inputs
        self._totals.clear()
        names = _column_names(given)
        found = (self.before or Preprocessing())._replace(**names)
        if inputs.is_table_file:
            return self._of_file(found, is_thorough or inputs.is_partial)
        if inputs.is_text:
            if self.class_weight is not None:
                raise InputError("class_weight needs objects or a table: VW text has importances")
            return given
        name = getattr(given.targets, "name", None)  # A series' name tells the command the label.
        table = inputs.table
        if isinstance(name, str) and not self.before and table and not table.find(name):
            found = found._replace(label_column=name)
        given = self._resolved(given)
        return self._ready(given, self._settled(self._added(found, given)))

    def read_like(self, preprocessing: Preprocessing, factors: Mapping[Any, float]) -> Labelled:
        """For validation data, whose labels may be in the same column as in training."""
        other, self._factors = self.given, dict(factors)
        if other.inputs.is_text:
            return other
        if other.inputs.is_table_file:
            other = other._replace(inputs=Inputs(self._open(other.inputs, preprocessing).whole()))
        table, weight = other.inputs.table, preprocessing.weight_column
        if table and other.targets is None:
            has_weights = weight is not None and table.find(weight) is not None
            other = other._replace(
                targets=preprocessing.label_column, sample_weight=weight if has_weights else None
            )
        if other.targets is None:
            return other
        if schema := preprocessing.schema:
            schema.check(other.inputs.table_for(schema), preprocessing.ignored)
        return self._ready(self._resolved(other), preprocessing)

    def _resolved(self, given: Labelled) -> Labelled:
        return resolved(given, self.target_kind, [*self._totals])

    def _count_classes(self, given: Labelled) -> None:
        if isinstance(targets := given.targets, CodedLabels):
            totals = np.bincount(targets.places, given.sample_weight, len(targets.distinct))
            self._totals.update(dict(zip(targets.distinct, totals.tolist())))

    def _added(self, found: Preprocessing, given: Labelled) -> Preprocessing:
        """With the columns and the moments of some more rows."""
        self._count_classes(given)
        schema, labels, weights = found.schema, found.labels, given.sample_weight
        table = given.inputs.table_for(schema) if schema else given.inputs.table
        if self.before is None and self.scales_labels:
            labels = labels or Scaling.identity(1)
        if table and table.row_count and (schema or self.before is None):
            schema = self._learned(schema, table, found.ignored, weights)
        if not schema and self.hints.names_columns():
            raise InputError("categorical, text and bins name columns, and X is not a table")
        labels = labels and labels.merged(Scaling.of(given.targets[:, None], weights))
        return found._replace(schema=schema, labels=labels)

    def _learned(
        self, before: Schema | None, table: Table, ignored: tuple[str, ...], weights: Array | None
    ) -> Schema | None:
        """None for dicts that are bags of features, or hold only namespaces of them."""
        is_partial, hints = self.given.inputs.is_partial, self.hints._replace(ignored=ignored)
        schema = before or Schema.blank(table, is_partial)
        is_surely_a_table = hints.names_columns() or bool(_column_names(self.given))
        if not (is_surely_a_table or schema.suits(table, ignored)):
            return None
        has_few_rows = is_partial and not before and table.row_count < _ROWS_FOR_QUANTILES
        if has_few_rows and any(isinstance(it, int) for it in hints.bins.values()):
            cause = f"quantiles need {_ROWS_FOR_QUANTILES} rows in the first partial_fit"
            raise InputError(f"{cause}: give bins their edges, as in {{'age': [18, 65]}}")
        schema = schema.learned(table, hints, weights)
        if not schema.columns:
            raise InputError("the table has no column to learn from", table.source)
        is_nested = all(it.kind == Kind.FEATURES for it in schema.columns)
        return None if table.dicts and is_nested and not is_surely_a_table else schema

    def _settled(self, found: Preprocessing) -> Preprocessing:
        schema, labels = found.schema, found.labels
        how = self.is_exact, self.hints.centres, self.given.inputs.is_partial
        if self.class_weight is not None:
            if self.given.inputs.is_partial and isinstance(self.class_weight, str):
                raise InputError(
                    "partial_fit cannot know what is balanced: give class_weight as a dict"
                )
            known = dict.fromkeys(() if self.given.classes is None else self.given.classes, 0.0)
            self._factors = class_factors(self.class_weight, known | self._totals)
        if self.keeps_scaling:
            return found
        return found._replace(
            schema=schema and schema._replace(scaling=schema.scaling.settled(*how)),
            labels=labels and labels.settled(*how),
        )

    def _ready(self, given: Labelled, preprocessing: Preprocessing) -> Labelled:
        targets, weights = given.targets, given.sample_weight
        given.inputs.schema = preprocessing.schema
        if preprocessing.labels:
            targets = (targets - preprocessing.label_centre) / preprocessing.label_scale
        if self._factors:
            factors = np.array([self._factors.get(it, 1.0) for it in targets.distinct])
            weights = factors[targets.places] * (1 if weights is None else weights)
        return given._replace(
            targets=targets,
            sample_weight=weights,
            preprocessing=preprocessing,
            class_factors=self._factors,
        )

    def _open(self, inputs: Inputs, found: Preprocessing) -> TableFile:
        from features.tables.files import TableFile

        if found.label_column is None:
            raise InputError("for a table in a file, y is the name of the column of labels")
        file = TableFile(inputs.source(), found.ignored)
        file.require(found.label_column)
        return file

    def _part(self, table: Table) -> Labelled:
        inputs = Inputs(table, is_partial=self.given.inputs.is_partial)
        return self._resolved(self.given._replace(inputs=inputs))

    def _of_file(self, found: Preprocessing, is_thorough: bool) -> Labelled:
        given = self.given
        file = self._open(
            given.inputs, found if isinstance(given.targets, str) else Preprocessing()
        )
        is_large = os.path.getsize(file.source.copy or file.source.name) > IN_MEMORY_BYTES
        table, is_whole = file.head(_HEAD_BYTES if is_large else IN_MEMORY_BYTES)
        if is_whole:
            return self._ready(part := self._part(table), self._settled(self._added(found, part)))
        if not isinstance(given.sample_weight, str | None):
            raise InputError("for a file that streams, sample_weight is the name of a column")
        first = self._part(table if is_large else file.head(_HEAD_BYTES)[0])
        is_thorough |= bool(self.hints.bins) or self.class_weight is not None
        is_thorough |= isinstance(first.targets, CodedLabels) and len(first.targets.distinct) < 2
        if self.hints.bins:
            self.hints = self.hints._replace(bins=_edges_in(file, self.hints))
        for part in map(self._part, file.tables()) if is_thorough else [first]:
            found = self._added(found, part)
        found, classes = self._settled(found), given.classes
        if classes is None and self._totals:
            classes = sorted_if_possible(self._totals)
        parts = functools.partial(self._parts, file, found, None if is_thorough else classes or [])
        return self._ready(first, found)._replace(classes=classes, parts=parts)

    def _parts(
        self, file: TableFile, found: Preprocessing, guessed: list[Any] | None
    ) -> Iterator[Callable[[], Labelled]]:
        """``guessed`` are the classes of the first rows, if only those were surveyed."""

        def ready(table: Table) -> Labelled:
            part = self._part(table)
            if guessed is not None and not _is_as_expected(part, table, found, guessed):
                raise Misjudged
            return self._ready(part, found)

        return (functools.partial(ready, table) for table in file.tables() if table.row_count)


def _column_names(given: Labelled) -> dict[str, Any]:
    names = {"label_column": given.targets, "weight_column": given.sample_weight}
    return {role: it for role, it in names.items() if isinstance(it, str)}


def _is_as_expected(part: Labelled, table: Table, found: Preprocessing, classes: list[Any]) -> bool:
    from features.tables.cells import guess

    schema, labels, targets = found.schema, found.labels, part.targets
    assert schema
    empty = (it.name for it in schema.columns if it.kind == Kind.EMPTY)
    if any(guess(table, name)[0] != Kind.EMPTY for name in empty):
        return False
    if isinstance(targets, CodedLabels) and not {*targets.distinct} <= {*classes}:
        return False
    if labels and not labels.suits(Scaling.of(targets[:, None], part.sample_weight)):
        return False
    return schema.scaling.suits(schema.moments(table))


def _edges_in(file: TableFile, hints: Hints) -> dict[str, Any]:
    """Quantiles of a sample of rows from all over the file."""
    samples: dict[str, list[Array]] = {name: [] for name in hints.bins}
    for table in file.tables():
        for name, sample in samples.items():
            sample.append(numbers_in(table, name)[::_ROWS_IN_A_QUANTILE_SAMPLE].copy())
    return {name: bin_edges(np.concatenate(samples[name]), it) for name, it in hints.bins.items()}
