"""A network's forward pass in training, with dropout, and the gradients that follow from it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from features.kernels import Array
from features.threads import available_cores, run_together
from learners.structured.network import lstm
from learners.structured.network.lstm import Lstm, Trace
from learners.structured.network.model import Network, NetworkInput
from learners.structured.network.packing import PackedSequences

#: Makes a mask of the given shape.
Dropout: TypeAlias = Callable[[tuple[int, ...]], Array]
Result = TypeVar("Result")


class Activations(NamedTuple):
    inputs: Array
    traces: list[Trace]  # By direction.
    rows: Array  # Those of the batch that have a choice. The rest are by these rows.
    kept: Array  # The mask of dropout on `seen`.
    seen: Array  # What the hidden layer reads.
    hidden: Array


def _both_ways(function: Callable[..., Result], *by_way: Iterable[object]) -> list[Result]:
    """The two directions share nothing, so each takes a thread."""
    calls = [functools.partial(function, *arguments) for arguments in zip(*by_way)]
    return run_together([*calls], available_cores())


def forward(
    network: Network,
    given: NetworkInput,
    batch: PackedSequences,
    inputs: Array,
    probabilities: Array,
    dropout: Dropout,
) -> Activations:
    """Fill in the probabilities of the batch's candidates."""

    def read(weights: Lstm, order: Array) -> Trace:
        return lstm.forward(weights, batch, weights.projected(inputs), order, learns=True)

    traces, rows = _both_ways(read, network.lstms, batch.orders), given.ambiguous(batch)
    states = [trace.states.take(order[rows], 0) for trace, order in zip(traces, batch.orders)]
    seen = np.hstack([*states, inputs[rows]])
    seen *= (kept := dropout(seen.shape))
    hidden = seen @ network.to_hidden
    network.rate(given, batch.tokens[rows], hidden, probabilities)
    return Activations(inputs, traces, rows, kept, seen, hidden)


def backward(
    network: Network,
    batch: PackedSequences,
    activations: Activations,
    by_score: Array,
    by_states: Array,
) -> tuple[list[Array], Array]:
    """From the gradient by attributes' scores, those by `Network.matrices` and by the inputs.

    ``by_states`` has another task's gradient by each trace's states, or zeros. It is overwritten.
    """
    inputs, traces, rows, kept, seen, hidden = activations
    by_hidden, units = by_score @ network.to_attributes.T * (hidden > 0), by_states.shape[2]
    *by_seen, by_own_input = np.hsplit(by_hidden @ network.to_hidden.T * kept, [units, 2 * units])

    def retrace(
        weights: Lstm, order: Array, trace: Trace, by_state: Array, added: Array
    ) -> tuple[Lstm, Array]:
        by_state[order[rows]] += added
        return lstm.backward(weights, batch, inputs.take(order, 0), trace, by_state)

    by_way = network.lstms, batch.orders, traces, by_states, by_seen
    (rightward, by_input), (leftward, by_mirrored) = _both_ways(retrace, *by_way)
    by_input += by_mirrored.take(batch.mirrors, 0)
    by_input[rows] += by_own_input
    by_output = [seen.T @ by_hidden, by_hidden.sum(axis=0), hidden.T @ by_score]
    return [*rightward, *leftward, *by_output], by_input
