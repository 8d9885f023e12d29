"""Sorts a namespace's features in place, for ``--sort_features`` and ``--feature_limit``."""

from __future__ import annotations

import numpy as np

from features.batch import Batch
from features.kernels import jit

# Of Shell's sort, which needs no scratch: Ciura's gaps, and then each 2.25 times the last.
_GAPS = np.array([1, 4, 10, 23, 57, 132, 301, 701, *(int(701 * 2.25**it) for it in range(1, 16))])


@jit
def sort_distinct(batch: Batch, start: int, end: int, mask: int) -> int:
    """By the masked hash. Of equal ones, that with the least value stays. Returns the new end."""
    hashes, values, gaps = batch.hashes, batch.values, 0
    while 2 * _GAPS[gaps + 1] < end - start:
        gaps += 1
    for step in range(gaps, -1, -1):
        gap = _GAPS[step]
        for at in range(start + gap, end):
            hash_, value, place = hashes[at], values[at], at
            while place - gap >= start and hashes[place - gap] & mask > hash_ & mask:
                hashes[place], values[place] = hashes[place - gap], values[place - gap]
                place -= gap
            hashes[place], values[place] = hash_, value
    size = start
    for at in range(start, end):
        if size > start and (hashes[size - 1] ^ hashes[at]) & mask == 0:
            values[size - 1] = min(values[size - 1], values[at])
        else:
            hashes[size], values[size] = hashes[at], values[at]
            size += 1
    return size
