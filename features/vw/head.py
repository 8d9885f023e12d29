"""Reads what stands before a line's first bar: the label and the tag."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.batch import EXAMPLE, SAVE_LINE
from features.hashing import hash_name, murmur
from features.kernels import Array, jit
from features.numbers import LOWER_CASE_BIT, read_number
from features.vw.syntax import (
    BAR,
    COLON,
    LARGEST_FLOAT,
    NEWLINE,
    QUOTE,
    RETURN,
    Fault,
    Grammar,
    LabelKind,
    ends_word,
    is_blank,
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
    """The span as a number; NaN unless all of it is one that float32 can hold."""
    stop, number = read_number(text, start)
    return number if start < stop == end and abs(number) <= LARGEST_FLOAT else np.nan


@jit
def _read_labels(text: Array, start: int, end: int, label: Any, costs: Array) -> Fault:
    """Whole numbers with commas between them."""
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
def _read_word(
    text: Array, start: int, end: int, index: int, grammar: Grammar, label: Any, costs: Array
) -> Fault:
    """Put the ``index``-th word of a label into ``label``."""
    kind = grammar.label_kind
    if kind == LabelKind.LABELS:
        return _read_labels(text, start, end, label, costs) if index == 0 else Fault.TOO_MANY_WORDS
    # VW's own tests give `class:cost` to a regression, which takes the class for its label.
    may_have_cost = kind > LabelKind.CLASS or (kind == LabelKind.NUMBER and index == 0)
    split = start
    while split < end and not (may_have_cost and text[split] == COLON):
        split += 1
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
def _read_save(text: Array, at: int, label: Any) -> bool:
    """Whether a line has only the tag ``save`` or ``save_NAME``, which is then the label's."""
    start = at + (text[at] == QUOTE)
    if not spells(text, start, start + len(_SAVE), _SAVE, 0):
        return False
    end = rest = word_end(text, start)
    while is_blank(text[rest]) or text[rest] == BAR or text[rest] == RETURN:
        rest += 1
    is_tag = start > at or not is_blank(text[end])
    is_save = end == start + len(_SAVE) or text[start + len(_SAVE)] == _UNDERSCORE
    if is_tag and is_save and text[rest] == NEWLINE:
        label.role, label.tag_start, label.tag_end = SAVE_LINE, start, end
    return label.role == SAVE_LINE


@jit
def read_head(
    text: Array, start: int, grammar: Grammar, label: Any, costs: Array
) -> tuple[int, Fault]:
    """Fill ``label`` from the line at ``start``. Returns where the head, or the fault, is."""
    label.target, label.importance, label.initial = np.nan, 1, 0
    label.action, label.is_shared, label.tag_start, label.tag_end = 0, False, 0, 0
    words, at, label.role = 0, skip_blanks(text, start), EXAMPLE
    if _read_save(text, at, label):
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
            if is_doubtful and fault == Fault.NONE:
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
    return at, Fault.NONE
