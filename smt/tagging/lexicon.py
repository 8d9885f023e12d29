"""What the training corpus says of each word, and guesses for the words that it lacks."""

from __future__ import annotations

import bisect
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.model_file import StoredModel, pack_strings, unpack_strings
from smt.corpus import MISSING

_DIGIT = re.compile(r"\d")
_LONGEST_SUFFIX = 5
#: Unknown words resemble rare ones, so only readings seen at most this often are examples.
_RARE = 5
#: A suffix's own tags outweigh those of the shorter suffix once it has this many examples.
_SMOOTHING = 4


def fold(word: str) -> str:
    """The spelling under which a word is counted."""
    return unicodedata.normalize("NFC", word).lower().replace("’", "'")


def _ending(word: str) -> str:
    """The word backwards, after a mark of its kind, so that similar words sort together."""
    backwards = _DIGIT.sub("0", fold(word))[::-1]
    kind = "0" if "0" in backwards else "A" if word[:1].isupper() else "a"
    return (kind if any(map(str.isalnum, word)) else ".") + backwards


class Reading(NamedTuple):
    form: str
    tag: int
    lemma: str
    times: int


class Lexicon:
    """Counts of form, tag and lemma, sorted by the folded form and then commonest first."""

    def __init__(self, forms: list[str], lemmas: list[str], tags: Array, counts: Array) -> None:
        self.forms, self.lemmas, self.tags, self.counts = forms, lemmas, tags, counts
        self._columns = forms, tags.tolist(), lemmas, counts.tolist()
        folded = fold("\n".join(forms)).split("\n")
        self._ends = dict(zip(folded, range(1, len(forms) + 1)))
        self._starts = dict(zip(self._ends, [0, *self._ends.values()]))

    @classmethod
    def count(cls, tokens: Iterable[tuple[str, int, str]]) -> Lexicon:
        """From each token's form, tag and lemma."""
        counted = sorted(Counter(tokens).items(), key=lambda it: (fold(it[0][0]), -it[1]))
        forms, tags, lemmas = map(list, zip(*(reading for reading, _ in counted)))
        counts = np.array([times for _, times in counted], np.int32)
        return cls(forms, lemmas, np.array(tags, np.int32), counts)

    def readings(self, folded: str) -> list[Reading]:
        if folded not in self._starts:
            return []
        start, end = self._starts[folded], self._ends[folded]
        return list(map(Reading, *[column[start:end] for column in self._columns]))

    def likeliest_tag(self, folded: str) -> int | None:
        return self._columns[1][self._starts[folded]] if folded in self._starts else None

    @functools.cached_property
    def _examples(self) -> tuple[list[str], Array]:
        """The sorted endings of the rare readings, and those readings' places."""
        rare = np.flatnonzero(self.counts <= max(_RARE, self.counts.min())).tolist()
        endings, places = zip(*sorted([(_ending(self.forms[at]), at) for at in rare]))
        return list(endings), np.array(places)

    def _similar(self, word: str) -> Iterator[Array]:
        """All examples, then those of the word's kind that share ever longer suffixes with it.

        The word itself is never among them, so training words are guessed as new ones would be.
        """
        endings, places = self._examples
        ending, folded = _ending(word), fold(word)
        own_start, own_end = self._starts.get(folded, 0), self._ends.get(folded, 0)
        for size in range(min(len(ending), 1 + _LONGEST_SUFFIX) + 1):
            bounds = (ending[:size], ending[:size] + "\U0010ffff")
            similar = places[slice(*[bisect.bisect_left(endings, bound) for bound in bounds])]
            if own_end and len(similar) < 1000:  # Among more, its share does not matter.
                similar = similar[(similar < own_start) | (similar >= own_end)]
            yield similar

    def guess_tags(self, word: str, tag_count: int) -> Array:
        """A probability for each tag, from the word's suffixes."""
        shares = np.bincount(self.tags[:1], minlength=tag_count).astype(np.float64)
        for similar in self._similar(word):
            counts = self._tag_counts(similar, tag_count)
            shares = (counts + _SMOOTHING * shares) / (len(similar) + _SMOOTHING)
        return shares

    @functools.cached_property
    def _counted(self) -> dict[tuple[int, int], Array]:
        return {}

    def _tag_counts(self, similar: Array, tag_count: int) -> Array:
        if len(similar) < 1000:
            return np.bincount(self.tags[similar], minlength=tag_count)
        key = int(similar[0]), len(similar)
        if key not in self._counted:
            self._counted[key] = np.bincount(self.tags[similar], minlength=tag_count)
        return self._counted[key]

    def guess_lemma(self, word: str, tag: int) -> str:
        """Change the word as the most similar words with this tag are changed."""
        for similar in reversed(list(self._similar(word))[1:]):
            examples = similar[self.tags[similar] == tag][:50].tolist()
            guesses = (_by_analogy(word, self.forms[at], self.lemmas[at]) for at in examples)
            for lemma, _ in Counter(filter(None, guesses)).most_common(1):
                return lemma
        return word

    def to_stored(self) -> StoredModel:
        strings = {"forms": pack_strings(self.forms), "lemmas": pack_strings(self.lemmas)}
        return StoredModel("lexicon", {}, {**strings, "tags": self.tags, "counts": self.counts})

    @classmethod
    def from_stored(cls, stored: StoredModel, tag_count: int) -> Lexicon:
        forms, lemmas = (unpack_strings(stored.arrays[name]) for name in ("forms", "lemmas"))
        tags, counts = (stored.arrays[name].astype(np.int32) for name in ("tags", "counts"))
        is_even = tags.shape == counts.shape == (len(forms),) == (len(lemmas),)
        if not (is_even and tags.min() >= 0 and tags.max() < tag_count and counts.min() > 0):
            raise InputError("the model's lexicon is malformed")
        return cls(forms, lemmas, tags, counts)


def _by_analogy(word: str, form: str, lemma: str) -> str | None:
    """What is to the word as the lemma is to the form, if the word has the ending to remove."""
    if lemma == MISSING:
        return word
    shared = sum(takewhile(bool, map(str.__eq__, form.lower(), lemma.lower())))
    removed, added = form.lower()[shared:], lemma[shared:]
    if not shared or len(word) <= len(removed) or not word.lower().endswith(removed):
        return None
    stem = word[: len(word) - len(removed)]
    return (stem.lower() if lemma.islower() and not form.islower() else stem) + added
