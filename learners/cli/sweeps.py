"""This module runs ``--sweep`` and ``--tune`` on VW text, and prints the trials of any search."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from features.errors import InputError
from features.system import command_line
from learners.linear.data import Data, InFile
from learners.linear.index import RowIndex
from learners.linear.lookup import IndexedBatch
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.storage import settings_of
from learners.linear.tasks.task import task_of
from learners.options.flags import words_for
from learners.options.table import Options
from learners.training.configuration import BaseDataset, Configuration, constant_from
from learners.training.methods import train
from learners.training.passes import Callbacks, TrainingResult
from learners.training.sweep import MOST_TUNED_PASSES, configurations_of, features_of
from learners.vw.logs import BadLines, Logs
from learners.vw.model_files import load_model, open_linear
from learners.vw.paths import check_files, stream_for_results
from learners.vw.report import ProgressBar
from learners.vw.session import Session, train_on_text
from learners.vw.settings import schedule_from, text_settings
from learners.vw.text_data import open_text

#: These options tell of each example or pass, so the winner is trained once more, alone.
_NEED_A_RUN = (
    *("predictions", "raw_predictions", "audit", "invert_hash", "probabilities"),
    *("preserve_performance_counters", "save_per_pass"),
)


class _TextDataset(BaseDataset):
    """A `_TextDataset` is the data set for a sweep over VW text.

    Each trial gets the same settings as a separate run of the command with that trial's flags.
    """

    data: tuple[InFile, InFile | None]

    def __init__(self, options: Options) -> None:
        self._options = options
        self._stored: Settings | None = None
        if options.initial_regressor:
            with open_linear(options.initial_regressor) as stored:
                self._stored = settings_of(stored)

    def configure(self, values: dict[str, Any]) -> Configuration:
        try:
            options = self._options.varied(values)
            settings = text_settings(options, self._stored)
        except InputError as error:
            swept = " ".join(f"{name}={value}" for name, value in values.items())
            raise InputError(f"--sweep {swept}: {error}" if values else str(error)) from None
        if "propensity" in task_of(settings).metrics.columns() and not options.metrics:
            options = options.replace(
                metrics=("dr",)
            )  # By its loss, the winner would look too good.
        return Configuration(
            values, options, settings, schedule_from(options), constant_from(options, settings)
        )

    def data_for(self, configuration: Configuration) -> tuple[Data, Data | None]:
        return self.data

    def new_model(self, configuration: Configuration, index: RowIndex | None = None) -> LinearModel:
        return load_model(configuration.options, index)


class _SweepProgress(Callbacks):
    """These callbacks show a sweep's progress, and count its bad lines in the first pass only."""

    def __init__(self, options: Options) -> None:
        self.logs, self.bad_lines, self._is_quiet = Logs(options), BadLines(), options.quiet
        self.bar = ProgressBar(options.passes or 1)
        self.logs.to_stderr = self.bar.say
        super().__init__(self._say)

    def _say(self, line: str) -> None:
        self.bad_lines.is_counting = False
        if not self._is_quiet:
            self.logs.say(line)

    def before_batch(self, indexed: IndexedBatch) -> None:
        if not self._is_quiet:
            self.bar.move_to(indexed)


def run_text_sweep(options: Options) -> None:
    """Run ``--sweep`` or ``--tune`` on VW text, and print a table of the trials.

    Then write the files that the options ask for, such as ``-f``, from the best trial.
    """
    options.refuse(
        ("testonly", "dask", "daemon", "initial_pass_length"),
        "--sweep" if options.sweep else "--tune",
    )
    check_files(options)
    if options.tune and not (options.passes or (options.holdout_off and not options.validate)):
        options.passes = MOST_TUNED_PASSES
    dataset, progress = _TextDataset(options), _SweepProgress(options)
    configurations = configurations_of(dataset, options)
    if options.dry_run:
        with Session(options):  # A session prints the settings.
            return
    runs_again = any(getattr(options, name) for name in _NEED_A_RUN)
    rereads = runs_again or len({*map(features_of, configurations)}) > 1
    bits = max(configuration.settings.bits for configuration in configurations)
    with open_text(options, bits, progress.logs, progress.bad_lines, rereads) as dataset.data:
        with contextlib.closing(progress.bar):
            result = train(dataset, options, progress)
        print_trials(result, options)
        for note in result.notes:
            progress.log(note)
        winner = options.varied(result.chosen).replace(metrics=tuple(result.metrics))
        if runs_again:
            del result
            with Session(winner) as session:
                session.bad_lines = progress.bad_lines  # They have been counted already.
                train_on_text(session, opened=dataset.data)
            return
    assert result.trial
    with Session(winner, model=result.model) as session:
        session.trial, session.bad_lines = result.trial, progress.bad_lines
        session.runner.totals[:] = result.trial.totals


def print_trials(result: TrainingResult, options: Options) -> None:
    """Print a row for each trial, with a star for the best, and then the best flags."""
    names = list(dict.fromkeys(name for trial in result.trials for name in trial.values))
    has_passes = any(trial.pass_count > 1 for trial in result.trials)
    rows = [[*names, "loss", *result.metrics, *["best_pass"] * has_passes, ""]]
    for trial in result.trials:
        numbers = [
            *map(
                _shown,
                [trial.loss, *(trial.metrics.get(name, math.nan) for name in result.metrics)],
            )
        ]
        if trial.has_diverged:
            numbers = ["diverged"] + ["n.a."] * len(result.metrics)
        values = [str(trial.values.get(name, "-")) for name in names]
        rows.append([*values, *numbers, *[str(trial.best_pass)] * has_passes, "*" * trial.is_best])
    widths, stream = [max(map(len, column)) for column in zip(*rows)], stream_for_results(options)
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=stream)
    words = words_for(result.chosen)
    if result.metrics and not options.metrics and len(result.history) > 1:  # It chose the pass.
        words += ["--metrics", *result.metrics]
    print(f"best flags: {command_line(words)}".rstrip(), file=stream, flush=True)


def _shown(number: float) -> str:
    return (
        "n.a."
        if math.isnan(number)
        else f"{number:.6g}"
        if 0 < abs(number) < 1e-3
        else f"{number:.6f}"
    )
