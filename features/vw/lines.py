"""The kernel that reads whole lines of VW text into a batch."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.batch import BAD_LINE, SAVE_LINE, Batch
from features.hashing import hash_spans
from features.kernels import Array, jit, kernel
from features.recipe import AFFIX_ID, DICTIONARY_ID, SPELLING_ID
from features.vw.delimiters import find_delimiters, place_of
from features.vw.head import read_head
from features.vw.namespaces import add_affixes, add_entries, add_spellings, read_features, read_name
from features.vw.plain_features import Names
from features.vw.syntax import (
    BAR,
    NEWLINE,
    NUL,
    RETURN,
    Fault,
    Grammar,
    LabelKind,
    is_blank,
    spells,
)

#: The kernel is told the size of the text, and the room for the features of dictionaries' entries.
#: It reports the rest.
COUNTS = np.dtype(
    [(it, "i8") for it in ("bytes", "entry_room", "lines", "groups", "faults", "entries")]
)

# Bytes, and names: few enough that their text stays in the first-level cache.
_SCANNED_AT_ONCE, _HASHED_AT_ONCE = 4096, 512
_BYTE_ORDER_MARK = np.frombuffer(b"\xef\xbb\xbf", np.uint8)


@jit
def _end_run(out: Batch, runs: int, identity: int, end: int) -> int:
    run = out.runs[runs]
    run.namespace, run.end = identity, end
    return runs + 1


@jit
def _read_namespaces(
    text: Array,
    at: int,
    cursor: int,
    grammar: Grammar,
    out: Batch,
    names: Names,
    row: int,
    counts: Any,
) -> tuple[int, int, Fault]:
    """Read from a line's first bar to its line feed, and return that place or the fault's."""
    size, runs = out.row_offsets[row], out.run_offsets[row]
    while text[at] == BAR:
        while place_of(names.delimiters, cursor) <= at:
            cursor += 1
        name_end = place_of(names.delimiters, cursor)
        at, identity, seed, scale, fault = read_name(text, at + 1, name_end, grammar)
        if fault != Fault.NONE:
            return at, cursor, fault
        first = size
        at, cursor, size, fault = read_features(
            text, at, cursor, seed, np.float32(scale), grammar.hash_all, out, names, size
        )
        if fault != Fault.NONE:
            return at, cursor, fault
        if size > first and grammar.derives_features:
            # VW lists derived namespaces before their source: empty runs claim their places.
            runs = _end_run(out, _end_run(out, runs, AFFIX_ID, first), SPELLING_ID, first)
            runs, span = _end_run(out, runs, identity, size), (first, size)
            size = add_affixes(text, span, identity, seed, grammar, out, names)
            runs = _end_run(out, runs, AFFIX_ID, size)
            if grammar.spelled[identity]:
                size = add_spellings(text, span, seed, out, names, size)
                runs = _end_run(out, runs, SPELLING_ID, size)
            if grammar.dictionary.has_words[identity]:
                size = add_entries(text, span, identity, grammar, out, names, size, counts)
                runs = _end_run(out, runs, DICTIONARY_ID, size)
        elif size > first:
            runs = _end_run(out, runs, identity, size)
    out.row_offsets[row + 1], out.run_offsets[row + 1] = size, runs
    while text[at] == RETURN:
        at += 1
    if text[at] == NEWLINE:
        return at, cursor, Fault.NONE
    return at, cursor, Fault.NUL_BYTE if text[at] == NUL else Fault.STRAY_RETURN


@jit
def _is_empty(text: Array, at: int, blanks_count_as_empty: bool) -> bool:
    while text[at] == RETURN or (blanks_count_as_empty and is_blank(text[at])):
        at += 1
    return text[at] == NEWLINE


@jit
def record_fault(fault: Fault, line: int, position: int, faults: Array, counts: Any) -> None:
    entry = faults[counts.faults]
    entry.fault, entry.line, entry.position = fault, line, position
    counts.faults += 1


@jit
def _keep_place(out: Batch, row: int) -> None:
    """Leave a bad line as an empty row, so that the answers still line up with the input."""
    label = out.labels[row]
    label.role, label.target, label.cost_end = BAD_LINE, np.nan, label.cost_start
    out.row_offsets[row + 1], out.run_offsets[row + 1] = out.row_offsets[row], out.run_offsets[row]


@jit
def end_group(out: Batch, rows: int, grammar: Grammar, faults: Array, counts: Any) -> int:
    """Close the open group, if there is one. Returns the number of rows that stay."""
    first = out.group_offsets[counts.groups]
    if rows == first + 1 and out.labels[first].is_shared and out.labels[first].role != BAD_LINE:
        label = out.labels[first]
        record_fault(Fault.LONE_SHARED, label.line, label.text_start, faults, counts)
        if not grammar.skips_bad_lines:
            return first
        _keep_place(out, first)
    if rows > first:
        counts.groups += 1
        out.group_offsets[counts.groups] = rows
    return rows


@jit
def _hash_names(
    text: Array, grammar: Grammar, out: Batch, names: Names, done: int, rows: int, least: int
) -> int:
    size = out.row_offsets[rows]
    if size - done < least:
        return done
    hash_spans(text, names.starts, names.lengths, out.hashes, done, size, grammar.hash_all)
    return size


@kernel
def read_lines(
    text: Array, grammar: Grammar, out: Batch, names: Names, faults: Array, tally: Array
) -> None:
    """Read padded text that ends with a line feed. Unless bad lines are skipped, stop at one."""
    counts = tally[0]
    counts.lines = counts.groups = counts.faults = counts.entries = 0
    is_grouped = grammar.label_kind == LabelKind.CANDIDATE
    at = rows = hashed = cursor = scanned_to = 0
    while at < counts.bytes and (counts.faults == 0 or grammar.skips_bad_lines):
        if at >= scanned_to:
            end = min(at + _SCANNED_AT_ONCE, counts.bytes)
            cursor, scanned_to = 0, find_delimiters(text, at, end, names.delimiters)
        if spells(text, at, at + 3, _BYTE_ORDER_MARK, 0):
            at += 3
        ends_group = is_empty = _is_empty(text, at, is_grouped)
        if not is_empty:
            label = out.labels[rows]
            label.line, label.text_start = counts.lines, at
            label.cost_start = label.cost_end = out.labels[rows - 1].cost_end if rows else 0
            at, fault = read_head(text, at, grammar, label, out.costs)
            if fault == Fault.NONE:
                at, cursor, fault = _read_namespaces(
                    text, at, cursor, grammar, out, names, rows, counts
                )
            if rows == out.group_offsets[counts.groups]:
                ends_group = label.role == SAVE_LINE
            elif fault == Fault.NONE and (label.is_shared or label.role == SAVE_LINE):
                fault = Fault.LATE_SHARED if label.is_shared else Fault.SAVE_IN_GROUP
            if fault != Fault.NONE:
                record_fault(fault, counts.lines, at, faults, counts)
                _keep_place(out, rows)
            rows += fault == Fault.NONE or grammar.skips_bad_lines
        while text[at] != NEWLINE:
            at += 1
        at += 1
        counts.lines += 1
        is_refused = counts.faults > 0 and not grammar.skips_bad_lines
        if (ends_group or not is_grouped or at == counts.bytes) and not is_refused:
            rows = end_group(out, rows, grammar, faults, counts)
            hashed = _hash_names(text, grammar, out, names, hashed, rows, _HASHED_AT_ONCE)
    _hash_names(text, grammar, out, names, hashed, rows, 0)
