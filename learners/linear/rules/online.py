"""This module holds VW's default update: SGD, with adaptive, normalized and invariant switches.

By default, a weight's learning rate is AdaGrad's rate divided by the weight's *scale*, which is the
largest absolute feature value that the weight has met.

An update reads each table row once and writes it once, for a SIMD vector of features at a time. If
several features share a weight, only the last one's write survives. That write includes the earlier
features' updates too, through the running sums in `Row`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import (
    Vector,
    first_lane,
    lane_bits,
    lane_count,
    load,
    repeat,
    sqrt,
    store,
    sum_pieces,
    where,
)
from learners.linear.losses import Float, has_loss, invariant_step, loss_slope
from learners.linear.rows import (
    Row,
    features_at_once,
    fetch_fields,
    of_features,
    place_of,
    prefetch_rows,
    put_fields,
    work_place,
)
from learners.linear.rules.rule import Rule, decayed_rate, sum_of_squares
from learners.linear.state import (
    SCALE,
    SQUARES,
    WEIGHT,
    WIDE,
    WIDEST,
    Learner,
    blocks_of,
    fold_regularisation,
    lanes_of,
    of_variants,
    read_field,
    survives,
    write_field,
)
from learners.linear.vector_math import double, power_of, single
from learners.options.table import UPDATE_SWITCHES

_DIRECTION = 3  # This scratch field holds the weight's move for a step of 1.


@jit
def scale_power(learner: Learner, like: Vector) -> Vector:
    """Return the power of a feature's largest value by which ``--normalized`` divides its rate."""
    power = load(learner.parameters[0].power_t, 0, like)
    return 2 * (1 - power) if learner.config.adaptive else where(power == 0.5, 2, 2 * (1 - power))


@jit
def _rate_and_share(
    learner: Learner, squares: Vector, scale: Vector, size: Vector
) -> tuple[Vector, Vector]:
    """Return two vectors: the features' learning rates, and ``size / scale``.

    ``size`` is each feature's absolute value, and ``scale`` is the largest such value so far.
    """
    if learner.config.has_usual_power:
        root = sqrt(squares)
        inverse = 1 / (root * scale)  # One division serves both results.
        return inverse if learner.config.adaptive else inverse * inverse, size * (inverse * root)
    rate = power_of(squares, -load(learner.parameters[0].power_t, 0, WIDE))
    if lane_bits((scale != 1) & (scale > 0)):
        return rate * power_of(scale, -scale_power(learner, WIDE)), size / scale
    return rate, size


@jit
def _grow_scales(learner: Learner, row: Row, first: int, learns: Vector) -> Vector:
    """Update and return the *scales* of a few features: their largest absolute values so far.

    If a scale grows, the weight shrinks to match. Only the copies in ``learner.work`` are changed.
    """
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
    """Work out each feature's learning rate in ``learner.work``, ready for `move_at_rates`.

    ``gains`` are the loss's squared slopes times the importance, which feed AdaGrad's sums. Return
    two numbers for each class. One is how far a step of 1 moves the prediction. The other is the
    row's squared norm, with each feature divided by its largest absolute value so far.
    """
    config, lanes, work = learner.config, learner.lanes, learner.work
    gains, ones, sensitivity, norm = repeat(gains, WIDE), WIDE + 1, WIDE, WIDE
    learns = where(gains != 0, ones, 0)
    for first in range(0, row.size, features_at_once(learner)):
        if config.fetches_early:
            prefetch_rows(learner, table, row, first, WIDEST // 2)
        else:
            fetch_fields(learner, table, row, first)
        sums = of_features(learner, row.sums, first)
        squared = of_features(learner, row.squares, first)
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
        if config.has_scales:  # The cap of 1 matters where a tiny root has underflowed.
            norm += where(is_feature, min(1, share * share), 0)
        elif config.takes_grids:  # The size of a grid's row includes padding.
            norm += where(is_feature, ones, 0)
    is_summed = config.has_scales or config.takes_grids
    return sum_pieces(sensitivity, lanes), sum_pieces(
        norm, lanes
    ) if is_summed else lanes + row.size


@jit
def move_at_rates(learner: Learner, table: Array, row: Row, steps: Vector) -> None:
    """Move the weights by ``steps``, at the learning rates that `find_rates` has worked out.

    As in VW, features that share a weight use the last feature's rate.
    """
    steps, work = repeat(steps, WIDE), learner.work
    for first in range(0, row.size, features_at_once(learner)):
        if lane_count(learner.lanes) == 1:
            prefetch_rows(learner, table, row, first + WIDEST // 2, WIDEST // 2)
        direction = load(work, work_place(learner, first, _DIRECTION), WIDE)
        moves = where(direction != 0, steps * direction, 0)  # A step may be infinite.
        put_fields(
            learner, table, row, first, load(work, work_place(learner, first, WEIGHT), WIDE) + moves
        )


_NEGLIGIBLE = 1e-8


@jit
def _norm_factor(learner: Learner, ratio: Vector) -> Vector:
    """Return the factor of ``--normalized``, given 1 over the examples' mean squared norm."""
    if learner.config.has_usual_power:
        return sqrt(ratio) if learner.config.adaptive else ratio
    return power_of(ratio, scale_power(learner, ratio) / 2)


@jit
def _normaliser(learner: Learner, block: int, importances: Vector, norm: Vector) -> Vector:
    """Return the factor by which ``--normalized`` multiplies each lane's step.

    It falls as the examples' mean squared norm rises. This example's ``norm`` first joins the mean.
    """
    added, first = double(importances), learner.first_lane + block * lane_count(norm)
    norms = load(learner.norm_sums, first, added) + where(added > 0, added * double(norm), 0)
    weights = load(learner.importance_sums, first, added) + added
    store(learner.norm_sums, first, norms)
    store(learner.importance_sums, first, weights)
    return _norm_factor(learner, single(weights / norms))


@jit
def _regularise(learner: Learner, steps: Vector, slopes: Vector) -> Vector:
    """Record the L1 and L2 shrinkage due for these steps, to be applied to the weights later.

    A stored weight still lacks its L2 factor, so return the steps divided by that factor. All
    classes share the pending shrinkage, and add to it in turn.
    """
    parameters, state, spare = learner.parameters[0], learner.state[0], learner.per_lane.spare
    store(spare, 0, steps)
    store(spare, WIDEST, slopes)
    for lane in range(lane_count(steps)):
        step = spare[lane]
        slope = spare[WIDEST + lane]
        variant = lane * (learner.config.variants > 1)
        if abs(step) > _NEGLIGIBLE:
            effective_rate = -np.float64(step) / slope if abs(slope) > _NEGLIGIBLE else 0.0
            state.contraction[variant] *= 1 - parameters.l2[lane] * effective_rate
            state.gravity[variant] += parameters.l1[lane] * effective_rate
            spare[lane] /= np.float32(state.contraction[variant])
    return load(spare, 0, steps)


@jit
def _move_evenly(learner: Learner, table: Array, row: Row, steps: Vector) -> None:
    for feature in range(row.size):
        prefetch_rows(learner, table, row, feature, lane_count(steps) == 1)
        place, move = place_of(learner, row, feature), steps * row.values[feature]
        weights = read_field(learner, table, place, WEIGHT)
        if learner.config.masks:
            move = where(weights != 0, move, 0)
        write_field(learner, table, place, WEIGHT, weights + move)


@jit
def _update(learner: Learner, row: Row, importance: Float) -> bool:
    config, lanes, state, is_finite = learner.config, learner.lanes, learner.state[0], True
    has_rates = config.adaptive or config.normalized
    rate = of_variants(learner, state.rate, lanes) * importance
    if not config.adaptive:
        time = single(double(lanes + importance) + state.time)
        rate *= power_of(time, -load(learner.parameters[0].power_t, 0, lanes))
    squared_norm = lanes + sum_of_squares(row) if config.invariant and not has_rates else lanes
    for block in blocks_of(learner):
        table = learner.table[block]
        predictions = lanes_of(learner, learner.per_lane.prediction, block)
        targets = lanes_of(learner, learner.per_lane.target, block)
        learns = has_loss(config.loss, config.tau, predictions, targets)
        if not lane_bits(learns):
            continue
        slopes = where(learns, loss_slope(config.loss, config.tau, predictions, targets), 0)
        gains = slopes * slopes * importance if has_rates else slopes
        learns, sensitivity, norm, multiplier = gains != 0, squared_norm, lanes, lanes + 1
        if not lane_bits(learns):
            continue
        if has_rates:
            sensitivity, norm = find_rates(learner, table, row, gains)
        is_finite &= survives(learner, learns & ~(sensitivity >= 0))
        if config.normalized:
            multiplier = _normaliser(learner, block, where(learns, lanes + importance, 0), norm)
        steps = -slopes * rate
        if config.invariant:
            sensitivity *= multiplier
            steps = invariant_step(config.loss, config.tau, predictions, targets, rate, sensitivity)
        learns &= steps == steps  # As in VW, a step of NaN is no step.
        if config.regularises:
            steps = _regularise(learner, where(learns, steps, 0), slopes)
        steps = where(learns, steps * multiplier, 0)
        if has_rates:
            move_at_rates(learner, table, row, steps)
        else:
            _move_evenly(learner, table, row, steps)
    if config.regularises:
        fold_regularisation(learner, True)
    return is_finite


@jit
def _sensitivity(
    learner: Learner, row: Row, prediction: Float, target: Float, importance: Float
) -> Float:
    config, lanes, table = learner.config, learner.lanes, learner.table[0]
    rate = learner.state[0].rate[0] if config.adaptive else decayed_rate(learner)
    if not (config.adaptive or config.normalized):
        return rate * sum_of_squares(row)
    slope = loss_slope(config.loss, config.tau, lanes + prediction, lanes + target)
    for first in range(0, row.size, features_at_once(learner)):
        fetch_fields(learner, table, row, first)
    sensitivity, norm = find_rates(learner, table, row, slope * slope * importance)
    if config.normalized:
        norms = norm * importance + np.float32(learner.norm_sums[0])
        sensitivity *= _norm_factor(
            learner, (np.float32(learner.importance_sums[0]) + importance) / norms
        )
    return rate * first_lane(sensitivity)


class Online(Rule):
    update, sensitivity = _update, _sensitivity
    accumulators, takes_switches = "squares and scales", True
    lane_settings = ("learning_rate", "power_t", "decay_learning_rate", "l1", "l2")
    tuned_values: ClassVar[dict[str, Sequence[float]]] = {
        "l2": [1e-9, 1e-8, 1e-7, 1e-6, 3e-6, 1e-5, 1e-4, 1e-3],
        "l1": [1e-9, 1e-8, 1e-7, 3e-7, 1e-6, 3e-6, 1e-5, 1e-4],
    }

    def is_plain_descent(self) -> bool:
        return not (self.settings.adaptive or self.settings.normalized)

    def needs_running_sums(self) -> bool:
        return not self.is_plain_descent()

    def couples_classes(self) -> bool:
        return bool(self.settings.l1 or self.settings.l2)

    def stored_fields(self) -> int:
        return 1 if self.is_plain_descent() else 3

    def row_fields(self, lanes: int) -> int:
        """Return how many fields a table row has. With one lane, 3 are padded to 4, for SIMD."""
        return 4 if lanes == 1 and not self.is_plain_descent() else self.stored_fields()

    def can_imply_scales(self) -> bool:
        is_default = self.settings.adaptive and self.settings.normalized
        return is_default and not (self.start_time() or self.settings.masked)

    def blank_fields(self) -> list[float]:
        return super().blank_fields() + [self.start_time()] * self.settings.adaptive

    def vw_stride(self) -> int:
        return 1 if self.is_plain_descent() else 4

    def vw_fields(self) -> list[int]:
        return [WEIGHT] + [SQUARES] * self.settings.adaptive + [SCALE] * self.settings.normalized

    def vw_options(self, is_resumable: bool) -> list[tuple[str, object]]:
        settings = self.settings
        switches = [name for name in UPDATE_SWITCHES if getattr(settings, name)]
        options: list[tuple[str, object]] = [
            *((name, len(switches) < len(UPDATE_SWITCHES)) for name in switches or ["sgd"]),
            ("learning_rate", settings.learning_rate is not None and _text(settings.learning_rate)),
            ("power_t", settings.power_t != 0.5 and _text(settings.power_t)),
        ]
        return options if is_resumable else []

    def start_time(self) -> float:
        initial_t = self.settings.initial_t
        return float(self.is_plain_descent()) if initial_t is None else initial_t

    def start_norm(self) -> float:
        return self.start_time() * self.settings.normalized

    def base_rate(self) -> float:
        is_scaled = self.settings.adaptive and self.settings.normalized
        return (
            10.0 if self.settings.learning_rate is None and not is_scaled else super().base_rate()
        )

    def start_rate(self) -> float:
        """Return VW's eta: the ``-l`` rate, times ``initial_t ** power_t`` under plain SGD."""
        time = self.start_time() if self.is_plain_descent() else 1
        return float(self.base_rate() * time**self.settings.power_t)


def _text(number: float) -> str:
    return f"{float(np.float32(number)):.15g}"


RULE = Online
