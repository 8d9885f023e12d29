"""The parser's public face."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from learners.model_file import StoredModel, read_model, refusing_malformed, write_model
from smt.corpus import Corpus, CorpusInput, read_corpus
from smt.corpus.revising import without_enhanced_graph
from smt.corpus.splitting import set_aside
from smt.corpus.streams import words_of
from smt.languages import language_code
from smt.parsing.model import Parsed, ParseModel, ParseSession
from smt.parsing.relations import relation_names
from smt.parsing.training import train_parser, with_trees
from smt.tagging.schedule import Schedule
from smt.tagging.tagger import FEATURES_VERSION, Tagger, check_release, corpus_of
from smt.text.cells import Coded
from smt.text.vocabulary import Vocabulary
from smt.trees.heads import read_heads
from smt.trees.phrases import Trees


def _plain_relations(corpus: Corpus) -> Array:
    return np.array([name.partition(":")[0] for name in corpus["deprel"]], object)


class Parser:
    """A dependency parser. It carries a tagger: the one given, or one trained on its treebank.

    >>> tree = {"xpos": [["NNS", "VBP"]], "head": [[2, 0]], "deprel": [["nsubj", "root"]]}
    >>> Parser().fit(Corpus.of([["hares", "run"]], **tree)).predict(["bears run"])
    [[(2, 'nsubj'), (0, 'root')]]
    """

    def __init__(
        self,
        lang: str | None = None,
        tagger: Tagger | FilePath | None = None,
        epochs: int = 12,
        seed: int = 0,
    ) -> None:
        given = Tagger.load(tagger) if isinstance(tagger, (str, os.PathLike)) else tagger
        self.tagger, self._trains_tagger = given or Tagger(lang, seed=seed), given is None
        if lang and self.tagger.lang not in (None, language_code(lang)):
            raise InputError(f"the tagger is for '{self.tagger.lang}', not for '{lang}'")
        self.epochs, self.seed = epochs, seed
        self._model: ParseModel | None = None

    @property
    def model(self) -> ParseModel:
        if self._model is None:
            raise InputError("the parser is not trained: call fit or load first")
        return self._model

    @property
    def relations(self) -> list[str]:
        return relation_names(self.model.relations)

    def fit(
        self,
        corpus: CorpusInput,
        dev: CorpusInput | None = None,
        report: Callable[[str], object] = lambda _: None,
    ) -> Parser:
        """Learn from a treebank's HEAD and DEPREL. ``dev`` chooses the epoch.

        If it fails, the parser stays as it was.
        """
        schedule = Schedule("perceptron", self.epochs, self.seed, report).checked()
        corpus = with_trees(read_corpus(corpus))
        corpus, held = set_aside(corpus) if dev is None else (corpus, with_trees(read_corpus(dev)))
        tagger = self.tagger
        if self._trains_tagger:
            tagger = copy.copy(tagger).fit(corpus, held, report)
        self.tagger, self._model = tagger, train_parser(tagger, corpus, held, schedule)
        return self

    def bind(self, vocabulary: Vocabulary) -> ParseSession:
        """The fast way: a session parses arrays of ids."""
        return ParseSession(self.model, self.tagger.bind(vocabulary))

    def annotate(self, sentences: Corpus | Iterable[str | Sequence[str]]) -> Corpus:
        """The sentences with heads and relations replaced, and lemmas and tags if they had none."""
        corpus, session = corpus_of(sentences), self.bind(Vocabulary())
        parsed = session.parse(words_of(corpus, session.tagging.vocabulary), relations=True)
        return self.fill(corpus, session, parsed)

    def fill(self, corpus: Corpus, session: ParseSession, parsed: Parsed) -> Corpus:
        """Write what a session found, relations included, into the corpus' columns.

        DEPS and empty nodes go, since they enhance another tree.
        """
        assert parsed.relations is not None
        corpus = without_enhanced_graph(corpus)
        given = {name: column for name, column in corpus.columns.items() if corpus.has(name)}
        given["head"] = Coded.numbers(parsed.heads)
        given["deprel"] = Coded(self.relations, parsed.relations)
        return self.tagger.fill(corpus, session.tagging, parsed.tagged).replace(**given)

    def predict(self, sentences: Iterable[str | Sequence[str]]) -> list[list[tuple[int, str]]]:
        """Each token's head, counted from 1 with 0 for the root, and its relation."""
        found = self.annotate(sentences)
        both = zip(found.sentences("head"), found.sentences("deprel"))
        return [list(zip(map(int, heads), relations)) for heads, relations in both]

    def trees(self, sentences: Corpus | Iterable[str | Sequence[str]]) -> Trees:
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

    def to_stored(self) -> StoredModel:
        settings = {"features": FEATURES_VERSION, "epochs": self.epochs, "seed": self.seed}
        parts = {"tagger": self.tagger.to_stored(), "trees": self.model.to_stored()}
        return StoredModel("parser", settings, {}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Parser:
        check_release(stored, "parser")
        tagger = Tagger.from_stored(stored.parts["tagger"])
        parser = cls(None, tagger, stored.settings["epochs"], stored.settings["seed"])
        parser._model = ParseModel.from_stored(stored.parts["trees"])
        return parser

    def save(self, path: FilePath) -> None:
        write_model(path, self.to_stored())

    @classmethod
    def load(cls, path: FilePath) -> Parser:
        with refusing_malformed(path):
            return cls.from_stored(read_model(path))
