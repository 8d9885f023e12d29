"""This module runs one direction of an LSTM (Hochreiter and Schmidhuber, 1997) over a batch.

The batch's sequences are laid out by time step, so that the LSTM advances many at once.

A row of gates has the input, forget and output gates and then the *update*, the value proposed for
the cell. All four go through tanh, since ``(1 + tanh(x)) / 2`` is a sigmoid. NumPy does the matrix
products over a whole batch. The products of one time step are too small for NumPy, and stay in the
kernels.

Here and in the rest of the package, ``by_x`` is the gradient of the loss with respect to ``x``.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, broadcast, load, store, where
from features.spans import offsets_of

_SPARE = -1 << 32  # The key of word 0, after the row of zeros.


class PackedSequences(NamedTuple):
    """`PackedSequences` lays out a batch of sequences by time step, with a row for each token.

    All the first tokens come first, then all the second tokens, and so on, without padding.
    """

    tokens: Array  # Each row's token.
    mirrors: Array  # The row as far from its sequence's end as this one is from the start.
    previous: Array  # The sequence's row before; for a first token, the row of zeros at the end.
    steps: Array  # Each time step's span of rows.

    @classmethod
    def of(cls, starts: Array, lengths: Array) -> PackedSequences:
        """Pack the sequences with these starts and lengths, which must come longest first."""
        times, sequences = np.nonzero(np.arange(lengths[0])[:, None] < lengths)
        steps = offsets_of(np.bincount(times))
        return cls(
            starts[sequences] + times,
            steps[lengths[sequences] - 1 - times] + sequences,
            np.where(times, steps[times - 1] + sequences, len(times)),
            steps,
        )

    @property
    def orders(self) -> tuple[Array, Array]:
        """Return two permutations of the rows: one for the rightward LSTM, one for the leftward.

        The first changes nothing, and the second reverses each sequence. Each is its own inverse.
        """
        return np.arange(len(self.tokens)), self.mirrors


class PrefixTree(NamedTuple):
    """A `PrefixTree` is like `PackedSequences`, but sequences share the rows of a common prefix.

    This saves much of the LSTM's work on an n-best list, whose sentences mostly begin alike.
    """

    words: Array  # Each row's word.
    previous: Array  # As in `PackedSequences`.
    steps: Array
    rows: Array  # The tree's row for each row of the packed sequences.

    @classmethod
    def of(cls, batch: PackedSequences, words: Array, wanted: Array) -> PrefixTree:
        """Merge the common prefixes of a batch's sequences. ``words`` has each row's word id.

        ``wanted`` lists the rows whose LSTM states are needed. To save work, the rows after a
        sequence's last wanted row are replaced by a shared dummy.

        >>> batch = PackedSequences.of(np.array([0, 2]), np.array([2, 2]))
        >>> PrefixTree.of(batch, np.array([7, 7, 5, 6]), np.arange(4)).rows.tolist()
        [0, 0, 1, 2]
        """
        spans, is_needed = list(pairwise(batch.steps.tolist())), np.zeros(len(words) + 1, bool)
        is_needed[wanted] = True
        for start, end in reversed(spans):
            is_needed[batch.previous[start:end]] |= is_needed[start:end]
        rows, keys, steps = np.full(len(words) + 1, -1), [], [0]
        for start, end in spans:
            prefixes = rows[batch.previous[start:end]] << 32 | words[start:end]
            prefixes[~is_needed[start:end]] = _SPARE
            distinct, which = np.unique(prefixes, return_inverse=True)
            rows[start:end] = steps[-1] + which
            keys.append(distinct)
            steps.append(steps[-1] + len(distinct))
        previous, words = np.divmod(np.concatenate(keys), 1 << 32)
        return cls(words, previous % (steps[-1] + 1), np.array(steps), rows[:-1])


GATES = 4
#: Kernels take this many units at a time, and this many columns of a product.
UNIT_STEP, COLUMN_STEP = 8, 16
_UNITS, _COLUMNS = Lanes(np.float32, UNIT_STEP), Lanes(np.float32, COLUMN_STEP)
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)
#: Lambert's continued fraction for tanh, cut after ten terms. It reaches 1 near `_SATURATED`.
_ABOVE = tuple(map(np.float32, [55, 25740, 2837835, 91891800, 654729075]))
_BELOW = tuple(map(np.float32, [1485, 315315, 18918900, 310134825, 654729075]))
_SATURATED = np.float32(7)
#: This many rows go forward together, so that their gates stay in the cache.
_BLOCK = 32


class Lstm(NamedTuple):
    """An `Lstm` holds the weights of one direction, or their gradients."""

    from_input: Array  # (inputs, GATES * units)
    from_state: Array  # (units, GATES * units)
    gate_bias: Array  # (1, GATES * units)

    def projected(self, inputs: Array) -> Array:
        """Return what each input adds to the gates, with the bias."""
        gates = inputs @ self.from_input
        gates += self.gate_bias
        return gates


class Trace(NamedTuple):
    """A `Trace` holds the LSTM's states, cells and gates at each token of a forward pass.

    The states and the cells have an extra last row of zeros, from which every sequence starts.
    """

    states: Array
    cells: Array
    gates: Array  # These cover only one block of rows, unless a backward pass will follow.


def forward(
    lstm: Lstm, batch: PackedSequences | PrefixTree, projected: Array, inputs: Array, learns: bool
) -> Trace:
    """Run the LSTM over a batch. If ``learns`` is true, keep the gates that `backward` needs.

    ``projected`` is the result of `Lstm.projected`. Row ``i`` of the batch takes
    ``projected[inputs[i]]`` as its input.
    """
    units = len(lstm.from_state)
    states, cells = np.empty((2, len(inputs) + 1, units), np.float32)
    states[-1] = cells[-1] = 0
    gates = np.empty((len(inputs) if learns else _BLOCK, GATES * units), np.float32)
    trace, gathered = Trace(states, cells, gates), np.empty((_BLOCK, units), np.float32)
    _forward(lstm.from_state, batch.steps, batch.previous, projected, inputs, trace, gathered)
    return trace


def backward(
    lstm: Lstm, batch: PackedSequences, inputs: Array, trace: Trace, by_state: Array
) -> tuple[Lstm, Array]:
    """Backpropagate ``by_state``, the loss's gradient with respect to the states, through time.

    Return the gradients of the weights and of the inputs. ``trace.gates`` and ``by_state`` are
    overwritten.
    """
    by_cell, by_gate = np.zeros((batch.steps[1], len(lstm.from_state)), np.float32), trace.gates
    _backward(np.ascontiguousarray(lstm.from_state.T), batch, trace, by_state, by_cell)
    gradients = Lstm(
        inputs.T @ by_gate,
        trace.states.take(batch.previous, 0).T @ by_gate,
        np.ones((1, len(inputs)), np.float32) @ by_gate,
    )
    return gradients, by_gate @ lstm.from_input.T


@jit
def _add_products(sums: Array, vectors: Array, matrix: Array, count: int) -> None:
    """Do ``sums[:count] += vectors[:count] @ matrix``, four rows at a time.

    If fewer than four rows are left, the last row is repeated, which does not change the result.
    """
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
    numerator, denominator = broadcast(_ABOVE[0], x), square + _BELOW[0]
    for at in range(1, len(_ABOVE)):
        numerator, denominator = numerator * square + _ABOVE[at], denominator * square + _BELOW[at]
    return x * numerator / denominator


@jit
def _gates_at(gates: Array, at: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Load the input, forget and output gates and the proposed cell value, from unit ``at`` on."""
    units = len(gates) // GATES
    input_gate = load(gates, at, _UNITS) * _HALF + _HALF
    forget_gate = load(gates, units + at, _UNITS) * _HALF + _HALF
    output_gate = load(gates, 2 * units + at, _UNITS) * _HALF + _HALF
    return input_gate, forget_gate, output_gate, load(gates, 3 * units + at, _UNITS)


@jit
def _advance(gates: Array, old_cell: Array, cell: Array, state: Array) -> None:
    for at in range(0, len(gates), UNIT_STEP):
        store(gates, at, _tanh(load(gates, at, _UNITS)))
    for at in range(0, len(cell), UNIT_STEP):
        input_gate, forget_gate, output_gate, update = _gates_at(gates, at)
        new = input_gate * update + forget_gate * load(old_cell, at, _UNITS)
        store(cell, at, new)
        store(state, at, output_gate * _tanh(new))


@jit
def _copy(source: Array, target: Array) -> None:
    for at in range(0, len(source), UNIT_STEP):
        store(target, at, load(source, at, _UNITS))


@kernel
def _forward(
    from_state: Array,
    steps: Array,
    previous: Array,
    projected: Array,
    inputs: Array,
    trace: Trace,
    gathered: Array,
) -> None:
    states, cells, gates = trace.states, trace.cells, trace.gates
    keeps_gates = len(gates) == len(inputs)
    for step in range(len(steps) - 1):
        for start in range(steps[step], steps[step + 1], _BLOCK):
            size, first = min(_BLOCK, steps[step + 1] - start), start * keeps_gates
            for at in range(size):
                _copy(projected[inputs[start + at]], gates[first + at])
                _copy(states[previous[start + at]], gathered[at])
            if step:
                _add_products(gates[first:], gathered, from_state, size)
            for at in range(size):
                row = start + at
                _advance(gates[first + at], cells[previous[row]], cells[row], states[row])


@jit
def _retreat(gates: Array, old_cell: Array, cell: Array, by_state: Array, by_cell: Array) -> None:
    """Backpropagate through one time step of one sequence, in place.

    ``gates`` become their gradients, and ``by_cell`` becomes the gradient of the previous cell.
    """
    units = len(cell)
    for at in range(0, units, UNIT_STEP):
        input_gate, forget_gate, output_gate, update = _gates_at(gates, at)
        squashed, outer = _tanh(load(cell, at, _UNITS)), load(by_state, at, _UNITS) * output_gate
        inner = load(by_cell, at, _UNITS) + outer * (_ONE - squashed * squashed)
        old = load(old_cell, at, _UNITS)
        store(gates, at, inner * update * _TWO * input_gate * (_ONE - input_gate))
        store(gates, units + at, inner * old * _TWO * forget_gate * (_ONE - forget_gate))
        store(gates, 2 * units + at, outer * squashed * _TWO * (_ONE - output_gate))
        store(gates, 3 * units + at, inner * input_gate * (_ONE - update * update))
        store(by_cell, at, inner * forget_gate)


@kernel
def _backward(
    to_state: Array, batch: PackedSequences, trace: Trace, by_state: Array, by_cell: Array
) -> None:
    steps, cells, gates = batch.steps, trace.cells, trace.gates
    for step in range(len(steps) - 2, -1, -1):
        start, size = steps[step], steps[step + 1] - steps[step]
        for row in range(start, start + size):
            old, by_old = cells[batch.previous[row]], by_cell[row - start]
            _retreat(gates[row], old, cells[row], by_state[row], by_old)
        if step:
            _add_products(by_state[steps[step - 1] :], gates[start:], to_state, size)
