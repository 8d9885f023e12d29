"""This module has MurmurHash3 (x86, 32-bit), and VW's ways of combining two hashes."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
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
    rotate_left,
    store,
    where,
)
from features.numbers import whole_number_lanes
from features.spans import offsets_of

CONSTANT_HASH = 11650396
INTERACTION_PRIME = 16777619
NGRAM_PRIME = 27942141

#: Kernels read whole vectors, so text needs this many spare bytes after its end.
TEXT_PADDING = 256
#: `hash_spans` works on this many names at once; its arrays need as many spare entries.
SPANS_AT_ONCE = 32

_SHORT_NAME, _NAMES_KEPT = 256, 1 << 16
_DIGIT_ZERO = ord("0")
_ONE_NAME = Lanes(np.uint32, 1)
_MANY_NAMES = Lanes(np.uint32, SPANS_AT_ONCE)


@jit
def interact(left: int | np.uint32 | Array, right: int | np.uint32 | Array) -> np.uint32:
    """Return the hash of the product of two features."""
    return np.uint32(np.uint32(left) * np.uint32(INTERACTION_PRIME) ^ np.uint32(right))


@jit
def extend_ngram(prefix: np.uint32, following: np.uint32) -> np.uint32:
    """Return the hash of an n-gram that is extended by one more feature."""
    return np.uint32(np.uint32(prefix) * np.uint32(NGRAM_PRIME) + np.uint32(following))


@jit
def uniform(number: int) -> float:
    """Return a pseudo-random float from 0 to 1, which depends only on ``number``."""
    mixed = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(11)) * 2.0**-53


@jit
def _scramble(word: Vector) -> Vector:
    return rotate_left(word * 0xCC9E2D51, 15) * 0x1B873593


@jit
def _murmur_lanes(
    text: Array, starts: Vector, lengths: Vector, state: Vector, words: tuple[Vector, ...]
) -> Vector:
    """Return the MurmurHash3 of several names at once, one in each lane of the SIMD vectors.

    ``starts`` and ``lengths`` locate the names in ``text``, and ``state`` has their seeds.
    ``words`` has the first 16 bytes of each name, already loaded as four 32-bit words.
    """
    offset, tail = 0, words[0]
    while True:
        for index in range(4):
            tail, offset = where(lengths >= offset, words[index], tail), offset + 4
            mixed = rotate_left(state ^ _scramble(words[index]), 13) * 5 + 0xE6546B64
            state = where(lengths >= offset, mixed, state)
        if not lane_bits(lengths > offset):
            break
        words = gather_words(text, where(lengths > offset, starts + offset, starts))
    state ^= _scramble(tail & ((1 << ((lengths & 3) << 3)) - 1)) ^ lengths
    state = (state ^ (state >> 16)) * 0x85EBCA6B
    state = (state ^ (state >> 13)) * 0xC2B2AE35
    return state ^ (state >> 16)


@jit
def murmur(text: Array, start: int, end: int, seed: int) -> Any:
    """Return the MurmurHash3 of ``text[start:end]``. The text must be padded as by `padded`."""
    zero: Vector = _ONE_NAME
    words = gather_words(text, zero + start)
    return first_lane(_murmur_lanes(text, zero + start, zero + (end - start), zero + seed, words))


@jit
def _hash_lanes(
    text: Array, starts: Vector, lengths: Vector, seeds: Vector, hash_all: bool
) -> Vector:
    """Hash several names at once as VW does, one in each lane of the vectors.

    A name that is a whole number hashes to that number plus its seed, unless ``hash_all`` is set.
    An empty name hashes to its seed.
    """
    words = gather_words(text, starts)
    if not hash_all and lane_bits((words[0] & 0xFF) - _DIGIT_ZERO <= 9):
        number, is_number = whole_number_lanes(text, starts, lengths, words[0])
        seeds, lengths = where(is_number, seeds + number, seeds), where(is_number, 0, lengths)
    if not lane_bits(lengths > 0):
        return seeds
    return where(lengths > 0, _murmur_lanes(text, starts, lengths, seeds, words), seeds)


@jit
def hash_name(text: Array, start: int, end: int, seed: int | np.uint32, hash_all: bool) -> Any:
    """Return VW's hash of the name ``text[start:end]``. The text must be padded as by `padded`."""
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
    """Hash many names in ``text``: one for each index ``i`` from ``start`` to ``end - 1``.

    Name ``i`` begins at ``starts[i]`` and has ``lengths[i]`` bytes. ``hashes[i]`` holds its seed on
    entry, and its hash on return.
    """
    store(starts, end, _MANY_NAMES)
    store(lengths, end, _MANY_NAMES)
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
    """Return the hash of the default namespace, which is the MurmurHash3 of the empty string.

    `hash_name` cannot be used for this, because it returns the seed unchanged for an empty name.
    """
    return _hash_nothing(padded(b""), seed) if seed else 0


@kernel
def _hash_one(text: Array, size_and_seed: Array, hash_all: bool) -> int:
    return hash_name(text, 0, size_and_seed[0], np.uint32(size_and_seed[1]), hash_all)


def name_hasher(hash_all: bool, bits: int = 32) -> Callable[[str, int], int]:
    """Return a function that gives VW's hash of a name from a seed.

    The function caches its results, because names repeat and a kernel call takes microseconds.
    """
    text = np.zeros(_SHORT_NAME + TEXT_PADDING, np.uint8)
    job, lock = np.zeros(2, int), threading.Lock()
    bound = functools.cache(lambda: _hash_one.bind(text, job, hash_all))
    text_view, job_view = text.data, job.data

    @functools.lru_cache(maxsize=_NAMES_KEPT)
    def hash_of(name: str, seed: int) -> int:
        encoded, seed = name.encode(errors="surrogateescape"), seed % (1 << 32)
        encoded = encoded if hash_all else encoded.strip()
        if not encoded and hash_all:
            hash_ = default_namespace_hash(seed)
        elif len(encoded) > _SHORT_NAME:
            hash_ = hash_names([encoded], seed, hash_all).item()
        else:
            with lock:
                text_view[: len(encoded)], job_view[0], job_view[1] = encoded, len(encoded), seed
                hash_ = bound()()
        return hash_ % (1 << bits)

    return hash_of


def padded(text: bytes) -> Array:
    """Return bytes as an array with extra zeros, so that kernels can safely read past the end."""
    return np.frombuffer(text + bytes(TEXT_PADDING), np.uint8)


def hash_names(
    names: Iterable[str | bytes], seeds: int | Array = 0, hash_all: bool = True
) -> Array:
    """Return the hash of each name. ``seeds`` is one seed for all names, or a seed for each.

    >>> hash_names(["a"]).tolist()
    [1009084850]
    """
    encoded = [
        name.encode(errors="surrogateescape") if isinstance(name, str) else name for name in names
    ]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    hashes = np.full(len(encoded), seeds, np.uint32)
    _hash_names(padded(b"".join(encoded)), offsets, hash_all, hashes)
    return hashes
