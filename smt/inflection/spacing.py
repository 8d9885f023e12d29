"""Finds the words of raw or tokenized lines, and replaces some without touching anything else.

Only the punctuation of prose is split off. What has other marks in it, such as ``plik.txt``,
``@kot`` or ``10-go``, stays one token, which the dictionary does not know and so never changes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain, groupby

import numpy as np

from features.batch import offsets_of
from smt.inflection.repairs import Change
from smt.nbest import Sentences, Vocabulary

_OPENING, _CLOSING = "(\"'„“‘«»–—", ".,;:!?…)\"'”’“«»"
_TOKEN = re.compile(
    rf"""
      &\#?\w+;(?!\S) | \.\.\.(?!\S) | [{_OPENING}] | [{_CLOSING}](?=[{_CLOSING}]{{0,8}}(?!\S))
    | \S*[^\s{_CLOSING}] | \S+
    """,
    re.VERBOSE,
)


def tokenize(lines: Sequence[str], vocabulary: Vocabulary) -> Sentences:
    """
    >>> vocabulary = Vocabulary()
    >>> tokenize(["„Otwórz  plik.txt”, &quot; (tak)..."], vocabulary).lines(vocabulary)
    ['„ Otwórz plik.txt ” , " ( tak ) ...']
    """
    tokens = list(map(_TOKEN.findall, lines))
    flat = list(chain.from_iterable(tokens))
    ids = dict(zip(distinct := dict.fromkeys(flat), vocabulary.add(distinct).tolist()))
    words = np.fromiter(map(ids.__getitem__, flat), np.int32, len(flat))
    return Sentences(words, offsets_of(np.array(list(map(len, tokens)), np.int64)))


def replace_words(lines: Sequence[str], first_line: int, changes: list[Change]) -> list[str]:
    """The lines, which start at ``first_line`` of their text, with their changes made."""
    lines = list(lines)
    for number, own in groupby(changes, lambda change: change.line):
        line, pieces, done = lines[number - first_line], [], 0
        spans = [token.span() for token in _TOKEN.finditer(line)]
        for change in own:
            start, end = spans[change.word]
            pieces += [line[done:start], change.after]
            done = end
        lines[number - first_line] = "".join([*pieces, line[done:]])
    return lines
