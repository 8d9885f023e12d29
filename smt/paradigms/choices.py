"""From tokens to a lattice: the words that have a choice, their candidates, and their features."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of, owners_of, split_by_size, take_spans
from learners.structured.ranking import best_of_groups
from learners.structured.sequence import Labels, Lattice
from smt.paradigms.labels import labels_of
from smt.paradigms.table import NOTHING, Paradigms
from smt.templates import HERE, Term, Tokens, template_set, with_seed_of

LONGEST_SENTENCE = 100_000
_CHUNK_TOKENS = 20_000


class ChoiceTemplates(NamedTuple):
    """A model's features. They are saved with it."""

    #: For each group of word classes, facts that are crossed with a candidate's attributes.
    contexts: Mapping[str, Sequence[str]]
    #: Features of a candidate's spelling; a term may also be a fact of the form.
    forms: Sequence[str] = ()
    #: Facts that are crossed with `labels.COMPARISONS`, one with each.
    edges: Sequence[str] = ()

    def migrated(self) -> ChoiceTemplates:
        """Templates of version 1 in today's notation."""
        contexts = {group: list(map(migrated, each)) for group, each in self.contexts.items()}
        forms, edges = (list(map(migrated, each)) for each in (self.forms, self.edges))
        return ChoiceTemplates(contexts, forms, edges)


def migrated(template: str) -> str:
    """A template of version 1 in today's notation, with the hashes that it had.

    >>> migrated("class verb.-1.lemma").partition(" #")[0]
    'class lemma[verb.-1]'
    """
    paths = (path.rpartition(".") for path in template.split())
    terms = (f"{fact}[{place}]" if place else fact for place, _, fact in paths)
    return with_seed_of(template, " ".join(terms))


class Lemmatized(NamedTuple):
    """Sentences of a table's words, with their forms (symbols) and tags where they are known."""

    words: Array
    offsets: Array
    forms: Array
    tags: Array
    facts: Mapping[str, Array] = {}  # More symbols for each token, such as its source word.

    @classmethod
    def joined(cls, parts: Sequence[Lemmatized]) -> Lemmatized:
        columns = zip(*((it.words, np.diff(it.offsets), it.forms, it.tags) for it in parts))
        words, sizes, forms, tags = map(np.concatenate, columns)
        facts = {name: np.concatenate([it.facts[name] for it in parts]) for name in parts[0].facts}
        return cls(words, offsets_of(sizes), forms, tags, facts)

    def take(self, chosen: Array) -> Lemmatized:
        tokens, offsets = take_spans(self.offsets, chosen)
        facts = {name: fact[tokens] for name, fact in self.facts.items()}
        return Lemmatized(self.words[tokens], offsets, self.forms[tokens], self.tags[tokens], facts)


def chunks_of(offsets: Array, order: Array | None = None) -> list[Array]:
    """Divide sentences into runs whose lattices take some tens of megabytes."""
    if (longest := np.diff(offsets).max(initial=0)) > LONGEST_SENTENCE:
        raise InputError(f"a sentence has {longest:,} tokens; the limit is {LONGEST_SENTENCE:,}")
    order = np.arange(len(offsets) - 1) if order is None else order
    return split_by_size(order, np.diff(offsets)[order], _CHUNK_TOKENS)


class Choices:
    """The *positions* are the tokens with several cells; the rest are left out of the chain.

    An *option* is one form at one position, and a *candidate* is one cell of an option.
    Features know only what lemmas and classes tell, and the symbols in ``facts``.
    """

    def __init__(
        self, paradigms: Paradigms, words: Array, offsets: Array, facts: Mapping[str, Array] = {}
    ) -> None:
        hashes, language = paradigms.symbols.hashes, paradigms.language
        self.paradigms, self.words = paradigms, words
        self.tokens = Tokens(offsets, outside=hashes[NOTHING])
        of_words = {name: column[words] for name, column in paradigms.word_facts.items()}
        for name, symbols in {**of_words, **facts}.items():
            self.tokens.add_fact(name, hashes[symbols])
        has_choice = np.diff(paradigms.cell_offsets[paradigms.form_offsets])[words] > 1
        self.positions = np.flatnonzero(has_choice)
        language.link_tokens(self.tokens, np.append(has_choice, False))
        self.forms, self.option_offsets = take_spans(paradigms.form_offsets, words[self.positions])
        self.option_tokens = self.positions[owners_of(self.option_offsets)]
        cells, self.candidate_offsets = take_spans(paradigms.cell_offsets, self.forms)
        self.tags = paradigms.cell_tags[cells]
        self.option_facts = {name: fact[self.forms] for name, fact in paradigms.form_facts.items()}

    def groups(self, templates: ChoiceTemplates) -> list[tuple[Array, Sequence[str]]]:
        """Which positions take each list of context templates."""
        group = self.tokens.facts["group"][self.positions]
        names = hash_names(templates.contexts)
        return [(group == name, each) for name, each in zip(names, templates.contexts.values())]

    def hashed(self, templates: Iterable[str], tokens: Array) -> Array:
        """The hashes of some tokens by templates."""
        read = functools.partial(self.tokens.read, tokens=tokens)
        return template_set(*templates).hash_columns(read, len(tokens))

    def contexts(self, templates: ChoiceTemplates) -> Array:
        width = max(map(len, templates.contexts.values()))
        table = np.zeros((len(self.positions), width), np.uint32)
        for members, each in self.groups(templates):
            table[members, : len(each)] = self.hashed(each, self.positions[members])
        return table

    def is_option_fact(self, term: Term) -> bool:
        return term.place == HERE and term.fact in self.option_facts

    def option_features(self, templates: ChoiceTemplates) -> Array:
        def read(term: Term) -> Array:
            if self.is_option_fact(term):
                return self.paradigms.symbols.hashes[self.option_facts[term.fact]]
            return self.tokens.read(term, self.option_tokens)

        return template_set(*templates.forms).hash_columns(read, len(self.forms))

    def lattice(self, templates: ChoiceTemplates) -> Lattice:
        return Lattice.of(
            np.searchsorted(self.positions, self.tokens.offsets),
            self.candidate_offsets[self.option_offsets],
            self.tags,
            self.contexts(templates),
            self.per_candidate(self.option_features(templates)),
            self.hashed(templates.edges, self.positions),
        )

    @property
    def labels(self) -> Labels:
        return labels_of(self.paradigms.rules, self.paradigms.tags)

    def per_option(self, by_position: Array) -> Array:
        return np.repeat(by_position, np.diff(self.option_offsets), axis=0)

    def per_candidate(self, by_option: Array) -> Array:
        return np.repeat(by_option, np.diff(self.candidate_offsets), axis=0)

    def spelled(self, forms: Array) -> Array:
        """Whether each option is its token's form, given as a symbol for every token."""
        return self.option_facts["form"] == forms[self.option_tokens]

    def correct_candidates(self, is_right: Array, tags: Array) -> Array:
        """A mask of the right options' candidates: those with the given tag, or else all."""
        has_form = self.per_candidate(is_right)
        has_both = has_form & (self.tags == self.per_candidate(tags))
        offsets = self.candidate_offsets[self.option_offsets]
        is_exact = np.logical_or.reduceat(has_both, offsets[:-1])
        return np.where(np.repeat(is_exact, np.diff(offsets)), has_both, has_form)

    def gold_candidates(self, gold: Lemmatized) -> Array:
        return self.correct_candidates(self.spelled(gold.forms), gold.tags[self.option_tokens])

    def any_option(self, by_option: Array) -> Array:
        """For each position, whether it holds for any of its options."""
        return np.logical_or.reduceat(by_option, self.option_offsets[:-1])

    def totals(self, by_candidate: Array) -> Array:
        """The sum for each option."""
        return np.add.reduceat(by_candidate, self.candidate_offsets[:-1])

    def likeliest(self, by_candidate: Array) -> tuple[Array, Array, Array]:
        """Each option's total; then each position's best option, and that option's best tag."""
        totals = self.totals(by_candidate)
        options = best_of_groups(totals, self.option_offsets)
        candidates, offsets = take_spans(self.candidate_offsets, options)
        best = candidates[best_of_groups(by_candidate[candidates], offsets)]
        return totals, options, self.tags[best]
