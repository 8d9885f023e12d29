"""This module holds the network's weights, and computes the probabilities of candidates.

A token's input is the sum of its hashed features' embeddings. Only a feature that training saw at
least twice has an embedding. An LSTM reads the inputs in each direction, and a hidden layer turns
the two states and the input into a score for each *attribute*, a property of labels such as a case
or a gender. A candidate's score is the sum of its label's attributes' scores and its own features'
weights.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from features.spans import places_in_spans, split_by_size
from learners.logistic import softmax
from learners.model_file import StoredModel
from learners.structured.network import lstm
from learners.structured.network.lstm import GATES, UNIT_STEP, Lstm, PackedSequences, PrefixTree
from learners.structured.weights import adagrad_rate, narrowed, rounded, slot_in, slots_of

NO_ROW = -1


class Embeddings(NamedTuple):
    """`Embeddings` maps hashed features to vectors."""

    rows: Array  # int32, for each slot a row or `NO_ROW`; its size is a power of two
    vectors: Array  # float32 (rows, inputs)

    @classmethod
    def at_slots(cls, slots: Array, size: int, vectors: Array) -> Embeddings:
        index = np.full(size, NO_ROW, np.int32)
        index[slots] = np.arange(len(vectors))
        return cls(index, vectors)

    def rows_of(self, hashes: Array) -> Array:
        """Return each hash's row of `vectors`, or `NO_ROW`. The hash 0 is padding, and has none."""
        return np.where(hashes, self.rows.take(slots_of(hashes, len(self.rows))), NO_ROW)

    def summed(self, rows: Array) -> Array:
        """Return each token's sum of embeddings.

        ``rows`` has a row for each token, which holds indices into `vectors`, or `NO_ROW`.
        """
        sums = np.zeros((len(rows), self.vectors.shape[1]), np.float32)
        _add_vectors(self.vectors, rows, sums)
        return sums


class EmbeddingLearner:
    """An `EmbeddingLearner` trains `Embeddings` by AdaGrad.

    A feature gets a vector once `count` has seen it twice.
    """

    def __init__(self, bits: int, inputs: int) -> None:
        index = np.full(1 << bits, NO_ROW, np.int32)
        self.embeddings = Embeddings(index, np.zeros((0, inputs), np.float32))
        self._by_slot = np.zeros(len(index), np.int32)
        self._slots, self._squares = np.empty(0, np.uint32), np.empty(0, np.float32)
        #: How often each row's feature was seen, and then a 0 for `NO_ROW`.
        self.counts = np.zeros(1, np.float32)

    def count(self, hashes: Array) -> None:
        index, vectors = self.embeddings
        slots, times = np.unique(slots_of(hashes[hashes != 0], len(index)), return_counts=True)
        self._by_slot[slots] += times
        new = slots[(self._by_slot[slots] > 1) & (index[slots] == NO_ROW)]
        index[new] = len(vectors) + np.arange(len(new))
        self.embeddings = Embeddings(index, np.pad(vectors, ((0, len(new)), (0, 0))))
        self._squares = np.pad(self._squares, (0, len(new)), constant_values=0.05)
        self._slots = np.append(self._slots, new)
        self.counts = np.append(self._by_slot[self._slots], 0).astype(np.float32)

    def commonest(self, count: int, scale: float) -> Embeddings:
        """Return the ``count`` commonest features' embeddings times ``scale``, rounded to store."""
        index, vectors = self.embeddings
        rows = np.argsort(-self.counts[:-1], kind="stable")[:count]
        vectors = rounded(vectors[rows] * scale).astype(np.float32)
        return Embeddings.at_slots(self._slots[rows], len(index), vectors)

    def learn(self, rows: Array, by_sum: Array, rate: float) -> None:
        """Update the vectors, given ``by_sum``, the gradient of ``embeddings.summed(rows)``."""
        mean_squares = np.einsum("ij,ij->i", by_sum, by_sum) / np.float32(by_sum.shape[1])
        _move_vectors(self.embeddings.vectors, self._squares, rows, by_sum, mean_squares, rate)


@kernel
def _add_vectors(vectors: Array, rows: Array, sums: Array) -> None:
    for line in range(len(rows)):
        total = sums[line]
        for column in range(rows.shape[1]):
            if rows[line, column] != NO_ROW:
                vector = vectors[rows[line, column]]
                for at in range(len(total)):
                    total[at] += vector[at]


@kernel
def _move_vectors(
    vectors: Array, squares: Array, rows: Array, by_sum: Array, mean_squares: Array, rate: float
) -> None:
    """Take an AdaGrad step for each vector. A vector's components share one sum of squares."""
    for line in range(len(rows)):
        gradient = by_sum[line]
        for column in range(rows.shape[1]):
            row = rows[line, column]
            if row != NO_ROW:
                vector = vectors[row]
                step = np.float32(adagrad_rate(squares, row, mean_squares[line], rate))
                for at in range(len(gradient)):
                    vector[at] -= step * gradient[at]


#: Longer sequences are read in pieces, which bounds memory and gradients.
_LONGEST_PIECE = 250
_TOKENS_AT_ONCE, _RATED_AT_ONCE = 20_000, 1000


class NetworkInput(NamedTuple):
    """A `NetworkInput` holds sequences of tokens. A token without candidates is only context.

    >>> given = NetworkInput(np.array([0, 2, 3]), *[np.empty(0)] * 6)
    >>> given.batches(tokens=10)[0].tokens.tolist()
    [0, 2, 1]
    """

    sequence_offsets: Array  # Into tokens.
    words: Array  # (tokens,), rows of `word_features`, which equal tokens may share
    word_features: Array  # uint32 (words, any), hashes; 0 fills unused places
    candidate_offsets: Array  # (tokens + 1,)
    labels: Array  # (candidates,)
    candidate_features: Array  # uint32 (candidates, any), hashes
    attributes: Array  # (labels, any); a number past the last attribute fills unused places

    def batches(self, tokens: int) -> list[PackedSequences]:
        """Return batches of sequences of similar length, with about ``tokens`` tokens each."""
        offsets = self.sequence_offsets
        starts = np.flatnonzero(places_in_spans(offsets) % _LONGEST_PIECE == 0)
        lengths = np.diff(starts, append=offsets[-1])
        order = np.argsort(-lengths, kind="stable")
        parts = split_by_size(order, lengths[order], tokens)
        return [PackedSequences.of(starts[part], lengths[part]) for part in parts if len(part)]

    def ambiguous(self, batch: PackedSequences) -> Array:
        """Return the positions in ``batch`` of the tokens that have more than one candidate."""
        offsets = self.candidate_offsets
        return np.flatnonzero(offsets[batch.tokens + 1] - offsets[batch.tokens] > 1)


class Network(NamedTuple):
    """A `Network` holds the weights that `NetworkLearner.model` returns. Threads may share it.

    >>> network = Network.initial((4, 8, 16, 2), np.random.default_rng(0))
    >>> network.to_attributes.shape
    (16, 2)
    """

    embeddings: Embeddings
    feature_weights: Array  # A hashed table, whose size is a power of two.
    #: These three have an `Lstm` for each direction.
    from_input: Array
    from_state: Array
    gate_bias: Array
    to_hidden: Array
    hidden_bias: Array
    to_attributes: Array

    @classmethod
    def initial(cls, sizes: tuple[int, int, int, int], random: np.random.Generator) -> Network:
        """Return a random network. ``sizes`` is (inputs, LSTM units, hidden units, attributes)."""
        embeddings = Embeddings(np.full(2, NO_ROW, np.int32), np.zeros((0, sizes[0]), np.float32))
        arrays = (np.zeros(shape, np.float32) for shape in [(2,), *_shapes(*sizes)])
        new = cls(embeddings, *arrays)
        for matrix in (new.from_input, new.from_state, new.to_hidden, new.to_attributes):
            matrix[:] = random.normal(0, 0.6 / math.sqrt(matrix.shape[-2]), matrix.shape)
        new.hidden_bias[:] = 0.1  # With embeddings of zero, no gradient would pass otherwise.
        return new

    def to_stored(self) -> StoredModel:
        """Return the network as a `StoredModel`. Hashed tables become float16 if that is exact."""
        index, vectors = self.embeddings
        slots = np.flatnonzero(index != NO_ROW).astype(np.uint32)
        tables = {"embeddings": vectors[index[slots]], "feature_weights": self.feature_weights}
        arrays = self._asdict() | {name: narrowed(table) for name, table in tables.items()}
        return StoredModel("network", {"slots": len(index)}, {**arrays, "slots": slots})

    @classmethod
    def from_stored(cls, stored: StoredModel, attributes: int) -> Network:
        """Return a stored network. Refuse arrays that would lead a kernel out of bounds."""
        arrays = [stored.arrays[name].astype(np.float32) for name in cls._fields]
        vectors, weights, *matrices = arrays
        size, slots = stored.settings["slots"], stored.arrays["slots"]
        shapes = _shapes(vectors.shape[1], matrices[1].shape[1], len(matrices[4]), attributes)
        is_even = [
            matrix.shape for matrix in matrices
        ] == shapes and vectors.ndim == 1 + weights.ndim == 2
        is_even &= matrices[1].shape[1] % UNIT_STEP == 0
        are_tables = all(
            length.bit_count() == 1 and length < 1 << 28 for length in (size, len(weights))
        )
        if not (is_even and are_tables and all(np.isfinite(array).all() for array in arrays)):
            raise InputError("the model's network is malformed")
        return cls(Embeddings.at_slots(slots, size, vectors), weights, *matrices)

    @property
    def lstms(self) -> list[Lstm]:
        """Return the LSTM that reads rightward, and the LSTM that reads leftward."""
        return list(map(Lstm, self.from_input, self.from_state, self.gate_bias))

    @property
    def matrices(self) -> list[Array]:
        """Return all the dense weights, in order from the input to the output."""
        rightward, leftward = self.lstms
        return [*rightward, *leftward, self.to_hidden, self.hidden_bias, self.to_attributes]

    def probabilities(self, given: NetworkInput) -> Array:
        """Return each candidate's probability among the candidates of its token."""
        probabilities, units = np.ones(len(given.labels)), self.from_state.shape[1]
        *from_states, from_input = np.split(self.to_hidden, [units, 2 * units])
        for batch in given.batches(_TOKENS_AT_ONCE):
            used, words = np.unique(given.words[batch.tokens], return_inverse=True)
            inputs = self.embeddings.summed(self.embeddings.rows_of(given.word_features[used]))
            # What each distinct word, prefix and suffix adds to the hidden layer, with an index.
            terms, ambiguous = [(inputs @ from_input, words)], given.ambiguous(batch)
            for weights, order, from_state in zip(self.lstms, batch.orders, from_states):
                tree = PrefixTree.of(batch, words[order], order[ambiguous])
                trace = lstm.forward(weights, tree, weights.projected(inputs), tree.words, False)
                terms.append((trace.states @ from_state, tree.rows[order]))
            for rows in np.array_split(ambiguous, 1 + len(ambiguous) // _RATED_AT_ONCE):
                word, left, right = (table.take(places[rows], 0) for table, places in terms)
                self.rate(given, batch.tokens[rows], word + left + right, probabilities)
        return probabilities

    def rate(self, given: NetworkInput, tokens: Array, hidden: Array, probabilities: Array) -> None:
        """Run the layers above the LSTMs, and fill in ``probabilities`` for the tokens' candidates.

        ``hidden`` has a row for each of the ``tokens``: the hidden layer's values before its bias
        and ReLU. It is overwritten with the values after them.
        """
        hidden += self.hidden_bias
        np.maximum(hidden, 0, out=hidden)
        scores = hidden @ self.to_attributes
        _rate_candidates(given, tokens, scores, self.feature_weights, probabilities)


def _shapes(inputs: int, units: int, hidden: int, outputs: int) -> list[tuple[int, ...]]:
    recurrent = [(2, size, GATES * units) for size in (inputs, units, 1)]
    return [*recurrent, (2 * units + inputs, hidden), (hidden,), (hidden, outputs)]


@kernel
def _rate_candidates(
    given: NetworkInput, tokens: Array, scores: Array, weights: Array, probabilities: Array
) -> None:
    for row in range(len(tokens)):
        first = given.candidate_offsets[tokens[row]]
        last = given.candidate_offsets[tokens[row] + 1]
        for candidate in range(first, last):
            score = 0.0
            for attribute in given.attributes[given.labels[candidate]]:
                if attribute < scores.shape[1]:
                    score += scores[row, attribute]
            for column in range(given.candidate_features.shape[1]):
                score += weights[slot_in(weights, given.candidate_features[candidate, column])]
            probabilities[candidate] = score
        softmax(probabilities[first:last], last - first, -math.inf)
