"""Writes a corpus for Moses' factored models."""

from __future__ import annotations

import numpy as np

from smt.corpus.corpus import Corpus
from smt.text.cells import Coded, OtherLines, table_text

_IN_WORDS = str.maketrans({"|": "&#124;", " ": "_"})
_IN_FACTORS = _IN_WORDS | str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;"}
)


def factors(corpus: Corpus, tag_column: str = "xpos") -> bytes:
    """A line of ``word|lemma|tag`` for each sentence, in UTF-8.

    Words keep their spelling, but for bars and spaces. The other factors are escaped.

    >>> factors(Corpus.of([["a", "|"]], lemma=[["a", "|"]], xpos=[["DT", "SYM"]]))
    b'a|a|DT &#124;|&#124;|SYM\\n'
    """
    columns = [corpus.coded("form").spelled(lambda word: word.translate(_IN_WORDS))]
    for name in ("lemma", tag_column):
        columns.append(corpus.coded(name).spelled(lambda value: f"|{value.translate(_IN_FACTORS)}"))
    ends, is_empty = corpus.offsets[1:], np.diff(corpus.offsets) == 0
    is_last = np.zeros(corpus.token_count, np.int32)
    is_last[ends[~is_empty] - 1] = 1
    blanks = OtherLines([""] * int(is_empty.sum()), ends[is_empty])
    return table_text([*columns, Coded([" ", "\n"], is_last)], blanks)
