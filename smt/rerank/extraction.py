"""From a chunk of input to candidates that a ranker can score or learn from."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from learners.structured.ranking import Candidates
from smt.data.dataset import RawChunk
from smt.nbest import Lists
from smt.rerank.config import FeatureConfig
from smt.rerank.features import DENSE, FEATURE_SETS, FeatureSet, words
from smt.rerank.features.decoder import decoder_features
from smt.rerank.features.parts import Dense, Events, SharedParts, join_parts, shared_parts
from smt.rerank.features.view import View
from smt.rerank.readings import Annotator
from smt.rerank.selection import statistics_of
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary, composed


class Example(NamedTuple):
    """A chunk of lists, ready for a ranker."""

    candidates: Candidates
    dense_names: list[str]
    sparse_names: list[str]  # Of the decoder's sparse scores.
    hypotheses: Sentences
    statistics: Array  # Of BLEU; empty without references.
    missed_scores: Mapping[str, int]

    def extra_words(self) -> Array:
        """How much longer each hypothesis is than the first of its list."""
        lengths, offsets = self.hypotheses.lengths.astype(np.float32), self.candidates.group_offsets
        return lengths - np.repeat(lengths[offsets[:-1]], np.diff(offsets))


class Extracted(NamedTuple):
    """A chunk's features, set by set, so that any of them can be combined."""

    sets: dict[str, list[SharedParts | Dense]]
    ids: Array
    offsets: Array
    hypotheses: Sentences
    totals: Array
    statistics: Array
    parsed_count: int

    @property
    def missed_scores(self) -> Mapping[str, int]:
        dense = self.sets.get(DENSE)
        return dense[0].missed_scores if dense and isinstance(dense[0], Dense) else {}

    def example(self, names: Sequence[str] | None = None) -> Example:
        found = [item for name in names or self.sets for item in self.sets[name]]
        dense = [item for item in found if isinstance(item, Dense)]
        sparse = [item for item in found if isinstance(item, SharedParts)]
        # Only differences within a list matter, and small numbers keep their precision.
        firsts = self.offsets[owners_of(self.offsets)]
        no_rows = np.empty((0, len(firsts)), np.float32)
        values = np.concatenate([no_rows, *(item.values for item in dense)], dtype=np.float32)
        values -= values.take(firsts, axis=1)
        priors = (self.totals - self.totals[firsts]).astype(np.float32)
        parts = join_parts(sparse, self.offsets)
        candidates = Candidates(*parts, self.offsets, values, priors, np.zeros_like(priors))
        labels = [name for item in dense for name in item.names]
        sparse_labels = [name for item in dense for name in item.sparse_names]
        return Example(
            candidates, labels, sparse_labels, self.hypotheses, self.statistics, self.missed_scores
        )


class Extractor:
    """Makes features. Threads may share it; it remembers what it learns of each word."""

    def __init__(self, config: FeatureConfig) -> None:
        self.config, self.vocabulary, self.symbols = config, Vocabulary(), Vocabulary(composed)
        self._annotator = Annotator(config, self.vocabulary, self.symbols)
        self._sets = {name: self._feature_set(name) for name in config.features}

    def _feature_set(self, name: str) -> FeatureSet:
        if name == DENSE:
            assert self.config.scores is not None
            return FeatureSet(functools.partial(decoder_features, needed=self.config.scores))
        if name in self.config.functions:
            return FeatureSet(functools.partial(words.custom, function=self.config.functions[name]))
        return FEATURE_SETS[name]

    def view(self, piece: RawChunk) -> View:
        raw = piece.raw
        if not self.config.negates_costs:
            raw = raw._replace(layout=raw.layout._replace(has_costs=False))
        lists = raw.parse(self.vocabulary)
        sources = None if piece.sources is None else Sentences.of(piece.sources, self.vocabulary)
        view = View(lists, sources, self.symbols)
        self._annotator.annotate(view, piece.trees)
        return view

    def features(self, view: View, sets: Sequence[str]) -> Iterator[tuple[str, Events | Dense]]:
        for name in sets:
            for item in self._sets[name].extract(view):
                yield name, item

    def extract(self, piece: RawChunk) -> tuple[Lists, Extracted]:
        view = self.view(piece)
        lists = view.lists
        sets: dict[str, list[SharedParts | Dense]] = {name: [] for name in self._sets}
        for name, item in self.features(view, self.config.features):
            sets[name].append(
                item if isinstance(item, Dense) else shared_parts(name, item, lists.offsets)
            )
        statistics = statistics_of(lists, piece.references) if piece.references else np.empty(0)
        parsed = int(view.trees.is_parsed.sum()) if view.trees else 0
        return lists, Extracted(
            sets, lists.ids, lists.offsets, lists.hypotheses, lists.totals, statistics, parsed
        )

    def spellings(self) -> dict[int, str]:
        """The text of each hash of a word or a symbol that was met so far."""
        both = self.vocabulary, self.symbols
        return {hashed: text for it in both for hashed, text in zip(it.hashes.tolist(), it.words)}

    def example(self, piece: RawChunk) -> Example:
        return self.extract(piece)[1].example()
