"""This module chooses hypotheses by a trained model, by the oracle, or by minimum risk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.structured.ranking import best_of_groups, score_candidates
from smt.data.dataset import Dataset, RawChunk
from smt.metrics.consensus import expected_scores, standardized
from smt.metrics.metric import CorpusMetric, Scoring
from smt.nbest import Lists
from smt.rerank.extraction import RankedChunk
from smt.text.sentences import with_gaps_filled
from smt.text.vocabulary import Vocabulary


class DecisionRule(NamedTuple):
    """A `DecisionRule` says how a trained model scores hypotheses.

    A hypothesis' score is ``beta * decoder_total + bonus * length + weights @ features``.
    """

    weights: Array | None  # None keeps the decoder's choice, or the best system's.
    beta: float = 1.0
    #: Sentence BLEU favours shorter output than corpus BLEU does; this makes up for it.
    bonus: float = 0.0
    #: Above 0, the choice is by the expected metric under the softmax of the scores times this.
    sharpness: float = 0.0

    def scores(self, example: RankedChunk, metric: CorpusMetric) -> Array:
        if self.weights is not None:
            return scores_under([self], self.weights, example, metric)[0]
        scores = np.zeros_like(example.candidates.priors)
        scores[example.baseline] = 1
        return scores


def scores_under(
    rules: Sequence[DecisionRule], weights: Array, example: RankedChunk, metric: CorpusMetric
) -> list[Array]:
    """Return the hypotheses' scores under each of the ``rules``, all with the same ``weights``.

    The features are weighted only once, so many rules take little more time than one.
    """
    candidates, first_beta = example.candidates, rules[0].beta
    priors = candidates.priors
    first = (
        candidates
        if first_beta == 1
        else candidates._replace(priors=priors * np.float32(first_beta))
    )
    scores = [score_candidates(weights, first)]
    if len(rules) > 1 or rules[0].bonus:
        words = example.extra_words()
        scores = [
            scores[0] + np.float32(beta - first_beta) * priors + np.float32(bonus) * words
            for _, beta, bonus, _ in rules
        ]
    if risky := [at for at, rule in enumerate(rules) if rule.sharpness]:
        beliefs = np.stack([scores[at] * rules[at].sharpness for at in risky])
        expected = expected_scores(metric, example.hypotheses, candidates.group_offsets, beliefs)
        for at, row in zip(risky, expected):
            scores[at] = row
    return scores


USUAL_SHARPNESS = 5.0


class Scored(NamedTuple):
    """A `Scored` holds a chunk of lists with a score for each hypothesis."""

    lists: Lists
    scores: Array  # Per hypothesis; higher is better, and the earlier wins a tie.

    @property
    def best(self) -> Array:
        return best_of_groups(self.scores, self.lists.offsets)

    def reordered_lines(self) -> list[bytes]:
        keys = (-self.scores.astype(np.float32), owners_of(self.lists.offsets))
        return self.lists.lines(np.lexsort(keys))


def best_lines(chunks: Iterable[Scored], size: int) -> Iterator[str]:
    """Yield the best hypothesis of each of ``size`` sentences, or "" if it has no list."""
    numbered = (zip(chunk.lists.ids.tolist(), chunk.lists.texts(chunk.best)) for chunk in chunks)
    return with_gaps_filled(chain.from_iterable(numbered), size, str)


def oracle_chunks(dataset: Dataset, scoring: Scoring, totals: Array) -> Iterator[Scored]:
    """Yield the dataset's chunks, with each hypothesis scored against its references.

    As a side effect, the metric's statistics of each list's first hypothesis are added to
    ``totals[0]``, and those of its best hypothesis to ``totals[1]``.
    """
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
    """Yield the dataset's chunks, with each hypothesis scored against those of its own list.

    The score is a weighted mean of the metric, with each hypothesis of the list as the reference.
    The weights are the softmax of ``sharpness`` times the decoder's `standardized` totals. If
    ``sharpness`` is None, the weights depend on the input: merged lists are weighted by their
    votes, lists without scores are weighted equally, and other lists use `USUAL_SHARPNESS`.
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
