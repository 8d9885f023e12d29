"""This module holds ``--cover``, the online cover of Agarwal and others (2014).

The first policy learns as usual. Each further policy gets a bonus for the actions that the policies
before it have left unlikely, so that together they *cover* all the actions that may be good.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from features.kernels import Array, jit
from learners.linear.bandits.costs import (
    Policies,
    doubly_robust_estimate_for,
    estimate_by_propensity,
    teach_all_for,
)
from learners.linear.bandits.events import LEARNED, NOT_LOGGED, BanditState, Event, Feedback
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import (
    cheapest,
    count_tied,
    is_tied,
    raise_to_floor,
    rank,
    sort_by,
)
from learners.linear.losses import Float
from learners.linear.state import Learner

_COST_MODEL = 1  # The further policies are the regressors after this one.


@jit
def _floor(state: BanditState, count: int) -> Float:
    """Return the least probability of an action, which by default falls as events are learned."""
    root = (
        np.float32(math.sqrt(state.counters[LEARNED] * count))
        if state.explorer[0].decays
        else np.float32(0)
    )
    return state.explorer[0].epsilon / max(np.float32(count), root)


@jit
def _add_vote(state: BanditState, costs: Array, floor: Float, norm: Float) -> Float:
    """Add a policy's vote to the chances, and return their sum as if none were below the floor."""
    own, best = state.explorer[0], cheapest(costs)
    share = np.float32(1) / np.float32(own.policies) / count_tied(costs, best, own.first_only)
    for action in range(len(costs)):
        if is_tied(costs, action, best, own.first_only):
            norm += max(np.float32(0), share - max(floor - state.chances[action], np.float32(0)))
            state.chances[action] += share
    return norm


@functools.cache
def _run_for(policies: Policies) -> Callable[..., None]:
    """Return a jit function that predicts an event, and learns from it if it has feedback."""
    predict, teach_all = policies.regressors.predict, teach_all_for(policies.regressors)
    learn_first, has_model = policies.learn, policies.cost_type != "ips"
    # Under dr, the first policy's lesson teaches the model of costs.
    estimate = doubly_robust_estimate_for(policies.regressors, policies.cost_type == "mtr")

    @jit
    def run(learner: Learner, event: Event, feedback: Feedback) -> None:
        state, own, count = learner.task, learner.task.explorer[event.variant], event.actions
        costs, estimates, tie_breaks = state.spare[0][:count], state.spare[1], state.spare[2]
        chances, order = state.chances[:count], state.order[:count]
        learns, floor, norm = feedback.action != NOT_LOGGED, _floor(state, count), np.float32(0)
        if learns and has_model:
            estimate(learner, event, _COST_MODEL, feedback, np.float32(0))
        elif learns:
            estimate_by_propensity(event, feedback, np.float32(0), state.estimates)
        for action in range(count):
            estimates[action], chances[action], tie_breaks[action] = state.estimates[action], 0, 0
        for policy in range(own.policies):
            regressor = _COST_MODEL + policy if policy else 0
            predict(learner, event, regressor, costs)
            if learns and policy:
                for action in range(count):
                    bonus = own.psi * floor / (max(chances[action], floor) / norm)
                    state.estimates[action] = estimates[action] - (
                        bonus if floor else np.float32(0)
                    )
                teach_all(learner, event, regressor, state.estimates)
            elif learns:
                learn_first(learner, event, 0, feedback)
            norm = _add_vote(state, costs, floor, norm)
            if not policy:  # VW counts the first vote as one action's, even if it is shared.
                norm = floor * np.float32(count) + (
                    np.float32(1) / np.float32(own.policies) - floor
                )
            rank(state, order, costs, 1)
            for place in range(count):  # VW adds up costs by their rank, and not by their action.
                tie_breaks[place] += costs[order[place]]
                state.costs[place] = state.costs[place] if policy else costs[place]
        raise_to_floor(state, chances, floor * np.float32(count), own.raises_zeros)
        rank(state, order, tie_breaks, 1)
        sort_by(state, order, chances, -1)

    return run


class Cover(Explorer):
    """`Cover` chooses an action as often as its policies find that action the cheapest."""

    predicts_in_learning, vw_counter, lane_settings = True, "cb cover adf", ()

    @classmethod
    def predictor_for(cls, policies: Policies) -> Callable[..., None]:
        run = _run_for(policies)

        @jit
        def predict(learner: Learner, event: Event) -> None:
            run(learner, event, Feedback(NOT_LOGGED, np.float32(0), np.float32(0)))

        return predict

    @classmethod
    def teacher_for(cls, policies: Policies) -> Callable[..., None]:
        return _run_for(policies)

    def parameters(self) -> dict[str, float]:
        settings = self.settings
        return super().parameters() | {
            "epsilon": 1.0 if settings.epsilon is None else settings.epsilon,
            "decays": settings.epsilon is None,
            "policies": settings.cover or 1,
            "psi": settings.psi,
            "raises_zeros": not settings.nounif,
        }


EXPLORER = Cover
