"""This module *stages* a row of a batch, by copying it into a padded `Row`, and scores that row.

It also makes a `Learner`'s scratch arrays, which no two learners may share.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    broadcast,
    convert,
    gather,
    gather_columns,
    interleave,
    lane_bits,
    lane_count,
    load,
    load_first,
    prefetch,
    repeat,
    scatter,
    scatter_columns,
    spread,
    store,
    sum_pieces,
    unzip,
    where,
)
from features.memory import reserve
from learners.linear.index import BLANK
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.state import (
    SCALE,
    SQUARES,
    WEIGHT,
    WIDE,
    WIDEST,
    Learner,
    PerLane,
    blocks_of,
    lanes_of,
    of_variants,
    shrink,
    survives,
)
from learners.linear.vector_math import double, single

_SMALLEST_SIZE = 1.084202e-19  # Its square is the smallest normal float32.
WIDE_ROWS: Vector = Lanes(np.uint32, WIDEST)

_STREAM_AHEAD = 256  # In features, which come from another core's cache or from memory.
COPIES: Vector = Lanes(np.uint16, WIDEST)
#: In `Row.rows`, this starts a vector of features whose fields are in `Learner.grid`. The next
#: entry says where.
IN_GRID = (1 << 32) - 1
LANE_NUMBERS = np.arange(WIDEST, dtype=np.float32)
_PAIR: Vector = Lanes(np.float32, 2)
FLOATS_IN_CACHE_LINE = 16


class Row(NamedTuple):
    """A `Row` holds one example's features, in arrays padded to whole SIMD vectors.

    The padding has the value 0, and points at row 0 of the weight table, which no feature owns.

    ``sums``, ``squares``, ``largest`` and ``earliest`` are the *running sums* over features that
    share a weight. If two such features have the values 2 and 3, their ``sums`` are 2 and 5. So a
    rule can update many features at once, and get the same result as if it took them in turn.
    """

    size: int
    learns: bool  # Whether an update may follow.
    rows: Array  # Each feature's row of the weight table.
    upcoming: Array  # The rows of features some way ahead.
    values: Array
    sizes: Array  # The absolute values, kept from vanishing.
    sums: Array
    squares: Array
    largest: Array  # The largest of the sizes.
    earliest: Array  # The first of the sizes.


STAGED_ARRAYS = 6


@jit
def are_first(count: int) -> Vector:
    """Return a SIMD mask of 16 lanes (`WIDEST`), of which the first ``count`` are true."""
    return load(LANE_NUMBERS, 0, WIDE) < count


@jit
def sizes_of(values: Vector) -> Vector:
    return max(abs(values), _SMALLEST_SIZE)


@jit
def carry_sums(row: Row, earlier: int, later: int) -> None:
    """Include the feature ``earlier`` in the running sums (see `Row`) of the feature ``later``."""
    row.sums[later] += row.sums[earlier]
    row.squares[later] += row.squares[earlier]
    row.largest[later] = max(row.largest[later], row.largest[earlier])
    row.earliest[later] = row.earliest[earlier]


@jit
def _stage_running_sums(repeats: Array, row: Row) -> None:
    for at in range(0, row.size, WIDEST):
        sizes = load(row.sizes, at, WIDE)
        store(row.sums, at, load(row.values, at, WIDE))
        store(row.largest, at, sizes)
        store(row.earliest, at, sizes)
    for at in range(len(repeats)):
        carry_sums(row, repeats[at].earlier, repeats[at].later)


@jit
def stage_row(learner: Learner, batch: Batch, lookup: Lookup, number: int, learns: bool) -> Row:
    """Copy row ``number`` of the batch into the learner's scratch arrays, and return it as a `Row`.

    The result is valid until the next call.
    """
    first, is_unit = batch.row_offsets[number], lookup.summary[0].is_unit
    size, distance = batch.row_offsets[number + 1] - first, learner.extent[0].prefetch_distance
    needs_sums = learns and learner.config.needs_running_sums
    has_repeats = needs_sums and lookup.summary[0].has_repeats
    rows = learner.rows
    staging = learner.staging
    values, sizes, sums, squares = staging[0], staging[1], staging[2], staging[3]
    for at in range(0, size, WIDEST):
        is_feature = are_first(size - at)
        prefetch(lookup.rows, first + at + distance + _STREAM_AHEAD)
        store(rows, at, where(is_feature, load(lookup.rows, first + at, WIDE_ROWS), BLANK))
        if is_unit:
            store(values, at, where(is_feature, broadcast(1, WIDE), 0))
            if has_repeats:
                prefetch(lookup.copies, first + at + _STREAM_AHEAD)
                store(
                    sums, at, where(is_feature, single(load(lookup.copies, first + at, COPIES)), 0)
                )
        else:
            prefetch(batch.values, first + at + _STREAM_AHEAD)
            loaded = load_first(batch.values, first + at, size - at, WIDE)
            magnitudes = where(is_feature, sizes_of(loaded), 0)
            store(values, at, loaded)
            store(sizes, at, magnitudes)
            store(squares, at, magnitudes * magnitudes)
    upcoming, ends = lookup.rows[first + distance :], lookup.repeat_offsets
    if is_unit:
        sums = sums if has_repeats else values
        return Row(size, learns, rows, upcoming, values, values, sums, sums, values, values)
    if not (has_repeats and ends[number + 1] > ends[number]):
        return Row(size, learns, rows, upcoming, values, sizes, values, squares, sizes, sizes)
    row = Row(size, learns, rows, upcoming, values, sizes, sums, squares, staging[4], staging[5])
    _stage_running_sums(lookup.repeats[ends[number] : ends[number + 1]], row)
    return row


@jit
def features_at_once(learner: Learner) -> int:
    """Return how many features one 16-lane vector can hold: 4, say, if each has 4 classes."""
    return WIDEST // lane_count(learner.lanes)


@jit
def of_features(learner: Learner, array: Array, first: int) -> Vector:
    """Load a vector of per-feature numbers from ``array[first:]``, repeating each for every class.

    For example, with 4 lanes (classes) to a block, a, b, c, d becomes aaaa bbbb cccc dddd.
    """
    return spread(load(array, first, WIDE), learner.lanes)


@jit
def _is_in_grid(learner: Learner, row: Row, first: int) -> bool:
    return learner.config.takes_grids != 0 and row.rows[first] == IN_GRID


@jit
def _place_in_grid(row: Row, first: int) -> int:
    return int(np.int64(row.rows[first + 1]))


@jit
def prefetch_rows(learner: Learner, table: Array, row: Row, first: int, count: int) -> None:
    """Prefetch upcoming features' rows of the weight table, unless the table fits in the cache."""
    size, is_due = learner.config.row_size, learner.extent[0].prefetch_distance > 0
    is_due &= not (learner.config.is_flat or _is_in_grid(learner, row, first - first % WIDEST))
    for feature in range(count if is_due else 0):
        for offset in range(0, size, FLOATS_IN_CACHE_LINE):
            prefetch(table, row.upcoming[first + feature] * size + offset)


@jit
def place_of(learner: Learner, row: Row, feature: int) -> int:
    """Return the offset in ``learner.table[block]`` at which a feature's table row starts."""
    return row.rows[feature] * learner.config.row_step


@jit
def work_place(learner: Learner, first: int, field: int) -> int:
    """Return the offset of one field, such as `WEIGHT`, in the scratch array ``learner.work``.

    That array holds copies of a row's fields. The offset is for the features from ``first`` on.
    """
    return 4 * first * lane_count(learner.lanes) + field * WIDEST


@jit
def _store_fields(
    learner: Learner, fields: Array, at: int, vectors: tuple[Vector, Vector, Vector]
) -> None:
    store(fields, at + WEIGHT * WIDEST, vectors[WEIGHT])
    store(fields, at + SQUARES * WIDEST, vectors[SQUARES])
    if learner.config.has_scales:
        store(fields, at + SCALE * WIDEST, vectors[SCALE])


@jit
def _load_fields(fields: Array, at: int) -> tuple[Vector, Vector, Vector]:
    weights, squares = (
        load(fields, at + WEIGHT * WIDEST, WIDE),
        load(fields, at + SQUARES * WIDEST, WIDE),
    )
    return weights, squares, load(fields, at + SCALE * WIDEST, WIDE)


@jit
def gather_fields(learner: Learner, table: Array, rows: Array, fields: Array, at: int) -> None:
    """Copy the first few ``rows`` of the table to ``fields[at:]``, as a vector for each field."""
    lanes, width, size = learner.lanes, learner.config.field_size, learner.config.row_step
    scales = WIDE
    if learner.config.is_flat or width > 1:
        weights = gather(table, rows, size, lanes, WIDE)
        squares = gather(table[SQUARES * width :], rows, size, lanes, WIDE)
        if learner.config.has_scales:
            scales = gather(table[SCALE * width :], rows, size, lanes, WIDE)
    elif learner.config.has_scales:
        weights, squares, scales, _ = gather_columns(table, rows, size, WIDE)
    else:
        low = gather(table, rows, size, _PAIR, WIDE)
        weights, squares = unzip(low, gather(table, rows[WIDEST // 2 :], size, _PAIR, WIDE))
    _store_fields(learner, fields, at, (weights, squares, scales))


@jit
def _scatter(
    learner: Learner, table: Array, rows: Array, vectors: tuple[Vector, Vector, Vector]
) -> None:
    lanes, width, size = learner.lanes, learner.config.field_size, learner.config.row_step
    weights, squares, scales = vectors
    if learner.config.is_flat or width > 1:
        scatter(table, rows, size, lanes, weights)
        scatter(table[SQUARES * width :], rows, size, lanes, squares)
        if learner.config.has_scales:
            scatter(table[SCALE * width :], rows, size, lanes, scales)
    elif learner.config.has_scales:
        scatter_columns(table, rows, size, (weights, squares, scales, WIDE))
    else:
        low, high = interleave(weights, squares)
        scatter(table, rows, size, _PAIR, low)
        scatter(table, rows[WIDEST // 2 :], size, _PAIR, high)


@jit
def scatter_fields(learner: Learner, table: Array, rows: Array, fields: Array, at: int) -> None:
    """Undo `gather_fields`. If a row is repeated, its last values stay."""
    _scatter(learner, table, rows, _load_fields(fields, at))


@jit
def fetch_fields(learner: Learner, table: Array, row: Row, first: int) -> Vector:
    """Copy a few features' weights and accumulators to the scratch array ``learner.work``.

    Take as many features as fit in a SIMD vector, from the index ``first``. Return their weights.
    """
    work, at = learner.work, work_place(learner, first, WEIGHT)
    if _is_in_grid(learner, row, first):
        _store_fields(learner, work, at, _load_fields(learner.grid, _place_in_grid(row, first)))
    else:
        gather_fields(learner, table, row.rows[first:], work, at)
    return load(work, at, WIDE)


@jit
def put_fields(learner: Learner, table: Array, row: Row, first: int, weights: Vector) -> None:
    """Write back ``weights``, and the accumulators that `fetch_fields` copied out.

    If features share a table row, the last feature's values stay.
    """
    _, squares, scales = _load_fields(learner.work, work_place(learner, first, WEIGHT))
    if _is_in_grid(learner, row, first):
        _store_fields(learner, learner.grid, _place_in_grid(row, first), (weights, squares, scales))
    else:
        _scatter(learner, table, row.rows[first:], (weights, squares, scales))


@jit
def score_row(learner: Learner, row: Row, initial: Float, precision: type[np.floating]) -> bool:
    """Score a row for each class marked in ``learner.per_lane.wanted``, into ``per_lane.raw``.

    Return False if a score is not finite. With `Config.fetches_early`, also load what the coming
    update needs. ``precision`` is the float type of the sum. With float64, two rows that differ
    only in features of weight 0 get exactly equal scores, as they do in VW.
    """
    lanes, state, is_finite = learner.lanes, learner.state[0], True
    keeps_fields = learner.config.fetches_early and learner.config.needs_running_sums and row.learns
    gravity = single(of_variants(learner, state.gravity, double(lanes)))
    size = learner.config.row_step
    contraction = single(of_variants(learner, state.contraction, double(lanes)))
    for block in blocks_of(learner):
        if lane_bits(lanes_of(learner, learner.per_lane.wanted, block) != 0):
            table, products = learner.table[block], convert(WIDE, precision)
            for first in range(0, row.size, features_at_once(learner)):
                if lane_count(lanes) > 1:  # With one lane, the update has more time to spare.
                    prefetch_rows(learner, table, row, first, features_at_once(learner))
                if keeps_fields:
                    weights = fetch_fields(learner, table, row, first)
                elif _is_in_grid(learner, row, first):
                    weights = load(learner.grid, _place_in_grid(row, first), WIDE)
                else:
                    weights = gather(table, row.rows[first:], size, lanes, WIDE)
                if lane_bits(gravity != 0):
                    weights = shrink(weights, repeat(gravity, WIDE))
                products += convert(weights * of_features(learner, row.values, first), precision)
            total = (
                single(sum_pieces(products, convert(lanes, precision))) + initial
            ) * contraction
            store(learner.per_lane.raw, block * lane_count(lanes), total)
            is_finite &= survives(learner, ~(abs(total) < np.inf))
    return is_finite


def scratch_for(longest_row: int, width: int, blocks: int) -> dict[str, Any]:
    """Return new scratch arrays for a `Learner`, by the names of its fields."""
    room = -(-longest_row // WIDEST) * WIDEST + 2 * WIDEST
    per_lane = PerLane(*np.zeros((len(PerLane._fields), max(blocks * width, 3 * WIDEST)), "f4"))
    per_lane.wanted[:], per_lane.target[:] = 1, np.nan
    return {
        "per_lane": per_lane,
        "rows": reserve(room, np.uint32),
        "staging": reserve(STAGED_ARRAYS * room, np.float32).reshape(-1, room),
        "work": reserve(4 * room * width, np.float32),
        "grid": reserve(4 * room, np.float32),
        "lanes": Lanes(np.float32, width),
    }


def view_of(learner: Learner, width: int, blocks: int = 1) -> Learner:
    """Return a `Learner` on the same weights, with new scratch arrays and ``width`` SIMD lanes."""
    return learner._replace(**scratch_for(len(learner.rows), width, blocks))
