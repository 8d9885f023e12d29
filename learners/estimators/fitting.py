"""Trains an estimator's linear model: once, on from where it was, or in a sweep."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from features.hashing import CONSTANT_HASH
from features.objects import Examples
from learners.linear.data import Data, InFile
from learners.linear.model import Constant, LinearModel
from learners.linear.passes import Contest, Resources, Schedule, Trainer, Trial
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.sweep import Combination, Sweep, comparable, grid
from learners.linear.tuning import tune, tuned_passes

_DENSE_RATE = 2.0
_USUAL_LABELS = 0.1, 10


class Fit(NamedTuple):
    model: LinearModel
    trial: Trial
    values: dict[str, Any]  # Of a sweep: the winner's parameters, and a row for each trial.
    rows: list[dict[str, Any]]


def suited_to(
    examples: Examples, settings: Settings, is_automatic: bool
) -> tuple[Settings, Constant | None]:
    """VW's rate suits sparse features and labels of about 1, so adjust it unless it is given."""
    rule, batch, columns = rule_of(settings), examples.batch, examples.columns
    usual = rule.value_of(rule.rate_setting)
    if not settings.adaptive or getattr(settings, rule.rate_setting) is not None:
        return settings, None
    width = len(columns) if isinstance(columns, list) else columns
    is_dense = width is not None and len(batch.hashes) > batch.row_count * width / 2
    rate, start = _DENSE_RATE if is_dense and is_automatic else usual, 0.0
    labels = batch.costs["cost"] if len(batch.costs) else batch.labels["target"]
    labels = labels[~np.isnan(labels)].astype(np.float64)
    is_regression = settings.task in ("scalar", "csoaa") and settings.link == "identity"
    if is_regression and not settings.binary and len(labels):
        is_near_one = _USUAL_LABELS[0] < np.abs(labels).max() < _USUAL_LABELS[1]
        if not is_near_one or (is_automatic and is_dense):
            start = float(labels.mean())
            rate = min(rate, 1.0) * (float(labels.std()) or abs(start) or 1.0)
    changes: dict[str, Any] = {} if rate == usual else {rule.rate_setting: rate}
    constant = CONSTANT_HASH % (1 << settings.slot_bits), (start,) * settings.classes
    return settings._replace(**changes), constant if start and settings.recipe.constant else None


def fit_once(
    model: LinearModel,
    data: Data,
    validation: Data | None,
    schedule: Schedule,
    resources: Resources,
    client: Any = None,
) -> Fit:
    runner, winner, one_pass = Runner(model), Contest(), None
    keeps = schedule.passes > 1 and client is None
    trainer = Trainer(data, validation, runner.preparation, resources, keeps)
    if client is not None:
        from learners.cluster.linear import ClusterTrainer

        one_pass = ClusterTrainer(client, runner, data).one_pass
    (trial,) = trainer.train([runner], schedule, winner, one_pass)
    return Fit(winner.best.model if winner.best else model, trial, {}, [])


def fit_sweep(
    choices: dict[str, list[Any]],
    tunes: bool,
    combine: Callable[[dict[str, Any]], Combination],
    data_for: Callable[[Combination], tuple[Data, Data | None]],
    resources: Resources,
) -> Fit:
    combinations = comparable([combine(values) for values in grid(choices)])
    sweep = Sweep(data_for, resources, goes_on=tunes)
    if choices:
        sweep.run(combinations)
    if tunes:
        tune(sweep, combine, "learning_rate")
    winner, trial, model = sweep.winner()
    if caution := sweep.caution():
        resources.log(f"note: {caution}")
    rows = [
        {"params": it.values, "loss": each.loss, **each.metrics, "best_pass": each.best_pass}
        for it, each in sweep.trials
    ]
    return Fit(model, trial, winner.values | (tuned_passes(winner, trial) if tunes else {}), rows)


@contextlib.contextmanager
def undoing(
    model: LinearModel, data: Data, replace: Callable[[LinearModel], None]
) -> Iterator[None]:
    """After an error, put back the rows that a small batch can touch, or else a copy of all."""
    settings = model.settings
    is_small = not isinstance(data, InFile) and len(data.batch.hashes) < model.index.row_count
    copy = model.copy() if not is_small or model.rule.couples_classes() else None
    if not copy:
        hashes = np.concatenate([it.hashes.copy() for it in data.batches(settings, True)])
        rows = model.index.rows_of(hashes, adds=True)
        values, state, normalisers = (
            model.get_rows(rows),
            model.state.copy(),
            model.normalisers.copy(),
        )
    try:
        yield
    except BaseException:
        if copy:
            replace(copy)
        else:
            model.set_rows(rows, values)
            model.state[:], model.normalisers[:] = state, normalisers
        raise
