"""This module holds a trained parser's weights and templates, and parses arrays of word ids.

Once a tree is finished, a second model labels each arc with a relation, such as subject or object.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from features.hashing import hash_names
from features.kernels import Array
from learners.model_file import StoredModel
from learners.structured.greedy import ROW_WIDTH
from learners.structured.sequence import Labels, Lattice, SequenceModel
from learners.structured.weights import checked_weights
from smt.corpus.annotation import checked, pieces
from smt.morphology import GLUE, agreement, class_of, grammar_table, parse_tag
from smt.morphology.spelling import fold
from smt.parsing.transitions import (
    RELATION_PLACES,
    TOKEN_FACTS,
    TaggedTokens,
    find_heads,
    transition_plan,
)
from smt.tagging import BoundTagger, Tagged, Tagset
from smt.templates import TemplatePlan, TemplateSet, hash_tables
from smt.text.sentences import Sentences
from smt.text.vocabulary import PerWord, Vocabulary
from smt.trees import Trees, from_dependencies, to_conllu

ROOT, UNSPECIFIED = "root", "dep"
_FACTS = (*TOKEN_FACTS, "side", "distance", "dependents", "agreement")


def relation_labels(count: int) -> Labels:
    """Return `Labels` for ``count`` dependency relations, each chosen independently of the next."""
    return Labels.plain(count, edge_features=0)


def relation_names(learned: list[str]) -> list[str]:
    """Return the relations that a parser can give: those ``learned``, and always "root".

    If the only learned relations are for roots, "dep" is added to label the other tokens.
    """
    return learned + [ROOT] * (ROOT not in learned) + [UNSPECIFIED] * all(map(_is_root, learned))


def _is_root(name: str) -> bool:
    return name.partition(":")[0].lower() == ROOT


def name_arcs(model: SequenceModel, learned: list[str], lattice: Lattice, heads: Array) -> Array:
    """Predict each token's dependency relation, as an index into ``relation_names(learned)``.

    The tokens with head 0 get `ROOT`, and no others do.
    """
    names, is_root = relation_names(learned), np.array(list(map(_is_root, learned)))
    relations = lattice.labels[model.decode(lattice).chosen]
    wrong, others = np.flatnonzero(is_root[relations] & (heads > 0)), np.flatnonzero(~is_root)
    if not len(others):
        relations[wrong] = names.index(UNSPECIFIED)
    elif len(wrong):
        again = Lattice.full([0, len(wrong)], lattice.contexts[wrong], len(others))
        again.labels[:] = others[again.labels]
        relations[wrong] = again.labels[model.decode(again).chosen]
    relations[heads == 0] = names.index(ROOT)
    return relations


def relation_plan(templates: list[str]) -> TemplatePlan:
    return TemplateSet(templates).plan(_FACTS, RELATION_PLACES)


def relation_lattice(plan: TemplatePlan, count: int, tokens: TaggedTokens, heads: Array) -> Lattice:
    """Return a lattice in which each token may take any of the ``count`` dependency relations.

    ``heads[i]`` is the row in ``tokens`` of token ``i``'s head. Row 0 of both is a dummy.
    """
    numbers = np.arange(len(heads), dtype=np.int32)
    gaps = np.where(heads > 0, heads - numbers, 0)
    first, last = np.zeros((2, len(heads)), np.int32)
    first[heads[::-1]], last[heads] = numbers[::-1], numbers
    # A head gets a hashed bit for the class of each dependent, such as a copula or a conjunction.
    dependents = np.zeros(len(heads), np.uint32)
    classes = tokens.facts[:, TOKEN_FACTS.index("class")]
    np.bitwise_or.at(dependents, heads, np.uint32(1) << (classes & 31))
    first[0] = last[0] = dependents[0] = 0
    before, after = numbers - 1, numbers + 1
    before[np.isin(before, tokens.offsets)] = 0
    after[tokens.offsets] = 0
    agreements = agreement(tokens.grammars, tokens.grammars[heads])
    of_arcs = np.column_stack([np.sign(gaps), gaps.clip(-5, 5), dependents, agreements])
    facts = np.hstack([tokens.facts, of_arcs.astype(np.uint32)])
    neighbours = np.column_stack([numbers, heads, heads[heads], first, last, before, after])
    return Lattice.full(tokens.offsets, hash_tables(plan, facts, neighbours[1:]), count)


class ParseModel(NamedTuple):
    """A `ParseModel` holds the templates and weights that choose transitions and relations."""

    transitions: list[str]  # Templates.
    weights: Array
    relations: list[str]  # The relations' names.
    relation_contexts: list[str]
    relation_model: SequenceModel

    def to_stored(self) -> StoredModel:
        names = ("transitions", "relations", "relation_contexts")
        settings = {name: getattr(self, name) for name in names}
        parts = {"relations": self.relation_model.to_stored()}
        return StoredModel("parse model", settings, {"weights": self.weights}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> ParseModel:
        labels = relation_labels(len(stored.settings["relations"]))
        return cls(
            weights=checked_weights(stored.arrays["weights"], ROW_WIDTH),
            relation_model=SequenceModel.from_stored(stored.parts["relations"], labels),
            **stored.settings,
        )


class TokenFacts:
    """A `TokenFacts` turns a `BoundTagger`'s results into `TaggedTokens`, the parser's input."""

    def __init__(self, tagging: BoundTagger) -> None:
        tagset = tagging.model.tagset
        views = (_views(tagset, at) for at in range(len(tagset)))
        self._tags, self._classes = map(hash_names, zip(*views))
        self._grammars = grammar_table(tagset.described)
        self._words, self._lemmas = _hashed(tagging.vocabulary, fold), _hashed(tagging.lemmas, fold)
        self._suffixes = _hashed(tagging.vocabulary, lambda word: fold(word)[-3:])

    def tokens(self, sentences: Sentences, tags: Array, lemmas: Array) -> TaggedTokens:
        """Return the parser's input: each token's hashed word, lemma and tag, and agreement bits.

        ``tags`` and ``lemmas`` are the ids in `Tagged.full_tags` and `Tagged.lemmas`.
        """
        columns = {
            "word": self._words.rows().take(sentences.words),
            "lemma": self._lemmas.rows().take(lemmas),
            "suffix": self._suffixes.rows().take(sentences.words),
            "tag": self._tags.take(tags),
            "class": self._classes.take(tags),
        }
        facts = np.zeros((len(tags) + 1, len(TOKEN_FACTS)), np.uint32)
        np.stack([columns[name] for name in TOKEN_FACTS], axis=1, out=facts[1:])
        return TaggedTokens(facts, np.append(np.uint32(0), self._grammars[tags]), sentences.offsets)


def _views(tagset: Tagset, at: int) -> tuple[str, str]:
    """Return a finer and a coarser summary of full tag number ``at``, for the parser's features.

    For example, ``subst:sg:nom:f`` gives "subst nom" and "subst".
    """
    tag, described = tagset.tags[at], tagset.described[at]
    if described != tag:
        return f"{tagset.fine_class(at)} {parse_tag(described).case}", class_of(described)
    if (name := class_of(tag)) != tag:
        name = name.partition(GLUE)[0]
        return f"{name} {parse_tag(tag).case}", name
    return tag, tag[:2] if tag.isupper() and len(tag) <= 4 and tag[0] in "NVJRW" else tag


def _hashed(vocabulary: Vocabulary, view: Callable[[str], str]) -> PerWord:
    return PerWord(vocabulary, lambda words: hash_names(map(view, words)))


class Parsed(NamedTuple):
    """A `Parsed` holds the tags, heads and relations that `BoundParser.parse` returns."""

    tagged: Tagged
    heads: Array  # Counted from 1 in each sentence, with 0 for the root, as in CoNLL-U.
    relations: Array | None  # Into the parser's `relations`, if they were asked for.
    offsets: Array
    tag_names: list[str]

    def trees(self) -> Trees:
        """Return the parses as trees of phrases. Only an empty sentence has no parse."""
        tags, is_parsed = self.tagged.tags, np.diff(self.offsets) > 0
        return from_dependencies(self.heads, tags, self.tag_names, self.offsets, is_parsed)


class BoundParser:
    """A `BoundParser` parses sentences of word ids from one `Vocabulary`, which may keep growing.

    `Parser.bind` makes a bound parser. Threads may share it.

    >>> from smt import Parser
    >>> from smt.corpus import Corpus
    >>> treebank = Corpus.of([["a", "b"]], xpos=[["X", "Y"]], head=[[2, 0]])
    >>> bound = Parser().fit(treebank).bind(Vocabulary())
    >>> bound.parse(Sentences.of(["a b"], bound.tagging.vocabulary)).heads.tolist()
    [2, 0]
    """

    def __init__(self, model: ParseModel, tagging: BoundTagger) -> None:
        self.model, self.tagging, self._facts = model, tagging, TokenFacts(tagging)
        self._transitions = transition_plan(model.transitions)
        self._relations = relation_plan(model.relation_contexts)

    def parse(self, sentences: Sentences, relations: bool = False) -> Parsed:
        """Tag and parse ``sentences`` of ids. With ``relations``, also label the arcs."""
        sentences = checked(sentences, self.tagging.vocabulary)
        tagged = self.tagging.tag(sentences)
        heads, names = np.zeros((2, len(sentences.words)), np.int32)
        for _, span, piece in pieces(sentences):
            tokens = self._facts.tokens(piece, tagged.full_tags[span], tagged.lemmas[span])
            running = find_heads(self.model.weights, self._transitions, tokens)
            heads[span] = to_conllu(running, piece.offsets)
            if relations:
                learned = self.model.relations
                lattice = relation_lattice(self._relations, len(learned), tokens, running)
                names[span] = name_arcs(self.model.relation_model, learned, lattice, heads[span])
        relation_ids = names if relations else None
        return Parsed(
            tagged, heads, relation_ids, sentences.offsets, self.tagging.model.tagset.distinct_tags
        )
