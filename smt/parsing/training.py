"""Trains a parser on tags as wrong as those it will meet."""

from __future__ import annotations

import functools

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.structured.averaging import AveragedWeights
from learners.structured.sequence import Beam, SequenceLearner, SequenceModel, Training
from learners.structured.sequence.rows import table_size
from smt.corpus import Corpus
from smt.corpus.streams import words_of
from smt.parsing import designs, transitions
from smt.parsing.model import ParseModel, TokenFacts, find_heads, transition_templates
from smt.parsing.relations import relation_labels, relation_lattice, relation_templates
from smt.parsing.transitions import ROW_WIDTH, Machine, Oracle, Tokens
from smt.tagging.lexicon import fold
from smt.tagging.schedule import Schedule, best_epoch, bits_for, numbered
from smt.tagging.tagger import Tagger
from smt.tagging.templates import Templates
from smt.text.vocabulary import Vocabulary
from smt.trees.heads import read_heads, to_running

MOST_RELATIONS = 250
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


def _tokens(tagger: Tagger, corpus: Corpus) -> Tokens:
    session = tagger.bind(Vocabulary())
    sentences = words_of(corpus, session.vocabulary)
    tags, lemmas, _ = session.tag(sentences)
    return TokenFacts(session).tokens(sentences, tags, lemmas)


def _has_seen(tagger: Tagger, corpus: Corpus) -> bool:
    """Whether the tagger knows nearly all the words, as if it had been trained on them."""
    words, lexicon = set(map(fold, set(corpus["form"]))), tagger.model.lexicon
    return sum(lexicon.likeliest_tag(word) is not None for word in words) >= 0.95 * len(words)


def _unbiased_tokens(tagger: Tagger, corpus: Corpus, schedule: Schedule) -> Tokens:
    """A tagger is too good on its own corpus, so each part of that is tagged from the others."""
    tokens = _tokens(tagger, corpus)
    if len(corpus) < 10 * _FOLDS or not (corpus.has(tagger.column_) and _has_seen(tagger, corpus)):
        return tokens
    for number, held in enumerate(np.array_split(np.arange(len(corpus)), _FOLDS), 1):
        schedule.report(f"tagging part {number} of {_FOLDS} with a tagger of the other parts")
        others = corpus.take(np.setdiff1d(np.arange(len(corpus)), held))
        stand_in = Tagger(tagger.lang, tagger.learner, _FOLD_EPOCHS, schedule.seed)
        part = _tokens(stand_in.fit(others.replace(xpos=others[tagger.column_])), corpus.take(held))
        span = slice(corpus.offsets[held[0]] + 1, corpus.offsets[held[-1] + 1] + 1)
        tokens.facts[span], tokens.grammars[span] = part.facts[1:], part.grammars[1:]
    return tokens


def _gold_heads(corpus: Corpus) -> Array:
    return to_running(read_heads(corpus)[0], corpus.offsets)


def train_parser(
    tagger: Tagger, corpus: Corpus, dev: Corpus | None, schedule: Schedule
) -> ParseModel:
    relations = sorted(set(corpus["deprel"]))
    if len(relations) > MOST_RELATIONS:
        cause = f"the corpus has {len(relations)} relations, and the limit is {MOST_RELATIONS}"
        raise InputError(cause, corpus.source)
    tokens, gold = _unbiased_tokens(tagger, corpus, schedule), _gold_heads(corpus)
    contexts = designs.TRANSITIONS + designs.AGREEMENTS * bool(tokens.grammars.any())
    templates, random = transition_templates(contexts), np.random.default_rng(schedule.seed)
    weights = AveragedWeights.zeros(table_size(bits_for(corpus.token_count, 22), ROW_WIDTH))

    def learn() -> None:
        dependents = np.bincount(gold[1:], minlength=len(gold)).astype(np.int32)
        oracle = Oracle(gold, dependents, np.zeros_like(dependents))
        machine, order = Machine.fitting(templates, tokens), random.permutation(len(corpus))
        transitions.learn(weights, tokens, machine, oracle, order, bool(weights.steps[0]))

    judge = None
    if dev is not None:
        judge = functools.partial(_attachment, templates, _tokens(tagger, dev), _gold_heads(dev))
    averaged = best_epoch(schedule, learn, weights.averaged, judge, "UAS")
    namer = _train_relations(tokens, gold, numbered(corpus["deprel"], relations), schedule.seed)
    return ParseModel(contexts, averaged, relations, designs.RELATIONS, namer)


def _attachment(templates: Templates, tokens: Tokens, gold: Array, weights: Array) -> float:
    return 100 * float(np.mean(find_heads(weights, templates, tokens)[1:] == gold[1:]))


def _train_relations(tokens: Tokens, heads: Array, gold: Array, seed: int) -> SequenceModel:
    count = int(gold.max()) + 1
    lattice = relation_lattice(relation_templates(designs.RELATIONS), count, tokens, heads)
    settings = bits_for(len(gold), 20), Beam(1, 0.0), Training(dropout=0.1), seed
    learner = SequenceLearner(relation_labels(count), "perceptron", *settings)
    for _ in range(_RELATION_EPOCHS):
        learner.learn(lattice, lattice.marks(gold))
    return learner.model()
