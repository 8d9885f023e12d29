"""Follow the regularised leader, proximal form (McMahan and others, 2013)."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import (
    Vector,
    lane_bits,
    lane_count,
    load,
    load_first,
    sqrt,
    store,
    where,
)
from learners.linear.losses import Float, loss_slope
from learners.linear.rows import prefetch_row
from learners.linear.state import (
    SQUARES,
    TILE,
    WEIGHT,
    WIDE,
    WIDEST,
    Learner,
    Rule,
    read_field,
    shrink,
    write_field,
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
def _add_squares(learner: Learner, start: int, end: int, block: int, slopes: Vector) -> None:
    """Update some features' sums of squares, in order, and copy them to the tile."""
    for feature in range(start, end):
        prefetch_row(learner, feature)
        place, gradient = learner.row.places[feature] + block, slopes * learner.row.values[feature]
        squares = read_field(learner, place, SQUARES) + gradient * gradient
        write_field(learner, place, SQUARES, squares)
        store(learner.tile, (feature - start) * lane_count(slopes), squares)


@jit
def _take_roots(rule: Rule, tile: Array, count: int) -> bool:
    """Replace the squares by their roots, and add each weight's rate. False if one is infinite."""
    is_finite = True
    for at in range(0, count, WIDEST):
        roots = sqrt(load_first(tile, at, count - at, WIDE))
        resistance = rule.l2 + (rule.ftrl_beta + roots) * (np.float32(1) / rule.ftrl_alpha)
        store(tile, at, roots)
        store(tile, TILE + at, 1 / max(resistance, _SMALLEST))
        is_finite &= lane_bits(roots == np.inf) == 0
    return is_finite


@jit
def _follow_leader(
    learner: Learner, start: int, end: int, block: int, slopes: Vector, learns: Vector
) -> None:
    rule, staged, per_alpha = learner.rule, learner.row, np.float32(1) / learner.rule.ftrl_alpha
    for feature in range(start, end):
        place, at = staged.places[feature] + block, (feature - start) * lane_count(slopes)
        weights, root = read_field(learner, place, WEIGHT), load(learner.tile, at, slopes)
        growth = (root - read_field(learner, place, ROOT)) * per_alpha
        gradient = slopes * staged.values[feature]
        dual = read_field(learner, place, DUAL) + (gradient - growth * weights)
        leader = (0 - shrink(dual, rule.l1)) * load(learner.tile, TILE + at, slopes)
        write_field(learner, place, WEIGHT, where(learns, leader, weights))
        write_field(learner, place, DUAL, dual)
        write_field(learner, place, ROOT, root)


@jit
def ftrl_update(learner: Learner, count: int, importance: Float) -> bool:
    """A tile at a time, so that roots and divisions are taken on whole vectors."""
    width, is_finite = lane_count(learner.lanes), True
    for block in range(0, learner.rule.field_size, width):
        slopes, learns = weighted_slopes(learner, block, importance)
        for start in range(0, count if lane_bits(learns) else 0, TILE // width):
            end = min(start + TILE // width, count)
            _add_squares(learner, start, end, block, slopes)
            is_finite &= _take_roots(learner.rule, learner.tile, (end - start) * width)
            _follow_leader(learner, start, end, block, slopes, learns)
    return is_finite
