"""VW's online update: plain SGD, with adaptive, normalized and invariant as switches.

The update rules share one signature. Each learns from the staged row, for the classes that have
a target, given their predictions. It returns False if the numbers have overflowed.
"""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from features.kernels.lanes import (
    Vector,
    broadcast,
    first_lane,
    lane_bits,
    lane_count,
    load,
    sqrt,
    store,
    sum_pieces,
    where,
)
from learners.linear.elementary import double, power_of, single
from learners.linear.losses import Float, has_loss, invariant_step, loss_slope
from learners.linear.rates import find_rates, scale_power
from learners.linear.rows import prefetch_half, prefetch_row
from learners.linear.state import (
    FIELD_NUMBERS,
    ONE_LANE,
    PENDING,
    WEIGHT,
    WHOLE_ROW,
    WIDE,
    WIDEST,
    Learner,
    fold_if_extreme,
    read_field,
    write_field,
)

_NEGLIGIBLE = 1e-8


@jit
def _sum_of_squares(learner: Learner, count: int) -> Vector:
    total = WIDE
    for at in range(0, count, WIDEST):
        values = load(learner.row.values, at, WIDE)
        total += values * values
    return broadcast(first_lane(sum_pieces(total, ONE_LANE)), learner.lanes)


@jit
def _normaliser(learner: Learner, block: int, importances: Vector, norm: Vector) -> Vector:
    """What scales each class's steps to the mean norm of its rows so far."""
    added, power = double(importances), scale_power(learner.rule)
    norms = load(learner.norm_sums, block, added) + where(added > 0, added * double(norm), 0)
    weights = load(learner.importance_sums, block, added) + added
    store(learner.norm_sums, block, norms)
    store(learner.importance_sums, block, weights)
    ratio = single(weights / norms)
    return sqrt(ratio) if power == 1 else power_of(ratio, power / 2)


@jit
def _regularise(learner: Learner, steps: Vector, slopes: Vector) -> Vector:
    """Add to the pending L1 and L2, one class after another."""
    rule, state, spare = learner.rule, learner.state[0], learner.classes.spare
    store(spare, 0, steps)
    store(spare, WIDEST, slopes)
    for lane in range(lane_count(steps)):
        step, slope = spare[lane], spare[WIDEST + lane]
        if abs(step) > _NEGLIGIBLE:
            effective_rate = -np.float64(step) / slope if abs(slope) > _NEGLIGIBLE else 0.0
            state.contraction *= 1 - rule.l2 * effective_rate
            state.gravity += rule.l1 * effective_rate
            spare[lane] /= np.float32(state.contraction)
    return load(spare, 0, steps)


@jit
def _move_rows(learner: Learner, count: int, step: Float) -> None:
    """For one class. Going backwards, a weight's last feature takes all of its pending values."""
    staged, fields = learner.row, load(FIELD_NUMBERS, 0, WHOLE_ROW)
    steps = where(fields == WEIGHT, broadcast(step, fields), 0)
    for feature in range(count - 1, -1, -1):
        prefetch_half(learner, feature, 1)
        place = staged.places[feature]
        direction = staged.rates[feature] * learner.table[place + PENDING]
        row = load(learner.table, place, fields) + steps * direction
        store(learner.table, place, where(fields == PENDING, 0, row))


@jit
def _move_weights(learner: Learner, count: int, block: int, steps: Vector) -> None:
    """As in VW, features that share a weight all move it at the last one's rate."""
    rule, staged = learner.rule, learner.row
    has_rates = rule.adaptive or rule.normalized
    if has_rates and lane_count(steps) == 1:
        return _move_rows(learner, count, first_lane(steps))
    for feature in range(count):
        prefetch_row(learner, feature)
        place, direction = staged.places[feature], broadcast(staged.values[feature], steps)
        if has_rates:
            last = learner.last_seen[place >> rule.row_bits]
            direction *= load(staged.rates, last * lane_count(steps), steps)
        moved = read_field(learner, place + block, WEIGHT) + steps * direction
        write_field(learner, place + block, WEIGHT, moved)


@jit
def online_update(learner: Learner, count: int, importance: Float) -> bool:
    rule, lanes, state = learner.rule, learner.lanes, learner.state[0]
    has_rates, rate, is_finite = rule.adaptive or rule.normalized, state.rate * importance, True
    if not rule.adaptive:
        rate *= np.float32(state.time + importance) ** -rule.power
    plain_reach = _sum_of_squares(learner, count) if rule.invariant and not has_rates else lanes
    for block in range(0, rule.field_size, lane_count(lanes)):
        predictions = load(learner.classes.prediction, block, lanes)
        targets = load(learner.classes.target, block, lanes)
        learns = has_loss(rule.loss, rule.tau, predictions, targets)
        if not lane_bits(learns):
            continue
        slopes = where(learns, loss_slope(rule.loss, rule.tau, predictions, targets), 0)
        gains = slopes * slopes * importance if has_rates else slopes
        learns, reach, norm, multiplier = gains != 0, plain_reach, lanes, lanes + 1
        if not lane_bits(learns):
            continue
        if has_rates:
            reach, norm = find_rates(learner, count, block, gains)
        is_finite &= lane_bits(learns & ~(reach >= 0)) == 0  # Go on, to leave nothing pending.
        if rule.normalized:
            multiplier = _normaliser(learner, block, where(learns, lanes + importance, 0), norm)
        steps = -slopes * rate
        if rule.invariant:
            reach *= multiplier
            steps = invariant_step(rule.loss, rule.tau, predictions, targets, rate, reach)
        learns &= steps == steps  # As in VW, a step of NaN is no step.
        if rule.l1 or rule.l2:
            steps = _regularise(learner, where(learns, steps, 0), slopes)
        _move_weights(learner, count, block, where(learns, steps * multiplier, 0))
    fold_if_extreme(learner)
    return is_finite
