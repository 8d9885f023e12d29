"""The baseline of every regression: the one score with the least loss."""

from __future__ import annotations

import math

import numpy as np

from features.kernels import Array, kernel
from features.kernels.lanes import broadcast, load, store
from learners.linear.elementary import double
from learners.linear.losses import loss_value
from learners.linear.settings import LOSSES, Settings
from learners.linear.state import ONE_LANE

_MOST_STEPS = 20


def best_constant(settings: Settings, labels: Array, weights: Array) -> float:
    """The one score with the least loss on these labels."""
    mean = float(labels @ weights / weights.sum())
    if settings.loss == "quantile":
        order = np.argsort(labels)
        shares = np.cumsum(weights[order]) / weights.sum()
        return float(labels[order][np.searchsorted(shares[:-1], settings.quantile_tau, "right")])
    if settings.loss == "expectile":  # Newton's method, which ends in a few steps.
        for _ in range(_MOST_STEPS):
            shares = weights * np.where(labels < mean, settings.tau, 1 - settings.tau)
            mean = float(labels @ shares / shares.sum())
    if settings.loss == "hinge":
        return 1 if mean > 0 else -1
    if settings.loss == "logistic":  # As in VW, one class alone gives its label.
        return math.log((1 + mean) / (1 - mean)) if abs(mean) < 1 else mean
    return math.log(max(mean, 1e-30)) if settings.loss == "poisson" else mean


@kernel
def _fill_losses(loss: int, tau: float, score: float, labels: Array, losses: Array) -> None:
    for at in range(len(labels)):
        label = load(labels, at, ONE_LANE)
        store(losses, at, double(loss_value(loss, tau, broadcast(score, label), label)))


def losses_at(settings: Settings, score: float, labels: Array) -> Array:
    losses, loss = np.empty(len(labels)), LOSSES.index(settings.loss)
    _fill_losses(loss, float(settings.tau), float(score), labels.astype("f4"), losses)
    return losses
