"""What a run says on standard error: VW's settings, progress table and summary, and our advice."""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from features.batch import Batch
from features.recipe import escaped
from features.vw.reader import Piece
from features.vw.syntax import LabelKind
from learners.linear.passes import Sample, Schedule, Trial
from learners.linear.results import HELD_OUT, IN_USE, Span
from learners.linear.rules.rule import rule_of
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.vw.advice import constant_lines, occupancy_lines, settings_notes
from learners.vw.options import output_from
from learners.vw.progress_bar import ProgressBar

_COLUMNS = "{:<8.8} {:<8.8} {:>12} {:>14} {:>14} {:>14} {:>8}"
_HEADING = """
average  since         example        example        current        current  current
loss     last          counter         weight          label        predict features"""


class Report:
    def __init__(self, flags: Namespace, runner: Runner, schedule: Schedule) -> None:
        self._flags, self._runner, self._schedule = flags, runner, schedule
        self._settings, self._interval = runner.model.settings, flags.progress or 2.0
        self._at_last_row = runner.totals.copy()
        self._task, self._log_loss = runner.model.task, None
        if flags.probabilities and "chance" in self._task.columns():
            self._log_loss = 0.0
        self.bar = ProgressBar(schedule.passes)
        self.say = runner.model.rule.log = self.bar.say
        self.passes_done, self._has_begun = 0, False
        resumes = flags.preserve_performance_counters
        self._past_passes = int(runner.model.past_totals.get("passes", 0)) * resumes
        self._plan_next_row()

    def begin(self, first: Piece | None = None) -> None:
        """Once: the settings, notes on the first examples, and the table's heading."""
        if not self._has_begun:
            self._has_begun = True
            lines = _settings_lines(self._flags, self._settings, self._schedule)
            lines += [f"note: {note}" for note in self._task.notes_on(first)] if first else []
            lines += [f"note: {note}" for note in settings_notes(self._settings)]
            self.say("\n".join(lines) + _HEADING * (not self._runner.model.rule.needs_passes))

    def add(self, batch: Batch, span: Span) -> None:
        if self._log_loss is not None and span.end > span.start:
            self._log_loss += self._log_loss_of(batch, span)
        if span.is_report_due:
            group = span.end - 1
            first, end = batch.row_offsets[batch.group_offsets[group : group + 2]]
            self.row(*self._task.shown(output_from(self._flags), batch, span), end - first)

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

    def _log_loss_of(self, batch: Batch, span: Span) -> float:
        outcomes = span.outcomes
        counts = ~(np.isnan(outcomes["target"]) | outcomes["is_held_out"])
        chances = self._task.observe("chance", batch, span)[counts]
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
        lines.append(f"weighted label sum = {totals['label_sum'] * has_numbers:.6f}")
        if trial.is_tested:
            lines.append(f"average loss = {trial.loss:.6f} h")
        else:
            lines.append(f"average loss = {_mean(totals['loss'], totals['labeled_weight'])}")
        if self._log_loss is not None:
            log_loss = _mean(self._log_loss, totals["labeled_weight"])
            lines.append(f"average multiclass log loss = {log_loss}")
        lines += self._task.summary_lines(totals)
        lines.append(f"total feature number = {totals['features']}")
        lines += [
            f"{name} = {_mean(value, value == value)}" for name, value in trial.metrics.items()
        ]
        lines += constant_lines(self._task, trial.sample or Sample.of(self._runner, False))
        if not self._flags.testonly:
            lines += occupancy_lines(self._runner.model)
        self.say("\n".join(lines))


def _mean(total: float, weight: float) -> str:
    return f"{total / weight:.6f}" if weight > 0 else "n.a."


def _settings_lines(flags: Namespace, settings: Settings, schedule: Schedule) -> list[str]:
    recipe, rule = settings.recipe, rule_of(settings)

    def crossing(*orders: int) -> str:
        return " ".join(escaped(it) for it in recipe.interactions if min(len(it), 4) in orders)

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
        "only ": flags.testonly and "testing",
        "final_regressor = ": flags.final_regressor,
        "predictions = ": flags.predictions,
        "raw predictions = ": flags.raw_predictions,
        **{f"{name} = ": f"{rule.value_of(name):g}" for name in rule.defaults},
        "using ": "no cache",
        "Reading datafile = ": flags.data or "stdin",
        "num sources = ": 1,
        "Num weight bits = ": settings.bits,
        "learning rate = ": f"{rule.start_rate():g}",
        "initial_t = ": f"{rule.start_time():g}",
        "power_t = ": f"{settings.power_t:g}",
        "decay_learning_rate = ": schedule.passes > 1 and f"{settings.decay_learning_rate:g}",
    }
    return [f"{name}{value}" for name, value in facts.items() if value]
