"""Finds where the data of a CSV ends. Below it may come totals, notes and empty rows."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.kernels import Array
from features.tables.arrays import single_array, to_numpy
from features.tables.spellings import read_numbers

_CREDIT = re.compile(r"(?i)\W*(sources?|notes?|quelle|fuente|źródło)\s*:|©")
_REMARK = re.compile(r"[#*]|.*[^\W\d]:\s|\(\d+ rows?\b")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(tota+l[se]?|sum(a|me)?|gesamt|razem|ogółem|celkem):?")
_MOST_NOTES, _FEWEST_SUMMED = 30, 5


class Footer(NamedTuple):
    """The rows at the end of a file that are not data."""

    start: int  # The number of rows before it.
    row_count: int = 0  # How many of its rows are not empty.
    notes: dict[int, str] = {}  # noqa: RUF012 (never changed in place)


def empty_rows(columns: Iterable[pa.Array], row_count: int) -> Array:
    """Return which rows have only blank cells, in columns of strings."""
    is_empty = np.ones(row_count, bool)
    for cells in columns if row_count else ():
        lengths = pc.binary_length(pc.ascii_trim_whitespace(single_array(cells)))
        is_empty &= to_numpy(lengths, np.int32, 0) == 0
        if not is_empty.any():
            break
    return is_empty


def find_footer(rows: pa.Table, bad: dict[int, list[str]], lines: Array, is_whole: bool) -> Footer:
    """Return the footer of the last rows of a file; ``is_whole`` if they are all of its rows.

    ``bad`` has the cells of rows that did not fit the header, and ``lines`` has each row's line.
    """
    is_filled = ~empty_rows(rows.columns, rows.num_rows)
    is_filled[[*bad]] = True
    filled, notes = np.flatnonzero(is_filled).tolist(), dict[int, str]()

    def cells_of(row: int) -> list[str]:
        return bad.get(row) or [cells[row].as_py() or "" for cells in rows.columns]

    while len(filled) > 1 and len(notes) < _MOST_NOTES and rows.num_columns > 1:
        row, is_apart = filled[-1], lines[filled[-1]] > lines[filled[-2]] + 1
        if not _is_note(cells_of(row), row in bad, is_apart, cells_of(filled[0])):
            break
        notes[int(lines[filled.pop()])] = "left out: it is a note below the table"
    row_count = len(notes)
    if len(filled) > 2 and filled[-1] not in bad and rows.num_columns > 1:
        row = filled[-1]
        is_named = _is_named_total(rows[:row], cells_of(row))
        if _is_total(rows[: row + 1], cells_of(row), is_named, is_whole):
            notes[int(lines[filled.pop()])] = "left out: it is a row of totals"
            row_count += 1
        elif is_named:
            notes[int(lines[row])] = "kept as data: it may be a row of totals, but it has no sums"
    return Footer(filled[-1] + 1 if filled else 0, row_count, notes)


def _is_note(cells: list[str], is_bad: bool, is_apart: bool, first_row: list[str]) -> bool:
    """Return whether a last row is a remark. A row that was cut short is not, and is refused."""
    first, *others = cells
    if is_bad:
        return bool(_CREDIT.match(first) or _REMARK.match(first) or (is_apart and not others))
    is_alone = not any(others) and any(first_row[1:])
    is_one_sentence = others[0].startswith(" ") and not first_row[1].startswith(" ")
    return bool(_CREDIT.match(first)) and (is_alone or is_one_sentence)


def _is_named_total(above: pa.Table, cells: list[str]) -> bool:
    position, name = next((at, cell) for at, cell in enumerate(cells) if cell.strip())
    return bool(_TOTAL.fullmatch(name.strip())) and name not in above.column(position).to_pylist()


def _is_total(rows: pa.Table, cells: list[str], is_named: bool, is_whole: bool) -> bool:
    """Return whether the last row sums the others. Without them all, its name must do."""
    if not is_whole:
        return is_named
    numeric = [
        at for at, cell in enumerate(cells) if re.fullmatch(r"\D{0,4}\d[\d.,' ]*\D{0,4}", cell)
    ]
    are_sums = (_ends_in_sum(single_array(rows.column(position))) for position in numeric)
    if is_named:
        return any(are_sums)
    is_unlike_data = len(numeric) > 1 or (len(numeric) == 1 and not all(cells))
    return rows.num_rows > _FEWEST_SUMMED and is_unlike_data and all(are_sums)


def _ends_in_sum(strings: pa.Array) -> bool:
    def readings() -> Iterator[Array]:
        with contextlib.suppress(pa.ArrowInvalid):
            if not re.search(r"\.\d{3}$", strings[-1].as_py()):  # Or else it may mark thousands.
                yield to_numpy(strings)
                return
        yield from (read_numbers(pc.utf8_trim_whitespace(strings), mark) for mark in ".,")

    def is_sum(numbers: Array) -> bool:
        terms = np.nan_to_num(numbers[:-1])
        is_equal = abs(terms.sum() - numbers[-1]) < 1e-3 * abs(numbers[-1])
        return bool(is_equal and np.count_nonzero(terms) > 1)

    with np.errstate(all="ignore"):
        return any(map(is_sum, readings()))
