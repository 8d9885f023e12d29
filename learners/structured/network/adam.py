"""Adam (Kingma and Ba, 2015) with decoupled weight decay, for dense arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from features.kernels import Array, kernel

_MEAN_PACE, _SQUARE_PACE, _EPSILON = np.float32(0.1), np.float32(0.01), np.float32(1e-8)


class Adam:
    """Moves the ``arrays`` in place. Those of one row are biases, and do not decay."""

    def __init__(self, arrays: Iterable[Array], decay: float) -> None:
        self._states = [
            (it.ravel(), np.zeros((2, it.size), np.float32), decay * (it.size > it.shape[-1]))
            for it in arrays
        ]

    def step(self, gradients: Iterable[Array], rate: float) -> None:
        for (weights, moments, decay), gradient in zip(self._states, gradients, strict=True):
            kept = np.float32(1 - rate * decay)
            _step(weights, gradient.ravel(), moments, np.float32(rate), kept)


@kernel
def _step(
    weights: Array, gradients: Array, moments: Array, rate: np.float32, kept: np.float32
) -> None:
    means, squares = moments[0], moments[1]
    for at in range(len(weights)):
        means[at] += _MEAN_PACE * (gradients[at] - means[at])
        squares[at] += _SQUARE_PACE * (gradients[at] * gradients[at] - squares[at])
        weights[at] = kept * weights[at] - rate * means[at] / math.sqrt(squares[at] + _EPSILON)
