"""Arrays straight from the operating system: aligned, zero, and free until they are touched."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import sys
from typing import Any

import numpy as np

from features.kernels import Array
from features.threads import map_on_all_cores

_HUGE_PAGE = 2 << 20
_POPULATE_WRITE = 23  # Advice that changes no contents. Python has no name for it.


def reserve(count: int, dtype: Any, huge_pages: bool = False) -> Array:
    """``count`` zeros. Buffers can be sized for the worst case, as only what is used is paid for.

    Huge pages suit a table that is read at random, where address translation costs as much as
    the cache miss.
    """
    size = count * np.dtype(dtype).itemsize
    if size < mmap.PAGESIZE:
        return np.zeros(count, dtype)
    alignment = _HUGE_PAGE if huge_pages and size >= _HUGE_PAGE else 1
    try:
        memory = mmap.mmap(-1, size + alignment, flags=mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError(f"cannot reserve {size / 1e9:.1f} GB") from None
    if alignment > 1 and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # The kernel may be built without them.
            memory.madvise(mmap.MADV_HUGEPAGE)
    offset = -np.frombuffer(memory, np.uint8).ctypes.data % alignment
    return np.frombuffer(memory, dtype, count, offset)


def claim_pages(array: Array, places: Array) -> None:
    """Have Linux supply the huge pages of these elements now, on all cores.

    A virtual machine can need seconds for a gigabyte. And before Linux 6.13, a huge page that is
    read before it is first written is broken up into small ones.
    """
    if sys.platform == "linux" and array.nbytes >= _HUGE_PAGE:
        advise, start = ctypes.CDLL(None).madvise, array.ctypes.data
        advise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
        pages = np.flatnonzero(np.bincount(places * array.itemsize // _HUGE_PAGE)) * _HUGE_PAGE
        list(map_on_all_cores(lambda at: advise(start + at, 1, _POPULATE_WRITE), pages.tolist()))
