"""Learners that rank a group of candidates, given the cost of each."""

from learners.structured.ranking.candidates import Candidates, best_of_groups, score_candidates
from learners.structured.ranking.listwise import Listwise
from learners.structured.ranking.mert import Mert
from learners.structured.ranking.mira import Mira
from learners.structured.ranking.perceptron import Perceptron, perceptron_epoch
from learners.structured.ranking.pro import Pro
from learners.structured.ranking.ranker import Ranker, RankerEnsemble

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
