"""This module tells a CSV, Parquet and lazy frames apart, and opens each as a source of tables."""

from __future__ import annotations

import contextlib
import os
import re
import weakref
from collections.abc import Sequence
from typing import Any

from features.files import Source, rereadable
from features.tables.options import TableOptions
from features.tables.sources import TableSource

_PARQUET_START = re.compile(rb"PAR1(?s:.{0,64})[\x00-\x08\x15]")


def is_lazy_frame(data: object) -> bool:
    """Return whether the data is a Dask frame, a polars LazyFrame, or an Arrow dataset."""
    kind = type(data)
    is_dask = hasattr(kind, "to_delayed") and hasattr(kind, "columns")
    return is_dask or hasattr(kind, "collect_batches") or hasattr(kind, "scanner")


def is_source(data: object) -> bool:
    """Return whether `open_source` can open the data."""
    return isinstance(data, (str, os.PathLike, Source)) or is_lazy_frame(data)


def open_source(
    data: Any, options: TableOptions, wanted: Sequence[str] = (), label: str | None = None
) -> TableSource:
    """Open a path, a `Source` or a lazy frame as a `TableSource`.

    In a CSV, the header is taken to be the row that names the most of ``wanted`` and ``label``.
    """
    from features.tables import arrow_sources
    from features.tables.csv_file import CsvFile

    if is_lazy_frame(data):
        return arrow_sources.of_lazy_frame(data, options)
    if not isinstance(data, Source) and os.path.isdir(data):
        return arrow_sources.of_parquet_folder(os.fspath(data), options)
    stack = contextlib.ExitStack()
    source = data if isinstance(data, Source) else stack.enter_context(rereadable(data))
    with source.open() as file:
        is_parquet = _PARQUET_START.match(file.read(100))
    if is_parquet:
        opened = arrow_sources.of_parquet_file(source, options)
    else:
        opened = CsvFile(source, options, [*wanted, *filter(None, [label])], label)
    if source.copy:  # The copy of a pipe must last for as long as it may be read.
        weakref.finalize(opened, stack.close)
    return opened
