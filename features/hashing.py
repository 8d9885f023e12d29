"""The one hash: MurmurHash3 (x86, 32-bit), and VW's ways of combining two hashes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import (
    Lanes,
    Vector,
    first_lane,
    gather_words,
    lane_bits,
    load,
    store,
    where,
)
from features.numbers import whole_number

CONSTANT_HASH = 11650396
INTERACTION_PRIME = 16777619
NGRAM_PRIME = 27942141

#: Kernels read whole vectors, so text needs this many spare bytes after its end.
TEXT_PADDING = 128
#: `hash_spans` works on this many names at once; its arrays need as many spare entries.
SPANS_AT_ONCE = 16

_ONE_NAME = Lanes(np.uint32, 1)
_MANY_NAMES = Lanes(np.uint32, SPANS_AT_ONCE)


@jit
def interact(left: Any, right: Any) -> np.uint32:
    """The hash of the product of two features."""
    return np.uint32(np.uint32(left) * np.uint32(INTERACTION_PRIME) ^ np.uint32(right))


@jit
def extend_ngram(prefix: Any, following: Any) -> np.uint32:
    """The hash of an n-gram with one more feature."""
    return np.uint32(np.uint32(prefix) * np.uint32(NGRAM_PRIME) + np.uint32(following))


@jit
def _rotate_left(words: Vector, bits: int) -> Vector:
    return (words << bits) | (words >> (32 - bits))


@jit
def _absorb(state: Vector, word: Vector, lengths: Vector, offset: int) -> Vector:
    """Mix in the word at ``offset`` of each name, which may be whole, partial or past its end."""
    is_whole = lengths >= offset + 4
    tail_bytes = where(lengths > offset, lengths & 3, 0)
    word = where(is_whole, word, word & ((1 << (tail_bytes << 3)) - 1))
    state ^= _rotate_left(word * 0xCC9E2D51, 15) * 0x1B873593
    return where(is_whole, _rotate_left(state, 13) * 5 + 0xE6546B64, state)


@jit
def _murmur_lanes(text: Array, starts: Vector, lengths: Vector, state: Vector) -> Vector:
    """Hash one name per lane. Masks replace the branches on length that would be mispredicted."""
    offset = 0
    while lane_bits(lengths > offset):
        words = gather_words(text, starts + where(lengths > offset, offset, lengths))
        state = _absorb(state, words[0], lengths, offset)
        state = _absorb(state, words[1], lengths, offset + 4)
        state = _absorb(state, words[2], lengths, offset + 8)
        state = _absorb(state, words[3], lengths, offset + 12)
        offset += 16
    state ^= lengths
    state = (state ^ (state >> 16)) * 0x85EBCA6B
    state = (state ^ (state >> 13)) * 0xC2B2AE35
    return state ^ (state >> 16)


@jit
def murmur(text: Array, start: int, end: int, seed: Any) -> Any:
    """The hash of ``text[start:end]``. The text must be padded."""
    zero: Vector = _ONE_NAME
    return first_lane(_murmur_lanes(text, zero + start, zero + (end - start), zero + seed))


@jit
def hash_spans(
    text: Array, starts: Array, lengths: Array, hashes: Array, start: int, end: int
) -> None:
    """Replace each seed in ``hashes`` by the hash of its span; an empty span keeps it."""
    for spare in range(end, end + SPANS_AT_ONCE):
        starts[spare] = lengths[spare] = 0
    for at in range(start, end, SPANS_AT_ONCE):
        sizes, seeds = load(lengths, at, _MANY_NAMES), load(hashes, at, _MANY_NAMES)
        if lane_bits(sizes > 0):
            hashed = _murmur_lanes(text, load(starts, at, _MANY_NAMES), sizes, seeds)
            store(hashes, at, where(sizes > 0, hashed, seeds))


@jit
def hash_name(text: Array, start: int, end: int, seed: Any, hash_all: bool) -> Any:
    """VW's hash of a name: digits stand for themselves, unless ``hash_all``."""
    number = -1 if hash_all else whole_number(text, start, end)
    is_number = number >= 0 or start == end  # An empty name keeps its seed.
    return np.uint32(max(number, 0) + seed) if is_number else murmur(text, start, end, seed)


@kernel
def _hash_names(text: Array, offsets: Array, hash_all: bool, hashes: Array) -> None:
    for name in range(len(hashes)):
        hashes[name] = hash_name(text, offsets[name], offsets[name + 1], hashes[name], hash_all)


@kernel
def _hash_nothing(text: Array, seed: int) -> int:
    return murmur(text, 0, 0, seed)


def default_namespace_hash(seed: int) -> int:
    """VW hashes the default namespace's empty name, unlike a feature's."""
    return _hash_nothing(padded(b""), seed) if seed else 0


def padded(text: bytes) -> Array:
    """Bytes as an array that kernels may read past the end of."""
    return np.frombuffer(text + bytes(TEXT_PADDING), np.uint8)


def hash_names(names: Iterable[str | bytes], seeds: Any = 0, hash_all: bool = True) -> Array:
    """The hash of each name, from one seed or one per name.

    >>> hash_names(["a"]).tolist()
    [1009084850]
    """
    encoded = [it.encode(errors="surrogateescape") if isinstance(it, str) else it for it in names]
    offsets = np.zeros(len(encoded) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
    hashes = np.full(len(encoded), seeds, np.uint32)
    _hash_names(padded(b"".join(encoded)), offsets, hash_all, hashes)
    return hashes
