"""This module expands a group of candidates so that what they have in common is made only once.

Under LDF, every candidate gets the group's shared features, and their products with its own. As
candidates repeat one another's features, most products come up several times. A *grid* holds them
once, in *columns*:

- one column has the shared features, their products with each other, and the constant;
- one column for each distinct candidate feature has its products with a shared namespace;
- one column for each candidate has that candidate's other features.

For example, ``shared |s a b``, ``|t x y`` and ``|t x`` under ``-q st`` give the columns
``a b Constant``, ``x y``, ``a*x b*x``, ``a*y b*y`` and ``x``. The second candidate is the first,
the fifth and the third of them. The features of all the columns are called *cells*, and are stored
in the group's last row. Its other rows are empty, so every row starts at the first cell.

Whether a group becomes a grid depends on that group alone, and not on how the data is cut up.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.batch import EXAMPLE, Batch
from features.expansion import (
    NO_RUN,
    OWN,
    SHARED,
    Plan,
    add_interaction,
    add_namespace,
    chain_runs,
    expansion_kernel,
    forget_namespaces,
    list_namespace,
    room_in,
)
from features.hashing import interact
from features.kernels import Array, jit
from features.memory import reserve
from features.recipe import CONSTANT_ID

#: A learner takes a column in *strips* of this many cells, which fill a SIMD vector.
STRIP = 16
#: A column's first cell and its first strip, counted within the group, and its number of cells.
COLUMN = np.dtype([("start", "u2"), ("strip", "u2"), ("size", "u2")], align=True)

#: A candidate feature that the group has met, and where its column was last listed.
_SEEN = np.dtype([("group", "i8"), ("key", "i8"), ("column", "i8")], align=True)
_TALLY = np.dtype(
    [
        ("group", "i8"),  # A serial number.
        ("origin", "i8"),  # Where the group's cells start in the batch.
        ("strips", "i8"),
        ("listed", "i8"),  # The entries of `Grids.columns` so far.
        ("row_start", "i8"),  # The first of those that belongs to the current row.
        ("features", "i8"),  # Of all the candidates together.
        ("padded", "i8"),  # The same, if every strip were full.
    ]
)
_MOST_CELLS, _SEEN_BITS = (1 << 16) - 1, 11
#: A grid pays only if it has at most this share of the features, and its strips are this full.
_MOST_DISTINCT, _LEAST_FULL = 0.7, 0.5
_DECLINED = -1


class Grids(NamedTuple):
    """`Grids` lists the columns that make up each row of a batch. An ordinary row has none."""

    columns: Array  # COLUMN
    offsets: Array  # int64, each row's span of `columns`; empty if no row can have any

    @classmethod
    def with_room(cls, features: int, rows: int) -> Grids:
        return cls(reserve(features, COLUMN), reserve(rows + 1 if rows else 0, np.int64))


class GridMaker(NamedTuple):
    """A `GridMaker` holds the `Grids` that are being filled, and scratch space."""

    grids: Grids
    seen: Array  # A hash table of the group's columns. An entry of another group counts as free.
    tally: Array  # One element, which counts what the group has so far.

    @classmethod
    def of(cls, grids: Grids) -> GridMaker:
        return cls(grids, np.zeros(1 << _SEEN_BITS, _SEEN), np.zeros(1, _TALLY))


@jit
def is_grid(grids: Grids, first_row: int, end_row: int) -> bool:
    return len(grids.offsets) > 0 and grids.offsets[end_row] > grids.offsets[first_row]


@jit
def strips_in(size: int) -> int:
    return (int(np.int64(size)) + STRIP - 1) // STRIP


@jit
def _list_again(maker: GridMaker, number: int) -> None:
    """Make the column ``number`` a part of the current row too."""
    tally, columns = maker.tally[0], maker.grids.columns
    column = columns[number]
    if tally.listed < len(columns):
        columns[tally.listed] = column
    tally.listed += 1
    tally.features += column.size
    tally.padded += STRIP * strips_in(column.size)


@jit
def _list_new(maker: GridMaker, start: int, end: int) -> None:
    """Make the cells ``start:end`` a new column, and a part of the current row."""
    tally, columns = maker.tally[0], maker.grids.columns
    number = min(tally.listed, len(columns) - 1)
    column = columns[number]
    column.start, column.strip, column.size = start - tally.origin, tally.strips, end - start
    tally.strips += strips_in(end - start)
    _list_again(maker, number)


@jit
def _seen_at(maker: GridMaker, hash_: int) -> np.record:
    return maker.seen[interact(hash_, 0) >> (32 - _SEEN_BITS)]


@jit
def _add_crossed(plan: Plan, interaction: int, out: Batch, size: int) -> int:
    """List a column for each of the row's features in a pair of one own and one shared namespace.

    Columns that the group lacks are appended to ``out``. Return its new number of features.
    """
    maker, first = plan.grid_maker, plan.term_offsets[interaction]
    left, right = plan.namespaces[plan.terms[first]], plan.namespaces[plan.terms[first + 1]]
    is_own_left, tally = left.first_run[OWN] != NO_RUN, maker.tally[0]
    own, shared = (left, right) if is_own_left else (right, left)
    others = out.hashes[shared.start : shared.end]
    # With wildcards, an interaction's number would depend on the rest of the batch.
    pair = np.int64(plan.terms[first]) << 8 | np.int64(plan.terms[first + 1])
    for at in range(own.start, own.end):
        hash_ = out.hashes[at]
        key, seen = pair << 32 | np.int64(hash_), _seen_at(maker, hash_ + pair)
        is_known = seen.group == tally.group and seen.key == key
        # A feature that a row has twice gets a second column, whose cells then count as repeats.
        is_listed = is_known and seen.column >= tally.row_start
        number, seen.column = seen.column, min(tally.listed, len(maker.grids.columns) - 1)
        seen.group, seen.key = tally.group, key
        if is_known and not is_listed:
            _list_again(maker, number)
            continue
        if size + len(others) > room_in(out):
            return size + len(others)
        hashes, values = out.hashes[size:], out.values[size:]
        for cell in range(len(others)):
            other = others[cell]
            hashes[cell] = interact(hash_, other) if is_own_left else interact(other, hash_)
            values[cell] = 1
        _list_new(maker, size, size + len(others))
        size += len(others)
    return size


@jit
def _terms_by_side(plan: Plan, terms: Array) -> tuple[int, int]:
    """Return how many terms are own namespaces and how many shared, or zeros if one is empty."""
    own = 0
    for term in range(len(terms)):
        namespace = plan.namespaces[terms[term]]
        if namespace.end == namespace.start:
            return 0, 0
        own += namespace.first_run[OWN] != NO_RUN
    return own, len(terms) - own


@jit
def _add_part(
    batch: Batch, row: int, side: int, plan: Plan, listed: int, out: Batch, size: int
) -> tuple[int, int]:
    """Append and list the columns of the shared row or of a candidate, as ``side`` says.

    ``listed`` is the number of namespaces that are listed already. Return the new number, and the
    new number of features in ``out``. That is `_DECLINED` if the row does not suit a grid.
    """
    plan.grid_maker.tally[0].row_start = plan.grid_maker.tally[0].listed
    start, end = size, chain_runs(batch, row, side, plan, listed)
    if side == SHARED and plan.has_constant:
        end = list_namespace(plan, CONSTANT_ID, end)
    for position in range(listed):  # A namespace must not be on both sides.
        if plan.namespaces[plan.listed[position]].first_run[OWN] != NO_RUN:
            return end, _DECLINED
    for position in range(listed, end):
        if size <= room_in(out):
            size = add_namespace(batch, plan.listed[position], plan, out, size)
    for crosses in range(2):  # The row's own column must be complete before the others begin.
        for interaction in range(len(plan.term_offsets) - 1):
            terms = plan.terms[plan.term_offsets[interaction] : plan.term_offsets[interaction + 1]]
            own, shared = _terms_by_side(plan, terms)
            if size > room_in(out) or (own and shared and len(terms) > 2):
                return end, _DECLINED
            if crosses and own and shared:
                size = _add_crossed(plan, interaction, out, size)
            elif not crosses and (own if side == OWN else shared) == len(terms):
                size = add_interaction(plan, terms, out, size)
        if not crosses:
            _list_new(plan.grid_maker, start, size)
    return end, size if size <= room_in(out) else _DECLINED


@jit
def _repeats_enough(batch: Batch, first: int, end: int, plan: Plan) -> bool:
    """Return whether few enough of these rows' features are distinct for a grid to be tried."""
    tally, hashes = plan.grid_maker.tally[0], batch.hashes[batch.row_offsets[first] :]
    count, distinct = batch.row_offsets[end] - batch.row_offsets[first], 0
    tally.group += 1
    for at in range(count):
        seen = _seen_at(plan.grid_maker, hashes[at])
        distinct += (seen.group != tally.group) | (seen.key != hashes[at])
        seen.group, seen.key = tally.group, hashes[at]
    return distinct <= _MOST_DISTINCT * count


@jit
def _may_suit(batch: Batch, first: int, end: int, plan: Plan) -> bool:
    """Return whether the rows are a shared row and several candidates, with only values of 1."""
    if end - first < 3 or not batch.labels[first].is_shared or plan.drops_linear:
        return False
    is_plain = True
    for row in range(first, end):
        is_plain &= batch.labels[row].role == EXAMPLE
    for at in range(batch.row_offsets[first], batch.row_offsets[end]):
        is_plain &= batch.values[at] == 1
    return is_plain and (len(plan.terms) == 0 or _repeats_enough(batch, first + 1, end, plan))


@jit
def _add_grid(
    batch: Batch, first: int, end: int, plan: Plan, out: Batch, out_row: int, size: int
) -> int:
    """Append the rows ``first:end`` to ``out`` as a grid, and return its new number of features.

    Return -1 if they must be expanded one by one. That is also done if the grid does not fit into
    ``out``, for then the rows will not fit either. If the list of columns is what lacks room,
    return more than `room_in` ``out``, so that the caller makes a new piece.
    """
    maker = plan.grid_maker
    tally, offsets = maker.tally[0], maker.grids.offsets[out_row : out_row + end - first + 1]
    offsets[1:] = before = offsets[0]
    if not _may_suit(batch, first, end, plan):
        return _DECLINED
    tally.group, tally.origin, tally.listed, tally.strips = tally.group + 1, size, before, 0
    shared, size = _add_part(batch, first, SHARED, plan, 0, out, size)
    offsets[1], tally.features, tally.padded = tally.listed, 0, 0
    for row in range(first + 1, end):
        if size != _DECLINED:
            _list_again(maker, min(before, len(maker.grids.columns) - 1))
            listed, size = _add_part(batch, row, OWN, plan, shared, out, size)
            forget_namespaces(plan, shared, listed)
            offsets[row - first + 1] = tally.listed
    forget_namespaces(plan, 0, shared)
    if tally.listed > len(maker.grids.columns):
        return max(tally.listed, room_in(out) + 1)
    most_cells = min(_MOST_CELLS, _MOST_DISTINCT * tally.features)
    pays = size - tally.origin < most_cells and tally.features >= _LEAST_FULL * tally.padded
    if size == _DECLINED or not pays or tally.strips > _MOST_CELLS:
        offsets[1:] = before
        return _DECLINED
    return size


expand_with_grids = expansion_kernel(_add_grid)
