"""CSV, TSV and Parquet files, a part at a time. Arrow parses them."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from features.errors import InputError
from features.files import Source
from features.tables.table import Table, folded, no_such_column

#: No row may be longer.
BLOCK_BYTES = 2 << 20
_PARQUET_CELLS = 1 << 19
_MOST_TITLE_LINES, _BYTES_SAMPLED = 50, 1 << 16
_NOT_UTF8 = "it is not UTF-8 text: save it as CSV UTF-8"
_END = "\ud800"  # No text decodes to this.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class BadRow(InputError):
    """A row of a CSV that cannot be split into the header's cells."""


class Header(NamedTuple):
    names: list[str]
    separator: str
    end: int  # In bytes.


def _readings(line: str, end: int) -> list[Header]:
    """The line as a header, under each separator that spreadsheets use."""
    readers = {it: csv.reader([line], delimiter=it, skipinitialspace=True) for it in ",;\t|"}
    headers = [Header([*map(str.strip, next(cells, []))], it, end) for it, cells in readers.items()]
    return [it for it in headers if any(it.names)] if line.strip(",;\t| ") else []


def _decimal_mark(head: bytes) -> str:
    """By a number that can be read in only one way."""
    for mark in ",.":
        if re.search(
            rb'[;\n]"?-?(0[%b]\d|(\d+|\d+[.,]\d{3})[%b](\d\d?|\d{4,})"?[;\r\n])'
            % (mark.encode(), mark.encode()),
            head,
        ):
            return mark
    return "?"


def _find_header(source: Source, head: bytes, wanted: Sequence[str]) -> Header:
    """The first line that names the most of the wanted columns. A title may come before it."""
    if b"\0" in head[:1024]:
        raise InputError("it is not a CSV in UTF-8, nor a Parquet file", source.name)
    text, keys = head.decode(errors="surrogateescape"), {*map(folded, wanted)}
    found, end = list[Header](), 0
    for match in itertools.islice(_LINE.finditer(text), _MOST_TITLE_LINES):
        end += len(match[0].encode(errors="surrogateescape"))
        line = match[0].lstrip("\ufeff").rstrip("\r\n")
        if not found or any(it in folded(line) for it in keys):
            found += _readings(line, end)
            if any(len(it.names) > 1 and keys <= {*map(folded, it.names)} for it in found):
                break
    if not found:
        raise InputError("the file is empty", source.name)
    header = max(found, key=lambda it: (len(keys & {*map(folded, it.names)}), len(it.names)))
    if re.search("[\udc80-\udcff]", "".join(header.names)):
        raise InputError(_NOT_UTF8, source.name)
    return header


class TableFile:
    """``wanted`` are columns that the header of a CSV is known by. It can be read many times."""

    def __init__(
        self,
        source: Source,
        wanted: Sequence[str] = (),
        header: Header | None = None,
        keeps_empty_rows: bool = False,
    ) -> None:
        self.source, self._keeps_empty_rows = source, keeps_empty_rows
        with source.open() as file:
            head = file.read(BLOCK_BYTES)
        csv.field_size_limit(max(csv.field_size_limit(), 2 * BLOCK_BYTES))
        is_parquet = head.startswith(b"PAR1")
        self.header = None if is_parquet else header or _find_header(source, head, wanted)
        has_semicolons = self.header and self.header.separator == ";"
        self._decimal_mark = _decimal_mark(head[:_BYTES_SAMPLED]) if has_semicolons else ""
        self.names = self.header.names if self.header else next(self.tables()).names

    def has(self, name: str) -> bool:
        return folded(name) in map(folded, self.names)

    def require(self, name: str) -> None:
        """Before the rows are read, since a wrong header would make them look wrong."""
        if not self.has(name):
            raise no_such_column(name, self.names, self.source.name)

    def batches(self) -> Iterator[Any]:
        """Arrow's record batches. A CSV's have strings, and no empty rows."""
        with self.source.open() as file:
            try:
                yield from self._csv(file, self.header) if self.header else self._parquet(file)
            except (pa.ArrowInvalid, OSError) as error:
                raise self._explained(error) from None

    def tables(self) -> Iterator[Table]:
        first_row = 0
        for batch in self.batches():
            yield self.table_of(batch, first_row)
            first_row += batch.num_rows

    def table_of(self, rows: Any, first_row: int = 0) -> Table:
        """For Arrow's table or batch of some of the file's rows."""
        # A column without a name is a saved frame's index, or what a last separator leaves.
        names = [it for it in rows.column_names if it and not it.startswith("__index_level_")]
        try:
            table = Table(names, rows.num_rows, rows.column, "csv" if self.header else "parquet")
        except InputError as error:
            raise InputError(error.cause, self.source.name) from None
        table.source, table.line_of = self.source.name, lambda row: self.line_of(first_row + row)
        table.decimal_mark = self._decimal_mark
        return table

    def head(self, size: float) -> tuple[Table, bool]:
        """The first rows, which take about ``size`` bytes of memory; and whether they are all."""
        taken, is_whole = [], True
        with contextlib.closing(self.batches()) as batches:  # type: ignore[type-var]
            for batch in batches:
                if not (is_whole := size > 0):
                    break
                taken.append(batch)
                size -= batch.nbytes
        if not any(it.num_rows for it in taken):
            raise InputError("the table has no rows", self.source.name)
        return self.table_of(pa.Table.from_batches(taken)), is_whole

    def whole(self) -> Table:
        return self.head(math.inf)[0]

    def _csv(self, file: io.BufferedReader, header: Header) -> Iterator[Any]:
        file.read(header.end)
        if not file.peek(1):
            return

        def skip_if_empty(row: Any) -> str:
            return "error" if row.text.strip(f' \t"\x1a{header.separator}') else "skip"

        reader = pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=BLOCK_BYTES, column_names=header.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=skip_if_empty,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(header.names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        last = None
        with reader:
            for batch in reader if self._keeps_empty_rows else map(_without_empty_rows, reader):
                last = batch.columns[-1][-1].as_py() if batch.num_rows else last
                yield batch
        # Arrow lets an open quote in the last column take the rest of the file.
        if last and "\n" in last and (error := self._first_fault(header)):
            raise error

    def _parquet(self, file: io.BufferedReader) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        reader = ParquetFile(file if file.seekable() else io.BytesIO(file.read()), pre_buffer=False)
        yield pa.RecordBatch.from_pylist([], reader.schema_arrow)
        yield from reader.iter_batches(max(1, _PARQUET_CELLS // len(reader.schema_arrow)))

    def _rows(self, header: Header) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its line; one that does not end has no cells.

        Arrow counts no lines, so errors use this.
        """
        with self.source.open() as file:
            before = len(file.read(header.end).splitlines())
            text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
            reader = csv.reader(itertools.chain(text, ["\n", _END]), delimiter=header.separator)
            line = before + 1
            with contextlib.suppress(csv.Error):
                for cells in reader:
                    if cells == [_END]:
                        return
                    if cells and cells[-1].endswith(_END):
                        break
                    if any(map(str.strip, cells)) or (self._keeps_empty_rows and cells):
                        yield line, cells
                    line = before + reader.line_num + 1
            yield line, []

    def line_of(self, row: int) -> int:
        """Of Parquet, the row's number."""
        if not self.header:
            return row + 1
        return next(itertools.islice(self._rows(self.header), row, None), (0,))[0]

    def _explained(self, error: Exception) -> InputError:
        if not self.header:
            return InputError(f"the Parquet file is damaged ({error})", self.source.name)
        return self._first_fault(self.header) or InputError(str(error), self.source.name)

    def _first_fault(self, header: Header) -> InputError | None:
        count = len(header.names)
        for line, cells in self._rows(header):
            text, cause = "".join(cells), ""
            if not cells or len(text) > BLOCK_BYTES:
                cause = (
                    f"a quote is not closed, or the row is past the limit of {BLOCK_BYTES >> 20} MB"
                )
            elif re.search("[\udc80-\udcff]", text):
                cause = _NOT_UTF8
            elif len(cells) != count:
                cause = f"the row has {len(cells)} cell(s), and the header has {count}"
            if cause:
                return BadRow(cause, self.source.name, line)
        return None


def _without_empty_rows(batch: Any) -> Any:
    is_empty = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        lengths = pc.binary_length(pc.ascii_trim_whitespace(column))
        is_empty &= ~(lengths.to_numpy(zero_copy_only=False) > 0)
        if not is_empty.any():
            return batch
    return batch.filter(~is_empty)
