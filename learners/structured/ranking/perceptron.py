"""The averaged structured perceptron (Collins, 2002) over groups of candidates."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from features.kernels import Array, jit, kernel
from learners.structured.averaging import AveragedWeights, add_to_weight, finish_step
from learners.structured.ranking.candidates import (
    Candidates,
    GroupBuffers,
    add_to_parts,
    checked_order,
    clear_parts,
    first_dense_slot,
    part_features,
    score_group,
)
from learners.structured.ranking.ranker import Ranker


@jit
def subtract_parts(candidates: Candidates, group: int, good: int, bad: int, per_part: Array) -> int:
    """Count each part in one candidate less the other, and return the number of parts."""
    count = clear_parts(candidates, group, per_part)
    add_to_parts(candidates, good, np.float32(1), per_part)
    add_to_parts(candidates, bad, np.float32(-1), per_part)
    return count


@jit
def move_towards(
    weights: AveragedWeights,
    candidates: Candidates,
    group: int,
    good: int,
    bad: int,
    step: float,
    per_part: Array,
) -> None:
    """Add ``step * (features(good) - features(bad))`` to the weights."""
    parts, dense = candidates.parts, candidates.dense
    dense_slot = first_dense_slot(weights.current, candidates)
    for part in range(subtract_parts(candidates, group, good, bad, per_part)):
        for at in part_features(candidates, group, part, per_part):
            amount = step * per_part[part] * parts.values[at]
            add_to_weight(weights, parts.hashes[at] & (dense_slot - 1), amount)
    for feature in range(len(dense)):
        amount = step * (dense[feature, good] - dense[feature, bad])
        add_to_weight(weights, dense_slot + feature, amount)


@kernel
def _epoch(
    weights: AveragedWeights,
    candidates: Candidates,
    order: Array,
    step: float,
    buffers: GroupBuffers,
) -> int:
    mistakes, scores = 0, buffers.scores
    for group in order:
        start = candidates.group_offsets[group]
        costs = candidates.costs[start:]
        pick = oracle = 0
        for at in range(score_group(weights.current, candidates, group, buffers)):
            if scores[at] > scores[pick]:
                pick = at
            is_tied = costs[at] == costs[oracle]
            if costs[at] < costs[oracle] or (is_tied and scores[at] > scores[oracle]):
                oracle = at
        if pick != oracle and costs[pick] > costs[oracle]:
            good, bad = start + oracle, start + pick
            move_towards(weights, candidates, group, good, bad, step, buffers.per_part)
            mistakes += 1
        finish_step(weights)
    return mistakes


def perceptron_epoch(
    weights: AveragedWeights, candidates: Candidates, order: Any = None, step: float = 1.0
) -> int:
    """Learn from the groups in ``order``, and return in how many the pick was not the cheapest.

    Of equally cheap candidates, the weights move towards the one that scores highest.

    >>> perceptron_epoch(AveragedWeights.zeros(2), Candidates.plain([[0], [1]], [1, 0], [0, 2]))
    1
    """
    order = checked_order(weights.current, candidates, order)
    return _epoch(weights, candidates, order, float(step), GroupBuffers.fitting(candidates))


class Perceptron(Ranker):
    """`perceptron_epoch` as a `Ranker` of ``size`` weights. ``step`` is the size of each update.

    >>> ranker = Perceptron(2)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> ranker.weights.averaged().tolist()
    [-1.0, 1.0]
    """

    def __init__(self, size: int, step: float = 1.0) -> None:
        super().__init__(size)
        self.step = float(step)

    def _bind(self, candidates: Candidates, order: Array, state: Any) -> Callable[[], object]:
        buffers = GroupBuffers.fitting(candidates)
        return _epoch.bind(self.weights, candidates, order, self.step, buffers)
