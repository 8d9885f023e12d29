"""Feature extraction on Dask workers.

Tagging, parsing and hashing take most of training's time, and chunks are independent. The epochs
stay with the client, so the model is the same as without a cluster.
"""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from learners.cluster.client import connect, worker_count
from learners.cluster.merging import Sealed, upload
from learners.model_file import StoredModel
from smt.data.dataset import Dataset
from smt.rerank.config import FeatureConfig
from smt.rerank.extraction import Extractor
from smt.rerank.features.words import FeatureFunction

_CHUNKS_AHEAD_PER_WORKER = 3
_building = threading.Lock()


class _TravellingConfig:
    """A configuration in a form that can travel. A worker builds one extractor from its copy."""

    def __init__(self, stored: StoredModel, functions: list[FeatureFunction]) -> None:
        self.stored, self.functions = stored, functions
        self.extractor: Extractor | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _TravellingConfig, (self.stored, self.functions)


def _extract(
    job: _TravellingConfig, extract: Callable[..., Any], piece: Sealed, fold: int | None
) -> Sealed:
    with _building:
        if job.extractor is None:
            job.extractor = Extractor(FeatureConfig.from_stored(job.stored, job.functions))
    return Sealed(extract(job.extractor, piece.content, fold))


def extract_on_cluster(
    config: FeatureConfig,
    parts: Sequence[tuple[Dataset, int | None]],
    extract: Callable[..., Any],
    dask: Any,
) -> list[list[Any]]:
    """``extract`` of each chunk of the ``parts``, which are datasets with their folds.

    ``dask`` is a client, an address or ``local:N``. Workers need none of the files.
    """
    with connect(dask) if isinstance(dask, str) else contextlib.nullcontext(dask) as client:
        ahead = _CHUNKS_AHEAD_PER_WORKER * worker_count(client)
        stored = config.to_stored(with_folds=True)
        job = upload(client, _TravellingConfig(stored, list(config.functions.values())))

        def examples(dataset: Dataset, fold: int | None) -> Iterator[Any]:
            pending: collections.deque[Any] = collections.deque()
            for piece in dataset.pieces():
                pending.append(
                    client.submit(_extract, job, extract, Sealed(piece), fold, pure=False)
                )
                if len(pending) > ahead:
                    yield pending.popleft().result().content
            while pending:
                yield pending.popleft().result().content

        return [list(examples(*part)) for part in parts]
