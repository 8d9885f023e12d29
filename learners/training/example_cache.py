"""This module caches parsed examples between passes: in memory up to a budget, then in a file."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from features.batch import SAVE_LINE, Batch
from features.files import FileBytes
from features.grids import Grids
from features.kernels import Array
from features.memory import physical_memory, reserve
from features.outputs import scratch_file
from features.spans import offsets_of
from features.threads import map_ahead
from learners.linear.data import Passable
from learners.linear.lookup import SPARE_ROWS, IndexedBatch, IndexerPool, Lookup
from learners.linear.state import WIDEST

_DEFAULT_BUDGET = 1 << 30
_SLAB_BYTES, _ALIGNMENT = 64 << 20, 64
_READING_BUFFERS = 3  # `map_ahead` has at most two results besides the one in use.
_BATCH, _BEFORE_GRIDS = len(Batch._fields), Lookup._fields.index("grids")


class _Packed(NamedTuple):
    """A `_Packed` describes an indexed batch whose arrays lie end to end in one buffer."""

    empty: IndexedBatch  # This is the batch without its arrays.
    shapes: list[tuple[np.dtype, tuple[int, ...]]]  # Each array's type and shape.
    offsets: list[int]

    def arrays_in(self, content: Array) -> list[Array]:
        places = zip(self.shapes, self.offsets)
        return [np.ndarray(shape, dtype, content.data, at) for (dtype, shape), at in places]

    def unpack(self, content: Array) -> IndexedBatch:
        text, *arrays = self.arrays_in(content)
        batch, (columns, offsets, *rest) = Batch(*arrays[:_BATCH]), arrays[_BATCH:]
        lookup = Lookup(*rest[:_BEFORE_GRIDS], Grids(columns, offsets), *rest[_BEFORE_GRIDS:])  # type: ignore[call-arg, arg-type]
        return self.empty._replace(batch=batch, buffers=batch, lookup=lookup, text=text)


def _needed_arrays(indexed: IndexedBatch, keeps_tags: bool) -> list[Array]:
    batch, lookup = indexed.batch, indexed.lookup
    size, is_unit, labels = len(batch.hashes), lookup.summary["is_unit"][0], batch.labels
    has_repeats, has_grids = lookup.summary["has_repeats"][0], lookup.summary["has_grids"][0]
    column_offsets = lookup.grids.offsets[: batch.row_count + 1 if has_grids else 0]
    offsets = lookup.repeat_offsets[: batch.row_count + 1 if has_repeats and not is_unit else 0]
    needs_text = labels["tag_end"].any() and (keeps_tags or SAVE_LINE in labels["role"])
    spans = [lookup.spans[: batch.row_count]] if np.ndim(lookup.spans) else []
    hashes = batch.hashes[: size if spans else 0]  # They seed the factors.
    return [
        indexed.text[: None if needs_text else 0],
        *batch._replace(hashes=hashes, values=batch.values[: 0 if is_unit else size]),
        lookup.grids.columns[: column_offsets[-1] if has_grids else 0],
        column_offsets,
        lookup.rows[: size + SPARE_ROWS],
        lookup.copies[: size + WIDEST if (is_unit or has_grids) and has_repeats else 0],
        lookup.repeats[: offsets[-1] if len(offsets) else 0],
        offsets,
        lookup.summary,
        *spans,
    ]


class ExampleCache:
    """An `ExampleCache` keeps the `IndexedBatch` objects of the first pass, and replays them.

    They are valid only for the `IndexerPool` that made them. ``budget`` is the number of bytes that
    the cache may still keep in memory; the rest goes to a temporary file.
    """

    def __init__(self, data: Passable, budget: int | None = None, keeps_tags: bool = False) -> None:
        self._data, self._keeps_tags, self._is_whole = data, keeps_tags, False
        self.budget = min(_DEFAULT_BUDGET, physical_memory() // 4) if budget is None else budget
        self._in_memory: list[IndexedBatch] = []
        self._slab = np.zeros(0, np.uint8)
        self._in_file: list[_Packed] = []
        self._file: IO[bytes] | None = None

    def indexed(self, indexers: IndexerPool, pass_index: int = 0) -> Iterator[IndexedBatch]:
        if self._is_whole:
            yield from self._in_memory
            yield from self._read_file(self._file) if self._file else ()
            return
        for indexed in self._data.indexed(indexers):
            self._keep(indexed)
            yield indexed
        self._is_whole = True

    def _keep(self, indexed: IndexedBatch) -> None:
        arrays = _needed_arrays(indexed, self._keeps_tags)
        offsets = offsets_of(
            [array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays]
        ).tolist()
        nothing: Any = None
        empty = indexed._replace(
            **dict.fromkeys(("batch", "buffers", "lookup", "text", "piece"), nothing)
        )
        packed = _Packed(empty, [(array.dtype, array.shape) for array in arrays], offsets)
        size = offsets[-1]
        self.budget -= size
        if self.budget >= 0:
            if len(self._slab) < size:
                self._slab = reserve(max(size, _SLAB_BYTES), np.uint8, huge_pages=True)
            content, self._slab = self._slab[:size], self._slab[size:]
            for array, start in zip(arrays, offsets):
                content[start : start + array.nbytes] = array.reshape(-1).view(np.uint8)
            self._in_memory.append(packed.unpack(content))
            return
        if self._file is None:
            self._file, _ = scratch_file()
            weakref.finalize(self, self._file.raw.close)  # What is not yet written is not needed.
        for array in arrays:
            self._file.write(array.reshape(-1).view(np.uint8).data)
            self._file.write(bytes(-array.nbytes % _ALIGNMENT))
        self._in_file.append(packed)

    def _read_file(self, file: IO[bytes]) -> Iterator[IndexedBatch]:
        file.flush()
        stored = FileBytes(file.fileno(), file.name)
        sizes = [packed.offsets[-1] for packed in self._in_file]
        starts = offsets_of(sizes).tolist()
        buffers = [reserve(max(sizes), np.uint8, huge_pages=True) for _ in range(_READING_BUFFERS)]

        def read(number: int) -> IndexedBatch:
            content = buffers[number % _READING_BUFFERS][: sizes[number]]
            stored.read_into(content.data, starts[number])
            return self._in_file[number].unpack(content)

        return map_ahead(read, range(len(sizes)), threads=1)
