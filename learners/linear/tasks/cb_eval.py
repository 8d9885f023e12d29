"""This module holds ``--cb K --eval``, which estimates the cost of actions chosen elsewhere.

Each line starts with the action to evaluate, and then has the logged one. Under dr, the second half
of the regressors is a model of the K actions' costs. VW leaves the first half unused.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit
from features.vw.syntax import LabelKind
from learners.linear.bandits.costs import Policies
from learners.linear.bandits.events import NOT_LOGGED, SCORES_OF_ACTION, Event, feedback_of
from learners.linear.bandits.explorers.explorer import Explorer
from learners.linear.lookup import Lookup
from learners.linear.results import Results, ScoredGroups, Status
from learners.linear.settings import Settings
from learners.linear.state import Learner
from learners.linear.tasks.cb import NumberedBandit
from learners.linear.tasks.cb_adf import corrected_cost, status_after, write_answer
from learners.linear.tasks.cbify import ActionOutput


class EvaluatedOutput(ActionOutput):
    """An `EvaluatedOutput` shows the evaluated action beside the logged one."""

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        action, cost, chance = batch.labels[scored.end - 1][["action", "target", "probability"]]
        label = "unknown" if math.isnan(cost) else f"{action}:{cost:.2g}:{chance:.2g}"
        return label, f"{scored.outcomes[-1]['prediction']:.0f}"


class GivenPolicy(NumberedBandit):
    output_class, label_kind, learns_apart = EvaluatedOutput, LabelKind.EVALUATED, False

    @classmethod
    def runner_with(cls, explorer: type[Explorer], policies: Policies) -> Callable[..., Status]:
        predict_one, teach = policies.regressors.predict_one, policies.regressors.teach
        has_model = policies.cost_type == "dr"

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
            state, outcome, label = learner.task, results.outcomes[0][group], batch.labels[group]
            event = Event(
                batch, lookup, group, learner.config.classes, label.importance, results.trace, 0
            )
            feedback = feedback_of(batch, group, event.actions, True)
            if feedback.action == event.actions or label.cost_end == label.cost_start:
                return Status.BAD_LABEL
            chosen = batch.costs[label.cost_start].label - 1
            if label.cost_end == label.cost_start + 1 and feedback.action != NOT_LOGGED:
                return Status.BAD_LABEL
            for action in range(event.actions):
                cost, model = np.float32(0), event.actions + action
                if has_model and may_learn and action == feedback.action:
                    importance = event.importance / feedback.probability
                    cost = teach(learner, event, model, 0, feedback.cost, importance)
                elif has_model:
                    cost = predict_one(learner, event, model, 0)
                state.costs[action] = state.predictions[action] = cost
                state.chances[action], state.order[action] = action == chosen, action
            write_answer(learner, event, feedback, scores, outcome)
            outcome.prediction, outcome.loss = chosen + 1, corrected_cost(state, chosen, feedback)
            return status_after(learner)

        return run

    def score_count(self) -> int:
        return SCORES_OF_ACTION * self.settings.classes

    def vw_options(self) -> list[tuple[str, object]]:
        settings: Settings = self.settings
        count = settings.classes
        return [("cb", count), ("cb_type", settings.cost_type), ("csoaa", count), ("eval", True)]

    def vw_counters(self) -> dict[str, int]:
        return {}

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        if len(batch.costs_of(group)) < 1 + (not math.isnan(batch.labels["target"][group])):
            return "--eval needs the action to evaluate first, as in 2 1:0.5:0.25 | features"
        return super().label_fault(batch, group, first_class)


TASK = GivenPolicy
