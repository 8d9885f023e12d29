"""This module turns scores into probabilities, and fits small, dense logistic regressions.

A regression must have few enough features that a matrix of features by features can be inverted.
"""

from __future__ import annotations

import math

import numpy as np

from features.kernels import Array, jit
from learners.lbfgs import minimise

#: A log probability below this is not worth an exponential or an update.
NEGLIGIBLE = -20.0


@jit
def softmax(scores: Array, count: int, negligible: float) -> float:
    """Turn the first ``count`` scores into probabilities in place, and return their log-sum-exp.

    ``negligible`` is negative. A score of at most ``highest + negligible`` gets a probability of 0.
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


_TOLERANCE, _MOST_STEPS = 1e-9, 100


def sigmoid(scores: Array) -> Array:
    """Return the logistic function of the scores, without overflow or loss of tiny results."""
    return np.exp(-np.logaddexp(0, -scores))


def logistic_regression(
    table: Array, labels: Array, importance: Array, offset: Array, l2: float
) -> Array:
    """Fit a logistic regression, and return its weights.

    ``table`` has a row for each feature and a column for each example. Each example's ``offset`` is
    added to its log odds.

    >>> table, labels = np.ones((1, 4)), np.array([1, 1, 1, 0])
    >>> sigmoid(logistic_regression(table, labels, np.ones(4), np.zeros(4), 1e-9)).round(3)
    array([0.75])
    """

    def objective(weights: Array) -> tuple[float, Array]:
        log_odds = offset + weights @ table
        loss = importance @ (np.logaddexp(0, log_odds) - labels * log_odds)
        gradient = table @ (importance * (sigmoid(log_odds) - labels))
        return float(loss + l2 / 2 * weights @ weights), gradient + l2 * weights

    inverse = np.linalg.inv(table * importance @ table.T / 8 + l2 * np.eye(len(table)))
    return minimise(objective, np.zeros(len(table)), inverse.dot, _TOLERANCE, _MOST_STEPS)
