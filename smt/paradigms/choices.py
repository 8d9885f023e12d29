"""From tokens to a lattice: the words that have a choice, their candidates, and their features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, owners_of, take_spans
from learners.structured.ranking import best_of_groups
from learners.structured.sequence import Lattice
from smt.languages.polish_syntax import link_chain, link_tokens
from smt.paradigms.table import Lexicon
from smt.paradigms.templates import Tokens, hash_templates

LONGEST_SENTENCE = 100_000
_CHUNK_TOKENS = 20_000


class Templates(NamedTuple):
    """A model's features. They are saved with it."""

    #: For each group of word classes, facts that are crossed with a candidate's attributes.
    contexts: Mapping[str, Sequence[str]]
    #: Features of a candidate's spelling; a path may also be a fact of the form.
    forms: Sequence[str] = ()
    #: Facts that are crossed with `labels.COMPARISONS`, one with each.
    edges: Sequence[str] = ()


class Words(NamedTuple):
    """Sentences of a lexicon's words, with their forms (symbols) and tags where they are known."""

    words: Array
    offsets: Array
    forms: Array
    tags: Array
    facts: Mapping[str, Array] = {}  # More symbols for each token, such as its source word.

    @classmethod
    def joined(cls, parts: Sequence[Words]) -> Words:
        columns = zip(*((it.words, np.diff(it.offsets), it.forms, it.tags) for it in parts))
        words, sizes, forms, tags = map(np.concatenate, columns)
        facts = {name: np.concatenate([it.facts[name] for it in parts]) for name in parts[0].facts}
        return cls(words, offsets_of(sizes), forms, tags, facts)

    def take(self, chosen: Array) -> Words:
        tokens, offsets = take_spans(self.offsets, chosen)
        facts = {name: fact[tokens] for name, fact in self.facts.items()}
        return Words(self.words[tokens], offsets, self.forms[tokens], self.tags[tokens], facts)


def chunks_of(offsets: Array, order: Array | None = None) -> list[Array]:
    """Divide sentences into runs whose lattices take some tens of megabytes."""
    if (longest := np.diff(offsets).max(initial=0)) > LONGEST_SENTENCE:
        raise InputError(f"a sentence has {longest:,} tokens; the limit is {LONGEST_SENTENCE:,}")
    order = np.arange(len(offsets) - 1) if order is None else order
    chunk = offsets_of(np.diff(offsets)[order])[:-1] // _CHUNK_TOKENS
    return np.split(order, np.flatnonzero(np.diff(chunk)) + 1)


def describe_tokens(lexicon: Lexicon, words: Array, offsets: Array) -> Tokens:
    """All that features may know of sentences, which is what their lemmas and classes tell."""
    tokens = Tokens(offsets, lexicon.symbols)
    for name, column in lexicon.word_facts.items():
        tokens.add_fact(name, column[words])
    link_tokens(tokens)
    return tokens


class Choices:
    """The *positions* are the tokens with several cells; the rest are left out of the chain.

    An *option* is one form at one position, and a *candidate* is one cell of an option.
    """

    def __init__(self, lexicon: Lexicon, words: Array, tokens: Tokens) -> None:
        self.lexicon, self.words, self.tokens = lexicon, words, tokens
        has_choice = np.diff(lexicon.cell_offsets[lexicon.form_offsets])[words] > 1
        self.positions = np.flatnonzero(has_choice)
        link_chain(tokens, np.append(has_choice, False))
        self.forms, self.option_offsets = take_spans(lexicon.form_offsets, words[self.positions])
        self.option_tokens = self.positions[owners_of(self.option_offsets)]
        cells, self.candidate_offsets = take_spans(lexicon.cell_offsets, self.forms)
        self.tags = lexicon.cell_tags[cells]
        self.option_facts = {name: fact[self.forms] for name, fact in lexicon.form_facts.items()}

    def groups(self, templates: Templates) -> list[tuple[Array, Sequence[str]]]:
        """Which positions take each list of context templates."""
        group = self.tokens.facts["group"][self.positions]
        names = self.lexicon.symbols.ids(list(templates.contexts))
        return [(group == name, each) for name, each in zip(names, templates.contexts.values())]

    def contexts(self, templates: Templates) -> Array:
        width = max(map(len, templates.contexts.values()))
        table = np.zeros((len(self.positions), width), np.uint32)
        for members, each in self.groups(templates):
            table[members, : len(each)] = self.tokens.hashed(each, self.positions[members])
        return table

    def read(self, path: str) -> Array:
        """The symbol at the end of a path from each option."""
        if path in self.option_facts:
            return self.option_facts[path]
        return self.per_option(self.tokens.read(path, self.positions))

    def option_features(self, templates: Templates) -> Array:
        hashes = self.lexicon.symbols.hashes
        return hash_templates(templates.forms, lambda it: hashes[self.read(it)], len(self.forms))

    def lattice(self, templates: Templates) -> Lattice:
        return Lattice.of(
            np.searchsorted(self.positions, self.tokens.offsets),
            self.candidate_offsets[self.option_offsets],
            self.tags,
            self.contexts(templates),
            self.per_candidate(np.ascontiguousarray(self.option_features(templates))),
            self.tokens.hashed(templates.edges, self.positions),
        )

    def per_option(self, by_position: Array) -> Array:
        return np.repeat(by_position, np.diff(self.option_offsets), axis=0)

    def per_candidate(self, by_option: Array) -> Array:
        return np.repeat(by_option, np.diff(self.candidate_offsets), axis=0)

    def spelled(self, forms: Array) -> Array:
        """Whether each option is its token's form, given as a symbol for every token."""
        return self.option_facts["form"] == forms[self.option_tokens]

    def marks(self, is_right: Array, tags: Array) -> Array:
        """The right options' candidates that have the option's given tag or, failing that, all."""
        has_form = self.per_candidate(is_right)
        has_both = has_form & (self.tags == self.per_candidate(tags))
        offsets = self.candidate_offsets[self.option_offsets]
        is_exact = np.logical_or.reduceat(has_both, offsets[:-1])
        return np.where(np.repeat(is_exact, np.diff(offsets)), has_both, has_form)

    def gold_marks(self, gold: Words) -> Array:
        return self.marks(self.spelled(gold.forms), gold.tags[self.option_tokens])

    def any_option(self, by_option: Array) -> Array:
        """For each position, whether any of its options is marked."""
        return np.logical_or.reduceat(by_option, self.option_offsets[:-1])

    def likeliest(self, by_candidate: Array) -> tuple[Array, Array, Array]:
        """Each option's total; then each position's best option, and that option's best tag."""
        totals = np.add.reduceat(by_candidate, self.candidate_offsets[:-1])
        options = best_of_groups(totals, self.option_offsets)
        return totals, options, self.best_tags(by_candidate, options)

    def best_tags(self, by_candidate: Array, options: Array) -> Array:
        candidates, offsets = take_spans(self.candidate_offsets, options)
        return self.tags[candidates[best_of_groups(by_candidate[candidates], offsets)]]
