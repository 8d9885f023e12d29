"""This module defines `BaseLearner`, VW's name for the learner underneath a task.

A task, such as one-against-all, asks the base learner for scores and gives it targets to learn.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import jit
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.rows import Row, score_row, stage_row
from learners.linear.rules.rule import Rule
from learners.linear.state import Learner, clip

#: A label, and the factor for its examples' importances.
CLASS_WEIGHT = np.dtype([("label", "f4"), ("factor", "f4")])


@jit
def _clipped_score(learner: Learner, lane: int) -> Float:
    return clip(learner, learner.per_lane.raw[lane])


@jit
def _given_importance(learner: Learner, label: np.record, learns: bool) -> Float:
    return label.importance


@jit
def _count_features(batch: Batch, lookup: Lookup, group: int) -> int:
    rows = batch.group_offsets
    return batch.row_offsets[rows[group + 1]] - batch.row_offsets[rows[group]]


@jit
def weighted_importance(learner: Learner, label: np.record, learns: bool) -> Float:
    """Return a label's importance. If ``learns`` is true, multiply it by its class's weight.

    The class weights come from ``--classweight``. As in VW, the label 2.7 counts as the class 2.
    """
    importance = label.importance
    for at in range(len(learner.class_weights) if learns else 0):
        is_match = learner.class_weights[at].label == np.trunc(label.target)
        importance *= learner.class_weights[at].factor if is_match else np.float32(1)
    return importance


class BaseLearner(NamedTuple):
    """A `BaseLearner` holds the jit functions with which a task scores rows and learns from them.

    A linear model takes them from its update rule. The package `reductions` wraps them.
    """

    #: These four mean the same as in `Rule`.
    update: Callable[..., bool]
    after_example: Callable[..., None]
    predicts_first: bool
    scores_itself: bool
    #: Whether `update` widens the prediction range by each target itself, so the task must not.
    widens: bool = False
    stage: Callable[..., Row] = stage_row
    score: Callable[..., bool] = score_row
    #: It takes ``learner, lane``, and returns the last `score` or `update`'s clipped prediction.
    predicted: Callable[..., Float] = _clipped_score
    #: It takes ``learner, label, learns``.
    importance_of: Callable[..., Float] = _given_importance
    #: This means the same as in `Rule`.
    sensitivity: Callable[..., Float] = Rule.sensitivity
    #: It takes ``batch, lookup, group``.
    count_features: Callable[..., int] = _count_features
    #: The rest are optional hooks. This one takes ``learner, batch, group, is_grouped``.
    before_group: Any = None
    #: These two take ``learner, batch, lookup, group, learns``, before and after a group is run.
    open_group: Any = None
    close_group: Any = None
    #: It takes ``learner, details``, and fills in what `Reduction.lines` prints by a lone score.
    describe: Callable[..., None] | None = None
    #: It takes ``learner, outcomes, scores``, and runs after the `finish` of a one-score task.
    finish: Callable[..., None] | None = None


@functools.cache
def linear_base(rule: type[Rule]) -> BaseLearner:
    base = BaseLearner(rule.update, rule.after_example, rule.predicts_first, rule.scores_itself)
    return base._replace(sensitivity=rule.sensitivity)
