"""K-best MIRA with hope and fear (Cherry and Foster, 2012), with averaged weights."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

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
from learners.structured.averaging import AveragedWeights, finish_step
from learners.structured.ranking.candidates import (
    AT_ONCE,
    FLOATS_PER_CACHE_LINE,
    SCORES,
    Candidates,
    GroupBuffers,
    first_dense_slot,
    part_features,
    prefetch_group,
    prefetch_span,
    score_group,
)
from learners.structured.ranking.perceptron import move_towards, subtract_parts
from learners.structured.ranking.ranker import Ranker


class Metric(NamedTuple):
    """How good candidates are, where that depends on earlier choices. All are `jit` functions."""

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
    """``difference`` is a weight table of zeros, in which repeated features meet; it stays so."""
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
    """Of the scores plus or minus the gains. The vector after the last score must be -inf."""
    scores, gains, _ = buffers
    highest = broadcast(-np.inf, SCORES)
    for at in range(0, size, AT_ONCE):
        highest = max(highest, load(scores, at, SCORES) + load(gains, at, SCORES) * sign)
    top = first_lane(_halved(_halved(_halved(_halved(highest)))))
    for at in range(0, size, AT_ONCE):
        found = lane_bits(load(scores, at, SCORES) + load(gains, at, SCORES) * sign == top)
        if found:
            return min(at + trailing_zeros(found), size - 1)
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
        state: Any,
        order: Array,
        largest_step: float,
        buffers: GroupBuffers,
        difference: Array,
    ) -> None:
        scores, gains, per_part = buffers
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
    """Learns ``size`` weights. ``step`` is the paper's C, the largest step of one update.

    ``metric`` reads the state that `learn` is given. The default one reads the candidates' costs.

    >>> ranker = Mira(2, step=0.25)
    >>> ranker.learn(Candidates.plain([[0], [1]], costs=[1, 0], group_offsets=[0, 2]))
    >>> ranker.weights.averaged().tolist()
    [-0.25, 0.25]
    """

    def __init__(self, size: int, step: float = 0.01, metric: Metric = FIXED_COSTS) -> None:
        super().__init__(size)
        self.step, self.metric = step, metric
        self._difference = np.zeros(size, np.float32)

    def _bind(self, candidates: Candidates, order: Array, state: Any) -> Callable[[], None]:
        return _epoch_kernel(self.metric).bind(
            self.weights,
            candidates,
            candidates.costs if state is None else state,
            order,
            float(self.step),
            GroupBuffers.fitting(candidates),
            self._difference,
        )
