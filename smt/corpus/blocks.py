"""A file as blocks of lines, so that readers stream and still work on many lines at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from features.errors import InputError
from features.files import FilePath, open_input
from smt.nbest.sentences import BARE_RETURNS

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 256 << 20


class Block(NamedTuple):
    lines: list[str]  # Without their ends.
    first_line: int
    source: FilePath

    def error(self, at: int, cause: str) -> InputError:
        return InputError(cause, self.source, self.first_line + int(at))


def read_blocks(path: FilePath) -> Iterator[Block]:
    """Whole lines of UTF-8, about a megabyte at a time."""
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
            text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n").replace("\r\n", "\n")
            if "\n" not in text and "\r" in text.rstrip():
                raise InputError(BARE_RETURNS, path, 1)
            lines = text.removesuffix("\n").split("\n")
            yield Block(lines, first_line, path)
            first_line += len(lines)


def whole_sentences(blocks: Iterable[Block], ends: tuple[str, ...] = ("",)) -> Iterator[Block]:
    """Blocks of stripped lines, cut anew so that each stops after one of the lines in ``ends``."""
    held: list[str] = []
    for lines, first_line, source in blocks:
        lines = list(map(str.strip, lines))
        cut = next((at for at in range(len(lines), 0, -1) if lines[at - 1] in ends), 0)
        if cut:
            yield Block(held + lines[:cut], first_line - len(held), source)
            held = []
        held += lines[cut:]
        next_line = first_line + len(lines)
    if held:
        yield Block([*held, ends[0]], next_line - len(held), source)
