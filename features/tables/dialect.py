"""This module finds the layout of a CSV: its separator, its header, and where its data ends.

The separator and the header are found from the first lines and the column names that are wanted.
A general sniffer, such as `csv.Sniffer`, lacks those names, and so misreads more files. Below
the data may come a footer of totals, notes and empty rows.
"""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.kernels import Array
from features.tables.arrays import single_array, to_numpy
from features.tables.options import TableOptions
from features.tables.spellings import read_numbers
from features.tables.table import folded

_CREDIT = re.compile(r"(?i)\W*(sources?|notes?|quelle|fuente|źródło)\s*:|©")
_REMARK = re.compile(r"[#*]|.*[^\W\d]:\s|\(\d+ rows?\b")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(tota+l[se]?|sum(a|me)?|gesamt|razem|ogółem|celkem):?")
_MAY_BE_TOTAL = "kept as data, although it may be a row of totals: remove it if it is"
_MOST_NOTES, _FEWEST_SUMMED = 30, 5


class Footer(NamedTuple):
    """A `Footer` describes the rows at the end of a file that are not data."""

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
    """Find the notes, totals and empty rows that end a file, given its last ``rows``.

    ``is_whole`` says that these are all of the file's rows. ``bad`` has the cells of rows that did
    not fit the header, and ``lines`` has each row's line number.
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
    """Return whether a row at the end of a file is a note, such as "Source: ...", and not data.

    ``is_bad`` says that it does not fit the header, and ``is_apart`` that a blank line precedes it.
    A data row that was merely cut short is not a note, so it is refused later.
    """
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
    """Yield, for each number in ``cells``, whether it may be the total of the column above it."""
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
    """Return whether a column's last cell is the sum of the cells above it.

    If ``is_whole`` is false, earlier cells are missing, so a number above the sum also passes.
    """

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


#: Of separators that fit a file equally well, the earlier wins. A space stands for any run of them.
SEPARATORS = "\t;|, "
#: A title may take this many rows above the header.
MOST_TITLE_ROWS = 200
HEADERLESS_ADVICE = (
    "if the file has no header, give --csv_no_file_header; its columns are then numbered from 1"
)
_ROWS_COMPARED = 20
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_ROW_NAME = re.compile(r'"[^"\\]*"')
_LONG_SERIES = 5


class Dialect(NamedTuple):
    """A `Dialect` says how a CSV is laid out."""

    separator: str
    names: list[str]
    #: The lines before the data: the header, and any title above it.
    header_lines: int
    title_lines: int = 0
    #: A row may leave out this many last columns, which have no names or no values. Excel does.
    spare_columns: int = 0


class _Row(NamedTuple):
    cells: list[str]
    start: int  # The lines before it.
    end: int


def _rows(lines: list[str], separator: str) -> Iterator[_Row]:
    """Yield the rows that are not empty."""
    if separator == " ":
        lines = [" ".join(line.split()) + "\n" for line in lines]
    read, start = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True), 0
    while start < len(lines):
        try:
            reader = read(itertools.islice(lines, start, None), strict=True)
            cells, end = next(reader), start + reader.line_num
        except csv.Error:  # A stray quote must not take the following lines.
            cells, end = next(read(lines[start : start + 1])), start + 1
        if any(cells := [" ".join(cell.split()) for cell in cells]):
            yield _Row(cells, start, end)
        start = end


def _fits(row: list[str], width: int) -> bool:
    """Return whether a row has at least ``width`` cells, and any further cells are blank."""
    return len(row) >= width and not any(row[width:])


def _width(cells: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(cells) if cell), default=0)


def find_dialect(
    lines: list[str], options: TableOptions, wanted: Sequence[str], label: str | None = None
) -> Dialect:
    """Detect a CSV's separator and header row from its first ``lines``.

    The best header is the row that names the most of the ``wanted`` columns. In a tie, a row wins
    if the rows below it have as many cells.

    >>> lines = ["Sales, 2024\\n", "net, in euros;y\\n", "1,5;a\\n"]
    >>> find_dialect(lines, TableOptions(), ["Y"])[:3]
    (';', ['net, in euros', 'y'], 2)
    """
    has_names = not (options.csv_no_file_header or options.csv_header)
    keys = {*map(folded, wanted)} if has_names else set()
    # Without a header, the columns' numbers tell how many there are, though the label may be gone.
    numbers = [int(name) for name in wanted if name.isdecimal() and options.csv_no_file_header]
    full_width = len(options.csv_header) or max(numbers, default=0)
    features = keys - {folded(label or "")}
    best: tuple[tuple[float, ...], str, list[_Row]] | None = None
    for separator in options.csv_separator or SEPARATORS:
        if separator != "," and not options.csv_separator and separator not in "".join(lines):
            continue
        rows = [*_rows(lines, separator)]
        # Between spaces, any word of any text could pass for a name.
        may_have_title = has_names and (separator != " " or options.csv_separator)
        for start, row in enumerate(rows[: MOST_TITLE_ROWS if may_have_title else 1]):
            below = rows[start + 1 :][:_ROWS_COMPARED]
            width, named = _width(row.cells), len(keys.intersection(map(folded, row.cells)))
            fitting = sum(len(other.cells) > 1 and _fits(other.cells, width) for other in below)
            is_regular = len(row.cells) > 1 and 2 * fitting >= len(below)
            is_whole = is_regular and fitting == len(below)
            is_only_column = len(row.cells) == 1 and not start and folded(row.cells[0]) in features
            is_title = bool(row.cells[0]) and 2 * sum(map(bool, row.cells)) <= len(row.cells)
            merit = (
                named,
                min(len(row.cells), full_width),
                is_regular or is_only_column,
                is_whole and not has_names,
                not is_title,
            )
            if best is None or merit > best[0]:
                best = merit, separator, [row, *below]
    if best is None:
        raise InputError("the file is empty")
    (most_named, *_), separator, (header, *below) = best
    names = _names(header, [row.cells for row in below], lines, options)
    may_be_data = not options.csv_no_file_header and most_named < 2
    if may_be_data and _is_data(header.cells, [row.cells for row in below]):
        cause = "this row looks like data, and not like a header"
        raise InputError(f"{cause}: {HEADERLESS_ADVICE}", None, header.start + 1)
    if has_names and label and header.cells.count(label) > 1:
        cause = f"two columns are named '{label}': give other names with --csv_header"
        raise InputError(cause, None, header.start + 1)
    if len(names) == 1 and not options.csv_separator:  # Then a comma may be a decimal mark.
        separator = "\t"
    whole_rows = [row.cells for row in below if len(row.cells) >= len(names)]
    spare = len(names) - min(_width(names), max(map(_width, whole_rows), default=len(names)))
    if options.csv_no_file_header:
        return Dialect(separator, names, 0, 0, spare)
    title_lines = sum(not line.isspace() for line in lines[: header.start])
    return Dialect(separator, names, header.end, title_lines, spare)


def vw_dialect(lines: list[str], options: TableOptions) -> Dialect:
    """Return the dialect of a file that follows VW's convention, in which nothing is guessed."""
    separator = options.csv_separator or ","
    header = next(csv.reader(lines[:1], delimiter=separator), []) or [""]
    return Dialect(
        separator, [*(options.csv_header or header)], 0 if options.csv_no_file_header else 1
    )


def _names(
    header: _Row, below: list[list[str]], lines: list[str], options: TableOptions
) -> list[str]:
    if options.csv_header:
        return [*map(str.strip, options.csv_header)]
    if options.csv_no_file_header:
        has_last_separator = not any(row[-1] for row in (header.cells, *below))
        return [str(number + 1) for number in range(len(header.cells) - has_last_separator)]
    # R quotes each row's name, and writes no name for that column.
    has_row_names = below and all(len(row) == len(header.cells) + 1 and row[-1] for row in below)
    return [""] * bool(has_row_names and _ROW_NAME.match(lines[header.end])) + header.cells


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """Return whether the first row is like the rows below it, and so is no header."""
    columns = [*zip(first, *(row for row in below if len(row) >= len(first) and row != first))]
    if len(columns) < 2 or len(columns[0]) < 2:
        return False
    if all(name in cells for name, *cells in columns):
        return True
    over_numbers = [
        name for name, *cells in columns if 2 * sum(map(_is_number, cells)) > len(cells)
    ]
    if not (over_numbers and all(map(_is_number, over_numbers))):
        return False
    # Years, wavelengths and pandas' 0, 1, 2 are names, although they are numbers.
    numbers = [float(name.replace(",", ".")) for name in over_numbers]
    steps = {later - earlier for earlier, later in itertools.pairwise(numbers)}
    if len(numbers) >= _LONG_SERIES and (min(steps) > 0 or max(steps) < 0):
        return False
    are_years = all(name.isdigit() and 1800 <= int(name) <= 2100 for name in over_numbers)
    return not (are_years or (over_numbers[0] in ("0", "1") and steps <= {1}))


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))
