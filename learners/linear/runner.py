"""Runs a model over prepared examples, to learn or to predict."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from features.batch import Batch, tag_of
from features.errors import InputError
from features.expansion import MAX_FEATURES
from features.kernels import Bindings
from features.memory import reserve
from features.recipe import WHOLE_NAME_IDS
from features.threads import available_cores, run_together
from features.vw.reader import refuse
from learners.linear.assembly import base_of, is_parallel, score_count
from learners.linear.loop import loop_kernel
from learners.linear.model import LinearModel
from learners.linear.preparing import Preparation, Prepared
from learners.linear.results import JOB, OUTCOME, TOTALS, Results, Span, Status
from learners.linear.rules.rule import Rule
from learners.linear.state import Learner
from learners.linear.storage import DIVERGED

_SCORES_AT_ONCE = 1 << 18
_SAMPLE_SIZE = 1 << 14
_LABELS_COUNTED = 100  # Of a regression, where small whole labels may well be classes.
_WORTH_SHARING = 1 << 16  # Features times blocks.
_BINDINGS_KEPT = 4096  # One for each piece that is kept between passes.


class SaveLine(InputError):
    """The data asks for the model to be saved here."""


class Diverged(InputError):
    """The numbers overflowed. Unlike a bad line, this cannot be skipped."""


class BadLine(InputError):
    """A line that is being skipped, and that the reader reports."""


class Runner:
    """Keeps the totals of a run, and the arrays that results come back in.

    Up to ``threads`` threads share out the classes. One that never ``learns`` can have a lighter
    kernel, unless it ``shares_kernel`` with one that does.
    """

    def __init__(
        self,
        model: LinearModel,
        learns: bool = True,
        threads: int | None = None,
        shares_kernel: bool = False,
    ) -> None:
        rule = model.rule if learns or shares_kernel else Rule(model.settings)
        self._kernel = loop_kernel(type(model.task), base_of(model.task, type(rule)))  # type: ignore[arg-type]
        is_serial = (learns and rule.couples_classes()) or not is_parallel(model.task)
        self.threads, self._is_training = 1 if is_serial else threads or available_cores(), learns
        self.score_count = score_count(model.task) * len(model.variants)
        self.job = np.zeros(1, JOB)
        self.job[["runs", "finishes", "learns", "report_at"]] = True, True, learns, np.inf
        variants, counted = len(model.variants), max(model.settings.classes, _LABELS_COUNTED)
        self.results = Results(
            outcomes=np.zeros((variants, 0), OUTCOME),
            scores=np.zeros(0, np.float32),
            totals=np.zeros((variants, 2), TOTALS),
            negatives_seen=np.zeros(2, bool),
            label_counts=np.zeros((2, 2 + counted), np.int64),
            sample=reserve(_SAMPLE_SIZE, OUTCOME),
            sampled_from=np.zeros(1, np.int64),
            trace=np.zeros((0, 3), np.float32),
        )
        self.totals = self.results.totals[0]
        #: Called with each variant's span, as metrics need.
        self.observers: list[Callable[[Batch, Span], None]] = []
        self.use(model)

    def use(self, model: LinearModel) -> None:
        """Go on with another model of the same settings."""
        self.model, self._table, self._longest_row = model, model.table[:0], 0
        self._overflowed = np.zeros(1, np.uint64)
        # Whatever is bound keeps its buffers alive.
        self._learner: Learner | None = None
        self._bindings, self._shares = Bindings(self._kernel), list[_Share]()

    def forget(self) -> None:
        """Start another run, with the kernels still bound."""
        results = self.results
        for array in (
            results.totals,
            results.negatives_seen,
            results.label_counts,
            results.sampled_from,
        ):
            array.view(np.uint8).fill(0)

    @functools.cached_property
    def preparation(self) -> Preparation:
        model, learns = self.model, bool(self.job["learns"][0])
        return Preparation(
            model.settings, model.index, learns and model.rule.needs_running_sums(), learns
        )

    def has_overflowed(self, variant: int) -> bool:
        """Which, in a sweep, is no error."""
        return bool(int(self._overflowed[0]) >> variant & 1)

    def note_labels(self) -> None:
        """Let the model remember what the training data called the negative class."""
        if self.results.negatives_seen[0]:
            self.model.negative_label = 0

    def give_up(self) -> None:
        self._overflowed[0] = 1

    def bind(self, prepared: Prepared, rows: int, longest_row: int) -> Callable[[], int]:
        """The kernel on these buffers, with room for the scores of ``rows`` rows."""
        model, results, groups = self.model, self.results, prepared.buffers.group_count
        if self.job["learns"][0] and not prepared.lookup.summary["is_unit"][0]:
            model.add_scales()
        if longest_row > MAX_FEATURES:
            raise InputError(f"an example's factors make over {MAX_FEATURES:,} features, the limit")
        model.make_room()
        if results.outcomes.shape[1] < groups:
            outcomes = reserve(len(model.variants) * 2 * groups, OUTCOME).reshape(-1, 2 * groups)
            results = results._replace(outcomes=outcomes)
        if len(results.scores) < rows * self.score_count:
            results = results._replace(scores=reserve(2 * rows * self.score_count, np.float32))
        if self._table is not model.table or self._longest_row < longest_row:
            self._table, self._longest_row = model.table, max(self._longest_row, 2 * longest_row)
            learner = model.task_learner(self._longest_row, self._is_training)
            self._learner = learner._replace(overflowed=self._overflowed)
            self._bindings, self._shares = Bindings(self._kernel, _BINDINGS_KEPT), []
        if results is not self.results:
            self.results, self._shares = results, []
        arguments = prepared.buffers, prepared.lookup, self._learner, self.job, results
        return self._bindings.bind(*arguments)

    def spans(self, prepared: Prepared, start: int = 0, end: int | None = None) -> Iterator[Span]:
        """Run the groups ``start:end``. A refused one is skipped if the caller goes on."""
        batch, model, job = prepared.batch, self.model, self.job[0]
        end = batch.group_count if end is None else end
        counts_groups = job["counts_groups"] = prepared.groups_before is not None
        job["counted_before"] = prepared.groups_before if counts_groups else prepared.lines_before
        if prepared.piece and model.settings.recipe.whole_names and job["learns"]:
            seen = prepared.piece.parsed.runs["namespace"].tolist()
            model.namespaces_seen |= {*seen} - {*WHOLE_NAME_IDS}
        most = batch.row_count
        if not model.task.is_grouped:
            most = min(most, max(1, _SCORES_AT_ONCE // self.score_count))
        run = self.bind(prepared, most, prepared.lookup.summary["longest_row"][0])
        while start < end:
            job["start"], job["end"] = start, min(end, start + most)
            status = self._run_shared(prepared, run) if self._is_worth_sharing(batch) else run()
            stop = int(job["stop"])
            for variant, observe in enumerate(self.observers if stop > start else ()):
                observe(batch, self._span(batch, variant))
            refusal = self.explain(status, batch, stop)
            yield self._span(batch, 0, refusal, status == Status.REPORT_DUE)
            start = stop + (refusal is not None)

    def last_span(self, batch: Batch) -> Span:
        """The groups that the kernel has just run."""
        return self._span(batch, 0)

    def _span(
        self, batch: Batch, variant: int, refusal: InputError | None = None, is_due: bool = False
    ) -> Span:
        start, stop = int(self.job["start"][0]), int(self.job["stop"][0])
        count = (batch.group_offsets[stop] - batch.group_offsets[start]) * self.score_count
        scores = self.results.scores[variant : count : len(self.model.variants)]
        span = Span(
            start, stop, self.results.outcomes[variant, start:stop], scores, refusal, is_due
        )
        if self.model.task.has_one_score and self.model.settings.reductions:
            by_row = scores.reshape(-1, self.score_count)
            span = span._replace(scores=by_row[:, 0], details=by_row[:, 1:])
        return span

    def checked_spans(
        self,
        prepared: Prepared,
        on_bad_line: Callable[[InputError], object] = refuse,
        save: Callable[[str], None] | None = None,
        start: int = 0,
        end: int | None = None,
    ) -> Iterator[Span]:
        """As `spans`, with each refusal given its place. ``save`` gets each save line's tag."""
        for span in self.spans(prepared, start, end):
            yield span
            refusal = span.refusal
            if not refusal or isinstance(refusal, BadLine):
                continue
            label = prepared.batch.labels[prepared.batch.group_offsets[span.end]]
            if save and isinstance(refusal, SaveLine):
                try:
                    save(tag_of(label, prepared.text))
                    continue
                except InputError as error:
                    refusal = SaveLine(str(error))
            line = int(prepared.lines_before + label["line"] + 1) if prepared.source else None
            handle = refuse if isinstance(refusal, (Diverged, SaveLine)) else on_bad_line
            handle(type(refusal)(refusal.cause, prepared.source, line))

    def explain(self, status: int, batch: Batch, group: int) -> InputError | None:
        """The error that a status stands for, if any."""
        if status <= Status.REPORT_DUE:
            return None
        if status == Status.DIVERGED:
            return Diverged(DIVERGED if self.job["learns"][0] else "the score overflows 32 bits")
        if status == Status.BAD_LINE:
            return BadLine("the line is malformed")
        if status == Status.SAVE_LINE:
            return SaveLine("a save line needs a single run of the command, or a Workspace")
        first_class = int(self.model.state_of("first_class"))
        return InputError(self.model.task.label_fault(batch, group, first_class))

    def _is_worth_sharing(self, batch: Batch) -> bool:
        blocks, job = len(self._table), self.job[0]
        if min(self.threads, blocks) == 1:
            return False
        groups = min(job["end"] - job["start"], job["report_at"] - self.totals["weight"][0])
        return groups * blocks * batch.row_offsets[-1] > _WORTH_SHARING * batch.group_count

    def _run_shared(self, prepared: Prepared, run_whole: Callable[[], int]) -> int:
        """Each thread takes some blocks. The state depends on the labels alone, so theirs agree."""
        if not self._shares:
            blocks = len(self._table)
            cuts = np.linspace(0, blocks, min(self.threads, blocks) + 1).astype(int).tolist()
            self._shares = [_Share(self, *ends) for ends in itertools.pairwise(cuts)]
        statuses = run_together([share.bind(prepared, self) for share in self._shares])
        first, stop = self._shares[0], min(share.job["stop"][0] for share in self._shares)
        self.model.state[:], done = first.learner.state, slice(self.job["start"][0], stop)
        self.results.outcomes[0, done] = first.results.outcomes[0, done]
        self.job["stop"], self.job["runs"] = stop, False
        run_whole()
        self.job["runs"] = True
        return Status.DIVERGED if Status.DIVERGED in statuses else statuses[0]


class _Share:
    """One thread's blocks, with its own copy of all else that the kernel writes to but scores."""

    def __init__(self, runner: Runner, first_block: int, end_block: int) -> None:
        learner = runner.model.task_learner(runner._longest_row, runner._is_training)
        outcomes = runner.results.outcomes
        self.learner = learner._replace(
            first_block=first_block, end_block=end_block, state=learner.state.copy()
        )
        self.results = runner.results._replace(outcomes=np.zeros_like(outcomes))
        self.job, self._bindings = runner.job.copy(), Bindings(runner._kernel, _BINDINGS_KEPT)

    def bind(self, prepared: Prepared, runner: Runner) -> Callable[[], int]:
        self.job[:], self.learner.state[:] = runner.job, runner.model.state
        self.job["finishes"] = False
        arguments = prepared.buffers, prepared.lookup, self.learner, self.job, self.results
        return self._bindings.bind(*arguments)
