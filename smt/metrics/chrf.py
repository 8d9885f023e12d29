"""This module computes chrF (Popović, 2015) with sacrebleu's defaults.

The defaults are character 6-grams, no spaces, and beta 2. A row of statistics is laid out as
sacrebleu's: for each order, the n-grams of the hypothesis, of the reference, and of both.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from features.kernels import Array, jit
from features.spans import offsets_of
from smt.metrics.metric import CorpusMetric
from smt.metrics.ngrams import clipped_matches
from smt.text.sentences import Sentences

ORDERS, BETA = 6, 2
_RECALL_WEIGHT = BETA**2


def characters_of(lines: Sequence[str]) -> Sentences:
    """Return the code points of each line, without white space."""
    solid = list(map("".join, map(str.split, lines)))
    points = np.frombuffer(bytearray("".join(solid), "utf-32-le"), np.int32)
    return Sentences(points, offsets_of(list(map(len, solid))))


def chrf(totals: Array) -> Array:
    """Return chrF, from 0 to 100, from a corpus's summed n-gram counts on the last axis."""
    ours, theirs, common = (totals[..., column::3] for column in range(3))
    orders = np.maximum(((ours > 0) & (theirs > 0)).sum(axis=-1), 1)
    precision, recall = ((common / np.maximum(n, 1)).sum(axis=-1) / orders for n in (ours, theirs))
    weighted = np.maximum(_RECALL_WEIGHT * precision + recall, 1e-30)
    return 100 * ((1 + _RECALL_WEIGHT) * precision * recall / weighted)


def _rows(hypotheses: Sentences, references: Sentences, list_offsets: Array) -> Array:
    rows, shorter = np.empty((len(hypotheses.lengths), ORDERS, 3), np.int32), np.arange(ORDERS)
    theirs = np.maximum(references.lengths[:, None] - shorter, 0)
    rows[:, :, 1] = theirs = theirs.repeat(np.diff(list_offsets), axis=0)
    rows[:, :, 0] = np.maximum(hypotheses.lengths[:, None] - shorter, 0) * (theirs > 0)
    rows[:, :, 2] = clipped_matches(hypotheses, [references], list_offsets, ORDERS)
    return rows.reshape(-1, 3 * ORDERS)


def chrf_statistics(
    hypotheses: Sentences, references: Sequence[Sentences], list_offsets: Array
) -> Array:
    """Return a row of chrF's n-gram counts for each hypothesis.

    Of several references, the one that gives the highest chrF is used. Blank ones are ignored.

    >>> ours, theirs = characters_of(["a cat"]), characters_of(["a hat"])
    >>> chrf(chrf_statistics(ours, [theirs], np.array([0, 1]))).round(2).tolist()
    [27.08]
    """
    if len(references) == 1:
        return _rows(hypotheses, references[0], list_offsets)
    rows = np.stack([_rows(hypotheses, sentences, list_offsets) for sentences in references])
    best = np.where(rows[..., 1] > 0, chrf(rows), -1).argmax(axis=0)
    return rows[best, np.arange(len(best))]


@jit
def _pairwise_chrf(matches: Array, length: int, lengths: Array, count: int, gains: Array) -> None:
    zero, one, weight = np.float32(0), np.float32(1), np.float32(_RECALL_WEIGHT)
    for reference in range(count):
        precision = recall = zero
        for order in range(ORDERS):
            common = np.float32(matches[order, reference])
            precision += common * (one / np.float32(max(length - order, 1)))
            recall += common / max(np.float32(lengths[reference]) - np.float32(order), one)
        orders = np.float32(min(ORDERS, length, lengths[reference]))
        weighted = max(orders * (weight * precision + recall), np.float32(1e-30))
        gains[reference] = (one + weight) * precision * recall / weighted


METRIC = CorpusMetric(
    "chrF2", chrf_statistics, chrf, characters_of, pairwise=(_pairwise_chrf, ORDERS)
)
