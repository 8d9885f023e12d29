"""This module holds ``--cb_adf`` and ``--cb_explore_adf``, bandits whose actions have a line each.

The other bandits' tasks derive from this one. The parts are in the package `bandits`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from features.batch import Batch
from features.kernels import Array, Fixed, jit
from features.memory import reserve
from features.spans import offsets_of, places_in_spans
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.bandits.costs import Policies, policies_for
from learners.linear.bandits.events import (
    ACTION_SUM,
    CHANCE,
    COST,
    EVENT_SUM,
    LEARNED,
    NOT_LOGGED,
    RANKED,
    SCORES_OF_ACTION,
    BanditState,
    Event,
    Feedback,
    event_of,
    feedback_of,
    regressors_for,
)
from learners.linear.bandits.explorers.explorer import Explorer, explorer_of
from learners.linear.base import BaseLearner
from learners.linear.lines import (
    GENERAL,
    OMITTED,
    TRIMMED,
    Lines,
    ShortCut,
    line_end,
    lines_of,
    ranking_items,
)
from learners.linear.lookup import Lookup
from learners.linear.losses import Float
from learners.linear.own_row import OwnRow
from learners.linear.results import LastExample, Results, ScoredGroups, Status
from learners.linear.settings import Settings
from learners.linear.state import WIDEST, Learner
from learners.linear.tasks.ldf import notes_on_shared
from learners.linear.tasks.task import Task, TaskMetrics, TaskOutput
from learners.options.bandits import MAX_ACTIONS, BanditOptions
from learners.options.table import TASKS


@jit
def _finish(
    batch: Batch, learner: Learner, start: int, outcomes: Array, scores: Array, variant: int
) -> None:
    """Do nothing, as a bandit's outcome is known before it learns."""


@jit
def has_overflowed(learner: Learner) -> bool:
    """Return whether a regressor has overflowed. A sweep's other lanes go on regardless."""
    return learner.config.variants == 1 and learner.overflowed[0] != 0


@jit
def status_after(learner: Learner) -> Status:
    if not has_overflowed(learner):
        return Status.DONE
    learner.overflowed[0] = 0
    return Status.DIVERGED


@jit
def write_answer(
    learner: Learner, event: Event, feedback: Feedback, scores: Array, outcome: np.record
) -> None:
    """Write an event's scores, and those fields of its outcome that `bandits.evaluation` needs."""
    state, step, total, expected = learner.task, learner.config.variants, 0.0, 0.0
    for action in range(event.actions):
        own = scores[SCORES_OF_ACTION * action * step + event.variant :]
        own[CHANCE * step], own[COST * step] = state.chances[action], state.costs[action]
        own[RANKED * step] = state.order[action]
        # A few of VW's explorers give chances that must be normalised, as its sampler does.
        chance = max(state.chances[action], 0.0)
        total, expected = total + chance, expected + chance * state.costs[action]
    outcome.target, outcome.weight = feedback.cost, event.importance
    if feedback.action != NOT_LOGGED:
        outcome.chance_ratio = (
            max(state.chances[feedback.action], 0.0) / total / feedback.probability
        )
        error = feedback.cost - state.costs[feedback.action]
        outcome.corrected_cost = expected / total + outcome.chance_ratio * error


@jit
def corrected_cost(state: BanditState, action: int, feedback: Feedback) -> Float:
    """Return the doubly robust estimate of an action's cost, from `BanditState.predictions`."""
    error = (feedback.cost - state.predictions[action]) / feedback.probability
    return state.predictions[action] + (error if action == feedback.action else np.float32(0))


class BanditOutput(TaskOutput):
    """A `BanditOutput` formats the best action, or all actions with their costs or chances."""

    ends_with_empty_line = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._column, self._is_grouped = CHANCE if self.settings.explorer else COST, task.is_grouped
        self._lists_all = bool(self.settings.explorer or self.settings.rank_all)

    def notes_on(self, first: Piece) -> Iterator[str]:
        return notes_on_shared(first.parsed, self.settings.recipe)

    def _count(self, rows: Any, is_shared: Any) -> Any:
        """Return the numbers of actions in groups of so many ``rows``."""
        return rows - is_shared if self._is_grouped else rows * 0 + self.settings.classes

    def lines(self, output: str, batch: Batch, scored: ScoredGroups, labels: Array) -> Lines:
        starts = (
            batch.group_offsets[scored.start : scored.end + 1] - batch.group_offsets[scored.start]
        )
        tags, ends = labels[starts[:-1]], np.ones(len(starts) - 1, bool)
        if not (self._lists_all or output == "raw"):
            return lines_of(tags, OMITTED, scored.outcomes["prediction"], ends=ends)
        counts, scores = (
            self._count(np.diff(starts), tags["is_shared"]),
            scored.scores.reshape(-1, SCORES_OF_ACTION),
        )
        offsets, firsts = offsets_of(counts), starts[:-1].repeat(counts)
        actions = places_in_spans(offsets)
        if output == "raw":
            return lines_of(tags, GENERAL, actions, scores[firsts + actions, COST], offsets, ends)
        actions = scores[firsts + actions, RANKED].astype(np.int64)
        values = scores[firsts + actions, self._column]
        return lines_of(tags, TRIMMED, actions, values, offsets, ends)._replace(separator=ord(","))

    def short_cut(self, output: str) -> ShortCut | None:
        return self._last_line if output == "predictions" else None

    def _last_line(self, last: LastExample, text: Array) -> bytes:
        if not self._lists_all:
            return b"%d%b\n" % (last.prediction[0], line_end(last, text))
        end = SCORES_OF_ACTION * self._count(last.group_offsets[1], last.is_shared[0])
        values = last.scores[self._column : end : SCORES_OF_ACTION]
        items = ranking_items(
            [(values[int(at)], at) for at in last.scores[RANKED:end:SCORES_OF_ACTION]]
        )
        return items and items + line_end(last, text) + b"\n"

    def gap(self, output: str, labels: Array) -> bytes:
        return b"nan\n\n"

    def answer(
        self, output: str, batch: Batch, prediction: float, scores: Array
    ) -> int | list[float]:
        if self.settings.task == "cb":
            return int(prediction) + 1
        count = self._count(batch.group_offsets[1], batch.labels["is_shared"][0])
        return scores[self._column : SCORES_OF_ACTION * count : SCORES_OF_ACTION].tolist()

    def shown(self, output: str, batch: Batch, scored: ScoredGroups) -> tuple[str, str]:
        labels, best = (
            batch.labels_of(scored.end - 1, scored.end),
            int(scored.outcomes[-1]["prediction"]),
        )
        value = scored.scores.reshape(-1, SCORES_OF_ACTION)[best - len(labels), self._column]
        prediction = f"{best}:{value:.2f}".rstrip("0").rstrip(".")
        if math.isnan(scored.outcomes[-1]["target"]):
            return "unknown", prediction
        logged = labels[row := labels["probability"].argmax()]
        action = logged["action"] - 1 if self.settings.copies else row - labels["is_shared"][0]
        return f"{action}:{logged['target']:.2g}:{logged['probability']:.2g}", prediction

    def scored_classes(self, batch: Batch, row: int, first_class: int) -> list[int]:
        return []  # All scores are in the trace.

    def in_vw_order(self, traced: list[Any], has_learned: bool, learns: bool) -> list[Any]:
        """Repeat the policy's scores where VW works them out again, and put dr's model first."""
        explorer, cost_type = self.settings.explorer, self.settings.cost_type
        is_one_call = explorer in ("", "cover") or (explorer == "greedy" and cost_type != "mtr")
        if not has_learned:
            return traced * (2 if learns and self._is_grouped and not is_one_call else 1)
        if explorer in ("bag", "cover") or self.settings.evaluates:
            return traced
        count = len({row for row, *_ in traced}) // (self.settings.recipe.copies or (0, 1))[1]
        first, rest, modelled = traced[:count], traced[count:], count * (cost_type == "dr")
        again = first * (explorer not in ("", "greedy"))
        return again + rest[:modelled] + first + rest[modelled:]


class BanditMetrics(TaskMetrics):
    """A `BanditMetrics` says that the task's metrics are the estimates of `bandits.evaluation`."""

    def columns(self) -> tuple[str, ...]:
        return ("propensity",)


class Bandit(Task):
    output_class: ClassVar[type[TaskOutput]] = BanditOutput
    metrics_class: ClassVar[type[TaskMetrics]] = BanditMetrics
    label_kind, is_grouped, finish = LabelKind.ACTION, True, _finish
    outputs, is_parallel = ("ldf_ranks",), False  # VW stores that option.

    #: Whether what is learned is the same, whatever probabilities the policy gives.
    learns_apart: ClassVar[bool] = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.explorer, self.counters = explorer_of(settings), np.zeros(1 + 2 * settings.regressors)
        self.needs_sensitivity = self.explorer.needs_sensitivity()
        # Under mtr, one row of each event learns. The task finds that row's repeats itself.
        self.needs_repeats = settings.cost_type != "mtr" or settings.explorer == "cover"
        self.takes_grids = self.is_grouped and self.needs_repeats
        self.picks_problems = settings.regressors > 1

    def lane_settings(self) -> tuple[str, ...] | None:
        is_plain = not (self.picks_problems or self.needs_sensitivity) and self.learns_apart
        return (self.explorer.lane_settings or None) if is_plain else None

    def run_function(self, base: BaseLearner) -> Callable[..., Status]:
        policies = policies_for(regressors_for(base), self.settings.cost_type)
        return _cached_runner(type(self), type(self.explorer), policies)  # type: ignore[arg-type]

    @classmethod
    def teacher_for(cls, explorer: type[Explorer], policies: Policies) -> Callable[..., None]:
        """Return a jit function that learns from ``learner, event, feedback``, and counts that."""
        learn = explorer.teacher_for(policies)

        @jit
        def teach(learner: Learner, event: Event, feedback: Feedback) -> None:
            learn(learner, event, feedback)
            learner.task.counters[LEARNED] += 1

        return teach

    @classmethod
    def predicts_in_learning(cls, explorer: type[Explorer]) -> bool:
        return explorer.predicts_in_learning

    @classmethod
    def runner_with(cls, explorer: type[Explorer], policies: Policies) -> Callable[..., Status]:
        """Return the function of `Task.runner_for`, for this explorer and this estimator."""
        predict, teach = explorer.predictor_for(policies), cls.teacher_for(explorer, policies)
        predicts_in_learning = cls.predicts_in_learning(explorer)
        reports_dr = explorer is Explorer and policies.cost_type == "dr"
        explores = explorer is not Explorer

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
            state, variants = learner.task, learner.config.variants
            for variant in range(variants):
                event = event_of(batch, lookup, group, state.row_step, results.trace, variant)
                feedback = feedback_of(batch, event.first, event.actions, state.has_copies)
                if not (event.actions <= MAX_ACTIONS and feedback.action < event.actions):
                    return Status.BAD_LABEL
                # All lanes learn at once, when the last has its answer.
                learns = may_learn and feedback.action != NOT_LOGGED and variant == variants - 1
                if not (learns and predicts_in_learning):
                    predict(learner, event)
                if learns and not has_overflowed(learner):
                    teach(learner, event, feedback)
                outcome = results.outcomes[variant][group]
                write_answer(learner, event, feedback, scores, outcome)
                outcome.prediction, outcome.loss = state.order[0], 0
                if learns and reports_dr:
                    outcome.loss = corrected_cost(state, state.order[0], feedback)
                elif feedback.action != NOT_LOGGED:
                    loss = feedback.cost / feedback.probability * state.chances[feedback.action]
                    outcome.loss = loss * event.importance if explores else loss
            return status_after(learner)

        return run

    def score_count(self) -> int:
        return SCORES_OF_ACTION

    def most_scorings(self) -> int:
        return 20 * self.settings.regressors  # A policy in a bag may learn an event nine times.

    def rows_in_count(self) -> int:
        return self.settings.regressors if self.settings.copies else 1

    def protocol(self) -> tuple[object, ...]:
        """Return what the task's own kernels find in `BanditState.protocol`."""
        return ()

    def workings(self, room: int) -> BanditState:
        settings, size = (
            self.settings,
            MAX_ACTIONS + 13 * WIDEST,
        )  # An odd multiple spreads them over the cache.
        numbers = reserve(10 * size, np.float32).reshape(10, size)
        orders = reserve(2 * size, np.int64).reshape(2, size)
        return BanditState(
            settings.regressors if settings.copies else 1,
            int(bool(settings.copies)),
            Fixed(2 if settings.cost_type == "dr" else 1),
            np.float32(settings.clip_p),
            _records([explorer_of(variant).parameters() for variant in self.variants]),
            self.protocol(),
            self.counters,
            OwnRow.with_room(room),
            lane_costs=reserve(WIDEST * size, np.float32),
            costs=numbers[0],
            estimates=numbers[1],
            predictions=numbers[2],
            chances=numbers[3],
            spare=numbers[4:7],
            order=orders[0],
            sorted=orders[1],
            sorting=numbers[7:],
        )

    @classmethod
    def settings_for(cls, value: object) -> dict[str, object]:
        return {"classes": 1 if value is True else value}

    def vw_options(self) -> list[tuple[str, object]]:
        settings, task = self.settings, TASKS[self.settings.task]
        flags: dict[str, object] = {task.flag: task.is_switch or settings.classes}
        flags |= {flag: True for flag in task.builds_on if flag.endswith("adf")}
        flags |= {"csoaa_ldf": "multiline", "csoaa_rank": True}
        for name, option in BanditOptions.options.items():
            if (value := getattr(settings, name)) != option.default:
                flags[option.flag[2:]] = (
                    value
                    if value is True
                    else f"{value:.15g}"
                    if isinstance(value, float)
                    else str(value)
                )
        return [*(flags | {"cb_type": settings.cost_type}).items()]

    def vw_counters(self) -> dict[str, int]:
        name, learned = (
            self.explorer.vw_counter,
            self.explorer.as_vw_counts(int(self.counters[LEARNED])),
        )
        own = {f"{name} storing example counter:  =": learned} if name else {}
        return own | {
            "event_sum": int(self.counters[EVENT_SUM]),
            "action_sum": int(self.counters[ACTION_SUM]),
        }

    def counters_from_vw(self, numbers: list[int]) -> Array:
        counters = np.zeros_like(self.counters)
        counters[[EVENT_SUM, ACTION_SUM]] = numbers[-2:]
        counters[LEARNED] = self.explorer.as_vw_counts(numbers[0])
        return counters

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        return f"the event has more than {MAX_ACTIONS:,} actions, which is the limit"


def _records(rows: list[dict[str, float]]) -> Array:
    """Return dicts with the same keys as an array of records, with the floats in 32 bits."""
    types = {bool: "?", int: "i8", float: "f4"}
    fields = [(name, types[type(value)]) for name, value in rows[0].items()]
    return np.array([(*row.values(),) for row in rows], np.dtype(fields, align=True))


@functools.cache
def _cached_runner(
    task: type[Bandit], explorer: type[Explorer], policies: Policies
) -> Callable[..., Status]:
    return task.runner_with(explorer, policies)


TASK = Bandit
