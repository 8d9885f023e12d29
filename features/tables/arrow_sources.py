"""These sources read Arrow's record batches from Parquet, lazy frames and shuffled files."""

from __future__ import annotations

import collections
import functools
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from features.errors import InputError
from features.files import Source
from features.kernels import Array
from features.tables.arrays import arrow_column, from_numpy, single_array, to_numpy
from features.tables.options import TableOptions
from features.tables.sources import Part, TableSource, first_parts
from features.tables.table import Container, Table, numbered
from features.threads import map_on_all_cores

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

_CELLS_IN_A_PART, _FEWEST_ROWS_IN_A_PART = 1 << 19, 256
#: In nanoseconds, which is Arrow's default, Spark's 9999-12-31 would overflow.
_INT96_UNIT = {"coerce_int96_timestamp_unit": "us"}
_BUCKET_BYTES = 32 << 20


def _rows_in_a_part(names: Sequence[str]) -> int:
    return max(_FEWEST_ROWS_IN_A_PART, _CELLS_IN_A_PART // max(1, len(names)))


class ArrowSource(TableSource):
    """An `ArrowSource` is a `TableSource` over the Arrow batches that calling ``read`` yields.

    ``name`` is the path of a Parquet file or folder, or None for a lazy frame.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[pa.RecordBatch | pa.Table]],
        names: Sequence[str],
        name: str | None,
        options: TableOptions,
    ) -> None:
        super().__init__(numbered(map(str, names)), name, options)
        self._read = read

    def parts(self) -> Iterator[Part]:
        start, size = int(bool(self.name)), _rows_in_a_part(self.names)  # A file counts from 1.
        is_empty = True
        try:
            for rows in self._read():
                for part in (rows[at : at + size] for at in range(0, rows.num_rows, size)):
                    positions = np.arange(start, start := start + part.num_rows)
                    yield Part(part.nbytes, functools.partial(self._table, part, positions))
                    is_empty = False
        except (pa.ArrowException, OSError) as error:
            raise _unreadable(error, self.name) from None
        if is_empty:
            empty = self.table_of(lambda _position: [], np.zeros(0, int), "frame")
            yield Part(0, lambda *_columns: empty)

    def _table(self, rows: pa.Table, positions: Array, _first_columns: Sequence[str] = ()) -> Table:
        container: Container = "parquet" if self.name else "frame"
        return self.table_of(functools.partial(arrow_column, rows), positions, container)


def _unreadable(error: Exception, name: str | None) -> InputError:
    what = "it is damaged, or is not Parquet" if name else "Arrow cannot read the frame"
    return InputError(f"{what} ({' '.join(str(error).split())})", name)


def _parquet_batches(source: Source) -> Iterator[pa.RecordBatch]:
    from pyarrow.parquet import ParquetFile

    with source.open() as file:
        seekable = file if file.seekable() else io.BytesIO(file.read())
        reader = ParquetFile(seekable, pre_buffer=False, **_INT96_UNIT)
        schema = reader.schema_arrow
        yield pa.RecordBatch.from_arrays(
            [pa.nulls(0, field.type) for field in schema], schema=schema
        )
        yield from reader.iter_batches(_rows_in_a_part(schema.names))


def of_parquet_file(source: Source, options: TableOptions) -> TableSource:
    read = functools.partial(_parquet_batches, source)
    try:
        return ArrowSource(read, next(read()).schema.names, source.name, options)
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(error, source.name) from None


def of_parquet_folder(path: str, options: TableOptions) -> TableSource:
    """Return a folder's files as one table. A subfolder such as ``year=2024`` gives a column."""
    import pyarrow.dataset

    file_format = pyarrow.dataset.ParquetFileFormat(read_options=_INT96_UNIT)
    find = functools.partial(pyarrow.dataset.dataset, path, format=file_format, partitioning="hive")
    try:
        dataset = find()
        schemas = [dataset.schema, *(file.physical_schema for file in dataset.get_fragments())]
        dataset = find(schema=pa.unify_schemas(schemas, promote_options="permissive"))
    except (pa.ArrowException, OSError) as error:
        raise _unreadable(error, path) from None
    if not dataset.files:
        raise InputError("the folder has no Parquet files", path)
    return ArrowSource(functools.partial(_scan, dataset), dataset.schema.names, path, options)


def _scan(dataset: Dataset) -> Iterator[pa.RecordBatch]:
    return dataset.to_batches(batch_readahead=1, fragment_readahead=1)


def of_lazy_frame(frame: Any, options: TableOptions) -> TableSource:
    """Return a frame of Dask's, a LazyFrame of polars' or a dataset of Arrow's as a source."""

    def partitions() -> Iterator[pa.Table]:
        for partition in frame.to_delayed():
            yield pa.Table.from_pandas(partition.compute(), preserve_index=False)

    def collected() -> Iterator[pa.Table]:
        return (part.to_arrow() for part in frame.collect_batches())

    if hasattr(type(frame), "to_delayed"):
        return ArrowSource(partitions, frame.columns, None, options)
    if hasattr(type(frame), "collect_batches"):
        return ArrowSource(collected, frame.collect_schema().names(), None, options)
    return ArrowSource(functools.partial(_scan, frame), frame.schema.names, None, options)


class ShuffledSource(TableSource):
    """A `ShuffledSource` yields another source's rows in a random order, which ``seed`` sets.

    The rows are dealt into buckets in a temporary file, and each bucket is shuffled in memory.
    ``size``, the source's size in bytes, decides the number of buckets.
    """

    def __init__(self, source: TableSource, size: int, seed: int) -> None:
        super().__init__(source.names, source.name, source.options)
        self._source, self._bucket_count, self._seed = source, 1 + size // _BUCKET_BYTES, seed

    def parts(self) -> Iterator[Part]:
        random, parts = np.random.default_rng(self._seed), self._source.parts()
        spans = collections.defaultdict[int, list[tuple[int, int]]](list)
        with tempfile.TemporaryFile() as file:
            while next_parts := first_parts(parts, _BUCKET_BYTES)[0]:
                table = Table.joined([*map_on_all_cores(lambda part: part.load(), next_parts)])
                try:
                    rows = _as_arrow(table)
                except pa.ArrowException as error:
                    raise _mixed_types(error, self.name) from None
                order = random.permutation(np.flatnonzero(~table.is_skipped))
                for bucket, chosen in enumerate(np.array_split(order, self._bucket_count)):
                    start = file.tell()
                    with pa.ipc.new_stream(file, rows.schema) as stream:
                        stream.write(rows.take(from_numpy(chosen)))
                    spans[bucket].append((start, file.tell() - start))
            for bucket_spans in spans.values():
                pieces = []
                for start, size in bucket_spans:
                    file.seek(start)
                    pieces.append(pa.ipc.open_stream(file.read(size)).read_all())
                try:
                    rows = pa.concat_tables(pieces, promote_options="permissive").combine_chunks()
                except pa.ArrowException as error:
                    raise _mixed_types(error, self.name) from None
                order = random.permutation(rows.num_rows)
                for chosen in np.array_split(order, 1 + len(order) // _rows_in_a_part(self.names)):
                    yield Part(0, functools.partial(self._table, rows, chosen, table))

    def _table(self, bucket: pa.Table, chosen: Array, like: Table) -> Table:
        rows = bucket.take(from_numpy(chosen))
        positions = to_numpy(single_array(rows.column(len(self.names))), np.int64)
        table = self.table_of(rows.column, positions, like.container)
        table.has_semicolons = like.has_semicolons
        return table


def _mixed_types(error: Exception, name: str | None) -> InputError:
    return InputError(f"a column must have one type in all parts to be shuffled ({error})", name)


def _as_arrow(table: Table) -> pa.Table:
    """Convert a `Table` to an Arrow table, with `Table.positions` as an extra last column."""
    assert table.positions is not None
    columns = [*map(table.cells, table.names), from_numpy(table.positions)]
    arrays = [
        pa.array(cells) if isinstance(cells, list) else single_array(cells) for cells in columns
    ]
    return pa.table(arrays, [*map(str, range(len(arrays)))])
