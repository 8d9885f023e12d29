"""This module compiles a kernel to a self-contained object file.

It imports Numba, so it is itself imported only when a kernel is not in the cache.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from features.kernels.lowering import I32, LanesType, PlainArray
from features.kernels.machine import target_machine
from features.kernels.numba_internals import (
    JIT_OPTIONS,
    array_at,
    compile_to_bitcode,
    global_compiler_lock,
)

_registered: set[Callable[..., Any]] = set()


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which would take a quarter of Numba's time and free little."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@global_compiler_lock
@_without_collecting()
def compile_kernel(
    function: Callable[..., Any],
    layout: Any,
    helpers: Iterable[Callable[..., Any]],
    symbol: str,
    checked: bool,
) -> bytes:
    """Compile a kernel for the argument types in ``layout``, and export it as ``symbol``.

    Return one byte for the type of the result (``i`` or ``f``), followed by the object file.
    ``helpers`` are the functions that the kernel calls, and ``checked`` turns on bounds checks.
    """
    for helper in helpers:
        if helper not in _registered:
            register_jitable(boundscheck=checked, **JIT_OPTIONS)(helper)
            _registered.add(helper)
    unpack = _unpacker(layout)

    def entry(block: Any) -> Any:
        return _widen(function(*unpack(block)))

    dispatcher = numba.njit(no_cpython_wrapper=True, **JIT_OPTIONS)(entry)
    bitcode, name, result = compile_to_bitcode(dispatcher, (types.CPointer(types.int64),))
    module = llvm.parse_bitcode(bitcode)
    _export_only(module, name, symbol)
    _optimise(module, machine := target_machine())
    _require_self_contained(module, function)
    return (b"f" if result == types.float64 else b"i") + bytes(machine.emit_object(module))


def _export_only(module: llvm.ModuleRef, entry_name: str, symbol: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if value.name == entry_name:
            value.name, value.linkage = symbol, "external"
        elif not value.is_declaration:
            value.linkage = "internal"


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _require_self_contained(module: llvm.ModuleRef, function: Callable[..., Any]) -> None:
    """Refuse code that needs Numba's run time. Only the C library is there when it is loaded."""
    process = ctypes.CDLL(None)
    for value in module.functions:
        is_external = value.is_declaration and not value.name.startswith("llvm.")
        if is_external and not hasattr(process, value.name):
            raise TypeError(f"kernel {function.__name__} needs Numba's {value.name} at run time")


def _numba_type(layout: Any) -> types.Type:
    kind, *details = layout
    if kind == "array":
        return PlainArray(numba.from_dtype(details[0]), details[1], "C")
    if kind == "tuple":
        return types.BaseTuple.from_types([_numba_type(item) for item in details[1]], details[0])
    if kind == "lanes":
        return LanesType(numba.from_dtype(details[0]), details[1])
    return getattr(types, details[0])


def _unpacker(layout: Any) -> Any:
    """Return a Numba intrinsic that decodes a kernel's arguments, undoing `calling._flatten`."""

    def generate(
        context: Any, builder: ir.IRBuilder, _signature: Any, args: Sequence[ir.Value]
    ) -> ir.Value:
        words = (builder.load(builder.gep(args[0], [I32(index)])) for index in count())
        return _rebuild(context, builder, layout, words)

    return intrinsic(lambda _typing, block: (_numba_type(layout)(block), generate))


def _rebuild(
    context: Any, builder: ir.IRBuilder, layout: Any, words: Iterator[ir.Value]
) -> ir.Value:
    kind = _numba_type(layout)
    if layout[0] == "scalar" and len(layout) > 2:
        return context.get_constant(kind, layout[2])
    if isinstance(kind, types.BaseTuple):
        items = [_rebuild(context, builder, item, words) for item in layout[2]]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, LanesType):
        return context.get_constant_null(kind)
    if isinstance(kind, types.Float):
        number = builder.bitcast(next(words), ir.DoubleType())
        return context.cast(builder, number, types.float64, kind)
    if not isinstance(kind, types.Array):
        return context.cast(builder, next(words), types.int64, kind)
    address, *shape = (next(words) for _ in range(1 + kind.ndim))
    return array_at(context, builder, kind, address, shape)


@intrinsic
def _widen(_typing: Any, result: types.Type) -> Any:
    """Convert a kernel's result to an int64 or a float64. None becomes 0."""
    wide = types.float64 if isinstance(result, types.Float) else types.int64

    def generate(
        context: Any, builder: ir.IRBuilder, _signature: Any, args: Sequence[ir.Value]
    ) -> ir.Value:
        if result == types.none:
            return context.get_constant(wide, 0)
        return context.cast(builder, args[0], result, wide)

    return wide(result), generate
