"""BLEU against a fading background of earlier choices, which Moses' ``kbmira`` maximises."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import prefetch
from learners.structured.ranking import Candidates
from learners.structured.ranking.mira import Metric, Mira
from smt.metrics.bleu import COLUMNS, LENGTH, MATCHES, METRIC, NGRAMS, ORDERS, REFERENCE_LENGTH
from smt.metrics.metric import CorpusMetric

DECAY = 0.999
_PER_CACHE_LINE = 32
#: Against its background, a sentence's BLEU counts about once for each word.
_USUAL_WORDS = 10


class BackgroundState(NamedTuple):
    statistics: Array  # uint16, columns by hypotheses
    background: Array  # float64, a row of statistics; it starts as ones
    exact_gains: Array  # float64, room for the longest list
    decay: float


def background_states(chunks: Iterable[Array], decay: float = DECAY) -> Iterator[BackgroundState]:
    """A state for each chunk's BLEU statistics. They share one background."""
    background = np.ones(COLUMNS)
    for statistics in chunks:
        columns = np.ascontiguousarray(np.minimum(statistics.T, np.iinfo(np.uint16).max), np.uint16)
        yield BackgroundState(columns, background, np.empty(len(statistics)), decay)


@jit
def _fill_gains(state: BackgroundState, start: int, size: int, gains: Array) -> None:
    """BLEU with the background added, times the reference length, less the first candidate's."""
    statistics, background, exact, _ = state
    for column in range(COLUMNS):
        for at in range(start, start + size + _PER_CACHE_LINE, _PER_CACHE_LINE):
            prefetch(statistics[column], at)
    for at in range(size):
        matches = ngrams = 1.0
        for order in range(ORDERS):
            matches *= statistics[MATCHES + order][start + at] + background[MATCHES + order]
            ngrams *= statistics[NGRAMS + order][start + at] + background[NGRAMS + order]
        exact[at] = math.sqrt(math.sqrt(matches / ngrams))
    for at in range(size):
        length = statistics[LENGTH][start + at] + background[LENGTH]
        reference_length = statistics[REFERENCE_LENGTH][start + at] + background[REFERENCE_LENGTH]
        exact[at] *= reference_length
        if length < reference_length:
            exact[at] *= math.exp(1 - reference_length / length)
        gains[at] = exact[at] - exact[0]


@jit
def _remember(state: BackgroundState, hope: int) -> None:
    for column in range(COLUMNS):
        faded = state.decay * state.background[column]
        state.background[column] = faded + state.statistics[column][hope]


BACKGROUND_BLEU = Metric(_fill_gains, _remember)


def mira_for(
    metric: CorpusMetric,
    size: int,
    step: float,
    chunks: Sequence[Candidates],
    statistics: Iterable[Array],
    decay: float = DECAY,
) -> tuple[Mira, list[Any]]:
    """A ranker, and its state for each chunk. Metrics other than BLEU go by the chunks' costs."""
    if metric is METRIC:
        return Mira(size, step, BACKGROUND_BLEU), list(background_states(statistics, decay))
    return Mira(size, step), [chunk.costs * _USUAL_WORDS for chunk in chunks]
