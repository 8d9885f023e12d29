"""Pairwise ranking optimisation (Hopkins and May, 2011): logistic regression on sampled pairs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from features.kernels import Array, kernel
from learners.structured.averaging import AveragedWeights, finish_step
from learners.structured.ranking.candidates import Candidates, GroupBuffers, score_group
from learners.structured.ranking.gradient import GradientRanker, descend

#: The paper's: of so many pairs a group, those whose costs differ enough, and of those the widest.
DRAWS, LEAST_GAP, KEPT = 5000, 0.05, 50
_POOL = 1 << 16


@kernel
def _keep_widest(
    candidates: Candidates, draws: Array, firsts: Array, gaps: Array, pairs: Array
) -> None:
    """``draws`` are pairs of 32 random bits, of which each group reads a stretch."""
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
    """Groups by `KEPT` by 2: the places in a group of a better and a worse candidate.

    Pairs that a group lacks are (0, 0).
    """
    draws = random.integers(1 << 32, size=(_POOL + DRAWS, 2))
    firsts = random.integers(_POOL, size=candidates.group_count)
    pairs = np.zeros((candidates.group_count, KEPT, 2), np.int32)
    _keep_widest(candidates, draws, firsts, np.empty(KEPT, np.float32), pairs)
    return pairs


@kernel
def _epoch(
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
    """``seed`` settles the pairs, which are drawn once for all epochs.

    ``size``, ``step``, ``damping`` and ``dense_step`` are as for `GradientRanker`.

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

    def _bind(self, candidates: Candidates, order: Array, state: Any) -> Callable[[], object]:
        pairs, buffers = sample_pairs(candidates, self._random), GroupBuffers.fitting(candidates)
        return _epoch.bind(self.weights, self._sums, candidates, pairs, order, self.steps, buffers)
