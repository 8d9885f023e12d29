"""Everything that we take from below Numba's documented interface, `numba.extending`.

No other file may import from ``numba.core``. If a new release of Numba changes any of this, the
tests of this file say what has changed. Of llvmlite, we use only what it documents.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AbstractTemplate, infer_global

__all__ = ["do_boundscheck", "get_or_insert_function", "global_compiler_lock", "lower_constant"]

#: No reference counts, so that the code runs without Numba; and every helper is inlined.
JIT_OPTIONS = {"_nrt": False, "error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}


class _PartOfKernel(JITCodeLibrary):
    """Numba optimises every helper and makes machine code of it. Only the whole needs either."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@contextlib.contextmanager
def _leaving_machine_code_to_us(codegen: Any) -> Iterator[None]:
    """Numba's lock is held, so only our functions compile meanwhile, and Python calls none."""
    before = dict(vars(codegen))  # A finalizer can start one compilation within another.
    vars(codegen).update(_library_class=_PartOfKernel, set_env=lambda _name, _environment: None)
    try:
        yield
    finally:
        for name in {"_library_class", "set_env"} - before.keys():
            delattr(codegen, name)


def compile_to_bitcode(dispatcher: Any, arguments: tuple[Any, ...]) -> tuple[bytes, str, Any]:
    """A function's LLVM code before optimising, its name there, and the type of its result."""
    with _leaving_machine_code_to_us(dispatcher.targetctx.codegen()):
        dispatcher.compile(arguments)
    (compiled,) = dispatcher.overloads.values()
    bitcode = compiled.library.serialize_using_bitcode()[2]
    return bitcode, compiled.fndesc.mangled_name, compiled.signature.return_type


def declare_types(function: Any, signature_for: Callable[[tuple[Any, ...]], Any]) -> None:
    """Like `type_callable`, which knows neither operators on new types nor several patterns."""

    class Typing(AbstractTemplate):
        def generic(self, args: Any, _keywords: Any) -> Any:
            return signature_for(args)

    infer_global(function)(Typing)


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """A C-contiguous array over memory that somebody else owns."""
    array = context.make_array(kind)(context, builder)
    strides = [address.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()
