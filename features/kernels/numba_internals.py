"""This module holds all that we use from below Numba's documented interface, `numba.extending`.

No other file may import from ``numba.core``. If a new release of Numba changes any of this, the
tests of this file say what has changed. Of llvmlite, we use only what it documents.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AbstractTemplate, infer_global

if TYPE_CHECKING:
    from llvmlite import ir
    from numba import types

__all__ = ["do_boundscheck", "get_or_insert_function", "global_compiler_lock", "lower_constant"]

#: No reference counts, so that the code runs without Numba; and every helper is inlined.
JIT_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


class _PartOfKernel(JITCodeLibrary):
    """A `_PartOfKernel` is a Numba code library that skips optimising and emitting machine code.

    Numba would do both for every helper function, but only the whole kernel needs them.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextlib.contextmanager
def _leaving_machine_code_to_us(codegen: Any) -> Iterator[None]:
    """Stop Numba from making machine code, for the length of the block.

    Numba's lock is held, so only our functions compile meanwhile, and Python calls none of them.
    """
    before = dict(vars(codegen))  # A finalizer can start one compilation within another.
    vars(codegen).update(_library_class=_PartOfKernel, set_env=lambda _name, _environment: None)
    try:
        yield
    finally:
        for name in {"_library_class", "set_env"} - before.keys():
            delattr(codegen, name)


def compile_to_bitcode(
    dispatcher: Any, arguments: tuple[types.Type, ...]
) -> tuple[bytes, str, types.Type]:
    """Return a function's unoptimised LLVM code, its name in that code, and its result's type."""
    with _leaving_machine_code_to_us(dispatcher.targetctx.codegen()):
        dispatcher.compile(arguments)
    (compiled,) = dispatcher.overloads.values()
    bitcode = compiled.library.serialize_using_bitcode()[2]
    return bitcode, compiled.fndesc.mangled_name, compiled.signature.return_type


def declare_types(
    function: Callable[..., object], signature_for: Callable[[tuple[types.Type, ...]], object]
) -> None:
    """Tell Numba's type inference that ``signature_for`` gives the signatures of ``function``.

    The public `type_callable` supports neither operators on new types nor overloads.
    """

    class Typing(AbstractTemplate):
        def generic(self, args: tuple[types.Type, ...], _keywords: object) -> object:
            return signature_for(args)

    infer_global(function)(Typing)


def array_at(
    context: Any, builder: ir.IRBuilder, kind: types.Array, address: ir.Value, shape: list[ir.Value]
) -> ir.Value:
    """Return a C-contiguous array over memory that the array does not own."""
    array = context.make_array(kind)(context, builder)
    strides = [address.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()
