"""This module reads one namespace of a line of VW text: its name, its scale and its features.

For speed, `find_delimiters` first lists the delimiters (blanks, colons, bars and line ends) of a
few lines. ``cursor`` is always an index into that list. `read_features` then parses the features.
It hands the two commonest forms, ``name`` and ``name:decimal``, to `add_words` and `add_pairs`,
which read sixteen at a time.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.hashing import NGRAM_PRIME, hash_name, hash_spans, murmur
from features.kernels import Array, jit
from features.kernels.lanes import (
    Lanes,
    Vector,
    broadcast,
    compress,
    compresses_bytes,
    convert,
    count_ones,
    halves,
    lane_bits,
    load,
    store,
    trailing_zeros,
    unzip,
)
from features.numbers import LOWER_CASE_BIT, decimal_lanes, read_number
from features.vw.dictionaries import entries_near, is_entry_of
from features.vw.syntax import (
    BAR,
    COLON,
    LARGEST_FLOAT,
    NEWLINE,
    NUL,
    RETURN,
    SPACE,
    TAB,
    Fault,
    Grammar,
    ends_word,
    is_blank,
    look_up,
    skip_blanks,
    spells,
    word_end,
)

_WINDOW = 64
_BYTES: Vector = Lanes(np.uint8, _WINDOW)
_OFFSETS = np.arange(_WINDOW, dtype=np.uint8)
_AT_ONCE = 16


class Delimiters(NamedTuple):
    """`Delimiters` lists each blank, colon, bar and line end in a text, with its offset.

    Entries past the last delimiter are junk, but are still offsets that are safe to read at.
    """

    places: Array  # uint32
    kinds: Array  # The bytes themselves.


@jit
def place_of(delimiters: Delimiters, cursor: int) -> int:
    return int(np.int64(delimiters.places[cursor]))


@jit
def _add_window(
    text: Array, at: int, is_delimiter: Vector, delimiters: Delimiters, count: int
) -> int:
    """Append the delimiters in the 64 bytes at ``at`` to ``delimiters``, and return the new count.

    ``is_delimiter`` marks those bytes. For speed, junk may be written past the new count.
    """
    bits = lane_bits(is_delimiter)
    end = count + count_ones(bits)
    if compresses_bytes():
        offsets = compress(load(_OFFSETS, 0, _BYTES), is_delimiter)
        low, high = halves(offsets)
        store(delimiters.kinds, count, compress(load(text, at, _BYTES), is_delimiter))
        store(delimiters.places, count, convert(low, np.uint32) + at)
        if end > count + _WINDOW // 2:
            store(delimiters.places, count + _WINDOW // 2, convert(high, np.uint32) + at)
        return end
    for first in range(count, end, _AT_ONCE):
        for cursor in range(first, first + _AT_ONCE):
            place = at + trailing_zeros(bits)
            delimiters.places[cursor], delimiters.kinds[cursor] = place, text[place]
            bits &= bits - np.uint64(1)
    return end


@jit
def find_delimiters(text: Array, at: int, end: int, delimiters: Delimiters) -> int:
    """Scan whole lines, and list their blanks, colons, bars and line ends in ``delimiters``.

    The scan starts at ``at``, and stops at a line end near ``end``. Return the next line's offset.
    """
    count = 0
    while True:
        window = load(text, at, _BYTES)
        feeds, blanks = window == NEWLINE, (window == SPACE) | (window == TAB)
        others = (window == COLON) | (window == BAR) | (window == RETURN) | (window == NUL)
        count = _add_window(text, at, feeds | blanks | others, delimiters, count)
        if at + _WINDOW >= end and lane_bits(feeds):
            return at + trailing_zeros(lane_bits(feeds)) + 1
        at += _WINDOW


_KINDS: Vector = Lanes(np.uint8, _AT_ONCE)
_WORDS: Vector = Lanes(np.uint32, _AT_ONCE)
_FLOATS: Vector = Lanes(np.float32, _AT_ONCE)


class Names(NamedTuple):
    """`Names` says where each feature's name is in the text. Names are hashed later, in bulk."""

    starts: Array
    lengths: Array  # 0 where the feature's hash is already final.
    shape: Array  # Scratch: the text with each byte's shape in its place.
    delimiters: Delimiters


@jit
def _add(
    starts: Vector,
    ends: Vector,
    seed: np.uint32,
    values: Vector,
    out: Batch,
    names: Names,
    size: int,
) -> None:
    store(names.starts, size, starts)
    store(names.lengths, size, ends - starts)
    store(out.hashes, size, broadcast(seed, _WORDS))
    store(out.values, size, values)


@jit
def _leading(is_plain: Vector, enders: Vector) -> tuple[int, bool]:
    """Count the features at the front of the next 16 that are simple enough to read in bulk.

    ``is_plain`` marks the features of the expected form, and ``enders`` has the byte after each
    feature. Return the count, and whether the caller should go on to another 16.
    """
    go_on = lane_bits(is_plain & (enders == SPACE))
    if go_on == (1 << _AT_ONCE) - 1:  # Guessing this lets the next vector start at once.
        return _AT_ONCE, True
    count, are_last = trailing_zeros(~go_on), is_plain & ((enders == NEWLINE) | (enders == RETURN))
    return count + int(np.int64(lane_bits(are_last)) >> count & 1), False


@jit
def add_words(
    cursor: int, seed: np.uint32, value: np.float32, out: Batch, names: Names, size: int
) -> int:
    """Append consecutive features that have no ``:value`` to ``out``, and return their number.

    Each gets ``value``. ``size`` is the number of features already in ``out``, and ``cursor`` is
    the index in ``names.delimiters`` of the delimiter that ends the first name.
    """
    places, added, goes_on = names.delimiters.places, 0, True
    while goes_on:
        starts = load(places, cursor + added - 1, _WORDS) + 1
        ends = load(places, cursor + added, _WORDS)
        _add(starts, ends, seed, broadcast(value, _FLOATS), out, names, size + added)
        count, goes_on = _leading(
            ends > starts, load(names.delimiters.kinds, cursor + added, _KINDS)
        )
        added += count
    return added


@jit
def _every_other(array: Array, at: int, like: Vector) -> tuple[Vector, Vector]:
    return unzip(load(array, at, like), load(array, at + _AT_ONCE, like))


@jit
def add_pairs(
    text: Array,
    cursor: int,
    seed: np.uint32,
    scale: np.float32,
    out: Batch,
    names: Names,
    size: int,
) -> tuple[int, int]:
    """Add consecutive features of the form ``name:decimal`` to ``out``, except those of value 0.

    ``cursor`` is the index of the first colon in ``names.delimiters``. Return how many features
    were read, including the zeros, and the new number of features in ``out``.
    """
    read, goes_on = 0, True
    while goes_on:
        starts = _every_other(names.delimiters.places, cursor + 2 * read - 1, _WORDS)[0] + 1
        colons, ends = _every_other(names.delimiters.places, cursor + 2 * read, _WORDS)
        middles, enders = _every_other(names.delimiters.kinds, cursor + 2 * read, _KINDS)
        numbers, is_decimal = decimal_lanes(text, colons + 1, ends - colons - 1)
        count, goes_on = _leading((middles == COLON) & (colons > starts) & is_decimal, enders)
        values, is_kept, kept = numbers * scale, numbers != 0, count
        zeros = lane_bits(~is_kept) & np.uint64((1 << count) - 1)
        if zeros:
            starts, colons = compress(starts, is_kept), compress(colons, is_kept)
            values, kept = compress(values, is_kept), count - count_ones(zeros)
        _add(starts, colons, seed, values, out, names, size)
        read, size = read + count, size + kept
    return read, size


_SAFE_SCALES = 1e-12, 1e12  # With these, a plain decimal can neither vanish nor overflow.
_AFFIX_BASE = 13903957
_NAN, _INF, _INFINITY = (np.frombuffer(word, np.uint8) for word in (b"nan", b"inf", b"infinity"))
_PLUS, _MINUS = b"+-"
SHAPES = np.full(256, ord("#"), np.uint8)
for _first, _last, _shape in (b"090", b"aza", b"AZA", b"..."):
    SHAPES[_first : _last + 1] = _shape


@jit
def read_name(
    text: Array, start: int, end: int, grammar: Grammar
) -> tuple[int, int, np.uint32, float, Fault]:
    """Parse a namespace's name, ``text[start:end]``, and any ``:scale`` after it.

    Return the offset at which parsing stopped, the namespace's id, the hash that seeds its
    features, its scale (1 by default), and a `Fault`, which is `Fault.NONE` on success.
    """
    identity = text[start] if end > start else SPACE
    if end - start > 1:
        seed = hash_name(text, start, end, grammar.hash_seed, grammar.hash_all)
    else:
        seed = grammar.letter_seeds[identity] if end > start else np.uint32(grammar.default_seed)
    identity = grammar.renamed[identity] if end > start else identity
    if len(grammar.whole_names):
        whole_name_id = look_up(grammar.whole_names, murmur(text, start, end, 0))
        identity = whole_name_id if whole_name_id >= 0 else identity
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
def add_feature(
    start: int, end: int, seed: np.uint32, value: np.float32, out: Batch, names: Names, size: int
) -> int:
    names.starts[size], names.lengths[size] = start, end - start
    out.hashes[size], out.values[size] = seed, value
    return size + (value != 0)


@jit
def read_features(
    text: Array,
    at: int,
    cursor: int,
    seed: np.uint32,
    scale: Any,
    hash_all: bool,
    out: Batch,
    names: Names,
    size: int,
) -> tuple[int, int, int, Fault]:
    """Parse one namespace's features into ``out``, from ``at`` up to a bar or the line's end.

    Return the offset at which parsing stopped, the new ``cursor`` into the delimiters, the new
    number of features in ``out``, and a `Fault`, which is `Fault.NONE` on success.
    """
    delimiters, nameless = names.delimiters, 0
    tries_strides = _SAFE_SCALES[0] < abs(scale) < _SAFE_SCALES[1]
    while True:
        while place_of(delimiters, cursor) < at:  # Inside a value that has been read.
            cursor += 1
        stop = end = place_of(delimiters, cursor)
        kinds, taken = delimiters.kinds, 0
        if tries_strides and end > at:
            if kinds[cursor] == SPACE and kinds[cursor + 1] != COLON:
                taken = add_words(cursor, seed, scale, out, names, size)
                size += taken
            elif kinds[cursor] == kinds[cursor + 2] == kinds[cursor + 4] == COLON:
                pairs, size = add_pairs(text, cursor, seed, scale, out, names, size)
                taken, tries_strides = 2 * pairs, pairs > 1
        if taken:
            cursor += taken - 1
            stop = place_of(delimiters, cursor)
        elif kinds[cursor] == COLON:
            value_start = skip_blanks(text, end + 1)
            stop, number = read_number(text, value_start)
            if stop > value_start:
                value = np.float32(number) * scale
                if not ends_word(text[stop]):
                    return at, cursor, size, Fault.VALUE
                if not abs(value) <= LARGEST_FLOAT:
                    return at, cursor, size, Fault.NOT_FINITE
                size = add_feature(at, end, seed + nameless * (end == at), value, out, names, size)
                nameless += end == at
            else:  # A string value is a name of its own, seeded by the feature's.
                stop = word_end(text, value_start)
                if _names_no_number(text, value_start, stop):
                    return at, cursor, size, Fault.NOT_FINITE
                name_hash = hash_name(text, at, end, seed, hash_all)
                size = add_feature(value_start, stop, name_hash, np.float32(1), out, names, size)
        elif end > at:
            size = add_feature(at, end, seed, scale, out, names, size)
        if not is_blank(text[stop]):
            return stop, cursor, size, Fault.NONE
        at, cursor = stop + 1, cursor + 1


@jit
def _name_of(text: Array, names: Names, feature: int) -> tuple[int, int]:
    """Return the start and the end of a feature's name in the text.

    For a feature with a string value, such as ``city:Rome``, the name is ``city``.
    """
    start = int(np.int64(names.starts[feature]))
    before = start - 1
    while is_blank(text[before]):
        before -= 1
    if text[before] != COLON:
        return start, start + names.lengths[feature]
    start = before
    while not ends_word(text[start - 1]):
        start -= 1
    return start, before


@jit
def _hash_now(text: Array, span: tuple[int, int], hash_all: bool, out: Batch, names: Names) -> None:
    """Hash the names of the features ``span[0]:span[1]`` now, and not later with all the others.

    Their ``names.lengths`` are set to 0, which marks their hashes as final.
    """
    hash_spans(text, names.starts, names.lengths, out.hashes, span[0], span[1], hash_all)
    for feature in range(span[0], span[1]):
        names.lengths[feature] = 0


@jit
def add_affixes(
    text: Array,
    span: tuple[int, int],
    identity: int,
    seed: np.uint32,
    grammar: Grammar,
    out: Batch,
    names: Names,
) -> int:
    """Append to ``out`` the ``--affix`` prefixes and suffixes of one namespace's features.

    ``span`` has the start and end of those features, which must be the last in ``out``, and
    ``identity`` is their namespace id. Return the new number of features in ``out``.
    """
    size = span[1]
    for feature in range(span[0], span[1] if len(grammar.affixes) else span[0]):
        start, end = _name_of(text, names, feature)
        for affix in grammar.affixes:
            if affix.namespace == identity and end > start:
                length = min(abs(affix.length), end - start)
                first = start if affix.length > 0 else end - length
                size = add_feature(
                    first, first + length, seed, out.values[feature], out, names, size
                )
    _hash_now(text, (span[1], size), grammar.hash_all, out, names)
    feature = span[1]
    while feature < size:
        for affix in grammar.affixes:
            if affix.namespace == identity:
                kind = 2 * abs(affix.length) + (affix.length > 0)
                out.hashes[feature] *= _AFFIX_BASE + kind * NGRAM_PRIME
                feature += 1
    return size


@jit
def add_spellings(
    text: Array, span: tuple[int, int], seed: np.uint32, out: Batch, names: Names, size: int
) -> int:
    """Append a ``--spelling`` feature for each feature ``span[0]:span[1]``; return the new size.

    Capitals become ``A``, small letters ``a`` and digits ``0``. Dots stay, and the rest is ``#``.
    """
    first, end = size, 0
    for feature in range(span[0], span[1]):
        start, end = _name_of(text, names, feature)
        size = add_feature(start, end, seed, out.values[feature], out, names, size)
    for at in range(names.starts[first], end):
        names.shape[at] = SHAPES[text[at]]
    _hash_now(names.shape, (first, size), False, out, names)
    return size


@jit
def add_entries(
    text: Array,
    span: tuple[int, int],
    identity: int,
    grammar: Grammar,
    out: Batch,
    names: Names,
    size: int,
    counts: np.record,
) -> int:
    """Append to ``out`` what the ``--dictionary`` files list for the words ``span[0]:span[1]``.

    Return the new size of ``out``. Features that do not fit are only counted, in ``counts``, so
    that the caller can make room and parse again.
    """
    dictionary_table = grammar.dictionary
    for feature in range(span[0], span[1]):
        start, end = _name_of(text, names, feature)
        for entry in entries_near(dictionary_table, text, start, end):
            if is_entry_of(dictionary_table, entry, identity, text, (start, end)):
                first = dictionary_table.feature_offsets[entry]
                last = dictionary_table.feature_offsets[entry + 1]
                counts.entries += last - first
                for at in range(first, last if counts.entries <= counts.entry_room else first):
                    hash_, value = dictionary_table.hashes[at], dictionary_table.values[at]
                    size = add_feature(start, start, hash_, value, out, names, size)
    return size
