"""This module gives a kernel's arguments their Numba types, and decodes them from Python's words.

Arrays and named tuples get types of our own. Numba's would do, but they make several times as much
LLVM code, which takes that much longer to compile.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numba
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)

from features.kernels import lanes
from features.kernels.lowering import I32, LanesType, define
from features.kernels.numba_internals import (
    array_at,
    array_part,
    declare_attributes,
    do_boundscheck,
)


class PlainArray(types.Array):
    """A `PlainArray` has no indices that count from the end, which saves a test on each access."""

    def __init__(self, dtype: types.Type, ndim: int, layout: str) -> None:
        super().__init__(dtype, ndim, layout, name=f"plain({dtype}, {ndim}d, {layout})")

    def copy(
        self,
        dtype: types.Type | None = None,
        ndim: int | None = None,
        layout: str | None = None,
        **_: object,
    ) -> PlainArray:
        ndim = self.ndim if ndim is None else ndim
        return PlainArray(dtype or self.dtype, ndim, layout or self.layout)


register_model(PlainArray)(models.ArrayModel)


def _item_address(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    array, index = signature.args[:2]
    position = context.cast(builder, args[1], index, types.intp)
    if context.enable_boundscheck:
        do_boundscheck(
            context, builder, position, array_part(context, builder, array, args[0], "nitems")
        )
    return builder.gep(array_part(context, builder, array, args[0], "data"), [position])


def _index_as_numba_does(
    operation: Any, context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]
) -> Value:
    array, index, *value = signature.args
    ordinary = types.Array(array.dtype, array.ndim, array.layout)
    access = context.get_function(operation, signature.return_type(ordinary, types.uintp, *value))
    position = context.cast(builder, args[1], index, types.intp)
    return access(builder, (args[0], position, *args[2:]))


@lower_builtin(operator.getitem, PlainArray, types.Integer)
def _get_item(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    array = signature.args[0]
    if array.ndim > 1:
        return _index_as_numba_does(operator.getitem, context, builder, signature, args)
    return context.unpack_value(
        builder, array.dtype, _item_address(context, builder, signature, args)
    )


@lower_builtin(operator.setitem, PlainArray, types.Integer, types.Any)
def _set_item(context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    array, _, kind = signature.args
    if array.ndim > 1:
        return _index_as_numba_does(operator.setitem, context, builder, signature, args)
    item = context.cast(builder, args[2], kind, array.dtype)
    context.pack_value(builder, array.dtype, item, _item_address(context, builder, signature, args))
    return context.get_dummy_value()


class TupleReference(types.Type):
    """A `TupleReference` points to a named tuple, which a kernel reads by its fields' names.

    Numba passes a tuple by copying every part of every field, and a model has hundreds of those.
    """

    def __init__(self, target: types.BaseNamedTuple) -> None:
        self.target = target
        super().__init__(name=f"&{target}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()  # Numba adds a serial number to a symbol.

    def field_type(self, name: str) -> types.Type | None:
        return dict(zip(self.target.fields, self.target.types)).get(name)


@register_model(TupleReference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: TupleReference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


declare_attributes(TupleReference, TupleReference.field_type)


@lower_getattr_generic(TupleReference)
def _field(
    _context: Any, builder: IRBuilder, kind: TupleReference, address: Value, name: str
) -> Value:
    return builder.load(builder.gep(address, [I32(0), I32(kind.target.fields.index(name))]))


@define(lanes.as_tuple, lambda kind: getattr(kind, "target", kind), (types.Type,))
def _as_tuple(_context: Any, builder: IRBuilder, signature: Any, args: Sequence[Value]) -> Value:
    return builder.load(args[0]) if isinstance(signature.args[0], TupleReference) else args[0]


def _numba_type(layout: Any) -> types.Type:
    kind, *details = layout
    if kind == "array":
        return PlainArray(numba.from_dtype(details[0]), details[1], "C")
    if kind == "tuple":
        items = types.BaseTuple.from_types([_numba_type(item) for item in details[1]], details[0])
        return TupleReference(items) if isinstance(items, types.BaseNamedTuple) else items
    if kind == "lanes":
        return LanesType(numba.from_dtype(details[0]), details[1])
    return getattr(types, details[0])


def unpacker(layout: Any) -> Any:
    """Return a Numba intrinsic that decodes a kernel's arguments, undoing `calling._flatten`."""

    def generate(context: Any, builder: IRBuilder, _signature: Any, args: Sequence[Value]) -> Value:
        words = (builder.load(builder.gep(args[0], [I32(index)])) for index in count())
        return _rebuild(context, builder, layout, words)

    return intrinsic(lambda _typing, block: (_numba_type(layout)(block), generate))


def _rebuild(context: Any, builder: IRBuilder, layout: Any, words: Iterator[Value]) -> Value:
    kind = _numba_type(layout)
    if layout[0] == "scalar" and len(layout) > 2:
        return context.get_constant(kind, layout[2])
    if layout[0] == "tuple":
        items = [_rebuild(context, builder, item, words) for item in layout[2]]
        if not isinstance(kind, TupleReference):
            return context.make_tuple(builder, kind, items)
        # Once the helpers are inlined, LLVM turns this copy on the stack into registers.
        with builder.goto_entry_block():
            address = builder.alloca(context.get_value_type(kind.target))
        for at, item in enumerate(items):
            builder.store(item, builder.gep(address, [I32(0), I32(at)]))
        return address
    if isinstance(kind, LanesType):
        return context.get_constant_null(kind)
    if isinstance(kind, types.Float):
        number = builder.bitcast(next(words), ir.DoubleType())
        return context.cast(builder, number, types.float64, kind)
    if not isinstance(kind, types.Array):
        return context.cast(builder, next(words), types.int64, kind)
    address, *shape = (next(words) for _ in range(1 + kind.ndim))
    return array_at(context, builder, kind, address, shape)
