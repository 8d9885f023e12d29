"""Advice on flags that a run is probably missing."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from features.kernels import Array, kernel
from features.vw.reader import Piece
from learners.linear.model import LinearModel
from learners.linear.passes import Sample
from learners.linear.settings import LOSSES, MAX_BITS, Settings
from learners.linear.tasks.scalar import loss_at
from learners.vw.options import escaped

_STANDARD_ERRORS, _ROUNDING, _LARGE_LABEL = 2, 1e-6, 10
_CROWDED = 0.3  # From here on, about a third of the features share their weight.


def notes_on(piece: Piece, settings: Settings) -> Iterator[str]:
    parsed, recipe = piece.parsed, settings.recipe
    first_line = piece.parser.text[parsed.labels["text_start"][0] :].data
    if settings.task == "scalar" and re.match(rb"[ \t]*[0-9]+:[-+.0-9]+ ", first_line):
        yield "the labels look like class:cost, whose cost is unused without --csoaa or --csoaa_ldf"
    if parsed.labels["is_shared"].any() and not recipe.cross_shared:
        is_shared = np.repeat(parsed.labels["is_shared"], np.diff(parsed.run_offsets))
        shared, own = (parsed.runs["namespace"][it].tolist() for it in (is_shared, ~is_shared))
        crossed = "".join(recipe.expanded_interactions({*shared, *own})).encode("latin-1")
        if shared and own and not set(shared) & set(crossed):
            pair = escaped(chr(shared[0]) + chr(own[0]))
            pair = pair if pair.isalnum() else f"'{pair}'"
            yield (
                "shared features add the same to every candidate's score, so they cannot affect"
                f" the ranking; -q {pair} would cross them with the candidates' features"
            )


def constant_lines(settings: Settings, sample: Sample) -> list[str]:
    """Say so if always predicting one value has a lower loss than the model had."""
    outcomes = sample.outcomes[sample.outcomes["weight"] > 0]
    if settings.task not in ("scalar", "oaa") or not len(outcomes):
        return []
    labels, weights = outcomes["target"].astype(np.float64), outcomes["weight"].astype(np.float64)
    is_class = settings.task == "oaa" or settings.binary
    if is_class:
        distinct, places = np.unique(labels, return_inverse=True)
        constant = distinct[np.bincount(places, weights).argmax()]
        losses = weights * (labels != constant)
    else:
        constant = best_constant(settings, labels, weights)
        losses = weights * losses_at(settings, constant, labels)
    gains = outcomes["loss"] - losses
    noise = 0 if sample.is_whole else _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains))
    if not gains.mean() > noise + _ROUNDING * losses.mean():
        return []
    remedy, size = "more --passes, another -l, or other features", np.abs(labels).mean()
    if not is_class and settings.loss != "poisson" and size > _LARGE_LABEL:
        remedy = f"a rate as large as the labels, -l {size:.0f}, or smaller labels"
    names = settings.class_names
    shown = names[int(constant) - 1] if names else f"{constant:g}"
    loss, own = losses.sum() / weights.sum(), outcomes["loss"].sum() / weights.sum()
    return [f"the constant {shown} would do better (loss {loss:.4g}, not {own:.4g}): try {remedy}"]


def best_constant(settings: Settings, labels: Array, weights: Array) -> float:
    """The one score with the least loss on these labels."""
    mean = float(labels @ weights / weights.sum())
    if settings.loss == "quantile":
        order = np.argsort(labels)
        shares = np.cumsum(weights[order]) / weights.sum()
        return float(labels[order][np.searchsorted(shares[:-1], settings.quantile_tau, "right")])
    if settings.loss == "hinge":
        return 1 if mean > 0 else -1
    if settings.loss == "logistic":  # As in VW, one class alone gives its label.
        return math.log((1 + mean) / (1 - mean)) if abs(mean) < 1 else mean
    return math.log(max(mean, 1e-30)) if settings.loss == "poisson" else mean


@kernel
def _fill_losses(loss: int, tau: float, score: float, labels: Array, losses: Array) -> None:
    for at in range(len(labels)):
        losses[at] = loss_at(loss, tau, score, labels[at])


def losses_at(settings: Settings, score: float, labels: Array) -> Array:
    losses, loss = np.empty(len(labels)), LOSSES.index(settings.loss)
    _fill_losses(loss, float(settings.quantile_tau), float(score), labels, losses)
    return losses


def occupancy_lines(model: LinearModel) -> list[str]:
    rows, bits = len(model.table), model.settings.bits
    used = sum(model.map_used_rows(len))
    lines = [f"weight table = {used / rows:.1%} full"]
    if used > _CROWDED * rows and bits < MAX_BITS:
        features = -rows * math.log(1 - min(used, rows - 0.5) / rows)  # Expected, given collisions.
        better = min(MAX_BITS, bits + math.ceil(math.log2(features / (0.1 * rows))))
        lines.append(f"many features share a weight: try -b {better}")
    return lines
