"""This module defines a linear learner as kernels see it, and the steps that all rules share.

Kernels work on SIMD vectors with a *lane* for each class or, in a sweep, for each *variant* of a
model's settings. A *block* is as many lanes as one vector has. The weight table is
``[block, row, field, lane]``. A row belongs to a hash slot, and its *fields* are the weight and its
accumulators, side by side. Threads that take different blocks share no cache line.

Networks and factors (see `reductions`) use a *flat* table, in which one block has all the lanes.
Several `Learner`s, called *views*, share that table, and each can start at any lane. With a flat
table, `Row.rows` holds offsets into the table, called *places*, instead of row numbers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    as_tuple,
    broadcast,
    first_lane,
    lane_bits,
    lane_count,
    load,
    store,
    where,
)
from learners.linear.losses import Float
from learners.linear.vector_math import double, single

#: The first fields of a row. Some rules give the last two their own meaning.
WEIGHT, SQUARES, SCALE = range(3)

WIDEST = 16  # Lanes in a vector.
ONE_LANE: Vector = Lanes(np.float32, 1)
WIDE: Vector = Lanes(np.float32, WIDEST)

#: What changes during training, besides the table. The arrays have an entry for each variant.
STATE = np.dtype(
    [
        ("gravity", "f8", WIDEST),  # L1 and L2 are lazy: a weight is contraction * shrink(w, this).
        ("contraction", "f8", WIDEST),
        ("rate", "f4", WIDEST),
        ("time", "f8"),  # The importance of all examples so far, or the number of mini-batches.
        ("lowest", "f4"),  # Predictions are clipped to the range of the labels so far.
        ("highest", "f4"),
        ("first_class", "i4"),  # 0 or 1, or UNDECIDED.
        ("batch_size", "i8"),  # The examples in the open mini-batch, and the rows they touched.
        ("touched_count", "i8"),
        ("random", "u8"),  # The states of VW's generators: the shared one, and those for dropout.
        ("unit_random", "u8"),
        ("factor_random", "u8"),
        ("lines_seen", "i8"),  # They decide which side of a pair of factors learns first.
        ("stage", "i8"),  # The purpose of the current pass, under L-BFGS.
        ("next_sample", "i8"),  # Where the next sample of classes starts.
    ],
    align=True,
)
UNDECIDED = -1
#: The settings in which variants may differ. A block's lanes are repeated to fill each array.
PARAMETERS = np.dtype(
    [(name, "f4", WIDEST) for name in ("power_t", "l1", "l2", "ftrl_alpha", "ftrl_beta")],
    align=True,
)
#: The table's rows in use, and how many features ahead they are prefetched (0 for no prefetch).
EXTENT = np.dtype([("row_count", "i8"), ("prefetch_distance", "i8")])


class Config(NamedTuple):
    """A `Config` holds the settings that kernels read and that all classes and variants share."""

    row_size: int
    field_size: int
    row_step: int  # From a feature's entry in `Row.rows` to its place: `row_size`, or 1 if flat.
    is_flat: int
    fetches_early: int  # Scoring a row also fetches the fields for its update.
    masks: int
    classes: int
    score_count: int  # For each row, of all variants.
    variants: int
    loss: int
    tau: Float
    link: int
    binary: bool
    ldf_classifier: bool
    widens_down: bool
    widens_up: bool
    needs_running_sums: int
    has_scales: int  # If not, every value so far has been 1, and rows leave their scale out.
    takes_grids: int
    adaptive: int
    normalized: int
    invariant: bool
    has_usual_power: int  # Whether ``power_t`` is 0.5 in every lane.
    regularises: bool
    couples_classes: bool
    minibatch: int


class PerLane(NamedTuple):
    """`PerLane` holds scratch arrays with an entry for each lane of every block."""

    wanted: Array  # Non-zero for the classes to score.
    raw: Array
    prediction: Array
    target: Array  # NaN for the lanes that do not learn.
    spare: Array  # Room for three wide vectors.


class Learner(NamedTuple):
    """A `Learner` holds all that a kernel needs of a model: its table, state and scratch arrays."""

    first_block: int  # The blocks that this learner works on.
    end_block: int
    first_lane: int  # Where a view starts in `norm_sums` and `importance_sums`.
    table: Array  # By block; then its rows, end to end.
    config: Config
    parameters: Array  # PARAMETERS, one element
    extent: Array  # EXTENT, one element
    state: Array  # STATE, one element
    norm_sums: Array  # For each lane, over the examples that it has learned from.
    importance_sums: Array
    per_lane: PerLane
    rows: Array  # Scratch for a staged row: see `rows.Row`.
    staging: Array
    work: Array  # Scratch for a rule: four vectors of lanes for each feature.
    grid: Array  # Scratch, laid out like `work`: the weights of a whole group. See `grids`.
    overflowed: Array  # uint64, one element: a bit for each variant that has overflowed.
    lanes: Vector  # Zeros, one for each lane of a block.
    # Only some models need the rest. They default to (), as each array makes compiling slower.
    touched: Any = ()  # The places of the rows that the open mini-batch has touched.
    task: Any = ()
    reduction: Any = ()
    class_weights: Any = ()


@jit
def narrowed(learner: Learner, block: int, lane: int) -> Learner:
    """Return a `Learner` that works on only one block of classes, and shares this one's arrays.

    ``lane`` is where its entries start in `Learner.norm_sums` and `Learner.importance_sums`.
    """
    return Learner(block, block + 1, lane, *as_tuple(learner)[3:])


@jit
def blocks_of(learner: Learner) -> range:
    return range(learner.first_block, learner.end_block)


@jit
def lanes_of(learner: Learner, array: Array, block: int) -> Vector:
    """Load one block of classes, as a SIMD vector, from an array with a float for each class."""
    return load(array, block * lane_count(learner.lanes), learner.lanes)


@jit
def of_variants(learner: Learner, array: Array, like: Vector) -> Vector:
    """Load a per-variant array, such as a sweep's learning rates, as a vector typed like ``like``.

    If the model has only one variant, every lane gets that variant's entry.
    """
    return load(array, 0, like) if learner.config.variants > 1 else broadcast(array[0], like)


@jit
def read_field(learner: Learner, table: Array, place: int, field: int) -> Vector:
    """Load one field, such as `WEIGHT`, of the table row that starts at the offset ``place``."""
    return load(table, place + field * learner.config.field_size, learner.lanes)


@jit
def write_field(learner: Learner, table: Array, place: int, field: int, vector: Vector) -> None:
    store(table, place + field * learner.config.field_size, vector)


@jit
def survives(learner: Learner, has_overflowed: Vector) -> bool:
    """Return whether the run can go on, given a mask of the lanes whose numbers have overflowed.

    A single model cannot go on after any overflow. A sweep always can, as its other variants are
    unharmed. The failed variants are recorded in `Learner.overflowed`.
    """
    if learner.config.variants == 1:
        return lane_bits(has_overflowed) == 0
    learner.overflowed[0] |= lane_bits(has_overflowed)
    return True


@jit
def shrink(weights: Vector, amount: Float | Vector) -> Vector:
    """Move the weights towards zero by ``amount``, but not past zero."""
    return weights - min(max(weights, -amount), amount)


@jit
def widen_range(learner: Learner, label: Float) -> None:
    state = learner.state[0]
    if label < state.lowest and learner.config.widens_down:
        state.lowest = label
    if label > state.highest and learner.config.widens_up:
        state.highest = label


@jit
def clip(learner: Learner, score: Float | Vector) -> Float | Vector:
    return min(max(score, learner.state[0].lowest), learner.state[0].highest)


@jit
def fold_regularisation(learner: Learner, only_extreme: bool) -> None:
    """Apply to the table's weights the L1 and L2 shrinkage that training has put off so far.

    With ``only_extreme``, do so only in lanes where so much is pending that numbers could overflow.
    """
    state, size, doubles = learner.state[0], learner.config.row_size, double(learner.lanes)
    gravity = of_variants(learner, state.gravity, doubles)
    contraction = of_variants(learner, state.contraction, doubles)
    folds = (contraction < 1e-9) | (gravity > 1000) if only_extreme else doubles == 0
    if not lane_bits(folds):
        return
    for block in range(len(learner.table)):
        table = learner.table[block]
        for row in range(learner.extent[0].row_count):
            for vector in range(learner.config.field_size // lane_count(doubles)):
                place = row * size + vector * lane_count(doubles)
                weights = load(table, place, learner.lanes)
                folded = shrink(weights, single(gravity)) * single(contraction)
                store(table, place, where(folds, folded, weights))
    for first in range(0, len(learner.grid) * learner.config.takes_grids, 4 * WIDEST):
        copies = load(learner.grid, first, WIDE)  # These are a grid's weights, out of the table.
        copies = shrink(copies, first_lane(single(gravity))) * first_lane(single(contraction))
        store(learner.grid, first, copies)
    store(state.gravity, 0, where(folds, 0, gravity))
    store(state.contraction, 0, where(folds, 1, contraction))
