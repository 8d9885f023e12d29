"""Scores as probabilities, for every learner that needs them."""

from __future__ import annotations

import math

import numpy as np

from features.kernels import Array, jit

#: A log probability that is too small to be worth its exponential, or an update.
NEGLIGIBLE = -20.0


@jit
def softmax(scores: Array, count: int, negligible: float) -> float:
    """Turn scores into probabilities, and return the log of the sum of their exponentials.

    A score that lies ``-negligible`` or more below the highest gets a probability of 0.
    """
    if count == 1:
        only, scores[0] = scores[0], 1
        return only
    highest, mass = -np.inf, 0.0
    for at in range(count):
        highest = max(highest, scores[at])
    for at in range(count):
        gap = scores[at] - highest
        scores[at] = math.exp(gap) if gap > negligible else 0.0
        mass += scores[at]
    for at in range(count):
        scores[at] /= mass
    return highest + math.log(mass)
