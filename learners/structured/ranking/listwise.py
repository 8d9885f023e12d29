"""A listwise ranker: AdaGrad on ``-log E[exp(-sharpness * cost)]`` under the model's softmax.

The gradient is that of the cross-entropy between the softmax and the same softmax reweighted by
``exp(-sharpness * cost)``, so every candidate of a group takes part in each update.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from features.kernels import Array, kernel
from learners.softmax import NEGLIGIBLE, softmax
from learners.structured.averaging import AveragedWeights, finish_step
from learners.structured.ranking.candidates import Candidates, GroupBuffers, score_group
from learners.structured.ranking.gradient import GradientRanker, descend


@kernel
def _epoch(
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
    """``sharpness`` is how strongly costs reweight the softmax.

    ``size``, ``step``, ``damping`` and ``dense_step`` are as for `GradientRanker`.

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

    def _bind(self, candidates: Candidates, order: Array, state: Any) -> Callable[[], object]:
        rest = self.steps, self.sharpness, GroupBuffers.fitting(candidates)
        return _epoch.bind(self.weights, self._sums, candidates, order, *rest)
