"""Holding sentences out of training."""

from __future__ import annotations

import numpy as np

from smt.corpus.corpus import Corpus


def set_aside(corpus: Corpus) -> tuple[Corpus, Corpus | None]:
    """A training part, and up to 500 evenly spread sentences to choose the epoch on."""
    if len(corpus) < 200:
        return corpus, None
    is_held = np.arange(1, len(corpus) + 1) % max(20, len(corpus) // 500) == 0
    return corpus.take(np.flatnonzero(~is_held)), corpus.take(np.flatnonzero(is_held))
