"""This module gives each loss's value, slope and importance-aware step.

The steps are those of Karampatziakis and Langford. Predictions and labels are vectors, with a lane
for each class. The arithmetic is float32 on purpose: so is VW's, and where its terms cancel, the
rounding is part of the answer.
"""

from __future__ import annotations

import math
from typing import Any

from features.kernels import jit
from features.kernels.lanes import Vector, broadcast, lane_bits, where
from learners.linear.vector_math import double, exp, expm1, log, log1p, single

#: The losses and the links are in the order of `options.table.LOSSES` and `options.table.LINKS`.
SQUARED, CLASSIC, HINGE, QUANTILE, LOGISTIC, POISSON, EXPECTILE = range(7)
IDENTITY_LINK, LOGISTIC_LINK, GLF1_LINK, POISSON_LINK = range(4)

Float = Any  # np.float32
_TINY = 1e-6
_LOSSLESS_MARGIN = 24 * math.log(2)  # From here, 1 + exp(-margin) rounds to 1.
_POISSON_LIMIT = 44


@jit
def _exp(power: Vector) -> Vector:
    return single(exp(power))


@jit
def _limit(prediction: Vector) -> Vector:
    return min(max(prediction, -_POISSON_LIMIT), _POISSON_LIMIT)


@jit
def _sign(label: Vector) -> Vector:
    return where(label > 0, label * 0 + 1, -1)


@jit
def _share(label: Vector, sign: Vector) -> Vector:
    """Return the fraction of a soft logistic label that belongs to the class ``sign``, 1 or -1.

    For example, the label 0.5 is three quarters class 1 and one quarter class -1.
    """
    return (1 + sign * label) * 0.5


@jit
def _any_mixed(label: Vector) -> bool:
    return lane_bits(abs(label) != 1) != 0


@jit
def _expectile_share(tau: Float, error: Vector) -> Vector:
    return where(error < 0, broadcast(tau, error), 1 - broadcast(tau, error))


@jit
def _logistic_loss(prediction: Vector, label: Vector, sign: Vector) -> Vector:
    return _share(label, sign) * single(log(1 + _exp(-sign * prediction)))


@jit
def loss_value(loss: int, tau: Float, prediction: Vector, label: Vector) -> Vector:
    error = label - prediction
    if loss == LOGISTIC:
        total = _logistic_loss(prediction, label, _sign(label))
        if _any_mixed(label):
            total += _logistic_loss(prediction, label, -_sign(label))
        return total
    if loss == HINGE:
        return max(1 - label * prediction, 0)
    if loss == QUANTILE:
        return where(error > 0, tau * error, (tau - 1) * error)
    if loss == POISSON:
        log_label, limited = single(log(label + _TINY)), _limit(prediction)
        return 2 * (label * (log_label - limited) - (label - _exp(limited)))
    if loss == EXPECTILE:
        return error * error * _expectile_share(tau, error)
    return error * error


@jit
def has_loss(loss: int, tau: Float, prediction: Vector, label: Vector) -> Vector:
    """Return a mask of the lanes where `loss_value` is above zero.

    For logistic loss with the labels -1 and 1, this is quicker than computing the loss.
    """
    if loss == LOGISTIC and not _any_mixed(label):
        return label * prediction < _LOSSLESS_MARGIN
    return loss_value(loss, tau, prediction, label) > 0


@jit
def _logistic_slope(prediction: Vector, label: Vector, sign: Vector) -> Vector:
    return _share(label, sign) * -sign / (1 + _exp(sign * prediction))


@jit
def loss_slope(loss: int, tau: Float, prediction: Vector, label: Vector) -> Vector:
    """Return the derivative of the loss with respect to the prediction."""
    if loss == LOGISTIC:
        total = _logistic_slope(prediction, label, _sign(label))
        if _any_mixed(label):
            total += _logistic_slope(prediction, label, -_sign(label))
        return total
    if loss == HINGE:
        return where(label * prediction < 1, -label, 0)
    if loss == QUANTILE:
        zero = prediction * 0
        return where(label > prediction, zero - tau, where(label < prediction, zero + 1 - tau, 0))
    if loss == POISSON:
        return _exp(_limit(prediction)) - label
    if loss == EXPECTILE:
        return 2 * (prediction - label) * _expectile_share(tau, label - prediction)
    return 2 * (prediction - label)


@jit
def loss_curvature(loss: int, tau: Float, prediction: Vector, label: Vector) -> Vector:
    """Return the second derivative of the loss with respect to the prediction."""
    if loss == LOGISTIC:
        chance = 1 / (1 + _exp(_sign(label) * prediction))
        return chance * (1 - chance)
    if loss == POISSON:
        return _exp(_limit(prediction))
    if loss == EXPECTILE:
        return 2 * _expectile_share(tau, label - prediction)
    return broadcast(0 if loss in (HINGE, QUANTILE) else 2, prediction)


@jit
def _lambert_gap(z: Vector) -> Vector:
    """Return LambertW(exp(z)) - z, approximated as in VW by one step of Fritsch's method."""
    guess = residual = 0.86 * z + 0.01
    if lane_bits(z >= 1):
        residual = z - log(guess) - guess
    if lane_bits(z < 1):
        guess = where(z < 1, exp(0.8 * z - 0.65), guess)
        residual = where(z < 1, 0.2 * z + 0.65 - guess, residual)
    scale = 2 * (1 + guess) * (1 + guess + residual * (2 / 3))
    correction = residual * (scale - residual) / ((1 + guess) * (scale - 2 * residual))
    return single(guess * (1 + correction) - z)


@jit
def _logistic_step(
    prediction: Vector, label: Vector, sign: Vector, rate: Vector, sensitivity: Vector
) -> Vector:
    odds = _exp(sign * prediction)
    gap = _lambert_gap(double(rate * sensitivity + sign * prediction + odds))
    step = where(
        rate * sensitivity < _TINY,
        sign * rate / (1 + odds),
        -(sign * gap + prediction) / sensitivity,
    )
    return _share(label, sign) * step


@jit
def _poisson_step(prediction: Vector, label: Vector, rate: Vector, sensitivity: Vector) -> Vector:
    expected, growth = _exp(prediction), label * rate * sensitivity
    excess = where(
        label > 0, expected * single(expm1(growth)) / label, expected * rate * sensitivity
    )
    step = label * rate - single(log1p(excess)) / sensitivity
    return where(growth > _POISSON_LIMIT, (single(log(label)) - prediction) / sensitivity, step)


@jit
def invariant_step(
    loss: int, tau: Float, prediction: Vector, label: Vector, rate: Vector, sensitivity: Vector
) -> Vector:
    """Return the size of VW's importance-invariant update, which never overshoots the label.

    It is the sum of infinitely many small gradient steps whose rates add up to ``rate``.
    ``sensitivity`` is how far the prediction moves for a step of 1.
    """
    error = label - prediction
    if loss == LOGISTIC:
        total = _logistic_step(prediction, label, _sign(label), rate, sensitivity)
        if _any_mixed(label):
            total += _logistic_step(prediction, label, -_sign(label), rate, sensitivity)
        return total
    if loss == HINGE:
        return label * min(rate, (1 - label * prediction) / sensitivity)
    if loss == QUANTILE:
        up, down = min(tau * rate, error / sensitivity), max((tau - 1) * rate, error / sensitivity)
        return where(error > 0, up, down)
    if loss == POISSON:
        return _poisson_step(_limit(prediction), label, rate, sensitivity)
    if loss == EXPECTILE:
        rate *= _expectile_share(tau, error)
    plain = 2 * error * rate
    if loss == CLASSIC:
        return plain
    return where(
        rate * sensitivity < _TINY, plain, error * (1 - _exp(-2 * rate * sensitivity)) / sensitivity
    )


@jit
def apply_link(link: int, score: Vector) -> Vector:
    if link == IDENTITY_LINK:
        return score
    if link == POISSON_LINK:
        return _exp(score)
    chance = 1 / (1 + _exp(-score))
    return chance if link == LOGISTIC_LINK else 2 * chance - 1
