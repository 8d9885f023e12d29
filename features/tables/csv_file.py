"""This module reads a CSV a block at a time, and accounts for each of its lines.

Arrow parses the cells, but it gives no line numbers, and it lets a stray quote swallow the rows
that follow. So this module cuts the file into blocks itself, and repairs any block that does not
simply have one row on each line before Arrow sees it.
"""

from __future__ import annotations

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from features.errors import InputError
from features.files import Source
from features.kernels import Array
from features.tables.arrays import are_among, flags_of, from_numpy, from_strings, string_scalar
from features.tables.columns import USUAL_MISSING
from features.tables.dialect import (
    HEADERLESS_ADVICE,
    MOST_TITLE_ROWS,
    Dialect,
    Footer,
    find_dialect,
    find_footer,
    vw_dialect,
)
from features.tables.options import TableOptions
from features.tables.sources import Part, TableSource
from features.tables.table import MOST_NOTES, Table, numbered
from features.tables.unquoted import split_unquoted

BLOCK_BYTES = 2 << 20
MAX_ROW_BYTES = 32 << 20
#: Each column of each block costs a call, so the blocks of a wide file are larger.
_BYTES_A_COLUMN, _MOST_BLOCK_BYTES = 2000, 128 << 20
_HEAD_BYTES, _FEWEST_HEAD_LINES, _MOST_HEAD_LINES = 1 << 17, 4, MOST_TITLE_ROWS + 20
_WORTH_A_KERNEL = 1 << 18  # In bytes.
_QUOTE, _LINE_END = b'"\n'
_BOM = "\ufeff".encode()


class BadRow(InputError):
    """A row of a CSV cannot be split into the header's cells."""


class _Form(Enum):
    """A `_Form` says how well a row follows the rules of CSV."""

    PROPER = auto()
    IMPROPER = auto()  # The line may yet be read, with its quotes as text.
    DOUBTFUL = auto()  # Its quote may open a cell of many lines, or be a stray one.


class _Block(NamedTuple):
    """A `_Block` holds whole rows, in UTF-8 and with line feeds."""

    text: bytes
    first_line: int
    line_count: int
    is_plain: bool  # Whether all its quotes are proper, and none holds a line break.
    is_last: bool


class _Rows(NamedTuple):
    """`_Rows` holds a block's rows, each with the header's number of cells."""

    text: bytes
    lines: Array  # The line on which each row starts.
    bad: dict[int, list[str]]  # The cells of the bad rows. An empty row stands in for each.
    header_repeats: list[int]  # These lines are no rows.


class CsvFile(TableSource):
    """A `CsvFile` is a `TableSource` that reads a CSV, with any separator.

    The header is found by looking for the column names in ``wanted``; ``label`` names the label
    column. With ``follows_vw``, the first line is always the header, and the rest is data.
    """

    def __init__(
        self,
        source: Source,
        options: TableOptions,
        wanted: Sequence[str] = (),
        label: str | None = None,
        follows_vw: bool = False,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
        self._source, self.options, self._has_footer = source, options, not follows_vw
        self._dialect = self._find_dialect(head := self._head(), wanted, label)
        #: Files that were joined have this line more than once.
        self._header = "".join(head[: self._dialect.header_lines][-1:]).rstrip("\n").encode()
        #: The names as the header has them, which may be blank or repeated.
        self.written_names = self._dialect.names
        names, separator = numbered(self.written_names), re.escape(self._dialect.separator.encode())
        # A file to predict may lack the label's column. The other columns then keep their numbers.
        with_label = [*names, str(len(names) + 1)]
        if options.csv_no_file_header and not options.csv_header and {*wanted} == {*with_label}:
            names = [name for name in with_label if name != label][: len(names)]
        super().__init__(names, source.name, options)
        self._label = label and self.find(label)
        quoted = rb'"[^"]*(?:""[^"]*)*'
        cell = rb'(?:%b"|(?! *")[^\n%b]*)' % (quoted, separator)
        cells = rb"%b(?:%b%b){%d}" % (cell, separator, cell, len(names) - 1)
        #: This finds a proper row, or one that a quote leaves open, or else any one line.
        self._row = re.compile(
            rb"(%b)%b*\n|((?:%b%b)*%b\Z)|([^\n]*)\n" % (cells, separator, cell, separator, quoted)
        )

    def advice_on_missing_column(self) -> str:
        options = self.options
        return "" if options.csv_no_file_header or options.csv_header else f"; {HEADERLESS_ADVICE}"

    def _chunks(self, size: int) -> Iterator[bytes]:
        """Yield the file's text in UTF-8, with line feeds, and without a byte order mark."""
        with self._source.open() as file:
            text: Any = file
            if self.options.encoding:
                text = codecs.EncodedFile(file, "utf-8", self.options.encoding)
            try:
                chunk = text.read(size).removeprefix(_BOM)
                while chunk:
                    chunk += text.readline(size // 50)  # Whole lines need not be cut and joined.
                    while chunk.endswith(b"\r") and (following := text.read(1)):
                        chunk += following  # It may be the rest of a line end.
                    yield (
                        chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                        if b"\r" in chunk
                        else chunk
                    )
                    chunk = text.read(size)
            except UnicodeError:
                raise self._wrong_encoding(None) from None

    def _wrong_encoding(self, line: int | None) -> InputError:
        cause = f"it is not {self.options.encoding or 'UTF-8'} text"
        remedy = "give its --encoding, such as cp1252, cp1250 or utf-16"
        return InputError(f"{cause}: {remedy}", self._source.name, line)

    def _decoded(self, text: bytes, first_line: int) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError as error:
            raise self._wrong_encoding(first_line + text.count(b"\n", 0, error.start)) from None

    def _head(self) -> list[str]:
        """Return the file's first lines, from which its separator and header are detected."""
        head = b""
        for chunk in self._chunks(_HEAD_BYTES):
            if head.count(b"\n") >= _FEWEST_HEAD_LINES or len(head) > MAX_ROW_BYTES:
                head = head[: head.rfind(b"\n") + 1 or None]
                break
            head += chunk
        if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11")):
            cause = "it is a workbook or a zip archive: save the table as CSV"
            raise InputError(cause, self._source.name)
        if b"\0" in head[:1024]:
            raise self._wrong_encoding(1)
        return [*itertools.islice(io.StringIO(self._decoded(head, 1)), _MOST_HEAD_LINES)]

    def _find_dialect(self, lines: list[str], wanted: Sequence[str], label: str | None) -> Dialect:
        if not self._has_footer:
            return vw_dialect(lines, self.options)
        try:
            return find_dialect(lines, self.options, wanted, label)
        except InputError as error:
            raise InputError(error.cause, self._source.name, error.line) from None

    def parts(self) -> Iterator[Part]:
        for block in self._blocks():
            yield Part(len(block.text), functools.partial(self._table, block))

    def line_of(self, row: int) -> int | None:
        """Return the line on which a row starts. It reads the file again, so it is for errors."""
        lines = (line for table in self.tables() for line in table.positions.tolist())  # type: ignore[union-attr]
        return next(itertools.islice(lines, row, None), None)

    def _blocks(self) -> Iterator[_Block]:
        """Yield the file in blocks of whole rows, keeping any footer within the last block."""
        size = min(max(BLOCK_BYTES, _BYTES_A_COLUMN * len(self.names)), _MOST_BLOCK_BYTES)
        line, pending = 1, list[bytes]()
        blanks = b'\n \t"\x1a' + self._dialect.separator.encode()
        for chunk in self._chunks(size):
            if pending and len(chunk[: size // 50].strip(blanks)) > size // 100:
                block, rest = self._cut(b"".join(pending), line)
                line, pending = block.first_line + block.line_count, [rest] if rest else []
                if block.text:
                    yield block
            pending.append(chunk)
        text = b"".join(pending).rstrip(b"\x1a").removesuffix(b"\n")
        yield self._cut(text + b"\n", line, is_last=True)[0]

    def _cut(self, text: bytes, line: int, is_last: bool = False) -> tuple[_Block, bytes]:
        """Cut ``text``, which starts on line number ``line``, after its last complete row.

        Return a `_Block` of the complete rows, without any header, and the bytes that are left
        over.
        """
        end = text.rfind(b"\n") + 1
        if len(text) - end > MAX_ROW_BYTES:
            cause = f"the row is past the limit of {MAX_ROW_BYTES >> 20} MB"
            raise BadRow(cause, self.name, line + _count_lines(text))
        text, rest = text[:end], text[end:]
        if line <= self._dialect.header_lines:
            *header, text = text.split(b"\n", self._dialect.header_lines + 1 - line)
            line += len(header)
        if self._dialect.separator == " ":
            text = b"\n".join([b" ".join(row.split()) for row in text.split(b"\n")])
        is_plain = b'"' not in text or self._has_plain_quotes(text)
        unfinished = b"" if is_plain or is_last else self._row.findall(text or b"\n")[-1][1]
        if 0 < len(unfinished) <= MAX_ROW_BYTES:  # Past that, the quote is taken for a stray one.
            text, rest = text[: -len(unfinished)], unfinished + rest
        return _Block(text, line, _count_lines(text), is_plain, is_last), rest

    def _has_plain_quotes(self, text: bytes) -> bool:
        """Return whether quotes only open and close whole cells, each within its line."""
        characters = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(characters == _QUOTE)
        if (np.searchsorted(quotes, np.flatnonzero(characters == _LINE_END)) % 2).any():
            return False
        is_boundary = np.isin(range(256), (_QUOTE, _LINE_END, ord(self._dialect.separator)))
        before, after = characters[quotes[::2] - 1], characters[quotes[1::2] + 1]
        return bool(is_boundary[before].all() and is_boundary[after].all())

    def _parse(self, text: bytes, columns: Sequence[str], null_values: Sequence[str]) -> pa.Table:
        """Parse well-formed CSV rows with Arrow, and return the named ``columns`` as strings."""
        return pyarrow.csv.read_csv(
            pa.BufferReader(text + b"\n" if len(text) < 2 else text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 2, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(delimiter=self._dialect.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(columns, pa.string()),
                null_values=null_values,
                strings_can_be_null=True,
                quoted_strings_can_be_null=len(null_values) == 1,
                include_columns=columns,
            ),
        )

    def _split_quickly(self, block: _Block) -> list[pa.Array] | None:
        """Return the columns of a large block that has no quotes and no faults, or else None."""
        text, width = block.text, len(self.names)
        if len(text) < _WORTH_A_KERNEL or width == 1 or b'"' in text:
            return None
        return split_unquoted(text, self._dialect.separator, block.line_count, width)

    def _table(self, block: _Block, first_columns: Sequence[str] = ()) -> Table:
        """Parse a block into a `Table`.

        If ``first_columns`` are named, only those are parsed now, and the others on first use.
        """
        columns, cells = self.names if block.is_last else first_columns or self.names, None
        lines = block.first_line + np.arange(block.line_count)
        if not block.text.isascii():
            self._decoded(block.text, block.first_line)
        rows = _Rows(block.text, lines, {}, [])
        if split := self._split_quickly(block):
            columns, cells = self.names, pa.Table.from_arrays(split, self.names)
        elif block.is_plain and len(self.names) > 1:
            with contextlib.suppress(pa.ArrowInvalid):
                cells = self._parse(rows.text, columns, [""])
        if cells is None or cells.num_rows != len(lines) or self._may_repeat_header(cells):
            rows = self._put_in_order(block)
            cells = self._parse(rows.text, columns, [""])
        footer = Footer(cells.num_rows)
        if block.is_last and self._has_footer:
            is_whole = block.first_line == self._dialect.header_lines + 1
            footer = find_footer(cells, rows.bad, rows.lines, is_whole)
        parsed = dict(zip(columns, cells.columns))

        def fetch(position: int) -> pa.Array:
            if (name := self.names[position]) not in parsed:
                parsed.update(zip(self.names, self._parse(rows.text, self.names, [""]).columns))
            column = parsed[name].chunk(0) if cells.num_rows else from_strings([])
            column = self._with_quoted_marks(column, rows.text) if name == self._label else column
            return column[: footer.start]

        table = self.table_of(fetch, rows.lines[: footer.start], "csv")
        table.has_semicolons = self._dialect.separator == ";"
        self._account_for(table, block, rows, footer)
        return table

    def _account_for(self, table: Table, block: _Block, rows: _Rows, footer: Footer) -> None:
        """Refuse or skip a block's bad rows, and explain in ``table.notes`` any lines left out."""
        notes = dict.fromkeys(rows.header_repeats, "left out: it repeats the header") | footer.notes
        table.dropped_count = len(rows.header_repeats) + footer.row_count
        if self._dialect.title_lines and block.first_line == self._dialect.header_lines + 1:
            notes[self._dialect.header_lines] = "this is the header; the lines above are left out"
        table.notes = [InputError(cause, self.name, line) for line, cause in sorted(notes.items())]
        del table.notes[MOST_NOTES:-MOST_NOTES]

        def cause_of(row: int) -> str:
            cells, width = rows.bad[row], len(self.names)
            if any(cell.startswith('"') and cell.count('"') % 2 for cell in cells):
                return "a quote is not closed in its row"
            cause = f"the row has {len(cells)} cell(s), and the header has {width}"
            return cause + "; --skip_bad_lines skips such rows" * (not self.options.skip_bad_lines)

        is_bad = np.zeros(len(rows.lines), bool)
        is_bad[[*rows.bad]] = True
        try:
            table.reject(is_bad[: table.row_count], cause_of, None)
        except InputError as error:
            raise BadRow(*error.args) from None

    def _with_quoted_marks(self, labels: pa.Array, text: bytes) -> pa.Array:
        """Put the quotes back around labels such as "NA" that were quoted in the CSV ``text``.

        A quoted "NA" is a class, whereas a bare NA may mean that the label is missing.
        """
        if b'"' not in text or not (is_mark := are_among(labels, USUAL_MISSING)).any():
            return labels
        unless_bare = self._parse(text, [self._label or ""], ["", *USUAL_MISSING]).column(0)
        is_quoted = is_mark & flags_of(unless_bare.chunk(0).is_valid())
        quoted = pc.replace_substring_regex(labels, "^(.+)$", r'"\1"')
        return pc.if_else(from_numpy(is_quoted), quoted, labels)

    def _may_repeat_header(self, cells: pa.Table) -> bool:
        name = self.written_names[self.names.index(cells.field(-1).name)]
        if not (name and cells.num_rows and self._dialect.header_lines):
            return False
        last = cells.column(-1).chunk(0)
        return pc.equal(last, string_scalar(name, last.type)).true_count > 0

    def _put_in_order(self, block: _Block) -> _Rows:
        """Rewrite a block so that every row is well-formed CSV with the header's number of cells.

        Blank lines and repeats of the header are dropped. A row that cannot be repaired is left
        empty, and is recorded in `_Rows.bad`.
        """
        separator, width = self._dialect.separator, len(self.names)
        kept, lines, bad, repeats = list[bytes](), list[int](), dict[int, list[str]](), list[int]()
        line = block.first_line
        for row, form in self._split(block.text):
            is_proper = form == _Form.PROPER
            if width > 1 and row.removeprefix(_BOM) == self._header and self._has_footer and row:
                repeats.append(line)
            elif row.strip(b" \t".replace(separator.encode(), b"" if width > 1 else b"\t")):
                if not is_proper:
                    cells = self._mended(row.decode())
                    if len(cells) != width or form == _Form.DOUBTFUL:
                        bad[len(kept)], cells = cells, [""] * width
                    quoted = ('"' + cell.replace('"', '""') + '"' for cell in cells)
                    row = separator.join(
                        cell if cell in USUAL_MISSING else safe for cell, safe in zip(cells, quoted)
                    ).encode()
                kept.append(row)
                lines.append(line)
            line += 1 + (row.count(b"\n") if is_proper else 0)
        return _Rows(b"\n".join([*kept, b""]), np.array(lines, np.int64), bad, repeats)

    def _split(self, text: bytes) -> Iterator[tuple[bytes, _Form]]:
        """Split text into rows, and yield each with its `_Form`.

        A well-formed row may span several lines. Malformed text is yielded a line at a time.
        """
        while text:
            matches, text = self._row.findall(text), b""
            for row, unfinished, line in matches:
                if unfinished:  # The quote is never closed, so the next line starts a row.
                    line, _, text = unfinished.partition(b"\n")
                if b"\n" in row and self._has_swallowed_rows(row):
                    # Few who write tabs quote anything, so there the quotes are surely text.
                    first, *others = row.split(b"\n")
                    yield (
                        first,
                        _Form.IMPROPER if self._dialect.separator == "\t" else _Form.DOUBTFUL,
                    )
                    yield from ((other, _Form.IMPROPER) for other in others)
                else:
                    yield row or line, _Form.PROPER if row else _Form.IMPROPER

    def _has_swallowed_rows(self, row: bytes) -> bool:
        """Return whether a row of several lines is probably several rows joined by stray quotes."""
        separator = self._dialect.separator.encode()
        lines = [*filter(bytes.strip, row.split(b"\n"))]
        may_be_prose = separator != b"\t" and (len(lines) < 3 or separator + b" " in row)
        counts = {line.count(separator) for line in lines}
        return len(self.names) > 1 and not may_be_prose and counts == {len(self.names) - 1}

    def _mended(self, line: str) -> list[str]:
        """Split a malformed line into cells, trying several ways until one fits the header's width.

        Quotes are tried with backslash escapes, then as usual, and then as ordinary characters. If
        no way fits, return the cells from the first that was tried.
        """
        separator, width = self._dialect.separator, len(self.names)
        read = functools.partial(csv.reader, [line], delimiter=separator, skipinitialspace=True)
        readings = [line.split(separator)]
        if line.count('"') % 2 == 0:
            readings.insert(0, next(read(), []))
        if '\\"' in line:
            readings.insert(0, next(read(escapechar="\\"), []))
        for cells in readings:
            if not any(cell.strip(' \t"') for cell in cells):
                return [""] * width
            is_long_enough = len(cells) >= width - self._dialect.spare_columns
            if is_long_enough and not any(map(str.strip, cells[width:])):
                return (cells + [""] * width)[:width]
        return readings[0]


def _count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == _LINE_END))
