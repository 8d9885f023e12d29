"""Dense and sparse matrices as batches. Column 7 is the feature that VW text calls ``7``."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.hashing import default_namespace_hash, hash_names
from features.kernels import Array, kernel
from features.names import Name
from features.objects.examples import Examples, finite_floats
from features.recipe import Recipe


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


def from_sparse(data: Any, recipe: Recipe) -> Examples:
    if data.ndim != 2:
        raise InputError(f"expected a matrix of examples by features, not shape {data.shape}")
    matrix = data.tocsr()
    offsets = matrix.indptr
    if offsets[0] != 0 or offsets[-1] > len(matrix.indices) or (np.diff(offsets) < 0).any():
        raise InputError("the sparse matrix is corrupt: its row offsets are out of order")
    values = finite_floats(matrix.data, "the features")
    if len(values) != len(matrix.indices) or not values.all():
        matrix = matrix.astype(np.float32)  # A copy: the caller's matrix stays as it is.
        matrix.eliminate_zeros()
        values = matrix.data
    columns = matrix.indices.view(np.uint32) if matrix.indices.itemsize == 4 else matrix.indices
    return _numbered(columns, values, matrix.indptr, matrix.shape[1], recipe)


def _numbered(
    columns: Array, values: Array, offsets: Array, width: int, recipe: Recipe
) -> Examples:
    hashes = columns
    if recipe.hash_all or recipe.hash_seed:
        seed = default_namespace_hash(recipe.hash_seed)
        hashes = hash_names(map(str, range(width)), seed, recipe.hash_all)[columns]
    return Examples(Batch.of(hashes, values, offsets), lambda at: Name("", str(columns[at])), width)
