"""A listwise ranker: AdaGrad on ``-log E[exp(-sharpness * cost)]`` under the model's softmax.

The gradient is that of the cross-entropy between the softmax and the same softmax reweighted by
``exp(-sharpness * cost)``, so every candidate of a group takes part in each update.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import prefetch
from learners.structured.averaging import AveragedWeights, add_to_weight, finish_step
from learners.structured.ranking.candidates import (
    Candidates,
    Scratch,
    add_to_parts,
    checked_order,
    clear_parts,
    first_dense_slot,
    part_features,
    score_group,
)
from learners.structured.softmax import NEGLIGIBLE, softmax

_PENDING, _SQUARES = 0, 1
#: A part with less of the gradient than this is left alone. Most are, which halves the time.
SMALLEST_GRADIENT = 1e-4


class _Rates(NamedTuple):
    step: float
    sharpness: float
    damping: float


@jit
def _apply_pending(weights: AveragedWeights, sums: Array, slot: int, rates: _Rates) -> None:
    descent = sums[slot, _PENDING]
    if descent != 0:
        sums[slot, _PENDING] = 0
        sums[slot, _SQUARES] += descent * descent
        rate = rates.step / math.sqrt(sums[slot, _SQUARES] + rates.damping)
        add_to_weight(weights, slot, rate * descent)


@kernel
def _epoch(
    weights: AveragedWeights,
    sums: Array,
    candidates: Candidates,
    order: Array,
    rates: _Rates,
    scratch: Scratch,
) -> None:
    parts, per_part, amounts = candidates.parts, scratch.per_part, scratch.amounts
    dense_slot = first_dense_slot(weights.current, candidates)
    mask = dense_slot - 1
    for group in order:
        start = candidates.group_offsets[group]
        size = score_group(weights.current, candidates, group, scratch)
        if size > 1:
            for at in range(size):
                amounts[at] = scratch.scores[at] - rates.sharpness * candidates.costs[start + at]
            softmax(amounts, size, NEGLIGIBLE)
            softmax(scratch.scores, size, NEGLIGIBLE)
            part_count = clear_parts(candidates, group, per_part)
            for at in range(size):
                amounts[at] -= scratch.scores[at]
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
                    _apply_pending(weights, sums, parts.hashes[at] & mask, rates)
            for feature in range(len(candidates.dense)):
                descent = 0.0
                for at in range(size):
                    descent += amounts[at] * candidates.dense[feature, start + at]
                sums[dense_slot + feature, _PENDING] = descent
                _apply_pending(weights, sums, dense_slot + feature, rates)
        finish_step(weights)


class Listwise:
    """``damping`` starts each sum of squared gradients, so that a faint first one moves little."""

    def __init__(
        self, size: int, step: float = 0.1, sharpness: float = 15.0, damping: float = 0.1
    ) -> None:
        self.weights = AveragedWeights.zeros(size)
        self._sums = np.zeros((size, 2), np.float32)
        self._rates = _Rates(float(step), float(sharpness), float(damping))

    def learn(self, candidates: Candidates, order: Any = None) -> None:
        order = checked_order(self.weights.current, candidates, order)
        scratch = Scratch.fitting(candidates)
        _epoch(self.weights, self._sums, candidates, order, self._rates, scratch)
