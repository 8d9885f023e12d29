"""This module has what all rankers share: `Candidates`, their scoring, `Ranker` and ensembles.

Candidates come in *groups*, such as one sentence's n-best list. A *part* is a set of sparse
features that a group's candidates can share. A *chunk* is one `Candidates`, and an epoch may run
over many. A weight table has ``2 ** bits`` slots for hashed features, and then a slot for each
dense feature.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, load_first, prefetch, store
from features.spans import are_below, offsets_of
from features.threads import map_ahead
from learners.structured.weights import AveragedWeights

_PREFETCH_DISTANCE = 32
FLOATS_PER_CACHE_LINE = 16
#: This many candidates are scored at a time.
AT_ONCE = 16
SCORES = Lanes(np.float32, AT_ONCE)


class Candidates(NamedTuple):
    """`Candidates` holds groups of candidates to rank, such as n-best lists, with their costs.

    A candidate has dense features, and sparse features that are the sum of its *parts*. A part is a
    row of the batch ``parts``. A group's candidates usually differ in few parts, so each part is
    stored, scored and updated once per group.

    >>> two = Candidates.plain([[1], [2, 3]], costs=[1, 0], group_offsets=[0, 2])
    >>> two.group_count, two.costs.tolist()
    (1, [1.0, 0.0])
    """

    parts: Batch  # Grouped as the candidates are.
    members: Array  # int32 or uint16: each candidate's parts, counted from its group's first
    member_offsets: Array  # int64, each candidate's span of `members`
    group_offsets: Array  # int64, each group's span of candidates
    dense: Array  # float32, features by candidates
    priors: Array  # float32, added to each candidate's score
    costs: Array  # float32, lower is better

    @classmethod
    def of(cls, batch: Batch) -> Candidates:
        """Make a candidate of each row of a batch, with the row's label as its cost.

        VW's ``shared`` rows are left out, since features of a whole group cannot change a ranking.
        """
        rows = np.flatnonzero(~batch.labels["is_shared"])
        group_offsets = np.searchsorted(rows, batch.group_offsets)
        first_rows = np.repeat(batch.group_offsets[:-1], np.diff(group_offsets))
        return cls(
            batch,
            (rows - first_rows).astype(np.int32),
            np.arange(len(rows) + 1),
            group_offsets,
            np.empty((0, len(rows)), np.float32),
            batch.labels["initial"][rows],
            batch.labels["target"][rows],
        )

    @classmethod
    def plain(
        cls,
        features: list[list[int]],
        costs: Sequence[float] | Array,
        group_offsets: Sequence[int] | Array,
    ) -> Candidates:
        """Build `Candidates` from ``features``, which has a list of hashes for each candidate."""
        hashes = np.concatenate(features).astype(np.uint32)
        offsets = offsets_of(list(map(len, features))), np.array(group_offsets)
        return cls.of(Batch.of(hashes, np.ones(len(hashes), np.float32), *offsets, np.array(costs)))

    @property
    def group_count(self) -> int:
        return len(self.group_offsets) - 1


class GroupBuffers(NamedTuple):
    """`GroupBuffers` holds scratch arrays for scoring and updating one group of candidates.

    They fit the largest group. The per-candidate arrays are padded so that SIMD code may overrun.
    """

    scores: Array  # float32, per candidate
    amounts: Array  # float32, per candidate
    per_part: Array  # float32: the parts' scores, and then how much of each to add

    @classmethod
    def fitting(cls, candidates: Candidates) -> GroupBuffers:
        size = np.diff(candidates.group_offsets).max(initial=0) + AT_ONCE
        parts = np.diff(candidates.parts.group_offsets).max(initial=0)
        return cls(*(np.zeros(length, np.float32) for length in (size, size, parts)))


def checked_order(
    weights: Array, candidates: Candidates, order: Sequence[int] | Array | None = None
) -> Array:
    """Return ``order`` as an array of group indices, or all the indices if it is None.

    Raise an error if ``order``, or the size of ``weights``, would lead a kernel out of bounds.
    """
    slots = len(weights) - len(candidates.dense)
    if slots < 1 or slots & (slots - 1):
        raise ValueError("a weight table needs a power of two of slots, then the dense weights")
    if order is None:
        return np.arange(candidates.group_count)
    order = np.ascontiguousarray(order, np.int64)
    if not are_below(order, candidates.group_count):
        raise IndexError("the order names a group that does not exist")
    return order


@jit
def first_dense_slot(weights: Array, candidates: Candidates) -> int:
    return len(weights) - len(candidates.dense)


@jit
def prefetch_span(array: Array, start: int, end: int, per_cache_line: int) -> None:
    for at in range(start, end, per_cache_line):
        prefetch(array, at)
    prefetch(array, end - 1)


@jit
def prefetch_group(candidates: Candidates, group: int) -> None:
    """Load a group's base scores and dense features into the CPU's cache before they are needed."""
    start, end = candidates.group_offsets[group], candidates.group_offsets[group + 1]
    prefetch_span(candidates.priors, start, end, FLOATS_PER_CACHE_LINE)
    for feature in range(len(candidates.dense)):
        prefetch_span(candidates.dense[feature], start, end, FLOATS_PER_CACHE_LINE)


@jit
def score_group(weights: Array, candidates: Candidates, group: int, buffers: GroupBuffers) -> int:
    """Write the scores of a group's candidates to ``buffers.scores``, and return their number."""
    parts, scores = candidates.parts, buffers.scores
    start = candidates.group_offsets[group]
    size = candidates.group_offsets[group + 1] - start
    dense_slot = first_dense_slot(weights, candidates)
    mask, last_feature = dense_slot - 1, len(parts.hashes) - 1
    for at in range(0, size, AT_ONCE):
        sums = load_first(candidates.priors, start + at, size - at, SCORES)
        for feature in range(len(candidates.dense)):
            values = load_first(candidates.dense[feature], start + at, size - at, SCORES)
            sums = sums + values * weights[dense_slot + feature]
        store(scores, at, sums)
    first_part, end_part = parts.group_offsets[group], parts.group_offsets[group + 1]
    if first_part == end_part:
        return size
    for part in range(first_part, end_part):
        total = np.float32(0)
        for at in range(parts.row_offsets[part], parts.row_offsets[part + 1]):
            prefetch(weights, parts.hashes[min(at + _PREFETCH_DISTANCE, last_feature)] & mask)
            total += weights[parts.hashes[at] & mask] * parts.values[at]
        buffers.per_part[part - first_part] = total
    offsets = candidates.member_offsets
    for at in range(size):
        total = np.float32(0)
        for member in range(offsets[start + at], offsets[start + at + 1]):
            total += buffers.per_part[candidates.members[member]]
        scores[at] += total
    return size


@jit
def clear_parts(candidates: Candidates, group: int, per_part: Array) -> int:
    """Zero the scratch array ``per_part`` for a group's shared feature sets, and count the sets."""
    count = candidates.parts.group_offsets[group + 1] - candidates.parts.group_offsets[group]
    for part in range(count):
        per_part[part] = 0
    return count


@jit
def add_to_parts(
    candidates: Candidates, candidate: int, amount: float | np.float32, per_part: Array
) -> None:
    offsets = candidates.member_offsets
    for member in range(offsets[candidate], offsets[candidate + 1]):
        per_part[candidates.members[member]] += amount


@jit
def part_features(candidates: Candidates, group: int, part: int, per_part: Array) -> range:
    """Return the indices in ``candidates.parts`` of the features in one shared set, or *part*.

    ``per_part`` has each part's coefficient in an update. A part with 0 there gives an empty range.
    """
    parts = candidates.parts
    row = parts.group_offsets[group] + part
    return range(parts.row_offsets[row], parts.row_offsets[row + (per_part[part] != 0)])


@kernel
def _score_all(
    weights: Array, candidates: Candidates, buffers: GroupBuffers, scores: Array
) -> None:
    for group in range(len(candidates.group_offsets) - 1):
        start = candidates.group_offsets[group]
        for at in range(score_group(weights, candidates, group, buffers)):
            scores[start + at] = buffers.scores[at]


def score_candidates(weights: Array, candidates: Candidates) -> Array:
    """Return the score of each of the ``candidates`` under float32 ``weights``; higher is better.

    >>> two = Candidates.plain([[1], [2, 3]], [1, 0], [0, 2])
    >>> score_candidates(np.arange(4, dtype=np.float32), two).tolist()
    [1.0, 5.0]
    """
    checked_order(weights, candidates)
    scores = np.empty(len(candidates.priors), np.float32)
    _score_all(weights, candidates, GroupBuffers.fitting(candidates), scores)
    return scores


@kernel
def _find_best(scores: Array, group_offsets: Array, best: Array) -> None:
    for group in range(len(best)):
        choice = group_offsets[group]
        for at in range(choice + 1, group_offsets[group + 1]):
            if scores[at] > scores[choice]:
                choice = at
        best[group] = choice


def best_of_groups(scores: Array, group_offsets: Array, dtype: type = np.float32) -> Array:
    """Return the position in ``scores`` of each group's highest score, or the first on a tie.

    No group may be empty. The scores are compared as ``dtype``.

    >>> best_of_groups(np.array([1.0, 3.0, 2.0, 2.0]), np.array([0, 2, 4])).tolist()
    [1, 2]
    """
    best = np.empty(len(group_offsets) - 1, np.int64)
    _find_best(np.ascontiguousarray(scores, dtype), group_offsets, best)
    return best


class Ranker:
    """A `Ranker` learns ``size`` weights that score candidates. It is the rankers' base class.

    ``size`` must be a power of two, for the hashed features, plus the number of dense features.

    >>> Ranker(2).weights.averaged().tolist()
    [0.0, 0.0]
    """

    def __init__(self, size: int) -> None:
        self.weights = AveragedWeights.zeros(size)

    def learn(
        self,
        candidates: Candidates,
        order: Sequence[int] | Array | None = None,
        state: object = None,
    ) -> None:
        """Learn from the groups in ``order``, by default all. `Mira`'s `Metric` gets ``state``."""
        self._bind(candidates, checked_order(self.weights.current, candidates, order), state)()

    def _bind(self, candidates: Candidates, order: Array, state: object) -> Callable[[], object]:
        """Return a function that runs one epoch. ``order`` may be shuffled between its calls."""
        raise NotImplementedError


def _shuffled_epochs(
    ranker: Ranker, chunks: Iterable[tuple[Candidates, object]], random: np.random.Generator
) -> Iterator[Array]:
    """Train on the ``chunks`` of data in ever new orders, and yield each epoch's mean weights."""
    # On a few dense features, passing the arguments anew would be a large share of each epoch.
    calls = []
    for candidates, state in chunks:
        order = checked_order(ranker.weights.current, candidates)
        calls.append((order, ranker._bind(candidates, order, state)))
    while True:
        for chunk in random.permutation(len(calls)):
            order, learn = calls[chunk]
            order.sort()
            random.shuffle(order)
            learn()
        yield ranker.weights.averaged()


class RankerEnsemble:
    """A `RankerEnsemble` trains several ``rankers`` on the same data, and averages their weights.

    It is an endless iterator: each step runs an epoch over the ``chunks`` and gives the mean
    weights. Each ranker has its own shuffle, drawn from the ``seed``. Each ranker also calls
    ``states`` once, to get a ``state`` argument of `Ranker.learn` for each chunk. The result does
    not depend on ``threads``.

    >>> from learners.structured.ranking import Perceptron
    >>> ensemble = RankerEnsemble([Perceptron(2)], [Candidates.plain([[0], [1]], [1, 0], [0, 2])])
    >>> next(ensemble).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        rankers: Sequence[Ranker],
        chunks: Sequence[Candidates],
        seed: int = 0,
        threads: int = 1,
        states: Callable[[], Iterable[object]] = lambda: repeat(None),
    ) -> None:
        randoms = np.random.default_rng(seed).spawn(len(rankers))
        self._members = [
            _shuffled_epochs(ranker, zip(chunks, states()), random)
            for ranker, random in zip(rankers, randoms)
        ]
        self._threads = min(threads, len(rankers)) if len(rankers) > 1 else 0
        self._size = len(rankers[0].weights.current)

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        """Run an epoch, and return the mean of the rankers' averaged weights as a new array."""
        weights = np.zeros(self._size, np.float32)
        for averaged in map_ahead(next, self._members, self._threads):
            weights += averaged
        weights /= len(self._members)
        return weights
