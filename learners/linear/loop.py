"""The kernel that takes a batch's groups in order: holds some out, runs the task, keeps totals."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from features.batch import BAD_LINE, EXAMPLE, Batch
from features.hashing import uniform
from features.kernels import Array, Kernel, jit, kernel
from learners.linear.ftrl import ftrl_update
from learners.linear.minibatch import close_minibatch, minibatch_update
from learners.linear.online import online_update
from learners.linear.state import Learner
from learners.linear.tasks.candidates import candidates_task
from learners.linear.tasks.classes import cost_sensitive_task, one_against_all_task
from learners.linear.tasks.results import Results, Status
from learners.linear.tasks.scalar import finish_scalar, scalar_task

#: What to do with a batch, and how far the kernel has got.
JOB = np.dtype(
    [
        ("group", "i8"),  # The next group; after a refusal, the refused one.
        ("end", "i8"),
        ("first_row", "i8"),  # The row whose scores come first in `Results.scores`.
        ("numbered_before", "i8"),  # The lines, or LDF groups, before this batch in the pass.
        ("holdout_period", "i8"),  # 0 for none.
        ("holdout_after", "i8"),  # 0 for none.
        ("report_at", "f8"),  # Return once the examples weigh this much.
        ("learns", "?"),
    ],
    align=True,
)
#: Running totals: one for the examples in use, one for those held out.
TOTALS = np.dtype(
    [
        ("examples", "i8"),
        ("features", "i8"),
        ("weight", "f8"),
        ("labeled_weight", "f8"),
        ("label_sum", "f8"),
        ("loss", "f8"),
        ("distinct_labels", "i8"),  # Counted up to 3.
        ("labels", "f4", 2),
    ],
    align=True,
)
IN_USE, HELD_OUT = 0, 1

_TASKS = {
    "scalar": scalar_task,
    "oaa": one_against_all_task,
    "csoaa": cost_sensitive_task,
    "ldf": candidates_task,
}


@jit
def _no_update(learner: Learner, count: int, importance: Any) -> bool:
    return True


@jit
def _advance_time(learner: Learner, weight: float) -> None:
    learner.state[0].time += weight


@jit
def _fill_minibatch(learner: Learner, weight: float) -> None:
    state = learner.state[0]
    state.batch_size += 1
    if state.batch_size == learner.rule.minibatch:
        close_minibatch(learner)


#: For each rule: what it does with a row, and what it does after a labeled group.
_UPDATES = {
    "none": (_no_update, _advance_time),
    "online": (online_update, _advance_time),
    "ftrl": (ftrl_update, _advance_time),
    "minibatch": (minibatch_update, _fill_minibatch),
}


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


@functools.cache
def loop_kernel(task_name: str, update_name: str) -> Kernel[..., int]:
    update, after_group = _UPDATES[update_name]
    task = _TASKS[task_name](update, update_name == "ftrl")
    is_grouped, is_scalar = task_name == "ldf", task_name == "scalar"

    @jit
    def run_until_due(
        batch: Batch, learner: Learner, job: Any, results: Results, weight: float
    ) -> Status:
        while job.group < job.end:
            group, outcome = job.group, results.outcomes[job.group]
            first = batch.group_offsets[group]
            number = job.numbered_before + 1 + (group if is_grouped else batch.labels[first].line)
            is_held_out = 0 < job.holdout_after < number or (
                job.holdout_period > 0 and number % job.holdout_period == 0
            )
            may_learn = job.learns and not is_held_out
            place = (first - job.first_row) * learner.rule.classes
            status = _status_of_lines(batch, group)
            if status == Status.DONE:
                status = task(batch, group, place, learner, may_learn, results)
            outcome.is_held_out = is_held_out
            if status != Status.DONE:
                return status
            outcome.first_class = learner.state[0].first_class != 0
            if may_learn and not np.isnan(outcome.target):
                # VW's clock stands still under LDF, so plain SGD has no decay there.
                after_group(learner, 0.0 if is_grouped else np.float64(outcome.weight))
            job.group += 1
            weight += outcome.weight * (_account_of(outcome) == IN_USE)
            if weight >= job.report_at:
                return Status.REPORT_DUE
        return Status.DONE

    @kernel
    def run_groups(
        batch: Batch, learner: Learner, jobs: Array, results: Results, totals: Array
    ) -> int:
        start = jobs[0].group
        status = run_until_due(batch, learner, jobs[0], results, totals[IN_USE].weight)
        # Each update waits for the one before. Apart from them, these overlap with each other.
        for group in range(start, jobs[0].group):
            outcome, rows = results.outcomes[group], batch.group_offsets
            if is_scalar:
                finish_scalar(learner.rule, outcome)
            features = batch.row_offsets[rows[group + 1]] - batch.row_offsets[rows[group]]
            _add_to_totals(totals[_account_of(outcome)], outcome, features)
            if not np.isnan(outcome.target):
                _note_label(results, outcome)
        return status.value

    return run_groups
