"""A bidirectional LSTM (Hochreiter and Schmidhuber, 1997) over a batch of sequences.

An array's first axis is the direction. A row of gates has the input, forget and output gates and
then the update. All four go through tanh, since ``(1 + tanh(x)) / 2`` is a sigmoid. Products over a
whole batch are NumPy's; those of one time step are too small for it, and stay in the kernels.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, broadcast, load, store, where
from features.spans import offsets_of

GATES = 4
#: Kernels take this many units at a time, and this many columns of a product.
UNIT_STEP, COLUMN_STEP = 8, 16
_UNITS, _COLUMNS = Lanes(np.float32, UNIT_STEP), Lanes(np.float32, COLUMN_STEP)
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)
#: Lambert's continued fraction for tanh, cut after ten terms. It reaches 1 near `_SATURATED`.
_ABOVE = tuple(map(np.float32, [55, 25740, 2837835, 91891800, 654729075]))
_BELOW = tuple(map(np.float32, [1485, 315315, 18918900, 310134825, 654729075]))
_SATURATED = np.float32(7)


class PackedSequences(NamedTuple):
    """A row for each token: first tokens, then second ones and so on, so that none is padding."""

    tokens: Array  # Of each row.
    mirrors: Array  # The row as far from its sequence's end as this one is from the start.
    previous: Array  # The row before in the sequence or, past the last row, one of zeros.
    steps: Array  # Each time step's span of rows.

    @classmethod
    def of(cls, starts: Array, lengths: Array) -> PackedSequences:
        """The sequences must come longest first."""
        times, sequences = np.nonzero(np.arange(lengths[0])[:, None] < lengths)
        steps = offsets_of(np.bincount(times))
        return cls(
            starts[sequences] + times,
            steps[lengths[sequences] - 1 - times] + sequences,
            np.where(times, steps[times - 1] + sequences, len(times)),
            steps,
        )


class Lstm(NamedTuple):
    """Weights, or their gradients."""

    from_input: Array  # (2, inputs, GATES * units)
    from_state: Array  # (2, units, GATES * units)
    gate_bias: Array  # (2, 1, GATES * units)

    def projected(self, inputs: Array) -> Array:
        """What each input adds to the gates."""
        gates = inputs @ self.from_input
        gates += self.gate_bias
        return gates


class Trace(NamedTuple):
    """A forward pass, by direction and row. Each array ends in a row of zeros."""

    states: Array
    #: Unless a backward pass will follow, these have room for just one time step.
    gates: Array
    cells: Array

    def outputs(self, batch: PackedSequences, rows: Array) -> list[Array]:
        return [self.states[0].take(rows, 0), self.states[1].take(batch.mirrors[rows], 0)]


def forward(
    lstm: Lstm, batch: PackedSequences, projected: Array, inputs: Array, learns: bool
) -> Trace:
    """``inputs`` has each row's place in ``projected``."""
    units, kept = lstm.from_state.shape[1], len(inputs) if learns else batch.steps[1]
    shapes = (len(inputs), units), (kept, GATES * units), (kept, units)
    trace = Trace(*(np.empty((2, rows + 1, width), np.float32) for rows, width in shapes))
    trace.states[:, -1] = trace.cells[:, -1] = 0
    both_ways = np.stack([inputs, inputs[batch.mirrors]]).astype(np.int64)
    _forward(lstm.from_state, batch.steps, projected, both_ways, trace)
    return trace


def backward(
    lstm: Lstm, batch: PackedSequences, inputs: Array, trace: Trace, by_output: Array
) -> tuple[Lstm, Array]:
    """The gradients by the weights and by the inputs. The trace's gates are overwritten."""
    units, by_gate = lstm.from_state.shape[1], trace.gates[:, :-1]
    by_state = np.stack([by_output[:, :units], by_output[batch.mirrors, units:]])
    by_cell = np.zeros((2, batch.steps[1], units), np.float32)
    _backward(np.ascontiguousarray(lstm.from_state.swapaxes(1, 2)), batch, trace, by_state, by_cell)
    gradients = Lstm(
        np.stack([inputs, inputs[batch.mirrors]]).swapaxes(1, 2) @ by_gate,
        trace.states.take(batch.previous, 1).swapaxes(1, 2) @ by_gate,
        np.ones((1, len(inputs)), np.float32) @ by_gate,
    )
    by_input = by_gate @ lstm.from_input.swapaxes(1, 2)
    return gradients, by_input[0] + by_input[1, batch.mirrors]


@jit
def _add_products(sums: Array, vectors: Array, matrix: Array, count: int) -> None:
    """``sums[:count] += vectors[:count] @ matrix``, four rows at a time, the last repeated."""
    for column in range(0, matrix.shape[1], COLUMN_STEP):
        for a in range(0, count, 4):
            b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
            sum_a, sum_b = load(sums[a], column, _COLUMNS), load(sums[b], column, _COLUMNS)
            sum_c, sum_d = load(sums[c], column, _COLUMNS), load(sums[d], column, _COLUMNS)
            for at in range(len(matrix)):
                weights = load(matrix[at], column, _COLUMNS)
                sum_a, sum_b = sum_a + weights * vectors[a, at], sum_b + weights * vectors[b, at]
                sum_c, sum_d = sum_c + weights * vectors[c, at], sum_d + weights * vectors[d, at]
            store(sums[a], column, sum_a)
            store(sums[b], column, sum_b)
            store(sums[c], column, sum_c)
            store(sums[d], column, sum_d)


@jit
def _tanh(x: Vector) -> Vector:
    x = where(x > _SATURATED, _SATURATED, where(x < -_SATURATED, -_SATURATED, x))
    square = x * x
    above, below = broadcast(_ABOVE[0], x), square + _BELOW[0]
    for at in range(1, len(_ABOVE)):
        above, below = above * square + _ABOVE[at], below * square + _BELOW[at]
    return x * above / below


@jit
def _gates_at(gates: Array, at: int) -> tuple[Vector, Vector, Vector, Vector]:
    """How far some units' three gates are open, and their update."""
    units = len(gates) // GATES
    admit = load(gates, at, _UNITS) * _HALF + _HALF
    keep = load(gates, units + at, _UNITS) * _HALF + _HALF
    show = load(gates, 2 * units + at, _UNITS) * _HALF + _HALF
    return admit, keep, show, load(gates, 3 * units + at, _UNITS)


@jit
def _advance(gates: Array, old_cell: Array, cell: Array, state: Array) -> None:
    for at in range(0, len(gates), UNIT_STEP):
        store(gates, at, _tanh(load(gates, at, _UNITS)))
    for at in range(0, len(cell), UNIT_STEP):
        admit, keep, show, update = _gates_at(gates, at)
        new = admit * update + keep * load(old_cell, at, _UNITS)
        store(cell, at, new)
        store(state, at, show * _tanh(new))


@kernel
def _forward(
    from_state: Array, steps: Array, projected: Array, inputs: Array, trace: Trace
) -> None:
    for way in range(2):
        states, gates, cells = trace.states[way], trace.gates[way], trace.cells[way]
        keeps_all = len(cells) == len(states)
        for step in range(len(steps) - 1):
            start, size = steps[step], steps[step + 1] - steps[step]
            now, previous = start * keeps_all, steps[max(step - 1, 0)]
            for row in range(size):
                given = projected[way, inputs[way, start + row]]
                for at in range(0, len(given), COLUMN_STEP):
                    store(gates[now + row], at, load(given, at, _COLUMNS))
            if step:
                _add_products(gates[now:], states[previous:], from_state[way], size)
            for row in range(size):
                old = cells[previous * keeps_all + row if step else len(cells) - 1]
                _advance(gates[now + row], old, cells[now + row], states[start + row])


@jit
def _retreat(gates: Array, old_cell: Array, cell: Array, by_state: Array, by_cell: Array) -> None:
    """Replace gates with their gradients, and take ``by_cell`` a step back."""
    units = len(cell)
    for at in range(0, units, UNIT_STEP):
        admit, keep, show, update = _gates_at(gates, at)
        squashed, outer = _tanh(load(cell, at, _UNITS)), load(by_state, at, _UNITS) * show
        inner = load(by_cell, at, _UNITS) + outer * (_ONE - squashed * squashed)
        old = load(old_cell, at, _UNITS)
        store(gates, at, inner * update * _TWO * admit * (_ONE - admit))
        store(gates, units + at, inner * old * _TWO * keep * (_ONE - keep))
        store(gates, 2 * units + at, outer * squashed * _TWO * (_ONE - show))
        store(gates, 3 * units + at, inner * admit * (_ONE - update * update))
        store(by_cell, at, inner * keep)


@kernel
def _backward(
    to_state: Array, batch: PackedSequences, trace: Trace, by_state: Array, by_cell: Array
) -> None:
    steps = batch.steps
    for way in range(2):
        gates, cells, by_states = trace.gates[way], trace.cells[way], by_state[way]
        for step in range(len(steps) - 2, -1, -1):
            start, size = steps[step], steps[step + 1] - steps[step]
            for row in range(start, start + size):
                old, by_old = cells[batch.previous[row]], by_cell[way, row - start]
                _retreat(gates[row], old, cells[row], by_states[row], by_old)
            if step:
                _add_products(by_states[steps[step - 1] :], gates[start:], to_state[way], size)
