"""Dense and sparse matrices as batches. Column 7 is the feature that VW text calls ``7``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.hashing import default_namespace_hash, hash_names
from features.kernels import Array, kernel
from features.names import Name
from features.objects.examples import Examples, finite_floats, real_numbers
from features.recipe import Recipe

_ROWS_SAMPLED = 256
#: A column is dense if more than this share of the rows have it.
_DENSE = 0.51
#: A column is centred if its mean is more than this many deviations from 0.
_OFF_CENTRE = 0.75


def is_numbers(data: list[Any]) -> bool:
    """Return whether a list holds rows of numbers, and not dicts or tokens."""
    first: Any = next((row for row in data if not hasattr(row, "__len__") or len(row)), {})
    if isinstance(first, Mapping):
        return False
    return not hasattr(first, "__len__") or not isinstance(next(iter(first)), (str, tuple))


class Centres(NamedTuple):
    """The means of a sparse matrix's dense columns, such as a year, which are learned about these.

    Left as it is, such a column is nearly a second constant, and the online learner barely sees it.
    """

    columns: list[int]
    means: list[float]

    @classmethod
    def of(cls, data: Any, weights: Array | None) -> Centres | None:
        """Return the centres of a sparse matrix; None if it needs none, and for other data."""
        if not hasattr(data, "tocsr") or data.ndim != 2:
            return None
        weights = np.ones(data.shape[0]) if weights is None else weights[: data.shape[0]]
        rows = np.flatnonzero(weights)
        rows = rows[:: 1 + len(rows) // _ROWS_SAMPLED]
        sample, shares = _checked(data)[rows], weights[rows] / weights[rows].sum()
        columns, owners = np.unique(sample.indices, return_inverse=True)
        columns = columns[np.bincount(owners, shares.repeat(np.diff(sample.indptr))) > _DENSE]
        dense = finite_floats(sample[:, columns].toarray(), "the features").astype(np.float64)
        means = shares @ dense
        deviations = np.sqrt(shares @ (dense - means) ** 2)
        varies = (dense != dense[:1]).any(axis=0)
        is_off = varies & (abs(means) > _OFF_CENTRE * deviations)
        # A round mean does as well, and stays the same however the rows' weights are given.
        steps = 2 ** np.floor(np.log2(deviations[is_off] / 16))
        means = np.round(means[is_off] / steps) * steps
        return cls(columns[is_off].tolist(), means.tolist()) if is_off.any() else None

    def subtracted_from(self, data: Any) -> Any:
        """Return a copy of a matrix with these columns centred. Anything else is left as it is."""
        if not hasattr(data, "tocsr"):
            is_rows = isinstance(data, list) and is_numbers(data)
            data = real_numbers(data, "the features") if is_rows else data
        shape: Any = getattr(data, "shape", ())
        if len(shape) != 2 or shape[1] <= max(self.columns):
            return data
        if not hasattr(data, "tocsr"):
            return real_numbers(data, "the features") - np.bincount(
                self.columns, self.means, shape[1]
            )
        matrix, offsets = _checked(data), np.arange(shape[0] + 1) * len(self.columns)
        entries = np.tile(self.means, shape[0]), np.tile(self.columns, shape[0]), offsets
        return matrix - type(matrix)(entries, shape)


@kernel
def _copy_nonzero(matrix: Array, columns: Array, values: Array, row_offsets: Array) -> None:
    size = 0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            columns[size], values[size] = column, matrix[row, column]
            size += values[size] != 0
        row_offsets[row + 1] = size


def from_dense(data: Any, recipe: Recipe) -> Examples:
    is_plain = isinstance(data, np.ndarray) and data.dtype == np.float64 and data.flags.c_contiguous
    matrix = data if is_plain else finite_floats(data, "the features")
    if matrix.ndim != 2:
        raise InputError(f"expected a matrix of examples by features, not shape {matrix.shape}")
    room = np.count_nonzero(matrix) + 1
    columns, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    row_offsets = np.zeros(len(matrix) + 1, np.int64)
    _copy_nonzero(matrix, columns, values, row_offsets)
    size = row_offsets[-1]
    values = finite_floats(values[:size], "the features")
    return _numbered(columns[:size], values, row_offsets, matrix.shape[1], recipe)


def _checked(data: Any) -> Any:
    """Return a sparse matrix by rows. SciPy does not check the offsets that it is built from."""
    matrix = data.tocsr()
    offsets = matrix.indptr
    if offsets[0] != 0 or offsets[-1] > len(matrix.indices) or (np.diff(offsets) < 0).any():
        raise InputError("the sparse matrix is corrupt: its row offsets are out of order")
    return matrix


def from_sparse(data: Any, recipe: Recipe) -> Examples:
    if data.ndim != 2:
        raise InputError(f"expected a matrix of examples by features, not shape {data.shape}")
    matrix = _checked(data)
    values = finite_floats(matrix.data, "the features")
    if len(values) != len(matrix.indices) or not values.all():
        matrix = matrix.astype(np.float32)  # A copy: the caller's matrix stays as it is.
        matrix.eliminate_zeros()
        values = matrix.data
    columns = matrix.indices.view(np.uint32) if matrix.indices.itemsize == 4 else matrix.indices
    return _numbered(columns, values, matrix.indptr, matrix.shape[1], recipe)


def column_hashes(columns: Array, width: int, recipe: Recipe) -> Array:
    """Return the hashes of some columns of a matrix."""
    if not (recipe.hash_all or recipe.hash_seed):
        return columns
    seed = default_namespace_hash(recipe.hash_seed)
    return hash_names(map(str, range(width)), seed, recipe.hash_all)[columns]


def _numbered(
    columns: Array, values: Array, offsets: Array, width: int, recipe: Recipe
) -> Examples:
    hashes = column_hashes(columns, width, recipe)
    return Examples(Batch.of(hashes, values, offsets), lambda at: Name("", str(columns[at])), width)
