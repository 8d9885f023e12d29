"""The types that Numba lacks, and the tools for giving operations their machine code."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, typeof_impl

from features.kernels import lanes
from features.kernels.numba_internals import declare_types, get_or_insert_function, lower_constant

I32 = ir.IntType(32)


class PlainArray(types.Array):
    """An array whose indices never count from the end, which saves a test on every access."""

    def __init__(self, dtype: Any, ndim: int, layout: str) -> None:
        super().__init__(dtype, ndim, layout, name=f"plain({dtype}, {ndim}d, {layout})")

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, **_: Any) -> Any:
        ndim = self.ndim if ndim is None else ndim
        return PlainArray(dtype or self.dtype, ndim, layout or self.layout)


class LanesType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"lanes({dtype}, {width})")


register_model(PlainArray)(models.ArrayModel)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


typeof_impl.register(lanes.Lanes)(lambda it, _: LanesType(numba.from_dtype(it.dtype), it.width))
lower_constant(LanesType)(lambda context, _builder, kind, _value: context.get_constant_null(kind))


def _index_unsigned(operation: Any) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, index, *value = signature.args
        ordinary = types.Array(array.dtype, array.ndim, array.layout)
        access = context.get_function(
            operation, signature.return_type(ordinary, types.uintp, *value)
        )
        position = context.cast(builder, args[1], index, types.intp)
        return access(builder, (args[0], position, *args[2:]))

    return generate


lower_builtin(operator.getitem, PlainArray, types.Integer)(_index_unsigned(operator.getitem))
lower_builtin(operator.setitem, PlainArray, types.Integer, types.Any)(
    _index_unsigned(operator.setitem)
)


def define(function: Any, result: Callable[..., Any], *patterns: tuple[Any, ...]) -> Any:
    """Register a code generator for ``function``; ``result`` maps argument types to its type."""

    def signature_for(args: tuple[Any, ...]) -> Any:
        fits = (len(args) == len(it) and all(map(isinstance, args, it)) for it in patterns)
        return result(*args)(*args) if any(fits) else None

    declare_types(function, signature_for)

    def register(generate: Callable[..., Any]) -> None:
        for pattern in patterns:
            lower_builtin(function, *pattern)(generate)

    return register


def vector_among(*kinds: Any) -> Any:
    return next(kind for kind in kinds if isinstance(kind, LanesType))


def as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The operands, with a scalar repeated in every lane."""
    vector = vector_among(*kinds)
    operands = []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, LanesType):
            scalar = context.cast(builder, value, kind, vector.dtype)
            first = builder.insert_element(context.get_constant_null(vector), scalar, I32(0))
            value = shuffle(builder, first, first, [0] * vector.width)
        operands.append(value)
    return operands


def shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    mask = ir.Constant(ir.VectorType(I32, len(picks)), [I32(pick) for pick in picks])
    return builder.shuffle_vector(left, right, mask)


def llvm_name(kind: LanesType) -> str:
    """How the names of LLVM's intrinsics spell a vector type."""
    return (
        f"v{kind.width}{'f' if isinstance(kind.dtype, types.Float) else 'i'}{kind.dtype.bitwidth}"
    )


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, prototype, name), args)
