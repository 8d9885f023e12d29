"""This module holds what the reductions share, and solves a task's problems one after another.

A *problem* is one score that the task needs, such as a class's. A feature's weights for all the
problems lie side by side, in the *flat* table that `learners.linear.state` describes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import Vector, first_lane, load, prefetch, store
from learners.linear.base import BaseLearner
from learners.linear.lines import Lines
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.results import ScoredGroups
from learners.linear.rows import (
    FLOATS_IN_CACHE_LINE,
    WIDE_ROWS,
    Row,
    score_row,
    sizes_of,
    stage_row,
)
from learners.linear.settings import Settings
from learners.linear.state import (
    ONE_LANE,
    WIDE,
    WIDEST,
    Learner,
    blocks_of,
    clip,
    narrowed,
    widen_range,
)


class Reduction:
    """A `Reduction` says what a reduction adds to the output. This base class adds nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def detail_count(self) -> int:
        """Return how many extra numbers, such as hidden units' outputs, to record per example."""
        return 0

    def lines(self, output: str, scored: ScoredGroups, labels: Array) -> Lines | None:
        """Return VW's output lines under this reduction, for a task that has only one score.

        Return None if the reduction does not change the task's own lines.
        """
        return None


#: A jit function of ``flat, row, offset, target, importance``, for the problem whose weights start
#: at the lane ``offset``. It predicts and, unless the target is NaN, learns. It returns the raw
#: score, which is NaN after an overflow, and the clipped prediction.
Step = Callable[..., tuple[Float, Float]]

NO_TARGET = np.float32(np.nan)
#: This record describes the row that is being solved.
CURRENT = np.dtype(
    [
        ("initial", "f4"),
        ("importance", "f4"),
        ("line", "i8"),  # The row's number among all lines that the model has seen.
        ("first_line", "i8"),  # Adding a row's place in the batch to this gives its "line".
    ],
    align=True,
)
_FEATURES_AHEAD, _MOST_PREFETCHED = 48, 64


class ReductionState(NamedTuple):
    """A `ReductionState` holds the state of ``--nn``, ``--lrq``, ``--lrqfa`` and ``--rank``.

    Kernels find it in `Learner.reduction`.
    """

    single: Learner  # A view with one lane.
    current: Array  # CURRENT, one element
    predictions: Array  # By problem.
    problem_size: int
    is_training: bool  # If False, nothing in the model may change.
    factors: Any = 0  # A `Factors` or a `Matrix`, or 0 if there is none.
    network: Any = 0  # A `Layers`, or 0.


@jit
def moved(view: Learner, row: Row, offset: int) -> Row:
    """Return the row with each feature's position in the weight table increased by ``offset``.

    This selects another class's or hidden unit's weights. The positions overwrite ``view.rows``.
    """
    for at in range(0, row.size, WIDEST):
        store(view.rows, at, load(row.rows, at, WIDE_ROWS) + offset)
    return Row(row.size, row.learns, view.rows, *row[3:])


@jit
def row_over(places: Array, staging: Array, size: int, learns: bool) -> Row:
    """Return a `Row` that uses the scratch arrays ``places`` and ``staging`` as its storage.

    The caller fills it with features, and then calls `pad`.
    """
    values, sizes, sums = staging[0], staging[1], staging[2]
    return Row(
        size, learns, places, places, values, sizes, sums, staging[3], staging[4], staging[5]
    )


@jit
def put_features(row: Row, at: int, places: Vector, values: Vector) -> None:
    """Write one SIMD vector of features into ``row``, starting at the index ``at``.

    ``places`` are their weights' positions in the table, which must all differ.
    """
    sizes = sizes_of(values)
    store(row.rows, at, places)
    store(row.values, at, values)
    store(row.sizes, at, sizes)
    put_sums(row, at, values, sizes * sizes, sizes, sizes)


@jit
def put_sums(
    row: Row, at: int, sums: Vector, squares: Vector, largest: Vector, earliest: Vector
) -> None:
    store(row.sums, at, sums)
    store(row.squares, at, squares)
    store(row.largest, at, largest)
    store(row.earliest, at, earliest)


@jit
def copy_features(source: Row, row: Row, offset: int) -> None:
    for at in range(0, source.size, WIDEST):
        store(row.rows, at, load(source.rows, at, WIDE_ROWS) + offset)
        store(row.values, at, load(source.values, at, WIDE))
        store(row.sizes, at, load(source.sizes, at, WIDE))
        sums, squares = load(source.sums, at, WIDE), load(source.squares, at, WIDE)
        largest, earliest = load(source.largest, at, WIDE), load(source.earliest, at, WIDE)
        put_sums(row, at, sums, squares, largest, earliest)


@jit
def pad(row: Row) -> None:
    store(row.rows, row.size, WIDE_ROWS)
    store(row.values, row.size, WIDE)
    store(row.sizes, row.size, WIDE)
    put_sums(row, row.size, WIDE, WIDE, WIDE, WIDE)


def solver_for(update: Callable[..., bool]) -> Callable[..., tuple[Float, Float]]:
    """Return a jit function that scores a row and, unless the target is NaN, calls ``update``.

    It takes ``view, row, lane, target, importance, initial``, and returns the raw score and the
    clipped prediction. ``view`` is a `Learner` with one lane, and the row must already point at the
    weights to use.
    """

    @jit
    def solve(
        view: Learner, row: Row, lane: int, target: Float, importance: Float, initial: Float
    ) -> tuple[Float, Float]:
        per_lane, learns = view.per_lane, target == target
        is_finite = score_row(view, Row(row.size, learns, *row[2:]), initial, np.float32)
        if learns and is_finite:
            per_lane.prediction[0], per_lane.target[0] = clip(view, per_lane.raw[0]), target
            is_finite = update(narrowed(view, 0, lane), row, importance)
        return per_lane.raw[0] if is_finite else NO_TARGET, clip(view, per_lane.raw[0])

    return solve


def linear_step(update: Callable[..., bool]) -> Step:
    solve = solver_for(update)

    @jit
    def step(
        flat: ReductionState, row: Row, offset: int, target: Float, importance: Float
    ) -> tuple[Float, Float]:
        row = moved(flat.single, row, offset) if offset else row
        return solve(flat.single, row, offset, target, importance, flat.current[0].initial)

    return step


@jit
def _count_lines(learner: Learner, batch: Batch, group: int, is_grouped: bool) -> None:
    flat, state, first = learner.reduction, learner.state[0], batch.group_offsets[group]
    flat.current[0].first_line = state.lines_seen - first
    if flat.is_training:
        state.lines_seen += batch.group_offsets[group + 1] - first + is_grouped


@jit
def last_prediction(learner: Learner, problem: int) -> Float:
    return learner.reduction.predictions[problem]


@jit
def _prefetch_upcoming(learner: Learner, rows: Array) -> None:
    size = learner.config.row_size
    for at in range(len(rows) if size <= _MOST_PREFETCHED else 0):
        for offset in range(0, size, FLOATS_IN_CACHE_LINE):
            prefetch(learner.table[0], rows[at] * size + offset)


def in_turn(
    step: Step, rule: BaseLearner, note_row: Callable[..., None] | None = None
) -> BaseLearner:
    """Return a base learner that calls ``step`` once for each score, such as each class's, in turn.

    The optional jit function ``note_row(flat, batch, lookup, number, row)`` is called first, once
    for each row, to record what ``step`` needs to know about that row.
    """

    @jit
    def stage(learner: Learner, batch: Batch, lookup: Lookup, number: int, learns: bool) -> Row:
        row, label = stage_row(learner, batch, lookup, number, learns), batch.labels[number]
        for at in range(0, row.size, WIDEST):
            store(row.rows, at, load(row.rows, at, WIDE_ROWS) * learner.config.row_size)
        _prefetch_upcoming(
            learner, lookup.rows[batch.row_offsets[number] + _FEATURES_AHEAD :][: row.size]
        )
        current = learner.reduction.current[0]
        current.initial, current.importance = label.initial, label.importance
        current.line = current.first_line + number
        if note_row is not None:
            note_row(learner.reduction, batch, lookup, number, row)
        return row

    @jit
    def solve(learner: Learner, row: Row, problem: int, target: Float, importance: Float) -> bool:
        flat = learner.reduction
        raw, prediction = step(flat, row, problem * flat.problem_size, target, importance)
        learner.per_lane.raw[problem], flat.predictions[problem] = raw, prediction
        return abs(raw) < np.inf

    @jit
    def score(learner: Learner, row: Row, initial: Float, precision: type) -> bool:
        for problem in blocks_of(learner):
            is_wanted = learner.per_lane.wanted[problem] != 0
            if is_wanted and not solve(learner, row, problem, NO_TARGET, np.float32(0)):
                return False
        return True

    @jit
    def update(learner: Learner, row: Row, importance: Float) -> bool:
        for problem in blocks_of(learner):
            target, weight = learner.per_lane.target[problem], first_lane(ONE_LANE + importance)
            widen_range(learner, target)
            if target == target and not solve(learner, row, problem, target, weight):
                return False
        return True

    return rule._replace(
        stage=stage,
        score=score,
        update=update,
        predicted=last_prediction,
        before_group=_count_lines,
        scores_itself=True,
        widens=True,
    )
