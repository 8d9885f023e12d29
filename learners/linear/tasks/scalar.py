"""One score: regression, and two classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import broadcast, first_lane
from learners.linear.losses import HINGE, LOGISTIC, POISSON, apply_link, loss_value
from learners.linear.rows import score_row, stage_row
from learners.linear.state import ONE_LANE, Learner, Rule, clip, widen_range
from learners.linear.tasks.results import Results, Status, Task, Update


@jit
def _check_number(learner: Learner, target: Any, negatives_seen: Array) -> tuple[Any, Status]:
    rule = learner.rule
    if rule.loss == POISSON and target < 0:
        return target, Status.NEGATIVE_COUNT
    if rule.binary or rule.loss == LOGISTIC or rule.loss == HINGE:
        is_zero, is_minus_one = target == 0, target == -1
        if (is_zero & negatives_seen[1]) | (is_minus_one & negatives_seen[0]):
            return target, Status.ZERO_AND_MINUS_ONE
        negatives_seen[0] |= is_zero
        negatives_seen[1] |= is_minus_one
        target = np.float32(-1) if is_zero else target
        if rule.loss == HINGE and abs(target) != 1 and not np.isnan(target):
            return target, Status.NOT_TWO_CLASSES
        if rule.loss == LOGISTIC and abs(target) > 1:
            return target, Status.NOT_A_CLASS
    return target, Status.DONE


@jit
def loss_at(loss: int, tau: Any, prediction: Any, target: Any) -> Any:
    """`loss_value` of plain numbers."""
    predictions, targets = broadcast(prediction, ONE_LANE), broadcast(target, ONE_LANE)
    return first_lane(loss_value(loss, tau, predictions, targets))


@jit
def finish_scalar(rule: Rule, outcome: Any) -> None:
    """The loss and the link, which no later example waits for."""
    loss = loss_at(rule.loss, rule.tau, outcome.clipped, outcome.target)
    if rule.binary:
        outcome.prediction = 1 if outcome.clipped > 0 else -1
        loss = (
            np.float32(outcome.prediction != outcome.target) if abs(outcome.target) == 1 else loss
        )
    else:
        linked = apply_link(rule.link, broadcast(outcome.prediction, ONE_LANE))
        outcome.prediction = first_lane(linked)
    outcome.loss = outcome.weight * loss


def scalar_task(update: Update, is_ftrl: bool) -> Task:
    @jit
    def scalar(
        batch: Batch, group: int, place: int, learner: Learner, may_learn: bool, results: Results
    ) -> Status:
        classes, outcome = learner.classes, results.outcomes[group]
        row = batch.group_offsets[group]
        importance = batch.labels[row].importance
        target, status = _check_number(learner, batch.labels[row].target, results.negatives_seen)
        if status != Status.DONE:
            return status
        features = stage_row(learner, batch, row)
        if not score_row(learner, features, batch.labels[row].initial):
            return Status.DIVERGED
        raw = results.scores[place] = classes.raw[0]
        shown, learns = clip(learner, raw), may_learn and not np.isnan(target)
        if learns:
            widen_range(learner, target)
        prediction = clip(learner, raw)
        outcome.target, outcome.weight, outcome.clipped = target, importance, prediction
        # VW's FTRL shows a prediction from before this label widened the range.
        outcome.prediction = shown if is_ftrl else prediction
        if learns and importance > 0:
            classes.prediction[0], classes.target[0] = prediction, target
            if not update(learner, features, importance):
                return Status.DIVERGED
        return Status.DONE

    return scalar
