"""Advice on flags that a run is probably missing."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from features.vw.reader import Piece
from learners.linear.model import LinearModel
from learners.linear.settings import MAX_BITS, Settings
from learners.vw.options import escaped

_CROWDED = 0.3  # From here on, about a third of the features share their weight.


def notes_on(piece: Piece, settings: Settings) -> Iterator[str]:
    parsed, recipe = piece.parsed, settings.recipe
    first_line = piece.parser.text[parsed.labels["text_start"][0] :].data
    if settings.task == "scalar" and re.match(rb"[ \t]*[0-9]+:[-+.0-9]+ ", first_line):
        yield "the labels look like class:cost, whose cost is unused without --csoaa or --csoaa_ldf"
    is_logistic = settings.task == "scalar" and settings.loss == "logistic"
    if is_logistic and (np.abs(parsed.labels["target"]) > 1).any():
        yield "logistic loss needs labels from -1 to 1; for more than two classes add --oaa K"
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


def occupancy_lines(model: LinearModel) -> list[str]:
    rows, bits = len(model.table), model.settings.bits
    used = sum(model.map_used_rows(len))
    lines = [f"weight table = {used / rows:.1%} full"]
    if used > _CROWDED * rows and bits < MAX_BITS:
        features = -rows * math.log(1 - min(used, rows - 0.5) / rows)  # Expected, given collisions.
        better = min(MAX_BITS, bits + math.ceil(math.log2(features / (0.1 * rows))))
        lines.append(f"many features share a weight: try -b {better}")
    return lines
