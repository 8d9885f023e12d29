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
_MAY_BE_TOTAL = "kept as data, although it may be a row of totals: remove it if it is"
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
        cells = cells_of(row)
        are_sums = _are_sums(rows[: row + 1], cells, is_whole)
        if _is_named_total(rows[:row], cells):
            is_total, may_be_total = any(are_sums), True
        else:
            # Without a name, only sums beside a blank cell are sure to be no data.
            sums = _count_if_all(are_sums) if is_whole and row >= _FEWEST_SUMMED else 0
            is_total = sums > 1 and not all(cells)
            may_be_total = sums > 1 or (sums == 1 and not all(cells))
        if is_total:
            notes[int(lines[filled.pop()])] = "left out: it is a row of totals"
            row_count += 1
        elif may_be_total:
            notes[int(lines[row])] = _MAY_BE_TOTAL
    for row in {*filled[:1], *filled[-_MOST_NOTES:]} - bad.keys() if len(filled) > 2 else ():
        if _is_named_total(pa.concat_tables([rows[:row], rows[row + 1 :]]), cells_of(row)):
            notes[int(lines[row])] = _MAY_BE_TOTAL
    return Footer(filled[-1] + 1 if filled else 0, row_count, notes)


def _is_note(cells: list[str], is_bad: bool, is_apart: bool, first_row: list[str]) -> bool:
    """Return whether a last row is a remark. A row that was cut short is not, and is refused."""
    first, *others = cells
    if is_bad:
        return bool(_CREDIT.match(first) or _REMARK.match(first) or (is_apart and not others))
    # Beside only a label, a text may well start so, and be waiting for its answer.
    is_text = len(others) == 1 and " " in first_row[0].strip()
    is_alone = not any(others) and any(first_row[1:]) and not is_text
    is_one_sentence = others[0].startswith(" ") and not first_row[1].startswith(" ")
    return bool(_CREDIT.match(first)) and (is_alone or is_one_sentence)


def _is_named_total(others: pa.Table, cells: list[str]) -> bool:
    position, name = next((at, cell) for at, cell in enumerate([*cells, "end"]) if cell.strip())
    return bool(_TOTAL.fullmatch(name.strip())) and name not in others.column(position).to_pylist()


def _are_sums(rows: pa.Table, cells: list[str], is_whole: bool) -> Iterator[bool]:
    """Yield for each number among the last row's ``cells`` whether it may sum its column."""
    for position, cell in enumerate(cells):
        if re.fullmatch(r"\D{0,4}\d[\d.,' ]*\D{0,4}", cell):
            yield _ends_in_sum(single_array(rows.column(position)), is_whole)


def _count_if_all(flags: Iterable[bool]) -> int:
    """Return the number of flags if all are true, and otherwise 0."""
    count = 0
    for flag in flags:
        if not flag:
            return 0
        count += 1
    return count


def _ends_in_sum(strings: pa.Array, is_whole: bool) -> bool:
    """Unless the column ``is_whole``, earlier rows may have added any amount."""

    def readings() -> Iterator[Array]:
        with contextlib.suppress(pa.ArrowInvalid):
            if not re.search(r"\.\d{3}$", strings[-1].as_py()):  # Or else it may mark thousands.
                yield to_numpy(strings)
                return
        yield from (read_numbers(pc.utf8_trim_whitespace(strings), mark) for mark in ".,")

    def is_sum(numbers: Array) -> bool:
        terms = np.nan_to_num(numbers[:-1])
        excess = (numbers[-1] - terms.sum()) / numbers[-1]
        is_equal = abs(excess) < 1e-3 or (not is_whole and excess > 0 and terms.min() >= 0)
        return bool(is_equal and np.count_nonzero(terms) > 1)

    with np.errstate(all="ignore"):
        return any(map(is_sum, readings()))
