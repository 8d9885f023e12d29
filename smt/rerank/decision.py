"""How a trained model chooses, and the few numbers of it that development data settles."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from learners.structured.ranking import best_of_groups, score_candidates
from smt.metrics.bleu import bleu
from smt.metrics.consensus import expected_bleu
from smt.rerank.extraction import Example


class Decision(NamedTuple):
    """A hypothesis scores ``beta * the decoder's total + weights . features``."""

    weights: Array | None  # None keeps the decoder's order.
    beta: float = 1.0
    #: Above 0, the choice is by expected BLEU under the softmax of the scores times this.
    sharpness: float = 0.0

    def scores(self, example: Example) -> Array:
        candidates = example.candidates
        if self.weights is None:
            return np.zeros(len(candidates.priors), np.float32)
        priors = candidates.priors * np.float32(self.beta)
        scores = score_candidates(self.weights, candidates._replace(priors=priors))
        if not self.sharpness:
            return scores
        return expected_bleu(
            example.hypotheses, candidates.group_offsets, scores[None] * self.sharpness
        )[0]


def chosen_statistics(examples: Sequence[Example], scores: Iterable[Array]) -> Array:
    """The BLEU statistics of each list's best hypothesis."""
    return np.concatenate(
        [
            example.statistics[best_of_groups(each, example.candidates.group_offsets)]
            for example, each in zip(examples, scores)
        ]
    )


class Development(NamedTuple):
    examples: Sequence[Example]
    gaps: Array  # The summed statistics of sentences that have no list.

    def bleu_of(self, scores: Iterable[Array]) -> float:
        return float(bleu(chosen_statistics(self.examples, scores).sum(axis=0) + self.gaps))

    def judge(self, decision: Decision) -> float:
        return self.bleu_of(map(decision.scores, self.examples))

    def best_beta(self, weights: Array, betas: Sequence[float]) -> tuple[float, Decision]:
        """The highest BLEU and its decision; the earlier beta wins a tie."""
        learned = [Decision(weights, 0.0).scores(example) for example in self.examples]
        priors = [example.candidates.priors for example in self.examples]
        results = [
            self.bleu_of(own + np.float32(beta) * prior for own, prior in zip(learned, priors))
            for beta in betas
        ]
        return max(results), Decision(weights, betas[int(np.argmax(results))])
