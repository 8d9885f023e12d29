"""Each weight's own learning rate: AdaGrad's, over the largest value that the weight has met.

Rows are read once and written once, a wide vector of features at a time. Features that share a
weight all start from its old row, with their running sums, and the last one's result stays.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import (
    Vector,
    lane_bits,
    lane_count,
    load,
    repeat,
    sqrt,
    store,
    sum_pieces,
    where,
)
from learners.linear.elementary import power_of
from learners.linear.rows import (
    Row,
    features_at_once,
    fetch_fields,
    of_features,
    prefetch_rows,
    put_fields,
    work_place,
)
from learners.linear.state import SCALE, SQUARES, WEIGHT, WIDE, WIDEST, Learner

_DIRECTION = 3  # In the scratch space, after the new fields: the weight's move for a step of 1.


@jit
def scale_power(learner: Learner, like: Vector) -> Vector:
    """A feature's rate goes with its largest value to minus this power."""
    power = load(learner.parameters[0].power_t, 0, like)
    return 2 * (1 - power) if learner.config.adaptive else where(power == 0.5, 2, 2 * (1 - power))


@jit
def _rate_and_share(
    learner: Learner, squares: Vector, scale: Vector, size: Vector
) -> tuple[Vector, Vector]:
    """The rate, and the size as a share of the scale."""
    if learner.config.has_usual_power:
        root = sqrt(squares)
        inverse = 1 / (root * scale)  # One division serves both.
        return inverse if learner.config.adaptive else inverse * inverse, size * (inverse * root)
    rate = power_of(squares, -load(learner.parameters[0].power_t, 0, WIDE))
    if lane_bits((scale != 1) & (scale > 0)):
        return rate * power_of(scale, -scale_power(learner, WIDE)), size / scale
    return rate, size


@jit
def _grow_scales(learner: Learner, row: Row, first: int, learns: Vector) -> Vector:
    """Returns the new scales. A weight whose scale has grown shrinks to match."""
    work, largest = learner.work, of_features(learner, row.largest, first)
    scales = load(work, work_place(learner, first, SCALE), WIDE)
    grows = scales < largest * learns
    if not lane_bits(grows):
        return scales
    before = where(scales > 0, scales, of_features(learner, row.earliest, first))
    shrinks = grows & (before < largest)
    if lane_bits(shrinks):
        ratios, at = where(shrinks, before / largest, 1), work_place(learner, first, WEIGHT)
        if not (learner.config.has_usual_power and learner.config.adaptive):
            ratios = power_of(ratios, scale_power(learner, WIDE))
        store(work, at, load(work, at, WIDE) * ratios)
    scales = where(grows, largest, scales)
    store(work, work_place(learner, first, SCALE), scales)
    return scales


@jit
def find_rates(learner: Learner, table: Array, row: Row, gains: Vector) -> tuple[Vector, Vector]:
    """Add ``gains``, the squared slopes, to the rows, and leave these for `move_at_rates`.

    Returns for each lane how far a step of 1 moves the prediction, and the row's squared norm over
    the scales.
    """
    config, lanes, work = learner.config, learner.lanes, learner.work
    gains, ones, sensitivity, norm = repeat(gains, WIDE), WIDE + 1, WIDE, WIDE
    learns = where(gains != 0, ones, 0)
    for first in range(0, row.size, features_at_once(learner)):
        if config.fetches_early:
            prefetch_rows(learner, table, row, first, WIDEST // 2)
        else:
            fetch_fields(learner, table, row, first)
        sums, squared = (
            of_features(learner, row.sums, first),
            of_features(learner, row.squares, first),
        )
        size, scales, squares = ones, ones, ones
        if config.has_scales:
            size = of_features(learner, row.sizes, first)
            scales = _grow_scales(learner, row, first, learns) if config.normalized else ones
        if config.masks:
            is_masked = load(work, work_place(learner, first, WEIGHT), WIDE) == 0
            sums, squared = where(is_masked, 0, sums), where(is_masked, 0, squared)
        is_feature = squared > 0
        if config.adaptive:
            at = work_place(learner, first, SQUARES)
            squares = load(work, at, WIDE) + where(is_feature, gains * squared, 0)
            store(work, at, squares)
        rate, share = _rate_and_share(learner, squares, scales, size)
        store(work, work_place(learner, first, _DIRECTION), where(rate < np.inf, rate, 0) * sums)
        sensitivity += where(is_feature, rate * (size * size), 0)
        if config.has_scales:
            norm += where(is_feature, min(1, share * share), 0)  # Also if a tiny root underflows.
    return sum_pieces(sensitivity, lanes), sum_pieces(
        norm, lanes
    ) if config.has_scales else lanes + row.size


@jit
def move_at_rates(learner: Learner, table: Array, row: Row, steps: Vector) -> None:
    """As in VW, features that share a weight all move it at the last one's rate."""
    steps, work = repeat(steps, WIDE), learner.work
    for first in range(0, row.size, features_at_once(learner)):
        if lane_count(learner.lanes) == 1:
            prefetch_rows(learner, table, row, first + WIDEST // 2, WIDEST // 2)
        direction = load(work, work_place(learner, first, _DIRECTION), WIDE)
        moves = where(direction != 0, steps * direction, 0)  # A step may be infinite.
        put_fields(
            learner, table, row, first, load(work, work_place(learner, first, WEIGHT), WIDE) + moves
        )
