"""This module searches a transition system greedily, and trains the search's weights.

Training uses the averaged perceptron with a dynamic oracle.

A feature's hash names a row of weights, with a column for each action. A set of actions is an
integer with a bit for each action.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, prefetch
from learners.structured.weights import (
    AveragedWeights,
    add_to_weight,
    finish_step,
    slot_of,
    sum_rows,
    table_size,
)

#: The most actions that a system may have.
ROW_WIDTH = 4
_ROW = Lanes(np.float32, ROW_WIDTH)


class TransitionSystem(NamedTuple):
    """A `TransitionSystem` holds the ``@jit`` functions that define a search, such as a parser's.

    They work on two tuples whose contents are up to the system: the *state* of the search, and the
    *oracle*, which knows the right answers in training.
    """

    start: Callable[..., None]  # (state, number of an example)
    legal: Callable[..., int]  # (state) -> actions; none once the example is done
    features: Callable[..., None]  # (state, array to fill with hashes)
    take: Callable[..., None]  # (state, action)
    cheapest: Callable[..., int]  # (oracle, state, actions) -> the least costly of the actions
    observe: Callable[..., None]  # (oracle, state, action), just before the action is taken


@jit
def _best(scores: Array, actions: int) -> int:
    best = -1
    for action in range(ROW_WIDTH):
        if actions >> action & 1 and (best < 0 or scores[action] > scores[best]):
            best = action
    return best


@jit
def _score(weights: Array, slots: Array, scores: Array) -> None:
    """Fill in each action's score. The feature hashes in ``slots`` become indices of weights."""
    for at in range(len(slots)):
        slots[at] = slot_of(weights, ROW_WIDTH, slots[at])
        prefetch(weights, slots[at])
    sum_rows(weights, ROW_WIDTH, slots, scores[:0], scores, _ROW)


class GreedySearch:
    """A `GreedySearch` runs a `TransitionSystem`, always taking the best-scoring legal action.

    The system's functions are compiled into the search's kernels, so calling them has no overhead.
    """

    def __init__(self, system: TransitionSystem) -> None:
        start, legal, features, take, cheapest, observe = system

        @kernel
        def decode(weights: Array, state: object, count: int, slots: Array, scores: Array) -> None:
            for example in range(count):
                start(state, example)
                while legal(state):
                    actions = legal(state)
                    if actions & (actions - 1):  # There is a choice.
                        features(state, slots)
                        _score(weights, slots, scores)
                    take(state, _best(scores, actions))

        @kernel
        def learn(
            weights: AveragedWeights,
            state: object,
            oracle: object,
            order: Array,
            margin: float,
            slots: Array,
            scores: Array,
        ) -> None:
            explores = weights.steps[0] > 0
            for example in order:
                start(state, example)
                while legal(state):
                    actions = legal(state)
                    action = _best(scores, actions)
                    if actions & (actions - 1):
                        features(state, slots)
                        _score(weights.current, slots, scores)
                        right = cheapest(oracle, state, actions)
                        good, bad = _best(scores, right), _best(scores, actions & ~right)
                        if bad >= 0 and scores[good] < scores[bad] + margin:
                            for slot in slots:
                                add_to_weight(weights, slot + good, 1.0)
                                add_to_weight(weights, slot + bad, -1.0)
                        action = _best(scores, actions) if explores else good
                    observe(oracle, state, action)
                    take(state, action)
                finish_step(weights)

        self._decode, self.learning_kernel = decode, learn

    def decode(self, weights: Array, state: object, examples: int, features: int) -> None:
        """Search each example greedily, and leave the results in ``state``.

        ``examples`` is the number of examples, and ``features`` the number of features at each
        step.
        """
        self._decode(weights, state, examples, *_scratch(features))


class GreedyLearner:
    """A `GreedyLearner` trains ``2 ** bits`` weights for a `GreedySearch`, as a perceptron.

    It updates whenever the oracle's best action fails to outscore the worse actions by ``margin``.
    After its first pass it takes its best-scoring action even if that is wrong, and so learns to
    recover from mistakes (Goldberg and Nivre, 2013).
    """

    def __init__(self, search: GreedySearch, bits: int, margin: float, seed: int = 0) -> None:
        self._learn, self.margin = search.learning_kernel, float(margin)
        self.weights = AveragedWeights.zeros(table_size(bits, ROW_WIDTH))
        self._random = np.random.default_rng(seed)

    def learn(self, state: object, oracle: object, examples: int, features: int) -> None:
        """Learn from one shuffled pass over the examples.

        ``examples`` is the number of examples, and ``features`` the number of features at each
        step.
        """
        order = self._random.permutation(examples)
        self._learn(self.weights, state, oracle, order, self.margin, *_scratch(features))


def _scratch(features: int) -> tuple[Array, Array]:
    return np.zeros(features, np.int64), np.zeros(ROW_WIDTH, np.float32)
