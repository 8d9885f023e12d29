"""This module relates a corpus' words to the text that they were written as.

A *token* is a piece of the text, and a *gap* is the white space after it. Most tokens are one word.
A *multiword token*, such as the French ``du``, stands for several: ``de le``.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from features.files import FilePath
from features.kernels import Array
from features.spans import offsets_of, owners_at, owners_of
from smt.corpus.corpus import MISSING, Corpus
from smt.text.vocabulary import OtherLines, coded, named

NO_SPACE = "SpaceAfter=No"
TEXT_COMMENT = re.compile(r"# *text *=")
#: Decoders take control characters for white space too.
GAP = re.compile(r"([\s\x00-\x1f]+)")
PARAGRAPH_END = "\n\n"
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9}) *\t")
_NEW_PARAGRAPH = re.compile(r"# *new(par|doc)\b")
_ESCAPES = {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n"}


class Split(NamedTuple):
    """A `Split` holds the words of a token that has several."""

    words: tuple[str, ...]
    #: Whether CoNLL-U has a line for the whole token. If not, the words just have no gaps between.
    is_range: bool


class Surface(NamedTuple):
    """A `Surface` holds sentences as they are written.

    >>> surface = Surface(["du", "pain", "."], [" ", "", " "], np.array([0, 3]), {})
    >>> surface.text(), surface_of(surface.corpus(["# one"], "-"))[:2] == surface[:2]
    ('du pain. ', True)
    """

    tokens: list[str]
    gaps: list[str]
    offsets: Array  # Each sentence's span of the tokens.
    splits: dict[int, Split]  # By token, in order.

    def text(self) -> str:
        return "".join(chain.from_iterable(zip(self.tokens, self.gaps)))

    def lines(self) -> list[str]:
        """Return each sentence's text, with a single space for each gap."""
        pieces = list(map(str.__add__, self.tokens, map(" ".__mul__, map(bool, self.gaps))))
        return ["".join(pieces[a:b]).rstrip(" ") for a, b in pairwise(self.offsets.tolist())]

    def word_offsets(self) -> Array:
        """Return each token's span of the words."""
        sizes = np.ones(len(self.tokens), np.int64)
        sizes[[*self.splits]] = [len(split.words) for split in self.splits.values()]
        return offsets_of(sizes)

    def corpus(self, comments: Sequence[str], source: FilePath) -> Corpus:
        """Return the words as a `Corpus`, with a comment for each sentence and gaps in MISC."""
        starts, spacing = self.word_offsets(), coded(self.gaps).spelled(_misc_for)
        offsets, sizes = starts[self.offsets], np.diff(starts)
        forms = np.array(self.tokens, object).repeat(sizes)
        misc = np.array(spacing.names, object)[spacing.ids].repeat(sizes)
        ranged = np.array([at for at, split in self.splits.items() if split.is_range], np.int64)
        sentences = owners_at(self.offsets, ranged)
        ranges = [
            f"{first}-{first + sizes[at] - 1}\t{self.tokens[at]}"
            + f"\t{MISSING}" * 7
            + f"\t{misc[starts[at]]}"
            for at, first in zip(ranged.tolist(), starts[ranged] - offsets[sentences] + 1)
        ]
        for at, (words, is_range) in self.splits.items():
            forms[starts[at] : starts[at + 1]] = words
            misc[starts[at] : starts[at + 1] - (not is_range)] = MISSING if is_range else NO_SPACE
        every = np.arange(len(comments))
        order = np.argsort(np.concatenate([every, sentences, every]), kind="stable")
        places = np.concatenate([offsets[:-1], starts[ranged], offsets[1:]])[order]
        others = OtherLines(named([*comments, *ranges, *[""] * len(every)], order), places)
        columns = {"form": coded(forms.tolist()), "misc": coded(misc.tolist())}
        return Corpus(columns, offsets, source, others=others)


def _misc_for(gap: str) -> str:
    if gap in ("", " "):
        return MISSING if gap else NO_SPACE
    return "SpacesAfter=" + "".join(_ESCAPES.get(char, f"\\u{ord(char):04X}") for char in gap)


def gap_after(misc: str) -> str:
    return "" if NO_SPACE in misc.split("|") else " "


def _matching_lines(corpus: Corpus, pattern: re.Pattern[str]) -> Iterator[tuple[int, int, int]]:
    """Yield the index, the next word and the sentence of each other line that matches."""
    if corpus.others:
        lines, places = corpus.others
        found = [at for at, match in enumerate(map(pattern.match, lines)) if match]
        sentences = owners_at(corpus.offsets, places[found]).tolist()
        for at, place, sentence in zip(found, places[found].tolist(), sentences):
            if sentence < len(corpus):
                yield at, place, sentence


def multiword_ranges(corpus: Corpus) -> Iterator[tuple[int, slice]]:
    """Yield each multiword token's index in ``corpus.others.lines``, and the slice of its words."""
    end = 0
    for at, start, sentence in _matching_lines(corpus, _RANGE):
        assert corpus.others
        first, last = map(int, corpus.others.lines[at].partition("\t")[0].split("-"))
        if start >= end and last >= first:
            end = min(start + last - first + 1, int(corpus.offsets[sentence + 1]))
            yield at, slice(start, end)


def take_with_text(corpus: Corpus, is_chosen: Array) -> Corpus:
    """Return the sentences for which ``is_chosen`` is true, with all that `surface_of` reads.

    A paragraph still ends where it did, even if the next one's first sentence is left out.
    """
    part = corpus.take(np.flatnonzero(is_chosen))
    if not corpus.others:
        return part
    kept = [at for at, _, _ in _matching_lines(corpus, _NEW_PARAGRAPH)]
    for pattern in (_RANGE, TEXT_COMMENT):
        kept += [at for at, _, sentence in _matching_lines(corpus, pattern) if is_chosen[sentence]]
    lines, places = corpus.others
    order, new_places = np.sort(kept).astype(int), offsets_of(is_chosen[owners_of(corpus.offsets)])
    others = OtherLines(named(lines, order), new_places[places[order]])
    return dataclasses.replace(part, others=others)


def surface_of(corpus: Corpus) -> Surface:
    """Return how a corpus was written. `PARAGRAPH_END` is the gap before ``# newpar``.

    The gaps come from ``SpaceAfter=No`` or, if the corpus never says that, from ``# text``.
    """
    words, spacing = corpus["form"], corpus.coded("misc").spelled(gap_after)
    tokens, gaps = np.array(words, object), np.array(spacing.names, object)[spacing.ids]
    is_first, splits = np.ones(len(words), bool), {}
    lines = corpus.others.lines if corpus.others else []
    for at, span in multiword_ranges(corpus):
        cells = lines[at].split("\t")
        tokens[span.start], gaps[span.start] = cells[1].strip(" "), gap_after(cells[-1])
        is_first[span.start + 1 : span.stop] = False
        splits[span.start] = Split(tuple(words[span]), True)
    numbers = offsets_of(is_first)
    surface = Surface(
        tokens[is_first].tolist(),
        gaps[is_first].tolist(),
        numbers[corpus.offsets],
        {int(numbers[word]): split for word, split in splits.items()},
    )
    for at, _, sentence in _matching_lines(corpus, TEXT_COMMENT) if all(surface.gaps) else ():
        _copy_gaps(lines[at].partition("=")[2].strip(), surface, sentence)
    for _, place, _ in _matching_lines(corpus, _NEW_PARAGRAPH):
        if place:
            surface.gaps[numbers[place] - 1] = PARAGRAPH_END
    return surface


def _copy_gaps(text: str, surface: Surface, sentence: int) -> None:
    """Give a sentence's tokens the gaps that they have in ``text``, if they spell it."""
    start, end = surface.offsets[sentence : sentence + 2]
    gaps, text = [], f"{text} "
    for token in surface.tokens[start:end]:
        if not text.startswith(token):
            return
        gaps.append(" " * text[len(token) : len(token) + 1].isspace())
        text = text[len(token) :].lstrip()
    surface.gaps[start:end] = gaps
