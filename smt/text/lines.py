"""This module reads a text file in blocks of many lines, so that a large file can be streamed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from features.errors import InputError
from features.files import FilePath, open_input

BARE_RETURNS = "lines end in bare carriage returns, not line feeds"
BLOCK_BYTES = 1 << 20
LONGEST_LINE = 256 << 20


class LineBlock(NamedTuple):
    lines: list[str]  # Without line ends.
    first_line: int
    source: FilePath

    def error(self, at: int, cause: str) -> InputError:
        return InputError(cause, self.source, self.first_line + int(at))


def read_blocks(path: FilePath) -> Iterator[LineBlock]:
    """Yield whole lines of a UTF-8 file, about a megabyte at a time."""
    first_line = 1
    with open_input(path) as file:
        while content := file.read(BLOCK_BYTES):
            rest = file.readline(LONGEST_LINE)
            content += rest
            if len(rest) == LONGEST_LINE:
                cause = f"the line is longer than {LONGEST_LINE >> 20} MB, which is the limit"
                raise InputError(cause, path, first_line + content.count(b"\n"))
            try:
                text = content.decode()
            except UnicodeDecodeError as error:
                line = first_line + content.count(b"\n", 0, error.start)
                raise InputError("the text is not UTF-8", path, line) from None
            # Files joined with `cat` have byte order marks inside them.
            text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
            lines = text.removesuffix("\n").split("\n")
            if "\r" in text:
                lines = [line.rstrip("\r") for line in lines]
            if first_line == len(lines) == 1 and "\r" in lines[0].rstrip():
                raise InputError(BARE_RETURNS, path, 1)
            yield LineBlock(lines, first_line, path)
            first_line += len(lines)


def lines_of(blocks: Iterable[LineBlock]) -> Iterator[str]:
    return chain.from_iterable(block.lines for block in blocks)


def read_lines(path: FilePath) -> Iterator[str]:
    return lines_of(read_blocks(path))
