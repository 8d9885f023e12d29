"""This module lets a learner take a group of candidates as a grid (see `features.grids`).

A grid's weights are gathered from the table once, into `Learner.grid`, and scattered back once.
In between, each candidate is scored and learned in VW's order, by the usual update. That then reads
and writes whole vectors of the copy, and not single rows of the table.

Cells that share a weight, through a repeat or a hash collision, cannot have copies of their own.
So a strip that holds such a cell stays in the table. `Lookup.copies` marks those cells: it is 0 for
a cell with a weight to itself, and otherwise a number that is equal for equal weights.
"""

from __future__ import annotations

import functools

import numpy as np

from features.batch import Batch
from features.grids import STRIP, is_grid, strips_in
from features.kernels import Array, jit
from features.kernels.lanes import (
    broadcast,
    gather,
    lane_bits,
    load,
    prefetch,
    store,
    trailing_zeros,
    where,
)
from learners.linear.base import BaseLearner
from learners.linear.index import BLANK
from learners.linear.lookup import Lookup
from learners.linear.rows import (
    COPIES,
    IN_GRID,
    WIDE_ROWS,
    Row,
    are_first,
    gather_fields,
    scatter_fields,
    stage_row,
    work_place,
)
from learners.linear.state import WEIGHT, WIDE, Learner


@jit
def _sharing_cells(lookup: Lookup, cell: int, count: int) -> np.uint64:
    """Return a bit for each of the ``count`` cells from ``cell`` on that shares its weight."""
    if not lookup.summary[0].has_repeats:
        return np.uint64(0)
    return lane_bits(load(lookup.copies, cell, COPIES) != 0) & lane_bits(are_first(count))


@jit
def _stage_table_rows(lookup: Lookup, cell: int, count: int, rows: Array, at: int) -> None:
    store(rows, at, where(are_first(count), load(lookup.rows, cell, WIDE_ROWS), BLANK))


@jit
def _copy_grid(
    learner: Learner, batch: Batch, lookup: Lookup, group: int, learns: bool, into_table: bool
) -> None:
    """Copy a group's weights from the table to `Learner.grid`, or back if ``into_table``."""
    first, end = batch.group_offsets[group], batch.group_offsets[group + 1]
    grids, table, rows, strip = lookup.grids, learner.table[0], learner.rows, 0
    distance, row_size = learner.extent[0].prefetch_distance, learner.config.row_step
    for number in range(grids.offsets[first], grids.offsets[end]):
        column = grids.columns[number]
        for done in range(0, column.size if column.strip == strip else 0, STRIP):  # If it is new.
            cell, count = batch.row_offsets[first] + column.start + done, column.size - done
            place, strip = work_place(learner, STRIP * strip, WEIGHT), strip + 1
            for ahead in range(min(count, STRIP) if distance and not into_table else 0):
                prefetch(table, lookup.rows[cell + distance + ahead] * row_size)
            if _sharing_cells(lookup, cell, count):
                continue
            _stage_table_rows(lookup, cell, count, rows, 0)
            if into_table:
                scatter_fields(learner, table, rows, learner.grid, place)
            elif learns:
                gather_fields(learner, table, rows, learner.grid, place)
            else:
                store(learner.grid, place, gather(table, rows, row_size, learner.lanes, WIDE))


@jit
def _open_grid(learner: Learner, batch: Batch, lookup: Lookup, group: int, learns: bool) -> None:
    if is_grid(lookup.grids, batch.group_offsets[group], batch.group_offsets[group + 1]):
        _copy_grid(learner, batch, lookup, group, learns, False)


@jit
def _close_grid(learner: Learner, batch: Batch, lookup: Lookup, group: int, learns: bool) -> None:
    if learns and is_grid(lookup.grids, batch.group_offsets[group], batch.group_offsets[group + 1]):
        _copy_grid(learner, batch, lookup, group, learns, True)


@jit
def _count_shared(lookup: Lookup, cell: int, sharing: np.uint64, met: Array, sums: Array) -> None:
    """Give the cells of a strip that are marked in ``sharing`` their running sums (see `Row`).

    ``met`` counts how often the row has met each shared weight so far.
    """
    while sharing:
        lane = trailing_zeros(sharing)
        weight = lookup.copies[cell + lane]
        sums[lane] = met[weight] = met[weight] + 1
        sharing &= sharing - np.uint64(1)


@jit
def _stage_candidate(
    learner: Learner, batch: Batch, lookup: Lookup, number: int, learns: bool
) -> Row:
    """Do what `stage_row` does, also for a row of a grid. Each strip then fills a whole vector."""
    grids = lookup.grids
    if not is_grid(grids, number, number + 1):
        return stage_row(learner, batch, lookup, number, learns)
    rows, staging = learner.rows, learner.staging
    values, sums, met = staging[0], staging[2], staging[3]
    columns = grids.columns[grids.offsets[number] : grids.offsets[number + 1]]
    origin, size = batch.row_offsets[number], 0
    if learns:
        for at in range(0, lookup.summary[0].shared_weights + 1, STRIP):
            store(met, at, WIDE)
    for at in range(len(columns)):
        column = columns[at]
        for strip in range(strips_in(column.size)):
            cell, count = origin + column.start + STRIP * strip, column.size - STRIP * strip
            ones = where(are_first(count), broadcast(1, WIDE), 0)
            store(values, size, ones)
            store(sums, size, ones)
            sharing = _sharing_cells(lookup, cell, count)
            if sharing:
                _stage_table_rows(lookup, cell, count, rows, size)
                if learns:
                    _count_shared(lookup, cell, sharing, met, sums[size:])
            else:
                rows[size] = IN_GRID
                rows[size + 1] = work_place(learner, STRIP * (column.strip + strip), WEIGHT)
            size += STRIP
    return Row(size, learns, rows, rows, values, values, sums, sums, values, values)


@jit
def _count_features(batch: Batch, lookup: Lookup, group: int) -> int:
    first, end = batch.group_offsets[group], batch.group_offsets[group + 1]
    if not is_grid(lookup.grids, first, end):
        return batch.row_offsets[end] - batch.row_offsets[first]
    count = 0
    for number in range(lookup.grids.offsets[first + 1], lookup.grids.offsets[end]):
        count += lookup.grids.columns[number].size
    return count


@functools.cache
def with_grids(base: BaseLearner) -> BaseLearner:
    """Return a base learner that takes grids as well as ordinary rows."""
    return base._replace(
        stage=_stage_candidate,
        open_group=_open_grid,
        close_group=_close_grid,
        count_features=_count_features,
    )
