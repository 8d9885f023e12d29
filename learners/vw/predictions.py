"""What ``-p`` and ``-r`` write in each mode."""

from __future__ import annotations

from typing import IO, Any

import numpy as np

from features.batch import Batch
from features.kernels import Array
from features.memory import reserve
from features.spans import offsets_of
from learners.linear.probabilities import candidate_probabilities, class_probabilities, linked
from learners.linear.runner import Span
from learners.linear.settings import Settings
from learners.vw.printing import FIXED, GENERAL, LONGEST_ITEM, OMITTED, TRIMMED, Lines, write_lines


def _lines(
    tags: Array, style: int, keys: Any = (), values: Any = (), offsets: Any = None, ends: Any = ()
) -> Lines:
    """One line for each label in ``tags``; without ``offsets``, one item to a line."""
    return Lines(
        np.arange(len(tags) + 1) if offsets is None else np.ascontiguousarray(offsets, np.int64),
        np.ascontiguousarray(keys, np.int64).reshape(-1),
        np.ascontiguousarray(values, np.float32).reshape(-1),
        style,
        np.ascontiguousarray(tags["tag_start"]),
        np.ascontiguousarray(tags["tag_end"]),
        np.ascontiguousarray(ends, bool),
    )


class Candidates:
    """The rows of some LDF groups that are candidates, which leaves out the shared ones."""

    def __init__(self, batch: Batch, span: Span) -> None:
        row_offsets = batch.group_offsets[span.start : span.end + 1]
        labels = batch.labels[row_offsets[0] : row_offsets[-1]]
        starts, is_candidate = row_offsets[:-1] - row_offsets[0], ~labels["is_shared"]
        self.labels, self.scores = labels[is_candidate], span.scores[is_candidate]
        self.first_labels = labels[starts]
        sizes = np.diff(row_offsets) - self.first_labels["is_shared"]
        self.offsets = offsets_of(sizes)
        self.groups = np.repeat(np.arange(len(sizes)), sizes)
        self.chosen = labels["action"][starts + span.outcomes["prediction"].astype(np.int64)]

    def probabilities(self) -> Array:
        return candidate_probabilities(self.scores, self.offsets)

    def ranking(self) -> Array:
        return np.lexsort((self.labels["action"], self.scores, self.groups))


class PredictionWriter:
    """Writes one kind of line: ``raw``, ``probabilities``, ``scores`` or ``predictions``."""

    def __init__(self, file: IO[bytes], settings: Settings, kind: str) -> None:
        self.file, self._settings, self._kind = file, settings, kind
        shown = () if kind == "raw" else settings.class_names
        names = [name.encode(errors="surrogateescape") for name in shown]
        self._names = np.frombuffer(b"".join(names), np.uint8)
        self._name_offsets = offsets_of([*map(len, names)])
        self._item_size = LONGEST_ITEM + max(map(len, names), default=0)
        self._buffer = np.zeros(0, np.uint8)

    def write(self, batch: Batch, span: Span, text: Array) -> None:
        labels = batch.labels[batch.group_offsets[span.start] : batch.group_offsets[span.end]]
        if self._settings.task == "ldf":
            lines = self._candidate_lines(batch, span, labels)
        elif self._settings.task == "scalar":
            values = span.scores if self._kind == "raw" else span.outcomes["prediction"]
            lines = _lines(labels, FIXED, values=values)
        else:
            lines = self._class_lines(batch, span, labels)
        tags = int((lines.tag_ends - lines.tag_starts).sum())
        room = int(lines.offsets[-1]) * self._item_size + 3 * len(lines.offsets) + tags
        if len(self._buffer) < room:
            self._buffer = reserve(2 * room, np.uint8)
        size = write_lines(lines, text, self._names, self._name_offsets, self._buffer)
        self.file.write(self._buffer[:size].data)

    def write_gap(self, batch: Batch, group: int) -> None:
        """For a group that is skipped: ``nan`` on each line where it would have had an answer."""
        labels, count = batch.labels[slice(*batch.group_offsets[group : group + 2])], 1
        is_list = self._settings.task == "ldf" and self._kind != "raw"
        if self._settings.task == "ldf" and not (is_list and self._settings.ldf_ranks):
            count = max(1, len(labels) - (is_list and labels["is_shared"][0]))
        self.file.write(b"nan\n" * count + b"\n" * is_list)

    def _class_lines(self, batch: Batch, span: Span, labels: Array) -> Lines:
        if self._kind == "predictions":
            return _lines(labels, OMITTED, keys=span.outcomes["prediction"])
        count, first_class = self._settings.classes, span.outcomes["first_class"].astype(np.int64)
        scores = span.scores.reshape(-1, count)
        if self._settings.task == "csoaa":
            sizes = labels["cost_end"] - labels["cost_start"]
            rows = np.repeat(np.arange(len(labels)), sizes)
            listed = batch.costs["label"][labels["cost_start"][0] :][: len(rows)]
            values = scores[rows, listed - first_class[rows]]
            return _lines(labels, GENERAL, listed, values, offsets_of(sizes))
        if self._kind == "probabilities":
            values = class_probabilities(scores)
        else:
            values = linked(self._settings.link, scores)
        keys, offsets = first_class[:, None] + np.arange(count), np.arange(len(labels) + 1) * count
        lines = _lines(labels, GENERAL, keys, values, offsets)
        return lines._replace(starts_with_separator=self._kind == "raw")

    def _candidate_lines(self, batch: Batch, span: Span, labels: Array) -> Lines:
        if self._kind == "raw":
            return _lines(labels, GENERAL, labels["action"], span.scores)
        candidates = Candidates(batch, span)
        actions, groups = candidates.labels["action"], candidates.groups
        if self._settings.ldf_ranks:
            order, ends = candidates.ranking(), np.ones(len(candidates.chosen), bool)
            ranked = actions[order], candidates.scores[order], candidates.offsets
            return _lines(candidates.first_labels, TRIMMED, *ranked, ends)._replace(
                separator=ord(",")
            )
        ends = np.diff(groups, append=-1) != 0
        if self._kind == "probabilities":
            tags = candidates.first_labels[groups]
            return _lines(tags, FIXED, values=candidates.probabilities(), ends=ends)
        keys = np.where(actions == candidates.chosen[groups], actions, 0)
        return _lines(candidates.labels, OMITTED, keys, ends=ends)
