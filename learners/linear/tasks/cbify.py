"""This module holds ``--cbify``, which simulates a bandit on examples of classes.

The bandit draws a class by its probabilities, and learns only whether that class was right.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.hashing import hash_names
from features.kernels import Array, jit
from features.vw.syntax import LabelKind
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import NOT_LOGGED, BanditState, Feedback, event_of
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.lines import OMITTED, Lines, ShortCut, lines_of, number_line
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.randomness import draw
from learners.linear.results import Results, ScoredGroups, Status
from learners.linear.state import Learner
from learners.linear.tasks.cb_adf import (
    Bandit,
    BanditOutput,
    has_overflowed,
    status_after,
    write_answer,
)
from learners.linear.tasks.task import TaskMetrics, TaskOutput


class _Simulation(NamedTuple):
    right_cost: Float
    wrong_cost: Float
    seed: Array  # uint64, one element. Each example takes the next seed.


@jit
def _draw_action(state: BanditState, count: int) -> tuple[int, Float]:
    """Draw an action as VW does, and return it with its probability."""
    total = reached = np.float32(0)
    for place in range(count):
        total += max(state.chances[state.order[place]], np.float32(0))
    goal, action = total * draw(state.protocol.seed[0])[1], state.order[0]
    state.protocol.seed[0] += 1
    for place in range(count if total else 0):
        action = state.order[place] if reached <= goal else action
        reached += max(state.chances[state.order[place]], np.float32(0))
    return action, state.chances[action] / total


class ActionOutput(BanditOutput):
    """An `ActionOutput` formats one action for each line, counted from 1, as classes are."""

    ends_with_empty_line = False

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        if output == "raw":
            lines = super().lines(output, batch, scored, labels)
            return lines._replace(keys=lines.keys + 1, ends_group=lines.ends_group[:0])
        tags = labels[:: self.settings.recipe.rows_per_line]
        return lines_of(tags, OMITTED, scored.outcomes["prediction"])

    def short_cut(self, output: str) -> ShortCut | None:
        return number_line if output == "predictions" else None

    gap, answer, shown = TaskOutput.gap, TaskOutput.answer, TaskOutput.shown  # type: ignore[assignment]


class Cbify(Bandit):
    output_class, metrics_class = ActionOutput, TaskMetrics
    label_kind, is_grouped, learns_apart = LabelKind.CLASS, False, False

    @classmethod
    def runner_with(cls, explorer: type[Explorer], policies: Policies) -> Callable[..., Status]:
        predict, teach = explorer.predictor_for(policies), cls.teacher_for(explorer, policies)

        @jit
        def run(
            batch: Batch,
            lookup: Lookup,
            group: int,
            scores: Array,
            learner: Learner,
            may_learn: bool,
            results: Results,
        ) -> Status:
            state, outcome = learner.task, results.outcomes[0][group]
            event = event_of(batch, lookup, group, state.row_step, results.trace, 0)
            truth = batch.labels[event.first].target
            if truth < 1 or truth > event.actions:
                return Status.BAD_LABEL
            predict(learner, event)
            write_answer(
                learner, event, Feedback(NOT_LOGGED, truth, np.float32(0)), scores, outcome
            )
            action, probability = _draw_action(state, event.actions)
            outcome.prediction = action + 1
            outcome.loss = event.importance * (action + 1 != truth)
            cost = state.protocol.right_cost if action + 1 == truth else state.protocol.wrong_cost
            if may_learn and not (np.isnan(truth) or has_overflowed(learner)):
                teach(learner, event, Feedback(action, cost, probability))
            return status_after(learner)

        return run

    @functools.cached_property
    def _seed(self) -> Array:
        return hash_names(["vw"]).astype(np.uint64)

    def protocol(self) -> _Simulation:
        settings, sign = self.settings, -1 if self.settings.flip_loss_sign else 1
        costs = np.float32(sign * settings.loss0), np.float32(sign * settings.loss1)
        return _Simulation(*costs, self._seed)

    def rows_in_count(self) -> int:
        return self.settings.recipe.rows_per_line

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        label = batch.labels["target"][batch.group_offsets[group]]
        return f"the class {label:.0f} is not from 1 to {self.settings.classes}"


TASK = Cbify
