"""This module reads and writes the caches of ``-c`` and ``--cache_file``.

Unlike VW, Leveret needs no cache to make several passes, so a cache serves only a later run that is
given no data. Leveret's cache has a header that names the data, and then the text as it was read. A
checksum covers both. The header starts like that of a VW cache with too few bits, so that VW
replaces the file with its own cache.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
from collections.abc import Iterator
from typing import IO, NamedTuple

from zlib_ng.zlib_ng import crc32

from features import system
from features.errors import InputError
from features.files import Source, blocks_in, open_input, stamp_of
from features.outputs import atomic_output, check_outputs, is_stream
from features.vw.records import header_of, read_header
from learners.options.table import Options
from learners.vw.logs import Logs
from learners.vw.paths import OUTPUTS

_OUR_HEADER = header_of("9.11.9", bits=0)
_SIZE_BYTES, _LONGEST_HEADER = 8, 1 << 16
_STDIN_SECONDS = 1.0
_DAMAGED = "the cache is cut short or damaged: build it again"


class _Contents(NamedTuple):
    """`_Contents` is the header of a Leveret cache, which describes the cached data."""

    origin: str | None  # The data's path, unless that was a stream.
    stamp: list[int] | None
    lines: int | None  # The limit that --examples set.
    has_text: bool
    checksum: str | None = None  # Of the other fields and the text. Release 0.4.0 wrote none.


def cache_paths(options: Options) -> list[str]:
    is_implied = options.cache and not (options.data and is_stream(options.data))
    paths = [*options.cache_file, *[f"{options.data or ''}.cache"] * is_implied]
    return [path for path in paths if not is_stream(path)]


def reads_caches(options: Options, logs: Logs) -> bool:
    """Return whether to read the cache files: they must all exist, and the data must be absent."""
    paths = cache_paths(options)
    if options.kill_cache or not (paths and all(map(os.path.exists, paths))):
        return False
    if options.data:
        return options.data != "-" and not os.path.exists(options.data)
    return options.no_stdin or not _has_standard_input(logs)


def _has_standard_input(logs: Logs) -> bool:
    """Return whether standard input has any data. Wait until a pipe has data or is closed."""
    if os.isatty(0):
        return False
    if not system.can_read(0, _STDIN_SECONDS):
        logs.note("waiting for standard input; with --no_stdin, the cache is read at once", "warn")
        system.can_read(0, None)
    try:
        return system.bytes_waiting(0) > 0
    except OSError:  # As for /dev/null.
        return False


def _read_contents(file: io.BufferedReader, path: str) -> _Contents:
    """Read Leveret's header, which follows VW's. Leave the file at the start of its text."""
    size = int.from_bytes(file.read(_SIZE_BYTES), "little")
    with contextlib.suppress(ValueError, TypeError):
        contents = _Contents(*json.loads(file.readline(_LONGEST_HEADER)))
        if size == os.path.getsize(path) and isinstance(contents.origin, str | None):
            return contents
    raise InputError(_DAMAGED, path)


def _first_checksum(contents: _Contents) -> int:
    return crc32(json.dumps(contents[:-1]).encode())


def _require_whole(file: io.BufferedReader, contents: _Contents, path: str) -> None:
    """Refuse a cache whose checksum is wrong. ``file`` must be positioned just after the header."""
    checksum = _first_checksum(contents)
    for block in blocks_in(file) if contents.checksum else ():
        checksum = crc32(block, checksum)
    if contents.checksum not in (None, f"{checksum:08x}"):
        raise InputError(_DAMAGED, path)


def _require_fresh(path: str, origin: str, is_stale: bool) -> None:
    if is_stale:
        cause = f"{origin} has changed since this cache was made from it: give the data with -d"
        raise InputError(cause, path)


def _inspect(path: str, bits: int) -> _Contents | None:
    """Return a cache's header, or None if VW wrote the cache. Refuse a cache that is unusable."""
    with open_input(path) as file:
        if not (header := read_header(file)):
            raise InputError("this is not a cache of Leveret's or of VW's", path)
        contents = None if header[1] else _read_contents(file, path)
        if contents:
            _require_whole(file, contents, path)
    if contents and contents.origin and os.path.exists(contents.origin):
        _require_fresh(path, contents.origin, [*stamp_of(contents.origin)] != contents.stamp)
    elif contents and not contents.has_text:
        cause = f"{contents.origin} is gone, and -c only names its data; --cache_file keeps a copy"
        raise InputError(cause, path)
    elif not contents:
        if not header[0].startswith("9."):
            raise InputError(f"VW {header[0]} wrote this cache, and those of VW 9 are read", path)
        if header[1] < bits:
            raise InputError(f"this cache has -b {header[1]}, and the model needs -b {bits}", path)
        if (origin := path.removesuffix(".cache")) != path and os.path.isfile(origin):
            _require_fresh(path, origin, stamp_of(origin)[1] > stamp_of(path)[1])
    return contents


def cached_data(options: Options, bits: int) -> Source:
    """Return a source that reads all the caches, one after another."""
    paths, outputs = cache_paths(options), [getattr(options, name) for name in OUTPUTS]
    check_outputs(outputs, paths)
    headers = [_inspect(path, bits) for path in paths]
    if any(headers) and not all(headers):
        raise InputError("caches of VW's and of Leveret's cannot be read in one run")
    origins = [header.origin for header in headers if header and header.origin]
    names = [*map(os.path.basename, origins)]  # The data's folder may have moved.
    if options.data and len(names) == len(paths) and os.path.basename(options.data) not in names:
        cause = f"there is no such file, and the cache {paths[0]} was made from {origins[0]}"
        raise InputError(cause, options.data)
    check_outputs(outputs, origins)
    first = headers[0]
    origin = first.origin if len(paths) == 1 and first and first.lines is None else None
    if origin and os.path.exists(origin):
        return Source(origin)
    return Source(paths[0], has_records=not first).through(lambda _: _joined(paths))


def _joined(paths: list[str]) -> Iterator[bytes]:
    for path in paths:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(open_input(path))
            header, last = read_header(file), b"\n"
            is_ours = header and not header[1]
            if is_ours and not (contents := _read_contents(file, path)).has_text:
                file = stack.enter_context(open_input(contents.origin or ""))
            for last in blocks_in(file):
                yield last
            if is_ours and not last.endswith(b"\n"):
                yield b"\n"


@contextlib.contextmanager
def caching(options: Options, source: Source) -> Iterator[Source]:
    """Yield a `Source` that reads ``source``, and save a cache if the ``with`` block succeeds.

    If the options name several cache files, only the first is written. The cache holds either a
    copy of the text that was read, or just the name of the data file.
    """
    path, is_file = cache_paths(options)[0], not is_stream(source.name)
    # A copy costs time and space, which is worth it only if a later run is likely to want it.
    has_text = not options.dask and (bool(options.cache_file) or not is_file)
    origin, stamp = (
        (os.path.abspath(source.name), [*stamp_of(source.name)]) if is_file else [None] * 2
    )
    contents = _Contents(origin, stamp, options.examples, has_text or options.examples is not None)
    can_write = os.access(os.path.dirname(os.path.abspath(path)), os.W_OK)
    # The copy is as private as the data. Nothing says who may read a stream, so only the owner may.
    mode = os.stat(source.name).st_mode & 0o666 | 0o600 if is_file else 0o600
    if _is_current(path, contents, mode, options.kill_cache) or not (
        can_write or options.cache_file
    ):
        yield source
        return
    inputs = [source.name, options.validate, options.initial_regressor]
    check_outputs([path], [*inputs, *(getattr(options, name) for name in OUTPUTS)])
    with atomic_output(path, mode) as file:
        copy = _Copy(file, contents)
        yield source.through(copy.blocks) if contents.has_text else source
        copy.finish()


class _Copy:
    """A `_Copy` writes a cache while the data is being read, once or several times."""

    def __init__(self, file: IO[bytes], contents: _Contents) -> None:
        self._file, self._contents = file, contents
        self._checksum = _first_checksum(contents)
        self._write_header(0)
        self._start = self._end = file.tell()

    def _write_header(self, size: int) -> None:
        contents = self._contents._replace(checksum=f"{self._checksum:08x}")
        self._file.seek(0)
        self._file.write(_OUR_HEADER + size.to_bytes(_SIZE_BYTES, "little"))
        self._file.write(json.dumps(contents).encode() + b"\n")

    def blocks(self, data: io.BufferedReader) -> Iterator[bytes]:
        """Yield the data's bytes, and append to the cache any bytes that it does not have yet."""
        position = self._start
        for block in blocks_in(data):
            new = block[max(0, self._end - position) :]
            self._file.write(new)
            self._checksum, self._end = crc32(new, self._checksum), self._end + len(new)
            position += len(block)
            yield block

    def finish(self) -> None:
        self._write_header(self._end)


def _is_current(path: str, wanted: _Contents, mode: int, kills: bool) -> bool:
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return False
    with open_input(path) as file:
        if not (header := read_header(file)):
            raise InputError("this is not a cache, and would be lost: name another file", path)
        if header[1] and not kills:  # Keep a VW cache that is named for the data and is no older.
            is_named = os.path.abspath(path) == f"{wanted.origin}.cache"
            return is_named and stamp_of(wanted.origin or "")[1] <= stamp_of(path)[1]
        with contextlib.suppress(InputError):
            if not header[1] and wanted.origin and not os.stat(path).st_mode & 0o777 & ~mode:
                _require_whole(file, contents := _read_contents(file, path), path)
                return contents._replace(checksum=None) in (wanted, wanted._replace(has_text=True))
    return False
