"""What a task asks for scores and hands its targets to: VW's *base learner*."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.kernels import jit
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
def _given_importance(learner: Learner, label: Any, learns: bool) -> Float:
    return label.importance


@jit
def weighted_importance(learner: Learner, label: Any, learns: bool) -> Float:
    """As in VW, a label's class is its whole part, and only learning is weighted."""
    importance = label.importance
    for at in range(len(learner.class_weights) if learns else 0):
        is_match = learner.class_weights[at].label == np.trunc(label.target)
        importance *= learner.class_weights[at].factor if is_match else np.float32(1)
    return importance


class BaseLearner(NamedTuple):
    """Jit functions. For a linear model they are the rule's; `reductions` wrap them."""

    #: As `Rule` has them.
    update: Callable[..., bool]
    after_example: Callable[..., None]
    predicts_first: bool
    scores_itself: bool
    #: Whether `update` widens the range by each target in its turn, so the task must not.
    widens: bool = False
    stage: Callable[..., Row] = stage_row
    score: Callable[..., bool] = score_row
    #: Of ``learner, lane``: the clipped prediction that the last `score` or `update` made.
    predicted: Callable[..., Float] = _clipped_score
    #: Of ``learner, label, learns``.
    importance_of: Callable[..., Float] = _given_importance
    #: The rest are None unless there is something to do. Of ``learner, batch, group, is_grouped``.
    before_group: Any = None
    #: Of ``learner, details``, for a task with one score: what `Reduction.lines` prints beside it.
    describe: Any = None
    #: Of ``learner, outcomes, scores``, after that task's `finish`.
    finish: Any = None


@functools.cache
def linear_base(rule: type[Rule]) -> BaseLearner:
    return BaseLearner(rule.update, rule.after_example, rule.predicts_first, rule.scores_itself)
