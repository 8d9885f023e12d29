"""This module holds L-BFGS with VW's line search. The weights move only between passes."""

from __future__ import annotations

import numpy as np

from features.hashing import CONSTANT_HASH
from features.kernels import Array, jit
from features.kernels.lanes import Vector, lane_count, load, store, where
from learners.lbfgs import History
from learners.linear.index import BLANK, RowIndex
from learners.linear.losses import Float, loss_curvature, loss_value
from learners.linear.rows import Row, place_of, prefetch_rows
from learners.linear.rules.rule import Rule, weighted_slopes
from learners.linear.settings import Settings
from learners.linear.state import WEIGHT, Learner, blocks_of, lanes_of, read_field, write_field
from learners.linear.vector_math import double

_GRADIENT, _DIRECTION, _DIAGONAL = range(1, 4)  # The diagonal is the Hessian's.
# These are the kinds of pass. The first sums the gradient and the diagonal, and later passes sum
# only the gradient. A curvature pass sums the curvature along the search direction.
_FIRST, _LATER, _CURVATURE = range(3)
_NOTHING: Array = np.zeros(0)
_MOST_CONDITIONING, _ENOUGH_DECREASE = 1e4, 0.01


@jit
def _add_to_sums(sums: Array, block: int, terms: Vector) -> None:
    first = block * lane_count(terms)
    store(sums, first, load(sums, first, double(terms)) + double(terms))


@jit
def _add_to_field(learner: Learner, table: Array, place: int, field: int, terms: Vector) -> None:
    write_field(learner, table, place, field, read_field(learner, table, place, field) + terms)


@jit
def _update(learner: Learner, row: Row, importance: Float) -> bool:
    """Add one example's gradient and loss to the pass's sums, without moving the weights.

    The loss is summed in `Learner.norm_sums`. Some passes only find the step size. They sum there
    the loss's second derivative along the search direction instead, and skip the gradient.
    """
    config, stage = learner.config, learner.state[0].stage
    for block in blocks_of(learner):
        table, targets = learner.table[block], lanes_of(learner, learner.per_lane.target, block)
        predictions = lanes_of(learner, learner.per_lane.prediction, block)
        slopes, learns = weighted_slopes(learner, block, predictions, importance)
        curvatures = change = learner.lanes
        if stage != _LATER:
            curvatures = loss_curvature(config.loss, config.tau, predictions, targets) * importance
            curvatures = where(learns, curvatures, 0)
        if stage == _CURVATURE:
            for feature in range(row.size):
                place = place_of(learner, row, feature)
                change += read_field(learner, table, place, _DIRECTION) * row.values[feature]
            _add_to_sums(learner.norm_sums, block, change * change * curvatures)
            continue
        losses = loss_value(config.loss, config.tau, predictions, targets) * importance
        _add_to_sums(learner.norm_sums, block, where(learns, losses, 0))
        _add_to_sums(learner.importance_sums, block, where(learns, learner.lanes + importance, 0))
        for feature in range(row.size):
            prefetch_rows(learner, table, row, feature, lane_count(slopes) == 1)
            place, value = place_of(learner, row, feature), row.values[feature]
            _add_to_field(learner, table, place, _GRADIENT, slopes * value)
            if stage == _FIRST:
                _add_to_field(learner, table, place, _DIAGONAL, curvatures * value * value)
    return True


class Bfgs(Rule):
    update, predicts_first, needs_passes, rate_setting = _update, True, True, "l2"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._history, self._passes, self._planned = History(settings.memory), 0, 0.0
        # The line search's starting weights, the objective and gradient there, and its direction.
        self._start = self._gradient = self._direction = self._conditioner = _NOTHING
        self._objective = self._step = 0.0

    def row_fields(self, lanes: int) -> int:
        return 4

    def vw_options(self, is_resumable: bool) -> list[tuple[str, object]]:
        return []  # With the flag, VW would load the weights only under --predict_only_model.

    def take_step(self, table: Array) -> None:
        if self._planned:
            rows = table[:, : self._direction.shape[1]]
            rows[:, :, WEIGHT] += np.float32(self._planned) * rows[:, :, _DIRECTION]
            self._planned = 0

    def finish_pass(self, table: Array, index: RowIndex, state: Array, sums: Array) -> None:
        (total, weight), stage, self._passes = sums.sum(axis=0), state["stage"][0], self._passes + 1
        if self.has_converged or not (weight or stage == _CURVATURE):
            return
        if stage != _FIRST:  # Rows added since the first pass are not part of the problem.
            table = table[:, : self._start.shape[1]]
        state["stage"], sums[:] = _LATER, 0
        if stage == _CURVATURE:
            self._step_by_curvature(total)
            return
        weights, gradient = (table[:, :, field].astype(np.float64) for field in (WEIGHT, _GRADIENT))
        penalised, table[:, :, _GRADIENT] = weights.copy(), 0
        penalised[:, BLANK] = 0
        if not self.settings.regularises_constant:
            penalised[:, index.rows_of([CONSTANT_HASH])] = 0
        gradient += self.settings.l2 * penalised
        objective = total + self.settings.l2 / 2 * np.vdot(penalised, penalised)
        self.log(f"pass {self._passes}: objective {objective / weight:.6f}")
        if stage == _FIRST:
            self._begin(gradient, table[:, :, _DIAGONAL] + np.float64(self.settings.l2))
        elif not self._turn(weights, gradient, objective):
            return
        self._start, self._gradient, self._objective = weights, gradient, objective
        table[:, :, _DIRECTION] = self._direction
        if stage == _FIRST or self.settings.always_curvature or not self.settings.memory:
            state["stage"] = _CURVATURE
        else:
            self._step = self._planned = 1

    def _begin(self, gradient: Array, diagonal: Array) -> None:
        largest = _MOST_CONDITIONING / (diagonal.max() or np.inf)
        self._conditioner = np.minimum(
            (diagonal > 0) / np.where(diagonal > 0, diagonal, 1), largest
        )
        self._direction = -self._conditioner * gradient
        if self.settings.l2:  # VW always drops the diagonal here, so without L2 it stops early.
            self._conditioner = np.array(1 / self.settings.l2)

    def _step_by_curvature(self, curvature: float) -> None:
        curvature += self.settings.l2 * np.vdot(self._direction, self._direction)
        slope = float(np.vdot(self._gradient, self._direction))
        if slope and curvature > 0:
            self._step = self._planned = -slope / curvature
        else:
            self._stop("the loss is flat, or has no curvature")

    def _turn(self, weights: Array, gradient: Array, objective: float) -> bool:
        """Choose the next search direction, and return whether there is one.

        If the last step lowered the objective too little, plan to undo half of it and return False.
        """
        decrease = self._objective - objective
        if not decrease >= max(
            0, -_ENOUGH_DECREASE * self._step * np.vdot(self._gradient, self._direction)
        ):
            self._step /= 2
            self._planned = -self._step
            return False
        if decrease < self.settings.termination * self._objective:
            self._stop(f"the objective fell by less than {self.settings.termination:.3%}")
        change, conditioner = gradient - self._gradient, self._conditioner
        if not self.settings.memory:  # Conjugate gradients, after Polak and Ribière.
            share = np.vdot(gradient, conditioner * change)
            share /= np.vdot(self._gradient, conditioner * self._gradient)
            self._direction = max(float(share), 0) * self._direction - conditioner * gradient
        elif self._history.add(weights - self._start, change):
            self._direction = self._history.direction(gradient, conditioner.__mul__)
        else:
            self._stop("the loss has no more curvature; a larger --l2 would add some")
            return False
        return True

    def _stop(self, cause: str) -> None:
        self.has_converged = True
        self.log(f"L-BFGS stops: {cause}")


RULE = Bfgs
