"""This module holds cost-sensitive one-against-all, which picks the lowest predicted cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.spans import owners_of
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    GENERAL,
    OMITTED,
    Lines,
    ShortCut,
    lines_of,
    number_line,
)
from learners.linear.lookup import Lookup
from learners.linear.results import Results, ScoredGroups, Status
from learners.linear.state import Learner, clip, widen_range
from learners.linear.tasks.oaa import numbering, own_classes, unknown_class
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput


@jit
def _want_independent(learner: Learner, costs: Array, start: int, lowest: int) -> int:
    """Mark in ``per_lane.wanted`` the next classes in ``costs`` that can be scored together.

    Begin at ``costs[start]``, and return the index of the first class left out. A class must wait
    if learning an earlier class could change its score. Classes count from ``lowest``, 0 or 1.
    """
    per_lane, end = learner.per_lane, start
    for place in range(learner.config.classes):
        per_lane.wanted[place], per_lane.target[place] = len(costs) == 0, np.nan
    while end < len(costs) and not per_lane.wanted[costs[end].label - lowest]:
        per_lane.wanted[costs[end].label - lowest] = 1
        end += 1
        if learner.config.couples_classes:
            break
    return end


@jit
def _choose_cheapest(costs: Array, scores: Array, outcome: np.record) -> None:
    best, cost, least_cost, lowest = 0, np.float32(0), np.float32(np.inf), outcome.first_class
    for place in range(0 if len(costs) else len(scores)):
        best = place if scores[place] < scores[best] else best
    for entry in range(len(costs)):
        place = costs[entry].label - lowest
        is_tie = scores[place] == scores[best] and place < best
        if entry == 0 or scores[place] < scores[best] or is_tie:
            best, cost = place, costs[entry].cost
        if costs[entry].cost < least_cost:
            least_cost, outcome.target = costs[entry].cost, costs[entry].label
    outcome.prediction = best + lowest
    outcome.loss = 0 if np.isnan(cost) else cost - least_cost


@jit
def _finish(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    count = learner.config.classes
    for at in range(len(outcomes)):
        label = batch.labels[start + at]
        costs = batch.costs[label.cost_start : label.cost_end]
        _choose_cheapest(costs, scores[at * count :][:count], outcomes[at])


class CsoaaOutput(TaskOutput):
    """A `CsoaaOutput` formats the predictions for classes with costs."""

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        if output == "predictions":
            return lines_of(labels, OMITTED, keys=scored.outcomes["prediction"])
        costs, offsets = batch.costs_listed_by(labels)
        rows, scores = owners_of(offsets), scored.scores.reshape(len(labels), -1)
        listed = np.ascontiguousarray(costs["label"])
        values = scores[rows, listed - scored.outcomes["first_class"][rows]]
        return lines_of(labels, GENERAL, listed, values, offsets)

    def scored_classes(self, batch: Batch, row: int, first_class: int) -> list[int]:
        listed = (batch.costs_of(row)["label"] - first_class).tolist()
        return listed or super().scored_classes(batch, row, first_class)

    def short_cut(self, output: str) -> ShortCut | None:
        return number_line if output == "predictions" else None


class CsoaaMetrics(TaskMetrics):
    """A `CsoaaMetrics` tells the metrics whether the predicted class has the lowest cost."""

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        costs = targets[np.arange(len(scores)), scores.argmin(axis=1)]
        return {"is_right": costs == targets.min(axis=1)}


class Csoaa(Task):
    output_class, metrics_class = CsoaaOutput, CsoaaMetrics
    label_kind, finish = LabelKind.COSTS, _finish
    outputs = ("ldf_ranks",)  # VW accepts this option, and ignores it.
    smooth_losses: ClassVar[dict[str, str]] = {"squared": "squared"}
    has_indexing = True

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        stage, score = base.stage, base.score
        update, scores_itself = base.update, base.scores_itself

        @jit
        def run(
            batch: Batch,
            lookup: Lookup,
            group: int,
            scores: Array,
            learner: Learner,
            may_learn: bool,
            results: Results,
        ) -> Status:
            per_lane = learner.per_lane
            state = learner.state[0]
            outcome = results.outcomes[0][group]
            label, first_class = batch.labels[group], state.first_class
            costs = batch.costs[label.cost_start : label.cost_end]
            outcome.target, outcome.weight = np.nan, 1
            for entry in range(len(costs)):
                first_class, is_known = numbering(
                    first_class, costs[entry].label, learner.config.classes
                )
                if not is_known:
                    return Status.BAD_LABEL
                outcome.target = (
                    outcome.target if np.isnan(costs[entry].cost) else costs[entry].label
                )
            state.first_class, lowest = first_class, int(first_class != 0)
            start, learns = 0, may_learn and label.importance > 0
            row = stage(learner, batch, lookup, group, learns)
            for place in own_classes(learner):
                scores[place] = np.inf
            while True:
                end = _want_independent(learner, costs, start, lowest)
                is_lone_target = end == start + 1 and not np.isnan(costs[start].cost)
                needs_score = not (scores_itself and learns and is_lone_target)
                if needs_score and not score(learner, row, label.initial, np.float32):
                    return Status.DIVERGED
                for entry in range(start, end if learns else start):
                    place, cost = costs[entry].label - lowest, costs[entry].cost
                    if not np.isnan(cost):
                        widen_range(learner, cost)
                        per_lane.target[place] = cost
                        per_lane.prediction[place] = clip(learner, per_lane.raw[place])
                if learns and not update(learner, row, label.importance):
                    return Status.DIVERGED
                for place in own_classes(learner):
                    scores[place] = per_lane.raw[place] if per_lane.wanted[place] else scores[place]
                if end == len(costs):
                    return Status.DONE
                start = end

        return run

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        listed = batch.costs_of(group)["label"].tolist()
        return unknown_class(listed, first_class, self.settings.classes)

    def labels_in(self, batch: Batch) -> Array:
        return batch.costs["label"]

    def targets_in(self, batch: Batch) -> Array:
        """Return the costs by example and class. Each example must list every class, in order."""
        return batch.costs["cost"].reshape(batch.row_count, self.settings.classes).astype(float)

    def is_regression(self) -> bool:
        return self.settings.link == "identity"


TASK = Csoaa
