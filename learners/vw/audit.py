"""This module prints ``--audit``: each score of an example, with its features and their weights."""

from __future__ import annotations

import itertools
import math
from typing import IO, NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.names import Namer
from features.spans import owners_of, take_spans
from features.vw.names import encode
from learners.linear.lines import (
    FIXED,
    GENERAL,
    LONGEST_ITEM,
    USUAL_DECIMALS,
    write_byte,
    write_bytes,
    write_decimal,
    write_value,
)
from learners.linear.lookup import IndexedBatch
from learners.linear.results import ScoredGroups
from learners.linear.runner import Runner
from learners.linear.state import SQUARES, WEIGHT
from learners.linear.trace import new_trace, take_scores

_TAB, _NEWLINE, _SPACE, _COLON, _AT = b"\t\n :@"
_PRINTED_AT_ONCE = 1 << 16  # Features.


class _Scoring(NamedTuple):
    row: int
    tag_row: int
    position: int  # The class.
    score: float
    weights: Array  # For each feature: the weight, and its squared gradients.


class _Scorings(NamedTuple):
    """`_Scorings` holds many scores and their features as arrays, for the kernel that prints.

    A *scoring* is one score of one example or candidate, and an *entry* is one of its features.
    """

    offsets: Array  # Each scoring's span of the entries.
    scores: Array
    labels: Array  # The labels of the rows that hold the tags.
    order: Array  # The entries, with the largest contribution to each score first.
    slots: Array
    values: Array
    weights: Array
    names: Array  # Bytes, with a line feed after each name.
    name_offsets: Array
    has_squares: bool


@jit
def _write_entry(lines: _Scorings, entry: int, out: Array, at: int) -> int:
    name_start, name_end = lines.name_offsets[entry], lines.name_offsets[entry + 1] - 1
    at = write_bytes(out, write_byte(out, at, _TAB), lines.names, name_start, name_end)
    at = write_decimal(out, write_byte(out, at, _COLON), lines.slots[entry], 0, False)
    for column in range(2 + lines.has_squares):
        number = lines.weights[entry, column - 1] if column else lines.values[entry]
        at = write_byte(out, at, _AT if column == 2 else _COLON)
        at = write_value(out, at, np.float64(number), GENERAL, USUAL_DECIMALS)
    return at


@kernel
def _write_scorings(lines: _Scorings, text: Array, out: Array) -> int:
    at = 0
    for line in range(len(lines.scores)):
        at = write_value(out, at, np.float64(lines.scores[line]), FIXED, USUAL_DECIMALS)
        label = lines.labels[line]
        if label.tag_end > label.tag_start:
            at = write_bytes(out, write_byte(out, at, _SPACE), text, label.tag_start, label.tag_end)
        at = write_byte(out, at, _NEWLINE)
        for place in range(lines.offsets[line], lines.offsets[line + 1]):
            at = _write_entry(lines, lines.order[place], out, at)
        at = write_byte(out, at, _NEWLINE)
    return at


class Auditor:
    """An `Auditor` prints the output of ``--audit`` for one batch.

    A *group* is one example with all its lines. Call `look_before` before running each group, `add`
    after running it, and `flush` at the end of the batch.
    """

    def __init__(
        self, runner: Runner, indexed: IndexedBatch, namer: Namer, first_row: int, stream: IO[bytes]
    ) -> None:
        """Prepare to audit the batch ``indexed``, with feature names from ``namer``.

        ``indexed`` may be part of a larger batch that ``namer`` covers, starting at ``first_row``.
        """
        self._runner = runner
        self._indexed = indexed
        self._batch = indexed.batch
        self._stream = stream
        self._model = model = runner.model
        self._namer, self._first_row = namer, first_row
        self._learns = bool(runner.job["learns"][0])
        self._has_squares = self._learns and model.rule.takes_switches and model.settings.adaptive
        self._fields = 1 + (SQUARES if self._has_squares else WEIGHT)
        settings, state = model.settings, model.state[0]
        self._shrinks = (
            settings.l1 or settings.l2 or state["gravity"][0] or state["contraction"][0] != 1
        )
        self._lowest, self._highest = model.state["lowest"].data, model.state["highest"].data
        model.make_room()
        self._table_rows = indexed.lookup.rows
        self._slots = self._batch.hashes.astype(np.int64) & (model.index.slot_count - 1)
        self._features = [
            *itertools.starmap(slice, itertools.pairwise(self._batch.row_offsets.tolist()))
        ]
        self._first_rows = self._batch.group_offsets.tolist()
        self._is_shared = self._batch.labels["is_shared"].tolist()
        self._before: dict[int, Array] = {}
        self._scorings: list[_Scoring] = []
        self._waiting_features = 0
        ends = self._batch.group_offsets
        largest = np.diff(self._batch.row_offsets[ends] + ends).max(initial=0)
        trace = new_trace(1 + largest * model.task.most_scorings())
        runner.results = runner.results._replace(trace=trace)

    def run_all(self) -> None:
        """Run the whole batch, and print its audit."""
        for group in range(self._batch.group_count):
            self.look_before(group)
            for scored in self._runner.run_checked(self._indexed, start=group, end=group + 1):
                self.add(scored)
        self.flush()

    def look_before(self, group: int) -> None:
        """Copy the weights that a group is about to change."""
        self._before.clear()
        for row in range(*self._first_rows[group : group + 2]):
            if not self._is_shared[row]:
                # `LinearModel.get_rows` would take longer than all the rest of the audit.
                by_block = self._model.table.take(self._table_rows[self._features[row]], 1)
                self._before[row] = self._effective(by_block[:, :, : self._fields].swapaxes(2, 3))

    def _effective(self, fields: Array) -> Array:
        """Apply pending L1 and L2 to the weights in ``fields``, whose last axis is the field."""
        if self._shrinks:
            fields[..., WEIGHT] = self._model.effective(fields[..., WEIGHT])
        return fields

    def add(self, scored: ScoredGroups) -> None:
        """Record the scores and weights to print for the group that has just run.

        `look_before` must have been called for that group.
        """
        traced = [*take_scores(self._runner.results.trace, self._batch)]
        if scored.end == scored.start:
            return
        batch, model, outcome = self._batch, self._model, scored.outcomes[0]
        first, count = self._first_rows[scored.start], model.settings.classes
        has_learned = self._learns and not (outcome["is_held_out"] or math.isnan(outcome["target"]))
        lowest, highest, scores = self._lowest[0], self._highest[0], scored.scores.tolist()
        # VW gives the first candidate the tag of the shared line.
        tag_rows = dict(zip(self._before, [first, *list(self._before)[1:]]))
        for row, fields in self._before.items():
            for position in model.task.output.scored_classes(batch, row, outcome["first_class"]):
                score = min(max(scores[(row - first) * count + position], lowest), highest)
                block, lane = divmod(position, fields.shape[2])
                scoring = _Scoring(row, tag_rows[row], position, score, fields[block, :, lane])
                for _ in range(2 if has_learned and model.rule.predicts_first else 1):
                    self._note(scoring)
        for row, block, score, weights in model.task.output.in_vw_order(
            traced, has_learned, self._learns
        ):
            weights = self._effective(weights[:, : self._fields].copy())
            self._note(_Scoring(row, tag_rows[row], block, score, weights))

    def _note(self, scoring: _Scoring) -> None:
        self._scorings.append(scoring)
        self._waiting_features += len(scoring.weights)
        if self._waiting_features > _PRINTED_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        """Print all that `add` has recorded since the last flush."""
        if self._scorings:
            lines = self._lines(*zip(*self._scorings))
            tags = (lines.labels["tag_end"] - lines.labels["tag_start"]).sum()
            numbers = 2 * len(lines.slots) + len(lines.scores)
            out = np.empty(len(lines.names) + tags + numbers * LONGEST_ITEM, np.uint8)
            self._stream.write(out[: _write_scorings(lines, self._indexed.text, out)].data)
        self._scorings, self._waiting_features = [], 0

    def _lines(self, *columns: tuple) -> _Scorings:
        rows, tag_rows, positions, scores, weights_by_scoring = columns
        batch, weights = self._batch, np.concatenate(weights_by_scoring)
        features, offsets = take_spans(batch.row_offsets, np.array(rows))
        values, slots = batch.values[features], self._slots[features]
        copies = self._namer.rows_per_line
        by_row = {row: self._namer.names(self._first_row + row // copies) for row in set(rows)}
        listed = "\n".join(itertools.chain(*(by_row[row] for row in rows), [""]))
        names = np.frombuffer(encode(listed), np.uint8)
        owners = owners_of(offsets)
        return _Scorings(
            offsets,
            np.array(scores, np.float32),
            batch.labels[[*tag_rows]],
            np.lexsort((-np.abs(weights[:, 0] * values), owners)),
            (slots << self._model.settings.class_bits) + np.array(positions)[owners],
            values,
            np.ascontiguousarray(weights),
            names,
            np.flatnonzero(np.append(True, names == _NEWLINE)),
            self._has_squares,
        )
