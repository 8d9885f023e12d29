"""Applies a recipe to batches, a bounded piece at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from features.batch import SPARE_FEATURES, Batch
from features.errors import InputError
from features.expansion import DROPPED, LEVEL, NAMESPACE, Plan, expand_groups
from features.kernels import Array, Bindings
from features.memory import reserve
from features.recipe import (
    CANDIDATE_ID,
    CONSTANT_ID,
    MAX_ORDER,
    SHARED_ID,
    WILDCARD,
    Recipe,
    per_namespace,
)
from features.spans import offsets_of
from features.threads import map_ahead

#: The most features in one example or group, after n-grams and interactions.
MAX_FEATURES = 50_000_000
PIECE_FEATURES = 1 << 18
_FIRST_PIECE = 1 << 16  # Features before expansion, until it is known how much they grow.
IN_ORDER = np.empty(0, np.int64)


class TooManyFeatures(InputError):
    """A group is past the limit; ``row`` is its first row in the batch."""

    row = 0


class Expander:
    """Owns the arrays that it fills: a piece is valid until the next one is asked for."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.has_wildcards = any(WILDCARD in pattern for pattern in recipe.interactions)
        terms, term_offsets = _term_arrays(recipe, ())
        self.plan = Plan(
            namespace_table(recipe).copy(),
            terms,
            term_offsets,
            recipe.constant,
            recipe.permutations,
            bool(recipe.ignore_linear),
            recipe.sorts,
            (1 << recipe.sort_bits) - 1,
            listed=np.zeros(256, np.int64),
            next_run=np.zeros(0, np.int64),
            levels=np.zeros(MAX_ORDER, LEVEL),
        )
        self.out = Batch.with_room(PIECE_FEATURES, 0)
        self._bindings, self._span = Bindings(expand_groups), np.zeros(2, np.int64)
        self._given = self._order = IN_ORDER

    def prepare(self, batch: Batch) -> None:
        """Fit the plan and the arrays to a batch."""
        if self.has_wildcards:
            # VW's wildcards mean "seen so far". Any set with the row's own gives the same features.
            present = namespaces_in(batch)
            terms, term_offsets = _term_arrays(self.recipe, present)
            self.plan = self.plan._replace(terms=terms, term_offsets=term_offsets)
        runs = max(len(batch.runs), batch.row_count)
        if len(self.plan.next_run) < runs:
            self.plan = self.plan._replace(next_run=reserve(2 * runs, np.int64))
        if len(self.out.labels) < batch.row_count:
            self.out = Batch.with_room(len(self.out.hashes) - SPARE_FEATURES, 2 * batch.row_count)

    def pieces(self, batch: Batch, order: Array = IN_ORDER) -> Iterator[Batch]:
        """The expanded groups of a batch, in its own order or in the given one."""
        self.prepare(batch)
        span = np.array([0, len(order) or batch.group_count])
        while span[0] < span[1]:
            yield self.expand(batch, order, span)

    def expand(self, batch: Batch, order: Array, span: Array) -> Batch:
        """One piece from the start of ``span``, which moves past it. Call `prepare` first."""
        self._span[:] = span
        if order is not self._given:  # A copy, which stays bound to the kernel from pass to pass.
            self._order = self._order if len(order) == len(self._order) else np.empty_like(order)
            self._given, self._order[:] = order, order
        while (
            done := self._bindings.bind(batch, self._order, self._span, self.plan, self.out)()
        ) < 0:
            if -done > MAX_FEATURES:
                error = TooManyFeatures(
                    f"the example has more than {MAX_FEATURES:,} features after n-grams and"
                    " interactions, which is the limit"
                )
                error.row = batch.group_offsets[order[span[0]] if len(order) else span[0]]
                raise error
            self.out = Batch.with_room(min(-4 * done, MAX_FEATURES), len(self.out.labels))
        span[0] += done
        if self.out.costs is not batch.costs and len(batch.costs):  # Else all stays bound.
            self.out = self.out._replace(costs=batch.costs)
        return self.out.first_groups(done)._replace(costs=batch.costs)


def expand_ahead(
    make: Callable[[], Expander], batch: Batch, order: Array, threads: int, idle: list[Expander]
) -> Iterator[tuple[Batch, Expander]]:
    """As `Expander.pieces`, with threads working ahead; each piece comes with its expander.

    ``idle`` keeps those between passes.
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
    """The ids that a batch uses."""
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
