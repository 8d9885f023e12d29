"""This module keeps the hypotheses of all tuning rounds so far, in two files for each round.

``mert-moses.pl`` never opens these files, so they are in Leveret's format for model files.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.files import FilePath, read_bytes
from features.kernels import Array
from features.spans import less_firsts, offsets_of, places_in_spans, take_spans
from learners.model_file import (
    StoredModel,
    is_model,
    pack_strings,
    parse_model,
    unpack_strings,
    write_model,
)
from learners.structured.ranking import Candidates
from smt.text.vocabulary import Vocabulary

_FEATURES, _STATISTICS = "tuning features", "tuning statistics"


class Pool(NamedTuple):
    """A `Pool` holds the decoder's scores and the metric's statistics of each hypothesis."""

    metric: str
    dense_names: list[str]  # As Moses' ``mert -o`` has them, such as ``LM0_0``.
    sparse_names: list[str]
    sentences: Array  # Each hypothesis' sentence id.
    dense: Array  # float32, hypotheses by scores
    statistics: Array
    sparse_sizes: Array  # Each hypothesis' number of sparse scores.
    sparse_ids: Array  # Each sparse score's place in `sparse_names`.
    sparse_values: Array

    def take(self, chosen: Array) -> Pool:
        sparse, _ = take_spans(offsets_of(self.sparse_sizes), chosen)
        by_hypothesis = (self.sentences, self.dense, self.statistics, self.sparse_sizes)
        arrays = [array[chosen] for array in by_hypothesis]
        arrays += [self.sparse_ids[sparse], self.sparse_values[sparse]]
        return Pool(self.metric, self.dense_names, self.sparse_names, *arrays)

    @classmethod
    def joined(cls, pools: Sequence[Pool]) -> Pool:
        """Merge pools into one that is sorted by sentence and has no duplicates.

        Of a sentence's hypotheses with equal scores and statistics, only the first is kept.
        """
        names = Vocabulary(str)
        pools = [
            part._replace(sparse_ids=names.add(part.sparse_names)[part.sparse_ids])
            for part in pools
        ]
        arrays = map(np.concatenate, zip(*(pool[3:] for pool in pools)))
        pool = cls(pools[0].metric, pools[0].dense_names, names.words, *arrays)
        random = np.random.default_rng(0)
        columns = np.column_stack([pool.sentences, pool.dense.view(np.int32), pool.statistics])
        keys = columns @ random.integers(1 << 62, size=columns.shape[1])
        terms = random.integers(1 << 62, size=len(names))[pool.sparse_ids]
        sums = offsets_of(terms * pool.sparse_values.view(np.int32))
        keys += np.diff(sums[offsets_of(pool.sparse_sizes)])
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        return pool.take(firsts[np.argsort(pool.sentences[firsts], kind="stable")])

    @property
    def slots(self) -> int:
        """Return how many entries at the start of a weight vector are set aside for sparse scores.

        It is a power of 2. `sparse_ids` index these entries directly, without hashing.
        """
        return 1 << len(self.sparse_names).bit_length()

    def candidates(self) -> Candidates:
        """Return the hypotheses as a ranker's candidates, whose ``priors`` and ``costs`` are 0."""
        count, rows = len(self.sentences), offsets_of(self.sparse_sizes)
        groups = np.append(np.flatnonzero(np.diff(self.sentences, prepend=-1)), count)
        ids, zeros = self.sparse_ids.astype(np.uint32), np.zeros(count, np.float32)
        parts = Batch.of(ids, self.sparse_values, rows, groups * bool(len(ids)), zeros)
        dense = np.ascontiguousarray(less_firsts(self.dense.T, groups))
        members = places_in_spans(groups).astype(np.int32), np.arange(count + 1) * bool(len(ids))
        return Candidates(parts, *members, groups, dense, zeros, zeros.copy())

    def save(self, features_path: FilePath, statistics_path: FilePath) -> None:
        arrays = {name: getattr(self, name) for name in self._fields[3:]}
        statistics = {"statistics": arrays.pop("statistics")}
        arrays["sparse_names"] = pack_strings(self.sparse_names)
        write_model(features_path, StoredModel(_FEATURES, {"names": self.dense_names}, arrays))
        write_model(statistics_path, StoredModel(_STATISTICS, {"metric": self.metric}, statistics))


def _read(path: FilePath, kind: str) -> StoredModel:
    if not is_model(content := read_bytes(path)):
        cause = "Leveret's extractor did not write this: start tuning anew with this --mertdir"
        raise InputError(cause, path)
    return parse_model(content, path, kind)


def read_pool(features_paths: Sequence[FilePath], statistics_paths: Sequence[FilePath]) -> Pool:
    if len(features_paths) != len(statistics_paths) or not features_paths:
        raise InputError("each --ffile needs its --scfile")
    pools: list[Pool] = []
    for features_path, statistics_path in zip(features_paths, statistics_paths):
        features, scored = _read(features_path, _FEATURES), _read(statistics_path, _STATISTICS)
        arrays = features.arrays | scored.arrays
        names = unpack_strings(arrays.pop("sparse_names"))
        pools.append(Pool(scored.settings["metric"], features.settings["names"], names, **arrays))
        if len(arrays["statistics"]) != len(arrays["dense"]):
            raise InputError(f"this is not from the same lists as {features_path}", statistics_path)
        if pools[-1][:2] != pools[0][:2]:
            raise InputError(
                f"the scores or the metric differ from {features_paths[0]}'s", features_path
            )
    return Pool.joined(pools)
