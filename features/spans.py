"""This module handles ragged arrays: lists of lists that are stored as one flat array.

Each inner list is called a span. Span ``i`` is ``items[offsets[i]:offsets[i + 1]]``.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from features.kernels import Array


def offsets_of(sizes: Sequence[int] | Array) -> Array:
    """Return where consecutive spans of the given sizes start, and where the last span ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def owners_of(offsets: Array) -> Array:
    """Return the index of each item's span: the offsets 0, 2, 3 give 0, 0, 1."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def owners_at(offsets: Array, positions: Any) -> Any:
    """Return the index of the span that contains each of the ``positions`` in the flat array."""
    return np.searchsorted(offsets, positions, "right") - 1


def places_in_spans(offsets: Array) -> Array:
    """Return each item's position within its own span."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def less_firsts(values: Array, offsets: Array) -> Array:
    """Subtract each span's first value from all of the span's values.

    The spans lie along the last axis, and none may be empty.
    """
    return values - np.repeat(values[..., offsets[:-1]], np.diff(offsets), axis=-1)


def take_spans(offsets: Array, chosen: Array) -> tuple[Array, Array]:
    """Return the positions of the items in the chosen spans, and the spans' new offsets.

    >>> [part.tolist() for part in take_spans(np.array([0, 2, 3]), np.array([1, 0]))]
    [[2, 0, 1], [0, 1, 3]]
    """
    sizes = offsets[1:][chosen] - offsets[chosen]
    taken = offsets_of(sizes)
    return np.repeat(offsets[chosen] - taken[:-1], sizes) + np.arange(taken[-1]), taken


def split_spans(items: Any, offsets: Array) -> list[Any]:
    """Return the spans of a list or an array, as a list of slices of it."""
    return [items[start:end] for start, end in pairwise(offsets.tolist())]


def padded_rows(
    items: Sequence[int] | Array, sizes: Sequence[int] | Array, filler: int, dtype: type
) -> Array:
    """Return a matrix with each span of ``items`` as a row, padded with ``filler``.

    >>> padded_rows([1, 2, 3], [1, 2], 0, int).tolist()
    [[1, 0], [2, 3]]
    """
    is_used = np.arange(np.max(sizes, initial=0)) < np.c_[sizes]
    table: Array = np.full(is_used.shape, filler, dtype)
    table[is_used] = items
    return table


def split_by_size(items: Array, sizes: Array, size: int) -> list[Array]:
    """Split items into runs whose ``sizes`` add up to about ``size`` each.

    >>> [run.tolist() for run in split_by_size(np.arange(3), np.array([2, 2, 9]), 4)]
    [[0, 1], [2]]
    """
    return np.split(items, np.flatnonzero(np.diff(offsets_of(sizes)[:-1] // size)) + 1)


def are_offsets(offsets: Array, total: int, shortest: int = 0) -> bool:
    """Return whether the offsets cut ``total`` items into spans of ``shortest`` items or more."""
    ends = offsets[:1].tolist() + offsets[-1:].tolist()
    return ends == [0, total] and bool((np.diff(offsets) >= shortest).all())


def are_below(numbers: Array, limit: int) -> bool:
    """Return whether all numbers are from 0 to ``limit - 1``, and so are safe as indices."""
    return not numbers.size or bool(numbers.min() >= 0 and numbers.max() < limit)


def shuffled_within(keys: Array, random: np.random.Generator) -> Array:
    """Return a random permutation that moves each item only among the items with the same key."""
    places = np.empty(len(keys), np.int64)
    places[np.argsort(keys, kind="stable")] = np.lexsort((random.random(len(keys)), keys))
    return places


def sample_in_order(size: int, count: int, seed: int) -> Array:
    """Return ``count`` different random indices below ``size``, in rising order."""
    return np.sort(np.random.default_rng(seed).choice(size, count, replace=False))
