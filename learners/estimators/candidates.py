"""Cost-sensitive classification where each candidate has its own features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from features.spans import split_spans
from learners.datasets.inputs import Inputs, LabelledData, set_candidate_costs
from learners.estimators.linear import LinearEstimator
from learners.linear.probabilities import candidate_probabilities
from learners.linear.settings import Settings


@dataclass(kw_only=True, eq=False)
class LDFClassifier(LinearEstimator):
    """Chooses the cheapest of a group of candidates, and predicts its index.

    Unless ``interactions`` are named, ``shared`` features are crossed with the candidates': by
    themselves they could not affect the choice.

    >>> groups, contexts = [[["coat"], ["hat"]]] * 2, [["rain"], ["sun"]]
    >>> model = LDFClassifier().fit(groups, [[0, 1], [1, 0]], shared=contexts)
    >>> model.predict(groups, shared=contexts).tolist()
    [0, 1]
    """

    _manual: ClassVar[str] = 'mode: "mc" classifies candidates as cheapest or not; "m" regresses.'
    _tasks = ("ldf", "wap")

    mode: str = "mc"
    _is_grouped: ClassVar[bool] = True

    def fit(
        self,
        groups: Any,
        costs: Any = None,
        shared: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn afresh. ``validation`` is ``(groups, costs, shared)``, or text."""
        given = LabelledData(Inputs(groups, shared, True), costs, sample_weight)
        return self._learn(given, client, validation)

    def partial_fit(
        self, groups: Any, costs: Any = None, shared: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, over these groups in their order."""
        return self._learn(LabelledData(Inputs(groups, shared, True, True), costs, sample_weight))

    def _task(self, given: LabelledData, settings: Settings) -> tuple[Settings, list[Any]]:
        if self.mode not in ("m", "mc"):
            raise InputError(f"mode must be 'm' or 'mc', not {self.mode!r}")
        return settings._replace(task="ldf", ldf_classifier=self.mode == "mc"), []

    def _label(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        set_candidate_costs(examples, targets)
        return examples

    def predict(self, groups: Any, shared: Any = None) -> Array:
        """The index of each group's cheapest candidate."""
        return self._run(groups, shared)[0]["prediction"].astype(np.int64)

    def decision_function(self, groups: Any, shared: Any = None) -> list[Array]:
        """For each group, its candidates' scores. They are costs: the lowest wins."""
        _, scores, offsets = self._run(groups, shared)
        return split_spans(scores[:, 0], offsets)

    def predict_proba(self, groups: Any, shared: Any = None) -> list[Array]:
        """For each group, probabilities. They are calibrated under ``"mc"`` with logistic loss."""
        _, scores, offsets = self._run(groups, shared)
        return split_spans(candidate_probabilities(scores[:, 0], offsets), offsets)

    def explain(self, group: Any, shared: Any = None) -> list[list[tuple[str, float]]]:
        """For each candidate of one group: its features' names and their parts in its score."""
        return self._explain([group], None if shared is None else [shared], None)
