"""Each loss: its value, its slope, and its importance-aware step (Karampatziakis and Langford).

The arithmetic is float32 on purpose. VW's is, and where its terms cancel, the rounding is part
of the answer.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from features.kernels import jit

SQUARED, CLASSIC, HINGE, QUANTILE, LOGISTIC, POISSON = range(6)  # As `settings.LOSSES`.
IDENTITY_LINK, LOGISTIC_LINK, GLF1_LINK, POISSON_LINK = range(4)  # As `settings.LINKS`.

Float = Any  # np.float32
ZERO, HALF, ONE, TWO = (np.float32(number) for number in (0, 0.5, 1, 2))
_TINY = np.float32(1e-6)
_LOSSLESS_MARGIN = np.float32(24 * math.log(2))  # From here, 1 + exp(-margin) rounds to 1.
_POISSON_LIMIT = np.float32(44)


@jit
def _exp(power: Float) -> Float:
    return np.float32(math.exp(power))


@jit
def _limit(prediction: Float) -> Float:
    return max(-_POISSON_LIMIT, min(prediction, _POISSON_LIMIT))


@jit
def _share(label: Float, sign: Float) -> Float:
    """A logistic label between -1 and 1 is a mixture of the two; this is the part of ``sign``."""
    return (ONE + sign * label) * HALF


@jit
def loss_value(loss: int, tau: Float, prediction: Float, label: Float) -> Float:
    error = label - prediction
    if loss == LOGISTIC:
        sign = ONE if label > 0 else -ONE
        total = _share(label, sign) * np.float32(math.log(ONE + _exp(-sign * prediction)))
        if label != sign:
            total += _share(label, -sign) * np.float32(math.log(ONE + _exp(sign * prediction)))
        return total
    if loss == HINGE:
        return max(ZERO, ONE - label * prediction)
    if loss == QUANTILE:
        return tau * error if error > 0 else (tau - ONE) * error
    if loss == POISSON:
        log_label = np.float32(math.log(label + _TINY))
        return TWO * (label * (log_label - _limit(prediction)) - (label - _exp(_limit(prediction))))
    return error * error


@jit
def has_loss(loss: int, tau: Float, prediction: Float, label: Float) -> bool:
    """Whether `loss_value` is above zero. The usual logistic case needs no logarithm for that."""
    if loss == LOGISTIC and abs(label) == 1:
        return label * prediction < _LOSSLESS_MARGIN
    return loss_value(loss, tau, prediction, label) > 0


@jit
def loss_slope(loss: int, tau: Float, prediction: Float, label: Float) -> Float:
    """The derivative by the prediction."""
    if loss == LOGISTIC:
        sign = ONE if label > 0 else -ONE
        total = _share(label, sign) * -sign / (ONE + _exp(sign * prediction))
        if label != sign:
            total += _share(label, -sign) * sign / (ONE + _exp(-sign * prediction))
        return total
    if loss == HINGE:
        return -label if label * prediction < 1 else ZERO
    if loss == QUANTILE:
        return ZERO if label == prediction else -tau if label > prediction else ONE - tau
    if loss == POISSON:
        return _exp(_limit(prediction)) - label
    return TWO * (prediction - label)


@jit
def _lambert_gap(z: float) -> Float:
    """LambertW(exp(z)) - z by one Fritsch iteration. VW stops there, so we do."""
    if z >= 1:
        guess = 0.86 * z + 0.01
        residual = z - math.log(guess) - guess
    else:
        guess = math.exp(0.8 * z - 0.65)
        residual = 0.2 * z + 0.65 - guess
    scale = 2 * (1 + guess) * (1 + guess + 2 * residual / 3)
    correction = residual / (1 + guess) * (scale - residual) / (scale - 2 * residual)
    return np.float32(guess * (1 + correction) - z)


@jit
def _logistic_step(prediction: Float, sign: Float, rate: Float, reach: Float) -> Float:
    odds = _exp(sign * prediction)
    if rate * reach < _TINY:
        return sign * rate / (ONE + odds)
    gap = _lambert_gap(np.float64(rate * reach + sign * prediction + odds))
    return -(sign * gap + prediction) / reach


@jit
def invariant_step(
    loss: int, tau: Float, prediction: Float, label: Float, rate: Float, reach: Float
) -> Float:
    """The sum of infinitely many small steps, which never overshoots the label.

    ``reach`` is how far the prediction moves for a step of 1.
    """
    error = label - prediction
    if loss == LOGISTIC:
        sign = ONE if label > 0 else -ONE
        total = _share(label, sign) * _logistic_step(prediction, sign, rate, reach)
        if label != sign:
            total += _share(label, -sign) * _logistic_step(prediction, -sign, rate, reach)
        return total
    if loss == HINGE:
        return label * min(rate, (ONE - label * prediction) / reach)
    if loss == QUANTILE:
        return (
            min(tau * rate, error / reach) if error > 0 else max((tau - ONE) * rate, error / reach)
        )
    if loss == POISSON:
        expected, growth = _exp(_limit(prediction)), label * rate * reach
        if growth > _POISSON_LIMIT:
            return (np.float32(math.log(label)) - _limit(prediction)) / reach
        if label > 0:
            excess = expected * np.float32(math.expm1(growth)) / label
            return label * rate - np.float32(math.log1p(excess)) / reach
        return -np.float32(math.log1p(expected * rate * reach)) / reach
    if loss == CLASSIC or rate * reach < _TINY:
        return TWO * error * rate
    return error * (ONE - _exp(-TWO * rate * reach)) / reach


@jit
def apply_link(link: int, score: Float) -> Float:
    if link == LOGISTIC_LINK:
        return ONE / (ONE + _exp(-score))
    if link == GLF1_LINK:
        return TWO / (ONE + _exp(-score)) - ONE
    return _exp(score) if link == POISSON_LINK else score
