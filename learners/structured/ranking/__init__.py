"""This package has learners that rank a group of candidates, given the cost of each."""

from learners.structured.ranking.gradient import Listwise, Pro
from learners.structured.ranking.mert import Mert
from learners.structured.ranking.perceptron import Mira, Perceptron, perceptron_epoch
from learners.structured.ranking.ranker import (
    Candidates,
    Ranker,
    RankerEnsemble,
    best_of_groups,
    score_candidates,
)

__all__ = [
    "Candidates",
    "Listwise",
    "Mert",
    "Mira",
    "Perceptron",
    "Pro",
    "Ranker",
    "RankerEnsemble",
    "best_of_groups",
    "perceptron_epoch",
    "score_candidates",
]
