"""Several passes over the data, with a holdout set and early stopping."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.recipe import WHOLE_NAME_IDS
from features.vw.parser import make_grammar
from features.vw.reader import Piece, Reader, refuse
from features.vw.syntax import LabelKind
from learners.linear.loop import HELD_OUT, IN_USE
from learners.linear.runner import BadLine, Diverged, Runner, SaveLine, Span
from learners.linear.settings import Settings
from learners.linear.storage import snapshot
from learners.model_file import StoredModel

LABEL_KINDS = {
    "scalar": LabelKind.NUMBER,
    "oaa": LabelKind.CLASS,
    "csoaa": LabelKind.COSTS,
    "ldf": LabelKind.CANDIDATE,
}


_TOO_UNLIKELY = 1e-3


class Schedule(NamedTuple):
    passes: int = 1
    holdout_period: int = 0  # 0 for none.
    holdout_after: int = 0
    patience: int = 3  # Passes without a new best held-out loss, before stopping.
    folds: bool = False  # Apply L1 and L2 to the table after each pass.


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


class Training(NamedTuple):
    history: list[PassRecord]
    best_loss: float  # On the held-out examples; infinite if there were none.
    best: StoredModel | None  # The best pass, unless that is the last.
    sample: Sample | None = None  # Of the best pass's held-out examples, or else of the last pass.


def run_passes(
    runner: Runner, schedule: Schedule, one_pass: Callable[[], object], keeps_best: bool = True
) -> Training:
    runner.job["holdout_period"] = schedule.holdout_period
    runner.job["holdout_after"] = schedule.holdout_after
    history: list[PassRecord] = []
    best, best_loss, best_count, sample = None, math.inf, 0, None
    while len(history) < schedule.passes:
        before = runner.totals.copy()
        runner.results.sampled_from[0] = 0
        one_pass()
        if runner.job["learns"][0]:
            if schedule.holdout_period and not history:
                _require_fair_holdout(runner, schedule.holdout_period)
            runner.model.finish_pass()
        if schedule.folds:
            runner.model.fold()
        weights = runner.totals["labeled_weight"] - before["labeled_weight"]
        losses = runner.totals["loss"] - before["loss"]
        means = [
            float(loss / weight) if weight else math.nan for loss, weight in zip(losses, weights)
        ]
        history.append(PassRecord(means[IN_USE], means[HELD_OUT]))
        if means[HELD_OUT] < best_loss:
            best_loss, best_count = means[HELD_OUT], len(history)
            sample = Sample.of(runner, is_held_out=True)
            best = snapshot(runner.model) if keeps_best and best_count < schedule.passes else None
        elif best_count and len(history) - best_count == schedule.patience:
            break
    return Training(history, best_loss, best, sample)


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


def text_reader(
    settings: Settings,
    is_training: bool,
    threads: int | None = None,
    on_bad_line: Callable[[InputError], None] = refuse,
) -> Reader:
    """A reader of the VW text that suits a model. Lines are skipped unless that is `refuse`."""
    kind, skips = LABEL_KINDS[settings.task], on_bad_line is not refuse
    grammar = make_grammar(settings.recipe, kind, settings.class_names, is_training, skips)
    return Reader(settings.recipe, grammar, threads, on_bad_line)


def run_piece(
    runner: Runner,
    piece: Piece,
    source: str | None,
    on_bad_line: Callable[[InputError], None] = refuse,
    start: int = 0,
    end: int | None = None,
    save: Callable[[str], None] | None = None,
) -> Iterator[Span]:
    """As `Runner.spans`, with each refusal given its place. ``save`` gets each save line's tag."""
    batch, model = piece.batch, runner.model
    is_grouped = model.settings.task == "ldf"
    runner.job["numbered_before"] = piece.groups_before if is_grouped else piece.lines_before
    if model.settings.recipe.whole_names and runner.job["learns"][0]:
        model.namespaces_seen |= set(piece.parsed.runs["namespace"].tolist()) - {*WHOLE_NAME_IDS}
    for span in runner.spans(piece.buffers, start, batch.group_count if end is None else end):
        yield span
        refusal = span.refusal
        if refusal and not isinstance(refusal, BadLine):
            label = batch.labels[batch.group_offsets[span.end]]
            if save and isinstance(refusal, SaveLine):
                try:
                    save(
                        os.fsdecode(
                            piece.parser.text[label["tag_start"] : label["tag_end"]].tobytes()
                        )
                    )
                    continue
                except InputError as error:
                    refusal = SaveLine(str(error))
            handle = refuse if isinstance(refusal, (Diverged, SaveLine)) else on_bad_line
            handle(InputError(refusal.cause, source, int(piece.lines_before + label["line"] + 1)))
