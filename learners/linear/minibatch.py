"""Mini-batch gradient descent: sum gradients at fixed weights, then move each weight once."""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from features.kernels.lanes import Vector, lane_bits, lane_count, prefetch, sqrt, where
from learners.linear.ftrl import weighted_slopes
from learners.linear.losses import Float
from learners.linear.rows import prefetch_row
from learners.linear.state import (
    SCALE,
    SQUARES,
    WEIGHT,
    Learner,
    fold_if_extreme,
    read_field,
    shrink,
    write_field,
)

# A batch may be a whole pass, so its float32 sum carries the rounding error along (Kahan).
GRADIENT, ROUNDING, IS_TOUCHED = 3, 4, 5
FIELDS = 6


@jit
def _touch_rows(learner: Learner, count: int) -> None:
    """List the new rows. In one loop, each read of the table would wait for the list to grow."""
    staged, touched = learner.row, learner.state[0].touched_count
    were_touched = staged.rates  # Free, as this rule has no rates.
    for feature in range(count):
        prefetch_row(learner, feature)
        flag = staged.places[feature] + IS_TOUCHED * learner.rule.field_size
        were_touched[feature], learner.table[flag] = learner.table[flag], 1
    for feature in range(count):
        learner.touched[touched] = staged.places[feature]
        touched += were_touched[feature] == 0
    learner.state[0].touched_count = touched


@jit
def minibatch_update(learner: Learner, count: int, importance: Float) -> bool:
    rule, staged = learner.rule, learner.row
    _touch_rows(learner, count)
    for block in range(0, rule.field_size, lane_count(learner.lanes)):
        slopes, learns = weighted_slopes(learner, block, importance)
        for feature in range(count if lane_bits(learns) else 0):
            place, value = staged.places[feature] + block, staged.values[feature]
            before = read_field(learner, place, GRADIENT)
            term = slopes * value - read_field(learner, place, ROUNDING)
            write_field(learner, place, GRADIENT, before + term)
            write_field(learner, place, ROUNDING, (before + term - before) - term)
            scale = read_field(learner, place, SCALE)
            grows = learns & (scale < abs(value))
            if lane_bits(grows):
                write_field(learner, place, SCALE, where(grows, abs(value), scale))
    return True


@jit
def _adaptive_step(learner: Learner, place: int, weights: Vector, gradient: Vector) -> Vector:
    """Each weight has its own rate, so L1 and L2 are a proximal step at that rate."""
    rule = learner.rule
    squares = read_field(learner, place, SQUARES) + gradient * gradient
    write_field(learner, place, SQUARES, squares)
    rate = learner.state[0].rate / (sqrt(squares) * read_field(learner, place, SCALE))
    moved = weights - rate * gradient
    if rule.l1 or rule.l2:
        pull = rate * rule.l1
        moved = shrink(moved, pull) / (1 + rate * rule.l2)
    return where(squares > 0, moved, weights)


@jit
def close_minibatch(learner: Learner) -> None:
    rule, lanes, state = learner.rule, learner.lanes, learner.state[0]
    if state.batch_size == 0:
        return
    state.time += 1
    is_plain, per_example = not (rule.adaptive or rule.normalized), np.float32(1 / state.batch_size)
    rate = state.rate * state.time**-rule.power
    if is_plain:
        state.contraction *= max(1 - rule.l2 * rate, 1e-30)
        fold_if_extreme(learner)
        rate /= state.contraction
        state.gravity += rule.l1 * rate
    for entry in range(state.touched_count):
        prefetch(learner.table, learner.touched[min(entry + 16, state.touched_count - 1)])
        start = learner.touched[entry]
        learner.table[start + IS_TOUCHED * rule.field_size] = 0
        for place in range(start, start + rule.field_size, lane_count(lanes)):
            weights = read_field(learner, place, WEIGHT)
            gradient = read_field(learner, place, GRADIENT) * per_example
            if is_plain:
                weights -= gradient * rate
            else:
                weights = _adaptive_step(learner, place, weights, gradient)
            write_field(learner, place, WEIGHT, weights)
            write_field(learner, place, GRADIENT, lanes)
            write_field(learner, place, ROUNDING, lanes)
    state.batch_size = state.touched_count = 0
