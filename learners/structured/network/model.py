"""The network's weights, and the probabilities that they give to candidates.

A token's input is the sum of its features' embeddings. An LSTM reads the inputs, and a hidden layer
turns its states and the input into a score for each attribute. A candidate's score is the sum of
its label's attributes' scores and its own features' weights.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from features.spans import places_in_spans
from learners.structured.network import lstm
from learners.structured.network.lstm import GATES, Lstm, PackedSequences, Trace
from learners.structured.softmax import softmax

#: Longer sequences are read in pieces, which bounds memory and gradients.
_LONGEST_PIECE = 250
_TOKENS_AT_ONCE = 2000
_INPUTS, _UNITS, _HIDDEN = 64, 96, 128


class NetworkInput(NamedTuple):
    """Sequences of tokens. A token without candidates is only context.

    >>> given = NetworkInput(np.array([0, 2, 3]), *[np.empty(0)] * 5)
    >>> given.batches(tokens=10)[0].tokens.tolist()
    [0, 2, 1]
    """

    sequence_offsets: Array  # Into tokens.
    token_features: Array  # (tokens, any), rows of `Network.embeddings`
    candidate_offsets: Array  # (tokens + 1,)
    labels: Array  # (candidates,)
    candidate_features: Array  # (candidates, any), places in `Network.feature_weights`
    attributes: Array  # (labels, any); the number of attributes fills unused places

    def batches(self, tokens: int) -> list[PackedSequences]:
        """Sequences of like lengths, about this many tokens at a time."""
        offsets = self.sequence_offsets
        starts = np.flatnonzero(places_in_spans(offsets) % _LONGEST_PIECE == 0)
        lengths = np.diff(starts, append=offsets[-1])
        order = np.argsort(-lengths, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // tokens)) + 1)
        return [PackedSequences.of(starts[part], lengths[part]) for part in parts if len(part)]


class Activations(NamedTuple):
    trace: Trace
    rows: Array  # Those of the batch that have candidates. The rest are by these rows.
    seen: Array  # What the hidden layer reads.
    hidden: Array


class Network(NamedTuple):
    """All are float32. The first two are hashed tables, and the next three an `Lstm`.

    >>> Network.initial(rows=4, attributes=2, random=np.random.default_rng(0)).embeddings.shape
    (4, 64)
    """

    embeddings: Array
    feature_weights: Array
    from_input: Array
    from_state: Array
    gate_bias: Array
    to_hidden: Array
    hidden_bias: Array
    to_attributes: Array

    @classmethod
    def initial(cls, rows: int, attributes: int, random: np.random.Generator) -> Network:
        shapes = _shapes(rows, _INPUTS, _UNITS, _HIDDEN, attributes)
        new = cls(*(np.zeros(shape, np.float32) for shape in shapes))
        for matrix in (new.from_input, new.from_state, new.to_hidden, new.to_attributes):
            matrix[:] = random.normal(0, 0.6 / math.sqrt(matrix.shape[-2]), matrix.shape)
        new.hidden_bias[:] = 0.1  # With embeddings of zero, no gradient would pass otherwise.
        return new

    def checked(self, attributes: int) -> Network:
        """Refuse arrays from a file that would lead a kernel astray."""
        rows, inputs = self.embeddings.shape
        shapes = _shapes(rows, inputs, self.from_state.shape[1], len(self.hidden_bias), attributes)
        is_sound = all(it.dtype == np.float32 and np.isfinite(it).all() for it in self)
        if not (is_sound and rows.bit_count() == 1 and [it.shape for it in self] == shapes):
            raise InputError("the model's network is malformed")
        return self

    @property
    def lstm(self) -> Lstm:
        return Lstm(self.from_input, self.from_state, self.gate_bias)

    def probabilities(self, given: NetworkInput) -> Array:
        """Of each candidate, among those of its token."""
        probabilities = np.zeros(len(given.labels))
        for batch in given.batches(_TOKENS_AT_ONCE):
            features = given.token_features[batch.tokens]
            inputs = self.embed(features, np.ones(features.shape, np.float32))
            self.forward(given, batch, inputs, probabilities)
        return probabilities

    def embed(self, features: Array, values: Array) -> Array:
        inputs = np.zeros((len(features), self.embeddings.shape[1]), self.embeddings.dtype)
        _add_embeddings(self.embeddings, features, values, inputs)
        return inputs

    def forward(
        self, given: NetworkInput, batch: PackedSequences, inputs: Array, probabilities: Array
    ) -> Activations:
        """Fill in the probabilities of the batch's candidates."""
        states, trace = lstm.forward(self.lstm, batch, inputs)
        offsets = given.candidate_offsets
        rows = np.flatnonzero(offsets[batch.tokens + 1] > offsets[batch.tokens])
        seen = np.hstack([states[rows], inputs[rows]])
        hidden = np.maximum(seen @ self.to_hidden + self.hidden_bias, 0)
        scores = np.pad(hidden @ self.to_attributes, ((0, 0), (0, 1)))  # For unused places.
        _rate_candidates(given, batch.tokens[rows], scores, self.feature_weights, probabilities)
        return Activations(trace, rows, seen, hidden)


def _shapes(rows: int, inputs: int, units: int, hidden: int, outputs: int) -> list[tuple[int, ...]]:
    tables = [(rows, inputs), (4 * rows,)]
    recurrent = [(2, size, GATES * units) for size in (inputs, units, 1)]
    return [*tables, *recurrent, (2 * units + inputs, hidden), (hidden,), (hidden, outputs)]


@kernel
def _add_embeddings(embeddings: Array, features: Array, values: Array, inputs: Array) -> None:
    for row in range(len(features)):
        for column in range(features.shape[1]):
            embedding, value = embeddings[features[row, column]], values[row, column]
            for at in range(len(embedding)):
                inputs[row, at] += value * embedding[at]


@kernel
def _rate_candidates(
    given: NetworkInput, tokens: Array, scores: Array, weights: Array, probabilities: Array
) -> None:
    for row in range(len(tokens)):
        first = given.candidate_offsets[tokens[row]]
        last = given.candidate_offsets[tokens[row] + 1]
        for candidate in range(first, last):
            score = 0.0
            for column in range(given.attributes.shape[1]):
                score += scores[row, given.attributes[given.labels[candidate], column]]
            for column in range(given.candidate_features.shape[1]):
                score += weights[given.candidate_features[candidate, column]]
            probabilities[candidate] = score
        softmax(probabilities[first:last], last - first, -math.inf)
