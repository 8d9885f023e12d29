"""Guesses what a column is, and reads its cells as that, whatever their type. Arrow loops."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.kernels import Array
from features.tables.columns import BLANKS, Column, Kind
from features.tables.spellings import (
    ISO_DATE,
    NUMBER_LIKE,
    OTHER_DATE,
    Unreadable,
    date_format_of,
    parse_dates,
    parse_numbers,
)
from features.tables.table import COLLECTIONS, Table

_SAMPLE_SIZE, _FEW_DICTS = 2000, 32
_SURELY_PROSE = 4  # Words in a cell.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|\p{{Thai}}{{1,5}}|[^\s{_UNSPACED}\p{{Thai}}]+"
_IS_NO_WORD = re.compile(r"(?i)$|[-+.,\d]+$|true$|false$")
_NUMBERS = float, int, bool, type(None)
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: Types of pandas' that are read as it prints them, since dicts and files hold them so.
_IS_RANGE = re.compile("(?i)interval|period")
_NO_VALUE = re.compile("NoneType|NAType|NaTType")


def typed(table: Table, name: str) -> tuple[Any, bool]:
    """The cells as an Arrow array, or a list if they are nested; and whether their type is known.

    It is not in a CSV, nor for Python objects of mixed types. The array then holds strings.
    """
    if name not in table.converted:
        table.converted[name] = _typed(table.cells(name), table.container != "csv")
    return table.converted[name]


def _typed(cells: Any, is_typed: bool) -> tuple[Any, bool]:
    of_type = getattr(cells, "dtype", None)
    if of_type == np.dtype(object):
        cells = cells.tolist()
    elif _IS_RANGE.match(str(getattr(getattr(of_type, "categories", cells), "dtype", ""))):
        cells = (
            cells.astype(object)
            .map(str, na_action="ignore")
            .astype("category" if of_type == "category" else str)
        )
    if isinstance(cells, list):
        types = set(map(type, cells))
        if any(issubclass(it, COLLECTIONS) for it in types):
            return cells, True
        if any(_IS_RANGE.match(it.__name__) for it in types):
            cells = [None if _NO_VALUE.match(type(it).__name__) else str(it) for it in cells]
    try:
        is_arrow = isinstance(cells, (pa.Array, pa.ChunkedArray))
        array = cells if is_arrow else pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        texts = [str(it).encode(errors="replace") for it in cells]
        is_missing = np.array([bool(_NO_VALUE.match(type(it).__name__)) for it in cells])
        array, is_typed = pa.array(texts, pa.large_string(), mask=is_missing), False
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else _joined(array)
    return (array.to_pylist() if pa.types.is_nested(array.type) else array), is_typed


def _joined(chunks: Any) -> Any:
    return (chunks.cast(pa.large_string()) if _is_string(chunks.type) else chunks).combine_chunks()


def _is_string(of_type: Any) -> bool:
    return "string" in str(of_type) and not pa.types.is_dictionary(of_type)


def _decoded(array: Any) -> Any:
    """Without a dictionary, and with any strings in a layout that Arrow computes on."""
    if pa.types.is_dictionary(array.type):
        return _decoded(array.dictionary).take(array.indices)
    if pa.types.is_binary_view(array.type):
        return array.cast(pa.large_binary())
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def is_blank(array: Any) -> Array:
    array = _decoded(array)
    blank = array.is_null(nan_is_null=True)
    if _is_string(array.type):
        blank = pc.or_(blank, pc.is_in(pc.utf8_trim_whitespace(array), pa.array(["", *BLANKS])))
    return blank.to_numpy(zero_copy_only=False)


def _few_plain_cells(table: Table, name: str, *types: type) -> list[Any] | None:
    """Those of a few dicts, if they have these types. Python is done before Arrow has started."""
    if not 0 < len(table.dicts) <= _FEW_DICTS:
        return None
    cells = table.cells(name)
    return cells if all(type(it) in types for it in cells) else None


def _sample(array: Any) -> Any:
    """Some cells that are not blank, from all over the column."""
    array = (array if pa.types.is_dictionary(array.type) else _decoded(array)).drop_null()
    spread = array.take(np.arange(0, len(array), max(1, len(array) // _SAMPLE_SIZE)))
    for some in (spread, array):
        if len(some := _decoded(some).filter(~is_blank(some))):
            break
    return some


def guess(table: Table, name: str) -> tuple[Kind, str]:
    """A column's kind, and the format of its dates."""
    array, is_typed = typed(table, name)
    if isinstance(array, list):
        return (Kind.VECTOR if _holds_vectors(array) else Kind.FEATURES), ""
    of_type, types = array.type, pa.types
    if not len(sample := _sample(array)):
        return Kind.EMPTY, ""
    if types.is_boolean(of_type):
        return Kind.BOOLEAN, ""
    if types.is_date(of_type) or types.is_timestamp(of_type) or types.is_time(of_type):
        return Kind.DATE, ""
    if (types.is_primitive(of_type) or types.is_decimal(of_type)) and not types.is_interval(
        of_type
    ):
        return Kind.NUMBER, ""
    if not _is_string(of_type):
        return Kind.CATEGORY, ""
    kind = _kind_of_strings(pc.utf8_trim_whitespace(sample), is_typed)
    if kind != Kind.DATE:
        return kind, ""
    return kind, _located(table, name, date_format_of, _without_blanks(_decoded(array)))


def _holds_vectors(cells: list[Any]) -> bool:
    lists = [it for it in cells[:_SAMPLE_SIZE] if isinstance(it, COLLECTIONS)]
    if not all(isinstance(it, (list, tuple, np.ndarray)) for it in lists):
        return False
    types = set(map(type, itertools.chain.from_iterable(lists)))
    return all(issubclass(it, Real) for it in types) and bool(types - {int})


def _kind_of_strings(sample: Any, is_typed: bool) -> Kind:
    distinct = sample.unique()

    def count(pattern: str) -> int:
        return pc.match_substring_regex(distinct, pattern, ignore_case=True).true_count

    def is_mostly(pattern: str) -> bool:
        """The few others are then refused as mistakes, rather than making categories of all."""
        found = count(pattern)
        return len(distinct) - found <= (max(1, found // 10) if found >= 4 else 0)

    if not is_typed and count("^(true|false)$") == len(distinct):
        return Kind.BOOLEAN
    if is_mostly(f"{ISO_DATE}|{OTHER_DATE}"):
        return Kind.DATE
    if not is_typed and is_mostly(NUMBER_LIKE) and not count(r"^0\d\d+$"):  # Those are codes.
        return Kind.NUMBER
    return Kind.TEXT if _is_prose(sample) else Kind.CATEGORY


def _is_prose(sample: Any) -> bool:
    """Long cells, unless a few recur; or phrases, if hardly any does."""
    words = pc.mean(pc.count_substring_regex(sample, _WORD)).as_py()
    novelty = len(sample.unique()) / len(sample)
    return (words >= 4 and novelty > 0.02) or (words > 1.5 and novelty > 0.5 and len(sample) > 50)


def is_prose(table: Table, name: str) -> bool:
    """Whether later cells of a category show that it is text."""
    array, _ = typed(table, name)
    if isinstance(array, list) or not _is_string(array.type) or not len(array := _sample(array)):
        return False
    return pc.mean(pc.count_substring_regex(array, _WORD)).as_py() >= _SURELY_PROSE


def _located(table: Table, name: str, read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except Unreadable as error:
        raise table.fault(name, *error.args) from None


def _without_blanks(strings: Any) -> Any:
    return pc.if_else(is_blank(strings), None, pc.utf8_trim_whitespace(strings))


def _flat(table: Table, column: Column) -> Any:
    array, _ = typed(table, column.name)
    if isinstance(array, list):
        row = next((at for at, it in enumerate(array) if isinstance(it, COLLECTIONS)), 0)
        raise table.fault(column.name, row, f"it holds a list or a dict, and not a {column.kind}")
    return array


def _plain_numbers(strings: Any, decimal_mark: str) -> Any:
    """None unless all are written plainly. Most are, and Arrow reads those many times faster."""
    if decimal_mark in (",", "?") and ord(".") in bytes_of(strings)[0]:
        return None
    with contextlib.suppress(pa.ArrowInvalid):
        return strings.cast(pa.float64())
    with contextlib.suppress(pa.ArrowInvalid):
        return _without_blanks(strings).cast(pa.float64())
    return None


def numbers_of(table: Table, column: Column) -> Array:
    """NaN for a blank. A date is the seconds since 1970, by its own clock."""
    if column.kind != Kind.DATE and (cells := _few_plain_cells(table, column.name, *_NUMBERS)):
        with contextlib.suppress(OverflowError):
            return np.array(cells, np.float64)
    array, types = _decoded(_flat(table, column)), pa.types
    if types.is_time(array.type):
        array = array.cast(pa.string())
    if _is_string(array.type) and column.kind == Kind.DATE:
        array = _located(
            table, column.name, parse_dates, _without_blanks(array), column.date_format
        )
    elif _is_string(array.type):
        numbers = _plain_numbers(array, table.decimal_mark)
        if numbers is None:
            numbers = _located(
                table, column.name, parse_numbers, _without_blanks(array), table.decimal_mark
            )
        array = numbers
    is_date = types.is_date(array.type) or types.is_timestamp(array.type)
    is_number = types.is_primitive(array.type) or types.is_decimal(array.type)
    if (is_date != (column.kind == Kind.DATE) or not is_number) and not (
        blank := is_blank(array)
    ).all():
        row = int(blank.argmin())
        raise table.fault(column.name, row, f"{array[row]} is not a {column.kind}, as in training")
    if types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    if getattr(array.type, "tz", None):
        array = pc.local_timestamp(array)
    ticks = _TICKS[getattr(array.type, "unit", "s")]
    if types.is_temporal(array.type):
        array = array.view(pa.int64())
    elif types.is_decimal(array.type):  # The direct cast rounds 2.10 to another number than 2.1.
        array = array.cast(pa.string())
    numbers = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return numbers if ticks == 1 else numbers / ticks


def text_of(table: Table, column: Column) -> tuple[Array, Array]:
    """As `bytes_of` the cells. The same text has the same bytes, and a blank has none."""
    cells = _few_plain_cells(table, column.name, str)
    if not (cells and (text := "".join(cells)).isascii()):
        return bytes_of(_strings_of(table, column))
    encoded = (text.lower() if column.kind == Kind.TEXT else text).encode()
    return np.frombuffer(encoded, np.uint8), np.array([0, *itertools.accumulate(map(len, cells))])


def _strings_of(table: Table, column: Column) -> Any:
    array = _decoded(_flat(table, column))
    if pa.types.is_floating(array.type):
        numbers = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        is_whole = (np.floor(numbers) == numbers) & (abs(numbers) < 2**63)
        whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        array = pc.if_else(is_whole, whole, array.cast(pa.string()))
    if not _is_string(array.type):
        try:
            array = array.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            texts = [None if it is None else str(it) for it in array.to_pylist()]
            array = pa.array(texts, pa.large_string())
    if array.null_count:
        array = array.fill_null("")
    text = np.frombuffer(array.buffers()[2] or b"", np.uint8)
    if text.max(initial=0) >= 0x80:
        array = pc.utf8_normalize(array, "NFC")
        return pc.utf8_lower(array) if column.kind == Kind.TEXT else array
    return pc.ascii_lower(array) if column.kind == Kind.TEXT else array


def distinct_cells(table: Table, name: str) -> tuple[list[Any], Array]:
    """The distinct cells, and each row's place among them; -1 for a blank.

    Words such as None may well be labels, so only a CSV's NA is a blank, or any among numbers.
    """
    array = _decoded(_flat(table, Column(name, Kind.CATEGORY)))
    encoded = (
        pc.utf8_trim_whitespace(array) if _is_string(array.type) else array
    ).dictionary_encode()
    found = encoded.dictionary.to_pylist()
    blanks: tuple[str, ...] = ("", "NA") if table.container == "csv" else ("",)
    if table.container == "csv" and all(it in BLANKS or _IS_NO_WORD.match(it) for it in found):
        blanks += BLANKS
    is_kept = np.array([it == it and it not in blanks for it in found] + [False])
    places = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    indices = np.nan_to_num(encoded.indices.to_numpy(zero_copy_only=False), nan=-1).astype(int)
    return list(itertools.compress(found, is_kept)), places[indices]


def nested_of(table: Table, column: Column) -> list[Any]:
    """The cells as a dict of features would hold them; None for a blank."""
    cells, _ = typed(table, column.name)
    if not isinstance(cells, list):
        cells = cells.to_pylist()
    cells = [it if isinstance(it, COLLECTIONS) or it == it else None for it in cells]
    if column.kind != Kind.VECTOR:
        return cells
    return [np.asarray(it, object) if isinstance(it, (list, tuple)) else it for it in cells]


def bytes_of(strings: Any) -> tuple[Array, Array]:
    """The strings end to end, and their offsets."""
    _, offsets, text = strings.buffers()
    of_type = np.int64 if pa.types.is_large_string(strings.type) else np.int32
    offsets = np.frombuffer(offsets, of_type)[strings.offset :][: len(strings) + 1]
    return np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]
