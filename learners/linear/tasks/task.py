"""This module defines `Task`, `TaskOutput` and `TaskMetrics`, the base classes of every task."""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from features.batch import Batch
from features.kernels import Array
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import Lines, ShortCut
from learners.linear.results import ScoredGroups, Status
from learners.linear.settings import Settings
from learners.options.table import TASKS


class TaskOutput:
    """A `TaskOutput` says how a task's answers are shown. The `Formatter` and the report use it.

    An ``output`` is "predictions", "raw", or one of the task's `Task.outputs`.
    """

    #: Whether an empty line follows each example's prediction.
    ends_with_empty_line = False

    def __init__(self, task: Task) -> None:
        self.settings, self._has_class_labels = task.settings, task.label_kind == LabelKind.CLASS

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        """Return what ``-p`` or ``-r`` writes for scored groups, whose rows have ``labels``."""
        raise NotImplementedError

    def short_cut(self, output: str) -> ShortCut | None:
        """Return a plain Python function that formats one example faster than `lines`, or None."""
        return None

    def gap(self, output: str, labels: Array) -> bytes:
        """Return the lines for a skipped group, with ``nan`` wherever an answer would be."""
        return b"nan\n"

    def answer(
        self, output: str, batch: Batch, prediction: float, scores: Array
    ) -> float | Sequence[float]:
        """Return the prediction for a batch's first group as `Workspace.predict` returns it."""
        return int(prediction)

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        """Return the last group's label and prediction, as the progress table shows them."""
        outcome = scored.outcomes[-1]
        label = "unknown"
        if not math.isnan(target := outcome["target"]):
            label = self._class_name(target) if self._has_class_labels else "known"
        return label, self._class_name(outcome["prediction"])

    def _class_name(self, number: float) -> str:
        names = self.settings.class_names
        return names[int(number) - 1] if names else str(int(number))

    def scored_classes(self, batch: Batch, row: int, first_class: int) -> list[int]:
        """Return the classes that ``--audit`` lists for a row, counted from 0, in VW's order."""
        return list(range(self.settings.classes))

    def in_vw_order(self, traced: list[Any], has_learned: bool, learns: bool) -> list[Any]:
        """Return a group's traced scores as VW audits them. ``learns`` is false under ``-t``."""
        return traced

    def notes_on(self, first: Piece) -> Iterator[str]:
        """Yield a hint for the user if ``first``, the data's start, suggests a missing flag."""
        return iter(())

    def summary_lines(self, totals: np.void) -> list[str]:
        """Return the task's own lines for the summary of a run."""
        return []

    def closing_lines(self) -> list[str]:
        """Return those of the task's lines that VW prints after the number of features."""
        return []


class TaskMetrics:
    """A `TaskMetrics` turns a task's results into the inputs of the module `metrics`.

    These are *columns*: named arrays, such as "truth" or "error", with an entry for each example.
    """

    def __init__(self, task: Task) -> None:
        self.settings = task.settings

    def columns(self) -> tuple[str, ...]:
        """Return the names of the metrics' inputs, such as "truth", that `observe` can give.

        They decide which metrics the task has.
        """
        return ("is_right",)

    def observe(self, column: str, batch: Batch, scored: ScoredGroups) -> Array:
        """Return one input of the metrics, such as "truth", with an entry for each scored group.

        An unlabelled group's entry is meaningless.
        """
        return scored.outcomes["loss"] == 0

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        """Return all the metrics' input columns, by name, computed from ``scores[example, class]``.

        ``targets`` has the right answers, in the form that `Task.targets_in` returns.
        """
        raise NotImplementedError

    def predicted_classes(self, observed: Array, lowest: float) -> Array:
        """Turn the predictions that `observe` has collected into classes, counted from 0.

        ``lowest`` is the bottom of the model's prediction range. With two classes, it helps to tell
        whether the threshold is 0 or 0.5.
        """
        return observed

    def is_comparable(self) -> bool:
        """Return whether reported losses can be compared across ``--loss_function`` values.

        They can if the task reports a measure of its own, such as the error rate.
        """
        return True

    def constant_losses(self, labels: Array, weights: Array) -> tuple[float, Array] | None:
        """Return the best constant prediction for these labels, and its loss on each label."""
        return None


class Task:
    """A `Task` reduces one kind of prediction, such as multiclass, to the base learner's scores.

    It reads its own kind of label, asks a `BaseLearner` for scores, and gives it targets to learn.
    """

    label_kind: ClassVar[LabelKind]
    output_class: ClassVar[type[TaskOutput]]
    metrics_class: ClassVar[type[TaskMetrics]]
    #: This jit function takes ``batch, learner, start, outcomes, scores, variant``. It sets one
    #: variant's predictions and losses, for the groups that have been run.
    finish: ClassVar[Callable[..., None]]

    #: Whether an example is a group of rows.
    is_grouped: ClassVar[bool] = False
    #: Whether an example has one score, as in a regression or with two classes.
    has_one_score: ClassVar[bool] = False
    #: Whether every class, or candidate, gets a score of its own.
    scores_each: ClassVar[bool] = True
    #: The losses that the batch solver can take, and the solver's names for them.
    smooth_losses: ClassVar[dict[str, str]] = {}
    #: The options for other outputs, such as "probabilities", that the task takes.
    outputs: ClassVar[tuple[str, ...]] = ()
    #: Whether examples advance the clock that decays plain SGD's rate. In VW, this varies by task.
    has_clock: ClassVar[bool] = True
    #: Whether an example needs only a few of the scores. Each score then has a block of its own.
    picks_problems: bool = False
    #: Whether threads can share out the blocks.
    is_parallel: ClassVar[bool] = True
    #: Whether the data decides if classes count from 0 or from 1.
    has_indexing: ClassVar[bool] = False
    #: Whether the task gets each candidate through `BaseLearner.stage`, so that grids will do.
    takes_grids: bool = False
    can_audit: ClassVar[bool] = True
    #: Whether batches must come with their repeats marked: see `lookup`.
    needs_repeats: bool = True
    #: Whether predicting calls `BaseLearner.sensitivity`.
    needs_sensitivity: bool = False
    #: What the task itself has counted while learning. The model stores these numbers.
    counters: Array = np.zeros(0)

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: In a sweep, these are the settings of each of the model's lanes.
        self.variants: Sequence[Settings] = [settings]

    def lane_settings(self) -> tuple[str, ...] | None:
        """Return the task's settings that lanes may differ in, or None if no lanes are free."""
        return None if TASKS[self.settings.task].has_classes or self.settings.reductions else ()

    @functools.cached_property
    def output(self) -> TaskOutput:
        return self.output_class(self)

    @functools.cached_property
    def metrics(self) -> TaskMetrics:
        return self.metrics_class(self)

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        """Return a jit function that scores one group and, if ``may_learn``, learns from it.

        It takes ``batch, lookup, group, scores, learner, may_learn, results``, and handles only the
        classes assigned to ``learner``. It writes the group's target and importance to
        ``results.outcomes[0][group]``.
        """
        raise NotImplementedError

    def run_function(self, base: BaseLearner) -> Callable[..., Status]:
        """Return the function of `runner_for`. Equal tasks and bases get the same object."""
        return _cached_runner(type(self), base)  # type: ignore[arg-type]

    def most_scorings(self) -> int:
        """Return how often a row may be traced, at most: see `trace`."""
        return int(self.is_grouped)

    def rows_in_count(self) -> int:
        """Return how many rows the report's number of features is shared among."""
        return 1

    def score_count(self) -> int:
        """Return the number of scores that each row gets."""
        return self.settings.classes if self.scores_each else 1

    def room_for(self, longest_row: int) -> int:
        """Return the most features that the task may put in a row, given the data's longest row."""
        return longest_row

    def workings(self, room: int) -> tuple[object, ...]:
        """Return the task's working arrays, which its kernels find in `Learner.task`."""
        return ()

    @classmethod
    def settings_for(cls, value: object) -> dict[str, object]:
        """Return the settings that follow from the task flag's value, such as 3 in ``--oaa 3``."""
        return {"classes": value}

    def vw_options(self) -> list[tuple[str, object]]:
        """Return the task's flags that VW keeps in a model, with their values."""
        return [(TASKS[self.settings.task].flag, self.settings.classes)]

    def vw_counters(self) -> dict[str, int]:
        """Return those `counters` that VW keeps in a model, under the names in its text format."""
        return {}

    def counters_from_vw(self, numbers: list[int]) -> Array:
        """Return the `counters` that these values of `vw_counters` stand for."""
        return self.counters

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        """Return the reason why a group got `Status.BAD_LABEL`."""
        raise NotImplementedError

    def labels_in(self, batch: Batch) -> Array:
        """Return all the numbers or classes that a batch's labels name."""
        return batch.labels["target"]

    def targets_in(self, batch: Batch) -> Array:
        """Return a batch's labels as ``targets[example, column]``, for `learners.solver`.

        A number or a class takes one column, and classes count from 0. Costs and sets of labels
        take a column for each class.
        """
        return batch.labels["target"][:, None].astype(float)

    def smooth_loss(self) -> str | None:
        """Return `learners.solver`'s name for the model's loss, or None if it lacks that loss."""
        return self.smooth_losses.get(self.settings.loss)

    def is_regression(self) -> bool:
        """Return whether the scores are in the labels' own units."""
        return False


@functools.cache
def _cached_runner(task: type[Task], base: BaseLearner) -> Callable[..., Status]:
    return task.runner_for(base)


def task_class(name: str) -> type[Task]:
    module = TASKS[name].module if name in TASKS else ""
    return importlib.import_module(f"{__package__}.{module or name}").TASK


def task_of(settings: Settings) -> Task:
    variants = {
        "subsample": 0 < settings.subsample < settings.classes,
        "cb_eval": settings.evaluates,
        "explore_eval": settings.explore_eval,
    }
    return task_class(next(filter(variants.get, variants), settings.task))(settings)


def commonest(labels: Array, weights: Array) -> tuple[float, Array]:
    """Return the class with the most total weight, and its 0/1 loss on each of the labels."""
    distinct, places = np.unique(labels, return_inverse=True)
    constant = distinct[np.bincount(places, weights).argmax()]
    return constant, labels != constant


def class_columns(chances: Array, predicted: Array, targets: Array) -> dict[str, Array]:
    """Return the metrics' input columns for a classifier, given ``chances[example, class]``.

    A true class that has no column in ``chances`` gets the probability 0.
    """
    truth = targets[:, 0].clip(-1, 1 << 30).astype(int)
    chance = (chances * (truth[:, None] == np.arange(chances.shape[1]))).sum(axis=1)
    return {"truth": truth, "predicted": predicted, "scores": chances, "chance": chance}
