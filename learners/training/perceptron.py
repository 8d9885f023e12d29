"""This module trains the averaged structured perceptron: on given candidates, or with a search."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from features.batch import Batch
from features.kernels import Array
from learners.linear.data import Data, InMemory
from learners.linear.settings import Settings
from learners.structured.ranking import Candidates, perceptron_epoch
from learners.structured.weights import AveragedWeights
from learners.training.passes import PassRecord

if TYPE_CHECKING:
    from distributed import Client

#: A search takes the current weights and an example's position. It returns a group of two rows:
#: the output that it has found, and the right one.
Rivals = Callable[[Array, int], Batch]


def train_perceptron(
    weights: AveragedWeights,
    settings: Settings,
    data: Data,
    passes: int,
    client: Client | None = None,
    rivals_of: Rivals | None = None,
    stops_early: bool = False,
) -> list[PassRecord]:
    """Train the weights in place, and return each pass's share of mistakes.

    If ``stops_early`` is true, training ends after a pass without a mistake. ``rivals_of``, if
    given, searches for one input's best output, and returns that and the right one as a group.
    """
    one_pass: Callable[[AveragedWeights, Any, int], Array] = functools.partial(_one_pass, settings)
    if client is not None:
        from learners.training.cluster import mixed_epoch, on_cluster

        one_pass = functools.partial(mixed_epoch, client, one_pass)
        shards = on_cluster(client, data, settings)
    elif rivals_of:
        one_pass = functools.partial(_one_search_pass, rivals_of)
    history = []
    for index in range(passes):
        mistakes, seen = one_pass(weights, data if client is None else shards, index)
        history.append(PassRecord(float(mistakes / seen) if seen else math.nan, math.nan))
        if stops_early and mistakes == 0:
            break
    return history


def _one_pass(settings: Settings, weights: AveragedWeights, data: Data, pass_index: int) -> Array:
    return _learn(weights, data.batches(settings, True, pass_index))


def _one_search_pass(
    rivals_of: Rivals, weights: AveragedWeights, data: InMemory, pass_index: int
) -> Array:
    order: Sequence[int] = data.order(pass_index).tolist() or range(data.batch.group_count)
    return _learn(weights, (rivals_of(weights.current, position) for position in order))


def _learn(weights: AveragedWeights, batches: Iterator[Batch]) -> Array:
    """Learn the batches. Return the number of mistakes, and the number of labelled groups."""
    counts = np.zeros(2, int)
    for batch in batches:
        candidates = Candidates.of(batch)
        importances = batch.labels["importance"][batch.group_offsets[1:] - 1]
        is_labelled = ~np.isnan(np.add.reduceat(candidates.costs, candidates.group_offsets[:-1]))
        order = np.flatnonzero(is_labelled & (importances > 0))
        # Scaling a group's values scales its update, and leaves its ranking alone.
        if (importances != 1).any():
            sizes = np.diff(batch.row_offsets[batch.group_offsets])
            batch.values[:] *= np.repeat(importances, sizes)
        counts += perceptron_epoch(weights, candidates, order), len(order)
    return counts
