"""This module holds the reductions that learn latent factors.

Under ``--lrq`` and ``--lrqfa``, two namespaces interact through the products of a few factors. With
one side's factors held fixed, the products are linear in the other side's factors, and so act as
ordinary features. Each example is learned twice, once for each side.

``--rank`` is matrix factorisation by plain SGD. A feature has a linear weight, then its factors for
the left side of a pair, and then its factors for the right side.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import (
    Vector,
    compress,
    count_ones,
    first_lane,
    lane_bits,
    load,
    load_first,
    store,
    sum_pieces,
    trailing_zeros,
    where,
)
from features.memory import reserve
from learners.linear.lookup import Lookup
from learners.linear.losses import Float, invariant_step
from learners.linear.randomness import draw
from learners.linear.reductions.flat import (
    NO_TARGET,
    ReductionState,
    Step,
    copy_features,
    pad,
    put_sums,
    row_over,
)
from learners.linear.rows import STAGED_ARRAYS, WIDE_ROWS, Row, are_first, score_row, sizes_of
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.state import ONE_LANE, WIDE, WIDEST, clip


class Matrix(NamedTuple):
    """A `Matrix` holds the pairs of namespaces and the scratch arrays for ``--rank``."""

    pairs: Array  # Each is two places in `Settings.factored_ids`.
    spans: Array  # As `Factors.spans`.
    rank: int
    sums: Array  # The sum over a side's features, by pair, side and factor.


@jit
def _summed(table: Array, row: Row, span: Array, lane: int) -> Vector:
    total = WIDE
    for feature in range(span[0], span[1]):
        total += load(table, row.rows[feature] + lane, WIDE) * row.values[feature]
    return total


@jit
def _sum_of_products(flat: ReductionState, row: Row) -> Float:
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
def _move_factors(flat: ReductionState, row: Row, pair: int, step: Float, decay: Float) -> None:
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
    flat: ReductionState, row: Row, offset: int, target: Float, importance: Float
) -> tuple[Float, Float]:
    """Predict and learn by matrix factorisation. This function is the `Step` for ``--rank``."""
    view, matrix, current = flat.single, flat.factors, flat.current[0]
    config, parameters, state, table = view.config, view.parameters[0], view.state[0], view.table[0]
    score_row(view, row, current.initial, np.float32)
    raw = view.per_lane.raw[0] + _sum_of_products(flat, row)
    prediction = clip(view, raw)
    if target != target:
        if flat.is_training:  # Here VW's clock also counts the examples that are not learned.
            state.time += current.importance
        return raw, prediction
    slowing = (
        (np.float32(state.time) + importance) ** parameters.power_t[0]
        if parameters.power_t[0]
        else 1
    )
    rate = state.rate[0] / np.float32(slowing) / np.float32(3) * importance
    ends = ONE_LANE + prediction, ONE_LANE + target
    step = first_lane(
        invariant_step(config.loss, config.tau, ends[0], ends[1], ONE_LANE + rate, ONE_LANE + 1)
    )
    decay = rate * parameters.l2[0]
    for feature in range(row.size):
        place = row.rows[feature]
        table[place] += step * row.values[feature] - decay * table[place]
    for pair in range(len(matrix.pairs)):
        lefts, rights = matrix.spans[matrix.pairs[pair][0]], matrix.spans[matrix.pairs[pair][1]]
        if lefts[1] > lefts[0] and rights[1] > rights[0]:
            _move_factors(flat, row, pair, step, decay)
    return raw, prediction


def matrix_field_size(settings: Settings) -> int:
    """Return how many floats each feature needs for its weights under ``--rank``.

    They hold the linear weight, the left factors, and the right factors padded to whole vectors.
    """
    return 1 + settings.matrix_rank + -(-settings.matrix_rank // WIDEST) * WIDEST


def matrix_for(settings: Settings) -> Matrix:
    ids, pairs = settings.factored_ids, settings.matrix_pairs
    return Matrix(
        np.array([[*map(ids.index, pair)] for pair in pairs], np.int64).reshape(-1, 2),
        np.zeros((len(ids), 2), np.int64),
        settings.matrix_rank,
        np.zeros((len(pairs), 2, settings.matrix_rank + WIDEST), np.float32),
    )


#: A product covers up to a wide vector of two namespaces' factors. The left factors are held fixed.
PRODUCT = np.dtype(
    [
        ("left", "i8"),  # A place in `Settings.factored_ids`.
        ("right", "i8"),
        ("left_lane", "i8"),  # Where these factors start among a feature's weights.
        ("right_lane", "i8"),
        ("count", "i8"),
        ("rest", "i8"),  # How many factors the pair has left, including this product's.
        ("tally", "i8"),  # Products with the same `right_lane` add up their running sums here.
    ]
)
_LANES = np.arange(WIDEST, dtype=np.uint32)
_TALLY_SIZE = 4 * WIDEST


class Factors(NamedTuple):
    """`Factors` says which factors ``--lrq`` or ``--lrqfa`` multiplies, and has scratch arrays."""

    products: Array  # PRODUCT, for each of the two sides
    spans: Array  # By namespace: where it starts and ends in the current row.
    hashes: Array  # By feature of that row. They seed its factors.
    owners: Array  # By feature: the first feature with the same weights.
    tallies: Array  # By that feature and `tally`: a vector of each of a `Row`'s running sums.
    places: Array  # The table places of the row that includes the products.
    staging: Array
    chances: Array  # Scratch, by factor.
    follows_problem: bool  # Under --lrqfa, all of VW's problems read the first one's left factors.
    drops: bool
    seed_size: Float
    hash_mask: int
    weight_bits: int
    stride: int


@jit
def note_spans(flat: ReductionState, batch: Batch, lookup: Lookup, number: int, row: Row) -> None:
    """Record where each namespace that has latent factors starts and ends in the current row."""
    for namespace in range(len(flat.factors.spans)):
        span, batch_span = flat.factors.spans[namespace], lookup.spans[number][namespace]
        span[0] = max(batch_span[0] - batch.row_offsets[number], 0)
        span[1] = span[0] + batch_span[1] - batch_span[0]


@jit
def note_features(
    flat: ReductionState, batch: Batch, lookup: Lookup, number: int, row: Row
) -> None:
    """Record where the row's features with latent factors are and, if learning, which they are.

    `Factors.hashes` gets each such feature's hash. `Factors.owners` gets the position of the first
    feature in the row that shares its weights.
    """
    factors = flat.factors
    note_spans(flat, batch, lookup, number, row)
    for namespace in range(len(factors.spans) if row.learns else 0):
        for feature in range(factors.spans[namespace][0], factors.spans[namespace][1]):
            factors.hashes[feature] = batch.hashes[batch.row_offsets[number] + feature]
            factors.owners[feature] = feature
            is_repeat = row.squares[feature] != row.sizes[feature] * row.sizes[feature]
            for at in range(0, feature if is_repeat else 0, WIDEST):
                matches = lane_bits(load(row.rows, at, WIDE_ROWS) == row.rows[feature])
                if matches:
                    factors.owners[feature] = at + trailing_zeros(matches)
                    break


@jit
def _left_factors(
    flat: ReductionState, row: Row, feature: int, lane: int, count: int, seeds: np.uint64
) -> Vector:
    """Return ``count`` latent factors of a feature on the side of the pair that is held fixed.

    They start at the feature's weight number ``lane``. A factor that is zero, a saddle point, first
    gets a random value if its bit is set in the mask ``seeds``.
    """
    factors, table, place = flat.factors, flat.single.table[0], row.rows[feature] + lane
    zeros = lane_bits(load_first(table, place, count, WIDE) == 0) & seeds
    while zeros:
        at, slot = trailing_zeros(zeros), factors.hashes[feature] & factors.hash_mask
        number = draw(((slot << factors.weight_bits) + lane + at) * factors.stride)[1]
        table[place + at], zeros = number * factors.seed_size, zeros & (zeros - np.uint64(1))
    return load_first(table, place, count, WIDE)


@jit
def _tally_of(factors: Factors, feature: int, product: np.record) -> int:
    return (factors.owners[feature] * len(factors.products[0]) + product.tally) * _TALLY_SIZE


@jit
def _add_sums(tallies: Array, at: int, values: Vector, sizes: Vector, row: Row, size: int) -> None:
    sums = load(tallies, at, WIDE) + values
    squares = load(tallies, at + WIDEST, WIDE) + sizes * sizes
    largest = max(load(tallies, at + 2 * WIDEST, WIDE), sizes)
    earliest = load(tallies, at + 3 * WIDEST, WIDE)
    earliest = where(earliest > 0, earliest, sizes)
    for number, running in enumerate((sums, squares, largest, earliest)):
        store(tallies, at + number * WIDEST, running)
    store(row.sizes, size, sizes)
    put_sums(row, size, sums, squares, largest, earliest)


@jit
def _clear_tallies(factors: Factors, products: Array) -> None:
    for at in range(len(products)):
        span = factors.spans[products[at].right]
        for right in range(span[0], span[1]):
            for part in range(0, _TALLY_SIZE, WIDEST):
                store(factors.tallies, _tally_of(factors, right, products[at]) + part, WIDE)


@jit
def _kept_factors(flat: ReductionState, count: int, drops: bool) -> Vector:
    if not drops:
        return are_first(count)
    state, chances = flat.single.state[0], flat.factors.chances
    random = state.factor_random
    for factor in range(count):
        random, chances[factor] = draw(random)
    state.factor_random = random
    return are_first(count) & (load(chances, 0, WIDE) > 0.5)


@jit
def _add_products(
    flat: ReductionState, row: Row, left: int, product: np.record, offset: int, out: Row, size: int
) -> int:
    """Append to ``out`` the products of the feature ``left`` with the other namespace's features.

    Each pair gives one new feature per factor. Its value is the left feature's factor times both
    features' values. Its weight is the right feature's factor. Return the new size of ``out``.
    """
    factors, learns, count = flat.factors, out.learns, product.count
    drops, needs_sums = learns and factors.drops, learns and flat.single.config.needs_running_sums
    kept = _kept_factors(flat, count, drops)
    lane = product.left_lane + offset * factors.follows_problem
    fixed = _left_factors(flat, row, left, lane, count, lane_bits(kept) * np.uint64(learns))
    fixed = where(kept, fixed * (0.5 if factors.drops and not learns else 1) * row.values[left], 0)
    lanes, span = load(_LANES, 0, WIDE_ROWS) + product.right_lane, factors.spans[product.right]
    # Rules with running sums skip a feature of size 0, which is quicker than removing it.
    if drops and not needs_sums:
        lanes = compress(lanes, kept)
        fixed = compress(fixed, kept)
        count = count_ones(lane_bits(kept))
    for right in range(span[0], span[1]):
        values = fixed * row.values[right]
        store(out.rows, size, lanes + row.rows[right])
        store(out.values, size, values)
        if needs_sums:
            sizes, tally = where(kept, sizes_of(values), 0), _tally_of(factors, right, product)
            _add_sums(factors.tallies, tally, values, sizes, out, size)
        size += count
    return size


@jit
def _with_products(flat: ReductionState, row: Row, offset: int, side: int, learns: bool) -> Row:
    factors, products = flat.factors, flat.factors.products[side]
    out, size, first = row_over(factors.places, factors.staging, 0, learns), row.size, 0
    copy_features(row, out, 0)
    if learns and flat.single.config.needs_running_sums:
        _clear_tallies(factors, products)
    while first < len(products):
        pair = products[first : first + (products[first].rest + WIDEST - 1) // WIDEST]
        for left in range(factors.spans[pair[0].left][0], factors.spans[pair[0].left][1]):
            for at in range(len(pair)):
                size = _add_products(flat, row, left, pair[at], offset, out, size)
        first += len(pair)
    out = Row(size, *out[1:])
    pad(out)
    return out


def factor_step(below: Step) -> Step:
    """Return a `Step` that adds the products of factors to a row, and then calls ``below``."""

    @jit
    def step(
        flat: ReductionState, row: Row, offset: int, target: Float, importance: Float
    ) -> tuple[Float, Float]:
        """Predict and, given a target, learn in two turns, each with one side's factors fixed.

        As in VW, return the last turn's raw score and the first turn's clipped prediction.
        """
        learns, raw, prediction = target == target, NO_TARGET, NO_TARGET
        for turn in range(1 + learns):
            side = (flat.current[0].line + turn) & learns
            wide = _with_products(flat, row, offset, side, learns)
            raw, clipped = below(flat, wide, offset, target, importance)
            prediction = prediction if turn else clipped
            if raw != raw:
                break
        return raw, prediction

    return step


def _products(settings: Settings, side: int) -> Iterator[tuple[int, ...]]:
    tallies: dict[int, int] = {}
    for ids, rank in settings.factorised:
        fields = {
            namespace: at * rank * bool(settings.field_aware) for at, namespace in enumerate(ids)
        }
        for pair in itertools.combinations(ids, 2):
            left, right = pair[::-1] if side != bool(settings.field_aware) else pair
            for done in range(0, rank, WIDEST):
                lanes = 1 + done + fields[right], 1 + done + fields[left]
                places = map(settings.factored_ids.index, (left, right))
                tally = tallies.setdefault(lanes[1], len(tallies))
                yield *places, *lanes, min(rank - done, WIDEST), rank - done, tally


def factors_for(settings: Settings, room: int) -> Factors:
    products = np.array([[*_products(settings, side)] for side in range(2)], PRODUCT)
    is_aware = bool(settings.field_aware)
    return Factors(
        products,
        np.zeros((len(settings.factored_ids), 2), np.int64),
        reserve(room, np.uint32),
        reserve(room, np.int64),
        reserve(room * products.shape[1] * _TALLY_SIZE, np.float32),
        reserve(room, np.uint32),
        reserve(STAGED_ARRAYS * room, np.float32).reshape(-1, room),
        np.zeros(WIDEST, np.float32),
        follows_problem=not is_aware,
        drops=bool(settings.low_rank_dropout),
        seed_size=np.float32(0.5 / math.sqrt(settings.factorised[0][1]) if is_aware else 1),
        hash_mask=(1 << settings.bits) - 1,
        weight_bits=settings.class_bits,
        stride=rule_of(settings).vw_stride(),
    )
