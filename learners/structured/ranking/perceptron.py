"""This module has two rankers with averaged weights, which update on one pair of candidates.

`Perceptron` is the structured perceptron (Collins, 2002). `Mira` is k-best MIRA with hope and fear
(Cherry and Foster, 2012).
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array, Kernel, jit, kernel
from features.kernels.lanes import (
    Vector,
    broadcast,
    first_lane,
    halves,
    lane_bits,
    load,
    store,
    trailing_zeros,
)
from learners.structured.ranking.ranker import (
    AT_ONCE,
    FLOATS_PER_CACHE_LINE,
    SCORES,
    Candidates,
    GroupBuffers,
    Ranker,
    add_to_parts,
    checked_order,
    clear_parts,
    first_dense_slot,
    part_features,
    prefetch_group,
    prefetch_span,
    score_group,
)
from learners.structured.weights import AveragedWeights, add_to_weight, finish_step


@jit
def subtract_parts(candidates: Candidates, group: int, good: int, bad: int, per_part: Array) -> int:
    """Set ``per_part`` to each part's count in candidate ``good`` minus its count in ``bad``.

    A *part* is a set of features that a group's candidates share. Return the group's part count.
    """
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
    weights: AveragedWeights,
    candidates: Candidates,
    order: Sequence[int] | Array | None = None,
    step: float = 1.0,
) -> int:
    """Make a perceptron pass over the groups in ``order``, and return the number of mistakes.

    A mistake is a group whose top-scoring candidate is not among its cheapest. Of equally cheap
    candidates, the weights move towards the one that scores highest.

    >>> perceptron_epoch(AveragedWeights.zeros(2), Candidates.plain([[0], [1]], [1, 0], [0, 2]))
    1
    """
    order = checked_order(weights.current, candidates, order)
    return _epoch(weights, candidates, order, float(step), GroupBuffers.fitting(candidates))


class Perceptron(Ranker):
    """A `Perceptron` runs `perceptron_epoch` on ``size`` weights, with updates of size ``step``.

    >>> ranker = Perceptron(2)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> ranker.weights.averaged().tolist()
    [-1.0, 1.0]
    """

    def __init__(self, size: int, step: float = 1.0) -> None:
        super().__init__(size)
        self.step = float(step)

    def _bind(self, candidates: Candidates, order: Array, state: object) -> Callable[[], object]:
        buffers = GroupBuffers.fitting(candidates)
        return _epoch.bind(self.weights, candidates, order, self.step, buffers)


class Metric(NamedTuple):
    """A `Metric` holds the `jit` functions that give MIRA each candidate's gain (higher is better).

    A gain may depend on earlier updates. For example, sentence BLEU may be smoothed with the
    statistics of the translations that those updates favoured.
    """

    #: ``(state, start, size, gains)`` fills in the gains of a span of candidates. It may write
    #: any finite numbers to a vector's worth after them.
    fill_gains: Callable[..., None]
    #: ``(state, candidate)`` notes the hope of an update.
    remember: Callable[..., None]
    #: ``(state, start, end)`` prefetches for the span that comes next.
    foresee: Callable[..., None]


@jit
def _negate_costs(costs: Array, start: int, size: int, gains: Array) -> None:
    for at in range(size):
        gains[at] = -costs[start + at]


@jit
def _forget(costs: Array, candidate: int) -> None:
    pass


@jit
def _foresee_costs(costs: Array, start: int, end: int) -> None:
    prefetch_span(costs, start, end, FLOATS_PER_CACHE_LINE)


FIXED_COSTS = Metric(_negate_costs, _forget, _foresee_costs)


@jit
def _squared_distance(
    candidates: Candidates, group: int, hope: int, fear: int, per_part: Array, difference: Array
) -> float:
    """Return the squared distance between the features of the candidates ``hope`` and ``fear``.

    ``per_part`` and ``difference`` are scratch arrays. ``difference`` starts and ends as zeros.
    """
    parts, total = candidates.parts, 0.0
    mask = first_dense_slot(difference, candidates) - 1
    part_count = subtract_parts(candidates, group, hope, fear, per_part)
    for part in range(part_count):
        for at in part_features(candidates, group, part, per_part):
            difference[parts.hashes[at] & mask] += per_part[part] * parts.values[at]
    for part in range(part_count):
        for at in part_features(candidates, group, part, per_part):
            total += difference[parts.hashes[at] & mask] ** 2
            difference[parts.hashes[at] & mask] = 0
    for feature in range(len(candidates.dense)):
        total += (candidates.dense[feature, hope] - candidates.dense[feature, fear]) ** 2
    return total


@jit
def _first_highest(buffers: GroupBuffers, size: int, sign: int) -> int:
    """Return the index of MIRA's hope candidate if ``sign`` is 1, or of its fear candidate if -1.

    That is the argmax of ``scores + sign * gains``. Scores after the first ``size`` must be -inf.
    """
    scores, gains = buffers.scores, buffers.amounts
    highest = broadcast(-np.inf, SCORES)
    for at in range(0, size, AT_ONCE):
        highest = max(highest, load(scores, at, SCORES) + load(gains, at, SCORES) * sign)
    top = first_lane(_halved(_halved(_halved(_halved(highest)))))
    for at in range(0, size, AT_ONCE):
        top_lanes = lane_bits(load(scores, at, SCORES) + load(gains, at, SCORES) * sign == top)
        if top_lanes:
            return min(at + trailing_zeros(top_lanes), size - 1)
    return 0


@jit
def _halved(vector: Vector) -> Vector:
    low, high = halves(vector)
    return max(low, high)


@functools.cache
def _epoch_kernel(metric: Metric) -> Kernel[..., None]:
    fill_gains, remember, foresee = metric

    @kernel
    def mira_epoch(
        weights: AveragedWeights,
        candidates: Candidates,
        state: object,
        order: Array,
        largest_step: float,
        buffers: GroupBuffers,
        difference: Array,
    ) -> None:
        scores, gains, per_part = buffers.scores, buffers.amounts, buffers.per_part
        for turn in range(len(order)):
            group = order[turn]
            following, offsets = order[min(turn + 1, len(order) - 1)], candidates.group_offsets
            foresee(state, offsets[following], offsets[following + 1])
            start = candidates.group_offsets[group]
            size = score_group(weights.current, candidates, group, buffers)
            prefetch_group(candidates, following)  # It arrives while the gains are worked out.
            fill_gains(state, start, size, gains)
            store(scores, size, broadcast(-np.inf, SCORES))
            hope, fear = _first_highest(buffers, size, 1), _first_highest(buffers, size, -1)
            if hope != fear and gains[hope] > gains[fear]:
                loss = gains[hope] - gains[fear] - (scores[hope] - scores[fear])
                hope, fear = start + hope, start + fear
                if loss > 0:
                    norm = _squared_distance(candidates, group, hope, fear, per_part, difference)
                    step = min(largest_step, loss / norm)
                    move_towards(weights, candidates, group, hope, fear, step, per_part)
                remember(state, hope)
            finish_step(weights)

    return mira_epoch


class Mira(Ranker):
    """`Mira` learns ``size`` weights by k-best MIRA. ``step`` is C, the cap on an update's step.

    ``metric`` computes the candidates' gains from the ``state`` that is passed to `learn`. By
    default, a candidate's gain is its negated cost.

    >>> ranker = Mira(2, step=0.25)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> ranker.weights.averaged().tolist()
    [-0.25, 0.25]
    """

    def __init__(self, size: int, step: float = 0.01, metric: Metric = FIXED_COSTS) -> None:
        super().__init__(size)
        self.step, self.metric = step, metric
        self._difference = np.zeros(size, np.float32)

    def _bind(self, candidates: Candidates, order: Array, state: object) -> Callable[[], None]:
        return _epoch_kernel(self.metric).bind(
            self.weights,
            candidates,
            candidates.costs if state is None else state,
            order,
            float(self.step),
            GroupBuffers.fitting(candidates),
            self._difference,
        )
