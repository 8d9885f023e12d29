"""This module holds ``--first``, which explores first and exploits afterwards."""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from learners.linear.bandits.events import LEARNED, Event
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import fill, raise_to_floor
from learners.linear.state import Learner


@jit
def _spread(learner: Learner, event: Event) -> None:
    state, chances = learner.task, learner.task.chances[: event.actions]
    if state.counters[LEARNED] < state.explorer[event.variant].events:
        fill(chances, np.float32(1) / np.float32(event.actions))
    else:
        fill(chances, np.float32(0))
        chances[state.order[0]] = 1
    raise_to_floor(state, chances, state.explorer[event.variant].epsilon, True)


class First(Explorer):
    """`First` chooses evenly until it has learned some events, and then takes the cheapest."""

    spread, vw_counter = _spread, "cb first adf"
    lane_settings = (*Explorer.lane_settings, "first")

    def parameters(self) -> dict[str, float]:
        return super().parameters() | {"events": self.settings.first or 0}

    def as_vw_counts(self, learned: int) -> int:
        """Return the events that are left to explore, as VW counts down."""
        return max((self.settings.first or 0) - learned, 0)


EXPLORER = First
