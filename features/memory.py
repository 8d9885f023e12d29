"""This module maps aligned arrays of zeros, which take no memory until they are touched."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import sys
from typing import TYPE_CHECKING

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.limits import container_memory
from features.threads import map_on_all_cores

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

HUGE_PAGE = 2 << 20
_POPULATE_WRITE = 23  # Advice that changes no contents. Python has no name for it.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # Options of mallopt.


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
        memory = mmap.mmap(-1, size + alignment, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError(f"cannot reserve {size / 1e9:.1f} GB") from None
    if alignment > 1 and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # The kernel may be built without them.
            memory.madvise(mmap.MADV_HUGEPAGE)
    offset = -np.frombuffer(memory, np.uint8).ctypes.data % alignment
    return np.frombuffer(memory, dtype, count, offset)


def claim_pages(array: Array) -> None:
    """Have Linux allocate an array's huge pages now, using all cores, instead of on first use.

    Allocating a gigabyte can take seconds on a virtual machine. Allocating first also keeps the
    pages huge: before Linux 6.13, one that is read before it is written is broken into small ones.
    """
    if sys.platform == "linux" and array.nbytes >= HUGE_PAGE:
        advise, start = ctypes.CDLL(None).madvise, array.ctypes.data
        advise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
        pages = list(range(start, start + array.nbytes, HUGE_PAGE))
        list(map_on_all_cores(lambda page: advise(page, 1, _POPULATE_WRITE), pages))


def recycle_freed_memory() -> None:
    """Make glibc keep freed memory for reuse, instead of returning it to the system.

    Otherwise each new large array would pay for its page faults again.
    """
    if tune := getattr(ctypes.CDLL(None), "mallopt", None):
        tune(_TRIM_THRESHOLD, 128 << 20)
        tune(_MMAP_THRESHOLD, 16 << 20)


def physical_memory() -> int:
    """Return the bytes that the machine has, or that a container is limited to."""
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *container_memory()])


def require_memory(size: float, what: str, advice: str) -> None:
    if size > (memory := physical_memory()):
        cause = f"{what} would need {size / 1e9:.1f} GB, and this machine has {memory / 1e9:.1f} GB"
        raise InputError(f"{cause}: {advice}")
