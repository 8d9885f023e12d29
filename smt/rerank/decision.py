"""How a trained model chooses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.structured.ranking import score_candidates
from smt.metrics.consensus import expected_scores
from smt.metrics.metric import CorpusMetric
from smt.rerank.extraction import RankedChunk


class DecisionRule(NamedTuple):
    """A hypothesis scores ``beta * the decoder's total + bonus * length + weights . features``."""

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
    """Each rule's scores with the same ``weights``, for little more than the cost of one."""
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
        for at, own in zip(risky, expected):
            scores[at] = own
    return scores
