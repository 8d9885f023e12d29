"""This module holds weighted all pairs (Beygelzimer and others, 2005).

For each pair of candidates in a group, the task learns which is cheaper.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.memory import reserve
from learners.linear.base import BaseLearner
from learners.linear.lookup import Lookup
from learners.linear.own_row import OwnRow, append_row, find_repeats
from learners.linear.state import Learner
from learners.linear.tasks.ldf import Ldf, regression_for

_MOST_CANDIDATES, _LEAST_IMPORTANCE = 1 << 24, 1e-6


class _Comparisons(NamedTuple):
    difference: OwnRow  # One candidate's features minus another's.
    worths: Array  # By candidate. A pair's importance is the difference of two worths.


@jit
def _find_worths(labels: Array, worths: Array) -> None:
    """Give each candidate a *worth*, such that a pair's importance is the gap between two worths.

    The cheapest is worth 0. Each rise in cost adds that rise divided by the number of cheaper
    candidates. So the costs 0, 1 and 3 give the worths 0, 1 and 2.
    """
    level, worth, cheaper = np.float32(-np.inf), np.float32(0), 0
    while cheaper < len(labels):
        following = np.float32(np.inf)
        for at in range(len(labels)):
            following = (
                min(following, labels[at].target) if labels[at].target > level else following
            )
        worth += (following - level) / np.float32(cheaper) if cheaper else np.float32(0)
        level = following
        for at in range(len(labels)):
            if labels[at].target == level:
                worths[at], cheaper = worth, cheaper + 1


class Wap(Ldf):
    can_audit = takes_grids = False

    @staticmethod
    def teacher_for(base: BaseLearner) -> Callable[..., bool]:
        stage, regress = base.stage, regression_for(base)

        @jit
        def teach(
            batch: Batch, lookup: Lookup, rows: range, learner: Learner, trace: Array
        ) -> bool:
            pair, worths = learner.task.difference, learner.task.worths
            labels = batch.labels[rows.start : rows.stop][:_MOST_CANDIDATES]
            _find_worths(labels, worths)
            for first in range(len(labels) - 1):
                size = append_row(batch, lookup, rows.start + first, np.float32(1), pair, 0)
                for second in range(first + 1, len(labels)):
                    importance = abs(worths[second] - worths[first]) * labels[first].importance
                    if importance < _LEAST_IMPORTANCE:
                        continue
                    end = append_row(batch, lookup, rows.start + second, np.float32(-1), pair, size)
                    find_repeats(learner, pair, end)
                    row = stage(learner, pair.batch, pair.lookup, 0, True)
                    target = np.float32(-1 if labels[first].target < labels[second].target else 1)
                    if not regress(learner, row, target, importance, False, 0, trace):
                        return False
            return True

        return teach

    def room_for(self, longest_row: int) -> int:
        return 2 * longest_row

    def workings(self, room: int) -> _Comparisons:
        return _Comparisons(OwnRow.with_room(room), reserve(_MOST_CANDIDATES, np.float32))


TASK = Wap
