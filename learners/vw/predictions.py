"""Writes ``-p`` and ``-r``, in the lines that the task gives."""

from __future__ import annotations

from typing import IO

import numpy as np

from features.batch import Batch
from features.kernels import Array
from features.memory import reserve
from features.spans import offsets_of
from learners.linear.lines import LONGEST_ITEM, write_lines
from learners.linear.results import ScoredGroups
from learners.linear.tasks.task import Task


class PredictionWriter:
    def __init__(self, file: IO[bytes], task: Task, output: str) -> None:
        self.file, self._task, self._output = file, task, output
        shown = () if output == "raw" else task.settings.class_names
        names = [name.encode(errors="surrogateescape") for name in shown]
        self._names = np.frombuffer(b"".join(names), np.uint8)
        self._name_offsets = offsets_of([*map(len, names)])
        self._item_size = LONGEST_ITEM + max(map(len, names), default=0)
        self._buffer = np.zeros(0, np.uint8)

    def write(self, batch: Batch, scored: ScoredGroups, text: Array) -> None:
        labels = batch.labels_of(scored.start, scored.end)
        lines = self._task.lines(self._output, batch, scored, labels)
        tags = int((lines.tag_ends - lines.tag_starts).sum())
        room = int(lines.offsets[-1]) * self._item_size + 4 * len(lines.offsets) + tags
        if len(self._buffer) < room:
            self._buffer = reserve(2 * room, np.uint8)
        size = write_lines(lines, text, self._names, self._name_offsets, self._buffer)
        self.file.write(self._buffer[:size].data)

    def write_gap(self, batch: Batch, group: int) -> None:
        self.file.write(self._task.gap(self._output, batch.labels_of(group, group + 1)))
