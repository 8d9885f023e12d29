"""This module has the weight tables and the updates that ranking, tagging and parsing share.

A hash names one slot of a table, or the row of slots that starts there. The updates are the
perceptron's, which is averaged lazily, and AdaGrad (Duchi et al., 2011) on plain arrays.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, lane_count, load, prefetch, store

#: A context's weights lie side by side, and are summed in vectors of this many.
ROW_STEP = 16
ROW_PART = Lanes(np.float32, ROW_STEP)
_LARGEST_HALF = float(np.finfo(np.float16).max)
_GOLDEN_RATIO, _SCRAMBLE = np.uint64(0x9E3779B97F4A7C15), np.uint32(0x9E3779B1)


def table_size(bits: int, width: int) -> int:
    """Return a weight table's length, if each of ``2 ** bits`` slots starts ``width`` weights.

    These runs of weights overlap, so the table needs only ``width`` extra weights at its end.
    """
    return (1 << bits) + width


def bits_for(positions: int, most: int, spare: int = 5) -> int:
    """Return how many hash bits a weight table needs for training data of ``positions`` tokens.

    The aim is at least ``2 ** spare`` slots for each token, but the result never exceeds ``most``.
    """
    return min(most, max(9, positions.bit_length()) + spare)


def slots_of(hashes: Array, size: int) -> Array:
    """Return each hash's slot in a table whose size is a power of two."""
    return hashes * _SCRAMBLE >> np.uint32(33 - size.bit_length())


@jit
def slot_in(table: Array, hashed: np.uint32) -> Any:
    """Return the slot of one hash in a table, as `slots_of` does."""
    return np.int64(np.uint32(hashed * _SCRAMBLE)) * len(table) >> 32


def rounded(weights: Array) -> Array:
    """Return the weights as float16, which is precise enough to predict with."""
    return weights.clip(-_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)


def narrowed(weights: Array) -> Array:
    """Return the weights as float16 if that changes no value, and otherwise unchanged."""
    with np.errstate(over="ignore"):
        halves = weights.astype(np.float16)
    return halves if np.array_equal(halves, weights) else weights


def checked_weights(weights: Array, width: int) -> Array:
    """Return a model file's weights as float32, if they are finite and outnumber ``width``."""
    is_table = (
        weights.dtype in (np.float16, np.float32) and weights.ndim == 1 and len(weights) > width
    )
    weights = weights.astype(np.float32)  # A copy gets huge pages, which a file's bytes do not.
    if not (is_table and np.isfinite([weights.min(), weights.max()]).all()):
        raise InputError("the model's weights are malformed")
    return weights


@jit
def slot_of(weights: Array, width: int, hashed: np.uint32) -> Any:
    """Return the index in ``weights`` at which a hash's row of ``width`` weights starts.

    The hash is scrambled first, so a weak hash will do.
    """
    scrambled = np.uint64(hashed) * _GOLDEN_RATIO >> np.uint64(32)
    return np.int64(scrambled * np.uint64(len(weights) - width) >> np.uint64(32))


@jit
def prefetch_row(weights: Array, width: int, slot: int) -> None:
    for at in range(0, width + 1, ROW_STEP):
        prefetch(weights, slot + at)


@jit
def sum_rows(
    weights: Array, width: int, slots: Array, values: Array, sums: Array, zeros: Vector
) -> None:
    """Set ``sums`` to the sum of the rows ``weights[slot : slot + width]`` over all ``slots``.

    Each row is multiplied by its entry in ``values``, unless that is empty.
    ``zeros`` is a SIMD vector of zeros, whose size says how many columns are added at a time.
    """
    for column in range(0, width, lane_count(zeros)):
        total = zeros
        for at in range(len(slots)):
            row = load(weights, slots[at] + column, zeros)
            total = total + (row * values[at] if len(values) else row)
        store(sums, column, total)


@jit
def adagrad_rate(squares: Array, slot: int, square: float, rate: float) -> float:
    """Add the squared gradient ``square`` to ``squares[slot]``, and return AdaGrad's new rate.

    The sums must start above zero. Their initial value damps the first steps.
    """
    squares[slot] += square
    return rate / math.sqrt(squares[slot])


_BLOCK = 1 << 15  # Weights are averaged in blocks, so that float64 intermediates stay in cache.


class AveragedWeights(NamedTuple):
    """`AveragedWeights` holds weights, and what is needed to average them over all training steps.

    An update at step ``s`` of ``n`` stays in the weights for ``n - s`` steps, so the mean is
    ``current - sum(s * update) / n``. Weights that a step leaves alone therefore cost no time.
    """

    current: Array  # float32
    stamped: Array  # float64, the sum of step * update for each weight
    steps: Array  # int64, one element

    @classmethod
    def zeros(cls, size: int) -> AveragedWeights:
        return cls(np.zeros(size, np.float32), np.zeros(size, np.float64), np.zeros(1, np.int64))

    def averaged(self) -> Array:
        """Return the weights averaged over all the steps that have finished so far."""
        mean, steps = np.empty_like(self.current), max(1, self.steps[0])
        for start in range(0, len(mean), _BLOCK):
            block = slice(start, start + _BLOCK)
            mean[block] = self.current[block] - self.stamped[block] / steps
        return mean

    def restarted(self) -> AveragedWeights:
        """Return new weights that start from the mean so far, and begin a new average."""
        return self.zeros(len(self.current))._replace(current=self.averaged())


@jit
def add_to_weight(weights: AveragedWeights, slot: int, amount: float) -> None:
    weights.current[slot] += amount
    weights.stamped[slot] += weights.steps[0] * np.float64(amount)


@jit
def finish_step(weights: AveragedWeights) -> None:
    """Count one training step for the average. Call this after every example, updated or not."""
    weights.steps[0] += 1
