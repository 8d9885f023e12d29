"""The one search for links: to the token at an offset, or to the nearest token of some kind."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from features.kernels import Array, kernel

#: What a row is to one search. In ``roles``, search ``n`` has these bits moved left by ``2 * n``.
WANTED, BARRIER = 1, 2


@kernel
def _follow(
    rows: Array,
    offsets: Array,
    steps: Array,
    sides: Array,
    roles: Array,
    nowhere: int,
    found: Array,
) -> None:
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        for token in range(start, end):
            for link in range(len(steps)):
                other = token + steps[link]
                found[token, link] = rows[other] if start <= other < end else nowhere
        for search in range(len(sides)):
            nearest = nowhere
            for step in range(end - start if sides[search] else 0):
                token = start + step if sides[search] < 0 else end - 1 - step
                found[token, len(steps) + search] = nearest
                role = roles[rows[token]] >> 2 * search
                nearest = rows[token] if role & WANTED else nowhere if role & BARRIER else nearest


def follow_links(
    rows: Array,
    offsets: Array,
    nowhere: int,
    steps: Sequence[int] = (),
    sides: Sequence[int] = (),
    roles: Array | None = None,
) -> Array:
    """For each token, the row that each step leads to, and then each search; or ``nowhere``.

    ``rows`` (int32) has each token's row in a table of facts. No link leaves its sentence. A side
    is -1 to search left, 1 to search right, or 0 to leave that column unset.

    >>> rows, roles = np.arange(4, dtype=np.int32), np.array([WANTED, 0, BARRIER, 0])
    >>> follow_links(rows, np.array([0, 4]), 9, [1], [-1], roles).T.tolist()
    [[1, 2, 3, 9], [9, 0, 0, 9]]
    """
    found = np.empty((len(rows), len(steps) + len(sides)), np.int32)
    roles = np.empty(0, np.int64) if roles is None else roles
    _follow(
        rows, offsets, np.array(steps, np.int64), np.array(sides, np.int64), roles, nowhere, found
    )
    return found
