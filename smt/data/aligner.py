"""This module links and scores words by IBM Model 1, with a prior that favours the diagonal.

The *diagonal* pairs each target word with the source word at the same relative position. Sentences
are passed in with each word replaced by a hash, as `stems_of` returns them.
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
#: A link lies within this many source words around the diagonal, so that work grows linearly.
_WINDOW, _NO_WINDOW = 128, 1 << 30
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
    """A `_Pairs` holds source sentences, each paired with any number of target sentences.

    Source ``i`` has the targets ``target_offsets[i]:target_offsets[i + 1]``.
    """

    sources: Sentences
    targets: Sentences
    target_offsets: Array
    window: int


@jit
def _window(width: int, source_count: int, target: int, target_count: int) -> tuple[int, int]:
    """Return the start and the end of the source positions that a target word may be linked to.

    They are up to ``width`` positions around the diagonal.
    """
    middle = target * source_count // target_count
    first = max(0, min(middle - width // 2, source_count - width))
    return first, min(first + width, source_count)


@jit
def _nearness(source: int, source_count: int, target: int, target_count: int) -> float:
    distance = (source + 0.5) / source_count - (target + 0.5) / target_count
    return 1 / (1 + _TENSION * distance * distance)


@kernel
def _list_choices(
    pairs: _Pairs, table: KeyTable, keys: Array, pair_ids: Array, priors: Array
) -> None:
    """List each target word's possible links: to the null word, and to each nearby source word.

    For each link, ``pair_ids`` gets the id of its (source word, target word) pair, and ``priors``
    gets the link's prior weight. ``keys[id]`` gets the hash of the word pair with that id.
    """
    clear(table, len(pair_ids))
    count = 0
    sources, targets, target_offsets = pairs.sources, pairs.targets, pairs.target_offsets
    for group in range(len(target_offsets) - 1):
        source = sources.words[sources.offsets[group] : sources.offsets[group + 1]]
        for sentence in range(target_offsets[group], target_offsets[group + 1]):
            target = targets.words[targets.offsets[sentence] : targets.offsets[sentence + 1]]
            for place in range(len(target)):
                first, last = _window(pairs.window, len(source), place, len(target))
                for at in range(first - 1, last):
                    key = ngram_key(source[at] if at >= first else _NO_WORD, target[place])
                    pair_ids[count] = insert(table, key) - 1
                    keys[pair_ids[count]] = key
                    nearness = _nearness(at, len(source), place, len(target))
                    priors[count] = nearness if at >= first else _NO_WORD_PRIOR
                    count += 1


@kernel
def _link(lexicon: _Lexicon, pairs: _Pairs, origins: Array) -> None:
    """Fill ``origins`` with the position of each target word's likeliest source word, or -1."""
    table, probabilities = lexicon.table, lexicon.probabilities
    sources, targets, target_offsets = pairs.sources, pairs.targets, pairs.target_offsets
    for group in range(len(target_offsets) - 1):
        source = sources.words[sources.offsets[group] : sources.offsets[group + 1]]
        for sentence in range(target_offsets[group], target_offsets[group + 1]):
            start, end = targets.offsets[sentence], targets.offsets[sentence + 1]
            for token in range(start, end):
                stem, origins[token] = targets.words[token], -1
                best = _NO_WORD_PRIOR * probabilities[find(table, ngram_key(_NO_WORD, stem))]
                first, last = _window(pairs.window, len(source), token - start, end - start)
                for at in range(first, last):
                    likelihood = np.float64(probabilities[find(table, ngram_key(source[at], stem))])
                    likelihood += _SPELLED_ALIKE * (source[at] == stem)
                    likelihood *= _nearness(at, len(source), token - start, end - start)
                    if likelihood > best:
                        best, origins[token] = likelihood, at


@kernel
def _sum_logs(lexicon: _Lexicon, pairs: _Pairs, logs: Array) -> None:
    sources, targets, target_offsets = pairs.sources, pairs.targets, pairs.target_offsets
    for group in range(len(target_offsets) - 1):
        source = sources.words[sources.offsets[group] : sources.offsets[group + 1]]
        for sentence in range(target_offsets[group], target_offsets[group + 1]):
            start, end = targets.offsets[sentence], targets.offsets[sentence + 1]
            for token in range(start, end):
                likelihood = _FLOOR
                first, last = _window(pairs.window, len(source), token - start, end - start)
                for word in source[first:last]:
                    pair = find(lexicon.table, ngram_key(word, targets.words[token]))
                    likelihood += lexicon.probabilities[pair]
                logs[sentence] += math.log(likelihood)


def stems_of(sentences: Sentences, vocabulary: Vocabulary) -> Sentences:
    """Return the sentences with each word replaced by a hash of its first 5 letters, lowercased.

    Such crude stems pool the forms of a word, which helps when there is little data.
    """
    words, places = sentences.distinct(vocabulary)
    hashes = hash_names(word[:_STEM_LETTERS].lower() for word in words)
    return Sentences(hashes.take(places.words), sentences.offsets)


def _choice_counts(sources: Sentences) -> Array:
    return np.minimum(sources.lengths, _WINDOW) + 1


def pair_counts(sources: Sentences, targets: Sentences) -> Array:
    """Return, for each sentence pair, how many word pairs `Aligner.fit` would have to consider."""
    return _choice_counts(sources) * targets.lengths


class Aligner:
    """An `Aligner` links each target word to at most one source word.

    ``keys`` and ``probabilities`` are the word pairs and their translation probabilities, which
    `fit` learns. A word can link only to the ``window`` source words nearest the diagonal.

    >>> vocabulary = Vocabulary()
    >>> sources = Sentences.of(["a big red house", *["red", "house"] * 9], vocabulary)
    >>> targets = Sentences.of(["une grande maison rouge", *["rouge", "maison"] * 9], vocabulary)
    >>> sources, targets = stems_of(sources, vocabulary), stems_of(targets, vocabulary)
    >>> Aligner.fit(sources, targets).links(sources, targets, np.arange(20)).sources[:4].tolist()
    [0, 1, 3, 2]
    """

    def __init__(self, keys: Array, probabilities: Array, window: int = _WINDOW) -> None:
        if (keys.dtype, keys.shape) != ("u8", probabilities.shape) or not 0 < window <= _NO_WINDOW:
            raise InputError("the model's lexicon is malformed")
        self._keys, self._window = np.array(keys), int(window)
        with_unseen = np.append(_UNSEEN, probabilities).astype(np.float32)
        self._lexicon = _Lexicon(table_of(self._keys), with_unseen)

    @classmethod
    def fit(cls, sources: Sentences, targets: Sentences) -> Aligner:
        """Learn word translation probabilities by EM, from a limited number of sentence pairs.

        Sentence pairs are taken in order, up to a total of `MOST_WORD_PAIRS` pairs of words.
        """
        kept = np.flatnonzero(np.cumsum(pair_counts(sources, targets)) <= MOST_WORD_PAIRS)
        sources, targets = sources.take(kept), targets.take(kept)
        sizes = np.repeat(_choice_counts(sources), targets.lengths)
        starts, count = offsets_of(sizes)[:-1], sizes.sum()
        if not count:
            return cls(np.empty(0, np.uint64), np.empty(0))
        table, keys = KeyTable.with_room(count), np.empty(count, np.uint64)
        pair_ids, priors = np.empty(count, np.int32), np.empty(count, np.float32)
        pairs = _Pairs(sources, targets, np.arange(len(kept) + 1), _WINDOW)
        _list_choices(pairs, table, keys, pair_ids, priors)
        keys = keys[: table.size]
        _, source_of = np.unique(keys >> np.uint64(32), return_inverse=True)
        probabilities = np.ones(len(keys), np.float32)
        for _ in range(_ROUNDS):
            shares = probabilities.take(pair_ids) * priors
            shares /= np.add.reduceat(shares, starts).repeat(sizes)
            counts = np.bincount(pair_ids, shares)
            totals = np.bincount(source_of, counts) + _SMOOTHING
            probabilities = (counts / totals[source_of] + 1e-12).astype(np.float32)
        is_kept = probabilities >= _WORTH_KEEPING
        return cls(keys[is_kept], probabilities[is_kept])

    def log_likelihoods(self, sources: Sentences, targets: Sentences, offsets: Array) -> Array:
        """Return the IBM Model 1 log likelihood of each target sentence, given its source.

        Source ``i`` has the targets ``offsets[i]:offsets[i + 1]``. Word order does not matter,
        except where a source is longer than the window.
        """
        logs = np.zeros(len(targets.offsets) - 1)
        _sum_logs(self._lexicon, _Pairs(sources, targets, offsets, self._window), logs)
        return logs

    def links(self, sources: Sentences, hypotheses: Sentences, list_offsets: Array) -> Links:
        """Align each hypothesis with the source sentence of its list, and return the links."""
        origins = np.empty(len(hypotheses.words), np.int32)
        _link(self._lexicon, _Pairs(sources, hypotheses, list_offsets, self._window), origins)
        linked = np.flatnonzero(origins >= 0)
        targets = places_in_spans(hypotheses.offsets)[linked].astype(np.int32)
        return Links(origins[linked], targets, np.searchsorted(linked, hypotheses.offsets))

    def to_stored(self) -> StoredModel:
        arrays = {"keys": self._keys, "probabilities": self._lexicon.probabilities[1:]}
        return StoredModel("aligner", {"window": self._window}, arrays)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Aligner:
        window = stored.settings.get("window", _NO_WINDOW)  # Release 0.4.0 had none.
        return cls(stored.arrays["keys"], stored.arrays["probabilities"], window)
