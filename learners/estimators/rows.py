"""This module lets a model that was fitted on a table learn one ordinary row in microseconds.

`Pipeline.update` takes a millisecond, as it checks whether the schema or the scaling must change.
A row within the range that the model has already learned needs no such change. So it is learned at
once, through the `Predictor`, and joins the schema's moments later, together with many others.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from features.tables.assembly import AS_DATE, assembler_for
from features.tables.columns import Kind
from features.tables.one_row import PLAIN_NUMBERS, RowEncoder
from learners.datasets.preprocessing import Preprocessing
from learners.linear.model import LinearModel
from learners.linear.predictor import Predictor, label_views
from learners.linear.runner import Runner
from learners.linear.state import SCALE

#: A schema is settled after this many rows.
_FEWEST_ROWS = 100
#: A scaled label, or a number whose largest value the update does not record, may be this large.
_USUAL_SIZE = 4.0


class RowLearner:
    """A `RowLearner` learns ordinary rows of a table, and keeps them for the schema."""

    def __init__(
        self, model: LinearModel, preprocessing: Preprocessing, classes: list[Any]
    ) -> None:
        encoder, settings = preprocessing.encoder, model.settings
        assert encoder
        self._row = RowEncoder(encoder, settings.recipe, settings.is_nonlinear)
        self._predictor = Predictor(Runner(model, threads=1), learns=True)
        self._target, self._importance = label_views(self._row.batch)
        self._targets = dict(zip(classes, targets_for(model, len(classes))))
        self._label_centre, self._label_scale = (
            preprocessing.label_centre,
            preprocessing.label_scale,
        )
        fields = assembler_for(encoder.schema, settings.recipe, False).layout.fields
        fields = fields[fields["reading"] <= AS_DATE]
        largest = np.full(len(fields), _USUAL_SIZE)
        if model.rule.takes_switches and settings.normalized:
            largest = model.get_rows(model.index.rows_of(fields["seed"].copy()))[:, SCALE].min(1)
        reach = largest / fields["factor"]
        lowest = np.maximum(fields["centre"] - reach, fields["lowest"])
        highest = np.minimum(fields["centre"] + reach, fields["highest"])
        self._ranges = [*zip(lowest.tolist(), highest.tolist())]
        #: Each row that has been learned, with its label and its weight.
        self.pending: list[tuple[dict[Any, Any], Any, float]] = []

    @staticmethod
    def suits(model: LinearModel, preprocessing: Preprocessing, classes: list[Any]) -> bool:
        schema = preprocessing.schema
        is_settled = (
            schema and schema.row_count >= _FEWEST_ROWS and not schema.positions(Kind.EMPTY)
        )
        has_labels = model.settings.task in ("scalar", "oaa") and (classes or preprocessing.labels)
        is_online = not (model.rule.needs_passes or model.settings.minibatch)
        return bool(is_settled and has_labels and is_online)

    def learn(self, row: dict[Any, Any], label: Any, weight: Any) -> float | None:
        """Learn a row and return its loss, or else return None if the row is not ordinary."""
        has_plain_label = self._targets or isinstance(label, PLAIN_NUMBERS)
        if not (has_plain_label and isinstance(weight, PLAIN_NUMBERS)):
            return None
        try:
            if self._targets:
                target = self._targets[label]
            elif not abs(target := (label - self._label_centre) / self._label_scale) <= _USUAL_SIZE:
                return None
            if not (0 < weight < 1e18 and self._row.encode(row)):
                return None
            self._target[0], self._importance[0] = target, weight
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        for number, (lowest, highest) in zip(self._row.numbers, self._ranges):
            if number < lowest or number > highest:
                return None
        loss = self._predictor.answer_one(self._row.batch).loss[0] / weight
        self.pending.append((dict(row), label, float(weight)))
        return loss


def targets_for(model: LinearModel, class_count: int) -> list[int]:
    """Return the label that the kernel takes for each of a model's classes."""
    if model.task.has_one_score:
        return [-1, 1]
    first = int(model.state_of("first_class") != 0)
    return [*range(first, first + class_count)]
