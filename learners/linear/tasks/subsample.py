"""This module holds subsampled one-against-all: only a sample of the wrong classes learns."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from features.kernels import Array, jit
from learners.linear.base import BaseLearner
from learners.linear.randomness import shuffled_classes
from learners.linear.rows import Row
from learners.linear.state import Learner, clip, widen_range
from learners.linear.tasks.oaa import Oaa


@jit
def _take_sample(learner: Learner, right: int) -> None:
    """Choose the classes that learn from this example, and write them to ``learner.task[1]``.

    The true class ``right`` comes first. The others are the next ones in a fixed shuffled cycle.
    """
    (order, sample), state = learner.task, learner.state[0]
    sample[0], taken = right, 1
    while taken < len(sample):
        sample[taken] = order[state.next_sample]
        taken += sample[taken] != right
        state.next_sample = state.next_sample + 1 if state.next_sample + 1 < len(order) else 0


class Subsample(Oaa):
    has_clock = can_audit = False

    @staticmethod
    def teacher_for(base: BaseLearner) -> Callable[..., bool]:
        update = base.update

        @jit
        def teach(learner: Learner, row: Row, right: int, outcome: np.record) -> bool:
            per_lane, sample, is_finite = learner.per_lane, learner.task[1], True
            _take_sample(learner, right)
            for is_right in (True, False):
                places, target = sample[:1] if is_right else sample[1:], 1 if is_right else -1
                share = np.float32(1 if is_right else learner.config.classes / len(places))
                widen_range(learner, np.float32(target))
                for at in range(len(places)):
                    per_lane.target[places[at]] = target
                    per_lane.prediction[places[at]] = clip(learner, per_lane.raw[places[at]])
                is_finite &= outcome.weight <= 0 or update(learner, row, outcome.weight * share)
                for at in range(len(places)):
                    per_lane.target[places[at]] = np.nan
            return is_finite

        return teach

    def workings(self, room: int) -> tuple[Array, Array]:
        return shuffled_classes(self.settings)[0], np.zeros(1 + self.settings.subsample, np.int64)


TASK = Subsample
