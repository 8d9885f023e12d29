"""The structured perceptron on a cluster: iterative parameter mixing (McDonald et al., 2010)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from learners.cluster.merging import Changes, average, merge_in_tree, upload
from learners.structured.weights import AveragedWeights

#: Trains the weights on a shard for the pass with this index, and returns a summable report.
Epoch = Callable[[AveragedWeights, Any, int], Any]


def _train_shard(epoch: Epoch, size: int, start: Changes, shard: Any, pass_index: int) -> Any:
    weights = AveragedWeights.zeros(size)
    weights.current[start.rows] = start.values
    before = weights.current.copy()
    report = epoch(weights, shard, pass_index)
    rows = np.flatnonzero((weights.current != before) | (weights.stamped != 0))
    moves = np.stack([weights.current[rows], weights.averaged()[rows]], axis=1) - before[rows, None]
    return (
        Changes(rows.astype(np.uint32), moves, np.ones((len(rows), 1), np.float32)),
        weights.steps[0],
        report,
    )


def _merge(left: Any, right: Any) -> Any:
    return average(left[0], right[0]), left[1] + right[1], left[2] + right[2]


def mixed_epoch(
    client: Any, epoch: Epoch, weights: AveragedWeights, shards: list[Any], pass_index: int
) -> Any:
    """Move the weights, and their running average, by the mean of the shards' moves."""
    rows = np.flatnonzero(weights.current).astype(np.uint32)
    start = upload(client, Changes(rows, weights.current[rows], np.zeros(0)))
    size = len(weights.current)
    tasks = [
        client.submit(_train_shard, epoch, size, start, shard, pass_index, pure=False)
        for shard in shards
    ]
    changes, steps, report = merge_in_tree(client, tasks, _merge).result()
    final, mean = (changes.values * changes.mass / len(shards)).T.astype(np.float64)
    # The stamps that would make this pass's mean move what the shards' was.
    weights.stamped[changes.rows] += (weights.steps[0] + steps) * final - steps * mean
    weights.current[changes.rows] += final
    weights.steps[0] += steps
    return report
