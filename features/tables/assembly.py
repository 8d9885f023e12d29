"""The kernel that turns a table's cells into rows of hashed features."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.hashing import hash_spans
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_bits, load, trailing_zeros
from features.numbers import is_digit
from features.tables.columns import DAY_SECONDS

#: How a column is read.
AS_NUMBER, AS_DATE, AS_CATEGORY, AS_TEXT, AS_NESTED = range(5)
#: What a feature says of its cell. Those from `MISSING` to `HOUR` are hashed by these names.
PART_NAMES = ("(missing)", "(bin)", "(month)", "(day)", "(weekday)", "(hour)")
MISSING, BIN, MONTH, DAY, WEEKDAY, HOUR, VALUE, WORD, NESTED = range(9)
SYNONYMS = 16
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
    ],
    align=True,
)
#: Where a feature came from. The detail is a part's number, a word's span or a nested feature.
ORIGIN = np.dtype([("field", "i4"), ("part", "i4"), ("start", "i8"), ("end", "i8")])

_SYNONYM_LANES: Vector = Lanes(np.uint32, SYNONYMS)
_LARGEST_VALUE = 1e18
_HOUR_SECONDS = 3600
_SPACE, _POINT, _MINUS, _ZERO, _APOSTROPHE = b" .-0'"


class FieldLayout(NamedTuple):
    """A schema, as the kernel reads it."""

    fields: Array  # FIELD
    edges: Array
    seeds: Array  # For each column of strings,
    is_category: Array
    synonyms: Array  # and the hashes of words such as NA and TRUE,
    meanings: Array  # and the hashes that they stand for.
    hash_all: bool


class Cells(NamedTuple):
    """Some rows of a table. Strings and nested cells lie a whole column after another."""

    numbers: Array  # By row and column.
    text: Array
    text_offsets: Array
    nested_hashes: Array
    nested_values: Array
    nested_offsets: Array


class Spans(NamedTuple):
    """Scratch: spans of the text, and their hashes."""

    starts: Array
    lengths: Array
    hashes: Array


@jit
def _category_span(text: Array, start: int, end: int) -> tuple[int, int]:
    """Without the spaces around it, and 200.0 as 200."""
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
def _hash_categories(layout: FieldLayout, cells: Cells, spans: Spans) -> None:
    rows = cells.numbers.shape[0]
    for place in range(len(layout.seeds)):
        for cell in range(place * rows, (place + 1) * rows):
            start, end = _category_span(
                cells.text, cells.text_offsets[cell], cells.text_offsets[cell + 1]
            )
            spans.starts[cell], spans.hashes[cell] = start, layout.seeds[place]
            spans.lengths[cell] = (end - start) if layout.is_category[place] else 0
    hash_spans(
        cells.text,
        spans.starts,
        spans.lengths,
        spans.hashes,
        0,
        rows * len(layout.seeds),
        layout.hash_all,
    )


@jit
def _character(text: Array, at: int) -> tuple[int, bool, Any]:
    """Its length in UTF-8, whether it belongs in a word, and whether it is one by itself."""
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
def _month_and_day(days: int) -> tuple[int, int]:
    """Counting from 1 March puts the leap day last, and the calendar repeats in 146,097 days."""
    day = (days + 719468) % 146097
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    return (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1


@jit
def _add(
    out: Batch, origins: Array, size: int, hash_: Any, value: Any, origin: tuple[int, int, Any, Any]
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
    value = np.float32((number - field.centre) * field.factor)
    if value != 0:
        size = _add(out, origins, size, field.seed, value, (at, VALUE, 0, 0))
    if field.end_edge > field.first_edge:
        bin_ = 0
        for edge in range(field.first_edge, field.end_edge):
            bin_ += number > layout.edges[edge]
        size = _add_part(out, origins, size, layout, at, BIN, bin_)
    if field.reading == AS_DATE:
        days, seconds = divmod(math.floor(number), DAY_SECONDS)
        month, day = _month_and_day(days)
        size = _add_part(out, origins, size, layout, at, MONTH, month)
        size = _add_part(out, origins, size, layout, at, DAY, day)
        size = _add_part(out, origins, size, layout, at, WEEKDAY, (days + 3) % 7)
        size = _add_part(out, origins, size, layout, at, HOUR, seconds // _HOUR_SECONDS)
    return size


@jit
def _add_category(
    out: Batch, origins: Array, size: int, layout: FieldLayout, at: int, spans: Spans, cell: int
) -> int:
    hash_, first = spans.hashes[cell], layout.fields[at].place * SYNONYMS
    matches = lane_bits(load(layout.synonyms, first, _SYNONYM_LANES) == hash_)
    if matches:
        hash_ = layout.meanings[first + trailing_zeros(matches)]
    if spans.lengths[cell] == 0 or hash_ == layout.fields[at].parts[MISSING]:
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
    """Fill ``out``, and any ``origins``. Returns -1, or a field with too large a value."""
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
                size = _add_words(out, origins, size, layout, at, cells, words, cell)
            else:
                for it in range(cells.nested_offsets[cell], cells.nested_offsets[cell + 1]):
                    hash_, value = cells.nested_hashes[it], cells.nested_values[it]
                    size = _add(out, origins, size, hash_, value, (at, NESTED, it, 0))
            if field.ends_run:
                out.runs[runs].end, out.runs[runs].namespace = size, field.namespace
                runs += 1
        out.row_offsets[row + 1] = size
    return -1
