"""This module does minimum error rate training (Och, 2003) on a measure of the whole corpus.

Its line searches are exact. Along a line, each candidate's score is linear, so a group's best
candidate changes at only a few points.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, kernel
from features.spans import offsets_of
from features.threads import map_ahead
from learners.structured.ranking.ranker import Candidates, best_of_groups

#: A smaller gain is ignored. So is a narrower interval of a line, which rounding would miss.
_LEAST_GAIN, _LEAST_WIDTH = 1e-9, 1e-6
_MOST_SWEEPS = 50


class _Envelopes(NamedTuple):
    firsts: Array  # Each group's best candidate as the step goes to minus infinity.
    steps: Array  # Where a group's best changes,
    old: Array  # from which candidate,
    new: Array  # and to which.


@kernel
def _trace(scores: Array, slopes: Array, group_offsets: Array, envelopes: _Envelopes) -> int:
    """Find each ``step`` at which a group's best candidate by ``scores + step * slopes`` changes.

    Record them in ``envelopes``, and return their number. A group has few such changes, so walking
    from one to the next is faster than sorting its candidates.
    """
    count = 0
    for group in range(len(envelopes.firsts)):
        start, end = group_offsets[group], group_offsets[group + 1]
        best = start
        for at in range(start + 1, end):
            if (slopes[at], scores[best]) < (slopes[best], scores[at]):
                best = at
        envelopes.firsts[group] = best
        while True:
            # The nearest crossing is at `gap / rise`. Comparing products spares the divisions.
            following, gap, rise = -1, 1.0, 0.0
            for at in range(start, end):
                own_gap, own_rise = scores[best] - scores[at], slopes[at] - slopes[best]
                if own_rise > 0 and (own_gap * rise, rise) < (gap * own_rise, own_rise):
                    following, gap, rise = at, own_gap, own_rise
            if following < 0:
                break
            envelopes.steps[count], envelopes.old[count], envelopes.new[count] = (
                gap / rise,
                best,
                following,
            )
            best, count = following, count + 1
    return count


class Mert:
    """`Mert` tunes the dense features' weights to maximise a corpus-level measure, such as BLEU.

    ``chunks`` is a list of `Candidates`, whose sparse features are ignored. ``statistics`` has an
    array for each chunk, with a row for each candidate, such as its n-gram counts. ``measure``
    turns the sum of the top-ranked candidates' rows into a score; higher is better.

    >>> two = Candidates.plain([[0], [0]], [0, 0], [0, 2])._replace(dense=np.float32([[0, 1]]))
    >>> mert = Mert([two], [np.array([[3], [5]])], lambda sums: sums[..., 0])
    >>> weights, score = mert.climb(np.array([-1.0]), np.eye(1))
    >>> bool(weights[0] > 0), score
    (True, 5.0)
    """

    def __init__(
        self,
        chunks: Sequence[Candidates],
        statistics: Sequence[Array],
        measure: Callable[[Array], Any],
    ) -> None:
        self._dense = np.concatenate([chunk.dense for chunk in chunks], axis=1, dtype=np.float64)
        self._priors = np.concatenate([chunk.priors for chunk in chunks], dtype=np.float64)
        self._offsets = offsets_of(
            np.concatenate([np.diff(chunk.group_offsets) for chunk in chunks])
        )
        self._statistics, self._measure = np.concatenate(statistics), measure

    def score(self, weights: Array) -> float:
        """Return the corpus-level measure of the candidates that ``weights`` rank first.

        Scores are compared in float64, as a line search may end very close to a tie.
        """
        winners = best_of_groups(self._priors + weights @ self._dense, self._offsets, np.float64)
        return float(self._measure(self._statistics[winners].sum(axis=0)))

    def line_search(self, scores: Array, slopes: Array) -> tuple[float, float]:
        """Find the step for which ranking by ``scores + step * slopes`` gives the best measure.

        Return that step and its measure.
        """
        groups, room, rows = len(self._offsets) - 1, len(scores), self._statistics
        envelopes = _Envelopes(
            np.empty(groups, np.int64), np.empty(room), *np.empty((2, room), np.int64)
        )
        order = np.argsort(envelopes.steps[: _trace(scores, slopes, self._offsets, envelopes)])
        changes = rows[envelopes.new[order]] - rows[envelopes.old[order]]
        sums = np.cumsum(np.vstack([rows[envelopes.firsts].sum(axis=0), changes]), axis=0)
        steps = envelopes.steps[order]
        if not len(steps):
            return 0.0, float(self._measure(sums[0]))
        # Past the last change, a little way will do.
        ends = [steps[0] - 0.2 * (1 + abs(steps[0])), steps[-1] + 0.2 * (1 + abs(steps[-1]))]
        bounds = np.concatenate([ends[:1], steps, ends[1:]])
        middles = (bounds[1:] + bounds[:-1]) / 2
        is_wide = np.diff(bounds) > _LEAST_WIDTH * (1 + np.abs(middles))
        measures = np.where(is_wide, self._measure(sums), -np.inf)
        tied = middles[measures == measures.max()]
        return float(tied[np.abs(tied).argmin()]), float(measures.max())

    def climb(self, start: Array, directions: Array) -> tuple[Array, float]:
        """Improve the weights ``start`` by a line search along each row of ``directions`` in turn.

        Repeat until no direction improves the measure. Return the weights and their measure.
        """
        weights, best, idle = np.array(start, np.float64), self.score(start), 0
        scores = self._priors + weights @ self._dense
        for turn in range(_MOST_SWEEPS * len(directions)):
            direction = directions[turn % len(directions)]
            used = np.flatnonzero(direction)
            slopes = direction[used] @ self._dense[used]
            step, measure = self.line_search(scores, slopes)
            idle += 1
            if measure > best + _LEAST_GAIN:
                weights += step * direction
                scores += step * slopes
                best, idle = measure, 1
            if idle >= len(directions):
                break
        return weights, self.score(weights)

    def restarts(
        self, tries: Iterable[tuple[Array, Array]], threads: int = 1
    ) -> Iterator[tuple[Array, float]]:
        """Run `climb` on each pair of arguments in ``tries``, and yield the best result so far.

        A result is the weights and their measure. It does not depend on ``threads``.
        """
        best = None
        for result in map_ahead(
            lambda attempt: self.climb(*attempt), tries, threads * (threads > 1)
        ):
            best = result if best is None or result[1] > best[1] + _LEAST_GAIN else best
            yield best
