"""What every conversion returns, and the check that all of them make."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.kernels import Array
from features.names import Name


class NotNumbers(InputError, TypeError):
    """Also the error that NumPy raises for such objects, which scikit-learn expects."""


class Examples(NamedTuple):
    batch: Batch
    name_of: Callable[[int], Name]  # The name of each of the batch's features.
    #: What later inputs must match: a matrix's width, a frame's columns, or nothing.
    columns: int | list[str] | None = None


def real_numbers(numbers: Any, what: str) -> Array:
    """Numbers as float64, without a copy if they are that, or float32, already."""
    try:
        numbers = np.asarray(numbers)
        if np.iscomplexobj(numbers):
            raise ValueError("Complex data not supported")
        return np.asarray(numbers, None if numbers.dtype == np.float32 else np.float64, order="C")
    except TypeError as error:
        raise NotNumbers(f"{what} must be real numbers: {error}") from None
    except ValueError as error:
        raise InputError(f"{what} must be real numbers in a regular shape: {error}") from None


def finite_floats(numbers: Any, what: str) -> Array:
    """Numbers as float32, without a copy if they are that already."""
    with np.errstate(over="ignore"):
        floats = np.asarray(real_numbers(numbers, what), np.float32)
    if floats.size and not -np.inf < floats.min() <= floats.max() < np.inf:
        raise InputError(f"{what} contain NaN, infinity or a number too large for 32 bits")
    return floats
