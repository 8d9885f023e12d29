"""This module holds FTRL-Proximal: follow the regularised leader (McMahan and others, 2013)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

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
    sum_pieces,
    where,
)
from learners.linear.losses import Float
from learners.linear.rows import Row, place_of, prefetch_rows
from learners.linear.rules.rule import Rule, leader_sensitivity, weighted_slopes
from learners.linear.state import (
    SQUARES,
    WEIGHT,
    WIDE,
    WIDEST,
    Learner,
    blocks_of,
    lanes_of,
    read_field,
    shrink,
    survives,
    write_field,
)

_DUAL, _ROOT = 2, 3  # These fields hold the paper's z, and the cached square root of SQUARES.
_SMALLEST = np.finfo(np.float32).tiny


@jit
def _add_squares(learner: Learner, table: Array, row: Row, slopes: Vector, copies: Array) -> None:
    for feature in range(row.size):
        prefetch_rows(learner, table, row, feature, lane_count(slopes) == 1)
        place, gradient = place_of(learner, row, feature), slopes * row.values[feature]
        squares = read_field(learner, table, place, SQUARES) + gradient * gradient
        write_field(learner, table, place, SQUARES, squares)
        store(copies, feature * lane_count(slopes), squares)


@jit
def _take_roots(learner: Learner, count: int, roots: Array, rates: Array) -> bool:
    """Replace the sums of squared gradients in ``roots`` by their square roots.

    Also fill ``rates`` with each weight's resulting learning rate. Return False after an overflow.
    """
    parameters, total = learner.parameters[0], WIDE
    l2, beta = load(parameters.l2, 0, WIDE), load(parameters.ftrl_beta, 0, WIDE)
    per_alpha = 1 / load(parameters.ftrl_alpha, 0, WIDE)
    for at in range(0, count, WIDEST):
        root = sqrt(load_first(roots, at, count - at, WIDE))
        store(roots, at, root)
        store(rates, at, 1 / max(l2 + (beta + root) * per_alpha, _SMALLEST))
        total += root
    return survives(learner, sum_pieces(total, learner.lanes) == np.inf)


@jit
def _update(learner: Learner, row: Row, importance: Float) -> bool:
    """Learn from a row one feature at a time, because features may share a weight.

    Only `_take_roots` works on many features at once. Return False after an overflow.
    """
    lanes, width, is_finite = learner.lanes, lane_count(learner.lanes), True
    roots, rates = learner.work, learner.work[row.size * width + WIDEST :]
    l1 = load(learner.parameters[0].l1, 0, lanes)
    per_alpha = 1 / load(learner.parameters[0].ftrl_alpha, 0, lanes)
    for block in blocks_of(learner):
        table = learner.table[block]
        predictions = lanes_of(learner, learner.per_lane.prediction, block)
        slopes, learns = weighted_slopes(learner, block, predictions, importance)
        if not lane_bits(learns):
            continue
        _add_squares(learner, table, row, slopes, roots)
        is_finite &= _take_roots(learner, row.size * width, roots, rates)
        for feature in range(row.size):
            place, root = place_of(learner, row, feature), load(roots, feature * width, lanes)
            weights = read_field(learner, table, place, WEIGHT)
            growth = (root - read_field(learner, table, place, _ROOT)) * per_alpha
            gradient = slopes * row.values[feature]
            dual = read_field(learner, table, place, _DUAL) + (gradient - growth * weights)
            leader = (0 - shrink(dual, l1)) * load(rates, feature * width, lanes)
            write_field(learner, table, place, WEIGHT, where(learns, leader, weights))
            write_field(learner, table, place, _DUAL, dual)
            write_field(learner, table, place, _ROOT, root)
    return is_finite


class Ftrl(Rule):
    update, sensitivity = _update, leader_sensitivity(SQUARES)
    accumulators, predicts_first, rate_setting = "squares and duals", True, "ftrl_alpha"
    defaults: ClassVar[dict[str, float]] = {"ftrl_alpha": 0.5, "ftrl_beta": 1.0}
    lane_settings = ("ftrl_alpha", "ftrl_beta", "l1", "l2")
    tuned_values: ClassVar[dict[str, Sequence[float]]] = {
        "l2": [0.03, 0.1, 0.3, 1, 3, 10, 30, 100],
        "l1": [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10],
    }

    def stored_fields(self) -> int:
        return 3

    def row_fields(self, lanes: int) -> int:
        return 4

    def with_derived_fields(self, values: Array) -> Array:
        return np.concatenate([values, np.sqrt(values[:, SQUARES, None])], axis=1)

    def vw_fields(self) -> list[int]:
        return [WEIGHT, _DUAL, SQUARES]


RULE = Ftrl
