"""This module scores the actions of an `Event`, and teaches a regressor their costs.

A bandit has one or more *regressors*, which are sets of weights. One that ranks the actions is a
*policy*. If each action has a line of its own, each regressor is a block of the weight table. If an
event is one line, each pair of an action and a regressor has a row: see `features.expansion`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.kernels.lanes import first_lane, lane_count, store
from learners.linear.base import BaseLearner
from learners.linear.lookup import Lookup
from learners.linear.losses import Float, apply_link
from learners.linear.own_row import OwnRow, append_row, find_repeats
from learners.linear.state import Learner, clip, lanes_of, narrowed
from learners.linear.tasks.ldf import regression_for
from learners.linear.trace import trace_row

#: An event gets three scores for each action: its probability, its predicted cost, and the
#: action that has this place in the ranking.
CHANCE, COST, RANKED = range(3)
SCORES_OF_ACTION = 3
#: `BanditState.counters` has the events learned. Then each policy has two sums, which "mtr" keeps.
LEARNED, EVENT_SUM, ACTION_SUM = range(3)
NOT_LOGGED = -1


class Event(NamedTuple):
    """An `Event` is one decision among some actions, which are rows of a batch."""

    batch: Batch
    lookup: Lookup
    first: int  # The row of the first action.
    actions: int  # How many there are.
    importance: Float
    trace: Array
    variant: int  # In a sweep, the lane whose answer is being worked out.


class Feedback(NamedTuple):
    """`Feedback` says which action was taken, counted from 0, how likely it was, and its cost."""

    action: int
    cost: Float
    probability: Float


class BanditState(NamedTuple):
    """`BanditState` holds what a bandit's kernels find in `Learner.task`."""

    row_step: int  # From one action's row to the next's.
    has_copies: int  # Whether regressors have rows of their own, and not blocks.
    policy_step: int  # From one policy's regressor to the next's.
    clip_p: Float
    explorer: Array  # A record of the explorer's own settings, for each variant.
    protocol: Any  # The task's own settings and tallies.
    counters: Array  # float64, which the model stores.
    own_row: OwnRow
    lane_costs: Array  # By action, and then by variant.
    # The rest have an entry for each action.
    costs: Array  # As the policy that was last asked predicts them.
    estimates: Array  # The costs that an estimator has worked out.
    predictions: Array  # Those of the doubly robust estimator's own model.
    chances: Array  # The explorer's probabilities.
    spare: Array  # Three more such arrays, for the explorer.
    order: Array  # The actions, as they are to be shown.
    sorted: Array  # This and the three arrays of `sorting` are scratch for `rankings`.
    sorting: Array


@jit
def event_of(
    batch: Batch, lookup: Lookup, group: int, row_step: int, trace: Array, variant: int
) -> Event:
    first = batch.group_offsets[group] + batch.labels[batch.group_offsets[group]].is_shared
    count = (batch.group_offsets[group + 1] - first) // row_step
    return Event(batch, lookup, first, count, batch.labels[first].importance, trace, variant)


@jit
def feedback_of(batch: Batch, first: int, count: int, is_numbered: bool) -> Feedback:
    """Return what was logged for the ``count`` actions from the row ``first`` on.

    If ``is_numbered``, the row names actions from 1. One out of range gives the action ``count``.
    """
    label, action = batch.labels[first], NOT_LOGGED
    for place in range(0 if is_numbered else count):
        if batch.labels[first + place].probability:
            label, action = batch.labels[first + place], place
    if is_numbered and label.probability:
        action = int(np.int64(label.action)) - 1 if 1 <= label.action <= count else count
    for entry in range(label.cost_start, label.cost_end):
        action = action if 1 <= batch.costs[entry].label <= count else count
    return Feedback(action, label.target, label.probability)


class Regressors(NamedTuple):
    """`Regressors` holds the jit functions that work on a bandit's regressors.

    Each takes ``learner, event, regressor`` first. A score that overflows is recorded in
    `Learner.overflowed`, which the task checks after each event.
    """

    #: It fills its last argument, an array, with the raw predicted costs by action and lane.
    predict: Callable[..., None]
    #: It takes ``action``, and returns that action's cost, clipped and after the link.
    predict_one: Callable[..., Float]
    #: It takes ``action, cost, importance``, learns, and returns what `predict_one` had.
    teach: Callable[..., Float]
    #: It is `teach` for a batch whose repeated features have not been marked.
    teach_unmarked: Callable[..., Float]
    #: It takes ``action, prediction, cost``, and returns how far learning that cost would move the
    #: prediction, for each unit of importance and of the loss's slope.
    sensitivity: Callable[..., Float]


@jit
def _locate(learner: Learner, event: Event, regressor: int, action: int) -> tuple[Learner, int]:
    """Return the learner and the row with which a regressor scores an action."""
    copy = regressor * learner.task.has_copies
    number = event.first + action * learner.task.row_step + copy
    return narrowed(learner, regressor - copy, copy), number


@jit
def _linked(learner: Learner) -> Float:
    raw = lanes_of(learner, learner.per_lane.raw, learner.first_block)
    return first_lane(apply_link(learner.config.link, clip(learner, raw)))


@functools.cache
def regressors_for(base: BaseLearner) -> Regressors:
    stage, score, regress = base.stage, base.score, regression_for(base)
    row_sensitivity = base.sensitivity

    @jit
    def score_action(learner: Learner, event: Event, number: int) -> None:
        row = stage(learner, event.batch, event.lookup, number, False)
        # With 64 bits, actions that differ only in unseen features tie exactly, as in VW.
        learner.overflowed[0] |= not score(learner, row, np.float32(0), np.float64)
        trace_row(learner, row, number, event.trace)

    @jit
    def predict(learner: Learner, event: Event, regressor: int, costs: Array) -> None:
        for action in range(event.actions):
            one, number = _locate(learner, event, regressor, action)
            score_action(one, event, number)
            store(
                costs,
                action * lane_count(one.lanes),
                lanes_of(one, one.per_lane.raw, one.first_block),
            )

    @jit
    def predict_one(learner: Learner, event: Event, regressor: int, action: int) -> Float:
        one, number = _locate(learner, event, regressor, action)
        score_action(one, event, number)
        return _linked(one)

    @jit
    def teach(
        learner: Learner, event: Event, regressor: int, action: int, cost: Float, importance: Float
    ) -> Float:
        one, number = _locate(learner, event, regressor, action)
        row = stage(one, event.batch, event.lookup, number, True)
        learner.overflowed[0] |= not regress(one, row, cost, importance, False, number, event.trace)
        return _linked(one)

    @jit
    def teach_unmarked(
        learner: Learner, event: Event, regressor: int, action: int, cost: Float, importance: Float
    ) -> Float:
        one, number = _locate(learner, event, regressor, action)
        own = learner.task.own_row
        find_repeats(one, own, append_row(event.batch, event.lookup, number, np.float32(1), own, 0))
        row = stage(one, own.batch, own.lookup, 0, True)
        learner.overflowed[0] |= not regress(one, row, cost, importance, False, number, event.trace)
        return _linked(one)

    @jit
    def sensitivity(
        learner: Learner, event: Event, regressor: int, action: int, prediction: Float, cost: Float
    ) -> Float:
        one, number = _locate(learner, event, regressor, action)
        row = stage(one, event.batch, event.lookup, number, False)
        return row_sensitivity(one, row, prediction, cost, event.importance)

    return Regressors(predict, predict_one, teach, teach_unmarked, sensitivity)
