"""Chooses the feature sets to train with, from what was asked for and what the input allows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from features.errors import InputError
from smt.data.dataset import Dataset
from smt.languages import INFLECTED, language_for
from smt.rerank.config import FeatureConfig, ListSample, first_lists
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
from smt.rerank.features.decoder import survey_scores
from smt.rerank.features.words import FeatureFunction
from smt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from smt.parsing import Parser
    from smt.tagging import Tagger

FeatureChoice: TypeAlias = str | Sequence[str | FeatureFunction]

#: The sets that are used unasked, as far as the input allows.
DEFAULT_FEATURES = (
    *(DENSE, "ngram", "consensus", "source", "morph", "pos", "head"),
    *("context", "lexicon", "references", "lm", "systems", "scores"),
)
_SAMPLED_LISTS = 50
_WITH_DICTIONARY = " or ".join(str(it.code) for it in INFLECTED)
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
    """What to train with on a dataset. It keeps only the tools that its features use.

    Scores and text that were given are used, whether or not the ``choice`` names their sets.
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
