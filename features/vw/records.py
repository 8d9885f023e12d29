"""This module reads VW's caches, which have a header and then a record for each line.

A record holds its size, the label, the tag, whether the line was empty, and the namespaces with
their hashed features.
"""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.kernels import Array, jit, kernel
from features.vw.lines import clear_label, end_group, record_fault
from features.vw.parser import TextParser
from features.vw.syntax import LARGEST_FLOAT, Fault, Grammar, LabelKind, has_groups, is_probability

_HEADER = re.compile(rb"(?s).\0{7}([0-9]+\.[0-9]+\.[0-9]+)\0c(....)")
_SIZE_BYTES, _COST_BYTES, _EMPTY_LINE = 8, 16, ord("1")
_IS_MINUS_ONE, _HAS_VALUE, _NO_CLASS = 1, 2, 0xFFFFFFFF
_UNFIT = "the cache is cut short or damaged, or was made for another task: build it again"


def header_of(version: str, bits: int) -> bytes:
    return struct.pack("<Q", len(version) + 1) + version.encode() + b"\0c" + struct.pack("<I", bits)


def read_header(file: io.BufferedReader) -> tuple[str, int] | None:
    """Read a cache's header, and return the version and the ``-b`` of the VW that wrote it.

    Return None if the file is not a cache.
    """
    if not (match := _HEADER.match(file.peek())):
        return None
    file.read(match.end())
    return match[1].decode(), int.from_bytes(match[2], "little")


def records_in(file: io.BufferedReader) -> Iterator[bytes]:
    while size := file.read(_SIZE_BYTES):
        yield size + file.read(min(int.from_bytes(size, "little"), 1 << 28))


@jit
def _word(text: Array, at: int) -> int:
    number: Any = 0
    for place in range(4):
        number |= np.int64(text[at + place]) << 8 * place
    return number


@jit
def _float(text: Array, at: int) -> Any:
    return np.uint32(_word(text, at)).view(np.float32)


@jit
def _end_of(text: Array, at: int) -> int:
    """Return the offset after the field at ``text[at]``, whose first 8 bytes give its length."""
    return at + _SIZE_BYTES + _word(text, at) + (1 << 32) * (_word(text, at + 4) > 0)


@jit
def _label_end(text: Array, at: int, kind: int) -> int:
    if kind <= LabelKind.CLASS:
        return at + (12 if kind == LabelKind.NUMBER else 8)
    at += 4 * (kind == LabelKind.EVALUATED)
    end = at + 4 + _word(text, at) * (4 if kind == LabelKind.LABELS else _COST_BYTES)
    return end + 4 * (kind >= LabelKind.ACTION)


@jit
def _flags_of(text: Array, at: int, end: int, kind: int) -> int:
    """Return the offset of the byte in a cache record that says whether its line was empty.

    The record is ``text[at:end]``, and ``kind`` is its `LabelKind`. Return ``end`` if the record is
    too short to have that byte.
    """
    tag = _label_end(text, at + _SIZE_BYTES, kind)
    return end if tag + _SIZE_BYTES > end else min(_end_of(text, tag), end)


@jit
def _list_cost(number: int, cost: Any, label: np.record, costs: Array) -> None:
    costs[label.cost_end].label, costs[label.cost_end].cost = min(number, 1 << 24), cost
    label.cost_end += 1


@jit
def _read_actions(text: Array, at: int, kind: int, label: np.record, costs: Array) -> bool:
    """Decode a bandit's label: each action's cost, number and probability, and then a weight."""
    if kind == LabelKind.EVALUATED:
        _list_cost(_word(text, at), np.nan, label, costs)
        at += 4
    label.importance = _float(text, at + 4 + _COST_BYTES * _word(text, at))
    for place in range(at + 4, at + 4 + _COST_BYTES * _word(text, at), _COST_BYTES):
        cost, action = _float(text, place), _word(text, place + 4)
        label.is_shared = _float(text, place + 8) == -1
        if cost != LARGEST_FLOAT and (_float(text, place + 8) or kind == LabelKind.ACTION):
            label.target, label.action, label.probability = cost, action, _float(text, place + 8)
            if not (abs(cost) < np.inf and is_probability(label.probability)):
                return False
        if kind != LabelKind.ACTION:
            _list_cost(action, np.nan if cost == LARGEST_FLOAT else cost, label, costs)
    return 0 < label.importance < np.inf


@jit
def _read_label(text: Array, at: int, kind: int, label: np.record, costs: Array) -> bool:
    clear_label(label)
    if kind >= LabelKind.ACTION:
        return _read_actions(text, at, kind, label, costs)
    if kind <= LabelKind.CLASS:
        label.importance = _float(text, at + 4)
        if kind == LabelKind.NUMBER:
            label.initial = _float(text, at + 8)
            label.target = np.nan if _float(text, at) == LARGEST_FLOAT else _float(text, at)
        elif _word(text, at) != _NO_CLASS:
            label.target = min(_word(text, at), 1 << 24)
        return abs(label.importance) + abs(label.initial) < np.inf and abs(label.target) != np.inf
    if kind == LabelKind.LABELS and _word(text, at):
        label.target = 0
    for entry in range(_word(text, at)):
        if kind == LabelKind.LABELS:
            number, cost = _word(text, at + 4 + 4 * entry), np.float32(np.nan)
        else:
            place = at + 4 + _COST_BYTES * entry
            number, cost = _word(text, place + 4), _float(text, place)
        known = cost if abs(cost) < LARGEST_FLOAT else np.nan
        if kind == LabelKind.CANDIDATE:
            label.action, label.target, label.is_shared = number, known, cost == -LARGEST_FLOAT
        else:
            _list_cost(number, known, label, costs)
    return kind != LabelKind.CANDIDATE or _word(text, at) == 1


@jit
def _read_features(text: Array, at: int, end: int, out: Batch, size: int) -> int:
    """Decode one namespace's cached features, ``text[at:end]``, and append them to ``out``.

    ``size`` is the number of features in ``out``. Return the new number, or -1 if the record is
    damaged. VW stores each hash as its difference from the previous one, in a zigzag varint.
    """
    hash_: Any = 0
    while at < end:
        code, shift = np.int64(text[at] & 127), 7
        while text[at] & 128 and at < end:
            at += 1
            code, shift = code | np.int64(text[at] & 127) << (shift & 63), shift + 7
        at, value = at + 1, np.float32(1 - 2 * (code & _IS_MINUS_ONE))
        if code & _HAS_VALUE:
            at, value = at + 4, _float(text, at)
            if not abs(value) <= LARGEST_FLOAT:
                return -1
        hash_ += (code >> 3) ^ -(code >> 2 & 1)
        out.hashes[size], out.values[size] = hash_, value
        size += 1
    return size if at == end else -1


@jit
def _read_row(text: Array, at: int, flags: int, end: int, kind: int, out: Batch, row: int) -> bool:
    label, size, runs = out.labels[row], out.row_offsets[row], out.run_offsets[row]
    label.cost_start = label.cost_end = out.labels[row - 1].cost_end if row else 0
    if not _read_label(text, at + _SIZE_BYTES, kind, label, out.costs):
        return False
    label.text_start, label.tag_end = at, flags
    label.tag_start = _label_end(text, at + _SIZE_BYTES, kind) + _SIZE_BYTES
    at = flags + 2
    for _ in range(text[flags + 1]):
        stop = _end_of(text, at + 1)
        size = _read_features(text, at + 1 + _SIZE_BYTES, stop, out, size) if stop <= end else -1
        if size < 0:
            return False
        out.runs[runs].namespace, out.runs[runs].end = text[at], size
        at, runs = stop, runs + 1
    out.row_offsets[row + 1], out.run_offsets[row + 1] = size, runs
    return at == end


@kernel
def _read_records(text: Array, grammar: Grammar, out: Batch, faults: Array, tally: Array) -> None:
    counts, kind = tally[0], grammar.label_kind
    counts.lines = counts.groups = counts.faults = 0
    at = rows = 0
    while at < counts.bytes and not counts.faults:
        end = _end_of(text, at)
        flags = _flags_of(text, at, end, kind) if end <= counts.bytes else end
        is_sound = flags + 2 <= end
        is_empty = is_sound and text[flags] == _EMPTY_LINE and flags + 2 == end
        if is_sound and not is_empty:
            out.labels[rows].line = counts.lines
            is_sound = _read_row(text, at, flags, end, kind, out, rows)
            is_sound &= not out.labels[rows].is_shared or rows == out.group_offsets[counts.groups]
            rows += 1
        if not is_sound:
            record_fault(Fault.VALUE, counts.lines, at, faults, counts)
        elif is_empty or not has_groups(kind) or end == counts.bytes:
            rows = end_group(out, rows, grammar, faults, counts)
        at, counts.lines = end, counts.lines + 1


@kernel
def _whole_groups(text: Array, size: int, kind: int) -> int:
    at = whole = 0
    while at + _SIZE_BYTES <= size and _end_of(text, at) <= size:
        end = _end_of(text, at)
        flags = _flags_of(text, at, end, kind)
        if not has_groups(kind) or flags == end or text[flags] == _EMPTY_LINE:
            whole = end
        at = end
    return whole


class RecordParser(TextParser):
    """A `RecordParser` parses a VW cache file, which has features' hashes but not their names."""

    has_names = False

    def _bind(self) -> Callable[[], None]:
        return _read_records.bind(self.text, self.grammar, self.arrays, self._faults, self.tally)

    def _most_features(self) -> int:
        return self.capacity

    def whole_groups(self, size: int) -> int:
        return _whole_groups(self.text, size, self.grammar.label_kind)

    def end_text(self, size: int) -> int:
        return size

    def explain(self, entry: np.void, source: str | None, lines_before: int) -> InputError:
        """Raise the error for a damaged record. It is never skipped, as the rest is unreliable."""
        raise InputError(_UNFIT, source, lines_before + int(entry["line"]) + 1)
