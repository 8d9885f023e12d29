"""Arithmetic, comparison and conversion, lane by lane."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from features.kernels import lanes
from features.kernels.lowering.base import (
    LanesType,
    as_vectors,
    call_llvm,
    define,
    llvm_name,
    vector_among,
)


def _intrinsic(name: str, picks: tuple[int, ...] = (0,)) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = as_vectors(context, builder, signature.args, args)
        full_name = f"llvm.{name}.{llvm_name(signature.return_type)}"
        return call_llvm(builder, full_name, operands[0].type, *(operands[it] for it in picks))

    return generate


def _arithmetic(on_floats: str, on_integers: str, *comparison: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_float = isinstance(vector_among(*signature.args).dtype, types.Float)
        instruction = getattr(builder, on_floats if is_float else on_integers)
        return instruction(*comparison, *as_vectors(context, builder, signature.args, args))

    return generate


def _extreme(symbol: str) -> Callable[..., Any]:
    """As Python's `min` and `max`: the first, unless the second is beyond it."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = as_vectors(context, builder, signature.args, args)
        is_beyond = _arithmetic("fcmp_ordered", "icmp_unsigned", symbol)
        return builder.select(is_beyond(context, builder, signature, args), second, first)

    return generate


def _mask_type(*kinds: Any) -> Any:
    return LanesType(types.boolean, vector_among(*kinds).width)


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
        define(_operator, vector_among, *_PAIRS)(_arithmetic(*_instructions))
for _name, _symbol in _COMPARISONS.items():
    define(getattr(operator, _name), _mask_type, *_PAIRS)(
        _arithmetic("fcmp_ordered", "icmp_unsigned", _symbol)
    )
define(min, vector_among, *_PAIRS)(_extreme(">"))
define(max, vector_among, *_PAIRS)(_extreme("<"))
define(abs, vector_among, (LanesType,))(_intrinsic("fabs"))
define(lanes.sqrt, vector_among, (LanesType,))(_intrinsic("sqrt"))
define(lanes.rotate_left, vector_among, (LanesType, types.Integer))(_intrinsic("fshl", (0, 0, 1)))


@define(operator.neg, vector_among, (LanesType,))
def _negate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.fneg(args[0])


@define(operator.invert, vector_among, (LanesType,))
def _invert(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.not_(args[0])


def _of_type(vector: LanesType, number: Any) -> LanesType:
    return LanesType(number.instance_type, vector.width)


@define(lanes.convert, _of_type, (LanesType, types.NumberClass))
def _convert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    old, new = signature.args[0].dtype, signature.return_type.dtype
    if new == old:
        return args[0]
    if isinstance(new, types.Integer):
        instruction = builder.zext if new.bitwidth > old.bitwidth else builder.trunc
    elif isinstance(old, types.Integer):
        instruction = builder.uitofp
    else:
        instruction = builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc
    return instruction(args[0], context.get_value_type(signature.return_type))


@define(lanes.reinterpret, _of_type, (LanesType, types.NumberClass))
def _reinterpret(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@define(lanes.where, lambda _, *pair: vector_among(*pair), *[(LanesType, *p) for p in _PAIRS])
def _where(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.select(args[0], *as_vectors(context, builder, signature.args[1:], args[1:]))


@define(lanes.lane_bits, lambda _: types.uint64, (LanesType,))
def _lane_bits(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bits = builder.bitcast(args[0], ir.IntType(signature.args[0].width))
    return builder.zext(bits, ir.IntType(64))


@define(lanes.trailing_zeros, lambda _: types.int64, (types.Integer,))
def _trailing_zeros(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], ir.IntType(1)(0))


@define(lanes.count_ones, lambda _: types.int64, (types.Integer,))
def _count_ones(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.ctpop(args[0])
