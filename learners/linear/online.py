"""VW's online update: plain SGD, with adaptive, normalized and invariant as switches.

The update rules share one signature. Each learns from one row, for the classes that have a
target, given their predictions. It returns False if the numbers have overflowed.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, lane_bits, lane_count, load, sqrt, store, where
from learners.linear.losses import (
    HALF,
    ONE,
    TWO,
    ZERO,
    Float,
    has_loss,
    invariant_step,
    loss_slope,
)
from learners.linear.state import (
    SCALE,
    SQUARES,
    TILE,
    WEIGHT,
    WIDEST,
    Learner,
    Rule,
    fold_if_extreme,
    read_field,
    row_start,
    write_field,
)

_SMALLEST_VALUE = np.float32(1.084202e-19)  # Its square is the smallest normal float32.
_NEGLIGIBLE = 1e-8
_SIZES, _SQUARES, _SCALES = range(0, 3 * TILE, TILE)  # The parts of `Learner.tile`.
_WIDE: Vector = Lanes(np.float32, WIDEST)
_LANE_NUMBERS = np.arange(WIDEST, dtype=np.float32)


@jit
def _scale_power(rule: Rule) -> Float:
    """A feature's rate goes with its largest value to minus this power."""
    return TWO if rule.power == HALF and not rule.adaptive else TWO * (ONE - rule.power)


@jit
def _last_seen_at(rule: Rule, hash_: Any) -> int:
    return (hash_ & rule.row_mask) * rule.last_seen_step


@jit
def _grow_scale(learner: Learner, place: int, size: Float, learns: Vector) -> Vector:
    """Raise the feature's largest value to ``size``, shrinking its weight to match."""
    scale = read_field(learner, place, SCALE)
    grows = (scale < size) & learns if lane_count(scale) > 1 else scale < size
    if lane_bits(grows):
        ratio, power = where(grows & (scale > 0), scale / size, 1), _scale_power(learner.rule)
        shrinkage = ratio if power == 1 else ratio**power
        write_field(learner, place, WEIGHT, read_field(learner, place, WEIGHT) * shrinkage)
        scale = where(grows, size, scale)
        write_field(learner, place, SCALE, scale)
    return scale


@jit
def _accumulate(learner: Learner, batch: Batch, start: int, end: int, block: int) -> None:
    """Update some features' accumulators, in order, and copy them to the tile."""
    rule, lanes, tile = learner.rule, learner.lanes, learner.tile
    slope_squared = load(learner.classes.factor, block, lanes)
    for feature in range(start, end):
        place, at = (
            row_start(rule, batch.hashes[feature]) + block,
            (feature - start) * lane_count(lanes),
        )
        size = max(abs(batch.values[feature]), _SMALLEST_VALUE)
        store(tile, _SIZES + at, (lanes + 1) * size)
        learner.last_seen[_last_seen_at(rule, batch.hashes[feature])] = feature
        if rule.adaptive:
            squares = read_field(learner, place, SQUARES) + slope_squared * (size * size)
            write_field(learner, place, SQUARES, squares)
            store(tile, _SQUARES + at, squares)
        if rule.normalized:
            store(tile, _SCALES + at, _grow_scale(learner, place, size, slope_squared != 0))


@jit
def _rates_in_tile(
    rule: Rule, tile: Array, count: int, rates: Array, reach: Vector, norm: Vector
) -> tuple[Vector, Vector]:
    """Roots and divisions, on whole vectors. Also adds to the row's reach and norm."""
    ones, power = _WIDE + 1, _scale_power(rule)
    for at in range(0, count, WIDEST):
        size = load(tile, _SIZES + at, ones)
        squares = load(tile, _SQUARES + at, ones) if rule.adaptive else ones
        scale = load(tile, _SCALES + at, ones) if rule.normalized else ones
        if rule.power == HALF:  # One division serves the rate and the norm.
            root = sqrt(squares)
            inverse = 1 / (root * scale)
            rate, relative = (
                inverse if rule.adaptive else inverse * inverse,
                size * (inverse * root),
            )
        else:
            rate = squares**-rule.power * scale**-power
            relative = size / scale
        relative = where(relative < 1, relative, 1)  # Also where a tiny value's root underflows.
        store(rates, at, rate)
        is_used = load(_LANE_NUMBERS, 0, ones) < count - at
        reach += where(is_used, rate * (size * size), 0)
        norm += where(is_used, relative * relative, 0)
    return reach, norm


@jit
def _sum_by_class(wide: Vector, tile: Array, lanes: Vector) -> Vector:
    store(tile, 0, wide)
    for at in range(0, WIDEST, lane_count(lanes)):
        lanes += load(tile, at, lanes)
    return lanes


@jit
def _find_rates(learner: Learner, batch: Batch, row: int, block: int) -> None:
    """Fill ``learner.rates``, and each class's reach and norm."""
    lanes, tile, width = learner.lanes, learner.tile, lane_count(learner.lanes)
    first, row_end, reach, norm = batch.row_offsets[row], batch.row_offsets[row + 1], _WIDE, _WIDE
    for start in range(first, row_end, TILE // width):
        end, rates = min(start + TILE // width, row_end), learner.rates[(start - first) * width :]
        _accumulate(learner, batch, start, end, block)
        reach, norm = _rates_in_tile(learner.rule, tile, (end - start) * width, rates, reach, norm)
    store(learner.classes.reach, block, _sum_by_class(reach, tile, lanes))
    store(learner.classes.norm, block, _sum_by_class(norm, tile, lanes))


@jit
def _sum_of_squares(batch: Batch, row: int) -> Float:
    total = ZERO
    for feature in range(batch.row_offsets[row], batch.row_offsets[row + 1]):
        total += batch.values[feature] * batch.values[feature]
    return total


@jit
def _step(learner: Learner, position: int, importance: Float, rate: Float) -> Float:
    """How far one class moves along the row's features."""
    rule, classes, state = learner.rule, learner.classes, learner.state[0]
    slope, multiplier = classes.slope[position], ONE
    if rule.normalized:
        learner.normalisers[position, 0] += importance * np.float64(classes.norm[position])
        learner.normalisers[position, 1] += importance
        ratio = np.float32(learner.normalisers[position, 1] / learner.normalisers[position, 0])
        power = _scale_power(rule)
        multiplier = np.float32(math.sqrt(ratio) if power == 1 else ratio ** (power * HALF))
    step = -slope * rate
    if rule.invariant:
        prediction, target = classes.prediction[position], classes.target[position]
        reach = classes.reach[position] * multiplier
        step = invariant_step(rule.loss, rule.tau, prediction, target, rate, reach)
    if np.isnan(step):
        return ZERO
    if (rule.l1 or rule.l2) and abs(step) > _NEGLIGIBLE:
        effective_rate = -np.float64(step) / slope if abs(slope) > _NEGLIGIBLE else 0.0
        state.contraction *= 1 - rule.l2 * effective_rate
        state.gravity += rule.l1 * effective_rate
        step /= np.float32(state.contraction)
    return step * multiplier


@jit
def _move_weights(learner: Learner, batch: Batch, row: int, block: int) -> None:
    rule, steps = learner.rule, load(learner.classes.factor, block, learner.lanes)
    moves, has_rates = steps != 0, rule.adaptive or rule.normalized
    if not lane_bits(moves):
        return
    first = batch.row_offsets[row]
    for feature in range(first, batch.row_offsets[row + 1]):
        place = row_start(rule, batch.hashes[feature]) + block
        direction = learner.lanes + 1
        if has_rates:  # As in VW, features that share a weight all take the last one's rate.
            last = learner.last_seen[_last_seen_at(rule, batch.hashes[feature])]
            direction = load(learner.rates, (last - first) * lane_count(steps), steps)
            if lane_count(steps) > 1:  # A class that stays may have no finite rate yet.
                direction = where(moves, direction, 0)
        direction *= batch.values[feature]
        write_field(learner, place, WEIGHT, read_field(learner, place, WEIGHT) + steps * direction)


@jit
def online_update(learner: Learner, batch: Batch, row: int, importance: Float) -> bool:
    rule, classes, state = learner.rule, learner.classes, learner.state[0]
    width, has_rates = lane_count(learner.lanes), rule.adaptive or rule.normalized
    rate = state.rate * importance
    if not rule.adaptive:
        rate *= np.float32(state.time + importance) ** -rule.power
    plain_reach = _sum_of_squares(batch, row) if rule.invariant and not has_rates else ZERO
    for block in range(0, rule.field_size, width):
        any_learns = False
        for position in range(block, block + width):
            prediction, target = classes.prediction[position], classes.target[position]
            slope = ZERO
            if not np.isnan(target) and has_loss(rule.loss, rule.tau, prediction, target):
                slope = loss_slope(rule.loss, rule.tau, prediction, target)
            classes.slope[position], classes.reach[position] = slope, plain_reach
            classes.factor[position] = slope * slope * importance if has_rates else slope
            any_learns |= classes.factor[position] != 0
        if any_learns:
            if has_rates:
                _find_rates(learner, batch, row, block)
            for position in range(block, block + width):
                if classes.factor[position] != 0:
                    if np.isnan(classes.reach[position]):
                        return False
                    classes.factor[position] = _step(learner, position, importance, rate)
            _move_weights(learner, batch, row, block)
    fold_if_extreme(learner)
    return True
