"""Reads cells that are lists or dicts, at any depth, as flat lists of features."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from features.tables.cells import NestedCells, stored_cells
from features.tables.columns import USUAL_MISSING, Column, Kind
from features.tables.table import COLLECTIONS, Table

_SEQUENCES = (list, tuple, np.ndarray)
_CELLS_SAMPLED = 2000


def holds_vectors(column: NestedCells) -> bool:
    """Return whether the cells are vectors. Lists of whole numbers are ids, unless they line up."""
    cells = [cell for cell in column.cells[:_CELLS_SAMPLED] if isinstance(cell, COLLECTIONS)]
    if not all(isinstance(cell, _SEQUENCES) for cell in cells):
        return False
    numbers = [leaf for cell in cells for leaf in _leaves(cell) if leaf is not None]
    if not (numbers and all(isinstance(number, (Real, Decimal)) for number in numbers)):
        return False
    if column.has_fixed_size:
        return True
    # Pandas turns a list of ids into an array, and its ids into floats if one is null.
    is_ragged = len({*map(len, cells)}) > 1
    has_nulls = any(number != number for number in numbers)
    if (is_ragged or has_nulls) and all(isinstance(cell, np.ndarray) for cell in cells):
        return any(number % 1 > 0 for number in numbers)
    return any(type(number) is not int for number in numbers) or any(
        isinstance(cell, np.ndarray) for cell in cells
    )


def _leaves(cell: Any) -> Iterator[Any]:
    for item in cell.tolist() if isinstance(cell, np.ndarray) else cell:
        if isinstance(item, _SEQUENCES):
            yield from _leaves(item)
        else:
            yield item


def _is_pair(item: Any) -> bool:
    """Return whether it is a feature's name and value. Arrow gives a map as such tuples."""
    if not isinstance(item, (tuple, list)) or len(item) != 2:
        return False
    return isinstance(item, tuple) or (isinstance(item[0], str) and isinstance(item[1], Real))


def _pairs(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield the features of a value, named by the keys that lead to them, as in ``size.inch``."""
    prefix = path and f"{path}."
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _pairs(inner, f"{prefix}{key}")
    elif isinstance(value, COLLECTIONS):
        items = _items(value, is_outermost=not path)
        has_floats = any(isinstance(item, (float, np.floating, Decimal)) for item in items)
        is_flat = not any(isinstance(item, COLLECTIONS) for item in items)
        if is_flat and {isinstance(item, str) for item in items if item is not None} == {0, 1}:
            raise ValueError("it mixes words and numbers; give numbers a name, as in {'age': 30}")
        for position, item in enumerate(items):
            if _is_pair(item):
                yield from _pairs(item[1], f"{prefix}{item[0]}")
            elif isinstance(item, COLLECTIONS):
                yield from _pairs(item, path)
            elif has_floats:
                yield from _pairs(item, f"{prefix}{position}")
            elif item is not None:
                yield f"{prefix}{item}", 1
    elif isinstance(value, (Real, Decimal, np.bool_)):
        yield path, float(value)
    elif value is not None:
        yield path, str(value)


def _items(cell: Any, is_outermost: bool) -> list[Any]:
    if isinstance(cell, (set, frozenset)):  # The order of features affects rounding.
        return sorted(cell, key=str)
    if not isinstance(cell, np.ndarray):
        return list(cell)
    if cell.dtype.kind != "f" or cell.ndim > 1:
        return cell.tolist()
    # Pandas turns ids into floats if one is null. Inside a struct, only that null shows it.
    is_null = np.isnan(cell)
    if (is_outermost or is_null.any()) and not (cell % 1 > 0).any():
        return cell[~is_null].astype(np.int64).tolist()
    return [None if number != number else number for number in cell.tolist()]


def _parsed(text: str, column: Column) -> Any:
    """Return the list or the dict that a string spells, in JSON or as Python prints it."""
    if text.strip() in ("", *USUAL_MISSING):
        return None
    if not text.lstrip().startswith(("[", "{")):
        return text
    try:
        return ast.literal_eval(text.strip()) if "'" in text.partition('"')[0] else json.loads(text)
    except (ValueError, SyntaxError, RecursionError):
        if column.decimal_mark is None:  # Release 0.4.0 took any string for a word.
            return text
        raise ValueError("it is not a list or a dict in JSON") from None


def _features(cell: Any, column: Column) -> Any:
    """Return one cell in a form that `from_records` takes."""
    cell = _parsed(cell, column) if isinstance(cell, str) else cell
    if not isinstance(cell, COLLECTIONS):
        return cell if isinstance(cell, (str, Real)) and cell == cell else None
    if isinstance(cell, list) and all(type(item) is str for item in cell):
        return cell
    if column.kind == Kind.VECTOR and isinstance(cell, _SEQUENCES):
        numbers = [0 if leaf is None or leaf != leaf else leaf for leaf in _leaves(cell)]
        if not any(isinstance(number, str) for number in numbers):
            return np.array(numbers, np.float64)
    return list(_pairs(cell, ""))


def nested_of(table: Table, column: Column) -> list[Any]:
    """Return a column's cells as the values of a dict of features; None for a blank."""
    if isinstance(found := stored_cells(table, column.name), NestedCells):
        cells = found.cells
    else:
        objects = np.full(table.row_count, None)
        for rows, piece in found:
            objects[rows] = piece.to_pylist()
        cells = objects.tolist()
    features, causes = [None] * table.row_count, {}
    for row, cell in enumerate(cells):
        try:
            features[row] = _features(cell, column)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            causes[row] = str(error)
    if causes:
        table.reject(np.isin(range(table.row_count), [*causes]), causes.__getitem__, column.name)
    return features
