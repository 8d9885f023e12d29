"""Cost-sensitive classification over a fixed set of classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from features.batch import COST
from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from features.objects.examples import finite_floats
from learners.estimators.base import plain
from learners.estimators.classification import (
    ClassEstimator,
    labels_in_text,
    numbered_classes,
    with_classes,
)
from learners.estimators.inputs import Inputs, require_answers


@dataclass(kw_only=True, eq=False)
class CostSensitiveOneAgainstAll(ClassEstimator):
    """Predicts each class's cost, and chooses the cheapest.

    ``costs`` is an array of examples by classes, and a prediction is the number of a column.

    >>> model = CostSensitiveOneAgainstAll().fit([["rain"], ["sun"]], [[0, 5, 1], [3, 0, 1]])
    >>> model.predict([["rain"], ["sun"]]).tolist()
    [0, 1]
    """

    def fit(
        self,
        X: Any,
        costs: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        client: Any = None,
    ) -> Self:
        """``classes`` gives the columns, or the classes of VW text, labels of your own."""
        return self._fit(Inputs(X), costs, sample_weight, classes, client)

    def partial_fit(
        self, X: Any, costs: Any = None, sample_weight: Any = None, *, classes: Any = None
    ) -> Self:
        """One more pass, over these examples in their order."""
        return self._fit(Inputs(X, is_partial=True), costs, sample_weight, classes)

    def _fit(
        self, inputs: Inputs, costs: Any, sample_weight: Any, given: Any, client: Any = None
    ) -> Self:
        require_answers(inputs, costs)
        matrix = np.zeros((0, 0)) if costs is None else finite_floats(costs, "the costs")
        if matrix.ndim != 2:
            raise InputError(
                f"the costs must be an array of examples by classes, not {matrix.shape}"
            )
        if inputs.is_partial and self._settings:
            settings, classes = self._settings, self._classes
            first_class = int(self.model_.state["first_class"][0] != 0)
        else:
            settings = self._clipped_only_for_text(self._update_settings(inputs), inputs)
            if given is not None:
                classes = [plain(it) for it in given]
            elif costs is None:
                classes = numbered_classes(labels_in_text(inputs, settings._replace(task="csoaa")))
            else:
                classes = list(range(matrix.shape[1]))
            settings = with_classes(settings, "csoaa", classes)
            first_class = int(settings.first_class != 0)

        def label(examples: Examples) -> Examples:
            batch, count = examples.batch, len(classes)
            if matrix.shape != (batch.row_count, count):
                expected = f"{batch.row_count} examples by {count} classes"
                raise InputError(f"the costs must be {expected}, not of shape {matrix.shape}")
            if matrix.size >= 1 << 31:
                raise InputError("more than 2**31 costs at once: use partial_fit")
            listed = np.empty(matrix.shape, COST)
            listed["label"], listed["cost"] = np.arange(count) + first_class, matrix
            batch.labels["cost_start"] = np.arange(batch.row_count) * count
            batch.labels["cost_end"] = batch.labels["cost_start"] + count
            return examples._replace(batch=batch._replace(costs=listed.reshape(-1)))

        self._learn(inputs, settings, costs, label, sample_weight, client)
        self._classes = classes
        return self

    def decision_function(self, X: Any) -> Array:
        """Predicted costs by example and class; infinite for those that a VW line omits."""
        return self._run(X)[1]
