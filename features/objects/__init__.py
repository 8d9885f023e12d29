"""Python objects as batches: matrices, data frames, dicts, token lists and lines of VW text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from features.errors import InputError
from features.objects.examples import Examples
from features.objects.matrices import from_dense, from_sparse, is_numbers
from features.objects.records import as_pandas, from_frame, from_records
from features.recipe import Recipe

__all__ = [
    "Examples",
    "as_sequence",
    "is_frame",
    "is_numbers",
    "is_vw_text",
    "namespace_names",
    "to_examples",
]


def is_frame(data: Any) -> bool:
    """Of pandas, polars or Arrow."""
    return hasattr(type(data), "columns") and hasattr(data, "shape")


def as_sequence(data: Any) -> Any:
    """The same examples, in a form that can be looked at twice."""
    if is_frame(data):
        return data
    if isinstance(data, (Mapping, str, bytes)) or not hasattr(data, "__iter__"):
        if hasattr(data, "tocsr") or hasattr(data, "__array__"):
            return data if hasattr(data, "tocsr") else np.asarray(data)
        raise InputError(f"expected a list of examples, not one {type(data).__name__}")
    if hasattr(data, "tocsr"):
        return data
    if hasattr(data, "__array__") and (array := np.asarray(data)).dtype.kind not in "OUS":
        return array
    return data.tolist() if hasattr(data, "tolist") else list(data)


def is_vw_text(data: Any) -> bool:
    return isinstance(data, list) and len(data) > 0 and isinstance(data[0], (str, bytes))


def namespace_names(data: Any) -> set[str] | None:
    """The namespaces of a sequence of examples; None for VW text, which is not searched."""
    if is_vw_text(data):
        return None
    if is_frame(data):
        return set(map(str, as_pandas(data).columns))
    records = (it for it in data if isinstance(it, Mapping)) if isinstance(data, list) else ()
    return set(map(str, set().union(*records)))


def to_examples(data: Any, recipe: Recipe) -> Examples:
    """A sequence of examples, other than VW text, as one batch that is not yet expanded."""
    if is_frame(data):
        return from_frame(as_pandas(data), recipe)
    if hasattr(data, "tocsr"):
        return from_sparse(data, recipe)
    if isinstance(data, list) and not is_numbers(data):
        return from_records(data, recipe)
    return from_dense(data, recipe)
