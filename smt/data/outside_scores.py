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
from features.spans import less_firsts
from smt.nbest import Nbest
from smt.text.sentences import read_text

#: By name: a file, or the numbers, which may be grouped by list.
ScoresInput: TypeAlias = Mapping[str, FilePath | Iterable[Any]]

_LARGEST = 1e150
#: Many lists may differ from the training lists by this factor. So few lists may by its square.
_MOST_RATIO, _FEW_LISTS = 4, 8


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


def usual_size(differences: Array) -> float:
    """Return the median size of those that are not 0, since one penalty can dwarf all the rest."""
    sizes = np.abs(differences)
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


def _differences(scores: Array, nbest: Nbest) -> Array:
    by_list = scores[nbest.line_positions(np.arange(len(nbest.ids)))]
    return less_firsts(by_list, nbest.list_offsets())


def unit_of(scores: Array, nbest: Nbest) -> float:
    """Return the usual difference between a hypothesis' score and that of its list's first."""
    return usual_size(_differences(scores, nbest))


def require_unit(name: str, scores: Array, nbest: Nbest, unit: float) -> None:
    """Refuse scores that are plainly in other units than those that a model was trained on."""
    differences = _differences(scores, nbest)
    count = np.logical_or.reduceat(differences != 0, nbest.list_offsets()[:-1]).sum()
    ratio = usual_size(differences) / unit
    if count and max(ratio, 1 / ratio) > _MOST_RATIO ** (1 + _FEW_LISTS / count):
        change = f"{ratio:.3g} times more" if ratio > 1 else f"{1 / ratio:.3g} times less"
        cause = (
            f"the scores '{name}' differ {change} within a list than they did in training: "
            "give them in the same units, or train again"
        )
        raise InputError(cause, nbest.path)
