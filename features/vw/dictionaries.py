"""Finds and reads the files of ``--dictionary``: a word on each line, and then its features.

``--dictionary``: words that bring features of their own, such as their clusters or vectors.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.files import read_bytes
from features.hashing import hash_names, murmur, padded
from features.kernels import Array, jit
from features.recipe import DEFAULT_NAMESPACE, Recipe
from features.spans import offsets_of, owners_of, take_spans


class DictionaryTable(NamedTuple):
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
    def of(cls, namespaces: list[int], words: list[bytes], entries: Batch) -> DictionaryTable:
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


NO_WORDS = DictionaryTable.of([], [], Batch.of([], [], [0]))


@jit
def entries_near(dictionary_table: DictionaryTable, text: Array, start: int, end: int) -> range:
    """Those that may be the word's."""
    bucket = murmur(text, start, end, 0) & (len(dictionary_table.buckets) - 2)
    return range(dictionary_table.buckets[bucket], dictionary_table.buckets[bucket + 1])


@jit
def is_entry_of(
    dictionary_table: DictionaryTable, entry: int, identity: int, text: Array, span: Any
) -> bool:
    first = dictionary_table.word_offsets[entry]
    is_same = dictionary_table.word_offsets[entry + 1] - first == span[1] - span[0]
    for at in range(span[1] - span[0] if is_same else 0):
        is_same &= dictionary_table.words[first + at] == text[span[0] + at]
    return is_same and dictionary_table.namespaces[entry] == identity


_ENTRY = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*([^ \t\r\n]*)(.*)")


def _split(argument: str) -> tuple[int, str]:
    """The namespace's id, and the file's name."""
    if len(argument) > 2 and argument[1] == ":":
        return os.fsencode(argument)[0], argument[2:]
    return ord(DEFAULT_NAMESPACE), argument


def find_dictionary(argument: str, folders: Sequence[str]) -> str | None:
    """As in VW, the working folder and then PATH are searched last."""
    paths = (os.path.join(it, _split(argument)[1]) for it in (*folders, "", *os.get_exec_path()))
    return next(filter(os.path.isfile, paths), None)


def read_dictionary(argument: str, folders: Sequence[str]) -> str:
    """A character for each byte."""
    if path := find_dictionary(argument, folders):
        return read_bytes(path).decode("latin-1")
    cause = "there is no such dictionary; --dictionary_path says where to look"
    raise InputError(cause, _split(argument)[1])


def dictionary_table_of(recipe: Recipe, parse: Callable[[bytes, str], Batch]) -> DictionaryTable:
    """``parse`` reads lines of VW text, which come from the named file."""
    if len(recipe.dictionary_texts) != len(recipe.dictionaries):
        raise InputError("this model of VW's needs its dictionaries: open it with -i")
    namespaces, words, hashes, values, sizes = list[int](), list[bytes](), [], [], []
    for argument, text in zip(recipe.dictionaries, recipe.dictionary_texts):
        identity, name = _split(argument)
        listed, features = zip(*_ENTRY.findall(text.encode("latin-1")))
        batch = parse(b"|%b\n" % b"\n|".join(features), name)
        # As in VW, only the default namespace counts, and only a word's first entry.
        is_default = batch.runs["namespace"] == ord(DEFAULT_NAMESPACE)
        is_kept = np.repeat(is_default, np.diff(batch.runs["end"], prepend=0))
        rows = owners_of(batch.row_offsets)
        first = {listed[row]: row for row in np.unique(rows[is_kept])[::-1].tolist()}
        chosen = sorted(first.values())
        if not chosen:
            raise InputError("the dictionary has no line with a word and its features", name)
        is_kept &= np.isin(rows, chosen)
        namespaces += [identity] * len(chosen)
        words += [listed[row] for row in chosen]
        hashes.append(batch.hashes[is_kept])
        values.append(batch.values[is_kept])
        sizes.append(np.bincount(rows[is_kept], minlength=len(listed))[chosen])
    offsets = offsets_of(np.concatenate(sizes))
    return DictionaryTable.of(
        namespaces, words, Batch.of(np.concatenate(hashes), np.concatenate(values), offsets)
    )
