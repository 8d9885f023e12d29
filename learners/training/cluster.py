"""A linear model on a cluster: weights are averaged by what each worker's accumulators gained.

Every task is a pure function of the first model, the changes since, and a shard. Dask can
therefore redo the work of a lost worker, with the same result.

The structured perceptron on a cluster: iterative parameter mixing (McDonald et al., 2010).
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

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

#: Trains the weights on a shard for the pass with this index, and returns a summable report.
Epoch = Callable[[AveragedWeights, Any, int], Any]


def _train_perceptron_shard(
    epoch: Epoch, size: int, start: Changes, shard: Any, pass_index: int
) -> Any:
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


def _merge_moves(left: Any, right: Any) -> Any:
    return average(left[0], right[0]), left[1] + right[1], left[2] + right[2]


def mixed_epoch(
    client: Any, epoch: Epoch, weights: AveragedWeights, shards: list[Any], pass_index: int
) -> Any:
    """Move the weights, and their running average, by the mean of the shards' moves."""
    rows = np.flatnonzero(weights.current).astype(np.uint32)
    start = upload(client, Changes(rows, weights.current[rows], np.zeros(0)))
    size = len(weights.current)
    tasks = [
        client.submit(_train_perceptron_shard, epoch, size, start, shard, pass_index, pure=False)
        for shard in shards
    ]
    changes, steps, report = merge_in_tree(client, tasks, _merge_moves).result()
    final, mean = (changes.values * changes.mass / len(shards)).T.astype(np.float64)
    # The stamps that would make this pass's mean move what the shards' was.
    weights.stamped[changes.rows] += (weights.steps[0] + steps) * final - steps * mean
    weights.current[changes.rows] += final
    weights.steps[0] += steps
    return report


NEEDS_A_FILE = "Dask needs a file that the workers can read, not a stream"
_LEAST_MASS = np.float32(1e-20)


class _Work(NamedTuple):
    """What some shards did in one pass."""

    changes: Changes
    states: list[Array]
    normalisers: Array  # What they gained.
    totals: list[Array]
    namespaces_seen: set[int]
    negatives_seen: Array
    label_counts: Array
    samples: list[Array]
    bytes_sent: int


class _Start(NamedTuple):
    """The small things that a pass starts from."""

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
    """All that has changed since the first model."""
    rows, values, mass = work.changes
    if since is not None:
        rows = union(since.rows, rows)
        values = spread(since.rows, since.values, rows)
        values[np.searchsorted(rows, work.changes.rows)] = work.changes.values
    return Changes(rows, values, mass[:0])


def _first_class(shards: list[Data], settings: Settings) -> int:
    """Shards must agree on the numbering, so find what a single process would decide."""
    for batch in (it for shard in shards for it in shard.batches(settings, True)):
        labels = task_of(settings).labels_in(batch)
        telling = labels[(labels == 0) | (labels == settings.classes)]
        if len(telling):
            return min(int(telling[0]), 1)
    return 1


def on_cluster(client: Any, data: Data, settings: Settings) -> list[Any]:
    """A future of one shard for each worker. Files are cut by a worker, which can see them."""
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
    """Each `one_pass` brings the runner's model and totals up to date."""

    def __init__(self, client: Any, runner: Runner, data: Data) -> None:
        self._client, self._runner, model = client, runner, runner.model
        if model.rule.needs_passes:
            raise InputError(f"--{model.settings.rule} cannot go with --dask")
        self._source = data.source.name if isinstance(data, InFile) else None
        self._shards = on_cluster(client, data, model.settings)
        if model.task.has_indexing and model.state["first_class"][0] == UNDECIDED:
            found = client.submit(_first_class, self._shards, upload(client, model.settings))
            model.state["first_class"] = found.result()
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
        sample = np.concatenate([it[: len(results.sample) // len(tasks)] for it in work.samples])
        results.sample[: len(sample)], results.sampled_from[0] = sample, len(sample)
        for name in SUMMED:
            runner.totals[name] += sum(totals[name] for totals in work.totals)
        # Up the tree and to this process; then down to the workers that lack the result.
        down = (work.changes.size_in_bytes - work.changes.mass.nbytes) * (len(tasks) - 1)
        self.bytes_sent.append(work.bytes_sent + work.changes.size_in_bytes + down)
