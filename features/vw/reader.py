"""This module streams VW text as batches. Threads read and expand ahead, and order is kept.

`cut_points` also cuts a file into byte ranges that split no line and no group.
"""

from __future__ import annotations

import contextlib
import io
import os
import re
import stat
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from features import system
from features.batch import BAD_LINE, Batch
from features.errors import InputError
from features.expansion import IN_ORDER, PIECE_FEATURES, Expander, TooManyFeatures
from features.files import FilePath, RecordStream, open_input
from features.kernels import Array
from features.recipe import Recipe
from features.threads import default_threads, map_ahead
from features.vw.parser import TextParser, make_grammar
from features.vw.syntax import Grammar, LabelKind

_BLOCK = 1 << 20


def _blocks(file: io.BufferedIOBase, size: float) -> Iterator[bytes]:
    while size > 0 and (block := file.read(int(min(size, _BLOCK)))):
        size -= len(block)
        yield block


def _skip(file: io.BufferedIOBase, size: int) -> None:
    if file.seekable():
        file.seek(size, os.SEEK_CUR)
    else:  # Compressed text can only be read through.
        sum(map(len, _blocks(file, size)))


class ByteRange(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase, start: int, end: int) -> None:
        _skip(file, start)
        self._file, self._left = file, end - start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count


def cut_points(path: FilePath, count: int, is_grouped: bool) -> list[int]:
    """Return ``count + 1`` byte offsets that cut a file into ``count`` shards of similar size.

    No cut splits a line or, if ``is_grouped``, a multiline example.
    """
    with open_input(path) as file:
        is_plain = file.seekable()
        size = file.seek(0, os.SEEK_END) if is_plain else sum(map(len, _blocks(file, float("inf"))))
    cuts = [0]
    with open_input(path) as file:
        for shard in range(1, count):
            at = max(cuts[-1], size * shard // count)
            _skip(file, at - cuts[-1])
            at += len(file.readline())
            for line in file if is_grouped else ():
                at += len(line)
                if line.isspace():
                    break
            cuts.append(at)
    return [*cuts, size]


def lines_before(path: FilePath, offset: int) -> int:
    if offset == 0:
        return 0
    with open_input(path) as file:
        return sum(block.count(b"\n") for block in _blocks(file, offset))


#: The longest line, or group of lines.
MAX_LINE_BYTES = 128 << 20
CHUNK_BYTES = 1 << 20

_SMALLEST_CHUNK = 1 << 14


class Piece(NamedTuple):
    """A `Piece` is a batch of expanded examples from a `Reader`, with where they came from.

    Its arrays are reused once the next piece is asked for.
    """

    batch: Batch
    expander: Expander  # Has the long-lived arrays that `batch` is the start of.
    parser: TextParser  # Has the text that `batch.labels` refer to.
    parsed: Batch  # All of that text, before expansion.
    is_urgent: bool  # No more input was waiting, so somebody may be waiting for the answers.
    first_row: int = 0  # Where `batch` starts in `parsed`.
    lines_before: int = 0  # The lines before the parser's text.
    groups_before: int = 0  # The groups before `batch` in the whole stream.
    progress: tuple[int, float] = (0, float("inf"))  # The bytes before that text, and in all.


class _Chunk:
    """A `_Chunk` holds a stretch of input in its own parser, with an expander, for one thread."""

    def __init__(self, expander: Expander, parser: TextParser) -> None:
        self.expander, self.parser = expander, parser
        self.size = 0
        self.is_urgent = False
        self.error: InputError | None = None

    def expand(self, parsed: Batch, span: Array) -> Batch:
        """Expand as many of the groups ``span[0]:span[1]`` as fit, and advance ``span``.

        This passes the parser's whole arrays, and not their slice ``parsed``, so that the kernel
        need not be bound anew for each chunk.
        """
        return self.expander.expand(self.parser.arrays, IN_ORDER, span)._replace(costs=parsed.costs)


def refuse(error: InputError) -> None:
    raise error


class Reader:
    """A `Reader` parses and expands streams of VW text on threads, reusing its buffers."""

    def __init__(
        self,
        recipe: Recipe,
        grammar: Grammar,
        threads: int | None = None,
        on_bad_line: Callable[[InputError], object] = refuse,
        make_expander: Callable[[], Expander] | None = None,
    ) -> None:
        self._make_expander = make_expander or (lambda: Expander(recipe))
        self._grammar, self._on_bad_line = grammar, on_bad_line
        self._threads = default_threads() if threads is None else threads
        self._chunk_bytes = 4 * _SMALLEST_CHUNK
        self._idle: list[_Chunk] = []
        self.bytes_read = self.lines_read = self._groups_read = 0

    def pieces(self, file: io.BufferedReader, source: str | None) -> Generator[Piece, None, None]:
        """Yield the expanded examples of a stream, a piece at a time."""
        self.bytes_read = self.lines_read = self._groups_read = 0
        self._size = size_of(file)
        threads = 0 if self._size <= self._chunk_bytes else self._threads - 1
        with contextlib.closing(map_ahead(_begin, self._chunks(file), threads, True)) as begun:
            for chunk, parsed, span, batch in begun:
                if not self.bytes_read and _is_table(chunk, parsed):
                    cause = "no line has a label or a feature: a table is not VW text"
                    raise InputError(cause, source, 1)
                yield from self._finish(chunk, parsed, span, batch, source)
                self.lines_read += chunk.parser.line_count
                self.bytes_read += chunk.size
                if chunk.error:
                    raise InputError(chunk.error.cause, source, self.lines_read + 1)
                self._idle.append(chunk)

    def _finish(
        self,
        chunk: _Chunk,
        parsed: Batch,
        span: Array,
        batch: Batch | None,
        source: str | None,
    ) -> Iterator[Piece]:
        first_group, features, lines_before = 0, 0, self.lines_read
        while batch is not None or span[0] < span[1]:
            try:
                batch = chunk.expand(parsed, span) if batch is None else batch
            except TooManyFeatures as error:
                line = lines_before + parsed.labels["line"][error.row] + 1
                self._on_bad_line(InputError(error.cause, source, line))
                rows = slice(*parsed.group_offsets[span[0] : span[0] + 2])
                parsed.labels["role"][rows] = BAD_LINE
            else:
                place = parsed.group_offsets[first_group], lines_before, self._groups_read
                origin = chunk.expander, chunk.parser, parsed, chunk.is_urgent
                yield Piece(batch, *origin, *place, (self.bytes_read, self._size))
                self._groups_read += batch.group_count
                features += len(batch.hashes)
            first_group, batch = span[0], None
        for fault in chunk.parser.faults:
            self._on_bad_line(chunk.parser.explain(fault, source, lines_before))
        # Later chunks should expand to one piece, so that all the work is done ahead.
        fitting = chunk.size * PIECE_FEATURES * 3 // (4 * max(features, 1))
        self._chunk_bytes = max(_SMALLEST_CHUNK, min(fitting, CHUNK_BYTES))

    def _new_chunk(self, file: io.BufferedReader) -> _Chunk:
        if isinstance(file, RecordStream):
            from features.vw.records import RecordParser

            return _Chunk(self._make_expander(), RecordParser(self._grammar, 2 * CHUNK_BYTES))
        if self._grammar.syntax:
            from features.vw.json_examples import JsonParser

            return _Chunk(self._make_expander(), JsonParser(self._grammar, answers_requests=False))
        return _Chunk(self._make_expander(), TextParser(self._grammar, 2 * CHUNK_BYTES))

    def _chunks(self, file: io.BufferedReader) -> Iterator[_Chunk]:
        """Read a stream into chunks that each end after a complete line, or group of lines.

        If a pipe has no more input ready, a chunk is yielded as soon as it has one complete
        example.
        """
        is_waiting = _waiting_test(file)
        # Asking for more than is buffered would wait on a pipe, with whole lines in hand.
        rest, has_ended, buffered = b"", False, len(file.peek())
        while not has_ended:
            chunk = self._idle.pop() if self._idle else self._new_chunk(file)
            parser, size = chunk.parser, len(rest)
            wanted = size + self._chunk_bytes
            parser.make_room(wanted + 1)
            parser.text[:size] = np.frombuffer(rest, np.uint8)
            while True:
                count = file.readinto1(parser.text[size:wanted][: buffered or None].data)
                buffered = max(0, buffered - count)
                size += count
                has_ended = count == 0
                chunk.is_urgent = size < wanted and not (has_ended or buffered or is_waiting())
                if has_ended:
                    chunk.size = parser.end_text(size)
                    break
                is_due = size == wanted or chunk.is_urgent
                if is_due and (whole := parser.whole_groups(size)):
                    chunk.size = whole
                    break
                if size > MAX_LINE_BYTES:
                    unit = "group of lines" if self._grammar.spans_lines else "line"
                    limit = f"{MAX_LINE_BYTES >> 20} MB, which is the limit"
                    chunk.error = InputError(f"the {unit} is longer than {limit}")
                    chunk.size, has_ended = 0, True
                    break
                if size == wanted:
                    wanted = min(4 * wanted, MAX_LINE_BYTES + 1)
                    parser.make_room(wanted + 1, keep=size)
            rest = parser.text[chunk.size : size].tobytes()
            yield chunk


def _is_table(chunk: _Chunk, parsed: Batch) -> bool:
    """Return whether the lines are table rows such as ``ann|31|tea``, which parse as mere tags."""
    labels = parsed.labels
    if (
        len(parsed.hashes)
        or len(labels) < 2
        or chunk.parser.grammar.syntax
        or not chunk.parser.has_names
    ):
        return False
    if not (labels["tag_end"] > 0).all():
        return False
    is_unlabeled = np.isnan(labels["target"]).all() and not len(parsed.costs)
    return bool(is_unlabeled and re.search(rb"\|[^\s|]", chunk.parser.text[: chunk.size].data))


def _begin(chunk: _Chunk) -> tuple[_Chunk, Batch, Array, Batch | None]:
    """Parse a chunk and expand its first piece, which is usually all of it. Threads call this."""
    parsed = chunk.parser.parse(chunk.size)
    chunk.expander.prepare(parsed)
    span = np.array([0, parsed.group_count])
    with contextlib.suppress(TooManyFeatures):  # `_finish` meets it again, and knows the line.
        if parsed.group_count:
            return chunk, parsed, span, chunk.expand(parsed, span)
    return chunk, parsed, span, None


def size_of(file: io.BufferedReader) -> float:
    """Return the size of a regular file, or infinity for pipes and compressed data."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            return status.st_size
    return float("inf")


def _waiting_test(file: io.BufferedReader) -> Callable[[], bool]:
    """Return a function that tells whether more input can be read without waiting."""
    try:
        descriptor = file.fileno()
    except OSError:
        return lambda: True
    system.widen_pipe(descriptor, CHUNK_BYTES)
    return lambda: system.can_read(descriptor)


def read_vw(
    path: FilePath,
    recipe: Recipe | None = None,
    label_kind: LabelKind = LabelKind.NUMBER,
    threads: int | None = None,
) -> Iterator[Batch]:
    """Yield the examples of the VW text at ``path`` as batches, expanded by a ``recipe``.

    ``label_kind`` says how to read the labels. ``threads`` is the number of threads that read.

    >>> with open("tiny.vw", "w") as file:
    ...     print("1 |item tea price:2.5", file=file)
    >>> [batch.values.tolist() for batch in read_vw("tiny.vw")]
    [[1.0, 2.5, 1.0]]
    """
    recipe = recipe or Recipe()
    recipe.check()
    reader = Reader(recipe, make_grammar(recipe, label_kind), threads)
    with open_input(path) as file:
        for piece in reader.pieces(file, os.fspath(path)):
            batch = piece.batch.copy()
            batch.labels["line"] += piece.lines_before
            yield batch
