"""What a column is, and the words that mean the same in any table."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple

#: As spreadsheets, R and pandas write a missing value.
BLANKS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>")
#: Dates are read as the seconds since 1970.
DAY_SECONDS = 86400
TRUE, FALSE = ("True", "true", "TRUE"), ("False", "false", "FALSE")


class Kind(StrEnum):
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    CATEGORY = "category"
    TEXT = "text"
    FEATURES = "features"  # Each cell is a list or a dict of them.
    VECTOR = "vector"  # The same, but a list of whole numbers is values, and not ids.
    EMPTY = "empty"  # So far.


NUMERIC = (Kind.NUMBER, Kind.BOOLEAN, Kind.DATE)
STRINGS = (Kind.CATEGORY, Kind.TEXT)
NESTED = (Kind.FEATURES, Kind.VECTOR)


class Column(NamedTuple):
    """A dict may leave out one that is not ``is_required``."""

    name: str
    kind: Kind
    is_required: bool = False
    edges: tuple[float, ...] = ()  # Between a number's bins.
    date_format: str = ""  # For dates that were not written as 2024-12-31.
