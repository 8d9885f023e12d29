"""Teaches Numba the operations of `lanes`, as generic LLVM code that suits any processor."""

from features.kernels.lowering import arithmetic, memory, shuffling
from features.kernels.lowering.base import I32, LanesType, PlainArray

__all__ = ["I32", "LanesType", "PlainArray", "arithmetic", "memory", "shuffling"]
