"""This module moves arrays between NumPy and Arrow through their buffers.

Arrow's own conversions, and any Python scalar that is passed to one of its functions, make it
import pandas. That takes longer than learning a small table.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of


def from_numpy(values: Array) -> pa.Array:
    """Return NumPy's numbers or booleans as an Arrow array."""
    content = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffer = pa.py_buffer(np.ascontiguousarray(content))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_strings(texts: Sequence[str]) -> pa.Array:
    """Return Python's strings as an Arrow array."""
    encoded = [text.encode(errors="replace") for text in texts]
    buffers = offsets_of([*map(len, encoded)]), b"".join(encoded)
    return pa.Array.from_buffers(pa.large_string(), len(texts), [None, *map(pa.py_buffer, buffers)])


@functools.lru_cache(maxsize=1024)
def string_scalar(text: str, of_type: pa.DataType) -> pa.Scalar:
    """Return a Python string as an Arrow scalar of the given type."""
    return from_strings([text]).cast(of_type)[0]


def flags_of(booleans: pa.Array) -> Array:
    """Return Arrow's booleans as NumPy's, with false for a null."""
    if not len(booleans):
        return np.zeros(0, bool)
    flags, start = True, booleans.offset
    for buffer in booleans.buffers()[not booleans.null_count :]:
        bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little").view(bool)
        flags &= bits[start : start + len(booleans)]
    return np.asarray(flags)


def to_numpy(numbers: pa.Array, dtype: type = np.float64, null: float = np.nan) -> Array:
    """Return Arrow's numbers as a NumPy array, which may be read-only."""
    if numbers.type != (of_type := pa.from_numpy_dtype(dtype)):
        numbers = numbers.cast(of_type, safe=False)
    content = np.frombuffer(numbers.buffers()[1] or b"", np.uint8)
    size = np.dtype(dtype).itemsize
    values: Array = content[numbers.offset * size :][: len(numbers) * size].view(dtype)
    return np.where(flags_of(numbers.is_valid()), values, null) if numbers.null_count else values


def bytes_of(strings: pa.Array) -> tuple[Array, Array]:
    """Return the strings' bytes end to end, and their offsets."""
    if not len(strings):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, buffer, text = strings.buffers()
    of_type = np.int64 if pa.types.is_large_string(strings.type) else np.int32
    offsets = np.frombuffer(buffer, of_type)[strings.offset :][: len(strings) + 1]
    return np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def is_string(of_type: pa.DataType) -> bool:
    return pa.types.is_string(of_type) or pa.types.is_large_string(of_type)


def single_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return an Arrow column as one array, with its chunks joined.

    String and binary views, which many of Arrow's functions reject, are cast to the ordinary types.
    """
    if pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.large_string())
    elif pa.types.is_binary_view(cells.type):
        cells = cells.cast(pa.large_binary())
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    if cells.num_chunks == 1:
        return cells.chunk(0)
    return (cells.cast(pa.large_string()) if is_string(cells.type) else cells).combine_chunks()


def decoded(cells: pa.Array) -> pa.Array:
    """Return a dictionary-encoded Arrow array as plain values, and any other array unchanged."""
    if pa.types.is_dictionary(cells.type):
        return single_array(cells.dictionary).take(cells.indices)
    return cells


def distinct_of(cells: pa.Array) -> tuple[pa.Array, Array]:
    """Return the distinct values, and each cell's position among them; -1 for a null."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices, np.int64, -1)


def matches(strings: pa.Array, pattern: str) -> Array:
    """Return which strings match a regular expression, in any letter case."""
    return flags_of(pc.match_substring_regex(strings, pattern, ignore_case=True))


def are_among(strings: pa.Array, words: tuple[str, ...]) -> Array:
    """Return which strings are one of the words."""
    return flags_of(pc.is_in(strings, _word_set(words, strings.type)))


@functools.lru_cache(maxsize=64)
def _word_set(words: tuple[str, ...], of_type: pa.DataType) -> pa.Array:
    return from_strings(words).cast(of_type)


def with_nulls(cells: pa.Array, is_null: Array) -> pa.Array:
    """Return the cells, with a null wherever ``is_null`` is true."""
    if not is_null.any():
        return cells
    return pc.if_else(from_numpy(is_null), pa.nulls(1, cells.type)[0], cells)


def arrow_column(rows: pa.Table, position: int) -> pa.Array | list[str | None]:
    """Return the column at ``position`` of an Arrow table, as one array.

    A column of pandas' periods or intervals becomes a list of strings, as pandas prints them.
    """
    field, cells = rows.field(position), single_array(rows.column(position))
    name, metadata = (
        (field.metadata or {}).get(b"ARROW:extension:" + key, b"") for key in (b"name", b"metadata")
    )
    if isinstance(field.type, pa.ExtensionType):  # Pandas has been imported, and has defined it.
        name, metadata = field.type.extension_name.encode(), field.type.__arrow_ext_serialize__()
    if name not in (b"pandas.period", b"pandas.interval"):
        return cells
    try:
        import pandas as pd
    except ImportError:
        raise InputError(f"the column '{field.name}' has a type of pandas: install that") from None
    details, values = json.loads(metadata), getattr(cells, "storage", cells).to_pylist()

    def printed(value: Any) -> str:
        if name == b"pandas.period":
            return str(pd.Period(ordinal=value, freq=details["freq"]))
        return str(pd.Interval(value["left"], value["right"], details["closed"]))

    return [None if value is None else printed(value) for value in values]
