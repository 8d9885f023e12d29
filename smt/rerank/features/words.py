"""Feature sets that need only the hypotheses, and users' own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.spans import offsets_of
from smt.metrics.consensus import expected_bleu, standardized
from smt.nbest import Hypothesis
from smt.rerank.features.parts import Dense, Events
from smt.rerank.features.view import View

#: From a hypothesis and its source sentence, if there is one, to values by name.
FeatureFunction: TypeAlias = Callable[[Hypothesis, str | None], Mapping[str, float]]

_SHARPNESSES = (3.0, 0.0)
_calling_users_code = threading.Lock()  # It need not be safe for threads.


def ngrams_of(column: str) -> list[str]:
    return [column, f"{column}[-1] {column}", f"{column}[-2] {column}[-1] {column}"]


def ngram(view: View) -> Iterator[Events]:
    yield view.at_each_token(ngrams_of("word"))


def consensus(view: View) -> Iterator[Dense]:
    lists = view.lists
    beliefs = np.outer(_SHARPNESSES, standardized(lists.totals, lists.offsets))
    names = [f"expected BLEU at sharpness {sharpness:g}" for sharpness in _SHARPNESSES]
    yield Dense(names, expected_bleu(lists.hypotheses, lists.offsets, beliefs))


def custom(view: View, function: FeatureFunction) -> Iterator[Events]:
    lists = view.lists
    sources = view.sources.lines(lists.vocabulary) if view.sources else [None] * len(lists.ids)
    with _calling_users_code:
        found = [
            function(hypothesis, source)
            for hypotheses, source in zip(lists.as_objects(is_composed=True), sources)
            for hypothesis in hypotheses
        ]
    values = np.array([value for features in found for value in features.values()], np.float32)
    if not np.isfinite(values).all():
        name = function.__name__
        raise InputError(f"the feature function {name} gave a value that is not finite")
    names = view.symbols.hash(str(name) for features in found for name in features)
    yield Events(offsets_of(list(map(len, found))), ["name"], lambda _: names, values)
