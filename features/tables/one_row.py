"""This module encodes one dict at a time into fixed arrays, without Arrow.

The features are the same as from `TableEncoder.examples`. Any unusual row is declined.
"""

from __future__ import annotations

import datetime
import math
import re
import unicodedata
from typing import Any

import numpy as np

from features.batch import Batch
from features.hashing import TEXT_PADDING
from features.recipe import Recipe
from features.tables.assembly import Assembler, Cells
from features.tables.columns import DAY_SECONDS, NUMERIC, STRINGS, Kind, numbers_among
from features.tables.encoder import TableEncoder

#: Other types may convert to a float too, but only the usual path knows which of them are allowed.
PLAIN_NUMBERS = float, int, np.floating, np.integer, np.bool_
_TEXT_ROOM = 1 << 15
_EPOCH = datetime.datetime(1970, 1, 1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?")


class RowEncoder:
    """A `RowEncoder` encodes one row at a time into its `batch`, and serves only one thread."""

    def __init__(self, encoder: TableEncoder, recipe: Recipe, keeps_apart: bool) -> None:
        schema = encoder.schema
        assembler = Assembler(schema, recipe, keeps_apart)
        columns = assembler.columns
        numeric = [column for column in columns if column.kind in NUMERIC]
        self._numbers = [
            (position, column.name, column.kind == Kind.DATE)
            for position, column in enumerate(numeric)
        ]
        self._strings = [
            (column.name, column.kind == Kind.TEXT) for column in columns if column.kind in STRINGS
        ]
        required = (column.name for column in schema.columns if column.is_required)
        self._required = set() if schema.is_growing else {*required}
        # Cells that need converting are left to the usual path, which alone knows how.
        is_plain = len(numeric) + len(self._strings) == len(columns) and not any(
            column.value_type or (column.kind in NUMERIC and numbers_among(column.missing))
            for column in columns
        )
        is_suited = is_plain and schema.container != "matrix"
        self._allowed = {*schema.names, *encoder.target_names} if is_suited else None
        nested = Batch.of([], [], np.zeros(len(columns) + 1))
        text = np.zeros(_TEXT_ROOM + TEXT_PADDING, np.uint8)
        offsets, numbers = np.zeros(len(self._strings) + 1, np.int64), np.full(len(numeric), np.nan)
        cells = Cells(
            numbers[None], text, offsets, nested.hashes, nested.values, nested.row_offsets
        )
        # These are memoryviews, because indexing a NumPy array takes as long as a kernel call.
        self._cells: Any = numbers.data, text.data, offsets.data
        #: The latest row's numbers and dates, before scaling.
        self.numbers = numbers.data
        self._assemble, self.batch = assembler.bind(cells)

    def encode(self, row: dict[Any, Any]) -> bool:
        """Encode a dict into `batch`, and return True.

        Return False if the row is unusual, and must go through `TableEncoder.examples` instead.
        """
        try:
            if self._allowed is None or not self._required <= row.keys() <= self._allowed:
                return False
            self._fill(row)
        except (TypeError, ValueError, OverflowError):
            return False
        return self._assemble() < 0

    def _fill(self, row: dict[Any, Any]) -> None:
        (numbers, text, offsets), size, place = self._cells, 0, 0
        for at, name, is_date in self._numbers:
            value = row.get(name)
            if value is None or is_date:
                value = math.nan if value is None else _seconds(value)
            elif not isinstance(value, PLAIN_NUMBERS):
                raise TypeError
            numbers[at] = value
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
    if isinstance(value, str) and _ISO_DATE.fullmatch(value):
        value = datetime.datetime.fromisoformat(value)
    seconds = (datetime.date.toordinal(value) - _EPOCH.toordinal()) * DAY_SECONDS
    if not isinstance(value, datetime.datetime):
        return seconds
    return seconds + value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6


def _string(value: object, is_text: bool) -> str:
    if isinstance(value, str):
        if is_text and not {"Σ", "İ"}.isdisjoint(value):  # Arrow's lower case differs here.
            raise ValueError
        return unicodedata.normalize("NFC", value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, (int, np.integer)) or (
        isinstance(value, float) and abs(value) < 1e15 and value.is_integer()
    ):
        return str(value)
    raise TypeError
