"""How an update rule describes itself."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from features.kernels import Array, Kernel, jit
from features.kernels.lanes import Vector, where
from learners.epochs import Log, silent
from learners.linear.index import RowIndex
from learners.linear.losses import Float, loss_slope
from learners.linear.rows import Row
from learners.linear.settings import Settings
from learners.linear.state import SQUARES, Learner, lanes_of


@jit
def _no_update(learner: Learner, row: Row, importance: Float) -> bool:
    return True


@jit
def _advance_time(learner: Learner, importance: float) -> None:
    learner.state[0].time += importance


class Rule:
    """A rule under some settings. This one learns nothing, and so serves for predicting."""

    #: Learns from a row, in the lanes that have a target. The importance is a number, or a vector
    #: for a learner on one block. False if the numbers have overflowed.
    update: ClassVar[Callable[..., bool]] = _no_update
    after_example: ClassVar[Callable[..., None]] = _advance_time
    #: A kernel that ends the open mini-batch. If there is one, it gets `Learner.touched`.
    close_minibatch: ClassVar[Kernel[[Learner], None] | None] = None

    #: Rules with the same name for what they keep beside a weight can go on from each other.
    accumulators: ClassVar[str] = ""
    #: Whether --adaptive, --normalized, --invariant, --sgd and -C mean anything.
    takes_switches: ClassVar[bool] = False
    #: For --ftrl_alpha and --ftrl_beta, if the rule takes them.
    defaults: ClassVar[dict[str, float]] = {}
    #: The settings that may differ between the lanes of one model.
    lane_settings: ClassVar[Sequence[str]] = ()
    #: The setting that acts as the rate; and the values that --tune tries for others.
    rate_setting: ClassVar[str] = "learning_rate"
    tuned_values: ClassVar[dict[str, Sequence[float]]] = {}
    #: Whether VW predicts in a call of its own, before the label widens the range.
    predicts_first: ClassVar[bool] = False
    #: Whether `update` needs no score, and leaves its own in ``per_lane.raw``.
    scores_itself: ClassVar[bool] = False
    #: Whether it moves the weights only between passes.
    needs_passes: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings, self.has_converged = settings, False
        self.log: Log = silent

    def finish_pass(self, table: Array, index: RowIndex, state: Array, sums: Array) -> None:
        """Given the rows in use, and `LinearModel.normalisers`."""

    def take_step(self, table: Array) -> None:
        """The one that `finish_pass` planned, unless it has been taken."""

    def stored_fields(self) -> int:
        """How many of a row's fields last from one example to the next."""
        return 1

    def row_fields(self, lanes: int) -> int:
        return self.stored_fields()

    def can_imply_scales(self) -> bool:
        """Whether, while all values are 1, a row's scale is 1 if it has squares and otherwise 0."""
        return False

    def blank_fields(self) -> list[float]:
        """The first fields of a row that no example has touched."""
        return [self.settings.initial_weight]

    def with_derived_fields(self, values: Array) -> Array:
        """The stored ``values[row, field, class]``, and any fields that follow from them."""
        return values

    def evidence(self, values: Array) -> Array:
        """What rises as a weight learns, by row, one field and class. Workers average by it."""
        return values[:, SQUARES, None] if values.shape[1] > 1 else np.zeros_like(values)

    def vw_stride(self) -> int:
        """The floats that a weight takes in VW, which some of its random numbers depend on."""
        return 4

    def vw_fields(self) -> list[int]:
        """The fields that VW stores to resume, in its order; none if it lacks the rule."""
        return []

    def vw_options(self, is_resumable: bool) -> list[tuple[str, Any]]:
        """The flags that VW keeps in a model, with their values."""
        return [(self.settings.rule, True)]

    def needs_running_sums(self) -> bool:
        """Whether `update` uses those of a `Row`."""
        return False

    def couples_classes(self) -> bool:
        """Whether one class's update can affect another's. If not, threads may share them out."""
        return False

    def is_plain_descent(self) -> bool:
        """Whether all weights have one rate, which falls with the time."""
        return False

    def start_time(self) -> float:
        return self.settings.initial_t or 0.0

    def start_norm(self) -> float:
        """What the first class's sums of norms and of importances start from."""
        return 0.0

    def base_rate(self) -> float:
        """``-l``, or its default."""
        return 0.5 if self.settings.learning_rate is None else self.settings.learning_rate

    def start_rate(self) -> float:
        return self.base_rate()

    def value_of(self, name: str) -> float:
        """A numeric setting, with the default filled in."""
        value = self.base_rate() if name == "learning_rate" else getattr(self.settings, name)
        return self.defaults.get(name, 0.0) if value is None else value


def rule_of(settings: Settings) -> Rule:
    return importlib.import_module(f"{__package__}.{settings.rule}").RULE(settings)


@jit
def weighted_slopes(
    learner: Learner, block: int, predictions: Vector, importance: Float
) -> tuple[Vector, Vector]:
    """For a block's lanes: importance times slope, and which of them have a target."""
    targets = lanes_of(learner, learner.per_lane.target, block)
    slopes = loss_slope(learner.config.loss, learner.config.tau, predictions, targets)
    return where(targets == targets, slopes * importance, 0), targets == targets
