"""This module declares operations that Numba lacks: short vectors, prefetching and bit counts.

The functions run only inside kernels. The module `lowering` gives each its machine code.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

#: A `Lanes` value inside a kernel. Arithmetic, bit and comparison operators, `abs`, `min` and
#: `max` work lane by lane, keep the element type, and accept a scalar on either side.
Vector: TypeAlias = Any
_Array: TypeAlias = np.ndarray[Any, Any]


class Lanes:
    """A `Lanes` is a SIMD vector of ``width`` zeros. Each element of a vector is called a lane.

    It serves as a template: a kernel that is passed one is compiled for its type and width.
    """

    def __init__(self, dtype: type[np.generic], width: int) -> None:
        self.dtype = np.dtype(dtype)
        self.width = width

    def __repr__(self) -> str:
        return f"Lanes({self.dtype.str}, {self.width})"


def _only_in_kernels() -> Any:
    raise TypeError("this function can only be called from a kernel")


def lane_count(vector: Vector) -> int:
    """Return the width of a vector, as a compile-time constant."""
    return _only_in_kernels()


def load(array: _Array, start: int, like: Vector) -> Vector:
    """Read a vector of the type of ``like`` from the memory at ``array[start]``, unaligned."""
    return _only_in_kernels()


def load_first(array: _Array, start: int, count: int, like: Vector) -> Vector:
    """Read a vector as `load` does, but with zeros from lane ``count`` on, which are not read."""
    return _only_in_kernels()


def store(array: _Array, start: int, vector: Vector) -> None:
    """Write a vector to the memory at ``array[start]``, unaligned."""
    _only_in_kernels()


def gather(table: _Array, rows: _Array, row_size: int, piece: Vector, like: Vector) -> Vector:
    """Load the first few items of several rows of ``table``, and join them into one vector.

    ``rows`` has the rows' indices. Each row gives as many items as ``piece`` has lanes, and the
    result is as wide as ``like``. The values in those two vectors are not used.
    """
    return _only_in_kernels()


def scatter(table: _Array, rows: _Array, row_size: int, piece: Vector, vector: Vector) -> None:
    """Store a vector into the starts of several rows of ``table``, as the reverse of `gather`.

    Each row gets as many items as ``piece`` has lanes. If a row is repeated, the last write wins.
    """
    _only_in_kernels()


def gather_columns(table: _Array, rows: _Array, row_size: int, like: Vector) -> tuple[Vector, ...]:
    """Return the first four columns of the ``rows`` as four vectors, with a row in each lane."""
    return _only_in_kernels()


def scatter_columns(table: _Array, rows: _Array, row_size: int, four: tuple[Vector, ...]) -> None:
    """Store four vectors as the first four columns of the ``rows``, undoing `gather_columns`.

    If a row is repeated, the last write wins.
    """
    _only_in_kernels()


def gather_words(text: _Array, starts: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    """Load 16 bytes of ``text`` at each of the ``starts``, as four little-endian 32-bit words.

    Return four vectors: the first has every start's first word, and so on.
    """
    return _only_in_kernels()


def first_lane(vector: Vector) -> Any:
    """Return lane 0 as a scalar."""
    return _only_in_kernels()


def broadcast(number: float | np.number, like: Vector) -> Vector:
    """Return a vector with the same number in every lane."""
    return _only_in_kernels()


def spread(vector: Vector, piece: Vector) -> Vector:
    """Repeat each of a vector's first lanes as many times as ``piece`` has lanes.

    The width stays the same: with a ``piece`` of two lanes, ``a b c d`` becomes ``a a b b``.
    """
    return _only_in_kernels()


def repeat(piece: Vector, like: Vector) -> Vector:
    """Tile ``piece`` to the width of ``like``."""
    return _only_in_kernels()


def sum_pieces(vector: Vector, piece: Vector) -> Vector:
    """Cut a vector into pieces as wide as ``piece``, and add the pieces up lane by lane.

    With a ``piece`` of two lanes, ``a b c d`` becomes ``a+c b+d``.
    """
    return _only_in_kernels()


def halves(vector: Vector) -> tuple[Vector, Vector]:
    """Return the low half and the high half of a vector."""
    return _only_in_kernels()


def unzip(low: Vector, high: Vector) -> tuple[Vector, Vector]:
    """Return the even lanes of both vectors as one vector, and the odd lanes as another."""
    return _only_in_kernels()


def interleave(even: Vector, odd: Vector) -> tuple[Vector, Vector]:
    """Merge even and odd lanes into a low and a high vector, which undoes `unzip`."""
    return _only_in_kernels()


def compress(vector: Vector, mask: Vector) -> Vector:
    """Move the lanes where the mask is true to the front. The other lanes are undefined."""
    return _only_in_kernels()


def compresses_bytes() -> bool:
    """Return whether `compress` on bytes is one instruction here, as a compile-time constant."""
    return _only_in_kernels()


def convert(vector: Vector, dtype: type[np.generic]) -> Vector:
    """Convert the lanes to floats, or convert unsigned integers to another unsigned type."""
    return _only_in_kernels()


def reinterpret(vector: Vector, dtype: type[np.generic]) -> Vector:
    """Return the same bits as another type of the same size."""
    return _only_in_kernels()


def where(mask: Vector, chosen: Vector, otherwise: Vector) -> Vector:
    """Return ``chosen if mask else otherwise``, lane by lane. One of the two may be a scalar."""
    return _only_in_kernels()


def lane_bits(mask: Vector) -> np.uint64:
    """Return a comparison's result as an integer, with lane 0 in the lowest bit."""
    return _only_in_kernels()


def sqrt(vector: Vector) -> Vector:
    """Return the correctly rounded square root of each lane."""
    return _only_in_kernels()


def rotate_left(vector: Vector, bits: int) -> Vector:
    """Shift integers left, and bring the bits that leave back in on the right."""
    return _only_in_kernels()


def prefetch(array: _Array, index: int) -> None:
    """Start fetching ``array[index]`` into the cache. Any index is harmless."""
    _only_in_kernels()


def trailing_zeros(bits: np.uint64) -> int:
    """Return the position of the lowest set bit, or 64 if no bit is set."""
    return _only_in_kernels()


def count_ones(bits: np.uint64) -> int:
    """Return the number of set bits."""
    return _only_in_kernels()


def as_tuple(fields: Any) -> Any:
    """Return a named tuple that came from Python as a plain value, to slice or unpack it."""
    return _only_in_kernels()
