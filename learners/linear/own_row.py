"""This module lets a task put together a row of its own, and mark its repeats, while it runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import jit
from features.memory import reserve
from learners.linear.index import spread_key
from learners.linear.lookup import REPEAT, SPARE_ROWS, SUMMARY, Lookup, SlotCounts, list_repeats
from learners.linear.losses import Float
from learners.linear.state import Learner


class OwnRow(NamedTuple):
    """An `OwnRow` is a batch of one row, which a task can stage as it stages any other."""

    batch: Batch
    lookup: Lookup
    counts: SlotCounts

    @classmethod
    def with_room(cls, features: int) -> OwnRow:
        summary = np.zeros(1, SUMMARY)
        summary["has_repeats"] = True
        rows, copies = reserve(features + SPARE_ROWS, np.uint32), np.zeros(0, np.uint16)
        lookup = Lookup(rows, copies, reserve(features, REPEAT), np.zeros(2, np.int64), summary)
        return cls(Batch.with_room(features, 1), lookup, SlotCounts.with_room(features))


@jit
def append_row(batch: Batch, lookup: Lookup, number: int, sign: Float, own: OwnRow, at: int) -> int:
    """Copy a row's features, times ``sign``, into ``own`` from ``at`` on, and return their end."""
    start, end = batch.row_offsets[number], batch.row_offsets[number + 1]
    rows, keys, values = own.lookup.rows[at:], own.batch.hashes[at:], own.batch.values[at:]
    for feature in range(end - start):
        rows[feature] = lookup.rows[start + feature]
        keys[feature], values[feature] = spread_key(rows[feature]), sign
    for feature in range(0 if lookup.summary[0].is_unit else end - start):
        values[feature] *= batch.values[start + feature]
    return at + end - start


@jit
def find_repeats(learner: Learner, own: OwnRow, size: int) -> None:
    """End the row after ``size`` features, and mark those that share a weight."""
    own.batch.row_offsets[1] = size
    if learner.config.needs_running_sums:
        list_repeats(own.batch.hashes, own.batch.row_offsets, own.counts, own.lookup)
