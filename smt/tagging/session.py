"""Tagging arrays of word ids. Each distinct word is analysed once, when it first appears."""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from smt.corpus import MISSING
from smt.tagging.lexicon import fold
from smt.tagging.model import TagModel
from smt.tagging.words import GrowingWords, Words
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

#: Lattices of this many tokens stay in the processor's cache.
_PIECE_TOKENS = 16384


class Tagged(NamedTuple):
    tags: Array  # int32 (tokens,), into the tagger's `tags`
    lemmas: Array  # int32 (tokens,), into the session's `lemmas`
    scores: Array  # float64 (sentences,), the model's score of the best tags


def checked(sentences: Sentences, vocabulary: Vocabulary) -> Sentences:
    """Sentences that a kernel can trust."""
    words = np.ascontiguousarray(sentences.words, np.int32)
    offsets = np.ascontiguousarray(sentences.offsets, np.int64)
    if offsets[0] or offsets[-1] != len(words) or (np.diff(offsets) < 0).any():
        raise InputError("sentence offsets must rise from 0 to the number of words")
    if len(words) and not 0 <= words.min() <= words.max() < len(vocabulary):
        raise InputError("a word id is not in the vocabulary")
    return Sentences(words, offsets)


def pieces(sentences: Sentences) -> Iterator[tuple[slice, slice, Sentences]]:
    """Runs of sentences: their numbers, their tokens' numbers, and the sentences themselves."""
    words, offsets = sentences
    cuts = np.searchsorted(offsets, np.arange(0, len(words), _PIECE_TOKENS))
    for first, last in pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist()):
        tokens = slice(offsets[first], offsets[last])
        piece = Sentences(words[tokens], offsets[first : last + 1] - offsets[first])
        yield slice(first, last), tokens, piece


def _grown(array: Array, size: int) -> Array:
    return np.pad(array, (0, size - len(array)), constant_values=-1) if size > len(array) else array


class TagSession:
    """A tagger bound to a vocabulary, which may keep growing. Threads may share one."""

    def __init__(self, model: TagModel, vocabulary: Vocabulary) -> None:
        self.model, self.vocabulary = model, vocabulary
        self.lemmas = Vocabulary(clean=str)
        self._lock = threading.Lock()
        self._rows = np.empty(0, np.int32)  # Of each word in `_words`, or -1.
        self._spellings = [""]  # Of each row; the first is `OUTSIDE`.
        self._words = GrowingWords()
        self._lemma_texts: list[str] = []  # Of each candidate; empty if it must be guessed.
        self._lemma_ids = np.empty(0, np.int32)  # Of each candidate that was ever chosen.
        self._unigrams = np.empty((0, 2), np.int32)

    def tag(self, sentences: Sentences) -> Tagged:
        sentences = checked(sentences, self.vocabulary)
        scores = np.zeros(len(sentences.offsets) - 1)
        if not self.model.passes:
            tags, lemmas = self._look_up(sentences.words).T.copy()
            return Tagged(tags, lemmas, scores)
        words, rows = self.describe(sentences)
        chosen = np.empty(len(rows.words), np.int32)
        for numbers, tokens, piece in pieces(rows):
            chosen[tokens], scores[numbers] = self.model.choose(words, piece)
        return Tagged(words.candidates["tag"][chosen], self._lemmas_of(chosen), scores)

    def attested(self, word: str) -> float:
        """A word's count in the training corpus, or infinity if the dictionary has it."""
        with self._lock:
            analyse = self.model.describer.analyse if self.model.passes else None
            if analyse and analyse(word):
                return math.inf
        return sum(reading.times for reading in self.model.lexicon.readings(fold(word)))

    def describe(self, sentences: Sentences) -> tuple[Words, Sentences]:
        """A table that has these words, and the sentences as its rows."""
        with self._lock:
            self._rows = _grown(self._rows, len(self.vocabulary))
            new = np.unique(sentences.words[self._rows[sentences.words] < 0])
            if len(new):
                spellings = list(map(self.vocabulary.words.__getitem__, new.tolist()))
                described, lemmas = self.model.describer.describe(spellings)
                self._words.extend(described)
                self._rows[new] = len(self._spellings) + np.arange(len(new))
                self._spellings += spellings
                self._lemma_texts += lemmas
            return self._words.table, Sentences(self._rows[sentences.words], sentences.offsets)

    def _lemmas_of(self, chosen: Array) -> Array:
        with self._lock:
            words, guess = self._words.table, self.model.lexicon.guess_lemma
            self._lemma_ids = _grown(self._lemma_ids, len(words.candidates))
            new = np.unique(chosen[self._lemma_ids[chosen] < 0])
            rows = np.searchsorted(words.offsets, new, "right") - 1
            tags = words.candidates["tag"][new]
            self._lemma_ids[new] = self.lemmas.add(
                self._lemma_texts[entry] or guess(self._spellings[row], tag)
                for entry, row, tag in zip(new.tolist(), rows.tolist(), tags.tolist())
            )
            return self._lemma_ids[chosen]

    def _look_up(self, words: Array) -> Array:
        """Each word's commonest tag, and its commonest lemma with that tag."""
        with self._lock:
            new = self.vocabulary.words[len(self._unigrams) : len(self.vocabulary)]
            if new:
                tags, lemmas = zip(*map(self._commonest, new))
                found = np.column_stack([np.array(tags, np.int32), self.lemmas.add(lemmas)])
                self._unigrams = np.concatenate([self._unigrams, found])
            return self._unigrams[words]

    def _commonest(self, word: str) -> tuple[int, str]:
        readings = self.model.lexicon.readings(fold(word))
        readings = [each for each in readings if each.form == word] or readings
        if not readings:
            return len(self.model.tags) - 1, word
        counts: Counter[int] = Counter()
        for reading in readings:
            counts[reading.tag] += reading.times
        tag = counts.most_common(1)[0][0]
        lemma = next(each.lemma for each in readings if each.tag == tag)
        return tag, word if lemma == MISSING else lemma
