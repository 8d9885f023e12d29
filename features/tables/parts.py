"""This module names the parts of a cell that give features, and finds the parts of a date."""

from __future__ import annotations

import calendar
import math

from features.kernels import jit
from features.tables.columns import DAY_SECONDS, Kind

#: What a feature says of its cell. Those from `MISSING` to `HOUR` are hashed by these names.
PART_NAMES = ("(missing)", "(bin)", "(month)", "(day)", "(weekday)", "(hour)")
MISSING, BIN, MONTH, DAY, WEEKDAY, HOUR, VALUE, WORD, INNER, TERM = range(10)
DATE_PARTS = MONTH, DAY, WEEKDAY, HOUR
#: An axis of a term can read these parts of a column.
PARTS_OF_AXES = {
    Kind.NUMBER: (VALUE,),
    Kind.BOOLEAN: (VALUE,),
    Kind.DATE: (VALUE, *DATE_PARTS),
    Kind.CATEGORY: (WORD,),
}
_HOUR_SECONDS = 3600


@jit
def date_parts(seconds: float) -> tuple[int, int, int, int]:
    """Return the `DATE_PARTS` of the time that is so many ``seconds`` after the start of 1970."""
    days, rest = divmod(math.floor(seconds), DAY_SECONDS)
    # Counting from 1 March puts the leap day last, and the calendar repeats in 146,097 days.
    day = (days + 719468) % 146097
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    month = (5 * day + 2) // 153
    day -= (153 * month + 2) // 5
    return (month + 2) % 12 + 1, day + 1, (days + 3) % 7, rest // _HOUR_SECONDS


def date_part_name(part: int, number: int) -> str:
    """Return the name of one value of a date's part, such as "May" or "hour 7"."""
    if part in (MONTH, WEEKDAY):
        return (calendar.month_name if part == MONTH else calendar.day_name)[number]
    return f"{PART_NAMES[part][1:-1]} {number}"
