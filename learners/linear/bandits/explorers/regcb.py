"""This module holds ``--regcb`` and ``--regcbopt``, the RegCB of Foster and others (2018).

An action's *plausible* costs are those that the policy could be made to predict, at a small loss on
the events so far. They are narrow for an action whose features are well known.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Vector, lane_bits, load, store, where
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import LEARNED, Event, Feedback
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import cheapest, raise_to_floor
from learners.linear.losses import Float
from learners.linear.rows import are_first
from learners.linear.state import WIDE, WIDEST, Learner

_HALVINGS, _TOLERANCE, _LARGEST = 20, 1e-6, np.finfo(np.float32).max


@jit
def _reach(gap: Vector, sensitivity: Vector, budget: Float, is_used: Vector) -> Vector:
    """Return how far predictions can move across a ``gap`` before their loss exceeds the budget.

    The importance that it takes is found by VW's bisection, for 16 actions at once.
    """
    most = where(gap / sensitivity > _LARGEST, _LARGEST, gap / sensitivity)
    is_free = most * gap * gap <= budget
    low, high, goes_on = WIDE, most, is_used & ~is_free
    for _ in range(_HALVINGS):
        if not lane_bits(goes_on):
            break
        middle = (high + low) / 2
        rest = gap - sensitivity * middle
        excess = middle * (gap * gap - rest * rest) - budget
        high = where(goes_on & (excess > 0), middle, high)
        low = where(goes_on & ~(excess > 0), middle, low)
        goes_on &= ~((abs(excess) <= _TOLERANCE) | (high - low <= _TOLERANCE))
    return sensitivity * where(is_free, most, low)


@functools.cache
def plausible_costs_for(policies: Policies) -> Callable[..., None]:
    """Return a jit function that finds each action's lowest plausible cost, in ``spare[0]``.

    With ``sides`` of 2, it also finds the highest, in ``spare[1]``.
    """
    sensitivity_of = policies.regressors.sensitivity

    @jit
    def find(learner: Learner, event: Event, sides: int) -> None:
        bounds = learner.task.explorer[0]
        state, one, width = learner.task, np.float32(1), bounds.highest - bounds.lowest
        trials = np.float32(event.actions * state.counters[LEARNED])
        budget = bounds.mellowness * np.float32(math.log(trials)) * (width * width)
        for side in range(sides):
            ends, sign = state.spare[side], one if side else -one
            bound = bounds.highest if side else bounds.lowest
            for action in range(event.actions):
                ends[action] = sensitivity_of(
                    learner, event, 0, action, state.costs[action], bound + sign
                )
            for at in range(0, event.actions, WIDEST):
                costs, sensitivity = load(state.costs, at, WIDE), load(ends, at, WIDE)
                gap = bound + one - costs if side else costs - bound + one
                is_inside = ((bound - costs) * sign >= 0) & (abs(sensitivity) < np.inf)
                reach = _reach(gap, sensitivity, budget, is_inside & are_first(event.actions - at))
                end = min(max(costs + sign * reach, bounds.lowest), bounds.highest)
                store(ends, at, where(is_inside, end, bound))

    return find


@jit
def lowest_ceiling(learner: Learner, event: Event) -> Float:
    """Return the least of the highest plausible costs. An action that cannot reach it is out."""
    highest: Array = learner.task.spare[1][: event.actions]
    return highest[cheapest(highest)]


class RegCb(Explorer):
    """`RegCb` chooses evenly among the plausibly best actions, or takes the most hopeful one."""

    vw_counter = "cb squarecb adf"
    usual_mellowness: ClassVar[float] = 0.1

    @classmethod
    def spread_for(cls, policies: Policies) -> Callable[..., None]:
        find_plausible_costs = plausible_costs_for(policies)

        @jit
        def spread(learner: Learner, event: Event) -> None:
            state, own = learner.task, learner.task.explorer[event.variant]
            lowest, chances = state.spare[0][: event.actions], state.chances[: event.actions]
            find_plausible_costs(learner, event, 1 if own.is_optimistic else 2)
            best = cheapest(lowest)
            ceiling = lowest[best] if own.is_optimistic else lowest_ceiling(learner, event)
            takes_one = own.is_optimistic and own.first_only
            for action in range(event.actions):
                chances[action] = action == best if takes_one else lowest[action] <= ceiling
            if not own.is_optimistic:  # As in VW, the optimist gives 1 to each action of a tie.
                raise_to_floor(state, chances, np.float32(1), False)

        return spread

    @classmethod
    def teacher_for(cls, policies: Policies) -> Callable[..., None]:
        learn_policy = policies.learn

        @jit
        def learn(learner: Learner, event: Event, feedback: Feedback) -> None:
            # The policy is a plain regression, without propensities. VW keeps the last action's.
            is_last = feedback.action == event.actions - 1
            probability = feedback.probability if is_last else np.float32(1)
            learn_policy(learner, event, 0, Feedback(feedback.action, feedback.cost, probability))

        return learn

    def parameters(self) -> dict[str, float]:
        settings = self.settings
        given = settings.cb_min_cost, settings.cb_max_cost, settings.mellowness
        usual = {
            "lowest": settings.loss0,
            "highest": settings.loss1,
            "mellowness": self.usual_mellowness,
        }
        bounds = {
            name: usual[name] if value is None else value for name, value in zip(usual, given)
        }
        return super().parameters() | bounds | {"is_optimistic": settings.regcbopt}

    def needs_sensitivity(self) -> bool:
        return True


EXPLORER = RegCb
