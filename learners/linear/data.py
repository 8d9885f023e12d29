"""This module holds the sources of examples: `InMemory`, `InFile` and `InParts`.

A learner can pass over each source many times, and each can be cut into shards for workers.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import IN_ORDER, Expander, expand_ahead
from features.files import Source
from features.kernels import Array
from features.threads import available_cores, default_threads, map_ahead
from features.vw.parser import RequestParser, make_grammar
from features.vw.reader import ByteRange, Piece, Reader, cut_points, lines_before, refuse
from features.vw.syntax import Grammar, Syntax
from learners.epochs import Log, silent
from learners.linear.lookup import IndexedBatch, IndexerPool
from learners.linear.results import ScoredGroups
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of

#: With this many examples, a new order for each pass gains nothing. One order can be cached.
_SHUFFLED_ONCE = 5000


class Passable(Protocol):
    """A `Passable` is any data that a learner can make passes over."""

    def indexed(self, indexers: IndexerPool, pass_index: int = 0) -> Iterator[IndexedBatch]:
        """Yield the batches of one pass. Each is valid only until the next is asked for."""


def grammar_for(
    settings: Settings,
    is_training: bool,
    skips_bad_lines: bool = False,
    syntax: Syntax = Syntax.TEXT,
) -> Grammar:
    kind, names = task_of(settings).label_kind, settings.class_names
    return make_grammar(settings.recipe, kind, names, is_training, skips_bad_lines, syntax)


def request_parser(
    settings: Settings,
    is_training: bool,
    skips_bad_lines: bool = False,
    syntax: Syntax = Syntax.TEXT,
) -> RequestParser:
    """Return a parser for a few examples at a time."""
    grammar = grammar_for(settings, is_training, skips_bad_lines, syntax)
    if not syntax:
        return RequestParser(grammar, bool(settings.recipe.dictionaries))
    from features.vw.json_examples import JsonParser

    return JsonParser(grammar, answers_requests=True)


class InMemory(NamedTuple):
    """`InMemory` is a source of examples that are all in one `Batch`.

    Examples are held out by their original index, so the same ones are held out after a shuffle.
    The method `numbered` stores that index in the ``line`` field of each example's first label.
    """

    batch: Batch  # Not yet expanded.
    seed: int | None = None  # The examples are shuffled, unless the seed is None.
    holdout_period: int = 0
    expanders: list[Expander] | None = None  # `batches` keeps these from pass to pass.
    chosen: Array = IN_ORDER  # The groups that every pass takes, in order. The default is all.

    @property
    def is_same_each_pass(self) -> bool:
        return self.seed is None or self.batch.group_count >= _SHUFFLED_ONCE

    def numbered(self) -> InMemory:
        self.batch.labels["line"][self.batch.group_offsets[:-1]] = np.arange(self.batch.group_count)
        return self

    def shards(self, count: int, _settings: Settings) -> list[InMemory]:
        cuts = np.linspace(0, self.batch.group_count, count + 1).astype(int)
        return [
            self._replace(batch=self.batch.part(*ends), expanders=None) for ends in pairwise(cuts)
        ]

    def order(self, pass_index: int) -> Array:
        """Return the groups' indices in the order in which this pass visits them.

        An empty array stands for all the groups in their stored order.
        """
        order, count = self.chosen, self.batch.group_count
        if self.seed is not None:
            shuffling = 0 if self.is_same_each_pass else pass_index
            order = np.random.default_rng([self.seed, shuffling]).permutation(count)
        if self.holdout_period:  # The held-out groups come last.
            order = order if len(order) else np.arange(count)
            numbers = self.batch.labels["line"][self.batch.group_offsets[order]] + 1
            order = order[np.argsort(numbers % self.holdout_period == 0, kind="stable")]
        return order

    def _expanded(
        self, make_expander: Callable[[], Expander], idle: list[Expander], pass_index: int
    ) -> Iterator[tuple[Batch, Any]]:
        threads = min(1, available_cores() - 1)
        return expand_ahead(make_expander, self.batch, self.order(pass_index), threads, idle)

    def batches(
        self, settings: Settings, _is_training: bool, pass_index: int = 0
    ) -> Iterator[Batch]:
        idle = [] if self.expanders is None else self.expanders
        return (
            batch
            for batch, _ in self._expanded(lambda: Expander(settings.recipe), idle, pass_index)
        )

    def indexed(self, indexers: IndexerPool, pass_index: int = 0) -> Iterator[IndexedBatch]:
        for batch, indexer in self._expanded(indexers.new_indexer, indexers.idle, pass_index):
            yield indexer.complete(batch)


class InFile(NamedTuple):
    """`InFile` data is VW text or JSON, read in order: a whole file, or its bytes ``start:end``."""

    source: Source
    start: int = 0
    end: int | None = None
    threads: int | None = None
    on_bad_line: Callable[[InputError], object] = refuse  # Any other handler skips bad lines.
    source_by_pass: tuple[Source, ...] = ()  # Given if the passes read different lines.
    syntax: Syntax = Syntax.TEXT

    @property
    def is_same_each_pass(self) -> bool:
        return len({*self.source_by_pass}) <= 1

    def shards(self, count: int, settings: Settings) -> list[InFile]:
        cuts = cut_points(self.source.name, count, task_of(settings).is_grouped and not self.syntax)
        return [
            InFile(self.source, start, end, threads=1, syntax=self.syntax)
            for start, end in pairwise(cuts)
        ]

    def pieces(
        self,
        settings: Settings,
        is_training: bool,
        make_expander: Callable[[], Expander] | None = None,
    ) -> Iterator[Piece]:
        grammar = grammar_for(settings, is_training, self.on_bad_line is not refuse, self.syntax)
        reader = Reader(settings.recipe, grammar, self.threads, self.on_bad_line, make_expander)
        with self.source.open() as whole:
            file: Any = whole
            if self.end is not None:
                file = io.BufferedReader(ByteRange(whole, self.start, self.end))
            yield from reader.pieces(file, self.source.name)

    @contextlib.contextmanager
    def numbering_lines(self) -> Iterator[None]:
        """Make errors in a ``with`` block count lines from the file's start, not the shard's."""
        try:
            yield
        except InputError as error:
            line = error.line and error.line + lines_before(self.source.name, self.start)
            raise type(error)(error.cause, error.source, line) from None

    def batches(
        self, settings: Settings, is_training: bool, _pass_index: int = 0
    ) -> Iterator[Batch]:
        with self.numbering_lines():
            yield from (piece.batch for piece in self.pieces(settings, is_training))

    def indexed(self, indexers: IndexerPool, pass_index: int = 0) -> Iterator[IndexedBatch]:
        is_grouped = task_of(indexers.settings).is_grouped
        data = (
            self._replace(source=self.source_by_pass[pass_index]) if self.source_by_pass else self
        )
        for piece in data.pieces(indexers.settings, indexers.is_training, indexers.new_indexer):
            indexer: Any = piece.expander
            yield indexer.complete(piece.batch)._replace(
                lines_before=piece.lines_before,
                groups_before=piece.groups_before if is_grouped else None,
                text=piece.parser.text[: piece.parser.size],
                source=self.source.name,
                progress=piece.progress,
                piece=piece,
            )


class InParts(NamedTuple):
    """`InParts` data is made on demand: ``convert`` turns each item of ``read()`` into a batch."""

    read: Callable[[], Iterable[Any]]
    convert: Callable[[Any], Batch]
    share: tuple[int, int] = (0, 1)  # The first item to take, and the step.
    log: Log = silent

    @property
    def is_same_each_pass(self) -> bool:
        return True

    def shards(self, count: int, _settings: Settings) -> list[InParts]:
        return [self._replace(share=(first, count), log=silent) for first in range(count)]

    def _parts(self) -> Iterator[InMemory]:
        items = islice(self.read(), self.share[0], None, self.share[1])
        batches = map_ahead(self.convert, items, default_threads() - 1, helps=True)
        return (InMemory(batch).numbered() for batch in batches)

    def batches(
        self, settings: Settings, is_training: bool, _pass_index: int = 0
    ) -> Iterator[Batch]:
        return (batch for part in self._parts() for batch in part.batches(settings, is_training))

    def indexed(self, indexers: IndexerPool, pass_index: int = 0) -> Iterator[IndexedBatch]:
        before, indexer = 0, indexers.new_indexer()
        for part in self._parts():
            for piece in indexer.pieces(part.batch):
                yield indexer.complete(piece)._replace(lines_before=before)
            millions, before = before // 10**6, before + part.batch.group_count
            if before // 10**6 > millions:
                self.log(f"{before:,} examples")


Data = InMemory | InFile | InParts


def scored_pass(
    data: Data, runner: Runner, pass_index: int = 0
) -> Iterator[tuple[Batch, ScoredGroups]]:
    """Run one model over one pass of the data, and yield each batch with its results."""
    with data.numbering_lines() if isinstance(data, InFile) else contextlib.nullcontext():
        for indexed in data.indexed(runner.indexers, pass_index):
            yield from ((indexed.batch, scored) for scored in runner.run_checked(indexed))


def run_through(data: Data, runner: Runner, pass_index: int = 0) -> None:
    for _ in scored_pass(data, runner, pass_index):
        pass
