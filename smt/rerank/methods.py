"""The learners by name, each with the settings that did best on development data."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.structured.ranking import Listwise, Mert, Perceptron, Pro, RankerEnsemble
from learners.structured.ranking.gradient import SPARSE, GradientRanker
from smt.data.dataset import thread_count
from smt.metrics.background import mira_for
from smt.metrics.metric import CorpusMetric
from smt.rerank.decision import DecisionRule
from smt.rerank.extraction import RankedChunk

#: From examples, the number of weights, the metric and a seed, to the weights after each epoch.
Epochs: TypeAlias = Callable[[Sequence[RankedChunk], int, CorpusMetric, int], Iterator[Array]]

_PERCEPTRONS = 6
_DENSE_STEP, _LARGEST_STEP = 0.15, 0.5


class Method(NamedTuple):
    run: Epochs
    epochs: int
    beta: float  # The weight of the decoder's scaled total while training.
    betas: Sequence[float]  # Tried on held-out lists, with each of the bonuses.
    bonuses: Sequence[float] = (0.0,)
    #: Only a learner whose scores are log probabilities can choose by minimum risk.
    sharpnesses: Sequence[float] = (0.0,)
    is_dense: bool = False  # Whether it can weigh dense features only.
    #: By how many standard errors it may trail the baseline on held-out lists, and still be kept.
    leeway: float = 0.0
    chooses_epoch: bool = True  # Otherwise the last is kept.

    def rules(self, minimum_risk: bool) -> list[DecisionRule]:
        sharpnesses = self.sharpnesses if minimum_risk else (0.0,)
        grid = itertools.product(sharpnesses, self.betas, self.bonuses)
        return [DecisionRule(None, beta, bonus, sharp) for sharp, beta, bonus in grid]


def _weights_of(ensemble: RankerEnsemble) -> Iterator[Array]:
    while True:
        yield ensemble.run_epoch()


def _descending(
    make: Callable[[int, int], GradientRanker], growth: float, copies: int = 1
) -> Epochs:
    """Sparse features start with small steps, which grow by a factor with each epoch.

    So the epoch that is kept also settles how far they are trusted.
    """

    def run(
        examples: Sequence[RankedChunk], size: int, _: CorpusMetric, seed: int
    ) -> Iterator[Array]:
        rankers = [make(size, seed) for _ in range(copies)]
        chunks = [it.candidates for it in examples]
        for weights in _weights_of(RankerEnsemble(rankers, chunks, seed, thread_count())):
            yield weights
            for ranker in rankers:
                ranker.steps[SPARSE] = min(ranker.steps[SPARSE] * growth, _LARGEST_STEP)

    return run


def _listwise(step: float, growth: float, copies: int = 1) -> Epochs:
    def make(size: int, _: int) -> Listwise:
        return Listwise(size, step, damping=1.0, dense_step=_DENSE_STEP)

    return _descending(make, growth, copies)


def _pro(size: int, seed: int) -> Pro:
    return Pro(size, 0.05, dense_step=_DENSE_STEP, seed=seed)


def _perceptron(
    examples: Sequence[RankedChunk], size: int, _: CorpusMetric, seed: int
) -> Iterator[Array]:
    """Several see the lists in different orders, and their weights are averaged."""
    rankers = [Perceptron(size) for _ in range(_PERCEPTRONS)]
    chunks = [it.candidates for it in examples]
    return _weights_of(RankerEnsemble(rankers, chunks, seed, thread_count()))


def _mira(
    examples: Sequence[RankedChunk], size: int, metric: CorpusMetric, seed: int
) -> Iterator[Array]:
    chunks = [it.candidates for it in examples]
    ranker, states = mira_for(metric, size, 0.05, chunks, (it.statistics for it in examples))
    return _weights_of(RankerEnsemble([ranker], chunks, seed, states=lambda: states))


def _mert(
    examples: Sequence[RankedChunk], size: int, metric: CorpusMetric, seed: int
) -> Iterator[Array]:
    """An epoch is a climb: the first from the decoder's weights, the others from random ones."""
    chunks, random = [it.candidates for it in examples], np.random.default_rng(seed)
    count = len(chunks[0].dense)
    starts = (random.uniform(-1, 1, count) * bool(turn) for turn in itertools.count())
    mert = Mert(chunks, [it.statistics for it in examples], metric.score)
    for dense, _ in mert.restarts((start, np.eye(count)) for start in starts):
        yield np.append(np.zeros(size - count), dense).astype(np.float32)


_BONUSES = (0.0, 0.2, 0.4)
METHODS = {
    "listwise": Method(
        _listwise(0.04, 1.4, copies=2),
        6,
        2.0,
        (2.0, 3.0, 1.2, 5.0),
        _BONUSES,
        sharpnesses=(0.0, 0.8),
    ),
    "mira": Method(_mira, 20, 1.0, (1.0,)),
    "perceptron": Method(_perceptron, 8, 3.0, (10.0, 14.0, 7.0, 3.0), (0.0, 0.5)),
    "mert": Method(_mert, 8, 1.0, (1.0,), is_dense=True),
    "pro": Method(_descending(_pro, 1.4), 8, 0.5, (0.5, 1.0), _BONUSES),
}
DEFAULT_LEARNER = "listwise"
#: So many held-out lists settle a choice. No more than this many to train on are few.
ENOUGH_LISTS = 2000
#: On few lists, sparse features must start smaller still.
_FOR_FEW = METHODS["listwise"]._replace(run=_listwise(0.02, 2.0), epochs=8)
#: Which system is best differs so much between documents that choosing on a few of them loses
#: more than it gains. Combining nearly always pays, so only clear evidence overrules it.
_FOR_FEW_MERGED = _FOR_FEW._replace(
    run=_listwise(0.02, 1.0, copies=4),
    epochs=3,
    betas=(3.0,),
    bonuses=(0.0,),
    sharpnesses=(0.8,),
    leeway=1.0,
    chooses_epoch=False,
)


def method_named(learner: str) -> Method:
    if learner not in METHODS:
        raise InputError(f"there is no learner '{learner}'; there are {', '.join(METHODS)}")
    return METHODS[learner]


def method_for(learner: str, list_count: int, is_merged: bool) -> Method:
    if learner != "listwise" or list_count > ENOUGH_LISTS:
        return method_named(learner)
    return _FOR_FEW_MERGED if is_merged else _FOR_FEW
