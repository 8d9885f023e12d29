"""This module holds one-against-all, which scores each class and predicts the highest."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import lane_count
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    GENERAL,
    MOST_SHORT_ITEMS,
    OMITTED,
    Lines,
    ShortCut,
    cost_shares,
    line_end,
    lines_of,
    number_line,
)
from learners.linear.lookup import Lookup
from learners.linear.probabilities import class_probabilities, linked
from learners.linear.results import LastExample, Results, ScoredGroups, Status
from learners.linear.rows import Row
from learners.linear.settings import Settings
from learners.linear.state import UNDECIDED, Learner, clip, widen_range
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput, class_columns, commonest


@jit
def numbering(first_class: int, label: int, classes: int) -> tuple[int, bool]:
    """Update the guess ``first_class``, which says if classes count from 0 or 1, from one label.

    Return the new guess, and whether the label is a valid class. The guess stays `UNDECIDED` until
    a label settles it: with 3 classes, the label 0 makes it 0, and the label 3 makes it 1.
    """
    if first_class == UNDECIDED and (label == 0 or label == classes):
        first_class = min(label, 1)
    lowest = 0 if first_class == 0 else 1
    return first_class, lowest <= label < lowest + classes


def unknown_class(listed: list[int], first_class: int, classes: int) -> str:
    """Return the error message for the first listed label that is not a class."""
    for label in listed:
        first_class, is_known = numbering(first_class, label, classes)
        if not is_known:
            break
    lowest = int(first_class != 0)
    return f"class {label} is outside the classes {lowest} to {lowest + classes - 1}"


@jit
def own_classes(learner: Learner) -> range:
    """Return the range of classes, counted from 0, that this learner (one thread's) works on."""
    width = lane_count(learner.lanes)
    return range(
        learner.first_block * width, min(learner.end_block * width, learner.config.classes)
    )


@jit
def _finish(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    count = learner.config.classes
    for at in range(len(outcomes)):
        outcome, best, best_score = outcomes[at], 0, np.float32(-np.inf)
        for position in range(count):
            score = scores[at * count + position]
            best, best_score = position if score > best_score else best, max(score, best_score)
        outcome.prediction += best
        outcome.loss = outcome.weight * (outcome.prediction != outcome.target)


def _class_values(settings: Settings, output: str, scores: Array) -> Array:
    """Return the probabilities, or the scores after the link, by example and class."""
    scores = scores.reshape(-1, settings.classes)
    if output == "probabilities":
        return class_probabilities(scores, settings.softmax)
    return linked(settings.link, scores)


@functools.cache
def _class_template(first: int, count: int) -> bytes:
    return b" ".join(b"%d:%%g" % label for label in range(first, first + count))


def _class_line(count: int, as_probabilities: bool, last: LastExample, text: Array) -> bytes:
    scores = last.scores[:count]
    # Adding zero turns -0 into 0.
    values = cost_shares([-x for x in scores]) if as_probabilities else [x + 0 for x in scores]
    return _class_template(last.first_class[0], count) % tuple(values) + line_end(last, text)


class OaaOutput(TaskOutput):
    """An `OaaOutput` formats the predicted class, or every class's score or probability."""

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        if output == "predictions":
            return lines_of(labels, OMITTED, keys=scored.outcomes["prediction"])
        count = self.settings.classes
        keys = scored.outcomes["first_class"][:, None] + np.arange(count)
        offsets = np.arange(len(labels) + 1) * count
        lines = lines_of(
            labels, GENERAL, keys, _class_values(self.settings, output, scored.scores), offsets
        )
        return lines._replace(starts_with_separator=output == "raw")

    def answer(
        self, output: str, batch: Batch, prediction: float, scores: Array
    ) -> int | list[float]:
        if output == "predictions":
            return int(prediction)
        return _class_values(self.settings, output, scores[: self.settings.classes])[0].tolist()

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        label, prediction = super().shown(output, batch, scored)
        if output == "probabilities":
            chances = _class_values(self.settings, output, scored.scores[-self.settings.classes :])
            prediction += f"({100 * chances.max():2.0f}%)"
        return label, prediction

    def short_cut(self, output: str) -> ShortCut | None:
        settings, wants_probabilities = self.settings, output == "probabilities"
        if output == "predictions":
            return number_line
        is_plain = not settings.softmax if wants_probabilities else settings.link == "identity"
        if is_plain and settings.classes <= MOST_SHORT_ITEMS:
            return functools.partial(_class_line, settings.classes, wants_probabilities)
        return None


class OaaMetrics(TaskMetrics):
    """An `OaaMetrics` gives the metrics the true and predicted classes, and the probabilities."""

    def columns(self) -> tuple[str, ...]:
        return "truth", "predicted", "scores", "chance"

    def observe(self, column: str, batch: Batch, scored: ScoredGroups) -> Array:
        outcomes = scored.outcomes
        if column == "predicted":
            return (outcomes["prediction"] - outcomes["first_class"]).astype(np.int32)
        truth = np.nan_to_num(outcomes["target"] - outcomes["first_class"]).astype(np.int32)
        # A 0 met while classes still count from 1 maps to the last class, which is unseen too.
        truth %= self.settings.classes
        if column == "truth":
            return truth
        chances = _class_values(self.settings, "probabilities", scored.scores)
        return chances if column == "scores" else chances[np.arange(len(truth)), truth]

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        return class_columns(
            _class_values(self.settings, "probabilities", scores), scores.argmax(axis=1), targets
        )

    def constant_losses(self, labels: Array, weights: Array) -> tuple[float, Array]:
        return commonest(labels, weights)


class Oaa(Task):
    output_class, metrics_class = OaaOutput, OaaMetrics
    label_kind, finish = LabelKind.CLASS, _finish
    outputs: ClassVar[tuple[str, ...]] = ("scores", "probabilities")
    smooth_losses: ClassVar[dict[str, str]] = {"logistic": "softmax"}
    has_indexing = True

    @staticmethod
    def teacher_for(base: BaseLearner) -> Callable[..., bool]:
        """Return a jit function that learns from a scored row, given the true class's index."""
        update, predicts_first, widens = base.update, base.predicts_first, base.widens

        @jit
        def teach(learner: Learner, row: Row, right: int, outcome: np.record) -> bool:
            per_lane = learner.per_lane
            for place in range(learner.config.classes):
                per_lane.target[place] = 1 if place == right else -1
                if not widens or outcome.weight <= 0:
                    widen_range(learner, per_lane.target[place])
                if predicts_first:  # VW then clips again, to the widened range.
                    per_lane.prediction[place] = clip(learner, per_lane.raw[place])
            return outcome.weight <= 0 or update(learner, row, outcome.weight)

        return teach

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        stage, score, predicted = base.stage, base.score, base.predicted
        teach, importance_of = cls.teacher_for(base), base.importance_of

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
            number, first_class = batch.group_offsets[group], state.first_class
            label = batch.labels[number]
            learns = may_learn and not np.isnan(label.target)
            if not np.isnan(label.target):
                first_class, is_known = numbering(
                    first_class, int(label.target), learner.config.classes
                )
                if not is_known:
                    return Status.BAD_LABEL
            row = stage(learner, batch, lookup, number, learns)
            if not score(learner, row, label.initial, np.float32):
                return Status.DIVERGED
            for place in own_classes(learner):
                per_lane.prediction[place] = scores[place] = predicted(learner, place)
            outcome.target, outcome.weight = label.target, importance_of(learner, label, learns)
            outcome.prediction = state.first_class != 0  # `_finish` adds the best place.
            if not learns:
                return Status.DONE
            state.first_class, right = first_class, int(label.target) - (first_class != 0)
            return Status.DONE if teach(learner, row, right, outcome) else Status.DIVERGED

        return run

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        return unknown_class(
            [int(batch.labels["target"][group])], first_class, self.settings.classes
        )

    def targets_in(self, batch: Batch) -> Array:
        return super().targets_in(batch) - self.settings.lowest_class


TASK = Oaa
