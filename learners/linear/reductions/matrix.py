"""``--rank``: matrix factorisation by plain SGD.

A feature's weights are a linear one, then its factors for the left of a pair, and for the right.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Vector, first_lane, load, store, sum_pieces, where
from learners.linear.losses import Float, invariant_step
from learners.linear.reductions.flat import Flat
from learners.linear.rows import Row, are_first, score_row
from learners.linear.settings import Settings
from learners.linear.state import ONE_LANE, WIDE, WIDEST, clip


class Matrix(NamedTuple):
    pairs: Array  # Of places in `Settings.factored_ids`.
    spans: Array  # As `Factors.spans`.
    rank: int
    sums: Array  # By pair, side and factor: over the side's features.


@jit
def _summed(table: Array, row: Row, span: Array, lane: int) -> Vector:
    total = WIDE
    for feature in range(span[0], span[1]):
        total += load(table, row.rows[feature] + lane, WIDE) * row.values[feature]
    return total


@jit
def _sum_of_products(flat: Flat, row: Row) -> Float:
    matrix, table, total = flat.factors, flat.single.table[0], WIDE
    for pair in range(len(matrix.pairs)):
        lefts, rights = matrix.spans[matrix.pairs[pair][0]], matrix.spans[matrix.pairs[pair][1]]
        for at in range(0, matrix.rank, WIDEST):
            left = _summed(table, row, lefts, 1 + at)
            right = _summed(table, row, rights, 1 + matrix.rank + at)
            store(matrix.sums[pair][0], at, left)
            store(matrix.sums[pair][1], at, right)
            total += where(are_first(matrix.rank - at), left * right, 0)
    return first_lane(sum_pieces(total, ONE_LANE))


@jit
def _move_factors(flat: Flat, row: Row, pair: int, step: Float, decay: Float) -> None:
    matrix, table = flat.factors, flat.single.table[0]
    for side in range(2):
        span = matrix.spans[matrix.pairs[pair][side]]
        for at in range(0, matrix.rank, WIDEST):
            moves = step * load(matrix.sums[pair][1 - side], at, WIDE)
            for feature in range(span[0], span[1]):
                place = row.rows[feature] + 1 + side * matrix.rank + at
                old = load(table, place, WIDE)
                new = old + (moves * row.values[feature] - decay * old)
                store(table, place, where(are_first(matrix.rank - at), new, old))


@jit
def matrix_step(
    flat: Flat, row: Row, offset: int, target: Float, importance: Float
) -> tuple[Float, Float]:
    view, matrix, current = flat.single, flat.factors, flat.current[0]
    config, given, state, table = view.config, view.parameters[0], view.state[0], view.table[0]
    score_row(view, row, current.initial, np.float32)
    raw = view.per_lane.raw[0] + _sum_of_products(flat, row)
    prediction = clip(view, raw)
    if target != target:
        if flat.is_training:  # Here VW's clock also counts the examples that are not learned.
            state.time += current.importance
        return raw, prediction
    slowing = (np.float32(state.time) + importance) ** given.power_t[0] if given.power_t[0] else 1
    rate = state.rate[0] / np.float32(slowing) / np.float32(3) * importance
    ends = ONE_LANE + prediction, ONE_LANE + target
    step = first_lane(
        invariant_step(config.loss, config.tau, ends[0], ends[1], ONE_LANE + rate, ONE_LANE + 1)
    )
    decay = rate * given.l2[0]
    for feature in range(row.size):
        place = row.rows[feature]
        table[place] += step * row.values[feature] - decay * table[place]
    for pair in range(len(matrix.pairs)):
        lefts, rights = matrix.spans[matrix.pairs[pair][0]], matrix.spans[matrix.pairs[pair][1]]
        if lefts[1] > lefts[0] and rights[1] > rights[0]:
            _move_factors(flat, row, pair, step, decay)
    return raw, prediction


def matrix_field_size(settings: Settings) -> int:
    """With room for the last vector of factors."""
    return 1 + settings.matrix_rank + -(-settings.matrix_rank // WIDEST) * WIDEST


def matrix_for(settings: Settings) -> Matrix:
    ids, pairs = settings.factored_ids, settings.matrix_pairs
    return Matrix(
        np.array([[*map(ids.index, it)] for it in pairs], np.int64).reshape(-1, 2),
        np.zeros((len(ids), 2), np.int64),
        settings.matrix_rank,
        np.zeros((len(pairs), 2, settings.matrix_rank + WIDEST), np.float32),
    )
