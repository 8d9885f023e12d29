"""AdaGrad (Duchi et al., 2011) for weights in plain arrays."""

from __future__ import annotations

import math

from features.kernels import Array, jit


@jit
def adagrad_rate(squares: Array, slot: int, square: float, rate: float) -> float:
    """Add a squared gradient to a weight's sum of them, and return that weight's rate now.

    The sums must start above zero. What they start at damps the first steps.
    """
    squares[slot] += square
    return rate / math.sqrt(squares[slot])
