"""This module trains by online passes on in-memory data that does not suit the batch solver.

A tenth of the examples is held out to choose the learning rate, L2 and the number of passes, and to
calibrate the probabilities. Many labels for each example are learned with hinge loss, which copes
better with rare labels, and the calibration then makes a logistic model of that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from features.hashing import CONSTANT_HASH
from features.kernels import Array
from learners.linear.data import Data, InMemory, scored_pass
from learners.linear.model import LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.state import WEIGHT
from learners.linear.tasks.task import task_of
from learners.logistic import logistic_regression
from learners.solver import Solver, SparseMatrix
from learners.training.configuration import BaseDataset, Configuration, Schedule
from learners.training.cross_validation import SolverTargets
from learners.training.passes import Callbacks, HeldOut, TrainingResult, run_passes
from learners.training.sweep import Search, Sweep, rounded

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 100_000
_MOST_PASSES = 12
#: Past this many features times lanes, the settings are tried on a sample.
_WORK_OF_A_TRIAL = 10_000_000
_BISECTIONS, _EXAMPLES_A_PARAMETER, _ROWS_AT_ONCE = 12, 30, 1 << 14
_MANY_LABELS, _MOST_CALIBRATED, _LARGEST_LOG_ODDS = 20, 1_000_000, 50.0
#: These are the rates to try, as powers of 2, for a model with one score and for one with classes.
#: The first tries eight at once, in lanes. The classes of the second fill the lanes themselves.
_RATES = {True: (-5, -4, -3, -2, -1, 0, 1, 2), False: (-1, 1)}
#: These are the strengths of L2 to try, times the number of examples.
_STRENGTHS = {True: (0.01, 0.03, 0.1, 0.3), False: (0.1,)}


class _Split(BaseDataset):
    """A `_Split` wraps a data set, to give it the schedule and loss of ``first``, and a holdout."""

    def __init__(
        self, whole: BaseDataset, first: Configuration, data: Data, held_out: Data
    ) -> None:
        self._whole, self._first, self._data = whole, first, (data, held_out)
        self.rate_name = whole.rate_name

    def configure(self, values: dict[str, Any]) -> Configuration:
        configuration, first = self._whole.configure(values), self._first
        settings = configuration.settings.replace(loss=first.settings.loss)
        return configuration._replace(settings=settings, schedule=first.schedule)

    def data_for(self, configuration: Configuration) -> tuple[Data, Data | None]:
        return self._data


def train_tuned(dataset: BaseDataset, first: Configuration, callbacks: Callbacks) -> TrainingResult:
    """Train by online passes, using held-out examples to tune and to calibrate the model.

    ``first`` is the configuration to start from. The number of passes is tuned, and so are the
    learning rate and L2 unless the user gave them.
    """
    options, (data, validation) = first.options, dataset.data_for(first)
    assert isinstance(data, InMemory) and isinstance(validation, InMemory | None)
    batch, count, asked = data.batch, data.batch.group_count, first.settings
    has_many_labels = asked.task == "multilabel" and asked.classes >= _MANY_LABELS
    if has_many_labels and asked.loss == "logistic" and _can_be_mixed(asked):
        first = first._replace(settings=asked.replace(loss="hinge"))
    random = np.random.default_rng(options.random_seed if options.shuffle else 0)
    order = random.permutation(count) if options.shuffle else np.arange(count)
    size = 0 if validation else min(int(count * _HELD_OUT_SHARE), _MOST_HELD_OUT)
    is_held_out = random.permutation(count) < size
    held_out = validation or InMemory(batch, chosen=order[is_held_out])
    learned, passes = order[~is_held_out], max(first.schedule.passes, _MOST_PASSES)
    schedule = first.schedule._replace(passes=passes, patience=passes // 10)
    if not schedule.metrics and task_of(first.settings).smooth_loss() == "softmax":
        schedule = schedule._replace(metrics=("logloss",))  # The error rate is too coarse.
    work = len(batch.hashes) * max(first.settings.weight_count, len(_RATES[True]))
    sample = learned[: max(len(learned) // 4, len(learned) * _WORK_OF_A_TRIAL // work)]
    split = _Split(
        dataset, first._replace(schedule=schedule), InMemory(batch, chosen=sample), held_out
    )
    result = _search(split, first, len(sample), callbacks)
    if len(sample) < len(learned):
        chosen = dict(result.chosen)
        if "l2" in chosen:
            chosen["l2"] = rounded(chosen["l2"] * len(sample) / len(learned))
        best, all_learned = split.configure(chosen), InMemory(batch, chosen=learned)
        again = run_passes(Runner(split.new_model(best)), all_learned, held_out, best, callbacks)
        result = again._replace(chosen=chosen, trials=result.trials)
    calibrate, tested = _calibration(result.model, asked, held_out)
    if not validation:  # One pass learns the held-out examples too, without overfitting them.
        once = first._replace(schedule=Schedule())
        run_passes(Runner(result.model), held_out, None, once, callbacks)
    assert result.trial
    chosen = result.chosen | {"passes": result.trial.best_pass}
    callbacks.log(f"chose {', '.join(f'{name}={value:g}' for name, value in chosen.items())}")
    return result._replace(
        model=calibrate(result.model) if calibrate else result.model,
        metrics={name: result.metrics[name] for name in first.schedule.metrics},
        chosen=chosen,
        held_out=tested,
    )


def _search(
    split: BaseDataset, first: Configuration, count: int, callbacks: Callbacks
) -> TrainingResult:
    """Try several learning rates, then L2 strengths. ``count`` is the training set's size."""
    options, has_one_score = first.options, first.settings.weight_count == 1
    sweep = Sweep(split, options, callbacks, goes_on=True)
    search = Search(sweep, split)
    if options.given.keys() & {"learning_rate", search.rule.rate_setting}:
        sweep.run([search.best()])
    else:
        search.find_rate(_RATES[has_one_score], further=[2])
    if "l2" not in options.given and "l2" in search.rule.tuned_values:
        search.attempt(("l2", strength / count) for strength in _STRENGTHS[has_one_score])
    return sweep.result()


def _can_be_mixed(settings: Settings) -> bool:
    """Return whether weights can be recombined. Other rules work theirs out at each update."""
    return settings.weight_count == settings.classes and rule_of(settings).takes_switches


def _calibration(
    model: LinearModel, asked: Settings, held_out: InMemory
) -> tuple[Callable[[LinearModel], LinearModel] | None, HeldOut | None]:
    """Return a function that calibrates a model, and the calibrated held-out scores, or two Nones.

    Calibration multiplies all scores by the factor that minimises the held-out log loss
    (temperature scaling). With enough held-out examples, it fits a matrix and an offset instead
    (matrix scaling). A model that was not trained with the loss ``asked`` for gets one factor and
    one offset (Platt scaling).
    """
    settings, loss = model.settings, task_of(asked).smooth_loss()
    if loss not in ("logistic", "softmax") or not _can_be_mixed(settings):
        return None, None
    scores, parts = [], []
    for batch, scored in scored_pass(held_out, Runner(_with_loss(model, asked.loss), learns=False)):
        scores.append(scored.scores.reshape(-1, settings.classes).astype(float))
        parts.append(SolverTargets.of(model.task, [batch.part(scored.start, scored.end)]))
    targets, importances = map(np.concatenate, zip(*parts))
    scores_with_constant = np.pad(
        np.concatenate(scores), ((0, 0), (0, 1)), constant_values=settings.recipe.constant
    )
    fit = _platt_scaling if settings.loss != asked.loss else functools.partial(_scaling, loss)
    mixture = fit(scores_with_constant, targets, importances)

    def calibrate(model: LinearModel) -> LinearModel:
        return _mixed(_with_loss(model, asked.loss), mixture, loss == "softmax")

    task, is_used = task_of(asked.replace(softmax=loss == "softmax")), importances > 0
    tested = scores_with_constant @ mixture, targets, importances
    return calibrate, HeldOut(task, *(array[is_used] for array in tested))


def _with_loss(model: LinearModel, loss: str) -> LinearModel:
    if model.settings.loss == loss:
        return model
    model = model.copy(0, [model.settings.replace(loss=loss)])
    model.state["lowest"], model.state["highest"] = -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS
    return model


def _platt_scaling(scores: Array, targets: Array, importances: Array) -> Array:
    """Return the matrix that gives all labels one factor and one offset. See `_mixed`."""
    rows, width = slice(1 + _MOST_CALIBRATED // targets.shape[1]), targets.shape[1]
    table = np.stack([scores[rows, :-1].reshape(-1), scores[rows, -1].repeat(width)])
    weights = importances[rows].repeat(width)
    factor, offset = logistic_regression(
        table, targets[rows].reshape(-1), weights, 0 * weights, 1e-3
    )
    return np.vstack([factor * np.eye(width), np.full(width, offset)])


def _scaling(loss: str, scores: Array, targets: Array, importances: Array) -> Array:
    """Return the matrix of temperature scaling or of matrix scaling. See `_mixed`."""
    rows, width = len(scores), scores.shape[1] - 1
    columns = np.tile(np.arange(width + 1, dtype=np.uint32), rows)
    values = scores.astype(np.float32)
    matrix = SparseMatrix(columns, values.reshape(-1), np.arange(rows + 1) * (width + 1), width + 1)
    solver = Solver(matrix, loss, targets, width, importances, None)
    identity, low, high = np.eye(width + 1, width)[:, None], 0.25, 4.0
    for _ in range(_BISECTIONS):  # The loss is convex in the factor.
        factor = (low * high) ** 0.5
        gradient = solver.loss_and_gradient(factor * identity, importances[:, None])[1]
        low, high = (low, factor) if np.vdot(gradient, identity) > 0 else (factor, high)
    mixture = factor * identity
    if rows >= _EXAMPLES_A_PARAMETER * mixture.size:
        mixture = solver.solve(importances[:, None], importances.mean(), mixture, 1e-6)
    return mixture[:, 0]


def _mixed(model: LinearModel, mixture: Array, softmax: bool) -> LinearModel:
    """Apply a calibration matrix: return a model that scores ``[*old_scores, 1] @ mixture``."""
    model.fold()
    constant = model.index.rows_of([CONSTANT_HASH], adds=True)
    for start in range(1, model.index.row_count, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, model.index.row_count))
        values = model.get_rows(rows)
        values[:, WEIGHT] = values[:, WEIGHT] @ mixture[:-1].astype(np.float32)
        values[rows == constant, WEIGHT] += mixture[-1]
        model.set_rows(rows, values)
    return model.copy(0, [model.settings.replace(softmax=softmax)])
