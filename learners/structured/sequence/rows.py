"""Where weights lie. A hash names one slot, or the row of slots that starts there."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, lane_count, load, prefetch, store
from learners.structured.averaging import AveragedWeights, add_to_weight
from learners.structured.sequence.lattice import ROW_STEP

ROW_PART = Lanes(np.float32, ROW_STEP)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def table_size(bits: int, width: int) -> int:
    """Rows may start at any of ``2 ** bits`` slots, so the last needs room after them."""
    return (1 << bits) + width


@jit
def slot_of(weights: Array, width: int, hashed: Any) -> Any:
    """The hash is scrambled first, so callers may combine hashes as cheaply as they like."""
    scrambled = np.uint64(hashed) * _GOLDEN_RATIO >> np.uint64(32)
    return np.int64(scrambled * np.uint64(len(weights) - width) >> np.uint64(32))


@jit
def prefetch_row(weights: Array, width: int, slot: int) -> None:
    for at in range(0, width + 1, ROW_STEP):
        prefetch(weights, slot + at)


@jit
def sum_rows(weights: Array, width: int, slots: Array, sums: Array, zeros: Vector) -> None:
    """Add up the rows that start at the slots, a vector like ``zeros`` at a time."""
    for column in range(0, width, lane_count(zeros)):
        total = zeros
        for at in range(len(slots)):
            total = total + load(weights, slots[at] + column, zeros)
        store(sums, column, total)


@jit
def prefer(weights: AveragedWeights, slots: Array, good: int, bad: int) -> None:
    """The perceptron's step for a greedy search, whose actions are the columns of the rows."""
    for slot in slots:
        add_to_weight(weights, slot + good, 1.0)
        add_to_weight(weights, slot + bad, -1.0)
