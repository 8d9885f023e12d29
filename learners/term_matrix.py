"""This module gives the batch solver the features of a table's terms, without storing them.

Only the rows' positions are kept, and the nodes around each row are found anew at every step.

The solver does not learn the nodes' weights directly. Each side of a grid has a basis of *modes*,
which are shapes from smooth to wiggly, and the wigglier ones are scaled down. Plain L2 on the
modes' weights thus prefers smooth terms. The modes have a mean of 0 over the rows, so a pair adds
only what its columns' own terms cannot. They are also uncorrelated, which speeds up L-BFGS.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array, Fixed, jit, kernel
from features.kernels.lanes import Lanes, Vector, load, store
from features.spans import offsets_of
from features.tables.terms import BLOCK_ROWS, Axis, Corners, GridLayout, Side, Term, find_corners

#: Scores are padded to whole vectors of this many lanes. Four folds of one output fill one.
_WIDTH = 4
_VECTOR: Vector = Lanes(np.float64, _WIDTH)
#: A priori, two nodes correlate by exp(-distance ** power / _REACH), on a side of length 1.
_REACH, _POWER_OF_CURVES, _POWER_OF_PAIRS = 0.5, 1.0, 0.8
#: With more categories than this, a side needs no basis: each node is a mode.
_MOST_CENTRED = 33
_NO_BASIS = -1


@kernel
def _exchange(
    grids: GridLayout,
    positions: Array,
    start: int,
    corners: Corners,
    vectors: int,
    gathers: int,
    nodes: Array,
    rows: Array,
) -> None:
    """Add shares of the ``nodes`` to the ``rows`` if this ``gathers``, or else the other way round.

    Both arrays are flat, with ``vectors`` for each node or row. The rows begin at ``start``.
    """
    lanes = vectors * _WIDTH
    for first in range(0, len(rows) // lanes, BLOCK_ROWS):
        count, block = min(BLOCK_ROWS, len(rows) // lanes - first), rows[first * lanes :]
        for term in range(len(grids.node_offsets) - 1):
            found = find_corners(grids, term, positions, start + first, count, corners)
            for corner in range(found):
                for row in range(count):
                    node, share = (
                        corners.nodes[corner, row],
                        np.float64(corners.shares[corner, row]),
                    )
                    if gathers:
                        _add_scaled(block, row * lanes, nodes, node * lanes, share, vectors)
                    else:
                        _add_scaled(nodes, node * lanes, block, row * lanes, share, vectors)


@jit
def _add_scaled(
    target: Array, to: int, source: Array, start: int, factor: float, vectors: int
) -> None:
    for lane in range(0, vectors * _WIDTH, _WIDTH):
        scaled = load(source, start + lane, _VECTOR) * factor
        store(target, to + lane, load(target, to + lane, _VECTOR) + scaled)


class _Change(NamedTuple):
    """A `_Change` takes the terms from modes to nodes, or back, by a matrix for each side."""

    matrices: Array  # They lie end to end, and each is indexed by new index and old index.
    starts: Array  # By side: where its matrix starts, or _NO_BASIS.
    old_sizes: Array  # By side.
    new_sizes: Array
    side_offsets: Array  # By term, as are the next two.
    old_offsets: Array
    new_offsets: Array


@kernel
def _change_basis(change: _Change, lanes: int, old: Array, new: Array, scratch: Array) -> None:
    """Fill the flat array ``new`` from ``old``, applying the matrix of one side after another."""
    for term in range(len(change.side_offsets) - 1):
        source = old[change.old_offsets[term] * lanes : change.old_offsets[term + 1] * lanes]
        stride, turn = lanes, 0
        for side in range(change.side_offsets[term], change.side_offsets[term + 1]):
            before, after = change.old_sizes[side], change.new_sizes[side]
            if change.starts[side] != _NO_BASIS:
                target, turn = scratch[turn, : len(source) // before * after], 1 - turn
                _multiply(
                    change.matrices[change.starts[side] :], before, after, stride, source, target
                )
                source = target
            stride *= after
        for at in range(0, len(source), _WIDTH):
            store(new, change.new_offsets[term] * lanes + at, load(source, at, _VECTOR))


@jit
def _multiply(
    matrix: Array, before: int, after: int, stride: int, source: Array, target: Array
) -> None:
    """Multiply a flat array of shape (anything, ``before``, ``stride``) along its middle axis."""
    for slab in range(len(source) // (before * stride)):
        for new in range(after):
            factors = matrix[new * before :]
            for lane in range(0, stride, _WIDTH):
                first = slab * before * stride + lane
                # Two sums hide the time that an addition takes.
                even = load(source, first, _VECTOR) * (factors[0] * (before % 2))
                odd = even * 0.0
                for old in range(before % 2, before, 2):
                    even += load(source, first + old * stride, _VECTOR) * factors[old]
                    odd += load(source, first + (old + 1) * stride, _VECTOR) * factors[old + 1]
                store(target, (slab * after + new) * stride + lane, even + odd)


class PositionedRows:
    """`PositionedRows` holds a table's positions by axis and row, and the basis of each side."""

    def __init__(self, axes: Sequence[Axis], positions: Array) -> None:
        self.axes, self.positions = axes, positions
        self.is_on_knots = {
            at: bool((row == np.floor(row)).all()) for at, row in enumerate(positions)
        }
        self._bases: dict[tuple[Side, bool], Array | None] = {}

    def moved_to(self, axes: Sequence[Axis], positions: Array) -> PositionedRows:
        """Return other rows, along some of these axes, with the same bases."""
        rows, places = PositionedRows(axes, positions), {axis: at for at, axis in enumerate(axes)}
        for (side, is_alone), basis in self._bases.items():
            if (place := places.get(self.axes[side.axis])) is not None:
                rows._bases[side._replace(axis=place), is_alone] = basis
        return rows

    def basis(self, side: Side, is_alone: bool) -> Array | None:
        """Return a side's modes by node and mode, or None if each node is a mode."""
        if (key := (side, is_alone)) not in self._bases:
            needs_one = self.axes[side.axis].is_smooth or side.size <= _MOST_CENTRED
            self._bases[key] = self._modes(side, is_alone) if needs_one else None
        return self._bases[key]

    def _modes(self, side: Side, is_alone: bool) -> Array:
        """Return the eigenvectors of the prior covariance of the nodes, weighted by their rows."""
        axis, along, last = self.axes[side.axis], self.positions[side.axis], side.size - 1
        covariance = np.eye(side.size)
        if axis.is_smooth:
            along, places = along * ((last - 1) / (len(axis.knots) - 1)), np.linspace(0, 1, last)
            power = _POWER_OF_CURVES if is_alone else _POWER_OF_PAIRS
            covariance[:last, :last] = np.exp(-(abs(places[:, None] - places) ** power) / _REACH)
        nearest = np.minimum(along + 0.5, last).astype(np.int32)
        masses = np.bincount(nearest, minlength=side.size) / len(along)
        covariance -= masses @ covariance
        covariance -= (covariance @ masses)[:, None]
        roots = np.sqrt(masses)
        variances, vectors = np.linalg.eigh(covariance * np.outer(roots, roots))
        is_kept = variances > max(1e-9 * variances[-1], 1e-14)
        modes = covariance @ (vectors[:, is_kept] * roots[:, None]) / np.sqrt(variances[is_kept])
        return modes if is_kept.any() else np.zeros((side.size, 1))


class TermMatrix:
    """A `TermMatrix` acts as the matrix of rows by modes, for some terms.

    Weights are indexed by mode, fold and output. Values at nodes or rows have a padded second axis.
    """

    def __init__(self, rows: PositionedRows, terms: Sequence[Term]) -> None:
        self.rows, self.terms = rows, [*terms]
        self._grids = grids = GridLayout.of(rows.axes, terms, rows.is_on_knots)
        sides = [(side, len(term) == 1) for term in terms for side in term]
        bases = {side: rows.basis(*side) for side in sides}
        matrices = {side: basis for side, basis in bases.items() if basis is not None}
        starts = dict(zip(matrices, offsets_of([basis.size for basis in matrices.values()])))
        counts = [matrices[side].shape[1] if side in matrices else side[0].size for side in sides]
        ends = grids.side_offsets.tolist()
        #: Each term's number of modes, and the index of its first.
        self.sizes = np.array(
            [math.prod(counts[a:b]) for a, b in itertools.pairwise(ends)], np.int64
        )
        self.offsets = offsets_of(self.sizes)
        self.width = int(self.offsets[-1])
        places = np.array([starts.get(side, _NO_BASIS) for side in sides], np.int64)
        modes, nodes = np.array(counts, np.int64), grids.sides["size"].astype(np.int64)
        up = np.concatenate([np.zeros(0), *(basis.ravel() for basis in matrices.values())])
        down = np.concatenate([np.zeros(0), *(basis.T.ravel() for basis in matrices.values())])
        side_offsets, node_offsets = grids.side_offsets, grids.node_offsets
        self._up = _Change(up, places, modes, nodes, side_offsets, self.offsets, node_offsets)
        self._down = _Change(down, places, nodes, modes, side_offsets, node_offsets, self.offsets)
        self._largest = int(np.diff(node_offsets).max(initial=0))

    def _changed(self, change: _Change, old: Array) -> Array:
        lanes = old.shape[1]
        new, scratch = (
            np.empty((change.new_offsets[-1], lanes)),
            np.empty((2, self._largest * lanes)),
        )
        _change_basis(change, lanes, old.reshape(-1), new.reshape(-1), scratch)
        return new

    def to_nodes(self, weights: Array) -> Array:
        """Return the nodes' weights, given the modes'."""
        return self._changed(self._up, _padded(weights))

    def from_nodes(self, sums: Array, shape: tuple[int, ...]) -> Array:
        """Return the sums by mode, fold and output, given those by node."""
        return _unpadded(self._changed(self._down, sums), shape)

    def gather(self, nodes: Array, start: int, end: int) -> Array:
        """Return the scores of the rows ``start:end``, given the nodes' weights."""
        scores = np.zeros((end - start, nodes.shape[1]))
        self._exchange(nodes, scores, start, gathers=True)
        return scores

    def scatter(self, values: Array, start: int = 0) -> Array:
        """Return each node's sum of its shares of the ``values`` of the rows from ``start`` on."""
        sums = np.zeros((self._grids.node_offsets[-1], values.shape[1]))
        self._exchange(sums, values, start, gathers=False)
        return sums

    def _exchange(self, nodes: Array, rows: Array, start: int, gathers: bool) -> None:
        vectors = Fixed(1) if rows.shape[1] == _WIDTH else rows.shape[1] // _WIDTH
        work = self._grids, self.rows.positions, start, Corners.blank(), vectors, Fixed(gathers)
        _exchange(*work, nodes.reshape(-1), rows.reshape(-1))

    def scores(self, weights: Array) -> Array:
        """Return ``matrix @ weights``."""
        scores = self.gather(self.to_nodes(weights), 0, self.rows.positions.shape[1])
        return _unpadded(scores, weights.shape[1:])

    def sums(self, values: Array) -> Array:
        """Return ``matrix.T @ values``."""
        return self.from_nodes(self.scatter(_padded(values)), values.shape[1:])

    def squares(self, values: Array) -> Array:
        """Return an estimate of ``(matrix ** 2).T @ values``, which is exact for rows at nodes."""
        squared = self._down._replace(matrices=self._down.matrices**2)
        return _unpadded(self._changed(squared, self.scatter(_padded(values))), values.shape[1:])

    def by_term(self, values: Array) -> Array:
        """Return the sums over each term's modes."""
        return np.add.reduceat(values, self.offsets[:-1])


def _padded(values: Array) -> Array:
    lanes = math.prod(values.shape[1:])
    if not lanes % _WIDTH:
        return np.ascontiguousarray(values).reshape(-1, lanes)
    padded = np.zeros((len(values), lanes + -lanes % _WIDTH))
    padded[:, :lanes] = values.reshape(-1, lanes)
    return padded


def _unpadded(values: Array, shape: tuple[int, ...]) -> Array:
    return values[:, : math.prod(shape)].reshape(-1, *shape)
