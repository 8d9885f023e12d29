"""Labels and weights: as callers give them, and from a table's columns."""

from __future__ import annotations

import contextlib
import re
import sys
import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects.examples import real_numbers
from features.tables.columns import Column, Kind
from features.tables.scaling import LARGEST
from features.tables.table import Table
from learners.estimators.base import plain
from learners.estimators.inputs import Labelled, importances_of, require_count

#: None for costs and sets of labels, which no one column holds.
TargetKind: TypeAlias = Literal["class", "number"] | None
MAX_CLASSES_IN_A_COLUMN = 10_000


class CodedLabels(NamedTuple):
    """Labels as the distinct ones, sorted if they can be, and each label's place among those."""

    distinct: list[Any]
    places: Array


class UnknownClass(InputError):
    """A label is not one of the classes."""


def flat(labels: Any) -> Any:
    """A column as a vector, with the warning that scikit-learn's users expect."""
    if hasattr(labels, "__array__") and not hasattr(labels, "iloc"):
        labels = np.asarray(labels)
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
        found, places = sorted_if_possible(found), None
    if any(isinstance(label, float) and not np.isfinite(label) for label in found):
        raise InputError("the labels contain NaN or infinity")
    return CodedLabels(found, positions_of(labels, found) if places is None else places)


def sorted_if_possible(labels: Any) -> list[Any]:
    with contextlib.suppress(TypeError):
        return sorted(labels)
    return list(labels)


def listed_classes(classes: Any) -> list[Any]:
    """Those that a caller has given, if any, once each."""
    return [] if classes is None else [*map(plain, dict.fromkeys(classes))]


def positions_of(labels: Any, classes: list[Any]) -> Array:
    """Each label's place among the classes."""
    positions = {it: at for at, it in enumerate(classes)}
    try:
        return np.fromiter(map(positions.__getitem__, labels), int, len(labels))
    except KeyError as error:
        raise InputError(f"{error} is not one of the classes {classes}") from None


def class_factors(class_weight: Any, totals: Mapping[Any, float]) -> dict[Any, float]:
    """As in scikit-learn. ``totals`` are the classes' summed sample weights."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = {label: it for label, it in totals.items() if it > 0}
        return {label: sum(present.values()) / len(present) / it for label, it in present.items()}
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    if not all(isinstance(it, Real) and 0 <= float(it) < np.inf for it in class_weight.values()):
        raise InputError("each of class_weight's factors must be a number of 0 or more")
    unknown = [it for it in class_weight if it not in totals]
    if unknown and totals.keys() - class_weight.keys():
        raise InputError(
            f"class_weight has {unknown[0]!r}, which is not one of the classes {[*totals]}"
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
    return CodedLabels(distinct, np.append(positions_of(found, distinct), -1)[places])


def resolved(given: Labelled, kind: TargetKind, seen: list[Any]) -> Labelled:
    """With coded classes or float64 numbers. ``seen`` are the classes of a file's earlier rows."""
    targets, weights, table = given.targets, given.sample_weight, given.inputs.table
    is_blank = None
    if isinstance(weights, str):
        weights = _weights_in(_require_table(table), weights)
    if isinstance(name := targets, str):
        table = _require_table(table if kind else None)
        if kind == "class":
            targets, is_blank = _allowed_classes(table, name, given.classes, seen)
        else:
            is_blank = np.isnan(targets := numbers_in(table, name))
            targets = np.where(is_blank, np.nan_to_num(targets[is_blank.argmin()]), targets)
    if kind is None:
        return given._replace(sample_weight=weights)
    targets = coded(targets) if kind == "class" else _numbers(targets)
    count = len(targets.places if isinstance(targets, CodedLabels) else targets)
    if table:
        require_count(table.row_count, count)
    weights = None if weights is None else importances_of(weights, count)
    if is_blank is not None and is_blank.any():  # Such a row has a stand-in label, and no weight.
        weights = ~is_blank * (1 if weights is None else weights)
    return given._replace(targets=targets, sample_weight=weights)


def _require_table(table: Table | None) -> Table:
    if not (table and table.row_count):
        raise InputError("only a table's numbers or classes can be given by a column's name")
    return table


def _weights_in(table: Table, name: str) -> Array:
    weights = numbers_in(table, name)
    if not (is_fair := weights >= 0).all():
        raise table.fault(name, int(is_fair.argmin()), "a weight must be a number of 0 or more")
    return weights


def _allowed_classes(
    table: Table, name: str, allowed: Any, seen: list[Any]
) -> tuple[CodedLabels, Array]:
    """And which are blank."""
    distinct, places = classes_in(table, name, seen if allowed is None else allowed)
    if len(distinct) > MAX_CLASSES_IN_A_COLUMN:
        cause = f"the column '{name}' has more than {MAX_CLASSES_IN_A_COLUMN:,} classes"
        raise InputError(f"{cause}, which is the limit", table.source)
    for at, label in enumerate(distinct):
        if allowed is not None and label not in allowed:
            cause = f"{label!r} is not one of the classes {[*allowed]}"
            raise UnknownClass(*table.fault(name, int((places == at).argmax()), cause).args)
    return CodedLabels(distinct, np.maximum(places, 0)), places < 0


def _numbers(labels: Any) -> Array:
    numbers = real_numbers(flat(labels), "the labels").astype(np.float64)
    if numbers.ndim != 1:
        raise InputError(f"the labels must be one to an example, not of shape {numbers.shape}")
    if not (abs(numbers) < LARGEST).all():
        raise InputError("the labels contain NaN, infinity or a number that is too large")
    return numbers
