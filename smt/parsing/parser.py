"""This module has the public class `Parser`, and the parser's training.

A parser is trained on predicted tags, which have as many errors as the tags of new text.
"""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import Any

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from learners.epochs import Log, best_epoch, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from learners.structured.greedy import GreedyLearner
from learners.structured.sequence import Beam, SequenceLearner, SequenceModel, UpdateOptions
from learners.structured.weights import bits_for
from smt.corpus import Corpus, CorpusInput, read_corpus
from smt.corpus.annotation import SentencesInput, corpus_of, without_enhanced_graph, words_of
from smt.corpus.surface import take_with_text
from smt.languages import language_code
from smt.morphology.spelling import fold
from smt.parsing.model import (
    BoundParser,
    Parsed,
    ParseModel,
    TokenFacts,
    relation_labels,
    relation_lattice,
    relation_names,
    relation_plan,
)
from smt.parsing.transitions import (
    AGREEMENTS,
    ARC_HYBRID,
    RELATIONS,
    TRANSITIONS,
    DynamicOracle,
    ParserState,
    TaggedTokens,
    find_heads,
    transition_plan,
)
from smt.segmentation.inputs import segment_text, segmented
from smt.segmentation.scores import conll_scores
from smt.segmentation.segmenter import Segmenter
from smt.tagging import Tagger
from smt.templates import TemplatePlan, with_old_padding
from smt.text.vocabulary import Coded, Vocabulary, numbered
from smt.trees import Trees, read_heads, to_running

MOST_RELATIONS = 250
#: The right action must win by this much in training.
_MARGIN = 30.0
_FOLDS = 4
_FOLD_EPOCHS = 3
_RELATION_EPOCHS = 4


def with_trees(corpus: Corpus) -> Corpus:
    """Return a corpus of only the sentences that have a dependency tree, in Unicode's NFC."""
    corpus = corpus.composed()
    _, is_parsed = read_heads(corpus)
    if not is_parsed.any():
        raise InputError("the corpus has no trees: its HEAD column is empty", corpus.source)
    return corpus if is_parsed.all() else take_with_text(corpus, is_parsed)


def _tokens(tagger: Tagger, corpus: Corpus) -> TaggedTokens:
    bound = tagger.bind(Vocabulary())
    sentences = words_of(corpus, bound.vocabulary)
    tagged = bound.tag(sentences)
    return TokenFacts(bound).tokens(sentences, tagged.full_tags, tagged.lemmas)


def _has_seen(tagger: Tagger, corpus: Corpus) -> bool:
    """Return whether the tagger knows nearly all the words, as if it was trained on them."""
    words = set(map(fold, set(corpus["form"])))
    return sum(map(tagger.knows, words)) >= 0.95 * len(words)


def _unbiased_tokens(tagger: Tagger, corpus: Corpus, seed: int, log: Log) -> TaggedTokens:
    """Tag a training corpus with no more accuracy than new text would get.

    A tagger is too accurate on its own training data. So if ``tagger`` seems to have been trained
    on this corpus, each fold is tagged by a new tagger that is trained on the other folds.
    """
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
        state, oracle = ParserState.initial(plan, tokens), DynamicOracle.initial(gold)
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


def _only_words(corpus: Corpus) -> Corpus:
    """Return the corpus without what shows its spacing, so that a tagger learns no segmenter."""
    columns = {name: column for name, column in corpus.columns.items() if name != "misc"}
    return dataclasses.replace(corpus, columns=columns, others=None)


class Parser(Model):
    """A `Parser` predicts each token's head and dependency relation.

    The parser carries a ``tagger``, given as a `Tagger` or as a path. If none is given, the parser
    trains a tagger on its treebank, for the language ``lang``. Training makes ``epochs`` passes,
    shuffled by the ``seed``, and reports its progress to ``log``.

    >>> tree = {"xpos": [["NNS", "VBP"]], "head": [[2, 0]], "deprel": [["nsubj", "root"]]}
    >>> Parser().fit(Corpus.of([["hares", "run"]], **tree)).predict(["bears run"])
    [[(2, 'nsubj'), (0, 'root')]]
    """

    kind, version = "parser", 2

    def __init__(
        self,
        lang: str | None = None,
        tagger: Tagger | FilePath | None = None,
        epochs: int = 12,
        seed: int = 0,
        log: Log = silent,
    ) -> None:
        supplied = Tagger.load(tagger) if isinstance(tagger, (str, os.PathLike)) else tagger
        self.tagger, self._trains_tagger = supplied or Tagger(lang, seed=seed), supplied is None
        self.tagger.require_lang(lang)
        self.lang, self.epochs, self.seed, self.log = language_code(lang), epochs, seed, log
        self.segmenter_: Segmenter | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters. ``tagger`` is None if the parser trains its own."""
        return super().get_params() | ({"tagger": None} if self._trains_tagger else {})

    @property
    def model(self) -> ParseModel:
        self.require_fitted()
        return self._model

    @property
    def relations(self) -> list[str]:
        """Return the relations that the parser can give."""
        return relation_names(self.model.relations)

    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Parser:
        """Learn from a treebank's HEAD and DEPREL columns.

        The model is kept from the epoch that scores best on ``dev``, or by default on sentences
        held out of the corpus. If training fails, the parser stays as it was.
        """
        check_epochs(self.epochs, self.seed)
        treebank = read_corpus(corpus)
        corpus, segmenter = _only_words(with_trees(treebank)), Segmenter.train(treebank, self.seed)
        corpus, held = corpus.set_aside() if dev is None else (corpus, with_trees(read_corpus(dev)))
        tagger = self.tagger
        if self._trains_tagger:
            tagger = Tagger(self.lang, seed=self.seed, log=self.log).fit(corpus, held)
            tagger.segmenter_ = segmenter
        model = train_parser(tagger, corpus, held, self.epochs, self.seed, self.log)
        self.tagger, self._model, self.is_fitted = tagger, model, True
        self.segmenter_ = segmenter or tagger.segmenter_
        return self

    def bind(self, vocabulary: Vocabulary, network: bool = True) -> BoundParser:
        """Return a `BoundParser`, which quickly parses arrays of word ids from ``vocabulary``.

        ``network`` is as in `Tagger.bind`.
        """
        return BoundParser(self.model, self.tagger.bind(vocabulary, network))

    def segment(self, text: str) -> Corpus:
        """Split text into sentences and words as the treebank did, for `annotate` or `predict`."""
        self.require_fitted()
        return segment_text(self.segmenter_, text)

    def annotate(self, sentences: SentencesInput) -> Corpus:
        """Parse the sentences, and return a `Corpus` with the predicted heads and relations.

        The tagger also fills in the lemma and tag columns that the input lacks.
        """
        corpus, bound = corpus_of(sentences), self.bind(Vocabulary())
        parsed = bound.parse(words_of(corpus, bound.tagging.vocabulary), relations=True)
        return self.fill(corpus, bound, parsed)

    def fill(self, corpus: Corpus, bound: BoundParser, parsed: Parsed) -> Corpus:
        """Return the corpus with ``parsed``, a result of ``bound.parse``, written into its columns.

        ``parsed`` must include relations. CoNLL-U's enhanced dependencies (DEPS and empty nodes)
        are removed, since they belong to the old tree.
        """
        assert parsed.relations is not None
        corpus = without_enhanced_graph(corpus)
        columns = {name: column for name, column in corpus.columns.items() if corpus.has(name)}
        columns["head"] = Coded.numbers(parsed.heads)
        columns["deprel"] = Coded(self.relations, parsed.relations)
        return self.tagger.fill(corpus, bound.tagging, parsed.tagged).replace(**columns)

    def predict(self, sentences: SentencesInput) -> list[list[tuple[int, str]]]:
        """Return each token's head, counted from 1 with 0 for the root, and its relation."""
        parsed = self.annotate(sentences)
        both = zip(parsed.sentences("head"), parsed.sentences("deprel"))
        return [list(zip(map(int, heads), relations)) for heads, relations in both]

    def trees(self, sentences: SentencesInput) -> Trees:
        """Parse the sentences, and return them as trees with phrases, heads and chunks."""
        vocabulary = Vocabulary()
        return self.bind(vocabulary).parse(words_of(corpus_of(sentences), vocabulary)).trees()

    def evaluate(self, corpus: CorpusInput, input: str = "corpus") -> dict[str, float]:
        """Tag and parse a treebank, and return the CoNLL 2018 measures by name, in percent.

        ``input`` is as in `Tagger.evaluate`. Punctuation is included, and the subtypes of relations
        are ignored.
        """
        gold = with_trees(read_corpus(corpus))
        if input == "corpus":
            given = dataclasses.replace(gold, columns={"form": gold.columns["form"]})
        else:
            given = segmented(self.segmenter_, gold, input)
        columns = [*self.tagger.learned_columns, "head"]
        return conll_scores(gold, self.annotate(given).composed(), columns)

    def _stored(self) -> StoredModel:
        settings = {name: getattr(self, name) for name in ("lang", "epochs", "seed")}
        parts = {"tagger": self.tagger.to_stored(), "trees": self.model.to_stored()}
        if self.segmenter_ and self.segmenter_ is not self.tagger.segmenter_:
            parts["segmenter"] = self.segmenter_.to_stored()
        return StoredModel(self.kind, {**settings, "own_tagger": self._trains_tagger}, {}, parts)

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        parameters = {name: stored.settings[name] for name in ("lang", "epochs", "seed")}
        if not stored.settings["own_tagger"]:
            parameters["tagger"] = Tagger.from_stored(stored.parts["tagger"])
        return parameters

    def _restore(self, stored: StoredModel) -> None:
        if self._trains_tagger:
            self.tagger = Tagger.from_stored(stored.parts["tagger"])
        self._model = ParseModel.from_stored(stored.parts["trees"])
        own = stored.parts.get("segmenter")
        self.segmenter_ = Segmenter.from_stored(own) if own else self.tagger.segmenter_

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        old = stored.parts["trees"]
        new = {
            name: with_old_padding(old.settings[name])
            for name in ("transitions", "relation_contexts")
        }
        parts = stored.parts | {"trees": old._replace(settings=old.settings | new)}
        settings = stored.settings | {"lang": None, "own_tagger": False}
        return stored._replace(settings=settings, parts=parts)
