"""This module applies a recipe to batches, which gives the flat rows that a learner sees.

The kernel `expand_groups` merges namespaces, drops the ignored ones, and adds n-grams, the
constant, shared features and interactions, in VW's order. It also sorts a namespace's features for
``--sort_features`` and ``--feature_limit``. Expansion can multiply a batch's size, so an `Expander`
gives its result in pieces: batches of bounded size, each with some of the groups.

A bandit whose events are single lines has no features of its actions. As in VW, it gets a *copy* of
the line for each action, with other hashes. Each of its regressors has its own copies too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from features.batch import EXAMPLE, SPARE_FEATURES, Batch
from features.errors import InputError
from features.hashing import CONSTANT_HASH, extend_ngram, interact
from features.kernels import Array, Bindings, Kernel, jit, kernel
from features.kernels.lanes import Lanes, load, prefetch, store
from features.memory import reserve
from features.recipe import (
    CANDIDATE_ID,
    CONSTANT_ID,
    DEFAULT_NAMESPACE,
    MAX_ORDER,
    SHARED_ID,
    WILDCARD,
    Recipe,
    per_namespace,
)
from features.spans import offsets_of
from features.threads import map_ahead

# Shellsort needs no scratch. These are Ciura's gaps, and then each is 2.25 times the last.
_GAPS = np.array([1, 4, 10, 23, 57, 132, 301, 701, *(int(701 * 2.25**n) for n in range(1, 16))])


@jit
def sort_distinct(batch: Batch, start: int, end: int, mask: int) -> int:
    """Sort the features ``start:end`` by ``hash & mask``, merge repeats, and return the new end.

    Features that are equal in ``hash & mask`` become one, which has the least of their values.
    """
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
    """A `Plan` holds a `Recipe` as arrays that `expand_groups` can read, and its scratch space."""

    namespaces: Array  # NAMESPACE, one for each of the 256 ids
    terms: Array  # The ids of all interactions, end to end.
    term_offsets: Array
    has_constant: bool
    permutations: bool
    drops_linear: bool
    sorts: bool
    sort_mask: int  # The bits of a hash that sorting goes by.
    actions: int  # With 0, rows are not copied.
    regressors: int
    kept_bits: int  # The bits of a hash that its copies share.
    regressor_bits: int
    listed: Array  # Scratch: the current row's ids, in order of appearance.
    next_run: Array  # Scratch: for each run, the row's next one with the same id.
    levels: Array  # Scratch: LEVEL
    marked: Array = np.zeros(0, np.uint8)  # The ids whose place in each row the caller wants.
    spans: Array = np.zeros((0, 0, 2), np.int32)  # Filled by row and marked id: start and end.
    grid_maker: Any = ()  # Only for `grids.expand_with_grids`.


# Each `_add` function takes the number of features in `out`, and returns the new number. Past
# `room_in` it only counts, so that the caller learns how much is needed before anything is made.
@jit
def room_in(out: Batch) -> int:
    return len(out.hashes) - SPARE_FEATURES


@jit
def _add_products(
    source: Batch,
    start: int,
    end: int,
    hash_: int | np.uint32,
    value: np.float32,
    out: Batch,
    size: int,
) -> int:
    """Append to ``out`` the product of one feature with each feature ``start:end`` of ``source``.

    The one feature has ``hash_`` and ``value``; with hash 0 and value 1, the others are just
    copied. ``size`` is the number of features in ``out``. Return the new number.
    """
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
def _add_short_products(level: np.record, end: int, last: np.record, out: Batch, size: int) -> int:
    """Do `_add_products` for all of a level's features, if the ``last`` ones fit in a vector."""
    hashes, values, count = out.hashes, out.values, last.end - last.start
    last_hashes, last_values = load(hashes, last.start, _HASHES), load(values, last.start, _VALUES)
    prefix, factor = level.hash, level.value
    for at in range(level.position, end):
        store(hashes, size, last_hashes ^ interact(interact(prefix, hashes[at]), 0))
        store(values, size, last_values * (factor * values[at]))
        size += count
    return size


@jit
def _add_ngrams(start: int, namespace: np.record, gaps: Array, out: Batch, size: int) -> int:
    count = size - start
    for gap_count in range(1, min(namespace.ngram, count)):
        for gap in range(gap_count):
            gaps[gap].position = 0
        skipped, most_skipped = 0, min(namespace.skips, count - gap_count - 1)
        while True:
            made = count - gap_count - skipped
            if size + made > room_in(out):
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
def add_interaction(plan: Plan, terms: Array, out: Batch, size: int) -> int:
    count = _count_products(plan, terms)
    if count == 0 or size + count > room_in(out):
        return size + count
    depth, first = 0, plan.levels[0]
    first.position, first.hash, first.value = plan.namespaces[terms[0]].start, 0, 1
    while depth >= 0:
        level, following = plan.levels[depth], plan.namespaces[terms[depth + 1]]
        end = plan.namespaces[terms[depth]].end
        is_triangle = terms[depth] == terms[depth + 1] and not plan.permutations
        descends, is_short = False, following.end - following.start <= _WIDTH
        if depth + 2 == len(terms) and is_short and not is_triangle:
            size, end = _add_short_products(level, end, following, out, size), 0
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
def list_namespace(plan: Plan, identity: int, listed: int) -> int:
    namespace = plan.namespaces[identity]
    if namespace.is_listed:
        return listed
    namespace.is_listed = True
    namespace.first_run[OWN] = namespace.first_run[SHARED] = NO_RUN
    plan.listed[listed] = identity
    return listed + 1


@jit
def chain_runs(batch: Batch, row: int, side: int, plan: Plan, listed: int) -> int:
    """Find where each namespace's features are in a row, and return the new ``listed``.

    A namespace may come in several stretches, as ``a`` does in ``|a x |b y |a z``; these are linked
    through ``plan.next_run``. New namespace ids are added to ``plan.listed``, whose length is
    ``listed``. ``side`` is `SHARED` if the row supplies another row's shared features, or else
    `OWN`.
    """
    has_runs = len(batch.run_offsets) > 0
    first, end = (
        (batch.run_offsets[row], batch.run_offsets[row + 1]) if has_runs else (row, row + 1)
    )
    for run in range(first, end):
        written = batch.runs[run].namespace if has_runs else _DEFAULT_ID
        identity = plan.namespaces[written].merged_into[side]
        if identity != DROPPED:
            listed = list_namespace(plan, identity, listed)
            namespace = plan.namespaces[identity]
            if namespace.first_run[side] == NO_RUN:
                namespace.first_run[side] = run
            else:
                plan.next_run[namespace.last_run[side]] = run
            namespace.last_run[side], plan.next_run[run] = run, NO_RUN
    return listed


@jit
def add_namespace(batch: Batch, identity: int, plan: Plan, out: Batch, size: int) -> int:
    namespace = plan.namespaces[identity]
    namespace.start = size
    for side in range(OWN, SHARED + 1):
        run, side_start = namespace.first_run[side], size
        while run != NO_RUN:
            if len(batch.run_offsets):
                start, end = batch.runs[run - 1].end if run else 0, batch.runs[run].end
            else:
                start, end = batch.row_offsets[run], batch.row_offsets[run + 1]
            if size + end - start > room_in(out):
                return size + end - start
            size = _add_products(batch, start, end, 0, np.float32(1), out, size)
            run = plan.next_run[run]
        if namespace.ngram > 1:
            size = _add_ngrams(side_start, namespace, plan.levels, out, size)
        if (plan.sorts or size - side_start > namespace.limit) and size <= room_in(out):
            size = sort_distinct(out, side_start, size, plan.sort_mask)
            size = min(size, side_start + namespace.limit)
    if identity == CONSTANT_ID and plan.has_constant:
        if size < room_in(out):
            out.hashes[size], out.values[size] = CONSTANT_HASH, 1
        size += 1
    namespace.end = size
    return size


@jit
def _drop_linear(plan: Plan, listed: int, out: Batch, size: int) -> int:
    """Remove the ``--ignore_linear`` namespaces from ``out``, and return its new feature count.

    ``plan.listed[:listed]`` holds the ids of the namespaces in the row that is being expanded.
    """
    for position in range(listed - 1, -1, -1):
        namespace = plan.namespaces[plan.listed[position]]
        if not namespace.is_linear:
            count = namespace.end - namespace.start
            size -= count
            for at in range(namespace.start, size):
                out.hashes[at], out.values[at] = out.hashes[at + count], out.values[at + count]
    return size


@jit
def forget_namespaces(plan: Plan, first: int, end: int) -> None:
    """Mark the namespaces ``plan.listed[first:end]`` as absent, ready for the next row."""
    for position in range(first, end):
        namespace = plan.namespaces[plan.listed[position]]
        namespace.is_listed, namespace.start, namespace.end = False, 0, 0


@jit
def _move_to_action(hashes: Array, action: int, plan: Plan) -> None:
    """Change hashes into those of one action's copy, whose number goes into their low bits."""
    for at in range(len(hashes)):
        hashes[at] = (hashes[at] << plan.regressor_bits & plan.kept_bits) + action * plan.regressors


@jit
def _add_row(
    batch: Batch, row: int, shared_row: int, copy: int, plan: Plan, out: Batch, out_row: int
) -> int:
    start = size = out.row_offsets[out_row]
    listed = chain_runs(batch, row, OWN, plan, 0)
    if plan.has_constant:
        listed = list_namespace(plan, CONSTANT_ID, listed)
    if shared_row >= 0:
        listed = chain_runs(batch, shared_row, SHARED, plan, listed)
    for position in range(listed):
        if size <= room_in(out):
            size = add_namespace(batch, plan.listed[position], plan, out, size)
    if plan.actions and size <= room_in(out):
        _move_to_action(out.hashes[start:size], copy // plan.regressors, plan)
    for interaction in range(len(plan.term_offsets) - 1):
        if size <= room_in(out):
            terms = plan.terms[plan.term_offsets[interaction] : plan.term_offsets[interaction + 1]]
            size = add_interaction(plan, terms, out, size)
    if plan.drops_linear and size <= room_in(out):
        size = _drop_linear(plan, listed, out, size)
    for at in range(start, size if plan.regressors > 1 and size <= room_in(out) else start):
        out.hashes[at] += copy % plan.regressors
    for at in range(len(plan.marked)):
        namespace, span = plan.namespaces[plan.marked[at]], plan.spans[out_row][at]
        span[0], span[1] = namespace.start, namespace.end
    forget_namespaces(plan, 0, listed)
    return size


@jit
def _prefetch_group(batch: Batch, group: int) -> None:
    """Prefetch a group's features, since the processor cannot predict a shuffled order."""
    start = batch.row_offsets[batch.group_offsets[group]]
    end = min(batch.row_offsets[batch.group_offsets[group + 1]], start + _MOST_PREFETCHED)
    for feature in range(start, end, _FEATURES_IN_A_CACHE_LINE):
        prefetch(batch.hashes, feature)
        prefetch(batch.values, feature)
    prefetch(batch.labels, batch.group_offsets[group])


def expansion_kernel(add_whole_group: Callable[..., int] | None = None) -> Kernel[..., int]:
    """Return the kernel that expands groups. It offers each to ``add_whole_group`` first.

    That `jit` function appends a group in a form of its own, or returns -1 to decline it.
    """

    @kernel
    def expand_groups(batch: Batch, order: Array, span: Array, plan: Plan, out: Batch) -> int:
        """Expand the groups ``order[span[0]:span[1]]`` into ``out``, as many as fit.

        An empty ``order`` means the batch's own order. A row of shared features is kept, but is
        left empty. Return the number of groups expanded. If even the first does not fit, return
        ``-n``, where that group needs room for at least ``n`` features.
        """
        size, rows, copies = 0, 0, max(plan.actions, 1) * plan.regressors
        for done in range(span[1] - span[0]):
            group = order[span[0] + done] if len(order) else span[0] + done
            if span[0] + done + _GROUPS_AHEAD < len(order):
                _prefetch_group(batch, order[span[0] + done + _GROUPS_AHEAD])
            first, end = batch.group_offsets[group], batch.group_offsets[group + 1]
            if rows + (end - first) * copies > len(out.labels):
                return done
            shared_row, whole = first if first < end and batch.labels[first].is_shared else -1, -1
            if add_whole_group is not None:
                whole = add_whole_group(batch, first, end, plan, out, rows, size)
            for row in range(first, end):
                for copy in range(copies):
                    if whole >= 0:
                        size = whole if row == end - 1 else size
                    elif row != shared_row and batch.labels[row].role == EXAMPLE:
                        size = _add_row(batch, row, shared_row, copy, plan, out, rows)
                    if size > room_in(out):
                        return done if done else -size
                    out.labels[rows] = batch.labels[row]
                    rows += 1
                    out.row_offsets[rows] = size
            out.group_offsets[done + 1] = rows
        return span[1] - span[0]

    return expand_groups


expand_groups = expansion_kernel()

#: The most features in one example or group, after n-grams and interactions.
MAX_FEATURES = 50_000_000
PIECE_FEATURES = 1 << 18
_FIRST_PIECE = 1 << 16  # Features before expansion, until it is known how much they grow.
IN_ORDER = np.empty(0, np.int64)


class TooManyFeatures(InputError):
    """This error says that an example has too many features. ``row`` is its first row."""

    row = 0


class Expander:
    """An `Expander` applies a `Recipe` to batches, which adds n-grams, interactions and so on.

    The result comes in pieces, which are batches of bounded size. Each overwrites the last.
    """

    def __init__(self, recipe: Recipe, expand: Kernel[..., int] = expand_groups) -> None:
        self.recipe = recipe
        self.has_wildcards = any(WILDCARD in pattern for pattern in recipe.interactions)
        terms, term_offsets = _term_arrays(recipe, ())
        actions, regressors = recipe.copies or (0, 1)
        self.plan = Plan(
            namespace_table(recipe).copy(),
            terms,
            term_offsets,
            recipe.constant,
            recipe.permutations,
            bool(recipe.ignore_linear),
            recipe.sorts,
            (1 << recipe.sort_bits) - 1,
            actions,
            regressors,
            kept_bits=-1 << recipe.rows_per_line.bit_length(),
            regressor_bits=(regressors - 1).bit_length(),
            listed=np.zeros(256, np.int64),
            next_run=np.zeros(0, np.int64),
            levels=np.zeros(MAX_ORDER, LEVEL),
        )
        self.out = Batch.with_room(PIECE_FEATURES, 0)
        self._bindings, self._span = Bindings(expand), np.zeros(2, np.int64)
        self._given = self._order = IN_ORDER

    def prepare(self, batch: Batch) -> None:
        """Get ready to expand a batch: fill in wildcard interactions, and grow the buffers."""
        if self.has_wildcards:
            # VW's wildcards mean "seen so far". Any set with the row's own gives the same features.
            present = namespaces_in(batch)
            terms, term_offsets = _term_arrays(self.recipe, present)
            self.plan = self.plan._replace(terms=terms, term_offsets=term_offsets)
        runs = max(len(batch.runs), batch.row_count)
        if len(self.plan.next_run) < runs:
            self.plan = self.plan._replace(next_run=reserve(2 * runs, np.int64))
        copies = self.recipe.rows_per_line
        rows = max(batch.row_count, copies, min(batch.row_count * copies, PIECE_FEATURES))
        if len(self.out.labels) < rows:
            self.out = Batch.with_room(len(self.out.hashes) - SPARE_FEATURES, 2 * rows)

    def pieces(self, batch: Batch, order: Array = IN_ORDER) -> Iterator[Batch]:
        """Yield a batch expanded, in bounded pieces. ``order`` may list the groups to take."""
        self.prepare(batch)
        span = np.array([0, len(order) or batch.group_count])
        while span[0] < span[1]:
            yield self.expand(batch, order, span)

    def expand(self, batch: Batch, order: Array, span: Array) -> Batch:
        """Expand as many of the groups ``order[span[0]:span[1]]`` as fit, and return them.

        ``span[0]`` is advanced past those groups. Call `prepare` on the batch first.
        """
        self._span[:] = span
        if order is not self._given:  # A copy, which stays bound to the kernel from pass to pass.
            self._order = self._order if len(order) == len(self._order) else np.empty_like(order)
            self._given, self._order[:] = order, order
        while (done := self._expand_once(batch)) < 0:
            if -done > MAX_FEATURES:
                error = TooManyFeatures(
                    f"the example has more than {MAX_FEATURES:,} features after n-grams and"
                    " interactions, which is the limit"
                )
                error.row = batch.group_offsets[order[span[0]] if len(order) else span[0]]
                raise error
            self.out = Batch.with_room(min(-4 * done, MAX_FEATURES), len(self.out.labels))
        span[0] += done
        if self.out.costs is not batch.costs and len(batch.costs):  # Avoid binding anew.
            self.out = self.out._replace(costs=batch.costs)
        return self.out.first_groups(done)._replace(costs=batch.costs)

    def _expand_once(self, batch: Batch) -> int:
        return self._bindings.bind(batch, self._order, self._span, self.plan, self.out)()


def expand_ahead(
    make: Callable[[], Expander], batch: Batch, order: Array, threads: int, idle: list[Expander]
) -> Iterator[tuple[Batch, Expander]]:
    """Expand a batch as `Expander.pieces` does, while ``threads`` threads work ahead.

    Yield each expanded piece with the `Expander` that made it. Expanders are taken from the list
    ``idle``, or else made by ``make``, and are put in ``idle`` afterwards for reuse.
    """
    groups_at_once = max(1, _FIRST_PIECE * batch.group_count // max(len(batch.hashes), 1))

    def spans() -> Iterator[Array]:
        start, count = 0, len(order) or batch.group_count
        while start < count:
            end = min(count, start + groups_at_once)
            yield np.array([start, end])
            start = end

    def begin(span: Array) -> tuple[Expander, Array, Batch]:
        try:
            expander = idle.pop()
        except IndexError:
            expander = make()
            expander.prepare(batch)
        return expander, span, expander.expand(batch, order, span)

    for expander in idle:
        expander.prepare(batch)
    threads = threads if batch.group_count > groups_at_once else 0
    for expander, span, piece in map_ahead(begin, spans(), threads, helps=True):
        groups_at_once = max(1, PIECE_FEATURES // 2 * piece.group_count // (len(piece.hashes) + 1))
        yield piece, expander
        while span[0] < span[1]:
            yield expander.expand(batch, order, span), expander
        idle.append(expander)


def namespaces_in(batch: Batch) -> tuple[int, ...]:
    """Return the namespace ids that a batch uses."""
    if len(batch.run_offsets) == 0:
        return (ord(" "),)
    return tuple(np.flatnonzero(np.bincount(batch.runs["namespace"])).tolist())


@functools.lru_cache(maxsize=64)
def _term_arrays(recipe: Recipe, present: tuple[int, ...]) -> tuple[Array, Array]:
    interactions = recipe.expanded_interactions(present)
    terms = np.frombuffer("".join(interactions).encode("latin-1"), np.uint8)
    return terms, offsets_of([*map(len, interactions)])


@functools.lru_cache(maxsize=64)
def namespace_table(recipe: Recipe) -> Array:
    """Return a table of the recipe's settings, such as n-gram length, for all 256 namespace ids."""
    table = np.zeros(256, NAMESPACE)
    ids = np.arange(256)
    table["merged_into"] = (CANDIDATE_ID, SHARED_ID) if recipe.cross_shared else ids[:, None]
    kept = np.full(256, not recipe.keep)
    kept[list(recipe.keep.encode("latin-1"))] = True
    if not recipe.keep:  # VW lets --keep override --ignore.
        kept[list(recipe.ignore.encode("latin-1"))] = False
    table["merged_into"][~kept] = DROPPED
    table["ngram"] = per_namespace("--ngram", recipe.ngrams)
    table["skips"] = per_namespace("--skips", recipe.skips)
    table["ngram"][CONSTANT_ID] = 0
    table["limit"] = recipe.feature_limits()
    table["is_linear"] = True
    table["is_linear"][list(recipe.ignore_linear.encode("latin-1"))] = False
    return table
