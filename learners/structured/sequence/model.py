"""Trained weights, applied to lattices."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, kernel
from learners.model_file import StoredModel
from learners.structured.sequence.lattice import Labels, Lattice
from learners.structured.sequence.search import (
    Beam,
    Task,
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
def _decode(task: Task, paths: Paths) -> None:
    offsets = task.lattice.sequence_offsets
    for sequence in range(len(paths.scores)):
        start, end = offsets[sequence], offsets[sequence + 1]
        if start < end:
            score_candidates(task, start, end, 0.0, 0)
            search(task, start, end)
            best_path(task.trellis, end - start, paths.chosen[start:])
            paths.scores[sequence] = task.trellis.totals[end - start - 1, 0]


@kernel
def _find_marginals(task: Task, marginals: Array) -> None:
    offsets, trellis = task.lattice.sequence_offsets, task.trellis
    for sequence in range(len(offsets) - 1):
        start, end = offsets[sequence], offsets[sequence + 1]
        if start < end:
            score_candidates(task, start, end, 0.0, 0)
            search(task, start, end)
            sum_paths(task, start, end)
            for at in range(end - start):
                for state in range(trellis.counts[at]):
                    marginals[trellis.candidates[at, state]] = trellis.shares[at, state]


def prepare(weights: Array, labels: Labels, lattice: Lattice, beam: Beam, summing: bool) -> Task:
    """Check what a kernel will be given, and make its scratch."""
    lattice.check(labels)
    beam = Beam(int(beam.width), float(beam.window))
    if not (beam.width >= 1 and beam.window >= 0):
        raise InputError("a beam needs a width of 1 or more, and a window of 0 or more")
    return Task(weights, labels, lattice, beam, Trellis.fitting(lattice, labels, beam, summing))


class SequenceModel(NamedTuple):
    """Threads may share one."""

    weights: Array  # float32
    labels: Labels
    beam: Beam

    def decode(self, lattice: Lattice) -> Paths:
        """The best path through each sequence."""
        task = prepare(self.weights, self.labels, lattice, self.beam, False)
        positions, sequences = len(lattice.contexts), len(lattice.sequence_offsets) - 1
        paths = Paths(np.empty(positions, np.int64), np.zeros(sequences))
        _decode(task, paths)
        return paths

    def marginals(self, lattice: Lattice) -> Array:
        """Each candidate's probability under a CRF; 0 for those that fell off the beam."""
        marginals = np.zeros(len(lattice.labels))
        _find_marginals(prepare(self.weights, self.labels, lattice, self.beam, True), marginals)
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


def checked_weights(weights: Array, width: int) -> Array:
    """A table from a model file, refused unless it has room for a row and is finite."""
    is_table = weights.dtype == np.float32 and weights.ndim == 1 and len(weights) > width
    if not (is_table and np.isfinite([weights.min(), weights.max()]).all()):
        raise InputError("the model's weights are malformed")
    return weights
