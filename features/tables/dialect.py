"""Finds the separator and the header of a CSV, from its first lines and the names that are wanted.

General sniffers must do without those names. `docs/architecture.md` says how they compare.
"""

from __future__ import annotations

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from features.errors import InputError
from features.tables.options import TableOptions
from features.tables.table import folded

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
    """How a CSV is laid out."""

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
    """Return whether a row has so many cells, or more of which the rest are blank."""
    return len(row) >= width and not any(row[width:])


def _width(cells: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(cells) if cell), default=0)


def find_dialect(
    lines: list[str], options: TableOptions, wanted: Sequence[str], label: str | None = None
) -> Dialect:
    """Return the dialect under which the first row names the most of the ``wanted`` columns.

    If that leaves a choice, the rows below must have as many cells as that row.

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
