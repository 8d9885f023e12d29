"""This module holds ``--squarecb``, the SquareCB of Foster and Rakhlin (2020)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from features.kernels import jit
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import LEARNED, Event
from learners.linear.bandits.explorers.regcb import (
    RegCb,
    lowest_ceiling,
    plausible_costs_for,
)
from learners.linear.bandits.rankings import raise_to_floor
from learners.linear.state import Learner


class SquareCb(RegCb):
    """`SquareCb` chooses an action inversely to how much more it costs than the cheapest."""

    usual_mellowness = 0.001
    lane_settings = (*RegCb.lane_settings, "gamma_scale", "gamma_exponent")

    @classmethod
    def spread_for(cls, policies: Policies) -> Callable[..., None]:
        find_plausible_costs = plausible_costs_for(policies)

        @jit
        def spread(learner: Learner, event: Event) -> None:
            state, own, one = learner.task, learner.task.explorer[event.variant], np.float32(1)
            gamma = own.gamma_scale * np.float32(
                state.counters[LEARNED] ** np.float64(own.gamma_exponent)
            )
            if own.eliminates:
                find_plausible_costs(learner, event, 2)
            ceiling = lowest_ceiling(learner, event) if own.eliminates else one
            # After eliminating, VW counts only the cheapest action here.
            actions, best, rest = (
                one if own.eliminates else np.float32(event.actions),
                -1,
                np.float32(0),
            )
            for place in range(event.actions):
                action = state.order[place]
                state.chances[action] = 0
                if own.eliminates and state.spare[0][action] > ceiling:
                    continue
                best = action if best < 0 else best
                if action != best:
                    gap = state.costs[action] - state.costs[best]
                    state.chances[action] = one / (actions + gamma * gap)
                    rest += state.chances[action]
            state.chances[best if best >= 0 else state.order[0]] = one - rest
            if not own.eliminates:
                raise_to_floor(state, state.chances[: event.actions], own.epsilon, True)

        return spread

    def parameters(self) -> dict[str, float]:
        settings = self.settings
        gamma = {"gamma_scale": settings.gamma_scale, "gamma_exponent": settings.gamma_exponent}
        return super().parameters() | gamma | {"eliminates": settings.elim}

    def needs_sensitivity(self) -> bool:
        return self.settings.elim


EXPLORER = SquareCb
