"""This module holds coin betting (Orabona and Tommasi, 2017), in which each weight is a bet.

A weight bets a share of what it has won so far.
"""

from __future__ import annotations

from typing import ClassVar

from features.kernels import Array, jit
from features.kernels.lanes import Vector, lane_bits, lane_count, load, store, where
from learners.linear.losses import Float
from learners.linear.rows import Row, place_of, prefetch_rows
from learners.linear.rules.rule import Rule, leader_sensitivity, weighted_slopes
from learners.linear.state import (
    WEIGHT,
    WIDEST,
    Learner,
    blocks_of,
    clip,
    lanes_of,
    read_field,
    survives,
    write_field,
)

# The fields are the sum of the negated gradients, the sum of the absolute gradients, the largest
# absolute feature value, the winnings, and the largest slope.
_DESCENT, _SIZES, _SCALE, _WEALTH, _STEEPEST = range(1, 6)
_LEAST_NORM = 1e-6


@jit
def _bet(learner: Learner, table: Array, place: int, bound: Vector) -> Vector:
    """Return a feature's *bet*, which is its weight before division by the examples' mean norm.

    The feature's row starts at ``table[place]``. ``bound`` is the largest gradient to expect.
    """
    capital = learner.parameters[0].ftrl_alpha[0] + read_field(learner, table, place, _WEALTH)
    share = capital / (bound * (bound + read_field(learner, table, place, _SIZES)))
    return where(bound > 0, share * read_field(learner, table, place, _DESCENT), 0)


@jit
def _score_and_norm(learner: Learner, table: Array, row: Row) -> tuple[Vector, Vector]:
    score = norm = learner.lanes
    for feature in range(row.size):
        prefetch_rows(learner, table, row, feature, 1)
        place, value = place_of(learner, row, feature), row.values[feature]
        scale = max(read_field(learner, table, place, _SCALE), abs(value))
        bound = read_field(learner, table, place, _STEEPEST) * scale
        score += _bet(learner, table, place, bound) * value
        norm += where(scale > 0, (value / scale) * (value / scale), 0)
    return score, norm


@jit
def _mean_norms(learner: Learner, block: int, norms: Vector, importance: Float) -> Vector:
    """Add an example's squared norm to the running mean, and return that mean for each lane.

    All classes share one mean, which is weighted by importance. The classes update it in turn.
    """
    spare, width = learner.per_lane.spare, lane_count(norms)
    store(spare, 0, norms)
    store(spare, WIDEST, learner.lanes + importance)
    for lane in range(width):
        target = learner.per_lane.target[block * width + lane]
        if target == target:
            learner.norm_sums[0] += spare[WIDEST + lane] * float(spare[lane])
            learner.importance_sums[0] += spare[WIDEST + lane]
        spare[lane] = (learner.norm_sums[0] + _LEAST_NORM) / learner.importance_sums[0]
    return load(spare, 0, norms)


@jit
def _settle(
    learner: Learner, table: Array, place: int, value: Float, slopes: Vector, learns: Vector
) -> Vector:
    """Update one feature's winnings and gradient sums, and return its bet (unnormalised weight)."""
    scale = read_field(learner, table, place, _SCALE)
    scale = where(learns, max(scale, abs(value)), scale)
    steepest = read_field(learner, table, place, _STEEPEST)
    least = learner.parameters[0].ftrl_beta[0]
    steepest = where(abs(slopes) > steepest, max(abs(slopes), least), steepest)
    bet, gradient = _bet(learner, table, place, steepest * scale), slopes * value
    write_field(learner, table, place, _SCALE, scale)
    write_field(learner, table, place, _STEEPEST, steepest)
    for field, change in (_DESCENT, -gradient), (_SIZES, abs(gradient)), (_WEALTH, -gradient * bet):
        write_field(learner, table, place, field, read_field(learner, table, place, field) + change)
    return bet


@jit
def _update(learner: Learner, row: Row, importance: Float) -> bool:
    """Learn from a row by coin betting, and return False after an overflow.

    The row is first scored again, as each bet depends on the feature's largest value so far.
    """
    is_finite = True
    for block in blocks_of(learner):
        table, targets = learner.table[block], lanes_of(learner, learner.per_lane.target, block)
        if not lane_bits(targets == targets):
            continue
        score, norms = _score_and_norm(learner, table, row)
        norms = _mean_norms(learner, block, norms, importance)
        raw = where(
            targets == targets, score / norms, lanes_of(learner, learner.per_lane.raw, block)
        )
        store(learner.per_lane.raw, block * lane_count(raw), raw)
        slopes, learns = weighted_slopes(learner, block, clip(learner, raw), importance)
        is_finite &= survives(learner, ~(abs(slopes) * 0 == 0))
        for feature in range(row.size):
            place = place_of(learner, row, feature)
            bet = _settle(learner, table, place, row.values[feature], slopes, learns)
            weights = read_field(learner, table, place, WEIGHT)
            write_field(learner, table, place, WEIGHT, where(learns, bet / norms, weights))
    return is_finite


class Coin(Rule):
    update, sensitivity = _update, leader_sensitivity(_SIZES)
    accumulators, predicts_first, rate_setting = "bets", True, "ftrl_alpha"
    defaults: ClassVar[dict[str, float]] = {"ftrl_alpha": 4.0, "ftrl_beta": 1.0}

    def stored_fields(self) -> int:
        return 6

    def evidence(self, values: Array) -> Array:
        return values[:, _SIZES, None]

    def vw_stride(self) -> int:
        return 8

    def vw_fields(self) -> list[int]:
        return list(range(self.stored_fields()))

    def couples_classes(self) -> bool:
        return True


RULE = Coin
