"""Does ahead of the learner all that needs no weights: finds each feature's row, and repeats."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.expansion import Expander
from features.kernels import Array, Bindings, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_bits, load, trailing_zeros
from features.memory import reserve
from features.vw.reader import Piece
from learners.linear.index import BLANK, IndexArrays, RowIndex, find_or_add, find_rows, key_of
from learners.linear.repeats import REPEAT, SlotCounts, count_copies, has_none, list_repeats
from learners.linear.settings import Settings

#: Learners read this many of the rows past the last feature.
SPARE_ROWS = 2048
#: What `_prepare` is asked to do, and what it has found.
_PROGRESS = np.dtype(
    [
        ("groups", "i8"),
        ("looks_ahead", "?"),
        ("completes", "?"),
        ("finds_repeats", "?"),
        ("adds_rows", "?"),
        ("missing", "i8"),
    ],
    align=True,
)
SUMMARY = np.dtype([("longest_row", "i8"), ("is_unit", "?"), ("has_repeats", "?")], align=True)

_WIDTH = 16
_ROWS: Vector = Lanes(np.uint32, _WIDTH)
_MOST_COPIES = np.iinfo(np.uint16).max


class Lookup(NamedTuple):
    """What a learner needs beside a batch.

    If all values are 1 (``is_unit``), `copies` tells of any repeats; or else `repeats` does.
    """

    rows: Array  # uint32, each feature's row of the table
    copies: Array  # uint16: how many features so far in its row have this one's slot
    repeats: Array  # REPEAT
    repeat_offsets: Array  # int64, each row's span of those
    summary: Array  # SUMMARY, one element
    spans: Any = 0  # By row and `Settings.factored_ids`: its start and end in the batch.


class Prepared(NamedTuple):
    """Some groups that are ready for a learner, and their place in the data."""

    batch: Batch
    buffers: Batch  # The long-lived arrays that `batch` is the start of.
    lookup: Lookup
    lines_before: int = 0
    groups_before: int | None = None  # Given where the holdout counts groups, and not lines.
    text: Array = np.zeros(0, np.uint8)  # That the tags are in.
    source: str | None = None  # The file's name.
    progress: tuple[int, float] = (0, np.inf)  # The bytes read before these, and the file's size.
    piece: Piece | None = None  # Only while the text is being read.


@jit
def _summarise(batch: Batch, rows: int, summary: Any) -> None:
    longest, others = 0, False
    for row in range(rows):
        longest = max(longest, batch.row_offsets[row + 1] - batch.row_offsets[row])
    for at in range(batch.row_offsets[rows]):
        others |= batch.values[at] != 1
    summary.longest_row, summary.is_unit = longest, not others and longest <= _MOST_COPIES


@jit
def _list_missing(rows: Array, count: int, missing: Array) -> int:
    found = 0
    for start in range(0, count, _WIDTH):
        are_blank = lane_bits(load(rows, start, _ROWS) == BLANK)
        while are_blank:
            missing[found] = at = start + trailing_zeros(are_blank)
            found += at < count
            are_blank &= are_blank - np.uint64(1)
    return found


@kernel
def _prepare(
    batch: Batch,
    index: IndexArrays,
    lookup: Lookup,
    counts: SlotCounts,
    missing: Array,
    progress: Array,
) -> int:
    """Returns how many rows are still missing."""
    work = progress[0]
    rows = batch.group_offsets[work.groups]
    hashes = batch.hashes[: batch.row_offsets[rows]]
    if work.looks_ahead:
        _summarise(batch, rows, lookup.summary[0])
        keys, offsets, summary = lookup.rows, batch.row_offsets[: rows + 1], lookup.summary[0]
        summary.has_repeats = work.finds_repeats and not has_none(hashes, offsets, index.slot_mask)
        for at in range(len(hashes) if summary.has_repeats or index.bucket_bits else 0):
            keys[at] = key_of(index, hashes[at])
        if summary.has_repeats and summary.is_unit:
            count_copies(keys, offsets, counts, lookup.copies)
        elif summary.has_repeats:
            list_repeats(keys, offsets, counts, lookup.repeats, lookup.repeat_offsets)
        find_rows(index, hashes, lookup.rows)
        work.missing = _list_missing(lookup.rows, len(hashes), missing)
    needed = min(index.row_count[0] + work.missing * work.adds_rows, index.slot_mask + 2)
    if work.completes and needed < len(index.slots):
        find_or_add(index, hashes, missing[: work.missing], lookup.rows, work.adds_rows)
        return 0
    return work.missing


@kernel
def _count_products(batch: Batch, lookup: Lookup, products: Array, progress: Array) -> None:
    """Let the longest row allow for them."""
    summary = lookup.summary[0]
    for row in range(batch.group_offsets[progress[0].groups]):
        size, spans = batch.row_offsets[row + 1] - batch.row_offsets[row], lookup.spans[row]
        for at in range(len(products) if size else 0):
            left, right = spans[products[at][0]], spans[products[at][1]]
            size += np.int64(left[1] - left[0]) * (right[1] - right[0]) * products[at][2]
        summary.longest_row = max(summary.longest_row, size)


class _CountsOfThread(threading.local):
    """Gives each thread its own `SlotCounts`, which so stay in its cache."""

    room = -1

    def __call__(self, features: int) -> SlotCounts:
        if self.room < features:
            self.room, self._counts = features, SlotCounts.with_room(features)
        return self._counts


class Preparation:
    """What some models, which share their features and their index, want of their data."""

    def __init__(
        self, settings: Settings, index: RowIndex, finds_repeats: bool, is_training: bool
    ) -> None:
        self.settings, self.index = settings, index
        self.finds_repeats, self.is_training = finds_repeats, is_training
        #: Predicting leaves the index alone, unless the examples are kept while it grows.
        self.adds_rows = is_training
        self.idle: list[Any] = []  # Preparers, kept from pass to pass as new memory is slow.
        self.counts = _CountsOfThread()

    def preparer(self) -> Preparer:
        return Preparer(self)


class Preparer(Expander):
    """An expander that also looks up each piece. Any thread can; the learner's completes it."""

    def __init__(self, preparation: Preparation) -> None:
        super().__init__(preparation.settings.recipe)
        self._index, self._kernel = preparation.index, Bindings(_prepare, room=4)
        self._counts = preparation.counts
        self._progress = np.zeros(1, _PROGRESS)
        self._progress["finds_repeats"] = preparation.finds_repeats
        self._progress["adds_rows"] = preparation.adds_rows
        self._has_spans = bool(preparation.settings.factorised or preparation.settings.matrix_rank)
        self._room, ids = (0, 0), preparation.settings.factored_ids
        #: Rows grow by the products of factors: the places in `ids` of two namespaces, and a rank.
        self._products = np.array(
            [
                (ids.index(left), ids.index(right), rank)
                for some, rank in preparation.settings.factorised
                for left, right in itertools.combinations(some, 2)
                if not preparation.settings.matrix_rank
            ]
        )
        self.plan = self.plan._replace(marked=np.frombuffer(ids.encode("latin-1"), np.uint8))

    def prepare(self, batch: Batch) -> None:
        super().prepare(batch)
        if len(self.plan.spans) < len(self.out.labels) and len(self.plan.marked):
            shape = len(self.out.labels), len(self.plan.marked), 2
            self.plan = self.plan._replace(spans=np.zeros(shape, np.int32))

    def expand(self, batch: Batch, order: Array, span: Array) -> Batch:
        piece = super().expand(batch, order, span)
        self._missing = self.bind(piece.group_count, looks_ahead=True, completes=False)()
        return piece

    def complete(self, piece: Batch) -> Prepared:
        """Find the rest of the last piece's rows. In the data's order, their numbers never vary."""
        if self._missing:
            self._index.make_room(self._missing * int(self._progress["adds_rows"][0]))
            self.bind(piece.group_count, looks_ahead=False, completes=True)()
        return Prepared(piece, self.out, self.lookup)

    def bind(self, groups: int, looks_ahead: bool, completes: bool) -> Callable[[], int]:
        """The kernel on the first groups of `out`. It gives the number of rows still missing."""
        features, rows = room = len(self.out.hashes), len(self.out.row_offsets)
        if room != self._room:
            self._room = room
            self._missing_features = reserve(features + _WIDTH, np.uint32)
            self.lookup = Lookup(
                reserve(features + SPARE_ROWS, np.uint32),
                reserve(features + _WIDTH, np.uint16),
                reserve(features, REPEAT),
                reserve(rows, np.int64),
                np.zeros(1, SUMMARY),
                self.plan.spans if self._has_spans else 0,
            )
        work = self._progress[0]
        work["groups"], work["looks_ahead"], work["completes"] = groups, looks_ahead, completes
        scratch = self._counts(features), self._missing_features, self._progress
        prepare = self._kernel.bind(self.out, self._index.arrays, self.lookup, *scratch)
        if not (looks_ahead and len(self._products)):
            return prepare
        grow = _count_products.bind(self.out, self.lookup, self._products, self._progress)
        return lambda: (prepare(), grow())[0]
