"""BLEU from statistics: a row per hypothesis, which add up over a corpus.

A row is laid out as sacrebleu's: the hypothesis' length, the closest reference's length, the
matches of each order from 1 to 4, then the n-grams of each order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, find, insert, key_count, ngram_key
from features.spans import offsets_of
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

ORDERS = 4
LENGTH, REFERENCE_LENGTH, MATCHES, NGRAMS, COLUMNS = 0, 1, 2, 2 + ORDERS, 2 + 2 * ORDERS


class _ReferenceCounts(NamedTuple):
    """For each n-gram of a list's references."""

    allowed: Array  # Its highest count in one reference.
    used: Array  # Its count so far in the sentence named by `user`.
    user: Array


@jit
def _count_once_more(counts: _ReferenceCounts, ngram: int, sentence: int) -> int:
    used = counts.used[ngram] + 1 if counts.user[ngram] == sentence else 1
    counts.used[ngram], counts.user[ngram] = used, sentence
    return used


@jit
def _learn_reference(
    references: Sentences, which: int, table: KeyTable, counts: _ReferenceCounts
) -> None:
    end = references.offsets[which + 1]
    for start in range(references.offsets[which], end):
        ngram = 0
        for at in range(start, min(start + ORDERS, end)):
            known = key_count(table)
            ngram = insert(table, ngram_key(ngram, references.words[at]))
            if ngram > known:
                counts.allowed[ngram] = 0
            used = _count_once_more(counts, ngram, -1 - which)
            counts.allowed[ngram] = max(counts.allowed[ngram], used)


@kernel
def _fill_statistics(
    hypotheses: Sentences,
    list_offsets: Array,
    references: Sentences,
    per_list: int,
    table: KeyTable,
    counts: _ReferenceCounts,
    statistics: Array,
) -> None:
    for group in range(len(list_offsets) - 1):
        first, last = group * per_list, (group + 1) * per_list
        clear(table, 4 * ORDERS * (references.offsets[last] - references.offsets[first]))
        for which in range(first, last):
            _learn_reference(references, which, table, counts)
        for hypothesis in range(list_offsets[group], list_offsets[group + 1]):
            row, end = statistics[hypothesis], hypotheses.offsets[hypothesis + 1]
            length = end - hypotheses.offsets[hypothesis]
            for start in range(end - length, end):
                ngram = 0
                for order in range(min(ORDERS, end - start)):
                    ngram = find(table, ngram_key(ngram, hypotheses.words[start + order]))
                    if ngram == 0:
                        break
                    used = _count_once_more(counts, ngram, 1 + hypothesis)
                    row[MATCHES + order] += used <= counts.allowed[ngram]
            for order in range(ORDERS):
                row[NGRAMS + order] = max(0, length - order)
            closest = 0  # A blank line is no reference.
            for which in range(first, last):
                size = references.offsets[which + 1] - references.offsets[which]
                is_closer = (abs(size - length), size) < (abs(closest - length), closest)
                if closest == 0 or (size > 0 and is_closer):
                    closest = size
            row[LENGTH], row[REFERENCE_LENGTH] = length, closest


def bleu_statistics(
    hypotheses: Sentences, references: Sequence[Sentences], list_offsets: Array | None = None
) -> Array:
    """A row of int32 for each hypothesis. Each of ``references`` has a sentence for each list.

    Without ``list_offsets``, each hypothesis is a list. All ids are of one vocabulary.
    """
    count = len(hypotheses.offsets) - 1
    list_offsets = np.arange(count + 1) if list_offsets is None else list_offsets
    lists = len(list_offsets) - 1
    if not references or any(len(each.offsets) != lists + 1 for each in references):
        raise ValueError("each set of references needs one sentence for each list")
    joined = Sentences(
        np.concatenate([each.words for each in references]),
        offsets_of(np.concatenate([each.lengths for each in references])),
    )
    by_list = joined.take(np.arange(lists * len(references)).reshape(len(references), -1).T.ravel())
    room = ORDERS * int(np.diff(by_list.offsets[:: len(references)]).max(initial=0))
    counts = _ReferenceCounts(*np.zeros((3, room + 1), np.int64))
    statistics = np.zeros((count, COLUMNS), np.int32)
    table = KeyTable.with_room(4 * room)  # Sparse, because most look-ups fail.
    _fill_statistics(hypotheses, list_offsets, by_list, len(references), table, counts, statistics)
    return statistics


def line_statistics(
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    vocabulary: Vocabulary | None = None,
) -> Array:
    """`bleu_statistics` of tokenized lines, against one or more sets of reference lines.

    The ``vocabulary`` says which spellings are one word; by default, the canonically equal ones.

    >>> line_statistics(["a b"], [["a c"]]).tolist()
    [[2, 2, 1, 0, 0, 0, 2, 1, 0, 0]]
    """
    vocabulary = Vocabulary() if vocabulary is None else vocabulary
    encoded = [Sentences.of(lines, vocabulary) for lines in (hypotheses, *references)]
    return bleu_statistics(encoded[0], encoded[1:])


def brevity_penalty(statistics: Array) -> Any:
    length, reference_length = statistics[..., LENGTH], statistics[..., REFERENCE_LENGTH]
    return np.exp(np.minimum(0, 1 - reference_length / np.maximum(length, 1e-9)))


def precisions(totals: Array) -> Array:
    """The share of matching n-grams of each order, from 0 to 100."""
    return 100 * totals[..., MATCHES:NGRAMS] / np.maximum(totals[..., NGRAMS:], 1)


def bleu(totals: Array, smooth: bool = True) -> Any:
    """BLEU from 0 to 100 of summed rows, or of each of many such sums.

    As in sacrebleu, the k-th order without a match counts ``2 ** -k`` matches if ``smooth``.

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
    """BLEU+1 of each row from 0 to 1, as Moses' ``sentence-bleu``: 1 is added to every order.

    >>> sentence_bleu(line_statistics(["a b"], [["a b"]])).tolist()
    [1.0]
    """
    product = np.ones(len(statistics))
    for order in range(ORDERS):
        product *= (statistics[:, MATCHES + order] + 1) / (statistics[:, NGRAMS + order] + 1)
    return np.sqrt(np.sqrt(product)) * brevity_penalty(statistics)
