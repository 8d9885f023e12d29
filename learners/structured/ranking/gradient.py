"""This module has the rankers that follow the gradient of a loss, with AdaGrad.

The gradient is a weighted sum of the feature vectors of a group's candidates. `Listwise` and `Pro`
differ in how they find that sum's coefficients, which the code calls *amounts*.

`Listwise` minimises ``-log E[exp(-sharpness * cost)]`` under the model's softmax. The gradient is
that of the cross-entropy between the softmax and the same softmax reweighted by
``exp(-sharpness * cost)``, so every candidate of a group takes part in each update.

`Pro` is pairwise ranking optimisation (Hopkins and May, 2011), which is logistic regression on
sampled pairs.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import prefetch
from learners.logistic import NEGLIGIBLE, softmax
from learners.structured.ranking.ranker import (
    Candidates,
    GroupBuffers,
    Ranker,
    add_to_parts,
    clear_parts,
    first_dense_slot,
    part_features,
    score_group,
)
from learners.structured.weights import AveragedWeights, adagrad_rate, add_to_weight, finish_step

_PENDING, _SQUARES = 0, 1
SPARSE, DENSE = 0, 1
#: A part with less of the gradient than this is left alone. Most are, which halves the time.
SMALLEST_GRADIENT = 1e-4


class GradientRanker(Ranker):
    """A `GradientRanker` learns ``size`` weights by AdaGrad.

    The rate is ``step``, or ``dense_step`` for dense features. Each sum of squared gradients starts
    at ``damping``, so that a small first gradient moves its weight only a little.

    >>> GradientRanker(2, step=0.5, dense_step=None, damping=1.0).steps.tolist()
    [0.5, 0.5]
    """

    def __init__(self, size: int, step: float, dense_step: float | None, damping: float) -> None:
        super().__init__(size)
        #: The rates, indexed by `SPARSE` and `DENSE`. They may be changed in place between epochs.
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
    """Take an AdaGrad step along a weighted sum of the feature vectors of a group's candidates.

    ``buffers.amounts`` has each candidate's coefficient in that sum.
    """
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


@kernel
def _listwise_epoch(
    weights: AveragedWeights,
    sums: Array,
    candidates: Candidates,
    order: Array,
    steps: Array,
    sharpness: float,
    buffers: GroupBuffers,
) -> None:
    amounts = buffers.amounts
    for group in order:
        start = candidates.group_offsets[group]
        size = score_group(weights.current, candidates, group, buffers)
        if size > 1:
            for at in range(size):
                amounts[at] = buffers.scores[at] - sharpness * candidates.costs[start + at]
            softmax(amounts, size, NEGLIGIBLE)
            softmax(buffers.scores, size, NEGLIGIBLE)
            for at in range(size):
                amounts[at] -= buffers.scores[at]
            descend(weights, sums, candidates, group, steps, buffers)
        finish_step(weights)


class Listwise(GradientRanker):
    """`Listwise` trains a softmax over each group's candidates to favour those of low cost.

    A higher ``sharpness`` puts more of the aim on the very cheapest candidate. ``size``, ``step``,
    ``damping`` and ``dense_step`` are as for `GradientRanker`.

    >>> ranker = Listwise(2)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> int(ranker.weights.averaged().argmax())
    1
    """

    def __init__(
        self,
        size: int,
        step: float = 0.1,
        sharpness: float = 15.0,
        damping: float = 0.1,
        dense_step: float | None = None,
    ) -> None:
        super().__init__(size, step, dense_step, damping)
        self.sharpness = float(sharpness)

    def _bind(self, candidates: Candidates, order: Array, state: object) -> Callable[[], object]:
        rest = self.steps, self.sharpness, GroupBuffers.fitting(candidates)
        return _listwise_epoch.bind(self.weights, self._sums, candidates, order, *rest)


#: As in the paper, a group draws `DRAWS` pairs, and keeps the `KEPT` whose costs differ most.
#: The costs must differ by more than `LEAST_GAP`.
DRAWS, LEAST_GAP, KEPT = 5000, 0.05, 50
_POOL = 1 << 16


@kernel
def _keep_widest(
    candidates: Candidates, draws: Array, firsts: Array, gaps: Array, pairs: Array
) -> None:
    """Sample pairs of candidates in each group, and keep in ``pairs`` those most unequal in cost.

    ``draws`` holds pairs of random 32-bit numbers. Each group starts at ``draws[firsts[group]]``.
    """
    for group in range(len(pairs)):
        start = candidates.group_offsets[group]
        size, kept = candidates.group_offsets[group + 1] - start, pairs[group]
        for place in range(KEPT):
            gaps[place] = LEAST_GAP
        for draw in range(firsts[group], firsts[group] + DRAWS):
            one, other = draws[draw, 0] * size >> 32, draws[draw, 1] * size >> 32
            gap = candidates.costs[start + other] - candidates.costs[start + one]
            if abs(gap) <= gaps[KEPT - 1]:
                continue
            place = KEPT - 1
            while place > 0 and gaps[place - 1] < abs(gap):
                gaps[place] = gaps[place - 1]
                kept[place, 0], kept[place, 1] = kept[place - 1, 0], kept[place - 1, 1]
                place -= 1
            gaps[place] = abs(gap)
            kept[place, 0], kept[place, 1] = (one, other) if gap > 0 else (other, one)


def sample_pairs(candidates: Candidates, random: np.random.Generator) -> Array:
    """Sample (better, worse) pairs of candidates for PRO, in the shape (groups, `KEPT`, 2).

    The entries are indices within the group. A group with too few pairs is padded with (0, 0).
    """
    draws = random.integers(1 << 32, size=(_POOL + DRAWS, 2))
    firsts = random.integers(_POOL, size=candidates.group_count)
    pairs = np.zeros((candidates.group_count, KEPT, 2), np.int32)
    _keep_widest(candidates, draws, firsts, np.empty(KEPT, np.float32), pairs)
    return pairs


@kernel
def _pairwise_epoch(
    weights: AveragedWeights,
    sums: Array,
    candidates: Candidates,
    pairs: Array,
    order: Array,
    steps: Array,
    buffers: GroupBuffers,
) -> None:
    scores, amounts = buffers.scores, buffers.amounts
    for group in order:
        for at in range(score_group(weights.current, candidates, group, buffers)):
            amounts[at] = 0
        for pair in range(KEPT):
            better, worse = pairs[group, pair, 0], pairs[group, pair, 1]
            if better != worse:
                doubt = 1 / (KEPT * (1 + math.exp(min(scores[better] - scores[worse], 50.0))))
                amounts[better] += doubt
                amounts[worse] -= doubt
        descend(weights, sums, candidates, group, steps, buffers)
        finish_step(weights)


class Pro(GradientRanker):
    """`Pro` does pairwise ranking optimisation: logistic regression on pairs of candidates.

    ``seed`` sets the sample of pairs, which is the same in all epochs. ``size``, ``step``,
    ``damping`` and ``dense_step`` are as for `GradientRanker`.

    >>> ranker = Pro(2)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> int(ranker.weights.averaged().argmax())
    1
    """

    def __init__(
        self,
        size: int,
        step: float = 0.1,
        damping: float = 1.0,
        dense_step: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(size, step, dense_step, damping)
        self._random = np.random.default_rng(seed)

    def _bind(self, candidates: Candidates, order: Array, state: object) -> Callable[[], object]:
        pairs, buffers = sample_pairs(candidates, self._random), GroupBuffers.fitting(candidates)
        return _pairwise_epoch.bind(
            self.weights, self._sums, candidates, pairs, order, self.steps, buffers
        )
