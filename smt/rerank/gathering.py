"""The features of all the lists that training uses: fold by fold, and then those held out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from smt.data.dataset import Dataset, RawChunk
from smt.rerank.config import FeatureConfig
from smt.rerank.extraction import Extracted, Extractor, RankedChunk
from smt.rerank.preparation import as_model_reads

_Chunk = TypeVar("_Chunk", RankedChunk, Extracted)


def extract_all(
    config: FeatureConfig,
    dataset: Dataset,
    others: Sequence[Dataset],
    extract: Callable[[Extractor, RawChunk, int | None], _Chunk],
    dask: Any = None,
) -> tuple[FeatureConfig, list[list[_Chunk]], list[list[_Chunk]]]:
    """The configuration, with any scores that came late; the folds' chunks; and the others'."""
    folds = as_model_reads(config, dataset).folds()
    jobs: list[tuple[Dataset, int | None]] = [(fold, at) for at, fold in enumerate(folds)]
    jobs += [(as_model_reads(config, other), None) for other in others]

    def run(config: FeatureConfig) -> list[list[_Chunk]]:
        if dask is not None:
            from smt.rerank.cluster import extract_on_cluster

            return extract_on_cluster(config, jobs, extract, dask)
        bound = functools.partial(extract, Extractor(config))
        return [list(part.map(lambda piece: bound(piece, fold))) for part, fold in jobs]  # noqa: B023 (used at once)

    chunks = run(config)
    missed = (chunk.missed_scores for fold in chunks[: len(folds)] for chunk in fold)
    if (fuller := config.with_missed_scores(missed, dataset)) is not config:
        del chunks
        chunks = run(fuller)
    return fuller, chunks[: len(folds)], chunks[len(folds) :]
