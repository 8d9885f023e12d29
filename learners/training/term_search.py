"""This module chooses a table's terms, and how much each may vary, by cross-validation.

Each term has a *variance*, which is the reciprocal of its L2 strength. The search first gives every
number a curve. Then, in each round, it scores candidate terms by how well they would explain the
residuals, and adds the best with variances in proportion to their scores. The held-out loss sets
the size of that step. Each fold picks its own terms, so its held-out rows play no part in that.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.tables.parts import WORD
from features.tables.terms import Side, Term, node_count
from features.threads import available_cores, run_together
from learners.epochs import Log
from learners.solver import Solver
from learners.term_matrix import PositionedRows, TermMatrix

#: A side has at most so many intervals, or categories, in a term of one, two or three axes.
_INTERVALS, _INTERVALS_OF_MANY_ROWS, _MANY_ROWS = (256, 24, 8), (256, 32, 10), 5000
_CATEGORIES, _MOST_NODES = (30_000, 300, 30), 33_000
#: These limits bound the work on a wide table. Weights are counted over all outputs.
_MOST_AXES, _MOST_PAIRS, _MOST_WEIGHTS, _MOST_ROUNDS = 128, 600, 150_000, 6
#: In a round, each fold adds so many terms. Triples extend the strongest pairs by one axis.
_ADDED, _PAIRS_EXTENDED, _PAIRS_KEPT = 12, 6, 100
_TOLERANCE, _MOST_STEPS = 1e-3, 10
#: A step, or a round, must lower the held-out loss by this share to be followed by another.
_WORTH_A_STEP, _WORTH_A_ROUND = 3e-3, 5e-3
#: A difference of this many standard errors is taken to be real.
SIGNIFICANT = 2.0
_NO_VARIANCE, _MUTED = 1e-14, 1e4
#: In a candidate's score, about this many of its smoothest modes count equally.
_MODES_COUNTED = 10
_VALUES_SCREENED_AT_ONCE = 1 << 19


class Folds(NamedTuple):
    """`Folds` says which examples each fold learns from, and how the others are judged."""

    learned: Array  # The importances, by example and fold.
    rows: Array  # The examples that are held out,
    folds: Array  # the fold that holds out each,
    importances: Array  # and their importances.


class Fit(NamedTuple):
    """A `Fit` is one choice of terms and penalties, solved in every fold."""

    solver: Solver
    strengths: Array  # The L2 strength of each linear feature.
    variances: Array  # By term and fold.
    weights: Array
    scores: Array  # By held-out example and output.
    losses: Array
    loss: float

    @property
    def matrix(self) -> TermMatrix:
        assert self.solver.terms
        return self.solver.terms


def strengths_of(matrix: TermMatrix, linear: Array, variances: Array) -> Array:
    """Return the L2 strength by feature and fold, for the linear features and then the terms."""
    of_terms = np.repeat(1 / np.maximum(variances, _NO_VARIANCE), matrix.sizes, axis=0)
    return np.concatenate([np.tile(linear[:, None], variances.shape[1]), of_terms])


class TermSearch:
    """A `TermSearch` improves on a linear model, one step at a time. `fit` is the best so far.

    ``judge`` gives the losses of the held-out examples, from their scores.
    """

    def __init__(
        self,
        solver: Solver,
        rows: PositionedRows,
        folds: Folds,
        strength: float,
        judge: Callable[[Array], Array],
        log: Log,
    ) -> None:
        self._rows, self._folds, self._judge, self._log = rows, folds, judge, log
        self._width, count = solver.matrix.width, folds.learned.shape[1]
        solver = solver.with_terms(TermMatrix(rows, []))
        start = np.zeros((self._width, count, solver.outputs))
        strengths, variances = np.full(self._width, strength), np.zeros((0, count))
        #: These are the positions in `PositionedRows.axes` of the axes that the search uses.
        self._axes = [*range(len(rows.axes))]
        if len(self._axes) * (len(self._axes) - 1) > 2 * _MOST_PAIRS:
            self.fit = self._solved(
                solver, strengths + len(folds.learned) * _MUTED, variances, start
            )
            singles, slopes = [self._term((axis,), 2) for axis in self._axes], self._slopes()
            scores = self._screen(singles, slopes)[0].mean(axis=1)
            if len(self._axes) > _MOST_AXES:
                # A column that acts only in a pair still changes the size of the residuals.
                sizes = (
                    abs(slopes)
                    - abs(slopes).sum(axis=0)
                    * (folds.learned / folds.learned.sum(axis=0))[..., None]
                )
                scores = np.maximum(scores, self._screen(singles, sizes)[0].mean(axis=1))
            self._axes = np.argsort(-scores, kind="stable")[:_MOST_AXES].tolist()
        self.fit = self.linear = self._solved(solver, strengths, variances, start, is_thorough=True)
        self._pairs: list[Term] | None = None
        self._step = 1.0  # Each round starts from the multiple that the last one chose.
        self._rounds = 0

    def lead(self, fit: Fit, other: Fit) -> float:
        """Return by how many standard errors ``fit`` has the lower held-out loss."""
        gains = (other.losses - fit.losses) * self._folds.importances
        return float(gains.sum() / (gains.std() * len(gains) ** 0.5 + 1e-300))

    def add_curves(self, is_number: Array, is_heavy_tailed: Array) -> None:
        """Give each number a curve, and each column of ids a weight for each id.

        The two masks mark the linear features that are numbers, and those with far outliers.
        """
        axes = self._rows.axes
        curved = [at for at in self._axes if axes[at].is_smooth and len(axes[at].knots) > 2]
        if curves := [self._term((axis,)) for axis in curved]:
            self._slopes()
            variance = 0.3 / self.fit.solver.curvatures.mean() / len(curves)
            self._add(curves, np.full((len(curves), self.fit.variances.shape[1]), variance))
        if curves and is_heavy_tailed.any():
            # A slope can turn one outlier into a huge error, so the curves take over if they can.
            before, strengths = self.fit, self.fit.strengths * np.where(is_heavy_tailed, _MUTED, 1)
            self.fit = self._solved(before.solver, strengths, before.variances, before.weights)
            self._rescale((3,), 3)
            if self.lead(before, self.fit) > SIGNIFICANT:
                self.fit = before
        if curves and (~is_number).sum() > len(axes):
            solver, strengths, variances = self.fit[:3]
            self._search(lambda step: (solver, strengths * np.where(is_number, 1, step), variances))
        exact = [self._term((axis,)) for axis in self._axes if not axes[axis].is_smooth]
        scores, units = self._screen(exact, self._slopes())
        self._add(exact, units[:, None] * scores * (scores > SIGNIFICANT))
        self._report()

    def add_crosses(self) -> bool:
        """Make a round of adding pairs and triples. Return whether another is worth its time."""
        before, self._rounds = self.fit, self._rounds + 1
        used = [axis for axis in self._axes if self._is_crossed(axis)]
        if self._pairs is None:  # The axes are in order of strength, if they are many.
            ranks = sorted(itertools.combinations(range(len(used)), 2), key=_rank_product)
            self._pairs = self._terms((used[a], used[b]) for a, b in ranks[:_MOST_PAIRS])
        pairs, triples = self._pairs, self._triples(used)
        if not (candidates := pairs + triples):
            return False
        scores, units = self._screen(candidates, self._slopes())
        best = np.argsort(-scores[: len(pairs)].max(axis=1), kind="stable")
        self._pairs = [pairs[at] for at in best[: max(_PAIRS_KEPT, len(pairs) // 2)]]
        is_chosen = scores >= np.sort(scores, axis=0)[-_ADDED:][0]
        variances = np.median(units) * np.maximum(scores, 1) * is_chosen
        self._step = self._add(candidates, variances, self._step)
        if self.fit.loss < before.loss * (1 - _WORTH_A_STEP):
            self._rescale((0.5, 2), 2)
        self._report()
        return self.fit.loss < before.loss * (1 - _WORTH_A_ROUND) and self._rounds < _MOST_ROUNDS

    def _report(self) -> None:
        self._log(f"{len(self.fit.variances)} terms: held-out loss {self.fit.loss:.6f}")

    def _is_crossed(self, axis: int) -> bool:
        """Return whether an axis may be in a pair. One of ids may if it has a term of its own."""
        reads = self._rows.axes[axis]
        return reads.is_smooth or reads.part == WORD or self._term((axis,)) in self.fit.matrix.terms

    def _term(self, axes: Sequence[int], order: int = 0) -> Term:
        """Return the term over these axes, with the resolution of a term of ``order`` axes."""
        order, sides = (order or len(axes)) - 1, []
        intervals = _INTERVALS_OF_MANY_ROWS if len(self._folds.learned) > _MANY_ROWS else _INTERVALS
        for at in sorted(axes):
            axis = self._rows.axes[at]
            most = intervals[order] + 1 if axis.is_smooth else _CATEGORIES[order]
            sides.append(Side(at, min(len(axis.knots), most) + 1))
        return tuple(sides)

    def _terms(self, crosses: Iterable[Sequence[int]]) -> list[Term]:
        """Return the terms over these axes, except those too large or that read a cell twice."""
        return [
            term
            for term in dict.fromkeys(map(self._term, crosses))
            if node_count(term) <= _MOST_NODES
            and len({self._rows.axes[side.axis][:2] for side in term}) == len(term)
        ]

    def _triples(self, axes: list[int]) -> list[Term]:
        matrix = self.fit.matrix
        if not any(len(term) == 2 for term in matrix.terms):
            return []
        squares = matrix.squares(np.ones((len(self._folds.learned), 1, 1)))
        sizes = matrix.by_term(squares * self.fit.weights[self._width :] ** 2).sum(axis=(1, 2))
        strongest = (matrix.terms[at] for at in np.argsort(-sizes, kind="stable"))
        pairs = [term for term in strongest if len(term) == 2][:_PAIRS_EXTENDED]
        thirds = axes[: _MOST_PAIRS // 4 // _PAIRS_EXTENDED]
        return self._terms((a.axis, b.axis, third) for a, b in pairs for third in thirds)

    def _slopes(self) -> Array:
        """Return the derivatives of the loss by example, fold and output."""
        solver, weights = self.fit.solver, self.fit.weights
        slopes = np.empty((len(self._folds.learned), *weights.shape[1:]))
        solver.loss_and_gradient(weights, self._folds.learned, slopes)
        return slopes

    def _screen(self, candidates: list[Term], slopes: Array) -> tuple[Array, Array]:
        """Return the candidates' scores by fold, and the variance that a score of 1 stands for.

        A score is the size of the loss's gradient by the term's modes, in standard deviations above
        what noise alone would give.
        """
        curvatures = self.fit.solver.curvatures
        noise, outputs = (slopes**2).sum(axis=2).mean(axis=1), slopes.shape[2]
        dispersion = (noise.sum() + 1e-300) / (curvatures.sum() + 1e-300)
        # A node's own residuals allow for outliers, but may all be small by chance.
        by_row = np.stack([curvatures, (noise + dispersion * curvatures) / 2], axis=1)

        def screen(matrix: TermMatrix) -> tuple[Array, Array]:
            masses, expected = matrix.squares(by_row).T
            totals = np.repeat(matrix.by_term(masses), matrix.sizes) + 1e-300
            shares = (1 + _MODES_COUNTED * masses / totals) ** -2
            excess = (matrix.sums(slopes) ** 2).sum(axis=2) - expected[:, None]
            deviation = np.sqrt(2 * matrix.by_term((shares * expected) ** 2) / outputs) + 1e-300
            units = deviation / (matrix.by_term(shares * masses**2) * dispersion + 1e-300)
            return matrix.by_term(shares[:, None] * excess) / deviation[:, None], units

        if not candidates:
            return np.zeros((0, slopes.shape[1])), np.zeros(0)
        groups = (
            np.cumsum([*map(node_count, candidates)]) * slopes[0].size // _VALUES_SCREENED_AT_ONCE
        )
        calls: list[Callable[[], tuple[Array, Array]]] = [
            functools.partial(screen, TermMatrix(self._rows, [term for _, term in group]))
            for _, group in itertools.groupby(zip(groups, candidates), key=lambda pair: pair[0])
        ]
        scores, units = map(np.concatenate, zip(*run_together(calls, available_cores())))
        return scores, units

    def _add(self, candidates: list[Term], variances: Array, first: float = 1.0) -> float:
        """Add a multiple of these variances, if that lowers the held-out loss.

        Return the best multiple, which is searched for from ``first``.
        """
        before, terms = self.fit, self.fit.matrix.terms
        added = dict.fromkeys(terms, np.zeros(variances.shape[1]))
        room = _MOST_WEIGHTS // before.solver.outputs - before.matrix.width
        for at in np.argsort(-variances.sum(axis=1), kind="stable"):
            size = 0 if candidates[at] in added else node_count(candidates[at])
            if variances[at].any() and size <= room:
                added[candidates[at]], room = variances[at], room - size
        new = np.array([*added.values()])
        if not new.any():
            return first
        old = np.pad(before.variances, ((0, len(added) - len(terms)), (0, 0)))
        solver = before.solver.with_terms(TermMatrix(self._rows, [*added]))
        start = np.pad(
            before.weights, ((0, len(solver.penalties) - len(before.weights)), (0, 0), (0, 0))
        )
        self.fit = self._solved(solver, before.strengths, old + first * new, start)
        step = self._search(lambda step: (solver, before.strengths, old + step * first * new))
        if self.fit.loss >= before.loss:
            self.fit = before
        return first * step

    def _rescale(self, factors: Sequence[float], most: int) -> None:
        solver, strengths, variances = self.fit[:3]
        self._search(lambda step: (solver, strengths, variances * step), factors, most)

    def _search(
        self,
        penalties_for: Callable[[float], tuple[Solver, Array, Array]],
        factors: Sequence[float] = (4, 1 / 4),
        most: int = 5,
    ) -> float:
        """Multiply a step of 1 by one of the ``factors`` while `fit` gains. Return the step."""
        step = 1.0
        for factor in factors:
            for _ in range(most):
                fit = self._solved(*penalties_for(step * factor), self.fit.weights)
                gain = 1 - fit.loss / (self.fit.loss + 1e-300)
                if gain > 0:
                    self.fit, step = fit, step * factor
                if not gain > _WORTH_A_STEP:
                    break
            if step != 1:
                break
        return step

    def _solved(
        self,
        solver: Solver,
        strengths: Array,
        variances: Array,
        start: Array,
        is_thorough: bool = False,
    ) -> Fit:
        assert solver.terms
        folds, penalties = self._folds, strengths_of(solver.terms, strengths, variances)
        limits = (_TOLERANCE / 100, 5 * _MOST_STEPS) if is_thorough else (_TOLERANCE, _MOST_STEPS)
        weights = solver.solve(folds.learned, penalties, start, *limits)
        scores = solver.scores(weights)[folds.rows, folds.folds]
        losses = self._judge(scores)
        loss = float(np.average(losses, weights=folds.importances))
        return Fit(solver, strengths, variances, weights, scores, losses, loss)


def _rank_product(ranks: tuple[int, int]) -> int:
    return (ranks[0] + 1) * (ranks[1] + 1)
