"""A linear learner as its kernels see it, and the small steps that all update rules share.

The weight table has a row for each hash. A row holds each field for every class side by side,
so one vector operation serves several classes, and a weight lies beside its accumulators.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import Vector, lane_bits, lane_count, load, prefetch, store, where
from learners.linear.losses import Float

# The fields of a row. FTRL and mini-batches give some their own names.
WEIGHT, SQUARES, SCALE = range(3)

#: What changes during training, besides the table.
STATE = np.dtype(
    [
        ("time", "f8"),  # The importance of all examples so far, or the number of mini-batches.
        ("gravity", "f8"),  # L1 and L2 act lazily: a weight is contraction * shrink(w, gravity).
        ("contraction", "f8"),
        ("rate", "f4"),
        ("lowest", "f4"),  # Predictions are clipped to the range of the labels so far.
        ("highest", "f4"),
        ("first_class", "i4"),  # 0 or 1, or UNDECIDED.
        ("batch_size", "i8"),  # The examples in the open mini-batch, and the rows they touched.
        ("touched_count", "i8"),
    ],
    align=True,
)
UNDECIDED = -1

WIDEST = 16  # Lanes in a vector.
TILE = 512  # Numbers that are worked on together, in the first-level cache.
_PREFETCH_DISTANCE = 192  # Features; far enough to span the update of a row.


class Rule(NamedTuple):
    """The settings that kernels need."""

    row_mask: int
    row_size: int
    field_size: int  # The classes, rounded up to whole vectors.
    last_seen_step: int  # From one table row's entry in `last_seen` to the next.
    classes: int
    loss: int
    tau: Float
    link: int
    binary: bool
    ldf_classifier: bool
    widens_down: bool
    widens_up: bool
    adaptive: int
    normalized: int
    invariant: bool
    power: Float
    l1: Float
    l2: Float
    ftrl_alpha: Float
    ftrl_beta: Float
    minibatch: int


class PerClass(NamedTuple):
    """Scratch arrays with an entry for each class of the current row."""

    wanted: Array  # Non-zero for the classes to score.
    raw: Array
    prediction: Array
    target: Array  # NaN for the classes that do not learn.
    slope: Array
    factor: Array  # What a vector pass multiplies by; 0 leaves the class alone.
    reach: Array
    norm: Array


class Learner(NamedTuple):
    table: Array
    rule: Rule
    state: Array  # STATE, one element
    normalisers: Array  # For each class: the sum of the norms, and of the importances.
    classes: PerClass
    tile: Array  # Scratch: three times TILE floats.
    rates: Array  # Scratch: a vector for each feature of the current row.
    last_seen: Array  # For each table row, the last of the current row's features to use it.
    touched: Array  # The rows that the open mini-batch has touched.
    lanes: Vector  # Zeros, as many as there are classes in one vector.


@jit
def row_start(rule: Rule, hash_: Any) -> int:
    return (hash_ & rule.row_mask) * rule.row_size


@jit
def read_field(learner: Learner, place: int, field: int) -> Vector:
    return load(learner.table, place + field * learner.rule.field_size, learner.lanes)


@jit
def write_field(learner: Learner, place: int, field: int, vector: Vector) -> None:
    store(learner.table, place + field * learner.rule.field_size, vector)


@jit
def _prefetch_fields(learner: Learner, batch: Batch, feature: int, block: int) -> None:
    """Ask for a later feature's fields, for one block of classes."""
    rule = learner.rule
    place = row_start(rule, batch.hashes[feature]) + block
    prefetch(learner.table, place)
    if rule.row_size > max(rule.field_size, 4):
        prefetch(learner.table, place + SQUARES * rule.field_size)
        prefetch(learner.table, place + SCALE * rule.field_size)


@jit
def shrink(weights: Vector, amount: Float | Vector) -> Vector:
    """Move towards zero by ``amount``, and no further."""
    return where(abs(weights) > amount, where(weights > 0, weights - amount, weights + amount), 0)


@jit
def score_row(learner: Learner, batch: Batch, row: int, is_cached: bool = False) -> bool:
    """Fill ``classes.raw`` for the wanted classes. False if a score is not finite."""
    rule, lanes, state = learner.rule, learner.lanes, learner.state[0]
    gravity, end, is_finite = np.float32(state.gravity), batch.row_offsets[row + 1], True
    ahead = 0 if is_cached else min(_PREFETCH_DISTANCE, len(batch.hashes) - end)
    for block in range(0, rule.field_size, lane_count(lanes)):
        if lane_bits(load(learner.classes.wanted, block, lanes) != 0):
            total = lanes + batch.labels[row].initial
            for feature in range(batch.row_offsets[row], end):
                _prefetch_fields(learner, batch, feature + ahead, block)
                weights = read_field(
                    learner, row_start(rule, batch.hashes[feature]) + block, WEIGHT
                )
                if gravity:
                    weights = shrink(weights, gravity)
                total += weights * batch.values[feature]
            total *= state.contraction
            store(learner.classes.raw, block, total)
            is_finite &= lane_bits(abs(total) < np.inf) == lane_bits(lanes == 0)
    return is_finite


@jit
def widen_range(learner: Learner, label: Float) -> None:
    state = learner.state[0]
    if learner.rule.widens_down:
        state.lowest = min(state.lowest, label)
    if learner.rule.widens_up:
        state.highest = max(state.highest, label)


@jit
def clip(learner: Learner, score: Float) -> Float:
    state = learner.state[0]
    return state.highest if score > state.highest else max(score, state.lowest)


@jit
def fold_regularisation(learner: Learner) -> None:
    """Apply the pending L1 and L2 to every weight."""
    state, rule = learner.state[0], learner.rule
    for start in range(0, len(learner.table), rule.row_size):
        for place in range(start, start + rule.field_size, lane_count(learner.lanes)):
            weights = read_field(learner, place, WEIGHT)
            if lane_bits(weights != 0):  # Writing would make untouched pages real.
                folded = shrink(weights, np.float32(state.gravity)) * state.contraction
                write_field(learner, place, WEIGHT, folded)
    state.gravity, state.contraction = 0, 1


@jit
def fold_if_extreme(learner: Learner) -> None:
    state = learner.state[0]
    if state.contraction < 1e-9 or state.gravity > 1000:
        fold_regularisation(learner)
