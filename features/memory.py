"""Arrays straight from the operating system: aligned, zero, and free until they are touched."""

from __future__ import annotations

import contextlib
import mmap
from typing import Any

import numpy as np

from features.kernels import Array

_HUGE_PAGE = 2 << 20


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
