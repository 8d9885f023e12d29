"""This module maps aligned arrays of zeros, which take no memory until they are touched."""

from __future__ import annotations

import mmap
from typing import TYPE_CHECKING

import numpy as np

from features import system
from features.errors import InputError
from features.kernels import Array
from features.limits import container_memory
from features.threads import map_on_all_cores

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

HUGE_PAGE = 2 << 20


def reserve(count: int, dtype: DTypeLike, huge_pages: bool = False) -> Array:
    """Return an array of ``count`` zeros, whose pages take memory only once they are touched.

    A buffer can therefore be sized for the worst case. ``huge_pages`` suits a table that is read at
    random, where address translation costs as much as the cache miss.
    """
    size = count * np.dtype(dtype).itemsize
    if size < mmap.PAGESIZE:
        return np.zeros(count, dtype)
    alignment = HUGE_PAGE if huge_pages and size >= HUGE_PAGE else 1
    try:
        memory = system.map_zeros(size + alignment, huge_pages=alignment > 1)
    except OSError:
        raise MemoryError(f"cannot reserve {size / 1e9:.1f} GB") from None
    offset = -np.frombuffer(memory, np.uint8).ctypes.data % alignment
    return np.frombuffer(memory, dtype, count, offset)


def claim_pages(array: Array) -> None:
    """Have Linux allocate an array's huge pages now, using all cores, instead of on first use.

    Allocating a gigabyte can take seconds on a virtual machine. Allocating first also keeps the
    pages huge: before Linux 6.13, one that is read before it is written is broken into small ones.
    """
    if system.HAS_HUGE_PAGES and array.nbytes >= HUGE_PAGE:
        pages = range(array.ctypes.data, array.ctypes.data + array.nbytes, HUGE_PAGE)
        list(map_on_all_cores(system.claim_huge_page, list(pages)))


def physical_memory() -> int:
    """Return the bytes that the machine has, or that a container is limited to."""
    return min([system.installed_memory(), *container_memory()])


def require_memory(size: float, what: str, advice: str) -> None:
    if size > (memory := physical_memory()):
        cause = f"{what} would need {size / 1e9:.1f} GB, and this machine has {memory / 1e9:.1f} GB"
        raise InputError(f"{cause}: {advice}")
