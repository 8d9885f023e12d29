"""This module holds ``--softmax``, which chooses a cheaper action exponentially more often."""

from __future__ import annotations

import numpy as np

from features.kernels import jit
from features.kernels.lanes import load, store
from learners.linear.bandits.events import Event
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import raise_to_floor
from learners.linear.state import WIDE, WIDEST, Learner
from learners.linear.vector_math import exp, single


@jit
def _spread(learner: Learner, event: Event) -> None:
    state, total = learner.task, np.float32(0)
    least = state.costs[state.order[0]]
    for at in range(0, event.actions, WIDEST):
        powers = (least - load(state.costs, at, WIDE)) * state.explorer[event.variant].scale
        store(state.chances, at, single(exp(min(powers, 0))))
    for place in range(event.actions):
        total += state.chances[state.order[place]]
    for action in range(event.actions):
        state.chances[action] /= total
    raise_to_floor(
        state, state.chances[: event.actions], state.explorer[event.variant].epsilon, True
    )


class Softmax(Explorer):
    """`Softmax` chooses an action in proportion to exp(-lambda * its predicted cost)."""

    spread, lane_settings = _spread, (*Explorer.lane_settings, "softmax_scale")

    def parameters(self) -> dict[str, float]:
        return super().parameters() | {"scale": abs(self.settings.softmax_scale)}


EXPLORER = Softmax
