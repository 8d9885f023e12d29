"""A score for each class: one-against-all, and classes with costs."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from learners.linear.rows import score_row, stage_row
from learners.linear.state import UNDECIDED, Learner, clip, widen_range
from learners.linear.tasks.results import Results, Status, Task, Update


@jit
def _numbering(first_class: int, label: int, classes: int) -> tuple[int, bool]:
    """Classes count from 1 unless 0 is met before the last. Also says if the label is a class."""
    if first_class == UNDECIDED and (label == 0 or label == classes):
        first_class = min(label, 1)
    lowest = 0 if first_class == 0 else 1
    return first_class, lowest <= label < lowest + classes


def one_against_all_task(update: Update, is_ftrl: bool) -> Task:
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
                if is_ftrl:  # VW's clips again, to the range as it is by now.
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
    best, cost, least_cost = 0, np.float32(0), np.float32(np.inf)
    outcome.target = np.nan
    if len(costs) == 0:
        for position in range(len(scores)):
            best = position if scores[position] < scores[best] else best
    for entry in range(len(costs)):
        position = costs[entry].label - lowest
        is_tie = scores[position] == scores[best] and position < best
        if entry == 0 or scores[position] < scores[best] or is_tie:
            best, cost = position, costs[entry].cost
        if costs[entry].cost < least_cost:
            least_cost, outcome.target = costs[entry].cost, costs[entry].label
    outcome.prediction, outcome.weight = best + lowest, 1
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
