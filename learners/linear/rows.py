"""Lays out one row of features for the passes that follow, and scores it."""

from __future__ import annotations

import numpy as np

from features.batch import Batch
from features.kernels import jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    convert,
    gather,
    lane_bits,
    lane_count,
    load,
    load_first,
    prefetch,
    spread,
    store,
    sum_pieces,
    where,
)
from learners.linear.losses import Float
from learners.linear.state import SCALE, SQUARES, WIDE, WIDEST, Learner, Rule, shrink

_SMALLEST_SIZE = 1.084202e-19  # Its square is the smallest normal float32.
_STREAM_AHEAD = 256  # Features. The batch comes from another core's cache.
_HASHES: Vector = Lanes(np.uint32, WIDEST)
_PLACES: Vector = Lanes(np.uint64, WIDEST)
_LANE_NUMBERS = np.arange(WIDEST, dtype=np.uint32)


@jit
def _places(rule: Rule, hashes: Vector) -> Vector:
    return convert(hashes & rule.row_mask, np.uint64) * rule.row_size


@jit
def stage_row(learner: Learner, batch: Batch, row: int) -> int:
    """Fill ``learner.row``, and return the number of features.

    The padding has no value and no size, and its place is only ever read or left as it is.
    """
    rule, staged, numbers = learner.rule, learner.row, load(_LANE_NUMBERS, 0, _HASHES)
    first = batch.row_offsets[row]
    count = batch.row_offsets[row + 1] - first
    later = first + rule.prefetch_distance
    for at in range(0, count, WIDEST):
        prefetch(batch.hashes, later + at + _STREAM_AHEAD)
        prefetch(batch.values, first + at + _STREAM_AHEAD)
        hashes = load_first(batch.hashes, first + at, count - at, numbers)
        values = load_first(batch.values, first + at, count - at, WIDE)
        upcoming = load_first(batch.hashes, later + at, len(batch.hashes) - later - at, numbers)
        is_feature = numbers < count - at
        store(staged.places, at, _places(rule, hashes))
        store(staged.upcoming, at, _places(rule, upcoming))
        store(staged.values, at, values)
        store(staged.sizes, at, where(is_feature, max(abs(values), _SMALLEST_SIZE), 0))
    return count


@jit
def features_at_once(learner: Learner) -> int:
    """How many features fill a wide vector, with a lane for each class of a block."""
    return WIDEST // lane_count(learner.lanes)


@jit
def prefetch_row(learner: Learner, feature: int) -> None:
    """With one class, updates ask for an upcoming row: they have time to spare, and scoring not."""
    if lane_count(learner.lanes) == 1:
        prefetch(learner.table, learner.row.upcoming[feature])


@jit
def prefetch_half(learner: Learner, feature: int, half: int) -> None:
    """For every other feature. Shared between two loops, the requests do not pile up."""
    if feature & 1 == half:
        prefetch_row(learner, feature)


@jit
def _prefetch_classes(learner: Learner, first: int, block: int) -> None:
    """With several, scoring asks for upcoming fields: a block often has nothing to learn."""
    rule, upcoming = learner.rule, learner.row.upcoming
    if lane_count(learner.lanes) > 1:
        for feature in range(first, first + features_at_once(learner)):
            prefetch(learner.table, upcoming[feature] + block)
            if rule.prefetches_accumulators:
                prefetch(learner.table, upcoming[feature] + block + SQUARES * rule.field_size)
                prefetch(learner.table, upcoming[feature] + block + SCALE * rule.field_size)


@jit
def score_row(learner: Learner, count: int, initial: Float) -> bool:
    """Fill ``classes.raw`` for the wanted classes. False if a score is not finite."""
    lanes, staged, state = learner.lanes, learner.row, learner.state[0]
    gravity, is_finite = np.float32(state.gravity), True
    for block in range(0, learner.rule.field_size, lane_count(lanes)):
        if lane_bits(load(learner.classes.wanted, block, lanes) != 0):
            table, products = learner.table[block:], WIDE
            for first in range(0, count, features_at_once(learner)):
                _prefetch_classes(learner, first, block)
                weights = gather(table, load(staged.places, first, _PLACES), lanes)
                if gravity:
                    weights = shrink(weights, gravity)
                products += weights * spread(load(staged.values, first, WIDE), lanes)
            total = (sum_pieces(products, lanes) + initial) * state.contraction
            store(learner.classes.raw, block, total)
            is_finite &= lane_bits(~(abs(total) < np.inf)) == 0
    return is_finite
