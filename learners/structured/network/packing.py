"""Sequences laid out by time step, so that an LSTM advances many at once."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import offsets_of

_SPARE = -1 << 32  # The key of word 0, after the row of zeros.


class PackedSequences(NamedTuple):
    """A row for each token: first tokens, then second ones and so on, so that none is padding."""

    tokens: Array  # Of each row.
    mirrors: Array  # The row as far from its sequence's end as this one is from the start.
    previous: Array  # The row before in the sequence or, past the last row, one of zeros.
    steps: Array  # Each time step's span of rows.

    @classmethod
    def of(cls, starts: Array, lengths: Array) -> PackedSequences:
        """The sequences must come longest first."""
        times, sequences = np.nonzero(np.arange(lengths[0])[:, None] < lengths)
        steps = offsets_of(np.bincount(times))
        return cls(
            starts[sequences] + times,
            steps[lengths[sequences] - 1 - times] + sequences,
            np.where(times, steps[times - 1] + sequences, len(times)),
            steps,
        )

    @property
    def orders(self) -> tuple[Array, Array]:
        """The order in which each direction reads the rows. Each is its own inverse."""
        return np.arange(len(self.tokens)), self.mirrors


class PrefixTree(NamedTuple):
    """Packed sequences with one row for each distinct prefix. An n-best list has few."""

    words: Array  # Of each row.
    previous: Array  # As in `PackedSequences`.
    steps: Array
    rows: Array  # For each of the sequences' rows, the tree's.

    @classmethod
    def of(cls, batch: PackedSequences, words: Array, wanted: Array) -> PrefixTree:
        """``words`` has a number for each row of the batch.

        What follows a sequence's last ``wanted`` row, such as its full stop, shares a spare row.

        >>> batch = PackedSequences.of(np.array([0, 2]), np.array([2, 2]))
        >>> PrefixTree.of(batch, np.array([7, 7, 5, 6]), np.arange(4)).rows.tolist()
        [0, 0, 1, 2]
        """
        spans, is_needed = list(pairwise(batch.steps.tolist())), np.zeros(len(words) + 1, bool)
        is_needed[wanted] = True
        for start, end in reversed(spans):
            is_needed[batch.previous[start:end]] |= is_needed[start:end]
        rows, keys, steps = np.full(len(words) + 1, -1), [], [0]
        for start, end in spans:
            prefixes = rows[batch.previous[start:end]] << 32 | words[start:end]
            prefixes[~is_needed[start:end]] = _SPARE
            distinct, which = np.unique(prefixes, return_inverse=True)
            rows[start:end] = steps[-1] + which
            keys.append(distinct)
            steps.append(steps[-1] + len(distinct))
        previous, words = np.divmod(np.concatenate(keys), 1 << 32)
        return cls(words, previous % (steps[-1] + 1), np.array(steps), rows[:-1])
