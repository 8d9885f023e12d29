"""IBM Model 1, with a prior for links near the diagonal: word links, and lexical scores.

The words of its sentences are hashes, such as `stems_of` gives.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array, jit, kernel
from features.key_table import KeyTable, clear, find, insert, ngram_key
from features.spans import offsets_of, places_in_spans
from learners.model_file import StoredModel
from smt.nbest.lists import Links
from smt.text.keys import table_of
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

_STEM_LETTERS, _ROUNDS = 5, 5
#: Training looks at no more pairs of a source word and a target word than this.
MOST_WORD_PAIRS = 8_000_000
#: Links a fifth of the sentence off the diagonal are half as likely.
_TENSION = 25.0
_NO_WORD, _NO_WORD_PRIOR = 0, 0.3
#: Added to each source word's count, so that a rare one does not explain its whole sentence.
_SMOOTHING = 2.0
_UNSEEN, _SPELLED_ALIKE, _WORTH_KEEPING = 1e-3, 0.5, 5e-3
_FLOOR = 0.015


class _Lexicon(NamedTuple):
    table: KeyTable
    probabilities: Array  # float32, of a target stem given a source stem, by number in the table


class _Pairs(NamedTuple):
    """Each source has a span of targets."""

    sources: Sentences
    targets: Sentences
    target_offsets: Array


@jit
def _nearness(source: int, source_count: int, target: int, target_count: int) -> float:
    distance = (source + 0.5) / source_count - (target + 0.5) / target_count
    return 1 / (1 + _TENSION * distance * distance)


@kernel
def _list_choices(pairs: _Pairs, table: KeyTable, keys: Array, found: Array, priors: Array) -> None:
    """For each target word, the pair that it makes with no word and with each source word."""
    clear(table, len(found))
    count = 0
    sources, targets, target_offsets = pairs
    for group in range(len(target_offsets) - 1):
        source = sources.words[sources.offsets[group] : sources.offsets[group + 1]]
        for own in range(target_offsets[group], target_offsets[group + 1]):
            target = targets.words[targets.offsets[own] : targets.offsets[own + 1]]
            for place in range(len(target)):
                for at in range(-1, len(source)):
                    key = ngram_key(source[at] if at >= 0 else _NO_WORD, target[place])
                    found[count] = insert(table, key) - 1
                    keys[found[count]] = key
                    nearness = _nearness(at, len(source), place, len(target))
                    priors[count] = nearness if at >= 0 else _NO_WORD_PRIOR
                    count += 1


@kernel
def _link(lexicon: _Lexicon, pairs: _Pairs, origins: Array) -> None:
    """Each target word's likeliest source word, or -1."""
    table, probabilities = lexicon
    sources, targets, target_offsets = pairs
    for group in range(len(target_offsets) - 1):
        source = sources.words[sources.offsets[group] : sources.offsets[group + 1]]
        for own in range(target_offsets[group], target_offsets[group + 1]):
            start, end = targets.offsets[own], targets.offsets[own + 1]
            for token in range(start, end):
                stem, origins[token] = targets.words[token], -1
                best = _NO_WORD_PRIOR * probabilities[find(table, ngram_key(_NO_WORD, stem))]
                for at in range(len(source)):
                    likelihood = np.float64(probabilities[find(table, ngram_key(source[at], stem))])
                    likelihood += _SPELLED_ALIKE * (source[at] == stem)
                    likelihood *= _nearness(at, len(source), token - start, end - start)
                    if likelihood > best:
                        best, origins[token] = likelihood, at


@kernel
def _sum_logs(lexicon: _Lexicon, pairs: _Pairs, logs: Array) -> None:
    sources, targets, target_offsets = pairs
    for group in range(len(target_offsets) - 1):
        source = sources.words[sources.offsets[group] : sources.offsets[group + 1]]
        for own in range(target_offsets[group], target_offsets[group + 1]):
            for token in range(targets.offsets[own], targets.offsets[own + 1]):
                likelihood = _FLOOR
                for word in source:
                    pair = find(lexicon.table, ngram_key(word, targets.words[token]))
                    likelihood += lexicon.probabilities[pair]
                logs[own] += math.log(likelihood)


def stems_of(sentences: Sentences, vocabulary: Vocabulary) -> Sentences:
    """Words as hashes of their first letters in lower case, so that few pairs teach much."""
    words, places = sentences.distinct(vocabulary)
    hashes = hash_names(word[:_STEM_LETTERS].lower() for word in words)
    return Sentences(hashes.take(places.words), sentences.offsets)


def _choice_counts(sources: Sentences, targets: Sentences) -> Array:
    return (sources.lengths + 1) * targets.lengths


class Aligner:
    """Links each target word to at most one source word.

    ``keys`` and ``probabilities`` are the lexicon that `fit` learns.

    >>> vocabulary = Vocabulary()
    >>> sources = Sentences.of(["a big red house", *["red", "house"] * 9], vocabulary)
    >>> targets = Sentences.of(["une grande maison rouge", *["rouge", "maison"] * 9], vocabulary)
    >>> sources, targets = stems_of(sources, vocabulary), stems_of(targets, vocabulary)
    >>> Aligner.fit(sources, targets).links(sources, targets, np.arange(20)).sources[:4].tolist()
    [0, 1, 3, 2]
    """

    def __init__(self, keys: Array, probabilities: Array) -> None:
        if (keys.dtype, keys.shape) != ("u8", probabilities.shape):
            raise InputError("the model's lexicon is malformed")
        self._keys = np.array(keys)
        with_unseen = np.append(_UNSEEN, probabilities).astype(np.float32)
        self._lexicon = _Lexicon(table_of(self._keys), with_unseen)

    @classmethod
    def fit(cls, sources: Sentences, targets: Sentences) -> Aligner:
        """Learn by EM from pairs of sentences: the first of them, up to `MOST_WORD_PAIRS`."""
        kept = np.flatnonzero(np.cumsum(_choice_counts(sources, targets)) <= MOST_WORD_PAIRS)
        sources, targets = sources.take(kept), targets.take(kept)
        sizes = np.repeat(sources.lengths + 1, targets.lengths)
        starts, count = offsets_of(sizes)[:-1], sizes.sum()
        if not count:
            return cls(np.empty(0, np.uint64), np.empty(0))
        table, keys = KeyTable.with_room(count), np.empty(count, np.uint64)
        found, priors = np.empty(count, np.int32), np.empty(count, np.float32)
        pairs = _Pairs(sources, targets, np.arange(len(kept) + 1))
        _list_choices(pairs, table, keys, found, priors)
        keys = keys[: table.size]
        _, source_of = np.unique(keys >> np.uint64(32), return_inverse=True)
        probabilities = np.ones(len(keys), np.float32)
        for _ in range(_ROUNDS):
            shares = probabilities.take(found) * priors
            shares /= np.add.reduceat(shares, starts).repeat(sizes)
            counts = np.bincount(found, shares)
            totals = np.bincount(source_of, counts) + _SMOOTHING
            probabilities = (counts / totals[source_of] + 1e-12).astype(np.float32)
        is_kept = probabilities >= _WORTH_KEEPING
        return cls(keys[is_kept], probabilities[is_kept])

    def log_likelihoods(self, sources: Sentences, targets: Sentences, offsets: Array) -> Array:
        """Of each target, whatever its order of words. Each source has a span of ``offsets``."""
        logs = np.zeros(len(targets.offsets) - 1)
        _sum_logs(self._lexicon, _Pairs(sources, targets, offsets), logs)
        return logs

    def links(self, sources: Sentences, hypotheses: Sentences, list_offsets: Array) -> Links:
        """The links of ``hypotheses``, whose lists have one of ``sources`` each."""
        origins = np.empty(len(hypotheses.words), np.int32)
        _link(self._lexicon, _Pairs(sources, hypotheses, list_offsets), origins)
        linked = np.flatnonzero(origins >= 0)
        targets = places_in_spans(hypotheses.offsets)[linked].astype(np.int32)
        return Links(origins[linked], targets, np.searchsorted(linked, hypotheses.offsets))

    def to_stored(self) -> StoredModel:
        arrays = {"keys": self._keys, "probabilities": self._lexicon.probabilities[1:]}
        return StoredModel("aligner", {}, arrays)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Aligner:
        return cls(stored.arrays["keys"], stored.arrays["probabilities"])
