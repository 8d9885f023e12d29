"""This module defines `Column` and `Kind`, and the spellings of missing, true and false."""

from __future__ import annotations

import contextlib
import functools
from enum import StrEnum
from typing import NamedTuple

#: Spreadsheets, R, pandas and databases write a missing value in these ways.
USUAL_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
#: Among numbers or dates these cannot be values, so they are always missing, in any letter case.
MISSING_AMONG_NUMBERS = (
    *("", "?", "-", "--", "–", "—", ".", "..", "\\n", "nat", "n.a.", "-nan", "+nan"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    *dict.fromkeys(map(str.lower, USUAL_MISSING)),
)
#: These name the types of None, and of pandas' nulls.
NULL_TYPES = ("NoneType", "NAType", "NaTType")
TRUE, FALSE = ("True", "true", "TRUE"), ("False", "false", "FALSE")
#: Dates are read as the seconds since 1970.
DAY_SECONDS = 86400
#: This stands for a decimal mark, or an order of day and month, that training never showed.
UNSETTLED = "?"


class Kind(StrEnum):
    """A `Kind` says what a column holds, which decides its features."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    CATEGORY = "category"
    TEXT = "text"
    FEATURES = "features"  # Each cell is a list or a dict of features.
    VECTOR = "vector"  # The same, but a list of whole numbers holds values, and not ids.
    EMPTY = "empty"  # The column has had no value so far.
    IDENTIFIER = "identifier"  # The column only tells rows apart, so it is left out.
    IGNORED = "ignored"  # The user has left the column out.


NUMERIC = (Kind.NUMBER, Kind.BOOLEAN, Kind.DATE)
STRINGS = (Kind.CATEGORY, Kind.TEXT)
NESTED = (Kind.FEATURES, Kind.VECTOR)
LEFT_OUT = (Kind.IDENTIFIER, Kind.IGNORED)


class Column(NamedTuple):
    """A `Column` holds all the settings that are needed to read one column's cells."""

    name: str
    kind: Kind
    #: Whether every dict must have the key.
    is_required: bool = False
    #: The edges between a number's bins.
    edges: tuple[float, ...] = ()
    #: The cells that mean "no value", besides blank ones and `MISSING_AMONG_NUMBERS`.
    missing: tuple[str, ...] = ()
    #: These say how to read 2.500 and 02/03/2024. Models of release 0.4.0 may have None for them.
    decimal_mark: str | None = UNSETTLED
    date_order: str | None = UNSETTLED
    #: "date", "uuid", "float32" or "float64", where containers spell the same value differently.
    value_type: str = ""
    #: The first and the last date in training. Outside them, the trend stays level.
    date_range: tuple[float, ...] = ()


@functools.lru_cache(maxsize=64)
def numbers_among(marks: tuple[str, ...]) -> list[float]:
    """Return as floats those spellings of "missing" in ``marks`` that are numbers, such as -999."""
    numbers = []
    for mark in marks:
        with contextlib.suppress(ValueError):
            numbers.append(float(mark))
    return numbers
