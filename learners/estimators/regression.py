"""This module holds the linear regressor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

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
from learners.datasets.labels import numbers
from learners.datasets.objects import LabelScheme, unclipped
from learners.estimators.explanations import Explanation
from learners.estimators.linear import LinearEstimator
from learners.estimators.scikit_learn import ForScikitLearn
from learners.linear.settings import Settings
from learners.options.parameters import with_parameters
from learners.options.table import Options


class NumberLabels(LabelScheme):
    """`NumberLabels` is the `LabelScheme` of regression, in which each label is a number."""

    tasks, label_type = ("scalar",), "number"

    def task_for(
        self, data: LabelledData, options: Options, settings: Settings
    ) -> tuple[Settings, list[Any]]:
        if settings.loss == "poisson":
            return settings.replace(link="poisson"), []
        return unclipped(settings, data.inputs), []

    def attach(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        batch = examples.batch
        batch.labels["target"] = one_per_example(targets, batch.row_count, "the labels")
        if settings.loss == "poisson" and (batch.labels["target"] < 0).any():
            raise InputError("the loss 'poisson' needs labels of 0 or more")
        return examples


@with_parameters("all", "linear", "table", "regressor")
class LinearRegressor(ForScikitLearn, LinearEstimator):
    """This estimator predicts a number. Its ``loss`` is "squared", "quantile" or "poisson".

    The default, "auto", is squared loss, but lets a table's model try a log link.

    X is a table, a matrix, a list of dicts, of token lists or of VW lines, or a file's path. With a
    table, y and ``sample_weight`` may be names of columns. VW text carries its own labels.

    >>> model = LinearRegressor().fit([[1.0], [2.0], [3.0]], [300, 500, 700])
    >>> model.predict([[5.0]]).round(-1).tolist()
    [1100.0]
    """

    scheme = NumberLabels()
    _estimator_type = "regressor"

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        client: Any = None,
    ) -> Self:
        """Train a new model. ``validation`` is held-out data, as ``(X, y)`` or as VW text.

        With a Dask ``client``, training runs on its cluster.
        """
        return self._fit(LabelledData(Inputs(X), y, sample_weight), validation, client)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one more pass, over these examples in their order."""
        return self._fit(LabelledData(Inputs(X, is_partial=True), y, sample_weight))

    def predict(self, X: Any) -> Array:
        """Return a number for each example."""
        return self.pipeline_.unscaled(self._predictions(X).outcomes["prediction"])

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        """Learn from the dict ``x``, whose label is ``y`` and whose weight is ``w``, as river does.

        It needs no earlier `fit`, and keys may appear at any time.
        """
        if stream := self._stream or self._stream_if_any():
            stream.learn(x, y, w)
        elif self._pipeline:
            self.partial_fit([x], [y], [w])
        else:
            self._learn_first(x, y, w, [])

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Return the number for the dict ``x``, which is 0 if nothing has been learned."""
        if stream := self._stream or self._stream_if_any():
            return stream.predict(x)
        return self.predict([x]).item() if self._pipeline else 0.0

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²: the share of the labels' variance that the predictions account for."""
        truth = numbers(y)
        require_count(len(predicted := self.predict(X)), len(truth))
        sample_weight = ~np.isnan(truth) * (
            1 if sample_weight is None else importances_of(sample_weight, len(truth))
        )
        truth = np.nan_to_num(truth)
        guesses = predicted, np.average(truth, weights=sample_weight)
        error, variance = (
            np.average((truth - guess) ** 2, weights=sample_weight) for guess in guesses
        )
        return float(1 - error / variance if variance else error == 0)

    def explain(self, example: Any) -> Explanation:
        """Return (feature name, weight times value) for each feature, largest first."""
        return self._explanation(example)

    @property
    def coef_(self) -> Array:
        """Return the coefficient of each unscaled column, or NaN if the column is not numeric."""
        return self.pipeline_.coefficients(self.n_features_in_)[0][0]

    @property
    def intercept_(self) -> float:
        """Return the intercept. If all columns are numeric, it is the score of a row of zeros."""
        return float(self.pipeline_.coefficients(self.n_features_in_)[1][0])
