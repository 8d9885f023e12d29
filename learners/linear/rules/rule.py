"""This module defines the interface that every update rule implements."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from features.kernels import Array, Kernel, jit
from features.kernels.lanes import Vector, broadcast, first_lane, load, sum_pieces, where
from learners.epochs import Log, silent
from learners.linear.index import RowIndex
from learners.linear.losses import Float, loss_slope
from learners.linear.rows import Row, place_of
from learners.linear.settings import Settings
from learners.linear.state import ONE_LANE, SQUARES, WIDE, WIDEST, Learner, lanes_of
from learners.linear.vector_math import power_of


@jit
def _no_update(learner: Learner, row: Row, importance: Float) -> bool:
    return True


@jit
def _advance_time(learner: Learner, importance: float) -> None:
    learner.state[0].time += importance


@jit
def sum_of_squares(row: Row) -> Float:
    total = WIDE
    for at in range(0, row.size, WIDEST):
        values = load(row.values, at, WIDE)
        total += values * values
    return first_lane(sum_pieces(total, ONE_LANE))


@jit
def decayed_rate(learner: Learner) -> Float:
    """Return the learning rate of plain SGD for an example of importance 1."""
    time = broadcast(learner.state[0].time + 1, ONE_LANE)
    decay = power_of(time, -load(learner.parameters[0].power_t, 0, ONE_LANE))
    return learner.state[0].rate[0] * first_lane(decay)


@jit
def _plain_sensitivity(
    learner: Learner, row: Row, prediction: Float, target: Float, importance: Float
) -> Float:
    return decayed_rate(learner) * sum_of_squares(row)


def leader_sensitivity(field: int) -> Callable[..., Float]:
    """Return VW's `Rule.sensitivity` for FTRL and its kin, whose rates fall with this ``field``."""

    @jit
    def sensitivity(
        learner: Learner, row: Row, prediction: Float, target: Float, importance: Float
    ) -> Float:
        parameters, table, total = learner.parameters[0], learner.table[0], np.float32(0)
        for feature in range(row.size):
            root = np.sqrt(table[place_of(learner, row, feature) + field])
            inertia = (parameters.ftrl_beta[0] + root) / parameters.ftrl_alpha[0] + parameters.l2[0]
            total += np.sign(row.values[feature]) / inertia
        return total

    return sensitivity


class Rule:
    """A `Rule` updates the weights. This base class learns nothing, and serves for predicting."""

    #: This jit function learns from a row, in the lanes that have a target. The importance is a
    #: number, or a vector for a learner on one block. The result is False after an overflow.
    update: ClassVar[Callable[..., bool]] = _no_update
    after_example: ClassVar[Callable[..., None]] = _advance_time
    #: This jit function takes ``learner, row, prediction, target, importance``, for one lane. It
    #: returns how fast learning the target would move the prediction, and changes nothing.
    sensitivity: ClassVar[Callable[..., Float]] = _plain_sensitivity
    #: A kernel that ends the open mini-batch. A rule that has one gets `Learner.touched`.
    close_minibatch: ClassVar[Kernel[[Learner], None] | None] = None

    #: A name for the fields beside a weight. Rules with the same name can resume from each other.
    accumulators: ClassVar[str] = ""
    #: Whether --adaptive, --normalized, --invariant, --sgd and -C mean anything.
    takes_switches: ClassVar[bool] = False
    #: The defaults of --ftrl_alpha and --ftrl_beta, if the rule takes them.
    defaults: ClassVar[dict[str, float]] = {}
    #: The settings that may differ between the lanes of one model.
    lane_settings: ClassVar[Sequence[str]] = ()
    #: The setting that acts as the learning rate, and the values that --tune tries for others.
    rate_setting: ClassVar[str] = "learning_rate"
    tuned_values: ClassVar[dict[str, Sequence[float]]] = {}
    #: Whether VW predicts in a call of its own, before the label widens the range.
    predicts_first: ClassVar[bool] = False
    #: Whether `update` scores the row itself, and leaves the score in ``per_lane.raw``.
    scores_itself: ClassVar[bool] = False
    #: Whether the rule moves the weights only between passes.
    needs_passes: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings, self.has_converged = settings, False
        self.log: Log = silent

    def finish_pass(self, table: Array, index: RowIndex, state: Array, sums: Array) -> None:
        """End a pass, given the weight rows in use and, in ``sums``, `LinearModel.normalisers`."""

    def take_step(self, table: Array) -> None:
        """Take the step that `finish_pass` planned, unless it has already been taken."""

    def stored_fields(self) -> int:
        """Return how many fields of a table row (the weight and its accumulators) a model saves."""
        return 1

    def row_fields(self, lanes: int) -> int:
        return self.stored_fields()

    def can_imply_scales(self) -> bool:
        """Return whether the table can omit the weights' scales while all feature values are 1.

        A scale is the largest absolute feature value that a weight has met. An omitted scale is
        taken to be 1 if the weight's sum of squared gradients is above 0, and otherwise 0.
        """
        return False

    def blank_fields(self) -> list[float]:
        """Return the initial values of a table row's leading fields. The rest start at 0."""
        return [self.settings.initial_weight]

    def with_derived_fields(self, values: Array) -> Array:
        """Return ``values[row, field, class]`` plus unsaved fields, such as FTRL's cached roots."""
        return values

    def evidence(self, values: Array) -> Array:
        """Return how much each weight has learned, such as its sum of squared gradients.

        When parallel workers' models are averaged, each is weighted by its increase in this number.
        The shape is ``[row, 1, class]``.
        """
        return values[:, SQUARES, None] if values.shape[1] > 1 else np.zeros_like(values)

    def vw_stride(self) -> int:
        """Return how many floats VW stores per weight. This is needed to match its random seeds."""
        return 4

    def vw_fields(self) -> list[int]:
        """Return the indices of the fields that VW saves to resume training, in VW's order.

        The list is empty if VW cannot resume this rule.
        """
        return []

    def vw_options(self, is_resumable: bool) -> list[tuple[str, object]]:
        """Return the rule's flags that VW keeps in a model, with their values."""
        return [(self.settings.rule, True)]

    def needs_running_sums(self) -> bool:
        """Return whether `update` needs a `Row`'s sums over the features that share a weight."""
        return False

    def couples_classes(self) -> bool:
        """Return whether one class's update can affect another's, so threads cannot split them."""
        return False

    def is_plain_descent(self) -> bool:
        """Return whether all weights share one learning rate, which decays with time."""
        return False

    def start_time(self) -> float:
        return self.settings.initial_t or 0.0

    def start_norm(self) -> float:
        """Return the initial value of the sums that ``--normalized`` keeps, for the first class."""
        return 0.0

    def base_rate(self) -> float:
        """Return the value of ``-l``, or its default."""
        return 0.5 if self.settings.learning_rate is None else self.settings.learning_rate

    def start_rate(self) -> float:
        return self.base_rate()

    def value_of(self, name: str) -> float:
        """Return a numeric setting, or its default if it is not set."""
        value = self.base_rate() if name == "learning_rate" else getattr(self.settings, name)
        return self.defaults.get(name, 0.0) if value is None else value


def rule_of(settings: Settings) -> Rule:
    return importlib.import_module(f"{__package__}.{settings.rule}").RULE(settings)


@jit
def weighted_slopes(
    learner: Learner, block: int, predictions: Vector, importance: Float
) -> tuple[Vector, Vector]:
    """Return the loss's slope times ``importance`` for each lane of a block.

    Also return a mask of the lanes that have a target. The other lanes' slopes are 0.
    """
    targets = lanes_of(learner, learner.per_lane.target, block)
    slopes = loss_slope(learner.config.loss, learner.config.tau, predictions, targets)
    return where(targets == targets, slopes * importance, 0), targets == targets
