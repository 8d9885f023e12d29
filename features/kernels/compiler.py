"""This module compiles a kernel to a self-contained object file.

It imports Numba, so it is itself imported only when a kernel is not in the cache.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from features import system
from features.kernels.arguments import unpacker
from features.kernels.lowering import settle_for
from features.kernels.machine import Target, target_machine
from features.kernels.numba_internals import (
    JIT_OPTIONS,
    compile_to_llvm,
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
        if not gc.get_freeze_count():
            # These two calls count Numba's objects as old, or the next collection would scan them.
            gc.freeze()
            gc.unfreeze()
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
    targets: Iterable[Target],
) -> list[bytes]:
    """Compile a kernel for the argument types in ``layout``, and export it as ``symbol``.

    For each target, return a byte for the result's type (``i`` or ``f``) and then the object file.
    ``helpers`` are the functions that the kernel calls, and ``checked`` turns on bounds checks.
    """
    for helper in helpers:
        if helper not in _registered:
            register_jitable(boundscheck=checked, **JIT_OPTIONS)(helper)
            _registered.add(helper)
    unpack = unpacker(layout)

    def entry(block: Any) -> Any:
        return _widen(function(*unpack(block)))

    dispatcher = numba.njit(no_cpython_wrapper=True, **JIT_OPTIONS)(entry)
    module, name, result = compile_to_llvm(dispatcher, (types.CPointer(types.int64),))
    _export_only(module, name, symbol)
    compiled, result_kind = [], b"f" if result == types.float64 else b"i"
    for target in targets:
        code, machine = settle_for(target, module), target_machine(target)
        _optimise(code, machine)
        _require_self_contained(code, function)
        compiled.append(result_kind + bytes(machine.emit_object(code)))
    return compiled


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
    c_library = system.c_library()
    for value in module.functions:
        is_external = value.is_declaration and not value.name.startswith("llvm.")
        if is_external and not hasattr(c_library, value.name):
            raise TypeError(f"kernel {function.__name__} needs Numba's {value.name} at run time")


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
