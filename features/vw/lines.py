"""This module has the kernel that reads whole lines of VW text into a batch.

It reads each line's head, which is the label and the tag before the first bar. The module
`namespaces` reads the features.
"""

from __future__ import annotations

import numpy as np

from features.batch import BAD_LINE, EXAMPLE, SAVE_LINE, Batch
from features.hashing import hash_name, hash_spans, murmur
from features.kernels import Array, jit, kernel
from features.numbers import LOWER_CASE_BIT, read_number
from features.recipe import AFFIX_ID, DICTIONARY_ID, SPELLING_ID
from features.vw.namespaces import (
    Names,
    add_affixes,
    add_entries,
    add_spellings,
    find_delimiters,
    place_of,
    read_features,
    read_name,
)
from features.vw.syntax import (
    BAR,
    COLON,
    LARGEST_FLOAT,
    NEWLINE,
    NUL,
    QUOTE,
    RETURN,
    Fault,
    Grammar,
    LabelKind,
    ends_word,
    has_groups,
    is_blank,
    is_probability,
    look_up,
    skip_blanks,
    spells,
    word_end,
)

_SHARED, _LABEL = np.frombuffer(b"shared", np.uint8), np.frombuffer(b"label", np.uint8)
_SAVE, _UNDERSCORE = np.frombuffer(b"save", np.uint8), ord("_")
_COMMA, _ZERO, _NINE = b",09"
_UNLABELED_CLASS = -1
_LARGEST_CLASS = 1 << 24  # Beyond it float32 skips whole numbers.


@jit
def _number(text: Array, start: int, end: int) -> float:
    """Parse ``text[start:end]`` as a number.

    Return NaN unless the whole of it is a number, and that number fits a float32.
    """
    stop, number = read_number(text, start)
    return number if start < stop == end and abs(number) <= LARGEST_FLOAT else np.nan


@jit
def _read_labels(text: Array, start: int, end: int, label: np.record, costs: Array) -> Fault:
    """Parse comma-separated class numbers, such as ``1,4,7``, and append them to ``costs``."""
    number, label.target = -1, 0
    for at in range(start, end + 1):
        if at < end and text[at] != _COMMA:
            if not _ZERO <= text[at] <= _NINE or number > _LARGEST_CLASS:
                return Fault.CLASS
            number = 10 * max(number, 0) + text[at] - _ZERO
        elif number >= 0:
            costs[label.cost_end].label, costs[label.cost_end].cost = number, np.nan
            label.cost_end, number = label.cost_end + 1, -1
    return Fault.NONE


@jit
def _field_end(text: Array, at: int, end: int) -> int:
    while at < end and text[at] != COLON:
        at += 1
    return at


@jit
def _read_action(
    text: Array, start: int, end: int, kind: int, label: np.record, costs: Array
) -> Fault:
    """Parse a bandit's ``action:cost:probability``, or an action alone, into ``label``.

    An event on one line may name other actions beside the logged one, with costs or without. All
    are listed in ``costs``.
    """
    split, cost = _field_end(text, start, end), np.nan
    if kind == LabelKind.ACTION and spells(text, start, split, _SHARED, LOWER_CASE_BIT):
        label.is_shared = True
        return Fault.NONE if split == end else Fault.SHARED_COST
    action = hash_name(text, start, split, 0, False)
    if split < end:
        cost_end = _field_end(text, split + 1, end)
        cost = _number(text, split + 1, cost_end)
        if np.isnan(cost):
            return Fault.COST
        if cost_end < end or kind == LabelKind.ACTION:
            if label.probability:
                return Fault.TWO_COSTS
            label.action, label.target = action, cost
            label.probability = _number(text, cost_end + 1, end)
            if not is_probability(label.probability):
                return Fault.PROBABILITY
    if kind != LabelKind.ACTION:
        number = _number(text, start, split)
        if not (abs(number) <= _LARGEST_CLASS and number == int(number)):
            return Fault.ACTION
        costs[label.cost_end].label, costs[label.cost_end].cost = int(number), cost
        label.cost_end += 1
    return Fault.NONE


@jit
def _read_word(
    text: Array, start: int, end: int, index: int, grammar: Grammar, label: np.record, costs: Array
) -> Fault:
    """Parse ``text[start:end]``, the ``index``-th word of a line's label, into ``label``.

    A ``class:cost`` word goes into ``costs``. Return the `Fault`, which is `Fault.NONE` on success.
    """
    kind = grammar.label_kind
    if kind == LabelKind.ACTION and index > 0:
        return Fault.TOO_MANY_WORDS
    if kind >= LabelKind.ACTION:
        return _read_action(text, start, end, kind, label, costs)
    if kind == LabelKind.LABELS:
        return _read_labels(text, start, end, label, costs) if index == 0 else Fault.TOO_MANY_WORDS
    # VW's own tests give `class:cost` to a regression, which takes the class for its label.
    may_have_cost = kind > LabelKind.CLASS or (kind == LabelKind.NUMBER and index == 0)
    split = _field_end(text, start, end) if may_have_cost else end
    number, cost = _number(text, start, split), np.nan
    if split + 1 < end:
        cost = _number(text, split + 1, end)
        if np.isnan(cost):
            return Fault.LABEL if kind == LabelKind.NUMBER else Fault.COST

    if kind == LabelKind.NUMBER or (kind == LabelKind.CLASS and index > 0):
        if index > (2 if kind == LabelKind.NUMBER else 1):
            return Fault.TOO_MANY_WORDS
        if index == 0:
            label.target, fault = number, Fault.LABEL
        elif index == 1:
            label.importance, fault = number, Fault.IMPORTANCE
        else:
            label.initial, fault = number, Fault.INITIAL
        return fault if np.isnan(number) else Fault.NONE

    if kind == LabelKind.CANDIDATE:
        if index > 0:
            return Fault.TOO_MANY_WORDS
        if spells(text, start, split, _LABEL, 0):
            return Fault.LABEL_DEFINITION
        label.is_shared = spells(text, start, split, _SHARED, LOWER_CASE_BIT)
        if not label.is_shared:
            label.action, label.target = hash_name(text, start, split, 0, False), cost
        return Fault.NONE if split > start else Fault.NO_ID

    if len(grammar.class_names):
        number = look_up(grammar.class_names, murmur(text, start, split, 0))
        if number < 0:
            return Fault.UNKNOWN_NAME
    elif not (abs(number) <= _LARGEST_CLASS and number == int(number)):
        return Fault.CLASS
    if kind == LabelKind.CLASS:
        label.target = np.nan if number == _UNLABELED_CLASS else number
    else:
        entry = costs[label.cost_end]
        entry.label, entry.cost = int(number), cost
        label.cost_end += 1
    return Fault.NONE


@jit
def is_save_tag(text: Array, start: int, end: int) -> bool:
    """Return whether a tag is ``save`` or ``save_NAME``."""
    after = start + len(_SAVE)
    return spells(text, start, min(after, end), _SAVE, 0) and (
        end == after or text[after] == _UNDERSCORE
    )


@jit
def read_save(text: Array, at: int, label: np.record) -> bool:
    """Return whether a line is VW's ``save`` or ``save_NAME`` command. If so, fill ``label``."""
    start = at + (text[at] == QUOTE)
    if text[start] != _SAVE[0]:
        return False
    end = rest = word_end(text, start)
    while is_blank(text[rest]) or text[rest] == BAR or text[rest] == RETURN:
        rest += 1
    is_tag = start > at or not is_blank(text[end])
    if is_tag and is_save_tag(text, start, end) and text[rest] == NEWLINE:
        label.role, label.tag_start, label.tag_end = SAVE_LINE, start, end
    return label.role == SAVE_LINE


@jit
def clear_label(label: np.record) -> None:
    """Make a row an example without a label or a tag."""
    label.target, label.importance, label.initial, label.probability = np.nan, 1, 0, 0
    label.action, label.is_shared, label.tag_start, label.tag_end = 0, False, 0, 0
    label.role = EXAMPLE


@jit
def read_head(
    text: Array, start: int, grammar: Grammar, label: np.record, costs: Array
) -> tuple[int, Fault]:
    """Parse the label and the tag of the line at ``start``, up to its first bar, into ``label``.

    Return the offset at which parsing stopped, and a `Fault`, which is `Fault.NONE` on success.
    """
    clear_label(label)
    words, at = 0, skip_blanks(text, start)
    if read_save(text, at, label):
        return skip_blanks(text, label.tag_end), Fault.NONE
    first_word = at
    while not ends_word(text[at]):
        end = word_end(text, at)
        following = skip_blanks(text, end)
        is_tag = ends_word(text[following]) and (text[at] == QUOTE or not is_blank(text[end]))
        # A lone word that touches the bar is a tag, unless it reads as a label too.
        is_doubtful = is_tag and words == 0 and grammar.is_training and text[at] != QUOTE
        if is_doubtful or not is_tag:
            fault = _read_word(text, at, end, words, grammar, label, costs)
            says_nothing = (
                grammar.label_kind >= LabelKind.ACTION
                and _field_end(text, at, end) == end
                and not label.is_shared
            )
            if is_doubtful and fault == Fault.NONE and not says_nothing:
                return at, Fault.LABEL_OR_TAG
            if not is_tag and fault != Fault.NONE:
                return at, fault
            if is_doubtful:  # A tag after all, though it may have begun like a label.
                label.target, label.cost_end = np.nan, label.cost_start
        if is_tag and text[at] != QUOTE and text[end] != BAR:  # As a row of a table would be.
            return first_word, Fault.NO_BAR
        if is_tag:
            label.tag_start, label.tag_end = at + (text[at] == QUOTE), end
        else:
            words += 1
        at = following
    if words > 1 and text[at] != BAR and grammar.label_kind <= LabelKind.CLASS:
        return first_word, Fault.NO_BAR
    if words == 0 and grammar.label_kind == LabelKind.CANDIDATE:
        return at, Fault.NO_ID
    if grammar.label_kind >= LabelKind.LOGGED and not label.probability:
        for entry in range(label.cost_start, label.cost_end):
            if not np.isnan(costs[entry].cost):
                return first_word, Fault.PROBABILITY
    return at, Fault.NONE


#: The kernel is told the size of the text, and the room for the features of dictionaries' entries.
#: The kernel fills in the other fields.
COUNTS = np.dtype(
    [(name, "i8") for name in ("bytes", "entry_room", "lines", "groups", "faults", "entries")]
)

# Bytes are scanned and names are hashed in blocks, so that their text stays in the L1 cache.
_SCANNED_AT_ONCE, _HASHED_AT_ONCE = 4096, 512
_BYTE_ORDER_MARK = np.frombuffer(b"\xef\xbb\xbf", np.uint8)


@jit
def end_run(out: Batch, runs: int, identity: int, end: int) -> int:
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
    counts: np.record,
) -> tuple[int, int, Fault]:
    """Parse a line's namespaces and features, from its first bar on, into a ``row`` of ``out``.

    Return the offset of the line feed, or of the error; the new ``cursor``, which is an index into
    ``names.delimiters``; and a `Fault`, which is `Fault.NONE` on success.
    """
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
            runs = end_run(out, end_run(out, runs, AFFIX_ID, first), SPELLING_ID, first)
            runs, span = end_run(out, runs, identity, size), (first, size)
            size = add_affixes(text, span, identity, seed, grammar, out, names)
            runs = end_run(out, runs, AFFIX_ID, size)
            if grammar.spelled[identity]:
                size = add_spellings(text, span, seed, out, names, size)
                runs = end_run(out, runs, SPELLING_ID, size)
            if grammar.dictionary.has_words[identity]:
                size = add_entries(text, span, identity, grammar, out, names, size, counts)
                runs = end_run(out, runs, DICTIONARY_ID, size)
        elif size > first:
            runs = end_run(out, runs, identity, size)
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
def record_fault(fault: Fault, line: int, position: int, faults: Array, counts: np.record) -> None:
    entry = faults[counts.faults]
    entry.fault, entry.line, entry.position = fault, line, position
    counts.faults += 1


@jit
def keep_place(out: Batch, row: int) -> None:
    """Turn a bad line into an empty row, so that the predictions still line up with the input."""
    label = out.labels[row]
    label.role, label.target, label.cost_end = BAD_LINE, np.nan, label.cost_start
    out.row_offsets[row + 1], out.run_offsets[row + 1] = out.row_offsets[row], out.run_offsets[row]


@jit
def end_group(out: Batch, rows: int, grammar: Grammar, faults: Array, counts: np.record) -> int:
    """Close the example that is being read into ``out``, and return the new number of ``rows``.

    A ``shared`` line with no candidates after it is an error, which is recorded in ``faults``. Its
    row is emptied if bad lines are being skipped, and is dropped otherwise.
    """
    first = out.group_offsets[counts.groups]
    if rows == first + 1 and out.labels[first].is_shared and out.labels[first].role != BAD_LINE:
        label = out.labels[first]
        record_fault(Fault.LONE_SHARED, label.line, label.text_start, faults, counts)
        if not grammar.skips_bad_lines:
            return first
        keep_place(out, first)
    if rows > first:
        counts.groups += 1
        out.group_offsets[counts.groups] = rows
    return rows


@jit
def hash_features(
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
    """Parse VW text into the batch ``out``. The text must be padded, and end with a line feed.

    ``tally`` is one `COUNTS` record: it supplies the text's size, and receives the numbers of
    lines, groups and faults. A bad line is recorded in ``faults``, and stops the parsing unless
    ``grammar.skips_bad_lines`` is set.
    """
    counts = tally[0]
    counts.lines = counts.groups = counts.faults = counts.entries = 0
    is_grouped, is_logged = has_groups(grammar.label_kind), False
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
                ends_group, is_logged = label.role == SAVE_LINE, False
            elif fault == Fault.NONE and (label.is_shared or label.role == SAVE_LINE):
                fault = Fault.LATE_SHARED if label.is_shared else Fault.SAVE_IN_GROUP
            if fault == Fault.NONE and label.probability:
                fault, is_logged = Fault.TWO_COSTS if is_logged else fault, True
            if fault != Fault.NONE:
                record_fault(fault, counts.lines, at, faults, counts)
                keep_place(out, rows)
            rows += fault == Fault.NONE or grammar.skips_bad_lines
        while text[at] != NEWLINE:
            at += 1
        at += 1
        counts.lines += 1
        is_refused = counts.faults > 0 and not grammar.skips_bad_lines
        if (ends_group or not is_grouped or at == counts.bytes) and not is_refused:
            rows = end_group(out, rows, grammar, faults, counts)
            hashed = hash_features(text, grammar, out, names, hashed, rows, _HASHED_AT_ONCE)
    hash_features(text, grammar, out, names, hashed, rows, 0)
