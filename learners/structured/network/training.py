"""This module trains a network, with AdaGrad for the hashed tables and Muon for the matrices.

It has the forward pass with dropout, and the backward pass.

An optional second task, the cloze, predicts a token's attributes from its neighbours' states alone.
Most tokens have one likely candidate, so in the main task they teach nothing about their context.
In the cloze, every token does.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from features.spans import owners_at
from features.threads import available_cores, run_together
from learners.structured.network import lstm
from learners.structured.network.lstm import COLUMN_STEP, Lstm, PackedSequences, Trace
from learners.structured.network.model import NO_ROW, EmbeddingLearner, Network, NetworkInput
from learners.structured.weights import adagrad_rate, bits_for, rounded, slot_in

_MOMENTUM = np.float32(0.9)
#: A matrix's entries move by about this share of the rate, whatever its shape.
_ENTRY_STEP = 0.4
#: Each Newton-Schulz step applies this odd polynomial to the singular values, to bring them near 1.
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 3


def orthogonalized(matrix: Array) -> Array:
    """Return a matrix with the same singular vectors, whose larger singular values are about 1.

    >>> orthogonalized(np.diag([30.0, 3.0])).round().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    if len(matrix) > matrix.shape[1]:  # The Gram matrix of the shorter side is cheaper.
        return orthogonalized(matrix.T).T
    matrix = matrix / (np.linalg.norm(matrix) + 1e-9)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon:
    """`Muon` (Jordan and others, 2024) moves ``arrays`` in place, along their gradients' momentum.

    A step is orthogonalized, so that a few strong directions cannot drown the others. That takes
    fewer passes than Adam does. A bias counts as a matrix of one row, and is spared the ``decay``.
    """

    def __init__(self, arrays: Iterable[Array], decay: float) -> None:
        self._matrices, self._decay = [np.atleast_2d(array) for array in arrays], decay
        self._momenta = [np.zeros_like(matrix) for matrix in self._matrices]

    def step(self, gradients: Iterable[Array], rate: float) -> None:
        for matrix, momentum, gradient in zip(
            self._matrices, self._momenta, gradients, strict=True
        ):
            momentum += gradient
            momentum *= _MOMENTUM
            if len(matrix) > 1:
                matrix *= 1 - rate * self._decay
            size = rate * _ENTRY_STEP * math.sqrt(max(matrix.shape))
            matrix -= size * orthogonalized(momentum + gradient)


_RARELY = -3.0  # The initial log odds of an attribute.


class ClozeLearner:
    """A `ClozeLearner` predicts a token's attributes, such as its case, without seeing the token.

    This side task helps to train the LSTMs, as it reads only their states at the neighbouring
    tokens. ``weight`` scales its loss.
    """

    def __init__(self, units: int, attributes: int, weight: float) -> None:
        self.weights = np.zeros((2 * units, attributes), np.float32)
        self.bias = np.full(attributes, _RARELY, np.float32)
        self._optimizer, self._weight = Muon([self.weights, self.bias], 0), np.float32(weight)

    def set_answers(self, given: NetworkInput, correct: Array) -> None:
        candidates, width = np.flatnonzero(correct), len(self.bias)
        self._labels = np.full(len(given.words), -1)
        self._labels[owners_at(given.candidate_offsets, candidates)] = given.labels[candidates]
        has = np.zeros((len(given.attributes), width + 1), np.float32)
        np.put_along_axis(has, given.attributes.clip(max=width), 1, axis=1)
        self._has_attribute = np.ascontiguousarray(has[:, :width])

    def learn(self, batch: PackedSequences, traces: list[Trace], kept: Array, rate: float) -> Array:
        """Update this task's weights on a batch, and return the gradient of both LSTMs' states.

        ``traces`` holds those states, and ``kept`` is their dropout mask.
        """
        labels = self._labels[batch.tokens]
        sources = [batch.previous[order] for order in batch.orders]
        seen = np.hstack([trace.states.take(rows, 0) for trace, rows in zip(traces, sources)])
        seen *= kept
        by_score = np.tanh((seen @ self.weights + self.bias) / 2) / 2 + 0.5  # A quick sigmoid.
        by_score -= self._has_attribute.take(labels, 0)
        by_score *= self._weight * (labels >= 0)[:, None]
        by_states = np.zeros((2, *traces[0].states.shape), np.float32)
        for way, by_seen in enumerate(np.hsplit(by_score @ self.weights.T * kept, 2)):
            by_states[way, sources[way]] = by_seen
        self._optimizer.step([seen.T @ by_score, by_score.sum(axis=0)], rate)
        return by_states


#: A function that makes a dropout mask of the given shape.
Dropout: TypeAlias = Callable[[tuple[int, ...]], Array]
Result = TypeVar("Result")


class Activations(NamedTuple):
    """`Activations` holds what the backward pass needs from the forward pass."""

    inputs: Array
    traces: list[Trace]  # By direction.
    rows: Array  # The batch's rows with several candidates. The fields below cover only these.
    kept: Array  # The mask of dropout on `seen`.
    seen: Array  # What the hidden layer reads.
    hidden: Array


def _both_ways(function: Callable[..., Result], *by_way: Iterable[object]) -> list[Result]:
    """Call ``function`` for the rightward and the leftward LSTM, each on its own thread.

    Given the pairs ``(a, b), (c, d)``, the calls are ``function(a, c)`` and ``function(b, d)``.
    """
    calls = [functools.partial(function, *arguments) for arguments in zip(*by_way)]
    return run_together([*calls], available_cores())


def forward(
    network: Network,
    given: NetworkInput,
    batch: PackedSequences,
    inputs: Array,
    probabilities: Array,
    dropout: Dropout,
) -> Activations:
    """Fill in the probabilities of the batch's candidates, and return the activations."""

    def read(weights: Lstm, order: Array) -> Trace:
        return lstm.forward(weights, batch, weights.projected(inputs), order, learns=True)

    traces, rows = _both_ways(read, network.lstms, batch.orders), given.ambiguous(batch)
    states = [trace.states.take(order[rows], 0) for trace, order in zip(traces, batch.orders)]
    seen = np.hstack([*states, inputs[rows]])
    seen *= (kept := dropout(seen.shape))
    hidden = seen @ network.to_hidden
    network.rate(given, batch.tokens[rows], hidden, probabilities)
    return Activations(inputs, traces, rows, kept, seen, hidden)


def backward(
    network: Network,
    batch: PackedSequences,
    activations: Activations,
    by_score: Array,
    by_states: Array,
) -> tuple[list[Array], Array]:
    """Backpropagate ``by_score``, and return the gradients of `Network.matrices` and the inputs.

    ``by_score`` is the gradient of the output scores. ``by_states``, which is overwritten, is an
    extra gradient of the LSTM states: the result of `ClozeLearner.learn`, or zeros.
    """
    inputs, traces, rows, kept, seen, hidden = activations
    by_hidden, units = by_score @ network.to_attributes.T * (hidden > 0), by_states.shape[2]
    *by_seen, by_own_input = np.hsplit(by_hidden @ network.to_hidden.T * kept, [units, 2 * units])

    def retrace(
        weights: Lstm, order: Array, trace: Trace, by_state: Array, added: Array
    ) -> tuple[Lstm, Array]:
        by_state[order[rows]] += added
        return lstm.backward(weights, batch, inputs.take(order, 0), trace, by_state)

    by_way = network.lstms, batch.orders, traces, by_states, by_seen
    (rightward, by_input), (leftward, by_mirrored) = _both_ways(retrace, *by_way)
    by_input += by_mirrored.take(batch.mirrors, 0)
    by_input[rows] += by_own_input
    by_output = [seen.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_score]
    return [*rightward, *leftward, *by_output], by_input


#: Within these limits on its tokens, a batch is made small enough for this many steps in all.
_FEWEST_IN_BATCH, _MOST_IN_BATCH, _STEPS_WANTED = 100, 1000, 600
_NEGLIGIBLE = 1e-7  # With 1e-3, the gradients that are left out add up and training diverges.
#: Masks are cut from this many random numbers, which is quicker than drawing new ones.
_NOISE = 1 << 19


class NetworkOptions(NamedTuple):
    """`NetworkOptions` holds a network's sizes, and the settings that a `NetworkLearner` uses.

    >>> NetworkOptions(units=32).inputs
    64
    """

    inputs: int = 64
    #: The size of the LSTM's state, in each direction.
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
    """A `NetworkLearner` trains a `Network`.

    ``attributes`` is the number of label parts to score, such as cases and genders. ``tokens`` is
    the data's size and ``epochs`` the planned number of passes, so that the learning rates can fall
    to 0 over the second half of training. ``options`` sizes the network, and ``seed`` sets the
    initial weights, the order and the dropout.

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
        self._optimizer = Muon(network.matrices, options.decay)
        self._cloze = ClozeLearner(options.units, attributes, options.cloze)
        self._noise = self._random.random(_NOISE, np.float32)
        self._masks = (self._noise >= options.dropout) / np.float32(1 - options.dropout)

    def restart(self, tokens: int, epochs: int) -> None:
        """Begin a new schedule of ``epochs`` passes over ``tokens`` tokens, keeping the weights.

        The learning rates return to their full values, and the next pass counts features again.
        """
        self._tokens, self._total, self._seen = tokens, max(1, tokens * epochs), 0

    def learn(self, given: NetworkInput, correct: Array) -> None:
        """Learn from one pass over ``given``. ``correct`` has a boolean for each candidate.

        A token may have several correct candidates. A token with none adds no loss.
        """
        if self._seen < self._tokens:
            self._features.count(given.word_features[given.words])
        self._network = self._network._replace(embeddings=self._features.embeddings)
        rows, counts = self._network.embeddings.rows_of(given.word_features), self._features.counts
        chances = counts / (counts + self.options.rare) * (1 - self.options.feature_dropout)
        if self.options.cloze:
            self._cloze.set_answers(given, correct)
        size = min(max(self._total // _STEPS_WANTED, _FEWEST_IN_BATCH), _MOST_IN_BATCH)
        batches, probabilities = given.batches(size), np.zeros(len(correct))
        for batch in map(batches.__getitem__, self._random.permutation(len(batches))):
            token_rows = rows.take(given.words[batch.tokens], axis=0)
            token_rows[self._cut(self._noise, token_rows.shape) >= chances[token_rows]] = NO_ROW
            self._step(given, batch, token_rows, correct, probabilities)

    def model(self) -> Network:
        """Return a copy of the network so far. Learning can go on."""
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
        self._optimizer.step(gradients, rate)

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
    """Update the ``weights`` of the candidates' own features, and fill in ``by_score``.

    ``by_score`` is the gradient of each token's attribute scores. The loss is -log P(any correct
    candidate).
    """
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
