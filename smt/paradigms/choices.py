"""This module turns tokens into a lattice of candidate forms, with their features.

`Choices` finds the words that have several possible forms or tags, and lists their candidates.
`labels_of` gives the learners the features of tags, and of pairs of tags. `FROM_LEMMAS` has the
feature templates for choosing forms from lemmas. `smt.templates` explains their notation, and
`Language.link_tokens` makes the links that they follow, such as from a word to its verb.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from features.errors import InputError
from features.hashing import hash_names, interact
from features.kernels import Array
from features.spans import offsets_of, owners_of, split_by_size, take_spans
from learners.structured.ranking import best_of_groups
from learners.structured.sequence import Labels, Lattice
from smt.languages import GROUPS, FormRules
from smt.morphology import agreement, grammar_table, parse_tag
from smt.paradigms.table import NOTHING, Paradigms
from smt.templates import HERE, Term, Tokens, listed, template_set, with_seed_of

#: `labels_of` makes these comparisons along an edge, in the order of the edge templates.
COMPARISONS = ("agreement", "agreement", "case agreement", "cases", "cases", "numbers", "spelling")


@functools.lru_cache(maxsize=2)
def labels_of(rules: FormRules, tags: tuple[str, ...] = ()) -> Labels:
    """Describe ``tags`` to the sequence learner, as `Labels`.

    Tags share weights through their attributes, such as ``sg`` and ``gen``. Each pair of tags has
    edge features that test agreement. A tag's features do not depend on the rest of ``tags``.
    """
    attributes = [list(map(rules.attributes.index, rules.attributes_of(tag))) for tag in tags]
    keys = [_edge_class(rules, tag) for tag in tags]
    classes = {key: at for at, key in enumerate(dict.fromkeys([*keys, _edge_class(rules, "")]))}
    number, case, gender, person, spelling = map(hash_names, zip(*classes))
    grammars = grammar_table(":".join(("", *key)) for key in classes).astype(np.int64)
    agrees = agreement(grammars[:, None], grammars)
    compared = {
        "agreement": agrees,
        "case agreement": _combined(case[:, None], case, agrees),
        "cases": _combined(case[:, None], case),
        "numbers": _combined(_combined(number, person)[:, None], _combined(number, person)),
        "spelling": _combined(_combined(number, gender)[:, None], spelling),
    }
    seeds = hash_names(f"{at} {name}" for at, name in enumerate(COMPARISONS))
    edges = [_combined(seeds[[at]], compared[name]) for at, name in enumerate(COMPARISONS)]
    # A last, unused label has the last attribute, so that rows of weights always have one width.
    attributes.append([len(rules.attributes) - 1])
    return Labels.of(attributes, np.stack(edges, axis=2), [*map(classes.get, keys), 0])


def _edge_class(rules: FormRules, tag: str) -> tuple[str, ...]:
    parsed = parse_tag(tag)
    spelling = [name for name in rules.variants if name in rules.attributes_of(tag)]
    return parsed.number, parsed.case, parsed.gender, parsed.person, "".join(spelling)


def _combined(*hashes: Array) -> Array:
    """Combine several arrays of hashes into one, element by element."""
    return functools.reduce(cast(Any, interact), hashes)


LONGEST_SENTENCE = 100_000
_CHUNK_TOKENS = 20_000


class ChoiceTemplates(NamedTuple):
    """A `ChoiceTemplates` holds a model's feature templates, which are saved with the model."""

    #: For each group of word classes, facts that are crossed with a candidate's attributes.
    contexts: Mapping[str, Sequence[str]]
    #: Features of a candidate's spelling; a term may also be a fact of the form.
    forms: Sequence[str] = ()
    #: Facts that are crossed with `COMPARISONS`, one template with each comparison.
    edges: Sequence[str] = ()

    def migrated(self) -> ChoiceTemplates:
        """Return these templates, which are of version 1, in the current notation."""
        contexts = {group: list(map(migrated, texts)) for group, texts in self.contexts.items()}
        forms, edges = (list(map(migrated, texts)) for texts in (self.forms, self.edges))
        return ChoiceTemplates(contexts, forms, edges)


def migrated(template: str) -> str:
    """Return a template of version 1 in the current notation, keeping its hashes.

    >>> migrated("class verb.-1.lemma").partition(" #")[0]
    'class lemma[verb.-1]'
    """
    paths = (path.rpartition(".") for path in template.split())
    terms = (f"{fact}[{place}]" if place else fact for place, _, fact in paths)
    return with_seed_of(template, " ".join(terms))


class Lemmatized(NamedTuple):
    """A `Lemmatized` holds sentences as flat arrays, with an entry for each token.

    ``words`` has the `Paradigms` id of each token's lemma and class. ``forms`` has the id of its
    lower-case form in `Paradigms.symbols`. ``tags`` has its tag's id, or -1 for an unknown tag.
    """

    words: Array
    offsets: Array
    forms: Array
    tags: Array
    facts: Mapping[str, Array] = {}  # More symbols for each token, such as its source word.

    @classmethod
    def joined(cls, parts: Sequence[Lemmatized]) -> Lemmatized:
        columns = zip(
            *((part.words, np.diff(part.offsets), part.forms, part.tags) for part in parts)
        )
        words, sizes, forms, tags = map(np.concatenate, columns)
        facts = {
            name: np.concatenate([part.facts[name] for part in parts]) for name in parts[0].facts
        }
        return cls(words, offsets_of(sizes), forms, tags, facts)

    def take(self, chosen: Array) -> Lemmatized:
        tokens, offsets = take_spans(self.offsets, chosen)
        facts = {name: fact[tokens] for name, fact in self.facts.items()}
        return Lemmatized(self.words[tokens], offsets, self.forms[tokens], self.tags[tokens], facts)


def chunks_of(offsets: Array, order: Array | None = None) -> list[Array]:
    """Divide sentences into chunks, and return the indices of each chunk's sentences.

    A chunk is small enough for its lattice to take only tens of megabytes.
    """
    if (longest := np.diff(offsets).max(initial=0)) > LONGEST_SENTENCE:
        raise InputError(f"a sentence has {longest:,} tokens; the limit is {LONGEST_SENTENCE:,}")
    order = np.arange(len(offsets) - 1) if order is None else order
    return split_by_size(order, np.diff(offsets)[order], _CHUNK_TOKENS)


class Choices:
    """A `Choices` holds the forms and tags to choose among in a chunk of sentences.

    The *positions* are the tokens with several possible forms or tags. The other tokens are left
    out of the lattice. An *option* is one form at one position, and a *candidate* is an option with
    one of its tags. ``words`` has the `Paradigms` id of each token's lemma and class. ``facts`` has
    any other token properties for features to read, as ids in `Paradigms.symbols`.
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
        """Return a pair for each group of word classes, such as the nouns or the verbs.

        The pair is a mask of the group's tokens among `positions`, and its feature templates.
        """
        group = self.tokens.facts["group"][self.positions]
        names = hash_names(templates.contexts)
        return [(group == name, texts) for name, texts in zip(names, templates.contexts.values())]

    def hashed(self, templates: Iterable[str], tokens: Array) -> Array:
        """Return a table of hashes, with a row for each token and a column for each template."""
        read = functools.partial(self.tokens.read, tokens=tokens)
        return template_set(*templates).hash_columns(read, len(tokens))

    def contexts(self, templates: ChoiceTemplates) -> Array:
        width = max(map(len, templates.contexts.values()))
        table = np.zeros((len(self.positions), width), np.uint32)
        for members, texts in self.groups(templates):
            table[members, : len(texts)] = self.hashed(texts, self.positions[members])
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
        """Return a mask of the options (possible forms) that match the given ``forms``.

        ``forms`` has one form for each token, as an id in `Paradigms.symbols`.
        """
        return self.option_facts["form"] == forms[self.option_tokens]

    def correct_candidates(self, is_right: Array, tags: Array) -> Array:
        """Return a mask of the correct candidates, which pair a form with a tag.

        ``is_right`` marks the correct forms (options), and ``tags`` has a gold tag for each form.
        If some candidates of a token match in both form and tag, only they are marked. Otherwise,
        its correct forms are marked with all their tags.
        """
        has_form = self.per_candidate(is_right)
        has_both = has_form & (self.tags == self.per_candidate(tags))
        offsets = self.candidate_offsets[self.option_offsets]
        is_exact = np.logical_or.reduceat(has_both, offsets[:-1])
        return np.where(np.repeat(is_exact, np.diff(offsets)), has_both, has_form)

    def gold_candidates(self, gold: Lemmatized) -> Array:
        return self.correct_candidates(self.spelled(gold.forms), gold.tags[self.option_tokens])

    def any_option(self, by_option: Array) -> Array:
        """Reduce a mask of possible forms to a mask of `positions`: true if any form is marked."""
        return np.logical_or.reduceat(by_option, self.option_offsets[:-1])

    def totals(self, by_candidate: Array) -> Array:
        """Sum values for candidates (a form with a tag) into one total for each possible form."""
        return np.add.reduceat(by_candidate, self.candidate_offsets[:-1])

    def likeliest(self, by_candidate: Array) -> tuple[Array, Array, Array]:
        """Choose a form and a tag for each ambiguous token, from the probabilities of such pairs.

        Return three arrays: each possible form's probability summed over its tags, the index of
        each token's likeliest form in that first array, and the id of that form's likeliest tag.
        """
        totals = self.totals(by_candidate)
        options = best_of_groups(totals, self.option_offsets)
        candidates, offsets = take_spans(self.candidate_offsets, options)
        best = candidates[best_of_groups(by_candidate[candidates], offsets)]
        return totals, options, self.tags[best]


# The contexts of each of `GROUPS`, roughly from the most telling to the least.
_NOUN = """
    class sort, kind sort shape, class shape, class lemma, class prefix, class suffix,
    class lemma[verb], lemma[outer] lemma[outer.left], class kind[-1], class kind[+1],
    lemma lemma[verb], lemma lemma[-1], sort sketch[outer], class lemma[-2], class lemma[-1],
    class[outer] class[ruler] sort[ruler] negated[ruler], class lemma lemma[left], class kind[head],
    class[outer] sort[verb] reflexive[verb] side free, lemma sketch[+1], class lemma[left],
    class sketch[+1] lemma[rnoun], lemma[gov], class[outer] sort[outer] sort, class lemma[head],
    lemma sketch[-1], class lemma[+2], class lemma lemma[noun],
    class sketch[outer] negated[verb] side, sketch[outer] lemma[ruler] reflexive[verb],
    lemma[outer] lemma, lemma[gov] lemma, class class[-3] class[-2] class[-1],
    class lemma lemma[right], kind[outer] sketch[outer.outer],
    class sketch[outer] lemma[prep] lemma[outer.prep], lemma class[outer] side,
    class sketch[+1] sketch[+2], lemma[outer] kind[gov],
    class[outer] class[verb] class[verb.ending] side class[verb.lfree],
    class sketch[outer] distance free, class[outer] lemma[verb] side free,
    class[outer] gender[rfree] gender side sort[verb], sketch[outer] sketch[outer.noun.outer]
"""
_ADJECTIVE = """
    class suffix, class lemma, lemma[outer] lemma[outer.left], lemma[gov], lemma[gov] lemma[head],
    class lemma lemma[right], class sketch[outer] lemma[prep] lemma[outer.prep], class, kind sort,
    sort sketch[outer], class kind[-1], class kind[+1], class kind[head], class kind[gov],
    lemma lemma[gov], lemma lemma[head], class kind[noun] sketch[gov],
    class gender[noun] class[gov] gender[head], class sketch[outer] negated[verb] side,
    class kind[verb.actor] class[outer] class[head] sketch[verb],
    lemma[verb] class[head] class[gov], lemma sketch[-1], lemma sketch[+1], lemma class[outer] side,
    sketch[gov] sketch[head], gender[noun] gender[noun.noun] sketch[gov]
"""
_VERB = """
    class lemma reflexive, class lemma lemma[right],
    class gender[rfree] sort[rfree] class[lfree] sort reflexive, class lemma[speaker],
    class lemma[far], class lemma[noun], class kind[actor] sort[actor] side, class lemma[actor],
    class kind[finite.actor] class[lfree], class kind[-1], class kind[+1], class lemma negated,
    class lemma infinitive, class kind[person] sort[person], class gender[person] class[lfree],
    class kind[far] class[lfree], class gender[actor] sketch[actor.left] sketch[actor.right],
    class gender[lfree] gender[rfree] sort, class kind[lfree] kind[lfree.gov],
    class sketch[lfree.gov] sketch[lfree.+1], class kind[subject], class kind[rfree] class[lfree],
    class lemma[rfree], class lemma[last], class lemma[first], class lemma[finite],
    class sketch[opener.+1] lemma[opener], class class[ending] class[+1],
    class sketch[+1] lemma[rnoun], class lemma[+2], class lemma[-2], class, class lemma,
    class suffix, class lemma[-1], class lemma[+1], class lemma lemma[left],
    class lemma class[ending], class lemma class[lfree] class[rfree],
    class kind[relative.noun] class[relative]
"""
_OTHER = """
    lemma lemma[+1], lemma lemma[-1], lemma lemma[verb], lemma sketch[+1], class lemma[+1],
    class lemma[-1], class lemma, lemma sketch[-1], lemma prefix[+1], lemma lemma[head],
    lemma kind[head], lemma lemma[left], lemma lemma[head] lemma[verb], lemma suffix[head],
    class prefix[+1]
"""
#: There is one edge template for each of `COMPARISONS`.
_EDGES = """
    class class[previous] gap, class class[previous] sketch[-1] class[+1],
    group group[previous] gap, class class[previous] gap, group sketch[previous] sketch[-1],
    class class[previous] sketch[-1], class class[previous] gap
"""
FROM_LEMMAS = ChoiceTemplates(
    {
        group: [f"group {template}" for template in listed(templates)]
        for group, templates in zip(GROUPS, (_NOUN, _ADJECTIVE, _VERB, _OTHER))
    },
    forms=listed("lemma form, class qualifiers, class ending"),
    edges=listed(_EDGES),
)
#: The network embeds these templates for every token. More links made the network worse.
EMBEDDED = listed(
    """
    lemma class, class, kind, sketch, class sort, shape, class suffix, class prefix,
    group sketch[gov], group kind[gov], group kind[head], group sketch[outer], group lemma[verb],
    group kind[actor], class negated reflexive, group side free negated[verb]
    """
)


def thesis_templates(*added: str) -> ChoiceTemplates:
    """Return the features of Szklarska's 2016 thesis: lemma, class and form, plus any ``added``."""
    return ChoiceTemplates(dict.fromkeys(GROUPS, ("lemma", "class", *added)), forms=["form"])
