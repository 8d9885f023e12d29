"""This module reads a column's cells as its `Column` says, whatever their type or container.

Cells that are lists or dicts, at any depth, are read as flat lists of features. No function here
lets one cell change the value of another.
"""

from __future__ import annotations

import ast
import contextlib
import datetime
import itertools
import json
import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.hashing import padded
from features.kernels import Array
from features.numbers import DECIMALS_AT_ONCE, read_decimals
from features.tables.arrays import (
    are_among,
    bytes_of,
    decoded,
    distinct_of,
    flags_of,
    from_numpy,
    from_strings,
    is_string,
    matches,
    single_array,
    to_numpy,
    with_nulls,
)
from features.tables.columns import (
    DAY_SECONDS,
    MISSING_AMONG_NUMBERS,
    NULL_TYPES,
    UNSETTLED,
    USUAL_MISSING,
    Column,
    Kind,
    numbers_among,
)
from features.tables.scaling import LARGEST
from features.tables.spellings import (
    AMBIGUOUS_NUMBER,
    decimal_marks_shown,
    read_dates,
    read_numbers,
)
from features.tables.table import COLLECTIONS, Table

#: With no more dicts than this, Python has read plain cells before Arrow has started.
_FEW_DICTS = 32
_PLAIN_NUMBERS = (float, int, bool, type(None))
#: Arrow converts objects of these types. Any other is read as Python prints it.
_ARROW_TYPES = (
    int,
    float,
    bytes,
    Decimal,
    np.generic,
    datetime.date,
    datetime.time,
    datetime.timedelta,
)
#: These types of pandas are read as it prints them, since dicts and files hold them so.
_PRINTED_TYPES = re.compile("interval|period")
#: Python's dates cover these seconds since 1970 in any time zone.
_YEARS_2_TO_9998 = -62_104_060_800, 253_370_764_800
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UUID_BYTES, _CELLS_PROBED, _LONG_COLUMN = 16, 8, 2000
#: With this for its decimal mark, a column's ambiguous numbers are all refused.
_IN_DOUBT = "!"
_SOUND, _UNREADABLE, _AMBIGUOUS, _OTHER_ORDER = range(4)


class TypedCells(NamedTuple):
    """`TypedCells` holds those cells of a column that have one type, and their rows' indices.

    A column needs several of these only if it holds Python objects of mixed types.
    """

    rows: Array | slice
    cells: pa.Array


class NestedCells(NamedTuple):
    """`NestedCells` holds the cells of a column of lists or dicts."""

    cells: list[Any]
    has_fixed_size: bool = False  # Whether the column's type says that all lists are as long.


def stored_cells(table: Table, name: str) -> list[TypedCells] | NestedCells:
    """Return a column's cells, converted once and then cached in the table.

    A column of lists or dicts gives `NestedCells`. Any other gives a `TypedCells` for each type.
    """
    if (key := ("cells", name)) not in table.cache:
        try:
            table.cache[key] = _converted(table.cells(name))
        except OverflowError:
            cause = f"the column '{name}' has a date inside it that is past the year 9999"
            raise InputError(cause, table.source) from None
    return table.cache[key]


def _converted(cells: Any) -> list[TypedCells] | NestedCells:
    if hasattr(cells, "dtype"):  # Of NumPy or pandas.
        values_type = getattr(getattr(cells.dtype, "categories", cells), "dtype", None)
        if _PRINTED_TYPES.match(str(values_type)):
            printed = cells.astype(object).map(str, na_action="ignore")
            cells = printed.astype("category" if cells.dtype == "category" else object)
        try:
            is_objects = cells.dtype == np.dtype(object)
            cells = cells.tolist() if is_objects else pa.array(cells, from_pandas=True)
        except (pa.ArrowException, TypeError):
            cells = cells.tolist()
    if isinstance(cells, list):
        return _converted_objects(cells)
    cells = single_array(cells)
    if pa.types.is_nested(stored := getattr(cells.type, "storage_type", cells.type)):
        values = getattr(cells, "storage", cells).to_pylist()
        return NestedCells(values, pa.types.is_fixed_size_list(stored))
    return [TypedCells(slice(None), cells)]


def _converted_objects(cells: list[Any]) -> list[TypedCells] | NestedCells:
    types = dict.fromkeys(map(type, cells))
    if any(issubclass(kind, COLLECTIONS) for kind in types):
        return NestedCells(cells)
    if len(types) == 1:
        return [TypedCells(slice(None), _array_of(cells))] if cells[0] is not None else []
    numbers = {kind: number for number, kind in enumerate(types)}
    type_numbers = np.fromiter(map(numbers.__getitem__, map(type, cells)), int, len(cells))
    pieces = []
    for kind, number in numbers.items():
        if kind.__name__ not in NULL_TYPES:
            is_of_type = type_numbers == number
            values = _array_of(list(itertools.compress(cells, is_of_type.tolist())))
            pieces.append(TypedCells(np.flatnonzero(is_of_type), values))
    return pieces


def _array_of(values: list[Any]) -> pa.Array:
    """Return objects of one type as an array."""
    first = values[0]
    if type(first).__name__ in NULL_TYPES:
        return pa.nulls(len(values))
    if type(first) is float:
        return from_numpy(np.array(values))
    if isinstance(first, datetime.datetime) and any(value.tzinfo for value in values):
        values = [value.replace(tzinfo=None) for value in values]  # Arrow has one zone for all.
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        if isinstance(first, _ARROW_TYPES) or (type(first) is str and len(values) > _FEW_DICTS):
            return pa.array(values, from_pandas=True)
    return from_strings(values if isinstance(first, str) else [*map(str, values)])


def pieces_of(table: Table, column: Column) -> list[TypedCells]:
    """Return a column's cells as one `TypedCells` for each type. Refuse lists and dicts."""
    if isinstance(stored := stored_cells(table, column.name), NestedCells):
        is_nested = np.array([isinstance(cell, COLLECTIONS) for cell in stored.cells], bool)
        cause = f"it holds a list or a dict, and not a {column.kind}"
        table.reject(is_nested, lambda _row: cause, column.name)
        cells = [None if nested else cell for cell, nested in zip(stored.cells, is_nested)]
        stored = _converted_objects(cells)
    assert isinstance(stored, list)
    return stored


def _plain_cells(table: Table, column: Column, types: tuple[type, ...]) -> list[Any] | None:
    """Return a small, simple column as a Python list, which bypasses Arrow; otherwise None.

    The table must be just a few dicts, each cell must have one of the ``types``, and the column
    must need no conversion to a `Column.value_type`.
    """
    if column.value_type or not 0 < len(table.dicts) <= _FEW_DICTS:
        return None
    cells = table.cells(column.name)
    return cells if all(type(cell) in types for cell in cells) else None


def is_date_type(of_type: pa.DataType) -> bool:
    return pa.types.is_date(of_type) or pa.types.is_timestamp(of_type) or pa.types.is_time(of_type)


def is_number_type(of_type: pa.DataType) -> bool:
    """Return whether a type holds numbers, booleans or durations."""
    is_primitive = pa.types.is_primitive(of_type) and not pa.types.is_interval(of_type)
    return pa.types.is_decimal(of_type) or (is_primitive and not is_date_type(of_type))


def is_missing_number(strings: pa.Array, marks: tuple[str, ...]) -> Array:
    """Return which trimmed strings mean "missing" in a column of numbers or dates.

    Those are nulls, `MISSING_AMONG_NUMBERS`, and the further spellings in ``marks``.
    """
    is_missing = are_among(pc.ascii_lower(strings), MISSING_AMONG_NUMBERS)
    is_missing |= flags_of(strings.is_null())
    return is_missing | are_among(strings, marks) if marks else is_missing


def has_byte(strings: pa.Array, character: str) -> bool:
    return character.encode() in bytes_of(strings)[0].tobytes()


def marks_shown(table: Table, column: Column) -> set[str]:
    """Return the decimal marks ("." or ",") that a column's unambiguous numbers use.

    For example, 10,50 shows a decimal comma, but 2.500 shows nothing.
    """
    if (key := ("marks", column.name)) not in table.cache:
        table.cache[key] = set()
        for strings in _string_pieces(table, column):
            if has_byte(strings, ",") or has_byte(strings, "."):
                table.cache[key] |= decimal_marks_shown(pc.utf8_trim_whitespace(strings.unique()))
    return table.cache[key]


def _string_pieces(table: Table, column: Column) -> Iterable[pa.Array]:
    arrays = (decoded(piece.cells) for piece in pieces_of(table, column))
    return (cells for cells in arrays if is_string(cells.type))


def has_commas(table: Table, columns: list[Column]) -> bool:
    """Return whether any of these columns of numbers has a comma in a cell."""
    if 0 < len(table.dicts) <= _FEW_DICTS:
        columns = [column for column in columns if not _plain_cells(table, column, _PLAIN_NUMBERS)]
    return any(
        has_byte(cells, ",") for column in columns for cells in _string_pieces(table, column)
    )


def as_written_in(table: Table, columns: list[Column]) -> list[Column]:
    """Return the columns with the decimal mark ("." or ",") that each should use for this table.

    That is the mark from training, unless the user gives another. If numbers such as 10,50
    contradict the training mark, the column is set to refuse ambiguous numbers such as 2.500.
    """
    if user_mark := table.options.decimal_mark:
        return [column._replace(decimal_mark=user_mark) for column in columns]
    numbers = [column for column in columns if column.kind == Kind.NUMBER]
    expects_commas = any(
        column.decimal_mark == "," or (table.has_semicolons and column.decimal_mark != ".")
        for column in numbers
    )
    if not (expects_commas or has_commas(table, numbers)):
        return columns
    shown = {column.name: marks_shown(table, column) for column in numbers}
    expected = {column.name: {"," if column.decimal_mark == "," else "."} for column in numbers}
    all_shown = set().union(*shown.values())
    is_unexpected = any(shown[name] - expected[name] for name in shown)

    def mark_for(column: Column) -> str | None:
        mark, own_marks = column.decimal_mark, shown[column.name]
        if mark is None and len(own_marks or all_shown) == 1:  # Release 0.4.0 went by the input.
            return min(own_marks or all_shown)
        if mark not in (".", ",") and table.has_semicolons and not all_shown:
            return _IN_DOUBT
        return _IN_DOUBT if is_unexpected and own_marks != expected[column.name] else mark

    return [
        column._replace(decimal_mark=mark_for(column)) if column.name in shown else column
        for column in columns
    ]


def plain_numbers(strings: pa.Array, decimal_mark: str | None = ".") -> Array | None:
    """Parse strings quickly if all are plain numbers such as -12.5, or else return None.

    Numbers with a currency or with separated thousands need the far slower `read_numbers`.
    """
    if decimal_mark in (",", _IN_DOUBT) and has_byte(strings, "."):
        return None
    if decimal_mark == ",":
        strings = pc.replace_substring(strings, ",", ".")
    if len(strings) > _LONG_COLUMN and (numbers := short_decimals(strings)) is not None:
        return numbers
    with contextlib.suppress(ValueError):
        if len(strings) > _LONG_COLUMN:  # Arrow takes long to fail on every cell.
            float(strings[0].as_py() or 0)
        return to_numpy(strings)
    return None


def short_decimals(strings: pa.Array) -> Array | None:
    """Parse strings that are all short decimals such as -12.5, or else return None.

    This uses a kernel that is five times as fast as Arrow's cast.
    """
    (text, offsets), count = bytes_of(strings), len(strings)
    starts, lengths = np.zeros((2, count + -count % DECIMALS_AT_ONCE), np.uint32)
    starts[:count], lengths[:count], numbers = offsets[:-1], np.diff(offsets), np.empty(len(starts))
    if len(text) >> 31 or not read_decimals(padded(text.tobytes()), starts, lengths, numbers):
        return None
    is_blank = lengths[:count] == 0
    if strings.null_count:
        is_blank |= flags_of(strings.is_null())
    np.copyto(numbers[:count], np.nan, where=is_blank)
    return numbers[:count]


def _numbers_in_strings(strings: pa.Array, column: Column) -> tuple[Array, Array | int]:
    """Parse strings as numbers. Return the numbers, and an error code for each cell.

    The codes are `_SOUND` (no error), `_UNREADABLE` and `_AMBIGUOUS`. If no cell has an error, a
    single `_SOUND` may replace the array of codes.
    """
    if (numbers := plain_numbers(strings, column.decimal_mark)) is not None:
        return numbers, _SOUND
    strings = pc.utf8_trim_whitespace(strings)
    strings = with_nulls(strings, is_missing_number(strings, column.missing))
    if (numbers := plain_numbers(strings, column.decimal_mark)) is not None:
        return numbers, _SOUND
    distinct, positions = distinct_of(strings)
    marks = ",." if column.decimal_mark == "," else ".,"
    numbers = read_numbers(distinct, marks[0])
    if (is_left := np.isnan(numbers)).any():
        others = distinct.filter(from_numpy(is_left))
        words = [matches(others, f"^{word}$") for word in ("true", "false", "[-+]?inf(inity)?")]
        numbers[is_left] = np.select(words, [1, 0, np.inf], read_numbers(others, marks[1]))
    faults = np.isnan(numbers) * _UNREADABLE
    if column.decimal_mark not in (".", ","):
        # Unless something speaks against it, 2.500 is what it is in any program.
        doubtful = "[.,]" if column.decimal_mark == _IN_DOUBT else ","
        is_ambiguous = matches(distinct, AMBIGUOUS_NUMBER) & matches(distinct, doubtful)
        faults[is_ambiguous & ~np.isnan(numbers)] = _AMBIGUOUS
    return np.append(numbers, np.nan)[positions], np.append(faults, _SOUND)[positions]


def _seconds_in_strings(strings: pa.Array, column: Column) -> tuple[Array, Array | int]:
    """Parse strings as dates. Return the seconds since 1970, and an error code for each cell.

    `_cause` explains the codes. A single `_SOUND`, meaning no error, may replace the array of
    codes.
    """
    strings = pc.utf8_trim_whitespace(strings)
    strings = with_nulls(strings, is_missing_number(strings, column.missing))
    with contextlib.suppress(pa.ArrowInvalid):
        strings[:_CELLS_PROBED].cast(pa.timestamp("us"))
        return _seconds_of(strings.cast(pa.timestamp("us"))), _SOUND
    distinct, positions = distinct_of(strings)
    readings, order = read_dates(distinct), column.date_order
    day_first, month_first = readings.values()
    if order is None:  # Release 0.4.0 stored none unless training needed it, and went by the input.
        order = "dmy" if np.isnan(day_first).sum() < np.isnan(month_first).sum() else UNSETTLED
        order = "mdy" if np.isnan(month_first).sum() < np.isnan(day_first).sum() else order
    seconds = readings.get(order, np.fmax(day_first, month_first))
    faults = np.isnan(seconds) * _UNREADABLE
    faults[np.isnan(seconds) & ~np.isnan(np.fmax(day_first, month_first))] = _OTHER_ORDER
    if order == UNSETTLED:
        faults[abs(day_first - month_first) > 0] = _AMBIGUOUS
    return np.append(seconds, np.nan)[positions], np.append(faults, _SOUND)[positions]


def _seconds_of(cells: pa.Array) -> Array:
    """Return durations as seconds, and dates as the seconds since 1970 in their local time."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = _TICKS[cells.type.unit]
    seconds, rest = np.divmod(to_numpy(cells.view(pa.int64()), np.int64, 0), ticks)
    if zone := getattr(cells.type, "tz", None):
        seconds = seconds + _offsets_from_utc(seconds, zone)
    return np.where(flags_of(cells.is_valid()), seconds + rest / ticks, np.nan)


def _offsets_from_utc(seconds: Array, zone_name: str) -> Array:
    """Return a time zone's offset at each of these moments, which are seconds since 1970.

    Python's time zones are used, as Arrow has none on Windows. They are slow, so a moment is looked
    up by itself only on a day when the clocks change.
    """
    import zoneinfo

    utc = datetime.datetime.fromtimestamp(0, datetime.UTC)
    try:
        if zone_name[0] in "+-":
            zone = datetime.time.fromisoformat(f"00{zone_name}").tzinfo
        else:
            zone = zoneinfo.ZoneInfo(zone_name)
    except (KeyError, ValueError):
        raise InputError(f"a column has the unknown time zone '{zone_name}'") from None

    def offsets_at(moments: Array) -> Array:
        times = (utc + datetime.timedelta(0, at) for at in moments.clip(*_YEARS_2_TO_9998).tolist())
        offsets = [time.astimezone(zone).utcoffset() or datetime.timedelta() for time in times]
        return np.array([offset.total_seconds() for offset in offsets], np.int64)

    days, day_of = np.unique(seconds // DAY_SECONDS, return_inverse=True)
    at_start, at_end = offsets_at(days * DAY_SECONDS), offsets_at((days + 1) * DAY_SECONDS)
    offsets, is_changing = at_start[day_of], (at_start != at_end)[day_of]
    offsets[is_changing] = offsets_at(seconds[is_changing])
    return offsets


def _numbers_in(cells: pa.Array, column: Column) -> tuple[Array, Array | int]:
    """Convert cells of one type to numbers; dates become the seconds since 1970.

    Return the numbers, and either an array of error codes or a single `_SOUND` (no error).
    """
    cells, wants_dates = decoded(cells), column.kind == Kind.DATE
    is_typed = is_date_type if wants_dates else is_number_type
    if is_typed(cells.type) and not pa.types.is_time(cells.type):
        if pa.types.is_temporal(cells.type):
            return _seconds_of(cells), _SOUND
        # The direct cast of decimals rounds 2.10 to another number than 2.1.
        is_decimal = pa.types.is_decimal(cells.type)
        return to_numpy(cells.cast(pa.string()) if is_decimal else cells), _SOUND
    return (_seconds_in_strings if wants_dates else _numbers_in_strings)(_printed(cells), column)


def _gathered(pieces: list[TypedCells], column: Column, count: int) -> tuple[Array, Array | int]:
    """Return a column's numbers and error codes in row order, given its cells grouped by type."""
    if len(pieces) == 1 and isinstance(pieces[0].rows, slice):
        return _numbers_in(pieces[0].cells, column)
    numbers, faults = np.full(count, np.nan), np.zeros(count, np.int8)
    for rows, cells in pieces:
        numbers[rows], faults[rows] = _numbers_in(cells, column)
    return numbers, faults


def numbers_of(table: Table, column: Column) -> Array:
    """Return a column of numbers, booleans or dates, with NaN for a missing value.

    A date is the seconds since 1970. First pass ``column`` through `as_written_in`, which sets its
    decimal mark for this table.
    """
    numbers: Array | None = None
    faults: Array | int = _SOUND
    column = column._replace(date_order=table.options.date_order or column.date_order)
    if table.options.missing:
        column = column._replace(missing=column.missing + table.options.missing)
    if column.kind != Kind.DATE and (cells := _plain_cells(table, column, _PLAIN_NUMBERS)):
        with contextlib.suppress(OverflowError):
            numbers = np.array(cells, np.float64)
    if numbers is None:
        numbers, faults = _gathered(pieces_of(table, column), column, table.row_count)
    if marks := numbers_among(column.missing):
        numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
    if (is_bad := (abs(numbers) >= LARGEST) | (faults != _SOUND)).any():
        bad_numbers, bad_faults = numbers, np.broadcast_to(faults, len(numbers))

        def cause_of(row: int) -> str:
            cell = strings_of(table, Column(column.name, column.kind))[row].as_py().strip()
            return _cause(column, cell[:100], bad_faults[row], bad_numbers[row])

        table.reject(is_bad, cause_of, column.name)
        numbers = np.where(is_bad, np.nan, numbers)
    return _as_float32(numbers) if column.value_type == "float32" else numbers


def _as_float32(numbers: Array) -> Array:
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32)


def _cause(column: Column, cell: str, fault: int, number: float) -> str:
    """Return the message that explains a cell's error code, ``fault``, and gives the remedy."""
    if fault == _SOUND:
        return "infinity is not allowed" if np.isinf(number) else f"{cell} is too large"
    if cell.startswith('"') and cell.count('"') == 1:
        return "a quote is not closed"
    if fault == _OTHER_ORDER:
        other = "mdy" if column.date_order == "dmy" else "dmy"
        cause = f"'{cell}' is not in the order {column.date_order}"
        return f"{cause}: if no date is, give --date_order {other}"
    if fault == _UNREADABLE:
        kind = "a date like the others" if column.kind == Kind.DATE else f"a {column.kind}"
        remedy = "name it in --missing if it means no value, or the column in --categorical"
        return f"'{cell}' is not {kind}: {remedy}"
    if column.kind == Kind.DATE:
        return f"'{cell}' may have the day or the month first: give --date_order dmy or mdy"
    cause = f"the mark in '{cell}' may be for decimals or thousands"
    return f"{cause}: give --decimal_mark . or --decimal_mark ,"


def _printed(cells: pa.Array) -> pa.Array:
    """Return cells of one type as strings. A whole float, such as 3.0, becomes "3"."""
    if pa.types.is_floating(cells.type):
        numbers = to_numpy(cells)
        is_whole = (np.floor(numbers) == numbers) & (abs(numbers) < 2**63)
        whole = from_numpy(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        printed = pc.if_else(from_numpy(is_whole), whole, cells.cast(pa.string()))
        return with_nulls(printed, np.isnan(numbers))
    if is_string(cells.type):
        return cells
    if not isinstance(cells.type, pa.BaseExtensionType):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.large_string())
    return from_strings([*map(_printed_object, cells.to_pylist())])


def _printed_object(value: object) -> str:
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeError):
            return value.decode()
    return "" if value is None else str(value)


def _spelled(cells: pa.Array, column: Column) -> pa.Array:
    """Return cells of one type as strings, with dates, UUIDs or floats spelled in one way.

    The float 2.5 and the string "2.50" are then one category. `Column.value_type` says which of
    these types the column holds.
    """
    cells = decoded(cells)
    if column.value_type == "uuid" and "binary" in str(cells.type):
        values = (
            uuid.UUID(bytes=value) if value and len(value) == _UUID_BYTES else value
            for value in cells.to_pylist()
        )
        return from_strings([*map(_printed_object, values)])
    if column.value_type not in ("date", "float32", "float64"):
        return _printed(cells)
    kind = Kind.DATE if column.value_type == "date" else Kind.NUMBER
    numbers, faults = _numbers_in(cells, column._replace(kind=kind, decimal_mark="."))
    is_read = (faults == _SOUND) & (abs(numbers) < LARGEST)
    numbers = np.where(is_read, numbers, 0)
    if kind == Kind.DATE:
        moments = from_numpy(np.round(numbers * 1e6).astype(np.int64)).view(pa.timestamp("us"))
        spelled = pc.replace_substring_regex(_printed(moments), r"( 00:00:00)?\.0+$", "")
    else:
        is_narrow = column.value_type == "float32"
        spelled = _printed(from_numpy(_as_float32(numbers) if is_narrow else numbers))
    wide = (strings.cast(pa.large_string()) for strings in (spelled, _printed(cells)))
    return pc.if_else(from_numpy(is_read), *wide)


def strings_of(table: Table, column: Column) -> pa.Array:
    """Return a column's cells as strings. A blank is null or empty."""
    pieces = pieces_of(table, column)
    arrays = [_spelled(cells, column) for _, cells in pieces]
    if len(pieces) == 1 and isinstance(pieces[0].rows, slice):
        return arrays[0]
    positions, start = np.zeros(table.row_count, np.int64), 1
    for rows, cells in pieces:
        positions[rows], start = start + np.arange(len(cells)), start + len(cells)
    wide = [strings.cast(pa.large_string()) for strings in arrays]
    return pa.concat_arrays([pa.nulls(1, pa.large_string()), *wide]).take(from_numpy(positions))


def text_of(table: Table, column: Column) -> tuple[Array, Array]:
    """Return a category or text column as UTF-8 bytes end to end, and the cells' offsets.

    The strings are ready for hashing: they are normalised to NFC, and text is in lower case.
    """
    is_text, cells = column.kind == Kind.TEXT, _plain_cells(table, column, (str,))
    if cells and (text := "".join(cells)).isascii():
        encoded = np.frombuffer((text.lower() if is_text else text).encode(), np.uint8)
        return encoded, np.array([0, *itertools.accumulate(map(len, cells))])
    strings = strings_of(table, column)
    if strings.null_count:
        strings = pc.coalesce(strings, from_strings([""]).cast(strings.type)[0])
    if bytes_of(strings)[0].max(initial=0) < 0x80:
        return bytes_of(pc.ascii_lower(strings) if is_text else strings)
    # Arrow's own NFC leaves letters decomposed in many of its versions.
    if not unicodedata.is_normalized("NFC", str(bytes_of(strings)[0].data, errors="replace")):
        strings = from_strings([unicodedata.normalize("NFC", cell) for cell in strings.to_pylist()])
    return bytes_of(pc.utf8_lower(strings) if is_text else strings)


_SEQUENCES = (list, tuple, np.ndarray)
_CELLS_SAMPLED = 2000


def holds_vectors(column: NestedCells) -> bool:
    """Return whether a column's lists are numeric vectors, and not lists of ids or words.

    Python lists of ints count as ids, unless the column's type gives all lists one length.
    """
    cells = [cell for cell in column.cells[:_CELLS_SAMPLED] if isinstance(cell, COLLECTIONS)]
    if not all(isinstance(cell, _SEQUENCES) for cell in cells):
        return False
    numbers = [leaf for cell in cells for leaf in _leaves(cell) if leaf is not None]
    if not (numbers and all(isinstance(number, (Real, Decimal)) for number in numbers)):
        return False
    if column.has_fixed_size:
        return True
    # Pandas turns a list of ids into an array, and its ids into floats if one is null.
    is_ragged = len({*map(len, cells)}) > 1
    has_nulls = any(number != number for number in numbers)
    if (is_ragged or has_nulls) and all(isinstance(cell, np.ndarray) for cell in cells):
        return any(number % 1 > 0 for number in numbers)
    return any(type(number) is not int for number in numbers) or any(
        isinstance(cell, np.ndarray) for cell in cells
    )


def _leaves(cell: Any) -> Iterator[Any]:
    for item in cell.tolist() if isinstance(cell, np.ndarray) else cell:
        if isinstance(item, _SEQUENCES):
            yield from _leaves(item)
        else:
            yield item


def _is_pair(item: object) -> bool:
    """Return whether an item is a feature's name and value. Arrow gives a map as such tuples."""
    if not isinstance(item, (tuple, list)) or len(item) != 2:
        return False
    return isinstance(item, tuple) or (isinstance(item[0], str) and isinstance(item[1], Real))


def _pairs(value: Any, path: str) -> Iterator[tuple[str, float | str]]:
    """Flatten nested dicts and lists into (name, value) features.

    For example, ``{"size": {"inch": 3}}`` gives ``("size.inch", 3.0)``. ``path`` is the name so
    far.
    """
    prefix = path and f"{path}."
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _pairs(inner, f"{prefix}{key}")
    elif isinstance(value, COLLECTIONS):
        items = _items(value, is_outermost=not path)
        has_floats = any(isinstance(item, (float, np.floating, Decimal)) for item in items)
        is_flat = not any(isinstance(item, COLLECTIONS) for item in items)
        if is_flat and {isinstance(item, str) for item in items if item is not None} == {0, 1}:
            raise ValueError("it mixes words and numbers; give numbers a name, as in {'age': 30}")
        for position, item in enumerate(items):
            if _is_pair(item):
                yield from _pairs(item[1], f"{prefix}{item[0]}")
            elif isinstance(item, COLLECTIONS):
                yield from _pairs(item, path)
            elif has_floats:
                yield from _pairs(item, f"{prefix}{position}")
            elif item is not None:
                yield f"{prefix}{item}", 1
    elif isinstance(value, (Real, Decimal, np.bool_)):
        yield path, float(value)
    elif value is not None:
        yield path, str(value)


def _items(cell: Any, is_outermost: bool) -> list[Any]:
    if isinstance(cell, (set, frozenset)):  # The order of features affects rounding.
        return sorted(cell, key=str)
    if not isinstance(cell, np.ndarray):
        return list(cell)
    if cell.dtype.kind != "f" or cell.ndim > 1:
        return cell.tolist()
    # Pandas turns ids into floats if one is null. Inside a struct, only that null shows it.
    is_null = np.isnan(cell)
    if (is_outermost or is_null.any()) and not (cell % 1 > 0).any():
        return cell[~is_null].astype(np.int64).tolist()
    return [None if number != number else number for number in cell.tolist()]


def _parsed(text: str, column: Column) -> object:
    """Return the list or the dict that a string spells, in JSON or as Python prints it."""
    if text.strip() in ("", *USUAL_MISSING):
        return None
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return ast.literal_eval(text.strip()) if "'" in text.partition('"')[0] else json.loads(text)
    except (ValueError, SyntaxError, RecursionError):
        if column.decimal_mark is None:  # Release 0.4.0 took any string for a word.
            return text
        raise ValueError("it is not a list or a dict in JSON") from None


def _features(cell: object, column: Column) -> Any:
    """Convert a list or dict cell to tokens, (name, value) pairs or a vector; None if blank."""
    cell = _parsed(cell, column) if isinstance(cell, str) else cell
    if not isinstance(cell, COLLECTIONS):
        return cell if isinstance(cell, (str, Real)) and cell == cell else None
    if isinstance(cell, list) and all(type(item) is str for item in cell):
        return cell
    if column.kind == Kind.VECTOR and isinstance(cell, _SEQUENCES):
        numbers = [0 if leaf is None or leaf != leaf else leaf for leaf in _leaves(cell)]
        if not any(isinstance(number, str) for number in numbers):
            return np.array(numbers, np.float64)
    return list(_pairs(cell, ""))


def nested_of(table: Table, column: Column) -> list[Any]:
    """Return the cells of a column of lists or dicts, as flat features that are ready to hash.

    Strings of JSON are parsed, nesting is flattened, and a blank cell gives None.
    """
    if isinstance(stored := stored_cells(table, column.name), NestedCells):
        cells = stored.cells
    else:
        objects = np.full(table.row_count, None)
        for rows, piece in stored:
            objects[rows] = piece.to_pylist()
        cells = objects.tolist()
    features, causes = [None] * table.row_count, {}
    for row, cell in enumerate(cells):
        try:
            features[row] = _features(cell, column)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            causes[row] = str(error)
    if causes:
        table.reject(np.isin(range(table.row_count), [*causes]), causes.__getitem__, column.name)
    return features
