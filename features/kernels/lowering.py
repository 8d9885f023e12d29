"""This module implements the operations of `lanes` as generic LLVM code for any processor.

It first defines the types that Numba lacks, and the tools that register an operation. Then come
arithmetic, comparison and conversion; loads and stores; and moves between lanes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import lower_builtin, models, register_model, typeof_impl

from features.kernels import lanes
from features.kernels.machine import Target
from features.kernels.numba_internals import (
    array_part,
    declare_types,
    do_boundscheck,
    get_or_insert_function,
    lower_constant,
)

I32 = ir.IntType(32)


class LanesType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(name=f"lanes({dtype}, {width})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


typeof_impl.register(lanes.Lanes)(
    lambda zeros, _: LanesType(numba.from_dtype(zeros.dtype), zeros.width)
)
lower_constant(LanesType)(lambda context, _builder, kind, _value: context.get_constant_null(kind))


def define(
    function: Callable[..., object], result: Callable[..., types.Type], *patterns: tuple[type, ...]
) -> Callable[[Callable[..., Value]], None]:
    """Return a decorator that registers the LLVM code generator for ``function``.

    Each of the ``patterns`` is a tuple of the classes of Numba types that the arguments may have.
    ``result`` takes the arguments' types, and returns the result's type.
    """

    def signature_for(args: tuple[types.Type, ...]) -> Any:
        fits = (
            len(args) == len(pattern) and all(map(isinstance, args, pattern))
            for pattern in patterns
        )
        return result(*args)(*args) if any(fits) else None

    declare_types(function, signature_for)

    def register(generate: Callable[..., Value]) -> None:
        for pattern in patterns:
            lower_builtin(function, *pattern)(generate)

    return register


def vector_among(*kinds: types.Type) -> LanesType:
    return next(kind for kind in kinds if isinstance(kind, LanesType))


def as_vectors(
    context: Any, builder: IRBuilder, kinds: Sequence[types.Type], values: Sequence[Value]
) -> list[Value]:
    """Return the operands as vectors. A scalar is repeated in every lane."""
    vector = vector_among(*kinds)
    operands = []
    for kind, value in zip(kinds, values, strict=True):
        if not isinstance(kind, LanesType):
            scalar = context.cast(builder, value, kind, vector.dtype)
            zeros = ir.VectorType(I32, vector.width)(None)
            first = builder.insert_element(context.get_value_type(vector)(None), scalar, I32(0))
            value = builder.shuffle_vector(first, first, zeros)
        operands.append(value)
    return operands


def shuffle(builder: IRBuilder, left: Value, right: Value, picks: Sequence[int]) -> Value:
    mask = ir.Constant(ir.VectorType(I32, len(picks)), [I32(pick) for pick in picks])
    return builder.shuffle_vector(left, right, mask)


def llvm_name(kind: LanesType) -> str:
    """Return a vector type as the names of LLVM's intrinsics spell it, such as ``v8f32``."""
    return (
        f"v{kind.width}{'f' if isinstance(kind.dtype, types.Float) else 'i'}{kind.dtype.bitwidth}"
    )


def call_llvm(builder: IRBuilder, name: str, result: ir.Type, *args: Value) -> Value:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, prototype, name), args)


def _intrinsic(name: str, picks: tuple[int, ...] = (0,)) -> Callable[..., Value]:
    def generate(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
        operands = as_vectors(context, builder, signature.args, args)
        full_name = f"llvm.{name}.{llvm_name(signature.return_type)}"
        return call_llvm(builder, full_name, operands[0].type, *(operands[pick] for pick in picks))

    return generate


def _arithmetic(on_floats: str, on_integers: str, *comparison: str) -> Callable[..., Value]:
    def generate(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
        is_float = isinstance(vector_among(*signature.args).dtype, types.Float)
        instruction = getattr(builder, on_floats if is_float else on_integers)
        return instruction(*comparison, *as_vectors(context, builder, signature.args, args))

    return generate


def _extreme(symbol: str) -> Callable[..., Value]:
    """Return the code generator for `min` or `max` on vectors.

    As in Python, a tie or a NaN gives the first operand.
    """

    def generate(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
        first, second = as_vectors(context, builder, signature.args, args)
        is_beyond = _arithmetic("fcmp_ordered", "icmp_unsigned", symbol)
        return builder.select(is_beyond(context, builder, signature, args), second, first)

    return generate


def _mask_type(*kinds: types.Type) -> LanesType:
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
def _negate(_context: Any, builder: IRBuilder, _signature: Any, args: Sequence[Value]) -> Value:
    return builder.fneg(args[0])


@define(operator.invert, vector_among, (LanesType,))
def _invert(_context: Any, builder: IRBuilder, _signature: Any, args: Sequence[Value]) -> Value:
    return builder.not_(args[0])


def _of_type(vector: LanesType, number: types.NumberClass) -> LanesType:
    return LanesType(number.instance_type, vector.width)


@define(lanes.convert, _of_type, (LanesType, types.NumberClass))
def _convert(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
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
def _reinterpret(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    return builder.bitcast(args[0], context.get_value_type(signature.return_type))


@define(lanes.where, lambda _, *pair: vector_among(*pair), *[(LanesType, *p) for p in _PAIRS])
def _where(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    return builder.select(args[0], *as_vectors(context, builder, signature.args[1:], args[1:]))


@define(lanes.lane_bits, lambda _: types.uint64, (LanesType,))
def _lane_bits(_context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    bits = builder.bitcast(args[0], ir.IntType(signature.args[0].width))
    return builder.zext(bits, ir.IntType(64))


@define(lanes.trailing_zeros, lambda _: types.int64, (types.Integer,))
def _trailing_zeros(
    _context: Any, builder: IRBuilder, _signature: Any, args: Sequence[Value]
) -> Value:
    return builder.cttz(args[0], ir.IntType(1)(0))


@define(lanes.count_ones, lambda _: types.int64, (types.Integer,))
def _count_ones(_context: Any, builder: IRBuilder, _signature: Any, args: Sequence[Value]) -> Value:
    return builder.ctpop(args[0])


_PLACE = (types.Array, types.Integer)
_ROWS = (types.Array, types.Array, types.Integer)


def _address(
    context: Any,
    builder: IRBuilder,
    kinds: Sequence[types.Type],
    args: Sequence[Value],
    vector: ir.VectorType | None = None,
) -> Value:
    """Emit code for the address of an array's item. ``args`` are the array and the index.

    If a ``vector`` type is given, the address is a pointer to that type, and any bounds check
    covers the whole vector.
    """
    start = context.cast(builder, args[1], kinds[1], types.intp)
    address = builder.gep(array_part(context, builder, kinds[0], args[0], "data"), [start])
    if vector is None:
        return address
    if context.enable_boundscheck:
        item_size = context.get_abi_sizeof(address.type.pointee)
        last = start.type((context.get_abi_sizeof(vector) - 1) // item_size)
        size = array_part(context, builder, kinds[0], args[0], "nitems")
        for index in (start, builder.add(start, last)):
            do_boundscheck(context, builder, index, size)
    return builder.bitcast(address, vector.as_pointer())


@define(lanes.load, vector_among, (*_PLACE, LanesType))
def _load(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    return builder.load(_address(context, builder, signature.args, args, args[2].type), align=1)


@define(lanes.load_first, vector_among, (*_PLACE, types.Integer, LanesType))
def _load_first(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    kind = signature.return_type
    numbers = ir.Constant(ir.VectorType(I32, kind.width), [I32(lane) for lane in range(kind.width)])
    kinds = (LanesType(types.int32, kind.width), signature.args[2])
    is_read = builder.icmp_signed("<", *as_vectors(context, builder, kinds, (numbers, args[2])))
    address = _address(context, builder, signature.args, args)
    name, zeros = f"llvm.masked.load.{llvm_name(kind)}.p0", context.get_constant_null(kind)
    return call_llvm(builder, name, zeros.type, address, I32(1), is_read, zeros)


@define(lanes.store, lambda *_: types.none, (*_PLACE, LanesType))
def _store(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    builder.store(args[2], _address(context, builder, signature.args, args, args[2].type), align=1)
    return context.get_dummy_value()


def _join(builder: IRBuilder, parts: list[Value]) -> Value:
    """Concatenate vectors of equal width, whose number is a power of two."""
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, low, high, both) for low, high in zip(parts[::2], parts[1::2])]
    return parts[0]


def _row_addresses(
    context: Any,
    builder: IRBuilder,
    kinds: Sequence[types.Type],
    args: Sequence[Value],
    piece: ir.VectorType,
    count: int,
) -> Iterator[Value]:
    """Yield the addresses of ``count`` rows. ``args`` are the table, the rows and a row's size."""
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
def _gather(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    count = signature.args[4].width // signature.args[3].width
    addresses = _row_addresses(context, builder, signature.args, args, args[3].type, count)
    return _join(builder, [builder.load(address, align=1) for address in addresses])


@define(lanes.scatter, lambda *_: types.none, (*_ROWS, LanesType, LanesType))
def _scatter(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    width, count = signature.args[3].width, signature.args[4].width // signature.args[3].width
    addresses = _row_addresses(context, builder, signature.args, args, args[3].type, count)
    for at, address in enumerate(addresses):
        piece = shuffle(builder, args[4], args[4], range(at * width, (at + 1) * width))
        builder.store(piece, address, align=1)
    return context.get_dummy_value()


@define(lanes.gather_columns, lambda *kinds: types.UniTuple(kinds[3], 4), (*_ROWS, LanesType))
def _gather_columns(
    context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]
) -> Value:
    piece, count = ir.VectorType(args[3].type.element, 4), args[3].type.count
    addresses = _row_addresses(context, builder, signature.args, args, piece, count)
    return context.make_tuple(builder, signature.return_type, _columns_at(builder, addresses))


@define(lanes.scatter_columns, lambda *_: types.none, (*_ROWS, types.UniTuple))
def _scatter_columns(
    context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]
) -> Value:
    rows = _transpose(builder, [builder.extract_value(args[3], column) for column in range(4)])
    piece, count = ir.VectorType(rows[0].type.element, 4), rows[0].type.count
    addresses = _row_addresses(context, builder, signature.args, args, piece, count)
    for at, address in enumerate(addresses):
        row, first = rows[at % 4], at - at % 4
        builder.store(shuffle(builder, row, row, range(first, first + 4)), address, align=1)
    return context.get_dummy_value()


@define(lanes.gather_words, lambda _, starts: types.UniTuple(starts, 4), (types.Array, LanesType))
def _gather_words(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    text, starts = signature.args
    places = [
        (args[0], builder.extract_element(args[1], I32(lane))) for lane in range(starts.width)
    ]
    piece = ir.VectorType(I32, 4)
    addresses = (_address(context, builder, (text, starts.dtype), place, piece) for place in places)
    return context.make_tuple(builder, signature.return_type, _columns_at(builder, addresses))


def _columns_at(builder: IRBuilder, addresses: Iterator[Value]) -> list[Value]:
    pieces = [builder.load(address, align=1) for address in addresses]
    if len(pieces) == 1:
        return [shuffle(builder, pieces[0], pieces[0], [column]) for column in range(4)]
    return _transpose(builder, [_join(builder, pieces[first::4]) for first in range(4)])


def _transpose(builder: IRBuilder, rows: list[Value]) -> list[Value]:
    """Transpose each 4x4 matrix that is formed by the same four lanes of the four ``rows``.

    Processors move lanes fastest within such a block of four.
    """
    even_01, odd_01 = _deal(builder, rows[0], rows[1])
    even_23, odd_23 = _deal(builder, rows[2], rows[3])
    word_0, word_2 = _deal(builder, even_01, even_23)
    word_1, word_3 = _deal(builder, odd_01, odd_23)
    return [word_0, word_1, word_2, word_3]


def _deal(builder: IRBuilder, left: Value, right: Value) -> list[Value]:
    """Split two vectors into their even and their odd lanes, in blocks of four lanes.

    The blocks ``a b c d`` and ``e f g h`` give ``a c e g`` and ``b d f h``.
    """
    width = left.type.count
    even = [at + offset for at in range(0, width, 4) for offset in (0, 2, width, width + 2)]
    return [shuffle(builder, left, right, [lane + odd for lane in even]) for odd in range(2)]


@define(lanes.prefetch, lambda *_: types.none, _PLACE)
def _prefetch(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    address = builder.bitcast(
        _address(context, builder, signature.args, args), ir.IntType(8).as_pointer()
    )
    for_reading, into_every_level, data_cache = I32(0), I32(3), I32(1)
    hints = (for_reading, into_every_level, data_cache)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)
    return context.get_dummy_value()


_TWO = (LanesType, LanesType)


@define(lanes.lane_count, lambda _: types.intp, (LanesType,))
def _lane_count(context: Any, _builder: IRBuilder, signature: Any, _args: Sequence[Value]) -> Value:
    return context.get_constant(types.intp, signature.args[0].width)


@define(lanes.first_lane, lambda vector: vector.dtype, (LanesType,))
def _first_lane(_context: Any, builder: IRBuilder, _signature: Any, args: Sequence[Value]) -> Value:
    return builder.extract_element(args[0], I32(0))


@define(lanes.broadcast, vector_among, (types.Number, LanesType))
def _broadcast(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    return as_vectors(context, builder, signature.args, args)[0]


@define(lanes.spread, vector_among, _TWO)
def _spread(_context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    vector, piece = signature.args
    return shuffle(builder, args[0], args[0], [lane // piece.width for lane in range(vector.width)])


@define(lanes.repeat, lambda piece, like: LanesType(piece.dtype, like.width), _TWO)
def _repeat(_context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    piece, like = signature.args
    return shuffle(builder, args[0], args[0], [lane % piece.width for lane in range(like.width)])


def _halves_of(builder: IRBuilder, vector: Value) -> list[Value]:
    half = vector.type.count // 2
    return [shuffle(builder, vector, vector, range(first, first + half)) for first in (0, half)]


@define(
    lanes.halves,
    lambda vector: types.UniTuple(LanesType(vector.dtype, vector.width // 2), 2),
    (LanesType,),
)
def _halves(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    return context.make_tuple(builder, signature.return_type, _halves_of(builder, args[0]))


@define(lanes.sum_pieces, lambda _, piece: piece, _TWO)
def _sum_pieces(_context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    total = args[0]
    while total.type.count > signature.args[1].width:
        total = builder.fadd(*_halves_of(builder, total))
    return total


@define(lanes.unzip, lambda low, _: types.UniTuple(low, 2), _TWO)
def _unzip(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    end = 2 * signature.args[0].width
    halves = [shuffle(builder, args[0], args[1], range(first, end, 2)) for first in range(2)]
    return context.make_tuple(builder, signature.return_type, halves)


@define(lanes.interleave, lambda even, _: types.UniTuple(even, 2), _TWO)
def _interleave(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    width = signature.args[0].width
    picks = [lane + side for lane in range(width) for side in (0, width)]
    halves = [
        shuffle(builder, args[0], args[1], picks[first : first + width]) for first in (0, width)
    ]
    return context.make_tuple(builder, signature.return_type, halves)


@define(lanes.compress, vector_among, _TWO)
def _compress(_context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    name = f"llvm.experimental.vector.compress.{llvm_name(signature.return_type)}"
    # Zen 4 and 5 wait for the old contents of a register that they fill up with zeros.
    return call_llvm(builder, name, args[0].type, *args, args[0])


_COMPRESSES_BYTES = "compresses_bytes"


@define(lanes.compresses_bytes, lambda: types.boolean, ())
def _compresses_bytes(
    _context: Any, builder: IRBuilder, _signature: Any, _args: Sequence[Value]
) -> Value:
    return call_llvm(builder, _COMPRESSES_BYTES, ir.IntType(1))  # `settle_for` defines it.


def settle_for(target: Target, module: llvm.ModuleRef) -> llvm.ModuleRef:
    """Return a copy of a kernel's code in which its questions about the processor are answered."""
    answer, code = int("+avx512vbmi2" in target.features), module.clone()
    definition = f"define linkonce_odr i1 @{_COMPRESSES_BYTES}() {{ ret i1 {answer} }}"
    answers = llvm.parse_assembly(definition)
    answers.data_layout, answers.triple = code.data_layout, code.triple
    code.link_in(answers)
    return code
