"""This module scores each hypothesis against the hypotheses of its own n-best list.

The list's hypotheses stand in for the unknown reference, as *pseudo-references*. The mean score
against them, weighted by their probabilities, is the expected score that minimum risk decoding
maximizes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.kernels import Array, Kernel, jit, kernel
from features.key_table import KeyTable, clear, find, insert, key_count, ngram_key
from features.spans import owners_of, places_in_spans
from smt.metrics.metric import CorpusMetric
from smt.text.sentences import Sentences

#: Only a list's likeliest hypotheses stand in for the reference, which keeps the time linear.
PSEUDO_REFERENCES = 128


class _NgramBuffers(NamedTuple):
    table: KeyTable
    counts: Array  # int16, n-grams by references
    seen: Array  # int16, each n-gram's count so far in the hypothesis named by `seen_in`
    seen_in: Array  # int64
    matches: Array  # int16, orders by references
    gains: Array  # float32, per reference
    lengths: Array  # int32, per reference


@jit
def _count_reference(
    hypotheses: Sentences, hypothesis: int, column: int, buffers: _NgramBuffers
) -> None:
    end = hypotheses.offsets[hypothesis + 1]
    buffers.lengths[column] = end - hypotheses.offsets[hypothesis]
    for start in range(hypotheses.offsets[hypothesis], end):
        ngram = 0
        for at in range(start, min(start + len(buffers.matches), end)):
            known = key_count(buffers.table)
            ngram = insert(buffers.table, ngram_key(ngram, hypotheses.words[at]))
            if ngram > known:
                for reference in range(PSEUDO_REFERENCES):
                    buffers.counts[ngram, reference] = 0
            buffers.counts[ngram, column] += 1


@jit
def _count_matches(hypotheses: Sentences, hypothesis: int, buffers: _NgramBuffers) -> None:
    """Fill ``buffers.matches`` with a hypothesis' n-gram matches against each pseudo-reference.

    The loops over the pseudo-references are vectorized.
    """
    matches, end = buffers.matches, hypotheses.offsets[hypothesis + 1]
    for order in range(len(matches)):
        for reference in range(PSEUDO_REFERENCES):
            matches[order, reference] = 0
    for start in range(hypotheses.offsets[hypothesis], end):
        ngram = 0
        for order in range(min(len(matches), end - start)):
            ngram = find(buffers.table, ngram_key(ngram, hypotheses.words[start + order]))
            if ngram == 0:
                break
            earlier = buffers.seen[ngram] if buffers.seen_in[ngram] == hypothesis else np.int16(0)
            buffers.seen[ngram], buffers.seen_in[ngram] = earlier + 1, hypothesis
            for reference in range(PSEUDO_REFERENCES):
                matches[order, reference] += buffers.counts[ngram, reference] > earlier


@functools.cache
def _expectation_kernel(fill_gains: Callable[..., None]) -> Kernel[..., None]:
    @kernel
    def fill_expectations(
        hypotheses: Sentences,
        list_offsets: Array,
        by_belief: Array,
        weights: Array,
        buffers: _NgramBuffers,
        expected: Array,
    ) -> None:
        for group in range(len(list_offsets) - 1):
            start, end = list_offsets[group], list_offsets[group + 1]
            count, words = min(end - start, PSEUDO_REFERENCES), 0
            for reference in by_belief[start : start + count]:
                words += hypotheses.offsets[reference + 1] - hypotheses.offsets[reference]
            clear(buffers.table, len(buffers.matches) * words)
            for column in range(count):
                _count_reference(hypotheses, by_belief[start + column], column, buffers)
            for hypothesis in range(start, end):
                _count_matches(hypotheses, hypothesis, buffers)
                length = hypotheses.offsets[hypothesis + 1] - hypotheses.offsets[hypothesis]
                fill_gains(buffers.matches, length, buffers.lengths, count, buffers.gains)
                for belief in range(len(weights)):
                    total = np.float32(0)
                    for column in range(count):
                        total += weights[belief, start + column] * buffers.gains[column]
                    expected[belief, hypothesis] = total

    return fill_expectations


def expected_scores(
    metric: CorpusMetric, hypotheses: Sentences, list_offsets: Array, beliefs: Array
) -> Array:
    """Return each hypothesis' weighted mean score, from 0 to 1, against its list's hypotheses.

    Each row of ``beliefs`` has a score for every hypothesis, and gives one row of the result. The
    mean's weights are the softmax of those scores within each list. Only the `PSEUDO_REFERENCES`
    hypotheses of a list that ``beliefs[0]`` ranks highest serve as references.
    """
    owners, starts = owners_of(list_offsets), list_offsets[:-1]
    by_belief = np.lexsort((-beliefs[0], owners))
    is_reference = places_in_spans(list_offsets) < PSEUDO_REFERENCES
    ordered = np.where(is_reference, beliefs[:, by_belief], -np.inf)
    weights = np.exp(ordered - np.maximum.reduceat(ordered, starts, axis=1)[:, owners])
    weights /= np.add.reduceat(weights, starts, axis=1)[:, owners]
    expected = np.zeros(beliefs.shape, np.float32)
    if metric.pairwise is None:
        sizes = np.diff(list_offsets)
        for column in range(min(sizes.max(), PSEUDO_REFERENCES)):
            places = starts + np.minimum(column, sizes - 1)
            rows = metric.statistics(hypotheses, [hypotheses.take(by_belief[places])], list_offsets)
            shares = weights[:, places] * (column < sizes)
            expected += shares[:, owners] * metric.sentence_scores(rows)
        return expected
    fill_gains, orders = metric.pairwise
    room = orders * np.add.reduceat(hypotheses.lengths[by_belief] * is_reference, starts).max() + 1
    buffers = _NgramBuffers(
        KeyTable.with_room(room),
        np.empty((room, PSEUDO_REFERENCES), np.int16),
        np.zeros(room, np.int16),
        np.full(room, -1),
        np.empty((orders, PSEUDO_REFERENCES), np.int16),
        np.empty(PSEUDO_REFERENCES, np.float32),
        np.empty(PSEUDO_REFERENCES, np.int32),
    )
    weights = np.ascontiguousarray(weights, np.float32)
    _expectation_kernel(fill_gains)(hypotheses, list_offsets, by_belief, weights, buffers, expected)
    return expected


def standardized(scores: Array, list_offsets: Array) -> Array:
    """Shift and scale each list's scores so that its best score is 0 and its median is -1."""
    owners = owners_of(list_offsets)
    falling = scores[np.lexsort((-scores, owners))]
    best = falling[list_offsets[:-1]]
    spread = best - falling[(list_offsets[:-1] + list_offsets[1:]) // 2]
    return (scores - best[owners]) / np.where(spread > 0, spread, 1)[owners]
