"""Weights as text: ``--readable_model``, ``--invert_hash`` and ``--audit``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

import numpy as np

from features.files import FilePath, atomic_output
from features.kernels import Array
from features.vw.names import decode, text_namer
from features.vw.reader import Piece
from learners.linear.model import LinearModel
from learners.linear.runner import Runner, Span
from learners.linear.state import SQUARES, WEIGHT
from learners.vw.binary import VERSION, add_to_checksum, resume_state, vw_rows
from learners.vw.options import stored_options

# What VW calls each field of `ResumeState`.
_STATE_NAMES = (
    *("initial_t", "norm normalizer", "t", "sum_loss", "sum_loss_since_last_dump", "dump_interval"),
    *("min_label", "max_label", "weighted_labeled_examples", "weighted_labels"),
    *("weighted_unlabeled_examples", "example_number", "total_features", "total_weight"),
    *("sd::oec.weighted_labeled_examples", "current_pass", "l1_state", "l2_state"),
)
_ROWS_AT_ONCE = 1 << 16


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def write_readable(
    model: LinearModel, path: FilePath, weights_only: bool, names: dict[int, str] | None = None
) -> None:
    """VW's text form of a model. ``names`` has the name of each row of the table."""
    entries, class_bits = vw_rows(model, not weights_only), model.settings.class_bits
    template = "%s%d:" + " ".join(["%g"] * entries["values"].shape[1]) + "\n"

    def prefix(slot: int) -> str:
        name, position = (names or {}).get(slot >> class_bits), slot & ((1 << class_bits) - 1)
        return "" if name is None else f"{name}[{position}]:" if position else f"{name}:"

    with atomic_output(path) as file:
        file.write(_encode(_header(model, weights_only)))
        for start in range(0, len(entries), _ROWS_AT_ONCE):
            block = entries[start : start + _ROWS_AT_ONCE]
            slots = block["slot"].tolist()
            prefixes = map(prefix, slots) if names else [""] * len(slots)
            rows = zip(prefixes, slots, *block["values"].T.tolist())
            file.write(_encode("".join([template % row for row in rows])))


def _header(model: LinearModel, weights_only: bool) -> str:
    settings, state = model.settings, model.state[0]
    fields = [f"Version {VERSION}\n", "Id \n", f"Min label:{state['lowest']:g}\n"]
    fields += [f"Max label:{state['highest']:g}\n", f"bits:{settings.bits}\n", "lda:0\n"]
    for name, arguments in (("ngram", settings.recipe.ngrams), ("skip", settings.recipe.skips)):
        fields += [f"{len(arguments)} {name}:", *(f"{argument} " for argument in arguments), "\n"]
    fields.append(f"options:{stored_options(settings, not weights_only)}\n")
    checksum = 0
    for field in fields[1:]:
        checksum = add_to_checksum(checksum, _encode(field))
    fields.append(f"Checksum: {checksum}\n:{int(not weights_only)}\n")
    if not weights_only:
        for name, value in zip(_STATE_NAMES, resume_state(model)):
            fields.append(f"{name} {value}\n" if isinstance(value, int) else f"{name} {value:g}\n")
    return "".join(fields)


class Auditor:
    """Prints each scoring of a piece, with its features and the weights that they had."""

    def __init__(self, runner: Runner, piece: Piece, stream: IO[bytes]) -> None:
        self._runner, self._piece, self._stream = runner, piece, stream
        self._model = model = runner.model
        self._namer = text_namer(model.settings.recipe, piece)
        self._learns = bool(runner.job["learns"][0])
        self._has_squares = self._learns and model.update_name != "ftrl" and model.settings.adaptive
        self._before: dict[int, Array] = {}
        size = max(len(piece.batch.hashes), piece.batch.row_count)
        runner.results = runner.results._replace(trace=np.zeros((size, 3), np.float32))

    def look_before(self, group: int) -> None:
        """Copy the weights that a group is about to change."""
        batch, model = self._piece.batch, self._model
        self._before.clear()
        for row in range(batch.group_offsets[group], batch.group_offsets[group + 1]):
            if not batch.labels["is_shared"][row]:
                self._before[row] = fields = model.table[self._table_rows(row)]
                fields[:, WEIGHT] = model.effective(fields[:, WEIGHT])

    def write(self, span: Span) -> None:
        """Print the group that `look_before` was given, now that it has run."""
        if span.end > span.start:
            self._stream.write(_encode("".join(self._scorings(span))))

    def _scorings(self, span: Span) -> Iterator[str]:
        batch, model, (outcome,) = self._piece.batch, self._model, span.outcomes
        first, squares = batch.group_offsets[span.start], SQUARES if self._has_squares else WEIGHT
        has_learned = self._learns and not (outcome["is_held_out"] or np.isnan(outcome["target"]))
        scores = span.scores.clip(model.state["lowest"], model.state["highest"])
        scores = scores.reshape(-1, model.settings.classes)
        # VW gives the first candidate the tag of the shared line.
        tags = {row: first if row == min(self._before) else row for row in self._before}
        for row, fields in self._before.items():
            label = batch.labels[row]
            listed = batch.costs["label"][label["cost_start"] : label["cost_end"]]
            positions = (listed - outcome["first_class"]).tolist() or range(model.settings.classes)
            for position in positions:
                weights = fields[:, [WEIGHT, squares], position]
                text = self._scoring(
                    row, tags[row], position, scores[row - first, position], weights
                )
                yield text * (2 if has_learned and model.update_name == "ftrl" else 1)
        for row in self._before if has_learned and model.settings.task == "ldf" else ():
            trace = self._runner.results.trace
            weights = trace[batch.row_offsets[row] : batch.row_offsets[row + 1]].copy()
            weights[:, 0] = model.effective(weights[:, 0])
            yield self._scoring(row, tags[row], 0, trace[row, 2], weights)

    def _table_rows(self, row: int) -> Array:
        batch = self._piece.batch
        hashes = batch.hashes[batch.row_offsets[row] : batch.row_offsets[row + 1]]
        return hashes.astype(np.int64) & (len(self._model.table) - 1)

    def _scoring(self, row: int, tag_row: int, position: int, score: float, weights: Array) -> str:
        piece, label = self._piece, self._piece.batch.labels[tag_row]
        tag = decode(piece.parser.text[label["tag_start"] : label["tag_end"]].tobytes())
        values = piece.batch.values[piece.batch.row_offsets[row] : piece.batch.row_offsets[row + 1]]
        slots = (self._table_rows(row) << self._model.settings.class_bits) + position
        names = map(self._namer.describe, self._namer.origins(piece.first_row + row))
        template = "\t%s:%d:%g:%g@%g" if self._has_squares else "\t%s:%d:%g:%g"
        columns = weights[:, : 1 + self._has_squares].T.tolist()
        entries = [template % it for it in zip(names, slots.tolist(), values.tolist(), *columns)]
        order = np.argsort(-np.abs(weights[:, 0] * values), kind="stable").tolist()
        shown = f"{score:.0f}" if score == int(score) else f"{score:.6f}"
        return f"{shown}{tag and ' '}{tag}\n{''.join([entries[place] for place in order])}\n"
