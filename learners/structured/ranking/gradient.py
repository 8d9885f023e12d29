"""AdaGrad for rankers whose loss has a gradient: how much of each candidate to add."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import prefetch
from learners.structured.adagrad import adagrad_rate
from learners.structured.averaging import AveragedWeights, add_to_weight
from learners.structured.ranking.candidates import (
    Candidates,
    GroupBuffers,
    add_to_parts,
    clear_parts,
    first_dense_slot,
    part_features,
)
from learners.structured.ranking.ranker import Ranker

_PENDING, _SQUARES = 0, 1
SPARSE, DENSE = 0, 1
#: A part with less of the gradient than this is left alone. Most are, which halves the time.
SMALLEST_GRADIENT = 1e-4


class GradientRanker(Ranker):
    """Learns ``size`` weights, with ``step`` as AdaGrad's rate, or ``dense_step`` for dense ones.

    ``damping`` starts each sum of squared gradients, so that a faint first one moves little.

    >>> GradientRanker(2, step=0.5, dense_step=None, damping=1.0).steps.tolist()
    [0.5, 0.5]
    """

    def __init__(self, size: int, step: float, dense_step: float | None, damping: float) -> None:
        super().__init__(size)
        #: At `SPARSE` and `DENSE`. They may be changed in place between epochs.
        self.steps = np.array([step, step if dense_step is None else dense_step], np.float64)
        # For each weight: its gradient in the present group, and its sum of squared ones.
        self._sums = np.zeros((size, 2), np.float32)
        self._sums[:, _SQUARES] = damping


@jit
def _apply_pending(weights: AveragedWeights, sums: Array, slot: int, step: float) -> None:
    descent = sums[slot, _PENDING]
    if descent != 0:
        sums[slot, _PENDING] = 0
        rate = adagrad_rate(sums[slot], _SQUARES, descent * descent, step)
        add_to_weight(weights, slot, rate * descent)


@jit
def descend(
    weights: AveragedWeights,
    sums: Array,
    candidates: Candidates,
    group: int,
    steps: Array,
    buffers: GroupBuffers,
) -> None:
    """Move along the sum of a group's candidates, each times its entry in ``buffers.amounts``."""
    parts, per_part, amounts = candidates.parts, buffers.per_part, buffers.amounts
    start, end = candidates.group_offsets[group], candidates.group_offsets[group + 1]
    dense_slot = first_dense_slot(weights.current, candidates)
    mask = dense_slot - 1
    part_count = clear_parts(candidates, group, per_part)
    for at in range(end - start):
        add_to_parts(candidates, start + at, amounts[at], per_part)
    # A feature may be in several parts, and AdaGrad needs the square of its whole gradient.
    for part in range(part_count):
        if abs(per_part[part]) < SMALLEST_GRADIENT:
            per_part[part] = 0
        for at in part_features(candidates, group, part, per_part):
            slot = parts.hashes[at] & mask
            prefetch(weights.stamped, slot)
            sums[slot, _PENDING] += per_part[part] * parts.values[at]
    for part in range(part_count):
        for at in part_features(candidates, group, part, per_part):
            _apply_pending(weights, sums, parts.hashes[at] & mask, steps[SPARSE])
    for feature in range(len(candidates.dense)):
        descent = 0.0
        for at in range(end - start):
            descent += amounts[at] * candidates.dense[feature, start + at]
        sums[dense_slot + feature, _PENDING] = descent
        _apply_pending(weights, sums, dense_slot + feature, steps[DENSE])
