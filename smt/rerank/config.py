"""Which features a reranker uses, what they need, and whether the input has it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from learners.model_file import StoredModel
from smt import tagging
from smt.data.dataset import Dataset
from smt.languages import LANGUAGES, language_for
from smt.nbest import Lists
from smt.rerank.features import DENSE, FEATURE_SETS, NAMES, READINGS, SOURCE, TAGS, TREES
from smt.rerank.features.decoder import DecoderScores, check_width, require_scores, survey_scores
from smt.rerank.features.words import FeatureFunction
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.parsing import Parser
    from smt.tagging import Tagger

FeatureChoice: TypeAlias = str | Sequence[str | FeatureFunction]

#: The sets that are used unasked, as far as the input allows.
DEFAULT_FEATURES = (DENSE, "ngram", "consensus", "source", "morph", "pos", "head")
_SAMPLED_LISTS = 50
_WITH_DICTIONARY = " or ".join(str(it.code) for it in LANGUAGES if it.has_dictionary)
_REMEDIES = {
    SOURCE: "the source sentences (--source) and lists with word alignments",
    READINGS: f"a tagger (--tagger), or a dictionary (--lang {_WITH_DICTIONARY})",
    TAGS: "a tagger (--tagger) or trees (--trees)",
    TREES: "a parser (--parser) or trees (--trees)",
}


#: Some hypotheses of one list: each one's total, and its scores by label.
ListSample: TypeAlias = Sequence[tuple[float, dict[str, list[float]]]]


class FeatureConfig(NamedTuple):
    """All that extraction needs, which training settles and a model keeps."""

    features: list[str]
    functions: dict[str, FeatureFunction]
    scores: DecoderScores | None
    tagger: Tagger | None
    parser: Parser | None
    dictionary_lang: str | None  # Whose dictionary stands in for a tagger.
    uses_tree_file: bool
    uses_source: bool
    uses_totals: bool
    #: The oldest models learned from costs as they were written.
    negates_costs: bool = False
    #: By these, `export` tells whether a configuration decoded the training lists.
    total_samples: Sequence[ListSample] = ()

    @property
    def needs(self) -> set[str]:
        return _needs(self.features)

    def check(self, dataset: Dataset, flag_prefix: str = "") -> None:
        """Refuse input that lacks something the features use."""
        nbest = dataset.nbest
        if not len(nbest):
            return
        lacking = []
        if self.uses_source and dataset.source is None:
            lacking.append(f"the source sentences (--{flag_prefix}source)")
        if SOURCE in self.needs and not nbest.has_alignments:
            lacking.append("word alignments in the lists")
        if self.uses_tree_file and dataset.trees is None:
            lacking.append(f"a tree for each hypothesis (--{flag_prefix}trees)")
        if self.uses_totals != nbest.has_totals:
            lacking.append(f"lists {'with' if self.uses_totals else 'without'} a total score")
        if lacking:
            cause = f"the model's features ({', '.join(self.features)}) need "
            raise InputError(cause + " and ".join(lacking), nbest.path)
        if self.scores is not None:
            require_scores(self.scores, _sample(dataset))

    def with_missed_scores(
        self, chunks: Iterable[Mapping[str, int]], dataset: Dataset
    ) -> FeatureConfig:
        """Scores are learned from the first lists. This adds those that later chunks brought."""
        missed: dict[str, int] = {}
        for label, width in (item for chunk in chunks for item in chunk.items()):
            missed[label] = max(width, missed.get(label, 0))
        if self.scores is None or not missed:
            return self
        scores = self.scores.extended(missed)
        check_width(scores.widths, dataset.nbest.path)
        return self._replace(scores=scores)

    def stored(self) -> StoredModel:
        settings: dict[str, Any] = self._asdict() | {
            "functions": list(self.functions),
            "scores": self.scores and self.scores._asdict(),
        }
        carried = {name: settings.pop(name) for name in ("tagger", "parser")}
        parts = {name: model.to_stored() for name, model in carried.items() if model is not None}
        return StoredModel("reranker features", settings, {}, parts)

    @classmethod
    def restore(cls, stored: StoredModel, functions: Sequence[FeatureFunction]) -> FeatureConfig:
        settings: dict[str, Any] = dict(stored.settings)
        given = {function.__name__: function for function in functions}
        if missing := [name for name in settings["functions"] if name not in given]:
            names = ", ".join(missing)
            raise InputError(
                f"the model uses feature functions written in Python ({names}): "
                f"load it with smt.Reranker.load(path, functions=[{names}])"
            )
        settings["functions"] = {name: given[name] for name in settings["functions"]}
        settings["scores"] = settings["scores"] and DecoderScores(**settings["scores"])
        settings["tagger"] = settings["parser"] = None
        if "tagger" in stored.parts:
            settings["tagger"] = tagging.Tagger.from_stored(stored.parts["tagger"])
        if "parser" in stored.parts:
            from smt.parsing import Parser

            settings["parser"] = Parser.from_stored(stored.parts["parser"])
        return cls(**settings)


def _needs(features: Sequence[str]) -> set[str]:
    return {need for name in features if name in FEATURE_SETS for need in FEATURE_SETS[name].needs}


def _sample(dataset: Dataset) -> Lists:
    return dataset.nbest.read(dataset.nbest.plan()[0][:200], Vocabulary())


def _total_samples(dataset: Dataset) -> list[ListSample]:
    """The first, middle and last hypothesis of lists from all over the dataset."""
    chosen = dataset.chosen[:: max(1, len(dataset.chosen) // _SAMPLED_LISTS)]
    lists = dataset.nbest.read(dataset.nbest.plan(chosen)[0], Vocabulary())
    firsts, lasts = lists.offsets[:-1], lists.offsets[1:] - 1
    picks = np.stack([firsts, (firsts + lasts) // 2, lasts], axis=1).ravel()
    found = list(zip(lists.totals[picks].tolist(), lists.named_scores(picks)))
    return [found[at : at + 3] for at in range(0, len(found), 3)]


def split_features(choice: FeatureChoice) -> tuple[list[str], dict[str, FeatureFunction]]:
    """The names of the chosen sets and functions, and the functions by name.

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
    dataset: Dataset, lang: str | None, tagger: Tagger | None, parser: Parser | None
) -> list[str]:
    has_trees = parser is not None or dataset.trees is not None
    has_tags = tagger is not None or has_trees
    available = {
        SOURCE: dataset.source is not None and dataset.nbest.has_alignments,
        READINGS: has_tags or language_for(lang).has_dictionary,
        TAGS: has_tags,
        TREES: has_trees,
    }
    return [name for name in NAMES if all(available[need] for need in _needs([name]))]


def make_config(
    choice: FeatureChoice | None,
    dataset: Dataset,
    lang: str | None,
    tagger: Tagger | None,
    parser: Parser | None,
) -> FeatureConfig:
    """What to train with on a dataset. It keeps only the tools that its features use."""
    if parser is not None and dataset.trees is not None:
        raise InputError("give a parser or a file of trees, not both")
    possible = possible_features(dataset, lang, tagger, parser)
    features, functions = split_features(choice or [n for n in DEFAULT_FEATURES if n in possible])
    for name in features:
        if name not in (*possible, *functions):
            remedy = _REMEDIES[FEATURE_SETS[name].needs[-1]]
            raise InputError(f"the feature set '{name}' needs {remedy}", dataset.nbest.path)
    needs = _needs(features)
    uses_readings = not needs.isdisjoint((SOURCE, READINGS))
    uses_tags = uses_readings or TAGS in needs
    if tagger is None and parser is not None and TREES not in needs:
        tagger = parser.tagger
    has_only_dictionary = "morph" in possible and "pos" not in possible
    uses_trees = TREES in needs or (uses_tags and tagger is None)
    return FeatureConfig(
        features,
        functions,
        survey_scores(_sample(dataset)) if DENSE in features else None,
        tagger if uses_tags else None,
        parser if uses_trees else None,
        dictionary_lang=lang if uses_readings and has_only_dictionary else None,
        uses_tree_file=uses_trees and dataset.trees is not None,
        uses_source=SOURCE in needs or (bool(functions) and dataset.source is not None),
        uses_totals=dataset.nbest.has_totals,
        negates_costs=True,
        total_samples=_total_samples(dataset) if features == [DENSE] else (),
    )
