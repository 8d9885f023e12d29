"""Reads one namespace of a line: its name, its scale, and its features."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.hashing import NGRAM_PRIME, hash_name, murmur
from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, store, trailing_zeros
from features.numbers import LOWER_CASE_BIT, is_digit, read_number, whole_number
from features.vw.syntax import (
    COLON,
    LARGEST_FLOAT,
    SPACE,
    WINDOW,
    Fault,
    Grammar,
    delimiters,
    ends_word,
    is_blank,
    look_up,
    name_end,
    plain_word_ends,
    skip_blanks,
    spells,
    word_end,
)

_WIDTH = 16
_HASHES: Vector = Lanes(np.uint32, _WIDTH)
_VALUES: Vector = Lanes(np.float32, _WIDTH)
_AFFIX_BASE = 13903957
_NAN, _INF, _INFINITY = (np.frombuffer(word, np.uint8) for word in (b"nan", b"inf", b"infinity"))
_PLUS, _MINUS = b"+-"
SHAPES = np.full(256, ord("#"), np.uint8)
for _first, _last, _shape in (b"090", b"aza", b"AZA", b"..."):
    SHAPES[_first : _last + 1] = _shape


class Names(NamedTuple):
    """Where each feature's name is in the text. Names are hashed later, many at once."""

    starts: Array
    lengths: Array  # 0 where the feature's hash is already final.
    shape: Array  # Scratch for a name's spelling.


@jit
def read_name(text: Array, start: int, grammar: Grammar) -> tuple[int, int, Any, float, Fault]:
    """Read what follows a bar. Returns its end, the id, the hash and the scale."""
    end = start if ends_word(text[start]) else name_end(text, start)
    identity = text[start] if end > start else SPACE
    if end - start > 1:
        seed = hash_name(text, start, end, grammar.hash_seed, grammar.hash_all)
    else:
        seed = grammar.letter_seeds[identity] if end > start else np.uint32(grammar.default_seed)
    if len(grammar.whole_names):
        own_identity = look_up(grammar.whole_names, murmur(text, start, end, 0))
        identity = own_identity if own_identity >= 0 else identity
    if text[end] != COLON:
        return end, identity, seed, 1.0, Fault.NONE
    stop, scale = read_number(text, end + 1)
    if end > start and stop > end + 1 and ends_word(text[stop]) and abs(scale) <= LARGEST_FLOAT:
        return stop, identity, seed, scale, Fault.NONE
    return start, identity, seed, scale, Fault.SCALE


@jit
def _names_no_number(text: Array, start: int, end: int) -> bool:
    start += text[start] == _PLUS or text[start] == _MINUS
    return (
        spells(text, start, end, _NAN, LOWER_CASE_BIT)
        or spells(text, start, end, _INF, LOWER_CASE_BIT)
        or spells(text, start, end, _INFINITY, LOWER_CASE_BIT)
    )


@jit
def _add_feature(
    text: Array, start: int, end: int, seed: Any, hash_all: bool, out: Batch, names: Names, at: int
) -> None:
    number = whole_number(text, start, end) if is_digit(text[start]) and not hash_all else -1
    names.starts[at], names.lengths[at] = start, end - start if number < 0 else 0
    out.hashes[at] = seed + max(number, 0)


@jit
def _add_words(
    ends: np.uint64,
    window: int,
    at: int,
    seed: Any,
    value: Any,
    out: Batch,
    names: Names,
    size: int,
) -> tuple[int, int]:
    """Add the plain words that end at a window's marked bytes: all of most texts."""
    for spare in range(0, WINDOW // 2, _WIDTH):
        store(out.hashes, size + spare, _HASHES + seed)
        store(out.values, size + spare, _VALUES + value)
    while ends:
        end = window + trailing_zeros(ends)
        names.starts[size], names.lengths[size] = at, end - at
        ends, at, size = ends & (ends - np.uint64(1)), end + 1, size + 1
    return at, size


@jit
def read_features(
    text: Array,
    at: int,
    seed: Any,
    scale: float,
    hash_all: bool,
    out: Batch,
    names: Names,
    size: int,
) -> tuple[int, int, Fault]:
    """Add features until a bar or the line's end. Returns that place, or the fault's."""
    at = skip_blanks(text, at)
    nameless, window = 0, at - WINDOW
    unit, bits = np.float32(scale), np.uint64(0)
    while True:
        while not bits:
            window += WINDOW
            bits = delimiters(text, window)
            plain = plain_word_ends(text, window, at, bits)
            if plain and unit != 0:
                at, size = _add_words(plain, window, at, seed, unit, out, names, size)
                bits ^= plain
        end = window + trailing_zeros(bits)
        bits &= bits - np.uint64(1)
        if end < at:  # Inside a value that has been read.
            continue
        delimiter = text[end]
        if delimiter != COLON:
            if end > at and unit != 0:
                _add_feature(text, at, end, seed, hash_all, out, names, size)
                out.values[size] = unit
                size += 1
            if not is_blank(delimiter):
                return end, size, Fault.NONE
            at = end + 1
            continue

        value_start = skip_blanks(text, end + 1)
        stop, number = read_number(text, value_start)
        if stop > value_start:
            if not ends_word(text[stop]):
                return at, size, Fault.VALUE
            value = np.float32(number) * unit
            if not abs(value) <= LARGEST_FLOAT:
                return at, size, Fault.NOT_FINITE
            _add_feature(text, at, end, seed, hash_all, out, names, size)
            if end == at:
                out.hashes[size] = seed + nameless
                nameless += 1
        else:
            stop, value = word_end(text, value_start), np.float32(1)
            if _names_no_number(text, value_start, stop):
                return at, size, Fault.NOT_FINITE
            # A string value is a name of its own, seeded by the feature's.
            name_hash = hash_name(text, at, end, seed, hash_all)
            _add_feature(text, value_start, stop, name_hash, hash_all, out, names, size)
        if value != 0:
            out.values[size] = value
            size += 1
        if not is_blank(text[stop]):
            return stop, size, Fault.NONE
        at = stop + 1


@jit
def _name_of(text: Array, start: int) -> tuple[int, int]:
    """The span of a feature's name, given the start of the name or of its string value."""
    before = start - 1
    while is_blank(text[before]):
        before -= 1
    if text[before] != COLON:
        return start, name_end(text, start)
    start = before
    while not ends_word(text[start - 1]):
        start -= 1
    return start, before


@jit
def _add_derived(source: int, hash_: Any, out: Batch, names: Names, at: int) -> None:
    out.hashes[at], out.values[at] = hash_, out.values[source]
    names.starts[at], names.lengths[at] = names.starts[source], 0


@jit
def add_affixes(
    text: Array, span: Any, identity: int, seed: Any, grammar: Grammar, out: Batch, names: Names
) -> int:
    """Add the prefixes and suffixes of the features in ``span``, which are the last so far."""
    size = span[1]
    for feature in range(span[0], span[1]):
        start, end = _name_of(text, names.starts[feature])
        for affix in grammar.affixes:
            if affix.namespace == identity and end > start:
                length, is_prefix = abs(affix.length), affix.length > 0
                first = start if is_prefix else max(start, end - length)
                hash_ = hash_name(text, first, min(end, first + length), seed, grammar.hash_all)
                factor = _AFFIX_BASE + (2 * length + is_prefix) * NGRAM_PRIME
                _add_derived(feature, hash_ * factor, out, names, size)
                size += 1
    return size


@jit
def add_spellings(text: Array, span: Any, seed: Any, out: Batch, names: Names, size: int) -> int:
    """Add the shape of each name in ``span``: ``Aa0.`` for letters, digits and dots, else ``#``."""
    for feature in range(span[0], span[1]):
        start, end = _name_of(text, names.starts[feature])
        for at in range(start, end):
            names.shape[at - start] = SHAPES[text[at]]
        _add_derived(feature, hash_name(names.shape, 0, end - start, seed, False), out, names, size)
        size += 1
    return size
