"""Backpropagation, with AdaGrad for the hashed tables and Adam for the matrices."""

from __future__ import annotations

import math

import numpy as np

from features.kernels import Array, kernel
from learners.structured.adagrad import adagrad_rate
from learners.structured.network import lstm
from learners.structured.network.lstm import PackedSequences
from learners.structured.network.model import Activations, Network, NetworkInput

_BATCH_TOKENS = 500
_MATRIX_RATE, _EMBEDDING_RATE, _FEATURE_RATE = 0.002, 0.04, 0.1
_DROPOUT = 0.1  # Of a token's features, and then of the numbers in their sum.
_NEGLIGIBLE = 1e-7  # With 1e-3, the gradients that are left out add up and training diverges.
_MEAN_PACE, _SQUARE_PACE, _EPSILON = np.float32(0.1), np.float32(0.01), np.float32(1e-8)


class NetworkLearner:
    """Trains a `Network` with ``rows`` embeddings, a power of two, to score ``attributes``.

    ``tokens`` is how many it will see in all: its rates fall to 0 over the second half. ``seed``
    sets the first weights, the order of batches and the dropout.

    >>> offsets, labels = np.array([0, 1]), np.array([0, 1], np.int32)
    >>> features = np.zeros((2, 1), np.uint32)
    >>> given = NetworkInput(offsets, features[:1], 2 * offsets, labels, features, np.c_[labels])
    >>> learner = NetworkLearner(rows=4, attributes=2, tokens=20, seed=0)
    >>> for _ in range(20):
    ...     learner.learn(given, np.array([False, True]))
    >>> int(learner.network.probabilities(given).argmax())
    1
    """

    def __init__(self, rows: int, attributes: int, tokens: int, seed: int) -> None:
        self._random, self._total, self._seen = np.random.default_rng(seed), tokens, 0
        self.network = Network.initial(rows, attributes, self._random)
        _, feature_weights, *self._matrices = self.network
        self._embedding_squares = np.full(rows, 0.05, np.float32)
        self._feature_squares = np.ones_like(feature_weights)
        self._moments = [np.zeros((2, it.size), np.float32) for it in self._matrices]

    def learn(self, given: NetworkInput, correct: Array) -> None:
        """One pass. A token may have several correct candidates; with none it teaches nothing."""
        batches, probabilities = given.batches(_BATCH_TOKENS), np.zeros(len(correct))
        for at in self._random.permutation(len(batches)):
            self._step(given, batches[at], correct, probabilities)

    def _step(
        self, given: NetworkInput, batch: PackedSequences, correct: Array, probabilities: Array
    ) -> None:
        network, pace = self.network, min(1.0, 2 * (1 - self._seen / self._total))
        self._seen += len(batch.tokens)
        features = given.token_features[batch.tokens]
        values = self._dropout(features.shape)
        inputs = network.embed(features, values)
        kept = self._dropout(inputs.shape)
        activations = network.forward(given, batch, inputs * kept, probabilities)

        tokens = batch.tokens[activations.rows]
        by_score = np.zeros((len(tokens), network.to_attributes.shape[1] + 1), np.float32)
        table = network.feature_weights, self._feature_squares, pace * _FEATURE_RATE
        _learn_candidates(given, tokens, correct, probabilities, by_score, *table)
        gradients, by_input = backward(network, batch, activations, by_score[:, :-1])
        by_input *= kept
        table = network.embeddings, self._embedding_squares, pace * _EMBEDDING_RATE
        _learn_embeddings(features, values, by_input, np.square(by_input).mean(axis=1), *table)
        for matrix, gradient, moments in zip(self._matrices, gradients, self._moments):
            _adam(matrix.ravel(), gradient.ravel(), moments, np.float32(pace * _MATRIX_RATE))

    def _dropout(self, shape: tuple[int, ...]) -> Array:
        return (self._random.random(shape, np.float32) > _DROPOUT) / np.float32(1 - _DROPOUT)


def backward(
    network: Network, batch: PackedSequences, activations: Activations, by_score: Array
) -> tuple[list[Array], Array]:
    """From the gradient by attributes' scores, those by the network's matrices and its inputs."""
    trace, rows, seen, hidden = activations
    by_hidden = by_score @ network.to_attributes.T * (hidden > 0)
    by_seen = np.zeros((len(batch.tokens), seen.shape[1]), seen.dtype)
    by_seen[rows] = by_hidden @ network.to_hidden.T
    by_states, by_own_input = np.hsplit(by_seen, [-network.embeddings.shape[1]])
    by_lstm, by_input = lstm.backward(network.lstm, batch, trace, by_states)
    gradients = [*by_lstm, seen.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_score]
    return gradients, by_input + by_own_input


@kernel
def _learn_candidates(
    given: NetworkInput,
    tokens: Array,
    correct: Array,
    probabilities: Array,
    by_score: Array,
    weights: Array,
    squares: Array,
    rate: float,
) -> None:
    """The loss is minus the log of the correct candidates' total probability."""
    for row in range(len(tokens)):
        first = given.candidate_offsets[tokens[row]]
        last = given.candidate_offsets[tokens[row] + 1]
        total = 0.0
        for candidate in range(first, last):
            total += probabilities[candidate] * correct[candidate]
        for candidate in range(first, last if total else first):
            gradient = probabilities[candidate] * (total - correct[candidate]) / total
            if abs(gradient) > _NEGLIGIBLE:
                for column in range(given.attributes.shape[1]):
                    by_score[row, given.attributes[given.labels[candidate], column]] += gradient
                for column in range(given.candidate_features.shape[1]):
                    slot = given.candidate_features[candidate, column]
                    weights[slot] -= gradient * adagrad_rate(squares, slot, gradient**2, rate)


@kernel
def _learn_embeddings(
    features: Array,
    values: Array,
    by_input: Array,
    mean_squares: Array,
    embeddings: Array,
    squares: Array,
    rate: float,
) -> None:
    """An embedding's numbers share one sum of squares."""
    for row in range(len(features)):
        for column in range(features.shape[1]):
            if values[row, column]:
                slot = features[row, column]
                step = np.float32(adagrad_rate(squares, slot, mean_squares[row], rate))
                for at in range(embeddings.shape[1]):
                    embeddings[slot, at] -= step * by_input[row, at]


@kernel
def _adam(weights: Array, gradients: Array, moments: Array, rate: np.float32) -> None:
    means, squares = moments[0], moments[1]
    for at in range(len(weights)):
        means[at] += _MEAN_PACE * (gradients[at] - means[at])
        squares[at] += _SQUARE_PACE * (gradients[at] * gradients[at] - squares[at])
        weights[at] -= rate * means[at] / math.sqrt(squares[at] + _EPSILON)
