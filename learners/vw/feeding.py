"""Gives a session text from memory, as a `Workspace` and the daemon do."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from features.batch import BAD_LINE, Batch
from features.errors import InputError
from features.expansion import IN_ORDER, TooManyFeatures
from features.vw.parser import TextParser
from features.vw.reader import Piece, refuse
from learners.linear.data import grammar_for
from learners.linear.lookup import IndexedBatch, IndexerPool
from learners.linear.one_example import OneExample
from learners.linear.results import ScoredGroups, Status
from learners.vw.session import Session

#: The hashes and values of a line's features, by the id of their namespace.
Namespaces = dict[int, list[tuple[int, float]]]
_FIRST_CAPACITY, _FIRST_ROW_SIZE = 1 << 16, 1 << 10
_OVERSIZED = 1 << 22
_REPORT_DUE = int(Status.REPORT_DUE)


class ExampleViews(NamedTuple):
    """Of the example that has just run. They are quicker to index than arrays."""

    prediction: Any
    target: Any
    loss: Any
    first_class: Any
    tag_starts: Any  # These four are by row.
    tag_ends: Any
    actions: Any
    is_shared: Any
    scores: Any
    group_offsets: Any
    row_offsets: Any  # After expansion.
    examples: Any  # The runner's totals.


class Feeder:
    """The kernels stay bound to its arrays, so that one example costs four plain calls.

    `read` some text; then either `is_ready` and `run`, or give the session its `pieces`.
    """

    def __init__(self, session: Session, learns: bool, skips_bad_lines: bool = False) -> None:
        self.session, self._runner, self._learns = session, session.runner, learns
        model, self._job = self._runner.model, self._runner.job
        finds_repeats = learns and model.rule.needs_running_sums()
        self.indexer = IndexerPool(model.settings, model.index, finds_repeats, learns).new_indexer()
        grammar = grammar_for(model.settings, learns, skips_bad_lines)
        self.parser = TextParser(grammar, _FIRST_CAPACITY)
        # Views, as NumPy's own indexing takes as long as a kernel.
        self._text = self.parser.text.data
        self._size, self.groups, self.faults = (
            self.parser.tally[name].data for name in ("bytes", "groups", "faults")
        )
        self._start, self._end = self._job["start"].data, self._job["end"].data
        self._runner_learns = self._job["learns"].data
        self._writes, self._source = session.needs_text, self.parser.arrays
        self._has_dictionaries = bool(model.settings.recipe.dictionaries)
        self._has_log_loss = session.flags.probabilities
        self._results: object = None
        self._example: OneExample
        self.views: ExampleViews

    @property
    def is_oversized(self) -> bool:
        """Whether unusual text has left this feeder with buffers that are worth giving back."""
        return max(len(self.indexer.out.hashes), self.parser.capacity) > _OVERSIZED

    def read(self, text: bytes) -> None:
        """Parse whole lines."""
        parser, size = self.parser, len(text)
        if size > parser.capacity:
            parser.make_room(2 * size)
        if self._text.obj is not parser.text:
            self._text = parser.text.data
        self._text[:size], self._size[0], parser.has_names = text, size, True
        self._runner_learns[0] = self._learns  # Two feeders may share the runner.
        parser.read()
        if self._has_dictionaries:
            parser.fit_entries()

    def read_hashed(self, heads: bytes, rows: list[Namespaces]) -> None:
        """As `read`, for lines whose features are not in their text."""
        features = [it for row in rows for members in row.values() for it in members]
        self.parser.make_room(2 * (len(features) + sum(map(len, rows))))
        self.read(heads)
        arrays, self.parser.has_names, size, runs = self.parser.arrays, False, 0, []
        for number, row in enumerate(rows, 1):
            for identity, members in row.items():
                runs.append((size := size + len(members), identity))
            arrays.row_offsets[number], arrays.run_offsets[number] = size, len(runs)
        arrays.runs[: len(runs)] = runs
        if features:
            hashes, arrays.values[:size] = zip(*features)
            arrays.hashes[:size] = np.array(hashes, np.uint64)  # Only the low bits matter.

    def is_ready(self) -> bool:
        """Prepare the text, if it is one example that suits what is bound."""
        if self._results is not self._runner.results or self._source is not self.parser.arrays:
            return False
        if self.groups[0] != 1 or self.faults[0]:
            return False
        rows = self._row_counts[1]
        runs = self._run_counts[rows]
        if self.indexer.has_wildcards:
            present = self._source.runs["namespace"][:runs].tobytes()
            if present.translate(None, self._namespaces):
                return False
        return rows <= self._rows and runs <= self._runs and self._example.prepare()

    def run(self) -> InputError | None:
        """The example that `is_ready`. Returns the reason, if it is refused."""
        self._start[0], self._end[0] = 0, 1
        if (status := self._example.run()) > _REPORT_DUE:
            return self._runner.explain(status, self.buffers, 0)
        report = self.session.report
        if report and (status or (self._has_log_loss and not math.isnan(self.views.target[0]))):
            report.add(self.buffers, self.span()._replace(is_report_due=bool(status)))
        return None

    def span(self) -> ScoredGroups:
        """What became of the one example that has just run."""
        return self._runner.last_scored(self.buffers)

    def pieces(
        self, on_bad_line: Callable[[InputError], object] = refuse
    ) -> Iterator[IndexedBatch]:
        """All of the text. A group with too many features becomes a bad line."""
        if not self.groups[0]:
            return
        parser, indexer, self._results = self.parser, self.indexer, None
        parsed, span = parser.arrays.first_groups(self.groups[0]), np.array([0, self.groups[0]])
        indexer.prepare(parsed)
        while span[0] < span[1]:
            first, end = parsed.group_offsets[span[0] : span[0] + 2]
            try:
                batch = indexer.expand(parser.arrays, IN_ORDER, span)._replace(costs=parsed.costs)
            except TooManyFeatures as error:
                on_bad_line(InputError(error.cause, line=parsed.labels["line"][first] + 1))
                parsed.labels["role"][first:end] = BAD_LINE
                continue
            piece = Piece(batch, indexer, parser, parsed, is_urgent=True, first_row=first)
            indexed = indexer.complete(batch)._replace(text=parser.text, piece=piece)
            if parsed.group_count == 1 and not (self._writes or self.is_oversized):
                self._bind(parsed, indexed)
            yield indexed
        self._view()

    def _view(self) -> None:
        parser, indexer = self.parser, self.indexer
        outcome, labels = self._runner.results.outcomes[0, :1], parser.arrays.labels
        arrays = [outcome[it] for it in ("prediction", "target", "loss", "first_class")]
        arrays += [labels[it] for it in ("tag_start", "tag_end", "action", "is_shared")]
        arrays += [
            self._runner.results.scores,
            parser.arrays.group_offsets,
            indexer.out.row_offsets,
        ]
        self.views = ExampleViews(*(it.data for it in (*arrays, self._runner.totals["examples"])))

    def _bind(self, parsed: Batch, indexed: IndexedBatch) -> None:
        """Fit the arrays, and any wildcards, to an example like the one just indexed."""
        source, plan, self.buffers = self.parser.arrays, self.indexer.plan, self.indexer.out
        self._source, self._namespaces = source, parsed.runs["namespace"].tobytes()
        self._rows, self._runs = len(self.buffers.labels), len(plan.next_run)
        self._row_counts, self._run_counts = source.group_offsets.data, source.run_offsets.data
        room = max(_FIRST_ROW_SIZE, 2 * int(indexed.lookup.summary["longest_row"][0]))
        self._example = OneExample(self._runner, self.indexer, source, indexed, room)
        self._results = self._runner.results
        self._view()
