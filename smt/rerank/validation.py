"""Chooses among models by their output on held-out lists, and says what that will gain on new ones.

The best of many tries flatters itself. So the choice is made again on each of many resamples, and
is scored on the sentences that the resample left out (Tsamardinos et al., 2018).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array
from smt.metrics.bootstrap import SEED

_RESAMPLES = 400
#: Neighbouring sentences may share a document, and are drawn together if that leaves enough draws.
_MOST_TOGETHER, _FEWEST_BLOCKS = 20, 50


class Gain(NamedTuple):
    """Over the baseline, with the ends of its 95% interval."""

    expected: float
    low: float
    high: float

    @classmethod
    def of(cls, resampled: Array) -> Gain:
        return cls(float(resampled.mean()), *np.percentile(resampled, [2.5, 97.5]).tolist())


class Trials(NamedTuple):
    """The metric's statistics of what was chosen for each held-out sentence."""

    baseline: Array  # Sentences by columns.
    models: Array  # Sentences by epochs by rules by columns.

    @classmethod
    def joined(cls, parts: list[Trials]) -> Trials:
        return cls(*map(np.concatenate, zip(*parts)))


def choose(scores: Array) -> tuple[int, int]:
    """The epoch and the rule, from scores by those. The earlier wins a tie.

    Each is judged by a mean over the other, which is steadier than the one highest score.
    """
    epoch = int(scores.mean(axis=1).argmax())
    return epoch, int(scores[max(0, epoch - 2) : epoch + 3].mean(axis=0).argmax())


def gains_on_new_data(trials: Trials, score: Callable[[Array], Any]) -> Array:
    """For each resample, the gain of the model that `choose` picks. ``score`` is the metric's."""
    count = len(trials.models)
    starts = np.arange(0, count, min(max(count // _FEWEST_BLOCKS, 1), _MOST_TOGETHER))
    baseline, models = (np.add.reduceat(each, starts, dtype=float) for each in trials)
    draws = np.random.default_rng(SEED).integers(len(starts), size=(_RESAMPLES, len(starts)))
    times = np.array([np.bincount(draw, minlength=len(starts)) for draw in draws], float)
    if count > 1:  # A lone sentence is never left out, and has to judge itself.
        times = times[(times == 0).any(axis=1)]
    is_left_out = (times == 0) | (count == 1)
    choices = map(choose, score(np.tensordot(times, models, 1)))
    chosen = np.stack([own @ models[:, *at] for own, at in zip(is_left_out, choices)])
    return score(chosen) - score(is_left_out @ baseline)
