"""Opening inputs, compressed or not, and writing outputs that are whole or absent."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any, TypeAlias

from features.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]

# The first bytes of gzip, bzip2, xz and Zstandard. Plain files skip xopen, a slow import.
_COMPRESSED_STARTS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_STANDARD_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


@contextlib.contextmanager
def open_input(path: FilePath) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for ``-``, as decompressed bytes."""
    try:
        raw = io.FileIO(sys.stdin.fileno() if path == "-" else path, closefd=path != "-")
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    with raw:  # Closing a buffer instead would wait for any thread that is blocked reading it.
        file: Any = io.BufferedReader(raw)
        if file.peek(8).startswith(_COMPRESSED_STARTS):
            from xopen import xopen

            file = io.BufferedReader(_Decompressed(xopen(file, "rb", threads=0), path))
        yield file


class _Decompressed(io.RawIOBase):
    """Reports a cut or damaged archive as bad input; each codec has errors of its own."""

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


def read_bytes(path: FilePath) -> bytes:
    with open_input(path) as file:
        if not file.seekable():
            return file.read()
        return file.read(os.fstat(file.fileno()).st_size)  # Knowing the size saves a copy.


class _MappedFile(mmap.mmap):
    """Tells a file's pages, which are safe to drop, from those of other mappings."""


def map_bytes(path: FilePath) -> Any:
    """As `read_bytes`, but a plain file is mapped. Keep nothing that refers to it for long."""
    with open_input(path) as file:
        if file.seekable() and not file.tell() and os.fstat(file.fileno()).st_size:
            return _MappedFile(file.fileno(), 0, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        return file.read()


def drop_pages(view: Any) -> None:
    """If a view is of `map_bytes`, stop holding the pages that have been read so far."""
    while isinstance(view, memoryview) or hasattr(view, "base"):
        view = view.obj if isinstance(view, memoryview) else view.base
    if isinstance(view, _MappedFile):
        view.madvise(mmap.MADV_DONTNEED)


@contextlib.contextmanager
def atomic_output(path: FilePath) -> Iterator[IO[bytes]]:
    """Write a file that replaces ``path`` only if the block ends without an error.

    Pipes, devices and the standard streams cannot be replaced, and are written directly.
    """
    if descriptor := _STANDARD_STREAMS.get(os.fspath(path)):
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
        return
    existing = os.stat(path) if os.path.exists(path) else None
    if existing and not stat.S_ISREG(existing.st_mode):
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".leveret-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if existing:
                os.chmod(draft, stat.S_IMODE(existing.st_mode))
            yield file
        os.replace(draft, target)
    except OSError as error:
        if error.filename in (draft, None) and not isinstance(error, BrokenPipeError):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(draft)


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None]) -> None:
    """Refuse, before any work, outputs that would replace an input or each other, or must fail."""
    taken = {_identity(path): "an input" for path in inputs if path}
    for path in filter(None, outputs):
        if os.fspath(path) in _STANDARD_STREAMS:
            continue
        if os.path.isdir(path):
            raise InputError("this is a folder, where a file is needed", path)
        if os.path.exists(path) and not os.path.isfile(path):
            continue
        if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK):
            raise InputError("its folder does not exist or is not writable", path)
        if role := taken.get(_identity(path)):
            raise InputError(f"this output is also {role}, which would be lost", path)
        taken[_identity(path)] = "another output"


def _identity(path: FilePath) -> object:
    try:
        status = os.stat(0 if path == "-" else path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
