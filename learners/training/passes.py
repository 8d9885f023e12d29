"""This module passes over the data with one model or many, judges each pass, and stops early."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.threads import available_cores, run_together
from features.vw.reader import refuse
from learners.epochs import EarlyStopping, Log, silent
from learners.linear.data import Data, InFile, Passable
from learners.linear.lookup import IndexedBatch, IndexerPool
from learners.linear.metrics import Evaluation, measure_scores, merit
from learners.linear.model import LinearModel
from learners.linear.results import HELD_OUT, IN_USE
from learners.linear.runner import Diverged, Runner
from learners.linear.tasks.task import Task, task_of
from learners.options.table import Options
from learners.training.configuration import Configuration, Schedule
from learners.training.example_cache import ExampleCache

if TYPE_CHECKING:
    from learners.linear.bandits.evaluation import PolicyEstimates, PolicyEvaluation

NOTHING_TO_LEARN = "no example has a label and a weight above zero"
_TOO_UNLIKELY = 1e-3


class Callbacks:
    """`Callbacks` run each batch for the trainer, and let a front end follow the progress."""

    #: Whether `run_batch` needs the examples' tags, and whether it needs their text in each pass.
    needs_tags = needs_text = False
    #: Whether the best pass's model is wanted. Keeping it takes a copy.
    needs_model = True

    def __init__(self, log: Log = silent) -> None:
        self.log = log

    def before_batch(self, indexed: IndexedBatch) -> None:
        """Receive a training batch before any model learns it. The default does nothing."""

    def run_batch(
        self, runner: Runner, indexed: IndexedBatch, on_bad_line: Callable[[InputError], object]
    ) -> None:
        """Run one model over a batch."""
        for _ in runner.run_checked(indexed, on_bad_line):
            pass

    def after_pass(self, progress: str, model: LinearModel) -> None:
        """Log the line of ``progress`` after a pass. In a sweep, ``model`` is the first model."""
        self.log(progress)


class PassRecord(NamedTuple):
    """A `PassRecord` has the mean losses of a pass, with NaN where there was nothing to measure."""

    loss: float  # It is progressive: each example is scored before it is learned.
    held_out_loss: float


class Sample(NamedTuple):
    """A `Sample` has the labels, predictions and losses of a uniform sample from one pass."""

    outcomes: Array
    is_whole: bool

    @classmethod
    def of(cls, runner: Runner, is_held_out: bool) -> Sample:
        count = runner.results.sampled_from[0]
        outcomes = runner.results.sample[:count]
        return cls(outcomes[outcomes["is_held_out"] == is_held_out], len(outcomes) == count)


class Trial:
    """A `Trial` records the losses and metrics of one choice of settings, pass by pass.

    With held-out examples, ``is_tested`` is true, and ``loss`` and ``metrics`` are those of the
    best pass. Without them, ``loss`` is the mean progressive loss over all passes, and ``metrics``
    are the last pass's.
    """

    def __init__(self, runner: Runner, variant: int = 0, patience: int = 0) -> None:
        self.totals = runner.results.totals[variant]
        self.history: list[PassRecord] = []
        self.loss, self.score, self.best_pass = math.nan, -math.inf, 0
        self.metrics: dict[str, float] = {}
        self.estimates: PolicyEstimates | None = None  # A bandit has these with its metrics.
        self.sample: Sample | None = None  # The sample is drawn from the held-out examples.
        self.is_tested = self.has_diverged = self.has_converged = False
        self.stopping = EarlyStopping[None](patience)

    @property
    def goes_on(self) -> bool:
        return not (self.has_diverged or self.has_converged or self.stopping.should_stop)

    def add(self, record: PassRecord, metrics: dict[str, float]) -> bool:
        """Record a pass, and return whether it becomes the trial's ``best_pass``.

        Without held-out examples, the latest pass always counts as the best.
        """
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


class TrialSummary(NamedTuple):
    """A `TrialSummary` is one row in the table of all that a search has tried."""

    values: dict[str, Any]
    loss: float
    metrics: dict[str, float]
    best_pass: int | None = None  # It is None for the batch solver, which makes no passes.
    pass_count: int = 1
    has_diverged: bool = False
    is_best: bool = False


class HeldOut(NamedTuple):
    """`HeldOut` holds the scores that a model gave to examples that it had not learned."""

    task: Task
    scores: Array  # By example and class.
    targets: Array  # As `Task.targets_in` gives them.
    importances: Array

    def measure(self, names: Sequence[str]) -> dict[str, float]:
        return measure_scores(self.task, names, *self[1:]) if names else {}

    def summary(self, centre: float, scale: float) -> dict[str, Any]:
        """Return the usual metrics, and the mean prediction and label by tenths of the examples.

        ``centre`` and ``scale`` are those of a regression's labels. With several classes, the
        prediction is the probability of the likeliest, and the label is whether that is right.
        """
        columns, weights = (
            self.task.metrics.columns_from(self.scores, self.targets),
            self.importances,
        )
        if "chance" in columns:
            chances, names = columns["scores"], ["logloss", "auc", "accuracy"]
            chosen = 1 if chances.shape[1] == 2 else columns["predicted"]
            predicted, observed = (
                chances[np.arange(len(chances)), chosen],
                columns["truth"] == chosen,
            )
            metrics = self.measure(
                [name for name in names if name != "auc" or chances.shape[1] == 2]
            )
        elif "error" in columns:
            observed = self.targets[:, 0] * scale + centre
            predicted = observed + columns["error"] * scale
            metrics = {name: value * scale for name, value in self.measure(["rmse", "mae"]).items()}
        else:
            return {"rows": len(weights), "metrics": self.measure(["accuracy"]), "calibration": []}
        calibration = [
            [
                float(np.average(values[rows], weights=weights[rows]))
                for values in (predicted, observed)
            ]
            for rows in np.array_split(np.argsort(predicted), min(10, len(predicted)))
        ]
        return {"rows": len(weights), "metrics": metrics, "calibration": calibration}


class TrainingResult(NamedTuple):
    """A `TrainingResult` is what every method of training returns."""

    model: LinearModel
    history: list[PassRecord]
    metrics: dict[str, float]
    chosen: dict[str, Any] = {}  # noqa: RUF012 (the values that a search chose; never changed)
    trials: tuple[TrialSummary, ...] = ()
    trial: Trial | None = None  # This is the model's own, unless the batch solver found the model.
    notes: tuple[str, ...] = ()  # These are for the end of the summary.
    held_out: HeldOut | None = None  # Plain passes do not give this.
    loss_name: str = ""  # This is given only if the loss is not the one that the model minimises.


class BestModel:
    """`BestModel` keeps the best model of any pass of any trial. In a tie, fewer passes win."""

    def __init__(self) -> None:
        self.found: tuple[Trial, LinearModel] | None = None
        self._rank = -math.inf, 0

    def offer(self, trial: Trial, copy_model: Callable[[], LinearModel]) -> None:
        if (rank := (trial.score, -trial.best_pass)) > self._rank:
            self.found = None  # This makes room for the next model.
            self.found, self._rank = (trial, copy_model()), rank


def run_passes(
    runner: Runner,
    data: Data,
    validation: Data | None,
    configuration: Configuration,
    callbacks: Callbacks,
) -> TrainingResult:
    """Train one model by passes over the data, in this process or on a Dask cluster."""
    options, schedule = configuration.options, configuration.schedule
    caches = schedule.passes > 1 and not (options.dask or callbacks.needs_text)
    trainer = Trainer(data, validation, runner.indexers, options, callbacks, caches)
    best, notes = BestModel() if callbacks.needs_model else None, []
    with contextlib.ExitStack() as stack:
        if options.dask:
            from learners.cluster import connect
            from learners.training.cluster import ClusterTrainer

            cluster = ClusterTrainer(stack.enter_context(connect(options.dask)), runner, data)
            (trial,) = trainer.train([runner], schedule, best, cluster.one_pass)
            notes.append(
                f"bytes sent per pass = {sum(cluster.bytes_sent) // len(cluster.bytes_sent)}"
            )
        else:
            (trial,) = trainer.train([runner], schedule, best)
    model = best.found[1] if best and best.found else runner.model
    return TrainingResult(model, trial.history, trial.metrics, trial=trial, notes=tuple(notes))


def _mean_loss(totals: np.void, before: np.void | None = None) -> float:
    loss, weight = float(totals["loss"]), float(totals["labeled_weight"])
    if before is not None:
        loss, weight = loss - float(before["loss"]), weight - float(before["labeled_weight"])
    return loss / weight if weight else math.nan


class Trainer:
    """A `Trainer` runs passes for one or more models that use the same features.

    If ``caches`` is true, it reads the data once, and then replays it from an `ExampleCache`.
    """

    def __init__(
        self,
        data: Data,
        validation: Data | None,
        indexers: IndexerPool,
        options: Options,
        callbacks: Callbacks,
        caches: bool,
    ) -> None:
        self.indexers, self._callbacks, self._threads = indexers, callbacks, options.threads
        self._on_bad_line = data.on_bad_line if isinstance(data, InFile) else refuse
        budget = None if options.pass_memory is None else options.pass_memory << 20
        self._validation = None
        if validation is not None:
            self._validation = _read_validation(validation, indexers, budget)
            budget = max(0, self._validation[0].budget)
        self._data: Passable = data
        if caches and data.is_same_each_pass:
            self._data, indexers.adds_rows = ExampleCache(data, budget, callbacks.needs_tags), True
        #: In a sweep, a model that diverges only loses. Otherwise that is an error.
        self.is_sweep = False

    def train(
        self,
        runners: list[Runner],
        schedule: Schedule,
        best: BestModel | None = None,
        one_pass: Callable[[], object] | None = None,
    ) -> list[Trial]:
        """Train the runners' models, and return a `Trial` for each choice of settings in them.

        In a sweep, one model may train several choices at once. ``best`` keeps the best model seen.
        On a cluster, ``one_pass`` is called in place of each pass over the training data.
        """
        runs = [_ModelRun(runner, schedule, self._validation is not None) for runner in runners]
        trials = [trial for run in runs for trial in run.trials]
        for number in range(1, schedule.passes + 1):
            if not (active := [run for run in runs if any(trial.goes_on for trial in run.trials)]):
                break
            for run in active:
                run.begin_pass(number)
            if one_pass:
                one_pass()
            else:
                for indexed in self._data.indexed(self.indexers, number - 1):
                    self._callbacks.before_batch(indexed)
                    self._run_all([run.runner for run in active], indexed, self._callbacks)
            for run in active:
                run.end_pass(number)
            if self._validation:
                validators = [run.validator for run in active if run.validator]
                for indexed in self._validation[0].indexed(self._validation[1]):
                    self._run_all(validators, indexed, Callbacks())
            for run in active:
                run.judge(number, best)
            self._callbacks.after_pass(_progress(number, trials), runners[0].model)
        for runner in runners:
            runner.observers = []
        return trials

    def _run_all(self, runners: list[Runner], indexed: IndexedBatch, callbacks: Callbacks) -> None:
        """Run several models over one batch, side by side."""

        def run(runner: Runner) -> None:
            if len(runner.model.variants) == 1 and runner.has_overflowed(0):
                return
            is_reported = runner is runners[0] or self._on_bad_line is refuse  # Once is enough.
            try:
                callbacks.run_batch(
                    runner, indexed, self._on_bad_line if is_reported else lambda _: None
                )
            except Diverged:
                if not self.is_sweep:
                    raise
                runner.give_up()

        threads = 1 if len(runners) == 1 else self._threads or available_cores()
        run_together([functools.partial(run, runner) for runner in runners], threads)


def _read_validation(
    data: Data, like: IndexerPool, budget: int | None
) -> tuple[ExampleCache, IndexerPool]:
    """Read and cache the validation data before training, so that its errors show at once.

    Return the cache, and a new `IndexerPool` for replaying it. ``like`` is the training data's
    pool, whose settings and index the new pool shares.
    """
    indexers = IndexerPool(like.settings, like.index, finds_repeats=False, is_training=False)
    indexers.adds_rows, cache, has_labels = True, ExampleCache(data, budget), False
    for indexed in cache.indexed(indexers):
        has_labels |= not np.isnan(task_of(like.settings).labels_in(indexed.batch)).all()
    if not has_labels:
        source = data.source.name if isinstance(data, InFile) else None
        raise InputError("the validation data has no labelled example", source)
    return cache, indexers


def _evaluation_for(runner: Runner, schedule: Schedule) -> Evaluation | PolicyEvaluation:
    if "propensity" not in runner.model.task.metrics.columns():
        return Evaluation(runner.model, schedule.metrics)
    from learners.linear.bandits.evaluation import PolicyEvaluation

    return PolicyEvaluation(schedule.metrics, schedule.chooses, bool(runner.job["learns"][0]))


class _ModelRun:
    """A `_ModelRun` holds one model's runner, its trials, and the runner that validates it."""

    def __init__(self, runner: Runner, schedule: Schedule, is_validated: bool) -> None:
        self.runner, self._schedule, model = runner, schedule, runner.model
        runner.job["holdout_period"] = schedule.holdout_period
        runner.job["holdout_after"] = schedule.holdout_after
        variants = range(len(model.variants))
        self.trials = [Trial(runner, variant, schedule.patience) for variant in variants]
        self.validator = Runner(model, False, runner.threads, True) if is_validated else None
        self._evaluations = [
            _evaluation_for(self.validator or runner, schedule)
            for _ in variants
            if schedule.metrics
        ]
        (self.validator or runner).observers = [evaluation.add for evaluation in self._evaluations]

    def begin_pass(self, number: int) -> None:
        self.runner.model.state["lines_seen"] += number > 1  # VW marks a pass's end with a line.
        self.runner.model.take_step()
        self._before = self.runner.results.totals.copy()
        self.runner.results.sampled_from[0] = 0
        if self.validator:
            self.validator.results.totals[:] = self.validator.results.sampled_from[0] = 0

    def end_pass(self, number: int) -> None:
        if self.runner.job["learns"][0]:
            if self._schedule.holdout_period and number == 1:
                _require_fair_holdout(self.runner, self._schedule.holdout_period)
            self.runner.model.finish_pass()
            # With a holdout, the weights that it has just judged must stay until they are copied.
            if not self.runner.totals["labeled_weight"][HELD_OUT]:
                self.runner.model.take_step()
            self.runner.note_labels()
        if self._schedule.applies_penalties:
            self.runner.model.fold()

    def judge(self, number: int, best: BestModel | None) -> None:
        """Record the losses of pass ``number`` in each trial that is still running.

        If this is a trial's best pass so far, let ``best`` consider keeping that trial's model.
        """
        runner, validator = self.runner, self.validator
        is_last = number == self._schedule.passes or runner.model.rule.has_converged
        for variant, trial in enumerate(self.trials):
            metrics = self._evaluations[variant].take() if self._evaluations else {}
            if trial.goes_on:
                runners = filter(None, (runner, validator))
                trial.has_diverged = any(checked.has_overflowed(variant) for checked in runners)
            if not trial.goes_on:
                continue
            trial.totals = runner.results.totals[variant].copy()
            trial.has_converged = runner.model.rule.has_converged
            losses = [*map(_mean_loss, trial.totals, self._before[variant])]
            if validator:
                losses[HELD_OUT] = _mean_loss(validator.results.totals[variant, IN_USE])
            if not trial.add(PassRecord(*losses), metrics):
                continue
            trial.estimates = self._evaluations[variant].estimates if self._evaluations else None
            if variant == 0 and trial.is_tested:
                trial.sample = Sample.of(validator or runner, not validator)
            if best and (trial.is_tested or is_last):
                is_final = is_last and len(self.trials) == 1
                best.offer(trial, functools.partial(self._model_of, variant, is_final))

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
