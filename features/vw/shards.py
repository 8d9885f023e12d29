"""Cuts a file of VW text into byte ranges that split no line and no group."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import Any

from features.files import FilePath, open_input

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
    """``count + 1`` offsets into the text, from its start to its end, about evenly spaced."""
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
