"""Trains an estimator's linear model: once, on from where it was, or in a sweep."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.objects import Examples
from features.tables.schema import Schema
from learners.linear.data import Data, InMemory
from learners.linear.lookup import IndexedBatch
from learners.linear.model import Constant, LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of
from learners.training.passes import BestModel, PassRecord, Resources, Schedule, Trainer
from learners.training.sweep import Configuration, Sweep, comparable, grid, tune, tuned_passes

NOTHING_TO_LEARN = "no example has a label and a weight above zero"
_SMALLEST = 1e-15
_DENSE_RATE = 2.0
_FEW_FEATURES = 10_000
_USUAL_LABELS = 0.1, 10


class Fit(NamedTuple):
    model: LinearModel
    history: list[PassRecord]
    metrics: dict[str, float]
    values: dict[str, Any]  # Of a sweep: the winner's parameters, and a row for each trial.
    rows: list[dict[str, Any]]
    best_pass: int = 1
    is_optimum: bool = False  # Whether the batch solver found it.

    def scaled(self, label_scale: float) -> Fit:
        """With the losses and errors in the units of labels that were divided by this."""
        unit = label_scale if self.model.settings.loss == "quantile" else label_scale**2
        units = {"loss": unit, "rmse": label_scale, "mae": label_scale}

        def in_units(numbers: dict[str, Any]) -> dict[str, Any]:
            return numbers | {name: numbers[name] * units[name] for name in units.keys() & numbers}

        history = [PassRecord(*(loss * unit for loss in record)) for record in self.history]
        rows = [*map(in_units, self.rows)]
        return self._replace(history=history, metrics=in_units(self.metrics), rows=rows)

    @property
    def loss_name(self) -> str:
        """What the losses in `history` measure. As in VW, passes over classes count mistakes."""
        settings = self.model.settings
        if self.is_optimum:
            names = {"poisson": "half the Poisson deviance"}
        elif settings.task != "scalar" or settings.binary:
            return "error rate" if settings.task in ("scalar", "oaa") else "cost"
        else:
            names = {"poisson": "Poisson deviance"}
        names |= {"logistic": "log loss", "squared": "squared error"}
        return names.get(settings.loss, f"{settings.loss} loss")


def suited_to(
    examples: Examples, settings: Settings, is_automatic: bool, schema: Schema | None
) -> tuple[Settings, Constant | None]:
    """VW's rate suits sparse features and labels of about 1, so adjust it unless it is given."""
    rule, batch, columns = rule_of(settings), examples.batch, examples.columns
    usual = rule.value_of(rule.rate_setting)
    if not settings.adaptive or getattr(settings, rule.rate_setting) is not None:
        return settings, None
    width = (
        len(schema.columns) if schema else len(columns) if isinstance(columns, list) else columns
    )
    is_dense = width is not None and len(batch.hashes) > batch.row_count * width / 2
    rate, start = _DENSE_RATE if is_dense and is_automatic else usual, 0.0
    labels = batch.costs["cost"] if len(batch.costs) else batch.labels["target"]
    labels = labels[~np.isnan(labels)].astype(np.float64)
    if task_of(settings).is_regression() and len(labels):
        is_near_one = _USUAL_LABELS[0] < np.abs(labels).max() < _USUAL_LABELS[1]
        if not is_near_one or (is_automatic and is_dense):
            start = float(labels.mean())
            rate = min(rate, 1.0) * (float(labels.std()) or abs(start) or 1.0)
    changes: dict[str, Any] = {} if rate == usual else {rule.rate_setting: rate}
    constant = CONSTANT_HASH % (1 << settings.slot_bits), (start,) * settings.classes
    return settings._replace(**changes), constant if start and settings.recipe.constant else None


def require_learnable(batch: Batch) -> None:
    """The online learner squares values in 32 bits. Only a schema scales them first."""
    sizes = abs(batch.values)
    is_tiny = sizes < _SMALLEST
    vanishes = is_tiny.any() and not np.isin(batch.hashes[is_tiny], batch.hashes[~is_tiny]).all()
    if vanishes or sizes.max(initial=0) > 1 / _SMALLEST:
        limits = f"{_SMALLEST:g} to {1 / _SMALLEST:g}"
        raise InputError(f"a feature's largest value is outside {limits}: scale it")


def fit_once(
    runner: Runner,
    data: Data,
    validation: Data | None,
    schedule: Schedule,
    resources: Resources,
    client: Any = None,
    may_learn_nothing: bool = False,
) -> Fit:
    winner, one_pass = BestModel(), None
    keeps = schedule.passes > 1 and client is None
    trainer = Trainer(data, validation, runner.indexers, resources, keeps)
    if client is not None:
        from learners.training.cluster import ClusterTrainer

        one_pass = ClusterTrainer(client, runner, data).one_pass
    (trial,) = trainer.train([runner], schedule, winner, one_pass)
    if not (trial.totals["labeled_weight"].any() or may_learn_nothing):
        raise InputError(NOTHING_TO_LEARN)
    best = winner.best.model if winner.best else runner.model
    return Fit(best, trial.history, trial.metrics, {}, [], trial.best_pass)


def fit_sweep(
    choices: dict[str, list[Any]],
    tunes: bool,
    combine: Callable[[dict[str, Any]], Configuration],
    data_for: Callable[[Configuration], tuple[Data, Data | None]],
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
    values = winner.values | (tuned_passes(winner, trial) if tunes else {})
    return Fit(model, trial.history, trial.metrics, values, trial_rows(sweep))


def trial_rows(sweep: Sweep) -> list[dict[str, Any]]:
    return [
        {"params": it.values, "loss": each.loss, **each.metrics, "best_pass": each.best_pass}
        for it, each in sweep.trials
    ]


def is_small(data: Data) -> bool:
    """Whether setting up would take longer than learning it."""
    return isinstance(data, InMemory) and len(data.batch.hashes) <= _FEW_FEATURES


class Checkpoint:
    """The model as it is before it learns from some data, of which `note` must get each piece.

    Of a batch that is smaller than the model, only the rows that it touches are kept.
    """

    def __init__(self, model: LinearModel, data: Data) -> None:
        is_smaller = isinstance(data, InMemory) and len(data.batch.hashes) < model.index.row_count
        self._is_copy = model.rule.couples_classes() or not (is_smaller or is_small(data))
        self._model = model.copy() if self._is_copy else model
        self._state, self._normalisers = self._model.state.copy(), model.normalisers.copy()
        self._parts: list[tuple[Array, Array]] = []

    def note(self, indexed: IndexedBatch) -> None:
        self.keep(indexed.lookup.rows[: len(indexed.batch.hashes)])

    def keep(self, rows: Array) -> None:
        """Remember some rows of the model's table, which are about to change."""
        if not self._is_copy:
            self._parts.append((rows.copy(), self._model.get_rows(rows)))

    def restored(self) -> LinearModel:
        for rows, values in reversed(self._parts):
            self._model.set_rows(rows, values)
        self._model.state[:], self._model.normalisers[:] = self._state, self._normalisers
        return self._model
