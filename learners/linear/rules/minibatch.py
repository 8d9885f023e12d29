"""This module holds mini-batch descent, which sums gradients and then moves each weight once."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Vector, lane_bits, lane_count, prefetch, sqrt, where
from learners.linear.losses import Float
from learners.linear.rows import Row, place_of, prefetch_rows
from learners.linear.rules.online import Online
from learners.linear.rules.rule import Rule, weighted_slopes
from learners.linear.state import (
    SCALE,
    SQUARES,
    WEIGHT,
    Learner,
    blocks_of,
    fold_regularisation,
    lanes_of,
    read_field,
    shrink,
    write_field,
)

# A batch may be a whole pass, so its float32 gradient uses Kahan's compensated summation.
_GRADIENT, _ROUNDING, _IS_TOUCHED = 3, 4, 5


@jit
def _touch_rows(learner: Learner, row: Row) -> None:
    """Add the example's rows of the weight table to `Learner.touched`, unless they are listed.

    Only the listed rows are updated when the mini-batch ends. Two loops are faster here than one.
    """
    table, were_touched, touched = learner.table[0], learner.work, learner.state[0].touched_count
    for feature in range(row.size):
        prefetch_rows(learner, table, row, feature, lane_count(learner.lanes) == 1)
        flag = place_of(learner, row, feature) + _IS_TOUCHED * lane_count(learner.lanes)
        were_touched[feature], table[flag] = table[flag], 1
    for feature in range(row.size):
        learner.touched[touched] = place_of(learner, row, feature)
        touched += were_touched[feature] == 0
    learner.state[0].touched_count = touched


@jit
def _update(learner: Learner, row: Row, importance: Float) -> bool:
    _touch_rows(learner, row)
    for block in blocks_of(learner):
        table = learner.table[block]
        predictions = lanes_of(learner, learner.per_lane.prediction, block)
        slopes, learns = weighted_slopes(learner, block, predictions, importance)
        for feature in range(row.size if lane_bits(learns) else 0):
            place, value = place_of(learner, row, feature), row.values[feature]
            before = read_field(learner, table, place, _GRADIENT)
            term = slopes * value - read_field(learner, table, place, _ROUNDING)
            write_field(learner, table, place, _GRADIENT, before + term)
            write_field(learner, table, place, _ROUNDING, (before + term - before) - term)
            scale = read_field(learner, table, place, SCALE)
            grows = learns & (scale < abs(value))
            if lane_bits(grows):
                write_field(learner, table, place, SCALE, where(grows, abs(value), scale))
    return True


@jit
def _adaptive_step(
    learner: Learner, table: Array, place: int, weights: Vector, gradient: Vector
) -> Vector:
    """Return the weights after an AdaGrad step, followed by a proximal step for L1 and L2."""
    squares = read_field(learner, table, place, SQUARES) + gradient * gradient
    write_field(learner, table, place, SQUARES, squares)
    rate = learner.state[0].rate[0] / (sqrt(squares) * read_field(learner, table, place, SCALE))
    moved, parameters = weights - rate * gradient, learner.parameters[0]
    if learner.config.regularises:
        moved = shrink(moved, rate * parameters.l1[0]) / (1 + rate * parameters.l2[0])
    return where(squares > 0, moved, weights)


@jit
def _close(learner: Learner) -> None:
    config, parameters, state = learner.config, learner.parameters[0], learner.state[0]
    state.time += 1
    is_plain = not (config.adaptive or config.normalized)
    rate = state.rate[0] * state.time ** -parameters.power_t[0]
    if is_plain:
        state.contraction[0] *= max(1 - parameters.l2[0] * rate, 1e-30)
        fold_regularisation(learner, True)
        rate /= state.contraction[0]
        state.gravity[0] += parameters.l1[0] * rate
    per_example, count = np.float32(1 / state.batch_size), state.touched_count
    for block in blocks_of(learner):
        table = learner.table[block]
        for entry in range(count):
            prefetch(table, learner.touched[min(entry + 16, count - 1)])
            place = learner.touched[entry]
            weights = read_field(learner, table, place, WEIGHT)
            gradient = read_field(learner, table, place, _GRADIENT) * per_example
            if is_plain:
                weights -= gradient * rate
            else:
                weights = _adaptive_step(learner, table, place, weights, gradient)
            write_field(learner, table, place, WEIGHT, weights)
            for field in (_GRADIENT, _ROUNDING, _IS_TOUCHED):
                write_field(learner, table, place, field, learner.lanes)
    state.batch_size = state.touched_count = 0


@jit
def _count_example(learner: Learner, importance: float) -> None:
    learner.state[0].batch_size += 1
    if learner.state[0].batch_size == learner.config.minibatch:
        _close(learner)


class Minibatch(Rule):
    update, after_example, close_minibatch = _update, _count_example, kernel(_close)
    accumulators, takes_switches, tuned_values = Online.accumulators, True, Online.tuned_values

    def stored_fields(self) -> int:
        return Online(self.settings).stored_fields()

    def row_fields(self, lanes: int) -> int:
        return 6

    def vw_options(self, is_resumable: bool) -> list[tuple[str, object]]:
        return []

    def couples_classes(self) -> bool:
        return True

    def start_time(self) -> float:
        return 0.0


RULE = Minibatch
