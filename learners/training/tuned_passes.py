"""For data too large for the solver: chooses the rate, L2 and the passes, and then calibrates."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from features.batch import Batch
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from learners.estimators.fitting import Fit, fit_once, trial_rows
from learners.linear.data import InMemory, scored_pass
from learners.linear.model import LinearModel
from learners.linear.runner import Runner
from learners.linear.state import WEIGHT
from learners.linear.tasks.task import task_of
from learners.solver import Solver, SparseMatrix
from learners.training.cross_validation import SolverTargets
from learners.training.passes import Resources, Schedule
from learners.training.sweep import Configuration, Search, Sweep, rounded

#: With fewer examples, a tenth of them would tell nothing.
FEWEST_TO_TUNE = 300
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 100_000
_MOST_PASSES = 12
#: Past so many features times lanes, the settings are tried on a sample.
_WORK_OF_A_TRIAL = 10_000_000
_BISECTIONS, _EXAMPLES_A_PARAMETER, _ROWS_AT_ONCE = 12, 30, 1 << 14
#: Powers of 2. One score tries eight settings at once, in lanes; classes fill the lanes themselves.
_RATES = {1: (-5, -4, -3, -2, -1, 0, 1, 2), 2: (-1, 1)}
#: Times the number of examples.
_STRENGTHS = {1: (0.01, 0.03, 0.1, 0.3), 2: (0.1,)}


def fit_tuned(
    combine: Callable[[dict[str, Any]], Configuration],
    batch: Batch,
    validation: Batch | None,
    free: set[str],
    seed: int | None,
    resources: Resources,
) -> Fit:
    """``free`` has those of "learning_rate" and "l2" that were not given."""
    first, count, random = combine({}), batch.group_count, np.random.default_rng(seed or 0)
    order = np.arange(count) if seed is None else random.permutation(count)
    size = 0 if validation else min(int(count * _HELD_OUT_SHARE), _MOST_HELD_OUT)
    is_held_out = random.permutation(count) < size
    held_out = InMemory(validation) if validation else InMemory(batch, chosen=order[is_held_out])
    learned, passes = order[~is_held_out], max(first.schedule.passes, _MOST_PASSES)
    schedule = first.schedule._replace(passes=passes, patience=passes // 10)
    if not schedule.metrics and task_of(first.settings).smooth_loss() == "softmax":
        schedule = schedule._replace(metrics=("logloss",))  # The error rate is too coarse.
    work = len(batch.hashes) * max(first.settings.weight_count, len(_RATES[1]))
    sample = learned[: max(len(learned) // 4, len(learned) * _WORK_OF_A_TRIAL // work)]
    sweep = Sweep(lambda _: (InMemory(batch, chosen=sample), held_out), resources, goes_on=True)
    search = Search(sweep, lambda it: combine(it)._replace(schedule=schedule), "learning_rate")
    lanes = min(first.settings.weight_count, 2)
    if "learning_rate" in free:
        search.find_rate(_RATES[lanes], further=[2])
    else:
        sweep.run([search.best()])
    if "l2" in free and "l2" in search.rule.tuned_values:
        search.attempt(("l2", it / len(sample)) for it in _STRENGTHS[lanes])
    winner, trial, model = sweep.winner()
    fit = Fit(
        model, trial.history, trial.metrics, winner.values, trial_rows(sweep), trial.best_pass
    )
    if len(sample) < len(learned):
        values = dict(fit.values)
        if "l2" in values:
            values["l2"] = rounded(values["l2"] * len(sample) / len(learned))
        runner, whole = Runner(combine(values).new_model()), InMemory(batch, chosen=learned)
        again = fit_once(runner, whole, held_out, schedule, resources)
        fit = again._replace(values=values, rows=fit.rows)
    calibration = _calibration(fit.model, held_out)
    if not validation:  # Once, so that no example goes to waste, and these few do not prevail.
        fit_once(Runner(fit.model), held_out, None, Schedule(), resources, may_learn_nothing=True)
    return fit._replace(
        model=calibration(fit.model) if calibration else fit.model,
        metrics={name: fit.metrics[name] for name in first.schedule.metrics},
        values=fit.values | {"passes": fit.best_pass},
    )


def _calibration(
    model: LinearModel, held_out: InMemory
) -> Callable[[LinearModel], LinearModel] | None:
    """Finds the factor for the scores (a temperature) with the least held-out log loss.

    With enough examples it is a matrix and an offset, which also turns one-against-all's scores
    nearly into a softmax's.
    """
    settings, loss = model.settings, model.task.smooth_loss()
    # Other rules would work their weights out afresh at the next update.
    can_be_mixed = settings.weight_count == settings.classes and model.rule.takes_switches
    if loss not in ("logistic", "softmax") or not can_be_mixed:
        return None
    scores, parts = [], []
    for batch, scored in scored_pass(held_out, Runner(model, learns=False)):
        scores.append(scored.scores.reshape(-1, settings.classes).astype(float))
        parts.append(SolverTargets.of(model.task, [batch.part(scored.start, scored.end)]))
    targets, importances = map(np.concatenate, zip(*parts))
    logits = np.concatenate(scores, dtype=np.float32)
    rows, width = logits.shape
    columns = np.tile(np.arange(width + 1, dtype=np.uint32), rows)
    values = np.hstack([logits, np.full((rows, 1), settings.recipe.constant, np.float32)])
    design = SparseMatrix(columns, values.reshape(-1), np.arange(rows + 1) * (width + 1), width + 1)
    solver = Solver(design, loss, targets, width, importances, None)
    identity, low, high = np.eye(width + 1, width)[:, None], 0.25, 4.0
    for _ in range(_BISECTIONS):  # The loss is convex in the factor.
        factor = (low * high) ** 0.5
        gradient = solver.loss_and_gradient(factor * identity, importances[:, None])[1]
        low, high = (low, factor) if np.vdot(gradient, identity) > 0 else (factor, high)
    mixture = factor * identity
    if rows >= _EXAMPLES_A_PARAMETER * mixture.size:
        mixture = solver.solve(importances[:, None], importances.mean(), mixture, 1e-6)
    return functools.partial(_mixed, mixture=mixture[:, 0], softmax=loss == "softmax")


def _mixed(model: LinearModel, mixture: Array, softmax: bool) -> LinearModel:
    """The model whose scores are these, and a last one of 1, times the matrix."""
    model.fold()
    constant = model.index.rows_of([CONSTANT_HASH], adds=True)
    for start in range(1, model.index.row_count, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, model.index.row_count))
        values = model.get_rows(rows)
        values[:, WEIGHT] = values[:, WEIGHT] @ mixture[:-1].astype(np.float32)
        values[rows == constant, WEIGHT] += mixture[-1]
        model.set_rows(rows, values)
    return model.copy(0, [model.settings._replace(softmax=softmax)])
