"""This module infers from the training rows what each column is, and how its cells are written."""

from __future__ import annotations

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.tables.arrays import (
    are_among,
    bytes_of,
    decoded,
    flags_of,
    from_numpy,
    is_string,
    matches,
    to_numpy,
)
from features.tables.cells import (
    NestedCells,
    has_byte,
    has_commas,
    holds_vectors,
    is_date_type,
    is_missing_number,
    is_number_type,
    marks_shown,
    pieces_of,
    plain_numbers,
    stored_cells,
    strings_of,
)
from features.tables.columns import UNSETTLED, USUAL_MISSING, Column, Kind
from features.tables.spellings import DATE, ISO_DATE, NUMBER, date_orders_shown
from features.tables.table import Table

_SAMPLE_SIZE = 2000
#: Cells with this many words, on average, are prose.
_PROSE_WORDS = 4
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|\p{{Thai}}{{1,5}}|[^\s{_UNSPACED}\p{{Thai}}]+"
_UUID = r"^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$"
_CODE = r"^0\d\d+$"
_IDENTIFIER_NAME = re.compile(
    r"(?i)(^|[\W_])(id|uuid|guid|key|idx|nr|no)\.?$|^id[\W_]|(?-i:[a-z]I[dD]$|^I[dD][A-Z])"
    r"|^(#|index|serial|lp\.?|(row|record|line|case|sample|serial)[\W_]?(num|number|names?|index)?)$"
    r"|^(row|record|user|customer|client|order|item|case|sample|patient|passenger|obj(ect)?)id$"
)


def _sample(cells: pa.Array) -> pa.Array:
    """Return a sample of non-blank cells from all over the column. Strings are trimmed."""
    step = len(cells) // _SAMPLE_SIZE
    for sample in (
        [cells.take(from_numpy(np.arange(0, len(cells), step))), cells] if step else [cells]
    ):
        sample = decoded(sample)
        is_blank = flags_of(sample.is_null(nan_is_null=True))
        if is_string(sample.type):
            sample = pc.utf8_trim_whitespace(sample)
            is_blank |= are_among(sample, ("", *USUAL_MISSING))
        if not is_blank.all():
            break
    return sample.filter(from_numpy(~is_blank))


def has_values(table: Table, name: str) -> bool:
    """Return whether a column has a cell that is not blank."""
    if isinstance(stored := stored_cells(table, name), NestedCells):
        return any(cell is not None for cell in stored.cells)
    return any(len(_sample(piece.cells)) for piece in stored)


def has_blanks(table: Table, column: Column) -> bool:
    """Return whether a column has a null cell."""
    return sum(len(cells) - cells.null_count for _, cells in pieces_of(table, column)) < (
        table.row_count
    )


def guess_kind(table: Table, name: str) -> Kind:
    """Return what a column seems to hold."""
    if isinstance(stored := stored_cells(table, name), NestedCells):
        return Kind.VECTOR if holds_vectors(stored) else Kind.FEATURES
    is_typed = table.container != "csv"
    if not is_typed and _are_plain_numbers(stored[0].cells):
        return Kind.NUMBER
    types = [cells.type for _, cells in stored if len(_sample(cells))]
    if not types:
        return Kind.EMPTY
    tests = pa.types.is_boolean, is_number_type, is_date_type
    for kind, has_kind in zip((Kind.BOOLEAN, Kind.NUMBER, Kind.DATE), tests):
        if all(map(has_kind, types)):
            return kind
    if len(types) == 1 and not is_string(types[0]):
        return Kind.CATEGORY
    sample = _sample(strings_of(table, Column(name, Kind.CATEGORY)))
    return _kind_of_strings(sample, is_typed and len(types) == 1, table.options.missing or ())


def _are_plain_numbers(strings: pa.Array) -> bool:
    """Return whether the strings are all plain numbers, and none has a leading zero as in 007.

    This quick test settles most columns of a CSV.
    """
    if (numbers := plain_numbers(strings)) is None or np.isnan(numbers).all():
        return False
    text, offsets = bytes_of(strings)
    starts = offsets[:-1][offsets[1:] - offsets[:-1] > 2]
    return not ((text[starts] == ord("0")) & (text[starts + 1] != ord("."))).any()


def _kind_of_strings(sample: pa.Array, is_typed: bool, marks: tuple[str, ...]) -> Kind:
    """Guess a column's `Kind` from a sample of its strings. ``marks`` are spellings of "missing".

    ``is_typed`` is true for a format that can store numbers as numbers, as a frame can and a CSV
    cannot. In such a format, strings of digits are taken to be categories.
    """
    distinct = sample.unique()
    values = distinct.filter(from_numpy(~is_missing_number(distinct, marks)))

    def count(pattern: str) -> int:
        return int(matches(values, pattern).sum())

    def are_mostly(pattern: str) -> bool:
        """Return whether nearly all values match. The few others are later refused as mistakes."""
        matching = count(pattern)
        return matching > 0 and len(values) - matching <= (
            max(1, matching // 10) if matching >= 4 else 0
        )

    if not is_typed and 0 < count("^(true|false)$") == len(values):
        return Kind.BOOLEAN
    has_digits = count(r"\d") > 0  # Compiling the long patterns takes as long as a small fit.
    if has_digits and are_mostly(DATE):
        return Kind.DATE
    if has_digits and are_mostly(NUMBER) and not count(_CODE):
        # Strings of digits are codes, unless a mark such as "?" kept them from being numbers.
        is_codes = len(values) == len(distinct) and count(NUMBER) == count(r"^\d+$")
        if not (is_typed and is_codes):
            return Kind.NUMBER
    words, novelty = _mean_words(sample), len(distinct) / len(sample)
    are_phrases = words > 1.5 and novelty > 0.5 and len(sample) > 50
    return Kind.TEXT if (words >= _PROSE_WORDS and novelty > 0.02) or are_phrases else Kind.CATEGORY


def _mean_words(strings: pa.Array) -> float:
    # The start of a long cell is enough, and Arrow takes quadratic time to count in it.
    starts = pc.utf8_slice_codeunits(strings, 0, 200)
    return float(to_numpy(pc.count_substring_regex(starts, _WORD)).mean())


def is_prose(table: Table, column: Column) -> bool:
    """Return whether a column's cells have enough words, on average, to count as text."""
    sample = _sample(strings_of(table, column))
    return len(sample) > 0 and _mean_words(sample) >= _PROSE_WORDS


def value_type_of(table: Table, column: Column) -> str:
    """Return "date", "uuid", "float32" or "float64" if a column needs converting to it, or "".

    The conversion makes a value give the same feature in every format, such as CSV and Parquet.
    """
    samples = [sample for _, cells in pieces_of(table, column) if len(sample := _sample(cells))]
    types = [sample.type for sample in samples]
    if column.kind == Kind.NUMBER:  # A bin's edge must stay equal to the number that it came from.
        return "float32" if column.edges and types == [pa.float32()] else ""
    if not types or column.kind != Kind.CATEGORY:
        return ""
    if all(is_date_type(sample.type) or _all_match(sample, ISO_DATE) for sample in samples):
        return "date"
    if all(_are_uuids(sample) or _all_match(sample, _UUID) for sample in samples):
        return "uuid"
    if all(map(is_string, types)):
        return "float64" if all(map(_are_fractions, samples)) else ""
    if not all(map(is_number_type, types)):
        return ""
    if any(map(pa.types.is_duration, types)):
        return "float64"
    numbers = np.concatenate([to_numpy(sample) for sample in samples])
    if not (numbers % 1 > 0).any():
        return ""
    # Halves and quarters fit 32 bits too, but they have the same spelling in either size.
    is_narrow = (numbers.astype(np.float32) == numbers).all() and (numbers * 1024 % 1 > 0).any()
    return "float32" if is_narrow or types == [pa.float32()] else "float64"


def _are_fractions(strings: pa.Array) -> bool:
    """Return whether all strings are numbers, some not whole, and no number has two spellings.

    Version numbers such as 1.1 and 1.10 fail the test, since parsing would merge them.
    """
    numbers = plain_numbers(distinct := strings.unique())
    if numbers is None or not np.isfinite(numbers).all():
        return False
    return bool((numbers % 1 > 0).any()) and len(np.unique(numbers)) == len(distinct)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return is_string(cells.type) and bool(matches(cells, pattern).all())


def _are_uuids(cells: pa.Array) -> bool:
    stored = getattr(cells, "storage", cells)
    return "binary" in str(stored.type) and bool((to_numpy(pc.binary_length(stored)) == 16).all())


def is_identifier(table: Table, column: Column) -> bool:
    """Return whether a column is named like an identifier, and no value of it is repeated."""
    if not _IDENTIFIER_NAME.search(column.name):
        return False
    strings = strings_of(table, column)
    if column.kind == Kind.NUMBER and not matches(strings, r"^\s*-?\d+(\.0*)?\s*$").all():
        return False
    return len(strings.unique()) == len(strings)


def settle_conventions(table: Table, columns: list[Column], others: list[str]) -> list[Column]:
    """Infer the columns' decimal marks and date orders from the table, and return the columns.

    A column whose own cells are all ambiguous follows the other columns. ``others`` names further
    columns whose numbers count as evidence.
    """
    settled = {column.name: column for column in columns}
    numbers = [column for column in columns if column.kind == Kind.NUMBER]
    if open_numbers := [column for column in numbers if column.decimal_mark == UNSETTLED]:
        for column, mark in zip(open_numbers, _decimal_marks(table, open_numbers, numbers, others)):
            settled[column.name] = column._replace(decimal_mark=table.options.decimal_mark or mark)
    dates = [column for column in columns if column.kind == Kind.DATE]
    shown = {date.name: _date_orders(table, date) for date in dates if date.date_order == UNSETTLED}
    usual = _the_only(set().union(*shown.values()))
    for name, orders in shown.items():
        # If a column has both orders, either one refuses it at a line that shows why.
        order = table.options.date_order or min(orders, default=usual)
        settled[name] = settled[name]._replace(date_order=order)
    return [*settled.values()]


def _the_only(choices: set[str]) -> str:
    return min(choices) if len(choices) == 1 else UNSETTLED


def _date_orders(table: Table, column: Column) -> set[str]:
    orders: set[str] = set()
    for strings in (decoded(piece.cells) for piece in pieces_of(table, column)):
        if is_string(strings.type) and matches(strings, r"^\D*\d\d?[-/.]\d").any():
            orders |= date_orders_shown(pc.utf8_trim_whitespace(strings.unique()))
    return orders


def _decimal_marks(
    table: Table, columns: list[Column], numbers: list[Column], others: list[str]
) -> list[str]:
    """Infer the decimal mark of each of the ``columns``, or `UNSETTLED` if nothing shows it.

    A column with only ambiguous cells, such as 2.500, takes the mark that the table's numeric
    columns agree on. ``numbers`` lists those columns, and ``others`` names more to consult.
    """
    more = (Column(name, Kind.NUMBER) for name in others if guess_kind(table, name) == Kind.NUMBER)
    witnesses = itertools.chain(numbers, more)
    if not (table.has_semicolons or has_commas(table, numbers)):
        has_points = any(_has_points(table, column) for column in witnesses)
        return ["." if has_points else UNSETTLED] * len(columns)

    def shown(column: Column) -> set[str]:
        has_floats = any(pa.types.is_floating(cells.type) for _, cells in pieces_of(table, column))
        return marks_shown(table, column) or ({"."} if has_floats else set())

    usual = _the_only(set().union(*map(shown, witnesses)))
    return [_the_only(shown(column) or {usual}) for column in columns]


def _has_points(table: Table, column: Column) -> bool:
    return any(
        pa.types.is_floating(cells.type) or (is_string(cells.type) and has_byte(cells, "."))
        for _, cells in pieces_of(table, column)
    )
