"""This module holds multilabel classification, which predicts each label that scores above 0."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.spans import offsets_of, owners_of
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    GENERAL,
    OMITTED,
    Lines,
    lines_of,
)
from learners.linear.lookup import Lookup
from learners.linear.probabilities import linked
from learners.linear.results import Results, ScoredGroups, Status
from learners.linear.state import Learner, clip, widen_range
from learners.linear.tasks.oaa import own_classes, unknown_class
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput


@jit
def _set_targets(batch: Batch, label: np.record, targets: Array, count: int) -> bool:
    """Set the target 1 for listed labels and -1 for the rest. Return False on a bad label."""
    targets[:count] = -1
    for entry in range(label.cost_start, label.cost_end):
        if not 0 <= batch.costs[entry].label < count:
            return False
        targets[batch.costs[entry].label] = 1
    return True


@jit
def _count_differences(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    count, targets = learner.config.classes, learner.per_lane.target
    for at in range(len(outcomes)):
        _set_targets(batch, batch.labels[start + at], targets, count)
        wrong = 0
        for place in range(count):
            wrong += (scores[at * count + place] > 0) != (targets[place] > 0)
        outcomes[at].loss = outcomes[at].weight * wrong


class MultilabelOutput(TaskOutput):
    """A `MultilabelOutput` formats the predicted labels, or each label's score or probability."""

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        scores, count = scored.scores.reshape(len(labels), -1), self.settings.classes
        if output == "predictions":
            offsets, chosen = offsets_of((scores > 0).sum(axis=1)), np.nonzero(scores > 0)[1]
            lines = lines_of(labels, OMITTED, chosen, offsets=offsets)
            return lines._replace(separator=ord(","), is_padded=np.ones(len(labels), bool))
        keys, offsets = np.tile(np.arange(count), len(labels)), np.arange(len(labels) + 1) * count
        if output == "raw":
            return lines_of(labels, GENERAL, keys, scores, offsets)
        # After the probabilities VW writes its usual line, without any label.
        chances, offsets = linked("logistic", scores), offsets.repeat(2)[1:]
        lines = lines_of(labels.repeat(2), GENERAL, keys, chances, offsets)
        return lines._replace(is_padded=np.diff(offsets) == 0)

    def gap(self, output: str, labels: Array) -> bytes:
        return b"nan\n" + b" \n" * (output == "probabilities")

    def answer(self, output: str, batch: Batch, prediction: float, scores: Array) -> list[Any]:
        scores = scores[: self.settings.classes]
        is_chance = output == "probabilities"
        return (linked("logistic", scores) if is_chance else np.flatnonzero(scores > 0)).tolist()

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        true_labels = batch.costs_of(scored.end - 1)["label"].tolist()
        chosen = self.answer("predictions", batch, 0, scored.scores[-self.settings.classes :])
        return _listed(true_labels) or "unknown", _listed(chosen)


class MultilabelMetrics(TaskMetrics):
    """A `MultilabelMetrics` tells the metrics whether the whole set of labels is right."""

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        return {"is_right": ((scores > 0) == (targets > 0)).all(axis=1)}


class Multilabel(Task):
    """The `Multilabel` task predicts a set of labels for each example.

    An example's labels are in `Batch.costs`. Its ``target`` only says whether it is labeled.
    """

    output_class, metrics_class = MultilabelOutput, MultilabelMetrics
    label_kind, finish, outputs = LabelKind.LABELS, _count_differences, ("probabilities",)
    smooth_losses: ClassVar[dict[str, str]] = {"logistic": "logistic"}

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        stage, score, update, predicted = base.stage, base.score, base.update, base.predicted
        scores_itself, widens = base.scores_itself, base.widens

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
            label = batch.labels[group]
            outcome = results.outcomes[0][group]
            if not _set_targets(batch, label, per_lane.target, learner.config.classes):
                return Status.BAD_LABEL
            outcome.target, outcome.weight = label.target, label.importance
            learns = may_learn and not np.isnan(label.target) and label.importance > 0
            row = stage(learner, batch, lookup, group, learns)
            if not ((scores_itself and learns) or score(learner, row, label.initial, np.float32)):
                return Status.DIVERGED
            for place in range(learner.config.classes if learns and not widens else 0):
                widen_range(learner, per_lane.target[place])
                per_lane.prediction[place] = clip(learner, per_lane.raw[place])
            if learns and not update(learner, row, label.importance):
                return Status.DIVERGED
            for place in own_classes(learner):
                scores[place] = predicted(learner, place)
            return Status.DONE

        return run

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        return unknown_class(batch.costs_of(group)["label"].tolist(), 0, self.settings.classes)

    def targets_in(self, batch: Batch) -> Array:
        targets = np.zeros((batch.row_count, self.settings.classes))
        listed, offsets = batch.costs_listed_by(batch.labels)
        targets[owners_of(offsets), listed["label"]] = 1
        return targets


def _listed(labels: list[int]) -> str:
    """Join labels with commas, and cut the text to fit a column of the progress table."""
    text = ",".join(map(str, labels))
    return text if len(text) <= 14 else f"{text[:11]}..."


TASK = Multilabel
