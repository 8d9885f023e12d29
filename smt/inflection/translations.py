"""Opens translations, which may be text or n-best lists."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from features.errors import InputError
from smt.corpus.reading import open_any
from smt.lines import lines_of
from smt.nbest import Nbest, Vocabulary
from smt.nbest.foreign import looks_like_lists
from smt.nbest.reader import NbestInput

_SAMPLE_LINES = 200


def open_translations(translations: NbestInput) -> Nbest | Iterator[str]:
    """N-best lists in any format, or else lines of text, which are read as they are needed."""
    if isinstance(translations, Nbest):
        return translations
    path = translations if isinstance(translations, (str, os.PathLike)) else None
    lines: Iterator[str]
    if path is None:
        lines = map(_without_line_end, translations)  # type: ignore[arg-type]
    else:
        opened = open_any(path)
        if opened.format in ("conllu", "json"):
            raise InputError("this is an annotated corpus, not text or n-best lists", path, 1)
        lines = lines_of(opened.blocks)
    head = list(islice(lines, _SAMPLE_LINES))
    if not looks_like_lists("\n".join(head).encode()):
        return chain(head, lines)
    if path is None:
        return Nbest(chain(head, lines))
    can_reopen = path != "-" and os.path.isfile(path)
    return Nbest(path if can_reopen else chain(head, lines), name=path)


def _without_line_end(line: object) -> str:
    if not isinstance(line, str):
        raise InputError(f"a translation must be a string, not a {type(line).__name__}")
    return line.rstrip("\r\n")


def first_entries(lists: Nbest) -> list[str]:
    """The decoder's choice for each sentence; nothing where it has no list."""
    lines = np.full(len(lists), "", object)
    for chunk in lists.chunks(vocabulary := Vocabulary()):
        lines[chunk.ids] = chunk.hypotheses.take(chunk.offsets[:-1]).lines(vocabulary)
    return lines.tolist()
