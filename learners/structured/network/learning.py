"""Training a network, with AdaGrad for the hashed tables and Adam for the matrices."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from learners.structured.adagrad import adagrad_rate
from learners.structured.network.adam import Adam
from learners.structured.network.backpropagation import backward, forward
from learners.structured.network.cloze import ClozeLearner
from learners.structured.network.embeddings import NO_ROW, EmbeddingLearner
from learners.structured.network.lstm import COLUMN_STEP
from learners.structured.network.model import Network, NetworkInput
from learners.structured.network.packing import PackedSequences
from learners.structured.rows import bits_for, rounded, slot_in

_BATCH_TOKENS = 500
_NEGLIGIBLE = 1e-7  # With 1e-3, the gradients that are left out add up and training diverges.
#: Masks are cut from this many random numbers, which is quicker than drawing new ones.
_NOISE = 1 << 19


class NetworkOptions(NamedTuple):
    """The sizes of a network, and how a `NetworkLearner` moves its weights.

    >>> NetworkOptions(units=32).inputs
    64
    """

    inputs: int = 64
    #: Of the LSTM, in each direction.
    units: int = 96
    hidden: int = 128
    #: The share of numbers hidden at each step, in the inputs and in what the hidden layer reads.
    dropout: float = 0.15
    #: The share of a token's features hidden at each step.
    feature_dropout: float = 0.1
    #: A feature seen this often is hidden half the time besides, as new text will often lack it.
    rare: float = 1.0
    matrix_rate: float = 0.002
    embedding_rate: float = 0.02
    feature_rate: float = 0.05
    #: Each step shrinks the matrices by this many times its rate.
    decay: float = 0.0
    #: The weight of a second task: to tell a token's attributes without reading it.
    cloze: float = 0.0
    #: A model keeps the vectors of this many features, which bounds its file.
    most_features: int = 90_000


class NetworkLearner:
    """Trains a `Network` to score ``attributes``, in ``epochs`` over so many ``tokens``.

    It counts features in the first epoch, and its rates fall to 0 over the second half of all.
    ``options`` sizes the network, and ``seed`` sets the first weights, the order and the dropout.

    >>> offsets, labels = np.array([0, 1]), np.array([0, 1], np.int32)
    >>> features, words = np.ones((2, 1), np.uint32), np.array([0])
    >>> given = NetworkInput(offsets, words, features, 2 * offsets, labels, features, np.c_[labels])
    >>> learner = NetworkLearner(attributes=2, tokens=1, epochs=20)
    >>> for _ in range(20):
    ...     learner.learn(given, np.array([False, True]))
    >>> int(learner.model().probabilities(given).argmax())
    1
    """

    def __init__(
        self,
        attributes: int,
        tokens: int,
        epochs: int,
        options: NetworkOptions = NetworkOptions(),  # noqa: B008 (immutable)
        seed: int = 0,
    ) -> None:
        if options.units % COLUMN_STEP or min(options[:3]) < 1:
            raise InputError(
                f"a network needs sizes above 0, and units in multiples of {COLUMN_STEP}"
            )
        self.options, self._random = options, np.random.default_rng(seed)
        self.restart(tokens, epochs)
        self._features = EmbeddingLearner(bits_for(tokens, 22), options.inputs)
        weights = np.zeros(1 << bits_for(tokens, 20), np.float32)
        network = Network.initial((*options[:3], attributes), self._random)
        self._network = network._replace(feature_weights=weights)
        self._feature_squares = np.ones_like(weights)
        self._adam = Adam(network.matrices, options.decay)
        self._cloze = ClozeLearner(options.units, attributes, options.cloze)
        self._noise = self._random.random(_NOISE, np.float32)
        self._masks = (self._noise >= options.dropout) / np.float32(1 - options.dropout)

    def restart(self, tokens: int, epochs: int) -> None:
        """Go on to ``epochs`` over other ``tokens``: count their features, at full rates again."""
        self._tokens, self._total, self._seen = tokens, max(1, tokens * epochs), 0

    def learn(self, given: NetworkInput, correct: Array) -> None:
        """One pass. A token may have several correct candidates; with none it teaches nothing."""
        if self._seen < self._tokens:
            self._features.count(given.word_features[given.words])
        self._network = self._network._replace(embeddings=self._features.embeddings)
        rows, counts = self._network.embeddings.rows_of(given.word_features), self._features.counts
        chances = counts / (counts + self.options.rare) * (1 - self.options.feature_dropout)
        if self.options.cloze:
            self._cloze.set_answers(given, correct)
        batches, probabilities = given.batches(_BATCH_TOKENS), np.zeros(len(correct))
        for batch in map(batches.__getitem__, self._random.permutation(len(batches))):
            own = rows.take(given.words[batch.tokens], axis=0)
            own[self._cut(self._noise, own.shape) >= chances[own]] = NO_ROW
            self._step(given, batch, own, correct, probabilities)

    def model(self) -> Network:
        """The network so far. Learning can go on."""
        # In training, each sum lacked a share of its features.
        scale = 1 - self.options.feature_dropout
        embeddings = self._features.commonest(self.options.most_features, scale)
        weights = rounded(self._network.feature_weights).astype(np.float32)
        return Network(embeddings, weights, *map(np.copy, self._network[2:]))

    def _step(
        self,
        given: NetworkInput,
        batch: PackedSequences,
        rows: Array,
        correct: Array,
        probabilities: Array,
    ) -> None:
        network, options = self._network, self.options
        pace = min(1.0, max(0.0, 2 * (1 - self._seen / self._total)))
        self._seen += len(batch.tokens)
        inputs, dropout = network.embeddings.summed(rows), functools.partial(self._cut, self._masks)
        kept = dropout(inputs.shape)
        activations = forward(network, given, batch, inputs * kept, probabilities, dropout)

        tokens = batch.tokens[activations.rows]
        by_score = np.zeros((len(tokens), network.to_attributes.shape[1]), np.float32)
        table = network.feature_weights, self._feature_squares, pace * options.feature_rate
        _learn_candidates(given, tokens, correct, probabilities, by_score, *table)
        rate = pace * options.matrix_rate
        if options.cloze:
            mask = dropout((len(inputs), 2 * options.units))
            by_states = self._cloze.learn(batch, activations.traces, mask, rate)
        else:
            by_states = np.zeros((2, len(inputs), options.units), np.float32)
        gradients, by_input = backward(network, batch, activations, by_score, by_states)
        self._features.learn(rows, by_input * kept, pace * options.embedding_rate)
        self._adam.step(gradients, rate)

    def _cut(self, noise: Array, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape)
        if 2 * size > len(noise):
            noise = np.resize(noise, 2 * size)
        start = self._random.integers(len(noise) - size)
        return noise[start : start + size].reshape(shape)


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
                for attribute in given.attributes[given.labels[candidate]]:
                    if attribute < by_score.shape[1]:
                        by_score[row, attribute] += gradient
                for column in range(given.candidate_features.shape[1]):
                    slot = slot_in(weights, given.candidate_features[candidate, column])
                    weights[slot] -= gradient * adagrad_rate(squares, slot, gradient**2, rate)
