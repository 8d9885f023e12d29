"""This module trains weights on lattices, and applies the trained weights to other lattices.

The learners are the averaged perceptron and the CRF. Both move the weights towards the gold path.
The perceptron moves them away from the best-scoring path, and the CRF away from all paths in
proportion to their probabilities.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array, jit, kernel
from features.spans import are_below
from learners.model_file import StoredModel
from learners.structured.sequence.lattice import (
    Beam,
    Labels,
    Lattice,
    SearchSpace,
    Trellis,
    best_path,
    edge_slot,
    find_rows,
    score_candidates,
    search,
    slot_for,
    sum_paths,
)
from learners.structured.weights import (
    AveragedWeights,
    adagrad_rate,
    add_to_weight,
    checked_weights,
    finish_step,
    table_size,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Paths(NamedTuple):
    """`Paths` holds the best path through each sequence, and its score."""

    chosen: Array  # int64 (positions,), an index into the lattice's candidates
    scores: Array  # float64 (sequences,), without the candidates that had no rival


@kernel
def _infer(space: SearchSpace, sequences: Array, paths: Paths, marginals: Array) -> None:
    """Find the best ``paths`` through the ``sequences``, or their candidates' ``marginals``.

    An empty ``marginals`` asks for the paths. One kernel does both jobs, to save compile time.
    """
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
                slot = slot_for(weights, labels, feature)
                sums[left, right] += weights[slot] if feature else np.float32(0)


def prepare(
    weights: Array, labels: Labels, lattice: Lattice, beam: Beam, summing: bool
) -> SearchSpace:
    """Check the weights, lattice and beam, and return a `SearchSpace` with a new `Trellis`.

    If ``summing`` is true, the trellis also gets the scratch space that forward-backward needs.
    """
    lattice.check(labels)
    if len(weights) <= labels.width:
        raise InputError("the weights have no room for a row")
    tables = labels.edges, lattice.contexts, lattice.features
    if labels.is_indexed and (
        lattice.edge_contexts.shape[1]
        or not all(are_below(table, len(weights) - labels.width) for table in tables)
    ):
        raise InputError("indexed features must lie inside the weights, and have no edge contexts")
    beam = Beam(int(beam.width), float(beam.window))
    if not (beam.width >= 1 and beam.window >= 0):
        raise InputError("a beam needs a width of 1 or more, and a window of 0 or more")
    trellis = Trellis.fitting(lattice, labels, beam, summing)
    return SearchSpace(weights, labels, lattice, beam, trellis, np.empty((0, 0), np.float32))


class SequenceModel(NamedTuple):
    """A `SequenceModel`, from `SequenceLearner.model`, searches lattices. Threads may share it.

    >>> model = SequenceModel(np.zeros(64, np.float32), Labels.plain(2), Beam())
    >>> model.marginals(Lattice.full([0, 1], np.array([[7]]), 2)).tolist()
    [0.5, 0.5]
    """

    weights: Array  # float32
    labels: Labels
    beam: Beam
    summed_edges: Array | None = None

    def with_summed_edges(self) -> SequenceModel:
        """Return the model with the edge score of each pair of labels computed in advance.

        That speeds up the search of lattices that have no edge contexts.
        """
        sums = np.zeros(self.labels.edges.shape[:2], np.float32)
        _sum_edges(self.weights, self.labels, sums)
        return self._replace(summed_edges=sums)

    def _space(self, lattice: Lattice, summing: bool) -> SearchSpace:
        space = prepare(self.weights, self.labels, lattice, self.beam, summing)
        if self.summed_edges is not None and not lattice.edge_contexts.shape[1]:
            return space._replace(summed_edges=self.summed_edges)
        return space

    def decode(self, lattice: Lattice) -> Paths:
        """Return the best path through each sequence."""
        sequences = lattice.numbers()
        paths = Paths(np.empty(len(lattice.contexts), np.int64), np.zeros(len(sequences)))
        _infer(self._space(lattice, summing=False), sequences, paths, np.empty(0))
        return paths

    def marginals(self, lattice: Lattice, sequences: ArrayLike | None = None) -> Array:
        """Return each candidate's marginal probability under the CRF.

        It is 0 for candidates that the beam drops, and for those outside the given ``sequences``.
        """
        marginals, unasked = np.zeros(len(lattice.labels)), Paths(np.empty(0, int), np.empty(0))
        _infer(self._space(lattice, summing=True), lattice.numbers(sequences), unasked, marginals)
        return marginals

    def to_stored(self) -> StoredModel:
        """Return the weights and the beam. The caller must store or rebuild the labels."""
        return StoredModel("sequence", self.beam.as_settings(), {"weights": self.weights})

    @classmethod
    def from_stored(cls, stored: StoredModel, labels: Labels) -> SequenceModel:
        weights = checked_weights(stored.arrays["weights"], labels.width)
        return cls(weights, labels, Beam.from_settings(stored.settings))


LEARNERS = ("perceptron", "crf")
_SEQUENCES_PER_CALL = 4096  # Ctrl-C is noticed between calls.


class UpdateOptions(NamedTuple):
    """`UpdateOptions` says how a `SequenceLearner` updates its weights.

    >>> UpdateOptions(dropout=0.2).rate
    0.1
    """

    rate: float = 0.1
    #: Added to the score of each wrong candidate, so that the right one must win by this much.
    margin: float = 1.0
    #: The share of contexts hidden at each step, so that the others learn to do without them.
    dropout: float = 0.0
    #: Whether a weight's steps shrink as its gradients add up (AdaGrad).
    adaptive: bool = True
    #: Gradients smaller than this change nothing, which saves most of a CRF's writes.
    tolerance: float = 0.003


class _Updater(NamedTuple):
    weights: AveragedWeights
    squares: Array  # float32, each weight's sum of squared gradients
    training: UpdateOptions
    is_crf: bool
    saved_scores: Array  # float32, scratch like `Trellis.scores`
    by_attribute: Array  # float32, scratch like `Trellis.sums`


@jit
def _step(updater: _Updater, slot: int, gradient: float) -> None:
    rate = updater.training.rate
    if updater.training.adaptive:
        rate = adagrad_rate(updater.squares, slot, gradient * gradient, rate)
    add_to_weight(updater.weights, slot, rate * gradient)


@jit
def _set_scores(
    space: SearchSpace, updater: _Updater, correct: Array, start: int, end: int, bonus: float
) -> None:
    """Restore a sequence's saved candidate scores, and add ``bonus`` to each wrong candidate's.

    A margin makes wrong candidates harder to beat, and -inf rules them out. At a position where no
    candidate is marked ``correct``, none counts as wrong.
    """
    offsets, base = space.lattice.candidate_offsets, space.lattice.candidate_offsets[start]
    for position in range(start, end):
        is_labelled = False
        for candidate in range(offsets[position], offsets[position + 1]):
            is_labelled |= correct[candidate]
        for candidate in range(offsets[position], offsets[position + 1]):
            extra = bonus if is_labelled and not correct[candidate] else 0.0
            space.trellis.scores[candidate - base] = updater.saved_scores[candidate - base] + extra


@jit
def _share_best_path(space: SearchSpace, length: int) -> None:
    """Give the best path all the probability. The perceptron uses this in place of `sum_paths`."""
    trellis, best = space.trellis, 0
    for at in range(length - 1, -1, -1):
        for state in range(trellis.counts[at]):
            trellis.shares[at, state] = state == best
        origin = trellis.origins[at, best]
        for state in range(trellis.counts[at]):
            for before in range(trellis.counts[at - 1] if at else 0):
                trellis.arrivals[at, state, before] = before == origin
        best = origin


@jit
def _update_candidates(
    space: SearchSpace, updater: _Updater, start: int, at: int, salt: int
) -> None:
    labels, lattice, trellis = space.labels, space.lattice, space.trellis
    by_attribute, tolerance, is_wrong = updater.by_attribute, updater.training.tolerance, False
    for place in range(trellis.counts[at]):
        candidate = trellis.candidates[at, place]
        gradient = (candidate == trellis.gold[at]) - trellis.shares[at, place]
        if abs(gradient) > tolerance:
            is_wrong = True
            for column in range(labels.attributes.shape[1]):
                by_attribute[labels.attributes[lattice.labels[candidate], column]] += gradient
            for column in range(lattice.features.shape[1]):
                feature = lattice.features[candidate, column]
                if feature:
                    _step(updater, slot_for(space.weights, space.labels, feature), gradient)
    if is_wrong:
        rows = find_rows(space, start + at, updater.training.dropout, salt)
        for attribute in range(labels.width):
            if abs(by_attribute[attribute]) > tolerance:
                for row in range(rows):
                    value = trellis.values[row] if len(trellis.values) else np.float32(1)
                    _step(updater, trellis.slots[row] + attribute, by_attribute[attribute] * value)
            by_attribute[attribute] = 0


@jit
def _update_edges(space: SearchSpace, updater: _Updater, start: int, at: int) -> None:
    trellis = space.trellis
    for place in range(trellis.counts[at]):
        ends_in_gold = trellis.candidates[at, place] == trellis.gold[at]
        for before in range(trellis.counts[at - 1]):
            is_gold = ends_in_gold and trellis.candidates[at - 1, before] == trellis.gold[at - 1]
            gradient = is_gold - trellis.shares[at, place] * trellis.arrivals[at, place, before]
            if abs(gradient) > updater.training.tolerance:
                left, right = trellis.classes[at - 1, before], trellis.classes[at, place]
                for column in range(space.labels.edges.shape[2]):
                    slot = edge_slot(space, start + at, left, right, column)
                    if slot >= 0:
                        _step(updater, slot, gradient)


@kernel
def _learn(space: SearchSpace, updater: _Updater, correct: Array, order: Array) -> int:
    lattice, trellis, mistakes = space.lattice, space.trellis, 0
    for sequence in order:
        start, end = lattice.sequence_offsets[sequence], lattice.sequence_offsets[sequence + 1]
        if start == end:
            continue
        salt = updater.weights.steps[0] * 0x9E3779B1 & 0xFFFFFFFF
        score_candidates(space, start, end, updater.training.dropout, salt)
        for at in range(lattice.candidate_offsets[end] - lattice.candidate_offsets[start]):
            updater.saved_scores[at] = trellis.scores[at]
        for at in range(end - start):
            trellis.gold[at] = -1
        # Stage 0 finds the best correct path. Stage 1 finds its rivals, in beams that keep it.
        for stage in range(2):
            bonus = updater.training.margin if stage else -np.inf
            _set_scores(space, updater, correct, start, end, bonus)
            search(space, start, end)
            if stage == 0:
                best_path(trellis, end - start, trellis.gold)
        if updater.is_crf:
            sum_paths(space, start, end)
        else:
            _share_best_path(space, end - start)
        for at in range(end - start):
            for place in range(trellis.counts[at]):
                is_gold = trellis.candidates[at, place] == trellis.gold[at]
                mistakes += is_gold and trellis.shares[at, place] < 0.5
            _update_candidates(space, updater, start, at, salt)
            if at:
                _update_edges(space, updater, start, at)
        finish_step(updater.weights)
    return mistakes


class SequenceLearner:
    """A `SequenceLearner` learns from a sequence at a time, as ``"perceptron"`` or ``"crf"``.

    It has ``2 ** bits`` weights, searches with the ``beam``, updates as ``training`` says, and
    shuffles by the ``seed``. For indexed features, give the table's ``size`` in place of ``bits``.

    >>> lattice = Lattice.full([0, 2], np.array([[11], [12]]), label_count=2)
    >>> learner = SequenceLearner(Labels.plain(2), bits=10)
    >>> mistakes = learner.learn(lattice, lattice.marks(np.array([1, 0])))
    >>> lattice.labels[learner.model().decode(lattice).chosen].tolist()
    [1, 0]
    """

    def __init__(
        self,
        labels: Labels,
        learner: str = "crf",
        bits: int = 22,
        beam: Beam = Beam(),  # noqa: B008 (immutable)
        training: UpdateOptions = UpdateOptions(),  # noqa: B008
        seed: int = 0,
        *,
        size: int | None = None,
    ) -> None:
        if learner not in LEARNERS:
            raise InputError(f"the learner is '{learner}', not one of {', '.join(LEARNERS)}")
        if not 1 <= bits <= 31:
            raise InputError(f"bits must be from 1 to 31, not {bits}")
        rate, margin, dropout, adaptive, tolerance = training
        if not (0 < rate < 1e6 and 0 <= margin < 1e6 and 0 <= dropout < 1 and tolerance >= 0):
            raise InputError(f"a setting is out of range in {training}")
        self.labels, self.learner, self.beam = labels, learner, beam
        self.training = UpdateOptions(
            float(rate), float(margin), float(dropout), bool(adaptive), max(float(tolerance), 1e-7)
        )
        self.weights = AveragedWeights.zeros(size or table_size(bits, labels.width))
        self._squares = np.full(len(self.weights.current), 0.1, np.float32)
        self._random = np.random.default_rng(seed)

    def learn(self, lattice: Lattice, correct: Array, sequences: ArrayLike | None = None) -> int:
        """Make a shuffled pass over the ``sequences``, by default all, and count the mistakes.

        ``correct`` has a boolean for each candidate. Where a position has several correct
        candidates, or none, the one on the best-scoring path counts as gold.
        """
        space = prepare(self.weights.current, self.labels, lattice, self.beam, summing=True)
        correct = np.ascontiguousarray(correct, np.bool_)
        if correct.shape != lattice.labels.shape:
            raise InputError("each candidate must be marked as correct or not")
        scratch = np.empty_like(space.trellis.scores), np.zeros_like(space.trellis.sums)
        updater = _Updater(
            self.weights, self._squares, self.training, self.learner == "crf", *scratch
        )
        order = self._random.permutation(lattice.numbers(sequences))
        parts = np.split(order, range(_SEQUENCES_PER_CALL, len(order), _SEQUENCES_PER_CALL))
        return sum(_learn(space, updater, correct, part) for part in parts)

    def penalise(self, l1: float, l2: float, scales: Callable[[Array], Array]) -> None:
        """Take one step against the penalty ``l1 * |w| + l2 * w ** 2``, where w is weight / scale.

        Call this after each pass. The step is proximal, so it sets some weights to exactly 0.
        ``scales`` gives the scale of the weights at the given indices.
        """
        current, stamped, steps = self.weights
        used = np.flatnonzero(current)
        old, rate = current[used], self.training.rate
        rates = rate / np.sqrt(self._squares[used]) if self.training.adaptive else rate
        scale = scales(used)
        sizes = (np.abs(old) - rates * l1 / scale).clip(0) / (1 + 2 * rates * l2 / scale**2)
        current[used] = np.copysign(sizes, old)
        stamped[used] += steps[0] * (current[used] - old).astype(float)

    def model(self) -> SequenceModel:
        """Return a model with the averaged weights so far. Learning can go on."""
        return SequenceModel(self.weights.averaged(), self.labels, self.beam)
