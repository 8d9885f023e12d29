"""Advice on flags that a run is probably missing."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from learners.linear.model import LinearModel
from learners.linear.passes import Sample
from learners.linear.settings import MAX_BITS, Settings
from learners.linear.tasks.task import Task

_STANDARD_ERRORS, _ROUNDING, _LARGE_LABEL = 2, 1e-6, 10
_CROWDED = 0.3  # From here on, about a third of the features share their weight.


def constant_lines(task: Task, sample: Sample) -> list[str]:
    """Say so if always predicting one value has a lower loss than the model had."""
    settings, outcomes = task.settings, sample.outcomes[sample.outcomes["weight"] > 0]
    labels, weights = outcomes["target"].astype(np.float64), outcomes["weight"].astype(np.float64)
    if not (len(outcomes) and (baseline := task.constant_losses(labels, weights))):
        return []
    constant, losses = baseline[0], weights * baseline[1]
    if not np.isfinite(outcomes["loss"].sum() + losses.sum()):
        return []
    gains = outcomes["loss"] - losses
    noise = 0 if sample.is_whole else _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains))
    if not gains.mean() > noise + _ROUNDING * losses.mean():
        return []
    remedy, size = "more --passes, another -l, or other features", np.abs(labels).mean()
    if not task.is_comparable() and settings.loss != "poisson" and size > _LARGE_LABEL:
        remedy = f"a rate as large as the labels, -l {size:.0f}, or smaller labels"
    names = settings.class_names
    shown = names[int(constant) - 1] if names else f"{constant:g}"
    loss, own = losses.sum() / weights.sum(), outcomes["loss"].sum() / weights.sum()
    return [f"the constant {shown} would do better (loss {loss:.4g}, not {own:.4g}): try {remedy}"]


def settings_notes(settings: Settings) -> Iterator[str]:
    if settings.matrix_rank and not settings.matrix_pairs:
        yield "--rank has nothing to factorise without a pair, such as -q ui"
    if settings.l1 and (settings.matrix_rank or settings.rule == "bfgs"):
        yield "as in VW, --l1 has no effect under --rank or --bfgs"


def occupancy_lines(model: LinearModel) -> list[str]:
    if model.settings.matrix_rank or model.settings.random_start:  # Every slot has a weight.
        return []
    rows, bits, used = model.index.slot_count, model.settings.bits, len(model.used_rows())
    lines = [f"weight table = {used / rows:.1%} full"]
    if used > _CROWDED * rows and bits < MAX_BITS:
        features = -rows * math.log(1 - min(used, rows - 0.5) / rows)  # Expected, given collisions.
        better = min(MAX_BITS, bits + math.ceil(math.log2(features / (0.1 * rows))))
        lines.append(f"many features share a weight: try -b {better}")
    return lines
