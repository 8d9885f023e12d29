"""A second task in training: to tell a token's attributes from its neighbours' states alone.

Most tokens have one likely candidate, and so teach nothing about their context. Here all do.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from features.spans import owners_at
from learners.structured.network.adam import Adam
from learners.structured.network.lstm import Trace
from learners.structured.network.model import NetworkInput
from learners.structured.network.packing import PackedSequences

_RARELY = -3.0  # The first log odds of an attribute.


class ClozeLearner:
    """A logistic model of each attribute. Its loss counts ``weight`` times beside the main one."""

    def __init__(self, units: int, attributes: int, weight: float) -> None:
        self.weights = np.zeros((2 * units, attributes), np.float32)
        self.bias = np.full(attributes, _RARELY, np.float32)
        self._adam, self._weight = Adam([self.weights, self.bias], 0), np.float32(weight)

    def set_answers(self, given: NetworkInput, correct: Array) -> None:
        candidates, width = np.flatnonzero(correct), len(self.bias)
        self._labels = np.full(len(given.words), -1)
        self._labels[owners_at(given.candidate_offsets, candidates)] = given.labels[candidates]
        has = np.zeros((len(given.attributes), width + 1), np.float32)
        np.put_along_axis(has, given.attributes.clip(max=width), 1, axis=1)
        self._has_attribute = np.ascontiguousarray(has[:, :width])

    def learn(self, batch: PackedSequences, traces: list[Trace], kept: Array, rate: float) -> Array:
        """Returns the gradient by each trace's states. ``kept`` is a mask of dropout on the two."""
        labels, sources = self._labels[batch.tokens], [batch.previous[it] for it in batch.orders]
        seen = np.hstack([trace.states.take(rows, 0) for trace, rows in zip(traces, sources)])
        seen *= kept
        by_score = np.tanh((seen @ self.weights + self.bias) / 2) / 2 + 0.5  # A quick sigmoid.
        by_score -= self._has_attribute.take(labels, 0)
        by_score *= self._weight * (labels >= 0)[:, None]
        by_states = np.zeros((2, *traces[0].states.shape), np.float32)
        for way, by_seen in enumerate(np.hsplit(by_score @ self.weights.T * kept, 2)):
            by_states[way, sources[way]] = by_seen
        self._adam.step([seen.T @ by_score, by_score.sum(axis=0)], rate)
        return by_states
