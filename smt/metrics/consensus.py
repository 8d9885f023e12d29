"""Each hypothesis' expected BLEU, with the others of its list as possible references."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, find, insert, key_count, ngram_key
from features.spans import owners_of, places_in_spans
from smt.metrics.bleu import ORDERS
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
    lengths: Array  # int64, per reference


@jit
def _count_reference(
    hypotheses: Sentences, hypothesis: int, column: int, buffers: _NgramBuffers
) -> None:
    end = hypotheses.offsets[hypothesis + 1]
    buffers.lengths[column] = end - hypotheses.offsets[hypothesis]
    for start in range(hypotheses.offsets[hypothesis], end):
        ngram = 0
        for at in range(start, min(start + ORDERS, end)):
            known = key_count(buffers.table)
            ngram = insert(buffers.table, ngram_key(ngram, hypotheses.words[at]))
            if ngram > known:
                for reference in range(PSEUDO_REFERENCES):
                    buffers.counts[ngram, reference] = 0
            buffers.counts[ngram, column] += 1


@jit
def _fill_gains(hypotheses: Sentences, hypothesis: int, count: int, buffers: _NgramBuffers) -> None:
    """BLEU+1 against each reference. The loops over references become vector instructions."""
    matches, end = buffers.matches, hypotheses.offsets[hypothesis + 1]
    length, ngrams = end - hypotheses.offsets[hypothesis], 1.0
    for order in range(ORDERS):
        ngrams *= max(0, length - order) + 1
        for reference in range(PSEUDO_REFERENCES):
            matches[order, reference] = 1
    for start in range(end - length, end):
        ngram = 0
        for order in range(min(ORDERS, end - start)):
            ngram = find(buffers.table, ngram_key(ngram, hypotheses.words[start + order]))
            if ngram == 0:
                break
            earlier = buffers.seen[ngram] if buffers.seen_in[ngram] == hypothesis else np.int16(0)
            buffers.seen[ngram], buffers.seen_in[ngram] = earlier + 1, hypothesis
            for reference in range(PSEUDO_REFERENCES):
                matches[order, reference] += buffers.counts[ngram, reference] > earlier
    for reference in range(PSEUDO_REFERENCES):
        product = np.float32(1 / ngrams)
        for order in range(ORDERS):
            product *= np.float32(matches[order, reference])
        buffers.gains[reference] = np.sqrt(np.sqrt(product))
    for reference in range(count):
        if buffers.lengths[reference] > length:
            buffers.gains[reference] *= math.exp(1 - buffers.lengths[reference] / length)


@kernel
def _fill_expectations(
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
        clear(buffers.table, ORDERS * words)
        for column in range(count):
            _count_reference(hypotheses, by_belief[start + column], column, buffers)
        for hypothesis in range(start, end):
            _fill_gains(hypotheses, hypothesis, count, buffers)
            for belief in range(len(weights)):
                total = np.float32(0)
                for column in range(count):
                    total += weights[belief, start + column] * buffers.gains[column]
                expected[belief, hypothesis] = total


def expected_bleu(hypotheses: Sentences, list_offsets: Array, beliefs: Array) -> Array:
    """Expected BLEU+1, from 0 to 1, for each row of ``beliefs``: unnormalized log probabilities.

    The first row chooses the pseudo-references of a long list.
    """
    owners, starts = owners_of(list_offsets), list_offsets[:-1]
    by_belief = np.lexsort((-beliefs[0], owners))
    is_reference = places_in_spans(list_offsets) < PSEUDO_REFERENCES
    ordered = np.where(is_reference, beliefs[:, by_belief], -np.inf)
    weights = np.exp(ordered - np.maximum.reduceat(ordered, starts, axis=1)[:, owners])
    weights /= np.add.reduceat(weights, starts, axis=1)[:, owners]
    room = ORDERS * np.add.reduceat(hypotheses.lengths[by_belief] * is_reference, starts).max() + 1
    buffers = _NgramBuffers(
        KeyTable.with_room(room),
        np.empty((room, PSEUDO_REFERENCES), np.int16),
        np.zeros(room, np.int16),
        np.full(room, -1),
        np.empty((ORDERS, PSEUDO_REFERENCES), np.int16),
        np.empty(PSEUDO_REFERENCES, np.float32),
        np.empty(PSEUDO_REFERENCES, np.int64),
    )
    expected = np.empty(beliefs.shape, np.float32)
    weights = np.ascontiguousarray(weights, np.float32)
    _fill_expectations(hypotheses, list_offsets, by_belief, weights, buffers, expected)
    return expected


def standardized(scores: Array, list_offsets: Array) -> Array:
    """Scores on a scale that suits any decoder: each list's best is 0 and its median -1."""
    owners = owners_of(list_offsets)
    falling = scores[np.lexsort((-scores, owners))]
    best = falling[list_offsets[:-1]]
    spread = best - falling[(list_offsets[:-1] + list_offsets[1:]) // 2]
    return (scores - best[owners]) / np.where(spread > 0, spread, 1)[owners]
