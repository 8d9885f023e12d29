"""This module defines a table's terms: curves of one column, and surfaces over two or three.

An `Axis` turns a cell into a *position*. For a number, that is its place among some knots, such as
2.5 for halfway between knots 2 and 3. For a category, it is the index of the category. A term lays
a grid of *nodes* over one to three axes, and each node has a weight. A row's features are the nodes
around its position, with shares that add up to 1, so the term's score is interpolated linearly.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit, kernel
from features.spans import offsets_of
from features.tables.parts import DATE_PARTS, PART_NAMES, WORD

MOST_AXES = 3
#: `find_corners` handles this many rows at once, so that its loops over them are vectorised.
BLOCK_ROWS = 256
#: This is the position of a missing number, and of a category that has no knot.
ELSEWHERE = 1e7
#: The most nodes in all of a model's terms.
MOST_NODES = 1 << 22


class Axis(NamedTuple):
    """An `Axis` says how a column's cells become positions."""

    column: str
    part: int  # What is read from the cell, such as its `VALUE` or its `HOUR`: see `parts`.
    #: If the axis is smooth, these are increasing numbers. Otherwise they are the hashes of
    #: categories or of ids, with the commonest first.
    knots: tuple[float, ...] = ()
    is_smooth: bool = True

    @property
    def name(self) -> str:
        """Return the column's name, and what is read from it if that is not plain."""
        if self.part in DATE_PARTS:
            return f"{self.column} {PART_NAMES[self.part]}"
        return self.column if self.is_smooth or self.part == WORD else f"{self.column} (id)"


class Side(NamedTuple):
    """A `Side` is one dimension of a term's grid. Its last node stands for `ELSEWHERE`.

    On a smooth axis the other nodes are evenly spaced in position. On any other, they are the
    commonest categories.
    """

    axis: int
    size: int


#: A term is the sides of its grid. The first side changes fastest in the order of the nodes.
Term = tuple[Side, ...]


def node_count(term: Term) -> int:
    return math.prod(side.size for side in term)


class Terms(NamedTuple):
    """`Terms` lists a model's terms, and the axes that they share.

    All their nodes are numbered in one sequence, and node i has the hash ``first_hash + i``.
    """

    axes: tuple[Axis, ...] = ()
    grids: tuple[Term, ...] = ()
    first_hash: int = 0

    def node_offsets(self) -> Array:
        """Return the number of each term's first node, and then the count of all nodes."""
        return offsets_of([*map(node_count, self.grids)])

    def columns_of(self, term: Term) -> tuple[str, ...]:
        """Return the names of the columns that a term reads."""
        return tuple(dict.fromkeys(self.axes[side.axis].column for side in term))

    def name_of(self, term: Term) -> str:
        """Return a name such as "age*town". All the terms of one column share its name."""
        columns = self.columns_of(term)
        return "*".join(self.axes[side.axis].name for side in term) if columns[1:] else columns[0]

    def without_unused_axes(self) -> Terms:
        used = sorted({side.axis for term in self.grids for side in term})
        grids = (tuple(Side(used.index(axis), size) for axis, size in term) for term in self.grids)
        return Terms(tuple(self.axes[axis] for axis in used), tuple(grids), self.first_hash)

    @classmethod
    def from_json(cls, stored: Sequence[Any], parts: Mapping[str, Sequence[int]]) -> Terms:
        """Rebuild terms from nested lists. ``parts`` has the parts that each column can give."""
        axes = tuple(
            Axis(column, int(part), tuple(map(float, knots)), bool(is_smooth))
            for column, part, knots, is_smooth in stored[0]
        )
        grids = tuple(tuple(Side(*map(int, side)) for side in term) for term in stored[1])
        is_sound = (
            all(
                axis.part in parts[axis.column] and len(axis.knots) > axis.is_smooth
                for axis in axes
            )
            and all(np.isfinite(axis.knots).all() for axis in axes)
            and all(0 < len(term) <= MOST_AXES for term in grids)
            and all(0 <= axis < len(axes) and size > 1 for term in grids for axis, size in term)
            and sum(map(node_count, grids)) <= MOST_NODES
        )
        if not is_sound:
            raise ValueError("its terms are impossible")
        return cls(axes, grids, int(stored[2]) % (1 << 32))


_SIDE = np.dtype(
    [("axis", "i4"), ("size", "i4"), ("scale", "f4"), ("interpolates", "?")], align=True
)


class GridLayout(NamedTuple):
    """A `GridLayout` holds some terms as arrays, which `find_corners` can read."""

    sides: Array  # _SIDE, for one term after another.
    side_offsets: Array
    node_offsets: Array

    @classmethod
    def of(
        cls, axes: Sequence[Axis], terms: Sequence[Term], is_on_knots: Mapping[int, bool] = {}
    ) -> GridLayout:
        """Return the layout of ``terms``.

        ``is_on_knots`` may mark the axes on which every row is at a knot. A side with a node at
        each of those knots need not interpolate, which halves its work.
        """
        sides = []
        for axis, size in (side for term in terms for side in term):
            is_smooth = axes[axis].is_smooth
            scale = (size - 2) / (len(axes[axis].knots) - 1) if is_smooth else 1
            is_at_nodes = scale == 1 and is_on_knots.get(axis, False)
            sides.append((axis, size, scale, is_smooth and not is_at_nodes))
        counts = [*map(len, terms)], [*map(node_count, terms)]
        return cls(np.array(sides, _SIDE), *map(offsets_of, counts))

    def corner_counts(self) -> Array:
        """Return the number of features that each term gives a row."""
        return 2 ** np.diff(offsets_of(self.sides["interpolates"])[self.side_offsets])


class Corners(NamedTuple):
    """`Corners` holds the nodes around some rows, and their shares, by corner and row."""

    nodes: Array
    shares: Array

    @classmethod
    def blank(cls) -> Corners:
        shape = 1 << MOST_AXES, BLOCK_ROWS
        return cls(np.zeros(shape, np.uint32), np.zeros(shape, np.float32))


@jit
def find_corners(
    grids: GridLayout, term: int, positions: Array, start: int, count: int, corners: Corners
) -> int:
    """Fill ``corners`` for ``count`` rows from ``start``, and return how many corners a row has.

    ``positions`` is indexed by axis and row. Each side that interpolates doubles the corners.
    """
    for row in range(count):
        corners.nodes[0, row], corners.shares[0, row] = grids.node_offsets[term], 1
    found, stride = 1, np.uint32(1)
    for at in range(grids.side_offsets[term], grids.side_offsets[term + 1]):
        side = grids.sides[at]
        along, scale, last = positions[side.axis, start:], side.scale, np.float32(side.size - 1)
        for corner in range(found):
            nodes, shares = corners.nodes[corner], corners.shares[corner]
            if not side.interpolates:
                for row in range(count):
                    nodes[row] += np.uint32(np.int32(min(along[row], last))) * stride
                continue
            upper_nodes, upper_shares = (
                corners.nodes[found + corner],
                corners.shares[found + corner],
            )
            for row in range(count):
                place = min(along[row] * scale, last)
                below = np.int32(min(place, last - np.float32(1)))
                nodes[row] += np.uint32(below) * stride
                upper_nodes[row] = nodes[row] + stride
                upper_shares[row] = shares[row] * (place - np.float32(below))
                shares[row] -= upper_shares[row]
        found, stride = found << side.interpolates, np.uint32(stride * side.size)
    return found


@kernel
def write_terms(
    grids: GridLayout, positions: Array, first_hash: int, corners: Corners, out: Batch
) -> None:
    """Write the features of all the terms at the end of each row, where room was left for them."""
    rows = positions.shape[1]
    for start in range(0, rows, BLOCK_ROWS):
        count, written = min(BLOCK_ROWS, rows - start), 0
        for term in range(len(grids.node_offsets) - 1):
            for corner in range(find_corners(grids, term, positions, start, count, corners)):
                written += 1
                for row in range(count):
                    feature = out.row_offsets[start + row + 1] - written
                    out.hashes[feature] = first_hash + corners.nodes[corner, row]
                    out.values[feature] = corners.shares[corner, row]
