"""Fits the regularised optimum, and chooses the strength of L2 by cross-validation."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import Expander
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.spans import offsets_of
from learners.epochs import Log, silent
from learners.estimators.fitting import Fit
from learners.linear.metrics import measure_scores, merit
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.state import SCALE, SQUARES, WEIGHT
from learners.linear.tasks.task import Task, task_of
from learners.solver import Solver, SparseMatrix, scores_of
from learners.training.passes import PassRecord
from learners.training.sweep import rounded

#: Past these, times the outputs, passes of the online learner are the better tool.
MOST_VALUES, MOST_WEIGHTS = 100_000_000, 120_000
#: The folds that are solved at once, up to so many values. One fold holds out a quarter.
_FOLDS = {8: 600_000, 4: 2_500_000, 1: math.inf}
_FEWEST_TO_VALIDATE = 16
_STEP, _MOST_STEPS = 4.0, 16
#: The least strength, and the one for data too small to choose by.
_STRENGTHS = {"squared": (1e-7, 1e-3), "poisson": (1e-4, 1e-2), "": (1e-4, 0.1)}
_ROUGH, _FINE, _EXACT = 1e-6, 1e-9, 1e-22
_NO_STRENGTH = 1e-9  # For an l2 of 0, under which separable classes have no optimum.
_SURELY_A_COPY = 10  # Features.
_NEVER_HELD_OUT = -1
#: A smaller problem is solved before anyone could read its progress.
_SLOW_SIZE = 100_000
#: After an exact fit, AdaGrad would have no sums, and would let the next row take a full step.
_LEAST_NOISE = 0.1


class SolverTargets(NamedTuple):
    values: Array  # As `Task.targets_in` gives them.
    importances: Array

    @classmethod
    def of(cls, task: Task, batches: Iterable[Batch]) -> SolverTargets:
        parts = ((task.targets_in(it), it.labels["importance"].astype(float)) for it in batches)
        return cls(*map(np.concatenate, zip(*parts)))


def _design_of(model: LinearModel, batches: list[Batch]) -> SparseMatrix | None:
    """The expanded examples, whose columns are the model's rows; None if they are too many."""
    columns, values, sizes, outputs = [], [], [], model.settings.classes
    for piece in itertools.chain(*(Expander(model.settings.recipe).pieces(it) for it in batches)):
        columns.append(model.index.rows_of(piece.hashes, adds=True))
        values.append(piece.values.copy())
        sizes.append(np.diff(piece.row_offsets))
        is_large = model.index.row_count * outputs > MOST_WEIGHTS
        if is_large or sum(map(len, values)) * outputs > MOST_VALUES:
            return None
    offsets = offsets_of(np.concatenate(sizes))
    return SparseMatrix(
        np.concatenate(columns), np.concatenate(values), offsets, model.index.row_count
    )


def _assign_folds(
    design: SparseMatrix, targets: SolverTargets, has_classes: bool, count: int, seed: int
) -> Array:
    """Each example's fold. Each fold gets its share of every label, and copies stay together."""
    used = np.flatnonzero(targets.importances)
    directions = np.random.default_rng(seed).random((design.width, 1))
    fingerprints, labels = scores_of(design, directions)[used, 0], targets.values[used, 0]
    order = np.argsort(fingerprints)
    order = order[np.argsort(labels[order], kind="stable")]
    used, fingerprints, labels = used[order], fingerprints[order], labels[order]
    is_new = np.diff(design.offsets)[used] < _SURELY_A_COPY  # Short rows recur by chance.
    is_new[1:] |= (np.diff(fingerprints) != 0) | (np.diff(labels) != 0)
    is_new[0] = True
    folds = np.full(len(targets.values), _NEVER_HELD_OUT)
    if is_new.sum() >= _FEWEST_TO_VALIDATE:
        folds[used] = (np.cumsum(is_new) + count // 2) % count
    if has_classes:  # The only example of a class could not be predicted under any strength.
        classes = labels.astype(int)
        folds[used[np.bincount(classes, is_new)[classes] == 1]] = _NEVER_HELD_OUT
    return folds


class _Path:
    """The folds' solutions for some strengths, each started from its neighbour's."""

    def __init__(
        self,
        solver: Solver,
        targets: SolverTargets,
        folds: Array,
        count: int,
        task: Task,
        metrics: tuple[str, ...],
        log: Log,
    ) -> None:
        self._log = log
        self._solver, self._targets, self._task, self._metrics = solver, targets, task, metrics
        is_held_out = folds[:, None] == np.arange(count)
        self._learned = targets.importances[:, None] * ~is_held_out
        self._tested = targets.importances[:, None] * is_held_out
        self.solutions: dict[float, Array] = {}
        self.results: dict[float, dict[str, float]] = {}

    def has_tests(self) -> bool:
        return bool(self._tested.any())

    def cost(self, strength: float) -> float:
        if strength not in self.results:
            self._try(strength)
        result = self.results[strength]
        return -merit(result["loss"], {name: result[name] for name in self._metrics})

    def start_for(self, strength: float) -> Array:
        shape = self._solver.design.width, self._learned.shape[1], self._solver.outputs
        nearest = min(
            self.solutions, key=lambda it: abs(it - strength) / (it + strength), default=0
        )
        return self.solutions.get(nearest, np.zeros(shape))

    def _try(self, strength: float) -> None:
        solver, targets = self._solver, self._targets
        tolerance = _ROUGH if solver.design.values.size > _FOLDS[8] // 1000 else _EXACT
        weights = solver.solve(self._learned, strength, self.start_for(strength), tolerance)
        loss = solver.loss_and_gradient(weights, self._tested)[0] / self._tested.sum()
        self.solutions[strength], self.results[strength] = weights, {"loss": float(loss)}
        l2 = strength / targets.importances.sum()
        self._log(f"l2 = {l2:.3g}: held-out loss {loss:.6f}")
        if self._metrics:
            rows, folds = np.nonzero(self._tested)
            scores, truth = scores_of(solver.design, weights)[rows, folds], targets.values[rows]
            given = scores, truth, targets.importances[rows]
            self.results[strength] |= measure_scores(self._task, self._metrics, *given)

    def best(self, first: float, least: float) -> tuple[float, float]:
        """Walk downhill. Returns the best strength tried, and the bottom of a parabola there."""
        best = first
        # A metric such as accuracy is flat in places, so it gets more patience than a loss.
        patience = 3 if self._metrics else 1
        for factor in (_STEP, 1 / _STEP):
            strength, misses = first, 0
            for _ in range(_MOST_STEPS):
                if (strength := strength * factor) < least or misses == patience:
                    break
                is_better = self.cost(strength) < self.cost(best) - 1e-7 * abs(self.cost(best))
                best, misses = (strength, 0) if is_better else (best, misses + 1)
            if best != first and patience == 1:
                break
        around = [best / _STEP, best, best * _STEP]
        if self._metrics or not {*around} <= {*self.results}:
            return best, best
        below, middle, above = map(self.cost, around)
        bend = below - 2 * middle + above
        steps = (below - above) / (2 * bend) if bend > 0 else 0
        return best, best * _STEP ** min(max(steps, -0.5), 0.5)


def fit_optimum(
    settings: Settings,
    batch: Batch,
    validation: Batch | None,
    l2: float | None,
    metrics: tuple[str, ...],
    seed: int,
    is_judged: bool,
    log: Log = silent,
) -> Fit | None:
    """None unless the loss is smooth and the data small enough. ``l2`` weighs the mean loss."""
    if (loss := task_of(settings).smooth_loss()) is None:
        return None
    model = LinearModel(settings._replace(softmax=loss == "softmax"))
    batches = [batch, validation] if validation else [batch]
    if (design := _design_of(model, batches)) is None:
        return None
    targets = SolverTargets.of(model.task, batches)
    is_training = np.arange(len(targets.values)) < batch.row_count
    importances, outputs = targets.importances * is_training, settings.classes
    constant = model.index.rows_of([CONSTANT_HASH])[0] if settings.recipe.constant else None
    solver = Solver(design, loss, targets.values, outputs, importances, constant)
    size, total = max(len(design.values), 50 * design.width) * outputs, float(importances.sum())
    if validation:
        if not validation.labels["importance"].any():
            raise InputError("the validation data has no labelled example")
        count, folds = 1, np.where(is_training, _NEVER_HELD_OUT, 0)
    else:
        count = next(it for it, most in _FOLDS.items() if size <= most)
        folds = _assign_folds(design, targets, loss in ("logistic", "softmax"), max(count, 4), seed)
    path = _Path(
        solver, targets, folds, count, model.task, metrics, log if size > _SLOW_SIZE else silent
    )
    unit = _STEP ** math.floor(math.log(total / np.count_nonzero(importances), _STEP) + 0.1)
    least, usual = (unit * it for it in _STRENGTHS.get(loss, _STRENGTHS[""]))
    tried = strength = usual if l2 is None else max(l2 * total, _NO_STRENGTH * unit)
    if l2 is None and path.has_tests():
        tried, strength = path.best(_STEP * unit, least)
        l2 = rounded(strength / total)
        strength = l2 * total
    elif path.has_tests() and (validation or metrics or is_judged):
        path.cost(strength)
    start = path.start_for(tried).mean(axis=1, keepdims=True)
    weights = solver.solve(importances[:, None], strength, start, _FINE if count < 8 else _EXACT)
    mean_loss = solver.loss_and_gradient(weights, importances[:, None])[0] / total
    noise = max(mean_loss, _LEAST_NOISE) if loss == "squared" else 0.5
    _install(model, solver, weights[:, 0], noise, total)
    result = path.results.get(tried, {"loss": math.nan})
    rows: list[dict[str, Any]] = [
        {"params": {"l2": it / total}, **each} for it, each in sorted(path.results.items())
    ]
    measured = {name: result.get(name, math.nan) for name in metrics}
    chosen = {"l2": strength / total if l2 is None else l2}
    history = [PassRecord(mean_loss, result["loss"])]
    return Fit(model, history, measured, chosen, rows, is_optimum=True)


def _install(
    model: LinearModel, solver: Solver, weights: Array, noise: float, total: float
) -> None:
    """Also give AdaGrad the sums of one pass, so that `partial_fit` goes on with small steps."""
    values = np.zeros((len(weights), 3, weights.shape[1]), np.float32)
    squares = 2 * noise * solver.powers(solver.curvatures)[:, 2]
    values[:, WEIGHT], values[:, SQUARES] = weights, np.clip(squares, 1e-30, 1e30)[:, None]
    values[:, SCALE] = np.minimum(solver.largest, 1e18)[:, None]
    model.set_rows(np.arange(1, len(weights)), values[1:])
    model.state["time"] = total
