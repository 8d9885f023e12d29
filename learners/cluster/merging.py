"""Sparse changes to a weight table, and how those of several workers merge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array


class Changes(NamedTuple):
    """Some rows of a table. ``mass`` is each value's say in an average, and broadcasts to it."""

    rows: Array  # Ascending.
    values: Array
    mass: Array

    @property
    def size_in_bytes(self) -> int:
        return sum(array.nbytes for array in self)


def spread(rows: Array, values: Array, over: Array, blank: Any = 0) -> Array:
    """Values for each row of ``over``, which includes ``rows``; ``blank`` for the others."""
    result = np.full((len(over), *values.shape[1:]), blank, values.dtype)
    result[np.searchsorted(over, rows)] = values
    return result


def union(left: Array, right: Array) -> Array:
    rows = np.sort(np.concatenate([left, right]), kind="stable")  # Merges the two sorted runs.
    return rows[np.append(True, rows[1:] != rows[:-1])[: len(rows)]]


def average(left: Changes, right: Changes) -> Changes:
    """The weighted mean. A row that only one side changed keeps that side's values."""
    rows = union(left.rows, right.rows)
    values, mass = spread(left.rows, left.values, rows), spread(left.rows, left.mass, rows)
    places = np.searchsorted(rows, right.rows)
    mass[places] += right.mass
    share = right.mass / mass[places]
    values[places] = values[places] * (1 - share) + right.values * share
    return Changes(rows, values, mass)


def merge_in_tree(client: Any, futures: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Merge in pairs, on the workers. The shape is fixed, so the result is repeatable."""
    while len(futures) > 1:
        pairs = zip(futures[::2], futures[1::2])
        merged = [client.submit(merge, *pair, pure=False) for pair in pairs]
        futures = [*merged, *futures[2 * len(merged) :]]
    return futures[0]


def _unwrap(wrapped: Sealed) -> Any:
    return wrapped.content


class Sealed:
    """Keeps Dask from taking a named tuple apart in search of futures."""

    def __init__(self, content: Any) -> None:
        self.content = content


def upload(client: Any, content: Any) -> Any:
    """A future that, unlike a scattered one, outlives the worker that holds it."""
    import warnings

    with warnings.catch_warnings():  # Dask warns of large tasks; the scheduler's copy is the point.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_unwrap, Sealed(content), pure=False)
