"""This module reads and writes the file format of every model. The format uses no pickle.

A file holds JSON settings and named arrays, under a checksum. It is little-endian, and has in
order: the magic bytes; u32 format version; u32 header size; u64 file size; the JSON header; each
array, padded to a multiple of 64 bytes; and a u32 CRC-32 of all the bytes before it.
"""

from __future__ import annotations

import contextlib
import json
import math
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from features.errors import InputError
from features.files import FileBytes, FilePath, read_bytes
from features.kernels import Array
from features.outputs import atomic_output

MAGIC = b"LEVERET\0"
#: Format 2 adds each model's own version to its settings. A reader of format 1 would not check it.
FORMAT_VERSION = 2

_PREFIX = struct.Struct("<8sIIQ")
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
_CHECKED_AT_ONCE = 1 << 19


class Streamed(NamedTuple):
    """A `Streamed` array is produced and written a few rows at a time, to save memory."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    parts: Callable[[], Iterable[Array]]

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    def whole(self) -> Array:
        array, filled = np.empty(self.shape, self.dtype), 0
        for part in self.parts():
            array[filled : filled + len(part)] = part
            filled += len(part)
        return array


class OnDisk:
    """An `OnDisk` array stays in an open model file. Slicing it reads only the rows asked for."""

    def __init__(self, file: FileBytes, start: int, dtype: np.dtype[Any], shape: list[int]) -> None:
        self._file, self._start, self.dtype, self.shape = file, start, dtype, tuple(shape)
        self.nbytes = dtype.itemsize * math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        first, end, _ = rows.indices(len(self))
        part = np.empty((end - first, *self.shape[1:]), self.dtype)
        start = self._start + first * self.nbytes // max(len(self), 1)
        self._file.read_into(part.reshape(-1).view(np.uint8).data, start)
        return part


#: NumPy raises SyntaxError for a dtype such as ",4".
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, OverflowError, SyntaxError


class StoredModel(NamedTuple):
    """A `StoredModel` is the content of a model file. ``parts`` are its nested models.

    Its arrays may be `Streamed` if it will only be written, and `OnDisk` while it is being read.
    """

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, Array]
    parts: dict[str, StoredModel] = {}  # noqa: RUF012 (never changed in place)


def write_model(path: FilePath, model: StoredModel) -> None:
    """Save a model atomically: a failure leaves any older file whole."""
    arrays: list[Array | Streamed] = []
    header = json.dumps(_describe(model, arrays)).encode()
    header += b" " * (-(_PREFIX.size + len(header)) % _ALIGNMENT)
    size = _PREFIX.size + len(header) + _padded_size(arrays) + _CHECKSUM.size

    def pieces() -> Iterator[Any]:
        yield _PREFIX.pack(MAGIC, FORMAT_VERSION, len(header), size) + header
        for array in arrays:
            for part in array.parts() if isinstance(array, Streamed) else [array]:
                yield np.ascontiguousarray(part).reshape(-1).view(np.uint8)
            yield bytes(-array.nbytes % _ALIGNMENT)

    checksum = 0
    with atomic_output(path) as file:
        for piece in pieces():
            checksum = crc32(piece, checksum)
            file.write(piece)
        file.write(_CHECKSUM.pack(checksum))


def is_model(content: bytes) -> bool:
    return content[: len(MAGIC)] == MAGIC


def read_model(path: FilePath, kind: str | None = None) -> StoredModel:
    """Load a model file. Refuse one that is truncated, damaged, too new or of another ``kind``."""
    return parse_model(read_bytes(path), path, kind)


def parse_model(content: Any, path: FilePath, kind: str | None = None) -> StoredModel:
    """Do what `read_model` does, from a file's bytes or `FileBytes`. Arrays are not copied."""
    if not is_model(content):
        raise InputError("this is not a Leveret model", path)
    if len(content) < _PREFIX.size:
        raise InputError("the model is cut short inside its header", path)
    _, version, header_size, size = _PREFIX.unpack(content[: _PREFIX.size])
    if version > FORMAT_VERSION:
        cause = f"the model has format {version}, and this Leveret reads up to {FORMAT_VERSION}"
        raise InputError(f"{cause}: upgrade Leveret", path)
    if len(content) < size:
        raise InputError(f"the model is cut short: {len(content)} of {size} bytes", path)
    end, checksum = len(content) - _CHECKSUM.size, 0
    for start in range(0, end, _CHECKED_AT_ONCE):
        checksum = crc32(content[start : min(start + _CHECKED_AT_ONCE, end)], checksum)
    if _CHECKSUM.pack(checksum) != content[-_CHECKSUM.size :]:
        raise InputError("the model was altered or damaged: its checksum is wrong", path)
    with refusing_malformed(path):
        header_end = _PREFIX.size + header_size
        model = _rebuild(json.loads(content[_PREFIX.size : header_end]), content, header_end)
    if kind is not None:
        require_kind(model, kind, path)
    return model


def require_kind(model: StoredModel, kind: str, path: FilePath | None = None) -> None:
    if model.kind != kind:
        raise InputError(f"this is a model of kind '{model.kind}', where '{kind}' is needed", path)


@contextlib.contextmanager
def refusing_malformed(path: FilePath) -> Iterator[None]:
    """Turn any error that malformed data causes in the block into an `InputError` for ``path``."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, path) from None
    except _MALFORMED as error:
        raise InputError(f"the model is malformed: {error}", path) from None


def _padded_size(arrays: list[Array | Streamed]) -> int:
    return sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)


def _describe(model: StoredModel, arrays: list[Array | Streamed]) -> dict[str, Any]:
    places = {}
    for name, array in model.arrays.items():
        if array.dtype.kind not in "biuf":
            raise TypeError(f"array '{name}' is not numeric; see pack_strings")
        offset = _padded_size(arrays)
        places[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": offset}
        arrays.append(array)
    parts = {name: _describe(part, arrays) for name, part in model.parts.items()}
    return {"kind": model.kind, "settings": model.settings, "arrays": places, "parts": parts}


def _rebuild(header: dict[str, Any], content: Any, payload: int) -> StoredModel:
    arrays: dict[str, Any] = {}
    for name, place in header["arrays"].items():
        dtype, shape, start = np.dtype(place["dtype"]), place["shape"], payload + place["offset"]
        count = math.prod(shape)
        is_inside = payload <= start <= len(content) - count * dtype.itemsize
        if not is_inside or dtype.kind not in "biuf" or min(shape, default=0) < 0:
            raise ValueError(f"the array '{name}' is not numbers inside the file")
        if isinstance(content, FileBytes):
            arrays[name] = OnDisk(content, start, dtype, shape)
        else:
            arrays[name] = np.frombuffer(content, dtype, count, start).reshape(shape)
    parts = {name: _rebuild(part, content, payload) for name, part in header["parts"].items()}
    return StoredModel(header["kind"], header["settings"], arrays, parts)


def pack_strings(strings: Iterable[str]) -> Array:
    """Pack strings, such as a vocabulary, into an array of bytes for a model file.

    The strings must not contain line breaks.
    """
    return np.frombuffer("".join(f"{string}\n" for string in strings).encode(), np.uint8)


def unpack_strings(packed: Array) -> list[str]:
    return packed.tobytes().decode().split("\n")[:-1]
