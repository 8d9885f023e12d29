"""This module runs a model over indexed examples, to learn or to predict.

A *group* is one example or, under ``--csoaa_ldf``, one set of candidate lines. The kernel takes a
batch's groups in order. It decides which are held out, runs the task on each group, and keeps the
totals. A `Runner` binds that kernel to its arrays and calls it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from features.batch import BAD_LINE, EXAMPLE, Batch, tag_of
from features.errors import InputError
from features.expansion import MAX_FEATURES
from features.hashing import uniform
from features.kernels import Array, Bindings, Kernel, jit, kernel
from features.memory import reserve
from features.recipe import WHOLE_NAME_IDS
from features.threads import available_cores, run_together
from features.vw.reader import refuse
from learners.linear.base import BaseLearner
from learners.linear.lookup import IndexedBatch, IndexerPool, Lookup
from learners.linear.model import LinearModel, base_of, is_parallel, score_count
from learners.linear.results import (
    HELD_OUT,
    IN_USE,
    JOB,
    OUTCOME,
    TOTALS,
    Results,
    ScoredGroups,
    Status,
)
from learners.linear.rules.rule import Rule, rule_of
from learners.linear.settings import Settings
from learners.linear.state import Learner
from learners.linear.storage import DIVERGED
from learners.linear.tasks.task import Task, task_of
from learners.linear.trace import new_trace


@jit
def _account_of(outcome: np.record) -> int:
    return HELD_OUT if outcome.is_held_out and not np.isnan(outcome.target) else IN_USE


@jit
def _add_to_totals(totals: np.record, outcome: np.record, features: int) -> None:
    totals.examples += 1
    totals.features += features
    totals.weight += outcome.weight
    if np.isnan(outcome.target):
        return
    totals.labeled_weight += outcome.weight
    totals.label_sum += np.float64(outcome.weight) * outcome.target
    totals.loss += outcome.loss
    seen = totals.distinct_labels
    is_first, is_second = outcome.target == totals.labels[0], outcome.target == totals.labels[1]
    if seen < 3 and not ((is_first & (seen > 0)) | (is_second & (seen > 1))):
        if seen < 2:
            totals.labels[seen] = outcome.target
        totals.distinct_labels += 1


@jit
def _note_label(results: Results, outcome: np.record) -> None:
    """Count an outcome's label, and offer the outcome to a reservoir sample (Vitter, 1985)."""
    counts, target = results.label_counts[_account_of(outcome)], outcome.target
    if -1 <= target < len(counts) - 1 and target == int(target):
        counts[int(target) + 1] += 1
    place = seen = results.sampled_from[0]
    results.sampled_from[0] += 1
    if seen >= len(results.sample):
        place = np.int64(uniform(seen) * (seen + 1))
    if place < len(results.sample):
        results.sample[place] = outcome


@jit
def _status_of_lines(batch: Batch, group: int) -> Status:
    for row in range(batch.group_offsets[group], batch.group_offsets[group + 1]):
        if batch.labels[row].role != EXAMPLE:
            return Status.BAD_LINE if batch.labels[row].role == BAD_LINE else Status.SAVE_LINE
    return Status.DONE


@jit
def _is_held_out(batch: Batch, group: int, job: np.record) -> bool:
    in_batch = group if job.counts_groups else batch.labels[batch.group_offsets[group]].line
    number = job.counted_before + in_batch + 1
    is_periodic = job.holdout_period > 0 and number % job.holdout_period == 0
    return is_periodic or 0 < job.holdout_after < number


@jit
def _copy_shared_fields(first: Array, others: Array) -> None:
    """Copy the outcome fields that are the same in all variants from ``first`` to ``others``."""
    for at in range(len(first)):
        known, outcome = first[at], others[at]
        outcome.target, outcome.weight = known.target, known.weight
        outcome.first_class, outcome.is_held_out = known.first_class, known.is_held_out


@functools.cache
def loop_kernel(
    task: type[Task], run_group: Callable[..., Status], base: BaseLearner
) -> Kernel[..., int]:
    """Return the kernel that runs a batch's groups through this task and base learner.

    Each pair has its own kernel, so only the pairs in use are compiled.
    """
    finish, is_grouped = task.finish, task.is_grouped
    after_example, has_clock = base.after_example, task.has_clock
    before_group, finish_base = base.before_group, base.finish
    open_group, close_group, count_features = base.open_group, base.close_group, base.count_features

    @jit
    def run_until_due(
        batch: Batch, lookup: Lookup, learner: Learner, job: np.record, results: Results
    ) -> Status:
        job.stop, weight = job.start, results.totals[0][IN_USE].weight
        per_row = learner.config.score_count
        while job.stop < job.end:
            group, outcome = job.stop, results.outcomes[0][job.stop]
            is_held_out = _is_held_out(batch, group, job)
            may_learn = job.learns and not is_held_out
            place = (batch.group_offsets[group] - batch.group_offsets[job.start]) * per_row
            status = _status_of_lines(batch, group)
            if before_group is not None:
                before_group(learner, batch, group, is_grouped)
            if status == Status.DONE:
                scores = results.scores[place:]
                if open_group is not None:
                    open_group(learner, batch, lookup, group, may_learn)
                status = run_group(batch, lookup, group, scores, learner, may_learn, results)
                if close_group is not None:
                    close_group(learner, batch, lookup, group, may_learn)
            if status != Status.DONE:
                return status
            outcome.is_held_out = is_held_out
            outcome.first_class = learner.state[0].first_class != 0
            if may_learn and not np.isnan(outcome.target):
                after_example(learner, np.float64(outcome.weight) if has_clock else 0.0)
            job.stop += 1
            weight += outcome.weight * (_account_of(outcome) == IN_USE)
            if weight >= job.report_at:
                return Status.REPORT_DUE
        return Status.DONE

    @kernel
    def run_groups(
        batch: Batch, lookup: Lookup, learner: Learner, jobs: Array, results: Results
    ) -> int:
        job = jobs[0]
        status = run_until_due(batch, lookup, learner, job, results) if job.runs else Status.DONE
        # Each update waits for the last. In a loop of their own, the steps below can overlap.
        for variant in range(learner.config.variants if job.finishes else 0):
            outcomes = results.outcomes[variant][job.start : job.stop]
            if variant:
                _copy_shared_fields(results.outcomes[0][job.start : job.stop], outcomes)
            finish(batch, learner, job.start, outcomes, results.scores, variant)
            if finish_base is not None:
                finish_base(learner, outcomes, results.scores)
            for at in range(len(outcomes)):
                outcome, group = outcomes[at], job.start + at
                job.features = features = count_features(batch, lookup, group) // job.rows_in_count
                _add_to_totals(results.totals[variant][_account_of(outcome)], outcome, features)
                if variant == 0 and not np.isnan(outcome.target):
                    _note_label(results, outcome)
        return status.value

    return run_groups


_SCORES_AT_ONCE = 1 << 18
_SAMPLE_SIZE = 1 << 14
_LABELS_COUNTED = 100  # For a regression, whose small whole labels may well be classes.
_WORTH_SHARING = 1 << 16  # Features times blocks.
_BINDINGS_KEPT = 4096  # One for each piece that is kept between passes.


class SaveLine(InputError):
    """A `SaveLine` error stands for a line of the data that asks for the model to be saved."""


class Diverged(InputError):
    """`Diverged` means that the numbers overflowed. Unlike a bad line, this cannot be skipped."""


class BadLine(InputError):
    """A `BadLine` error stands for a skipped malformed line, which the reader itself reports."""


def needs_repeats(settings: Settings) -> bool:
    """Return whether learning needs batches in which features that share a weight are marked."""
    return rule_of(settings).needs_running_sums() and task_of(settings).needs_repeats


def indexers_for(model: LinearModel, learns: bool) -> IndexerPool:
    """Return a pool of indexers for a model. They add new features to it only if it ``learns``."""
    finds_repeats = learns and needs_repeats(model.settings)
    return IndexerPool(model.settings, model.index, finds_repeats, learns)


class Runner:
    """A `Runner` runs a model's kernel, and keeps the totals and the arrays of results.

    The classes are divided among up to ``threads`` threads. Unless the runner ``learns``, it uses a
    lighter kernel without the update rule. ``shares_kernel`` makes it use the learning kernel
    anyway, so that only one is compiled.
    """

    def __init__(
        self,
        model: LinearModel,
        learns: bool = True,
        threads: int | None = None,
        shares_kernel: bool = False,
    ) -> None:
        rule = (
            model.rule
            if learns or shares_kernel or model.always_needs_rule
            else Rule(model.settings)
        )
        base = base_of(model, type(rule))
        self._kernel = loop_kernel(type(model.task), model.task.run_function(base), base)  # type: ignore[arg-type]
        is_serial = (learns and rule.couples_classes()) or not is_parallel(model.task)
        self.threads, self._is_training = 1 if is_serial else threads or available_cores(), learns
        self.score_count = score_count(model.task) * len(model.variants)
        self.job = np.zeros(1, JOB)
        self.job[["runs", "finishes", "learns", "report_at"]] = True, True, learns, np.inf
        self.job["rows_in_count"] = model.task.rows_in_count()
        variants, counted = len(model.variants), max(model.settings.classes, _LABELS_COUNTED)
        self.results = Results(
            outcomes=np.zeros((variants, 0), OUTCOME),
            scores=np.zeros(0, np.float32),
            totals=np.zeros((variants, 2), TOTALS),
            negatives_seen=np.zeros(2, bool),
            label_counts=np.zeros((2, 2 + counted), np.int64),
            sample=reserve(_SAMPLE_SIZE, OUTCOME),
            sampled_from=np.zeros(1, np.int64),
            trace=new_trace(0),
        )
        self.totals = self.results.totals[0]
        #: Each variant's observer is called with that variant's results, to collect metrics.
        self.observers: list[Callable[[Batch, ScoredGroups], None]] = []
        self.use(model)

    def use(self, model: LinearModel) -> None:
        """Switch the runner to another model, which must have the same settings."""
        self.model, self._table, self._longest_row = model, model.table[:0], 0
        self._overflowed = np.zeros(1, np.uint64)
        # Bindings keep their buffers alive, so the old model's are dropped.
        self._learner: Learner | None = None
        self._bindings, self._shares = Bindings(self._kernel), list[_Share]()

    def forget(self) -> None:
        """Reset the totals and label counts for another run, and keep the kernels bound."""
        results = self.results
        for array in (
            results.totals,
            results.negatives_seen,
            results.label_counts,
            results.sampled_from,
        ):
            array.view(np.uint8).fill(0)

    @functools.cached_property
    def indexers(self) -> IndexerPool:
        indexers = indexers_for(self.model, bool(self.job["learns"][0]))
        indexers.makes_grids = self.model.takes_grids
        return indexers

    def has_overflowed(self, variant: int) -> bool:
        """Return whether the ``variant``-th settings of a sweep have diverged.

        A sweep does not raise an error then, as its other variants can go on.
        """
        return bool(int(self._overflowed[0]) >> variant & 1)

    def note_labels(self) -> None:
        """Set the model's ``negative_label`` to 0 if the data wrote the negative class as 0."""
        if self.results.negatives_seen[0]:
            self.model.negative_label = 0

    def give_up(self) -> None:
        """Record that the model has diverged, so that ``has_overflowed(0)`` is true."""
        self._overflowed[0] = 1

    def bind(self, indexed: IndexedBatch, rows: int, longest_row: int) -> Callable[[], int]:
        """Return a function without arguments that runs the kernel on the arrays of ``indexed``.

        First make room for the scores of ``rows`` rows, and for ``longest_row`` features in a row.
        """
        model, results, groups = self.model, self.results, indexed.buffers.group_count
        if self.job["learns"][0] and not indexed.lookup.summary["is_unit"][0]:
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
        arguments = indexed.buffers, indexed.lookup, self._learner, self.job, results
        return self._bindings.bind(*arguments)

    def run(
        self, indexed: IndexedBatch, start: int = 0, end: int | None = None
    ) -> Iterator[ScoredGroups]:
        """Score, and perhaps learn, the groups ``start:end``, and yield a series of results.

        A `ScoredGroups` ends early at a group that cannot be run, and its ``refusal`` says why. If
        the caller goes on iterating, that group is skipped.
        """
        batch, model, job = indexed.batch, self.model, self.job[0]
        end = batch.group_count if end is None else end
        counts_groups = job["counts_groups"] = indexed.groups_before is not None
        job["counted_before"] = indexed.groups_before if counts_groups else indexed.lines_before
        if indexed.piece and model.settings.recipe.whole_names and job["learns"]:
            seen = indexed.piece.parsed.runs["namespace"].tolist()
            model.namespaces_seen |= {*seen} - {*WHOLE_NAME_IDS}
        most = batch.row_count
        if batch.row_count == batch.group_count:
            most = min(most, max(1, _SCORES_AT_ONCE // self.score_count))
        run_kernel = self.bind(indexed, most, indexed.lookup.summary["longest_row"][0])
        while start < end:
            job["start"], job["end"] = start, min(end, start + most)
            is_shared = self._is_worth_sharing(batch)
            status = self._run_shared(indexed, run_kernel) if is_shared else run_kernel()
            stop = int(job["stop"])
            for variant, observe in enumerate(self.observers if stop > start else ()):
                observe(batch, self._scored(batch, variant))
            refusal = self.explain(status, batch, stop)
            yield self._scored(batch, 0, refusal, status == Status.REPORT_DUE)
            start = stop + (refusal is not None)

    def last_scored(self, batch: Batch) -> ScoredGroups:
        """Return the results of the groups that the kernel has just run."""
        return self._scored(batch, 0)

    def _scored(
        self, batch: Batch, variant: int, refusal: InputError | None = None, is_due: bool = False
    ) -> ScoredGroups:
        start, stop = int(self.job["start"][0]), int(self.job["stop"][0])
        count = (batch.group_offsets[stop] - batch.group_offsets[start]) * self.score_count
        scores = self.results.scores[variant : count : len(self.model.variants)]
        scored = ScoredGroups(
            start, stop, self.results.outcomes[variant, start:stop], scores, refusal, is_due
        )
        if self.model.task.has_one_score and self.model.settings.reductions:
            by_row = scores.reshape(-1, self.score_count)
            scored = scored._replace(scores=by_row[:, 0], details=by_row[:, 1:])
        return scored

    def run_checked(
        self,
        indexed: IndexedBatch,
        on_bad_line: Callable[[InputError], object] = refuse,
        save: Callable[[str], None] | None = None,
        start: int = 0,
        end: int | None = None,
    ) -> Iterator[ScoredGroups]:
        """Yield what `run` yields, and act on the groups that it could not run.

        If the task refuses a group, call ``on_bad_line`` with an error that names the line. Skip a
        malformed line, which the reader reports. For a save line, call ``save`` with its tag.
        Divergence, a failed save, and a save line without ``save`` raise.
        """
        for scored in self.run(indexed, start, end):
            yield scored
            refusal = scored.refusal
            if not refusal or isinstance(refusal, BadLine):
                continue
            label = indexed.batch.labels[indexed.batch.group_offsets[scored.end]]
            if save and isinstance(refusal, SaveLine):
                try:
                    save(tag_of(label, indexed.text))
                    continue
                except InputError as error:
                    refusal = SaveLine(str(error))
            line = int(indexed.lines_before + label["line"] + 1) if indexed.source else None
            handle = refuse if isinstance(refusal, (Diverged, SaveLine)) else on_bad_line
            handle(type(refusal)(refusal.cause, indexed.source, line))

    def explain(self, status: int, batch: Batch, group: int) -> InputError | None:
        """Return the error that the kernel's `Status` stands for, or None if all went well."""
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

    def _run_shared(self, indexed: IndexedBatch, run_whole: Callable[[], int]) -> int:
        """Run the job with the table's blocks of classes split among threads; return its `Status`.

        Each thread has a copy of the model's state. The copies stay equal, as they depend only on
        the labels. ``run_whole`` then finds the outcomes from all the classes' scores.
        """
        if not self._shares:
            blocks = len(self._table)
            cuts = np.linspace(0, blocks, min(self.threads, blocks) + 1).astype(int).tolist()
            self._shares = [_Share(self, *ends) for ends in itertools.pairwise(cuts)]
        statuses = run_together([share.bind(indexed, self) for share in self._shares])
        first, stop = self._shares[0], min(share.job["stop"][0] for share in self._shares)
        self.model.state[:], done = first.learner.state, slice(self.job["start"][0], stop)
        self.results.outcomes[0, done] = first.results.outcomes[0, done]
        self.job["stop"], self.job["runs"] = stop, False
        run_whole()
        self.job["runs"] = True
        return Status.DIVERGED if Status.DIVERGED in statuses else statuses[0]


class _Share:
    """A `_Share` is one thread's part of a job: some blocks of classes, with its own arrays.

    It has its own job record, model state, scratch and outcomes.
    """

    def __init__(self, runner: Runner, first_block: int, end_block: int) -> None:
        learner = runner.model.task_learner(runner._longest_row, runner._is_training)
        outcomes = runner.results.outcomes
        self.learner = learner._replace(
            first_block=first_block, end_block=end_block, state=learner.state.copy()
        )
        self.results = runner.results._replace(outcomes=np.zeros_like(outcomes))
        self.job, self._bindings = runner.job.copy(), Bindings(runner._kernel, _BINDINGS_KEPT)

    def bind(self, indexed: IndexedBatch, runner: Runner) -> Callable[[], int]:
        self.job[:], self.learner.state[:] = runner.job, runner.model.state
        self.job["finishes"] = False
        arguments = indexed.buffers, indexed.lookup, self.learner, self.job, self.results
        return self._bindings.bind(*arguments)
