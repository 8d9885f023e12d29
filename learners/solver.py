"""This module is the batch solver, which minimises an L2-penalised loss by L-BFGS.

It is for data that is small enough for about a hundred passes. The objective is the sum of the
weighted losses, plus ``strength / 2`` times the sum of the squared weights. Several
cross-validation folds are solved at once; each fold has its own importances for the examples. An
*output* is one of the scores that the model gives an example, such as one class's score.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.kernels import Array, Fixed, jit, kernel
from features.threads import available_cores, run_together
from learners.lbfgs import Preconditioner, minimise
from learners.logistic import softmax

if TYPE_CHECKING:
    from learners.term_matrix import TermMatrix

SMOOTH_LOSSES = ("squared", "logistic", "poisson", "softmax")
_SQUARED, _LOGISTIC, _POISSON, _SOFTMAX = range(4)
#: The commonest features are preconditioned by their whole Hessian, the others by its diagonal.
_MOST_COUPLED, _PAIRS_SUMMED = 256, 2e7
_SHARE_SIZE, _MOST_SHARES = 200_000, 4
#: Many classes that hardly overlap converge slowly, and each step is costly. So one solution may
#: compute about this many scores, within these limits on the number of steps.
_SCORES_AFFORDED, _FEWEST_STEPS, _MOST_STEPS = 250_000_000, 100, 1000
_ROWS_IN_A_SHARE = 5000  # With terms, each share of the rows needs its own copy of all the nodes.
_NO_SCORES = np.zeros((0, 0))
_VANISHING = -40.0  # The exponential of less than this is lost in a sum of doubles.
_USUAL_VALUES = 1e-3, 30


class SparseMatrix(NamedTuple):
    """A `SparseMatrix` holds examples by features, in compressed sparse rows."""

    columns: Array  # uint32
    values: Array  # float32
    offsets: Array
    width: int


class _Objective(NamedTuple):
    loss: int
    targets: Array  # By example, and for squared loss by output. A class is its number.
    importances: Array  # By example and fold.
    folds: int
    outputs: int


@jit
def _loss(loss: int, scores: Array, targets: Array, row: int, outputs: int) -> tuple[float, float]:
    """Return one example's loss, and its second derivative averaged over the outputs.

    Each of the ``scores`` is overwritten with the derivative of the loss by that score.
    """
    if loss == _SOFTMAX:
        right = int(targets[row, 0])
        value = -scores[right]
        value += softmax(scores, outputs, _VANISHING)
        curvature = 0.0
        for at in range(outputs):
            curvature += scores[at] * (1 - scores[at])
        scores[right] -= 1
        return value, curvature / outputs
    value, curvature = 0.0, 0.0
    for at in range(outputs):
        score, target = scores[at], targets[row, at]
        if loss == _SQUARED:
            value += (score - target) ** 2
            curvature, scores[at] = curvature + 2, 2 * (score - target)
        elif loss == _LOGISTIC:
            odds = math.exp(-abs(score))
            chance = (1 if score > 0 else odds) / (1 + odds)
            value += math.log1p(odds) + max(score, 0) - score * target
            curvature, scores[at] = curvature + chance * (1 - chance), chance - target
        else:  # Half the deviance, which is never negative.
            mean = math.exp(min(score, 300))
            value += mean - target + target * (math.log(max(target, 1e-300)) - score)
            curvature, scores[at] = curvature + mean, mean - target
    return value, curvature / outputs


@jit
def _score(matrix: SparseMatrix, row: int, weights: Array, scores: Array, lanes: int) -> None:
    if lanes == 1:
        total = 0.0
        for at in range(matrix.offsets[row], matrix.offsets[row + 1]):
            total += matrix.values[at] * weights[matrix.columns[at]]
        scores[0] = total
        return
    for lane in range(lanes):
        scores[lane] = 0
    for at in range(matrix.offsets[row], matrix.offsets[row + 1]):
        value, first = matrix.values[at], matrix.columns[at] * lanes
        for lane in range(lanes):
            scores[lane] += value * weights[first + lane]


@kernel
def _all_scores(matrix: SparseMatrix, weights: Array, scores: Array) -> None:
    for row in range(len(scores)):
        _score(matrix, row, weights, scores[row], scores.shape[1])


@kernel
def _add_gradient(
    matrix: SparseMatrix,
    objective: _Objective,
    start: int,
    end: int,
    weights: Array,
    gradient: Array,
    curvatures: Array,
    scores: Array,
    others: Array,
) -> float:
    """Add the gradient of the examples ``start:end`` to ``gradient``, and return their loss.

    ``weights`` and ``gradient`` are flattened arrays, indexed by feature, fold and output. Unless
    ``others`` is empty, it has a row for each of these examples, with scores to add to theirs.
    Those are overwritten with the derivatives of the loss.
    """
    total, lanes = 0.0, objective.folds * objective.outputs
    for row in range(start, end):
        _score(matrix, row, weights, scores, lanes)
        for lane in range(lanes if len(others) else 0):
            scores[lane] += others[row - start, lane]
        curvatures[row] = 0
        for fold in range(objective.folds):
            fold_scores = scores[fold * objective.outputs :]
            importance = objective.importances[row, fold]
            if importance:
                loss, curvature = _loss(
                    objective.loss, fold_scores, objective.targets, row, objective.outputs
                )
                total += importance * loss
                curvatures[row] += importance * curvature / objective.folds
            for output in range(objective.outputs):
                fold_scores[output] *= importance
        for lane in range(lanes if len(others) else 0):
            others[row - start, lane] = scores[lane]
        for at in range(matrix.offsets[row], matrix.offsets[row + 1]):
            value, first = matrix.values[at], matrix.columns[at] * lanes
            for lane in range(lanes):
                gradient[first + lane] += value * scores[lane]
    return total


@kernel
def _find_losses(loss: int, scores: Array, targets: Array, losses: Array) -> None:
    for row in range(len(scores)):
        losses[row] = _loss(loss, scores[row], targets, row, scores.shape[1])[0]


@kernel
def _add_powers(matrix: SparseMatrix, importances: Array, sums: Array) -> None:
    """Add to ``sums`` each feature's weighted count, sum and sum of squares.

    The fourth column of ``sums`` gets the feature's largest magnitude.
    """
    for row in range(len(importances)):
        for at in range(matrix.offsets[row], matrix.offsets[row + 1]):
            value, totals = np.float64(matrix.values[at]), sums[matrix.columns[at]]
            totals[0] += importances[row]
            totals[1] += importances[row] * value
            totals[2] += importances[row] * value * value
            totals[3] = max(totals[3], abs(value))


@kernel
def _add_products(
    matrix: SparseMatrix, curvatures: Array, step: int, places: Array, half: Array
) -> None:
    """Add up an estimate of the commonest features' Hessian, from one example in every ``step``.

    ``places`` maps each feature to its index in the Hessian, or to ``len(half)`` to leave it out.
    Each pair of features is added to ``half`` once, so the Hessian is ``half + half.T``.
    """
    for row in range(0, len(curvatures), step):
        for left in range(matrix.offsets[row], matrix.offsets[row + 1]):
            place = places[matrix.columns[left]]
            factor = curvatures[row] * step * matrix.values[left]
            if place < len(half):
                half[place, place] += factor * matrix.values[left] / 2
                for right in range(matrix.offsets[row], left):
                    half[place, places[matrix.columns[right]]] += factor * matrix.values[right]


def scores_of(matrix: SparseMatrix, weights: Array) -> Array:
    """Return ``matrix @ weights``. Further axes of the weights, such as folds, are kept."""
    scores = np.empty((len(matrix.offsets) - 1, weights[0].size))
    _all_scores(matrix, np.ascontiguousarray(weights).reshape(-1), scores)
    return scores.reshape(-1, *weights.shape[1:])


class Solver:
    """A `Solver` finds the weights with the lowest penalised loss on one matrix.

    Weights are indexed by feature, fold and output. The feature ``constant`` has no penalty.
    `with_terms` adds features after the matrix's own.
    """

    def __init__(
        self,
        matrix: SparseMatrix,
        loss: str,
        targets: Array,
        outputs: int,
        importances: Array,
        constant: int | None,
    ) -> None:
        self.matrix, self.outputs = matrix, outputs
        self.terms: TermMatrix | None = None
        self._last_preconditioner: dict[bytes, Preconditioner] = {}
        self._loss, self._targets = SMOOTH_LOSSES.index(loss), np.ascontiguousarray(targets, float)
        self.curvatures = np.zeros(len(importances))
        counts, sums, squares, self.largest = self.powers(importances).T
        self._units = _units(counts, sums, squares, importances.sum())
        self.penalties = self._units.copy()
        self.penalties[[] if constant is None else constant] = 0
        commonest = np.argsort(-counts, kind="stable")
        self._coupled = commonest[: min(_MOST_COUPLED, np.count_nonzero(counts))]

    def with_terms(self, terms: TermMatrix) -> Solver:
        """Return a solver of the same examples, which also has the features of these terms."""
        solver = copy.copy(self)
        solver.terms = terms
        solver.penalties = np.append(self.penalties[: self.matrix.width], np.ones(terms.width))
        return solver

    def scores(self, weights: Array) -> Array:
        """Return the scores by example, fold and output."""
        scores = scores_of(self.matrix, weights[: self.matrix.width])
        return scores + self.terms.scores(weights[self.matrix.width :]) if self.terms else scores

    def losses(self, scores: Array, rows: Array) -> Array:
        """Return the loss of each of these examples, given their scores by example and output."""
        losses = np.empty(len(rows))
        _find_losses(self._loss, scores.copy(), self._targets[rows], losses)
        return losses

    def powers(self, importances: Array) -> Array:
        """Return each feature's weighted count, sum and sum of squares, and largest magnitude."""
        sums = np.zeros((self.matrix.width, 4))
        _add_powers(self.matrix, importances, sums)
        return sums

    def loss_and_gradient(
        self, weights: Array, importances: Array, slopes: Array | None = None
    ) -> tuple[float, Array]:
        """Return the unpenalised loss and gradient, and record curvatures for preconditioning.

        With terms, any ``slopes`` get the loss's derivatives by example, fold and output.
        """
        folds, rows = importances.shape[1], len(importances)
        sizes = (Fixed(folds), Fixed(1)) if self.outputs == 1 else (folds, self.outputs)
        objective = _Objective(self._loss, self._targets, importances, *sizes)
        lanes, width, terms = weights[0].size, self.matrix.width, self.terms
        nodes = terms.to_nodes(weights[width:]) if terms else _NO_SCORES

        def share(start: int, end: int) -> tuple[float, Array, Array]:
            gradient, scores = np.zeros_like(weights[:width]), np.zeros(lanes + 8)
            others = terms.gather(nodes, start, end) if terms else _NO_SCORES
            arrays = weights.reshape(-1), gradient.reshape(-1), self.curvatures, scores, others
            loss = _add_gradient(self.matrix, objective, start, end, *arrays)
            if slopes is not None:
                slopes[start:end] = others[:, :lanes].reshape(-1, *weights.shape[1:])
            return loss, gradient, terms.scatter(others, start) if terms else _NO_SCORES

        # The rows are split by the data's size alone, so the sum does not depend on the threads.
        size = rows // _ROWS_IN_A_SHARE if terms else len(self.matrix.values) * lanes // _SHARE_SIZE
        cuts = np.linspace(0, rows, min(1 + size, _MOST_SHARES) + 1).astype(int).tolist()
        calls: list[Callable[[], tuple[float, Array, Array]]] = [
            functools.partial(share, *ends) for ends in itertools.pairwise(cuts)
        ]
        loss, gradient, sums = (
            functools.reduce(np.add, parts)
            for parts in zip(*run_together(calls, available_cores()))
        )
        if terms:
            gradient = np.concatenate([gradient, terms.from_nodes(sums, weights.shape[1:])])
        return float(loss), gradient

    def solve(
        self,
        importances: Array,
        strength: float | Array,
        start: Array,
        tolerance: float,
        most_steps: int = _MOST_STEPS,
    ) -> Array:
        """Return the best weights for this L2 ``strength``, searching from the weights ``start``.

        ``importances`` is indexed by example and fold. ``strength`` is one number, or an array by
        feature and fold.
        """
        penalties = (strength * self.penalties[:, None])[:, :, None]

        def objective(weights: Array) -> tuple[float, Array]:
            loss, gradient = self.loss_and_gradient(weights, importances)
            pull = penalties * weights
            return loss + float(np.vdot(pull, weights)) / 2, gradient + pull

        # The preconditioner is made on first use, once the objective has recorded the curvatures.
        preconditioner = functools.cache(lambda: self._preconditioner(penalties))
        affordable = max(_SCORES_AFFORDED // (importances.size * self.outputs), _FEWEST_STEPS)
        steps = most_steps if self.outputs == 1 else min(affordable, most_steps)
        return minimise(objective, start, lambda vector: preconditioner()(vector), tolerance, steps)

    def _preconditioner(self, penalties: Array) -> Preconditioner:
        width, terms = self.matrix.width, self.terms
        own = penalties[:width, 0, 0]
        if not terms:
            return self._matrix_preconditioner(own)
        if (key := own.tobytes()) not in self._last_preconditioner:  # Most solves keep these.
            self._last_preconditioner.clear()
            self._last_preconditioner[key] = self._matrix_preconditioner(own)
        of_matrix = self._last_preconditioner[key]
        reciprocals = 1 / (terms.squares(self.curvatures[:, None, None]) + penalties[width:])
        return lambda vector: np.concatenate(
            [of_matrix(vector[:width]), vector[width:] * reciprocals]
        )

    def _matrix_preconditioner(self, penalties: Array) -> Preconditioner:
        matrix, coupled, size = self.matrix, self._coupled, len(self._coupled)
        diagonal = self.powers(self.curvatures)[:, 2]
        places, half = np.full(matrix.width, size), np.zeros((size, size + 1))
        places[coupled] = np.arange(size)
        step = 1 + int((np.diff(matrix.offsets) ** 2).sum() / _PAIRS_SUMMED)
        _add_products(matrix, self.curvatures, step, places, half)
        hessian, exact = half[:, :size] + half[:, :size].T, diagonal[coupled]
        missed = np.where(hessian.diagonal() < exact / 2, exact, 0)  # Lost by sampling rows.
        penalties = penalties + 1e-12 * (diagonal + self._units)
        hessian += np.diag(missed + penalties[coupled])
        units = np.outer(*[hessian.diagonal() ** -0.5] * 2)
        inverse, reciprocals = np.linalg.inv(hessian * units) * units, 1 / (diagonal + penalties)

        def precondition(vector: Array) -> Array:
            result = vector * reciprocals[:, None, None]
            result[coupled] = np.tensordot(inverse, vector[coupled], 1)
            return result

        return precondition


def _units(counts: Array, sums: Array, squares: Array, total: float) -> Array:
    """Return a factor for each feature's L2 penalty that acts like standardising the feature.

    The factor is 1 for a feature of ordinary size, and otherwise its variance or mean square. A
    table's columns are scaled already, but sparse matrices and interactions are not.
    """
    mean_square = squares / np.where(counts > 0, counts, 1)
    low, high = np.square(_USUAL_VALUES)
    units = np.where((mean_square > high) | ((mean_square < low) & (counts > 0)), mean_square, 1)
    variance = squares / total - (sums / total) ** 2
    is_number = (counts > total / 2) & (squares != sums) & (variance > 1e-13 * mean_square)
    is_unscaled = (variance < 0.1) | (variance > 10)
    return np.where(is_number & is_unscaled & (counts <= total * (1 + 1e-9)), variance, units)
