"""This module turns a chunk of input into candidates that a ranker can score or learn from.

Tagging, parsing and hashing take most of training's time, and chunks are independent, so Dask
workers can extract them. Learning itself stays in the calling process, so a cluster gives the same
model as one machine.
"""

from __future__ import annotations

import collections
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import less_firsts
from learners.cluster import Sealed, connect, upload, worker_count
from learners.model_file import StoredModel
from learners.structured.ranking import Candidates, best_of_groups
from smt.data.aligner import stems_of
from smt.data.dataset import Dataset, RawChunk
from smt.nbest import Lists
from smt.nbest.layout import ABSENT
from smt.rerank.config import FeatureConfig
from smt.rerank.features import DENSE, FEATURE_SETS, FeatureSet, words
from smt.rerank.features.decoder import decoder_features, scores_named
from smt.rerank.features.parts import Dense, Events, SharedParts, View, join_parts, shared_parts
from smt.rerank.features.words import FeatureFunction
from smt.rerank.readings import Annotator
from smt.text.sentences import Sentences
from smt.text.tokenizer import tokenized
from smt.text.vocabulary import Vocabulary, composed

if TYPE_CHECKING:
    from distributed import Client, Future

#: External scores are clipped at this many usual differences, since one may stand for a failure.
_MOST_UNITS = 30.0


class RankedChunk(NamedTuple):
    """A `RankedChunk` holds a chunk of lists, ready for a ranker."""

    candidates: Candidates
    dense_names: list[str]
    sparse_names: list[str]  # Of the decoder's sparse scores.
    hypotheses: Sentences  # As the metric sees them.
    lengths: Array
    baseline: Array  # Each list's hypothesis that the decoder, or the best system, chose.
    statistics: Array  # Of the metric; empty without references.
    missed_scores: Mapping[str, int]

    def extra_words(self) -> Array:
        """Return how many words longer each hypothesis is than the first of its list."""
        return less_firsts(self.lengths.astype(np.float32), self.candidates.group_offsets)


class Extracted(NamedTuple):
    """An `Extracted` holds each feature set of a chunk apart, so that any can be combined."""

    sets: dict[str, list[SharedParts | Dense]]
    ids: Array
    offsets: Array
    hypotheses: Sentences
    lengths: Array
    totals: Array  # The decoder's totals, or for merged lists the systems' weighted consensus.
    baseline: Array
    statistics: Array
    parsed_count: int

    @property
    def missed_scores(self) -> Mapping[str, int]:
        dense = self.sets.get(DENSE)
        return dense[0].missed_scores if dense and isinstance(dense[0], Dense) else {}

    def example(self, names: Sequence[str] | None = None) -> RankedChunk:
        """Combine the named feature sets, by default all, into a chunk for a ranker."""
        items = [item for name in names or self.sets for item in self.sets[name]]
        dense = [item for item in items if isinstance(item, Dense)]
        sparse = [item for item in items if isinstance(item, SharedParts)]
        no_rows = np.empty((0, len(self.totals)), np.float32)
        values = np.concatenate([no_rows, *(item.values for item in dense)], dtype=np.float32)
        # Only differences within a list matter, and small numbers keep their precision.
        values = np.ascontiguousarray(less_firsts(values, self.offsets))
        priors = less_firsts(self.totals, self.offsets).astype(np.float32)
        parts = join_parts(sparse, self.offsets)
        candidates = Candidates(*parts, self.offsets, values, priors, np.zeros_like(priors))
        labels = [name for item in dense for name in item.names]
        sparse_labels = [name for item in dense for name in item.sparse_names]
        scored = self.hypotheses, self.lengths, self.baseline, self.statistics
        return RankedChunk(candidates, labels, sparse_labels, *scored, self.missed_scores)


class Extractor:
    """An `Extractor` computes the features that a `FeatureConfig` names, a chunk at a time.

    It caches what it learns about each distinct word, and threads may share it.
    """

    def __init__(self, config: FeatureConfig) -> None:
        self.config, self.vocabulary, self.symbols = config, Vocabulary(), Vocabulary(composed)
        self._annotator = Annotator(config, self.vocabulary, self.symbols)
        self.scoring = config.scoring
        self._sets = {name: self._feature_set(name) for name in config.features}

    def _feature_set(self, name: str) -> FeatureSet:
        if name == DENSE:
            assert self.config.scores is not None
            return FeatureSet(functools.partial(decoder_features, needed=self.config.scores))
        if name in self.config.functions:
            return FeatureSet(functools.partial(words.custom, function=self.config.functions[name]))
        return FEATURE_SETS[name]

    def bare_view(self, piece: RawChunk) -> View:
        """Parse a chunk into a `View` that has only its tokens and word alignments.

        Unlike `view`, this adds no tags, trees, external scores or `CountedModels`.
        """
        config, raw, vocabulary = self.config, piece.raw, self.vocabulary
        if not config.negates_costs:
            raw = raw._replace(layout=raw.layout._replace(has_costs=False))
        if not (config.uses_given_links or config.functions):
            raw = raw._replace(layout=raw.layout._replace(alignment_field=ABSENT))
        lists = raw.parse(vocabulary)
        sources = None if piece.sources is None else Sentences.of(piece.sources, vocabulary)
        written = lists, sources
        if config.has_raw_lists:
            tokens = tokenized(lists.hypotheses, vocabulary)
            lists = lists._replace(hypotheses=tokens, decoded_lengths=tokens.lengths)
        if config.has_raw_source and sources is not None:
            sources = tokenized(sources, vocabulary)
        if config.aligner is not None and sources is not None:
            stems = stems_of(sources, vocabulary), stems_of(lists.hypotheses, vocabulary)
            lists = lists._replace(links=config.aligner.links(*stems, lists.offsets))
        view = View(lists, sources, self.symbols)
        view.as_written = written
        return view

    def view(self, piece: RawChunk, fold: int | None = None) -> View:
        """Parse and annotate a chunk, and return a `View` with all that the feature sets read.

        For training lists, give their cross-validation ``fold``. The view then gets language models
        and lexicons (`CountedModels`) that were learned without that fold's references.
        """
        config, view = self.config, self.bare_view(piece)
        self._annotator.annotate(view, piece.trees)
        offsets = view.lists.offsets
        for name, unit in config.score_units.items():
            differences = less_firsts(piece.scores[name], offsets) / unit
            view.scores[name] = differences.clip(-_MOST_UNITS, _MOST_UNITS)
        if config.systems:
            view.votes = dict(zip(config.systems, scores_named(view.lists, list(config.systems))))
        if config.mono is not None:
            view.mono = config.mono
        if config.references is not None:
            view.references = config.references if fold is None else config.references_by_fold[fold]
        return view

    def features(self, view: View, sets: Sequence[str]) -> Iterator[tuple[str, Events | Dense]]:
        for name in sets:
            for item in self._sets[name].extract(view):
                yield name, item

    def extract(self, piece: RawChunk, fold: int | None = None) -> tuple[Lists, Extracted]:
        view = self.view(piece, fold)
        lists, _ = view.as_written
        sets: dict[str, list[SharedParts | Dense]] = {name: [] for name in self._sets}
        for name, item in self.features(view, self.config.features):
            sets[name].append(
                item if isinstance(item, Dense) else shared_parts(name, item, lists.offsets)
            )
        hypotheses, references = self.scoring.encode(lists, piece.references)
        statistics = np.empty(0)
        if references:
            statistics = self.scoring.metric.statistics(hypotheses, references, lists.offsets)
        if not self.config.reads_words:  # Older models did not split words at no-break spaces.
            hypotheses = lists.hypotheses
        totals, baseline = lists.totals, lists.offsets[:-1]
        if view.votes:
            totals = words.weighted_consensus(view, self.config.systems)
            baseline = best_of_groups(next(iter(view.votes.values())), lists.offsets)
        parsed = int(view.trees.is_parsed.sum()) if view.trees else 0
        lengths = view.lists.decoded_lengths
        return lists, Extracted(
            sets,
            lists.ids,
            lists.offsets,
            hypotheses,
            lengths,
            totals,
            baseline,
            statistics,
            parsed,
        )

    def spellings(self) -> dict[int, str]:
        """Return a dict from hash to text, for every word, tag or other string hashed so far."""
        both = self.vocabulary, self.symbols
        return {
            hashed: text
            for known in both
            for hashed, text in zip(known.hashes.tolist(), known.words)
        }

    def example(self, piece: RawChunk, fold: int | None = None) -> RankedChunk:
        return self.extract(piece, fold)[1].example()


_CHUNKS_AHEAD_PER_WORKER = 3
_building = threading.Lock()


class _WorkerConfig:
    """A `_WorkerConfig` carries a `FeatureConfig` to a Dask worker, and caches its `Extractor`."""

    def __init__(self, stored: StoredModel, functions: list[FeatureFunction]) -> None:
        self.stored, self.functions = stored, functions
        self.extractor: Extractor | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return _WorkerConfig, (self.stored, self.functions)


def _extract(
    job: _WorkerConfig,
    extract: Callable[[Extractor, RawChunk, int | None], object],
    piece: Sealed,
    fold: int | None,
) -> Sealed:
    with _building:
        if job.extractor is None:
            job.extractor = Extractor(FeatureConfig.from_stored(job.stored, job.functions))
    return Sealed(extract(job.extractor, piece.content, fold))


def extract_on_cluster(
    config: FeatureConfig,
    parts: Sequence[tuple[Dataset, int | None]],
    extract: Callable[..., Any],
    dask: Client | str,
) -> list[list[Any]]:
    """Run ``extract`` on every chunk on Dask workers, and return a list of results per dataset.

    ``parts`` has pairs of a dataset and its fold number, which is None for held-out lists. ``dask``
    is a client, an address or ``local:N``. Workers need none of the files.
    """
    with connect(dask) as client:
        ahead = _CHUNKS_AHEAD_PER_WORKER * worker_count(client)
        stored = config.to_stored(with_folds=True)
        job = upload(client, _WorkerConfig(stored, list(config.functions.values())))

        def examples(dataset: Dataset, fold: int | None) -> Iterator[Any]:
            pending: collections.deque[Future] = collections.deque()
            for piece in dataset.pieces():
                pending.append(
                    client.submit(_extract, job, extract, Sealed(piece), fold, pure=False)
                )
                if len(pending) > ahead:
                    yield pending.popleft().result().content
            while pending:
                yield pending.popleft().result().content

        return [list(examples(*part)) for part in parts]
