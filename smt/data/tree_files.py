"""Trees from another parser: a file with one for each line of the n-best lists, in their order."""

from __future__ import annotations

import array
import os
import re
import weakref
from typing import NamedTuple

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.nbest import Nbest
from smt.nbest.reader import head_of, with_random_access
from smt.text.sentences import Sentences
from smt.text.vocabulary import composed
from smt.trees.phrases import Annotation
from smt.trees.reading import parse_trees

_CONLLU_WORD = re.compile(rb"^\d+\t", re.MULTILINE)


class TreeLines(NamedTuple):
    """The trees of a chunk, as text."""

    path: FilePath
    is_conllu: bool
    records: list[bytes]
    lines: list[int]

    def parse(self, hypotheses: Sentences, with_feats: bool) -> Annotation:
        records = [composed(record.decode(errors="replace")) for record in self.records]
        lengths = hypotheses.lengths
        return parse_trees(records, self.lines, self.path, self.is_conllu, lengths, with_feats)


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
