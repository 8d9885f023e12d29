"""This module stacks a model's reductions, and builds the `Learner` that their kernels take."""

from __future__ import annotations

import functools

import numpy as np

from features.kernels import Fixed
from learners.linear.base import BaseLearner
from learners.linear.index import RowIndex
from learners.linear.reductions.bootstrap import Bootstrap, bootstrapped
from learners.linear.reductions.factors import (
    factor_step,
    factors_for,
    matrix_field_size,
    matrix_for,
    matrix_step,
    note_features,
    note_spans,
)
from learners.linear.reductions.flat import CURRENT, Reduction, ReductionState, in_turn, linear_step
from learners.linear.reductions.network import HiddenLayer, describe_units, network_step
from learners.linear.rows import view_of
from learners.linear.settings import Settings
from learners.linear.state import Learner


@functools.cache
def stacked_base(rule: BaseLearner, flags: tuple[str, ...], has_one_score: bool) -> BaseLearner:
    """Wrap the base learner ``rule`` in the reductions that ``flags`` names, such as "nn"."""
    base, has_factors = rule, "lrq" in flags or "lrqfa" in flags
    if "rank" in flags:
        base = in_turn(matrix_step, rule, note_spans)
    elif "nn" in flags or has_factors:
        step = (network_step if "nn" in flags else linear_step)(rule.update)
        base = (
            in_turn(factor_step(step), rule, note_features) if has_factors else in_turn(step, rule)
        )
    if "nn" in flags:
        base = base._replace(predicts_first=False, describe=describe_units)
    return bootstrapped(base, has_one_score) if "bootstrap" in flags else base


def top_reduction(settings: Settings) -> Reduction:
    """Return the outermost reduction, which decides what is printed."""
    kind = Bootstrap if settings.bootstrap else HiddenLayer if settings.hidden_units else Reduction
    return kind(settings)


def flat_field_size(settings: Settings, index: RowIndex) -> int:
    """Return how many floats each feature needs for its weights in a network or a factor model.

    For a network, also add its biases and output weights to ``index``.
    """
    if settings.hidden_units:
        HiddenLayer(settings).own_weights(index)
        return HiddenLayer(settings).field_size()
    return matrix_field_size(settings) if settings.matrix_rank else settings.weight_count


def stacked(plain: Learner, settings: Settings, index: RowIndex, is_training: bool) -> Learner:
    """Return a `Learner` that adds the reductions' state to ``plain``, the update rule's `Learner`.

    The result has a one-lane block for each score that the task needs, such as each class's.
    """
    learner = plain
    if settings.is_nonlinear:
        problems, room = settings.problems * max(settings.bootstrap, 1), len(plain.rows)
        current, predictions = np.zeros(1, CURRENT), np.zeros(problems, np.float32)
        flat = ReductionState(plain, current, predictions, settings.problem_size, is_training)
        if settings.matrix_rank:
            flat = flat._replace(factors=matrix_for(settings))
        elif settings.factorised:
            flat = flat._replace(factors=factors_for(settings, room))
        if settings.hidden_units:
            flat = flat._replace(network=HiddenLayer(settings).workings(plain, index))
        learner = _above(plain, problems)._replace(reduction=flat)
    if settings.bootstrap:
        rounds = Bootstrap(settings).workings(learner, is_training)
        learner = _above(plain, settings.problems)._replace(reduction=rounds)
    return learner


def _above(plain: Learner, problems: int) -> Learner:
    return view_of(plain, 1, problems)._replace(
        end_block=problems if problems > 1 else Fixed(1),
        config=plain.config._replace(couples_classes=True),
    )
