"""This module defines `Explorer`, the base class of the ways to explore."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import ClassVar

from features.kernels import jit
from features.kernels.lanes import lane_count
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import Event, Feedback
from learners.linear.bandits.rankings import rank
from learners.linear.settings import Settings
from learners.linear.state import Learner


@jit
def _take_the_best(learner: Learner, event: Event) -> None:
    state = learner.task
    for action in range(event.actions):
        state.chances[action] = action == state.order[0]


class Explorer:
    """An `Explorer` gives each action a probability. This base class always takes the cheapest."""

    #: This jit function takes ``learner, event``, and fills `BanditState.chances`. It finds the
    #: policy's costs in `BanditState.costs`, and the actions ranked by them in `BanditState.order`.
    spread: ClassVar[Callable[..., None]] = _take_the_best
    #: Whether learning from an event also gives its probabilities, so that they need no other call.
    predicts_in_learning: ClassVar[bool] = False
    #: The settings that change only the probabilities, so that a sweep can give each value a lane.
    lane_settings: ClassVar[tuple[str, ...]] = ("epsilon", "first_only")
    #: What VW's text model calls the explorer's count of events. It is empty if VW stores none.
    vw_counter: ClassVar[str] = ""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def predictor_for(cls, policies: Policies) -> Callable[..., None]:
        """Return a jit function that fills an event's costs, order and chances in `BanditState`."""
        predict_costs, spread = policies.regressors.predict, cls.spread_for(policies)

        @jit
        def predict(learner: Learner, event: Event) -> None:
            state = learner.task
            if event.variant == 0:
                predict_costs(learner, event, 0, state.lane_costs)
            for action in range(event.actions):
                state.costs[action] = state.lane_costs[
                    action * lane_count(learner.lanes) + event.variant
                ]
            rank(state, state.order[: event.actions], state.costs, 1)
            spread(learner, event)

        return predict

    @classmethod
    def spread_for(cls, policies: Policies) -> Callable[..., None]:
        return cls.spread

    @classmethod
    def teacher_for(cls, policies: Policies) -> Callable[..., None]:
        """Return a jit function that takes ``learner, event, feedback``, and learns from them."""
        learn_policy = policies.learn

        @jit
        def learn(learner: Learner, event: Event, feedback: Feedback) -> None:
            learn_policy(learner, event, 0, feedback)

        return learn

    def parameters(self) -> dict[str, float]:
        """Return the settings that the explorer's kernels find in `BanditState.explorer`."""
        return {"epsilon": self.settings.epsilon or 0.0, "first_only": self.settings.first_only}

    def needs_sensitivity(self) -> bool:
        """Return whether predicting asks how far learning would move a cost."""
        return False

    def as_vw_counts(self, learned: int) -> int:
        """Turn the number of events learned into VW's counter. The same turns it back."""
        return learned


def explorer_of(settings: Settings) -> Explorer:
    if not settings.explorer:
        return Explorer(settings)
    return importlib.import_module(f"{__package__}.{settings.explorer}").EXPLORER(settings)
