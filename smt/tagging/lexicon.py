"""What the training corpus says of each word, and guesses for the words that it lacks."""

from __future__ import annotations

import bisect
import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.model_file import StoredModel, pack_strings, unpack_strings
from smt.corpus import MISSING
from smt.morphology.edits import shared_length
from smt.morphology.spelling import fold
from smt.text.cells import named

_DIGIT = re.compile(r"\d")
_LETTER = re.compile(r"[^\W_]")
_LONGEST_SUFFIX, _SHORTEST_STEM = 5, 3
_MOST_VOTERS = 9
#: Among this many examples, a word's own readings do not matter.
_MANY = 200
#: Unknown words resemble rare ones, so the examples are the rarer nine tenths of the readings,
#: and all those seen at most this often.
_RARE = 5
#: A suffix's own tags outweigh those of the shorter suffix once it has this many examples.
_SMOOTHING = 4


def endings_of(words: list[str]) -> list[str]:
    """Each word backwards, after a mark of its kind, so that similar words sort together."""
    backwards = _DIGIT.sub("0", fold("\t".join(words)))[::-1].split("\t")[::-1]
    return [_kind(word, ending) + ending for word, ending in zip(words, backwards)]


def _kind(word: str, ending: str) -> str:
    if "0" in ending:
        return "0"
    return "A" if word[:1].isupper() else "a" if _LETTER.search(word) else "."


class Reading(NamedTuple):
    form: str
    tag: int
    lemma: str
    times: int


class TagLexicon:
    """Counts of form, tag and lemma, sorted by the folded form and then commonest first."""

    def __init__(self, forms: list[str], lemmas: list[str], tags: Array, counts: Array) -> None:
        self.forms, self.lemmas, self.tags, self.counts = forms, lemmas, tags, counts
        self._columns = forms, tags.tolist(), lemmas, counts.tolist()
        folded = fold("\n".join(forms)).split("\n")
        self._ends = dict(zip(folded, range(1, len(forms) + 1)))
        self._starts = dict(zip(self._ends, [0, *self._ends.values()]))
        self._shares = functools.lru_cache(2048)(self._find_shares)
        self._voters = functools.lru_cache(1 << 15)(self._find_voters)

    @classmethod
    def count(cls, tokens: Iterable[tuple[str, int, str]]) -> TagLexicon:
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
    def _examples(self) -> tuple[list[str], Array, Array]:
        """The sorted endings of the rare readings, those readings' places, and their tags."""
        rare = np.flatnonzero(self.counts <= max(_RARE, np.quantile(self.counts, 0.9)))
        endings = endings_of(named(self.forms, rare))
        order = np.array(sorted(range(len(rare)), key=endings.__getitem__))
        return named(endings, order), rare[order], self.tags[rare[order]]

    def _similar(self, ending: str) -> slice:
        """The examples whose endings start so."""
        endings = self._examples[0]
        start = bisect.bisect_left(endings, ending)
        return slice(start, bisect.bisect_left(endings, ending + "\U0010ffff", start))

    def examples(self, ending: str) -> tuple[Array, Array]:
        """The rare readings that have one of `endings_of`, and their tags."""
        (_, places, tags), similar = self._examples, self._similar(ending)
        return places[similar], tags[similar]

    @functools.cached_property
    def _sorted(self) -> list[str]:
        return list(self._starts)

    def kin(self, folded: str) -> tuple[int, int]:
        """The likeliest tag of the other word that starts most like this one, or -1.

        Also in how many letters the two differ.
        """
        words, found, longest = self._sorted, (-1, -1), _SHORTEST_STEM - 1
        at = bisect.bisect_left(words, folded)
        after = at + (folded in self._starts)
        for other in sorted(words[max(at - 1, 0) : at] + words[after : after + 1], key=len):
            if (size := shared_length(folded, other)) > longest:
                tag = self._columns[1][self._starts[other]]
                found, longest = (tag, len(folded) + len(other) - 2 * size), size
        return found

    def _find_shares(self, ending: str, tag_count: int, own: range) -> Array:
        """Tag probabilities, smoothed by those of the shorter ending, without ``own`` readings."""
        _, places, tags = self._examples
        if not ending:
            return np.bincount(tags, minlength=tag_count) / len(tags)
        similar = self._similar(ending)
        if similar.stop - similar.start > _MANY:
            own = range(0)
        shorter = (self._find_shares if own else self._shares)(ending[:-1], tag_count, own)
        found = tags[similar]
        if own:
            found = found[(places[similar] < own.start) | (places[similar] >= own.stop)]
        if not len(found):
            return shorter
        counts = np.bincount(found, minlength=tag_count)
        return (counts + _SMOOTHING * shorter) / (len(found) + _SMOOTHING)

    def guess_tags(self, word: str, tag_count: int) -> Array:
        """A probability for each tag, from the word's suffixes.

        The word itself is no example, so that training words are guessed as new ones will be.
        """
        folded = fold(word)
        own = range(self._starts.get(folded, 0), self._ends.get(folded, 0))
        return self._shares(endings_of([word])[0][: 1 + _LONGEST_SUFFIX], tag_count, own)

    def _find_voters(self, ending: str, tag: int) -> list[int]:
        """A few evenly spread readings with this ending and this tag."""
        places, tags = self.examples(ending)
        examples = places[tags == tag]
        return examples[:: 1 + len(examples) // _MOST_VOTERS].tolist()

    def guess_lemma(self, word: str, tag: int) -> str:
        """As taggers before version 3 do: by the most similar words with this very tag."""
        ending = endings_of([word])[0]
        for size in range(min(len(ending), 1 + _LONGEST_SUFFIX), 0, -1):
            voters = self._voters(ending[:size], tag)
            guesses = [_by_analogy(word, self.forms[at], self.lemmas[at]) for at in voters]
            if any(guesses):
                return max(filter(None, guesses), key=guesses.count)
        return word

    def to_stored(self) -> StoredModel:
        strings = {"forms": pack_strings(self.forms), "lemmas": pack_strings(self.lemmas)}
        return StoredModel("lexicon", {}, {**strings, "tags": self.tags, "counts": self.counts})

    @classmethod
    def from_stored(cls, stored: StoredModel, tag_count: int) -> TagLexicon:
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
    shared = shared_length(form.lower(), lemma.lower())
    removed, added = form.lower()[shared:], lemma[shared:]
    if not shared or len(word) <= len(removed) or not word.lower().endswith(removed):
        return None
    stem = word[: len(word) - len(removed)]
    return (stem.lower() if lemma.islower() and not form.islower() else stem) + added
