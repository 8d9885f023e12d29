"""This module holds the `Predictor`, which runs a model over one example or over many."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from features.batch import BAD_LINE, Batch
from features.errors import InputError
from features.expansion import IN_ORDER, TooManyFeatures, expand_groups
from features.kernels import Array
from features.vw.reader import refuse
from learners.linear.data import Data, scored_pass
from learners.linear.lookup import IndexedBatch, Indexer
from learners.linear.model import LinearModel
from learners.linear.results import OUTCOME, LastExample, ScoredGroups, Status
from learners.linear.runner import Runner, indexers_for

_FIRST_GROUP = np.array([0, 1])
_FIRST_ROW_SIZE = 1 << 10
#: Buffers with room for more features than this are worth giving back.
OVERSIZED = 1 << 22
_REPORT_DUE = int(Status.REPORT_DUE)


class Predictions(NamedTuple):
    """`Predictions` are a model's answers for some examples, as arrays."""

    outcomes: Array  # An OUTCOME for each group. A group's prediction counts only its candidates.
    scores: Array  # The scores by row and class. A shared row has none.
    offsets: Array  # Each group's span of the rows.


def label_views(batch: Batch) -> tuple[Any, Any]:
    """Return views of a batch's targets and importances, which are faster to set than arrays."""
    return batch.labels["target"].data, batch.labels["importance"].data


class Predictor:
    """A `Predictor` runs a model over examples, and also learns from them if it ``learns``.

    It serves one thread. Many examples go through `predict`, or through `indexed` and the runner.
    For one example, setting up the kernels would take far longer than running them. So `indexed`
    binds the kernels to the arrays of a single example. When the caller puts another example into
    the same arrays, `prepare_one` and `run_one` cost three plain calls.
    """

    def __init__(self, runner: Runner, learns: bool = False) -> None:
        self.runner, self._model, self._learns = runner, runner.model, learns
        self._indexers = indexers_for(runner.model, learns)
        self._indexer: Indexer | None = None
        # These are views, as NumPy's own indexing takes as long as a kernel.
        self._start, self._end, self._runner_learns = (
            runner.job[name].data for name in ("start", "end", "learns")
        )
        self._source: Batch | None = None  # The kernels are bound to this batch, if to any.
        #: This has the answer for a single example, once it has run.
        self.last: LastExample

    @classmethod
    def of(cls, model: LinearModel, threads: int | None = None) -> Predictor:
        """Return a predictor that never learns, with a runner of its own."""
        return cls(Runner(model, learns=False, threads=threads))

    @property
    def indexer(self) -> Indexer:
        # With `cached_property`, Python would look up every attribute of the predictor more slowly.
        self._indexer = self._indexer or self._indexers.new_indexer()
        return self._indexer

    @property
    def expanded(self) -> Batch:
        """Return the arrays that hold the latest examples, with their n-grams and interactions."""
        return self.indexer.out

    @property
    def is_oversized(self) -> bool:
        return len(self.indexer.out.hashes) > OVERSIZED

    def predict(self, data: Data) -> Predictions:
        """Return the predictions for all of some data."""
        task = self._model.task
        # NumPy copies plain bytes several times as fast as it copies records.
        outcomes, scores = [np.zeros(0, np.uint8)], [np.zeros(0, np.float32)]
        sizes = [np.zeros(1, int)]
        for batch, scored in scored_pass(data, self.runner):
            outcomes.append(scored.outcomes.view(np.uint8).copy())
            if not task.is_grouped:
                scores.append(scored.scores.copy())
                continue
            offsets = batch.group_offsets[scored.start : scored.end + 1]
            is_shared = batch.labels_of(scored.start, scored.end)["is_shared"]
            starts_shared = is_shared[offsets[:-1] - offsets[0]]
            outcomes[-1].view(OUTCOME)["prediction"] -= starts_shared
            scores.append(scored.scores[~is_shared])
            sizes.append(np.diff(offsets) - starts_shared)
        by_class = np.concatenate(scores, dtype=np.float64).reshape(-1, task.score_count())
        offsets = (
            np.cumsum(np.concatenate(sizes)) if task.is_grouped else np.arange(len(by_class) + 1)
        )
        return Predictions(np.concatenate(outcomes).view(OUTCOME), by_class, offsets)

    def predict_one(self, source: Batch) -> Predictions:
        """Return the prediction for the one row in ``source``.

        The next call overwrites the result's ``outcomes`` array.
        """
        self.answer_one(source)
        outcome, scores = self._first_row
        return Predictions(outcome, scores.astype(np.float64), _FIRST_GROUP)

    def answer_one(self, source: Batch) -> LastExample:
        """Run the one row in ``source``, and return views of the results."""
        if not self.prepare_one(source):
            for indexed, _ in self.indexed(source, 1):
                for _ in self.runner.run_checked(indexed):
                    pass
        elif (status := self.run_one()) > _REPORT_DUE:
            raise self.refusal(status)
        return self.last

    def indexed(
        self,
        source: Batch,
        group_count: int,
        on_bad_line: Callable[[InputError], object] = refuse,
        binds: bool = True,
    ) -> Iterator[tuple[IndexedBatch, int]]:
        """Expand and index the first ``group_count`` groups of ``source``, a batch at a time.

        Yield each `IndexedBatch` with the index of its first row in ``source``. A group with too
        many features goes to ``on_bad_line``. If ``binds`` is true and there is a single group,
        also bind the kernels, so that `prepare_one` can take later examples of a similar size.
        """
        indexer, self._source, self._runner_learns[0] = self.indexer, None, self._learns
        groups, remaining = source.first_groups(group_count), np.array([0, group_count])
        indexer.prepare(groups)
        while remaining[0] < remaining[1]:
            first, end = groups.group_offsets[remaining[0] : remaining[0] + 2]
            try:
                batch = indexer.expand(source, IN_ORDER, remaining)._replace(costs=groups.costs)
            except TooManyFeatures as error:
                on_bad_line(InputError(error.cause, line=groups.labels["line"][first] + 1))
                groups.labels["role"][first:end] = BAD_LINE
                continue
            indexed = indexer.complete(batch)
            if binds and group_count == 1 and not self.is_oversized:
                self._bind(source, groups, indexed)
            yield indexed, first
        self._view_results(source)

    def _bind(self, source: Batch, example: Batch, indexed: IndexedBatch) -> None:
        """Bind the kernels to ``source``, with room for examples like the one just indexed."""
        model, indexer, summary = self._model, self.indexer, indexed.lookup.summary
        self._most_rows, self._most_runs = len(indexer.out.labels), len(indexer.plan.next_run)
        self._most_features = max(_FIRST_ROW_SIZE, 2 * int(summary["longest_row"][0]))
        self._expand = expand_groups.bind(source, IN_ORDER, _FIRST_GROUP, indexer.plan, indexer.out)
        self._look_up = indexer.bind(1, looks_ahead=True, completes=True)
        self._run = self.runner.bind(indexed, self._most_rows, self._most_features)
        self._source, self._results = source, self.runner.results
        self._table = model.table
        self._index = model.index.arrays
        self._ready_rows = model.row_count
        self._has_wildcards = indexer.has_wildcards
        self._namespaces = example.runs["namespace"].tobytes()  # Wildcards stand for these.
        self._needs_unit_values = self._learns and not model.has_scales
        self._group_offsets, self._run_offsets = source.group_offsets.data, source.run_offsets.data
        self._longest_row, self._is_unit = summary["longest_row"].data, summary["is_unit"].data
        self._index_rows = self._index.row_count.data
        self._view_results(source)

    def _view_results(self, source: Batch) -> None:
        results = self.runner.results
        outcome = results.outcomes[0, :1]
        self._first_row = outcome, results.scores[None, : self._model.task.score_count()]
        arrays = [outcome[name] for name in ("prediction", "target", "loss", "first_class")]
        arrays += [source.labels[name] for name in ("tag_start", "tag_end", "action", "is_shared")]
        arrays += [results.scores, source.group_offsets, self.indexer.out.row_offsets]
        self.last = LastExample(
            *(array.data for array in (*arrays, self.runner.totals["examples"]))
        )

    def prepare_one(self, source: Batch) -> bool:
        """Expand and index the first group of ``source`` for `run_one`, with the bound kernels.

        Return False if the bound kernels cannot take the group, as when it is too large. The caller
        then uses `indexed`.
        """
        model = self._model
        if source is not self._source or self._results is not self.runner.results:
            return False
        rows = self._group_offsets[1]
        runs = self._run_offsets[rows] if self._run_offsets else 0
        if (
            rows > self._most_rows
            or runs > self._most_runs
            or self._index is not model.index.arrays
        ):
            return False
        if self._has_wildcards and source.runs["namespace"][:runs].tobytes().translate(
            None, self._namespaces
        ):
            return False
        if self._expand() != 1 or self._look_up() or self._longest_row[0] > self._most_features:
            return False
        if self._needs_unit_values and not self._is_unit[0]:
            return False
        if self._index_rows[0] > self._ready_rows:
            model.make_room()
            self._ready_rows = model.row_count
        return self._table is model.table

    def run_one(self) -> int:
        """Run the example that `prepare_one` has accepted, and return the kernel's `Status`."""
        # Two predictors may share the runner, so each says again whether to learn.
        self._start[0], self._end[0], self._runner_learns[0] = 0, 1, self._learns
        return self._run()

    @property
    def run_again(self) -> Callable[[], int]:
        """Return a faster `run_one`, which is valid until another predictor uses the runner."""
        return self._run

    def refusal(self, status: int) -> InputError:
        """Return the error that explains a failing `Status` from `run_one`."""
        error = self.runner.explain(status, self.expanded, 0)
        assert error
        return error

    def last_scored(self) -> ScoredGroups:
        """Return the results of `run_one` in the same form as a batch's results."""
        return self.runner.last_scored(self.expanded)
