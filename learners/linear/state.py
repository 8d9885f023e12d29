"""A linear learner as its kernels see it, and the small steps that all update rules share.

The weight table has a row for each hash. A row holds each field for every class side by side,
so one vector operation serves several classes, and a weight lies beside its accumulators.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, lane_bits, lane_count, load, store
from learners.linear.losses import Float

# The fields of a row. FTRL and mini-batches give some their own names. A lone weight has PENDING:
# during an update, the sum of the values of the features that share it, and otherwise 0.
WEIGHT, SQUARES, SCALE, PENDING = range(4)
FIELD_NUMBERS = np.arange(4, dtype=np.float32)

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
TILE = 512  # Weights that are worked on together, in the first-level cache.
ONE_LANE: Vector = Lanes(np.float32, 1)
WHOLE_ROW: Vector = Lanes(np.float32, len(FIELD_NUMBERS))  # If there is only one class.
WIDE: Vector = Lanes(np.float32, WIDEST)


class Rule(NamedTuple):
    """The settings that kernels need."""

    row_mask: int
    row_size: int
    field_size: int  # The classes, rounded up to whole vectors.
    row_bits: int  # Dropping so many bits from the rows' places still keeps them apart.
    prefetch_distance: int  # In features.
    prefetches_accumulators: bool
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
    spare: Array  # Room for two wide vectors.


class Row(NamedTuple):
    """Scratch arrays with an entry for each feature of the current row, padded to whole vectors."""

    places: Array  # Where its row of the table starts.
    upcoming: Array  # The same for the feature that is `Rule.prefetch_distance` ahead.
    values: Array
    sizes: Array  # The absolute value, kept from vanishing.
    rates: Array  # A vector for each feature.


class Learner(NamedTuple):
    table: Array
    rule: Rule
    state: Array  # STATE, one element
    norm_sums: Array  # For each class, over the examples that it has learned from.
    importance_sums: Array
    classes: PerClass
    row: Row
    tile: Array  # Scratch: four times TILE floats.
    last_seen: Array  # For each table row of several classes, the last feature that used it.
    touched: Array  # The places of the rows that the open mini-batch has touched.
    lanes: Vector  # Zeros, as many as there are classes in one vector.


@jit
def read_field(learner: Learner, place: int, field: int) -> Vector:
    return load(learner.table, place + field * learner.rule.field_size, learner.lanes)


@jit
def write_field(learner: Learner, place: int, field: int, vector: Vector) -> None:
    store(learner.table, place + field * learner.rule.field_size, vector)


@jit
def shrink(weights: Vector, amount: Float | Vector) -> Vector:
    """Move towards zero by ``amount``, and no further."""
    return weights - min(max(weights, -amount), amount)


@jit
def widen_range(learner: Learner, label: Float) -> None:
    state = learner.state[0]
    if label < state.lowest and learner.rule.widens_down:
        state.lowest = label
    if label > state.highest and learner.rule.widens_up:
        state.highest = label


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
