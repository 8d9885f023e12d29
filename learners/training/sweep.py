"""This module trains many configurations on the same data, and searches for the best.

Configurations with the same features read the data together, and share one `RowIndex`. If they
differ only in settings such as the learning rate (the `lane_settings`), one model trains several at
once, each in one element (a *lane*) of its SIMD vectors. The models run on all cores.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from features.errors import InputError
from features.memory import physical_memory
from features.threads import available_cores
from learners.linear.index import RowIndex
from learners.linear.lookup import IndexerPool
from learners.linear.metrics import metrics_for
from learners.linear.model import MOST_LANES, LinearModel
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner, needs_repeats
from learners.linear.storage import DIVERGED
from learners.linear.tasks.task import task_of
from learners.options.table import Options
from learners.training.configuration import BaseDataset, Configuration
from learners.training.passes import (
    BestModel,
    Callbacks,
    Trainer,
    TrainingResult,
    Trial,
    TrialSummary,
)

Item = TypeVar("Item")
MAX_COMBINATIONS = 4096
#: Tuning makes up to this many passes, unless the user gives another limit.
MOST_TUNED_PASSES = 30
_MOST_MODELS_AT_ONCE = 32
_FEWEST_LANES = 3  # Two settings are faster as two models, one on each core.
_MOST_WIDENINGS = 3


def train_sweep(
    dataset: BaseDataset,
    options: Options,
    configurations: list[Configuration],
    callbacks: Callbacks,
) -> TrainingResult:
    """Train each configuration of a sweep, and return the result of the best.

    Under ``--tune``, a `Search` then tries to improve on the best one.
    """
    sweep = Sweep(dataset, options, callbacks, goes_on=options.tune)
    if options.sweep:
        sweep.run(configurations)
    if options.tune:
        Search(sweep, dataset).tune()
    winner, trial, _ = sweep.winner()
    result = sweep.result()
    if caution := sweep.caution():
        result = result._replace(notes=(f"note: {caution}",))
    if options.tune and trial.is_tested:  # A single pass, run by itself, would have no holdout.
        passes = max(trial.best_pass, 2 if winner.schedule.holdout_period else 1)
        return result._replace(chosen=result.chosen | {"passes": passes})
    return result


def grid(choices: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return every way to choose a value for each name.

    >>> grid({"l1": [0, 1], "l2": [2]})
    [{'l1': 0, 'l2': 2}, {'l1': 1, 'l2': 2}]
    """
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATIONS:
        cause = f"the sweep has {count:,} combinations, too many for memory"
        raise InputError(f"{cause}: the limit is {MAX_COMBINATIONS:,}")
    return [dict(zip(choices, values)) for values in itertools.product(*choices.values())]


def configurations_of(dataset: BaseDataset, options: Options) -> list[Configuration]:
    """Return a sweep's configurations. If their losses cannot be compared, a metric judges them."""
    configurations = [dataset.configure(values) for values in grid(options.choices())]
    tasks = [task_of(configuration.settings) for configuration in configurations]
    losses = {(task.settings.loss, task.settings.tau) for task in tasks}
    metrics = configurations[0].schedule.metrics
    if len(losses) > 1 and not (metrics or all(task.metrics.is_comparable() for task in tasks)):
        has_classes = any(loss in ("logistic", "hinge") for loss, _ in losses)
        metrics = ("accuracy" if has_classes else "rmse",)
    for task in tasks:
        metrics_for(task, metrics)
    return [
        configuration._replace(schedule=configuration.schedule._replace(metrics=metrics))
        for configuration in configurations
    ]


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> Iterator[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return iter(groups.values())


def features_of(configuration: Configuration) -> Hashable:
    """Return a key that is equal for the configurations that can read the data together."""
    settings, period = configuration.settings, configuration.schedule.holdout_period
    features = settings.recipe, settings.slot_bits, *settings.factorised
    return features, settings.task, settings.class_names, period


def _in_lanes(configurations: list[Configuration]) -> Iterator[list[Configuration]]:
    """Split the configurations into lists that can each be trained as one model.

    Each configuration in a list takes one lane of that model's SIMD vectors.
    """

    def all_but_lanes(configuration: Configuration) -> Hashable:
        settings = configuration.settings
        of_rule, of_task = rule_of(settings).lane_settings, task_of(settings).lane_settings()
        names = (*of_rule, *of_task) if of_rule and of_task is not None else ()
        shared = [value for name, value in settings.as_dict().items() if name not in names]
        return *shared, configuration.constant, settings.explorer, names or id(configuration)

    for alike in _grouped(configurations, all_but_lanes):
        alike.sort(key=lambda lane: lane.settings.power_t != 0.5)  # That power is much the fastest.
        for start in range(0, len(alike), MOST_LANES):
            lanes = alike[start : start + MOST_LANES]
            yield from [lanes] if len(lanes) >= _FEWEST_LANES else ([lane] for lane in lanes)


class Sweep:
    """A `Sweep` trains configurations, records them in ``trials``, and keeps the best model.

    Set ``goes_on`` to true if `run` will be called more than once, so that the data stays cached.
    """

    def __init__(
        self, dataset: BaseDataset, options: Options, callbacks: Callbacks, goes_on: bool
    ) -> None:
        self._dataset, self._options, self._callbacks = dataset, options, callbacks
        self._goes_on, self._best = goes_on, BestModel()
        self._trainers: dict[Hashable, Trainer] = {}
        self.trials: list[tuple[Configuration, Trial]] = []

    @property
    def has_winner(self) -> bool:
        return self._best.found is not None

    def winner(self) -> tuple[Configuration, Trial, LinearModel]:
        if self._best.found is None:
            has_diverged = any(trial.has_diverged for _, trial in self.trials)
            raise InputError(DIVERGED if has_diverged else "no labelled example was learned")
        best, model = self._best.found
        return next(tried for tried, trial in self.trials if trial is best), best, model

    def result(self) -> TrainingResult:
        """Return the winner's model, with a summary of every trial."""
        winner, best, model = self.winner()
        trials = tuple(
            TrialSummary(
                configuration.values,
                trial.loss,
                trial.metrics,
                trial.best_pass,
                len(trial.history),
                has_diverged=trial.has_diverged and not trial.is_tested,
                is_best=trial is best,
            )
            for configuration, trial in self.trials
        )
        return TrainingResult(model, best.history, best.metrics, winner.values, trials, best)

    def caution(self) -> str | None:
        """Return a reason why the winner may not be the best on new examples, if there is one."""
        trials = [trial for _, trial in self.trials if not trial.has_diverged]
        advice = "give validation data"
        if any(len(trial.history) > 1 and not trial.is_tested for trial in trials):
            return f"passes were judged on examples already learned, and may overfit: {advice}"
        if len({trial.is_tested for trial in trials}) > 1:
            return f"one pass has no holdout, so its loss is unlike the others: {advice}"
        if len(trials) > 1 and len({(trial.score, trial.best_pass) for trial in trials}) == 1:
            return "all settings did exactly as well, so they may have no effect on this model"
        return None

    def run(self, configurations: list[Configuration]) -> None:
        trials: dict[int, Trial] = {}
        for same_features in _grouped(configurations, features_of):
            for same_schedule in _grouped(
                same_features, lambda configuration: configuration.schedule
            ):
                waiting = list(_in_lanes(same_schedule))
                while waiting:
                    trials |= self._run_some(waiting, same_features)
                    if len(trials) < len(configurations):
                        self._callbacks.log(f"{len(trials)} of {len(configurations)} settings done")
        self.trials += [
            (configuration, trials[id(configuration)]) for configuration in configurations
        ]

    def _run_some(
        self, waiting: list[list[Configuration]], same_features: list[Configuration]
    ) -> dict[int, Trial]:
        """Train as many of the waiting models as are sure to fit in memory together."""
        first, threads = waiting[0][0], self._options.threads or available_cores()
        trainer = self._trainers.get(key := features_of(first))
        index = trainer.indexers.index if trainer else RowIndex(first.settings.slot_bits)
        rows, room = index.row_count if trainer else index.slot_count, physical_memory() // 4
        models, taken = list[LinearModel](), list[Configuration]()
        while (
            waiting and len(models) < _MOST_MODELS_AT_ONCE and (room > 0 or len(models) < threads)
        ):
            lanes = waiting.pop(0)
            model = self._dataset.new_model(lanes[0], index)
            models.append(model.copy(0, [lane.settings for lane in lanes]) if lanes[1:] else model)
            room, taken = room - 2 * rows * models[-1].row_bytes, taken + lanes
        if not trainer:
            self._trainers.clear()
            finds_repeats = any(
                needs_repeats(configuration.settings) for configuration in same_features
            )
            indexers = IndexerPool(first.settings, index, finds_repeats, is_training=True)
            caches = self._goes_on or first.schedule.passes > 1 or len(taken) < len(same_features)
            data, validation = self._dataset.data_for(first)
            trainer = Trainer(data, validation, indexers, self._options, self._callbacks, caches)
            self._trainers[key], trainer.is_sweep = trainer, True
        runners = [Runner(model, threads=max(1, threads // len(models))) for model in models]
        trials = trainer.train(runners, first.schedule, self._best)
        return dict(zip(map(id, taken), trials, strict=True))


def rounded(value: float) -> float:
    """Round to three significant digits, so that a user can retype a value that was chosen."""
    return float(f"{value:.3g}")


class Search:
    """A `Search` tunes a sweep's best configuration, by changing one setting at a time.

    Early stopping chooses the number of passes. Most rounds try a multiple of eight values, since a
    model trains that many at once in the lanes of its SIMD vectors.
    """

    def __init__(self, sweep: Sweep, dataset: BaseDataset) -> None:
        self._sweep, self._dataset, self._earlier = sweep, dataset, len(sweep.trials)
        self._start = sweep.winner()[0] if sweep.has_winner else dataset.configure({})
        self.rule = rule_of(self._start.settings)
        self._rate_name = dataset.rate_name or self.rule.rate_setting

    def tune(self) -> None:
        """Search for the learning rate, then for L2 and L1, and then refine each of them."""
        self.find_rate(range(-9, 7), further=range(1, 9))
        for name, values in self.rule.tuned_values.items():
            self.attempt((name, value) for value in values)
        self._attempt_rates((-2, -1, -0.5, -0.25, 0.25, 0.5, 1, 2))
        best = rule_of(self.best().settings)
        penalties = [(name, value) for name in best.tuned_values if (value := best.value_of(name))]
        powers = -1, -0.5, 0.5, 1
        self.attempt((name, value * 2**power) for name, value in penalties for power in powers)

    def _rate_of(self, configuration: Configuration) -> float:
        return rule_of(configuration.settings).value_of(self.rule.rate_setting)

    def best(self) -> Configuration:
        """Return the best configuration so far or, if all diverged, that with the lowest rate."""
        if self._sweep.has_winner:
            return self._sweep.winner()[0]
        tried = (configuration for configuration, _ in self._sweep.trials[self._earlier :])
        return min(tried, key=self._rate_of, default=self._start)

    def attempt(self, changes: Iterable[tuple[str, float]]) -> None:
        """Run a trial for each (name, value) in ``changes``, applied to the best configuration.

        A configuration that has been tried already is skipped.
        """
        known, best = [tried.values for tried, _ in self._sweep.trials], self.best().values
        candidates = (best | {name: rounded(value)} for name, value in changes)
        untried = [self._dataset.configure(values) for values in candidates if values not in known]
        if untried:
            self._sweep.run([new._replace(schedule=self._start.schedule) for new in untried])

    def _attempt_rates(self, powers: Iterable[float]) -> None:
        """Try the best learning rate so far, multiplied by ``2 ** power`` for each power."""
        rate = self._rate_of(self.best()) or 1
        self.attempt((self._rate_name, rate * 2**power) for power in powers)

    def find_rate(self, powers: Iterable[float], further: Sequence[float]) -> None:
        """Search for the learning rate, first trying the current rate times each ``2 ** power``.

        While the best rate is the highest or the lowest one tried, search beyond it. ``further``
        has the exponents of 2 by which that rate is then multiplied or divided.
        """
        self._attempt_rates(powers)
        for _ in range(_MOST_WIDENINGS):
            rates = [self._rate_of(tried) for tried, _ in self._sweep.trials]
            if min(rates) < (best := self._rate_of(self.best())) < max(rates):
                break
            self._attempt_rates(
                further if best == max(rates) else [-power for power in further[::-1]]
            )
