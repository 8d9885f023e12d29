"""A listwise ranker: AdaGrad on ``-log E[exp(-sharpness * cost)]`` under the model's softmax.

The gradient is that of the cross-entropy between the softmax and the same softmax reweighted by
``exp(-sharpness * cost)``, so every candidate of a group takes part in each update.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import prefetch
from learners.structured.adagrad import adagrad_rate
from learners.structured.averaging import AveragedWeights, add_to_weight, finish_step
from learners.structured.ranking.candidates import (
    Candidates,
    GroupBuffers,
    add_to_parts,
    clear_parts,
    first_dense_slot,
    part_features,
    score_group,
)
from learners.structured.ranking.ranker import Ranker
from learners.structured.softmax import NEGLIGIBLE, softmax

_PENDING, _SQUARES = 0, 1
#: A part with less of the gradient than this is left alone. Most are, which halves the time.
SMALLEST_GRADIENT = 1e-4


class _ListwiseRates(NamedTuple):
    step: float
    sharpness: float


@jit
def _apply_pending(weights: AveragedWeights, sums: Array, slot: int, rates: _ListwiseRates) -> None:
    descent = sums[slot, _PENDING]
    if descent != 0:
        sums[slot, _PENDING] = 0
        rate = adagrad_rate(sums[slot], _SQUARES, descent * descent, rates.step)
        add_to_weight(weights, slot, rate * descent)


@kernel
def _epoch(
    weights: AveragedWeights,
    sums: Array,
    candidates: Candidates,
    order: Array,
    rates: _ListwiseRates,
    buffers: GroupBuffers,
) -> None:
    parts, per_part, amounts = candidates.parts, buffers.per_part, buffers.amounts
    dense_slot = first_dense_slot(weights.current, candidates)
    mask = dense_slot - 1
    for group in order:
        start = candidates.group_offsets[group]
        size = score_group(weights.current, candidates, group, buffers)
        if size > 1:
            for at in range(size):
                amounts[at] = buffers.scores[at] - rates.sharpness * candidates.costs[start + at]
            softmax(amounts, size, NEGLIGIBLE)
            softmax(buffers.scores, size, NEGLIGIBLE)
            part_count = clear_parts(candidates, group, per_part)
            for at in range(size):
                amounts[at] -= buffers.scores[at]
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


class Listwise(Ranker):
    """Learns ``size`` weights, with ``step`` as AdaGrad's rate.

    ``sharpness`` is how strongly costs reweight the softmax. ``damping`` starts each sum of squared
    gradients, so that a faint first one moves little.

    >>> ranker = Listwise(2)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> int(ranker.weights.averaged().argmax())
    1
    """

    def __init__(
        self, size: int, step: float = 0.1, sharpness: float = 15.0, damping: float = 0.1
    ) -> None:
        super().__init__(size)
        self._sums = np.zeros((size, 2), np.float32)
        self._sums[:, _SQUARES] = damping
        self._rates = _ListwiseRates(float(step), float(sharpness))

    def _bind(self, candidates: Candidates, order: Array, state: Any) -> Callable[[], object]:
        buffers = GroupBuffers.fitting(candidates)
        return _epoch.bind(self.weights, self._sums, candidates, order, self._rates, buffers)
