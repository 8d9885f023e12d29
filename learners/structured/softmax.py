"""Scores as probabilities, for the CRF and the listwise ranker."""

from __future__ import annotations

import math

import numpy as np

from features.kernels import Array, jit

_NEGLIGIBLE = -20.0  # As a log probability.


@jit
def softmax(scores: Array, count: int) -> float:
    """Turn scores into probabilities, and return the log of the sum of their exponentials."""
    if count == 1:
        only, scores[0] = scores[0], 1
        return only
    highest, mass = -np.inf, 0.0
    for at in range(count):
        highest = max(highest, scores[at])
    for at in range(count):
        gap = scores[at] - highest
        scores[at] = math.exp(gap) if gap > _NEGLIGIBLE else 0.0
        mass += scores[at]
    for at in range(count):
        scores[at] /= mass
    return highest + math.log(mass)
