"""This module turns a table's cells into rows of hashed features, and names those features."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.batch import RUN, SPARE_FEATURES, Batch
from features.errors import InputError
from features.hashing import SPANS_AT_ONCE, TEXT_PADDING, hash_names, hash_spans
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_bits, load, trailing_zeros
from features.memory import reserve
from features.names import Name
from features.numbers import is_digit
from features.objects import Examples, from_records, namespace_seeds
from features.recipe import DEFAULT_NAMESPACE, TERMS_ID, Recipe
from features.spans import offsets_of, owners_at
from features.tables.columns import (
    FALSE,
    NESTED,
    NUMERIC,
    STRINGS,
    TRUE,
    Column,
    Kind,
)
from features.tables.parts import (
    BIN,
    DATE_PARTS,
    INNER,
    MISSING,
    MONTH,
    PART_NAMES,
    TERM,
    VALUE,
    WORD,
    date_part_name,
    date_parts,
)
from features.tables.positions import AxisLayout, find_positions, read_values
from features.tables.schema import Schema
from features.tables.table import Table
from features.tables.terms import Axis, Corners, GridLayout, write_terms

MAX_TEXT_BYTES = (1 << 31) - 1
#: How a column is read.
AS_NUMBER, AS_DATE, AS_CATEGORY, AS_TEXT, AS_NESTED = range(5)
FIELD = np.dtype(
    [
        ("reading", "i4"),
        ("place", "i4"),  # Among the columns of numbers, of strings or of nested cells.
        ("seed", "u4"),
        ("parts", "u4", len(PART_NAMES)),
        ("first_edge", "i4"),
        ("end_edge", "i4"),
        ("namespace", "u1"),
        ("ends_run", "?"),
        ("centre", "f8"),
        ("factor", "f8"),
        ("lowest", "f8"),  # The range that a date's trend is held to.
        ("highest", "f8"),
    ],
    align=True,
)
#: Where a feature came from. The detail is a part's number, a word's span or a nested feature.
ORIGIN = np.dtype([("field", "i4"), ("part", "i4"), ("start", "i8"), ("end", "i8")])

NO_ORIGINS = np.zeros(0, ORIGIN)
_NO_ROWS = Batch.of([], [], [0])
_READINGS = {
    Kind.NUMBER: AS_NUMBER,
    Kind.BOOLEAN: AS_NUMBER,
    Kind.DATE: AS_DATE,
    Kind.CATEGORY: AS_CATEGORY,
    Kind.TEXT: AS_TEXT,
    Kind.FEATURES: AS_NESTED,
    Kind.VECTOR: AS_NESTED,
}
_SYNONYMS_AT_ONCE = 16
_SYNONYM_LANES: Vector = Lanes(np.uint32, _SYNONYMS_AT_ONCE)
#: A longer text is not compared with the marks for missing values.
_LONGEST_MARK = 64
_LARGEST_VALUE = 1e18
_SPACE, _POINT, _MINUS, _ZERO, _APOSTROPHE = b" .-0'"


class FieldLayout(NamedTuple):
    """A `FieldLayout` holds a `Schema` as arrays, which the kernel `assemble` can read.

    A field is a column that gives features.
    """

    fields: Array  # FIELD
    edges: Array
    #: These have an entry, or a row, for each column of strings.
    seeds: Array
    missing: Array  # The hash of a missing cell.
    is_category: Array
    synonyms: Array  # The hashes of cells such as NA and TRUE.
    meanings: Array  # The hashes that those stand for.
    hash_all: bool
    term_width: int  # Each row ends with so many features of terms.
    has_runs: bool


class Cells(NamedTuple):
    """`Cells` holds a table's contents as arrays, which the kernel `assemble` can read.

    Numbers are a matrix. Strings, and the features of lists and dicts, lie end to end, one whole
    column after another.
    """

    numbers: Array  # By row and column.
    text: Array
    text_offsets: Array
    nested_hashes: Array
    nested_values: Array
    nested_offsets: Array


class Spans(NamedTuple):
    """`Spans` is scratch space in which `assemble` locates and hashes categories or words."""

    starts: Array
    lengths: Array
    hashes: Array


@jit
def _category_span(text: Array, start: int, end: int) -> tuple[int, int]:
    """Trim the category ``text[start:end]``, and return its new start and end.

    Surrounding spaces are dropped, and so is a zero fraction, so that 200.0 is the category 200.
    """
    while start < end and text[start] <= _SPACE:
        start += 1
    while start < end and text[end - 1] <= _SPACE:
        end -= 1
    if (
        end - start > 2
        and text[end - 1] == _ZERO
        and is_digit(text[start + (text[start] == _MINUS)])
    ):
        point = start + 1
        while point < end and is_digit(text[point]):
            point += 1
        zeros = point + 1
        while zeros < end and text[zeros] == _ZERO:
            zeros += 1
        if zeros == end and text[point] == _POINT:
            return start, point
    return start, end


@jit
def _meaning(layout: FieldLayout, place: int, hash_: np.uint32) -> np.uint32:
    """Return the hash of a cell's standard spelling, so that "NA" and "null" give one feature.

    ``hash_`` is the cell's own hash, which is returned if the cell has no other spelling. ``place``
    is the column's index among the category and text columns.
    """
    synonyms = layout.synonyms[place]
    for first in range(0, len(synonyms), _SYNONYMS_AT_ONCE):
        matches = lane_bits(load(synonyms, first, _SYNONYM_LANES) == hash_)
        if matches:
            return layout.meanings[place, first + trailing_zeros(matches)]
    return hash_


@jit
def _hash_categories(layout: FieldLayout, cells: Cells, spans: Spans) -> None:
    """Fill ``spans`` with each string cell's place, and the hash of its standard spelling."""
    rows = cells.numbers.shape[0]
    for place in range(len(layout.seeds)):
        for cell in range(place * rows, (place + 1) * rows):
            start, end = _category_span(
                cells.text, cells.text_offsets[cell], cells.text_offsets[cell + 1]
            )
            spans.starts[cell], spans.hashes[cell] = start, layout.seeds[place]
            is_hashed = layout.is_category[place] or end - start <= _LONGEST_MARK
            spans.lengths[cell] = (end - start) if is_hashed else 0
    hash_spans(
        cells.text,
        spans.starts,
        spans.lengths,
        spans.hashes,
        0,
        rows * len(layout.seeds),
        layout.hash_all,
    )
    for place in range(len(layout.seeds)):
        for cell in range(place * rows, (place + 1) * rows):
            is_blank = layout.is_category[place] and spans.lengths[cell] == 0
            meaning = _meaning(layout, place, spans.hashes[cell])
            spans.hashes[cell] = layout.missing[place] if is_blank else meaning


@kernel
def _hash_only_categories(layout: FieldLayout, cells: Cells, spans: Spans) -> None:
    _hash_categories(layout, cells, spans)


@jit
def _character(text: Array, at: int) -> tuple[int, bool, bool | np.bool_]:
    """Classify the UTF-8 character at ``text[at]``, for splitting text into words.

    Return its length in bytes; whether it can be part of a word; and whether it is a word by
    itself, as an emoji or a Chinese character is.
    """
    lead = text[at]
    if lead < 0x80:  # The text is in lower case.
        is_inner = lead == _APOSTROPHE and at > 0 and 97 <= text[at + 1] <= 122
        return 1, 97 <= lead <= 122 or is_digit(lead) or is_inner, False
    length = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    prefix = np.int64(lead) << 8 | np.int64(text[at + 1])
    # Latin-1's signs; general, Chinese and full-width punctuation; Arabic's; and Hindi's full stop.
    is_punctuation = lead == 0xC2 or prefix in (0xE280, 0xE380, 0xEFBC, 0xD88C, 0xD89B, 0xD89F)
    is_punctuation |= prefix == 0xE0A5 and text[at + 2] == 0xA4
    # Symbols, emoji, Thai, kana and Chinese characters have no spaces between them.
    return (
        length,
        not is_punctuation,
        0xE2 <= lead <= 0xE9 or length == 4 or 0xE0B8 <= prefix <= 0xE0B9,
    )


@jit
def _find_words(text: Array, start: int, end: int, words: Spans) -> int:
    count, at, is_open = 0, start, False
    while at < end:
        length, is_wordy, stands_alone = _character(text, at)
        if is_wordy and (stands_alone or not is_open):
            words.starts[count], words.lengths[count] = at, 0
            count += text[at] != _APOSTROPHE
            is_wordy = text[at] != _APOSTROPHE
        if is_wordy:
            words.lengths[count - 1] += length
        at, is_open = at + length, is_wordy and not stands_alone
    return count


@jit
def _add(
    out: Batch,
    origins: Array,
    size: int,
    hash_: np.uint32,
    value: float | np.float32,
    origin: tuple[int, int, int | np.int64, int | np.int64],
) -> int:
    out.hashes[size], out.values[size] = hash_, value
    if len(origins):
        origins[size].field, origins[size].part, origins[size].start, origins[size].end = origin
    return size + 1


@jit
def _add_part(
    out: Batch, origins: Array, size: int, layout: FieldLayout, at: int, part: int, number: int
) -> int:
    return _add(
        out, origins, size, layout.fields[at].parts[part] + number, 1, (at, part, number, 0)
    )


@jit
def _add_number(
    out: Batch, origins: Array, size: int, layout: FieldLayout, at: int, number: float
) -> int:
    field = layout.fields[at]
    value = np.float32(
        (min(max(number, field.lowest), field.highest) - field.centre) * field.factor
    )
    if value != 0:
        size = _add(out, origins, size, field.seed, value, (at, VALUE, 0, 0))
    if field.end_edge > field.first_edge:
        bin_ = 0
        for edge in range(field.first_edge, field.end_edge):
            bin_ += number > layout.edges[edge]
        size = _add_part(out, origins, size, layout, at, BIN, bin_)
    if field.reading == AS_DATE:
        for part, detail in enumerate(date_parts(number), MONTH):
            size = _add_part(out, origins, size, layout, at, part, detail)
    return size


@jit
def _add_category(
    out: Batch, origins: Array, size: int, layout: FieldLayout, at: int, spans: Spans, cell: int
) -> int:
    hash_ = spans.hashes[cell]
    if hash_ == layout.fields[at].parts[MISSING]:
        return _add_part(out, origins, size, layout, at, MISSING, 0)
    start = np.int64(spans.starts[cell])
    return _add(out, origins, size, hash_, 1, (at, WORD, start, start + spans.lengths[cell]))


@jit
def _add_words(
    out: Batch,
    origins: Array,
    size: int,
    layout: FieldLayout,
    at: int,
    cells: Cells,
    words: Spans,
    cell: int,
) -> int:
    count = _find_words(cells.text, cells.text_offsets[cell], cells.text_offsets[cell + 1], words)
    for word in range(count):
        words.hashes[word] = layout.fields[at].seed
    hash_spans(cells.text, words.starts, words.lengths, words.hashes, 0, count, layout.hash_all)
    for word in range(count):
        start = np.int64(words.starts[word])
        size = _add(
            out,
            origins,
            size,
            words.hashes[word],
            1,
            (at, WORD, start, start + words.lengths[word]),
        )
    return size if count else _add_part(out, origins, size, layout, at, MISSING, 0)


@kernel
def assemble(
    layout: FieldLayout, cells: Cells, categories: Spans, words: Spans, out: Batch, origins: Array
) -> int:
    """Turn a table's ``cells`` into hashed features in ``out``.

    Unless ``origins`` is empty, record there where each feature came from, so that it can be named.
    Return -1 on success, or else the index in ``layout.fields`` of a column with too large a value.
    """
    _hash_categories(layout, cells, categories)
    rows, size, runs = cells.numbers.shape[0], 0, 0
    for row in range(rows):
        for at in range(len(layout.fields)):
            field = layout.fields[at]
            cell = field.place * rows + row
            if field.reading <= AS_DATE:
                number = np.float64(cells.numbers[row, field.place])
                if number != number:
                    size = _add_part(out, origins, size, layout, at, MISSING, 0)
                elif abs(number - field.centre) * field.factor < _LARGEST_VALUE:
                    size = _add_number(out, origins, size, layout, at, number)
                else:
                    return at
            elif field.reading == AS_CATEGORY:
                size = _add_category(out, origins, size, layout, at, categories, cell)
            elif field.reading == AS_TEXT:
                if categories.hashes[cell] == field.parts[MISSING]:
                    size = _add_part(out, origins, size, layout, at, MISSING, 0)
                else:
                    size = _add_words(out, origins, size, layout, at, cells, words, cell)
            else:
                for inner in range(cells.nested_offsets[cell], cells.nested_offsets[cell + 1]):
                    hash_, value = cells.nested_hashes[inner], cells.nested_values[inner]
                    size = _add(out, origins, size, hash_, value, (at, INNER, inner, 0))
            if field.ends_run:
                out.runs[runs].end, out.runs[runs].namespace = size, field.namespace
                runs += 1
        for feature in range(layout.term_width):  # `write_terms` fills in these features.
            size = _add(out, origins, size, np.uint32(0), 0, (-1, TERM, feature, 0))
        if layout.term_width and layout.has_runs:
            out.runs[runs].end, out.runs[runs].namespace = size, TERMS_ID
            runs += 1
        out.row_offsets[row + 1] = size
    return -1


class Assembler:
    """An `Assembler` turns a table's rows into hashed features, given a schema and a recipe.

    A column is a namespace: as VW text, ``|age :0.3`` (once scaled) or ``|city Rome``. With
    ``keeps_apart``, the batch records each feature's namespace even if the recipe has no
    interactions or n-grams that need it.
    """

    def __init__(self, schema: Schema, recipe: Recipe, keeps_apart: bool = False) -> None:
        self.schema, self.recipe = schema, recipe
        #: For each field, its column's position in the schema.
        self.positions = schema.positions(*_READINGS)
        self.columns = columns = [schema.columns[position] for position in self.positions]
        fields = np.zeros(len(columns), FIELD)
        fields["reading"] = [_READINGS[column.kind] for column in columns]
        for kinds in (NUMERIC, STRINGS, NESTED):
            chosen = np.array([column.kind in kinds for column in columns], bool)
            fields["place"][chosen] = np.arange(chosen.sum())
        fields["seed"] = namespace_seeds([column.name for column in columns], recipe)
        fields["parts"] = self._hashed([PART_NAMES] * len(columns), fields["seed"], len(PART_NAMES))
        offsets = offsets_of([len(column.edges) for column in columns])
        fields["first_edge"], fields["end_edge"] = offsets[:-1], offsets[1:]
        fields["centre"] = schema.scaling.centre[self.positions]
        fields["factor"] = 1 / schema.scaling.scale[self.positions]
        ranges = [column.date_range or (-np.inf, np.inf) for column in columns]
        fields["lowest"], fields["highest"] = np.reshape(ranges, (-1, 2)).T
        if recipe.interactions or recipe.ngrams or recipe.ignore_linear or keeps_apart:
            fields["namespace"] = [self._namespace_of(column, keeps_apart) for column in columns]
            fields["ends_run"] = np.diff(fields["namespace"].astype(int), append=-1) != 0
        strings = fields[np.array([column.kind in STRINGS for column in columns], bool)]
        tables = [_synonyms(column) for column in columns if column.kind in STRINGS]
        width = -(-max(map(len, tables), default=1) // _SYNONYMS_AT_ONCE) * _SYNONYMS_AT_ONCE
        self._axes = self._axis_layout(schema.terms.axes, fields)
        self._grids = GridLayout.of(schema.terms.axes, schema.terms.grids)
        self.layout = FieldLayout(
            fields,
            np.array([edge for column in columns for edge in column.edges], np.float64),
            strings["seed"].copy(),
            strings["parts"][:, MISSING].copy(),
            strings["reading"] == AS_CATEGORY,
            self._hashed([[*table] for table in tables], strings["seed"], width),
            self._hashed([[*table.values()] for table in tables], strings["seed"], width),
            recipe.hash_all,
            int(self._grids.corner_counts().sum()),
            bool(fields["ends_run"].any()),
        )
        #: The most features in a row, not counting words and those of nested cells.
        self._width = self.layout.term_width + sum(
            1 + bool(column.edges) + len(DATE_PARTS) * (column.kind == Kind.DATE)
            for column in columns
        )
        self._runs = int(fields["ends_run"].sum()) + bool(
            self.layout.has_runs and schema.terms.grids
        )
        self._has_text = any(column.kind == Kind.TEXT for column in columns)

    def _axis_layout(self, axes: Sequence[Axis], fields: Array) -> AxisLayout:
        places = dict(zip((column.name for column in self.columns), fields["place"].tolist()))
        return AxisLayout.of(axes, [places[axis.column] for axis in axes])

    def _hashed(self, words: Sequence[Sequence[str]], seeds: Array, width: int) -> Array:
        """Hash each list in ``words`` with its own seed, and return a matrix with a row for each.

        Lists shorter than ``width`` are padded with the word "(missing)".
        """
        padded = [word for row in words for word in (*row, *PART_NAMES[:1] * (width - len(row)))]
        return hash_names(padded, seeds.repeat(width), self.recipe.hash_all).reshape(-1, width)

    def _namespace_of(self, column: Column, keeps_apart: bool) -> int:
        """Return a column's namespace id.

        A column that needs no id of its own, for interactions or n-grams, gets the default
        namespace's id, because a row with fewer namespaces is faster to expand.
        """
        by_letter = self.schema.container != "matrix" and (self.recipe.interactions or keeps_apart)
        has_words = column.kind in (Kind.TEXT, *NESTED)
        if by_letter or has_words or column.name in self.recipe.whole_names:
            return self.recipe.namespace_id(column.name)
        return ord(DEFAULT_NAMESPACE)

    def cells(self, table: Table) -> Cells:
        """Return a table's contents as arrays."""
        return self._cells(table, self._nested(table))

    def _cells(self, table: Table, nested: Examples | None) -> Cells:
        inner, text = nested.batch if nested else _NO_ROWS, self._text(table)
        return Cells(
            self.schema.numbers(table), *text, inner.hashes, inner.values, inner.row_offsets
        )

    def strings(self, cells: Cells, place: int, rows: Array) -> list[str]:
        """Return these rows' cells in the column of strings at ``place``."""
        starts = place * len(cells.numbers) + rows
        spans = zip(cells.text_offsets[starts].tolist(), cells.text_offsets[starts + 1].tolist())
        return [cells.text[start:end].tobytes().decode(errors="replace") for start, end in spans]

    def category_hashes(self, cells: Cells) -> Array:
        """Return the hashes of the cells of strings, by column and row."""
        spans, shape = _spans(len(cells.text_offsets), np.empty), (-1, len(cells.numbers))
        _hash_only_categories(self.layout, cells, spans)
        return spans.hashes[: len(cells.text_offsets) - 1].reshape(shape)

    def along(self, axes: Sequence[Axis], cells: Cells) -> Array:
        """Return the positions by axis and row or, if the axes have no knots yet, their values."""
        layout, shape = self._axis_layout(axes, self.layout.fields), (len(axes), len(cells.numbers))
        fill, dtype = (
            (find_positions, "f4") if all(axis.knots for axis in axes) else (read_values, "f8")
        )
        found = np.empty(shape, dtype)
        fill(layout, cells.numbers, self.category_hashes(cells).reshape(-1), found)
        return found

    def examples(self, table: Table, by_column: bool = False) -> Examples:
        """Return the features of a table's rows.

        With ``by_column``, each feature but a word is named after its column or its term.
        """
        nested = self._nested(table)
        cells = self._cells(table, nested)
        run, batch = self.bind(cells)
        if (field := run()) >= 0:
            raise self.schema.too_large(table, self.positions[field])
        size = batch.row_offsets[-1]
        name_of = functools.cache(lambda: self._namer(cells, nested, by_column))
        batch = batch._replace(hashes=batch.hashes[:size], values=batch.values[:size])
        return Examples(batch, lambda feature: name_of()(feature))

    def bind(self, cells: Cells, origins: Array = NO_ORIGINS) -> tuple[Callable[[], int], Batch]:
        """Prepare a call of the kernel `assemble`, to turn ``cells`` into a batch of features.

        Return a function that makes the call, and the batch that it fills, which has room to spare.
        """
        rows, words = len(cells.numbers), len(cells.text) * self._has_text
        room = self._room_for(cells)
        # Any byte of text may be a word, but few are. Without text, recycled memory is faster.
        allocate: Callable[..., Array] = reserve if words else np.empty
        batch = Batch.of(allocate(room, "u4"), allocate(room, "f4"), np.zeros(rows + 1, np.int64))
        if self._runs:
            runs, run_offsets = np.zeros(rows * self._runs, RUN), np.arange(rows + 1) * self._runs
            batch = batch._replace(runs=runs, run_offsets=run_offsets)
        categories = _spans(len(cells.text_offsets), np.empty)
        spans = _spans(words, allocate)
        run = assemble.bind(self.layout, cells, categories, spans, batch, origins)
        if not self.layout.term_width:
            return run, batch
        positions = np.empty((len(self._axes.axes), rows), np.float32)
        locate = find_positions.bind(self._axes, cells.numbers, categories.hashes, positions)
        first_hash, corners = self.schema.terms.first_hash, Corners.blank()
        write = write_terms.bind(self._grids, positions, first_hash, corners, batch)

        def run_with_terms() -> int:
            if (field := run()) < 0:
                locate()
                write()
            return field

        return run_with_terms, batch

    def traced(self, cells: Cells) -> tuple[Batch, Array]:
        """Return the features of ``cells``, and the `ORIGIN` of each."""
        run, batch = self.bind(cells, origins := reserve(self._room_for(cells), ORIGIN))
        run()
        return batch.first_groups(batch.row_count), origins[: batch.row_offsets[-1]]

    def _room_for(self, cells: Cells) -> int:
        words = len(cells.text) * self._has_text
        return len(cells.numbers) * self._width + words + len(cells.nested_hashes) + SPARE_FEATURES

    def term_of(self, nodes: Array) -> Array:
        """Return the index of the term that each of these nodes belongs to."""
        return owners_at(self._grids.node_offsets, nodes)

    def _text(self, table: Table) -> tuple[Array, Array]:
        texts, offsets, size = [], [np.zeros(1, np.int64)], 0
        for column in (column for column in self.columns if column.kind in STRINGS):
            from features.tables.cells import text_of

            text, ends = text_of(table, column)
            texts.append(text)
            offsets.append(ends[1:] + np.int64(size))
            size += len(text)
        if size > MAX_TEXT_BYTES - TEXT_PADDING:
            raise InputError("the table has more than 2 GB of text: give the path of a file")
        return np.concatenate([*texts, np.zeros(TEXT_PADDING, np.uint8)]), np.concatenate(offsets)

    def _nested(self, table: Table) -> Examples | None:
        """Hash the cells of the columns that hold lists or dicts, or return None if there are none.

        The result has a row for each cell: all of the first such column, then all of the next.
        """
        records = []
        for column in (column for column in self.columns if column.kind in NESTED):
            from features.tables.cells import nested_of

            records += [{column.name: cell} for cell in nested_of(table, column)]
        return from_records(records, self.recipe) if records else None

    def _namer(
        self, cells: Cells, nested: Examples | None, by_column: bool
    ) -> Callable[[int], Name]:
        (batch, origins), terms = self.traced(cells), self.schema.terms

        def name_of(feature: int) -> Name:
            field, part, start, end = origins[feature].item()
            if part == TERM:
                node = (int(batch.hashes[feature]) - terms.first_hash) % (1 << 32)
                term = int(self.term_of(np.array([node]))[0])
                name = terms.name_of(terms.grids[term])
                return Name("", name) if by_column else Name(name, f"(node {node})")
            column = self.columns[field]
            if by_column and column.kind not in (Kind.TEXT, *NESTED):
                return Name("", column.name)
            if part == INNER and nested:
                return nested.name_of(start)
            if part == WORD:
                return Name(column.name, cells.text[start:end].tobytes().decode(errors="replace"))
            if part == VALUE:
                return Name("", column.name)
            return Name(column.name, _part_name(column, part, start))

        return name_of


class _LastAssembler:
    """A `_LastAssembler` caches the latest `Assembler`, for reuse on a file's next chunk."""

    def __init__(self) -> None:
        self._last: tuple[object, Assembler] | None = None

    def __call__(self, schema: Schema, recipe: Recipe, keeps_apart: bool) -> Assembler:
        centre, scale = schema.scaling.centre.tobytes(), schema.scaling.scale.tobytes()
        key = (schema.columns, schema.terms, schema.container, centre, scale, recipe, keeps_apart)
        last = self._last
        if not last or last[0] != key:
            last = self._last = key, Assembler(schema, recipe, keeps_apart)
        return last[1]


assembler_for = _LastAssembler()


def _synonyms(column: Column) -> dict[str, str]:
    """Return a dict from a string column's special cells to their standard spellings.

    For example, "NA" maps to "(missing)" and, in a category, "TRUE" maps to "1".
    """
    marks = [re.sub(r"^(-?\d+)\.0+$", r"\1", mark) for mark in column.missing]
    if column.kind == Kind.TEXT:
        return dict.fromkeys([*map(str.lower, marks), PART_NAMES[MISSING]], PART_NAMES[MISSING])
    booleans = dict.fromkeys(TRUE, "1") | dict.fromkeys(FALSE, "0")
    return booleans | dict.fromkeys(marks, PART_NAMES[MISSING])


def _spans(count: int, allocate: Callable[..., Array]) -> Spans:
    return Spans(*(allocate(count + 2 * SPANS_AT_ONCE, np.uint32) for _ in Spans._fields))


def _part_name(column: Column, part: int, number: int) -> str:
    if part == BIN:
        is_date = column.kind == Kind.DATE
        edges = [np.datetime64(int(edge), "s") if is_date else f"{edge:g}" for edge in column.edges]
        low, high = ["-inf", *edges, "inf"][number : number + 2]
        return f"({low}, {high}]"
    return PART_NAMES[part] if part == MISSING else date_part_name(part, number)
