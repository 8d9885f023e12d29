"""What a run says on standard error: VW's settings, progress table and summary, and our advice."""

from __future__ import annotations

import math
import sys
import time
from argparse import Namespace
from typing import Any

import numpy as np

from features.batch import Batch
from features.vw.reader import Piece
from learners.linear.loop import HELD_OUT, IN_USE
from learners.linear.passes import Sample, Schedule, Training
from learners.linear.probabilities import class_probabilities
from learners.linear.runner import Runner, Span
from learners.linear.settings import Settings
from learners.vw.advice import best_constant, constant_lines, losses_at, notes_on, occupancy_lines
from learners.vw.options import escaped

_COLUMNS = "{:<8.8} {:<8.8} {:>12} {:>14} {:>14} {:>14} {:>8}"
_HEADING = """
average  since         example        example        current        current  current
loss     last          counter         weight          label        predict features"""
_BAR_DELAY = 0.5


class Report:
    def __init__(self, flags: Namespace, runner: Runner, schedule: Schedule) -> None:
        self._flags, self._runner, self._schedule = flags, runner, schedule
        self._settings, self._interval = runner.model.settings, flags.progress or 2.0
        self._at_last_row = runner.totals.copy()
        self._log_loss, self._bar, self._started = 0.0, None, time.monotonic()
        self._is_terminal = sys.stderr.isatty()
        self.passes_done, self._has_begun = 0, False
        self._plan_next_row()

    def say(self, text: str) -> None:
        if self._bar is None:
            print(text, file=sys.stderr)
        else:
            self._bar.write(text, file=sys.stderr)

    def begin(self, first: Piece | None = None) -> None:
        """Once: the settings, notes on the first examples, and the table's heading."""
        if not self._has_begun:
            self._has_begun = True
            lines = _settings_lines(self._flags, self._settings, self._schedule)
            lines += [f"note: {note}" for note in notes_on(first, self._settings)] if first else []
            self.say("\n".join(lines) + _HEADING)

    def show_progress(self, bytes_read: int, bytes_in_pass: float) -> None:
        """Move the bar, which appears on a terminal once a run proves slow."""
        if not self._is_terminal or time.monotonic() - self._started < _BAR_DELAY:
            return
        is_known = bytes_in_pass < math.inf
        done = bytes_read + (self.passes_done * bytes_in_pass if is_known else 0)
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(initial=done, unit="B", unit_scale=True, leave=False)
        bar: Any = self._bar
        bar.total = bytes_in_pass * self._schedule.passes if is_known else None
        bar.update(done - bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def add(self, batch: Batch, span: Span) -> None:
        if self._flags.probabilities and span.end > span.start:
            self._log_loss += self._log_loss_of(batch, span)
        if span.is_report_due:
            group = span.end - 1
            first, end = batch.row_offsets[batch.group_offsets[group : group + 2]]
            self.row(*self._label_and_prediction(batch, span), end - first)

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

    def is_nearly_due(self) -> bool:
        """Whether an example of weight 1 needs `add`, for a row or for the log loss."""
        weight, due = self._runner.totals["weight"][IN_USE], self._runner.job["report_at"][0]
        return bool(self._flags.probabilities or weight + 1 >= due)

    def _plan_next_row(self) -> None:
        weight, interval = self._runner.totals["weight"][IN_USE], self._interval
        due = weight + interval if isinstance(interval, int) else weight * interval or 1
        self._runner.job["report_at"] = due

    def _label_and_prediction(self, batch: Batch, span: Span) -> tuple[str, str]:
        settings, outcome = self._settings, span.outcomes[-1]
        target, prediction = float(outcome["target"]), float(outcome["prediction"])
        if settings.task == "scalar":
            return "unknown" if math.isnan(target) else f"{target:.4f}", f"{prediction:.4f}"
        label = "unknown" if math.isnan(target) else "known"
        if settings.task == "ldf":
            action = batch.labels["action"][batch.group_offsets[span.end - 1] + int(prediction)]
            return label, f"{action}....." if settings.ldf_ranks else str(action)
        shown = self._class_name(prediction)
        if self._flags.probabilities:
            chances = class_probabilities(span.scores[None, -settings.classes :])
            shown += f"({100 * chances.max():2.0f}%)"
        is_named = settings.task == "oaa" and label == "known"
        return self._class_name(target) if is_named else label, shown

    def _class_name(self, number: float) -> str:
        names = self._settings.class_names
        return names[int(number) - 1] if names else str(int(number))

    def _log_loss_of(self, batch: Batch, span: Span) -> float:
        outcomes = span.outcomes
        counts = ~(np.isnan(outcomes["target"]) | outcomes["is_held_out"])
        if self._settings.task == "ldf":
            from learners.vw.predictions import Candidates

            candidates = Candidates(batch, span)
            cheapest = np.lexsort((candidates.labels["target"], candidates.groups))
            chances = candidates.probabilities()[cheapest[candidates.offsets[:-1]]][counts]
        else:
            right = (outcomes["target"] - outcomes["first_class"])[counts].astype(np.int64)
            scores = span.scores.reshape(len(outcomes), -1)[counts]
            chances = class_probabilities(scores)[np.arange(len(right)), right]
        return float(-(np.log(chances) * outcomes["weight"][counts]).sum())

    def finish(self, training: Training) -> None:
        self.begin()
        totals, passes = self._runner.totals[IN_USE], len(training.history)
        lines = ["", "finished run", f"number of examples = {totals['examples']}"]
        if passes > 1:
            lines[-1] = f"number of examples per pass = {totals['examples'] // passes}"
            lines.append(f"passes used = {passes}")
        lines.append(f"weighted example sum = {totals['weight']:.6f}")
        is_scalar = self._settings.task == "scalar"
        lines.append(f"weighted label sum = {totals['label_sum'] if is_scalar else 0:.6f}")
        if training.best_loss < math.inf:
            lines.append(f"average loss = {training.best_loss:.6f} h")
        else:
            lines.append(f"average loss = {_mean(totals['loss'], totals['labeled_weight'])}")
        if self._flags.probabilities:
            log_loss = _mean(self._log_loss, totals["labeled_weight"])
            lines.append(f"average multiclass log loss = {log_loss}")
        if is_scalar and totals["labeled_weight"] > 0:
            lines += _best_constant_lines(self._settings, totals)
        lines.append(f"total feature number = {totals['features']}")
        lines += constant_lines(self._settings, training.sample or Sample.of(self._runner, False))
        if not self._flags.testonly:
            lines += occupancy_lines(self._runner.model)
        self.say("\n".join(lines))


def _mean(total: float, weight: float) -> str:
    return f"{total / weight:.6f}" if weight > 0 else "n.a."


def _settings_lines(flags: Namespace, settings: Settings, schedule: Schedule) -> list[str]:
    recipe = settings.recipe

    def crossing(*orders: int) -> str:
        return " ".join(escaped(it) for it in recipe.interactions if min(len(it), 4) in orders)

    facts = {
        "creating quadratic features for pairs: ": crossing(2),
        "creating cubic features for triples: ": crossing(3),
        "creating features for following interactions: ": crossing(4),
        "ignoring namespaces beginning with: ": " ".join(map(escaped, recipe.ignore)),
        "ignoring linear terms for namespaces beginning with: ": " ".join(recipe.ignore_linear),
        "using namespaces beginning with: ": " ".join(map(escaped, recipe.keep)),
        "using l1 regularization = ": settings.l1 and f"{settings.l1:g}",
        "using l2 regularization = ": settings.l2 and f"{settings.l2:g}",
        "only ": flags.testonly and "testing",
        "final_regressor = ": flags.final_regressor,
        "predictions = ": flags.predictions,
        "raw predictions = ": flags.raw_predictions,
        "ftrl_alpha = ": settings.ftrl and f"{settings.ftrl_alpha:g}",
        "ftrl_beta = ": settings.ftrl and f"{settings.ftrl_beta:g}",
        "using ": "no cache",
        "Reading datafile = ": flags.data or "stdin",
        "num sources = ": 1,
        "Num weight bits = ": settings.bits,
        "learning rate = ": f"{settings.start_rate:g}",
        "initial_t = ": f"{settings.start_time:g}",
        "power_t = ": f"{settings.power_t:g}",
        "decay_learning_rate = ": schedule.passes > 1 and f"{settings.decay_learning_rate:g}",
    }
    return [f"{name}{value}" for name, value in facts.items() if value]


def _best_constant_lines(settings: Settings, totals: np.void) -> list[str]:
    weight, distinct = totals["labeled_weight"], totals["distinct_labels"]
    mean, is_squared = totals["label_sum"] / weight, settings.loss in ("squared", "classic")
    low, high = sorted(totals["labels"].tolist())  # With one label, the other counts as 0.
    if distinct > 2 or low == high or settings.loss == "poisson":
        return [f"best constant = {mean:.6f}"] if is_squared and low != high else []
    share = (mean - low) / (high - low)  # Of the higher label.
    labels, shares = np.array([low, high]), np.array([1 - share, share])
    constant = best_constant(settings, labels, shares)
    loss = shares @ losses_at(settings, constant, labels)
    return [f"best constant = {constant:.6f}", f"best constant's loss = {loss:.6f}"]
