"""This module holds tokenized text, either as lines or as sentences of word ids."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.hashing import padded
from features.kernels import Array
from features.spans import offsets_of, split_spans, take_spans
from smt.text.lines import read_lines
from smt.text.vocabulary import Coded, Vocabulary, coded, named

_Item = TypeVar("_Item")


def with_gaps_filled(
    numbered: Iterable[tuple[int, _Item]], size: int, empty: Callable[[], _Item]
) -> Iterator[_Item]:
    """Yield an item for each of ``size`` sentences, with ``empty()`` for a missing sentence.

    ``numbered`` has pairs of a sentence's number and its item, by rising number.

    >>> list(with_gaps_filled([(1, "b")], 3, str))
    ['', 'b', '']
    """
    done = 0
    for number, item in numbered:
        yield from (empty() for _ in range(done, number))
        yield item
        done = number + 1
    yield from (empty() for _ in range(done, size))


def single_spaced(lines: Iterable[str]) -> list[str]:
    return [" ".join(line.split()) for line in lines]


def word_spans_of(text: Array) -> tuple[Array, Array, Array]:
    """Find the words in an array of bytes, splitting at ASCII white space and control characters.

    Return each word's first byte index, each word's length in bytes, and offsets that group the
    words into lines. The text must come from `padded`, and have a line feed before each line and
    after the last.
    """
    is_word = text > 32
    edges = np.flatnonzero(is_word[1:] != is_word[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    return starts, ends - starts, np.searchsorted(starts, np.flatnonzero(text == 10))


class Sentences(NamedTuple):
    """`Sentences` holds word ids. Sentence ``s`` is ``words[offsets[s]:offsets[s + 1]]``.

    >>> sentences = Sentences.of(["a b", "", "b"], Vocabulary())
    >>> sentences.words.tolist(), sentences.offsets.tolist()
    ([0, 1, 1], [0, 2, 2, 3])
    """

    words: Array  # int32, ids in a vocabulary
    offsets: Array  # int64

    @classmethod
    def of(cls, lines: Sequence[str], vocabulary: Vocabulary) -> Sentences:
        """Split lines at ASCII white space, as decoders do, and add the words to the vocabulary."""
        text = padded("\n".join(["", *lines, ""]).encode())
        starts, lengths, offsets = word_spans_of(text)
        if len(offsets) != len(lines) + 1:
            raise InputError("a sentence has a line break inside it")
        return cls(vocabulary.add_spans(text, starts, lengths), offsets)

    @classmethod
    def joined(cls, parts: Sequence[Sentences]) -> Sentences:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.words for part in parts]), offsets_of(lengths))

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def take(self, chosen: Array) -> Sentences:
        positions, offsets = take_spans(self.offsets, chosen)
        return Sentences(self.words[positions], offsets)

    def expanded(self, parts: Sentences) -> Sentences:
        """Replace each word by a sequence of words, as when splitting words into tokens.

        The word with id ``n`` becomes the words of sentence ``n`` of ``parts``.
        """
        words, offsets = parts.take(self.words)
        return Sentences(words, offsets[self.offsets])

    def distinct(self, vocabulary: Vocabulary) -> tuple[Sequence[str], Sentences]:
        """Return the distinct words that occur, and the sentences as indices into those words."""
        words, places = coded(Coded(vocabulary.words, self.words))
        return words, Sentences(places, self.offsets)

    def lines(self, vocabulary: Vocabulary) -> list[str]:
        return list(map(" ".join, split_spans(named(vocabulary.words, self.words), self.offsets)))


class Text(NamedTuple):
    """A `Text` holds lines, and the name by which error messages refer to them."""

    lines: list[str]
    name: FilePath

    def fitted(self, count: int, expectation: str) -> Text:
        """Return the text with exactly ``count`` lines, dropping blank lines at its end if need be.

        Any other mismatch raises an error such as "has 5 lines, but ``expectation``".
        """
        actual = len(self.lines)
        if actual < count or any(line.strip() for line in self.lines[count:]):
            cause = f"has {actual} line{'s' * (actual != 1)}, but {expectation}"
            raise InputError(cause, self.name, min(actual, count) + 1)
        return Text(self.lines[:count], self.name)

    @property
    def filled_count(self) -> int:
        """Return the number of lines, not counting blank lines at the end."""
        count = len(self.lines)
        while count and not self.lines[count - 1].strip():
            count -= 1
        return count


TextInput: TypeAlias = FilePath | Text | Iterable[str]


def read_text(source: TextInput, name: str = "<text>") -> Text:
    """Return a `Text` with one sentence on each line, from a path or from an iterable of strings.

    Error messages refer to a file by its path, and to strings by ``name``.

    >>> read_text(["a\\nb\\n", "c"])
    Text(lines=['a b', 'c'], name='<text>')
    """
    if isinstance(source, Text):
        return source
    if isinstance(source, (str, os.PathLike)):
        return Text(list(read_lines(source)), source)
    lines = list(source)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise InputError(f"a sentence must be a string, not {line!r:.40}", name, number)
    return Text([line.rstrip("\r\n").replace("\n", " ") for line in lines], name)
