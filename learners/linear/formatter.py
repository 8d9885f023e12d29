"""This module turns a model's answers into text, for files, for the daemon and for tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from features.batch import Batch
from features.kernels import Array
from features.memory import reserve
from features.spans import offsets_of
from learners.linear.lines import GENERAL, LONGEST_ITEM, OMITTED, TRIMMED, Lines, write_lines
from learners.linear.predictor import Predictor
from learners.linear.results import ScoredGroups
from learners.linear.tasks.task import Task

_NO_TEXT = np.zeros(0, np.uint8)
#: A 32-bit score has this many digits.
_DIGITS = 7
_MOST_DECIMALS = 20


class Formatter:
    """A `Formatter` writes one ``output`` of a task: "predictions", "raw", "probabilities", etc.

    Classes are written as ``names`` if those are given. Otherwise they are written as the model's
    ``--named_labels``, or as numbers.
    """

    def __init__(self, task: Task, output: str, names: Sequence[str] | None = None) -> None:
        self._task, self._output, settings = task.output, output, task.settings
        if names is None:
            names = () if output == "raw" else settings.class_names
        encoded = [name.encode(errors="surrogateescape") for name in names]
        self._names = np.frombuffer(b"".join(encoded), np.uint8)
        self._name_offsets = offsets_of([*map(len, encoded)])
        self._item_size = LONGEST_ITEM + max(map(len, encoded), default=0)
        self._short_cut = None if names or settings.bootstrap else self._task.short_cut(output)
        self._buffer = _NO_TEXT

    def of_groups(self, batch: Batch, scored: ScoredGroups, text: Array) -> memoryview:
        """Return VW's output lines for the scored groups, in a buffer that the next call reuses.

        ``text`` is the input text, from which the examples' tags are copied.
        """
        labels = batch.labels_of(scored.start, scored.end)
        return self._written(self._task.lines(self._output, batch, scored, labels), text)

    def of_skipped_group(self, batch: Batch, group: int) -> bytes:
        return self._task.gap(self._output, batch.labels_of(group, group + 1))

    def of_last_example(self, predictor: Predictor, text: Array) -> bytes:
        """Return VW's lines for the single example that the predictor has just run."""
        if self._short_cut and (line := self._short_cut(predictor.last, text)):
            return line
        return bytes(self.of_groups(predictor.expanded, predictor.last_scored(), text))

    def value_of_last_example(self, predictor: Predictor, source: Batch) -> Any:
        """Return the last example's answer as a `Workspace` gives it: a number, class or list."""
        scores = predictor.runner.results.scores
        return self._task.answer(self._output, source, predictor.last.prediction[0], scores)

    def of_rows(
        self,
        classes: Array | None = None,
        values: Array | None = None,
        offsets: Array | None = None,
        unit: float = 1.0,
    ) -> bytes:
        """Format predictions for tabular data as lines of ``class``, ``value`` or ``class:value``.

        ``classes`` count from 0. Each line has one item, unless ``offsets`` say where each line's
        items start. ``unit`` is the values' typical size, and sets the rounding: a unit of 1 keeps
        six decimals, and a unit of 100 keeps four.
        """
        decimals = _DIGITS - 1 - math.floor(math.log10(unit))
        keys = np.zeros(0, np.int64) if classes is None else classes.reshape(-1) + np.int64(1)
        numbers = np.zeros(0) if values is None else np.round(values, decimals).reshape(-1) + 0.0
        offsets = np.arange(max(len(keys), len(numbers)) + 1) if offsets is None else offsets
        style = OMITTED if values is None else TRIMMED if decimals <= _MOST_DECIMALS else GENERAL
        no_tags = np.zeros(len(offsets) - 1, np.int32)
        lines = Lines(offsets, keys, numbers, style, no_tags, no_tags, np.zeros(0, bool))
        separator = ord("," if values is None else " ")
        return bytes(
            self._written(lines._replace(separator=separator, decimals=max(decimals, 0)), _NO_TEXT)
        )

    def _written(self, lines: Lines, text: Array) -> memoryview:
        tags = int((lines.tag_ends - lines.tag_starts).sum())
        room = int(lines.offsets[-1]) * self._item_size + 4 * len(lines.offsets) + tags
        if len(self._buffer) < room:
            self._buffer = reserve(2 * room, np.uint8)
        size = write_lines(lines, text, self._names, self._name_offsets, self._buffer)
        return self._buffer[:size].data
