"""Sentences on their way into a tagger or a parser: taken in any form, checked, and cut up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from smt.corpus.corpus import Corpus
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary

#: A corpus, lists of tokens, or tokenized lines.
SentencesInput: TypeAlias = Corpus | Iterable[str | Sequence[str]]

#: Lattices of this many tokens stay in the processor's cache.
_PIECE_TOKENS = 16384


def corpus_of(sentences: SentencesInput) -> Corpus:
    if isinstance(sentences, Corpus):
        return sentences
    if isinstance(sentences, str):
        raise InputError("give a list of sentences, not one string")
    return Corpus.of(each.split() if isinstance(each, str) else each for each in sentences)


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
