"""A chunk of lists with all that is known of its words, as feature sets see it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from smt.nbest import Lists, Sentences, Vocabulary
from smt.rerank.counted_models import CountedModels
from smt.rerank.features.parts import Events
from smt.templates import HERE, Term, Tokens

if TYPE_CHECKING:
    from smt.trees.phrases import Trees

BOUNDARY = "<s>"


class Readings(NamedTuple):
    """A tag, or what a dictionary allows, for each word."""

    rows: Array  # Per word, into the table.
    table: dict[str, Array]  # Facts by name. The first row is the boundary's.
    lemmas: Array  # Per word.
    scores: Array | None = None  # A tagger's own, per hypothesis.


class View(Tokens):
    """The tokens are each hypothesis' words and then its end, which has the facts of `BOUNDARY`.

    ``symbols`` hashes strings other than words, and keeps them so that features can be named.
    """

    def __init__(self, lists: Lists, sources: Sentences | None, symbols: Vocabulary) -> None:
        words, offsets = lists.hypotheses
        super().__init__(offsets + np.arange(len(offsets)), symbols.hash([BOUNDARY])[0])
        #: Each word's place among the tokens.
        self.words = np.arange(len(words)) + owners_of(offsets)
        self.lists, self.sources, self.symbols = lists, sources, symbols
        #: The lists and the sources before any raw text was tokenized.
        self.as_written = lists, sources
        self.readings: Readings | None = None
        self.trees: Trees | None = None
        #: From outside, in the model's units.
        self.scores: dict[str, Array] = {}
        #: Each merged system's votes, by its label.
        self.votes: dict[str, Array] = {}
        #: What was learned from target-language text, and from other sentences' references.
        self.mono = self.references = CountedModels()
        self.add_word_fact("word", lists.vocabulary.hashes.take(words))

    def add_word_fact(self, name: str, per_word: Array, outside: int | None = None) -> None:
        fill = self.outside if outside is None else outside
        fact = self.facts[name] = np.full(self.nowhere + 1, fill, per_word.dtype)
        fact[self.words] = per_word

    def spelled(self, sentences: Sentences, spell: Callable[[str], str]) -> Array:
        """For each word of some sentences, the hash of what ``spell`` makes of it."""
        words, places = sentences.distinct(self.lists.vocabulary)
        return self.symbols.hash(map(spell, words)).take(places.words)

    def add_readings(self, readings: Readings) -> None:
        self.readings = readings
        self.add_word_fact("lemma", readings.lemmas)
        self.add_word_fact("reading", readings.rows, 0)

    def __getitem__(self, name: str) -> Array:
        """A fact of every token. Those of the readings' table are made on first use."""
        if name not in self.facts:
            assert self.readings is not None, name
            self.facts[name] = self.readings.table[name].take(self.facts["reading"])
        return self.facts[name]

    def column(self, term: Term) -> Array:
        """A term's value for every token."""
        fact = self[term.fact]
        return fact[:-1] if term.place == HERE else fact.take(self.follow(term.place)[:-1])

    def at_each_token(
        self, templates: Sequence[str], column: Callable[[Term], Array] | None = None
    ) -> Events:
        return Events(self.offsets, templates, column or self.column)

    def chosen_words(self, is_chosen: Array) -> tuple[Array, Array]:
        """The words at which a fact is true, and each hypothesis' span of them."""
        chosen = self.words[is_chosen[self.words]]
        return chosen, np.searchsorted(chosen, self.offsets)
