"""This module decides which labels a multilabel model predicts, given their scores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.training.passes import HeldOut

#: Log odds of 0 give the fewest errors, but a lower threshold often gives a better F1.
_THRESHOLDS = np.linspace(0, -3, 13)
#: Another rule needs this many held-out labels, and must raise F1 by this much.
_FEWEST_LABELS, _WORTH_A_CHANGE = 100, 0.005


class Threshold(NamedTuple):
    """A `Threshold` chooses the labels that score above ``score``.

    >>> Threshold(-1, is_never_empty=True).chosen(np.array([[-0.5, 2], [-3, -2]])).tolist()
    [[True, True], [False, True]]
    """

    score: float = 0.0
    is_never_empty: bool = False  # Whether the best label is chosen, however low its score.

    def chosen(self, scores: Array) -> Array:
        is_chosen = scores > self.score
        if self.is_never_empty:
            is_chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return is_chosen

    @classmethod
    def best_for(cls, held_out: HeldOut) -> Threshold:
        """Return the threshold that has the best micro-averaged F1 on held-out examples."""
        truth, weights = held_out.targets > 0, held_out.importances

        def f1(threshold: Threshold) -> float:
            is_chosen = threshold.chosen(held_out.scores)
            hits, sizes = (is_chosen & truth).sum(axis=1), is_chosen.sum(axis=1) + truth.sum(axis=1)
            return 2 * (weights @ hits) / (weights @ sizes)

        if truth.sum() < _FEWEST_LABELS:
            return cls()
        best = max(
            (cls(float(score), bool(truth.any(axis=1).all())) for score in _THRESHOLDS), key=f1
        )
        return best if f1(best) > f1(cls()) + _WORTH_A_CHANGE else cls()
