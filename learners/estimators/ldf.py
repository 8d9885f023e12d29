"""This module holds the classifier for candidates that have label-dependent features (LDF)."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from features.kernels import Array
from features.objects import Examples
from features.spans import split_spans
from learners.datasets.inputs import Inputs, LabelledData, set_candidate_costs
from learners.datasets.objects import LabelScheme
from learners.estimators.explanations import Explanation
from learners.estimators.linear import LinearEstimator
from learners.linear.probabilities import candidate_probabilities
from learners.linear.settings import Settings
from learners.options.parameters import with_parameters
from learners.options.table import Options


class CandidateLabels(LabelScheme):
    """`CandidateLabels` is the `LabelScheme` in which each candidate of a group has a cost."""

    tasks, is_grouped = ("ldf", "wap"), True

    def task_for(
        self, data: LabelledData, options: Options, settings: Settings
    ) -> tuple[Settings, list[Any]]:
        return settings.replace(task="ldf", ldf_classifier=options.ldf_mode == "mc"), []

    def attach(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        set_candidate_costs(examples, targets)
        return examples


@with_parameters("all", "linear", "ldf", loss="squared")
class LDFClassifier(LinearEstimator):
    """This classifier chooses the cheapest of a group of candidates, and predicts its index.

    ``shared`` features describe the whole group, so alone they cannot affect the choice. They are
    therefore crossed with each candidate's features, unless you set ``interactions``.

    >>> groups, contexts = [[["coat"], ["hat"]]] * 2, [["rain"], ["sun"]]
    >>> model = LDFClassifier().fit(groups, [[0, 1], [1, 0]], shared=contexts)
    >>> model.predict(groups, shared=contexts).tolist()
    [0, 1]
    """

    scheme = CandidateLabels()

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
        """Train a new model. ``validation`` is ``(groups, costs, shared)``, or VW text."""
        data = LabelledData(Inputs(groups, shared, is_grouped=True), costs, sample_weight)
        return self._fit(data, validation, client)

    def partial_fit(
        self, groups: Any, costs: Any = None, shared: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one more pass, over these groups in their order."""
        inputs = Inputs(groups, shared, is_grouped=True, is_partial=True)
        return self._fit(LabelledData(inputs, costs, sample_weight))

    def predict(self, groups: Any, shared: Any = None) -> Array:
        """Return the index of each group's cheapest candidate."""
        return self._predictions(groups, shared).outcomes["prediction"].astype(np.int64)

    def decision_function(self, groups: Any, shared: Any = None) -> list[Array]:
        """Return the scores of each group's candidates. They are costs, so the lowest wins."""
        _, scores, offsets = self._predictions(groups, shared)
        return split_spans(scores[:, 0], offsets)

    def predict_proba(self, groups: Any, shared: Any = None) -> list[Array]:
        """Return an array of the candidates' probabilities for each group.

        They are calibrated only with ``mode="mc"`` and logistic loss.
        """
        _, scores, offsets = self._predictions(groups, shared)
        return split_spans(candidate_probabilities(scores[:, 0], offsets), offsets)

    def explain(self, group: Any, shared: Any = None) -> list[Explanation]:
        """Return a list of (feature name, contribution to the score) for each candidate."""
        return self.pipeline_.explain([group], None if shared is None else [shared], None, {})
