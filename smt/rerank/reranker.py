"""The reranker as users see it: fit, predict, save and load."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from features.files import FilePath
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel, read_model, refusing_malformed
from smt import tagging
from smt.data.dataset import Dataset, RawChunk, ReferenceInput, open_dataset, open_development
from smt.languages import POLISH, language_code
from smt.nbest.reader import NbestInput
from smt.rerank.config import FeatureChoice, FeatureConfig, make_config
from smt.rerank.decision import DecisionRule, Development
from smt.rerank.extraction import Example, Extractor
from smt.rerank.features.words import FeatureFunction
from smt.rerank.selection import Scored, best_lines
from smt.rerank.training import DEFAULT_LEARNER, TrainingResult, method_named, train
from smt.text.sentences import TextInput

if TYPE_CHECKING:
    from smt.parsing import Parser
    from smt.tagging import Tagger

_STORED_PARAMETERS = ("learner", "epochs", "lang", "minimum_risk", "seed")


class Reranker(Model):
    """Learns to pick better translations from a decoder's n-best lists.

    ``features`` names feature sets, and may hold functions from a `Hypothesis` and its source
    sentence to a dict of values; by default it is the best that the inputs allow. ``learner`` is
    ``"listwise"``, ``"mira"`` or ``"perceptron"``; of its ``epochs``, the best on dev is kept.
    ``tagger`` and ``parser`` are models or their paths, and are saved with the reranker. Without
    them, ``lang`` brings in that language's dictionary. ``minimum_risk`` lets the listwise learner
    choose by expected BLEU where that does better on dev. ``seed`` settles the order of the lists,
    and which are set aside. ``log`` receives a line for each epoch.

    >>> from smt.rerank.synthetic import sample
    >>> train, test = sample(300, seed=1), sample(50, seed=2)
    >>> reranker = Reranker(features="ngram").fit(train.lists, train.references)
    >>> len(reranker.predict(test.lists))
    50
    """

    kind, version = "reranker", 2
    config_: FeatureConfig
    result_: TrainingResult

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
        log: Log = silent,
    ) -> None:
        method_named(learner)
        check_epochs(epochs, seed)
        self.features, self.learner, self.epochs = features, learner, epochs
        if isinstance(tagger, (str, os.PathLike)):
            tagger = tagging.Tagger.load(tagger)
        if isinstance(parser, (str, os.PathLike)):
            from smt.parsing import Parser

            parser = Parser.load(parser)
        self.tagger, self.parser = tagger, parser
        self.lang = language_code(lang)
        for tool in filter(None, [self.tagger, self.parser.tagger if self.parser else None]):
            tool.require_lang(self.lang)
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
        """Learn from n-best ``lists``, one or more sets of ``references``, and their ``source``.

        Each is a path or its lines. ``trees`` is a file with another parser's tree for each
        hypothesis. The ``dev`` inputs are the same for choosing the epoch; without them, some
        lists are set aside.

        With ``dask`` (a client, an address or ``local:N``), workers extract the features.
        """
        dataset = open_dataset(lists, references, source, trees)
        held = open_development(dev, dev_references, dev_source, dev_trees)
        return self.fit_dataset(dataset, held, dask)

    def fit_dataset(self, dataset: Dataset, held: Dataset | None, dask: Any = None) -> Reranker:
        config = make_config(self.features, dataset, self.lang, self.tagger, self.parser)
        dataset, held, gaps = development_split(config, dataset, held, self.seed)
        self.log(
            f"{self.learner} on {', '.join(config.features)}: "
            f"{len(dataset.chosen)} lists to train on, {len(held.chosen)} for development"
        )
        training, development = _extract(config, [dataset, held], dask)
        fuller = config.with_missed_scores((it.missed_scores for it in training), dataset)
        if fuller is not config:
            del training, development
            config = fuller
            training, development = _extract(config, [dataset, held], dask)
        result = self.train_on(training, Development(development, gaps))
        if result.epoch:
            gain = result.bleu - result.curve[0]
            self.log(f"Dev BLEU {result.bleu:.2f} ({gain:+.2f} over the decoder).")
        else:
            self.log("Nothing beat the decoder on dev, so the model keeps the decoder's order.")
        self.config_, self.result_, self.is_fitted = config, result, True
        return self

    def train_on(self, examples: Sequence[Example], development: Development) -> TrainingResult:
        settings = (self.learner, self.epochs, self.seed, self.minimum_risk, self.log)
        return train(examples, development, *settings)

    @property
    def keeps_decoder_order(self) -> bool:
        self.require_fitted()
        return self.result_.rule.weights is None

    def scored(self, dataset: Dataset) -> Iterator[Scored]:
        """Stream a dataset's chunks with their scores."""
        self.require_fitted()
        self.config_.check(dataset)
        extractor = Extractor(self.config_)

        def score(piece: RawChunk) -> Scored:
            lists, extracted = extractor.extract(piece)
            return Scored(lists, self.result_.rule.scores(extracted.example()))

        return dataset.map(score)

    def predict(
        self, lists: NbestInput, source: TextInput | None = None, *, trees: FilePath | None = None
    ) -> list[str]:
        """The best hypothesis of each sentence; an empty string where it has no list.

        The inputs are as for `fit`. ``source`` and ``trees`` are needed if the features use them.
        """
        dataset = open_dataset(lists, None, source, trees)
        return list(best_lines(self.scored(dataset), dataset.size))

    @classmethod
    def load(cls, path: FilePath, functions: Sequence[FeatureFunction] = ()) -> Self:
        """A model holds no code, so any feature ``functions`` of your own must be given again."""
        with refusing_malformed(path):
            reranker = cls.from_stored(read_model(path), features=functions)
        config = reranker.config_
        reranker.features = [config.functions.get(name, name) for name in config.features]
        return reranker

    def _stored(self) -> StoredModel:
        rule = self.result_.rule._asdict()
        weights, arrays = rule.pop("weights"), {}
        parameters = {name: getattr(self, name) for name in _STORED_PARAMETERS}
        settings = self.result_._asdict() | {"rule": rule, "parameters": parameters}
        if weights is not None:
            slots = np.flatnonzero(weights)
            arrays = {"slots": slots.astype(np.uint32), "weights": weights[slots]}
            settings["bits"] = (len(weights) - len(self.result_.dense_names)).bit_length() - 1
        return StoredModel(self.kind, settings, arrays, {"features": self.config_.stored()})

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        features = stored.parts["features"].settings["features"]
        return {**stored.settings["parameters"], "features": features}

    def _restore(self, stored: StoredModel) -> None:
        functions = [item for item in self.features or () if callable(item)]
        self.config_ = FeatureConfig.restore(stored.parts["features"], functions)
        if self.tagger is None and self.parser is None:
            self.tagger, self.parser = self.config_.tagger, self.config_.parser
        settings, weights = dict(stored.settings), None
        del settings["parameters"]
        if "bits" in settings:
            size = 2 ** min(settings.pop("bits"), 32) + len(settings["dense_names"])
            weights = np.zeros(size, np.float32)
            weights[stored.arrays["slots"]] = stored.arrays["weights"]
        self.result_ = TrainingResult(DecisionRule(weights, **settings.pop("rule")), **settings)

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        """Version 1 knew one dictionary, and of the parameters kept only the learner."""
        features = stored.parts["features"]
        settings, config = dict(stored.settings), dict(features.settings)
        del config["version"]
        lang = config["dictionary_lang"] = POLISH.code if config.pop("uses_dictionary") else None
        settings["rule"] = settings.pop("decision")
        settings["parameters"] = {"learner": settings.pop("learner"), "lang": lang}
        parts = {"features": features._replace(settings=config)}
        return stored._replace(settings=settings, parts=parts)


def development_split(
    config: FeatureConfig, dataset: Dataset, held: Dataset | None, seed: int
) -> tuple[Dataset, Dataset, Any]:
    """Lists to train on, lists to judge by, and the statistics of the latter's missing lists."""
    if held is None:
        return *dataset.split(seed), 0
    config.check(held, "dev-")
    return dataset, held, held.gap_statistics().sum(axis=0)


def _extract(config: FeatureConfig, datasets: Sequence[Dataset], dask: Any) -> list[list[Example]]:
    if dask is not None:
        from smt.rerank.cluster import extract_on_cluster

        return extract_on_cluster(config, datasets, dask)
    extractor = Extractor(config)
    return [list(each.map(extractor.example)) for each in datasets]
