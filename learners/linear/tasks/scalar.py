"""This module holds the task with one score: regression, and classification into two classes.

The module also finds the best constant prediction, which is the baseline of every regression.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.kernels import Array, jit, kernel
from features.kernels.lanes import broadcast, load, store, where
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    FIXED,
    Lines,
    ShortCut,
    lines_of,
    number_line,
)
from learners.linear.lookup import Lookup
from learners.linear.losses import HINGE, LOGISTIC, POISSON, Float, apply_link, loss_value
from learners.linear.results import Results, ScoredGroups, Status
from learners.linear.settings import Settings
from learners.linear.state import (
    ONE_LANE,
    WIDE,
    WIDEST,
    Config,
    Learner,
    clip,
    lanes_of,
    widen_range,
)
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput, class_columns, commonest
from learners.linear.vector_math import double
from learners.logistic import sigmoid
from learners.options.table import LOSSES

_MOST_STEPS = 20


def best_constant(settings: Settings, labels: Array, weights: Array) -> float:
    """Return the constant score that has the least loss on these labels."""
    mean = float(labels @ weights / weights.sum())
    if settings.loss == "quantile":
        order = np.argsort(labels)
        shares = np.cumsum(weights[order]) / weights.sum()
        return float(labels[order][np.searchsorted(shares[:-1], settings.quantile_tau, "right")])
    if settings.loss == "expectile":  # Newton's method, which ends in a few steps.
        for _ in range(_MOST_STEPS):
            shares = weights * np.where(labels < mean, settings.tau, 1 - settings.tau)
            mean = float(labels @ shares / shares.sum())
    if settings.loss == "hinge":
        return 1 if mean > 0 else -1
    if settings.loss == "logistic":  # As in VW, one class alone gives its label.
        return math.log((1 + mean) / (1 - mean)) if abs(mean) < 1 else mean
    return math.log(max(mean, 1e-30)) if settings.loss == "poisson" else mean


@kernel
def _fill_losses(loss: int, tau: float, score: float, labels: Array, losses: Array) -> None:
    for at in range(len(labels)):
        label = load(labels, at, ONE_LANE)
        store(losses, at, double(loss_value(loss, tau, broadcast(score, label), label)))


def losses_at(settings: Settings, score: float, labels: Array) -> Array:
    """Return the loss of a constant score on each label."""
    losses, loss = np.empty(len(labels)), LOSSES.index(settings.loss)
    _fill_losses(loss, float(settings.tau), float(score), labels.astype("f4"), losses)
    return losses


ZERO_AND_MINUS_ONE = "the data has both 0 and -1: use one as the negative class"


@jit
def _checked(config: Config, target: Float, negatives_seen: Array) -> tuple[Float, bool]:
    """Return the label as the loss needs it, and whether the label is allowed.

    For two classes, 0 becomes -1. ``negatives_seen`` records which of the labels 0 and -1 have
    occurred, because the data must not use both.
    """
    if config.loss == POISSON and target < 0:
        return target, False
    if not (config.binary or config.loss == LOGISTIC or config.loss == HINGE):
        return target, True
    is_zero, is_minus_one = target == 0, target == -1
    if (is_zero & negatives_seen[1]) | (is_minus_one & negatives_seen[0]):
        return target, False
    negatives_seen[0] |= is_zero
    negatives_seen[1] |= is_minus_one
    target = np.float32(-1) if is_zero else target
    is_too_large = abs(target) > 1 and (config.loss == LOGISTIC or config.loss == HINGE)
    return target, not (is_too_large or (abs(target) < 1 and config.loss == HINGE))


@jit
def _finish(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    """Compute the outcomes' losses, and apply the link function to their predictions.

    Learning does not need either, so they are done afterwards, for many examples at a time.
    """
    config, spare = learner.config, learner.per_lane.spare
    for first in range(0, len(outcomes), WIDEST):
        chunk = outcomes[first : first + WIDEST]
        for at in range(len(chunk)):
            spare[at], spare[WIDEST + at] = chunk[at].clipped, chunk[at].target
            spare[2 * WIDEST + at] = chunk[at].prediction
        clipped, targets = load(spare, 0, WIDE), load(spare, WIDEST, WIDE)
        losses = loss_value(config.loss, config.tau, clipped, targets)
        if config.binary:
            predictions = where(clipped > 0, WIDE + 1, -1)
            losses = where(abs(targets) == 1, abs(predictions - targets) / 2, losses)
        else:
            predictions = apply_link(config.link, load(spare, 2 * WIDEST, WIDE))
        store(spare, 0, predictions)
        store(spare, WIDEST, losses)
        for at in range(len(chunk)):
            chunk[at].prediction, chunk[at].loss = spare[at], chunk[at].weight * spare[WIDEST + at]


class ScalarOutput(TaskOutput):
    """A `ScalarOutput` formats the predictions of a regression, or of two classes."""

    def notes_on(self, first: Piece) -> Iterator[str]:
        line = first.parser.text[first.parsed.labels["text_start"][0] :].data
        if re.match(rb"[ \t]*[0-9]+:[-+.0-9]+ ", line):
            yield (
                "the labels look like class:cost, whose cost is unused without --csoaa"
                " or --csoaa_ldf"
            )

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        if self.settings.reductions:
            from learners.linear.reductions.stack import top_reduction

            if lines := top_reduction(self.settings).lines(output, scored, labels):
                return lines
        values = scored.scores if output == "raw" else scored.outcomes["prediction"]
        return lines_of(labels, FIXED, values=values)

    def answer(self, output: str, batch: Batch, prediction: float, scores: Array) -> float:
        return prediction

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        target, prediction = scored.outcomes[["target", "prediction"]][-1].tolist()
        return "unknown" if math.isnan(target) else f"{target:.4f}", f"{prediction:.4f}"

    def summary_lines(self, totals: np.void) -> list[str]:
        """Return VW's summary lines on the best constant prediction, if ``totals`` can give it."""
        settings, distinct = self.settings, totals["distinct_labels"]
        low, high = sorted(totals["labels"].tolist())  # With one label, the other counts as 0.
        if low == high or not totals["labeled_weight"]:
            return []
        mean = totals["label_sum"] / totals["labeled_weight"]
        if distinct > 2 or settings.loss == "poisson":
            return [f"best constant = {mean:.6f}"] * (settings.loss in ("squared", "classic"))
        share = (mean - low) / (high - low)  # The higher label's share of the weight.
        labels, shares = np.array([low, high]), np.array([1 - share, share])
        constant = best_constant(settings, labels, shares)
        loss = shares @ losses_at(settings, constant, labels)
        return [f"best constant = {constant:.6f}", f"best constant's loss = {loss:.6f}"]

    def short_cut(self, output: str) -> ShortCut | None:
        return number_line


class ScalarMetrics(TaskMetrics):
    """A `ScalarMetrics` gives the metrics the errors of a regression, or two classes' results."""

    def columns(self) -> tuple[str, ...]:
        has_chances = "logistic" in (self.settings.loss, self.settings.link)
        return ("truth", "predicted", "scores", "error") + ("chance",) * has_chances

    def observe(self, column: str, batch: Batch, scored: ScoredGroups) -> Array:
        outcomes = scored.outcomes
        scores = outcomes["clipped"].astype(np.float64)
        labels = batch.labels["target"][scored.start : scored.end]  # As written: 0 is still 0.
        if column == "error":
            return outcomes["prediction"].astype(np.float64) - labels
        if len(invalid := labels[(np.abs(labels) % 1 > 0) | (np.abs(labels) > 1)]):
            raise InputError(f"these metrics need the labels 1 and -1 (or 0), not {invalid[0]:g}")
        if column == "chance":
            return sigmoid(np.where(labels > 0, scores, -scores))
        if column == "truth":
            return (labels > 0).astype(np.int8)
        if column == "scores":
            return outcomes["clipped"][:, None]
        # The threshold is halfway between the targets: 0.5 if a class is learned as 0, or else 0.
        halfway = np.where(outcomes["target"] == 0, 0.5, 0)
        return np.column_stack([outcomes["clipped"], halfway.astype(np.float32)])

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        link, score, target = self.settings.link, scores[:, 0], targets[:, 0]
        if link != "logistic" and not self.settings.binary:
            return {
                "error": (np.exp(np.minimum(score, 50)) if link == "poisson" else score) - target
            }
        chances = sigmoid(scores * [-1, 1])
        error = (chances[:, 1] if link == "logistic" else score) - target
        return class_columns(chances, (score > 0).astype(int), targets) | {"error": error}

    def predicted_classes(self, observed: Array, lowest: float) -> Array:
        (scores, halfway), learned_zero = observed.T, lowest >= 0 and not self.settings.binary
        return (scores > halfway.max(initial=0.5 * learned_zero)).astype(np.int8)

    def is_comparable(self) -> bool:
        return self.settings.binary

    def constant_losses(self, labels: Array, weights: Array) -> tuple[float, Array]:
        if self.settings.binary:
            return commonest(labels, weights)
        constant = best_constant(self.settings, labels, weights)
        return constant, losses_at(self.settings, constant, labels)


class Scalar(Task):
    """The `Scalar` task predicts one number for each example. It is the default task."""

    output_class, metrics_class = ScalarOutput, ScalarMetrics
    label_kind, finish, has_one_score = LabelKind.NUMBER, _finish, True
    smooth_losses: ClassVar[dict[str, str]] = {
        loss: loss for loss in ("squared", "logistic", "poisson")
    }

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        stage, score, update, predicted = base.stage, base.score, base.update, base.predicted
        predicts_first, importance_of = base.predicts_first, base.importance_of
        learns_at_once, describe = base.scores_itself and not predicts_first, base.describe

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
            outcomes = results.outcomes
            number = batch.group_offsets[group]
            label, variants = batch.labels[number], range(learner.config.variants)
            target, is_allowed = _checked(learner.config, label.target, results.negatives_seen)
            if not is_allowed:
                return Status.BAD_LABEL
            learns = may_learn and not np.isnan(target)
            importance = importance_of(learner, label, learns)
            outcomes[0][group].target, outcomes[0][group].weight = target, importance
            row = stage(learner, batch, lookup, number, learns)
            if learns_at_once and learns:
                widen_range(learner, target)
            needs_score = not (learns_at_once and learns and importance > 0)
            if needs_score and not score(learner, row, label.initial, np.float32):
                return Status.DIVERGED
            for variant in variants:
                outcomes[variant][group].prediction = predicted(learner, variant)
            if learns:
                widen_range(learner, target)
                store(per_lane.prediction, 0, clip(learner, lanes_of(learner, per_lane.raw, 0)))
                store(per_lane.target, 0, broadcast(target, learner.lanes))
                if importance > 0 and not update(learner, row, importance):
                    return Status.DIVERGED
            for variant in variants:  # The rule may have scored the row again.
                outcome, scores[variant] = outcomes[variant][group], per_lane.raw[variant]
                outcome.clipped = predicted(learner, variant)
                outcome.prediction = outcome.prediction if predicts_first else outcome.clipped
            if describe is not None:
                describe(learner, scores[1:])
            return Status.DONE

        return run

    def vw_options(self) -> list[tuple[str, object]]:
        return [("binary", self.settings.binary)]

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        label, loss = batch.labels["target"][batch.group_offsets[group]], self.settings.loss
        if loss == "poisson" and label < 0:
            return f"Poisson loss needs labels of 0 or more, not {label:g}"
        if label in (0, -1):
            return ZERO_AND_MINUS_ONE
        if loss == "hinge":
            return f"hinge loss needs the labels 1 and -1 (or 0), not {label:g}"
        advice = "for more than two classes add --oaa K"
        return f"logistic loss needs labels from -1 to 1, not {label:g}; {advice}"

    def smooth_loss(self) -> str | None:
        settings = self.settings
        has_other_link = settings.loss == "logistic" and settings.link != "logistic"
        return None if settings.binary or has_other_link else super().smooth_loss()

    def is_regression(self) -> bool:
        return self.settings.link == "identity" and not self.settings.binary


TASK = Scalar
