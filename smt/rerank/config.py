"""This module chooses a reranker's feature sets, from what was asked for and what the input has.

A `FeatureConfig` records the choice, and checks that later input has what the features need.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from learners.model_file import StoredModel
from smt import tagging
from smt.data.aligner import Aligner
from smt.data.dataset import Dataset, require_unit
from smt.languages import INFLECTED, language_for
from smt.metrics.metric import Scoring, is_raw
from smt.nbest import Lists
from smt.nbest.layout import SYSTEM
from smt.rerank.counted_models import CountedModels
from smt.rerank.features import (
    DENSE,
    FEATURE_SETS,
    MONO,
    NAMES,
    READINGS,
    REFERENCES,
    SCORES,
    SOURCE,
    SYSTEMS,
    TAGS,
    TREES,
    needs_of,
)
from smt.rerank.features.decoder import DecoderScores, check_width, require_scores, survey_scores
from smt.rerank.features.words import FeatureFunction
from smt.text.subwords import in_whole_words
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.parsing import Parser
    from smt.tagging import Tagger


_COUNTED = {
    "aligner": Aligner.from_stored,
    "mono": CountedModels.from_stored,
    "references": CountedModels.from_stored,
}

#: A sample of one list's hypotheses, each as its total and its scores by label.
ListSample: TypeAlias = Sequence[tuple[float, dict[str, list[float]]]]


class FeatureConfig(NamedTuple):
    """A `FeatureConfig` names a reranker's feature sets, and holds the models that they use.

    It is all that an `Extractor` needs. Training makes it, and it is saved with the reranker.
    """

    features: list[str]
    functions: dict[str, FeatureFunction]
    scores: DecoderScores | None
    tagger: Tagger | None
    parser: Parser | None
    dictionary_lang: str | None  # The language whose dictionary stands in for a tagger.
    uses_tree_file: bool
    uses_source: bool
    uses_totals: bool
    #: False in the oldest models, which learned from costs without changing their sign.
    negates_costs: bool = False
    #: `export` uses these to check that a moses.ini is the one that decoded the training lists.
    total_samples: Sequence[ListSample] = ()
    #: False in older models, which learned from subword pieces and raw text as they were written.
    reads_words: bool = False
    #: False in older models, which read one column of tags from CoNLL-U trees, and no FEATS.
    reads_tree_feats: bool = False
    has_raw_lists: bool = False
    has_raw_source: bool = False
    metric: str = "bleu"
    tokenizer: str = "none"  # The metric's tokenizer.
    #: For each external score, its usual difference within a list.
    score_units: Mapping[str, float] = {}
    #: Each merged system's weight in their consensus, by label. The first was best in training.
    systems: Mapping[str, float] = {}
    aligner: Aligner | None = None
    mono: CountedModels | None = None
    references: CountedModels | None = None
    #: For each training fold, the models of the other folds' references. They are not saved.
    references_by_fold: Sequence[CountedModels] = ()

    @property
    def needs(self) -> set[str]:
        return needs_of(self.features)

    @property
    def scoring(self) -> Scoring:
        return Scoring.named(self.metric, self.tokenizer)

    @property
    def baseline(self) -> str:
        best = next(iter(self.systems), None)
        return f"the system {best.removeprefix(SYSTEM)}" if best else "the decoder"

    @property
    def uses_given_links(self) -> bool:
        return "source" in self.features and self.aligner is None

    def without_annotation(self) -> FeatureConfig:
        """Return a copy without tagger, parser or dictionary, which reads only the words."""
        return self._replace(tagger=None, parser=None, dictionary_lang=None)

    def for_input(self, dataset: Dataset) -> FeatureConfig:
        """Return a copy that is set to tokenize the dataset's lists or source, if they need it.

        Nothing changes if the features use the input's own alignments or trees, which refer to the
        tokens as written. Nor does it if ``dense`` is the only set, as its weights may go to Moses.
        """
        is_fixed = self.uses_given_links or self.uses_tree_file or self.features == [DENSE]
        if is_fixed or not self.reads_words or not len(dataset.chosen):
            return self
        sources = [] if dataset.source is None else in_whole_words(dataset.source.lines)
        return self._replace(
            has_raw_lists=self.has_raw_lists or is_raw(dataset.sampled_choices()),
            has_raw_source=self.has_raw_source or is_raw(sources),
        )

    def check(self, dataset: Dataset, flag_prefix: str = "") -> None:
        """Refuse input that lacks something the features use."""
        nbest = dataset.nbest
        if not len(nbest.ids):
            return
        lacking = []
        if self.uses_source and dataset.source is None:
            lacking.append(f"the source sentences (--{flag_prefix}source)")
        if self.uses_given_links and not nbest.has_alignments:
            lacking.append("word alignments in the lists")
        if self.uses_tree_file and dataset.trees is None:
            lacking.append(f"a tree for each hypothesis (--{flag_prefix}trees)")
        for name in self.score_units:
            if name not in dataset.scores:
                lacking.append(f"the score '{name}' (--{flag_prefix}scores {name}=FILE)")
        if self.uses_totals != nbest.has_totals:
            lacking.append(f"lists {'with' if self.uses_totals else 'without'} a total score")
        if lacking:
            cause = f"the model's features ({', '.join(self.features)}) need "
            raise InputError(cause + " and ".join(lacking), nbest.path)
        for name, scores in dataset.scores.items():
            if name not in self.score_units:
                raise InputError(f"the model is not trained with the score '{name}'", nbest.path)
            require_unit(name, scores, nbest, self.score_units[name])
        if self.systems and sorted(present := system_labels(dataset)) != sorted(self.systems):
            ours, theirs = (
                ", ".join(sorted(labels)).replace(SYSTEM, "") for labels in (self.systems, present)
            )
            cause = f"the model merges the systems {ours}, and these lists have {theirs or 'none'}"
            raise InputError(f"{cause}. Name them alike with 'merge NAME=FILE'", nbest.path)
        if self.scores is not None:
            require_scores(self.scores, first_lists(dataset))

    def with_missed_scores(
        self, chunks: Iterable[Mapping[str, int]], dataset: Dataset
    ) -> FeatureConfig:
        """Return a copy that also uses the decoder's scores that `make_config` missed.

        `make_config` looks for score labels only in the first lists. ``chunks`` has a dict for each
        chunk of lists, from each label that was missed to its number of values.
        """
        missed: dict[str, int] = {}
        for label, width in (item for chunk in chunks for item in chunk.items()):
            missed[label] = max(width, missed.get(label, 0))
        if self.scores is None or not missed:
            return self
        scores = self.scores.extended(missed)
        check_width(scores.widths, dataset.nbest.path)
        return self._replace(scores=scores)

    def to_stored(self, with_folds: bool = False) -> StoredModel:
        settings: dict[str, Any] = self._asdict() | {
            "functions": list(self.functions),
            "scores": self.scores and self.scores._asdict(),
        }
        carried = {name: settings.pop(name) for name in ("tagger", "parser")}
        parts = {name: model.to_stored() for name, model in carried.items() if model is not None}
        counted = {name: settings.pop(name) for name in _COUNTED}
        folds = settings.pop("references_by_fold")
        counted |= {f"fold {at}": fold for at, fold in enumerate(folds if with_folds else ())}
        parts |= {name: model.to_stored() for name, model in counted.items() if model is not None}
        return StoredModel("reranker features", settings, {}, parts)

    @classmethod
    def from_stored(
        cls, stored: StoredModel, functions: Sequence[FeatureFunction]
    ) -> FeatureConfig:
        settings: dict[str, Any] = dict(stored.settings)
        by_name = {function.__name__: function for function in functions}
        if missing := [name for name in settings["functions"] if name not in by_name]:
            names = ", ".join(missing)
            raise InputError(
                f"the model uses feature functions written in Python ({names}): "
                f"load it with smt.Reranker.load(path, functions=[{names}])"
            )
        settings["functions"] = {name: by_name[name] for name in settings["functions"]}
        settings["scores"] = settings["scores"] and DecoderScores(**settings["scores"])
        settings["tagger"] = settings["parser"] = None
        if "tagger" in stored.parts:
            settings["tagger"] = tagging.Tagger.from_stored(stored.parts["tagger"])
        if "parser" in stored.parts:
            from smt.parsing import Parser

            settings["parser"] = Parser.from_stored(stored.parts["parser"])
        for name in _COUNTED.keys() & stored.parts.keys():
            settings[name] = _COUNTED[name](stored.parts[name])
        folds = [part for name, part in stored.parts.items() if name.startswith("fold ")]
        return cls(**settings, references_by_fold=list(map(CountedModels.from_stored, folds)))


def first_lists(dataset: Dataset) -> Lists:
    return dataset.nbest.read(dataset.nbest.plan()[0][:200], Vocabulary())


def system_labels(dataset: Dataset) -> list[str]:
    if not dataset.nbest.layout.is_merged:
        return []
    lists = dataset.nbest.read(dataset.chosen[:1], Vocabulary())
    (scores,) = lists.named_scores(lists.offsets[:1], is_composed=True)
    return [label for label in scores if label.startswith(SYSTEM)]


FeatureChoice: TypeAlias = str | Sequence[str | FeatureFunction]

#: These sets are used by default, as far as the input allows.
DEFAULT_FEATURES = (
    *(DENSE, "ngram", "consensus", "source", "morph", "pos", "head"),
    *("context", "lexicon", "references", "lm", "systems", "scores"),
)
_SAMPLED_LISTS = 50
_WITH_DICTIONARY = " or ".join(str(language.code) for language in INFLECTED)
_REMEDIES = {
    SOURCE: "the source sentences (--source)",
    MONO: "target-language text (--mono)",
    REFERENCES: "references",
    SCORES: "a file of scores (--scores NAME=FILE)",
    SYSTEMS: "lists from 'leveret-smt merge'",
    READINGS: f"a tagger (--tagger), or a dictionary (--lang {_WITH_DICTIONARY})",
    TAGS: "a tagger (--tagger) or trees (--trees)",
    TREES: "a parser (--parser) or trees (--trees)",
}


def _total_samples(dataset: Dataset) -> list[ListSample]:
    """Sample the decoder's total and feature scores, to check a ``moses.ini`` against later.

    The sample has the first, middle and last hypothesis of lists from all over the dataset.
    """
    chosen = dataset.chosen[:: max(1, len(dataset.chosen) // _SAMPLED_LISTS)]
    lists = dataset.nbest.read(dataset.nbest.plan(chosen)[0], Vocabulary())
    firsts, lasts = lists.offsets[:-1], lists.offsets[1:] - 1
    picks = np.stack([firsts, (firsts + lasts) // 2, lasts], axis=1).ravel()
    samples = list(zip(lists.totals[picks].tolist(), lists.named_scores(picks)))
    return [samples[at : at + 3] for at in range(0, len(samples), 3)]


def split_features(choice: FeatureChoice) -> tuple[list[str], dict[str, FeatureFunction]]:
    """Parse a choice of features into a list of names, and a dict of the user's own functions.

    The list names both the built-in feature sets and the functions, without repeats.

    >>> split_features("ngram, POS+ngram")
    (['ngram', 'pos'], {})
    """
    names: list[str] = []
    functions: dict[str, FeatureFunction] = {}
    for item in [choice] if isinstance(choice, str) else choice:
        if isinstance(item, str):
            names += re.findall(r"[^\s,+]+", item.lower())
        elif item.__name__ in (*NAMES, *functions):
            raise InputError(f"the name of the feature function '{item.__name__}' is taken")
        else:
            names.append(item.__name__)
            functions[item.__name__] = item
    for name in names:
        if name not in (*NAMES, *functions):
            raise InputError(f"there is no feature set '{name}'; there are {', '.join(NAMES)}")
    if not names:
        raise InputError(f"no feature set is named; there are {', '.join(NAMES)}")
    return list(dict.fromkeys(names)), functions


def possible_features(
    dataset: Dataset,
    lang: str | None,
    tagger: Tagger | None,
    parser: Parser | None,
    has_mono: bool = False,
) -> list[str]:
    has_trees = parser is not None or dataset.trees is not None
    has_tags = tagger is not None or has_trees
    available = {
        SOURCE: dataset.source is not None,
        MONO: has_mono,
        REFERENCES: bool(dataset.references),
        SCORES: bool(dataset.scores),
        SYSTEMS: dataset.nbest.layout.is_merged,
        READINGS: has_tags or language_for(lang).has_dictionary,
        TAGS: has_tags,
        TREES: has_trees,
    }
    return [name for name in NAMES if all(available[need] for need in needs_of([name]))]


def make_config(
    choice: FeatureChoice,
    dataset: Dataset,
    lang: str | None,
    tagger: Tagger | None,
    parser: Parser | None,
    has_mono: bool = False,
) -> FeatureConfig:
    """Return the `FeatureConfig` to train with, for a ``choice`` of features.

    It keeps the tagger, parser and dictionary only if the features use them. External scores and
    monolingual text are always used if given, even if ``choice`` omits them.
    """
    if parser is not None and dataset.trees is not None:
        raise InputError("give a parser or a file of trees, not both")
    possible = possible_features(dataset, lang, tagger, parser, has_mono)
    features, functions = split_features(choice)
    for name in features:
        if name not in (*possible, *functions):
            remedy = _REMEDIES[FEATURE_SETS[name].needs[-1]]
            raise InputError(f"the feature set '{name}' needs {remedy}", dataset.nbest.path)
    features += [name for name in ("lm", "scores") if name in possible and name not in features]
    needs = needs_of(features)
    uses_readings = not needs.isdisjoint((SOURCE, READINGS, MONO, REFERENCES))
    uses_tags = uses_readings or TAGS in needs
    if tagger is None and parser is not None and TREES not in needs:
        tagger = parser.tagger
    has_only_dictionary = "morph" in possible and "pos" not in possible
    uses_trees = TREES in needs or (uses_tags and tagger is None)
    return FeatureConfig(
        features,
        functions,
        survey_scores(first_lists(dataset)) if DENSE in features else None,
        tagger if uses_tags else None,
        parser if uses_trees else None,
        dictionary_lang=lang if uses_readings and has_only_dictionary else None,
        uses_tree_file=uses_trees and dataset.trees is not None,
        uses_source=SOURCE in needs or (bool(functions) and dataset.source is not None),
        uses_totals=dataset.nbest.has_totals,
        negates_costs=True,
        total_samples=_total_samples(dataset) if features == [DENSE] else (),
        reads_words=True,
        reads_tree_feats=True,
    )
