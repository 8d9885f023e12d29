"""A table as a batch, by a schema; and the names of its features, in the user's words."""

from __future__ import annotations

import calendar
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from features.batch import RUN, SPARE_FEATURES, Batch
from features.errors import InputError
from features.hashing import SPANS_AT_ONCE, TEXT_PADDING, hash_names
from features.kernels import Array
from features.memory import reserve
from features.names import Name
from features.objects import Examples
from features.objects.records import from_records, namespace_seeds
from features.recipe import DEFAULT_NAMESPACE, Recipe
from features.spans import offsets_of
from features.tables import assembly
from features.tables.assembly import FIELD, ORIGIN, PART_NAMES, Cells, FieldLayout, Spans, assemble
from features.tables.columns import BLANKS, FALSE, NESTED, NUMERIC, STRINGS, TRUE, Column, Kind
from features.tables.schema import Schema
from features.tables.table import Table

MAX_TEXT_BYTES = (1 << 31) - 1
NO_ORIGINS, _NO_ROWS = np.zeros(0, ORIGIN), Batch.of([], [], [0])
_READINGS = {
    Kind.NUMBER: assembly.AS_NUMBER,
    Kind.BOOLEAN: assembly.AS_NUMBER,
    Kind.DATE: assembly.AS_DATE,
    Kind.CATEGORY: assembly.AS_CATEGORY,
    Kind.TEXT: assembly.AS_TEXT,
    Kind.FEATURES: assembly.AS_NESTED,
    Kind.VECTOR: assembly.AS_NESTED,
}
_SYNONYMS = (
    dict.fromkeys(BLANKS, PART_NAMES[0]) | dict.fromkeys(TRUE, "1") | dict.fromkeys(FALSE, "0")
)
_DATE_PARTS = 4


class Encoder:
    """A column is a namespace: as VW text, ``|age :0.3`` (once scaled) or ``|city Rome``.

    With ``keeps_apart``, the batch tells the namespaces even where the recipe has no use for them.
    """

    def __init__(self, schema: Schema, recipe: Recipe, keeps_apart: bool = False) -> None:
        self.schema, self.recipe = schema, recipe
        #: For each field, its column's place in the schema.
        self.places = schema.places(*_READINGS)
        self.columns = [schema.columns[it] for it in self.places]
        fields = np.zeros(len(self.columns), FIELD)
        fields["reading"] = [_READINGS[it.kind] for it in self.columns]
        for kinds in (NUMERIC, STRINGS, NESTED):
            chosen = np.array([it.kind in kinds for it in self.columns], bool)
            fields["place"][chosen] = np.arange(chosen.sum())
        fields["seed"] = namespace_seeds([it.name for it in self.columns], recipe)
        fields["parts"] = self._hashed(PART_NAMES, fields["seed"])
        offsets = offsets_of([len(it.edges) for it in self.columns])
        fields["first_edge"], fields["end_edge"] = offsets[:-1], offsets[1:]
        fields["centre"] = schema.scaling.centre[self.places]
        fields["factor"] = 1 / schema.scaling.scale[self.places]
        if recipe.interactions or recipe.ngrams or keeps_apart:
            fields["namespace"] = [self._namespace_of(it, keeps_apart) for it in self.columns]
            fields["ends_run"] = np.diff(fields["namespace"].astype(int), append=-1) != 0
        strings = fields[[it.kind in STRINGS for it in self.columns]] if len(fields) else fields
        self.layout = FieldLayout(
            fields,
            np.array([edge for it in self.columns for edge in it.edges], np.float64),
            strings["seed"].copy(),
            strings["reading"] == assembly.AS_CATEGORY,
            self._hashed([*_SYNONYMS], strings["seed"]).reshape(-1),
            self._hashed([*_SYNONYMS.values()], strings["seed"]).reshape(-1),
            recipe.hash_all,
        )
        #: The most features in a row, but for words and nested ones; and its runs.
        self._width = sum(
            1 + bool(it.edges) + _DATE_PARTS * (it.kind == Kind.DATE) for it in self.columns
        )
        self._runs = int(fields["ends_run"].sum())
        self._has_text = any(it.kind == Kind.TEXT for it in self.columns)

    def _hashed(self, words: Any, seeds: Array) -> Array:
        hashes = hash_names([*words] * len(seeds), seeds.repeat(len(words)), self.recipe.hash_all)
        return hashes.reshape(len(seeds), len(words))

    def _namespace_of(self, column: Column, keeps_apart: bool) -> int:
        """Columns share one unless something tells them apart, since fewer expand faster."""
        by_letter = self.schema.container != "matrix" and (self.recipe.interactions or keeps_apart)
        if (
            by_letter
            or column.name in self.recipe.whole_names
            or column.kind in (Kind.TEXT, *NESTED)
        ):
            return self.recipe.namespace_id(column.name)
        return ord(DEFAULT_NAMESPACE)

    def examples(self, table: Table) -> Examples:
        nested = self._nested(table)
        cells = Cells(self.schema.numbers(table), *self._text(table), *_ragged(nested))
        run, batch = self.bind(cells)
        if (field := run()) >= 0:
            raise self.schema.too_large(table, self.places[field])
        size = batch.row_offsets[-1]
        name_of = functools.cache(lambda: self._namer(cells, size, nested))
        batch = batch._replace(hashes=batch.hashes[:size], values=batch.values[:size])
        return Examples(batch, lambda feature: name_of()(feature))

    def bind(self, cells: Cells, origins: Array = NO_ORIGINS) -> tuple[Callable[[], int], Batch]:
        """The kernel on these cells, and the batch that it fills, which has room to spare."""
        rows, words = len(cells.numbers), len(cells.text) * self._has_text
        room = rows * self._width + words + len(cells.nested_hashes) + SPARE_FEATURES
        # Any byte of text may be a word, but few are. Without text, recycled memory is faster.
        allocate: Any = reserve if words else np.empty
        batch = Batch.of(allocate(room, "u4"), allocate(room, "f4"), np.zeros(rows + 1, np.int64))
        if self._runs:
            runs, run_offsets = np.zeros(rows * self._runs, RUN), np.arange(rows + 1) * self._runs
            batch = batch._replace(runs=runs, run_offsets=run_offsets)
        categories = _spans(len(cells.text_offsets), np.empty)
        spans = _spans(words, allocate)
        return assemble.bind(self.layout, cells, categories, spans, batch, origins), batch

    def _text(self, table: Table) -> tuple[Array, Array]:
        texts, offsets, size = [], [np.zeros(1, np.int64)], 0
        for column in (it for it in self.columns if it.kind in STRINGS):
            from features.tables.cells import text_of

            text, ends = text_of(table, column)
            texts.append(text)
            offsets.append(ends[1:] + np.int64(size))
            size += len(text)
        if size > MAX_TEXT_BYTES - TEXT_PADDING:
            raise InputError("the table has more than 2 GB of text: give the path of a file")
        return np.concatenate([*texts, np.zeros(TEXT_PADDING, np.uint8)]), np.concatenate(offsets)

    def _nested(self, table: Table) -> Examples | None:
        """Each nested cell as a row."""
        records = []
        for column in (it for it in self.columns if it.kind in NESTED):
            from features.tables.cells import nested_of

            records += [{column.name: it} for it in nested_of(table, column)]
        return from_records(records, self.recipe) if records else None

    def _namer(self, cells: Cells, size: int, nested: Examples | None) -> Callable[[int], Name]:
        origins = np.zeros(size, ORIGIN)
        self.bind(cells, origins)[0]()

        def name_of(feature: int) -> Name:
            field, part, start, end = origins[feature].item()
            column = self.columns[field]
            if part == assembly.NESTED and nested:
                return nested.name_of(start)
            if part == assembly.WORD:
                return Name(column.name, cells.text[start:end].tobytes().decode(errors="replace"))
            if part == assembly.VALUE:
                return Name("", column.name)
            return Name(column.name, _part_name(column, part, start))

        return name_of


class _LastEncoder:
    """Each part of a file or a stream needs the same one, and making it takes a millisecond."""

    def __init__(self) -> None:
        self._last: tuple[Any, Encoder] | None = None

    def __call__(self, schema: Schema, recipe: Recipe, keeps_apart: bool) -> Encoder:
        centre, scale = schema.scaling.centre.tobytes(), schema.scaling.scale.tobytes()
        key = (schema.columns, schema.container, centre, scale, recipe, keeps_apart)
        last = self._last
        if not last or last[0] != key:
            last = self._last = key, Encoder(schema, recipe, keeps_apart)
        return last[1]


encoder_for = _LastEncoder()


def _spans(count: int, allocate: Any) -> Spans:
    return Spans(*(allocate(count + 2 * SPANS_AT_ONCE, np.uint32) for _ in Spans._fields))


def _ragged(nested: Examples | None) -> tuple[Array, Array, Array]:
    batch = nested.batch if nested else _NO_ROWS
    return batch.hashes, batch.values, batch.row_offsets


def _part_name(column: Column, part: int, number: int) -> str:
    if part == assembly.BIN:
        is_date = column.kind == Kind.DATE
        edges = [np.datetime64(int(it), "s") if is_date else f"{it:g}" for it in column.edges]
        low, high = ["-inf", *edges, "inf"][number : number + 2]
        return f"({low}, {high}]"
    if part == assembly.MONTH:
        return calendar.month_name[number]
    if part == assembly.WEEKDAY:
        return calendar.day_name[number]
    return PART_NAMES[part] if part == assembly.MISSING else f"{PART_NAMES[part][1:-1]} {number}"
