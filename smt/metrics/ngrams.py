"""This module counts the word or character n-grams that hypotheses share with references."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, find, insert, key_count, ngram_key
from smt.text.sentences import Sentences


class _ReferenceCounts(NamedTuple):
    """A `_ReferenceCounts` tracks how often each reference n-gram may match, and has matched."""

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
    references: Sentences, which: int, orders: int, table: KeyTable, counts: _ReferenceCounts
) -> None:
    end = references.offsets[which + 1]
    for start in range(references.offsets[which], end):
        ngram = 0
        for at in range(start, min(start + orders, end)):
            known = key_count(table)
            ngram = insert(table, ngram_key(ngram, references.words[at]))
            if ngram > known:
                counts.allowed[ngram] = 0
            used = _count_once_more(counts, ngram, -1 - which)
            counts.allowed[ngram] = max(counts.allowed[ngram], used)


@kernel
def _fill_matches(
    hypotheses: Sentences,
    list_offsets: Array,
    references: Sentences,
    per_list: int,
    table: KeyTable,
    counts: _ReferenceCounts,
    matches: Array,
) -> None:
    orders = matches.shape[1]
    for group in range(len(list_offsets) - 1):
        first, last = group * per_list, (group + 1) * per_list
        clear(table, 4 * orders * (references.offsets[last] - references.offsets[first]))
        for which in range(first, last):
            _learn_reference(references, which, orders, table, counts)
        for hypothesis in range(list_offsets[group], list_offsets[group + 1]):
            end = hypotheses.offsets[hypothesis + 1]
            for start in range(hypotheses.offsets[hypothesis], end):
                ngram = 0
                for order in range(min(orders, end - start)):
                    ngram = find(table, ngram_key(ngram, hypotheses.words[start + order]))
                    if ngram == 0:
                        break
                    used = _count_once_more(counts, ngram, 1 + hypothesis)
                    matches[hypothesis, order] += used <= counts.allowed[ngram]


def clipped_matches(
    hypotheses: Sentences, references: Sequence[Sentences], list_offsets: Array, orders: int
) -> Array:
    """Count matching n-grams, with a row for each hypothesis and a column for each n-gram order.

    An n-gram matches at most as often as a single reference has it. Each set of ``references`` has
    a sentence for each list. All word ids must come from one vocabulary.
    """
    lists = len(list_offsets) - 1
    if not references or any(len(sentences.offsets) != lists + 1 for sentences in references):
        raise ValueError("each set of references needs one sentence for each list")
    joined = Sentences.joined(references)
    by_list = joined.take(np.arange(lists * len(references)).reshape(len(references), -1).T.ravel())
    room = orders * int(np.diff(by_list.offsets[:: len(references)]).max(initial=0))
    counts = _ReferenceCounts(*np.zeros((3, room + 1), np.int64))
    matches = np.zeros((len(hypotheses.offsets) - 1, orders), np.int32)
    table = KeyTable.with_room(4 * room)  # Sparse, because most look-ups fail.
    _fill_matches(hypotheses, list_offsets, by_list, len(references), table, counts, matches)
    return matches
