"""Several passes over the data, for one model or many, with a holdout set and early stopping."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.threads import available_cores, run_together
from features.vw.reader import refuse
from learners.epochs import EarlyStopping, Log, silent
from learners.linear.data import Data, InFile, Passable
from learners.linear.lookup import IndexedBatch, IndexerPool
from learners.linear.metrics import Evaluation, merit
from learners.linear.model import LinearModel
from learners.linear.results import HELD_OUT, IN_USE
from learners.linear.runner import Diverged, Runner
from learners.linear.tasks.task import task_of
from learners.training.example_cache import ExampleCache

_TOO_UNLIKELY = 1e-3


class Schedule(NamedTuple):
    passes: int = 1
    holdout_period: int = 0  # 0 for none.
    holdout_after: int = 0
    patience: int = 3  # Passes without a new best on the held-out examples, before stopping.
    folds: bool = False  # Apply L1 and L2 to the table after each pass.
    metrics: tuple[str, ...] = ()  # The first, if there is one, judges in place of the loss.


class Resources(NamedTuple):
    """How training may use the machine, and whom it tells. No result depends on these."""

    threads: int | None = None
    budget: int | None = None  # Bytes, for the examples that are kept between passes.
    log: Log = silent
    on_piece: Callable[[IndexedBatch], object] = id  # Before it is learned.


class PassRecord(NamedTuple):
    """Mean losses; NaN where there was nothing to measure."""

    loss: float  # Progressive: each example is scored before it is learned.
    held_out_loss: float


class Sample(NamedTuple):
    outcomes: Array
    is_whole: bool

    @classmethod
    def of(cls, runner: Runner, is_held_out: bool) -> Sample:
        count = runner.results.sampled_from[0]
        outcomes = runner.results.sample[:count]
        return cls(outcomes[outcomes["is_held_out"] == is_held_out], len(outcomes) == count)


class Trial:
    """How one model's settings have fared.

    ``loss`` and ``metrics`` are those of the best pass on held-out examples, if there ``is_tested``
    on any. Otherwise the loss is progressive, over all passes, and the metrics are the last pass's.
    """

    def __init__(self, runner: Runner, variant: int = 0, patience: int = 0) -> None:
        self.settings, self.totals = runner.model.variants[variant], runner.results.totals[variant]
        self.history: list[PassRecord] = []
        self.loss, self.score, self.best_pass = math.nan, -math.inf, 0
        self.metrics: dict[str, float] = {}
        self.sample: Sample | None = None  # Of the held-out examples.
        self.is_tested = self.has_diverged = self.has_converged = False
        self.stopping = EarlyStopping[None](patience)

    @property
    def goes_on(self) -> bool:
        return not (self.has_diverged or self.has_converged or self.stopping.should_stop)

    def add(self, record: PassRecord, metrics: dict[str, float]) -> bool:
        """Note a pass, and return whether it is now the one that counts."""
        self.history.append(record)
        self.is_tested |= not math.isnan(record.held_out_loss)
        loss = record.held_out_loss if self.is_tested else _mean_loss(self.totals[IN_USE])
        score = merit(loss, metrics)
        if self.is_tested:
            self.stopping.add(score, lambda: None)
            if self.stopping.best_epoch not in (0, len(self.history)):
                return False
        self.loss, self.score = loss, score
        self.metrics, self.best_pass = metrics, len(self.history)
        return True


class Winner(NamedTuple):
    trial: Trial
    model: LinearModel


class BestModel:
    """Keeps the best pass of any trial. Of equals the earliest wins, whichever is met first."""

    def __init__(self) -> None:
        self.best: Winner | None = None
        self._rank = -math.inf, 0

    def enter(self, trial: Trial, model: Callable[[], LinearModel]) -> None:
        if (rank := (trial.score, -trial.best_pass)) > self._rank:
            self.best = None  # Makes room for the next.
            self.best, self._rank = Winner(trial, model()), rank


def _mean_loss(totals: np.void, before: np.void | None = None) -> float:
    loss, weight = float(totals["loss"]), float(totals["labeled_weight"])
    if before is not None:
        loss, weight = loss - float(before["loss"]), weight - float(before["labeled_weight"])
    return loss / weight if weight else math.nan


class Trainer:
    """Trains models that share one `IndexerPool`. If it ``keeps`` the data, that is read once."""

    def __init__(
        self,
        data: Data,
        validation: Data | None,
        indexers: IndexerPool,
        resources: Resources,
        keeps: bool,
        keeps_tags: bool = False,
    ) -> None:
        self.indexers, self._resources, budget = indexers, resources, resources.budget
        self._on_bad_line = data.on_bad_line if isinstance(data, InFile) else refuse
        self._validation = None
        if validation is not None:
            self._validation, self._for_validation = _read_validation(validation, indexers, budget)
            budget = max(0, self._validation.budget)
        is_shuffled = not isinstance(data, InFile) and data.seed is not None
        self.data: Passable = (
            ExampleCache(data, budget, keeps_tags) if keeps and not is_shuffled else data
        )
        indexers.adds_rows |= self.data is not data
        #: Whether a model that diverges only loses.
        self.is_sweep = False

    def train(
        self,
        runners: list[Runner],
        schedule: Schedule,
        winner: BestModel | None = None,
        one_pass: Callable[[], object] | None = None,
    ) -> list[Trial]:
        """A trial for each variant of each runner's model. Their best passes go to ``winner``.

        ``one_pass`` replaces the usual one.
        """
        entrants = [_ModelRun(it, schedule, self._validation is not None) for it in runners]
        trials = [trial for entrant in entrants for trial in entrant.trials]
        for number in range(1, schedule.passes + 1):
            if not (active := [it for it in entrants if any(trial.goes_on for trial in it.trials)]):
                break
            for entrant in active:
                entrant.begin_pass(number)
            if one_pass:
                one_pass()
            else:
                self._pass(self.data, self.indexers, [it.runner for it in active], number)
            for entrant in active:
                entrant.end_pass(number)
            if self._validation:
                checkers = [it.checker for it in active if it.checker]
                self._pass(self._validation, self._for_validation, checkers, 0)
            for entrant in active:
                entrant.judge(number, winner)
            if self._resources.log is not silent:
                self._resources.log(_progress(number, trials))
        for runner in runners:
            runner.observers = []
        return trials

    def _pass(
        self,
        data: Passable,
        indexers: IndexerPool,
        runners: list[Runner],
        number: int,
    ) -> None:
        def run(runner: Runner, indexed: IndexedBatch) -> None:
            if len(runner.model.variants) == 1 and runner.has_overflowed(0):
                return
            skips = self._on_bad_line is not refuse and runner is not runners[0]
            try:
                for _ in runner.run_checked(indexed, id if skips else self._on_bad_line):
                    pass
            except Diverged:
                if not self.is_sweep:
                    raise
                runner.give_up()

        threads = self._resources.threads or available_cores()
        for indexed in data.indexed(indexers, number - 1):
            if data is self.data:
                self._resources.on_piece(indexed)
            run_together([functools.partial(run, it, indexed) for it in runners], threads)


def _read_validation(
    data: Data, like: IndexerPool, budget: int | None
) -> tuple[ExampleCache, IndexerPool]:
    """Before any training, so that its faults are met at once."""
    indexers = IndexerPool(like.settings, like.index, finds_repeats=False, is_training=False)
    indexers.adds_rows, kept, has_labels = True, ExampleCache(data, budget), False
    for indexed in kept.indexed(indexers):
        has_labels |= not np.isnan(task_of(like.settings).labels_in(indexed.batch)).all()
    if not has_labels:
        source = data.source.name if isinstance(data, InFile) else None
        raise InputError("the validation data has no labelled example", source)
    return kept, indexers


class _ModelRun:
    """A runner's trials; and the runner that scores its model on the validation data."""

    def __init__(self, runner: Runner, schedule: Schedule, is_validated: bool) -> None:
        self.runner, self._schedule, model = runner, schedule, runner.model
        runner.job["holdout_period"] = schedule.holdout_period
        runner.job["holdout_after"] = schedule.holdout_after
        self.trials = [Trial(runner, it, schedule.patience) for it in range(len(model.variants))]
        self.checker = Runner(model, False, runner.threads, True) if is_validated else None
        self._evaluations = [Evaluation(model, schedule.metrics) for _ in self.trials]
        if schedule.metrics:
            (self.checker or runner).observers = [it.add for it in self._evaluations]

    def begin_pass(self, number: int) -> None:
        self.runner.model.state["lines_seen"] += number > 1  # VW marks a pass's end with a line.
        self.runner.model.take_step()
        self._before = self.runner.results.totals.copy()
        self.runner.results.sampled_from[0] = 0
        if self.checker:
            self.checker.results.totals[:] = self.checker.results.sampled_from[0] = 0

    def end_pass(self, number: int) -> None:
        if self.runner.job["learns"][0]:
            if self._schedule.holdout_period and number == 1:
                _require_fair_holdout(self.runner, self._schedule.holdout_period)
            self.runner.model.finish_pass()
            if not self.runner.totals["labeled_weight"][HELD_OUT]:  # Or keep the weights it judged.
                self.runner.model.take_step()
            self.runner.note_labels()
        if self._schedule.folds:
            self.runner.model.fold()

    def judge(self, number: int, winner: BestModel | None) -> None:
        runner, checker = self.runner, self.checker
        is_last = number == self._schedule.passes or runner.model.rule.has_converged
        for variant, trial in enumerate(self.trials):
            metrics = self._evaluations[variant].take() if self._schedule.metrics else {}
            if trial.goes_on:
                trial.has_diverged = any(
                    it and it.has_overflowed(variant) for it in (runner, checker)
                )
            if not trial.goes_on:
                continue
            trial.totals = runner.results.totals[variant].copy()
            trial.has_converged = runner.model.rule.has_converged
            losses = [*map(_mean_loss, trial.totals, self._before[variant])]
            if checker:
                losses[HELD_OUT] = _mean_loss(checker.results.totals[variant, IN_USE])
            if not trial.add(PassRecord(*losses), metrics):
                continue
            if variant == 0 and trial.is_tested:
                trial.sample = Sample.of(checker or runner, not checker)
            if winner and (trial.is_tested or is_last):
                is_final = is_last and len(self.trials) == 1
                winner.enter(trial, functools.partial(self._model_of, variant, is_final))

    def _model_of(self, variant: int, is_final: bool) -> LinearModel:
        return self.runner.model if is_final else self.runner.model.copy(variant)


def _progress(number: int, trials: list[Trial]) -> str:
    best = max(trials, key=lambda trial: trial.score if trial.score == trial.score else -math.inf)
    if len(trials) > 1:
        left = sum(trial.goes_on for trial in trials)
        return f"pass {number}: {left} of {len(trials)} settings go on; best loss {best.loss:.6f}"
    last = best.history[-1] if best.history else PassRecord(math.nan, math.nan)
    kind, loss = ("held-out", last.held_out_loss) if best.is_tested else ("progressive", last.loss)
    return f"pass {number}: {kind} loss {loss:.6f}"


def _require_fair_holdout(runner: Runner, period: int) -> None:
    """Refuse data whose order puts all of a class among the held-out examples."""
    in_use, held_out = runner.results.label_counts
    unlearned = np.where(in_use == 0, held_out, 0)
    count, label = int(unlearned.max()), int(unlearned.argmax()) - 1
    chance = np.count_nonzero(in_use + held_out) * (1 / period) ** count
    if count and chance < _TOO_UNLIKELY:
        names = runner.model.settings.class_names
        raise InputError(
            f"all {count} examples of the class {names[label - 1] if names else label} fall on the"
            f" one line in {period} that is held out, so it would never be learned: shuffle the"
            " data, or give another --holdout_period, or --holdout_off"
        )
