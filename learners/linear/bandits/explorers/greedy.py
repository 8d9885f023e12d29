"""This module holds epsilon-greedy exploration, which is the default."""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from learners.linear.bandits.events import Event
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import fill, vote
from learners.linear.state import Learner


@jit
def _spread(learner: Learner, event: Event) -> None:
    state, own = learner.task, learner.task.explorer[event.variant]
    fill(state.chances[: event.actions], own.epsilon / np.float32(event.actions))
    vote(state.costs[: event.actions], np.float32(1) - own.epsilon, own.first_only, state.chances)


class Greedy(Explorer):
    """`Greedy` spreads epsilon over all the actions, and gives the rest to the cheapest."""

    spread = _spread

    def parameters(self) -> dict[str, float]:
        epsilon = self.settings.epsilon
        return super().parameters() | {"epsilon": 0.05 if epsilon is None else epsilon}


EXPLORER = Greedy
