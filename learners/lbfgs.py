"""This module implements L-BFGS, which minimises a smooth convex function from its gradient."""

from __future__ import annotations

import collections
from collections.abc import Callable

import numpy as np

from features.kernels import Array

#: A preconditioner multiplies a vector by an estimate of the inverse of the Hessian.
Preconditioner = Callable[[Array], Array]

_ENOUGH_DECREASE = 1e-4
_MOST_HALVINGS = 40


class History:
    """A `History` holds the last ``size`` steps, and the change in the gradient over each step."""

    def __init__(self, size: int) -> None:
        self._pairs = collections.deque[tuple[Array, Array, float]](maxlen=size)

    def add(self, step: Array, change: Array) -> bool:
        """Record a step only if the function curved upwards along it. Return whether it did."""
        curvature = float(np.vdot(step, change))
        if curvature > 0:
            self._pairs.append((step, change, curvature))
        return curvature > 0

    def direction(self, gradient: Array, precondition: Preconditioner) -> Array:
        """Return an estimate of Newton's step, by the two-loop recursion."""
        direction, shares = -gradient, []
        for step, change, curvature in reversed(self._pairs):
            shares.append(float(np.vdot(step, direction)) / curvature)
            direction -= shares[-1] * change
        direction = precondition(direction)
        if self._pairs:
            _, change, curvature = self._pairs[-1]
            direction *= curvature / float(np.vdot(change, precondition(change)))
        for (step, change, curvature), share in zip(self._pairs, reversed(shares)):
            direction += (share - float(np.vdot(change, direction)) / curvature) * step
        return direction


def minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    precondition: Preconditioner,
    tolerance: float,
    most_steps: int,
    history_size: int = 10,
) -> Array:
    """Return the point at which ``objective``, which gives a value and a gradient, is lowest.

    ``precondition`` multiplies a vector by an estimate of the inverse Hessian. The search stops
    when the next step promises to lower the value by less than ``tolerance`` times the value.

    >>> def bowl(point):
    ...     return 1 + float((point - 3) @ (point - 3)), 2 * (point - 3)
    >>> minimise(bowl, np.zeros(2), np.copy, 1e-12, 20).round(6).tolist()
    [3.0, 3.0]
    """
    history, point = History(history_size), start
    value, gradient = objective(point)
    for _ in range(most_steps):
        step = history.direction(gradient, precondition)
        slope = float(np.vdot(gradient, step))
        if -slope <= tolerance * abs(value):
            break
        for _ in range(_MOST_HALVINGS):
            new_value, new_gradient = objective(point + step)
            # Near the end, rounding hides the decrease, but the slope still shows it.
            is_downhill = np.isfinite(new_value) and np.vdot(new_gradient, step) <= 0
            if is_downhill or new_value <= value + _ENOUGH_DECREASE * slope:
                break
            step, slope = step / 2, slope / 2
        else:
            break
        history.add(step, new_gradient - gradient)
        point, value, gradient = point + step, new_value, new_gradient
    return point
