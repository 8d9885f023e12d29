"""This module opens inputs, compressed or not, to be read once or several times."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from features import system
from features.errors import FilePath, InputError
from features.outputs import is_stream, scratch_file

# The first bytes of gzip, bzip2, xz and Zstandard. Plain files skip xopen, a slow import.
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh[1-9](1AY&SY|\x17rE8P\x90)|\xfd7zXZ|\x28\xb5\x2f\xfd")
_BLOCK_BYTES = 1 << 20
_CHANGED = "the file changed while it was being read"


@contextlib.contextmanager
def open_input(path: FilePath, opener: Any = None) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for ``-``, as decompressed bytes.

    ``opener`` is as for `open`.
    """
    # Closing a buffer, and not the raw file, would wait for any thread that is blocked reading it.
    with contextlib.ExitStack() as stack:
        try:
            name = 0 if path == "-" else path
            raw = stack.enter_context(open(name, "rb", 0, closefd=path != "-", opener=opener))
            file: Any = io.BufferedReader(raw)
            head = file.peek()
        except OSError as error:
            raise InputError(error.strerror or str(error), path) from None
        if _COMPRESSED.match(head):
            from xopen import xopen

            file = io.BufferedReader(_Decompressed(xopen(file, "rb", threads=0), path))
        yield file


class _Decompressed(io.RawIOBase):
    """This stream turns any codec's error about a cut or damaged archive into an `InputError`."""

    def __init__(self, unpacked: Any, path: FilePath) -> None:
        self._unpacked, self._path = unpacked, path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._unpacked.readinto(buffer))
        except Exception as error:
            cause = f"the compressed data is cut short or damaged ({error})"
            raise InputError(cause, self._path) from None


class JoinedBlocks(io.RawIOBase):
    """`JoinedBlocks` turns an iterator of byte blocks into a readable stream.

    Its `fileno` is that of ``file``, the blocks' origin, so that callers can poll for input.
    """

    def __init__(self, blocks: Iterator[bytes], file: io.BufferedReader | None = None) -> None:
        self._blocks, self._file, self._rest = filter(None, blocks), file, memoryview(b"")

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._file.fileno() if self._file else super().fileno()

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(rest), len(buffer))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


def blocks_in(file: io.BufferedReader) -> Iterator[bytes]:
    """Yield the rest of a file in blocks, without waiting for a pipe to fill a block."""
    return iter(lambda: file.read1(_BLOCK_BYTES), b"")


def read_bytes(path: FilePath) -> bytes:
    with open_input(path) as file:
        if not file.seekable():
            return file.read()
        return file.read(os.fstat(file.fileno()).st_size)  # Knowing the size saves a copy.


def stamp_of(file: FilePath | int) -> tuple[int, int]:
    """Return a file's size and modification time, which show whether the file has changed."""
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


def stamp_if_any(path: FilePath | None) -> tuple[int, int] | None:
    return stamp_of(path) if path and os.path.isfile(path) else None


class RecordStream(io.BufferedReader):
    """A `RecordStream` is an open VW cache file. Any other class of stream holds text."""


#: A view takes an open input, and yields the bytes that are to be read in its place.
View = Callable[[io.BufferedReader], Iterator[bytes]]


class Source(NamedTuple):
    """A `Source` is an input file or stream that can be opened, with its name for messages.

    `rereadable` sets `copy`, the path of a stream's temporary copy, or `stamp`, the size and
    modification time that a file must keep.
    """

    name: str
    copy: str | None = None
    stamp: tuple[int, int] | None = None
    views: tuple[View, ...] = ()
    has_records: bool = False

    def through(self, view: View) -> Source:
        return self._replace(views=(*self.views, view))

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        opener = system.open_temporary if self.copy else None
        with open_input(self.copy or self.name, opener) as file:
            if self.copy:
                file.seek(0)  # Some systems share the position among a descriptor's names.
            self._check()
            for view in self.views:
                joined = JoinedBlocks(view(file), file)
                file = RecordStream(joined) if self.has_records else io.BufferedReader(joined)
            yield file
            self._check()

    def _check(self) -> None:
        if self.stamp and stamp_of(self.name) != self.stamp:
            raise InputError(_CHANGED, self.name)


@contextlib.contextmanager
def rereadable(path: FilePath | Source) -> Iterator[Source]:
    """Yield a `Source` that can be opened many times, and gives the same bytes each time.

    A pipe is first copied to an unnamed temporary file. If a regular file changes meanwhile,
    opening or closing it raises an `InputError`.
    """
    source = path if isinstance(path, Source) else Source(os.fspath(path))
    with source.open() as file:
        if not is_stream(source.name):
            yield source._replace(stamp=stamp_of(source.name))
            return
        copy, path_of_copy = scratch_file()
        with copy:
            copy.writelines(blocks_in(file))
            copy.flush()
            yield Source(source.name, path_of_copy)


def bytes_at(descriptor: int, start: int, size: int) -> bytes:
    """Return up to ``size`` bytes of a file from byte ``start``, and keep the file's position."""
    buffer = memoryview(bytearray(max(0, min(size, os.fstat(descriptor).st_size - start))))
    return bytes(buffer[: system.read_at(descriptor, buffer, start)])


class FileBytes:
    """`FileBytes` reads slices of a plain file. Unlike mmap, it survives the file's truncation."""

    def __init__(self, descriptor: int, path: FilePath) -> None:
        self._descriptor, self._path, self._stamp = descriptor, path, stamp_of(descriptor)

    def __len__(self) -> int:
        return self._stamp[0]

    def __getitem__(self, span: slice) -> bytearray:
        start, end, _ = span.indices(len(self))
        content = bytearray(max(0, end - start))
        self.read_into(memoryview(content), start)
        return content

    def read_into(self, buffer: memoryview, start: int) -> None:
        while buffer.nbytes and (count := system.read_at(self._descriptor, buffer, start)):
            buffer, start = buffer[count:], start + count
        if buffer.nbytes or stamp_of(self._descriptor) != self._stamp:
            raise InputError(_CHANGED, self._path)


@contextlib.contextmanager
def open_bytes(path: FilePath) -> Iterator[Any]:
    """Yield an input's decompressed contents, as an object that can be sliced like bytes.

    An uncompressed file stays on disk, as `FileBytes`. Any other input is read into memory.
    """
    with open_input(path) as file:
        is_plain = file.seekable() and not file.tell() and os.fstat(file.fileno()).st_size
        yield FileBytes(file.fileno(), path) if is_plain else file.read()
