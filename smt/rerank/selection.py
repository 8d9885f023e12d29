"""From scores to output, and the two choices that need no model: the oracle and minimum risk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.structured.ranking import best_of_groups
from smt.data.dataset import Dataset, RawChunk
from smt.metrics.bleu import bleu_statistics, sentence_bleu
from smt.nbest import Lists
from smt.text.sentences import Sentences, single_spaced
from smt.text.vocabulary import Vocabulary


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
    done = 0
    for chunk in chunks:
        lines = chunk.lists.texts(chunk.best)
        for sentence, line in zip(chunk.lists.ids.tolist(), lines):
            yield from [""] * (sentence - done)
            yield line
            done = sentence + 1
    yield from [""] * (size - done)


def statistics_of(lists: Lists, references: list[list[str]]) -> Array:
    hypotheses, vocabulary = lists.hypotheses, lists.vocabulary
    if vocabulary.has_spaced_words:
        hypotheses = Sentences.of(single_spaced(hypotheses.lines(vocabulary)), vocabulary)
    encoded = [Sentences.of(lines, vocabulary) for lines in references]
    return bleu_statistics(hypotheses, encoded, lists.offsets)


def oracle_chunks(dataset: Dataset, totals: Array) -> Iterator[Scored]:
    """Score by sentence BLEU. Adds the first choices' and the oracles' statistics to ``totals``."""
    vocabulary = Vocabulary()

    def score(piece: RawChunk) -> tuple[Scored, Array]:
        lists = piece.raw.parse(vocabulary)
        statistics = statistics_of(lists, piece.references)
        scored = Scored(lists, sentence_bleu(statistics))
        return scored, statistics[np.stack([lists.offsets[:-1], scored.best])].sum(axis=1)

    totals += dataset.gap_statistics().sum(axis=0)
    for scored, sums in dataset.map(score):
        totals += sums
        yield scored


def minimum_risk_chunks(dataset: Dataset, sharpness: float) -> Iterator[Scored]:
    """Score by expected BLEU against the list, under the decoder's own beliefs."""
    from smt.metrics.consensus import expected_bleu, standardized

    vocabulary = Vocabulary()

    def score(piece: RawChunk) -> Scored:
        lists = piece.raw.parse(vocabulary)
        beliefs = sharpness * standardized(lists.totals, lists.offsets)
        return Scored(lists, expected_bleu(lists.hypotheses, lists.offsets, beliefs[None])[0])

    return dataset.map(score)
