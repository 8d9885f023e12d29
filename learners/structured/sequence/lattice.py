"""This module defines labels and lattices of candidates, and scores and searches the lattices.

It has beam search, which is Viterbi's algorithm if the beam is wide, and forward-backward.

A path's score is a sum of three kinds of weights:

- each *context*, which is a feature of a position, paired with each attribute of the chosen
  candidate's label;
- each feature of the chosen candidate;
- each edge feature of two neighbouring labels, paired with its *edge context*, if any, which is a
  feature of the second label's position.

Features are in tables of a fixed width, where the hash 0 fills unused places. Only contexts can
have values.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import interact
from features.kernels import Array, jit
from features.kernels.lanes import prefetch
from features.spans import are_below, are_offsets, padded_rows
from learners.logistic import NEGLIGIBLE, softmax
from learners.model_file import StoredModel
from learners.structured.weights import ROW_PART, ROW_STEP, prefetch_row, slot_of, sum_rows

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Labels(NamedTuple):
    """`Labels` describes a set of labels to a sequence model. Build it with `of` or `plain`.

    A label's *attributes*, such as its case and gender, let similar labels share weights. *Edge
    features* are the hashes that score one label following another.

    >>> Labels.of([[0, 1], [0, 2]], edges=[[[1], [2]], [[3], [4]]]).attributes.tolist()
    [[0, 1], [0, 2]]
    """

    attributes: Array  # int32 (labels, any); `width` fills unused places
    width: int  # A multiple of ROW_STEP, above every attribute.
    edge_classes: Array  # int32 (labels,), each label's row and column in `edges`
    edges: Array  # uint32 (classes, classes, edge features), from the left class to the right
    #: Whether features, here and in lattices, are the indices of their weights and not hashes.
    is_indexed: bool = False

    @classmethod
    def of(
        cls,
        attributes: Sequence[Sequence[int]],
        edges: ArrayLike,
        edge_classes: Any = None,
    ) -> Labels:
        """Build `Labels` from each label's ``attributes``, and the features of label pairs.

        Number the attributes, such as cases and genders, from 0 without gaps, as every number up to
        the largest takes up weights. ``edges[left, right]`` has the feature hashes for label
        ``right`` after label ``left``. To let labels share these features, give ``edge_classes``,
        which maps each label to its index in ``edges``.
        """
        items = [attribute for row in attributes for attribute in row]
        sizes = list(map(len, attributes))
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
        """Return ``count`` labels that share no weights, as in an ordinary linear-chain CRF.

        Each label is its own attribute, and each pair of labels has its own edge features.
        """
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
    """A `Lattice` holds the candidates at each position of sequences. Build it with `of` or `full`.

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
    #: float32, the value of each of the `contexts`; or empty, if all are 1.
    values: Array = np.empty((0, 0), np.float32)

    @classmethod
    def of(
        cls,
        sequence_offsets: ArrayLike,
        candidate_offsets: Sequence[int] | Array,
        labels: Sequence[int] | Array,
        contexts: ArrayLike | None = None,
        features: ArrayLike | None = None,
        edge_contexts: ArrayLike | None = None,
    ) -> Lattice:
        def table(hashes: ArrayLike | None, rows: int) -> Array:
            filled = np.empty((rows, 0)) if hashes is None else hashes
            return np.ascontiguousarray(filled, np.uint32)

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
        cls,
        sequence_offsets: ArrayLike,
        contexts: Array,
        label_count: int,
        edge_contexts: ArrayLike | None = None,
    ) -> Lattice:
        """Return a lattice in which every label is a candidate at every position."""
        offsets = np.arange(len(contexts) + 1) * label_count
        labels = np.tile(np.arange(label_count, dtype=np.int32), len(contexts))
        return cls.of(sequence_offsets, offsets, labels, contexts, None, edge_contexts)

    def marks(self, gold_labels: Array) -> Array:
        """Return whether each candidate has its position's gold label."""
        return self.labels == np.repeat(gold_labels, np.diff(self.candidate_offsets))

    def numbers(self, sequences: ArrayLike | None = None) -> Array:
        """Return the sequence indices ``sequences`` as a new array. None means all the sequences.

        Raise `InputError` if an index is out of range.
        """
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
        if self.values.dtype != np.float32 or self.values.shape not in [
            (0, 0),
            self.contexts.shape,
        ]:
            raise InputError("values need a float32 for each context")
        if self.edge_contexts.shape[1] > labels.edges.shape[2]:
            raise InputError("there are more edge contexts than edge features")


class Beam(NamedTuple):
    """A `Beam` says how many candidates the search keeps at each position.

    It keeps at most ``width`` candidates. It also drops any candidate whose path scores more than
    ``window`` below the best path.

    >>> Beam(width=4)
    Beam(width=4, window=inf)
    """

    width: int = 12
    window: float = math.inf

    def as_settings(self) -> dict[str, Any]:
        return {"width": self.width, "window": self.window if math.isfinite(self.window) else None}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Beam:
        return cls(
            settings["width"], math.inf if settings["window"] is None else settings["window"]
        )


class Trellis(NamedTuple):
    """A `Trellis` holds the scratch arrays for searching one sequence.

    A *state* is one entry of a position's beam: a candidate, with the best path that reaches it.
    """

    scores: Array  # float32, of each candidate by itself
    slots: Array  # int64, the rows of one position's contexts
    values: Array  # float32, those contexts' values, or empty
    sums: Array  # float32, by attribute
    gold: Array  # int64 (positions,), a candidate that the beam must keep, or -1
    counts: Array  # int64 (positions,), of states
    candidates: Array  # int64 (positions, states)
    classes: Array  # int32 (positions, states), their edge classes
    totals: Array  # float64 (positions, states), of the best path to a state, or of all paths
    origins: Array  # int64 (positions, states), the state before on the best path
    shares: Array  # float64 (positions, states), a state's probability
    arrivals: Array  # float32 (positions, states, states), P(state before | state)

    @classmethod
    def fitting(cls, lattice: Lattice, labels: Labels, beam: Beam, summing: bool) -> Trellis:
        length = np.diff(lattice.sequence_offsets).max(initial=0)
        candidates = np.diff(lattice.candidate_offsets[lattice.sequence_offsets]).max(initial=0)
        states = min(beam.width, np.diff(lattice.candidate_offsets).max(initial=0)) + 1
        grid = (length, states)
        return cls(
            np.empty(candidates, np.float32),
            np.empty(lattice.contexts.shape[1], np.int64),
            np.empty(lattice.values.shape[1], np.float32),
            np.zeros(labels.width + 1, np.float32),
            np.full(length, -1, np.int64),
            np.empty(length, np.int64),
            np.empty(grid, np.int64),
            np.empty(grid, np.int32),
            np.empty(grid, np.float64),
            np.empty(grid, np.int64),
            np.empty(grid, np.float64),
            np.empty((length * summing, states, states), np.float32),
        )


class SearchSpace(NamedTuple):
    """A `SearchSpace` holds all that the search of a sequence reads and writes."""

    weights: Array
    labels: Labels
    lattice: Lattice
    beam: Beam
    trellis: Trellis
    #: Once weights stop changing, edge features that have no contexts are summed in advance.
    summed_edges: Array  # float32 (classes, classes), or empty


@jit
def slot_for(weights: Array, labels: Labels, feature: np.uint32) -> Any:
    """Return the index of a feature's weight, or of the first weight in a context's row."""
    return np.int64(feature) if labels.is_indexed else slot_of(weights, labels.width, feature)


@jit
def find_rows(space: SearchSpace, position: int, dropout: float, salt: int) -> int:
    """Find where the weights of each of a position's features start, and return how many it found.

    The indices go into ``trellis.slots``. ``dropout`` is the fraction of the features to skip, and
    ``salt`` is the random seed that picks them.
    """
    contexts, count = space.lattice.contexts, 0
    dropped_below = np.int64(dropout * 65536)
    for column in range(contexts.shape[1]):
        context = contexts[position, column]
        space.trellis.slots[count] = slot_for(space.weights, space.labels, context)
        if len(space.trellis.values):
            space.trellis.values[count] = space.lattice.values[position, column]
        lot = ((context ^ salt) * 0x2C1B3C6D >> 16) & 0xFFFF
        count += (context != 0) & (lot >= dropped_below)
    return count


@jit
def _prefetch_position(space: SearchSpace, position: int) -> None:
    weights, lattice, width = space.weights, space.lattice, space.labels.width
    first, last = lattice.candidate_offsets[position], lattice.candidate_offsets[position + 1]
    if last - first > 1:
        for column in range(lattice.contexts.shape[1]):
            context = lattice.contexts[position, column]
            prefetch_row(weights, width, slot_for(weights, space.labels, context))
        for candidate in range(first, last):
            for column in range(lattice.features.shape[1]):
                prefetch(
                    weights, slot_for(weights, space.labels, lattice.features[candidate, column])
                )


@jit
def score_candidates(space: SearchSpace, start: int, end: int, dropout: float, salt: int) -> None:
    """Set ``trellis.scores`` to the score of each candidate at the positions ``start:end``.

    Scores for pairs of neighbouring labels are not included. A position's only candidate gets 0, as
    its score cannot change the best path. ``dropout`` and ``salt`` are as for `find_rows`.
    """
    weights, labels, lattice, trellis = space.weights, space.labels, space.lattice, space.trellis
    base = lattice.candidate_offsets[start]
    for position in range(start, end):
        if position + 1 < end:
            _prefetch_position(space, position + 1)
        first, last = lattice.candidate_offsets[position], lattice.candidate_offsets[position + 1]
        if last - first == 1:
            trellis.scores[first - base] = 0
            continue
        rows = find_rows(space, position, dropout, salt)
        sum_rows(
            weights, labels.width, trellis.slots[:rows], trellis.values, trellis.sums, ROW_PART
        )
        for candidate in range(first, last):
            score = lattice.priors[candidate] if len(lattice.priors) else np.float32(0)
            label = lattice.labels[candidate]
            for column in range(labels.attributes.shape[1]):
                score += trellis.sums[labels.attributes[label, column]]
            for column in range(lattice.features.shape[1]):
                feature = lattice.features[candidate, column]
                if feature:
                    score += weights[slot_for(weights, space.labels, feature)]
            trellis.scores[candidate - base] = score


@jit
def edge_slot(space: SearchSpace, position: int, left: int, right: int, column: int) -> int:
    """Return the index of the weight for one feature of a pair of neighbouring labels.

    The feature is ``labels.edges[left, right, column]``, crossed with the position's entry in
    ``lattice.edge_contexts`` if there is one. Padding in ``edges`` gives -1.
    """
    feature = space.labels.edges[left, right, column]
    if feature == 0:
        return -1
    if column < space.lattice.edge_contexts.shape[1]:
        feature = interact(feature, space.lattice.edge_contexts[position, column])
    return slot_for(space.weights, space.labels, feature)


@jit
def _edge_score(space: SearchSpace, position: int, left: int, right: int) -> np.float32:
    if len(space.summed_edges):
        return space.summed_edges[left, right]
    score = np.float32(0)
    for column in range(space.labels.edges.shape[2]):
        slot = edge_slot(space, position, left, right, column)
        if slot >= 0:
            score += space.weights[slot]
    return score


@jit
def _place(
    trellis: Trellis, at: int, state: int, candidate: int, total: float, origin: int
) -> None:
    trellis.candidates[at, state] = candidate
    trellis.totals[at, state] = total
    trellis.origins[at, state] = origin


@jit
def _offer(
    trellis: Trellis, at: int, width: int, candidate: int, total: float, origin: int
) -> None:
    """Insert a candidate into the sorted beam at position ``at``, and keep the ``width`` best."""
    state = trellis.counts[at]
    trellis.counts[at] = min(state + 1, width)
    while state and total > trellis.totals[at, state - 1]:
        state -= 1
        moved, moved_origin = trellis.candidates[at, state], trellis.origins[at, state]
        _place(trellis, at, state + 1, moved, trellis.totals[at, state], moved_origin)
    _place(trellis, at, state, candidate, total, origin)


@jit
def search(space: SearchSpace, start: int, end: int) -> None:
    """Run beam search over the positions ``start:end``, and leave the beams in the trellis.

    The best path ends in the first entry of the last position's beam.
    """
    labels, lattice, beam, trellis = space.labels, space.lattice, space.beam, space.trellis
    offsets, base = lattice.candidate_offsets, lattice.candidate_offsets[start]
    for at in range(end - start):
        position, gold_total, gold_origin = start + at, 0.0, 0
        trellis.counts[at] = 0
        for candidate in range(offsets[position], offsets[position + 1]):
            score = trellis.scores[candidate - base]
            if score == -np.inf:
                continue
            total, origin = -np.inf if at else 0.0, 0
            right = labels.edge_classes[lattice.labels[candidate]]
            for state in range(trellis.counts[at - 1] if at else 0):
                edge = _edge_score(space, position, trellis.classes[at - 1, state], right)
                if trellis.totals[at - 1, state] + edge > total:
                    total, origin = trellis.totals[at - 1, state] + edge, state
            total += score
            if candidate == trellis.gold[at]:
                gold_total, gold_origin = total, origin
            if trellis.counts[at] == 0 or total >= trellis.totals[at, 0] - beam.window:
                _offer(trellis, at, beam.width, candidate, total, origin)
        count = trellis.counts[at]
        while trellis.totals[at, count - 1] < trellis.totals[at, 0] - beam.window:
            count -= 1
        lacks_gold = trellis.gold[at] >= 0
        for state in range(count):
            lacks_gold &= trellis.candidates[at, state] != trellis.gold[at]
        if lacks_gold:
            _place(trellis, at, count, trellis.gold[at], gold_total, gold_origin)
            count += 1
        trellis.counts[at] = count
        for state in range(count):
            label = lattice.labels[trellis.candidates[at, state]]
            trellis.classes[at, state] = labels.edge_classes[label]


@jit
def best_path(trellis: Trellis, length: int, path: Array) -> None:
    state = 0
    for at in range(length - 1, -1, -1):
        path[at] = trellis.candidates[at, state]
        state = trellis.origins[at, state]


@jit
def sum_paths(space: SearchSpace, start: int, end: int) -> None:
    """Run forward-backward over the beams that `search` has filled.

    ``trellis.shares`` gets each beam entry's marginal probability. ``trellis.arrivals`` gets, for
    each entry, the probability of having come from each entry of the previous beam.
    """
    trellis, last = space.trellis, end - start - 1
    counts, totals, shares = trellis.counts, trellis.totals, trellis.shares
    base = space.lattice.candidate_offsets[start]
    for at in range(1, last + 1):
        reference = totals[at - 1, 0]  # Keeps float32 exact enough in long sequences.
        for state in range(counts[at]):
            arrivals, right = trellis.arrivals[at, state], trellis.classes[at, state]
            for before in range(counts[at - 1]):
                edge = _edge_score(space, start + at, trellis.classes[at - 1, before], right)
                arrivals[before] = totals[at - 1, before] - reference + edge
            score = trellis.scores[trellis.candidates[at, state] - base]
            totals[at, state] = reference + softmax(arrivals, counts[at - 1], NEGLIGIBLE) + score
    for state in range(counts[last]):
        shares[last, state] = totals[last, state]
    softmax(shares[last], counts[last], NEGLIGIBLE)
    for at in range(last, 0, -1):
        for before in range(counts[at - 1]):
            share = 0.0
            for state in range(counts[at]):
                share += shares[at, state] * trellis.arrivals[at, state, before]
            shares[at - 1, before] = share
