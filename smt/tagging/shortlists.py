"""Between two passes: the first one's likely tags, and its best guess, as a row for each token.

The second pass then has few candidates to weigh, and sees what its neighbours probably are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, kernel
from learners.structured.sequence import Lattice
from smt.tagging.words import FACTS, OUTSIDE, TAG_FACTS, WordAnalyser, WordTable
from smt.text.sentences import Sentences

_LEAST_PROBABILITY = 0.002
_FIRST_TAG_FACT = len(FACTS) - len(TAG_FACTS)


class Shortlists(NamedTuple):
    words: WordTable
    sentences: Sentences  # As rows of `words`.
    entries: Array  # Each of its candidates' place among those of the first pass's words.


@kernel
def _keep_likely(lattice: Lattice, marginals: Array, kept: Array, short: WordTable) -> None:
    count = 0
    for token in range(len(lattice.contexts)):
        first, last = lattice.candidate_offsets[token], lattice.candidate_offsets[token + 1]
        best = first
        for candidate in range(first, last):
            if marginals[candidate] > marginals[best]:
                best = candidate
        for candidate in range(first, last):
            kept[count] = candidate
            count += candidate == best or marginals[candidate] > _LEAST_PROBABILITY
        short.offsets[token + 2], short.guesses[token + 1] = count, lattice.labels[best]


def shortlist(
    analyser: WordAnalyser,
    words: WordTable,
    sentences: Sentences,
    lattice: Lattice,
    entries: Array,
    marginals: Array,
) -> Shortlists:
    rows = np.append(np.int32(OUTSIDE), sentences.words)
    by_word = set(WordTable._fields) - {"offsets", "candidates"}
    by_token = {name: getattr(words, name).take(rows, axis=0) for name in by_word}
    short = words._replace(offsets=np.zeros(len(rows) + 1, np.int64), **by_token)
    kept = np.empty(len(marginals) + 1, np.int64)
    _keep_likely(lattice, marginals, kept, short)
    entries, guesses = entries[kept[: short.offsets[-1]]], short.guesses[1:]
    short.facts[1:, _FIRST_TAG_FACT:] = analyser.tag_facts.take(guesses, axis=0)
    np.copyto(short.roles[1:], analyser.tag_roles[guesses], where=~short.is_link_word[1:])
    tokens = Sentences(np.arange(1, len(rows), dtype=np.int32), sentences.offsets)
    return Shortlists(short._replace(candidates=words.candidates.take(entries)), tokens, entries)
