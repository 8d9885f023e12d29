"""This module defines `kernel` and `jit`, and passes Python's arguments to machine code."""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Hashable
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

from features.kernels import cache
from features.kernels.keys import note_source
from features.kernels.lanes import Lanes

Array: TypeAlias = np.ndarray[Any, Any]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("q")


class Fixed(int):
    """A `Fixed` is an integer argument that is compiled into the kernel as a constant.

    Each distinct value compiles the kernel anew, so use few values.
    """


def jit(function: Function) -> Function:
    """Mark a function as callable from kernels, which inline it."""
    note_source(function)
    return function


def kernel(function: Callable[Parameters, Result]) -> Kernel[Parameters, Result]:
    """Compile a function on its first call, once for each combination of argument types."""
    return Kernel(function)


class Kernel(Generic[Parameters, Result]):
    """A `Kernel` is a compiled function. It takes only positional arguments."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        functools.update_wrapper(self, function)
        self._function = jit(function)
        self._entries: dict[Hashable, cache.Entry] = {}

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return self.bind(*args, **kwargs)()

    def bind(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Callable[[], Result]:
        """Return a function that runs the kernel on these arguments, as `functools.partial` would.

        The arguments are converted only once, so each call's overhead is under a microsecond.
        """
        if kwargs:
            raise TypeError("kernels take positional arguments only")
        words: list[int] = []
        layout = _flatten(args, words)
        entry = self._entries.get(layout)
        if entry is None:
            entry = self._entries[layout] = cache.load_entry(self._function, layout)
        machine_code = entry.machine_code
        block = struct.pack(f"{len(words)}q", *words)
        result = entry.result_type()
        result_pointer, exception_pointer = ctypes.byref(result), ctypes.byref(ctypes.c_void_p())

        # The default argument keeps the arrays alive for as long as their addresses are in use.
        def call(_arguments: object = args) -> Any:
            if machine_code(result_pointer, exception_pointer, block) > 0:
                raise IndexError(f"index out of bounds in kernel {self._function.__name__}")
            return result.value

        return call


class Bindings(Generic[Parameters, Result]):
    """`Bindings` caches the results of `Kernel.bind` for a few sets of long-lived buffers.

    Arguments count as the same if they are the same objects. The last ``room`` sets stay alive.
    """

    def __init__(self, kernel: Kernel[Parameters, Result], room: int = 12) -> None:
        self._kernel, self._room = kernel, room
        self._calls: dict[tuple[int, ...], Callable[[], Result]] = {}

    def bind(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Callable[[], Result]:
        key = tuple(map(id, (*args, *kwargs)))
        self._calls[key] = call = self._calls.pop(key, None) or self._kernel.bind(*args, **kwargs)
        if len(self._calls) > self._room:
            del self._calls[next(iter(self._calls))]
        return call


def _flatten(value: object, words: list[int]) -> Hashable:
    """Encode a kernel's argument as 64-bit integers, which are appended to ``words``.

    An array gives its address and shape, and a number gives its bits. Return the argument's layout:
    a nested tuple that describes its type.
    """
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take C-contiguous arrays")
        words.append(value.ctypes.data)
        words += value.shape
        return ("array", value.dtype, value.ndim)
    if isinstance(value, tuple):
        return ("tuple", type(value), tuple([_flatten(item, words) for item in value]))
    if isinstance(value, Fixed):
        return ("scalar", "int64", int(value))
    if isinstance(value, (bool, np.bool_)):
        words.append(int(value))
        return ("scalar", "boolean")
    if isinstance(value, (int, np.integer)):
        words.append(int(value))
        return ("scalar", "int64")
    if isinstance(value, (float, np.floating)):
        words += _WORD.unpack(_FLOAT.pack(value))
        return ("scalar", "float32" if isinstance(value, np.float32) else "float64")
    if isinstance(value, Lanes):
        return ("lanes", value.dtype, value.width)
    raise TypeError(f"a kernel cannot take a {type(value).__name__}")
