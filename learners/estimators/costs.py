"""Cost-sensitive classification over a fixed set of classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from features.batch import COST
from features.errors import InputError
from features.kernels import Array
from features.objects import Examples, finite_floats
from learners.datasets.inputs import Inputs, LabelledData
from learners.datasets.labels import plain
from learners.estimators.classification import (
    ClassEstimator,
    labels_in_text,
    numbered_classes,
    with_classes,
)
from learners.linear.settings import Settings


def _matrix(costs: Any) -> Array:
    if (matrix := finite_floats(costs, "the costs")).ndim != 2:
        raise InputError(f"the costs must be an array of examples by classes, not {matrix.shape}")
    return matrix


@dataclass(kw_only=True, eq=False)
class CostSensitiveOneAgainstAll(ClassEstimator):
    """Predicts each class's cost, and chooses the cheapest.

    ``costs`` is an array of examples by classes, and a prediction is the number of a column.

    >>> model = CostSensitiveOneAgainstAll().fit([["rain"], ["sun"]], [[0, 5, 1], [3, 0, 1]])
    >>> model.predict([["rain"], ["sun"]]).tolist()
    [0, 1]
    """

    _tasks = ("csoaa",)

    def fit(
        self,
        X: Any,
        costs: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        validation: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn afresh. ``classes`` gives the columns, or VW's classes, labels of your own."""
        return self._learn(
            LabelledData(Inputs(X), costs, sample_weight, classes), client, validation
        )

    def partial_fit(
        self, X: Any, costs: Any = None, sample_weight: Any = None, *, classes: Any = None
    ) -> Self:
        """One more pass, over these examples in their order."""
        return self._learn(LabelledData(Inputs(X, is_partial=True), costs, sample_weight, classes))

    def _task(self, given: LabelledData, settings: Settings) -> tuple[Settings, list[Any]]:
        settings = self._clipped_only_for_text(settings, given.inputs)
        if given.classes is not None:
            classes = [plain(it) for it in given.classes]
        elif given.targets is None:
            labels = labels_in_text(given.inputs, settings._replace(task="csoaa"))
            classes = numbered_classes(labels)
        else:
            classes = list(range(_matrix(given.targets).shape[1]))
        return with_classes(settings, "csoaa", classes), classes

    def _label(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        batch, matrix, count = examples.batch, _matrix(targets), len(classes)
        if matrix.shape != (batch.row_count, count):
            expected = f"{batch.row_count} examples by {count} classes"
            raise InputError(f"the costs must be {expected}, not of shape {matrix.shape}")
        if matrix.size >= 1 << 31:
            raise InputError("more than 2**31 costs at once: use partial_fit")
        listed = np.empty(matrix.shape, COST)
        listed["label"], listed["cost"] = np.arange(count) + settings.lowest_class, matrix
        batch.labels["cost_start"] = np.arange(batch.row_count) * count
        batch.labels["cost_end"] = batch.labels["cost_start"] + count
        return examples._replace(batch=batch._replace(costs=listed.reshape(-1)))

    def decision_function(self, X: Any) -> Array:
        """Predicted costs by example and class; infinite for those that a VW line omits."""
        return self._run(X)[1]
