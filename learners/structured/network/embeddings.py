"""Hashed features as vectors. Only features that training saw twice have one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, kernel
from learners.structured.adagrad import adagrad_rate
from learners.structured.rows import rounded, slots_of

NO_ROW = -1


class Embeddings(NamedTuple):
    rows: Array  # int32, for each slot a row or `NO_ROW`; its size is a power of two
    vectors: Array  # float32 (rows, inputs)

    @classmethod
    def at_slots(cls, slots: Array, size: int, vectors: Array) -> Embeddings:
        index = np.full(size, NO_ROW, np.int32)
        index[slots] = np.arange(len(vectors))
        return cls(index, vectors)

    def rows_of(self, hashes: Array) -> Array:
        """The hash 0 fills unused places."""
        return np.where(hashes, self.rows.take(slots_of(hashes, len(self.rows))), NO_ROW)

    def summed(self, rows: Array) -> Array:
        """The sum of the vectors that each line of ``rows`` names."""
        sums = np.zeros((len(rows), self.vectors.shape[1]), np.float32)
        _add_vectors(self.vectors, rows, sums)
        return sums


class EmbeddingLearner:
    """Gives features rows as it counts them, and moves their vectors by AdaGrad."""

    def __init__(self, bits: int, inputs: int) -> None:
        index = np.full(1 << bits, NO_ROW, np.int32)
        self.embeddings = Embeddings(index, np.zeros((0, inputs), np.float32))
        self._by_slot = np.zeros(len(index), np.int32)
        self._slots, self._squares = np.empty(0, np.uint32), np.empty(0, np.float32)
        #: Of each row's feature, and then a 0 for `NO_ROW`.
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
        """A copy with at most so many features, whose vectors are scaled and `rounded`."""
        index, vectors = self.embeddings
        rows = np.argsort(-self.counts[:-1], kind="stable")[:count]
        vectors = rounded(vectors[rows] * scale).astype(np.float32)
        return Embeddings.at_slots(self._slots[rows], len(index), vectors)

    def learn(self, rows: Array, by_sum: Array, rate: float) -> None:
        """From the gradients by what `Embeddings.summed` gave for these rows."""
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
    """A vector's numbers share one sum of squares."""
    for line in range(len(rows)):
        gradient = by_sum[line]
        for column in range(rows.shape[1]):
            row = rows[line, column]
            if row != NO_ROW:
                vector = vectors[row]
                step = np.float32(adagrad_rate(squares, row, mean_squares[line], rate))
                for at in range(len(gradient)):
                    vector[at] -= step * gradient[at]
