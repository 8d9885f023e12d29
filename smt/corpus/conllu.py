"""Reads CoNLL-U a block at a time.

The conllu package makes an object of each token, and takes six times as long on Polish PDB.
"""

from __future__ import annotations

import re
from itertools import compress, repeat

import numpy as np

from features.spans import places_in_spans
from smt.corpus.corpus import EMPTY_SENTENCE, FIELDS, Corpus
from smt.text.cells import Coded, OtherLines, named
from smt.text.lines import LineBlock

_WIDTH = 1 + len(FIELDS)
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_CHUNK = re.compile(r"(?:^|\|)Chunk=([^|]+)")


def parse_conllu(block: LineBlock) -> Corpus:
    """A block of stripped lines that ends with a blank one."""
    lines = block.lines
    initials = np.array(lines, "U1")
    is_blank = np.fromiter(map(len, lines), np.int64, len(lines)) == 0
    is_row = ~is_blank & (initials != "#")
    rows, row_lines = list(compress(lines, is_row.tolist())), np.flatnonzero(is_row)
    widths = 1 + np.fromiter(map(str.count, rows, repeat("\t")), np.int64, len(rows))
    for row in np.flatnonzero(widths != _WIDTH)[:1]:
        cause = f"CoNLL-U needs {_WIDTH} fields separated by tabs, and this line has {widths[row]}"
        raise block.error(row_lines[row], cause)
    cells = list(map(str.strip, "\t".join(rows).split("\t"), repeat(" "))) if rows else []
    if "" in cells:
        row, column = divmod(cells.index(""), _WIDTH)
        raise block.error(row_lines[row], f"field {column + 1} is empty; write _ for no value")

    is_token = np.fromiter(map(str.isdecimal, cells[::_WIDTH]), np.bool_, len(rows))
    for row in np.flatnonzero(~is_token):
        if not _RANGE_OR_EMPTY_NODE.fullmatch(cells[row * _WIDTH]):
            raise block.error(row_lines[row], f"'{cells[row * _WIDTH][:40]}' is not a token's ID")
    keep = is_token.tolist()
    ids, *columns = (list(compress(cells[at::_WIDTH], keep)) for at in range(_WIDTH))
    token_lines = row_lines[is_token]

    ends = np.flatnonzero(is_blank)
    tokens_before = np.searchsorted(token_lines, ends)
    follows_line = np.append(False, ~is_blank[:-1])
    is_sentence = np.diff(tokens_before, prepend=0) > 0
    is_sentence |= follows_line[ends] & (np.array(named(lines, ends - 1), object) == EMPTY_SENTENCE)
    is_other = ~is_blank | follows_line
    is_other[token_lines] = False
    others = np.flatnonzero(is_other)
    corpus = Corpus(
        dict(zip(FIELDS, columns)),
        np.append(0, tokens_before[is_sentence]),
        block.source,
        block.first_line + token_lines,
        OtherLines(named(lines, others), np.searchsorted(token_lines, others)),
    )
    _check_ids(corpus, ids)
    return _with_chunks(corpus)


def _check_ids(corpus: Corpus, ids: list[str]) -> None:
    expected = named(*Coded.numbers(places_in_spans(corpus.offsets) + 1))
    if ids != expected:
        token = next(at for at, pair in enumerate(zip(ids, expected)) if pair[0] != pair[1])
        hint = "; is a blank line missing?" if ids[token] == "1" else ""
        raise corpus.error(token, f"the ID is {ids[token][:40]}, not {expected[token]}{hint}")


def _with_chunks(corpus: Corpus) -> Corpus:
    """Chunk labels from MISC, where `Corpus.conllu` writes them."""
    if not any(map(_CHUNK.search, set(corpus["misc"]))):
        return corpus
    return corpus.replace(chunk=[m[1] if m else "O" for m in map(_CHUNK.search, corpus["misc"])])
