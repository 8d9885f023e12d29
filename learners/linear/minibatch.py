"""Mini-batch gradient descent: sum gradients at fixed weights, then move each weight once."""

from __future__ import annotations

import numpy as np

from features.batch import Batch
from features.kernels import jit
from features.kernels.lanes import Vector, lane_count, load, prefetch, sqrt, where
from learners.linear.ftrl import weigh_slopes
from learners.linear.losses import Float
from learners.linear.state import (
    SCALE,
    SQUARES,
    WEIGHT,
    Learner,
    fold_if_extreme,
    read_field,
    row_start,
    shrink,
    write_field,
)

# A batch may be a whole pass, so its float32 sum carries the rounding error along (Kahan).
GRADIENT, ROUNDING, IS_TOUCHED = 3, 4, 5
FIELDS = 6


@jit
def minibatch_update(learner: Learner, batch: Batch, row: int, importance: Float) -> bool:
    rule, lanes, state = learner.rule, learner.lanes, learner.state[0]
    features = range(batch.row_offsets[row], batch.row_offsets[row + 1])
    count = state.touched_count
    for feature in features:
        flag = row_start(rule, batch.hashes[feature]) + IS_TOUCHED * rule.field_size
        learner.touched[count] = batch.hashes[feature]
        count += learner.table[flag] == 0
        learner.table[flag] = 1
    state.touched_count = count
    for block in range(0, rule.field_size, lane_count(lanes)):
        if not weigh_slopes(learner, block, importance):
            continue
        slopes = load(learner.classes.factor, block, lanes)
        targets = load(learner.classes.target, block, lanes)
        for feature in features:
            place, value = row_start(rule, batch.hashes[feature]) + block, batch.values[feature]
            before = read_field(learner, place, GRADIENT)
            term = slopes * value - read_field(learner, place, ROUNDING)
            write_field(learner, place, GRADIENT, before + term)
            write_field(learner, place, ROUNDING, (before + term - before) - term)
            scale, size = (
                read_field(learner, place, SCALE),
                where(targets == targets, lanes + value, 0),
            )
            write_field(learner, place, SCALE, where(abs(size) > scale, abs(size), scale))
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
        later = learner.touched[min(entry + 16, state.touched_count - 1)]
        prefetch(learner.table, row_start(rule, later))
        start = row_start(rule, learner.touched[entry])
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
