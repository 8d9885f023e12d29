"""This module writes a run's report to standard error.

The report has VW's settings, progress table and summary, and advice on flags that the run is
probably missing. On a terminal, a progress bar appears once the run proves slow.
"""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from features.batch import Batch
from features.recipe import escaped
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.lookup import IndexedBatch
from learners.linear.model import LinearModel
from learners.linear.results import HELD_OUT, IN_USE, ScoredGroups
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.tasks.task import Task
from learners.options.table import MAX_BITS, Options
from learners.training.passes import Sample, Schedule, Trial
from learners.vw.settings import output_from

if TYPE_CHECKING:
    from tqdm import tqdm

_STANDARD_ERRORS, _ROUNDING, _LARGE_LABEL = 2, 1e-6, 10
_CROWDED = 0.3  # In a table this full, about a third of the features share their weight.


def constant_lines(task: Task, sample: Sample) -> list[str]:
    """Return a line of advice if predicting a constant has a lower loss than the model had."""
    settings, outcomes = task.settings, sample.outcomes[sample.outcomes["weight"] > 0]
    labels, weights = outcomes["target"].astype(np.float64), outcomes["weight"].astype(np.float64)
    if not (len(outcomes) and (baseline := task.metrics.constant_losses(labels, weights))):
        return []
    constant, losses = baseline[0], weights * baseline[1]
    if not np.isfinite(outcomes["loss"].sum() + losses.sum()):
        return []
    gains = outcomes["loss"] - losses
    noise = 0 if sample.is_whole else _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains))
    if not gains.mean() > noise + _ROUNDING * losses.mean():
        return []
    remedy, size = "more --passes, another -l, or other features", np.abs(labels).mean()
    if not task.metrics.is_comparable() and settings.loss != "poisson" and size > _LARGE_LABEL:
        remedy = f"a rate as large as the labels, -l {size:.0f}, or smaller labels"
    names = settings.class_names
    shown = names[int(constant) - 1] if names else f"{constant:g}"
    loss, actual = losses.sum() / weights.sum(), outcomes["loss"].sum() / weights.sum()
    return [
        f"the constant {shown} would do better (loss {loss:.4g}, not {actual:.4g}): try {remedy}"
    ]


def settings_notes(settings: Settings) -> Iterator[str]:
    if settings.matrix_rank and not settings.matrix_pairs:
        yield "--rank has nothing to factorise without a pair, such as -q ui"
    if settings.l1 and (settings.matrix_rank or settings.rule == "bfgs"):
        yield "as in VW, --l1 has no effect under --rank or --bfgs"


def occupancy_lines(model: LinearModel) -> list[str]:
    """Return lines that say how full the weight table is, and may suggest a larger ``-b``."""
    if model.settings.matrix_rank or model.settings.random_start:  # Every slot has a weight.
        return []
    rows, bits, used = model.index.slot_count, model.settings.bits, len(model.used_rows())
    lines = [f"weight table = {used / rows:.1%} full"]
    if used > _CROWDED * rows and bits < MAX_BITS:
        features = -rows * math.log(1 - min(used, rows - 0.5) / rows)  # Expected, given collisions.
        better = min(MAX_BITS, bits + math.ceil(math.log2(features / (0.1 * rows))))
        lines.append(f"many features share a weight: try -b {better}")
    return lines


_DELAY = 0.5  # Seconds.


class ProgressBar:
    """A `ProgressBar` shows how many bytes of text have been read, over all ``passes``.

    If reading goes on after the last pass, as it can in a sweep, the bar starts again.
    """

    def __init__(self, passes: int) -> None:
        self._passes, self._started = passes, time.monotonic()
        self._is_terminal = sys.stderr.isatty()
        self._pass = self._last = 0
        self._bar: tqdm | None = None

    def say(self, text: str) -> None:
        (self._bar.write if self._bar is not None else print)(text, file=sys.stderr)

    def move_to(self, indexed: IndexedBatch) -> None:
        done, size = indexed.progress
        self._pass, self._last = (self._pass + (done < self._last)) % self._passes, done
        if not self._is_terminal or time.monotonic() - self._started < _DELAY:
            return
        done += self._pass * int(size) if size < math.inf else 0
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(initial=done, unit="B", unit_scale=True, leave=False)
        self._bar.total = size * self._passes if size < math.inf else None
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


_COLUMNS = "{:<8.8} {:<8.8} {:>12} {:>14} {:>14} {:>14} {:>8}"
_HEADING = """
average  since         example        example        current        current  current
loss     last          counter         weight          label        predict features"""


class Report:
    """A `Report` prints a run's settings, progress table and summary, in VW's format."""

    def __init__(self, options: Options, runner: Runner, schedule: Schedule) -> None:
        self._options, self._runner, self._schedule = options, runner, schedule
        self._settings, self._interval = runner.model.settings, options.progress or 2.0
        self._at_last_row = runner.totals.copy()
        self._task, self._log_loss = runner.model.task, None
        if options.probabilities and "chance" in self._task.metrics.columns():
            self._log_loss = 0.0
        self.bar = ProgressBar(schedule.passes)
        self.say = self.bar.say
        self.passes_done, self._has_begun = 0, False
        resumes = options.preserve_performance_counters
        self._past_passes = int(runner.model.past_totals.get("passes", 0)) * resumes
        self._plan_next_row()

    def begin(self, first: Piece | None = None) -> None:
        """Print the settings, any notes on the ``first`` batch, and the progress table's heading.

        Only the first call prints anything.
        """
        if not self._has_begun:
            self._has_begun = True
            lines = _settings_lines(self._options, self._settings, self._schedule)
            lines += (
                [f"note: {note}" for note in self._task.output.notes_on(first)] if first else []
            )
            lines += [f"note: {note}" for note in settings_notes(self._settings)]
            self.say("\n".join(lines) + _HEADING * (not self._runner.model.rule.needs_passes))

    def add(self, batch: Batch, scored: ScoredGroups) -> None:
        if self._log_loss is not None and scored.end > scored.start:
            self._log_loss += self._log_loss_of(batch, scored)
        if scored.is_report_due:
            shown = self._task.output.shown(output_from(self._options), batch, scored)
            self.row(*shown, self._runner.job["features"][0])

    def row(self, label: str = "", prediction: str = "", features: object = "") -> None:
        totals, last = self._runner.totals, self._at_last_row
        shown = HELD_OUT if self.passes_done and totals["examples"][HELD_OUT] else IN_USE
        loss, weight = totals["loss"][shown], totals["labeled_weight"][shown]
        added = float(loss) - float(last["loss"][shown])  # NumPy would warn if both are infinite.
        recent = _mean(added, weight - last["labeled_weight"][shown])
        counts = totals["examples"][IN_USE], f"{totals['weight'][IN_USE]:.1f}"
        text = _COLUMNS.format(_mean(loss, weight), recent, *counts, label, prediction, features)
        self.say(text + (" h" if shown == HELD_OUT else ""))
        last[shown] = totals[shown]
        self._plan_next_row()

    def _plan_next_row(self) -> None:
        weight, interval = self._runner.totals["weight"][IN_USE], self._interval
        due = weight + interval if isinstance(interval, int) else weight * interval or 1
        self._runner.job["report_at"] = np.inf if self._runner.model.rule.needs_passes else due

    def _log_loss_of(self, batch: Batch, scored: ScoredGroups) -> float:
        outcomes = scored.outcomes
        counts = ~(np.isnan(outcomes["target"]) | outcomes["is_held_out"])
        chances = self._task.metrics.observe("chance", batch, scored)[counts]
        return float(-(np.log(chances) * outcomes["weight"][counts]).sum())

    def finish(self, trial: Trial) -> None:
        self.begin()
        totals, passes = self._runner.totals[IN_USE], len(trial.history) + self._past_passes
        lines = ["", "finished run", f"number of examples = {totals['examples']}"]
        if passes > 1:
            lines[-1] = f"number of examples per pass = {totals['examples'] // passes}"
            lines.append(f"passes used = {passes}")
        lines.append(f"weighted example sum = {totals['weight']:.6f}")
        has_numbers = self._task.label_kind == LabelKind.NUMBER
        lines.append(f"weighted label sum = {totals['label_sum'] if has_numbers else 0:.6f}")
        if trial.is_tested:
            lines.append(f"average loss = {trial.loss:.6f} h")
        else:
            lines.append(f"average loss = {_mean(totals['loss'], totals['labeled_weight'])}")
        if self._log_loss is not None:
            log_loss = _mean(self._log_loss, totals["labeled_weight"])
            lines.append(f"average multiclass log loss = {log_loss}")
        lines += self._task.output.summary_lines(totals)
        lines.append(f"total feature number = {totals['features']}")
        lines += self._task.output.closing_lines()
        lines += (
            trial.estimates.lines()
            if trial.estimates
            else [
                f"{name} = {_mean(value, value == value)}" for name, value in trial.metrics.items()
            ]
        )
        lines += constant_lines(self._task, trial.sample or Sample.of(self._runner, False))
        if not self._options.testonly:
            lines += occupancy_lines(self._runner.model)
        self.say("\n".join(lines))


def _mean(total: float, weight: float) -> str:
    return f"{total / weight:.6f}" if weight > 0 else "n.a."


def _settings_lines(options: Options, settings: Settings, schedule: Schedule) -> list[str]:
    recipe, rule = settings.recipe, rule_of(settings)

    def crossing(*orders: int) -> str:
        return " ".join(
            escaped(pattern) for pattern in recipe.interactions if min(len(pattern), 4) in orders
        )

    facts = {
        "creating quadratic features for pairs: ": crossing(2),
        "creating cubic features for triples: ": crossing(3),
        "creating features for following interactions: ": crossing(4),
        "creating low rank quadratic features for pairs: ": " ".join(
            map(escaped, settings.low_rank)
        ),
        "ignoring namespaces beginning with: ": " ".join(map(escaped, recipe.ignore)),
        "ignoring linear terms for namespaces beginning with: ": " ".join(recipe.ignore_linear),
        "using namespaces beginning with: ": " ".join(map(escaped, recipe.keep)),
        "using l1 regularization = ": settings.l1 and f"{settings.l1:g}",
        "using l2 regularization = ": settings.l2 and f"{settings.l2:g}",
        "only ": options.testonly and "testing",
        "final_regressor = ": options.final_regressor,
        "predictions = ": options.predictions,
        "raw predictions = ": options.raw_predictions,
        **{f"{name} = ": f"{rule.value_of(name):g}" for name in rule.defaults},
        "using ": "no cache",
        "Reading datafile = ": options.data or "stdin",
        "num sources = ": 1,
        "Num weight bits = ": settings.bits,
        "learning rate = ": f"{rule.start_rate():g}",
        "initial_t = ": f"{rule.start_time():g}",
        "power_t = ": f"{settings.power_t:g}",
        "decay_learning_rate = ": schedule.passes > 1 and f"{settings.decay_learning_rate:g}",
    }
    return [f"{name}{value}" for name, value in facts.items() if value]
