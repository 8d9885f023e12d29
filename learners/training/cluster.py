"""This module trains a linear model or a structured perceptron on a Dask cluster.

The perceptron uses iterative parameter mixing (McDonald et al., 2010). A linear model averages the
workers' weights. A worker's value for a weight counts in proportion to how much that weight's
accumulator, such as AdaGrad's sum of squared gradients, grew on the worker in the pass.

Each Dask task of a linear model is a pure function of the initial model, the changes to it so far,
and a shard. Dask can therefore redo the work of a lost worker, with the same result.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.outputs import is_stream
from learners.cluster import (
    Changes,
    Sealed,
    average,
    merge_in_tree,
    spread,
    union,
    upload,
    worker_count,
)
from learners.linear.data import Data, InFile, run_through
from learners.linear.index import BLANK
from learners.linear.model import LinearModel
from learners.linear.results import SUMMED
from learners.linear.runner import Runner
from learners.linear.settings import Settings
from learners.linear.state import UNDECIDED
from learners.linear.storage import RANDOM_STATE, restore, snapshot
from learners.linear.tasks.scalar import ZERO_AND_MINUS_ONE
from learners.linear.tasks.task import task_of
from learners.model_file import StoredModel
from learners.structured.weights import AveragedWeights

if TYPE_CHECKING:
    from distributed import Client, Future

#: An `Epoch` takes weights, a shard and a pass's index. It trains, and returns summable counts.
Epoch = Callable[[AveragedWeights, Data, int], Array]


def _train_perceptron_shard(
    epoch: Epoch, size: int, start: Changes, shard: Data, pass_index: int
) -> tuple[Changes, int, Array]:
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


def _merge_moves(
    left: tuple[Changes, int, Array], right: tuple[Changes, int, Array]
) -> tuple[Changes, int, Array]:
    return average(left[0], right[0]), left[1] + right[1], left[2] + right[2]


def mixed_epoch(
    client: Client, epoch: Epoch, weights: AveragedWeights, shards: list[Future], pass_index: int
) -> Array:
    """Run one perceptron epoch on each shard, and apply the mean of their changes to ``weights``.

    The averaged weights are updated in the same way. Return the sum of the shards' results from
    ``epoch``, such as counts of mistakes.
    """
    rows = np.flatnonzero(weights.current).astype(np.uint32)
    start = upload(client, Changes(rows, weights.current[rows], np.zeros(0)))
    size = len(weights.current)
    tasks = [
        client.submit(_train_perceptron_shard, epoch, size, start, shard, pass_index, pure=False)
        for shard in shards
    ]
    changes, steps, report = merge_in_tree(client, tasks, _merge_moves).result()
    final, mean = (changes.values * changes.mass / len(shards)).T.astype(np.float64)
    # These stamps make the averaged weights move in this pass as the shards' did on average.
    weights.stamped[changes.rows] += (weights.steps[0] + steps) * final - steps * mean
    weights.current[changes.rows] += final
    weights.steps[0] += steps
    return report


NEEDS_A_FILE = "Dask needs a file that the workers can read, not a stream"
_LEAST_MASS = np.float32(1e-20)


class _Work(NamedTuple):
    """`_Work` holds the results of one pass over one or more shards."""

    changes: Changes
    states: list[Array]
    normalisers: Array  # This is what the normalisers gained in the pass.
    totals: list[Array]
    namespaces_seen: set[int]
    negatives_seen: Array
    label_counts: Array
    samples: list[Array]
    bytes_sent: int


class _Start(NamedTuple):
    """`_Start` holds the state that a pass starts from, apart from the weights."""

    state: Array
    normalisers: Array
    job: Array
    pass_index: int


def _set_slots(model: LinearModel, changes: Changes) -> None:
    model.set_rows(model.index.rows_of(changes.rows, adds=True), changes.values)


def _train_shard(first: StoredModel, since: Changes | None, sealed: Sealed, shard: Data) -> _Work:
    model, start = restore(first), sealed.content
    if since is not None:
        _set_slots(model, since)
    model.state[:], model.normalisers[:] = start.state, start.normalisers
    before = model.get_rows(np.arange(model.index.row_count))
    runner = Runner(model, threads=1)
    runner.job[:] = start.job
    run_through(shard, runner, start.pass_index)
    model.finish_minibatch()
    model.fold()  # Weights cannot be averaged while each worker has its own pending L1 and L2.

    slots = np.sort(model.index.slots[1:])
    rows = model.index.rows_of(slots)
    old, new = before[np.where(rows < len(before), rows, BLANK)], model.get_rows(rows)
    has_changed = (new != old).any(axis=(1, 2))
    old, new = old[has_changed], new[has_changed]
    gained = model.rule.evidence(new) - model.rule.evidence(old)
    changes = Changes(slots[has_changed], new, gained + _LEAST_MASS)
    normalisers = model.normalisers - start.normalisers
    results = runner.results
    samples = [results.sample[: results.sampled_from[0]]]
    seen = model.namespaces_seen, results.negatives_seen, results.label_counts, samples
    return _Work(changes, [model.state], normalisers, [runner.totals], *seen, 0)


def _merge(left: _Work, right: _Work) -> _Work:
    return _Work(
        average(left.changes, right.changes),
        left.states + right.states,
        left.normalisers + right.normalisers,
        left.totals + right.totals,
        left.namespaces_seen | right.namespaces_seen,
        left.negatives_seen | right.negatives_seen,
        left.label_counts + right.label_counts,
        left.samples + right.samples,
        left.bytes_sent + right.bytes_sent + right.changes.size_in_bytes,
    )


def _overlay(since: Changes | None, work: _Work) -> Changes:
    """Merge the weights changed in the latest pass (``work``) into those changed before it."""
    rows, values, mass = work.changes
    if since is not None:
        rows = union(since.rows, rows)
        values = spread(since.rows, since.values, rows)
        values[np.searchsorted(rows, work.changes.rows)] = work.changes.values
    return Changes(rows, values, mass[:0])


def _first_class(shards: list[Data], settings: Settings) -> int:
    """Return 0 if the labels number the classes from 0, and 1 if they number them from 1.

    This is decided once for all shards, as a single process would decide it, so that they agree.
    """
    for batch in (batch for shard in shards for batch in shard.batches(settings, True)):
        labels = task_of(settings).labels_in(batch)
        telling = labels[(labels == 0) | (labels == settings.classes)]
        if len(telling):
            return min(int(telling[0]), 1)
    return 1


def on_cluster(client: Client, data: Data, settings: Settings) -> list[Future]:
    """Split the data into one shard for each worker, and return the shards as futures.

    A file is split on a worker, since the workers are the ones that must be able to read it.
    """
    count = worker_count(client)
    if isinstance(data, InFile):
        if is_stream(data.source.name):
            raise InputError(NEEDS_A_FILE)
        data = data._replace(source=data.source._replace(name=os.path.abspath(data.source.name)))
        shards = client.submit(
            type(data).shards, upload(client, data), count, upload(client, settings)
        )
        return [upload(client, shard) for shard in shards.result()]
    return [upload(client, shard) for shard in data.shards(count, settings)]


class ClusterTrainer:
    """A `ClusterTrainer` runs passes on a cluster, and updates a runner's model and totals."""

    def __init__(self, client: Client, runner: Runner, data: Data) -> None:
        self._client, self._runner, model = client, runner, runner.model
        if model.rule.needs_passes:
            raise InputError(f"--{model.settings.rule} cannot go with --dask")
        self._source = data.source.name if isinstance(data, InFile) else None
        self._shards = on_cluster(client, data, model.settings)
        if model.task.has_indexing and model.state["first_class"][0] == UNDECIDED:
            first_class = client.submit(_first_class, self._shards, upload(client, model.settings))
            model.state["first_class"] = first_class.result()
        model.fold()
        self._first, self._since = upload(client, snapshot(model)), None
        #: For each pass, the bytes of weights that moved between processes.
        self.bytes_sent: list[int] = []

    def one_pass(self) -> None:
        client, runner, model = self._client, self._runner, self._runner.model
        start = _Start(
            model.state.copy(), model.normalisers.copy(), runner.job.copy(), len(self.bytes_sent)
        )
        start.job["report_at"] = np.inf
        tasks = [
            client.submit(_train_shard, self._first, self._since, Sealed(start), shard, pure=False)
            for shard in self._shards
        ]
        merged = merge_in_tree(client, tasks, _merge)
        self._since = client.submit(_overlay, self._since, merged, pure=False)
        work, results = merged.result(), runner.results
        if work.negatives_seen.all():  # Each shard has seen only its own labels.
            raise InputError(ZERO_AND_MINUS_ONE, self._source)

        _set_slots(model, work.changes)
        states = np.concatenate(work.states)
        model.state["time"] += (states["time"] - start.state["time"]).sum()
        for name in RANDOM_STATE:  # Or else every pass would draw the same numbers.
            model.state[name] = states[name][-1]
        model.state["lowest"] = states["lowest"].min()
        model.state["highest"] = states["highest"].max()
        model.normalisers += work.normalisers
        model.namespaces_seen |= work.namespaces_seen
        results.negatives_seen[:] |= work.negatives_seen
        results.label_counts[:] += work.label_counts
        sample = np.concatenate(
            [part[: len(results.sample) // len(tasks)] for part in work.samples]
        )
        results.sample[: len(sample)], results.sampled_from[0] = sample, len(sample)
        for name in SUMMED:
            runner.totals[name] += sum(totals[name] for totals in work.totals)
        # Changes go up the tree to this process, and then down to the workers that lack them.
        down = (work.changes.size_in_bytes - work.changes.mass.nbytes) * (len(tasks) - 1)
        self.bytes_sent.append(work.bytes_sent + work.changes.size_in_bytes + down)
