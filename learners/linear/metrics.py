"""This module measures predictions as scikit-learn does, with importances as the weights.

A task supplies the columns that a metric needs, each with an entry for each example:

- ``truth`` and ``predicted`` are classes, counted from 0.
- ``scores`` rank the examples, for each class or for the second of two classes.
- ``chance`` is the probability that the model gave to the true class.
- ``is_right`` says whether the model's choice is correct.
- ``error`` is the error of a predicted number.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.kernels import Array
from learners.linear.model import LinearModel
from learners.linear.results import ScoredGroups
from learners.linear.tasks.task import Task
from learners.options.table import METRICS, POLICY_METRICS


def _area_under_curve(weights: Array, is_positive: Array, scores: Array) -> float:
    """Return the chance that a positive example outranks a negative one. A tie counts half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (
        np.bincount(ranks, weights * mask) for mask in (is_positive, ~is_positive)
    )
    pairs = positives.sum() * negatives.sum()
    return positives @ (np.cumsum(negatives) - negatives / 2) / pairs if pairs else math.nan


def _auc(weights: Array, truth: Array, scores: Array) -> float:
    if scores.shape[1] <= 2:
        return _area_under_curve(weights, truth == 1, scores[:, -1])
    areas = [
        _area_under_curve(weights, truth == label, scores[:, label]) for label in np.unique(truth)
    ]
    return float(np.mean(areas))


def _f1(weights: Array, truth: Array, predicted: Array) -> float:
    """Return the F1 of class 1 for two classes. For more, average over the classes that occur."""
    size = max(truth.max(), predicted.max(), 1) + 1
    hits = np.bincount(truth, weights * (truth == predicted), size)
    sizes = np.bincount(truth, weights, size) + np.bincount(predicted, weights, size)
    scores = 2 * hits / np.where(sizes > 0, sizes, 1)
    return scores[1] if size == 2 else scores[np.union1d(truth, predicted)].mean()


def _mean(weights: Array, values: Array) -> float:
    return weights @ values / weights.sum()


def _log_loss(weights: Array, chance: Array) -> float:
    return _mean(weights, -np.log(np.maximum(chance, np.finfo(float).eps)))


class _Metric(NamedTuple):
    name: str
    columns: tuple[str, ...]
    measure: Callable[..., float]


_METRICS = [
    _Metric("auc", ("truth", "scores"), _auc),
    _Metric("logloss", ("chance",), _log_loss),
    _Metric("accuracy", ("is_right",), _mean),
    _Metric("accuracy", ("truth", "predicted"), lambda weights, a, b: _mean(weights, a == b)),
    _Metric("f1", ("truth", "predicted"), _f1),
    _Metric("rmse", ("error",), lambda weights, error: math.sqrt(_mean(weights, error**2))),
    _Metric("mae", ("error",), lambda weights, error: _mean(weights, np.abs(error))),
    # These keep running sums instead of columns: see `bandits.evaluation`.
    *(_Metric(name, ("propensity",), NotImplemented) for name in POLICY_METRICS),
]
_HIGHER_IS_BETTER = ("auc", "accuracy", "f1")


def metrics_for(task: Task, names: Sequence[str]) -> list[_Metric]:
    possible = {
        metric.name: metric for metric in _METRICS if {*metric.columns} <= {*task.metrics.columns()}
    }
    for name in names:
        if name not in METRICS:
            raise InputError(f"the metric '{name}' is not one of {', '.join(METRICS)}")
        if name not in possible:
            advice = "; it needs --loss_function logistic" * (name == "logloss")
            raise InputError(f"this model has {', '.join(possible)}, and no {name}{advice}")
    return [possible[name] for name in names]


def merit(loss: float, metrics: dict[str, float]) -> float:
    """Return a number for comparing models, where higher is better.

    It is the first of the ``metrics``. If there is none, or it is NaN, ``loss`` is used instead.
    Losses and errors are negated.
    """
    name, value = next(iter(metrics.items()), ("", math.nan))
    return -loss if math.isnan(value) else value if name in _HIGHER_IS_BETTER else -value


def _measured(
    metrics: list[_Metric], columns: dict[str, Array], weights: Array
) -> dict[str, float]:
    return {
        metric.name: float(metric.measure(weights, *map(columns.get, metric.columns)))
        for metric in metrics
    }


def measure_scores(
    task: Task, names: Sequence[str], scores: Array, targets: Array, weights: Array
) -> dict[str, float]:
    """Compute the metrics in ``names`` from ``scores[example, class]``.

    ``targets`` has the right answers, in the form that `Task.targets_in` returns.
    """
    columns = task.metrics.columns_from(scores, targets)
    if columns.keys() == {"error"} and (others := {*names} - {"rmse", "mae"}):
        raise InputError(f"a regression has rmse and mae, and no {min(others)}")
    return _measured(metrics_for(task, names), columns, weights)


class Evaluation:
    """An `Evaluation` collects a model's results on labeled examples, and computes metrics.

    In a sweep, each variant of the model has its own.
    """

    estimates = None  # Only a bandit's evaluation has these.

    def __init__(self, model: LinearModel, names: Sequence[str]) -> None:
        self._model, self._task, self._metrics = model, model.task, metrics_for(model.task, names)
        self._columns = {column for metric in self._metrics for column in metric.columns}
        self._parts: dict[bool, list[dict[str, Array]]] = {False: [], True: []}

    def add(self, batch: Batch, scored: ScoredGroups) -> None:
        outcomes = scored.outcomes
        columns = {name: self._task.metrics.observe(name, batch, scored) for name in self._columns}
        columns["weights"] = outcomes["weight"]
        counts = ~np.isnan(outcomes["target"]) & (outcomes["weight"] > 0)
        for is_held_out, parts in self._parts.items():
            if (chosen := counts & (outcomes["is_held_out"] == is_held_out)).any():
                parts.append({name: column[chosen] for name, column in columns.items()})

    def take(self) -> dict[str, float]:
        """Return the metrics of the results collected so far, and discard those results.

        If any examples were held out, only those are measured.
        """
        parts, self._parts = self._parts[True] or self._parts[False], {False: [], True: []}
        if not parts:
            return {metric.name: math.nan for metric in self._metrics}
        whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if "predicted" in whole:
            lowest = self._model.state_of("lowest")
            whole["predicted"] = self._task.metrics.predicted_classes(whole["predicted"], lowest)
        return _measured(self._metrics, whole, whole["weights"].astype(np.float64))
