"""``--sweep`` and ``--tune``: from the flags to combinations, and from their trials to a table."""

from __future__ import annotations

import contextlib
import math
import shlex
from argparse import Namespace
from typing import Any

from features.errors import InputError
from features.files import Source, rereadable
from learners.linear.index import RowIndex
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.storage import settings_of
from learners.training.passes import Trial
from learners.training.sweep import (
    MOST_PASSES,
    Configuration,
    Sweep,
    comparable,
    features_of,
    grid,
    tune,
    tuned_passes,
)
from learners.vw.feature_options import completed
from learners.vw.files import BadLines, check_files, load_model, stream_for_results
from learners.vw.flags import SWEEPABLE, parse_flags, unknown_flag
from learners.vw.flags.flag import refuse_flags
from learners.vw.logs import Logs
from learners.vw.opening import open_linear
from learners.vw.options import constant_from, schedule_from, settings_from
from learners.vw.report import ProgressBar
from learners.vw.session import Session, in_file, resources_from
from learners.vw.sources import pass_sources

_ABSENT = ("", "none")
_SWITCH_WORDS = dict.fromkeys(("on", "true", "yes", "1"), "on") | dict.fromkeys(
    ("off", "false", "no", "0"), "off"
)
#: These tell of each example, so the winner is trained once more, alone, to write them.
_PER_EXAMPLE = ("predictions", "raw_predictions", "audit", "invert_hash", "probabilities")


def swept_choices(arguments: list[str]) -> dict[str, list[str]]:
    """Each swept flag's long name, and its values as typed."""
    choices: dict[str, list[str]] = {}
    for argument in arguments:
        typed, equals, listed = argument.partition("=")
        name = typed.strip().lstrip("-")
        if not (equals and listed.strip()):
            raise InputError(f"--sweep {argument}: write a flag and its values, as in l2=0,1e-6")
        if not (flag := SWEEPABLE.get(f"-{name}") or SWEEPABLE.get(f"--{name.lower()}")):
            cause = unknown_flag(f"--{name}", {*SWEEPABLE}, "is not a setting that can be swept")
            raise InputError(f"--sweep {argument}: {cause}")
        name, values = flag.names.split()[-1][2:], [it.strip() for it in listed.split(",")]
        if name in choices:
            raise InputError(f"--sweep names {name} twice: list all its values at once")
        if not flag.metavar:
            if not {it.lower() for it in values} <= _SWITCH_WORDS.keys():
                raise InputError(f"--sweep {argument}: a switch is on or off")
            values = [_SWITCH_WORDS[it.lower()] for it in values]
        choices[name] = list(
            dict.fromkeys("none" if it.lower() in _ABSENT else it for it in values)
        )
    return choices


def swept_words(name: str, value: Any) -> list[str]:
    """The flags that a swept value stands for. One that can repeat takes several, with spaces."""
    flag = SWEEPABLE[f"--{name}"]
    if not flag.metavar or value == "none":
        return [f"--{name}"] * (value == "on")
    values = str(value).split() if flag.repeats else [str(value)]
    return [word for it in values for word in (f"--{name}", it)]


class _Combiner:
    def __init__(self, flags: Namespace) -> None:
        self._flags, self._parsed = flags, dict[tuple[str, Any], Any]()
        self._stored: Settings | None = None
        if flags.initial_regressor:
            with open_linear(flags.initial_regressor) as stored:
                self._stored = settings_of(stored)

    def flags_for(self, values: dict[str, Any]) -> Namespace:
        """A swept value replaces the flag's own, or adds to those of one that can repeat."""
        flags = Namespace(**vars(self._flags))
        for name, value in values.items():
            if (name, value) not in self._parsed:
                words = [*swept_words(name, value), "-d", "-"]
                self._parsed[name, value] = getattr(parse_flags(words), name)
            new = self._parsed[name, value]
            setattr(flags, name, getattr(flags, name) + new if isinstance(new, list) else new)
        return flags

    def combine(self, values: dict[str, Any]) -> Configuration:
        try:
            flags = self.flags_for(values)
            settings = completed(settings_from(flags, self._stored), flags)
        except InputError as error:
            given = " ".join(f"{name}={value}" for name, value in values.items())
            raise InputError(f"--sweep {given}: {error}" if values else str(error)) from None
        return Configuration(values, settings, schedule_from(flags), constant_from(flags, settings))

    def new_model(self, combination: Configuration, index: RowIndex) -> LinearModel:
        return load_model(self.flags_for(combination.values), index)


def run_sweep(flags: Namespace) -> None:
    unsuited = "testonly", "dask", "daemon", "initial_pass_length"
    refuse_flags(flags, unsuited, "--sweep" if flags.sweep else "--tune")
    check_files(flags)
    if flags.tune and not (flags.passes or (flags.holdout_off and not flags.validate)):
        flags.passes = MOST_PASSES
    combiner, bad_lines, bar = _Combiner(flags), BadLines(), ProgressBar(flags.passes or 1)
    combinations = comparable([combiner.combine(it) for it in grid(swept_choices(flags.sweep))])
    runs_again = any(getattr(flags, name) for name in _PER_EXAMPLE)
    runs_again |= flags.preserve_performance_counters or flags.save_per_pass
    rereads = runs_again or len({features_of(it) for it in combinations}) > 1

    logs = Logs(flags)
    logs.to_stderr = bar.say

    def log(line: str) -> None:
        bad_lines.is_counting = False
        if not flags.quiet:
            logs.say(line)

    with contextlib.ExitStack() as stack:
        stack.callback(bar.close)
        bits = max(it.settings.bits for it in combinations)
        sources = stack.enter_context(pass_sources(flags, bits, rereads, logs))
        if path := flags.validate:
            sources.append(stack.enter_context(rereadable(path)) if rereads else Source(path))
        data, *validation = (in_file(flags, source, bad_lines) for source in sources)
        resources = resources_from(flags)._replace(
            log=log, on_piece=id if flags.quiet else bar.move_to
        )
        sweep = Sweep(
            lambda _: (data, next(iter(validation), None)),
            resources,
            combiner.new_model,
            flags.tune,
        )
        if flags.sweep:
            sweep.run(combinations)
        if flags.tune:
            tune(sweep, combiner.combine)
        bar.close()
        winner, trial, model = sweep.winner()
        values = winner.values | (tuned_passes(winner, trial) if flags.tune else {})
        out = stream_for_results(flags)
        print(*_table(sweep.trials, trial), sep="\n", file=out)
        words = [word for name, value in values.items() for word in swept_words(name, value)]
        if trial.metrics and not flags.metrics and len(trial.history) > 1:  # It chose the pass.
            words += ["--metrics", *trial.metrics]
        print(f"best flags: {shlex.join(words)}".rstrip(), file=out, flush=True)
        if caution := sweep.caution():
            log(f"note: {caution}")
        del sweep
        flags = combiner.flags_for(values)
        flags.metrics = winner.schedule.metrics
        if runs_again:
            Session(flags).run(*sources)
            return
    with Session(flags, model=model) as session:
        session.trial, session.bad_lines, session.runner.totals[:] = trial, bad_lines, trial.totals


def _table(trials: list[tuple[Configuration, Trial]], best: Trial) -> list[str]:
    """A row for each trial, in the order tried. A star marks the winner."""
    names = list(dict.fromkeys(name for it, _ in trials for name in it.values))
    has_passes = any(len(trial.history) > 1 for _, trial in trials)
    rows = [[*names, "loss", *best.metrics, *["best_pass"] * has_passes, ""]]
    for combination, trial in trials:
        numbers = [trial.loss, *(trial.metrics.get(name, math.nan) for name in best.metrics)]
        shown = [f"{it:.6f}" if it == it else "n.a." for it in numbers]
        if trial.has_diverged and not trial.is_tested:
            shown = ["diverged"] + ["n.a."] * len(best.metrics)
        values = [str(combination.values.get(name, "-")) for name in names]
        rows.append([*values, *shown, *[str(trial.best_pass)] * has_passes, "*" * (trial is best)])
    return aligned(rows)


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
