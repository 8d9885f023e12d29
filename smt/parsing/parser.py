"""The parser's public face."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from features.files import FilePath
from features.kernels import Array
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from smt.corpus import Corpus, CorpusInput, read_corpus
from smt.corpus.revising import without_enhanced_graph
from smt.corpus.streams import SentencesInput, corpus_of, words_of
from smt.languages import language_code
from smt.parsing.model import BoundParser, Parsed, ParseModel
from smt.parsing.relations import relation_names
from smt.parsing.training import train_parser, with_trees
from smt.tagging import Tagger
from smt.templates import with_old_padding
from smt.text.cells import Coded
from smt.text.vocabulary import Vocabulary
from smt.trees.heads import read_heads
from smt.trees.phrases import Trees


def _plain_relations(corpus: Corpus) -> Array:
    return np.array([name.partition(":")[0] for name in corpus["deprel"]], object)


class Parser(Model):
    """A dependency parser.

    It carries a ``tagger``: the one given, or its file, or else one that it trains on its treebank
    for the language ``lang``. Training makes ``epochs`` passes, shuffled by the ``seed``, and tells
    ``log`` how it goes.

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
        given = Tagger.load(tagger) if isinstance(tagger, (str, os.PathLike)) else tagger
        self.tagger, self._trains_tagger = given or Tagger(lang, seed=seed), given is None
        self.tagger.require_lang(lang)
        self.lang, self.epochs, self.seed, self.log = language_code(lang), epochs, seed, log

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters by name. A tagger that it trains itself is not one."""
        return super().get_params() | ({"tagger": None} if self._trains_tagger else {})

    @property
    def model(self) -> ParseModel:
        self.require_fitted()
        return self._model

    @property
    def relations(self) -> list[str]:
        """The relations that it can give."""
        return relation_names(self.model.relations)

    def fit(self, corpus: CorpusInput, dev: CorpusInput | None = None) -> Parser:
        """Learn from a treebank's HEAD and DEPREL. ``dev`` chooses the epoch.

        If it fails, the parser stays as it was.
        """
        check_epochs(self.epochs, self.seed)
        corpus = with_trees(read_corpus(corpus))
        corpus, held = corpus.set_aside() if dev is None else (corpus, with_trees(read_corpus(dev)))
        tagger = self.tagger
        if self._trains_tagger:
            tagger = Tagger(self.lang, seed=self.seed, log=self.log).fit(corpus, held)
        model = train_parser(tagger, corpus, held, self.epochs, self.seed, self.log)
        self.tagger, self._model, self.is_fitted = tagger, model, True
        return self

    def bind(self, vocabulary: Vocabulary, network: bool = True) -> BoundParser:
        """The fast way: the result parses arrays of ids. ``network`` is as in `Tagger.bind`."""
        return BoundParser(self.model, self.tagger.bind(vocabulary, network))

    def annotate(self, sentences: SentencesInput) -> Corpus:
        """The sentences with heads and relations replaced, and lemmas and tags if they had none."""
        corpus, bound = corpus_of(sentences), self.bind(Vocabulary())
        parsed = bound.parse(words_of(corpus, bound.tagging.vocabulary), relations=True)
        return self.fill(corpus, bound, parsed)

    def fill(self, corpus: Corpus, bound: BoundParser, parsed: Parsed) -> Corpus:
        """Write what the bound parser found, relations included, into the corpus' columns.

        DEPS and empty nodes go, since they enhance another tree.
        """
        assert parsed.relations is not None
        corpus = without_enhanced_graph(corpus)
        given = {name: column for name, column in corpus.columns.items() if corpus.has(name)}
        given["head"] = Coded.numbers(parsed.heads)
        given["deprel"] = Coded(self.relations, parsed.relations)
        return self.tagger.fill(corpus, bound.tagging, parsed.tagged).replace(**given)

    def predict(self, sentences: SentencesInput) -> list[list[tuple[int, str]]]:
        """Each token's head, counted from 1 with 0 for the root, and its relation."""
        found = self.annotate(sentences)
        both = zip(found.sentences("head"), found.sentences("deprel"))
        return [list(zip(map(int, heads), relations)) for heads, relations in both]

    def trees(self, sentences: SentencesInput) -> Trees:
        """The sentences as phrases, heads and chunks."""
        vocabulary = Vocabulary()
        return self.bind(vocabulary).parse(words_of(corpus_of(sentences), vocabulary)).trees()

    def evaluate(self, corpus: CorpusInput) -> dict[str, float]:
        """Attachment scores in percent, on gold tokens with our own tags, punctuation included.

        As in the CoNLL 2018 shared task, LAS ignores the subtypes of relations.
        """
        gold = with_trees(read_corpus(corpus))
        found = self.annotate(gold)
        heads = read_heads(gold)[0]
        is_attached = read_heads(found)[0] == heads
        is_named = (_plain_relations(found) == _plain_relations(gold)) | (heads == 0)
        return {
            "uas": 100 * float(is_attached.mean()),
            "las": 100 * float((is_attached & is_named).mean()),
        }

    def _stored(self) -> StoredModel:
        settings = {name: getattr(self, name) for name in ("lang", "epochs", "seed")}
        parts = {"tagger": self.tagger.to_stored(), "trees": self.model.to_stored()}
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

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        old = stored.parts["trees"]
        new = {
            it: with_old_padding(old.settings[it]) for it in ("transitions", "relation_contexts")
        }
        parts = stored.parts | {"trees": old._replace(settings=old.settings | new)}
        settings = stored.settings | {"lang": None, "own_tagger": False}
        return stored._replace(settings=settings, parts=parts)
