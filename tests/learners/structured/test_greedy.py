"""The greedy learner against a naive one, on a system that labels items from left to right."""

from typing import NamedTuple

import numpy as np
import pytest

from features.kernels import jit
from learners.structured.greedy import GreedyLearner, GreedySearch, TransitionSystem

BITS, LENGTH, MARGIN = 10, 5, 2.0


class Labelling(NamedTuple):
    items: np.ndarray
    labels: np.ndarray  # Each item's lies one place on, after that of the item before.
    span: np.ndarray


@jit
def start(state, example):
    state.span[0], state.span[1] = example * LENGTH, (example + 1) * LENGTH
    state.labels[example * LENGTH] = 0


@jit
def legal(state):
    return 0b111 if state.span[0] < state.span[1] else 0


@jit
def features(state, hashes):
    hashes[0], hashes[1] = 1 + state.items[state.span[0]], 100 + state.labels[state.span[0]]


@jit
def take(state, action):
    state.span[0] += 1
    state.labels[state.span[0]] = action


@jit
def cheapest(gold, state, actions):
    return 1 << gold[state.span[0]]


@jit
def observe(gold, state, action):
    pass


SEARCH = GreedySearch(TransitionSystem(start, legal, features, take, cheapest, observe))


def labelling(items):
    return Labelling(items, np.zeros(len(items) + 1, np.int64), np.zeros(2, np.int64))


def naive_weights(items, gold, epochs):
    random, weights, history = np.random.default_rng(0), np.zeros(2**BITS + 4), []
    for epoch in range(epochs):
        for example in random.permutation(len(items) // LENGTH):
            previous = 0
            for at in range(example * LENGTH, (example + 1) * LENGTH):
                hashes = 1 + int(items[at]), 100 + int(previous)
                slots = np.array(
                    [hashed * 0x9E3779B97F4A7C15 % 2**64 >> 64 - BITS for hashed in hashes]
                )
                scores = [weights[slots + action].sum() for action in range(3)]
                bad = max(sorted({0, 1, 2} - {gold[at]}), key=scores.__getitem__)
                if scores[gold[at]] < scores[bad] + MARGIN:
                    np.add.at(weights, slots + gold[at], 1)
                    np.add.at(weights, slots + bad, -1)
                previous = np.argmax(scores) if epoch else gold[at]
            history.append(weights.copy())
    return np.mean(history, axis=0)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_it_averages_as_a_naive_learner_does_and_decodes(noise):
    random = np.random.default_rng(1)
    items = random.integers(0, 9, 20 * LENGTH)
    gold = (items + (random.random(len(items)) < noise)) % 3
    learner = GreedyLearner(SEARCH, BITS, MARGIN)
    for _ in range(4):
        learner.learn(labelling(items), gold, 20, 2)
    weights = learner.weights.averaged()
    assert weights == pytest.approx(naive_weights(items, gold, 4), abs=1e-4)
    SEARCH.decode(weights, state := labelling(items[:LENGTH]), 1, 2)
    assert noise or state.labels[1:].tolist() == gold[:LENGTH].tolist()
