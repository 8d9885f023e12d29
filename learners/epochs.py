"""This module chooses the best epoch on held-out data, and logs the progress of training."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

from features.errors import InputError

#: A `Log` receives progress a line at a time. Code that trains for long takes one as ``log``.
Log: TypeAlias = Callable[[str], object]
Snapshot = TypeVar("Snapshot")


def silent(_line: str) -> None:
    """Discard a line of progress. This function is the default `Log` in Python."""


def check_epochs(epochs: int | None, seed: int) -> None:
    if (epochs is not None and epochs < 1) or seed < 0:
        raise InputError("training needs at least one epoch, and a seed of 0 or more")


class EarlyStopping(Generic[Snapshot]):
    """`EarlyStopping` keeps the best epoch, and stops after ``patience`` epochs without a gain.

    A gain is a score above both the ``baseline`` and every earlier score. If ``prefers_later`` is
    true, equalling the best score is a gain too.
    """

    def __init__(
        self, patience: int = 0, baseline: float = -math.inf, prefers_later: bool = False
    ) -> None:
        self._patience, self._prefers_later = patience, prefers_later
        self.scores: list[float] = []
        self.best: Snapshot | None = None
        self.best_epoch, self.best_score = 0, baseline

    def add(self, score: float, snapshot: Callable[[], Snapshot]) -> None:
        """Record an epoch's score. If it is the best so far, keep the result of ``snapshot()``.

        A score of NaN is never the best.
        """
        self.scores.append(score)
        if score > self.best_score or (self._prefers_later and score == self.best_score):
            self.best = None  # Frees memory for the next snapshot.
            self.best, self.best_epoch, self.best_score = snapshot(), len(self.scores), score

    @property
    def should_stop(self) -> bool:
        return self.best_epoch > 0 and 0 < self._patience <= len(self.scores) - self.best_epoch


def best_epoch(
    epochs: int,
    learn: Callable[[], object],
    snapshot: Callable[[], Snapshot],
    judge: Callable[[Snapshot], float] | None,
    measure: str,
    log: Log = silent,
    stopping: EarlyStopping[Snapshot] | None = None,
) -> Snapshot:
    """Learn for ``epochs`` epochs, and return the snapshot that ``judge`` scores highest.

    ``measure`` names the judge's score in the log. Pass ``stopping`` to set a baseline score, or to
    read the scores afterwards. Without a judge, or if no epoch beats the baseline, return the last
    snapshot.

    >>> steps = []
    >>> best_epoch(5, lambda: steps.append(1), lambda: len(steps), lambda n: -abs(n - 2), "fit")
    2
    """
    stopping = stopping or EarlyStopping(prefers_later=True)
    for epoch in range(1, epochs + 1):
        learn()
        if judge is not None:
            model = snapshot()
            stopping.add(judge(model), lambda: model)  # noqa: B023 (called at once)
            log(f"epoch {epoch}: {measure} {stopping.scores[-1]:.2f} on held-out data")
    if stopping.best is None:
        return snapshot()
    log(f"keeping epoch {stopping.best_epoch}")
    return stopping.best
