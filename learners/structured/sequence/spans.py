"""This module finds the spans that labels such as B-NP and I-NP mark, and scores them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from features.kernels import Array


def labelled_spans(labels: Sequence[str], offsets: Array) -> Iterator[tuple[int, int, str]]:
    """Yield each span's start, end and kind. As in ``conlleval``, a stray I- begins a span.

    The labels may be in the scheme BIO, BIOES or BILOU. ``offsets`` divides them into sequences.

    >>> import numpy as np
    >>> list(labelled_spans(["B-NP", "I-NP", "O", "I-VP", "S-VP"], np.array([0, 5])))
    [(0, 2, 'NP'), (3, 4, 'VP'), (4, 5, 'VP')]
    """
    firsts, start, kind, is_closed = set(offsets.tolist()), 0, None, False
    for at, label in enumerate([*labels, "O"]):
        mark, name = label[:1], label[2:]
        if at in firsts or is_closed or name != kind or mark not in "IEL":
            if kind is not None:
                yield start, at, kind
            start, kind = at, None if label == "O" else name
        is_closed = mark in "ELSU"


class SpanScores(NamedTuple):
    precision: float
    recall: float
    f1: float


def span_scores(found: Sequence[str], gold: Sequence[str], offsets: Array) -> SpanScores:
    """Return the precision, recall and F1 of the spans in ``found``, from 0 to 1."""
    predicted, right = set(labelled_spans(found, offsets)), set(labelled_spans(gold, offsets))
    hits = len(predicted & right)
    sizes = len(predicted), len(right), (len(predicted) + len(right)) / 2
    return SpanScores(*(hits / (size or 1) for size in sizes))
