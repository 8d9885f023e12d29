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


class DecisionRule(NamedTuple):
    """A hypothesis scores ``beta * the decoder's total + bonus * length + weights . features``."""

    weights: Array | None  # None keeps the decoder's order.
    beta: float = 1.0
    #: Sentence BLEU favours shorter output than corpus BLEU does; this makes up for it.
    bonus: float = 0.0
    #: Above 0, the choice is by expected BLEU under the softmax of the scores times this.
    sharpness: float = 0.0

    def scores(self, example: Example) -> Array:
        candidates = example.candidates
        if self.weights is None:
            return np.zeros(len(candidates.priors), np.float32)
        priors = candidates.priors * np.float32(self.beta)
        if self.bonus:
            priors += np.float32(self.bonus) * example.extra_words()
        scores = score_candidates(self.weights, candidates._replace(priors=priors))
        if not self.sharpness:
            return scores
        beliefs = scores[None] * self.sharpness
        return expected_bleu(example.hypotheses, candidates.group_offsets, beliefs)[0]


class Development(NamedTuple):
    examples: Sequence[Example]
    gaps: Array  # The summed statistics of sentences that have no list.

    def bleu_of(self, scores: Iterable[Array]) -> float:
        """Of each list's best hypothesis."""
        chosen = [
            example.statistics[best_of_groups(each, example.candidates.group_offsets)]
            for example, each in zip(self.examples, scores)
        ]
        return float(bleu(np.concatenate(chosen).sum(axis=0) + self.gaps))

    def judge(self, rule: DecisionRule) -> float:
        return self.bleu_of(map(rule.scores, self.examples))

    def best_rule(
        self, weights: Array, betas: Sequence[float], bonuses: Sequence[float]
    ) -> tuple[float, DecisionRule]:
        """The highest BLEU and its rule, the earlier on a tie. Bonuses are shares of beta."""
        terms = [
            (DecisionRule(weights, 0.0).scores(each), each.candidates.priors, each.extra_words())
            for each in self.examples
        ]
        rules = [DecisionRule(weights, beta, beta * bonus) for beta in betas for bonus in bonuses]
        results = [
            self.bleu_of(own + beta * priors + bonus * words for own, priors, words in terms)
            for _, beta, bonus, _ in rules
        ]
        return max(results), rules[int(np.argmax(results))]
