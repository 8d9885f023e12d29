"""The kernel that turns rows of namespaces into the flat rows that a learner sees.

It merges namespaces, drops the ignored ones, and adds n-grams, the constant, shared features
and interactions, in VW's order. `features.expander` drives it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import EXAMPLE, SPARE_FEATURES, Batch
from features.hashing import CONSTANT_HASH, extend_ngram, interact
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, load, prefetch, store
from features.recipe import CONSTANT_ID, DEFAULT_NAMESPACE
from features.sorting import sort_distinct

OWN, SHARED = 0, 1
DROPPED = NO_RUN = -1

#: What the recipe says about one namespace id, and where the current row has it.
NAMESPACE = np.dtype(
    [
        ("merged_into", "i2", 2),  # By OWN or SHARED: the id that it counts as, or DROPPED.
        ("ngram", "i2"),
        ("skips", "i2"),
        ("limit", "i4"),  # On its features, with their n-grams.
        ("is_linear", "?"),
        ("is_listed", "?"),
        ("first_run", "i8", 2),
        ("last_run", "i8", 2),
        ("start", "i8"),
        ("end", "i8"),
    ],
    align=True,
)
#: One term of the interaction, or one gap of the n-gram, that is being enumerated.
LEVEL = np.dtype([("position", "i8"), ("hash", "u4"), ("value", "f4")], align=True)

_WIDTH = 8
_HASHES, _VALUES = Lanes(np.uint32, _WIDTH), Lanes(np.float32, _WIDTH)
_DEFAULT_ID = ord(DEFAULT_NAMESPACE)
_FAR_TOO_MANY = 1e15
_GROUPS_AHEAD, _MOST_PREFETCHED, _FEATURES_IN_A_CACHE_LINE = 3, 512, 16


class Plan(NamedTuple):
    namespaces: Array  # NAMESPACE, one for each of the 256 ids
    terms: Array  # The ids of all interactions, end to end.
    term_offsets: Array
    has_constant: bool
    permutations: bool
    drops_linear: bool
    sorts: bool
    sort_mask: int  # The bits of a hash that sorting goes by.
    listed: Array  # Scratch: the current row's ids, in order of appearance.
    next_run: Array  # Scratch: for each run, the row's next one with the same id.
    levels: Array  # Scratch: LEVEL
    marked: Array = np.zeros(0, np.uint8)  # The ids whose place in each row the caller wants.
    spans: Array = np.zeros((0, 0, 2), np.int32)  # Filled by row and marked id: start and end.


# Each `_add` function takes the number of features in `out`, and returns the new number. Past
# `_room` it only counts, so that the caller learns how much is needed before anything is made.
@jit
def _room(out: Batch) -> int:
    return len(out.hashes) - SPARE_FEATURES


@jit
def _add_products(
    source: Batch, start: int, end: int, hash_: Any, value: Any, out: Batch, size: int
) -> int:
    """Add ``source``'s features, each times one feature. Times hash 0 and value 1 is a copy."""
    mixed = interact(hash_, 0)
    if end + _WIDTH <= len(source.hashes):
        # Whole vectors: what they write past the end is overwritten next.
        for at in range(0, end - start, _WIDTH):
            store(out.hashes, size + at, load(source.hashes, start + at, _HASHES) ^ mixed)
            store(out.values, size + at, load(source.values, start + at, _VALUES) * value)
    else:
        for at in range(end - start):
            out.hashes[size + at] = source.hashes[start + at] ^ mixed
            out.values[size + at] = source.values[start + at] * value
    return size + end - start


@jit
def _add_ngrams(start: int, namespace: Any, gaps: Array, out: Batch, size: int) -> int:
    count = size - start
    for gap_count in range(1, min(namespace.ngram, count)):
        for gap in range(gap_count):
            gaps[gap].position = 0
        skipped, most_skipped = 0, min(namespace.skips, count - gap_count - 1)
        while True:
            made = count - gap_count - skipped
            if size + made > _room(out):
                return size + made
            grams, offset = out.hashes[size : size + made], start
            for at in range(made):
                grams[at] = out.hashes[start + at]
                out.values[size + at] = 1
            for gap in range(gap_count):
                offset += 1 + gaps[gap].position
                for at in range(made):
                    grams[at] = extend_ngram(grams[at], out.hashes[offset + at])
            size += made
            # The next tuple of gaps, in lexicographic order.
            gap = gap_count - 1
            while gap >= 0 and skipped == most_skipped:
                skipped -= gaps[gap].position
                gaps[gap].position = 0
                gap -= 1
            if gap < 0:
                break
            gaps[gap].position += 1
            skipped += 1
    return size


@jit
def _count_products(plan: Plan, terms: Array) -> int:
    count, repeats = 1.0, 0
    for term in range(len(terms)):
        namespace = plan.namespaces[terms[term]]
        is_repeat = term > 0 and terms[term] == terms[term - 1] and not plan.permutations
        repeats = repeats + 1 if is_repeat else 0
        count *= namespace.end - namespace.start + repeats
        if repeats:
            count /= repeats + 1
    return int(min(count, _FAR_TOO_MANY))


@jit
def _add_interaction(plan: Plan, terms: Array, out: Batch, size: int) -> int:
    count = _count_products(plan, terms)
    if count == 0 or size + count > _room(out):
        return size + count
    depth, first = 0, plan.levels[0]
    first.position, first.hash, first.value = plan.namespaces[terms[0]].start, 0, 1
    while depth >= 0:
        level, following = plan.levels[depth], plan.namespaces[terms[depth + 1]]
        end = plan.namespaces[terms[depth]].end
        is_triangle = terms[depth] == terms[depth + 1] and not plan.permutations
        descends = False
        for at in range(level.position, end):
            hash_, value = interact(level.hash, out.hashes[at]), level.value * out.values[at]
            start = at if is_triangle else following.start
            if depth + 2 < len(terms):
                level.position, deeper, descends = at + 1, plan.levels[depth + 1], True
                deeper.position, deeper.hash, deeper.value = start, hash_, value
                break
            size = _add_products(out, start, following.end, hash_, value, out, size)
        depth += 1 if descends else -1
    return size


@jit
def _list(plan: Plan, identity: int, listed: int) -> int:
    namespace = plan.namespaces[identity]
    if namespace.is_listed:
        return listed
    namespace.is_listed = True
    namespace.first_run[OWN] = namespace.first_run[SHARED] = NO_RUN
    plan.listed[listed] = identity
    return listed + 1


@jit
def _chain_runs(batch: Batch, row: int, side: int, plan: Plan, listed: int) -> int:
    """List a row's namespaces, each with its chain of runs. A row without runs is its own."""
    has_runs = len(batch.run_offsets) > 0
    first, end = (
        (batch.run_offsets[row], batch.run_offsets[row + 1]) if has_runs else (row, row + 1)
    )
    for run in range(first, end):
        written = batch.runs[run].namespace if has_runs else _DEFAULT_ID
        identity = plan.namespaces[written].merged_into[side]
        if identity != DROPPED:
            listed = _list(plan, identity, listed)
            namespace = plan.namespaces[identity]
            if namespace.first_run[side] == NO_RUN:
                namespace.first_run[side] = run
            else:
                plan.next_run[namespace.last_run[side]] = run
            namespace.last_run[side], plan.next_run[run] = run, NO_RUN
    return listed


@jit
def _add_namespace(batch: Batch, identity: int, plan: Plan, out: Batch, size: int) -> int:
    namespace = plan.namespaces[identity]
    namespace.start = size
    for side in range(OWN, SHARED + 1):
        run, side_start = namespace.first_run[side], size
        while run != NO_RUN:
            if len(batch.run_offsets):
                start, end = batch.runs[run - 1].end if run else 0, batch.runs[run].end
            else:
                start, end = batch.row_offsets[run], batch.row_offsets[run + 1]
            if size + end - start > _room(out):
                return size + end - start
            size = _add_products(batch, start, end, 0, np.float32(1), out, size)
            run = plan.next_run[run]
        if namespace.ngram > 1:
            size = _add_ngrams(side_start, namespace, plan.levels, out, size)
        if (plan.sorts or size - side_start > namespace.limit) and size <= _room(out):
            size = sort_distinct(out, side_start, size, plan.sort_mask)
            size = min(size, side_start + namespace.limit)
    if identity == CONSTANT_ID and plan.has_constant:
        if size < _room(out):
            out.hashes[size], out.values[size] = CONSTANT_HASH, 1
        size += 1
    namespace.end = size
    return size


@jit
def _drop_linear(plan: Plan, listed: int, out: Batch, size: int) -> int:
    """Remove the features that were only there to take part in interactions."""
    for position in range(listed - 1, -1, -1):
        namespace = plan.namespaces[plan.listed[position]]
        if not namespace.is_linear:
            count = namespace.end - namespace.start
            size -= count
            for at in range(namespace.start, size):
                out.hashes[at], out.values[at] = out.hashes[at + count], out.values[at + count]
    return size


@jit
def _add_row(
    batch: Batch, row: int, shared_row: int, plan: Plan, out: Batch, out_row: int, size: int
) -> int:
    listed = _chain_runs(batch, row, OWN, plan, 0)
    if plan.has_constant:
        listed = _list(plan, CONSTANT_ID, listed)
    if shared_row >= 0:
        listed = _chain_runs(batch, shared_row, SHARED, plan, listed)
    for position in range(listed):
        if size <= _room(out):
            size = _add_namespace(batch, plan.listed[position], plan, out, size)
    for interaction in range(len(plan.term_offsets) - 1):
        if size <= _room(out):
            terms = plan.terms[plan.term_offsets[interaction] : plan.term_offsets[interaction + 1]]
            size = _add_interaction(plan, terms, out, size)
    if plan.drops_linear and size <= _room(out):
        size = _drop_linear(plan, listed, out, size)
    for at in range(len(plan.marked)):
        namespace, span = plan.namespaces[plan.marked[at]], plan.spans[out_row][at]
        span[0], span[1] = namespace.start, namespace.end
    for position in range(listed):
        namespace = plan.namespaces[plan.listed[position]]
        namespace.is_listed, namespace.start, namespace.end = False, 0, 0
    return size


@jit
def _prefetch_group(batch: Batch, group: int) -> None:
    """In a shuffled order, the processor cannot guess which features come next."""
    start = batch.row_offsets[batch.group_offsets[group]]
    end = min(batch.row_offsets[batch.group_offsets[group + 1]], start + _MOST_PREFETCHED)
    for feature in range(start, end, _FEATURES_IN_A_CACHE_LINE):
        prefetch(batch.hashes, feature)
        prefetch(batch.values, feature)
    prefetch(batch.labels, batch.group_offsets[group])


@kernel
def expand_groups(batch: Batch, order: Array, span: Array, plan: Plan, out: Batch) -> int:
    """Expand the groups ``order[span[0]:span[1]]`` into ``out``, as many as fit.

    An empty ``order`` means the batch's own. A shared row stays, without features. Returns the
    number of groups done or, if the first does not fit, minus a number of features that it needs.
    """
    size = rows = 0
    for done in range(span[1] - span[0]):
        group = order[span[0] + done] if len(order) else span[0] + done
        if span[0] + done + _GROUPS_AHEAD < len(order):
            _prefetch_group(batch, order[span[0] + done + _GROUPS_AHEAD])
        first, end = batch.group_offsets[group], batch.group_offsets[group + 1]
        if rows + end - first > len(out.labels):
            return done
        shared_row = first if first < end and batch.labels[first].is_shared else -1
        for row in range(first, end):
            if row != shared_row and batch.labels[row].role == EXAMPLE:
                size = _add_row(batch, row, shared_row, plan, out, rows, size)
                if size > _room(out):
                    return done if done else -size
            out.labels[rows] = batch.labels[row]
            rows += 1
            out.row_offsets[rows] = size
        out.group_offsets[done + 1] = rows
    return span[1] - span[0]
