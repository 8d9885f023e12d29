"""Each hypothesis' expected BLEU, with the others of its list as possible references."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, find, insert, key_count, ngram_key
from features.spans import owners_of
from smt.metrics.bleu import ORDERS
from smt.text.sentences import Sentences

#: Only a list's likeliest hypotheses stand in for the reference, which keeps the time linear.
WITNESSES = 128


class _Scratch(NamedTuple):
    table: KeyTable
    counts: Array  # int16, n-grams by witnesses
    seen: Array  # int16, each n-gram's count so far in the hypothesis named by `seen_in`
    seen_in: Array  # int64
    matches: Array  # int16, orders by witnesses
    gains: Array  # float32, per witness
    lengths: Array  # int64, per witness


@jit
def _count_witness(hypotheses: Sentences, hypothesis: int, column: int, scratch: _Scratch) -> None:
    end = hypotheses.offsets[hypothesis + 1]
    scratch.lengths[column] = end - hypotheses.offsets[hypothesis]
    for start in range(hypotheses.offsets[hypothesis], end):
        ngram = 0
        for at in range(start, min(start + ORDERS, end)):
            known = key_count(scratch.table)
            ngram = insert(scratch.table, ngram_key(ngram, hypotheses.words[at]))
            if ngram > known:
                for witness in range(WITNESSES):
                    scratch.counts[ngram, witness] = 0
            scratch.counts[ngram, column] += 1


@jit
def _fill_gains(hypotheses: Sentences, hypothesis: int, count: int, scratch: _Scratch) -> None:
    """BLEU+1 against each witness. The loops over witnesses become vector instructions."""
    matches, end = scratch.matches, hypotheses.offsets[hypothesis + 1]
    length, ngrams = end - hypotheses.offsets[hypothesis], 1.0
    for order in range(ORDERS):
        ngrams *= max(0, length - order) + 1
        for witness in range(WITNESSES):
            matches[order, witness] = 1
    for start in range(end - length, end):
        ngram = 0
        for order in range(min(ORDERS, end - start)):
            ngram = find(scratch.table, ngram_key(ngram, hypotheses.words[start + order]))
            if ngram == 0:
                break
            earlier = scratch.seen[ngram] if scratch.seen_in[ngram] == hypothesis else np.int16(0)
            scratch.seen[ngram], scratch.seen_in[ngram] = earlier + 1, hypothesis
            for witness in range(WITNESSES):
                matches[order, witness] += scratch.counts[ngram, witness] > earlier
    for witness in range(WITNESSES):
        product = np.float32(1 / ngrams)
        for order in range(ORDERS):
            product *= np.float32(matches[order, witness])
        scratch.gains[witness] = np.sqrt(np.sqrt(product))
    for witness in range(count):
        if scratch.lengths[witness] > length:
            scratch.gains[witness] *= math.exp(1 - scratch.lengths[witness] / length)


@kernel
def _fill_expectations(
    hypotheses: Sentences,
    list_offsets: Array,
    by_belief: Array,
    weights: Array,
    scratch: _Scratch,
    expected: Array,
) -> None:
    for group in range(len(list_offsets) - 1):
        start, end = list_offsets[group], list_offsets[group + 1]
        count, words = min(end - start, WITNESSES), 0
        for witness in by_belief[start : start + count]:
            words += hypotheses.offsets[witness + 1] - hypotheses.offsets[witness]
        clear(scratch.table, ORDERS * words)
        for column in range(count):
            _count_witness(hypotheses, by_belief[start + column], column, scratch)
        for hypothesis in range(start, end):
            _fill_gains(hypotheses, hypothesis, count, scratch)
            for belief in range(len(weights)):
                total = np.float32(0)
                for column in range(count):
                    total += weights[belief, start + column] * scratch.gains[column]
                expected[belief, hypothesis] = total


def expected_bleu(hypotheses: Sentences, list_offsets: Array, beliefs: Array) -> Array:
    """Expected BLEU+1, from 0 to 1, for each row of ``beliefs``: unnormalized log probabilities.

    The first row chooses the witnesses of a long list.
    """
    owners, starts = owners_of(list_offsets), list_offsets[:-1]
    by_belief = np.lexsort((-beliefs[0], owners))
    is_witness = np.arange(len(owners)) - starts[owners] < WITNESSES
    ordered = np.where(is_witness, beliefs[:, by_belief], -np.inf)
    weights = np.exp(ordered - np.maximum.reduceat(ordered, starts, axis=1)[:, owners])
    weights /= np.add.reduceat(weights, starts, axis=1)[:, owners]
    room = ORDERS * np.add.reduceat(hypotheses.lengths[by_belief] * is_witness, starts).max() + 1
    scratch = _Scratch(
        KeyTable.with_room(room),
        np.empty((room, WITNESSES), np.int16),
        np.zeros(room, np.int16),
        np.full(room, -1),
        np.empty((ORDERS, WITNESSES), np.int16),
        np.empty(WITNESSES, np.float32),
        np.empty(WITNESSES, np.int64),
    )
    expected = np.empty(beliefs.shape, np.float32)
    weights = np.ascontiguousarray(weights, np.float32)
    _fill_expectations(hypotheses, list_offsets, by_belief, weights, scratch, expected)
    return expected


def standardized(scores: Array, list_offsets: Array) -> Array:
    """Scores on a scale that suits any decoder: each list's best is 0 and its median -1."""
    owners = owners_of(list_offsets)
    falling = scores[np.lexsort((-scores, owners))]
    best = falling[list_offsets[:-1]]
    spread = best - falling[(list_offsets[:-1] + list_offsets[1:]) // 2]
    return (scores - best[owners]) / np.where(spread > 0, spread, 1)[owners]
