"""Cost-sensitive classification where each candidate has its own features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.estimators.inputs import Inputs, set_candidate_costs
from learners.estimators.linear import LinearEstimator
from learners.linear.probabilities import candidate_probabilities


def by_group(values: Array, offsets: Array) -> list[Array]:
    return [values[start:end] for start, end in zip(offsets.tolist(), offsets[1:].tolist())]


@dataclass(kw_only=True, eq=False)
class LDFClassifier(LinearEstimator):
    """Chooses the cheapest of a group of candidates, and predicts its index.

    Unless ``interactions`` are named, ``shared`` features are crossed with the candidates': by
    themselves they could not affect the choice. ``mode`` is ``"mc"`` to classify candidates as
    cheapest or not, or ``"m"`` to regress on their costs.

    >>> groups, contexts = [[["coat"], ["hat"]]] * 2, [["rain"], ["sun"]]
    >>> model = LDFClassifier().fit(groups, [[0, 1], [1, 0]], shared=contexts)
    >>> model.predict(groups, shared=contexts).tolist()
    [0, 1]
    """

    mode: str = "mc"
    _is_grouped: ClassVar[bool] = True

    def fit(
        self,
        groups: Any,
        costs: Any = None,
        shared: Any = None,
        sample_weight: Any = None,
        *,
        client: Any = None,
    ) -> Self:
        return self._fit(Inputs(groups, shared, True), costs, sample_weight, client)

    def partial_fit(
        self, groups: Any, costs: Any = None, shared: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, over these groups in their order."""
        return self._fit(Inputs(groups, shared, True, is_partial=True), costs, sample_weight)

    def _fit(self, inputs: Inputs, costs: Any, sample_weight: Any, client: Any = None) -> Self:
        if self.mode not in ("m", "mc"):
            raise InputError(f"mode must be 'm' or 'mc', not {self.mode!r}")
        settings = self._settings if inputs.is_partial else None
        if settings is None:
            settings = self._update_settings(inputs)
            settings = settings._replace(task="ldf", ldf_classifier=self.mode == "mc")
        return self._learn(
            inputs,
            settings,
            costs,
            lambda it: set_candidate_costs(it, costs),
            sample_weight,
            client,
        )

    def predict(self, groups: Any, shared: Any = None) -> Array:
        return self._run(groups, shared)[0]["prediction"].astype(np.int64)

    def decision_function(self, groups: Any, shared: Any = None) -> list[Array]:
        """For each group, its candidates' scores. They are costs: the lowest wins."""
        _, scores, offsets = self._run(groups, shared)
        return by_group(scores[:, 0], offsets)

    def predict_proba(self, groups: Any, shared: Any = None) -> list[Array]:
        """For each group, probabilities. They are calibrated under ``"mc"`` with logistic loss."""
        _, scores, offsets = self._run(groups, shared)
        return by_group(candidate_probabilities(scores[:, 0], offsets), offsets)

    def explain(self, group: Any, shared: Any = None) -> list[list[tuple[str, float]]]:
        """For each candidate of one group: its features' names and their parts in its score."""
        return self._explain([group], None if shared is None else [shared], None)
