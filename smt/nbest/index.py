"""Where each sentence's lines lie in a file. With this, any order of lines reads in flat memory."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.hashing import TEXT_PADDING
from features.kernels import Array, kernel
from smt.nbest.scanning import BAR, LINE_FEED, find_either, read_digits, skip_spaces, skip_to_id

MAX_LINE_BYTES = 1 << 20
MAX_SENTENCES = 50_000_000

#: Adjacent lines with one id: their bytes, the first one's number, and how many are not blank.
RUN = np.dtype([("id", "i8"), ("start", "i8"), ("end", "i8"), ("line", "i8"), ("size", "i8")])
_SHORTEST_LINE = len("0|||\n")


class _Progress(NamedTuple):
    position: Array  # One element each: the next byte of the file,
    line: Array  # and its line's number.


@kernel
def _find_runs(text: Array, size: int, progress: _Progress, runs: Array) -> int:
    """The number of runs in the whole lines of ``text[:size]``, or -1 at a line without an id."""
    count = start = 0
    text[size] = LINE_FEED
    while start < size:
        end = find_either(text, start, LINE_FEED, LINE_FEED)
        if end == size:
            break
        first = skip_to_id(text, start, end)
        if first < end:
            sentence, at = read_digits(text, first)
            bars = skip_spaces(text, at, end)
            if at == first or (text[bars], text[bars + 1], text[bars + 2]) != (BAR, BAR, BAR):
                return -1
            if count == 0 or runs[count - 1].id != sentence:
                run = runs[count]
                run.id, run.size = sentence, 0
                run.start, run.line = progress.position[0], progress.line[0]
                count += 1
            runs[count - 1].end = progress.position[0] + end + 1 - start
            runs[count - 1].size += 1
        progress.position[0] += end + 1 - start
        progress.line[0] += 1
        start = end + 1
    return count


def index_runs(descriptor: int, start: int, path: FilePath) -> Array:
    """The file's runs from byte ``start`` on, ordered by id and then by place."""
    text = np.zeros(MAX_LINE_BYTES + TEXT_PADDING, np.uint8)
    room = np.empty(MAX_LINE_BYTES // _SHORTEST_LINE + 1, RUN)
    progress = _Progress(np.array([start]), np.array([1]))
    found = [room[:0]]
    while size := os.preadv(descriptor, [text[:MAX_LINE_BYTES].data], start):
        if size < MAX_LINE_BYTES and text[size - 1] != LINE_FEED:
            text[size] = LINE_FEED
            size += 1
        count = _find_runs(text, size, progress, room)
        if count < 0:
            line = os.pread(descriptor, 200, progress.position[0]).split(b"\n")[0]
            raise InputError(_why_no_id(line), path, int(progress.line[0]))
        if progress.position[0] == start:
            cause = f"the line is longer than {MAX_LINE_BYTES} bytes, which is the limit"
            raise InputError(cause, path, int(progress.line[0]))
        found.append(room[:count].copy())
        start = int(progress.position[0])
    runs = np.concatenate(found)
    for run in runs[runs["id"] >= MAX_SENTENCES][:1]:
        raise InputError(f"the sentence id is past the limit, {MAX_SENTENCES}", path, run["line"])
    return runs[np.argsort(runs["id"], kind="stable")]


def _why_no_id(line: bytes) -> str:
    if b"\0" in line:
        return "the text is not UTF-8"
    if b"|||" not in line:
        return (
            "this is not an n-best line, 'ID ||| WORDS ||| SCORES ||| TOTAL': it has no '|||'. "
            "If each sentence has N lines, give --list-size N. "
            "'leveret-smt merge' makes lists from systems' plain outputs"
        )
    given = line.split(b"|||")[0].strip().decode(errors="replace")
    return f"the sentence id '{given}' is not a whole number from 0 up"
