"""This module has the `Reranker` as users see it, with fit, predict, save and load."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from features.errors import InputError
from features.files import FilePath
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel, read_model, refusing_malformed
from smt import tagging
from smt.data.dataset import (
    Dataset,
    RawChunk,
    ReferenceInput,
    ScoresInput,
    open_dataset,
    open_development,
)
from smt.languages import POLISH, language_code
from smt.metrics.metric import metric_named
from smt.nbest.reader import NbestInput
from smt.rerank.config import (
    DEFAULT_FEATURES,
    FeatureChoice,
    FeatureConfig,
    make_config,
    possible_features,
)
from smt.rerank.extraction import Extractor
from smt.rerank.features import is_dense
from smt.rerank.features.words import FeatureFunction
from smt.rerank.preparation import as_model_reads, extract_all, prepared
from smt.rerank.selection import DecisionRule, Scored, best_lines
from smt.rerank.training import (
    DEFAULT_LEARNER,
    Development,
    Gain,
    RerankerTraining,
    TrainedRanker,
    method_for,
    method_named,
)
from smt.text.sentences import TextInput

if TYPE_CHECKING:
    from distributed import Client

    from smt.parsing import Parser
    from smt.tagging import Tagger

_STORED_PARAMETERS = ("learner", "epochs", "lang", "minimum_risk", "seed", "metric", "tokenize")


class Reranker(Model):
    """A `Reranker` learns to pick better translations from a decoder's n-best lists.

    ``features`` names feature sets, and may hold functions from a `Hypothesis` and its source
    sentence to a dict of values; the default is the best sets that the inputs allow. ``learner``
    is ``"listwise"``, ``"mira"``, ``"perceptron"``, ``"mert"`` or ``"pro"``; of its ``epochs``, the
    best on held-out lists is kept. ``metric`` is ``"bleu"`` or ``"chrf"``, and ``tokenize`` names a
    sacrebleu tokenizer, which is otherwise guessed from the text. ``tagger`` and ``parser`` are
    models or their paths, and are saved with the reranker. Without them, ``lang`` brings in that
    language's dictionary. ``minimum_risk`` lets the listwise learner pick the hypothesis with the
    best expected metric against its own list, if that does better on held-out lists. ``seed`` sets
    the order in which training visits the lists. ``log`` receives lines of progress.

    >>> from smt.rerank.synthetic import sample
    >>> train, test = sample(300, seed=1), sample(50, seed=2)
    >>> reranker = Reranker(features="ngram").fit(train.lists, train.references)
    >>> len(reranker.predict(test.lists))
    50
    """

    kind, version = "reranker", 3
    config_: FeatureConfig
    result_: TrainedRanker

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
        metric: str = "bleu",
        tokenize: str | None = None,
    ) -> None:
        method_named(learner)
        metric_named(metric)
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
        self.metric, self.tokenize = metric, tokenize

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
        dask: Client | str | None = None,
        scores: ScoresInput | None = None,
        dev_scores: ScoresInput | None = None,
        mono: TextInput | None = None,
    ) -> Reranker:
        """Learn from n-best ``lists``, one or more sets of ``references``, and their ``source``.

        Each is a path or its lines, and the lists may be anything that `smt.read_nbest` takes.
        ``trees`` is a file with another parser's tree for each hypothesis. ``scores`` maps the name
        of each external score to its values, one for each hypothesis: a path, a flat sequence, or a
        sequence for each list. ``mono`` is target-language text to train language models on. The
        ``dev`` inputs have the same forms, and choose the epoch. Without them, cross-validation
        chooses it.

        With ``dask`` (a client, an address or ``local:N``), workers extract the features.
        """
        dataset = open_dataset(lists, references, source, trees, scores)
        held = open_development(dev, dev_references, dev_source, dev_trees, dev_scores)
        return self.fit_dataset(dataset, held, dask, mono)

    def fit_dataset(
        self,
        dataset: Dataset,
        held: Dataset | None,
        dask: Client | str | None = None,
        mono: TextInput | None = None,
    ) -> Reranker:
        config = self.configure(self.features, dataset, {"dev": held} if held else {}, mono)
        self.log(f"{self.learner} on {', '.join(config.features)}: {len(dataset.chosen)} lists")
        config, folds, others = extract_all(
            config, dataset, [held] if held else [], Extractor.example, dask
        )
        development = Development(others[0], held.gap_statistics(config.scoring)) if held else None
        result = self.training(dataset).run(folds, development)
        self.config_, self.result_, self.is_fitted = config, result, True
        self.log(self._verdict("on dev" if held else "by cross-validation"))
        return self

    def usable_features(self, dataset: Dataset, has_mono: bool) -> list[str]:
        """Return the names of the feature sets that the inputs allow and the learner can train.

        MERT can train only the sets of dense features.
        """
        possible = possible_features(dataset, self.lang, self.tagger, self.parser, has_mono)
        return list(filter(is_dense, possible)) if method_named(self.learner).is_dense else possible

    def default_features(self, dataset: Dataset, has_mono: bool) -> list[str]:
        usable = self.usable_features(dataset, has_mono)
        return [name for name in DEFAULT_FEATURES if name in usable]

    def configure(
        self,
        features: FeatureChoice | None,
        dataset: Dataset,
        others: dict[str, Dataset],
        mono: TextInput | None,
    ) -> FeatureConfig:
        """Check the inputs, and return a `FeatureConfig` that is ready for feature extraction.

        This fits any word aligner and language models that the ``features`` need. ``others`` has
        the held-out datasets by name.
        """
        dataset.require_lists("dev" in others)
        features = features or self.default_features(dataset, mono is not None)
        config = make_config(
            features, dataset, self.lang, self.tagger, self.parser, mono is not None
        )
        sparse = [name for name in config.features if not is_dense(name)]
        if sparse and method_named(self.learner).is_dense:
            cause = f"{self.learner} tunes dense features only, not those of {', '.join(sparse)}"
            raise InputError(f"{cause}: leave them out, or choose another learner")
        tokenizer = dataset.scoring(self.metric, self.tokenize, self.lang).tokenizer
        config = config._replace(metric=self.metric, tokenizer=tokenizer)
        return prepared(config, dataset, others, mono, self.log)

    def training(self, dataset: Dataset) -> RerankerTraining:
        method = method_for(self.learner, len(dataset.chosen), dataset.nbest.layout.is_merged)
        schedule = self.epochs or method.epochs, method.rules(self.minimum_risk), self.seed
        return RerankerTraining(method, metric_named(self.metric), *schedule, self.log)

    @property
    def gain_(self) -> Gain | None:
        """Return the expected `Gain` on new data, relative to the decoder or best merged system."""
        self.require_fitted()
        return self.result_.gain

    @property
    def keeps_decoder_order(self) -> bool:
        """Return whether training gained nothing, so that `predict` gives the decoder's choices.

        For merged lists, it then gives the choices of the best single system.
        """
        self.require_fitted()
        return self.result_.rule.weights is None

    def _verdict(self, method: str) -> str:
        result, name = self.result_, metric_named(self.metric).name
        if self.keeps_decoder_order or result.gain is None:
            return f"Nothing gained {method}, so the model keeps {self.config_.baseline}'s order."
        expected, low, high = result.gain
        return (
            f"Expected gain on new data: {expected:+.2f} {name} (95% interval {low:+.2f} to "
            f"{high:+.2f}) over {self.config_.baseline}, which has {result.curve[0]:.2f}. "
            f"Estimated {method}, from {result.held_out} sentences."
        )

    def scored(self, dataset: Dataset) -> Iterator[Scored]:
        """Yield a `Scored` for each chunk of a dataset, with the model's hypothesis scores."""
        self.require_fitted()
        dataset = as_model_reads(self.config_, dataset)
        self.config_.check(dataset)
        extractor, rule = Extractor(self.config_.for_input(dataset)), self.result_.rule

        def score(piece: RawChunk) -> Scored:
            lists, extracted = extractor.extract(piece)
            return Scored(lists, rule.scores(extracted.example(), extractor.scoring.metric))

        return dataset.map(score)

    def predict(
        self,
        lists: NbestInput,
        source: TextInput | None = None,
        *,
        trees: FilePath | None = None,
        scores: ScoresInput | None = None,
    ) -> list[str]:
        """Return the best hypothesis of each sentence, or an empty string if it has no list.

        The inputs are as for `fit`. ``source``, ``trees`` and ``scores`` are needed if the features
        use them.
        """
        dataset = open_dataset(lists, None, source, trees, scores)
        return list(best_lines(self.scored(dataset), dataset.size))

    @classmethod
    def load(cls, path: FilePath, functions: Sequence[FeatureFunction] = ()) -> Self:
        """Load a reranker. A model holds no code, so give your own feature ``functions`` again."""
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
        return StoredModel(self.kind, settings, arrays, {"features": self.config_.to_stored()})

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        features = stored.parts["features"].settings["features"]
        return {**stored.settings["parameters"], "features": features}

    def _restore(self, stored: StoredModel) -> None:
        functions = [item for item in self.features or () if callable(item)]
        self.config_ = FeatureConfig.from_stored(stored.parts["features"], functions)
        if self.tagger is None and self.parser is None:
            self.tagger, self.parser = self.config_.tagger, self.config_.parser
        settings, weights = dict(stored.settings), None
        del settings["parameters"]
        if "bits" in settings:
            size = 2 ** min(settings.pop("bits"), 32) + len(settings["dense_names"])
            weights = np.zeros(size, np.float32)
            weights[stored.arrays["slots"]] = stored.arrays["weights"]
        settings["gain"] = settings.get("gain") and Gain(*settings["gain"])
        self.result_ = TrainedRanker(DecisionRule(weights, **settings.pop("rule")), **settings)

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        """Upgrade a model of an older version.

        Version 2 knew only BLEU. Version 1 also knew only the Polish dictionary, and saved no
        parameter but the learner.
        """
        features = stored.parts["features"]
        settings, config = dict(stored.settings), dict(features.settings)
        settings["score"] = settings.pop("bleu")
        if version == 2:
            return stored._replace(settings=settings)
        del config["version"]
        lang = config["dictionary_lang"] = POLISH.code if config.pop("uses_dictionary") else None
        settings["rule"] = settings.pop("decision")
        settings["parameters"] = {"learner": settings.pop("learner"), "lang": lang}
        parts = {"features": features._replace(settings=config)}
        return stored._replace(settings=settings, parts=parts)
