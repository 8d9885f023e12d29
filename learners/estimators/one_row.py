"""Predicts one dict at a time, with the usual kernels bound to fixed arrays."""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from typing import Any

import numpy as np

from features.batch import Batch
from features.hashing import TEXT_PADDING
from features.kernels import Array
from features.tables.assembly import Cells
from features.tables.columns import DAY_SECONDS, NUMERIC, STRINGS, Kind
from features.tables.encoder import Encoder
from features.tables.schema import Schema
from learners.linear.model import LinearModel
from learners.linear.one_example import OneExample
from learners.linear.runner import Runner

_TEXT_ROOM, _FEATURE_ROOM = 1 << 15, 1 << 15
_EPOCH = datetime.datetime(1970, 1, 1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ONE_GROUP = np.array([0, 1])


class RowScorer:
    """For one thread, and a model that no longer changes. It leaves unusual rows to its caller."""

    def __init__(self, model: LinearModel, schema: Schema, ignored: tuple[str, ...]) -> None:
        encoder = Encoder(schema, model.settings.recipe, model.settings.is_flat)
        numeric = [it for it in encoder.columns if it.kind in NUMERIC]
        self._numbers = [(at, it.name, it.kind == Kind.DATE) for at, it in enumerate(numeric)]
        self._strings = [
            (it.name, it.kind == Kind.TEXT) for it in encoder.columns if it.kind in STRINGS
        ]
        self._required = {
            it.name for it in schema.columns if it.is_required and not schema.is_growing
        }
        is_flat = len(numeric) + len(self._strings) == len(encoder.columns)
        self._allowed = (
            {*schema.names, *ignored} if is_flat and schema.container != "matrix" else None
        )
        nested = Batch.of([], [], np.zeros(len(encoder.columns) + 1))
        text = np.zeros(_TEXT_ROOM + TEXT_PADDING, np.uint8)
        offsets, numbers = np.zeros(len(self._strings) + 1, np.int64), np.full(len(numeric), np.nan)
        cells = Cells(
            numbers[None], text, offsets, nested.hashes, nested.values, nested.row_offsets
        )
        # Views, as NumPy's own indexing takes as long as a kernel.
        self._cells: Any = numbers.data, text.data, offsets.data
        self._assemble, batch = encoder.bind(cells)
        self._assemble()
        runner = Runner(model, learns=False, threads=1)
        preparer = runner.preparation.preparer()
        prepared = preparer.complete(next(preparer.pieces(batch)))
        self._example = OneExample(runner, preparer, batch, prepared, _FEATURE_ROOM)
        runner.job["end"] = 1
        self._outcome = runner.results.outcomes[0, :1]
        self._scores = runner.results.scores[None, : model.settings.classes]

    def score(self, row: dict[Any, Any]) -> tuple[Array, Array, Array] | None:
        """As an estimator's `_run`, but the outcome is valid only until the next call."""
        try:
            if self._allowed is None or not self._required <= row.keys() <= self._allowed:
                return None
            self._fill(row)
        except (TypeError, ValueError, OverflowError):
            return None
        if self._assemble() >= 0 or not self._example.prepare() or self._example.run():
            return None
        return self._outcome, self._scores.astype(np.float64), _ONE_GROUP

    def _fill(self, row: dict[Any, Any]) -> None:
        (numbers, text, offsets), size, place = self._cells, 0, 0
        for at, name, is_date in self._numbers:
            value = row.get(name)
            numbers[at] = math.nan if value is None else _seconds(value) if is_date else value
        for name, is_text in self._strings:
            value = row.get(name)
            if type(value) is not str or not value.isascii():
                value = _string(value, is_text)
            encoded = (value.lower() if is_text else value).encode()
            start, size, place = size, size + len(encoded), place + 1
            if size > _TEXT_ROOM:
                raise OverflowError
            text[start:size], offsets[place] = encoded, size
        text[size] = 0


def _seconds(value: Any) -> float:
    if value != value:
        return math.nan
    if isinstance(value, str) and _ISO_DATE.match(value):
        value = datetime.datetime.fromisoformat(value).replace(microsecond=0)
    seconds = (datetime.date.toordinal(value) - _EPOCH.toordinal()) * DAY_SECONDS
    if not isinstance(value, datetime.datetime):
        return seconds
    return seconds + value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6


def _string(value: Any, is_text: bool) -> str:
    if isinstance(value, str):
        if is_text and not {"Σ", "İ"}.isdisjoint(value):  # Arrow lowers these otherwise.
            raise ValueError
        return unicodedata.normalize("NFC", value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, (int, np.integer)) or (
        isinstance(value, float) and abs(value) < 1e15 and value.is_integer()
    ):
        return str(value)
    raise TypeError
