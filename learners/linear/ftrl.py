"""Follow the regularised leader, proximal form (McMahan and others, 2013)."""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from features.kernels.lanes import Vector, lane_bits, lane_count, load, sqrt, where
from learners.linear.losses import Float, loss_slope
from learners.linear.rows import prefetch_row
from learners.linear.state import (
    SQUARES,
    WEIGHT,
    Learner,
    read_field,
    shrink,
    write_four_fields,
)

DUAL, ROOT = 2, 3  # The paper's z; and the root of SQUARES, kept to save taking it again.
_SMALLEST = np.finfo(np.float32).tiny


@jit
def weighted_slopes(learner: Learner, block: int, importance: Float) -> tuple[Vector, Vector]:
    """For a block of classes: importance times slope, and which of them have a target."""
    rule, classes = learner.rule, learner.classes
    targets = load(classes.target, block, learner.lanes)
    slopes = loss_slope(rule.loss, rule.tau, load(classes.prediction, block, targets), targets)
    return where(targets == targets, slopes * importance, 0), targets == targets


@jit
def ftrl_update(learner: Learner, count: int, importance: Float) -> bool:
    rule, staged, largest = learner.rule, learner.row, learner.lanes
    per_alpha = np.float32(1) / rule.ftrl_alpha
    for block in range(0, rule.field_size, lane_count(learner.lanes)):
        slopes, learns = weighted_slopes(learner, block, importance)
        for feature in range(count if lane_bits(learns) else 0):
            prefetch_row(learner, feature)
            place = staged.places[feature] + block
            weights, gradient = read_field(learner, place, WEIGHT), slopes * staged.values[feature]
            squares = read_field(learner, place, SQUARES) + gradient * gradient
            root = sqrt(squares)
            growth = (root - read_field(learner, place, ROOT)) * per_alpha
            dual = read_field(learner, place, DUAL) + (gradient - growth * weights)
            resistance = max(rule.l2 + (rule.ftrl_beta + root) * per_alpha, _SMALLEST)
            leader = (0 - shrink(dual, rule.l1)) / resistance
            write_four_fields(learner, place, (where(learns, leader, weights), squares, dual, root))
            largest = max(largest, root)
    return not lane_bits(largest == np.inf)
