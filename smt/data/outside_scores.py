"""Scores from outside the decoder, such as a quality estimator's: a number for each hypothesis."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.nbest import Nbest
from smt.text.sentences import read_text

#: By name: a file, or the numbers, which may be grouped by list.
ScoresInput: TypeAlias = Mapping[str, FilePath | Iterable[Any]]

_LARGEST = 1e150


def _cells(line: str) -> list[str]:
    """A line may hold a whole list's numbers, as JSON or with spaces between."""
    line = line.strip()
    if line.startswith("[") and line.endswith("]"):
        return line[1:-1].replace(",", " ").split()
    return line.split()


def _as_row(item: Any) -> list[Any]:
    is_group = isinstance(item, (list, tuple)) or getattr(item, "ndim", 0) > 0
    return list(item) if is_group else [item]


def _is_number(cell: Any) -> bool:
    try:
        return abs(float(cell)) <= _LARGEST
    except (TypeError, ValueError, OverflowError):
        return False


def _check_sizes(rows: list[list[Any]], nbest: Nbest, path: FilePath) -> None:
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    expected, rows_in_use = np.ones(nbest.hypothesis_count, np.int64), np.flatnonzero(sizes)
    if sizes.max(initial=0) > 1 and len(rows_in_use) < len(expected):
        expected = nbest.list_sizes_in_file()
    elif sizes.sum() != len(expected):  # Then a blank line stands for a number that is missing.
        rows_in_use = np.arange(len(rows))
    compared = min(len(expected), len(rows_in_use))
    for at in np.flatnonzero(sizes[rows_in_use[:compared]] != expected[:compared])[:1]:
        cause = f"this line has {sizes[rows_in_use[at]]} numbers, and should have {expected[at]}"
        raise InputError(cause, path, int(rows_in_use[at]) + 1)
    if sizes.sum() != nbest.hypothesis_count:
        cause = (
            f"has {sizes.sum()} numbers, but {nbest.path} has {nbest.hypothesis_count} hypotheses"
        )
        raise InputError(cause, path)


def read_scores(name: str, given: FilePath | Iterable[Any], nbest: Nbest) -> Array:
    """A float64 for each hypothesis, in the order in which the lists were written.

    >>> read_scores("qe", [[0.5, 2], [1]], Nbest([["a", "b"], ["c"]])).tolist()
    [0.5, 2.0, 1.0]
    """
    path: FilePath = f"<scores '{name}'>"
    if isinstance(given, (str, os.PathLike)):
        text, path = read_text(given), given
        items: list[Any] = text.lines[: text.filled_count]
    elif isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"give a path or a list of numbers, not a {type(given).__name__}", path)
    else:
        items = list(given)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        values = np.array(items, np.float64)  # The usual case, without a loop in Python.
        if values.shape == (nbest.hypothesis_count,) and (np.abs(values) <= _LARGEST).all():
            return values
    rows = [_cells(item) if isinstance(item, str) else _as_row(item) for item in items]
    for number, row in enumerate(rows, 1):
        for cell in row:
            if not _is_number(cell):
                cause = f"'{str(cell)[:40]}' is not a finite number, such as 0.5 or -1e3"
                raise InputError(cause, path, number)
    _check_sizes(rows, nbest, path)
    return np.array(list(map(float, chain.from_iterable(rows))))
