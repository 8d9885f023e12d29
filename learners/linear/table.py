"""Finds, reads and writes rows of a weight table, ``table[block, row, field, lane]``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from features.kernels import Array, Fixed, kernel
from features.threads import map_on_all_cores

Result = TypeVar("Result")

_PART_BYTES = 2 << 20


@kernel
def _find_rows(words: Array, blank: Array, width: int, first: int, end: int, found: Array) -> int:
    count = 0
    for row in range(first, end):
        difference = np.uint32(0)
        for block in range(len(words)):
            for column in range(width):
                difference |= words[block, row, column] ^ blank[block, column]
        found[count] = row
        count += difference != 0
    return count


@kernel
def _copy_rows(
    table: Array, rows: Array, values: Array, fields: int, lanes: int, into_table: bool
) -> None:
    for block in range(len(table)):
        first = block * lanes
        for entry in range(len(rows)):
            for field in range(fields):
                stored, given = table[block][rows[entry]][field], values[entry][field]
                for lane in range(1 if lanes == 1 else min(lanes, len(given) - first)):
                    if into_table:
                        stored[lane] = given[first + lane]
                    else:
                        given[first + lane] = stored[lane]


def _fixed_if(usual: int, number: int) -> int:
    """Loops this short are several times as fast when their length is compiled in."""
    return Fixed(number) if number == usual else number


def rows_unlike(table: Array, fields: Array, part: slice) -> Array:
    """Those of some rows whose first fields are not ``fields[block, field, lane]``."""
    words = table.reshape(*table.shape[:2], -1).view(np.uint32)
    blank = np.ascontiguousarray(fields).reshape(len(table), -1).view(np.uint32)
    found, width = np.empty(part.stop - part.start + 1, np.uint32), _fixed_if(2, blank.shape[1])
    return found[: _find_rows(words, blank, width, part.start, part.stop, found)]


def copy_rows(table: Array, rows: Array, values: Array, into_table: bool) -> None:
    """Between some rows' first fields and ``values[row, field, class]``."""
    fields = min(values.shape[1], table.shape[2])
    _copy_rows(table, rows, values, fields, _fixed_if(1, table.shape[3]), into_table)


def map_parts(
    function: Callable[[slice], Result], start: int, end: int, row_bytes: int
) -> Iterator[Result]:
    """Work through some rows in parts that fit a cache, on several cores."""
    step = max(1, _PART_BYTES // row_bytes)
    parts = [slice(at, min(at + step, end)) for at in range(start, end, step)]
    return map_on_all_cores(function, parts)
