"""Numbers and dates as people write them. Each function takes trimmed Arrow strings.

A whole column is read in one way. Where two ways would do, it is refused.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_DECORATION = r"[$€£¥\s\x{a0}\x{202f}]"
NUMBER_LIKE = r"^[-+−(]?[$€£¥]?\s?[-−]?[.,]?\d[\d.,'\s\x{a0}\x{202f}]*(e[-+]?\d+)?\s?[%$€£¥]?\)?$"
_EXPONENT = r"([eE][-+]?\d+)?$"
_WITH_POINT = r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)" + _EXPONENT
_WITH_COMMA = r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)" + _EXPONENT
_OR_CATEGORIES = "leave it blank if it is unknown, or name the column as categorical"

_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[aApP][mM])?"
_ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
_YEAR_FIRST = r"\d{4}[-/.](0?[1-9]|1[0-2])[-/.](0?[1-9]|[12]\d|3[01])"
_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
ISO_DATE = rf"^({_YEAR_FIRST}([T ]{_TIME}({_ZONE})?)?|[12]\d{{3}}-(0[1-9]|1[0-2])|{_CLOCK})$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
OTHER_DATE = (
    rf"^(\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?"
    rf"|{_MONTH} \d\d?,? \d{{4}})( {_TIME})?$"
)
_DAY_FORMATS = (
    *("%Y-%m-%d", "%d-%m-%y", "%m-%d-%y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%y", "%d-%b-%Y", "%b-%d-%Y"),
)
_TIME_FORMATS = ("%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p")


class Unreadable(Exception):
    """Its arguments are the row and the cause."""


def _first(flags: Any) -> int | None:
    rows = np.flatnonzero(flags.fill_null(False).to_numpy(zero_copy_only=False))
    return int(rows[0]) if len(rows) else None


def _replaced(strings: Any, *rules: tuple[str, str]) -> Any:
    for pattern, replacement in rules:
        strings = pc.replace_substring_regex(strings, pattern, replacement)
    return strings


def parse_numbers(strings: Any, decimal_mark: str) -> Any:
    """With a decimal point or comma, separated thousands, a currency or a percent sign.

    ``decimal_mark`` is as a `Table` has it.

    >>> parse_numbers(pa.array(["1.234,5 €", None, "12%", "true"]), "").to_pylist()
    [1234.5, None, 0.12, 1.0]
    """
    bare = _replaced(
        strings,
        (f"{_DECORATION}|'|%$", ""),
        (r"^(?:−(.*)|\((.*)\))$", r"-\1\2"),
        ("(?i)^true$", "1"),
        ("(?i)^false$", "0"),
    )
    point, comma = (
        _first(pc.invert(pc.match_substring_regex(bare, it))) for it in (_WITH_POINT, _WITH_COMMA)
    )
    if point is not None and comma is not None:
        row = max(point, comma)
        raise Unreadable(row, f"'{strings[row]}' is not a number: {_OR_CATEGORIES}")
    marks = "[.,]" if decimal_mark in (",", "?") else ","
    doubtful = _first(pc.match_substring_regex(bare, marks)) if point == comma else None
    if doubtful is not None and decimal_mark != ",":
        cause = f"the mark in '{strings[doubtful]}' may be for decimals or thousands"
        raise Unreadable(doubtful, f"{cause}: write such numbers as 1234 or 1.2340")
    if point is not None or doubtful is not None:
        bare = _replaced(bare, (r"\.", ""), (",", "."))
    numbers = _replaced(bare, (r",|^\+", "")).cast(pa.float64())
    return pc.if_else(pc.ends_with(strings, "%"), pc.divide(numbers, 100), numbers)


def _parts(strings: Any) -> tuple[Any, Any]:
    """The days, with dashes between their parts, and the times."""
    days = _replaced(
        strings,
        (f"(^|[T ]){_TIME}({_ZONE})?$", ""),
        ("[/., ]+", "-"),
        ("^$", "1970-1-1"),
        (r"^(\d{4}-\d\d)$", r"\1-1"),
    )
    times = _replaced(strings, ("^[^:]*$", "0:00"), (f"^(?:[^:]*[T ])?({_TIME}).*", r"\1"))
    return days, _replaced(times, (r"\.\d+| ", ""))


def _parsed(strings: Any, pattern: str) -> Any:
    """Null where the pattern does not fit, or the day does not exist."""
    dates = pc.strptime(strings, pattern, "s", error_is_null=True)
    if "%d" not in pattern:
        return dates
    # strptime takes 30 February for 2 March, and the 24 of 1-2-24 for the year 24.
    place = pattern.split("-").index("%d")
    days = _replaced(strings, (f"^(?:[^-]*-){{{place}}}0?([^-]*).*", r"\1"))
    is_real = pc.equal(pc.day(dates).cast(days.type), days)
    return pc.if_else(pc.and_(is_real, pc.greater(pc.year(dates), 999)), dates, None)


def date_format_of(strings: Any) -> str:
    """The one that reads all the days; empty for the usual one, which needs no remembering."""
    distinct = _parts(strings.unique().drop_null())[0]
    readings = {it: _parsed(distinct, it) for it in _DAY_FORMATS}
    fewest = min(it.null_count for it in readings.values())
    best, *others = (it for it in readings if readings[it].null_count == fewest)
    if not fewest and any(not readings[it].equals(readings[best]) for it in others):
        row = _first(strings.is_valid()) or 0
        cause = f"'{strings[row]}' may have the day or the month first"
        raise Unreadable(row, f"{cause}: write dates as 2024-12-31, or name them as categorical")
    return "" if best == _DAY_FORMATS[0] else best


def parse_dates(strings: Any, day_format: str) -> Any:
    """Timestamps, to the second and without their zones. ``day_format`` is the one in training.

    >>> str(parse_dates(pa.array(["31/12/2024 6:30 PM"]), "")[0])
    '2024-12-31 18:30:00'
    """
    try:
        return strings.cast(pa.timestamp("s"))
    except pa.ArrowInvalid:
        encoded = strings.dictionary_encode()
    days, times = _parts(encoded.dictionary)
    dates = _parsed(days, day_format or _DAY_FORMATS[0])
    if dates.null_count and dates.null_count == len(dates):
        # The year first leaves no doubt, but day and month never swap after training.
        dates = _parsed(days, (not day_format and date_format_of(strings)) or _DAY_FORMATS[0])
    clock = pc.coalesce(*(_parsed(times, it) for it in _TIME_FORMATS))
    result = pc.add(dates, pc.subtract(clock, pc.floor_temporal(clock))).take(encoded.indices)
    if (row := _first(pc.and_(result.is_null(), strings.is_valid()))) is not None:
        raise Unreadable(row, f"'{strings[row]}' is not a date like the others: {_OR_CATEGORIES}")
    return result
