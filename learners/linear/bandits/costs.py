"""This module holds the estimators of ``--cb_type``, which teach a policy from one known cost.

Each function here takes the `Regressors`, and returns a jit function that takes ``learner, event,
policy, feedback``. See Dudík, Langford and Li (2011), and Bietti, Agarwal and Langford (2021).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from learners.linear.bandits.events import ACTION_SUM, EVENT_SUM, Event, Feedback, Regressors
from learners.linear.losses import Float
from learners.linear.state import Learner

Lesson = Callable[[Learner, Event, int, Feedback], None]


@jit
def estimate_by_propensity(event: Event, feedback: Feedback, least: Float, costs: Array) -> None:
    """Give the logged action its cost over its probability, which is at least ``least``.

    The other actions get 0. On average, each action then gets its true cost.
    """
    for action in range(event.actions):
        costs[action] = 0
    costs[feedback.action] = feedback.cost / max(feedback.probability, least)


@functools.cache
def doubly_robust_estimate_for(regressors: Regressors, learns: bool) -> Callable[..., None]:
    """Return a jit function that fills `BanditState.estimates` from a model of the costs.

    The logged action's estimate is corrected by the model's error over its probability. If
    ``learns``, the model also learns that action's cost.
    """
    predict_one, teach = regressors.predict_one, regressors.teach

    @jit
    def estimate(
        learner: Learner, event: Event, model: int, feedback: Feedback, least: Float
    ) -> None:
        state = learner.task
        for action in range(event.actions):
            if learns and action == feedback.action:
                importance = event.importance / feedback.probability
                cost = teach(learner, event, model, action, feedback.cost, importance)
            else:
                cost = predict_one(learner, event, model, action)
            state.estimates[action] = state.predictions[action] = cost
        error = feedback.cost - state.predictions[feedback.action]
        state.estimates[feedback.action] += error / max(feedback.probability, least)

    return estimate


@functools.cache
def teach_all_for(regressors: Regressors) -> Callable[..., None]:
    """Return a jit function that teaches a regressor a cost for each action, as LDF does."""
    teach = regressors.teach

    @jit
    def teach_all(learner: Learner, event: Event, regressor: int, costs: Array) -> None:
        for action in range(event.actions):
            teach(learner, event, regressor, action, costs[action], event.importance)

    return teach_all


def _ips(regressors: Regressors) -> Lesson:
    """Return the lesson of inverse propensity scores."""
    teach_all = teach_all_for(regressors)

    @jit
    def learn(learner: Learner, event: Event, policy: int, feedback: Feedback) -> None:
        estimate_by_propensity(event, feedback, learner.task.clip_p, learner.task.estimates)
        teach_all(learner, event, policy, learner.task.estimates)

    return learn


def _dm(regressors: Regressors) -> Lesson:
    """Return the lesson of VW's direct method: the logged cost as it is, and 0 for the rest."""
    teach_all = teach_all_for(regressors)

    @jit
    def learn(learner: Learner, event: Event, policy: int, feedback: Feedback) -> None:
        estimate_by_propensity(event, feedback, np.float32(1), learner.task.estimates)
        teach_all(learner, event, policy, learner.task.estimates)

    return learn


def _dr(regressors: Regressors) -> Lesson:
    """Return the doubly robust lesson. The regressor after each policy is its model of costs."""
    estimate, teach_all = doubly_robust_estimate_for(regressors, True), teach_all_for(regressors)

    @jit
    def learn(learner: Learner, event: Event, policy: int, feedback: Feedback) -> None:
        estimate(learner, event, policy + 1, feedback, learner.task.clip_p)
        teach_all(learner, event, policy, learner.task.estimates)

    return learn


def _mtr(regressors: Regressors) -> Lesson:
    """Return the lesson of multi-task regression, which teaches the logged action alone.

    Its importance is 1 over its probability, divided by the mean number of actions so far.
    """
    teach = regressors.teach_unmarked

    @jit
    def learn(learner: Learner, event: Event, policy: int, feedback: Feedback) -> None:
        sums = learner.task.counters[2 * policy :]
        sums[EVENT_SUM] += 1
        sums[ACTION_SUM] += event.actions
        share = np.float32(sums[EVENT_SUM]) / np.float32(sums[ACTION_SUM])
        inverse = np.float32(1) / max(feedback.probability, learner.task.clip_p)
        importance = event.importance * (inverse * share)
        teach(learner, event, policy, feedback.action, feedback.cost, importance)

    return learn


_LESSONS = {"ips": _ips, "dm": _dm, "dr": _dr, "mtr": _mtr}


class Policies(NamedTuple):
    """`Policies` is what an explorer works with: the regressors, and an estimator's lesson."""

    regressors: Regressors
    cost_type: str
    learn: Lesson


@functools.cache
def policies_for(regressors: Regressors, cost_type: str) -> Policies:
    return Policies(regressors, cost_type, _LESSONS[cost_type](regressors))
