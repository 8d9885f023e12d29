"""Opening inputs, compressed or not, and writing outputs that are whole or absent."""

from __future__ import annotations

import contextlib
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, TypeAlias

from features.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]

# The first bytes of gzip, bzip2, xz and Zstandard. Plain files skip xopen, a slow import.
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh[1-9](1AY&SY|\x17rE8P\x90)|\xfd7zXZ|\x28\xb5\x2f\xfd")
_CHANGED = "the file changed while it was being read"
_MOST_LINKS = 40


@contextlib.contextmanager
def open_input(path: FilePath) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for ``-``, as decompressed bytes."""
    # Closing a buffer, and not the raw file, would wait for any thread that is blocked reading it.
    with contextlib.ExitStack() as stack:
        try:
            raw = stack.enter_context(io.FileIO(0 if path == "-" else path, closefd=path != "-"))
            file: Any = io.BufferedReader(raw)
            head = file.peek()
        except OSError as error:
            raise InputError(error.strerror or str(error), path) from None
        if _COMPRESSED.match(head):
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


def is_stream(path: FilePath) -> bool:
    """Whether an input can be read only once, as a pipe can."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


def _stamp(file: FilePath | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


class Source(NamedTuple):
    """An input under the name that messages give it. See `rereadable` for the other fields."""

    name: str
    copy: str | None = None
    stamp: tuple[int, int] | None = None

    @contextlib.contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        with open_input(self.copy or self.name) as file:
            if self.copy:
                file.seek(0)  # Some systems share the position among a descriptor's names.
            self._check()
            yield file
            self._check()

    def _check(self) -> None:
        if self.stamp and _stamp(self.name) != self.stamp:
            raise InputError(_CHANGED, self.name)


@contextlib.contextmanager
def rereadable(path: FilePath) -> Iterator[Source]:
    """An input that is the same each time it is opened, or else is refused.

    A stream is first copied to an unnamed temporary file.
    """
    with open_input(path) as file:
        if not is_stream(path):
            yield Source(os.fspath(path), stamp=_stamp(path))
            return
        import shutil

        with scratch_file() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield Source(os.fspath(path), f"/dev/fd/{copy.fileno()}")


class FileBytes:
    """A plain file, read where it is sliced. Unlike a mapping, it survives being cut meanwhile."""

    def __init__(self, descriptor: int, path: FilePath) -> None:
        self._descriptor, self._path, self._stamp = descriptor, path, _stamp(descriptor)

    def __len__(self) -> int:
        return self._stamp[0]

    def __getitem__(self, span: slice) -> bytearray:
        start, end, _ = span.indices(len(self))
        content = bytearray(max(0, end - start))
        self.read_into(memoryview(content), start)
        return content

    def read_into(self, buffer: memoryview, start: int) -> None:
        while buffer.nbytes and (count := os.preadv(self._descriptor, [buffer], start)):
            buffer, start = buffer[count:], start + count
        if buffer.nbytes or _stamp(self._descriptor) != self._stamp:
            raise InputError(_CHANGED, self._path)


@contextlib.contextmanager
def open_bytes(path: FilePath) -> Iterator[Any]:
    """As `read_bytes`, but a plain file stays on disk, as `FileBytes`."""
    with open_input(path) as file:
        is_plain = file.seekable() and not file.tell() and os.fstat(file.fileno()).st_size
        yield FileBytes(file.fileno(), path) if is_plain else file.read()


class _NamedFile(io.FileIO):
    """Says which file a failed write was to."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            error.filename = self.name
            raise


def writer(descriptor: int, name: FilePath, closes: bool = True) -> io.BufferedWriter:
    """A buffered file, which unlike a raw one goes on after a short write."""
    raw = _NamedFile(descriptor, "w", closefd=closes)
    raw.name = os.fspath(name)
    return io.BufferedWriter(raw)


def scratch_file() -> io.BufferedWriter:
    """A file without a name in the temporary folder. Its descriptor can be read too."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        return writer(os.dup(file.fileno()), f"a temporary file in {tempfile.gettempdir()}")


def descriptor_named(path: FilePath) -> int | None:
    """The open descriptor that a path such as ``-``, ``/dev/stdout`` or ``/dev/fd/3`` means."""
    if path == "-":
        return 1
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        folder = os.path.realpath(folder)
        if re.fullmatch(rf"(/dev|/proc/{os.getpid()}(/task/\d+)?)/fd/[0-9]+", f"{folder}/{name}"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextlib.contextmanager
def atomic_output(path: FilePath) -> Iterator[IO[bytes]]:
    """Write a file that replaces ``path`` only if the block ends without an error.

    Pipes, devices and open descriptors cannot be replaced, and are written directly.
    """
    check_outputs([path], [])
    if (descriptor := descriptor_named(path)) is not None:
        direct = writer(descriptor, "<stdout>" if descriptor == 1 else path, closes=False)
    elif is_stream(path):
        direct = writer(os.open(path, os.O_WRONLY), path)
    else:
        with _replacement(path) as file:
            yield file
        return
    with direct:
        yield direct


@contextlib.contextmanager
def _replacement(path: FilePath) -> Iterator[IO[bytes]]:
    """Where Linux allows, the draft has no name until it is whole, so not even a kill leaves it."""
    target, process = os.path.realpath(path), os.getpid()
    draft = os.path.join(os.path.dirname(target), f".leveret-{os.urandom(6).hex()}.tmp")
    descriptor = _open_unnamed(os.path.dirname(target))
    is_named = descriptor is None
    try:
        if is_named:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        with writer(descriptor, path) as file:
            if os.path.exists(target):
                _copy_permissions(os.stat(target), descriptor)
            yield file
            file.flush()
            if not is_named:
                os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)
        if os.getpid() == process:  # A forked child must leave its parent's files alone.
            os.replace(draft, target)
    except OSError as error:
        if draft in (error.filename, error.filename2):
            error.filename = os.fspath(path)
        raise
    finally:
        if os.getpid() == process or not is_named:
            with contextlib.suppress(OSError):
                os.unlink(draft)


def _open_unnamed(folder: str) -> Any:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, 0o666)
    return None


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    for owners in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):  # Only root may give a file away.
            os.fchown(descriptor, *owners)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None]) -> None:
    """Refuse, before any work, outputs that would replace an input or each other, or must fail."""
    taken = {_identity(0 if path == "-" else path): "an input" for path in inputs if path}
    for path in (it for it in outputs if it is not None):
        descriptor = descriptor_named(path)
        if descriptor is None:
            _require_writable(path)
        identity = _identity(path if descriptor is None else descriptor)
        role = taken.get(identity) if identity else None
        if role and not (role == "a stream" and descriptor is not None):
            raise InputError(f"this output is also {role}, which would be lost", path)
        taken[identity] = "another output" if descriptor is None else "a stream"


def _require_writable(path: FilePath) -> None:
    if not os.fspath(path):
        raise InputError("the name of an output file is empty")
    if os.path.isdir(path) or os.fspath(path).endswith("/"):
        raise InputError("this is a folder, where a file is needed", path)
    if is_stream(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise InputError("its folder does not exist or is not writable", path)
    # Root has access to any file, but the mode still says that this one is to be kept.
    if os.path.exists(path) and not (os.access(path, os.W_OK) and os.stat(path).st_mode & 0o222):
        raise InputError("the file is read-only", path)


def _identity(file: FilePath | int) -> object:
    """What tells regular files apart, also before they exist; None for anything else."""
    try:
        status = os.stat(file)
    except OSError:
        return None if isinstance(file, int) else os.path.realpath(file)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
