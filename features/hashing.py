"""The one hash: MurmurHash3 (x86, 32-bit), and VW's ways of combining two hashes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from features.batch import offsets_of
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
from features.numbers import whole_number_lanes

CONSTANT_HASH = 11650396
INTERACTION_PRIME = 16777619
NGRAM_PRIME = 27942141

#: Kernels read whole vectors, so text needs this many spare bytes after its end.
TEXT_PADDING = 256
#: `hash_spans` works on this many names at once; its arrays need as many spare entries.
SPANS_AT_ONCE = 16

_DIGIT_ZERO = ord("0")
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
def _hash_lanes(
    text: Array, starts: Vector, lengths: Vector, seeds: Vector, hash_all: bool
) -> Vector:
    """VW's hash of names: digits stand for themselves, unless ``hash_all``; no name is the seed."""
    if not hash_all and lane_bits((gather_words(text, starts)[0] & 0xFF) - _DIGIT_ZERO <= 9):
        number, is_number = whole_number_lanes(text, starts, lengths)
        seeds, lengths = where(is_number, seeds + number, seeds), where(is_number, 0, lengths)
    if not lane_bits(lengths > 0):
        return seeds
    return where(lengths > 0, _murmur_lanes(text, starts, lengths, seeds), seeds)


@jit
def hash_name(text: Array, start: int, end: int, seed: Any, hash_all: bool) -> Any:
    zero: Vector = _ONE_NAME
    return first_lane(_hash_lanes(text, zero + start, zero + (end - start), zero + seed, hash_all))


@jit
def hash_spans(
    text: Array,
    starts: Array,
    lengths: Array,
    hashes: Array,
    start: int,
    end: int,
    hash_all: bool = True,
) -> None:
    """Replace the seeds ``hashes[start:end]`` by the hashes of their spans."""
    for spare in range(end, end + SPANS_AT_ONCE):
        starts[spare] = lengths[spare] = 0
    for at in range(start, end, SPANS_AT_ONCE):
        places, sizes = load(starts, at, _MANY_NAMES), load(lengths, at, _MANY_NAMES)
        store(hashes, at, _hash_lanes(text, places, sizes, load(hashes, at, _MANY_NAMES), hash_all))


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
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    hashes = np.full(len(encoded), seeds, np.uint32)
    _hash_names(padded(b"".join(encoded)), offsets, hash_all, hashes)
    return hashes
