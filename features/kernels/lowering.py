"""Teaches Numba the operations of `lanes`, as generic LLVM code that suits any processor."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, typeof_impl

from features.kernels import lanes

_I32 = ir.IntType(32)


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


def _define(function: Any, result: Callable[..., Any], *patterns: tuple[Any, ...]) -> Any:
    """Register a code generator for ``function``; ``result`` maps argument types to its type."""

    class Typing(AbstractTemplate):
        def generic(self, args: Any, _keywords: Any) -> Any:
            for pattern in patterns:
                if len(args) == len(pattern) and all(map(isinstance, args, pattern)):
                    return result(*args)(*args)
            return None

    infer_global(function)(Typing)

    def register(generate: Callable[..., Any]) -> None:
        for pattern in patterns:
            lower_builtin(function, *pattern)(generate)

    return register


def _vector_among(*kinds: Any) -> Any:
    return next(kind for kind in kinds if isinstance(kind, LanesType))


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The operands, with a scalar repeated in every lane."""
    vector = _vector_among(*kinds)
    operands = []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, LanesType):
            scalar = context.cast(builder, value, kind, vector.dtype)
            first = builder.insert_element(context.get_constant_null(vector), scalar, _I32(0))
            value = _shuffle(builder, first, first, [0] * vector.width)
        operands.append(value)
    return operands


def _shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(picks)), [_I32(pick) for pick in picks])
    return builder.shuffle_vector(left, right, mask)


def _call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def _float_intrinsic(name: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, operands = signature.return_type, _as_vectors(context, builder, signature.args, args)
        full_name = f"llvm.{name}.v{kind.width}f{kind.dtype.bitwidth}"
        return _call_llvm(builder, full_name, operands[0].type, *operands)

    return generate


def _arithmetic(on_floats: str, on_integers: str, *comparison: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_float = isinstance(_vector_among(*signature.args).dtype, types.Float)
        instruction = getattr(builder, on_floats if is_float else on_integers)
        return instruction(*comparison, *_as_vectors(context, builder, signature.args, args))

    return generate


def _mask_type(*kinds: Any) -> Any:
    return LanesType(types.boolean, _vector_among(*kinds).width)


_PAIRS = [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]
_INSTRUCTIONS = {  # Integer lanes are unsigned.
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "lshr"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

for _name, _instructions in _INSTRUCTIONS.items():
    for _operator in (getattr(operator, f"__{_name}__"), getattr(operator, f"__i{_name}__")):
        _define(_operator, _vector_among, *_PAIRS)(_arithmetic(*_instructions))
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), _mask_type, *_PAIRS)(
        _arithmetic("fcmp_ordered", "icmp_unsigned", _symbol)
    )
_define(operator.pow, _vector_among, *_PAIRS)(_float_intrinsic("pow"))
_define(lanes.sqrt, _vector_among, (LanesType,))(_float_intrinsic("sqrt"))
_define(abs, _vector_among, (LanesType,))(_float_intrinsic("fabs"))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _vector_address(context: Any, builder: Any, kinds: Any, args: Any, vector: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, args[0])
    start = context.cast(builder, args[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        items = -(
            -context.get_abi_sizeof(vector) // context.get_abi_sizeof(array.data.type.pointee)
        )
        for index in (start, builder.add(start, start.type(items - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@_define(lanes.load, _vector_among, (types.Array, types.Integer, LanesType))
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _vector_address(context, builder, signature.args, args, args[2].type)
    return builder.load(address, align=1)


@_define(lanes.store, lambda *_: types.none, (types.Array, types.Integer, LanesType))
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _vector_address(context, builder, signature.args, args, args[2].type)
    builder.store(args[2], address, align=1)
    return context.get_dummy_value()


@_define(lanes.gather_words, lambda _, starts: types.UniTuple(starts, 4), (types.Array, LanesType))
def _gather_words(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    text, starts = signature.args
    parts = []
    for lane in range(starts.width):
        place = (args[0], builder.extract_element(args[1], _I32(lane)))
        address = _vector_address(
            context, builder, (text, starts.dtype), place, ir.VectorType(_I32, 4)
        )
        parts.append(builder.load(address, align=1))
    while len(parts) > 1:
        joined = range(2 * parts[0].type.count)
        parts = [_shuffle(builder, low, high, joined) for low, high in zip(parts[::2], parts[1::2])]
    (words,) = parts
    columns = [
        _shuffle(builder, words, words, range(word, 4 * starts.width, 4)) for word in range(4)
    ]
    return context.make_tuple(builder, signature.return_type, columns)


@_define(lanes.where, lambda _, *pair: _vector_among(*pair), *[(LanesType, *p) for p in _PAIRS])
def _where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.select(args[0], *_as_vectors(context, builder, signature.args[1:], args[1:]))


@_define(lanes.lane_count, lambda _: types.intp, (LanesType,))
def _lane_count(context: Any, _builder: Any, signature: Any, _args: Any) -> Any:
    return context.get_constant(types.intp, signature.args[0].width)


@_define(lanes.first_lane, lambda vector: vector.dtype, (LanesType,))
def _first_lane(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.extract_element(args[0], _I32(0))


@_define(lanes.lane_bits, lambda _: types.uint64, (LanesType,))
def _lane_bits(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bits = builder.bitcast(args[0], ir.IntType(signature.args[0].width))
    return builder.zext(bits, ir.IntType(64))


@_define(lanes.prefetch, lambda *_: types.none, (types.Array, types.Integer))
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
    for_reading, into_every_level, data_cache = _I32(0), _I32(3), _I32(1)
    hints = (for_reading, into_every_level, data_cache)
    _call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)
    return context.get_dummy_value()


@_define(lanes.trailing_zeros, lambda _: types.int64, (types.Integer,))
def _trailing_zeros(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.false_bit)


@_define(lanes.count_ones, lambda _: types.int64, (types.Integer,))
def _count_ones(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.ctpop(args[0])
