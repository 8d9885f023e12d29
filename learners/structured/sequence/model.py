"""Trained weights, applied to lattices."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from learners.model_file import StoredModel
from learners.structured.rows import checked_weights, slot_of
from learners.structured.sequence.lattice import Labels, Lattice
from learners.structured.sequence.search import (
    Beam,
    SearchSpace,
    Trellis,
    best_path,
    score_candidates,
    search,
    sum_paths,
)


class Paths(NamedTuple):
    chosen: Array  # int64 (positions,), an index into the lattice's candidates
    scores: Array  # float64 (sequences,), without the candidates that had no rival


@kernel
def _infer(space: SearchSpace, sequences: Array, paths: Paths, marginals: Array) -> None:
    """Fill the marginals or, if they are empty, the paths. Two kernels would compile for longer."""
    offsets, trellis = space.lattice.sequence_offsets, space.trellis
    for sequence in sequences:
        start, end = offsets[sequence], offsets[sequence + 1]
        if start == end:
            continue
        score_candidates(space, start, end, 0.0, 0)
        search(space, start, end)
        if len(marginals):
            sum_paths(space, start, end)
            for at in range(end - start):
                for state in range(trellis.counts[at]):
                    marginals[trellis.candidates[at, state]] = trellis.shares[at, state]
        else:
            best_path(trellis, end - start, paths.chosen[start:])
            paths.scores[sequence] = trellis.totals[end - start - 1, 0]


@kernel
def _sum_edges(weights: Array, labels: Labels, sums: Array) -> None:
    for left in range(len(sums)):
        for right in range(len(sums)):
            for feature in labels.edges[left, right]:
                if feature:
                    sums[left, right] += weights[slot_of(weights, labels.width, feature)]


def prepare(
    weights: Array, labels: Labels, lattice: Lattice, beam: Beam, summing: bool
) -> SearchSpace:
    """Check what a kernel will be given, and make its scratch."""
    lattice.check(labels)
    if len(weights) <= labels.width:
        raise InputError("the weights have no room for a row")
    beam = Beam(int(beam.width), float(beam.window))
    if not (beam.width >= 1 and beam.window >= 0):
        raise InputError("a beam needs a width of 1 or more, and a window of 0 or more")
    trellis = Trellis.fitting(lattice, labels, beam, summing)
    return SearchSpace(weights, labels, lattice, beam, trellis, np.empty((0, 0), np.float32))


class SequenceModel(NamedTuple):
    """What `SequenceLearner.model` returns: it searches lattices. Threads may share one.

    >>> model = SequenceModel(np.zeros(64, np.float32), Labels.plain(2), Beam())
    >>> model.marginals(Lattice.full([0, 1], np.array([[7]]), 2)).tolist()
    [0.5, 0.5]
    """

    weights: Array  # float32
    labels: Labels
    beam: Beam
    summed_edges: Array | None = None

    def with_summed_edges(self) -> SequenceModel:
        """The same model, faster on lattices without edge contexts."""
        sums = np.zeros(self.labels.edges.shape[:2], np.float32)
        _sum_edges(self.weights, self.labels, sums)
        return self._replace(summed_edges=sums)

    def _space(self, lattice: Lattice, summing: bool) -> SearchSpace:
        space = prepare(self.weights, self.labels, lattice, self.beam, summing)
        if self.summed_edges is not None and not lattice.edge_contexts.shape[1]:
            return space._replace(summed_edges=self.summed_edges)
        return space

    def decode(self, lattice: Lattice) -> Paths:
        """The best path through each sequence."""
        sequences = lattice.numbers()
        paths = Paths(np.empty(len(lattice.contexts), np.int64), np.zeros(len(sequences)))
        _infer(self._space(lattice, summing=False), sequences, paths, np.empty(0))
        return paths

    def marginals(self, lattice: Lattice, sequences: Any = None) -> Array:
        """Each candidate's probability under a CRF; 0 off the beam, or outside ``sequences``."""
        marginals, unasked = np.zeros(len(lattice.labels)), Paths(np.empty(0, int), np.empty(0))
        _infer(self._space(lattice, summing=True), lattice.numbers(sequences), unasked, marginals)
        return marginals

    def to_stored(self) -> StoredModel:
        """The weights and the beam. Labels are for the caller to store or to rebuild."""
        window = self.beam.window if np.isfinite(self.beam.window) else None
        settings = {"width": self.beam.width, "window": window}
        return StoredModel("sequence", settings, {"weights": self.weights})

    @classmethod
    def from_stored(cls, stored: StoredModel, labels: Labels) -> SequenceModel:
        width, window = stored.settings["width"], stored.settings["window"]
        weights = checked_weights(stored.arrays["weights"], labels.width)
        return cls(weights, labels, Beam(width, np.inf if window is None else window))
