"""Turns a kernel into a self-contained object file. Only a cache miss imports this, and Numba."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, register_jitable

from features.kernels.lowering import LanesType, PlainArray

_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
}
_registered: set[Callable[..., Any]] = set()


class _PartOfKernel(JITCodeLibrary):
    """Numba optimises every helper and makes machine code of it. Only the whole needs either."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextlib.contextmanager
def _leaving_machine_code_to_us(codegen: Any) -> Iterator[None]:
    """Numba's lock is held, so only our functions compile meanwhile, and Python calls none."""
    codegen._library_class, codegen.set_env = _PartOfKernel, lambda _name, _environment: None
    try:
        yield
    finally:
        del codegen._library_class, codegen.set_env


@global_compiler_lock
def compile_kernel(
    function: Callable[..., Any],
    layout: Any,
    helpers: Iterable[Callable[..., Any]],
    symbol: str,
    machine: Any,
    checked: bool,
) -> bytes:
    """One byte for the type of the result (``i`` or ``f``), then the object file."""
    for helper in helpers:
        if helper not in _registered:
            register_jitable(boundscheck=checked, **_OPTIONS)(helper)
            _registered.add(helper)
    unpack = _unpacker(layout)

    def entry(block: Any) -> Any:
        return _widen(function(*unpack(block)))

    dispatcher = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(entry)
    with _leaving_machine_code_to_us(dispatcher.targetctx.codegen()):
        dispatcher.compile((types.CPointer(types.int64),))
    (compiled,) = dispatcher.overloads.values()
    module = llvm.parse_bitcode(compiled.library.serialize_using_bitcode()[2])
    _export_only(module, compiled.fndesc.mangled_name, symbol)
    _optimise(module, machine)
    _require_self_contained(module, function)
    returns_float = compiled.signature.return_type == types.float64
    return (b"f" if returns_float else b"i") + bytes(machine.emit_object(module))


def _export_only(module: Any, entry_name: str, symbol: str) -> None:
    for value in (*module.functions, *module.global_variables):
        if value.name == entry_name:
            value.name, value.linkage = symbol, "external"
        elif not value.is_declaration:
            value.linkage = "internal"


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _require_self_contained(module: Any, function: Callable[..., Any]) -> None:
    """Numba's run time is absent when the code is loaded; only the C library is there."""
    process = ctypes.CDLL(None)
    for value in module.functions:
        is_external = value.is_declaration and not value.name.startswith("llvm.")
        if is_external and not hasattr(process, value.name):
            raise TypeError(f"kernel {function.__name__} needs Numba's {value.name} at run time")


def _numba_type(layout: Any) -> Any:
    kind, *details = layout
    if kind == "array":
        return PlainArray(numba.from_dtype(details[0]), details[1], "C")
    if kind == "tuple":
        return types.BaseTuple.from_types([_numba_type(item) for item in details[1]], details[0])
    if kind == "lanes":
        return LanesType(numba.from_dtype(details[0]), details[1])
    return getattr(types, details[0])


def _unpacker(layout: Any) -> Any:
    """The inverse of `calling._flatten`: rebuilds the arguments from a block of words."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        words = (builder.load(cgutils.gep(builder, args[0], index)) for index in count())
        return _rebuild(context, builder, layout, words)

    return intrinsic(lambda _typing, block: (_numba_type(layout)(block), generate))


def _rebuild(context: Any, builder: Any, layout: Any, words: Iterator[Any]) -> Any:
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
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(next(words), array.data.type)
    shape = [next(words) for _ in range(kind.ndim)]
    item_size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    strides = [context.get_constant(types.intp, item_size)]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@intrinsic
def _widen(_typing: Any, result: Any) -> Any:
    """Any result as an int64 or a float64; None is 0."""
    wide = types.float64 if isinstance(result, types.Float) else types.int64

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if result == types.none:
            return context.get_constant(wide, 0)
        return context.cast(builder, args[0], result, wide)

    return wide(result), generate
