"""Examples to pass over, in memory or in a file. Both can be cut into shards for workers."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expander import IN_ORDER, Expander, expand_ahead
from features.files import Source
from features.kernels import Array
from features.threads import available_cores
from features.vw.reader import Piece
from features.vw.shards import ByteRange, cut_points, lines_before
from learners.linear.passes import run_piece, text_reader
from learners.linear.runner import Runner, Span
from learners.linear.settings import Settings


class InMemory(NamedTuple):
    batch: Batch  # Not yet expanded.
    seed: int | None = None  # Each pass is shuffled, unless this is None.
    holdout_period: int = 0
    expanders: list[Expander] | None = None  # Kept from pass to pass, as new memory is slow.

    def shards(self, count: int, _settings: Settings) -> list[InMemory]:
        cuts = np.linspace(0, self.batch.group_count, count + 1).astype(int)
        return [
            self._replace(batch=self.batch.part(*ends), expanders=None) for ends in pairwise(cuts)
        ]

    def order(self, pass_index: int) -> Array:
        order = IN_ORDER
        if self.seed is not None:
            order = np.random.default_rng([self.seed, pass_index]).permutation(
                self.batch.group_count
            )
        if self.holdout_period:  # The same examples in every pass, and after the others.
            order = order if len(order) else np.arange(self.batch.group_count)
            order = order[np.argsort((order + 1) % self.holdout_period == 0, kind="stable")]
        return order

    def _pieces(self, settings: Settings, pass_index: int) -> Iterator[tuple[Batch, Batch]]:
        threads, idle = min(1, available_cores() - 1), self.expanders
        order = self.order(pass_index)
        return expand_ahead(
            settings.recipe, self.batch, order, threads, [] if idle is None else idle
        )

    def batches(
        self, settings: Settings, _is_training: bool, pass_index: int = 0
    ) -> Iterator[Batch]:
        return (batch for batch, _ in self._pieces(settings, pass_index))

    def run(self, runner: Runner, pass_index: int = 0) -> Iterator[tuple[Batch, Span]]:
        count, done = self.batch.group_count, 0
        runner.job["holdout_period"] = 0
        runner.job["holdout_after"] = self.holdout_period and count - count // self.holdout_period
        for batch, buffers in self._pieces(runner.model.settings, pass_index):
            runner.job["numbered_before"], done = done, done + batch.group_count
            if self.holdout_period:
                batch.labels["line"] = np.arange(batch.row_count)
            for span in runner.spans(buffers, 0, batch.group_count):
                if span.refusal:
                    raise span.refusal
                yield batch, span


class InFile(NamedTuple):
    """VW text, read in order: all of a file, or the bytes ``start:end`` of its text."""

    source: Source
    start: int = 0
    end: int | None = None
    threads: int | None = None

    def shards(self, count: int, settings: Settings) -> list[InFile]:
        cuts = cut_points(self.source.name, count, is_grouped=settings.task == "ldf")
        return [InFile(self.source, start, end, threads=1) for start, end in pairwise(cuts)]

    @contextlib.contextmanager
    def pieces(self, settings: Settings, is_training: bool) -> Iterator[Iterator[Piece]]:
        """Within the block, errors get their line in the whole file."""
        with self.source.open() as whole:
            file: Any = whole
            if self.end is not None:
                file = io.BufferedReader(ByteRange(whole, self.start, self.end))
            reader = text_reader(settings, is_training, self.threads)
            try:
                with contextlib.closing(reader.pieces(file, self.source.name)) as pieces:
                    yield pieces
            except InputError as error:
                line = error.line and error.line + lines_before(self.source.name, self.start)
                raise InputError(error.cause, error.source, line) from None

    def batches(
        self, settings: Settings, is_training: bool, _pass_index: int = 0
    ) -> Iterator[Batch]:
        with self.pieces(settings, is_training) as pieces:
            yield from (piece.batch for piece in pieces)

    def run(self, runner: Runner, _pass_index: int = 0) -> Iterator[tuple[Batch, Span]]:
        with self.pieces(runner.model.settings, bool(runner.job["learns"][0])) as pieces:
            for piece in pieces:
                yield from (
                    (piece.batch, span) for span in run_piece(runner, piece, self.source.name)
                )


Data = InMemory | InFile


def run_through(data: Data, runner: Runner, pass_index: int = 0) -> None:
    for _ in data.run(runner, pass_index):
        pass
