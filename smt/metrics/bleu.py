"""This module computes BLEU from a row of statistics per hypothesis. Rows add up over a corpus.

A row is laid out as sacrebleu's: the hypothesis' length, the closest reference's length, the
matches of each order from 1 to 4, then the n-grams of each order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from features.kernels import Array, jit, kernel
from smt.metrics.metric import CorpusMetric
from smt.metrics.ngrams import clipped_matches
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

ORDERS = 4
LENGTH, REFERENCE_LENGTH, MATCHES, NGRAMS, COLUMNS = 0, 1, 2, 2 + ORDERS, 2 + 2 * ORDERS


@kernel
def _fill_rows(
    matches: Array, lengths: Array, list_offsets: Array, reference_lengths: Array, rows: Array
) -> None:
    for group in range(len(list_offsets) - 1):
        for at in range(list_offsets[group], list_offsets[group + 1]):
            length, closest = lengths[at], 0  # A blank line is no reference.
            for size in reference_lengths[group]:
                is_closer = (abs(size - length), size) < (abs(closest - length), closest)
                if closest == 0 or (size > 0 and is_closer):
                    closest = size
            rows[at, LENGTH], rows[at, REFERENCE_LENGTH] = length, closest
            for order in range(ORDERS):
                rows[at, MATCHES + order] = matches[at, order]
                rows[at, NGRAMS + order] = max(0, length - order)


def bleu_statistics(
    hypotheses: Sentences, references: Sequence[Sentences], list_offsets: Array | None = None
) -> Array:
    """Return a row of BLEU's counts (lengths, matches and n-grams) for each hypothesis, as int32.

    Each set of ``references`` has a sentence for each list. Without ``list_offsets``, each
    hypothesis is its own list. All word ids must come from one vocabulary.
    """
    count = len(hypotheses.offsets) - 1
    list_offsets = np.arange(count + 1) if list_offsets is None else list_offsets
    matches = clipped_matches(hypotheses, references, list_offsets, ORDERS)
    reference_lengths = np.stack([sentences.lengths for sentences in references], axis=1)
    statistics = np.empty((count, COLUMNS), np.int32)
    _fill_rows(matches, hypotheses.lengths, list_offsets, reference_lengths, statistics)
    return statistics


def line_statistics(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    vocabulary: Vocabulary | None = None,
) -> Array:
    """Return the `bleu_statistics` of tokenized lines against one or more sets of references.

    The ``vocabulary`` says which spellings count as the same word. By default, spellings that
    differ only in Unicode normalization or in Moses' escapes do.

    >>> line_statistics(["a b"], [["a c"]]).tolist()
    [[2, 2, 1, 0, 0, 0, 2, 1, 0, 0]]
    """
    vocabulary = Vocabulary() if vocabulary is None else vocabulary
    encoded = [Sentences.of(lines, vocabulary) for lines in (hypotheses, *references)]
    return bleu_statistics(encoded[0], encoded[1:])


def brevity_penalty(statistics: Array) -> Array:
    length, reference_length = statistics[..., LENGTH], statistics[..., REFERENCE_LENGTH]
    return np.exp(np.minimum(0, 1 - reference_length / np.maximum(length, 1e-9)))


def precisions(totals: Array) -> Array:
    """Return the share of matching n-grams of each order, from 0 to 100."""
    return 100 * totals[..., MATCHES:NGRAMS] / np.maximum(totals[..., NGRAMS:], 1)


def bleu(totals: Array, smooth: bool = True) -> Array:
    """Return BLEU, from 0 to 100, from a corpus's summed statistics on the last axis.

    ``smooth`` is sacrebleu's default smoothing: the first n-gram order without a match counts as
    1/2 match, the next such order as 1/4, and so on.

    >>> round(float(bleu(line_statistics(["a b c d e"], [["a b c d f"]]).sum(0))), 2)
    66.87
    """
    matches, ngrams = totals[..., MATCHES:NGRAMS], totals[..., NGRAMS:]
    if smooth:
        stand_ins = 0.5 ** np.cumsum(matches == 0, axis=-1) * (ngrams > 0) * (matches[..., :1] > 0)
        matches = np.where(matches > 0, matches, stand_ins)
    mean = np.prod(matches / np.maximum(ngrams, 1), axis=-1) ** (1 / ORDERS)
    return 100 * brevity_penalty(totals) * mean


def sentence_bleu(statistics: Array) -> Array:
    """Return the smoothed sentence BLEU (BLEU+1), from 0 to 1, of each row of ``statistics``.

    As in Moses' ``sentence-bleu``, 1 is added to the matches and the n-gram count of every order.

    >>> sentence_bleu(line_statistics(["a b"], [["a b"]])).tolist()
    [1.0]
    """
    product = np.ones(len(statistics))
    for order in range(ORDERS):
        product *= (statistics[:, MATCHES + order] + 1) / (statistics[:, NGRAMS + order] + 1)
    return np.sqrt(np.sqrt(product)) * brevity_penalty(statistics)


@jit
def _pairwise_bleu(matches: Array, length: int, lengths: Array, count: int, gains: Array) -> None:
    """Fill ``gains`` with one hypothesis' `sentence_bleu` against each of ``count`` references."""
    ngrams = 1.0
    for order in range(ORDERS):
        ngrams *= max(0, length - order) + 1
    for reference in range(count):
        product = np.float32(1 / ngrams)
        for order in range(ORDERS):
            product *= np.float32(matches[order, reference] + 1)
        gains[reference] = np.sqrt(np.sqrt(product))
    for reference in range(count):
        if lengths[reference] > length:
            gains[reference] *= math.exp(1 - lengths[reference] / length)


METRIC = CorpusMetric(
    "BLEU", bleu_statistics, bleu, smoothed=sentence_bleu, pairwise=(_pairwise_bleu, ORDERS)
)
