"""The kernel that takes a batch's groups in order: holds some out, runs the task, keeps totals."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from features.batch import BAD_LINE, EXAMPLE, Batch
from features.hashing import uniform
from features.kernels import Array, Kernel, jit, kernel
from learners.linear.base import BaseLearner
from learners.linear.preparing import Lookup
from learners.linear.results import HELD_OUT, IN_USE, Results, Status
from learners.linear.state import Learner
from learners.linear.tasks.task import Task


@jit
def _account_of(outcome: Any) -> int:
    return HELD_OUT if outcome.is_held_out and not np.isnan(outcome.target) else IN_USE


@jit
def _add_to_totals(totals: Any, outcome: Any, features: int) -> None:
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
def _note_label(results: Results, outcome: Any) -> None:
    """Count it, and let it into the sample by reservoir sampling (Vitter, 1985)."""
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
def _is_held_out(batch: Batch, group: int, job: Any) -> bool:
    in_batch = group if job.counts_groups else batch.labels[batch.group_offsets[group]].line
    number = job.counted_before + in_batch + 1
    is_periodic = job.holdout_period > 0 and number % job.holdout_period == 0
    return is_periodic or 0 < job.holdout_after < number


@jit
def _share_facts(first: Array, others: Array) -> None:
    """Give a variant's outcomes what is the same for all."""
    for at in range(len(first)):
        known, outcome = first[at], others[at]
        outcome.target, outcome.weight = known.target, known.weight
        outcome.first_class, outcome.is_held_out = known.first_class, known.is_held_out


@functools.cache
def loop_kernel(task: type[Task], base: BaseLearner) -> Kernel[..., int]:
    """A run compiles only the pair that it uses."""
    run_group, finish, is_grouped = task.runner_for(base), task.finish, task.is_grouped
    after_example, has_clock = base.after_example, task.has_clock
    before_group, finish_base = base.before_group, base.finish

    @jit
    def run_until_due(
        batch: Batch, lookup: Lookup, learner: Learner, job: Any, results: Results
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
                status = run_group(batch, lookup, group, scores, learner, may_learn, results)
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
        job, rows = jobs[0], batch.group_offsets
        status = run_until_due(batch, lookup, learner, job, results) if job.runs else Status.DONE
        # Each update waits for the one before. Apart from them, these overlap with each other.
        for variant in range(learner.config.variants if job.finishes else 0):
            outcomes = results.outcomes[variant][job.start : job.stop]
            if variant:
                _share_facts(results.outcomes[0][job.start : job.stop], outcomes)
            finish(batch, learner, job.start, outcomes, results.scores, variant)
            if finish_base is not None:
                finish_base(learner, outcomes, results.scores)
            for at in range(len(outcomes)):
                outcome, group = outcomes[at], job.start + at
                features = batch.row_offsets[rows[group + 1]] - batch.row_offsets[rows[group]]
                _add_to_totals(results.totals[variant][_account_of(outcome)], outcome, features)
                if variant == 0 and not np.isnan(outcome.target):
                    _note_label(results, outcome)
        return status.value

    return run_groups
