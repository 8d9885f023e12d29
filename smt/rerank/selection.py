"""From scores to output, and the two choices that need no model: the oracle and minimum risk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.structured.ranking import best_of_groups
from smt.data.dataset import Dataset, RawChunk
from smt.metrics.consensus import expected_scores, standardized
from smt.metrics.scoring import Scoring
from smt.nbest import Lists
from smt.text.sentences import with_gaps_filled
from smt.text.vocabulary import Vocabulary

USUAL_SHARPNESS = 5.0


class Scored(NamedTuple):
    lists: Lists
    scores: Array  # Per hypothesis; higher is better, and the earlier wins a tie.

    @property
    def best(self) -> Array:
        return best_of_groups(self.scores, self.lists.offsets)

    def reordered_lines(self) -> list[bytes]:
        keys = (-self.scores.astype(np.float32), owners_of(self.lists.offsets))
        return self.lists.lines(np.lexsort(keys))


def best_lines(chunks: Iterable[Scored], size: int) -> Iterator[str]:
    """A line for each of ``size`` sentences: its best hypothesis, or nothing if it has no list."""
    found = (zip(chunk.lists.ids.tolist(), chunk.lists.texts(chunk.best)) for chunk in chunks)
    return with_gaps_filled(chain.from_iterable(found), size, str)


def oracle_chunks(dataset: Dataset, scoring: Scoring, totals: Array) -> Iterator[Scored]:
    """Score each hypothesis. Adds the first choices' and the oracles' statistics to ``totals``."""
    vocabulary = Vocabulary()

    def score(piece: RawChunk) -> tuple[Scored, Array]:
        lists = piece.raw.parse(vocabulary)
        statistics = scoring.statistics(lists, piece.references)
        scored = Scored(lists, scoring.metric.sentence_scores(statistics))
        return scored, statistics[np.stack([lists.offsets[:-1], scored.best])].sum(axis=1)

    for scored, sums in dataset.map(score):
        totals += sums
        yield scored


def minimum_risk_chunks(
    dataset: Dataset, scoring: Scoring, sharpness: float | None = None
) -> Iterator[Scored]:
    """Score by the expected metric against the list, under the decoder's own beliefs.

    Without a ``sharpness``, merged systems count by their votes, and unscored hypotheses alike.
    """
    vocabulary, layout = Vocabulary(), dataset.nbest.layout
    usual = USUAL_SHARPNESS if layout.has_scores else 0.0

    def score(piece: RawChunk) -> Scored:
        lists = piece.raw.parse(vocabulary)
        beliefs = lists.totals
        if sharpness is not None or not layout.is_merged:
            factor = usual if sharpness is None else sharpness
            beliefs = factor * standardized(lists.totals, lists.offsets)
        hypotheses, _ = scoring.encode(lists)
        expected = expected_scores(scoring.metric, hypotheses, lists.offsets, beliefs[None])
        return Scored(lists, expected[0])

    return dataset.map(score)
