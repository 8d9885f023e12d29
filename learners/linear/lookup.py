"""This module prepares batches for a learner. It needs no weights, so other threads can work ahead.

It finds each feature's row of the weight table. It also finds *repeats*, which are features in one
row of a batch that share a hash slot, and so a weight.

Repeats are found by counting each slot's features in a hash table that needs no clearing between
rows. Each row counts up from a *floor*, the number of features in all earlier rows. A count left by
an earlier row cannot exceed the floor, and so is read as zero.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.expansion import Expander, expand_groups
from features.grids import STRIP, GridMaker, Grids, expand_with_grids, is_grid, strips_in
from features.kernels import Array, Bindings, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_bits, load, trailing_zeros
from features.memory import reserve
from features.vw.reader import Piece
from learners.linear.index import BLANK, IndexArrays, RowIndex, find_or_add, find_rows, key_of
from learners.linear.settings import Settings

#: The places in a row of a feature and of the next feature that has the same slot.
REPEAT = np.dtype([("earlier", "u4"), ("later", "u4")], align=True)

_SPARSENESS, _CACHED_PAIRS = 32, 8192
_BUCKET_SHIFT = 18


class SlotCounts(NamedTuple):
    """`SlotCounts` is a scratch hash table that counts each slot's features in one example."""

    entries: Array  # uint32: a hash table of pairs, each a count and a key.
    features_before: Array  # int64, one element: the number of features in earlier batches
    latest: Array  # uint16: scratch for `_mark_shared_cells`

    @classmethod
    def with_room(cls, features: int) -> SlotCounts:
        entries = reserve(2 << _bits_for(features), np.uint32)
        return cls(entries, np.zeros(1, np.int64), np.zeros(1 << 32 - _BUCKET_SHIFT, np.uint16))


@jit
def _bits_for(features: int) -> int:
    wanted, bits = max(min(_SPARSENESS * features, _CACHED_PAIRS), 4 * features), 6
    while 1 << bits < wanted:
        bits += 1
    return bits


@jit
def _begin(counts: SlotCounts, features: int) -> int:
    """Add a batch's number of ``features`` to the total in ``counts``, and return the old total."""
    if counts.features_before[0] + features >= 1 << 32:
        counts.entries[:] = counts.features_before[0] = 0
    counts.features_before[0] += features
    return counts.features_before[0] - features


@jit
def _claim(counts: SlotCounts, key: int, bits: int, floor: int) -> tuple[int, int]:
    """Find or add ``key`` in ``counts``, and return where its count is stored, and that count.

    ``floor`` stands for zero, as earlier rows' counts never exceed it. A new key gets that count.
    """
    entries, place = counts.entries, key >> (32 - bits & 31)
    while True:
        count, owner = max(int(np.int64(entries[2 * place])), floor), entries[2 * place + 1]
        # One predictable branch tests whether the entry is this key's or is free.
        if (np.int64(owner) ^ key) * (count - floor) == 0:
            entries[2 * place + 1] = key
            return 2 * place, count
        place = (place + 1) & ((1 << bits) - 1)


@jit
def rules_out_repeats(hashes: Array, offsets: Array, slot_mask: int) -> bool:
    """Return True if a quick test proves that no row has two features with the same slot.

    The test is that each row's slots rise, except for the last slot, which is the constant's. Rows
    made from a matrix usually pass. False proves nothing.
    """
    for row in range(len(offsets) - 1):
        slots, is_plain = hashes[offsets[row] : offsets[row + 1]], True
        last = slots[len(slots) - 1] & slot_mask if len(slots) else 0
        for at in range(len(slots) - 1):
            slot, following = np.uint32(slots[at] & slot_mask), np.uint32(slots[at + 1] & slot_mask)
            is_plain &= (slot != np.uint32(last)) & (
                (slot < following) | (following == np.uint32(last))
            )
        if not is_plain:
            return False
    return True


@jit
def count_copies(keys: Array, offsets: Array, counts: SlotCounts, lookup: Lookup) -> None:
    """Set each feature's `Lookup.copies` to how often its slot has occurred so far in its row.

    For example, a row with the slots 7, 9, 7 gets 1, 1, 2. Grids are skipped.
    """
    before, copies = _begin(counts, offsets[len(offsets) - 1]), lookup.copies
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        bits, floor = _bits_for(end - start), before + start
        for at in range(start, start if is_grid(lookup.grids, row, row + 1) else end):
            place, count = _claim(counts, int(np.int64(keys[at])), bits, floor)
            counts.entries[place], copies[at] = count + 1, count + 1 - floor


@jit
def list_repeats(keys: Array, offsets: Array, counts: SlotCounts, lookup: Lookup) -> None:
    """Fill `Lookup.repeats` with the pairs of positions in each row whose features share a slot.

    For example, a row with the slots 7, 9, 7, 7 gives (0, 2) and (2, 3). Grids are skipped.
    ``counts`` is scratch space.
    """
    repeats, ends = lookup.repeats, lookup.repeat_offsets
    before, repeat_count = _begin(counts, offsets[len(offsets) - 1]), 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        bits, floor = _bits_for(end - start), before + start
        for at in range(start, start if is_grid(lookup.grids, row, row + 1) else end):
            place, count = _claim(counts, int(np.int64(keys[at])), bits, floor)
            counts.entries[place] = before + at + 1
            if count > floor:
                repeats[repeat_count].earlier = count - 1 - floor
                repeats[repeat_count].later = at - start
                repeat_count += 1
        ends[row + 1] = repeat_count


#: Learners may read this many entries of `Lookup.rows` past the last feature.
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
SUMMARY = np.dtype(
    [
        ("longest_row", "i8"),
        ("shared_weights", "i8"),  # The most weights that the cells of one grid share.
        ("is_unit", "?"),
        ("has_repeats", "?"),
        ("has_grids", "?"),
    ],
    align=True,
)

_WIDTH = 16
_ROWS: Vector = Lanes(np.uint32, _WIDTH)
_MOST_COPIES = np.iinfo(np.uint16).max


class Lookup(NamedTuple):
    """A `Lookup` holds the row of the weight table for each feature of a batch.

    It also records which features of an example share a weight. The record is in `copies` if all
    the batch's feature values are 1, and otherwise in `repeats`.
    """

    rows: Array  # uint32, each feature's row of the table
    copies: Array  # uint16: how many features so far in its row have this one's slot
    repeats: Array  # REPEAT
    repeat_offsets: Array  # int64, each row's span of `repeats`
    summary: Array  # SUMMARY, one element
    grids: Grids = Grids.with_room(0, 0)
    spans: Any = 0  # By row and `Settings.factored_ids`: the namespace's start and end.


class IndexedBatch(NamedTuple):
    """An `IndexedBatch` holds an expanded batch, its `Lookup`, and where in the data it is from."""

    batch: Batch
    buffers: Batch  # The long-lived arrays that `batch` is the start of.
    lookup: Lookup
    lines_before: int = 0
    groups_before: int | None = None  # Given where the holdout counts groups, and not lines.
    text: Array = np.zeros(0, np.uint8)  # The text that holds the tags.
    source: str | None = None  # The file's name.
    progress: tuple[int, float] = (0, np.inf)  # The bytes read earlier, and the file's size.
    piece: Piece | None = None  # Only while the text is being read.


@jit
def _summarise(batch: Batch, rows: int, summary: np.record) -> None:
    longest, has_other_values = 0, False
    for row in range(rows):
        longest = max(longest, batch.row_offsets[row + 1] - batch.row_offsets[row])
    for at in range(batch.row_offsets[rows]):
        has_other_values |= batch.values[at] != 1
    summary.longest_row, summary.is_unit = longest, not has_other_values and longest <= _MOST_COPIES


@jit
def _longest_in_strips(grids: Grids, rows: int) -> int:
    """Return the most room that any row of a grid, or any whole grid, takes as padded strips."""
    longest = 0
    for row in range(rows):
        strips = 0
        for number in range(grids.offsets[row], grids.offsets[row + 1]):
            column = grids.columns[number]
            strips += strips_in(column.size)
            longest = max(longest, strips, column.strip + strips_in(column.size))
    return STRIP * longest


@jit
def _mark_shared_cells(keys: Array, marks: Array, latest: Array, waiting: Array) -> int:
    """Fill a grid's ``marks`` as `learners.linear.grids` describes, and return the highest.

    Few cells share a weight, so they are found in rounds that seldom branch. Every cell writes its
    number into a bucket of ``latest``. A cell that finds its own number there is settled, and so is
    one that finds a cell with its key. The few others wait for the next round.
    """
    count, highest = len(keys), 0
    for cell in range(count):
        marks[cell], waiting[cell] = 0, cell
    while count:
        for at in range(count):
            latest[keys[waiting[at]] >> _BUCKET_SHIFT] = waiting[at]
        overwritten = 0
        for at in range(count):
            waiting[overwritten] = cell = waiting[at]
            overwritten += latest[keys[cell] >> _BUCKET_SHIFT] != cell
        count = 0
        for at in range(overwritten):
            waiting[count] = cell = waiting[at]
            other = latest[keys[cell] >> _BUCKET_SHIFT]
            if keys[other] == keys[cell]:
                highest += marks[other] == 0
                marks[cell] = marks[other] = marks[other] or highest
            else:
                count += 1
    return highest


@jit
def _mark_grids(batch: Batch, groups: int, lookup: Lookup, latest: Array, scratch: Array) -> None:
    summary = lookup.summary[0]
    for group in range(groups):
        first, end = batch.group_offsets[group], batch.group_offsets[group + 1]
        if is_grid(lookup.grids, first, end):
            start, stop = batch.row_offsets[first], batch.row_offsets[end]
            keys, marks = lookup.rows[start:stop], lookup.copies[start:stop]
            highest = _mark_shared_cells(keys, marks, latest, scratch)
            summary.shared_weights = max(summary.shared_weights, highest)


@jit
def _list_missing(rows: Array, count: int, missing: Array) -> int:
    missing_count = 0
    for start in range(0, count, _WIDTH):
        are_blank = lane_bits(load(rows, start, _ROWS) == BLANK)
        while are_blank:
            missing[missing_count] = at = start + trailing_zeros(are_blank)
            missing_count += at < count
            are_blank &= are_blank - np.uint64(1)
    return missing_count


@kernel
def _prepare(
    batch: Batch,
    index: IndexArrays,
    lookup: Lookup,
    counts: SlotCounts,
    missing: Array,
    progress: Array,
) -> int:
    """Fill ``lookup`` for a batch, and return how many features still lack a table row.

    Two flags in ``progress`` choose the work. ``looks_ahead`` asks for the features that share a
    weight, and a quick search for rows. ``completes`` asks to find or add the rows still missing.
    """
    work = progress[0]
    rows = batch.group_offsets[work.groups]
    hashes = batch.hashes[: batch.row_offsets[rows]]
    if work.looks_ahead:
        _summarise(batch, rows, lookup.summary[0])
        keys, offsets, summary = lookup.rows, batch.row_offsets[: rows + 1], lookup.summary[0]
        summary.has_grids, summary.shared_weights = is_grid(lookup.grids, 0, rows), 0
        if summary.has_grids:
            summary.longest_row = max(summary.longest_row, _longest_in_strips(lookup.grids, rows))
        summary.has_repeats = work.finds_repeats and not rules_out_repeats(
            hashes, offsets, index.slot_mask
        )
        for at in range(len(hashes) if summary.has_repeats or index.bucket_bits else 0):
            keys[at] = key_of(index, hashes[at])
        if summary.has_repeats and summary.is_unit:
            count_copies(keys, offsets, counts, lookup)
        elif summary.has_repeats:
            list_repeats(keys, offsets, counts, lookup)
        if summary.has_repeats and summary.has_grids:
            _mark_grids(batch, work.groups, lookup, counts.latest, missing)
        find_rows(index, hashes, lookup.rows)
        work.missing = _list_missing(lookup.rows, len(hashes), missing)
    needed = min(index.row_count[0] + work.missing * work.adds_rows, index.slot_mask + 2)
    if work.completes and needed < len(index.slots):
        find_or_add(index, hashes, missing[: work.missing], lookup.rows, work.adds_rows)
        return 0
    return work.missing


@kernel
def _count_products(batch: Batch, lookup: Lookup, products: Array, progress: Array) -> None:
    """Raise ``longest_row`` in ``lookup.summary`` to cover the features that factors add to a row.

    ``--lrq`` and ``--lrqfa`` add a feature for each factor of each pair of interacting features.
    """
    summary = lookup.summary[0]
    for row in range(batch.group_offsets[progress[0].groups]):
        size, spans = batch.row_offsets[row + 1] - batch.row_offsets[row], lookup.spans[row]
        for at in range(len(products) if size else 0):
            left, right = spans[products[at][0]], spans[products[at][1]]
            size += np.int64(left[1] - left[0]) * (right[1] - right[0]) * products[at][2]
        summary.longest_row = max(summary.longest_row, size)


class _CountsOfThread(threading.local):
    """This callable gives each thread its own `SlotCounts`, which stay in that thread's cache."""

    room = -1

    def __call__(self, features: int) -> SlotCounts:
        if self.room < features:
            self.room, self._counts = features, SlotCounts.with_room(features)
        return self._counts


class IndexerPool:
    """An `IndexerPool` makes and reuses `Indexer`s, which expand features and find their weights.

    Models with the same features and the same `RowIndex` can share a pool.
    """

    def __init__(
        self, settings: Settings, index: RowIndex, finds_repeats: bool, is_training: bool
    ) -> None:
        self.settings, self.index = settings, index
        self.finds_repeats, self.is_training = finds_repeats, is_training
        #: Predicting leaves the index alone, unless the examples are kept while it grows.
        self.adds_rows = is_training
        #: Whether groups may become grids. Only a model that `takes_grids` can run those.
        self.makes_grids = False
        self.idle: list[Expander] = []  # Indexers are kept between passes, as new memory is slow.
        self.counts = _CountsOfThread()

    def new_indexer(self) -> Indexer:
        return Indexer(self)


class Indexer(Expander):
    """An `Indexer` is an `Expander` that also finds each feature's row of the weight table.

    Any thread can call `expand`, which finds the rows that the index already has. The learner's
    thread then calls `complete` for the rest.
    """

    lookup: Lookup

    def __init__(self, indexers: IndexerPool) -> None:
        self._makes_grids, self._grids = indexers.makes_grids, Grids.with_room(0, 0)
        expand = expand_with_grids if self._makes_grids else expand_groups
        super().__init__(indexers.settings.recipe, expand)
        self._index, self._kernel = indexers.index, Bindings(_prepare, room=4)
        self._counts = indexers.counts
        self._progress = np.zeros(1, _PROGRESS)
        self._progress["finds_repeats"] = indexers.finds_repeats
        self._progress["adds_rows"] = indexers.adds_rows
        self._has_spans = bool(indexers.settings.factorised or indexers.settings.matrix_rank)
        self._room, ids = (0, 0), indexers.settings.factored_ids
        #: Products of factors lengthen rows. Each is two namespaces' places in `ids`, and a rank.
        self._products = np.array(
            [
                (ids.index(left), ids.index(right), rank)
                for namespaces, rank in indexers.settings.factorised
                for left, right in itertools.combinations(namespaces, 2)
                if not indexers.settings.matrix_rank
            ]
        )
        self.plan = self.plan._replace(marked=np.frombuffer(ids.encode("latin-1"), np.uint8))

    def prepare(self, batch: Batch) -> None:
        super().prepare(batch)
        if len(self.plan.spans) < len(self.out.labels) and len(self.plan.marked):
            shape = len(self.out.labels), len(self.plan.marked), 2
            self.plan = self.plan._replace(spans=np.zeros(shape, np.int32))

    def _expand_once(self, batch: Batch) -> int:
        room = len(self.out.hashes), len(self.out.row_offsets)
        if self._makes_grids and room != tuple(map(len, self._grids)):
            self._grids = Grids.with_room(room[0], room[1] - 1)
            self.plan = self.plan._replace(grid_maker=GridMaker.of(self._grids))
        return super()._expand_once(batch)

    def expand(self, batch: Batch, order: Array, span: Array) -> Batch:
        piece = super().expand(batch, order, span)
        self._missing = self.bind(piece.group_count, looks_ahead=True, completes=False)()
        return piece

    def complete(self, piece: Batch) -> IndexedBatch:
        """Find or add the table rows that `expand` missed in ``piece``, the batch it last returned.

        Batches are completed in the data's order, so row numbers do not depend on threads' timing.
        """
        if self._missing:
            self._index.make_room(self._missing * int(self._progress["adds_rows"][0]))
            self.bind(piece.group_count, looks_ahead=False, completes=True)()
        return IndexedBatch(piece, self.out, self.lookup)

    def bind(self, groups: int, looks_ahead: bool, completes: bool) -> Callable[[], int]:
        """Return a function that fills `lookup` for the first groups of the expanded batch, `out`.

        ``groups`` is their number, and `_prepare` explains the two flags. The function returns how
        many features still lack a row of the weight table.
        """
        features, rows = room = len(self.out.hashes), len(self.out.row_offsets)
        if room != self._room or self.lookup.grids is not self._grids:
            self._room = room
            self._missing_features = reserve(features + _WIDTH, np.uint32)
            self.lookup = Lookup(
                reserve(features + SPARE_ROWS, np.uint32),
                reserve(features + _WIDTH, np.uint16),
                reserve(features, REPEAT),
                reserve(rows, np.int64),
                np.zeros(1, SUMMARY),
                self._grids,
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
