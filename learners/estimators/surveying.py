"""Before any learning: finds the labels, the schema and the scaling, in memory or in a file."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects.examples import real_numbers
from features.tables.columns import Kind
from features.tables.scaling import LARGEST, Scaling
from features.tables.schema import Hints, Schema, bin_edges
from features.tables.table import MOST_KEYS, Table
from learners.estimators.inputs import Inputs, Labelled, importances_of
from learners.estimators.labels import (
    CodedLabels,
    UnknownClass,
    class_factors,
    classes_in,
    coded,
    flat,
    numbers_in,
    sorted_if_possible,
)
from learners.linear.preprocessing import Preprocessing

if TYPE_CHECKING:
    from features.tables.files import TableFile

#: A file whose cells take more memory than this streams.
IN_MEMORY_BYTES = 100 << 20
_HEAD_BYTES = 4 << 20
_ROWS_IN_A_QUANTILE_SAMPLE = 64
MAX_CLASSES_IN_A_COLUMN = 10_000


class Misjudged(Exception):
    """A file's first rows were not like the rest."""


@dataclass
class Survey:
    """``before`` is what `partial_fit` goes on from. Unless ``is_exact``, a fair scaling stays."""

    given: Labelled
    hints: Hints
    label_kind: str | None
    scales_labels: bool
    class_weight: Any
    before: Preprocessing | None
    is_exact: bool

    def __post_init__(self) -> None:
        self._totals = collections.Counter[Any]()  # For each class, its examples' weight.
        self._factors: dict[Any, float] = {}

    def run(self, is_thorough: bool) -> Labelled:
        """The data as the learner takes it. Unless ``is_thorough``, it may raise `Misjudged`."""
        given, inputs = self.given, self.given.inputs
        self.__post_init__()
        names = _column_names(given)
        found = (self.before or Preprocessing())._replace(**names)
        if inputs.is_table_file:
            return self._of_file(found, is_thorough or inputs.is_partial)
        if inputs.is_text:
            if self.class_weight is not None:
                raise InputError("class_weight needs objects or a table: VW text has importances")
            return given
        given = self._with_columns(given)
        if (
            not names
            and self.before is None
            and isinstance(name := getattr(given.answers, "name", None), str)
        ):
            found = found._replace(
                label_column=None if inputs.table and inputs.table.find(name) else name
            )
        return self._ready(given := self._checked(given), self._settled(self._added(found, given)))

    def read_like(self, preprocessing: Preprocessing, factors: Mapping[Any, float]) -> Labelled:
        """For validation data, whose labels may be in the same column as in training."""
        other, self._factors = self.given, dict(factors)
        if other.inputs.is_text:
            return other
        if other.inputs.is_table_file:
            other = other._replace(
                inputs=Inputs(self._open(other.inputs, preprocessing).head(1 << 62)[0])
            )
        table, weight = other.inputs.table, preprocessing.weight_column
        if table and other.answers is None:
            has_weights = weight is not None and table.find(weight) is not None
            other = other._replace(
                answers=preprocessing.label_column, sample_weight=weight if has_weights else None
            )
        if other.answers is None:
            return other
        if preprocessing.schema:
            preprocessing.schema.check(
                other.inputs.table_for(preprocessing.schema), preprocessing.ignored
            )
        return self._ready(self._checked(self._with_columns(other)), preprocessing)

    def _with_columns(self, given: Labelled) -> Labelled:
        """With labels and weights in place of their columns' names. A blank label weighs 0."""
        answers, weights = given.answers, given.sample_weight
        if not _column_names(given):
            return given
        if (table := given.inputs.table) is None or (
            isinstance(answers, str) and not self.label_kind
        ):
            raise InputError("only a table's numbers or classes can be given by a column's name")
        if isinstance(name := weights, str):
            weights = numbers_in(table, name)
            for row in np.flatnonzero(~(weights >= 0))[:1].tolist():
                raise table.fault(name, row, "a weight must be a number of 0 or more")
        if isinstance(name := answers, str):
            if self.label_kind == "class":
                answers = classes_in(
                    table, name, [*self._totals] if given.classes is None else given.classes
                )
                is_blank = answers.places < 0
                if len(answers.distinct) > MAX_CLASSES_IN_A_COLUMN:
                    cause = f"the column '{name}' has more than {MAX_CLASSES_IN_A_COLUMN:,} classes"
                    raise InputError(f"{cause}, which is the limit", table.source)
                _require_classes(table, name, answers, given.classes)
                answers = answers._replace(places=np.maximum(answers.places, 0))
            else:
                is_blank = np.isnan(answers := numbers_in(table, name))
                answers = np.where(
                    is_blank, answers[is_blank.argmin()] if not is_blank.all() else 0, answers
                )
            if is_blank.any():
                weights = ~is_blank * (
                    1 if weights is None else importances_of(weights, len(is_blank))
                )
        return given._replace(answers=answers, sample_weight=weights)

    def _checked(self, given: Labelled) -> Labelled:
        answers, table = given.answers, given.inputs.table
        if self.label_kind == "class":
            count = len((answers := coded(answers)).places)
        elif self.label_kind == "number":
            answers = real_numbers(flat(answers), "the labels").astype(np.float64)
            if answers.ndim != 1:
                raise InputError(
                    f"the labels must be one to an example, not of shape {answers.shape}"
                )
            if not (abs(answers) < LARGEST).all():
                raise InputError("the labels contain NaN, infinity or a number that is too large")
            count = len(answers)
        else:
            return given
        if table and table.row_count != count:
            raise InputError(f"there are {table.row_count} examples, but {count} labels")
        weights = given.sample_weight
        return given._replace(
            answers=answers,
            sample_weight=weights if weights is None else importances_of(weights, count),
        )

    def _count_classes(self, given: Labelled) -> None:
        if isinstance(answers := given.answers, CodedLabels):
            totals = np.bincount(answers.places, given.sample_weight, len(answers.distinct))
            self._totals.update(dict(zip(answers.distinct, totals.tolist())))

    def _added(self, found: Preprocessing, given: Labelled) -> Preprocessing:
        """With the columns and the moments of some more rows."""
        self._count_classes(given)
        schema, labels, weights = found.schema, found.labels, given.sample_weight
        table = given.inputs.table_for(schema) if schema else given.inputs.table
        if self.before is None and self.scales_labels:
            labels = labels or Scaling.identity(1)
        if table and table.row_count and (schema or self.before is None):
            schema = schema or Schema.blank(table, given.inputs.is_partial)
            is_bag = table.dicts and len(table.names) > MOST_KEYS
            schema = (
                None
                if is_bag
                else schema.learned(table, self.hints._replace(ignored=found.ignored), weights)
            )
            schema = schema if schema and schema.is_tabular(table) else None
            if schema and not schema.columns:
                raise InputError("the table has no column to learn from", table.source)
        if not schema and any(self.hints[:3]):
            raise InputError("categorical, text and bins name columns, and X is not a table")
        return found._replace(
            schema=schema,
            labels=labels and labels.merged(Scaling.of(given.answers[:, None], weights)),
        )

    def _settled(self, found: Preprocessing) -> Preprocessing:
        schema, labels, how = found.schema, found.labels, (self.is_exact, self.hints.centres)
        if self.class_weight is not None:
            if self.given.inputs.is_partial and isinstance(self.class_weight, str):
                raise InputError(
                    "partial_fit cannot know what is balanced: give class_weight as a dict"
                )
            known = dict.fromkeys(() if self.given.classes is None else self.given.classes, 0.0)
            self._factors = class_factors(self.class_weight, known | self._totals)
        return found._replace(
            schema=schema and schema._replace(scaling=schema.scaling.settled(*how)),
            labels=labels and labels.settled(*how),
        )

    def _ready(self, given: Labelled, preprocessing: Preprocessing) -> Labelled:
        answers, weights = given.answers, given.sample_weight
        given.inputs.schema = preprocessing.schema
        if preprocessing.labels:
            answers = (answers - preprocessing.label_centre) / preprocessing.label_scale
        if self._factors:
            factors = np.array([self._factors.get(it, 1.0) for it in answers.distinct])
            weights = factors[answers.places] * (1 if weights is None else weights)
        return given._replace(
            answers=answers,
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
        return self._checked(self._with_columns(self.given._replace(inputs=inputs)))

    def _of_file(self, found: Preprocessing, is_thorough: bool) -> Labelled:
        given = self.given
        file = self._open(
            given.inputs, found if isinstance(given.answers, str) else Preprocessing()
        )
        is_large = os.path.getsize(file.source.copy or file.source.name) > IN_MEMORY_BYTES
        table, is_whole = file.head(_HEAD_BYTES if is_large else IN_MEMORY_BYTES)
        if is_whole:
            return self._ready(part := self._part(table), self._settled(self._added(found, part)))
        if not isinstance(given.sample_weight, str | None):
            raise InputError("for a file that streams, sample_weight is the name of a column")
        first = self._part(table if is_large else file.head(_HEAD_BYTES)[0])
        is_thorough |= bool(self.hints.bins) or self.class_weight is not None
        is_thorough |= isinstance(first.answers, CodedLabels) and len(first.answers.distinct) < 2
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
    names = {"label_column": given.answers, "weight_column": given.sample_weight}
    return {role: it for role, it in names.items() if isinstance(it, str)}


def _require_classes(table: Table, name: str, labels: CodedLabels, classes: Any) -> None:
    for at, label in enumerate(() if classes is None else labels.distinct):
        if label not in classes:
            row = int((labels.places == at).argmax())
            raise UnknownClass(
                *table.fault(name, row, f"{label!r} is not one of the classes {[*classes]}").args
            )


def _is_as_expected(part: Labelled, table: Table, found: Preprocessing, classes: list[Any]) -> bool:
    from features.tables.cells import guess

    assert found.schema
    schema = found.schema
    if any(
        guess(table, schema.columns[at].name)[0] != Kind.EMPTY for at in schema.places(Kind.EMPTY)
    ):
        return False
    if isinstance(part.answers, CodedLabels) and not {*part.answers.distinct} <= {*classes}:
        return False
    if found.labels and not found.labels.suits(
        Scaling.of(part.answers[:, None], part.sample_weight)
    ):
        return False
    return schema.scaling.suits(schema.moments(table))


def _edges_in(file: TableFile, hints: Hints) -> dict[str, Any]:
    """Quantiles of a sample of rows from all over the file."""
    samples: dict[str, list[Array]] = {name: [] for name in hints.bins}
    for table in file.tables():
        for name, sample in samples.items():
            sample.append(numbers_in(table, name)[::_ROWS_IN_A_QUANTILE_SAMPLE].copy())
    return {name: bin_edges(np.concatenate(samples[name]), it) for name, it in hints.bins.items()}
