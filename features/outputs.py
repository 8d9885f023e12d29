"""This module writes output files that are either whole or absent, and never replace an input."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import stat
from collections.abc import Iterable, Iterator
from typing import IO, Any

from features import system
from features.errors import FilePath, InputError

_MOST_LINKS = 40
#: These names of outputs work on Windows too.
_STANDARD_STREAMS, _NOWHERE = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}, "/dev/null"
_SPREADSHEET_NAME = re.compile(r"(?i)\.[ct]sv$")
#: This finds the start of each cell that a spreadsheet would run. A lone sign is not run, and
#: nor are numbers, even with the classes' numbers or a plain tag beside them.
_HARMLESS = rb"[-+.:\d e]*(?:inf|(?<=\d )[\w.-]*)?(?:$|[,;\t])"
_FORMULA = re.compile(rb'(?m)(?:^|(?<=[,;\t]))"?(?= *(?:[=@]|[-+](?!%b)))' % _HARMLESS)


def is_stream(path: FilePath) -> bool:
    """Return whether an input can be read only once, as a pipe can."""
    return path in ("-", _NOWHERE) or (os.path.exists(path) and not os.path.isfile(path))


class _NamedFile(io.FileIO):
    """A `_NamedFile` adds the file's name to the error from a failed write."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if system.is_broken_pipe(error, self.fileno()):
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE), self.name) from None
            error.filename = self.name
            raise


def writer(descriptor: int, name: FilePath, closes: bool = True) -> io.BufferedWriter:
    """Return a buffered binary file that writes to a descriptor, and has ``name`` in its errors.

    A raw file may write only some of the bytes that it is given; a buffered one writes them all.
    """
    if os.isatty(descriptor):  # `open` turns UTF-8 into what a Windows console takes.
        return open(descriptor, "wb", closefd=closes)
    raw = _NamedFile(descriptor, "w", closefd=closes)
    raw.name = os.fspath(name)
    return io.BufferedWriter(raw)


def scratch_file() -> tuple[io.BufferedWriter, str]:
    """Return a `system.temporary_file` to write, and its path. Its descriptor can be read too."""
    import tempfile

    descriptor, path = system.temporary_file()
    return writer(descriptor, f"a temporary file in {tempfile.gettempdir()}"), path


def descriptor_named(path: FilePath) -> int | None:
    """Return the descriptor that a path such as ``-`` or ``/dev/fd/3`` names, or else None."""
    if descriptor := _STANDARD_STREAMS.get(os.fspath(path)):
        return descriptor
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
def atomic_output(path: FilePath, widest_mode: int = 0o777) -> Iterator[IO[bytes]]:
    """Write a file that replaces ``path`` only if the block ends without an error.

    Pipes, devices and open descriptors cannot be replaced, and are written directly. The file
    gets no permission that ``widest_mode`` lacks.
    """
    check_outputs([path], [])
    if (descriptor := descriptor_named(path)) is not None:
        direct = writer(descriptor, "<stdout>" if descriptor == 1 else path, closes=False)
    elif is_stream(path):
        direct = writer(os.open(os.devnull if path == _NOWHERE else path, os.O_WRONLY), path)
    else:
        with _replacement(path, widest_mode) as file:
            yield file
        return
    with direct:
        yield direct


class _SpreadsheetText(io.RawIOBase):
    """A `_SpreadsheetText` writes CSV lines, and escapes cells that a spreadsheet would run.

    It puts an apostrophe before a formula such as ``=A1``. Each write must be of whole lines.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, lines: Any) -> int:
        text = bytes(lines)
        is_only_numbers = not text.translate(None, b"0123456789.-+e:, \n")
        self._file.write(text if is_only_numbers else _FORMULA.sub(rb"\g<0>'", text))
        return len(text)

    def flush(self) -> None:
        if not self._file.closed:
            self._file.flush()


@contextlib.contextmanager
def text_output(path: FilePath) -> Iterator[Any]:
    """Open an `atomic_output` for lines that may hold text from the user's data.

    If the file is a .csv or a .tsv, cells that a spreadsheet would run as formulas are escaped.
    """
    with atomic_output(path) as file:
        yield _SpreadsheetText(file) if _SPREADSHEET_NAME.search(os.fspath(path)) else file


@contextlib.contextmanager
def _replacement(path: FilePath, widest_mode: int) -> Iterator[IO[bytes]]:
    """Yield a temporary file beside ``path``, and rename it to ``path`` if the block succeeds.

    `tempfile` would make the file private, whereas a new file must follow the user's umask.
    """
    target, process = os.path.realpath(path), os.getpid()
    draft = os.path.join(os.path.dirname(target), f".leveret-{os.urandom(6).hex()}.tmp")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 & widest_mode)
        with writer(descriptor, path) as file:
            if os.path.exists(target):
                system.copy_permissions(target, draft, descriptor, widest_mode)
            yield file
        if os.getpid() == process:  # A forked child must leave its parent's files alone.
            system.replace_file(draft, target)
    except OSError as error:
        if draft in (error.filename, error.filename2):
            error.filename = os.fspath(path)
        raise
    finally:
        if os.getpid() == process:
            with contextlib.suppress(OSError):
                os.unlink(draft)


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None]) -> None:
    """Refuse outputs that would replace an input or each other, or that cannot be written."""
    paths = [*filter(None, inputs)]
    taken = {_identity(0 if path == "-" else path): "an input" for path in paths}
    folders = tuple(
        os.path.join(os.path.realpath(path), "") for path in paths if os.path.isdir(path)
    )
    for path in (output for output in outputs if output is not None):
        descriptor = descriptor_named(path)
        if descriptor is None:
            _require_writable(path)
            if os.path.realpath(path).startswith(folders):
                raise InputError("this output is inside a folder that is an input", path)
        identity = _identity(path if descriptor is None else descriptor)
        role = taken.get(identity) if identity else None
        if role and not (role == "a stream" and descriptor is not None):
            raise InputError(f"this output is also {role}, which would be lost", path)
        taken[identity] = "another output" if descriptor is None else "a stream"


def _require_writable(path: FilePath) -> None:
    if not os.fspath(path):
        raise InputError("the name of an output file is empty")
    if os.path.isdir(path) or os.fspath(path).endswith(("/", os.sep)):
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
    """Return a key that is equal for any two paths or descriptors of the same regular file.

    A file that does not exist yet is keyed by its real path. Pipes and devices give None.
    """
    try:
        status = os.stat(file)
    except OSError:
        return None if isinstance(file, int) else os.path.normcase(os.path.realpath(file))
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
