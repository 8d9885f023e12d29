"""Reading and writing vectors."""

from __future__ import annotations

from collections.abc import Iterator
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
from features.kernels.numba_internals import do_boundscheck

_PLACE = (types.Array, types.Integer)
_ROWS = (types.Array, types.Array, types.Integer)


def _address(context: Any, builder: Any, kinds: Any, args: Any, vector: Any = None) -> Any:
    """Of ``array[index]``, the first two arguments; checked and typed if it is for a vector."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    start = context.cast(builder, args[1], kinds[1], types.intp)
    if vector is None:
        return builder.gep(array.data, [start])
    if context.enable_boundscheck:
        item_size = context.get_abi_sizeof(array.data.type.pointee)
        last = start.type((context.get_abi_sizeof(vector) - 1) // item_size)
        for index in (start, builder.add(start, last)):
            do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@define(lanes.load, vector_among, (*_PLACE, LanesType))
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature.args, args, args[2].type), align=1)


@define(lanes.load_first, vector_among, (*_PLACE, types.Integer, LanesType))
def _load_first(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.return_type
    numbers = ir.Constant(ir.VectorType(I32, kind.width), [I32(it) for it in range(kind.width)])
    kinds = (LanesType(types.int32, kind.width), signature.args[2])
    is_read = builder.icmp_signed("<", *as_vectors(context, builder, kinds, (numbers, args[2])))
    address = _address(context, builder, signature.args, args)
    name, zeros = f"llvm.masked.load.{llvm_name(kind)}.p0", context.get_constant_null(kind)
    return call_llvm(builder, name, zeros.type, address, I32(1), is_read, zeros)


@define(lanes.store, lambda *_: types.none, (*_PLACE, LanesType))
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, signature.args, args, args[2].type), align=1)
    return context.get_dummy_value()


def _join(builder: Any, parts: list[Any]) -> Any:
    """One vector of 1, 2, 4 or more equal parts."""
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, low, high, both) for low, high in zip(parts[::2], parts[1::2])]
    return parts[0]


def _row_addresses(
    context: Any, builder: Any, kinds: Any, args: Any, piece: Any, count: int
) -> Iterator[Any]:
    """Of a piece of each of some rows, given a table, the rows' numbers and their size."""
    size, number_type = context.cast(builder, args[2], kinds[2], types.intp), kinds[1].dtype
    for at in range(count):
        place, number = (args[1], size.type(at)), context.get_value_type(number_type)
        address = _address(context, builder, (kinds[1], types.intp), place, number)
        if count > 2:  # LLVM would join plain loads into a vector, and slowly take that apart.
            row = builder.load_atomic(address, "unordered", number_type.bitwidth // 8)
        else:
            row = builder.load(address)
        place = args[0], builder.mul(context.cast(builder, row, number_type, types.intp), size)
        yield _address(context, builder, (kinds[0], types.intp), place, piece)


@define(lanes.gather, lambda *kinds: kinds[4], (*_ROWS, LanesType, LanesType))
def _gather(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    count = signature.args[4].width // signature.args[3].width
    addresses = _row_addresses(context, builder, signature.args, args, args[3].type, count)
    return _join(builder, [builder.load(address, align=1) for address in addresses])


@define(lanes.scatter, lambda *_: types.none, (*_ROWS, LanesType, LanesType))
def _scatter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    width, count = signature.args[3].width, signature.args[4].width // signature.args[3].width
    addresses = _row_addresses(context, builder, signature.args, args, args[3].type, count)
    for at, address in enumerate(addresses):
        piece = shuffle(builder, args[4], args[4], range(at * width, (at + 1) * width))
        builder.store(piece, address, align=1)
    return context.get_dummy_value()


@define(lanes.gather_columns, lambda *kinds: types.UniTuple(kinds[3], 4), (*_ROWS, LanesType))
def _gather_columns(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    piece, count = ir.VectorType(args[3].type.element, 4), args[3].type.count
    addresses = _row_addresses(context, builder, signature.args, args, piece, count)
    return context.make_tuple(builder, signature.return_type, _columns_at(builder, addresses))


@define(lanes.scatter_columns, lambda *_: types.none, (*_ROWS, types.UniTuple))
def _scatter_columns(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    rows = _transpose(builder, [builder.extract_value(args[3], column) for column in range(4)])
    piece, count = ir.VectorType(rows[0].type.element, 4), rows[0].type.count
    addresses = _row_addresses(context, builder, signature.args, args, piece, count)
    for at, address in enumerate(addresses):
        row, first = rows[at % 4], at - at % 4
        builder.store(shuffle(builder, row, row, range(first, first + 4)), address, align=1)
    return context.get_dummy_value()


@define(lanes.gather_words, lambda _, starts: types.UniTuple(starts, 4), (types.Array, LanesType))
def _gather_words(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    text, starts = signature.args
    places = [(args[0], builder.extract_element(args[1], I32(it))) for it in range(starts.width)]
    piece = ir.VectorType(I32, 4)
    addresses = (_address(context, builder, (text, starts.dtype), it, piece) for it in places)
    return context.make_tuple(builder, signature.return_type, _columns_at(builder, addresses))


def _columns_at(builder: Any, addresses: Iterator[Any]) -> list[Any]:
    pieces = [builder.load(address, align=1) for address in addresses]
    if len(pieces) == 1:
        return [shuffle(builder, pieces[0], pieces[0], [column]) for column in range(4)]
    return _transpose(builder, [_join(builder, pieces[first::4]) for first in range(4)])


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """Within each four lanes of four vectors, which is what processors do fastest."""
    even_01, odd_01 = _deal(builder, rows[0], rows[1])
    even_23, odd_23 = _deal(builder, rows[2], rows[3])
    word_0, word_2 = _deal(builder, even_01, even_23)
    word_1, word_3 = _deal(builder, odd_01, odd_23)
    return [word_0, word_1, word_2, word_3]


def _deal(builder: Any, left: Any, right: Any) -> list[Any]:
    """From each four lanes of both vectors: the even ones, and the odd ones."""
    width = left.type.count
    even = [at + it for at in range(0, width, 4) for it in (0, 2, width, width + 2)]
    return [shuffle(builder, left, right, [it + odd for it in even]) for odd in range(2)]


@define(lanes.prefetch, lambda *_: types.none, _PLACE)
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = builder.bitcast(
        _address(context, builder, signature.args, args), ir.IntType(8).as_pointer()
    )
    for_reading, into_every_level, data_cache = I32(0), I32(3), I32(1)
    hints = (for_reading, into_every_level, data_cache)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)
    return context.get_dummy_value()
