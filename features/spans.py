"""Ragged arrays: items end to end, and offsets that say where each span of them starts."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from features.kernels import Array


def offsets_of(sizes: Any) -> Array:
    """Where consecutive spans of the given sizes start, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def owners_of(offsets: Array) -> Array:
    """For each item, the span that it lies in."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def owners_at(offsets: Array, positions: Any) -> Any:
    """As `owners_of`, for the items at some positions only."""
    return np.searchsorted(offsets, positions, "right") - 1


def places_in_spans(offsets: Array) -> Array:
    """For each item, how many come before it in its span."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def less_firsts(values: Array, offsets: Array) -> Array:
    """Each value less the first of its span, along the last axis. No span may be empty."""
    return values - np.repeat(values[..., offsets[:-1]], np.diff(offsets), axis=-1)


def take_spans(offsets: Array, chosen: Array) -> tuple[Array, Array]:
    """The positions of the items in the chosen spans, and those spans' offsets among them.

    >>> [part.tolist() for part in take_spans(np.array([0, 2, 3]), np.array([1, 0]))]
    [[2, 0, 1], [0, 1, 3]]
    """
    sizes = offsets[1:][chosen] - offsets[chosen]
    taken = offsets_of(sizes)
    return np.repeat(offsets[chosen] - taken[:-1], sizes) + np.arange(taken[-1]), taken


def split_spans(items: Any, offsets: Array) -> list[Any]:
    """Each span of a list or an array."""
    return [items[start:end] for start, end in pairwise(offsets.tolist())]


def padded_rows(items: Any, sizes: Any, filler: int, dtype: type) -> Array:
    """A table with each span of ``items`` as a row.

    >>> padded_rows([1, 2, 3], [1, 2], 0, int).tolist()
    [[1, 0], [2, 3]]
    """
    is_used = np.arange(np.max(sizes, initial=0)) < np.c_[sizes]
    table: Array = np.full(is_used.shape, filler, dtype)
    table[is_used] = items
    return table


def split_by_size(items: Array, sizes: Array, size: int) -> list[Array]:
    """Runs of items whose ``sizes`` add up to about ``size`` each.

    >>> [run.tolist() for run in split_by_size(np.arange(3), np.array([2, 2, 9]), 4)]
    [[0, 1], [2]]
    """
    return np.split(items, np.flatnonzero(np.diff(offsets_of(sizes)[:-1] // size)) + 1)


def are_offsets(offsets: Array, total: int, shortest: int = 0) -> bool:
    """Whether they rise from 0 to ``total``, by at least ``shortest`` at each step."""
    ends = offsets[:1].tolist() + offsets[-1:].tolist()
    return ends == [0, total] and bool((np.diff(offsets) >= shortest).all())


def are_below(numbers: Array, limit: int) -> bool:
    """Whether all are from 0 to ``limit - 1``, so that a kernel may index with them."""
    return not numbers.size or bool(numbers.min() >= 0 and numbers.max() < limit)
