"""This module records each score, with the weights behind it, while a group runs under --audit.

A *trace* is an array of three columns. Its first entry counts the entries that follow. A score adds
an entry with its row, its block and its value, and then one for each of the row's features, with
the weight and its sum of squared gradients. An empty trace records nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from learners.linear.rows import Row, place_of
from learners.linear.state import SQUARES, Learner, clip


def new_trace(entries: int) -> Array:
    return np.zeros((entries, 3))


@jit
def trace_row(learner: Learner, row: Row, number: int, trace: Array) -> None:
    """Record the score that a learner on one block has just given to the batch's row ``number``."""
    if len(trace):
        block, at = learner.first_block, int(trace[0, 0]) + 1
        table, has_squares = learner.table[block], learner.config.row_size > SQUARES
        trace[at, 0], trace[at, 1] = number, block
        trace[at, 2] = clip(learner, learner.per_lane.raw[block])
        for feature in range(row.size):
            place = place_of(learner, row, feature)
            trace[at + 1 + feature, 0] = table[place]
            trace[at + 1 + feature, 1] = table[place + SQUARES] if has_squares else 0
        trace[0, 0] = at + row.size


def take_scores(trace: Array, batch: Batch) -> Iterator[tuple[int, int, float, Array]]:
    """Yield the row, the block, the value and the weights of each score, and empty the trace."""
    at, end, trace[0, 0] = 1, int(trace[0, 0]), 0
    while at <= end:
        row, block, score = int(trace[at, 0]), int(trace[at, 1]), trace[at, 2]
        first, at = at + 1, at + 1 + batch.row_offsets[row + 1] - batch.row_offsets[row]
        yield row, block, score, trace[first:at].astype(np.float32)
