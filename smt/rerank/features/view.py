"""A chunk of lists with all that is known of its words, as feature sets see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from features.spans import owners_of
from smt.nbest import Lists
from smt.rerank.features.parts import Events
from smt.text.sentences import Sentences
from smt.text.vocabulary import composed

if TYPE_CHECKING:
    from smt.trees.phrases import Trees

BOUNDARY = "<s>"
_MARGIN = 2


class Symbols:
    """Hashes strings other than words, and remembers them so that features can be named."""

    def __init__(self) -> None:
        self.names: dict[int, str] = {}
        #: While this is set, feature sets also spell out what they hash in kernels.
        self.is_naming = False

    def __call__(self, strings: Iterable[str]) -> Array:
        strings = list(map(composed, strings))
        hashes = hash_names(strings)
        self.names.update(zip(hashes.tolist(), strings))
        return hashes


class Slots(NamedTuple):
    """Sentences laid out with two boundary slots around each, so that windows need no tests."""

    of_words: Array  # Each word's slot.
    starts: Array  # Each sentence's first slot, and where one more sentence would start.

    @classmethod
    def of(cls, sentences: Sentences) -> Slots:
        margins = _MARGIN * np.arange(1, len(sentences.offsets) + 1)
        words = np.arange(len(sentences.words)) + margins[owners_of(sentences.offsets)]
        return cls(words, sentences.offsets + margins)

    def spread(self, per_word: Array, boundary: object) -> Array:
        per_slot = np.full(self.starts[-1] + 1, boundary, per_word.dtype)
        per_slot[self.of_words] = per_word
        return per_slot

    def words_and_ends(self) -> tuple[Array, Array]:
        """The slots of the words and of the boundary after each sentence, and their offsets."""
        chosen = self.spread(np.ones(len(self.of_words), bool), False)
        chosen[self.starts[1:] - _MARGIN] = True
        return np.flatnonzero(chosen), self.starts - np.arange(len(self.starts)) - _MARGIN

    def previous(self, is_wanted: Array) -> Array:
        """For each slot, the nearest wanted one before it in its sentence, or a boundary."""
        marks = self.spread(is_wanted[self.of_words], True) * np.arange(len(is_wanted))
        return np.append(0, np.maximum.accumulate(marks)[:-1])

    def following(self, is_wanted: Array) -> Array:
        last = len(is_wanted) - 1
        marks = np.where(self.spread(is_wanted[self.of_words], True), np.arange(last + 1), last)
        return np.append(np.minimum.accumulate(marks[::-1])[::-1][1:], last)


class Readings(NamedTuple):
    """A tag, or what a dictionary allows, for each slot."""

    rows: Array  # Per slot, into the table.
    table: dict[str, Array]
    lemmas: Array  # Per slot.
    scores: Array | None = None  # A tagger's own, per hypothesis.

    def column(self, name: str) -> Array:
        return self.lemmas if name == "lemma" else self.table[name][self.rows]


class View:
    """Named per-slot columns, made on first use, and templates over them.

    In a template, ``word`` is the column at the event's slot, ``word[-1]`` at the slot before,
    and ``word[verb]`` at the slot that the column ``verb`` points to.
    """

    def __init__(self, lists: Lists, sources: Sentences | None, symbols: Symbols) -> None:
        self.lists, self.sources, self.symbols = lists, sources, symbols
        self.slots = Slots.of(lists.hypotheses)
        self.boundary = symbols([BOUNDARY])[0]
        self.readings: Readings | None = None
        self.trees: Trees | None = None
        words = lists.vocabulary.hashes[lists.hypotheses.words]
        self.columns = {"word": self.slots.spread(words, self.boundary)}

    def __getitem__(self, name: str) -> Array:
        if name not in self.columns:
            assert self.readings is not None, name
            self.columns[name] = self.readings.column(name)
        return self.columns[name]

    def locate(self, term: str, slots: Array) -> tuple[str, Array]:
        """The column's name and the slots that a term of a template stands for."""
        name, _, place = term.rstrip("]").partition("[")
        if not place:
            return name, slots
        return name, slots + int(place) if place[0] in "+-" else self[place][slots]

    def at(self, term: str, slots: Array) -> Array:
        name, places = self.locate(term, slots)
        return self[name][places]

    def windows(
        self, templates: Sequence[str], read: Callable[[str, Array], Array] | None = None
    ) -> Events:
        """An event at each word and at each hypothesis' end."""
        slots, offsets = self.slots.words_and_ends()
        return Events(offsets, templates, lambda term: (read or self.at)(term, slots))

    def chosen_words(self, is_chosen: Array) -> tuple[Array, Array]:
        """The slots of the words at which a column is true, and each hypothesis' span of them."""
        slots = self.slots.of_words[is_chosen[self.slots.of_words]]
        return slots, np.searchsorted(slots, self.slots.starts)
