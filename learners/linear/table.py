"""Finds, reads and writes rows of a weight table, ``table[row, field, class]``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from features.kernels import Array, Fixed, kernel
from features.threads import map_on_all_cores

Result = TypeVar("Result")

_PART_BYTES = 2 << 20


@kernel
def _find_rows(words: Array, blank: Array, width: int, first: int, found: Array) -> int:
    count = 0
    for row in range(words.shape[0]):
        difference = np.uint32(0)
        for column in range(width):
            difference |= words[row, column] ^ blank[column]
        found[count] = first + row
        count += difference != 0
    return count


@kernel
def _copy_rows(
    table: Array, rows: Array, values: Array, fields: int, classes: int, into_table: bool
) -> None:
    for entry in range(len(rows)):
        for field in range(fields):
            for position in range(classes):
                if into_table:
                    table[rows[entry], field, position] = values[entry, field, position]
                else:
                    values[entry, field, position] = table[rows[entry], field, position]


def _fixed_if(usual: int, number: int) -> int:
    """Loops this short are several times as fast when their length is compiled in."""
    return Fixed(number) if number == usual else number


def rows_unlike(table: Array, fields: Array, part: slice) -> Array:
    """The numbers of the rows, in a part of the table, whose first fields are not these."""
    words, blank = table.reshape(len(table), -1).view(np.uint32)[part], fields.reshape(-1)
    found = np.empty(len(words) + 1, np.uint32)
    width = _fixed_if(3, len(blank))
    return found[: _find_rows(words, blank.view(np.uint32), width, part.start, found)]


def copy_rows(table: Array, rows: Array, values: Array, fields: int, into_table: bool) -> None:
    """Between some rows' first fields and ``values[row, field, class]``."""
    _copy_rows(table, rows, values, fields, _fixed_if(1, values.shape[2]), into_table)


def map_parts(function: Callable[[slice], Result], array: Array) -> Iterator[Result]:
    """Work through a table, or a list of its rows, in parts that fit a cache, on several cores."""
    step = max(1, _PART_BYTES * len(array) // max(array.nbytes, 1))
    return map_on_all_cores(function, [slice(at, at + step) for at in range(0, len(array), step)])
