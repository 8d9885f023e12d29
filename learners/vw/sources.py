"""The lines that a run reads: from the data or its cache, and all of them or only some."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from features.files import RecordStream, Source, blocks_in, rereadable
from features.vw.syntax import NEWLINE
from learners.vw.files import data_path
from learners.vw.logs import Logs


@contextlib.contextmanager
def pass_sources(flags: Namespace, bits: int, rereads: bool, logs: Logs) -> Iterator[list[Source]]:
    """The data; or under ``--initial_pass_length``, each pass's part of it."""
    source, is_cached, writes_cache = Source(data_path(flags)), False, False
    with contextlib.ExitStack() as stack:
        if flags.cache or flags.cache_file:
            from learners.vw import caches

            if is_cached := caches.reads_caches(flags, logs):
                source = caches.cached_data(flags, bits)
                logs.note(f"using cache_file = {' '.join(caches.cache_paths(flags))}")
            elif source.name == "-" or os.path.exists(source.name):
                writes_cache = bool(caches.cache_paths(flags))
        if flags.examples is not None:
            source = _part(source, 0, flags.examples)
        if writes_cache:
            source = stack.enter_context(caches.caching(flags, source))
        if rereads or flags.initial_pass_length is not None:
            source = stack.enter_context(rereadable(source))
        yield (
            [source]
            if flags.initial_pass_length is None
            else _parts(flags, source, is_cached, logs)
        )


def _parts(flags: Namespace, source: Source, is_cached: bool, logs: Logs) -> list[Source]:
    """After each round of passes VW doubles their length, but only a whole cache has more lines."""
    with source.open() as file:
        total = sum(count for _, count in _counted(file))
    length, passes, start = flags.initial_pass_length, flags.passes or 1, 0
    if not is_cached and (passes > 1 or flags.cache or flags.cache_file):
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
    """Blocks, each with the number of lines that end in it."""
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
    """Those before ``start`` become empty, so that the rest keep their numbers."""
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
