"""This module computes METEOR as Banerjee and Lavie (2005) do, and also matches phrases."""

from __future__ import annotations

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.languages import INFLECTED, language_for
from smt.text.lines import read_lines
from smt.text.vocabulary import canonical, lowered

ALPHA, BETA, GAMMA = 0.9, 3.0, 0.5
_BEAM = 40
#: Only this many of a word's nearest matches are tried, so that repeated words take linear time.
_MOST_MATCHES = 64
_STEMMERS = {
    **{"ar": "arabic", "da": "danish", "de": "german", "en": "english", "es": "spanish"},
    **{"fi": "finnish", "fr": "french", "hu": "hungarian", "it": "italian", "nl": "dutch"},
    **{"no": "norwegian", "pt": "portuguese", "ro": "romanian", "ru": "russian"},
    **{"sv": "swedish", "tr": "turkish"},
}
_Phrase = tuple[str, ...]


class _Match(NamedTuple):
    size: int  # The number of words in the hypothesis.
    start: int  # The span of words in the reference.
    end: int


def _roots_in(lang: str | None) -> Callable[[str], Iterable[str]]:
    """Return a function that gives a word's lemmas if there is a dictionary, or else its stem."""
    if lang is None:
        return lambda _: ()
    if (dictionary := language_for(lang).dictionary()) is not None:
        return lambda word: [analysis.lemma.lower() for analysis in dictionary.analyses(word)]
    if lang not in _STEMMERS:
        known = [*(str(language.code) for language in INFLECTED), *_STEMMERS]
        raise InputError(f"METEOR has no stemmer for '{lang}', only for {', '.join(known)}")
    import snowballstemmer

    stemmer = snowballstemmer.stemmer(_STEMMERS[lang])
    return lambda word: [stemmer.stemWord(word)]


class Meteor:
    """A `Meteor` aligns a hypothesis with a reference, and counts the matches.

    Words match if they are equal, share a lemma or stem, or are on the same line of the
    ``synonyms`` file. Phrases match if the ``paraphrases`` file pairs them.

    >>> round(float(meteor(Meteor("en").statistics("the cats sat", "the cat sat"))), 1)
    98.1
    """

    def __init__(
        self,
        lang: str | None = None,
        synonyms: FilePath | None = None,
        paraphrases: FilePath | None = None,
    ) -> None:
        roots = _roots_in(lang)
        synsets: defaultdict[str, list[int]] = defaultdict(list)
        for number, line in enumerate(read_lines(synonyms) if synonyms else ()):
            for word in re.findall(r"[^\s,;]+", canonical(line).lower()):
                synsets[word].append(number)

        def keys(word: str) -> frozenset[str | int]:
            forms = [word, *roots(word)]
            return frozenset([*forms, *(n for form in forms for n in synsets.get(form, ()))])

        self._keys = functools.cache(keys)
        self._paraphrases = _read_paraphrases(paraphrases) if paraphrases else {}
        self._longest = max(map(len, self._paraphrases), default=0)

    def statistics(self, hypothesis: str, reference: str) -> Array:
        """Align the two sentences, and return the five counts that `meteor` needs.

        They are the lengths of the hypothesis and the reference, the number of matched words in
        each, and the number of chunks, which are unbroken sequences of matches.
        """
        ours, theirs = (tuple(lowered(line).split()) for line in (hypothesis, reference))
        return np.array([len(ours), len(theirs), *_align(self._matches(ours, theirs))])

    def _matches(self, ours: _Phrase, theirs: _Phrase) -> Iterator[list[_Match]]:
        """Yield, for each word of the hypothesis, the matches that start there."""
        places: defaultdict[str | int, list[int]] = defaultdict(list)
        for place, word in enumerate(theirs):
            for key in self._keys(word):
                places[key].append(place)
        for at, word in enumerate(ours):
            expected = at * len(theirs) // len(ours)
            starts = {n for key in self._keys(word) for n in _near(places[key], expected)}
            matches = [_Match(1, start, start + 1) for start in sorted(starts)]
            for size in range(1, min(self._longest, len(ours) - at) + 1):
                for phrase in self._paraphrases.get(ours[at : at + size], ()):
                    spans = ((n, n + len(phrase)) for n in _near(places[phrase[0]], expected))
                    matches += [_Match(size, a, b) for a, b in spans if theirs[a:b] == phrase]
            yield matches


def _near(places: list[int], expected: int) -> list[int]:
    middle = bisect.bisect(places, expected)
    first = max(0, min(middle - _MOST_MATCHES // 2, len(places) - _MOST_MATCHES))
    return places[first : first + _MOST_MATCHES]


def _align(matches: Iterable[list[_Match]]) -> tuple[int, int, int]:
    """Find by beam search the matches that cover the most words in the fewest chunks.

    A chunk is an unbroken sequence of matches. Return the number of covered words in the
    hypothesis, that in the reference, and the number of chunks.
    """
    # A state is the reference's covered words, as bits, and where the current chunk would go on.
    # Its rank is a tuple: words covered on both sides, -chunks, words covered in the hypothesis.
    beams: defaultdict[int, dict[tuple[int, int], tuple[int, int, int]]] = defaultdict(dict)
    beams[0][0, -1] = (0, 0, 0)

    def offer(at: int, state: tuple[int, int], rank: tuple[int, int, int]) -> None:
        beams[at][state] = max(rank, beams[at].get(state, rank))

    for at, options in enumerate(matches):
        kept = sorted(beams.pop(at).items(), key=lambda entry: entry[1], reverse=True)[:_BEAM]
        for (covered, open_end), (both, minus_chunks, ours) in kept:
            offer(at + 1, (covered, -1), (both, minus_chunks, ours))
            for size, start, end in options:
                bits = (1 << end) - (1 << start)
                if not covered & bits:
                    chunks = minus_chunks - (start != open_end)
                    rank = (both + size + end - start, chunks, ours + size)
                    offer(at + size, (covered | bits, end), rank)
    (last,) = beams.values()
    both, minus_chunks, ours = max(last.values())
    return ours, both - ours, -minus_chunks


def _read_paraphrases(path: FilePath) -> dict[_Phrase, list[_Phrase]]:
    table: defaultdict[_Phrase, list[_Phrase]] = defaultdict(list)
    for number, line in enumerate(read_lines(path), 1):
        sides = re.split(r"\|\|\||\t", line.strip())
        pair = [tuple(canonical(side).lower().split()) for side in sides]
        if pair := [side for side in pair if side]:
            if len(pair) != 2:
                raise InputError("a line of paraphrases reads 'PHRASE ||| PHRASE'", path, number)
            table[pair[0]].append(pair[1])
            table[pair[1]].append(pair[0])
    return dict(table)


def meteor(totals: Array) -> Array:
    """Return METEOR, from 0 to 100, from summed `Meteor.statistics` on the last axis."""
    ours, theirs, ours_matched, theirs_matched, chunks = np.moveaxis(totals, -1, 0)
    precision, recall = ours_matched / np.maximum(ours, 1), theirs_matched / np.maximum(theirs, 1)
    mean = precision * recall / np.maximum(ALPHA * precision + (1 - ALPHA) * recall, 1e-30)
    fragmentation = chunks / np.maximum((ours_matched + theirs_matched) / 2, 1)
    return 100 * mean * (1 - GAMMA * fragmentation**BETA)
