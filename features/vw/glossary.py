"""``--dictionary``: words that bring features of their own, such as their clusters or vectors."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.hashing import hash_names, murmur, padded
from features.kernels import Array, jit
from features.spans import offsets_of, take_spans


class Glossary(NamedTuple):
    """Entries of a namespace, a word and its features, in buckets by the word's hash."""

    has_words: Array  # For each namespace id.
    buckets: Array  # Each one's span of the entries. Their number is a power of two.
    namespaces: Array
    words: Array  # Bytes.
    word_offsets: Array
    hashes: Array
    values: Array
    feature_offsets: Array

    @classmethod
    def of(cls, namespaces: list[int], words: list[bytes], entries: Batch) -> Glossary:
        """``entries`` has a row for each word."""
        ids, count = np.array(namespaces, np.uint8), 1 << len(words).bit_length()
        places = hash_names(words) & np.uint32(count - 1) if words else np.zeros(0, np.uint32)
        order = np.argsort(places, kind="stable")
        words = [words[it] for it in order.tolist()]
        features, feature_offsets = take_spans(entries.row_offsets, order)
        return cls(
            np.bincount(ids, minlength=256) > 0,
            offsets_of(np.bincount(places, minlength=count)),
            ids[order],
            padded(b"".join(words)),
            offsets_of([*map(len, words)]),
            entries.hashes[features],
            entries.values[features],
            feature_offsets,
        )


NO_WORDS = Glossary.of([], [], Batch.of([], [], [0]))


@jit
def entries_near(glossary: Glossary, text: Array, start: int, end: int) -> range:
    """Those that may be the word's."""
    bucket = murmur(text, start, end, 0) & (len(glossary.buckets) - 2)
    return range(glossary.buckets[bucket], glossary.buckets[bucket + 1])


@jit
def is_entry_of(glossary: Glossary, entry: int, identity: int, text: Array, span: Any) -> bool:
    first = glossary.word_offsets[entry]
    is_same = glossary.word_offsets[entry + 1] - first == span[1] - span[0]
    for at in range(span[1] - span[0] if is_same else 0):
        is_same &= glossary.words[first + at] == text[span[0] + at]
    return is_same and glossary.namespaces[entry] == identity
