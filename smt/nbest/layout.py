"""This module detects what each field of an n-best line holds. A file keeps to one layout."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from features.errors import InputError
from features.files import FilePath
from smt.text.subwords import WHOLE_WORDS, subword_scheme

ABSENT = -1
MAX_WORDS = 2000
TOO_LONG = f"the hypothesis has more than {MAX_WORDS} words, which is the limit"
LARGEST_SCORE = 1e15
#: The labels that `merge` writes: how many systems agree, and which systems gave a hypothesis.
VOTES, SYSTEM = "Votes", "System."

_LINKS = re.compile(rb"\d+-\d+(\s|$)")
#: What Marian prints before the features: soft alignments, and a score for each word.
_MARIAN_EXTRAS = re.compile(rb"WordScores=[^=]*$|[\d.e-]+,[\d.e-]+")
_SOURCE_SPAN = re.compile(rb"\|\d+-\d+[^|]*\|")
#: Moses' spans cover the source from its first word, and a span follows the last phrase.
_SEGMENTED = re.compile(rb"(?=.*\s\|0-\d).*\s\|\d+-\d+[^|]*\|$")
_UNSIGNED = re.compile(rb"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?=\s|$)")


class Layout(NamedTuple):
    """A `Layout` says how to read a file's lines. Field 0 is the id, and 1 is the hypothesis."""

    scores_field: int
    total_field: int
    alignment_field: int
    factor_delimiter: int  # A byte, or 0 if words have no factors.
    clips_infinity: bool
    has_source_spans: bool  # Otherwise `|2-1|` is a word.
    has_costs: bool  # Lower scores are better.
    has_scores: bool
    is_merged: bool
    keeps_spacing: bool = False  # We wrote the lines, so a hypothesis' spacing is exact.
    subwords: int = WHOLE_WORDS

    def with_subwords(self, lines: list[bytes]) -> Layout:
        """Return a copy that joins subword pieces into words, if the sample ``lines`` have pieces.

        The copy ignores the file's alignments, since their positions count pieces and not words.
        """
        by_sentence = defaultdict[bytes, list[bytes]](list)
        for sentence, text, _ in (
            line.split(b"|||", 2) for line in lines if line.count(b"|||") > 1
        ):
            by_sentence[sentence].append(text)
        if not (scheme := subword_scheme([*map(b" ".join, by_sentence.values())])):
            return self
        return self._replace(subwords=scheme, alignment_field=ABSENT, keeps_spacing=False)


def detect_layout(
    lines: list[bytes], factor_delimiter: str, clips_infinity: bool, path: FilePath = "<lists>"
) -> Layout:
    """Return the layout of a file that starts with these lines.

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
    texts = [row[1] for row in rows if row[1]]
    first_scores = b"".join(examples[scores : scores + 1])
    is_merged = first_scores.startswith(f"{VOTES}= ".encode()) and SYSTEM.encode() in first_scores
    return Layout(
        scores,
        scores + 1 if has_total else ABSENT,
        next(aligned, ABSENT),
        delimiter[0] if has_factors else 0,
        clips_infinity,
        2 * sum(bool(_SEGMENTED.match(text)) for text in texts) > len(texts),
        not has_total and _are_costs([row for row in rows if row[scores:]], scores, path),
        bool(first_scores) or has_total,
        is_merged,
        keeps_spacing=is_merged,
    )


def _are_costs(rows: list[list[bytes]], field: int, path: FilePath) -> bool:
    """Return whether the scores are costs, for which lower is better, as in early Nematus.

    Lists are best first, so unlabelled, unsigned scores are costs if they rise down each list.
    """
    if any(b"=" in row[field] or b":" in row[field] for row in rows):
        return False
    matches = [_UNSIGNED.match(row[field]) for row in rows]
    numbers = [(row[0], float(number[0])) for row, number in zip(rows, matches) if number]
    if len(numbers) < len(rows):
        return False
    numbers.sort(key=lambda pair: pair[0])
    rises = [b > a for (one, a), (other, b) in pairwise(numbers) if one == other and a != b]
    share = sum(rises) / max(len(rises), 1)
    if 0.1 < share < 0.9:
        cause = (
            "the scores are positive and in no order, so they may be costs or merits: "
            "put each list's best line first, or add '||| TOTAL', in which higher is better"
        )
        raise InputError(cause, path, 1)
    return share >= 0.9
