"""This module checks and converts the labels and the class weights that callers give."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import real_numbers
from features.tables.columns import NULL_TYPES
from features.tables.labels import CodedLabels, positions_of, sorted_if_possible, storable
from features.tables.scaling import LARGEST
from learners.options.parameters import plain


def _is_series(labels: object) -> bool:
    """Return whether labels are a pandas, polars, Arrow or Dask column, which can have nulls."""
    return getattr(labels, "ndim", 1) == 1 and any(
        hasattr(labels, name) for name in ("isna", "is_null")
    )


def _flat(labels: Any) -> Any:
    """Flatten labels of shape (n, 1) to shape (n,), with scikit-learn's usual warning."""
    if hasattr(labels, "__array__") and not _is_series(labels):
        labels = np.asarray(labels)
    if getattr(labels, "shape", ())[1:] != (1,):
        return labels
    if exceptions := sys.modules.get("sklearn.exceptions"):
        message = "A column-vector y was passed when a 1d array was expected"
        warnings.warn(message, exceptions.DataConversionWarning, stacklevel=2)
    return labels[:, 0]


def _as_list(labels: Any) -> list[Any]:
    """Return the labels as a list of Python values.

    This avoids converting to NumPy, which turns integers into floats if any label is null.
    """
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(labels, method):
            return getattr(labels, method)()
    return list(labels)


def _is_null(label: object) -> bool:
    return type(label).__name__ in NULL_TYPES


def coded(labels: Any) -> CodedLabels:
    """Return the distinct classes, and each label's index among them, or -1 for a null label."""
    if isinstance(labels, CodedLabels):
        return labels
    if isinstance(labels, str):
        raise InputError("the labels must be a sequence, not a string")
    labels = _flat(labels)
    is_series = _is_series(labels)
    array = np.asarray(labels if hasattr(labels, "__array__") else None)
    if array.dtype != object and not (is_series and (array != array).any()):
        if array.ndim != 1:
            raise InputError(f"the labels must be one to an example, not of shape {array.shape}")
        values, positions = np.unique(array, return_inverse=True)
        return CodedLabels(_finite(values.tolist()), positions)
    try:
        labels = _as_list(labels)
        seen = [*dict.fromkeys(labels)]
    except TypeError as error:
        raise InputError(f"the labels must be a sequence of hashable values: {error}") from None
    # Among tuples and other objects, which no column holds, None is a class like any other.
    are_cells = all(_is_null(label) or np.isscalar(label) for label in seen) or is_series
    may_be_nan = is_series or any(isinstance(label, str) for label in seen)
    classes = {
        label: storable(label) if isinstance(label, Decimal) else plain(label)
        for label in seen
        if not (are_cells and _is_null(label))
        and not (may_be_nan and label != label)
        and not (is_series and isinstance(label, str) and not label.strip())
    }
    distinct = _finite(sorted_if_possible(classes.values()))
    position_of = dict.fromkeys(seen, -1) | dict(
        zip(classes, positions_of([*classes.values()], distinct).tolist())
    )
    return CodedLabels(distinct, np.fromiter(map(position_of.get, labels), int, len(labels)))


def _finite(classes: list[Any]) -> list[Any]:
    if any(isinstance(label, float) and not np.isfinite(label) for label in classes):
        raise InputError("the labels contain NaN or infinity")
    return classes


def numbers(labels: Any) -> Array:
    """Return a regression's labels as floats, with NaN for each null (unlabelled) row."""
    labels = _flat(labels)
    may_have_nulls = _is_series(labels) or (isinstance(labels, list) and None in labels)
    if may_have_nulls and np.asarray(labels).dtype == object:
        labels = [np.nan if _is_null(label) else label for label in _as_list(labels)]
    values = real_numbers(labels, "the labels").astype(np.float64)
    if values.ndim != 1:
        raise InputError(f"the labels must be one to an example, not of shape {values.shape}")
    if not ((abs(values) < LARGEST) | (np.isnan(values) & may_have_nulls)).all():
        raise InputError("the labels contain NaN, infinity or a number that is too large")
    return values


def listed_classes(classes: Any) -> list[Any]:
    """Return the caller's ``classes`` as a list without duplicates, which is empty for None."""
    return [] if classes is None else [*map(plain, dict.fromkeys(classes))]


def class_factors(class_weight: object, totals: Mapping[Any, float]) -> dict[Any, float]:
    """Return each class's weight, from a ``class_weight`` that is a dict or "balanced".

    ``totals`` maps each class to the sum of its examples' weights.
    """
    if isinstance(class_weight, str) and class_weight == "balanced":
        present = {label: total for label, total in totals.items() if total > 0}
        mean = sum(present.values()) / max(1, len(present))
        return {label: mean / total for label, total in present.items()}
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    factors: Any = class_weight.values()
    if not all(isinstance(factor, Real) and 0 <= float(factor) < np.inf for factor in factors):
        raise InputError("each of class_weight's factors must be a number of 0 or more")
    unknown = [label for label in class_weight if label not in totals]
    if unknown and totals.keys() - class_weight.keys():
        raise InputError(
            f"class_weight has {unknown[0]!r}, which is not one of the classes {[*totals]}"
        )
    return dict(class_weight)
