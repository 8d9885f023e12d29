"""Flat lists, which have no sentence ids: so many lines for each sentence, with scores or without.

OpenNMT writes a hypothesis a line, and tensor2tensor a whole list a line with tabs between.
"""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from features.errors import InputError
from features.files import FilePath
from smt.nbest.strings import Entry, checked_entry, count_lists, moses_lines
from smt.text.lines import BARE_RETURNS

_SCORE = r" *(?P<score>[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf|nan))"
_SCORE_LAST = re.compile(rf"(?P<text>[^\t]*)\t{_SCORE} *(?:\t|$)", re.IGNORECASE)
_SCORE_FIRST = re.compile(rf"{_SCORE}(?:\t| \|\|\| ?)(?P<text>[^\t]*)$", re.IGNORECASE)
#: A score that is written in any other way must not be taken for a part of the text.
_UNREAD_SCORE = re.compile(r"""(?:[\t,;|] *| -)["(−-]*\d+[.,]\d+[")-]*\s*$""")
_SAMPLE_LINES = 200
#: Scores fall within a list, so they rise only where one starts. So many rises tell the size.
_FEWEST_RISES = 10
SIZE_HINT = "if each sentence has N lines, give --list-size N"


def _pattern_of(lines: list[str]) -> re.Pattern[str] | None:
    """Return the way in which most of these lines give a score, if they give one."""
    filled = [line for line in lines if line.strip()]
    for pattern in (_SCORE_LAST, _SCORE_FIRST):
        if 2 * sum(bool(pattern.match(line)) for line in filled) > len(filled):
            return pattern
    return None


def has_scored_lines(head: bytes) -> bool:
    """Return whether a file that starts so has hypotheses with scores, and no ids."""
    return bool(_pattern_of(head.decode(errors="replace").splitlines()[:_SAMPLE_LINES]))


class _FlatFile:
    """The hypotheses of a flat file, which is read anew for each question about them."""

    def __init__(self, file: IO[bytes], path: FilePath, clips: bool) -> None:
        self._file, self._start, self._path, self._clips = file, file.tell(), path, clips
        sample = [line for _, line in islice(self._lines(), _SAMPLE_LINES) if line.strip()]
        self.pattern = _pattern_of(sample)
        unread = sum(bool(_UNREAD_SCORE.search(line[-50:])) for line in sample)
        if not self.pattern and 2 * unread > len(sample):
            raise InputError("a score must follow a tab, and be written as -1.5 is", path, 1)

    def _lines(self) -> Iterator[tuple[int, str]]:
        self._file.seek(self._start)
        for number, line in enumerate(self._file, 1):
            if b"\r" in (line := line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")):
                raise InputError(BARE_RETURNS, self._path, number)
            try:
                yield number, line.decode()
            except UnicodeError:
                raise InputError("the text is not UTF-8", self._path, number) from None

    def _entries_in(self, line: str) -> Iterator[Entry]:
        if not self.pattern:
            yield checked_entry(line, None, self._clips)
            return
        position, end = 0, len(line.rstrip())
        while position < end:
            if not (found := self.pattern.match(line, position)):
                raise ValueError("a hypothesis lacks the score that the others have")
            yield checked_entry(found["text"], float(found["score"]), self._clips)
            position = found.end()

    def rows(self) -> Iterator[tuple[int, list[Entry]]]:
        """Yield each line's number and hypotheses. Among scored lines, a blank one has none."""
        for number, line in self._lines():
            try:
                yield number, list(self._entries_in(line))
            except ValueError as error:
                raise InputError(str(error), self._path, number) from None

    def scored_lists(self, size: int | None) -> Iterator[list[Entry]]:
        count, widest, rises, period, previous = 0, 0, 0, 0, math.inf
        for _, entries in self.rows():
            if entries and (score := entries[0][1]) is not None:
                if score > previous:
                    rises, period = rises + 1, math.gcd(period, count)
                count, widest, previous = count + 1, max(widest, len(entries)), score
        if widest > 1:
            self._file.seek(self._start)
            count_lists(self._file, self._path)
            return (entries for _, entries in self.rows() if entries)
        shown = period if period > 1 and rises >= _FEWEST_RISES else None
        if size and shown and shown % size:
            cause = f"--list-size is {size}, but the scores start again after every {shown} lines"
            raise InputError(cause, self._path)
        if not (size := size or shown):
            raise InputError(f"the lines do not show where lists end: {SIZE_HINT}", self._path)
        return self._grouped((entry for _, row in self.rows() for entry in row), count, size)

    def plain_lists(self, size: int) -> Iterator[list[Entry]]:
        """A blank line is an empty hypothesis, unless one follows every list or ends the file."""
        total, filled, is_spaced, is_tabbed = 0, 0, size > 1, size > 1
        for total, line in self._lines():
            if line.strip():
                filled, is_spaced = total, is_spaced and total % (size + 1) > 0
                is_tabbed = is_tabbed and line.count("\t") == size - 1
        entries = (row[0] for number, row in self.rows() if number <= filled or not is_tabbed)
        if is_tabbed and filled:
            return ([(text, None) for text in line.split("\t")] for line, _ in entries)
        if is_spaced:
            entries = (entry for place, entry in enumerate(entries, 1) if place % (size + 1))
            total, filled = total - total // (size + 1), filled - filled // (size + 1)
        return self._grouped(entries, min(total, -(-filled // size) * size), size)

    def _grouped(self, entries: Iterator[Entry], count: int, size: int) -> Iterator[list[Entry]]:
        if count % size:
            cause = f"its {count} hypotheses do not divide into lists of {size}"
            raise InputError(cause, self._path)
        return (list(islice(entries, size)) for _ in range(count // size))


def from_flat_lists(
    file: IO[bytes], path: FilePath, clips: bool, size: int | None
) -> Iterator[bytes]:
    """Rewrite flat lists as Moses' lines. Without a ``size``, the scores must show it."""
    flat = _FlatFile(file, path, clips)
    if flat.pattern:
        return moses_lines(flat.scored_lists(size), is_scored=True)
    if not size:
        raise InputError(f"the lines do not show where lists end: {SIZE_HINT}", path)
    return moses_lines(flat.plain_lists(size), is_scored=False)
