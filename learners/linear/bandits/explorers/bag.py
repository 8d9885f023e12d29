"""This module holds ``--bag``, in which policies that have learned resampled events vote."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from features.kernels import jit
from features.kernels.lanes import broadcast, first_lane
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import Event, Feedback
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.bandits.rankings import fill, raise_to_floor, rank, sort_by, vote
from learners.linear.randomness import draw, poisson
from learners.linear.state import ONE_LANE, Learner


class Bag(Explorer):
    """`Bag` chooses an action as often as its policies find that action the cheapest."""

    lane_settings = ()

    @classmethod
    def predictor_for(cls, policies: Policies) -> Callable[..., None]:
        predict_costs = policies.regressors.predict

        @jit
        def predict(learner: Learner, event: Event) -> None:
            state, own, count = learner.task, learner.task.explorer[event.variant], event.actions
            costs, sums, chances = (
                state.spare[0][:count],
                state.costs[:count],
                state.chances[:count],
            )
            fill(sums, np.float32(0))
            fill(chances, np.float32(0))
            for policy in range(own.policies):
                predict_costs(learner, event, policy * state.policy_step, costs)
                vote(costs, np.float32(1), own.first_only, chances)
                for action in range(count):
                    sums[action] += costs[action]
            rank(state, state.order[:count], sums, 1)
            votes = 0.0
            for action in range(count):
                votes += chances[action]
            for action in range(count):
                chances[action] *= np.float32(1) / np.float32(votes)
                sums[action] /= own.policies
            raise_to_floor(state, chances, own.epsilon, True)
            sort_by(state, state.order[:count], chances, -1)

        return predict

    @classmethod
    def teacher_for(cls, policies: Policies) -> Callable[..., None]:
        learn_policy = policies.learn

        @jit
        def learn(learner: Learner, event: Event, feedback: Feedback) -> None:
            own, state = learner.task.explorer[event.variant], learner.state[0]
            for policy in range(own.policies):
                times = 1
                if policy or not own.greedify:
                    state.random, number = draw(state.random)
                    times = int(first_lane(poisson(broadcast(number, ONE_LANE))))
                for _ in range(times):
                    learn_policy(learner, event, policy * learner.task.policy_step, feedback)

        return learn

    def parameters(self) -> dict[str, float]:
        return super().parameters() | {
            "policies": self.settings.bag or 1,
            "greedify": self.settings.greedify,
        }


EXPLORER = Bag
