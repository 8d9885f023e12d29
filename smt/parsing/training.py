"""Trains a parser on tags as wrong as those it will meet."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.epochs import Log, best_epoch
from learners.structured.greedy import GreedyLearner
from learners.structured.rows import bits_for
from learners.structured.sequence import Beam, SequenceLearner, SequenceModel, UpdateOptions
from smt.corpus import Corpus
from smt.corpus.streams import words_of
from smt.morphology.spelling import fold
from smt.parsing.features import AGREEMENTS, RELATIONS, TRANSITIONS
from smt.parsing.model import ParseModel, TokenFacts
from smt.parsing.relations import relation_labels, relation_lattice, relation_plan
from smt.parsing.transitions import (
    ARC_HYBRID,
    Configuration,
    DynamicOracle,
    TaggedTokens,
    find_heads,
    transition_plan,
)
from smt.tagging import Tagger
from smt.templates.hashing import TemplatePlan
from smt.text.cells import numbered
from smt.text.vocabulary import Vocabulary
from smt.trees.heads import read_heads, to_running

MOST_RELATIONS = 250
#: The right action must win by this much in training.
_MARGIN = 30.0
_FOLDS = 4
_FOLD_EPOCHS = 3
_RELATION_EPOCHS = 4


def with_trees(corpus: Corpus) -> Corpus:
    """The sentences that have a tree, in NFC."""
    corpus = corpus.composed()
    _, is_parsed = read_heads(corpus)
    if not is_parsed.any():
        raise InputError("the corpus has no trees: its HEAD column is empty", corpus.source)
    return corpus if is_parsed.all() else corpus.take(np.flatnonzero(is_parsed))


def _tokens(tagger: Tagger, corpus: Corpus) -> TaggedTokens:
    bound = tagger.bind(Vocabulary())
    sentences = words_of(corpus, bound.vocabulary)
    tagged = bound.tag(sentences)
    return TokenFacts(bound).tokens(sentences, tagged.full_tags, tagged.lemmas)


def _has_seen(tagger: Tagger, corpus: Corpus) -> bool:
    """Whether the tagger knows nearly all the words, as if it had been trained on them."""
    words = set(map(fold, set(corpus["form"])))
    return sum(map(tagger.knows, words)) >= 0.95 * len(words)


def _unbiased_tokens(tagger: Tagger, corpus: Corpus, seed: int, log: Log) -> TaggedTokens:
    """A tagger is too good on its own corpus, so each part of that is tagged from the others."""
    tokens = _tokens(tagger, corpus)
    learned = tagger.tagset.columns
    if len(corpus) < 10 * _FOLDS or not (
        all(map(corpus.has, learned)) and _has_seen(tagger, corpus)
    ):
        return tokens
    columns = {name: corpus[name] for name in ("form", "lemma", *learned)}
    corpus = dataclasses.replace(corpus, columns=columns)
    learner = "perceptron" if tagger.model.network else tagger.learner  # A network trains slowly.
    for number, held in enumerate(np.array_split(np.arange(len(corpus)), _FOLDS), 1):
        log(f"tagging part {number} of {_FOLDS} with a tagger of the other parts")
        others = corpus.take(np.setdiff1d(np.arange(len(corpus)), held))
        stand_in = Tagger(tagger.lang, learner, _FOLD_EPOCHS, seed)
        part = _tokens(stand_in.fit(*others.set_aside()), corpus.take(held))
        span = slice(corpus.offsets[held[0]] + 1, corpus.offsets[held[-1] + 1] + 1)
        tokens.facts[span], tokens.grammars[span] = part.facts[1:], part.grammars[1:]
    return tokens


def _gold_heads(corpus: Corpus) -> Array:
    return to_running(read_heads(corpus)[0], corpus.offsets)


def train_parser(
    tagger: Tagger, corpus: Corpus, dev: Corpus | None, epochs: int, seed: int, log: Log
) -> ParseModel:
    relations = sorted(set(corpus["deprel"]))
    if len(relations) > MOST_RELATIONS:
        cause = f"the corpus has {len(relations)} relations, and the limit is {MOST_RELATIONS}"
        raise InputError(cause, corpus.source)
    tokens, gold = _unbiased_tokens(tagger, corpus, seed, log), _gold_heads(corpus)
    templates = TRANSITIONS + AGREEMENTS * bool(tokens.grammars.any())
    plan = transition_plan(templates)
    learner = GreedyLearner(ARC_HYBRID, bits_for(corpus.token_count, 22), _MARGIN, seed)

    def learn() -> None:
        state, oracle = Configuration.initial(plan, tokens), DynamicOracle.initial(gold)
        learner.learn(state, oracle, len(corpus), len(templates))

    judge = None
    if dev is not None:
        judge = functools.partial(_attachment, plan, _tokens(tagger, dev), _gold_heads(dev))
    weights = best_epoch(epochs, learn, learner.weights.averaged, judge, "UAS", log)
    namer = _train_relations(tokens, gold, numbered(corpus["deprel"], relations), seed)
    return ParseModel(templates, weights, relations, RELATIONS, namer)


def _attachment(plan: TemplatePlan, tokens: TaggedTokens, gold: Array, weights: Array) -> float:
    return 100 * float(np.mean(find_heads(weights, plan, tokens)[1:] == gold[1:]))


def _train_relations(tokens: TaggedTokens, heads: Array, gold: Array, seed: int) -> SequenceModel:
    count = int(gold.max()) + 1
    lattice = relation_lattice(relation_plan(RELATIONS), count, tokens, heads)
    settings = bits_for(len(gold), 20), Beam(1, 0.0), UpdateOptions(dropout=0.1), seed
    learner = SequenceLearner(relation_labels(count), "perceptron", *settings)
    for _ in range(_RELATION_EPOCHS):
        learner.learn(lattice, lattice.marks(gold))
    return learner.model()
