"""Linear regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from learners.datasets.inputs import (
    Inputs,
    LabelledData,
    importances_of,
    one_per_example,
    require_count,
)
from learners.datasets.labels import numbers, plain
from learners.estimators.compatibility import ForScikitLearn
from learners.estimators.linear import LinearEstimator
from learners.estimators.parameters import TableParameters
from learners.linear.settings import Settings


@dataclass(kw_only=True, eq=False, repr=False)
class LinearRegressor(ForScikitLearn, TableParameters, LinearEstimator):
    """Predicts a number. ``loss`` is ``"squared"``, ``"quantile"`` or ``"poisson"``.

    >>> model = LinearRegressor().fit([[1.0], [2.0], [3.0]], [300, 500, 700])
    >>> model.predict([[5.0]]).round(-1).tolist()
    [1100.0]
    """

    _manual: ClassVar[str] = 'quantile_tau: the quantile that the loss "quantile" predicts.'
    _tasks = ("scalar",)
    _label_type = "number"
    _estimator_type = "regressor"

    quantile_tau: float = 0.5

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn afresh. ``validation`` is ``(X, y)`` or text; ``client`` is Dask's."""
        return self._learn(LabelledData(Inputs(X), y, sample_weight), client, validation)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One more pass, over these examples in their order."""
        return self._learn(LabelledData(Inputs(X, is_partial=True), y, sample_weight))

    def _task(self, given: LabelledData, settings: Settings) -> tuple[Settings, list[Any]]:
        settings = settings._replace(quantile_tau=plain(self.quantile_tau))
        if self.loss == "poisson":
            return settings._replace(link="poisson"), []
        return self._clipped_only_for_text(settings, given.inputs), []

    def _label(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        batch = examples.batch
        batch.labels["target"] = one_per_example(targets, batch.row_count, "the labels")
        if self.loss == "poisson" and (batch.labels["target"] < 0).any():
            raise InputError("the loss 'poisson' needs labels of 0 or more")
        return examples

    def predict(self, X: Any) -> Array:
        """Return a number for each example."""
        predictions, labels = self._run(X)[0]["prediction"], self._preprocessing.labels
        predictions = predictions.astype(np.float64)
        return predictions * labels.scale + labels.centre if labels else predictions

    @property
    def coef_(self) -> Array:
        """The weight of one unit of each column; NaN for a column that is no number."""
        return self._raw_weights()[0][0]

    @property
    def intercept_(self) -> float:
        """The score of a row of zeros, if all columns are numbers."""
        return float(self._raw_weights()[1][0])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²: the share of the labels' variance that the predictions account for."""
        truth = numbers(y)
        require_count(len(predicted := self.predict(X)), len(truth))
        sample_weight = ~np.isnan(truth) * (
            1 if sample_weight is None else importances_of(sample_weight, len(truth))
        )
        truth = np.nan_to_num(truth)
        guesses = predicted, np.average(truth, weights=sample_weight)
        error, variance = (np.average((truth - it) ** 2, weights=sample_weight) for it in guesses)
        return float(1 - error / variance if variance else error == 0)

    def explain(self, example: Any) -> list[tuple[str, float]]:
        """Each feature's name and its part in the score (weight times value), largest first."""
        return self._explain_one(example)
