"""What the sequence learner sees: labels, and lattices of candidates with hashed features.

A path's score is a sum of three kinds of weights:

- each context of a position, paired with each attribute of the chosen candidate's label;
- each feature of the chosen candidate;
- each edge feature of two neighbouring labels, paired with its edge context.

Features are indicators, in tables of a fixed width where the hash 0 fills unused places.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import are_below, are_offsets, padded_rows
from learners.model_file import StoredModel
from learners.structured.rows import ROW_STEP


class Labels(NamedTuple):
    """What labels share. Build it with `of` or `plain`.

    >>> Labels.of([[0, 1], [0, 2]], edges=[[[1], [2]], [[3], [4]]]).attributes.tolist()
    [[0, 1], [0, 2]]
    """

    attributes: Array  # int32 (labels, any); `width` fills unused places
    width: int  # A multiple of ROW_STEP, above every attribute.
    edge_classes: Array  # int32 (labels,), each label's row and column in `edges`
    edges: Array  # uint32 (classes, classes, edge features), from the left class to the right

    @classmethod
    def of(
        cls, attributes: Sequence[Sequence[int]], edges: Any, edge_classes: Any = None
    ) -> Labels:
        """Labels with small numbers as attributes, such as one for each case and each gender.

        A context costs a weight for every number up to the largest. Labels that edge features
        do not tell apart may share an edge class; by default each has its own.
        """
        items, sizes = [it for row in attributes for it in row], list(map(len, attributes))
        width = (int(max(items, default=0)) // ROW_STEP + 1) * ROW_STEP
        table = padded_rows(items, sizes, width, np.int32)
        classes = np.arange(len(table)) if edge_classes is None else edge_classes
        classes = np.ascontiguousarray(classes, np.int32)
        edges = np.ascontiguousarray(edges, np.uint32)
        if edges.ndim != 3 or edges.shape[0] != edges.shape[1]:
            raise InputError("edges must have the shape (classes, classes, features)")
        if classes.shape != (len(table),) or not are_below(classes, len(edges)):
            raise InputError("each label needs an edge class that the edges have")
        return cls(table, width, classes, edges)

    @classmethod
    def plain(cls, count: int, edge_features: int = 1) -> Labels:
        """Unrelated labels: each is its own attribute, and each pair its own edge features."""
        edges = np.arange(1, 1 + count * count * edge_features)
        return cls.of([[at] for at in range(count)], edges.reshape(count, count, edge_features))

    def to_stored(self) -> StoredModel:
        attributes = [[at for at in row if at < self.width] for row in self.attributes.tolist()]
        arrays = {"edges": self.edges, "edge_classes": self.edge_classes}
        return StoredModel("labels", {"attributes": attributes}, arrays)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Labels:
        return cls.of(stored.settings["attributes"], **stored.arrays)


class Lattice(NamedTuple):
    """Sequences of positions, each with one or more candidates. Build it with `of` or `full`.

    >>> Lattice.of([0, 2], candidate_offsets=[0, 1, 3], labels=[0, 0, 1]).marks([0, 1]).tolist()
    [True, False, True]
    """

    sequence_offsets: Array  # int64 (sequences + 1,), into positions
    candidate_offsets: Array  # int64 (positions + 1,), into candidates
    labels: Array  # int32 (candidates,)
    contexts: Array  # uint32 (positions, any)
    features: Array  # uint32 (candidates, any)
    #: uint32 (positions, up to the number of edge features). Column ``e`` is paired with
    #: feature ``e`` of the edges that enter the position.
    edge_contexts: Array
    #: float32 (candidates,), added to their scores as they are, such as another model's; or empty.
    priors: Array = np.empty(0, np.float32)

    @classmethod
    def of(
        cls,
        sequence_offsets: Any,
        candidate_offsets: Any,
        labels: Any,
        contexts: Any = None,
        features: Any = None,
        edge_contexts: Any = None,
    ) -> Lattice:
        def table(hashes: Any, rows: int) -> Array:
            given = np.empty((rows, 0)) if hashes is None else hashes
            return np.ascontiguousarray(given, np.uint32)

        positions = len(candidate_offsets) - 1
        return cls(
            np.ascontiguousarray(sequence_offsets, np.int64),
            np.ascontiguousarray(candidate_offsets, np.int64),
            np.ascontiguousarray(labels, np.int32),
            table(contexts, positions),
            table(features, len(labels)),
            table(edge_contexts, positions),
        )

    @classmethod
    def full(
        cls, sequence_offsets: Any, contexts: Array, label_count: int, edge_contexts: Any = None
    ) -> Lattice:
        """A lattice in which every label is a candidate everywhere."""
        offsets = np.arange(len(contexts) + 1) * label_count
        labels = np.tile(np.arange(label_count, dtype=np.int32), len(contexts))
        return cls.of(sequence_offsets, offsets, labels, contexts, None, edge_contexts)

    def marks(self, gold_labels: Array) -> Array:
        """For each candidate, whether it has its position's gold label."""
        return self.labels == np.repeat(gold_labels, np.diff(self.candidate_offsets))

    def numbers(self, sequences: Any = None) -> Array:
        """A checked copy of these sequence numbers; by default all."""
        count = len(self.sequence_offsets) - 1
        numbers = np.arange(count) if sequences is None else np.array(sequences, np.int64)
        if numbers.ndim != 1 or not are_below(numbers, count):
            raise InputError(f"sequence numbers must be from 0 to {count - 1}")
        return numbers

    def check(self, labels: Labels) -> None:
        """Refuse a lattice that would lead a kernel outside its arrays."""
        positions, candidates = len(self.candidate_offsets) - 1, len(self.labels)
        if not are_offsets(self.sequence_offsets, positions, 0):
            raise InputError("sequence offsets must rise from 0 to the number of positions")
        if not are_offsets(self.candidate_offsets, candidates, 1):
            raise InputError("candidate offsets must give every position a candidate, in order")
        if not are_below(self.labels, len(labels.attributes)):
            raise InputError(f"labels must be from 0 to {len(labels.attributes) - 1}")
        tables = (self.contexts, self.edge_contexts, self.features)
        if [table.shape[:-1] for table in tables] != [(positions,), (positions,), (candidates,)]:
            raise InputError("contexts need a row for each position, features for each candidate")
        if self.priors.dtype != np.float32 or self.priors.shape not in [(0,), (candidates,)]:
            raise InputError("priors need a float32 for each candidate")
        if self.edge_contexts.shape[1] > labels.edges.shape[2]:
            raise InputError("there are more edge contexts than edge features")
