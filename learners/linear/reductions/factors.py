"""``--lrq`` and ``--lrqfa``: two namespaces interact through the products of a few factors.

With one side's factors held fixed, the products are linear in the other's, and so are features like
any others. Each example is learned twice, once for each side.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import (
    Vector,
    compress,
    count_ones,
    lane_bits,
    load,
    load_first,
    store,
    trailing_zeros,
    where,
)
from features.memory import reserve
from learners.linear.losses import Float
from learners.linear.preparing import Lookup
from learners.linear.randomness import draw
from learners.linear.reductions.flat import (
    NO_TARGET,
    Flat,
    Step,
    copy_features,
    pad,
    put_sums,
    row_over,
)
from learners.linear.rows import STAGED_ARRAYS, WIDE_ROWS, Row, are_first, sizes_of
from learners.linear.rules.rule import rule_of
from learners.linear.settings import Settings
from learners.linear.state import WIDE, WIDEST

#: Up to a wide vector of the factors of two namespaces. Those of the left one are held fixed.
PRODUCT = np.dtype(
    [
        ("left", "i8"),  # In `Settings.factored_ids`.
        ("right", "i8"),
        ("left_lane", "i8"),  # Where these factors start among a feature's weights.
        ("right_lane", "i8"),
        ("count", "i8"),
        ("rest", "i8"),  # The pair's factors from these on.
        ("tally", "i8"),  # Products with the same `right_lane` add up their running sums here.
    ]
)
_LANES = np.arange(WIDEST, dtype=np.uint32)
_TALLY_SIZE = 4 * WIDEST


class Factors(NamedTuple):
    products: Array  # PRODUCT, for each of the two sides
    spans: Array  # By namespace: where it starts and ends in the current row.
    hashes: Array  # By feature of that row. They seed its factors.
    owners: Array  # Likewise: the first feature with the same weights.
    tallies: Array  # By that feature and `tally`: a vector of each of a `Row`'s running sums.
    places: Array  # Of the row with the products.
    staging: Array
    chances: Array  # Scratch, by factor.
    follows_problem: bool  # Under --lrqfa, all of VW's problems read the first one's left factors.
    drops: bool
    seed_size: Float
    hash_mask: int
    weight_bits: int
    stride: int


@jit
def note_spans(flat: Flat, batch: Batch, lookup: Lookup, number: int, row: Row) -> None:
    for namespace in range(len(flat.factors.spans)):
        span, given = flat.factors.spans[namespace], lookup.spans[number][namespace]
        span[0] = max(given[0] - batch.row_offsets[number], 0)
        span[1] = span[0] + given[1] - given[0]


@jit
def note_features(flat: Flat, batch: Batch, lookup: Lookup, number: int, row: Row) -> None:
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
def _left_factors(flat: Flat, row: Row, feature: int, lane: int, count: int, seeds: Any) -> Vector:
    """Those that ``seeds`` has bits for leave the saddle point at zero, for a random number."""
    factors, table, place = flat.factors, flat.single.table[0], row.rows[feature] + lane
    zeros = lane_bits(load_first(table, place, count, WIDE) == 0) & seeds
    while zeros:
        at, slot = trailing_zeros(zeros), factors.hashes[feature] & factors.hash_mask
        number = draw(((slot << factors.weight_bits) + lane + at) * factors.stride)[1]
        table[place + at], zeros = number * factors.seed_size, zeros & (zeros - np.uint64(1))
    return load_first(table, place, count, WIDE)


@jit
def _tally_of(factors: Factors, feature: int, product: Any) -> int:
    return (factors.owners[feature] * len(factors.products[0]) + product.tally) * _TALLY_SIZE


@jit
def _add_sums(tallies: Array, at: int, values: Vector, row: Row, size: int, kept: Vector) -> None:
    """``values`` are zero where they are not ``kept``."""
    sizes, earliest = where(kept, sizes_of(values), 0), load(tallies, at + 3 * WIDEST, WIDE)
    sums = load(tallies, at, WIDE) + values
    squares = load(tallies, at + WIDEST, WIDE) + sizes * sizes
    largest = max(load(tallies, at + 2 * WIDEST, WIDE), sizes)
    earliest = where(earliest > 0, earliest, sizes)
    for number, running in enumerate((sums, squares, largest, earliest)):
        store(tallies, at + number * WIDEST, running)
    store(row.sizes, size, compress(sizes, kept))
    sums, squares = compress(sums, kept), compress(squares, kept)
    put_sums(row, size, sums, squares, compress(largest, kept), compress(earliest, kept))


@jit
def _with_products(flat: Flat, row: Row, offset: int, side: int, learns: bool) -> Row:
    factors, state, products = flat.factors, flat.single.state[0], flat.factors.products[side]
    out, size = row_over(factors.places, factors.staging, 0, learns), row.size
    needs_sums, drops = learns and flat.single.config.needs_running_sums, learns and factors.drops
    scale = np.float32(0.5 if factors.drops and not learns else 1)
    copy_features(row, out, 0)
    for at in range(len(products) if needs_sums else 0):
        for right in range(
            factors.spans[products[at].right][0], factors.spans[products[at].right][1]
        ):
            for part in range(0, _TALLY_SIZE, WIDEST):
                store(factors.tallies, _tally_of(factors, right, products[at]) + part, WIDE)
    first = 0
    while first < len(products):  # A pair of namespaces.
        pair = products[first : first + (products[first].rest + WIDEST - 1) // WIDEST]
        lefts, rights = factors.spans[pair[0].left], factors.spans[pair[0].right]
        for left in range(lefts[0], lefts[1]):
            for at in range(len(pair)):
                product, kept = pair[at], are_first(pair[at].count)
                if drops:
                    for factor in range(product.count):
                        state.factor_random, factors.chances[factor] = draw(state.factor_random)
                    kept &= load(factors.chances, 0, WIDE) > 0.5
                lane, bits = product.left_lane + offset * factors.follows_problem, lane_bits(kept)
                fixed = _left_factors(
                    flat, row, left, lane, product.count, bits * np.uint64(learns)
                )
                fixed = where(kept, scale * fixed * row.values[left], 0)
                lanes = compress(load(_LANES, 0, WIDE_ROWS) + product.right_lane, kept)
                for right in range(rights[0], rights[1]):
                    values = fixed * row.values[right]
                    store(out.rows, size, lanes + row.rows[right])
                    store(out.values, size, compress(values, kept))
                    if needs_sums:
                        tally = _tally_of(factors, right, product)
                        _add_sums(factors.tallies, tally, values, out, size, kept)
                    size += count_ones(bits)
        first += len(pair)
    out = Row(size, *out[1:])
    pad(out)
    return out


def factor_step(below: Step) -> Step:
    @jit
    def step(
        flat: Flat, row: Row, offset: int, target: Float, importance: Float
    ) -> tuple[Float, Float]:
        """As in VW, the prediction is the first turn's, and the raw score the second's."""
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
        fields = {it: at * rank * bool(settings.field_aware) for at, it in enumerate(ids)}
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
