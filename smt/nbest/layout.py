"""Which field of an n-best line holds what. Decoders differ, but each keeps to one layout."""

from __future__ import annotations

import re
from typing import NamedTuple

ABSENT = -1

_LINKS = re.compile(rb"\d+-\d+(\s|$)")
#: What Marian prints before the features: soft alignments, and a score for each word.
_MARIAN_EXTRAS = re.compile(rb"WordScores=|[\d.e-]+,[\d.e-]+")
_SOURCE_SPAN = re.compile(rb"\|\d+-\d+[^|]*\|")


class Layout(NamedTuple):
    """Fields count from 0, which is the id; 1 is the hypothesis."""

    scores_field: int
    total_field: int
    alignment_field: int
    factor_delimiter: int  # A byte, or 0 if words have no factors.
    clips_infinity: bool


def detect_layout(lines: list[bytes], factor_delimiter: str, clips_infinity: bool) -> Layout:
    """The layout of a file that starts with these lines.

    >>> detect_layout([b"0 ||| a ||| 0-0 ||| F0= -4 ||| -2"], "|", False)[:3]
    (3, 4, 2)
    """
    if len(factor_delimiter.encode()) != 1:
        raise ValueError("the factor delimiter must be one ASCII character")
    rows = [[field.strip() for field in line.split(b"|||")] for line in lines if b"|||" in line]
    # A field may be blank in some lines, as the alignment of an empty hypothesis is.
    examples = [
        next((row[field] for row in rows if row[field:] and row[field]), b"")
        for field in range(max(map(len, rows), default=0))
    ]
    scores = 2
    while scores < len(examples) - 1 and (
        _LINKS.match(examples[scores]) or _MARIAN_EXTRAS.match(examples[scores])
    ):
        scores += 1
    has_total = any(examples[scores + 1 : scores + 2]) and not _LINKS.match(examples[scores + 1])
    aligned = (at for at in range(2, len(examples)) if at != scores and _LINKS.match(examples[at]))
    # Unescaped text may have a bar in a word, but only factors put one in most words.
    words = _SOURCE_SPAN.sub(b" ", b" ".join(row[1] for row in rows)).split()
    delimiter = factor_delimiter.encode()
    has_factors = 2 * sum(delimiter in word[1:-1] for word in words) > len(words)
    return Layout(
        scores,
        scores + 1 if has_total else ABSENT,
        next(aligned, ABSENT),
        delimiter[0] if has_factors else 0,
        clips_infinity,
    )
