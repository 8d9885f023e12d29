"""Linear regression."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from features.kernels import Array
from features.objects import Examples
from learners.estimators.base import plain
from learners.estimators.inputs import Inputs, one_per_example
from learners.estimators.linear import LinearEstimator, as_one


@dataclass(kw_only=True, eq=False)
class LinearRegressor(LinearEstimator):
    """Predicts a number. ``loss`` is ``"squared"``, ``"quantile"`` or ``"poisson"``.

    >>> model = LinearRegressor().fit([[1.0], [2.0], [3.0]], [300, 500, 700])
    >>> model.predict([[5.0]]).round(-1).tolist()
    [1100.0]
    """

    quantile_tau: float = 0.5

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, client: Any = None) -> Self:
        return self._fit(Inputs(X), y, sample_weight, client)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One more pass, over these examples in their order."""
        return self._fit(Inputs(X, is_partial=True), y, sample_weight)

    def _fit(self, inputs: Inputs, y: Any, sample_weight: Any, client: Any = None) -> Self:
        def label(examples: Examples) -> None:
            batch = examples.batch
            batch.labels["target"] = one_per_example(y, batch.row_count, "the labels")

        settings = self._settings if inputs.is_partial else None
        if settings is None:
            settings = self._update_settings(inputs)._replace(quantile_tau=plain(self.quantile_tau))
            if self.loss == "poisson":
                settings = settings._replace(link="poisson")
            else:
                settings = self._clipped_only_for_text(settings, inputs)
        return self._learn(inputs, settings, y, label, sample_weight, client)

    def predict(self, X: Any) -> Array:
        return self._run(X)[0]["prediction"].astype(np.float64)

    def decision_function(self, X: Any) -> Array:
        """The scores, before any clipping or link."""
        return self._run(X)[1][:, 0]

    def explain(self, example: Any) -> list[tuple[str, float]]:
        """Each feature's name and its part in the score (weight times value), largest first."""
        return self._explain(as_one(example, self._columns), None, None)[0]
