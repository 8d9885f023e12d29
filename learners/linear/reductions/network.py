"""This module holds ``--nn``: one hidden layer of tanh units, computed a SIMD vector at a time.

As in VW, each layer learns by the model's update rule, so each hidden unit needs a target. That is
the unit's weighted sum (before tanh), moved one gradient step towards a lower loss. The output
layer's weights are hashed into the same table as the features' weights.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.hashing import CONSTANT_HASH
from features.kernels import Array, Fixed, jit
from features.kernels.lanes import (
    Vector,
    convert,
    first_lane,
    lane_bits,
    lane_count,
    load,
    reinterpret,
    store,
    where,
)
from learners.linear.index import RowIndex
from learners.linear.lines import AFTER_COMMA, GENERAL, NO_KEY, Lines, lines_of
from learners.linear.losses import SQUARED, Float, loss_slope
from learners.linear.randomness import draw
from learners.linear.reductions.flat import (
    NO_TARGET,
    Reduction,
    ReductionState,
    Step,
    copy_features,
    moved,
    pad,
    put_features,
    row_over,
    solver_for,
)
from learners.linear.results import ScoredGroups
from learners.linear.rows import WIDE_ROWS, Row, are_first, carry_sums, score_row, view_of
from learners.linear.rules.rule import rule_of
from learners.linear.state import ONE_LANE, WIDE, WIDEST, Learner, narrowed, shrink
from learners.linear.vector_math import double

_OUTPUT_SLOT = 533357803
_MOST_INPUT = 3
_ROUNDER, _DOUBLE_ROUNDER = 1.5 * 2**23, 1.5 * 2**52  # Adding either rounds to an integer.
# These are the rows of `Layers.by_unit`. `_KEPT` is 0 for a dropped unit, and otherwise the factor
# that makes up for the dropped units.
_INPUT, _ACTIVATION, _KEPT, _OUTGOING, _TARGET = range(5)


class Layers(NamedTuple):
    """`Layers` holds a network's settings, its scratch arrays, and `Learner`s on its weights."""

    hidden: Learner  # These two views have squared loss.
    seeder: Learner
    units: int
    passes_input: bool
    shares_hidden: bool
    drops: bool
    has_constant: bool
    bias_places: Array  # By lane: the weights that VW seeds as biases, though no example has them.
    output_places: Array  # By lane of a hidden unit: its outgoing weight; then the output's bias.
    by_unit: Array


@jit
def _tanh(x: Vector) -> Vector:
    """Approximate tanh with Mineiro's fast ``2 ** x``, to get the same inexact values as VW."""
    power = (-2 * x) * 1.442695040
    nearest = (power + _ROUNDER) - _ROUNDER
    whole = where(abs(nearest) > abs(power), where(power < 0, nearest + 1, nearest - 1), nearest)
    part = where(power < 0, power - whole + 1, power - whole)
    exponent = power + 121.2740575 + 27.7280233 / (4.84252568 - part) - 1.49012907 * part
    bits = reinterpret(double(exponent) * 2.0**23 + _DOUBLE_ROUNDER, np.uint64)
    return 2 / (1 + reinterpret(convert(bits, np.uint32), np.float32)) - 1


@jit
def _forward(flat: ReductionState, row: Row, first: int) -> bool:
    layers, is_finite = flat.network, True
    view, inputs = layers.hidden, layers.by_unit[_INPUT]
    for unit in range(0, layers.units, lane_count(view.lanes)):
        unit_row = moved(view, row, first + unit) if first + unit else row
        is_finite &= score_row(view, unit_row, flat.current[0].initial, np.float32)
        raw = load(view.per_lane.raw, 0, view.lanes)
        store(inputs, unit, min(max(raw, -_MOST_INPUT), _MOST_INPUT))
    for unit in range(0, layers.units, WIDEST):
        store(layers.by_unit[_ACTIVATION], unit, _tanh(load(inputs, unit, WIDE)))
        store(layers.by_unit[_KEPT], unit, WIDE + 1)
        store(layers.by_unit[_TARGET], unit, WIDE + NO_TARGET)
    return is_finite


@jit
def _drop_half(flat: ReductionState, is_first: bool) -> None:
    """Apply dropout: keep a random half of the units if ``is_first``, or else the other half."""
    kept, state = flat.network.by_unit[_KEPT], flat.single.state[0]
    for unit in range(flat.network.units):
        if is_first:
            state.unit_random, number = draw(state.unit_random)
            kept[unit] = 2 * (number >= 0.5)
        else:
            kept[unit] = 2 - kept[unit]


@jit
def _carry_shared(output: Row, count: int, output_places: Array) -> None:
    """Correct the running sums (see `Row`) of the output layer's row after any hash collision.

    Under ``--inpass``, the row starts with ``count`` input features. One of them may share a weight
    with a hidden unit. ``output_places`` are the table positions of the units' outgoing weights.
    """
    low = high = output_places[0]
    for unit in range(len(output_places)):
        low, high = min(low, output_places[unit]), max(high, output_places[unit])
    for at in range(0, count, WIDEST):
        if lane_bits(load(output.rows, at, WIDE_ROWS) - low <= high - low):
            break
    else:
        return
    for unit in range(len(output_places)):
        for feature in range(count - 1, -1, -1):
            if output.rows[feature] == output_places[unit]:
                carry_sums(output, feature, count + unit)
                break


@jit
def _output_row(flat: ReductionState, row: Row, offset: int) -> Row:
    """Return the `Row` that the output layer reads, whose features are the units' activations.

    Under ``--inpass`` the input features come before them. Otherwise a constant follows them.
    """
    layers, units, places = flat.network, flat.network.units, flat.network.output_places[offset:]
    passed = row.size if layers.passes_input else 0
    size = passed + units + (not layers.passes_input)
    output = row_over(flat.single.rows, flat.single.staging, size, True)
    if passed:
        copy_features(row, output, offset + units)
    for unit in range(0, units + 1, WIDEST):
        values = load(layers.by_unit[_ACTIVATION], unit, WIDE)
        values = where(are_first(units - unit), values * load(layers.by_unit[_KEPT], unit, WIDE), 1)
        put_features(output, passed + unit, load(places, unit, WIDE_ROWS), values)
    pad(output)
    if passed:
        _carry_shared(output, passed, places[:units])
    return output


@jit
def _propagate(flat: ReductionState, offset: int, prediction: Float, target: Float) -> None:
    """Backpropagate the output's error, by setting the hidden units' targets.

    Units that dropout has removed get no target.
    """
    layers, config, state = flat.network, flat.single.config, flat.single.state[0]
    by_unit, table = layers.by_unit, flat.single.table[0]
    slope = loss_slope(config.loss, config.tau, ONE_LANE + prediction, ONE_LANE + target)
    for unit in range(layers.units):
        by_unit[_OUTGOING][unit] = table[layers.output_places[offset + unit]]
    for unit in range(0, layers.units, WIDEST):
        weights = shrink(load(by_unit[_OUTGOING], unit, WIDE), np.float32(state.gravity[0]))
        weights = min(max(weights * state.contraction[0], -_MOST_INPUT), _MOST_INPUT)
        inputs, kept = load(by_unit[_INPUT], unit, WIDE), load(by_unit[_KEPT], unit, WIDE)
        activations = load(by_unit[_ACTIVATION], unit, WIDE)
        steps = 0.5 * weights * first_lane(slope) * (kept * (1 - activations * activations))
        targets = min(max(inputs - steps, -_MOST_INPUT), _MOST_INPUT)
        learns = are_first(layers.units - unit) & (targets != inputs)
        store(by_unit[_TARGET], unit, where(learns, targets, load(by_unit[_TARGET], unit, WIDE)))


def network_step(update: Callable[..., bool]) -> Step:
    """Return the `Step` that predicts and learns with a hidden layer."""
    solve = solver_for(update)

    @jit
    def seed(flat: ReductionState, first: int, is_bias: bool) -> None:
        """Randomise hidden biases or output weights that are 0, by teaching them random targets."""
        layers, view = flat.network, flat.network.seeder
        places, state = layers.bias_places if is_bias else layers.output_places, view.state[0]
        size = int(layers.has_constant or not is_bias)
        for lane in range(first, first + layers.units):
            if size and abs(view.table[0][places[lane]]) > np.float32(state.gravity[0]):
                continue
            state.random, number = draw(state.random)
            spread = np.float32(1) if is_bias else np.sqrt(np.float32(layers.units))
            row = row_over(view.rows, view.staging, size, True)
            put_features(row, 0, WIDE_ROWS + places[lane], WIDE + 1)
            pad(row)
            target = np.float32(number - 0.5) / spread
            owner = lane if is_bias else first + layers.units
            solve(view, row, owner, target, np.float32(1), np.float32(0))

    @jit
    def teach_units(flat: ReductionState, row: Row, first: int, importance: Float) -> bool:
        layers, view, is_finite = flat.network, flat.network.hidden, True
        for unit in range(0, layers.units, lane_count(view.lanes)):
            store(view.per_lane.prediction, 0, load(layers.by_unit[_INPUT], unit, view.lanes))
            store(view.per_lane.target, 0, load(layers.by_unit[_TARGET], unit, view.lanes))
            unit_row = moved(view, row, first + unit) if first + unit else row
            is_finite &= update(narrowed(view, 0, first + unit), unit_row, importance)
        return is_finite

    @jit
    def step(
        flat: ReductionState, row: Row, offset: int, target: Float, importance: Float
    ) -> tuple[Float, Float]:
        layers = flat.network
        state = flat.single.state[0]
        learns = target == target
        is_finite = True
        first, lowest, highest = offset * (not layers.shares_hidden), state.lowest, state.highest
        for is_bias in (True, False):
            if flat.is_training:
                state.lowest, state.highest = -_MOST_INPUT, _MOST_INPUT
                seed(flat, first if is_bias else offset, is_bias)
                state.lowest, state.highest = lowest, highest
            if is_bias:
                is_finite = _forward(flat, row, first)
        drops, answer = learns and layers.drops, (NO_TARGET, NO_TARGET)
        for half in range(1 + drops):
            if drops:
                _drop_half(flat, half == 0)
            output, lane = _output_row(flat, row, offset), offset + layers.units
            solved = solve(flat.single, output, lane, target, importance, flat.current[0].initial)
            answer = solved if half == 0 else answer
            is_finite = is_finite & (solved[0] == solved[0])
            if learns:
                _propagate(flat, offset, solved[1], target)
        if learns:
            state.lowest, state.highest = -_MOST_INPUT, _MOST_INPUT
            is_finite &= teach_units(flat, row, first, importance)
            state.lowest, state.highest = lowest, highest
        return answer[0] if is_finite else NO_TARGET, answer[1]

    return step


@jit
def describe_units(learner: Learner, details: Array) -> None:
    layers = learner.reduction.network
    for unit in range(layers.units):
        details[2 * unit] = layers.by_unit[_INPUT][unit]
        details[2 * unit + 1] = layers.by_unit[_ACTIVATION][unit]


class HiddenLayer(Reduction):
    def width(self) -> int:
        """Return how many hidden units are computed at once, in the lanes of one vector.

        Under ``--lrq`` and ``--lrqfa`` it is 1, because there the units share weights.
        """
        units = self.settings.hidden_units
        return 1 if self.settings.factorised else min(max(1 << (units - 1).bit_length(), 4), WIDEST)

    def field_size(self) -> int:
        """Return how many floats each feature needs for its weights, padded to whole vectors."""
        settings, width = self.settings, self.width()
        last = (settings.problems * max(settings.bootstrap, 1) - 1) * settings.problem_size
        size = max(settings.weight_count, last + -(-settings.hidden_units // width) * width)
        return -(-size // width) * width

    def own_weights(self, index: RowIndex) -> tuple[Array, Array]:
        """Add the hidden biases and the output layer's weights to the index, and locate them.

        Return two arrays: their rows of the weight table, and their lanes in those rows. In each
        array, ``[0]`` is for the hidden biases and ``[1]`` is for the output layer.
        """
        settings = self.settings
        starts = (
            CONSTANT_HASH // rule_of(settings).vw_stride(),
            _OUTPUT_SLOT + settings.hidden_units,
        )
        hashes, lanes = np.divmod(
            np.add.outer(starts, np.arange(settings.weight_count)), settings.weight_count
        )
        return index.rows_of(hashes.reshape(-1), adds=True).reshape(2, -1), lanes

    def workings(self, single: Learner, index: RowIndex) -> Layers:
        settings, (rows, lanes) = self.settings, self.own_weights(index)
        places = np.pad(rows * single.config.row_size + lanes, ((0, 0), (0, WIDEST))).astype("u4")
        config = single.config._replace(loss=Fixed(SQUARED))
        late = config._replace(fetches_early=Fixed(False))
        return Layers(
            view_of(single._replace(config=late), self.width()),
            view_of(single._replace(config=config), 1),
            settings.hidden_units,
            bool(settings.passes_input),
            bool(settings.shares_hidden),
            bool(settings.dropout),
            bool(settings.recipe.constant),
            places[0],
            places[1],
            np.zeros((_TARGET + 1, (settings.hidden_units // WIDEST + 1) * WIDEST), np.float32),
        )

    def detail_count(self) -> int:
        return 2 * self.settings.hidden_units

    def lines(self, output: str, scored: ScoredGroups, labels: Array) -> Lines | None:
        if output != "raw":
            return None
        units = np.arange(self.settings.hidden_units)
        keys = np.append(np.column_stack([units, np.full_like(units, AFTER_COMMA)]), NO_KEY)
        values = np.column_stack([scored.details, scored.scores])
        offsets = np.arange(len(labels) + 1)
        return lines_of(labels, GENERAL, np.tile(keys, len(labels)), values, offsets * len(keys))
