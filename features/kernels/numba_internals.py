"""This module holds all that we use from below Numba's documented interface, `numba.extending`.

No other file may import from ``numba.core``. If a new release of Numba changes any of this, the
tests of this file say what has changed. Of llvmlite, we use only what it documents.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from numba.core import typed_passes, untyped_passes
from numba.core.cgutils import do_boundscheck, get_or_insert_function
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.imputils import lower_constant
from numba.core.lowering import Lower
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)

if TYPE_CHECKING:
    import llvmlite.binding as llvm
    from llvmlite import ir
    from numba import types

__all__ = ["do_boundscheck", "get_or_insert_function", "global_compiler_lock", "lower_constant"]


class _RememberingTyper:
    """A `_RememberingTyper` stands for Numba's typing context, and remembers its answers.

    Type inference asks again and again what ``int64 + int64`` is, and each time Numba would try all
    its definitions of ``+`` in turn.
    """

    def __init__(self, context: Any) -> None:
        self._context = context
        self._signatures: dict[tuple[Any, ...], Any] = {}
        self.resolve_getattr = functools.cache(context.resolve_getattr)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        call = function, tuple(args), tuple(dict(keywords).items())
        if call not in self._signatures:
            self._signatures[call] = self._context.resolve_function_type(function, args, keywords)
        return self._signatures[call]


_typer_for = functools.cache(_RememberingTyper)


class _Lowerer(Lower):
    """A `_Lowerer` writes LLVM code as Numba does, but looks operators up in the typer's memory."""

    def lower_binop(self, result_type: types.Type, expression: Any, operation: Any) -> ir.Value:
        if operation in (operator.pow, operator.ipow):  # Numba unrolls a constant power.
            return super().lower_binop(result_type, expression, operation)
        context, typer = self.context, _typer_for(self.context.typing_context)
        function = typer.resolve_value_type(operation)
        signature = typer.resolve_function_type(
            function, self.fndesc.calltypes[expression].args, {}
        )
        operands = [
            context.cast(self.builder, self.loadvar(operand.name), self.typeof(operand.name), kind)
            for operand, kind in zip((expression.lhs, expression.rhs), signature.args)
        ]
        result = context.get_function(function, signature)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, result_type)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "kernel_lowering"
    lowering_class = _Lowerer


#: Numba's usual pipeline has 27 passes. The others serve closures, exceptions, array expressions
#: and reference counts, which kernels do not use.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class _KernelPipeline(CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        self.state.typingctx = _typer_for(self.state.typingctx)
        manager = PassManager("kernel")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


#: No reference counts, so that the code runs without Numba; and every helper is inlined.
JIT_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _KernelPipeline,
}


class _PartOfKernel(JITCodeLibrary):
    """A `_PartOfKernel` is a Numba code library that holds one function's LLVM code, untouched.

    Numba would link each helper with all that it calls, optimise it, and emit its machine code.
    Only the whole kernel needs that.
    """

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        # The user's own Numba code comes here, for a routine of Numba's that a kernel used first.
        module = self.linked()
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        return module

    def linked(self) -> llvm.ModuleRef:
        """Return a new LLVM module with this function and all that it calls."""
        module, libraries = self._final_module.clone(), [self]
        for library in libraries:  # The list grows while it is walked.
            for callee in library._linking_libraries:
                if callee not in libraries:
                    libraries.append(callee)
                    module.link_in(callee._final_module, preserve=True)
        return module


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


def compile_to_llvm(
    dispatcher: Any, arguments: tuple[types.Type, ...]
) -> tuple[llvm.ModuleRef, str, types.Type]:
    """Return a function's unoptimised LLVM code, its name in that code, and its result's type."""
    with _leaving_machine_code_to_us(dispatcher.targetctx.codegen()):
        dispatcher.compile(arguments)
    (compiled,) = dispatcher.overloads.values()
    return compiled.library.linked(), compiled.fndesc.mangled_name, compiled.signature.return_type


def declare_attributes(
    owner: type[types.Type], type_of: Callable[[Any, str], types.Type | None]
) -> None:
    """Tell Numba's type inference that ``type_of`` gives the types of ``owner``'s attributes."""

    @infer_getattr
    class Typing(AttributeTemplate):
        key = owner

        def generic_resolve(self, kind: types.Type, name: str) -> types.Type | None:
            return type_of(kind, name)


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


def array_part(
    context: Any, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, name: str
) -> ir.Value:
    """Return a member of Numba's structure for an array, such as "data" or "nitems"."""
    return context.data_model_manager[kind].get(builder, array, name)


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
