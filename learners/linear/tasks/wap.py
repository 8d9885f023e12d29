"""This module holds weighted all pairs (Beygelzimer and others, 2005).

For each pair of candidates in a group, the task learns which is cheaper.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import broadcast, store
from features.memory import reserve
from learners.linear.base import BaseLearner
from learners.linear.index import spread_key
from learners.linear.lookup import REPEAT, SPARE_ROWS, SUMMARY, Lookup, SlotCounts, list_repeats
from learners.linear.losses import Float
from learners.linear.state import Learner, clip, lanes_of, widen_range
from learners.linear.tasks.ldf import Ldf

_MOST_CANDIDATES, _LEAST_IMPORTANCE = 1 << 24, 1e-6


class PairRow(NamedTuple):
    """A `PairRow` holds one candidate's features minus another's, as a batch of one row."""

    batch: Batch
    lookup: Lookup
    counts: SlotCounts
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


@jit
def _append(batch: Batch, lookup: Lookup, number: int, sign: Float, pair: PairRow, at: int) -> int:
    start, end = batch.row_offsets[number], batch.row_offsets[number + 1]
    rows, keys, values = pair.lookup.rows[at:], pair.batch.hashes[at:], pair.batch.values[at:]
    for feature in range(end - start):
        rows[feature] = lookup.rows[start + feature]
        keys[feature], values[feature] = spread_key(rows[feature]), sign
    for feature in range(0 if lookup.summary[0].is_unit else end - start):
        values[feature] *= batch.values[start + feature]
    return at + end - start


class Wap(Ldf):
    can_audit = takes_grids = False

    @staticmethod
    def teacher_for(base: BaseLearner) -> Callable[..., bool]:
        stage, score = base.stage, base.score
        update, scores_itself = base.update, base.scores_itself

        @jit
        def learn(learner: Learner, target: Float, importance: Float) -> bool:
            pair, per_lane = learner.task, learner.per_lane
            offsets, lookup = pair.batch.row_offsets, pair.lookup
            if learner.config.needs_running_sums:
                list_repeats(pair.batch.hashes, offsets, pair.counts, lookup)
            widen_range(learner, target)
            row = stage(learner, pair.batch, lookup, 0, True)
            if not (scores_itself or score(learner, row, np.float32(0), np.float32)):
                return False
            store(per_lane.prediction, 0, clip(learner, lanes_of(learner, per_lane.raw, 0)))
            store(per_lane.target, 0, broadcast(target, learner.lanes))
            return update(learner, row, importance)

        @jit
        def teach(
            batch: Batch, lookup: Lookup, rows: range, learner: Learner, trace: Array
        ) -> bool:
            pair, labels = learner.task, batch.labels[rows.start : rows.stop][:_MOST_CANDIDATES]
            _find_worths(labels, pair.worths)
            for first in range(len(labels) - 1):
                size = _append(batch, lookup, rows.start + first, np.float32(1), pair, 0)
                for second in range(first + 1, len(labels)):
                    importance = (
                        abs(pair.worths[second] - pair.worths[first]) * labels[first].importance
                    )
                    if importance < _LEAST_IMPORTANCE:
                        continue
                    pair.batch.row_offsets[1] = _append(
                        batch, lookup, rows.start + second, np.float32(-1), pair, size
                    )
                    target = np.float32(-1 if labels[first].target < labels[second].target else 1)
                    if not learn(learner, target, importance):
                        return False
            return True

        return teach

    def room_for(self, longest_row: int) -> int:
        return 2 * longest_row

    def workings(self, room: int) -> PairRow:
        summary = np.zeros(1, SUMMARY)
        summary["has_repeats"] = True
        rows, copies = reserve(room + SPARE_ROWS, np.uint32), np.zeros(0, np.uint16)
        lookup = Lookup(rows, copies, reserve(room, REPEAT), np.zeros(2, np.int64), summary)
        worths = reserve(_MOST_CANDIDATES, np.float32)
        return PairRow(Batch.with_room(room, 1), lookup, SlotCounts.with_room(room), worths)


TASK = Wap
