"""Operations that kernels need and Numba lacks: short vectors, prefetching, bit counts.

These are declarations. They run only inside kernels; `lowering` gives each its machine code.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

#: A `Lanes` value inside a kernel. Arithmetic, bit and comparison operators, `abs`, `min` and
#: `max` work lane by lane, keep the element type, and accept a scalar on either side.
Vector: TypeAlias = Any
_Array: TypeAlias = np.ndarray[Any, Any]


class Lanes:
    """A vector of ``width`` zeros. A function that takes one compiles to any width."""

    def __init__(self, dtype: type[np.generic], width: int) -> None:
        self.dtype = np.dtype(dtype)
        self.width = width

    def __repr__(self) -> str:
        return f"Lanes({self.dtype.str}, {self.width})"


def _only_in_kernels() -> Any:
    raise TypeError("this function can only be called from a kernel")


def lane_count(vector: Vector) -> int:
    """The width of a vector, as a compile-time constant."""
    return _only_in_kernels()


def load(array: _Array, start: Any, like: Vector) -> Vector:
    """Read a vector of the type of ``like`` from the memory at ``array[start]``, unaligned."""
    return _only_in_kernels()


def load_first(array: _Array, start: Any, count: Any, like: Vector) -> Vector:
    """As `load`, with zeros from lane ``count`` on. Their memory is not read."""
    return _only_in_kernels()


def store(array: _Array, start: Any, vector: Vector) -> None:
    """Write a vector to the memory at ``array[start]``, unaligned."""
    _only_in_kernels()


def gather(table: _Array, rows: _Array, row_size: int, piece: Vector, like: Vector) -> Vector:
    """A vector like ``piece`` from the start of each row in turn, until ``like`` is full."""
    return _only_in_kernels()


def scatter(table: _Array, rows: _Array, row_size: int, piece: Vector, vector: Vector) -> None:
    """The inverse of `gather`. If a row is listed twice, the later piece stays."""
    _only_in_kernels()


def gather_columns(table: _Array, rows: _Array, row_size: int, like: Vector) -> tuple[Vector, ...]:
    """The first four columns of as many rows as there are lanes."""
    return _only_in_kernels()


def scatter_columns(table: _Array, rows: _Array, row_size: int, four: tuple[Vector, ...]) -> None:
    """The inverse of `gather_columns`. If a row is listed twice, the later lane stays."""
    _only_in_kernels()


def gather_words(text: _Array, starts: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """For each lane, the four little-endian 32-bit words at ``text[start:start + 16]``."""
    return _only_in_kernels()


def first_lane(vector: Vector) -> Any:
    """Lane 0, as a scalar."""
    return _only_in_kernels()


def broadcast(number: Any, like: Vector) -> Vector:
    """One number in every lane."""
    return _only_in_kernels()


def spread(vector: Vector, piece: Vector) -> Vector:
    """Each lane in turn, repeated to the width of ``piece``, until the vector is full."""
    return _only_in_kernels()


def repeat(piece: Vector, like: Vector) -> Vector:
    """The whole piece again and again, to the width of ``like``."""
    return _only_in_kernels()


def sum_pieces(vector: Vector, piece: Vector) -> Vector:
    """The sum of a vector's consecutive pieces, each as wide as ``piece``."""
    return _only_in_kernels()


def halves(vector: Vector) -> tuple[Vector, Vector]:
    """The low lanes, and the high ones."""
    return _only_in_kernels()


def unzip(low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """The even lanes of both vectors, and the odd ones."""
    return _only_in_kernels()


def interleave(even: Vector, odd: Vector) -> tuple[Vector, Vector]:
    """The inverse of `unzip`."""
    return _only_in_kernels()


def compress(vector: Vector, mask: Vector) -> Vector:
    """The lanes where the mask holds, moved to the front. The rest mean nothing."""
    return _only_in_kernels()


def compresses_bytes() -> bool:
    """Whether `compress` on bytes is one instruction here. A compile-time constant."""
    return _only_in_kernels()


def convert(vector: Vector, dtype: type[np.generic]) -> Vector:
    """The same numbers as floats, or unsigned integers as other such integers."""
    return _only_in_kernels()


def reinterpret(vector: Vector, dtype: type[np.generic]) -> Vector:
    """The same bits as another type of the same size."""
    return _only_in_kernels()


def where(mask: Vector, chosen: Vector, otherwise: Vector) -> Vector:
    """Lane by lane, ``chosen if mask else otherwise``. One of the two may be a scalar."""
    return _only_in_kernels()


def lane_bits(mask: Vector) -> np.uint64:
    """A comparison's result as an integer, with lane 0 in the lowest bit."""
    return _only_in_kernels()


def sqrt(vector: Vector) -> Vector:
    """Correctly rounded square roots."""
    return _only_in_kernels()


def rotate_left(vector: Vector, bits: int) -> Vector:
    """Shift integers left, and bring the bits that leave back in on the right."""
    return _only_in_kernels()


def prefetch(array: _Array, index: Any) -> None:
    """Start fetching ``array[index]`` into the cache. Any index is harmless."""
    _only_in_kernels()


def trailing_zeros(bits: np.uint64) -> int:
    """The position of the lowest set bit; 64 if there is none."""
    return _only_in_kernels()


def count_ones(bits: np.uint64) -> int:
    """The number of set bits."""
    return _only_in_kernels()
