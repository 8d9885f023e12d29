"""Words as integer ids, so that kernels can compare them and facts about them are found once."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from features.hashing import SPANS_AT_ONCE, TEXT_PADDING, hash_names, hash_spans, padded
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, lane_bits, load, trailing_zeros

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
_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)


def unescape(text: str) -> str:
    """Undo Moses' escapes.

    >>> unescape("&amp;lt; &apos;s")
    "&lt; 's"
    """
    return _ESCAPE.sub(lambda found: _ESCAPES[found[0]], text) if "&" in text else text


def composed(text: str) -> str:
    """Unicode's NFC, the one spelling that canonically equal texts share."""
    return unicodedata.normalize("NFC", text)


def canonical(word: str) -> str:
    """The spelling by which a word is compared: without Moses' escapes, and in NFC.

    >>> canonical("z\\u0307&apos;") == "ż'"
    True
    """
    return composed(unescape(word))


class _Spellings(NamedTuple):
    """A hash table of byte strings, numbered in order of arrival."""

    slots: Array  # int32, a spelling's number, or -1
    pool: Array  # uint8, the spellings, each followed by a line feed
    starts: Array  # int64, each one's place in the pool

    @classmethod
    def empty(cls, capacity: int, pool_size: int) -> _Spellings:
        slots = np.full(2 << capacity.bit_length(), -1, np.int32)
        pool = np.zeros(pool_size + TEXT_PADDING, np.uint8)
        return cls(slots, pool, np.zeros(capacity + 1, np.int64))


@jit
def _same_bytes(left: Array, left_start: int, right: Array, right_start: int, size: int) -> bool:
    for at in range(0, size, _WIDTH):
        differing = load(left, left_start + at, _BYTES) != load(right, right_start + at, _BYTES)
        if trailing_zeros(lane_bits(differing)) < min(_WIDTH, size - at):
            return False
    return True


@kernel
def _number_spans(
    table: _Spellings, count: int, text: Array, starts: Array, lengths: Array, numbers: Array
) -> int:
    """Number each span, adding new ones to the table. Returns the table's new count."""
    spans, mask = len(starts) - SPANS_AT_ONCE, len(table.slots) - 1
    hash_spans(text, starts, lengths, numbers, 0, spans)
    for span in range(spans):
        slot, start, size = numbers[span] & mask, starts[span], lengths[span]
        while True:
            number = table.slots[slot]
            if number < 0:
                number = table.slots[slot] = count
                place = table.starts[count]
                for at in range(size):
                    table.pool[place + at] = text[start + at]
                table.pool[place + size] = 10
                count += 1
                table.starts[count] = place + size + 1
                break
            place = table.starts[number]
            is_as_long = table.starts[number + 1] - place - 1 == size
            if is_as_long and _same_bytes(table.pool, place, text, start, size):
                break
            slot = (slot + 1) & mask
        numbers[span] = number
    return count


def _number(
    table: _Spellings, count: int, text: Array, starts: Array, lengths: Array
) -> tuple[Array, int]:
    columns = np.zeros((3, len(starts) + SPANS_AT_ONCE), np.uint32)
    columns[0, : len(starts)], columns[1, : len(starts)] = starts, lengths
    count = _number_spans(table, count, text, *columns)
    return columns[2, : len(starts)], count


class Vocabulary:
    """Gives each distinct word the next id. Spellings that are `canonical`ly equal share one.

    It only grows, and threads may share it: take ``len()`` once and use that many entries.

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
        self._spellings = _Spellings.empty(0, 0)
        self._id_of_spelling = np.empty(0, np.int32)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.hashes)

    def add(self, words: Iterable[str]) -> Array:
        """The id of each word, as int32."""
        with self._lock:
            return self._add(words)

    def add_spans(self, text: Array, starts: Array, lengths: Array) -> Array:
        """As `add`, for spans of padded bytes. Raises `UnicodeDecodeError` if not UTF-8."""
        with self._lock:
            known = len(self._id_of_spelling)
            self._make_room(known, len(starts), int(lengths.sum()))
            table = self._spellings
            numbers, count = _number(table, known, text, starts, lengths)
            if count > known:
                spellings = table.pool[table.starts[known] : table.starts[count] - 1].tobytes()
                try:
                    new_ids = self._add(spellings.decode().split("\n"))
                except UnicodeDecodeError:
                    table.slots[table.slots >= known] = -1
                    raise
                self._id_of_spelling = np.concatenate([self._id_of_spelling, new_ids])
            return self._id_of_spelling.take(numbers)

    def _add(self, words: Iterable[str]) -> Array:
        ids = []
        for word in map(self._clean, words):
            ids.append(self._ids.setdefault(word, len(self.words)))
            if ids[-1] == len(self.words):
                self.words.append(word)
        if new_words := self.words[len(self.hashes) :]:
            self.has_spaced_words |= bool(_SPACE.search("".join(new_words)))
            self.hashes = np.concatenate([self.hashes, hash_names(new_words)])
        return np.array(ids, np.int32)

    def _make_room(self, known: int, spans: int, size: int) -> None:
        old = self._spellings
        used = int(old.starts[known])
        needed = used + size + spans
        if known + spans >= len(old.starts) or needed + TEXT_PADDING > len(old.pool):
            capacity = max(2 * known + spans + spans // 4, len(old.starts))
            self._spellings = _Spellings.empty(capacity, max(2 * needed, len(old.pool)))
            starts = old.starts[: known + 1]
            text = padded(old.pool[:used].tobytes())
            _number(self._spellings, 0, text, starts[:-1], np.diff(starts) - 1)
