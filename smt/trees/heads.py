"""Heads in two numberings, and the check that they form trees.

CoNLL-U counts from 1 in each sentence. Kernels count from 1 through all sentences, in an array
with a first entry for no token. In both, 0 is the head of a root.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from features.spans import owners_of
from smt.corpus import MISSING, Corpus

_ABSENT, _MALFORMED = -1, -2


def to_running(heads: Array, offsets: Array) -> Array:
    running = np.where(heads > 0, heads + offsets[owners_of(offsets)], 0)
    return np.append(0, running).astype(np.int32)


def to_conllu(running: Array, offsets: Array) -> Array:
    return np.where(running[1:] > 0, running[1:] - offsets[owners_of(offsets)], 0)


def read_heads(corpus: Corpus) -> tuple[Array, Array]:
    """Each token's HEAD, and whether each sentence has a tree. One without has heads of 0."""
    column, owners, lengths = corpus["head"], owners_of(corpus.offsets), np.diff(corpus.offsets)
    numbers = {it: int(it) if it.isdecimal() and len(it) < 10 else _MALFORMED for it in set(column)}
    numbers[MISSING] = _ABSENT
    heads = np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))
    is_parsed = np.bincount(owners[heads != _ABSENT], minlength=len(corpus)) > 0
    is_wrong = (heads < 0) | (heads > lengths[owners])
    for token in np.flatnonzero(is_wrong & is_parsed[owners])[:1]:
        given, last = column[token][:40], lengths[owners[token]]
        raise corpus.error(token, f"the head is '{given}', not a number from 0 to {last}")
    heads = heads.clip(0)
    ancestors = to_running(heads, corpus.offsets)
    for _ in range(int(lengths.max(initial=0)).bit_length()):
        ancestors = ancestors[ancestors]
    for token in np.flatnonzero(ancestors[1:])[:1]:
        raise corpus.error(token, "the heads above this word form a cycle")
    return heads, is_parsed
