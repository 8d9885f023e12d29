"""The one perceptron update, averaged lazily. Ranking, tagging and parsing all go through it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit

_BLOCK = 1 << 15  # Averaged at a time, so that the float64 intermediates stay in the cache.


class AveragedWeights(NamedTuple):
    """Weights and what is needed to average them over all steps, at no cost per untouched weight.

    An update at step ``s`` of ``n`` is present for ``n - s`` of them, so the mean is
    ``current - sum(s * update) / n``. Averaging leaves the state alone: training can go on.
    """

    current: Array  # float32
    stamped: Array  # float64, the sum of step * update for each weight
    steps: Array  # int64, one element

    @classmethod
    def zeros(cls, size: int) -> AveragedWeights:
        return cls(np.zeros(size, np.float32), np.zeros(size, np.float64), np.zeros(1, np.int64))

    def averaged(self) -> Array:
        """The mean of the weights after each finished step."""
        mean, steps = np.empty_like(self.current), max(1, self.steps[0])
        for start in range(0, len(mean), _BLOCK):
            block = slice(start, start + _BLOCK)
            mean[block] = self.current[block] - self.stamped[block] / steps
        return mean

    def restarted(self) -> AveragedWeights:
        """Weights that go on from the mean so far, which later steps are not averaged with."""
        return self.zeros(len(self.current))._replace(current=self.averaged())


@jit
def add_to_weight(weights: AveragedWeights, slot: Any, amount: Any) -> None:
    weights.current[slot] += amount
    weights.stamped[slot] += weights.steps[0] * np.float64(amount)


@jit
def finish_step(weights: AveragedWeights) -> None:
    """Call after each example, whether or not it changed a weight."""
    weights.steps[0] += 1
