"""Trees from another parser: a file with one for each line of the n-best lists, in their order."""

from __future__ import annotations

import array
import os
import re
import weakref
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.nbest import Nbest, Sentences, Vocabulary
from smt.nbest.reader import head_of, with_random_access
from smt.rerank.trees import NO_PARENT, Trees, from_dependencies

UNKNOWN = "<UNK>"

_CONLLU_WORD = re.compile(rb"^\d+\t", re.MULTILINE)
#: A word with its tag, an opening bracket with its label, a closing bracket, or anything else.
_BRACKET = re.compile(r"\(\s*([^\s()]+)\s+[^\s()]+\s*\)|\(\s*([^\s()]*)|(\))|\S")
_FUNCTION_TAG = re.compile(r"(?<=\w)[-=].*")
#: The starts of the labels that may head each phrase, best first; a noun phrase is headed by the
#: last such child, and any other phrase by the first.
_HEADS = {
    "NP": ("NN", "PRP", "NP", "CD", "JJ"),
    "VP": ("VB", "MD", "VP", "TO"),
    "PP": ("IN", "TO", "PP"),
    "ADJP": ("JJ", "VBN", "VBG", "ADJP"),
    "ADVP": ("RB", "ADVP"),
    "SBAR": ("IN", "WH", "S"),
}
_HEADS_OF_CLAUSES = ("VB", "MD", "VP", "S")


class Annotation(NamedTuple):
    tags: list[str]  # Per word.
    lemmas: list[str]  # Per word; "_" where there is none.
    trees: Trees


class TreeLines(NamedTuple):
    """The trees of a chunk, as text."""

    path: FilePath
    is_conllu: bool
    records: list[bytes]
    lines: list[int]

    def parse(self, hypotheses: Sentences) -> Annotation:
        reader = _Dependencies() if self.is_conllu else _Brackets(len(hypotheses.words))
        is_parsed = []
        for record, line, length in zip(self.records, self.lines, hypotheses.lengths.tolist()):
            try:
                is_parsed.append(reader.add(record.decode(errors="replace"), length))
            except ValueError as error:
                raise InputError(str(error), self.path, line) from None
        return reader.finish(hypotheses.offsets, np.array(is_parsed))


class TreeFile:
    """Bracketed trees, one a line, or sentences in CoNLL-U. Only their places stay in memory."""

    def __init__(self, path: FilePath, nbest: Nbest) -> None:
        file = with_random_access(path)
        weakref.finalize(self, file.close)
        self._path, self._descriptor = path, file.fileno()
        self._is_conllu = bool(_CONLLU_WORD.search(head_of(file)))
        self._starts, self._lines = array.array("q"), array.array("q")
        place, after_blank, filled = file.tell(), True, 0
        for number, line in enumerate(file, 1):
            is_blank = line.isspace()
            if not self._is_conllu or (after_blank and not is_blank):
                self._starts.append(place)
                self._lines.append(number)
            place, after_blank = place + len(line), is_blank
            filled = filled if is_blank else len(self._lines)
        self._starts.append(place)
        if not filled <= nbest.hypothesis_count <= len(self._lines):
            cause = f"has {filled} trees, but {nbest.path} has {nbest.hypothesis_count} hypotheses"
            raise InputError(cause, path)

    def fetch(self, positions: Array) -> TreeLines:
        starts, chosen = self._starts, positions.tolist()
        records = [os.pread(self._descriptor, starts[n + 1] - starts[n], starts[n]) for n in chosen]
        return TreeLines(self._path, self._is_conllu, records, [self._lines[n] for n in chosen])


def _check_length(found: int, length: int) -> None:
    if found not in (0, length):
        raise ValueError(f"the tree has {found} words, and its hypothesis {length}")


class _Dependencies:
    def __init__(self) -> None:
        self._tags: list[str] = []
        self._lemmas: list[str] = []
        self._heads: list[int] = []

    def add(self, record: str, length: int) -> bool:
        rows = [line.split("\t") for line in record.split("\n")]
        rows = [row for row in rows if row[0].isdecimal()]
        _check_length(len(rows), length)
        if any(len(row) < 7 for row in rows):
            raise ValueError("a word of this sentence has too few columns for CoNLL-U")
        is_parsed = bool(rows) and all(row[6] != "_" for row in rows)
        heads = [int(row[6]) if row[6].isdecimal() else -1 for row in rows] * is_parsed
        if any(not 0 <= head <= length or head == at for at, head in enumerate(heads, 1)):
            raise ValueError("a head in this sentence is neither another of its words nor 0")
        self._tags += [row[3] if row[4] == "_" else row[4] for row in rows] or [UNKNOWN] * length
        self._lemmas += [row[2] for row in rows] or ["_"] * length
        self._heads += heads or [0] * length
        return is_parsed

    def finish(self, offsets: Array, is_parsed: Array) -> Annotation:
        tags = Vocabulary(str)
        ids, heads = tags.add(self._tags), np.array(self._heads, np.int64)
        trees = from_dependencies(heads, ids, tags.words, offsets, is_parsed)
        return Annotation(self._tags, self._lemmas, trees)


class _Brackets:
    def __init__(self, words: int) -> None:
        self._words, self._next_word = words, 0
        self._labels, self._parents = [UNKNOWN] * words, [NO_PARENT] * words
        self._anchors = list(range(words))

    def add(self, record: str, length: int) -> bool:
        items = _BRACKET.findall(record)
        found = sum(tag not in ("", "-NONE-") for tag, _, _ in items)
        _check_length(found, length)
        if not found:  # Parsers fail with "(())", "null" or nothing.
            self._next_word += length
            return False
        open_phrases: list[tuple[str, list[int]]] = [("", [])]
        for match in _BRACKET.finditer(record):
            tag, label, closing = match.groups()
            if tag == "-NONE-":
                continue
            if tag:
                self._labels[self._next_word] = tag
                open_phrases[-1][1].append(self._next_word)
                self._next_word += 1
            elif label is not None:
                open_phrases.append((_FUNCTION_TAG.sub("", label) or "ROOT", []))
            elif closing and len(open_phrases) > 1:
                label, children = open_phrases.pop()
                if children:
                    open_phrases[-1][1].append(self._phrase(label, children))
            else:
                raise ValueError("this is not a bracketed tree, such as (S (NP (PRP it)) ...)")
        if len(open_phrases) > 1:
            raise ValueError("a bracket is not closed: each tree must be on one line")
        return True

    def _phrase(self, label: str, children: list[int]) -> int:
        ordered = children[::-1] if label == "NP" else children
        choices = (
            child
            for start in _HEADS.get(label, _HEADS_OF_CLAUSES)
            for child in ordered
            if self._labels[child].startswith(start)
        )
        self._anchors.append(self._anchors[next(choices, ordered[0])])
        for child in children:
            self._parents[child] = len(self._labels)
        self._labels.append(label)
        self._parents.append(NO_PARENT)
        return len(self._labels) - 1

    def finish(self, offsets: Array, is_parsed: Array) -> Annotation:
        names = Vocabulary(str)
        labels = names.add(self._labels)
        parents, anchors = np.array(self._parents, np.int64), np.array(self._anchors, np.int64)
        trees = Trees(names.words, labels, parents, anchors, is_parsed)
        return Annotation(self._labels[: self._words], ["_"] * self._words, trees)
