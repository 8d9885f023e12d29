"""Labels and weights: as callers give them, and from a table's columns."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.tables.columns import Column, Kind
from features.tables.table import Table
from learners.estimators.base import plain


class CodedLabels(NamedTuple):
    """Labels as the distinct ones, sorted if they can be, and each label's place among those."""

    distinct: list[Any]
    places: Array


class UnknownClass(InputError):
    """A label is not one of the classes."""


def flat(labels: Any) -> Any:
    """A column as a vector, with the warning that scikit-learn's users expect."""
    labels = (
        np.asarray(labels)
        if hasattr(labels, "__array__") and not hasattr(labels, "iloc")
        else labels
    )
    if getattr(labels, "shape", ())[1:] != (1,):
        return labels
    if exceptions := sys.modules.get("sklearn.exceptions"):
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, exceptions.DataConversionWarning, stacklevel=2)
    return np.asarray(labels)[:, 0]


def coded(labels: Any) -> CodedLabels:
    if isinstance(labels, CodedLabels):
        return labels
    if isinstance(labels, str):
        raise InputError("the labels must be a sequence, not a string")
    if hasattr(labels, "isna") and np.any(np.asarray(labels.isna())):
        raise InputError("the labels contain NaN or missing values")
    labels = flat(labels)
    if hasattr(labels, "__array__") and (array := np.asarray(labels)).dtype != object:
        if array.ndim != 1:
            raise InputError(f"the labels must be one to an example, not of shape {array.shape}")
        distinct, places = np.unique(array, return_inverse=True)
        found = distinct.tolist()
    else:
        try:
            labels = list(labels.tolist() if hasattr(labels, "tolist") else labels)
            found = [plain(label) for label in dict.fromkeys(labels)]
        except TypeError as error:
            raise InputError(f"the labels must be a sequence of hashable values: {error}") from None
        found = sorted_if_possible(found)
        places = np.fromiter(
            map({it: at for at, it in enumerate(found)}.get, labels), int, len(labels)
        )
    if any(isinstance(label, float) and not np.isfinite(label) for label in found):
        raise InputError("the labels contain NaN or infinity")
    return CodedLabels(found, places)


def sorted_if_possible(labels: Any) -> list[Any]:
    with contextlib.suppress(TypeError):
        return sorted(labels)
    return list(labels)


def class_factors(class_weight: Any, totals: Mapping[Any, float]) -> dict[Any, float]:
    """As in scikit-learn. ``totals`` are the classes' summed sample weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = {label: it for label, it in totals.items() if it > 0}
        return {label: sum(present.values()) / len(present) / it for label, it in present.items()}
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    if not all(isinstance(it, Real) and 0 <= float(it) < np.inf for it in class_weight.values()):
        raise InputError("each of class_weight's factors must be a number of 0 or more")
    strangers = [it for it in class_weight if it not in totals]
    if strangers and totals.keys() - class_weight.keys():
        raise InputError(
            f"class_weight has {strangers[0]!r}, which is not one of the classes {[*totals]}"
        )
    return dict(class_weight)


def numbers_in(table: Table, name: str) -> Array:
    """A column of labels or of weights. A blank is NaN."""
    from features.tables.cells import numbers_of

    numbers = numbers_of(table, Column(table.require(name), Kind.NUMBER))
    if (is_infinite := np.isinf(numbers)).any():
        raise table.fault(name, int(is_infinite.argmax()), "infinity is not allowed")
    return numbers


def _spelling(label: Any) -> Any:
    """The same for the ways that files write one label: 1 and 1.0, or True and TRUE."""
    text = str(label).strip()
    if whole := re.fullmatch(r"(0|-?[1-9][0-9]{0,30})([.,]0+)?", text):  # 007 is a name.
        return int(whole[1])
    return {"true": 1, "false": 0}.get(text.lower(), text)


def classes_in(table: Table, name: str, known: Any = None) -> CodedLabels:
    """A column of classes, spelled as the ``known`` ones are. A blank's place is -1."""
    from features.tables.cells import distinct_cells

    found, places = distinct_cells(table, table.require(name))
    if table.container == "csv" and all(re.fullmatch("0|-?[1-9][0-9]*", it) for it in found):
        found = [*map(_spelling, found)]
    known = {*(() if known is None else known)}
    spellings = {_spelling(it): it for it in sorted_if_possible(known)}
    if table.container == "csv" or known:
        found = [it if it in known else spellings.setdefault(_spelling(it), it) for it in found]
    distinct = sorted_if_possible(dict.fromkeys(found))
    positions = {it: at for at, it in enumerate(distinct)}
    return CodedLabels(distinct, np.array([*map(positions.get, found), -1])[places])
