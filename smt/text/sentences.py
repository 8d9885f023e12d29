"""Tokenized text: references and sources as lines, and any sentences as word ids."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.hashing import padded
from features.kernels import Array
from features.spans import split_spans, take_spans
from smt.text.lines import read_lines
from smt.text.vocabulary import Vocabulary


def single_spaced(lines: Iterable[str]) -> list[str]:
    return [" ".join(line.split()) for line in lines]


class Sentences(NamedTuple):
    """Sentence ``s`` is ``words[offsets[s]:offsets[s + 1]]``.

    >>> sentences = Sentences.of(["a b", "", "b"], Vocabulary())
    >>> sentences.words.tolist(), sentences.offsets.tolist()
    ([0, 1, 1], [0, 2, 2, 3])
    """

    words: Array  # int32, ids in a vocabulary
    offsets: Array  # int64

    @classmethod
    def of(cls, lines: Sequence[str], vocabulary: Vocabulary) -> Sentences:
        """Lines split at ASCII white space, as decoders split them."""
        text = padded("\n".join(["", *lines, ""]).encode())
        is_word = text > 32
        edges = np.flatnonzero(is_word[1:] != is_word[:-1]) + 1
        starts, ends = edges[::2], edges[1::2]
        offsets = np.searchsorted(starts, np.flatnonzero(text == 10))
        if len(offsets) != len(lines) + 1:
            raise InputError("a sentence has a line break inside it")
        return cls(vocabulary.add_spans(text, starts, ends - starts), offsets)

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def take(self, chosen: Array) -> Sentences:
        positions, offsets = take_spans(self.offsets, chosen)
        return Sentences(self.words[positions], offsets)

    def lines(self, vocabulary: Vocabulary) -> list[str]:
        words = list(map(vocabulary.words.__getitem__, self.words.tolist()))
        return list(map(" ".join, split_spans(words, self.offsets)))


class Text(NamedTuple):
    """Lines, and the name that messages give them."""

    lines: list[str]
    name: FilePath

    def fitted(self, count: int, expectation: str) -> Text:
        """Exactly ``count`` lines. Blank ones after those are dropped; any other misfit is refused.

        ``expectation`` completes the message "has 5 lines, but ...".
        """
        found = len(self.lines)
        if found < count or any(line.strip() for line in self.lines[count:]):
            cause = f"has {found} line{'s' * (found != 1)}, but {expectation}"
            raise InputError(cause, self.name, min(found, count) + 1)
        return Text(self.lines[:count], self.name)

    @property
    def filled_count(self) -> int:
        """The number of lines, without blank ones at the end."""
        count = len(self.lines)
        while count and not self.lines[count - 1].strip():
            count -= 1
        return count


TextInput: TypeAlias = FilePath | Text | Iterable[str]


def read_text(source: TextInput, name: str = "<text>") -> Text:
    """One sentence a line, from a path or from sentences, which messages then call ``name``.

    >>> read_text(["a b\\n", "c"])
    Text(lines=['a b', 'c'], name='<text>')
    """
    if isinstance(source, Text):
        return source
    if isinstance(source, (str, os.PathLike)):
        return Text(list(read_lines(source)), source)
    return Text([line.rstrip("\r\n") for line in source], name)
