"""Each weight's own learning rate: AdaGrad's, over the largest value that the weight has met.

Features of a row can share a weight, so accumulators change one feature at a time. The roots and
divisions follow on whole vectors, a tile at a time, while the numbers are in the nearest cache.
"""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    broadcast,
    first_lane,
    halves,
    lane_bits,
    lane_count,
    load,
    spread,
    sqrt,
    store,
    sum_pieces,
    unzip,
    where,
)
from learners.linear.elementary import power_of
from learners.linear.losses import Float
from learners.linear.rows import features_at_once, prefetch_half
from learners.linear.state import (
    FIELD_NUMBERS,
    PENDING,
    SCALE,
    SQUARES,
    TILE,
    WEIGHT,
    WHOLE_ROW,
    WIDE,
    WIDEST,
    Learner,
    Rule,
    read_field,
    write_field,
)

_MANY_ROWS: Vector = Lanes(np.float32, WIDEST * WHOLE_ROW.width)


@jit
def scale_power(rule: Rule) -> Float:
    """A feature's rate goes with its largest value to minus this power."""
    return np.float32(2 if rule.power == 0.5 and not rule.adaptive else 2 * (1 - rule.power))


@jit
def _accumulate_rows(learner: Learner, start: int, end: int, gain: Float) -> None:
    """For one class, where a single operation changes all of a weight's fields."""
    rule, staged, fields = learner.rule, learner.row, load(FIELD_NUMBERS, 0, WHOLE_ROW)
    gains = where(fields == (SQUARES if rule.adaptive else -1), broadcast(gain, fields), 0)
    no_floor = where(fields == (SCALE if rule.normalized else -1), WHOLE_ROW, -np.inf)
    for feature in range(start, end):
        prefetch_half(learner, feature, 0)
        place, size = staged.places[feature], broadcast(staged.sizes[feature], fields)
        change = where(fields == PENDING, staged.values[feature], gains * size * size)
        row = load(learner.table, place, fields) + change
        store(learner.tile, (feature - start) * lane_count(row), row)
        store(learner.table, place, max(row, no_floor + size))


@jit
def _accumulate(learner: Learner, start: int, end: int, block: int, gains: Vector) -> None:
    """Update some features' accumulators. The tile gets their new squares and old scales."""
    rule, staged, tile, learns = learner.rule, learner.row, learner.tile, gains != 0
    if lane_count(gains) == 1:
        return _accumulate_rows(learner, start, end, first_lane(gains))
    for feature in range(start, end):
        place, size = staged.places[feature] + block, staged.sizes[feature]
        at = (feature - start) * lane_count(gains)
        learner.last_seen[staged.places[feature] >> rule.row_bits] = feature
        if rule.adaptive:
            squares = read_field(learner, place, SQUARES) + gains * (size * size)
            write_field(learner, place, SQUARES, squares)
            store(tile, at, squares)
        if rule.normalized:
            scale = read_field(learner, place, SCALE)
            store(tile, TILE + at, where(learns, scale, 0))
            if lane_bits(learns & (scale < size)):
                write_field(learner, place, SCALE, where(learns, max(scale, size), scale))


@jit
def _read_tile(learner: Learner, at: int) -> tuple[Vector, Vector]:
    """A wide vector of the squares that `_accumulate` left, and one of the scales."""
    if lane_count(learner.lanes) > 1:
        return load(learner.tile, at, WIDE), load(learner.tile, TILE + at, WIDE)
    low, high = halves(load(learner.tile, at * lane_count(WHOLE_ROW), _MANY_ROWS))
    weights_and_scales, squares_and_pending = unzip(low, high)
    return unzip(*halves(squares_and_pending))[0], unzip(*halves(weights_and_scales))[1]


@jit
def _shrink_weights(learner: Learner, first: int, block: int, ratios: Vector) -> None:
    """A weight whose scale has grown shrinks to match."""
    power, lanes, spare = scale_power(learner.rule), learner.lanes, learner.classes.spare
    store(spare, 0, ratios if power == 1 else power_of(ratios, power))
    for offset in range(features_at_once(learner)):
        place = learner.row.places[first + offset] + block
        shrinkage = load(spare, offset * lane_count(lanes), lanes)
        write_field(learner, place, WEIGHT, read_field(learner, place, WEIGHT) * shrinkage)


@jit
def _rate_and_share(
    rule: Rule, squares: Vector, scale: Vector, size: Vector
) -> tuple[Vector, Vector]:
    """The rate, and the size as a share of the scale."""
    if rule.power != 0.5:
        return power_of(squares, -rule.power) * power_of(scale, -scale_power(rule)), size / scale
    root = sqrt(squares)
    inverse = 1 / (root * scale)  # One division serves both.
    return inverse if rule.adaptive else inverse * inverse, size * (inverse * root)


@jit
def find_rates(learner: Learner, count: int, block: int, gains: Vector) -> tuple[Vector, Vector]:
    """Accumulate ``gains``, the squared slopes, and fill ``row.rates``.

    Returns each class's reach, and the squared norm of the row over the scales.
    """
    rule, lanes, staged = learner.rule, learner.lanes, learner.row
    width, ones, reach, norm = lane_count(lanes), WIDE + 1, WIDE, WIDE
    for start in range(0, count, TILE // width):
        end = min(start + TILE // width, count)
        _accumulate(learner, start, end, block, gains)
        for first in range(start, end, features_at_once(learner)):
            size = spread(load(staged.sizes, first, WIDE), lanes)
            squares, scale = _read_tile(learner, (first - start) * width)
            grows = (scale > 0) & (scale < size)
            if rule.normalized and lane_bits(grows):
                _shrink_weights(learner, first, block, where(grows, scale / size, 1))
            rate, share = _rate_and_share(
                rule,
                squares if rule.adaptive else ones,
                max(scale, size) if rule.normalized else ones,
                size,
            )
            store(staged.rates, first * width, where(rate < np.inf, rate, 0))
            reach += where(size > 0, rate * (size * size), 0)
            norm += where(size > 0, min(1, share * share), 0)  # Also if a tiny root underflows.
    return sum_pieces(reach, lanes), sum_pieces(norm, lanes)
