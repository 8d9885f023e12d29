"""Trains many settings on the same data, sharing all that they have in common.

Those with the same features share one reading and one index. Those that differ only in the rule's
`lane_settings` also share a table, as its lanes. The models run side by side on all cores.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from features.errors import InputError
from features.memory import physical_memory
from features.threads import available_cores
from learners.linear.assembly import MOST_LANES
from learners.linear.data import Data
from learners.linear.index import RowIndex
from learners.linear.metrics import metrics_for
from learners.linear.model import Constant, LinearModel
from learners.linear.passes import Contest, Resources, Schedule, Trainer, Trial
from learners.linear.preparing import Preparation
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.storage import DIVERGED
from learners.linear.tasks import TASKS
from learners.linear.tasks.task import task_of

Item = TypeVar("Item")
MAX_COMBINATIONS = 4096
_MOST_MODELS_AT_ONCE = 32
_FEWEST_LANES = 3  # Two settings are faster as two models, one on each core.


class Combination(NamedTuple):
    values: dict[str, Any]  # What was swept, as the user named it.
    settings: Settings
    schedule: Schedule
    constant: Constant | None = None

    def new_model(self, index: RowIndex | None = None) -> LinearModel:
        return LinearModel(self.settings, index=index).starting_from(self.constant)


def grid(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every way to choose a value for each name.

    >>> grid({"l1": [0, 1], "l2": [2]})
    [{'l1': 0, 'l2': 2}, {'l1': 1, 'l2': 2}]
    """
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATIONS:
        cause = f"the sweep has {count:,} combinations, too many for memory"
        raise InputError(f"{cause}: the limit is {MAX_COMBINATIONS:,}")
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterator[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return iter(groups.values())


def features_of(combination: Combination) -> Hashable:
    """Combinations for which this is equal read the data together."""
    settings, period = combination.settings, combination.schedule.holdout_period
    made = settings.recipe, settings.slot_bits, *settings.factorised
    return made, settings.task, settings.class_names, period


def _lanes_of(combinations: list[Combination]) -> Iterator[list[Combination]]:
    """Each list can be the variants of one model."""

    def all_but_lanes(it: Combination) -> Hashable:
        has_lanes = TASKS[it.settings.task].has_classes or it.settings.reductions
        names = () if has_lanes else rule_of(it.settings).lane_settings
        shared = [value for name, value in it.settings._asdict().items() if name not in names]
        return *shared, it.constant, names or id(it)

    for alike in _grouped(combinations, all_but_lanes):
        alike.sort(key=lambda it: it.settings.power_t != 0.5)  # That power is much the fastest.
        for start in range(0, len(alike), MOST_LANES):
            lanes = alike[start : start + MOST_LANES]
            yield from [lanes] if len(lanes) >= _FEWEST_LANES else ([it] for it in lanes)


def comparable(combinations: list[Combination]) -> list[Combination]:
    """Checked; and if their losses measure different things, with a metric to judge them."""
    settings = [it.settings for it in combinations]
    losses = {(it.loss, it.tau) for it in settings}
    metrics = combinations[0].schedule.metrics
    if len(losses) > 1 and not (metrics or all(task_of(it).is_comparable() for it in settings)):
        metrics = ("accuracy" if any(it in ("logistic", "hinge") for it, _ in losses) else "rmse",)
    for it in settings:
        it.check()
        metrics_for(task_of(it), metrics)
    return [it._replace(schedule=it.schedule._replace(metrics=metrics)) for it in combinations]


class Sweep:
    """Each `run` adds to ``trials``. If it ``goes_on``, the data is kept for another run.

    ``data_for`` gives the training data, and any validation data.
    """

    def __init__(
        self,
        data_for: Callable[[Combination], tuple[Data, Data | None]],
        resources: Resources,
        new_model: Callable[[Combination, RowIndex], LinearModel] = Combination.new_model,
        goes_on: bool = False,
    ) -> None:
        self._data_for, self._resources = data_for, resources
        self._new_model, self._goes_on = new_model, goes_on
        self._trainers: dict[Hashable, Trainer] = {}
        self._best = Contest()
        self.trials: list[tuple[Combination, Trial]] = []

    @property
    def has_winner(self) -> bool:
        return self._best.best is not None

    def winner(self) -> tuple[Combination, Trial, LinearModel]:
        if self._best.best is None:
            has_diverged = any(trial.has_diverged for _, trial in self.trials)
            raise InputError(DIVERGED if has_diverged else "no labelled example was learned")
        best, model = self._best.best
        return next(it for it, trial in self.trials if trial is best), best, model

    def caution(self) -> str | None:
        """Why the winner may not be the best on new examples."""
        trials = [it for _, it in self.trials if not it.has_diverged]
        advice = "give validation data"
        if any(len(it.history) > 1 and not it.is_tested for it in trials):
            return f"passes were judged on examples already learned, and may overfit: {advice}"
        if len({it.is_tested for it in trials}) > 1:
            return f"one pass has no holdout, so its loss is unlike the others: {advice}"
        if len(trials) > 1 and len({(it.score, it.best_pass) for it in trials}) == 1:
            return "all settings did exactly as well, so they may have no effect on this model"
        return None

    def run(self, combinations: list[Combination]) -> None:
        trials: dict[int, Trial] = {}
        for alike in _grouped(combinations, features_of):
            for timed_alike in _grouped(alike, lambda it: it.schedule):
                waiting = list(_lanes_of(timed_alike))
                while waiting:
                    trials |= self._run_some(waiting, alike)
                    if len(trials) < len(combinations):
                        self._resources.log(f"{len(trials)} of {len(combinations)} settings done")
        self.trials += [(it, trials[id(it)]) for it in combinations]

    def _run_some(
        self, waiting: list[list[Combination]], alike: list[Combination]
    ) -> dict[int, Trial]:
        """Take as many models as are sure to fit in memory."""
        first, threads = waiting[0][0], self._resources.threads or available_cores()
        trainer = self._trainers.get(key := features_of(first))
        index = trainer.preparation.index if trainer else RowIndex(first.settings.slot_bits)
        rows, room = index.row_count if trainer else index.slot_count, physical_memory() // 4
        models, taken = list[LinearModel](), list[Combination]()
        while (
            waiting and len(models) < _MOST_MODELS_AT_ONCE and (room > 0 or len(models) < threads)
        ):
            lanes = waiting.pop(0)
            model = self._new_model(lanes[0], index)
            models.append(model.copy(0, [it.settings for it in lanes]) if lanes[1:] else model)
            room, taken = room - 2 * rows * models[-1].row_bytes, taken + lanes
        if not trainer:
            self._trainers.clear()
            finds_repeats = any(rule_of(it.settings).needs_running_sums() for it in alike)
            preparation = Preparation(first.settings, index, finds_repeats, is_training=True)
            keeps = self._goes_on or first.schedule.passes > 1 or len(taken) < len(alike)
            trainer = Trainer(*self._data_for(first), preparation, self._resources, keeps)
            self._trainers[key], trainer.is_sweep = trainer, True
        runners = [Runner(model, threads=max(1, threads // len(models))) for model in models]
        trials = trainer.train(runners, first.schedule, self._best)
        return {id(combination): trial for combination, trial in zip(taken, trials, strict=True)}
