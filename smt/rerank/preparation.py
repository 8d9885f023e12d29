"""This module prepares a reranker's training, and extracts the features of all its lists.

Preparing measures the scale of external scores, and fits the word aligner and the `CountedModels`.
Features are then extracted fold by fold, and last for the held-out lists.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, cycle
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import owners_at
from learners.epochs import Log
from smt.data.aligner import MOST_WORD_PAIRS, Aligner, pair_counts, stems_of
from smt.data.dataset import Dataset, RawChunk, unit_of
from smt.data.translations import read_sentences, without_answers
from smt.metrics.metric import Scoring, is_raw
from smt.nbest import Lists
from smt.nbest.layout import SYSTEM
from smt.rerank.config import FeatureConfig, system_labels
from smt.rerank.counted_models import (
    SYSTEM_SPREAD,
    CountedModels,
    calibrated,
    choices_of,
    leads_of,
    output_stems,
)
from smt.rerank.extraction import Extracted, Extractor, RankedChunk, extract_on_cluster
from smt.rerank.features import MONO, REFERENCES, counted
from smt.rerank.features.decoder import scores_named
from smt.rerank.features.parts import View
from smt.rerank.readings import Annotator
from smt.text.sentences import Sentences, Text, TextInput
from smt.text.subwords import in_whole_words
from smt.text.tokenizer import tokenized
from smt.text.vocabulary import Vocabulary, composed

if TYPE_CHECKING:
    from distributed import Client

MOST_MONO_WORDS = 10_000_000
_ALIGNED_PER_LIST = 4
#: The systems' strengths are learned from a sample of at most this many of their outputs.
_MOST_OUTPUTS = 100_000


def as_model_reads(config: FeatureConfig, dataset: Dataset) -> Dataset:
    """Return the dataset with subword pieces joined or kept, to match the model's training.

    The source's pieces are joined into words, unless the lists' own alignments refer to them. Older
    models were trained on pieces, so for those models all pieces are kept.
    """
    if not config.reads_words:
        return dataset._replace(nbest=dataset.nbest.verbatim())
    if dataset.source is None or config.uses_given_links:
        return dataset
    return dataset._replace(source=Text(in_whole_words(dataset.source.lines), dataset.source.name))


def prepared(
    config: FeatureConfig,
    dataset: Dataset,
    others: Mapping[str, Dataset],
    mono: TextInput | None,
    log: Log,
) -> FeatureConfig:
    """Fit what feature extraction needs, and return a copy of ``config`` that holds it.

    That is the scales of external scores, the merged systems' weights, the word aligner and the
    `CountedModels`. ``others`` are the held-out datasets, which are checked but not learned from.
    """
    learns_links = "source" in config.features and (
        not dataset.nbest.has_alignments
        or (is_raw(dataset.sampled_choices()) and not config.uses_tree_file)
    )
    config = config._replace(
        score_units={
            name: unit_of(scores, dataset.nbest) for name, scores in dataset.scores.items()
        },
        systems=_weighted_systems(dataset, config.scoring, log),
        aligner=Aligner(np.empty(0, np.uint64), np.empty(0)) if learns_links else None,
    ).for_input(dataset)
    for name, other in others.items():
        config.check(other, f"{name}-")
    dataset = as_model_reads(config, dataset)
    if learns_links:
        config = config._replace(aligner=_aligner(config._replace(aligner=None), dataset))
    if not config.needs.isdisjoint((MONO, REFERENCES)):
        config = _with_counts(config, dataset, others, mono, log)
    return _with_strengths(config, dataset) if config.systems else config


def _with_counts(
    config: FeatureConfig,
    dataset: Dataset,
    others: Mapping[str, Dataset],
    mono: TextInput | None,
    log: Log,
) -> FeatureConfig:
    reader = _TextReader(config)
    if mono is not None:
        lines = _mono_lines(mono, [dataset, *others.values()], log)
        text, everything = reader.view(lines, is_raw(lines)), [np.arange(len(lines))]
        (counts,) = counted.language_models(text, counted.MONO_ORDERS, everything, prunes=True)
        config = config._replace(mono=counts)
    if REFERENCES in config.needs:
        *by_fold, whole = _reference_models(config, dataset, reader)
        config = config._replace(references=whole, references_by_fold=by_fold)
    return config


def _weighted_systems(dataset: Dataset, scoring: Scoring, log: Log) -> dict[str, float]:
    if not (labels := system_labels(dataset)):
        return {}

    def totals(piece: RawChunk) -> Array:
        lists = piece.raw.parse(Vocabulary())
        choices = choices_of(lists, scores_named(lists, labels))
        return scoring.statistics(lists, piece.references)[choices].sum(axis=0)

    scores = scoring.metric.score(np.sum(list(dataset.map(totals)), axis=0))
    best = f"{labels[scores.argmax()].removeprefix(SYSTEM)}: {scoring.metric.name}"
    log(f"The best system is {best} {scores.max():.2f} on the training lists")
    weights = np.exp((scores - scores.max()) / SYSTEM_SPREAD)
    return {labels[at]: float(weights[at]) for at in np.argsort(-scores, kind="stable")}


def _with_strengths(config: FeatureConfig, dataset: Dataset) -> FeatureConfig:
    extractor = Extractor(config.without_annotation())
    labels, scoring = list(config.systems), extractor.scoring

    def read(piece: RawChunk) -> tuple[Sentences, Array]:
        view = extractor.bare_view(piece)
        choices = choices_of(view.lists, scores_named(view.lists, labels))
        statistics = scoring.statistics(view.as_written[0], piece.references)
        return output_stems(view.lists, choices), statistics[choices]

    chosen = dataset.chosen[:: (len(dataset.chosen) * len(labels) - 1) // _MOST_OUTPUTS + 1]
    parts, statistics = zip(*dataset._replace(chosen=chosen).map(read))
    topics, shares = Sentences.joined(parts), np.array(list(config.systems.values()))
    leads = leads_of(np.concatenate(statistics), scoring.metric, shares)
    ids = dataset.nbest.ids[chosen].tolist()
    subsets = _without_each_fold(dataset, ids, [dataset.references[0].lines[at] for at in ids])
    known = [*config.references_by_fold, config.references or CountedModels()]
    *by_fold, whole = (
        counts._replace(strengths=strengths)
        for strengths, counts in zip(calibrated(topics, leads, shares, subsets), cycle(known))
    )
    return config._replace(references=whole, references_by_fold=by_fold)


def _aligner(config: FeatureConfig, dataset: Dataset) -> Aligner:
    """Fit a word aligner to the sources and a few hypotheses of each list.

    References are not used. Otherwise training hypotheses that resemble their references would get
    better alignments than any hypothesis of a new list can.
    """
    extractor = Extractor(config.without_annotation())
    sources, targets, size = [], [], 0
    for view in map(extractor.bare_view, dataset.pieces()):
        assert view.sources is not None
        offsets, turns = view.lists.offsets, np.arange(_ALIGNED_PER_LIST)[:, None]
        chosen = np.unique(offsets[:-1] + np.diff(offsets) * turns // _ALIGNED_PER_LIST)
        sources.append(view.sources.take(owners_at(offsets, chosen)))
        targets.append(view.lists.hypotheses.take(chosen))
        if (size := size + pair_counts(sources[-1], targets[-1]).sum()) > MOST_WORD_PAIRS:
            break
    sides = (Sentences.joined(side) for side in (sources, targets))
    return Aligner.fit(*(stems_of(side, extractor.vocabulary) for side in sides))


class _TextReader:
    """A `_TextReader` tokenizes and tags references or monolingual text just like hypotheses."""

    def __init__(self, config: FeatureConfig) -> None:
        tagger = config.tagger or (config.parser.tagger if config.parser else None)
        self._vocabulary, self._symbols = Vocabulary(), Vocabulary(composed)
        tools = config._replace(tagger=tagger, parser=None)
        self._annotator = Annotator(tools, self._vocabulary, self._symbols)

    def tokens(self, lines: list[str], is_raw: bool) -> Sentences:
        runs = Sentences.of(lines, self._vocabulary)
        return tokenized(runs, self._vocabulary) if is_raw else runs

    def view(self, lines: list[str], is_raw: bool, sources: Sentences | None = None) -> View:
        lists = Lists.alone(self.tokens(lines, is_raw), self._vocabulary)
        view = View(lists, sources, self._symbols)
        self._annotator.annotate(view, None)
        return view


def _mono_lines(mono: TextInput, datasets: Sequence[Dataset], log: Log) -> list[str]:
    sentences = read_sentences(mono)
    answers = chain.from_iterable(text.lines for data in datasets for text in data.references)
    if not (lines := without_answers(sentences, answers)):
        name = mono if isinstance(mono, str) else None
        raise InputError("the text (--mono) has no sentence that is not a reference", name)
    words = sum(line.count(" ") + 1 for line in lines)
    kept = lines[:: (words - 1) // MOST_MONO_WORDS + 1]
    remarks = [f"Language models from {len(kept)} sentences of text"]
    remarks += [f"{len(sentences) - len(lines)} are references, and left out"] * (
        lines != sentences
    )
    remarks += [f"a sample, since the limit is {MOST_MONO_WORDS:,} words"] * (kept != lines)
    log("; ".join(remarks))
    return kept


def _without_each_fold(dataset: Dataset, ids: list[int], references: list[str]) -> list[Array]:
    """Return, for each fold, the indices of the ``references`` that do not occur in that fold.

    ``ids[i]`` is the sentence id of ``references[i]``. One more array, the last, has all the
    indices.
    """
    fold_of = np.full(dataset.size, -1)
    for number, fold in enumerate(folds := dataset.folds()):
        fold_of[dataset.nbest.ids[fold.chosen]] = number
    # A sentence that recurs in another fold would still give its own reference away.
    owners = Vocabulary(str).add(references)
    return [
        np.flatnonzero(~np.isin(owners, owners[fold_of[ids] == number]))
        for number in range(len(folds) + 1)
    ]


def _reference_models(
    config: FeatureConfig, dataset: Dataset, reader: _TextReader
) -> list[CountedModels]:
    """Fit language models and lexicons to the references, leaving out each fold in turn.

    Return a `CountedModels` for each fold, and a last one that is fitted to all the references.
    """
    ids = np.sort(dataset.nbest.ids[dataset.chosen]).tolist()
    pairs = [(at, text.lines[at]) for at in ids for text in dataset.references if text.lines[at]]
    ids, lines = [at for at, _ in pairs], [line for _, line in pairs]
    subsets = _without_each_fold(dataset, ids, lines)
    sources = None
    if "lexicon" in config.features and dataset.source is not None:
        sources = reader.tokens([dataset.source.lines[at] for at in ids], config.has_raw_source)
    text = reader.view(lines, config.has_raw_lists or is_raw(lines), sources)
    known = [CountedModels()] * len(subsets)
    if "references" in config.features:
        known = counted.language_models(text, counted.REFERENCE_ORDERS, subsets)
    return known if sources is None else counted.with_lexicons(text, subsets, known)


_Chunk = TypeVar("_Chunk", RankedChunk, Extracted)


def extract_all(
    config: FeatureConfig,
    dataset: Dataset,
    others: Sequence[Dataset],
    extract: Callable[[Extractor, RawChunk, int | None], _Chunk],
    dask: Client | str | None = None,
) -> tuple[FeatureConfig, list[list[_Chunk]], list[list[_Chunk]]]:
    """Run ``extract`` on every chunk of the training ``dataset`` and of the held-out ``others``.

    Return the configuration, a list of results for each training fold, and a list for each of
    ``others``. If later lists have decoder scores that the first lists lacked, the configuration
    gains them, and everything is extracted again.
    """
    folds = as_model_reads(config, dataset).folds()
    jobs: list[tuple[Dataset, int | None]] = [(fold, at) for at, fold in enumerate(folds)]
    jobs += [(as_model_reads(config, other), None) for other in others]

    def run(config: FeatureConfig) -> list[list[_Chunk]]:
        if dask is not None:
            return extract_on_cluster(config, jobs, extract, dask)
        bound = functools.partial(extract, Extractor(config))
        return [list(part.map(lambda piece: bound(piece, fold))) for part, fold in jobs]  # noqa: B023 (used at once)

    chunks = run(config)
    missed = (chunk.missed_scores for fold in chunks[: len(folds)] for chunk in fold)
    if (fuller := config.with_missed_scores(missed, dataset)) is not config:
        del chunks
        chunks = run(fuller)
    return fuller, chunks[: len(folds)], chunks[len(folds) :]
