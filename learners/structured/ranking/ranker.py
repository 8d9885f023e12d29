"""What the rankers share: their interface, and epochs over chunks of groups."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from features.kernels import Array
from features.threads import map_ahead
from learners.structured.averaging import AveragedWeights
from learners.structured.ranking.candidates import Candidates, checked_order


class Ranker:
    """An update rule with ``size`` weights: a power of two, and one for each dense feature.

    >>> Ranker(2).weights.averaged().tolist()
    [0.0, 0.0]
    """

    def __init__(self, size: int) -> None:
        self.weights = AveragedWeights.zeros(size)

    def learn(self, candidates: Candidates, order: Any = None, state: Any = None) -> None:
        """Learn from the groups in ``order``, by default all. ``state`` is for MIRA's metric."""
        self._bind(candidates, checked_order(self.weights.current, candidates, order), state)()

    def _bind(self, candidates: Candidates, order: Array, state: Any) -> Callable[[], object]:
        """A call that learns from the groups that ``order`` then holds."""
        raise NotImplementedError


def _shuffled_epochs(
    ranker: Ranker, chunks: Iterable[tuple[Candidates, Any]], random: np.random.Generator
) -> Iterator[Array]:
    """The averaged weights after each epoch, which shuffles the chunks and the groups in each."""
    # On a few dense features, passing the arguments anew would be a large share of each epoch.
    calls = []
    for candidates, state in chunks:
        order = checked_order(ranker.weights.current, candidates)
        calls.append((order, ranker._bind(candidates, order, state)))
    while True:
        for chunk in random.permutation(len(calls)):
            order, learn = calls[chunk]
            order.sort()
            random.shuffle(order)
            learn()
        yield ranker.weights.averaged()


class RankerEnsemble:
    """``rankers`` that see the same ``chunks`` in different orders, which ``seed`` settles.

    ``states`` is called for each ranker, and gives the state of its metric for each chunk.
    The result does not depend on ``threads``.

    >>> from learners.structured.ranking import Perceptron
    >>> ensemble = RankerEnsemble([Perceptron(2)], [Candidates.plain([[0], [1]], [1, 0], [0, 2])])
    >>> ensemble.run_epoch().tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        rankers: Sequence[Ranker],
        chunks: Sequence[Candidates],
        seed: int = 0,
        threads: int = 1,
        states: Callable[[], Iterable[Any]] = lambda: repeat(None),
    ) -> None:
        randoms = np.random.default_rng(seed).spawn(len(rankers))
        self._members = [
            _shuffled_epochs(ranker, zip(chunks, states()), random)
            for ranker, random in zip(rankers, randoms)
        ]
        self._threads = min(threads, len(rankers)) if len(rankers) > 1 else 0
        self._size = len(rankers[0].weights.current)

    def run_epoch(self) -> Array:
        """Returns the mean of the rankers' averaged weights, as a new array."""
        weights = np.zeros(self._size, np.float32)
        for own in map_ahead(next, self._members, self._threads):
            weights += own
        weights /= len(self._members)
        return weights
