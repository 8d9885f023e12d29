"""This module opens the VW text that the options name, from its file or from a cache."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
from collections.abc import Iterator

import numpy as np

from features.errors import InputError
from features.files import RecordStream, Source, blocks_in, rereadable
from features.outputs import is_stream
from features.vw.reader import refuse
from features.vw.syntax import NEWLINE
from learners.linear.data import InFile
from learners.options.table import Options
from learners.vw.logs import BadLines, Logs
from learners.vw.paths import data_path
from learners.vw.settings import syntax_from

#: These options need every example to pass through this process, in order.
_NEED_ONE_PROCESS = (
    *("testonly", "predictions", "raw_predictions", "audit", "invert_hash", "probabilities"),
    *("holdout_after", "skip_bad_lines", "audit_regressor", "examples", "initial_pass_length"),
)


@contextlib.contextmanager
def open_text(
    options: Options,
    bits: int,
    logs: Logs,
    bad_lines: BadLines,
    rereads: bool,
    source: Source | None = None,
) -> Iterator[tuple[InFile, InFile | None]]:
    """Yield the training data and any validation data. A ``source`` stands in for the data file.

    If ``rereads`` is true, a pipe is copied to a temporary file, so that it can be read again.
    """
    if options.dask:
        options = _for_dask(options)
    on_bad_line = bad_lines.skip if options.skip_bad_lines else refuse
    with contextlib.ExitStack() as stack:
        sources = (
            [source] if source else stack.enter_context(_sources(options, bits, rereads, logs))
        )
        data = InFile(
            sources[0],
            threads=options.threads,
            on_bad_line=on_bad_line,
            syntax=syntax_from(options),
        )
        validation = None
        if path := options.validate:
            validation = data._replace(
                source=stack.enter_context(rereadable(path)) if rereads else Source(path)
            )
        yield data._replace(source_by_pass=tuple(sources) if sources[1:] else ()), validation


def _for_dask(options: Options) -> Options:
    """Return the options with the data's full path, as the workers have other working folders."""
    from learners.training.cluster import NEEDS_A_FILE

    options.refuse(_NEED_ONE_PROCESS, "--dask, which only trains")
    if options.metrics and not options.validate:
        raise InputError("with --dask, --metrics needs --validate")
    if is_stream(path := options.data or "-") or (options.cache_file and not os.path.exists(path)):
        raise InputError(NEEDS_A_FILE)
    return options.replace(data=os.path.abspath(path))


@contextlib.contextmanager
def _sources(options: Options, bits: int, rereads: bool, logs: Logs) -> Iterator[list[Source]]:
    """Yield the data as one source, or under ``--initial_pass_length`` as a source per pass."""
    source, is_cached, writes_cache = Source(data_path(options)), False, False
    with contextlib.ExitStack() as stack:
        if options.cache or options.cache_file:
            from learners.vw import caches

            if is_cached := caches.reads_caches(options, logs):
                source = caches.cached_data(options, bits)
                logs.note(f"using cache_file = {' '.join(caches.cache_paths(options))}")
            elif source.name == "-" or os.path.exists(source.name):
                writes_cache = bool(caches.cache_paths(options))
        if options.examples is not None:
            source = _part(source, 0, options.examples)
        if writes_cache:
            source = stack.enter_context(caches.caching(options, source))
        if rereads or options.initial_pass_length is not None:
            source = stack.enter_context(rereadable(source))
        yield (
            [source]
            if options.initial_pass_length is None
            else _parts(options, source, is_cached, logs)
        )


def _parts(options: Options, source: Source, is_cached: bool, logs: Logs) -> list[Source]:
    """Return the part of the data that each pass reads under ``--initial_pass_length``.

    As in VW, ``--passes`` passes are made over that many lines, and then over about twice as many,
    and so on. The part does not grow if VW would be writing a cache in this run, since that cache
    would hold only the first part.
    """
    with source.open() as file:
        total = sum(count for _, count in _counted(file))
    length, passes, start = options.initial_pass_length or 0, options.passes or 1, 0
    if not is_cached and (passes > 1 or options.cache or options.cache_file):
        if length < total:
            logs.note(f"as in VW, all passes end after {length} of the {total} lines", "warn")
        return [_part(source, 0, length)] * passes * (2 if length <= total else 1)
    parts: list[Source] = []
    while True:
        parts += [_part(source, start, start + length)] * passes
        if start + length > total:
            return parts
        start, length = 0 if is_cached else start + length, 2 * length + 1


def _counted(file: io.BufferedReader) -> Iterator[tuple[bytes, int]]:
    """Yield the file's blocks, each with the number of lines that end in it."""
    if isinstance(file, RecordStream):
        from features.vw.records import records_in

        yield from zip(records_in(file), itertools.repeat(1))
        return
    block = b"\n"
    for block in blocks_in(file):
        yield block, int(np.count_nonzero(np.frombuffer(block, np.uint8) == NEWLINE))
    if not block.endswith(b"\n"):
        yield b"\n", 1


def _part(source: Source, start: int, end: int) -> Source:
    return source.through(functools.partial(_lines, start, end))


def _lines(start: int, end: int, file: io.BufferedReader) -> Iterator[bytes]:
    """Yield the file's bytes up to line ``end``, with the lines before ``start`` left empty.

    The empty lines keep the line numbers in error messages right.
    """
    done = 0
    for block, count in _counted(file) if end else ():
        if done + count >= end and not isinstance(file, RecordStream):
            block = block[: len(block) - len(block.split(b"\n", end - done)[-1])]
        if done < start:
            blanked = min(count, start - done)
            block = b"\n" * blanked + block.split(b"\n", blanked)[-1] * (done + count >= start)
        yield block
        if (done := done + count) >= end:
            return
