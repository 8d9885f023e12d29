"""This module does paired bootstrap resampling (Koehn, 2004).

The random seed and the number of resamples are sacrebleu's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array

RESAMPLES, SEED = 1000, 12345


class Estimate(NamedTuple):
    """An `Estimate` holds a system's score and its gain over the baseline, with 95% intervals."""

    score: float
    low: float  # The ends of the score's interval.
    high: float
    gain_low: float  # The ends of the gain's interval.
    gain_high: float
    p_value: float  # Two-sided: below 0.05 just when the gain's interval leaves out 0.


def paired_bootstrap(systems: Sequence[Array], score: Callable[[Array], Array]) -> list[Estimate]:
    """Compare each system with the first, on `RESAMPLES` random resamples of the sentences.

    Each system is an array with a row of the metric's statistics for each sentence. ``score`` takes
    rows of summed statistics and gives a score for each row.

    >>> _, ours = paired_bootstrap([np.zeros((5, 1)), np.ones((5, 1))], lambda sums: sums[:, 0])
    >>> ours.gain_low, ours.p_value < 0.05
    (5.0, True)
    """
    joined, count = np.concatenate(systems, axis=1, dtype=np.float64), len(systems[0])
    random = np.random.default_rng(SEED)
    draws = (
        np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    sums = np.stack([joined.sum(axis=0), *(draw @ joined for draw in draws)])
    scores = np.array([score(columns) for columns in np.split(sums, len(systems), axis=1)])
    ends = [RESAMPLES // 40, RESAMPLES - RESAMPLES // 40 - 1]
    gain_ends = [max(ends[0] - 1, 0), min(ends[1] + 1, RESAMPLES - 1)]
    estimates = []
    for system_scores, gains in zip(scores, scores - scores[0]):
        # This differs from sacrebleu's p-value, which can be 0.01 while the interval holds 0.
        contrary = min(np.count_nonzero(gains[1:] <= 0), np.count_nonzero(gains[1:] >= 0))
        intervals = (*np.sort(system_scores[1:])[ends], *np.sort(gains[1:])[gain_ends])
        p_value = min((2 * contrary + 1) / (RESAMPLES + 1), 1.0)
        estimates.append(Estimate(*map(float, (system_scores[0], *intervals, p_value))))
    return estimates
