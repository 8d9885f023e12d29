"""This module reads a table's cells along the axes of its terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.spans import offsets_of
from features.tables.parts import MONTH, VALUE, WORD, date_parts
from features.tables.terms import ELSEWHERE, Axis

_AXIS = np.dtype([("place", "i4"), ("part", "i4"), ("is_smooth", "?")], align=True)
_LARGEST_ID = 2.0**53
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class AxisLayout(NamedTuple):
    """An `AxisLayout` holds some axes as arrays, which this module's kernels can read."""

    axes: Array  # _AXIS
    knots: Array  # They are sorted within each axis.
    ranks: Array  # Each knot's index in `Axis.knots`.
    knot_offsets: Array

    @classmethod
    def of(cls, axes: Sequence[Axis], places: Sequence[int]) -> AxisLayout:
        """Return the layout. ``places`` finds each axis's column among the numbers or strings."""
        ranks = [np.argsort(axis.knots, kind="stable") for axis in axes]
        knots = (np.array(axis.knots)[order] for axis, order in zip(axes, ranks))
        return cls(
            np.array([(at, axis.part, axis.is_smooth) for axis, at in zip(axes, places)], _AXIS),
            np.concatenate([np.zeros(0), *knots]),
            np.concatenate([np.zeros(0, np.int64), *ranks]),
            offsets_of([*map(len, ranks)]),
        )


@jit
def _value(layout: AxisLayout, at: int, numbers: Array, categories: Array, row: int) -> float:
    """Return what the axis ``at`` reads in a row: a number, a hash, or NaN if it finds nothing."""
    axis = layout.axes[at]
    if axis.part == WORD:
        return np.float64(categories[axis.place * len(numbers) + row])
    number = np.float64(numbers[row, axis.place])
    if number != number:
        return number
    if axis.part != VALUE:
        return np.float64(date_parts(number)[axis.part - MONTH])
    if axis.is_smooth:
        return number
    if not abs(number) < _LARGEST_ID or number != np.floor(number):
        return np.nan
    # An id is hashed, as a category is, so that a model file does not list it.
    return np.float64(np.uint64(np.int64(number)) * _GOLDEN_RATIO >> np.uint64(32))


@kernel
def read_values(layout: AxisLayout, numbers: Array, categories: Array, values: Array) -> None:
    """Fill ``values[axis, row]``. ``categories`` has the cells' hashes, a column after another."""
    for at in range(len(layout.axes)):
        for row in range(len(numbers)):
            values[at, row] = _value(layout, at, numbers, categories, row)


@kernel
def find_positions(layout: AxisLayout, numbers: Array, categories: Array, positions: Array) -> None:
    """Fill ``positions[axis, row]``. A number beyond the knots is at the nearest one."""
    knots = layout.knots
    for at in range(len(layout.axes)):
        first, end = layout.knot_offsets[at], layout.knot_offsets[at + 1]
        is_smooth = layout.axes[at].is_smooth
        for row in range(len(numbers)):
            value = _value(layout, at, numbers, categories, row)
            below, span = first, end - first - is_smooth
            while span > 1:  # This binary search has no branch to mispredict.
                below += span // 2 * (knots[below + span // 2] <= value)
                span -= span // 2
            if is_smooth and value == value:
                share = (value - knots[below]) / (knots[below + 1] - knots[below])
                positions[at, row] = below - first + min(max(share, 0), 1)
            else:
                positions[at, row] = layout.ranks[below] if value == knots[below] else ELSEWHERE
