"""This module gives words integer ids, so that Numba kernels can compare them.

`Vocabulary` assigns the ids, and `PerWord` caches whatever is computed from each word. `Coded`
holds a column of strings as ids, and `table_text` joins such columns into text.
"""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple, TypeAlias

import numpy as np

from features.hashing import SPANS_AT_ONCE, TEXT_PADDING, hash_names, hash_spans, padded
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, lane_bits, load, store, trailing_zeros
from features.key_table import KeyTable, find, insert, key_count
from features.spans import offsets_of

_ESCAPES = {
    "&amp;": "&",
    "&#124;": "|",
    "&bar;": "|",
    "&lt;": "<",
    "&gt;": ">",
    "&apos;": "'",
    "&quot;": '"',
    "&#91;": "[",
    "&bra;": "[",
    "&#93;": "]",
    "&ket;": "]",
}
_ESCAPE = re.compile("|".join(_ESCAPES))
_SPACE = re.compile(r"\s")
_LEAST_ROOM = 4096
_NEXT_KEY = np.uint64(1 << 32)
_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)


def unescape(text: str) -> str:
    """Undo Moses' escapes.

    >>> unescape("&amp;lt; &apos;s")
    "&lt; 's"
    """
    return _ESCAPE.sub(lambda match: _ESCAPES[match[0]], text) if "&" in text else text


def composed(text: str) -> str:
    """Return the text in Unicode's NFC, which joins letters and their accents where it can."""
    return unicodedata.normalize("NFC", text)


def lowered(text: str) -> str:
    """Return the text in NFC and lower case, for comparing forms whatever their letter case."""
    return composed(text).lower()


def canonical(word: str) -> str:
    """Return the spelling by which a word is compared: without Moses' escapes, and in NFC.

    >>> canonical("z\\u0307&apos;") == "ż'"
    True
    """
    return composed(unescape(word))


class _Spellings(NamedTuple):
    """`_Spellings` holds byte strings, numbered from 0 in order of arrival."""

    table: KeyTable  # Keyed by hash. After a collision, the key's upper 32 bits count up.
    pool: Array  # uint8, the spellings, each followed by a line feed
    starts: Array  # int64, each one's place in the pool

    def copied(self, count: int, size: int) -> _Spellings:
        """Copy the first ``count`` strings to a table with room for a new one of ``size`` bytes."""
        used, room = self.starts[count], max(4 * count, _LEAST_ROOM)
        pool = np.zeros(max(4 * used, 16 * room) + size + TEXT_PADDING, np.uint8)
        starts = np.zeros(room + 1, np.int64)
        pool[:used], starts[: count + 1] = self.pool[:used], self.starts[: count + 1]
        return _Spellings(self.table.copied(count, room), pool, starts)


_NO_SPELLINGS = _Spellings(KeyTable.with_room(0), np.empty(0, np.uint8), np.zeros(1, np.int64))


@jit
def same_bytes(left: Array, left_start: int, right: Array, right_start: int, size: int) -> bool:
    for at in range(0, size, _WIDTH):
        differing = load(left, left_start + at, _BYTES) != load(right, right_start + at, _BYTES)
        if trailing_zeros(lane_bits(differing)) < min(_WIDTH, size - at):
            return False
    return True


@kernel
def _hash_all(text: Array, starts: Array, lengths: Array, hashes: Array) -> None:
    hash_spans(text, starts, lengths, hashes, 0, len(starts) - SPANS_AT_ONCE)


@kernel
def _number_spans(
    known: _Spellings, text: Array, starts: Array, lengths: Array, numbers: Array, first: int
) -> int:
    """Look up the words of ``text`` in the table ``known``, adding those that are new.

    ``numbers`` has each word's hash, which is overwritten by its index in the table. Start at index
    ``first``, and return the index at which to resume: the work stops early if the table is full.
    """
    table, pool, places = known.table, known.pool, known.starts
    count = key_count(table)
    for span in range(first, len(starts) - SPANS_AT_ONCE):
        key, start, size = np.uint64(numbers[span]), starts[span], lengths[span]
        number = find(table, key) - 1 if count else -1
        while number >= 0:
            is_as_long = places[number + 1] - places[number] - 1 == size
            if is_as_long and same_bytes(pool, places[number], text, start, size):
                break
            key += _NEXT_KEY
            number = find(table, key) - 1
        if number < 0:
            place = places[count]
            if count + 1 == len(places) or place + size + TEXT_PADDING > len(pool):
                return span
            for at in range(size):
                pool[place + at] = text[start + at]
            pool[place + size] = 10
            number, count = count, insert(table, key)
            places[count] = place + size + 1
        numbers[span] = number
    return len(starts) - SPANS_AT_ONCE


class Vocabulary:
    """A `Vocabulary` numbers distinct words from 0, in the order in which they are added.

    Spellings share an id if ``clean`` makes them equal. The default is `canonical`, and
    ``clean=str`` keeps all spellings apart. A vocabulary only grows, and threads may share it:
    since another thread may add words, take ``len()`` once and read only that many entries.

    >>> vocabulary = Vocabulary()
    >>> vocabulary.add(["a", "&amp;", "a", "&"]).tolist(), vocabulary.words
    ([0, 1, 0, 1], ['a', '&'])
    """

    def __init__(self, clean: Callable[[str], str] = canonical) -> None:
        self.words: list[str] = []
        #: Each word's hash, which unlike its id is the same in every vocabulary.
        self.hashes = np.empty(0, np.uint32)
        #: Whether a word holds, say, a no-break space: BLEU splits there, and Moses does not.
        self.has_spaced_words = False
        self._clean = clean
        self._ids: dict[str, int] = {}
        self._spellings = _NO_SPELLINGS
        self._id_of_spelling = np.empty(0, np.int32)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.hashes)

    def add(self, words: Iterable[str]) -> Array:
        """Add any new words, and return the id of each word as int32."""
        with self._lock:
            return self._add(words)

    def hash(self, words: Iterable[str]) -> Array:
        """Return each word's hash. The words are added, so a hash can be traced to its word."""
        ids = self.add(words)
        return self.hashes.take(ids)

    def add_spans(self, text: Array, starts: Array, lengths: Array) -> Array:
        """Add the words ``text[start : start + length]`` as `add` does, and return their ids.

        ``text`` is bytes from `padded`. Raise `UnicodeDecodeError` if a word is not UTF-8.
        """
        with self._lock:
            known = len(self._id_of_spelling)
            numbers = self._number(text, starts, lengths)
            table, pool, places = self._spellings
            if table.size > known:
                spellings = pool[places[known] : places[table.size] - 1].tobytes()
                try:
                    new_ids = self._add(spellings.decode().split("\n"))
                except UnicodeDecodeError:
                    self._spellings = self._spellings.copied(known, 0)
                    raise
                self._id_of_spelling = np.concatenate([self._id_of_spelling, new_ids])
            return self._id_of_spelling.take(numbers)

    def _number(self, text: Array, starts: Array, lengths: Array) -> Array:
        count, done = len(starts), 0
        columns = np.zeros((3, count + SPANS_AT_ONCE), np.uint32)
        columns[0, :count], columns[1, :count] = starts, lengths
        starts, lengths, numbers = columns
        _hash_all(text, starts, lengths, numbers)
        while (
            done := _number_spans(self._spellings, text, starts, lengths, numbers, done)
        ) < count:
            self._spellings = self._spellings.copied(self._spellings.table.size, int(lengths[done]))
        return numbers[:count]

    def _add(self, words: Iterable[str]) -> Array:
        cleaned = list(words if self._clean is str else map(self._clean, words))
        if new := list(filterfalse(self._ids.__contains__, dict.fromkeys(cleaned))):
            hashes = np.concatenate([self.hashes, hash_names(new)])
            self._ids.update(zip(new, range(len(self), len(hashes))))
            self.has_spaced_words |= bool(_SPACE.search("".join(new)))
            self.words += new
            self.hashes = hashes  # This is set last, since other threads go by its length.
        return np.fromiter(map(self._ids.__getitem__, cleaned), np.int32, len(cleaned))


class PerWord:
    """A `PerWord` table caches what ``describe`` returns for each word of a growing vocabulary.

    ``describe`` takes a list of words and returns a row for each. Threads may share the table.
    """

    def __init__(self, vocabulary: Vocabulary, describe: Callable[[list[str]], Array]) -> None:
        self._vocabulary, self._describe = vocabulary, describe
        self._rows, self._lock = describe([]), threading.Lock()

    def rows(self) -> Array:
        with self._lock:
            if new := self._vocabulary.words[len(self._rows) : len(self._vocabulary)]:
                self._rows = np.concatenate([self._rows, self._describe(new)])
            return self._rows


class Coded(NamedTuple):
    """A `Coded` is a column of strings held as ids, so that its rows need no Python objects.

    The string in row ``n`` is ``names[ids[n]]``.
    """

    names: Sequence[str]
    ids: Array

    @classmethod
    def numbers(cls, numbers: Array) -> Coded:
        """Return a column with each of the small, non-negative ``numbers`` as a decimal string."""
        return cls(list(map(str, range(numbers.max(initial=0) + 1))), numbers)

    @classmethod
    def constant(cls, name: str, count: int) -> Coded:
        return cls([name], np.zeros(count, np.int32))

    def spelled(self, spell: Callable[[str], str]) -> Coded:
        return Coded(list(map(spell, self.names)), self.ids)


Column: TypeAlias = list[str] | Coded


class OtherLines(NamedTuple):
    """`OtherLines` holds the lines between the rows of a table, such as comments and blanks."""

    lines: list[str]  # Without line ends.
    places: Array  # int64, the number of rows before each


def named(names: Sequence[str], ids: Array) -> list[str]:
    """Return the list of ``names[i]`` for each ``i`` in ``ids``."""
    if len(ids) > len(names):  # Then an array of the names is worth building.
        return np.array(names[:], object)[ids].tolist()
    return list(map(names.__getitem__, ids.tolist()))


def numbered(values: list[str], names: list[str]) -> Array:
    """Return each value's index among the names, or -1 if the value is not among them."""
    ids = Vocabulary(clean=str).add([*names, *values])[len(names) :]
    return np.where(ids < len(names), ids, np.int32(-1))


def coded(column: Column) -> Coded:
    """Return the column as a `Coded`: the distinct strings that it uses, and each row's index."""
    if isinstance(column, Coded):
        is_used = np.zeros(len(column.names), bool)
        is_used[column.ids] = True
        renumbered = np.cumsum(is_used, dtype=np.int32) - 1
        return Coded(named(column.names, np.flatnonzero(is_used)), renumbered.take(column.ids))
    names = Vocabulary(clean=str)
    return Coded(names.words, names.add(column))


class _Pool(NamedTuple):
    """A `_Pool` holds the strings that `table_text` copies from, as one array of bytes.

    The table's `OtherLines` come first, and then each column's distinct strings (`Coded.names`).
    """

    text: Array  # uint8, padded
    starts: Array  # Where each line or name starts in the text.
    firsts: Array  # Each column's first name.


@jit
def _append(pool: _Pool, item: int, text: Array, end: int) -> int:
    start, size = pool.starts[item], pool.starts[item + 1] - pool.starts[item]
    for at in range(0, size, _WIDTH):
        store(text, end + at, load(pool.text, start + at, _BYTES))
    return end + size


@kernel
def _write_table(pool: _Pool, cells: Array, places: Array, text: Array) -> None:
    end, line, rows = 0, 0, cells.shape[1]
    for row in range(rows + 1):
        while line < len(places) and places[line] == row:
            end, line = _append(pool, line, text, end), line + 1
        for column in range(len(cells) if row < rows else 0):
            end = _append(pool, pool.firsts[column] + cells[column, row], text, end)


def table_text(columns: Sequence[Coded], others: OtherLines) -> bytes:
    """Join the columns row by row into UTF-8 text, with the lines of ``others`` between rows.

    Nothing is put between values, so the columns' strings must include any tabs and line ends.

    >>> ends = Coded([" ", "\\n"], np.array([0, 1, 1]))
    >>> table_text([coded(["a", "b", "a"]), ends], OtherLines(["#"], np.array([2])))
    b'a b\\n#\\na\\n'
    """
    groups = [[f"{line}\n" for line in others.lines], *(column.names for column in columns)]
    items = list(map(str.encode, chain.from_iterable(groups)))
    sizes = np.fromiter(map(len, items), np.int64, len(items))
    firsts = offsets_of(list(map(len, groups)))[1:]
    cells = np.array([column.ids for column in columns], np.int32)
    # Unlike indexing, counting fails on any id that would take the kernel out of bounds.
    uses = [np.bincount(ids, minlength=len(names)) for names, ids in columns]
    size = np.concatenate([np.ones(len(others.lines), np.int64), *uses]) @ sizes
    text = np.empty(size + _WIDTH, np.uint8)
    pool = _Pool(padded(b"".join(items)), offsets_of(sizes), firsts)
    _write_table(pool, cells, others.places, text)
    return text[:size].tobytes()
