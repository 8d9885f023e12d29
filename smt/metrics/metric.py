"""What rerankers, the oracle and minimum risk need of a metric.

A metric is a file in this folder that sets ``METRIC``. The file's name is the one that users give.
"""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from features.errors import InputError
from features.kernels import Array
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary


def word_ids(lines: Sequence[str]) -> Sentences:
    return Sentences.of(lines, Vocabulary(str))


class CorpusMetric(NamedTuple):
    """Statistics for each segment, and a function of their sum. Higher is better."""

    name: str
    #: From hypotheses, sets of references with a sentence for each list, and each list's span of
    #: hypotheses, to a row of int32 for each hypothesis.
    statistics: Callable[[Sentences, Sequence[Sentences], Array], Array]
    #: From a sum of rows, or from many such sums, to 0-100.
    score: Callable[[Array], Any]
    #: From lines to the ids of what it counts. Words are tokenized first, as sacrebleu would.
    encode: Callable[[Sequence[str]], Sentences] = word_ids
    #: From rows to 0-1, where `score` does not suit single sentences.
    smoothed: Callable[[Array], Array] | None = None
    #: A `jit` function for `smt.metrics.consensus`, and the longest n-grams that it reads. Without
    #: it, minimum risk asks for the `statistics` of every pair.
    pairwise: tuple[Callable[..., None], int] | None = None

    def sentence_scores(self, statistics: Array) -> Array:
        """From 0 to 1."""
        return self.smoothed(statistics) if self.smoothed else self.score(statistics) / 100


def metric_named(name: str) -> CorpusMetric:
    """The metric of the file with this ``name``, in any letter case.

    >>> metric_named("chrf").name
    'chrF2'
    """

    def metric_in(module: str) -> CorpusMetric | None:
        return getattr(importlib.import_module(f"{__package__}.{module}"), "METRIC", None)

    modules = [found.name for found in pkgutil.iter_modules(sys.modules[__package__].__path__)]
    if name.lower() in modules and (metric := metric_in(name.lower())):
        return metric
    known = ", ".join(filter(metric_in, modules))
    raise InputError(f"there is no metric '{name}' to optimize; there are {known}")
