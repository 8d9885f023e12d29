"""This module holds epsilon-greedy exploration, which is the default."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import jit
from learners.linear.bandits.events import Event
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import fill, vote
from learners.linear.losses import Float
from learners.linear.state import Learner


class _GreedySettings(NamedTuple):
    epsilon: Float
    first_only: bool


@jit
def _spread(learner: Learner, event: Event) -> None:
    state, own = learner.task, learner.task.explorer
    fill(state.chances[: event.actions], own.epsilon / np.float32(event.actions))
    vote(state.costs[: event.actions], np.float32(1) - own.epsilon, own.first_only, state.chances)


class Greedy(Explorer):
    """`Greedy` spreads epsilon over all the actions, and gives the rest to the cheapest."""

    spread = _spread

    def parameters(self) -> _GreedySettings:
        return _GreedySettings(self.epsilon(0.05), self.settings.first_only)


EXPLORER = Greedy
