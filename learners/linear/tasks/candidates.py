"""A score for each row of a group: label-dependent features (LDF)."""

from __future__ import annotations

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from learners.linear.rows import score_row, stage_row
from learners.linear.state import SQUARES, Learner, clip, widen_range
from learners.linear.tasks.results import Results, Status, Task, Update


@jit
def _trace_row(learner: Learner, batch: Batch, row: int, trace: Array) -> None:
    rule = learner.rule
    trace[row, 2] = clip(learner, learner.classes.raw[0])
    for feature in range(batch.row_offsets[row], batch.row_offsets[row + 1]):
        start = learner.row.places[feature - batch.row_offsets[row]]
        trace[feature, 0] = learner.table[start]
        trace[feature, 1] = learner.table[start + SQUARES] if rule.adaptive else 0


def candidates_task(update: Update, _is_ftrl: bool) -> Task:
    @jit
    def candidates(
        batch: Batch, group: int, place: int, learner: Learner, may_learn: bool, results: Results
    ) -> Status:
        classes, labels, outcome = learner.classes, batch.labels, results.outcomes[group]
        first, end = batch.group_offsets[group], batch.group_offsets[group + 1]
        scores, best = results.scores[place : place + end - first], int(labels[first].is_shared)
        rows = range(first + best, end)
        scores[0], cheapest, dearest, is_labeled = 0, np.float32(np.inf), np.float32(-np.inf), True
        for row in rows:
            if not score_row(learner, stage_row(learner, batch, row), labels[row].initial):
                return Status.DIVERGED
            scores[row - first], cost = classes.raw[0], labels[row].target
            best = row - first if classes.raw[0] < scores[best] else best
            cheapest, dearest = min(cheapest, cost), max(dearest, cost)
            is_labeled &= not np.isnan(cost)
        outcome.prediction, outcome.weight = best, 1
        outcome.target, outcome.loss = 0 if is_labeled else np.nan, labels[first + best].target
        if not (may_learn and is_labeled):
            return Status.DONE
        for row in rows:
            target, importance = labels[row].target, labels[row].importance
            if learner.rule.ldf_classifier:
                importance *= (dearest if target == cheapest else target) - cheapest
                target = np.float32(-1) if target == cheapest else np.float32(1)
            widen_range(learner, target)
            features = stage_row(learner, batch, row)
            classes.raw[0] = scores[row - first]
            # Later rows are scored again, as those before have moved the weights.
            if row > rows.start and not score_row(learner, features, labels[row].initial):
                return Status.DIVERGED
            if len(results.trace):
                _trace_row(learner, batch, row, results.trace)
            classes.prediction[0], classes.target[0] = clip(learner, classes.raw[0]), target
            if importance > 0 and not update(learner, features, importance):
                return Status.DIVERGED
        return Status.DONE

    return candidates
