"""This module has what the kernels for VW text share: special bytes, settings and faults."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from features.kernels import Array, jit

NUL, TAB, NEWLINE, RETURN, SPACE, QUOTE, COLON, BAR = b"\0\t\n\r ':|"
LARGEST_FLOAT = float(np.finfo(np.float32).max)
#: A cost is divided by its probability and then squared, which must fit in 32 bits.
LEAST_PROBABILITY = 1e-15


class LabelKind(IntEnum):
    """A `LabelKind` says what form of label stands before a line's first bar."""

    NUMBER = 0  # label [importance [initial]]
    CLASS = 1  # class [importance]
    COSTS = 2  # class:cost ...
    CANDIDATE = 3  # id:cost, or "shared"; an empty line ends a group
    LABELS = 4  # label,label,...
    ACTION = 5  # action:cost:probability, nothing, or "shared"; an empty line ends a group
    LOGGED = 6  # action:cost:probability, among other actions
    EVALUATED = 7  # the action to evaluate, and then as `LOGGED`


class Syntax(IntEnum):
    """A `Syntax` is one of the ways in which VW writes examples."""

    TEXT = 0
    JSON = 1
    DSJSON = 2  # The logs of a decision service, which wrap a JSON example.


class Fault(IntEnum):
    """A `Fault` says why a line was refused. The module `parser` has the messages."""

    NONE = 0
    LABEL = 1
    IMPORTANCE = 2
    INITIAL = 3
    TOO_MANY_WORDS = 4
    LABEL_OR_TAG = 5
    NO_BAR = 6
    CLASS = 7
    UNKNOWN_NAME = 8
    COST = 9
    NO_ID = 10
    LABEL_DEFINITION = 11
    LATE_SHARED = 12
    LONE_SHARED = 13
    VALUE = 14
    NOT_FINITE = 15
    SCALE = 16
    STRAY_RETURN = 17
    NUL_BYTE = 18
    SAVE_IN_GROUP = 19
    PROBABILITY = 20
    TWO_COSTS = 21
    SHARED_COST = 22
    ACTION = 23
    # The rest are faults of JSON.
    NOT_JSON = 24
    WRONG_TYPE = 25
    UNKNOWN_KEY = 26
    TOO_DEEP = 27
    LABEL_INDEX = 28
    NO_ACTIONS = 29
    UNWANTED_ACTIONS = 30
    DROP = 31
    WRONG_LABEL = 32
    SLOTS = 33


#: A refused line: why, and where in the text.
FAULT = np.dtype([("fault", "i4"), ("line", "i4"), ("position", "i4")])
#: A name to look up, by its hash. Tables of these are sorted by hash.
KNOWN_NAME = np.dtype([("hash", "u4"), ("number", "i4")])
#: A prefix (positive length) or suffix (negative) to take from each name of a namespace.
AFFIX = np.dtype([("namespace", "i4"), ("length", "i4")])


class Grammar(NamedTuple):
    """A `Grammar` holds the settings for parsing VW text, such as the kind of label to expect."""

    label_kind: int
    is_training: bool
    skips_bad_lines: bool
    hash_all: bool
    hash_seed: int
    default_seed: int  # The hash of the default namespace.
    letter_seeds: Array  # The hash of each one-byte namespace name.
    class_names: Array  # KNOWN_NAME
    whole_names: Array  # KNOWN_NAME
    affixes: Array  # AFFIX
    spelled: Array  # For each namespace id, whether it has spelling features.
    derives_features: bool
    renamed: Array = np.arange(256, dtype=np.uint8)  # Each named namespace's id, by --redefine.
    dictionary: Any = ()  # A `dictionaries.DictionaryTable`, which `make_grammar` always gives.
    syntax: int = int(Syntax.TEXT)
    chains_hashes: bool = False

    @property
    def spans_lines(self) -> bool:
        """Return whether an example is several lines, and ends with an empty one."""
        return self.syntax == Syntax.TEXT and has_groups(self.label_kind)


@jit
def is_probability(number: float) -> bool:
    """Return whether a bandit can learn from an action that was logged with this probability."""
    return float(np.float32(LEAST_PROBABILITY)) <= number <= 1


@jit
def has_groups(kind: int) -> bool:
    """Return whether examples with this `LabelKind` are groups of rows."""
    return kind == LabelKind.CANDIDATE or kind == LabelKind.ACTION


@jit
def is_blank(byte: int) -> bool:
    return byte == SPACE or byte == TAB


@jit
def ends_word(byte: int) -> bool:
    return is_blank(byte) or byte == NEWLINE or byte == BAR or byte == RETURN


@jit
def word_end(text: Array, at: int) -> int:
    while not ends_word(text[at]):
        at += 1
    return at


@jit
def skip_blanks(text: Array, at: int) -> int:
    while is_blank(text[at]):
        at += 1
    return at


@jit
def look_up(table: Array, hash_: np.uint32) -> int:
    """Return the class number or namespace id that ``table`` lists for a name's hash, or -1."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        if table[middle].hash < hash_:
            low = middle + 1
        else:
            high = middle
    return table[low].number if low < len(table) and table[low].hash == hash_ else -1


@jit
def spells(text: Array, start: int, end: int, word: Array, case_bit: int) -> bool:
    """Return whether ``text[start:end]`` is ``word``.

    ``case_bit`` is `numbers.LOWER_CASE_BIT` to ignore the text's letter case, and otherwise 0.
    """
    if end - start != len(word):
        return False
    matched = 0
    while matched < len(word) and text[start + matched] | case_bit == word[matched]:
        matched += 1
    return matched == len(word)
