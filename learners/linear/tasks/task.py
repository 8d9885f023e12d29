"""How a task describes itself: its labels, its kernels, and how its answers are shown."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from features.batch import Batch
from features.kernels import Array
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.base import BaseLearner
from learners.linear.lines import Lines
from learners.linear.results import ScoredGroups, Status
from learners.linear.settings import Settings
from learners.linear.tasks import TASKS


class Task:
    """A task under some settings.

    An ``output`` is ``"predictions"``, ``"raw"``, or one of `outputs`, which flags ask for.
    """

    label_kind: ClassVar[LabelKind]
    #: Whether an example is a group of rows.
    is_grouped: ClassVar[bool] = False
    #: Whether an example has one score, of a regression or of two classes.
    has_one_score: ClassVar[bool] = False
    #: Whether every class, or candidate, gets a score of its own.
    scores_each: ClassVar[bool] = True
    #: The losses that the batch solver can take, and its names for them.
    smooth_losses: ClassVar[dict[str, str]] = {}
    outputs: ClassVar[tuple[str, ...]] = ()
    #: Whether examples move the time that plain SGD's rate falls with. In VW, some tasks' do not.
    has_clock: ClassVar[bool] = True
    #: Whether an example needs few of the problems. Each then has a block of its own.
    picks_problems: ClassVar[bool] = False
    #: Whether threads can share out the blocks.
    is_parallel: ClassVar[bool] = True
    #: Whether the data decides if classes count from 0 or 1.
    has_indexing: ClassVar[bool] = False
    can_audit: ClassVar[bool] = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def runner_for(cls, base: BaseLearner) -> Callable[..., Status]:
        """A jit function of ``batch, lookup, group, scores, learner, may_learn, results``.

        It scores a group and lets the base learn, in the learner's blocks alone. It sets the first
        variant's target and weight.
        """
        raise NotImplementedError

    #: A jit function of ``batch, learner, start, outcomes, scores, variant``, for some groups that
    #: have been run. It sets one variant's predictions and losses.
    finish: ClassVar[Callable[..., None]]

    def score_count(self) -> int:
        """For each row."""
        return self.settings.classes if self.scores_each else 1

    def room_for(self, longest_row: int) -> int:
        """The features in the longest row that the task stages."""
        return longest_row

    def workings(self, room: int) -> Any:
        """`Learner.task`."""
        return ()

    @classmethod
    def settings_for(cls, value: Any) -> dict[str, Any]:
        """What the value of the task's flag means."""
        return {"classes": value}

    def vw_options(self) -> list[tuple[str, Any]]:
        """The flags that VW keeps in a model, with their values."""
        return [(TASKS[self.settings.task].flag, self.settings.classes)]

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        """The cause of `Status.BAD_LABEL`."""
        raise NotImplementedError

    def labels_in(self, batch: Batch) -> Array:
        """All the numbers or classes that a batch names."""
        return batch.labels["target"]

    def targets_in(self, batch: Batch) -> Array:
        """For the batch solver, by example and score. Of a class, only its number from 0."""
        return batch.labels["target"][:, None].astype(float)

    def smooth_loss(self) -> str | None:
        """The batch solver's name for the loss, if it can take it."""
        return self.smooth_losses.get(self.settings.loss)

    def is_regression(self) -> bool:
        """Whether the scores are in the labels' own units."""
        return False

    def notes_on(self, first: Piece) -> Iterator[str]:
        """Signs, in the first examples, that a flag is missing."""
        return iter(())

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        """What ``-p`` or ``-r`` writes for a scored, whose rows have these labels."""
        raise NotImplementedError

    def gap(self, output: str, labels: Array) -> bytes:
        """For a group that is skipped: ``nan`` on each line where it would have had an answer."""
        return b"nan\n"

    def answer(self, output: str, batch: Batch, prediction: float, scores: Array) -> Any:
        """What a `Workspace` gives for a batch's first group."""
        return int(prediction)

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        """The last group's label and prediction, for the progress table."""
        outcome = scored.outcomes[-1]
        label = "unknown"
        if not math.isnan(target := outcome["target"]):
            label = self.class_name(target) if self.label_kind == LabelKind.CLASS else "known"
        return label, self.class_name(outcome["prediction"])

    def class_name(self, number: float) -> str:
        names = self.settings.class_names
        return names[int(number) - 1] if names else str(int(number))

    def scored_classes(self, batch: Batch, row: int, first_class: int) -> list[int]:
        """Their places, from 0, in the order in which VW scores them."""
        return list(range(self.settings.classes))

    def columns(self) -> tuple[str, ...]:
        """Those that `observe` can give, which decide the metrics."""
        return ("is_right",)

    def observe(self, column: str, batch: Batch, scored: ScoredGroups) -> Array:
        """An entry for each group, which means nothing if that is unlabeled. See `metrics`."""
        return scored.outcomes["loss"] == 0

    def columns_from(self, scores: Array, targets: Array) -> dict[str, Array]:
        """As `observe`, from the scores by example and class, and what `targets_in` gives."""
        raise NotImplementedError

    def predicted_classes(self, observed: Array, lowest: float) -> Array:
        """From the whole of the column ``"predicted"``, and the model's lowest prediction."""
        return observed

    def is_comparable(self) -> bool:
        """Whether the reported loss is the same measure under every loss function."""
        return True

    def constant_losses(self, labels: Array, weights: Array) -> tuple[float, Array] | None:
        """The one prediction that would do best on these labels, and its loss on each."""
        return None

    def summary_lines(self, totals: np.void) -> list[str]:
        return []


def task_class(name: str) -> type[Task]:
    return importlib.import_module(f"{__package__}.{name}").TASK


def task_of(settings: Settings) -> Task:
    is_sampled = 0 < settings.subsample < settings.classes
    return task_class("subsample" if is_sampled else settings.task)(settings)


def commonest(labels: Array, weights: Array) -> tuple[float, Array]:
    """`Task.constant_losses`, where the loss counts mistakes."""
    distinct, places = np.unique(labels, return_inverse=True)
    constant = distinct[np.bincount(places, weights).argmax()]
    return constant, labels != constant


def class_columns(chances: Array, predicted: Array, targets: Array) -> dict[str, Array]:
    """`Task.columns_from`, for classes. One that has no score had no chance."""
    truth = targets[:, 0].clip(-1, 1 << 30).astype(int)
    chance = (chances * (truth[:, None] == np.arange(chances.shape[1]))).sum(axis=1)
    return {"truth": truth, "predicted": predicted, "scores": chances, "chance": chance}
