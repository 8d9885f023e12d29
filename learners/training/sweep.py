"""Trains many settings on the same data, sharing all that they have in common.

Those with the same features share one reading and one index. Those that differ only in the rule's
`lane_settings` also share a table, as its lanes. The models run side by side on all cores.

Chooses the rate and the regularisation, in a few rounds of a sweep.

Early stopping chooses the passes. Each round has a multiple of eight settings, which fill lanes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from features.errors import InputError
from features.memory import physical_memory
from features.threads import available_cores
from learners.linear.data import Data
from learners.linear.index import RowIndex
from learners.linear.lookup import IndexerPool
from learners.linear.metrics import metrics_for
from learners.linear.model import MOST_LANES, Constant, LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.storage import DIVERGED
from learners.linear.tasks import TASKS
from learners.linear.tasks.task import task_of
from learners.training.passes import BestModel, Resources, Schedule, Trainer, Trial

Item = TypeVar("Item")
MAX_COMBINATIONS = 4096
_MOST_MODELS_AT_ONCE = 32
_FEWEST_LANES = 3  # Two settings are faster as two models, one on each core.


class Configuration(NamedTuple):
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


def features_of(configuration: Configuration) -> Hashable:
    """Combinations for which this is equal read the data together."""
    settings, period = configuration.settings, configuration.schedule.holdout_period
    made = settings.recipe, settings.slot_bits, *settings.factorised
    return made, settings.task, settings.class_names, period


def _lanes_of(configurations: list[Configuration]) -> Iterator[list[Configuration]]:
    """Each list can be the variants of one model."""

    def all_but_lanes(it: Configuration) -> Hashable:
        has_lanes = TASKS[it.settings.task].has_classes or it.settings.reductions
        names = () if has_lanes else rule_of(it.settings).lane_settings
        shared = [value for name, value in it.settings._asdict().items() if name not in names]
        return *shared, it.constant, names or id(it)

    for alike in _grouped(configurations, all_but_lanes):
        alike.sort(key=lambda it: it.settings.power_t != 0.5)  # That power is much the fastest.
        for start in range(0, len(alike), MOST_LANES):
            lanes = alike[start : start + MOST_LANES]
            yield from [lanes] if len(lanes) >= _FEWEST_LANES else ([it] for it in lanes)


def comparable(configurations: list[Configuration]) -> list[Configuration]:
    """Checked; and if their losses measure different things, with a metric to judge them."""
    settings = [it.settings for it in configurations]
    losses = {(it.loss, it.tau) for it in settings}
    metrics = configurations[0].schedule.metrics
    if len(losses) > 1 and not (metrics or all(task_of(it).is_comparable() for it in settings)):
        metrics = ("accuracy" if any(it in ("logistic", "hinge") for it, _ in losses) else "rmse",)
    for it in settings:
        it.check()
        metrics_for(task_of(it), metrics)
    return [it._replace(schedule=it.schedule._replace(metrics=metrics)) for it in configurations]


class Sweep:
    """Each `run` adds to ``trials``. If it ``goes_on``, the data is kept for another run.

    ``data_for`` gives the training data, and any validation data.
    """

    def __init__(
        self,
        data_for: Callable[[Configuration], tuple[Data, Data | None]],
        resources: Resources,
        new_model: Callable[[Configuration, RowIndex], LinearModel] = Configuration.new_model,
        goes_on: bool = False,
    ) -> None:
        self._data_for, self._resources = data_for, resources
        self._new_model, self._goes_on = new_model, goes_on
        self._trainers: dict[Hashable, Trainer] = {}
        self._best = BestModel()
        self.trials: list[tuple[Configuration, Trial]] = []

    @property
    def has_winner(self) -> bool:
        return self._best.best is not None

    def winner(self) -> tuple[Configuration, Trial, LinearModel]:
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

    def run(self, configurations: list[Configuration]) -> None:
        trials: dict[int, Trial] = {}
        for alike in _grouped(configurations, features_of):
            for timed_alike in _grouped(alike, lambda it: it.schedule):
                waiting = list(_lanes_of(timed_alike))
                while waiting:
                    trials |= self._run_some(waiting, alike)
                    if len(trials) < len(configurations):
                        self._resources.log(f"{len(trials)} of {len(configurations)} settings done")
        self.trials += [(it, trials[id(it)]) for it in configurations]

    def _run_some(
        self, waiting: list[list[Configuration]], alike: list[Configuration]
    ) -> dict[int, Trial]:
        """Take as many models as are sure to fit in memory."""
        first, threads = waiting[0][0], self._resources.threads or available_cores()
        trainer = self._trainers.get(key := features_of(first))
        index = trainer.indexers.index if trainer else RowIndex(first.settings.slot_bits)
        rows, room = index.row_count if trainer else index.slot_count, physical_memory() // 4
        models, taken = list[LinearModel](), list[Configuration]()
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
            indexers = IndexerPool(first.settings, index, finds_repeats, is_training=True)
            keeps = self._goes_on or first.schedule.passes > 1 or len(taken) < len(alike)
            trainer = Trainer(*self._data_for(first), indexers, self._resources, keeps)
            self._trainers[key], trainer.is_sweep = trainer, True
        runners = [Runner(model, threads=max(1, threads // len(models))) for model in models]
        trials = trainer.train(runners, first.schedule, self._best)
        return {
            id(configuration): trial for configuration, trial in zip(taken, trials, strict=True)
        }


#: Unless the user gives another limit.
MOST_PASSES = 30
_MOST_WIDENINGS = 3


def rounded(setting: float) -> float:
    """To three digits, so that a user can type what was chosen."""
    return float(f"{setting:.3g}")


class Search:
    """Changes one setting at a time, in the best configuration that a sweep has had so far.

    ``combine`` takes values by setting, and calls the rule's rate ``rate_name`` if that is given.
    """

    def __init__(
        self,
        sweep: Sweep,
        combine: Callable[[dict[str, Any]], Configuration],
        rate_name: str | None = None,
    ) -> None:
        self._sweep, self._combine, self._earlier = sweep, combine, len(sweep.trials)
        self._start = sweep.winner()[0] if sweep.has_winner else combine({})
        self.rule = rule_of(self._start.settings)
        self._rate_name = rate_name or self.rule.rate_setting

    def _rate_of(self, configuration: Configuration) -> float:
        return rule_of(configuration.settings).value_of(self.rule.rate_setting)

    def best(self) -> Configuration:
        """Or while all have diverged, the one with the least rate."""
        if self._sweep.has_winner:
            return self._sweep.winner()[0]
        others = (it for it, _ in self._sweep.trials[self._earlier :])
        return min(others, key=self._rate_of, default=self._start)

    def attempt(self, changes: Iterable[tuple[str, float]]) -> None:
        """One round, with each of some settings and their values that is new."""
        known, around = [it.values for it, _ in self._sweep.trials], self.best().values
        candidates = (around | {name: rounded(value)} for name, value in changes)
        if untried := [self._combine(it) for it in candidates if it not in known]:
            self._sweep.run([it._replace(schedule=self._start.schedule) for it in untried])

    def attempt_rates(self, powers: Iterable[float]) -> None:
        """The best rate times these powers of 2."""
        rate = self._rate_of(self.best()) or 1
        self.attempt((self._rate_name, rate * 2**it) for it in powers)

    def find_rate(self, powers: Iterable[float], further: Sequence[float]) -> None:
        """While the best rate is the greatest or the least so far, go ``further`` up or down."""
        self.attempt_rates(powers)
        for _ in range(_MOST_WIDENINGS):
            rates = [self._rate_of(it) for it, _ in self._sweep.trials]
            if min(rates) < (best := self._rate_of(self.best())) < max(rates):
                break
            self.attempt_rates(further if best == max(rates) else [-it for it in further[::-1]])


def tune(
    sweep: Sweep, combine: Callable[[dict[str, Any]], Configuration], rate_name: str | None = None
) -> None:
    """A thorough `Search`, from the sweep's winner if it has run."""
    search = Search(sweep, combine, rate_name)
    search.find_rate(range(-9, 7), further=range(1, 9))
    for name, values in search.rule.tuned_values.items():
        search.attempt((name, it) for it in values)
    search.attempt_rates((-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2))
    best = rule_of(search.best().settings)
    penalties = [(name, value) for name in best.tuned_values if (value := best.value_of(name))]
    search.attempt((name, value * 2**it) for name, value in penalties for it in (-1, -0.5, 0.5, 1))


def tuned_passes(winner: Configuration, trial: Trial) -> dict[str, int]:
    """The passes that give the winner in a run of its own. One alone would have no holdout."""
    fewest = 2 if winner.schedule.holdout_period else 1
    return {"passes": max(trial.best_pass, fewest)} if trial.is_tested else {}
