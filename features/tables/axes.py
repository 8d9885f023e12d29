"""This module chooses the axes that a table's terms may use, and their knots."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.kernels import Array
from features.tables.assembly import Assembler, Cells
from features.tables.columns import Kind
from features.tables.parts import PARTS_OF_AXES, WORD
from features.tables.terms import Axis

#: A number gets an interval for every so many rows, within these limits.
_ROWS_IN_AN_INTERVAL, _FEWEST_INTERVALS, _MOST_INTERVALS = 20, 8, 256
#: With no more distinct values than this, each is a knot.
_FEW_VALUES = 32
_FEWEST_IDS, _MOST_CATEGORIES = 8, 30_000


def axes_for(assembler: Assembler, cells: Cells) -> list[Axis]:
    """Return the axes of the columns that vary in ``cells``.

    A column of whole numbers that recur gets a second axis, which reads them as ids.
    """
    return [
        axis for axis, values in _readings(assembler, cells) for axis in _with_knots(axis, values)
    ]


def _readings(assembler: Assembler, cells: Cells) -> Iterator[tuple[Axis, Array]]:
    axes = []
    for column in assembler.columns:
        axes += [
            Axis(column.name, part, (), part != WORD) for part in PARTS_OF_AXES.get(column.kind, ())
        ]
        if column.kind == Kind.NUMBER:
            axes.append(axes[-1]._replace(is_smooth=False))
    return zip(axes, assembler.along(axes, cells))


def _with_knots(axis: Axis, values: Array) -> list[Axis]:
    known = values[~np.isnan(values)]
    distinct, counts = np.unique(known, return_counts=True)
    if axis.is_smooth and len(distinct) == 1 and len(known) < len(values):
        distinct = np.append(distinct, abs(distinct) * 2 + 1)  # Only its blanks vary.
    if len(distinct) < 2:
        return []
    if not axis.is_smooth:
        commonest = np.argsort(-counts, kind="stable")[: min((counts > 1).sum(), _MOST_CATEGORIES)]
        may_be_ids = len(commonest) >= _FEWEST_IDS and 2 * counts[commonest].sum() > len(values)
        distinct = distinct[commonest if axis.part == WORD or may_be_ids else []]
    elif len(distinct) > _FEW_VALUES:
        intervals = np.clip(len(values) // _ROWS_IN_AN_INTERVAL, _FEWEST_INTERVALS, _MOST_INTERVALS)
        # A very common value counts for less than its rows, or the others would get few knots.
        masses = np.cumsum(np.minimum(counts, len(values) // _FEWEST_INTERVALS))
        places = np.searchsorted(masses, np.linspace(0, masses[-1], intervals + 1))
        distinct = distinct[np.unique(places)]
    return [axis._replace(knots=tuple(distinct.tolist()))] if len(distinct) else []
