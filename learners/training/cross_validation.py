"""This module trains with the batch `Solver`, and chooses the L2 strength by cross-validation."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expansion import Expander
from features.hashing import CONSTANT_HASH
from features.kernels import Array
from features.spans import offsets_of
from learners.epochs import Log, silent
from learners.linear.metrics import merit
from learners.linear.model import LinearModel
from learners.linear.state import SCALE, SQUARES, WEIGHT
from learners.linear.tasks.task import Task, task_of
from learners.options.table import UPDATE, UPDATE_SWITCHES
from learners.solver import Solver, SparseMatrix, scores_of
from learners.training.configuration import BaseDataset, Configuration
from learners.training.passes import Callbacks, HeldOut, PassRecord, TrainingResult, TrialSummary
from learners.training.sweep import rounded

#: With more values or weights than this, counted over all outputs, online passes are better.
MOST_VALUES, MOST_WEIGHTS = 100_000_000, 120_000
#: This maps a number of folds to the largest problem that gets it. A lone fold holds out a quarter.
_FOLDS = {8: 600_000, 4: 2_500_000, 1: math.inf}
_FEWEST_TO_VALIDATE = 16
_STEP, _MOST_STEPS = 4.0, 16
#: Each loss has a least strength, and a default strength for data that is too small to validate.
_STRENGTHS = {"squared": (1e-7, 1e-3), "poisson": (1e-4, 1e-2), "": (1e-4, 0.1)}
_ROUGH, _FINE, _EXACT = 1e-6, 1e-9, 1e-22
_NO_STRENGTH = 1e-9  # This replaces an l2 of 0, under which separable classes have no optimum.
_SURELY_A_COPY = 10  # Equal rows with at least this many features are taken for copies.
_PERHAPS_A_COPY, _FEWEST_ORIGINALS = 4, 50
_NEVER_HELD_OUT = -1
#: A smaller problem is solved before anyone could read its progress.
_SLOW_SIZE = 100_000
#: After an exact fit, AdaGrad would have no sums, and would let the next row take a full step.
_LEAST_NOISE = 0.1


class SolverTargets(NamedTuple):
    """`SolverTargets` holds the examples' targets and importances, as the solver takes them."""

    values: Array  # As `Task.targets_in` gives them.
    importances: Array

    @classmethod
    def of(cls, task: Task, batches: Iterable[Batch]) -> SolverTargets:
        parts = (
            (task.targets_in(batch), batch.labels["importance"].astype(float)) for batch in batches
        )
        return cls(*map(np.concatenate, zip(*parts)))


def _matrix_of(model: LinearModel, batches: list[Batch], is_limited: bool) -> SparseMatrix | None:
    """Return the examples, with their interactions and n-grams, as a `SparseMatrix`.

    Column i is the feature in row i of the model's weight table. With ``is_limited``, return None
    if the problem is too large for the solver.
    """
    # A bytearray grows in place, where joining arrays would take twice the memory.
    columns, values, sizes, outputs = bytearray(), bytearray(), [], model.settings.classes
    for piece in itertools.chain(
        *(Expander(model.settings.recipe).pieces(batch) for batch in batches)
    ):
        columns += model.index.rows_of(piece.hashes, adds=True).data
        values += piece.values.data
        sizes.append(np.diff(piece.row_offsets))
        is_large = model.index.row_count * outputs > MOST_WEIGHTS
        if is_limited and (is_large or len(values) // 4 * outputs > MOST_VALUES):
            return None
    offsets = offsets_of(np.concatenate(sizes))
    return SparseMatrix(
        np.frombuffer(columns, np.uint32),
        np.frombuffer(values, np.float32),
        offsets,
        model.index.row_count,
    )


def _assign_folds(
    matrix: SparseMatrix,
    targets: SolverTargets,
    has_classes: bool,
    count: int,
    seed: int,
    is_wary: bool,
) -> Array:
    """Return each example's fold number, or -1 if it is never to be held out.

    Folds are stratified by label, and duplicate examples go in the same fold. Short examples also
    recur by chance, so they count as duplicates only if ``is_wary``, and if their labels show it.
    """
    used = np.flatnonzero(targets.importances)
    directions = np.random.default_rng(seed).random((matrix.width, 1))
    fingerprints, labels = scores_of(matrix, directions)[used, 0], targets.values[used, 0]
    order = np.argsort(fingerprints)
    is_copied = is_wary and _are_copies(fingerprints[order], labels[order])
    order = order[np.argsort(labels[order], kind="stable")]
    used, fingerprints, labels = used[order], fingerprints[order], labels[order]
    is_new = np.diff(matrix.offsets)[used] < (_PERHAPS_A_COPY if is_copied else _SURELY_A_COPY)
    is_new[1:] |= (np.diff(fingerprints) != 0) | (np.diff(labels) != 0)
    is_new[0] = True
    folds = np.full(len(targets.values), _NEVER_HELD_OUT)
    if is_new.sum() >= _FEWEST_TO_VALIDATE:
        folds[used] = (np.cumsum(is_new) + count // 2) % count
    if has_classes:  # The only example of a class could not be predicted under any strength.
        classes = labels.astype(int)
        folds[used[np.bincount(classes, is_new)[classes] == 1]] = _NEVER_HELD_OUT
    return folds


def _are_copies(fingerprints: Array, labels: Array) -> bool:
    """Return whether equal examples, which are next to each other, nearly always share a label."""
    is_equal, is_unlike = np.diff(fingerprints) == 0, np.diff(labels) != 0
    if not is_equal.any() or (~is_equal).sum() < _FEWEST_ORIGINALS:
        return False
    return bool(is_unlike[is_equal].mean() < is_unlike[~is_equal].mean() / 4)


class _Path:
    """A `_Path` is a regularisation path: it cross-validates L2 strengths, and keeps the results.

    Each new strength is warm-started from the solution of the nearest strength already tried.
    """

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

    def cost(self, strength: float) -> float:
        if strength not in self.results:
            self._try(strength)
        result = self.results[strength]
        return -merit(result["loss"], {name: result[name] for name in self._metrics})

    def start_for(self, strength: float) -> Array:
        shape = self._solver.matrix.width, self._learned.shape[1], self._solver.outputs
        nearest = min(
            self.solutions, key=lambda tried: abs(tried - strength) / (tried + strength), default=0
        )
        return self.solutions.get(nearest, np.zeros(shape))

    def _try(self, strength: float) -> None:
        solver, targets = self._solver, self._targets
        tolerance = _ROUGH if solver.matrix.values.size > _FOLDS[8] // 1000 else _EXACT
        weights = solver.solve(self._learned, strength, self.start_for(strength), tolerance)
        loss = solver.loss_and_gradient(weights, self._tested)[0] / self._tested.sum()
        self.solutions[strength], self.results[strength] = weights, {"loss": float(loss)}
        l2 = strength / targets.importances.sum()
        self._log(f"l2 = {l2:.3g}: held-out loss {loss:.6f}")
        if self._metrics:
            self.results[strength] |= self.held_out(strength).measure(self._metrics)

    def held_out(self, strength: float) -> HeldOut:
        """Return each held-out example's scores under a strength that has been tried."""
        rows, folds = np.nonzero(self._tested)
        scores = scores_of(self._solver.matrix, self.solutions[strength])[rows, folds]
        return HeldOut(
            self._task, scores, self._targets.values[rows], self._targets.importances[rows]
        )

    def best(self, first: float, least: float) -> tuple[float, float]:
        """Search for the best L2 strength, starting at ``first`` and never going below ``least``.

        Return the best strength that was tried, and an estimate of the optimum. That estimate is
        the minimum of a parabola through the held-out losses at that strength and its two
        neighbours.
        """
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


def _needs_online_learner(configuration: Configuration) -> bool:
    """Return whether an option is in use that only the online learner has."""
    options, settings = configuration.options, configuration.settings
    is_update_given = any(
        option.name in UPDATE_SWITCHES or getattr(options, option.name) != option.default
        for option in options.given_in(UPDATE)
        if option.name != "l2"
    )
    return bool(
        is_update_given or settings.reductions or settings.subsample or options.initial_constant
    )


class SolverProblem:
    """A `SolverProblem` holds examples as the batch solver takes them, divided into folds."""

    def __init__(
        self,
        configuration: Configuration,
        model: LinearModel,
        matrix: SparseMatrix,
        batches: list[Batch],
    ) -> None:
        self._options, self._metrics = configuration.options, configuration.schedule.metrics
        self.model, self.matrix, self._loss = model, matrix, model.task.smooth_loss() or ""
        self.targets, self.is_validated = SolverTargets.of(model.task, batches), len(batches) > 1
        is_training = np.arange(len(self.targets.values)) < batches[0].row_count
        self.importances = self.targets.importances * is_training
        self._size = max(len(matrix.values), 50 * matrix.width) * model.settings.classes
        if self.is_validated and not batches[1].labels["importance"].any():
            raise InputError("the validation data has no labelled example")
        counts = (count for count, most in _FOLDS.items() if self._size <= most)
        self._fold_count = 1 if self.is_validated else next(counts)
        self._is_training = is_training

    @functools.cached_property
    def folds(self) -> Array:
        """Return the fold that holds out each example, or -1."""
        return self._assigned(is_wary=False)

    def folds_without_copies(self) -> Array:
        """Return folds for a model that can memorise even a short example from its copy."""
        return self._assigned(is_wary=True)

    def _assigned(self, is_wary: bool) -> Array:
        if self.is_validated:
            return np.where(self._is_training, _NEVER_HELD_OUT, 0)
        has_classes, seed = self._loss in ("logistic", "softmax"), self._options.random_seed
        count = max(self._fold_count, 4)
        return _assign_folds(self.matrix, self.targets, has_classes, count, seed, is_wary)

    @property
    def can_validate(self) -> bool:
        """Return whether there are enough examples to hold some out."""
        is_held_out = (self.folds != _NEVER_HELD_OUT) & (self.folds < self._fold_count)
        return bool(self.targets.importances[is_held_out].any())

    @classmethod
    def of(
        cls,
        configuration: Configuration,
        batch: Batch,
        validation: Batch | None,
        is_limited: bool = True,
    ) -> SolverProblem | None:
        """Return the problem, or None unless the loss is smooth and the data is small enough."""
        loss = task_of(configuration.settings).smooth_loss()
        if loss is None or _needs_online_learner(configuration):
            return None
        model = LinearModel(configuration.settings.replace(l2=0.0, softmax=loss == "softmax"))
        batches = [batch, validation] if validation else [batch]
        matrix = _matrix_of(model, batches, is_limited)
        return None if matrix is None else cls(configuration, model, matrix, batches)

    def solver(self, loss: str = "", targets: Array | None = None) -> Solver:
        """Return a `Solver` of these examples. It may be given another loss, and other targets."""
        model, targets = self.model, self.targets.values if targets is None else targets
        constant = (
            model.index.rows_of([CONSTANT_HASH])[0] if model.settings.recipe.constant else None
        )
        outputs = model.settings.classes
        return Solver(self.matrix, loss or self._loss, targets, outputs, self.importances, constant)

    def log(self, callbacks: Callbacks) -> Log:
        return callbacks.log if self._size > _SLOW_SIZE else silent

    def solve(self, callbacks: Callbacks) -> TrainingResult:
        """Train the model that minimises the mean loss plus the L2 penalty, and return the result.

        If the user gave no ``l2``, it is first chosen on held-out examples.
        """
        model, loss, importances = self.model, self._loss, self.importances
        solver, total, log = self.solver(), float(importances.sum()), self.log(callbacks)
        path = _Path(
            solver, self.targets, self.folds, self._fold_count, model.task, self._metrics, log
        )
        # A strength penalises the summed loss, and l2 the mean loss, so strength = l2 * total.
        unit = _STEP ** math.floor(math.log(total / np.count_nonzero(importances), _STEP) + 0.1)
        least, usual = (unit * strength for strength in _STRENGTHS.get(loss, _STRENGTHS[""]))
        l2 = self._options.given.get("l2")
        tried = strength = usual if l2 is None else max(l2 * total, _NO_STRENGTH * unit)
        if l2 is None and self.can_validate:
            tried, strength = path.best(_STEP * unit, least)
            l2 = rounded(strength / total)
            strength = l2 * total
        elif self.can_validate and (self.is_validated or self._metrics or self._options.sweep):
            path.cost(strength)
        start = path.start_for(tried).mean(axis=1, keepdims=True)
        tolerance = _FINE if self._fold_count < 8 else _EXACT
        weights = solver.solve(importances[:, None], strength, start, tolerance)
        mean_loss = solver.loss_and_gradient(weights, importances[:, None])[0] / total
        noise = 2 * max(mean_loss, _LEAST_NOISE) if loss == "squared" else 1.0
        _install(model, solver, weights[:, 0], noise, total)

        def summary(strength: float) -> TrialSummary:
            measures = path.results.get(strength, {})
            metrics = {name: measures.get(name, math.nan) for name in self._metrics}
            return TrialSummary({"l2": strength / total}, measures.get("loss", math.nan), metrics)

        best, l2 = summary(tried), strength / total if l2 is None else l2
        callbacks.log(f"chose l2={l2:g}")
        trials = tuple(map(summary, sorted(path.results)))
        history = [PassRecord(mean_loss, best.loss)]
        held_out = path.held_out(tried) if tried in path.solutions else None
        return TrainingResult(model, history, best.metrics, {"l2": l2}, trials, held_out=held_out)


def _problem_in(dataset: BaseDataset, configuration: Configuration) -> SolverProblem | None:
    batches = dataset.batches_for_automatic_training(configuration)
    return SolverProblem.of(configuration, *batches) if batches else None


def suits_each(dataset: BaseDataset, configurations: list[Configuration]) -> bool:
    """Return whether the solver can train all of a sweep's configurations, and compare them."""
    problems = (_problem_in(dataset, configuration) for configuration in configurations)
    has_one_loss = len({configuration.settings.loss for configuration in configurations}) == 1
    return has_one_loss and all(problem and problem.can_validate for problem in problems)


def solve_each(
    dataset: BaseDataset, configurations: list[Configuration], callbacks: Callbacks
) -> TrainingResult:
    """Solve each configuration of a sweep as it would be solved alone, and return the best."""
    best, highest, trials = None, -math.inf, []
    for configuration in configurations:
        problem = _problem_in(dataset, configuration)
        assert problem
        result = problem.solve(callbacks)
        loss = result.history[0].held_out_loss
        trials.append(TrialSummary(configuration.values, loss, result.metrics, best_pass=1))
        if (score := merit(loss, result.metrics)) > highest or best is None:
            best, highest = result._replace(chosen=configuration.values), score
    assert best
    marked = (trial._replace(is_best=trial.values is best.chosen) for trial in trials)
    return best._replace(trials=tuple(marked))


def _install(
    model: LinearModel, solver: Solver, weights: Array, noise: float, total: float
) -> None:
    """Copy the solver's weights into the model, and prepare it for further online learning.

    AdaGrad's sums of squared gradients are set as if after one pass, so that later steps are small.
    They are proportional to ``noise``. ``total`` is the sum of the examples' importances.
    """
    squares = noise * solver.powers(solver.curvatures)[1:, 2]
    set_weights(model, np.arange(1, len(weights)), weights[1:], squares, solver.largest[1:])
    model.state["time"] = total


def set_weights(
    model: LinearModel, rows: Array, weights: Array, squares: Array, largest: Array
) -> None:
    """Set some rows' weights, their sums of squared gradients, and their largest feature values."""
    values = np.zeros((len(rows), 3, weights.shape[1]), np.float32)
    values[:, WEIGHT], values[:, SQUARES] = weights, np.clip(squares, 1e-30, 1e30)[:, None]
    values[:, SCALE] = np.minimum(largest, 1e18)[:, None]
    model.set_rows(rows, values)
