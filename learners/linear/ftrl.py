"""Follow the regularised leader, proximal form (McMahan and others, 2013)."""

from __future__ import annotations

import numpy as np

from features.batch import Batch
from features.kernels import jit
from features.kernels.lanes import lane_bits, lane_count, load, sqrt, where
from learners.linear.losses import ZERO, Float, loss_slope
from learners.linear.state import (
    SQUARES,
    WEIGHT,
    Learner,
    read_field,
    row_start,
    shrink,
    write_field,
)

DUAL, ROOT = 2, 3  # The paper's z; and the root of SQUARES, kept to save taking it again.


@jit
def weigh_slopes(learner: Learner, block: int, importance: Float) -> bool:
    """Put importance times slope into ``classes.factor``. True if any class has a target."""
    rule, classes, any_learns = learner.rule, learner.classes, False
    for position in range(block, block + lane_count(learner.lanes)):
        prediction, target = classes.prediction[position], classes.target[position]
        learns = not np.isnan(target)
        slope = loss_slope(rule.loss, rule.tau, prediction, target) if learns else ZERO
        classes.factor[position] = slope * importance
        any_learns |= learns
    return any_learns


@jit
def ftrl_update(learner: Learner, batch: Batch, row: int, importance: Float) -> bool:
    rule, lanes = learner.rule, learner.lanes
    per_alpha = np.float32(1) / rule.ftrl_alpha
    for block in range(0, rule.field_size, lane_count(lanes)):
        if not weigh_slopes(learner, block, importance):
            continue
        slopes = load(learner.classes.factor, block, lanes)
        targets = load(learner.classes.target, block, lanes)
        learns, largest = targets == targets, lanes
        for feature in range(batch.row_offsets[row], batch.row_offsets[row + 1]):
            place = row_start(rule, batch.hashes[feature]) + block
            weights, gradient = read_field(learner, place, WEIGHT), slopes * batch.values[feature]
            squares = read_field(learner, place, SQUARES) + gradient * gradient
            root = sqrt(squares)
            growth = (root - read_field(learner, place, ROOT)) * per_alpha
            dual = read_field(learner, place, DUAL) + (gradient - growth * weights)
            pull = shrink(dual, rule.l1)
            leader = where(
                pull != 0, (0 - pull) / (rule.l2 + (rule.ftrl_beta + root) * per_alpha), 0
            )
            write_field(learner, place, WEIGHT, where(learns, leader, weights))
            write_field(learner, place, SQUARES, squares)
            write_field(learner, place, DUAL, dual)
            write_field(learner, place, ROOT, root)
            largest = where(largest > root, largest, root)
        if lane_bits(largest == np.inf):
            return False
    return True
