"""Operations that move values between lanes."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from features.kernels import lanes
from features.kernels.lowering.base import (
    I32,
    LanesType,
    as_vectors,
    call_llvm,
    define,
    llvm_name,
    shuffle,
    vector_among,
)
from features.kernels.machine import processor

_TWO = (LanesType, LanesType)


@define(lanes.lane_count, lambda _: types.intp, (LanesType,))
def _lane_count(context: Any, _builder: Any, signature: Any, _args: Any) -> Any:
    return context.get_constant(types.intp, signature.args[0].width)


@define(lanes.first_lane, lambda vector: vector.dtype, (LanesType,))
def _first_lane(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.extract_element(args[0], I32(0))


@define(lanes.broadcast, vector_among, (types.Number, LanesType))
def _broadcast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return as_vectors(context, builder, signature.args, args)[0]


@define(lanes.spread, vector_among, _TWO)
def _spread(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector, piece = signature.args
    return shuffle(builder, args[0], args[0], [it // piece.width for it in range(vector.width)])


@define(lanes.repeat, lambda piece, like: LanesType(piece.dtype, like.width), _TWO)
def _repeat(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    piece, like = signature.args
    return shuffle(builder, args[0], args[0], [it % piece.width for it in range(like.width)])


def _halves_of(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    return [shuffle(builder, vector, vector, range(first, first + half)) for first in (0, half)]


@define(
    lanes.halves, lambda it: types.UniTuple(LanesType(it.dtype, it.width // 2), 2), (LanesType,)
)
def _halves(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return context.make_tuple(builder, signature.return_type, _halves_of(builder, args[0]))


@define(lanes.sum_pieces, lambda _, piece: piece, _TWO)
def _sum_pieces(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    total = args[0]
    while total.type.count > signature.args[1].width:
        total = builder.fadd(*_halves_of(builder, total))
    return total


@define(lanes.unzip, lambda low, _: types.UniTuple(low, 2), _TWO)
def _unzip(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    end = 2 * signature.args[0].width
    halves = [shuffle(builder, args[0], args[1], range(first, end, 2)) for first in range(2)]
    return context.make_tuple(builder, signature.return_type, halves)


@define(lanes.interleave, lambda even, _: types.UniTuple(even, 2), _TWO)
def _interleave(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    width = signature.args[0].width
    picks = [lane + side for lane in range(width) for side in (0, width)]
    halves = [shuffle(builder, args[0], args[1], picks[it : it + width]) for it in (0, width)]
    return context.make_tuple(builder, signature.return_type, halves)


@define(lanes.compress, vector_among, _TWO)
def _compress(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    name = f"llvm.experimental.vector.compress.{llvm_name(signature.return_type)}"
    # Zen 4 and 5 wait for the old contents of a register that they fill up with zeros.
    return call_llvm(builder, name, args[0].type, *args, args[0])


@define(lanes.compresses_bytes, lambda: types.boolean, ())
def _compresses_bytes(_context: Any, _builder: Any, _signature: Any, _args: Any) -> Any:
    return ir.IntType(1)("+avx512vbmi2" in processor()[1])
