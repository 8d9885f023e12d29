"""This module finds, reads and searches the files of ``--dictionary``.

Each line has a word, and then features that the word brings, such as its cluster or its vector.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.files import read_bytes
from features.hashing import hash_names, murmur, padded
from features.kernels import Array, jit
from features.recipe import DEFAULT_NAMESPACE, Recipe
from features.spans import offsets_of, owners_of, take_spans


class DictionaryTable(NamedTuple):
    """A `DictionaryTable` is a hash table from a namespace and a word to the features they add."""

    has_words: Array  # For each namespace id.
    buckets: Array  # Each bucket's span of entries. The number of buckets is a power of two.
    namespaces: Array
    words: Array  # Bytes.
    word_offsets: Array
    hashes: Array
    values: Array
    feature_offsets: Array

    @classmethod
    def of(cls, namespaces: list[int], words: list[bytes], entries: Batch) -> DictionaryTable:
        """Build the table. Row ``i`` of ``entries`` has the features that ``words[i]`` adds."""
        ids, count = np.array(namespaces, np.uint8), 1 << len(words).bit_length()
        places = hash_names(words) & np.uint32(count - 1) if words else np.zeros(0, np.uint32)
        order = np.argsort(places, kind="stable")
        words = [words[entry] for entry in order.tolist()]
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
    """Return the indices of the entries in the hash bucket of the word ``text[start:end]``."""
    bucket = murmur(text, start, end, 0) & (len(dictionary_table.buckets) - 2)
    return range(dictionary_table.buckets[bucket], dictionary_table.buckets[bucket + 1])


@jit
def is_entry_of(
    dictionary_table: DictionaryTable, entry: int, identity: int, text: Array, span: tuple[int, int]
) -> bool:
    first = dictionary_table.word_offsets[entry]
    is_same = dictionary_table.word_offsets[entry + 1] - first == span[1] - span[0]
    for at in range(span[1] - span[0] if is_same else 0):
        is_same &= dictionary_table.words[first + at] == text[span[0] + at]
    return is_same and dictionary_table.namespaces[entry] == identity


_ENTRY = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*([^ \t\r\n]*)(.*)")


def _split(argument: str) -> tuple[int, str]:
    """Return the namespace id and the file name in an argument such as ``w:FILE``."""
    if len(argument) > 2 and argument[1] == ":":
        return os.fsencode(argument)[0], argument[2:]
    return ord(DEFAULT_NAMESPACE), argument


def find_dictionary(argument: str, folders: Sequence[str]) -> str | None:
    """Return a dictionary's path. As in VW, try ``folders``, the working folder, and then PATH."""
    paths = (
        os.path.join(folder, _split(argument)[1]) for folder in (*folders, "", *os.get_exec_path())
    )
    return next(filter(os.path.isfile, paths), None)


def read_dictionary(argument: str, folders: Sequence[str]) -> str:
    """Return a dictionary file's contents, with a character for each byte."""
    if path := find_dictionary(argument, folders):
        return read_bytes(path).decode("latin-1")
    cause = "there is no such dictionary; --dictionary_path says where to look"
    raise InputError(cause, _split(argument)[1])


def dictionary_table_of(recipe: Recipe, parse: Callable[[bytes, str], Batch]) -> DictionaryTable:
    """Parse the recipe's ``--dictionary`` files into one `DictionaryTable`.

    ``parse`` takes VW text and a file name for errors, and returns a `Batch`.
    """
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
