"""This module holds ``--explore_eval``, which replays a log as a policy would have lived it.

An event is *accepted* for learning by rejection sampling, so that the accepted actions follow the
policy's probabilities and not the logged ones (Dudík, Erhan, Langford and Li, 2012).
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import Event, Feedback
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.losses import Float
from learners.linear.randomness import draw
from learners.linear.results import ScoredGroups
from learners.linear.state import Learner
from learners.linear.tasks.cb_adf import Bandit, BanditOutput
from learners.linear.tasks.task import Task

_TALLY = np.dtype(
    [
        ("events", "i8"),
        ("accepted", "i8"),
        ("violations", "i8"),  # The events whose chance of being accepted came out above 1.
        ("accepted_weight", "f4"),
        ("multiplier", "f4"),
        ("chance_sum", "f4"),
        ("rate", "f4"),  # The factor that last steered the chances to the target rate.
    ],
    align=True,
)


class _Sampling(NamedTuple):
    adapts_multiplier: bool
    target_rate: Float  # It is NaN if there is none.
    tally: Array


@jit
def _chance_of_accepting(sampling: _Sampling, ratio: Float) -> Float:
    """Return the chance to accept an action that the policy takes ``ratio`` times as often."""
    tally, one = sampling.tally[0], np.float32(1)
    if sampling.adapts_multiplier and np.isnan(sampling.target_rate):
        tally.multiplier = min(tally.multiplier, one / ratio)
    chance, wanted = ratio * tally.multiplier, sampling.target_rate * np.float32(tally.events)
    tally.rate = wanted / tally.chance_sum if tally.chance_sum > 0 else one
    tally.events += 1
    tally.chance_sum += chance
    tally.violations += chance > 1 + 1e-6
    return chance if np.isnan(sampling.target_rate) else chance * tally.rate


class ReplayOutput(BanditOutput):
    """A `ReplayOutput` adds the numbers of accepted events to the summary."""

    def __init__(self, task: ExploreEval) -> None:
        super().__init__(task)
        self._tally = task.tally[0]

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        label, prediction = super().shown(output, batch, scored)
        return label if label == "unknown" else "known", prediction

    def closing_lines(self) -> list[str]:
        tally, target = self._tally, self.settings.target_rate
        facts = {
            "weighted update count": tally["accepted_weight"],
            "average accepted example weight": tally["accepted_weight"] / max(tally["accepted"], 1),
            "violation count": tally["violations"] or None,
            "final multiplier": tally["multiplier"] if self.settings.multiplier is None else None,
            "targeted update count": target and tally["events"] * target,
            "final rate": target and tally["rate"],
        }
        return [
            f"{name} = {value}" if name == "violation count" else f"{name} = {value:.6f}"
            for name, value in facts.items()
            if value is not None and tally["events"]
        ]


class ExploreEval(Bandit):
    output_class, learns_apart = ReplayOutput, False

    @functools.cached_property
    def tally(self) -> Array:
        tally, multiplier = np.zeros(1, _TALLY), self.settings.multiplier
        tally["multiplier"] = 1 if multiplier is None else multiplier
        return tally

    def protocol(self) -> _Sampling:
        rate = np.nan if self.settings.target_rate is None else self.settings.target_rate
        return _Sampling(self.settings.multiplier is None, np.float32(rate), self.tally)

    @classmethod
    def predicts_in_learning(cls, explorer: type[Explorer]) -> bool:
        return False

    @classmethod
    def teacher_for(cls, explorer: type[Explorer], policies: Policies) -> Callable[..., None]:
        teach = super().teacher_for(explorer, policies)

        @jit
        def teach_if_accepted(learner: Learner, event: Event, feedback: Feedback) -> None:
            sampling, own_chance = learner.task.protocol, learner.task.chances[feedback.action]
            chance = _chance_of_accepting(sampling, own_chance / feedback.probability)
            learner.state[0].random, number = draw(learner.state[0].random)
            if number < chance:
                importance = event.importance * max(chance, np.float32(1))
                sampling.tally[0].accepted += 1
                sampling.tally[0].accepted_weight += importance
                weighted = Event(
                    event.batch,
                    event.lookup,
                    event.first,
                    event.actions,
                    importance,
                    event.trace,
                    0,
                )
                teach(learner, weighted, Feedback(feedback.action, feedback.cost, own_chance))

        return teach_if_accepted


TASK: type[Task] = ExploreEval
