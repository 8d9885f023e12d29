"""The reranker as users see it: fit, predict, save and load."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import smt
from features.errors import InputError
from features.files import FilePath
from features.threads import map_ahead
from learners.model_file import StoredModel, read_model, refusing_malformed, write_model
from smt.data.dataset import Dataset, RawChunk, ReferenceInput, open_dataset
from smt.languages import language_code
from smt.nbest.reader import NbestInput
from smt.rerank.decision import Decision, Development
from smt.rerank.extraction import Example, Extractor
from smt.rerank.features.words import FeatureFunction
from smt.rerank.recipe import FeatureChoice, Recipe, make_recipe
from smt.rerank.selection import Scored, best_lines, scored_chunks, thread_count
from smt.rerank.training import DEFAULT_LEARNER, Outcome, method_named, train
from smt.text.sentences import TextInput

if TYPE_CHECKING:
    from smt.parsing.parser import Parser
    from smt.tagging.tagger import Tagger

KIND = "reranker"


class Reranker:
    """Learns to pick better translations from a decoder's n-best lists.

    ``features`` names feature sets, and may hold functions from a `Hypothesis` and its source
    sentence to a dict of values; by default it is the best that the inputs allow. ``tagger`` and
    ``parser`` are models or their paths. ``minimum_risk`` lets the listwise learner choose by
    expected BLEU where that does better on dev. ``log`` receives a line for each epoch.

    >>> from smt.rerank.synthetic import sample
    >>> train, test = sample(300, seed=1), sample(50, seed=2)
    >>> reranker = Reranker(features="ngram").fit(train.lists, train.references)
    >>> len(reranker.predict(test.lists))
    50
    """

    recipe_: Recipe
    outcome_: Outcome

    def __init__(
        self,
        features: FeatureChoice | None = None,
        learner: str = DEFAULT_LEARNER,
        epochs: int | None = None,
        lang: str | None = None,
        tagger: Tagger | FilePath | None = None,
        parser: Parser | FilePath | None = None,
        minimum_risk: bool = True,
        seed: int = 0,
        log: Callable[[str], object] = lambda _: None,
    ) -> None:
        method_named(learner)
        if epochs is not None and epochs < 1:
            raise InputError(f"the number of epochs must be 1 or more, not {epochs}")
        self.features, self.learner, self.epochs = features, learner, epochs
        self.tagger = smt.Tagger.load(tagger) if isinstance(tagger, (str, os.PathLike)) else tagger
        self.parser = smt.Parser.load(parser) if isinstance(parser, (str, os.PathLike)) else parser
        self.lang = language_code(lang)
        for tool in filter(None, [self.tagger, self.parser.tagger if self.parser else None]):
            if self.lang and tool.lang not in (None, self.lang):
                raise InputError(f"the tagger is for '{tool.lang}', not for '{self.lang}'")
        self.minimum_risk, self.seed, self.log = minimum_risk, seed, log

    def fit(
        self,
        lists: NbestInput,
        references: ReferenceInput,
        source: TextInput | None = None,
        *,
        trees: FilePath | None = None,
        dev: NbestInput | None = None,
        dev_references: ReferenceInput | None = None,
        dev_source: TextInput | None = None,
        dev_trees: FilePath | None = None,
        dask: Any = None,
    ) -> Reranker:
        """Each input is a path or its lines. Without ``dev``, some lists are set aside for it.

        With ``dask`` (a client, an address or ``local:N``), workers extract the features.
        """
        if (dev is None) != (dev_references is None):
            raise InputError("development lists and their references go together")
        corpus = open_dataset(lists, references, source, trees)
        held = None if dev is None else open_dataset(dev, dev_references, dev_source, dev_trees)
        return self.fit_dataset(corpus, held, dask)

    def fit_dataset(self, corpus: Dataset, held: Dataset | None, dask: Any = None) -> Reranker:
        recipe = make_recipe(self.features, corpus, self.lang, self.tagger, self.parser)
        corpus, held, gaps = development_split(recipe, corpus, held, self.seed)
        self.log(
            f"{self.learner} on {', '.join(recipe.features)}: "
            f"{len(corpus.chosen)} lists to train on, {len(held.chosen)} for development"
        )
        training, development = _extract(recipe, [corpus, held], dask)
        outcome = self.train_on(training, Development(development, gaps))
        if outcome.epoch:
            gain = outcome.bleu - outcome.curve[0]
            self.log(f"Kept epoch {outcome.epoch}: dev BLEU {outcome.bleu:.2f} ({gain:+.2f}).")
        else:
            self.log("Nothing beat the decoder on dev, so the model keeps the decoder's order.")
        self.recipe_, self.outcome_ = recipe, outcome
        return self

    def train_on(self, examples: Sequence[Example], development: Development) -> Outcome:
        settings = (self.learner, self.epochs, self.seed, self.minimum_risk, self.log)
        return train(examples, development, *settings)

    def _require_training(self) -> None:
        if not hasattr(self, "recipe_"):
            raise InputError("this Reranker is not trained: call fit, or Reranker.load")

    @property
    def keeps_decoder_order(self) -> bool:
        self._require_training()
        return self.outcome_.decision.weights is None

    def scored(self, corpus: Dataset) -> Iterator[Scored]:
        """Stream a corpus' chunks with their scores."""
        self._require_training()
        self.recipe_.check(corpus)
        extractor = Extractor(self.recipe_)

        def score(piece: RawChunk) -> Scored:
            lists, extracted = extractor.extract(piece)
            return Scored(lists, self.outcome_.decision.scores(extracted.example()))

        return scored_chunks(corpus, score)

    def predict(
        self, lists: NbestInput, source: TextInput | None = None, *, trees: FilePath | None = None
    ) -> list[str]:
        """The best hypothesis of each sentence; an empty string where it has no list."""
        corpus = open_dataset(lists, None, source, trees)
        return list(best_lines(self.scored(corpus), corpus.size))

    def save(self, path: FilePath) -> None:
        """Write a model that carries its tagger and parser."""
        self._require_training()
        decision = self.outcome_.decision._asdict()
        weights = decision.pop("weights")
        settings = self.outcome_._asdict() | {"decision": decision, "learner": self.learner}
        arrays = {}
        if weights is not None:
            slots = np.flatnonzero(weights)
            arrays = {"slots": slots.astype(np.uint32), "weights": weights[slots]}
            settings["bits"] = (len(weights) - len(self.outcome_.dense_names)).bit_length() - 1
        write_model(path, StoredModel(KIND, settings, arrays, {"features": self.recipe_.stored()}))

    @classmethod
    def load(cls, path: FilePath, functions: Sequence[FeatureFunction] = ()) -> Reranker:
        """A model holds no code, so any feature functions of your own must be given again."""
        stored = read_model(path, KIND)
        with refusing_malformed(path):
            recipe = Recipe.restore(stored.parts["features"], functions)
            settings, weights = dict(stored.settings), None
            if "bits" in settings:
                size = 2 ** min(settings.pop("bits"), 32) + len(settings["dense_names"])
                weights = np.zeros(size, np.float32)
                weights[stored.arrays["slots"]] = stored.arrays["weights"]
            features = [recipe.functions.get(name, name) for name in recipe.features]
            lang = "pl" if recipe.uses_dictionary else None
            learner = settings.pop("learner")
            reranker = cls(features, learner, None, lang, recipe.tagger, recipe.parser)
            decision = Decision(weights, **settings.pop("decision"))
            reranker.recipe_, reranker.outcome_ = recipe, Outcome(decision, **settings)
        return reranker


def development_split(
    recipe: Recipe, corpus: Dataset, held: Dataset | None, seed: int
) -> tuple[Dataset, Dataset, Any]:
    """Lists to train on, lists to judge by, and the statistics of the latter's missing lists."""
    if held is None:
        return *corpus.split(seed), 0
    recipe.check(held, "dev-")
    return corpus, held, held.gap_statistics().sum(axis=0)


def _extract(recipe: Recipe, corpora: Sequence[Dataset], dask: Any) -> list[list[Example]]:
    if dask is not None:
        from smt.rerank.cluster import extract_on_cluster

        return extract_on_cluster(recipe, corpora, dask)
    extractor = Extractor(recipe)
    return [list(map_ahead(extractor.example, each.pieces(), thread_count())) for each in corpora]
