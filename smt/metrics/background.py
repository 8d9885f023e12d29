"""This module gives MIRA the objective of Moses' ``kbmira``: BLEU against a background.

The background is a decaying sum of the BLEU statistics of earlier sentences' *hope* hypotheses,
those that MIRA updated towards. Adding it to one sentence's statistics imitates corpus BLEU.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, convert, first_lane, lane_bits, load, sqrt, store
from learners.structured.ranking import Candidates, RankerEnsemble
from learners.structured.ranking.perceptron import Metric, Mira
from learners.structured.ranking.ranker import prefetch_span
from smt.metrics import bleu
from smt.metrics.bleu import COLUMNS, LENGTH, MATCHES, NGRAMS, ORDERS, REFERENCE_LENGTH
from smt.metrics.metric import CorpusMetric

DECAY = 0.999
_PER_CACHE_LINE, _AT_ONCE = 32, 8
_COUNTS = Lanes(np.uint16, _AT_ONCE)
#: Background BLEU is scaled by the reference length, so other metrics' costs are scaled by this.
_USUAL_WORDS = 10


class BackgroundState(NamedTuple):
    """A `BackgroundState` holds what MIRA needs to compute BLEU for one chunk's hypotheses.

    That is their BLEU statistics, and the background: a decaying sum of earlier sentences'
    statistics, which all chunks share.
    """

    #: uint16, columns by hypotheses, padded by one vector. N-gram counts follow from the length.
    statistics: Array
    background: Array  # float64, a whole row of statistics; it starts as ones
    decay: float


def background_states(chunks: Iterable[Array], decay: float = DECAY) -> Iterator[BackgroundState]:
    """Yield a `BackgroundState` for each chunk's BLEU statistics, all sharing one background."""
    background = np.ones(COLUMNS)
    for statistics in chunks:
        columns = np.zeros((NGRAMS, len(statistics) + _AT_ONCE), np.uint16)
        columns[:, :-_AT_ONCE] = np.minimum(statistics.T[:NGRAMS], np.iinfo(np.uint16).max)
        yield BackgroundState(columns, background, decay)


@jit
def _column(state: BackgroundState, column: int, start: int) -> Vector:
    return convert(load(state.statistics[column], start, _COUNTS), np.float64)


@jit
def _brevity_penalty(length: Vector, reference_length: Vector) -> Vector:
    """Return BLEU's brevity penalty for a vector of lengths.

    For speed, exp(x) is approximated by a short Taylor series of exp(x / 64), squared six times.
    """
    x = max(min(1 - reference_length / length, 0.0), -30.0) * (1 / 64)
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24))))
    for _ in range(6):
        power = power * power
    return power


@jit
def _fill_gains(state: BackgroundState, start: int, size: int, gains: Array) -> None:
    """Fill ``gains`` with each hypothesis' background BLEU minus that of its list's first one.

    Background BLEU adds the hypothesis' statistics to ``state.background``, takes the BLEU of the
    sum, and multiplies that BLEU by the sum's reference length.
    """
    background, first = state.background, 0.0
    for at in range(start, start + size, _AT_ONCE):
        words = _column(state, LENGTH, at)
        matches = _column(state, MATCHES, at) + background[MATCHES]
        ngrams = words + background[NGRAMS]
        for order in range(1, ORDERS):
            matches = matches * (_column(state, MATCHES + order, at) + background[MATCHES + order])
            ngrams = ngrams * (max(words - order, 0.0) + background[NGRAMS + order])
        length = words + background[LENGTH]
        reference_length = _column(state, REFERENCE_LENGTH, at) + background[REFERENCE_LENGTH]
        exact = sqrt(sqrt(matches / ngrams)) * reference_length
        if lane_bits(length < reference_length):
            exact = exact * _brevity_penalty(length, reference_length)
        first = first_lane(exact) if at == start else first
        store(gains, at - start, convert(exact - first, np.float32))


@jit
def _foresee(state: BackgroundState, start: int, end: int) -> None:
    for column in range(NGRAMS):
        prefetch_span(state.statistics[column], start, end, _PER_CACHE_LINE)


@jit
def _remember(state: BackgroundState, hope: int) -> None:
    statistics, background, decay = state.statistics, state.background, state.decay
    for column in range(NGRAMS):
        background[column] = decay * background[column] + statistics[column, hope]
    for order in range(ORDERS):
        ngrams = max(np.int64(statistics[LENGTH, hope]) - order, 0)
        background[NGRAMS + order] = decay * background[NGRAMS + order] + ngrams


BACKGROUND_BLEU = Metric(_fill_gains, _remember, _foresee)


def mira_epochs(
    metric: CorpusMetric,
    size: int,
    step: float,
    chunks: Sequence[Candidates],
    statistics: Iterable[Array],
    seed: int,
    decay: float = DECAY,
) -> Iterator[Array]:
    """Train MIRA on the ``chunks``, and yield its averaged weights after each epoch.

    ``size`` is the number of weights. For BLEU, MIRA maximizes the objective of Moses' ``kbmira``,
    computed from each chunk's BLEU ``statistics``. For any other ``metric``, MIRA minimizes the
    ``costs`` stored in the chunks.
    """
    states: Sequence[object]
    if metric is bleu.METRIC:
        ranker, states = Mira(size, step, BACKGROUND_BLEU), [*background_states(statistics, decay)]
    else:
        ranker, states = Mira(size, step), [chunk.costs * _USUAL_WORDS for chunk in chunks]
    return RankerEnsemble([ranker], chunks, seed, states=lambda: states)
