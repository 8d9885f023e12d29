"""These functions read numbers and dates as people write them, from trimmed Arrow strings.

Some strings can be read in two ways, such as 2.500 and 02/03/2024. The functions here give both
readings, and leave the choice to the schema.
"""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.kernels import Array
from features.tables.arrays import distinct_of, matches, to_numpy, with_nulls
from features.tables.columns import DAY_SECONDS

_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
# Any three capitals could be a product's code, as in "SKU 12", so the currencies are listed.
_CURRENCY_CODES = (
    "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KRW"
    " MXN MYR NGN NOK NZD PEN PKR PLN RMB RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY_WORDS = r"zł|zl|kr\.?|kč|lei|лв\.?|руб\.?|грн\.?|s?fr\.|rs\.?|rp|euros?|(?-i:Ft|TL)|円|元"
_CURRENCY = (
    rf"(?:(?:US|[ACRS]|NZ|HK)?\p{{Sc}}|{'|'.join(_CURRENCY_CODES.split())}|{_CURRENCY_WORDS})"
)


def _number_pattern(mark: str, other_mark: str) -> str:
    """Return the pattern of numbers with this decimal mark, whose thousands may be separated."""
    groups = "|".join(rf"(?:{gap}\d{{3}})+" for gap in (other_mark, _SPACE, "['’]"))
    lakhs = rf"[1-9]\d?(?:{other_mark}\d\d)+{other_mark}\d{{3}}|" * (other_mark == ",")
    whole = rf"(?:\d+|{lakhs}[1-9]\d{{0,2}}(?:{groups}))"
    digits = rf"(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?"
    amount = rf"(?:{_CURRENCY}{_SPACE}*[-−]?)?{digits}(?:{_SPACE}*(?:%|{_CURRENCY}))?"
    # Accountants write a minus as brackets, or after the number. In Europe, 5,- is a round price.
    negative = rf"(?:{_CURRENCY}{_SPACE}*)?\({amount}\)|{whole}{mark}\d+-"
    round_price = rf"(?:{_CURRENCY}{_SPACE}*)?{whole}{mark}[-–](?:{_SPACE}*{_CURRENCY})?"
    return rf"^(?:[-+−]?{amount}|{negative}|{round_price})$"


_NUMBER_WITH = {".": _number_pattern(r"\.", ","), ",": _number_pattern(",", r"\.")}
NUMBER = "|".join(_NUMBER_WITH.values())
#: These numbers mean one thing with a decimal point, and another with a decimal comma.
AMBIGUOUS_NUMBER = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_HALF = rf"{_SPACE}?[ap]\.?m\.?"
_ZONE = r" ?(?:Z|UTC|(?-i:[A-Z]{1,3}T))?(?:[-+]\d\d(?::?\d\d)?)?"
_TIME = rf"(?:[01]?\d|2[0-4]):[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?:{_HALF})?{_ZONE}"
_THEN_TIME = rf"(?:(?:T|,? +| at ){_TIME})?"
_YEAR_FIRST = r"\d{4}[-/.](?:0?[1-9]|1[0-2])[-/.](?:0?[1-9]|[12]\d|3[01])"
_YEAR_LAST = (
    rf"\d\d?(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?)\d{{4}}|[0-3]\d\.[01]\d\.\d\d"
    rf"|\d\d?/\d\d?/\d\d|\d\d?[- ]{_MONTH},?[- ]\d\d(?:\d\d)?"
    rf"|{_MONTH}\.? \d\d?,? \d{{4}}"
)
ISO_DATE = rf"^(?:{_YEAR_FIRST}(?:{_THEN_TIME}|T[0-2]\d)|[12]\d{{3}}-(?:0[1-9]|1[0-2])|{_TIME})$"
DATE = rf"{ISO_DATE}|^{_WEEKDAY}(?:{_YEAR_LAST}){_THEN_TIME}$"
_DAY_PARTS = re.compile(r"(?i)(?:[a-z]+,? )??(\w+)[-/., ]+(\w+)(?:[-/., ]+(\d+))?")
_CLOCK_PARTS = re.compile(r"(?i)(\d+):(\d+)(?::(\d+))?(?:\s?([ap])\.?m)?")
_LAST_SHORT_YEAR = 68  # As in POSIX, 68 is 2068 and 69 is 1969.


def _replaced(strings: pa.Array, pattern: str, replacement: str = "") -> pa.Array:
    return pc.replace_substring_regex(strings, f"(?i){pattern}", replacement)


def read_numbers(strings: pa.Array, decimal_mark: str) -> Array:
    """Parse the strings as numbers with this decimal mark. Any other string gives NaN.

    A number may have separated thousands, a currency, a percent sign, or brackets for its minus.

    >>> read_numbers(pa.array(["1.234,5 zł", "(12%)", "10 11", "1.5"]), ",").tolist()
    [1234.5, -0.12, nan, nan]
    """
    strings = with_nulls(strings, ~matches(strings, _NUMBER_WITH[decimal_mark]))
    thousands_mark = "," if decimal_mark == "." else r"\."
    bare = _replaced(strings, rf"[.,]-|{_CURRENCY}|{_SPACE}|{thousands_mark}|['’%()−–]|^[-+]|-$")
    sizes = abs(to_numpy(pc.replace_substring(bare, ",", ".")))
    sizes = np.where(matches(strings, r"%\)?$"), sizes / 100, sizes)
    return np.where(matches(strings, r"^\D*[-−(]|\d-$"), -sizes, sizes)


def decimal_marks_shown(strings: pa.Array) -> set[str]:
    """Return the decimal marks ("." or ",") that the unambiguous numbers among the strings use.

    >>> decimal_marks_shown(pa.array(["2.500", "10,50", "7"]))
    {','}
    """
    with_point, with_comma = (matches(strings, pattern) for pattern in _NUMBER_WITH.values())
    is_shown = {".": with_point & ~with_comma, ",": with_comma & ~with_point}
    return {mark for mark, cells in is_shown.items() if cells.any()}


def _day_number(year: str, month: str, day: str) -> float:
    """Return the days since 1970, or NaN if there is no such day."""
    number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    century = 0 if len(year) > 2 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
    try:
        return int(np.datetime64(f"{int(year) + century:04}-{number:02}-{int(day):02}").view("i8"))
    except ValueError:
        return np.nan


def _days(text: str) -> tuple[float, float]:
    """Parse a date into days since 1970 in two ways: as day first, and as month first."""
    if not (match := _DAY_PARTS.fullmatch(text)):  # Only a time is given.
        return 0, 0
    first, second, third = match.groups("1")
    if first.isdigit() and len(first) == 4:
        return (_day_number(first, second, third),) * 2
    if not first.isdigit():
        return (_day_number(third, first, second),) * 2
    if not second.isdigit():
        return (_day_number(third, second, first),) * 2
    return _day_number(third, second, first), _day_number(third, first, second)


def _seconds(text: str) -> float:
    """Return the seconds since midnight that a time names."""
    if not (match := _CLOCK_PARTS.match(text)):
        return 0
    hours, minutes, seconds, half = match.groups()
    hour = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
    return hour * 3600 + int(minutes) * 60 + int(seconds or 0)


def read_dates(strings: pa.Array) -> dict[str, Array]:
    """Parse dates into seconds since 1970, both day first ("dmy") and month first ("mdy").

    Return a dict of the two arrays, with NaN where a string is not a date in that order. Times are
    taken as written, and any time zone is ignored.

    >>> read_dates(pa.array(["2/1/1970, 1:00 PM", "1970-01-01T00:01+02:00", "13/1/70"]))["mdy"]
    array([2.7252e+06, 6.0000e+01,        nan])
    """
    strings = _replaced(strings, rf"^({_YEAR_FIRST}[T ]\d\d)$", r"\1:00")  # As Arrow reads it.
    strings = with_nulls(strings, ~matches(strings, DATE))
    # There are few distinct days and few distinct times, even where no two cells are the same.
    days, day_of = distinct_of(_replaced(strings, rf"(?:^|T|,? +| at ){_TIME}$"))
    clocks, fractions = _replaced(strings, r"^[^:]*$|^[^:]*[T ]"), np.zeros(len(strings))
    if (has_fraction := matches(clocks, r"[.,]\d")).any():
        digits = _replaced(with_nulls(clocks, ~has_fraction), r".*[.,](\d+).*", r"0.\1")
        clocks, fractions = _replaced(clocks, r"[.,]\d+"), to_numpy(digits, null=0)
    times, time_of = distinct_of(clocks)
    seconds = np.array([*map(_seconds, times.to_pylist()), np.nan])[time_of]
    readings = np.array([*map(_days, days.to_pylist()), (np.nan, np.nan)])[day_of] * DAY_SECONDS
    day_first, month_first = readings.T + seconds + fractions
    return {"dmy": day_first, "mdy": month_first}


def date_orders_shown(strings: pa.Array) -> set[str]:
    """Return the orders ("dmy" or "mdy") that the unambiguous dates use, as 13/1/70 uses "dmy"."""
    readings = read_dates(strings)
    day_first, month_first = (~np.isnan(seconds) for seconds in readings.values())
    is_shown = {"dmy": day_first & ~month_first, "mdy": month_first & ~day_first}
    return {order for order, cells in is_shown.items() if cells.any()}
