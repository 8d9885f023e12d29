"""The four reductions. Each turns a group of rows into a prediction and into targets to learn.

Each is a function of the update rule, so that a run compiles only the pair that it uses.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import broadcast, first_lane
from learners.linear.losses import HINGE, LOGISTIC, POISSON, apply_link, loss_value
from learners.linear.rows import score_row, stage_row
from learners.linear.state import ONE_LANE, SQUARES, UNDECIDED, Learner, Rule, clip, widen_range

ZERO, ONE = np.float32(0), np.float32(1)


class Status(IntEnum):
    DONE = 0
    REPORT_DUE = 1
    DIVERGED = 2
    # The rest refuse the example, before it has changed anything.
    ZERO_AND_MINUS_ONE = 3
    NOT_TWO_CLASSES = 4
    NEGATIVE_COUNT = 5
    UNKNOWN_CLASS = 6


#: What became of one group.
OUTCOME = np.dtype(
    [
        ("prediction", "f4"),  # A number, a class, or the place of a row in its group.
        ("clipped", "f4"),  # A number's score, before the link.
        ("target", "f4"),  # NaN if unlabeled.
        ("weight", "f4"),
        ("loss", "f4"),  # Times the weight.
        ("first_class", "i1"),
        ("is_held_out", "?"),
        ("is_refused", "?"),
    ],
    align=True,
)


class Results(NamedTuple):
    outcomes: Array  # OUTCOME, one for each group
    scores: Array  # One for each row and class.
    negatives_seen: Array  # Whether the labels 0 and -1 have occurred.
    trace: Array  # For --audit: each LDF row's score, weights and squares just before it learns.


Update = Callable[..., bool]
Task = Callable[[Batch, int, int, Learner, bool, Results], Status]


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
        target = -ONE if is_zero else target
        if rule.loss == HINGE and abs(target) != 1 and not np.isnan(target):
            return target, Status.NOT_TWO_CLASSES
    return target, Status.DONE


@jit
def _numbering(first_class: int, label: int, classes: int) -> tuple[int, bool]:
    """Classes count from 1 unless 0 is met before the last. Also says if the label is a class."""
    if first_class == UNDECIDED and (label == 0 or label == classes):
        first_class = min(label, 1)
    lowest = 0 if first_class == 0 else 1
    return first_class, lowest <= label < lowest + classes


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


def scalar_task(update: Update, predicts_before_widening: bool) -> Task:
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
        outcome.prediction = shown if predicts_before_widening else prediction
        if learns and importance > 0:
            classes.prediction[0], classes.target[0] = prediction, target
            if not update(learner, features, importance):
                return Status.DIVERGED
        return Status.DONE

    return scalar


def one_against_all_task(update: Update, clips_afresh: bool) -> Task:
    @jit
    def one_against_all(
        batch: Batch, group: int, place: int, learner: Learner, may_learn: bool, results: Results
    ) -> Status:
        count, classes, state = learner.rule.classes, learner.classes, learner.state[0]
        row, outcome = batch.group_offsets[group], results.outcomes[group]
        target, importance = batch.labels[row].target, batch.labels[row].importance
        first_class, learns = state.first_class, may_learn and not np.isnan(target)
        if not np.isnan(target):
            first_class, is_known = _numbering(first_class, int(target), count)
            if not is_known:
                return Status.UNKNOWN_CLASS
        features = stage_row(learner, batch, row)
        if not score_row(learner, features, batch.labels[row].initial):
            return Status.DIVERGED
        best, best_score = 0, np.float32(-np.inf)
        for position in range(count):
            score = clip(learner, classes.raw[position])
            classes.prediction[position] = results.scores[place + position] = score
            best, best_score = position if score > best_score else best, max(score, best_score)
        outcome.prediction = best + (state.first_class != 0)
        outcome.target, outcome.weight = target, importance
        outcome.loss = importance * (outcome.prediction != target)
        if learns:
            state.first_class = first_class
            right = int(target) - (first_class != 0)
            for position in range(count):
                classes.target[position] = 1 if position == right else -1
                widen_range(learner, classes.target[position])
                if clips_afresh:
                    classes.prediction[position] = clip(learner, classes.raw[position])
            if importance > 0 and not update(learner, features, importance):
                return Status.DIVERGED
        return Status.DONE

    return one_against_all


@jit
def _want_independent(learner: Learner, costs: Array, start: int, lowest: int) -> int:
    """Want the listed classes from ``start`` for as long as none can affect another's score."""
    classes, end = learner.classes, start
    for position in range(learner.rule.classes):
        classes.wanted[position], classes.target[position] = len(costs) == 0, np.nan
    shares_state = learner.rule.l1 > 0 or learner.rule.l2 > 0
    while end < len(costs) and not classes.wanted[costs[end].label - lowest]:
        classes.wanted[costs[end].label - lowest] = 1
        end += 1
        if shares_state:
            break
    return end


@jit
def _choose_cheapest(costs: Array, scores: Array, lowest: int, outcome: Any) -> None:
    best, cost, least_cost = 0, ZERO, np.float32(np.inf)
    if len(costs) == 0:
        for position in range(len(scores)):
            best = position if scores[position] < scores[best] else best
    for entry in range(len(costs)):
        position = costs[entry].label - lowest
        is_tie = scores[position] == scores[best] and position < best
        if entry == 0 or scores[position] < scores[best] or is_tie:
            best, cost = position, costs[entry].cost
        if costs[entry].cost < least_cost:
            least_cost = costs[entry].cost
    outcome.prediction, outcome.weight = best + lowest, 1
    outcome.target = 0 if least_cost < np.inf else np.nan
    outcome.loss = 0 if np.isnan(cost) else cost - least_cost


def cost_sensitive_task(update: Update, _is_ftrl: bool) -> Task:
    @jit
    def cost_sensitive(
        batch: Batch, group: int, place: int, learner: Learner, may_learn: bool, results: Results
    ) -> Status:
        count, classes, state = learner.rule.classes, learner.classes, learner.state[0]
        row, scores = batch.group_offsets[group], results.scores[place : place + count]
        label, first_class = batch.labels[row], state.first_class
        costs = batch.costs[label.cost_start : label.cost_end]
        for entry in range(len(costs)):
            first_class, is_known = _numbering(first_class, costs[entry].label, count)
            if not is_known:
                return Status.UNKNOWN_CLASS
        state.first_class, lowest = first_class, int(first_class != 0)
        start, learns = 0, may_learn and label.importance > 0
        scores[:], features = np.inf, stage_row(learner, batch, row)
        while True:
            end = _want_independent(learner, costs, start, lowest)
            if not score_row(learner, features, label.initial):
                return Status.DIVERGED
            for position in range(count):
                if classes.wanted[position]:
                    scores[position] = classes.raw[position]
            for entry in range(start, end if learns else start):
                position, cost = costs[entry].label - lowest, costs[entry].cost
                if not np.isnan(cost):
                    widen_range(learner, cost)
                    classes.target[position] = cost
                    classes.prediction[position] = clip(learner, scores[position])
            if learns and not update(learner, features, label.importance):
                return Status.DIVERGED
            if end == len(costs):
                break
            start = end
        _choose_cheapest(costs, scores, lowest, results.outcomes[group])
        return Status.DONE

    return cost_sensitive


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
                target = -ONE if target == cheapest else ONE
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
