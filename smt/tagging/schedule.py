"""What all training on a corpus shares: held-out sentences, epochs and the learners' settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.structured.sequence import Beam, Training

Model = TypeVar("Model")

SEARCH = {"perceptron": Beam(6), "crf": Beam(8, 8.0)}
TRAINING = {
    "perceptron": Training(rate=0.15, margin=2.0, dropout=0.2),
    "crf": Training(rate=0.15, margin=1.0, dropout=0.2),
}


class Schedule(NamedTuple):
    learner: str
    epochs: int
    seed: int
    report: Callable[[str], object]

    def checked(self) -> Schedule:
        if self.epochs < 1 or self.seed < 0:
            raise InputError("training needs at least one epoch, and a seed of 0 or more")
        return self


def best_epoch(
    schedule: Schedule,
    learn: Callable[[], object],
    snapshot: Callable[[], Model],
    judge: Callable[[Model], float] | None,
    measure: str,
) -> Model:
    """The model after the epoch that is judged best, or without a judge after the last."""
    best: tuple[float, int, Model] | None = None
    for epoch in range(1, schedule.epochs + 1):
        learn()
        if judge is not None:
            model = snapshot()
            score = judge(model)
            schedule.report(f"epoch {epoch}: {measure} {score:.2f} on held-out sentences")
            if best is None or score >= best[0]:
                best = score, epoch, model
    if best is None:
        return snapshot()
    schedule.report(f"keeping epoch {best[1]}")
    return best[2]


def bits_for(tokens: int, most: int) -> int:
    """Small corpora give small models."""
    return min(most, max(14, tokens.bit_length() + 5))


def numbered(values: list[str], names: list[str]) -> Array:
    """Each value's place among the names, or -1."""
    ids = {name: at for at, name in enumerate(names)}
    return np.array([ids.get(value, -1) for value in values], np.int32)
