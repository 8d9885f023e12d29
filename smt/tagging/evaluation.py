"""Accuracy of tags and lemmas, and F1 of chunks. Every score is a percentage."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from features.kernels import Array
from smt.corpus import MISSING


def accuracy(found: Sequence[str], gold: Sequence[str], view: Callable[[str], str] = str) -> float:
    """Over the tokens that have a gold value."""
    hits = [view(one) == view(right) for one, right in zip(found, gold) if right != MISSING]
    return 100 * sum(hits) / max(1, len(hits))


def chunk_spans(labels: Sequence[str], offsets: Array) -> Iterator[tuple[int, int, str]]:
    """Each chunk's start, end and kind. As in ``conlleval``, a stray I- label begins a chunk.

    >>> import numpy as np
    >>> list(chunk_spans(["B-NP", "I-NP", "O", "I-VP"], np.array([0, 4])))
    [(0, 2, 'NP'), (3, 4, 'VP')]
    """
    firsts, start, kind = set(offsets.tolist()), 0, ""
    for at, label in enumerate([*labels, "O"]):
        if at in firsts or label != f"I-{kind}":
            if kind:
                yield start, at, kind
            start, kind = at, label[2:]


def chunk_scores(found: Sequence[str], gold: Sequence[str], offsets: Array) -> dict[str, float]:
    ours, right = set(chunk_spans(found, offsets)), set(chunk_spans(gold, offsets))
    hits = 100 * len(ours & right)
    return {
        "chunk_precision": hits / max(1, len(ours)),
        "chunk_recall": hits / max(1, len(right)),
        "chunk_f1": 2 * hits / max(1, len(ours) + len(right)),
    }
