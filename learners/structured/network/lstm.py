"""A bidirectional LSTM (Hochreiter and Schmidhuber, 1997) over a batch of sequences.

An array's first axis is the direction. A row of gates has the input, forget and output gates and
then the update. All four go through NumPy's fast tanh, since ``(1 + tanh(x)) / 2`` is a sigmoid.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.spans import offsets_of

GATES = 4
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)


class Step(NamedTuple):
    """The rows of one time step, and where the rows that they continue start."""

    start: int
    size: int
    previous: int


class PackedSequences(NamedTuple):
    """A row for each token: first tokens, then second ones and so on, so that none is padding."""

    tokens: Array  # Of each row.
    mirrors: Array  # The row as far from its sequence's end as this one is from the start.
    previous: Array  # The row before in the sequence or, past the last row, one of zeros.
    steps: list[Step]

    @classmethod
    def of(cls, starts: Array, lengths: Array) -> PackedSequences:
        """The sequences must come longest first."""
        times, sequences = np.nonzero(np.arange(lengths[0])[:, None] < lengths)
        sizes = np.bincount(times)
        offsets = offsets_of(sizes)
        previous = np.roll(np.delete(offsets, -2), 1)
        return cls(
            starts[sequences] + times,
            offsets[lengths[sequences] - 1 - times] + sequences,
            previous[times] + sequences,
            list(map(Step, offsets.tolist(), sizes.tolist(), previous.tolist())),
        )


class Lstm(NamedTuple):
    """Weights, or their gradients."""

    from_input: Array  # (2, inputs, GATES * units)
    from_state: Array  # (2, units, GATES * units)
    gate_bias: Array  # (2, 1, GATES * units)


class Trace(NamedTuple):
    """What a forward pass leaves for the backward pass, by direction and row."""

    inputs: Array
    gates: Array
    cells: Array
    squashed_cells: Array
    states: Array


def forward(lstm: Lstm, batch: PackedSequences, inputs: Array) -> tuple[Array, Trace]:
    """For each row of inputs, both directions' states side by side."""
    units, both_ways = lstm.from_state.shape[1], np.stack([inputs, inputs[batch.mirrors]])
    shape = (3, 2, len(inputs) + batch.steps[0].size, units)
    trace = Trace(both_ways, both_ways @ lstm.from_input, *np.zeros(shape, inputs.dtype))
    _, gates, cells, squashed, states = trace
    gates += lstm.gate_bias
    for step in batch.steps:
        now = np.s_[:, step.start : step.start + step.size]
        gates[now] += states[:, step.previous : step.previous + step.size] @ lstm.from_state
        np.tanh(gates[now], out=gates[now])
        _update_cells(gates, cells, step)
        np.tanh(cells[now], out=squashed[now])
        states[now] = squashed[now] * (0.5 + 0.5 * gates[now][..., 2 * units : 3 * units])
    return np.hstack([states[0, : len(inputs)], states[1, batch.mirrors]]), trace


def backward(
    lstm: Lstm, batch: PackedSequences, trace: Trace, by_output: Array
) -> tuple[Lstm, Array]:
    """The gradients by the weights and by the inputs. The trace's gates are overwritten."""
    units, by_gate = lstm.from_state.shape[1], trace.gates
    by_state = np.zeros_like(trace.states)
    by_state[0, : len(by_output)] = by_output[:, :units]
    by_state[1, batch.mirrors] = by_output[:, units:]
    by_cell = np.zeros((2, batch.steps[0].size, units), by_state.dtype)
    to_state = np.ascontiguousarray(_transposed(lstm.from_state))
    for step in reversed(batch.steps):
        _differentiate_gates(trace, by_state, by_cell, step)
        start, size, previous = step
        by_state[:, previous : previous + size] += by_gate[:, start : start + size] @ to_state
    gradients = Lstm(
        _transposed(trace.inputs) @ by_gate,
        _transposed(trace.states[:, batch.previous]) @ by_gate,
        by_gate.sum(axis=1, keepdims=True),
    )
    by_input = by_gate @ _transposed(lstm.from_input)
    return gradients, by_input[0] + by_input[1, batch.mirrors]


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(1, 2)


@jit
def _split(gates: Array, units: int) -> tuple[Array, Array, Array, Array]:
    return gates[:units], gates[units : 2 * units], gates[2 * units : 3 * units], gates[3 * units :]


@jit
def _opening(tanh: np.float32) -> np.float32:
    return _HALF + _HALF * tanh


@kernel
def _update_cells(gates: Array, cells: Array, step: Step) -> None:
    units = cells.shape[2]
    for way in range(2):
        for row in range(step.size):
            admits, keeps, _, updates = _split(gates[way, step.start + row], units)
            old, new = cells[way, step.previous + row], cells[way, step.start + row]
            for at in range(units):
                new[at] = _opening(admits[at]) * updates[at] + _opening(keeps[at]) * old[at]


@kernel
def _differentiate_gates(trace: Trace, by_state: Array, by_cell: Array, step: Step) -> None:
    """Replace a step's gates with their gradients, and take ``by_cell`` a step back."""
    units = by_state.shape[2]
    for way in range(2):
        for row in range(step.size):
            now = step.start + row
            admits, keeps, shows, updates = _split(trace.gates[way, now], units)
            old, squashed = trace.cells[way, step.previous + row], trace.squashed_cells[way, now]
            outer, inner = by_state[way, now], by_cell[way, row]
            for at in range(units):
                show = _opening(shows[at])
                inner[at] += outer[at] * show * (_ONE - squashed[at] * squashed[at])
                shows[at] = outer[at] * squashed[at] * _TWO * show * (_ONE - show)
            for at in range(units):
                admit, keep, update = _opening(admits[at]), _opening(keeps[at]), updates[at]
                admits[at] = inner[at] * update * _TWO * admit * (_ONE - admit)
                keeps[at] = inner[at] * old[at] * _TWO * keep * (_ONE - keep)
                updates[at] = inner[at] * admit * (_ONE - update * update)
                inner[at] *= keep
