"""This module holds PiSTOL (Orabona, 2014), which derives each weight from its past gradients.

The rule needs no learning rate.
"""

from __future__ import annotations

from typing import ClassVar

from features.kernels import Array, jit
from features.kernels.lanes import (
    Vector,
    gather,
    gather_columns,
    lane_bits,
    lane_count,
    load,
    sqrt,
    store,
    sum_pieces,
    where,
)
from learners.linear.losses import Float
from learners.linear.rows import Row, features_at_once, of_features, place_of, prefetch_rows
from learners.linear.rules.rule import Rule, leader_sensitivity, weighted_slopes
from learners.linear.state import (
    WEIGHT,
    WIDE,
    Learner,
    blocks_of,
    clip,
    lanes_of,
    read_field,
    survives,
    write_field,
)
from learners.linear.vector_math import exp, single

# The fields are the sums of the negated and of the absolute gradients, and the largest value.
_DESCENT, _SIZES, _SCALE = range(1, 4)
_LARGEST_POWER = 88


@jit
def _fields(learner: Learner, table: Array, rows: Array) -> tuple[Vector, Vector, Vector]:
    lanes, width, step = learner.lanes, learner.config.field_size, learner.config.row_step
    if width == 1 and not learner.config.is_flat:
        _, descent, sizes, scales = gather_columns(table, rows, step, WIDE)
        return descent, sizes, scales
    return (
        gather(table[_DESCENT * width :], rows, step, lanes, WIDE),
        gather(table[_SIZES * width :], rows, step, lanes, WIDE),
        gather(table[_SCALE * width :], rows, step, lanes, WIDE),
    )


@jit
def _score(learner: Learner, table: Array, row: Row) -> Vector:
    """Compute a row's weights from their past gradients, and return the row's score.

    Each weight also depends on its feature's largest absolute value so far, counting this row. The
    weights are left in ``learner.work``.
    """
    parameters, total = learner.parameters[0], WIDE
    alpha, beta = load(parameters.ftrl_alpha, 0, WIDE), load(parameters.ftrl_beta, 0, WIDE)
    for first in range(0, row.size, features_at_once(learner)):
        prefetch_rows(learner, table, row, first, features_at_once(learner))
        descent, sizes, scales = _fields(learner, table, row.rows[first:])
        scales = max(scales, of_features(learner, row.largest, first))
        rate = 1 / (alpha * scales * (sizes + scales))
        growth = single(exp(min(descent * descent * 0.5 * rate, _LARGEST_POWER)))
        weights = where(sizes > 0, sqrt(sizes) * beta * descent * growth * rate, 0)
        store(learner.work, first * lane_count(learner.lanes), weights)
        total += weights * of_features(learner, row.values, first)
    return sum_pieces(total, learner.lanes)


@jit
def _update(learner: Learner, row: Row, importance: Float) -> bool:
    lanes, width, is_finite = learner.lanes, lane_count(learner.lanes), True
    for block in blocks_of(learner):
        table, targets = learner.table[block], lanes_of(learner, learner.per_lane.target, block)
        if not lane_bits(targets == targets):
            continue
        raw = lanes_of(learner, learner.per_lane.raw, block)
        raw = where(targets == targets, _score(learner, table, row), raw)
        store(learner.per_lane.raw, block * width, raw)
        slopes, learns = weighted_slopes(learner, block, clip(learner, raw), importance)
        is_finite &= survives(learner, learns & ~((raw + slopes) * 0 == 0))
        for feature in range(row.size):
            place, value = place_of(learner, row, feature), row.values[feature]
            weights, scales = load(learner.work, feature * width, lanes), lanes + abs(value)
            for field, new in (
                (WEIGHT, weights),
                (_DESCENT, read_field(learner, table, place, _DESCENT) - slopes * value),
                (_SIZES, read_field(learner, table, place, _SIZES) + abs(slopes * value)),
                (_SCALE, max(read_field(learner, table, place, _SCALE), scales)),
            ):
                old = read_field(learner, table, place, field)
                write_field(
                    learner, table, place, field, where(learns, new, old) if width > 1 else new
                )
    return is_finite


class Pistol(Rule):
    update, sensitivity = _update, leader_sensitivity(_SIZES)
    accumulators, scores_itself, rate_setting = "descents and sizes", True, "ftrl_beta"
    defaults: ClassVar[dict[str, float]] = {"ftrl_alpha": 1.0, "ftrl_beta": 0.5}
    lane_settings = ("ftrl_alpha", "ftrl_beta")

    def stored_fields(self) -> int:
        return 4

    def evidence(self, values: Array) -> Array:
        return values[:, _SIZES, None]

    def vw_fields(self) -> list[int]:
        return list(range(self.stored_fields()))

    def needs_running_sums(self) -> bool:
        return True


RULE = Pistol
