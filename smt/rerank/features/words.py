"""Feature sets that need only the hypotheses, and users' own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, owners_of
from smt.metrics import bleu, chrf
from smt.metrics.consensus import expected_scores, standardized
from smt.metrics.scoring import Scoring
from smt.nbest import Hypothesis, Lists
from smt.rerank.features.parts import Dense, Events
from smt.rerank.features.view import View
from smt.rerank.strengths import SYSTEM_SPREAD, choices_of, topics_of

#: From a hypothesis and its source sentence, if there is one, to values by name.
FeatureFunction: TypeAlias = Callable[[Hypothesis, str | None], Mapping[str, float]]

_SHARPNESSES = (3.0, 0.0)
_NO_VOTE = 1e-12
_calling_users_code = threading.Lock()  # It need not be safe for threads.


def ngrams_of(column: str) -> list[str]:
    return [column, f"{column}[-1] {column}", f"{column}[-2] {column}[-1] {column}"]


def ngram(view: View) -> Iterator[Events]:
    yield view.at_each_token(ngrams_of("word"))


def consensus(view: View) -> Iterator[Dense]:
    lists = view.lists
    beliefs = np.outer(_SHARPNESSES, standardized(lists.totals, lists.offsets))
    names = [f"expected BLEU at sharpness {sharpness:g}" for sharpness in _SHARPNESSES]
    yield Dense(names, expected_scores(bleu.METRIC, lists.hypotheses, lists.offsets, beliefs))


def _likeness(lists: Lists, votes: Array) -> Iterator[tuple[str, Array]]:
    """In each metric, the mean score against the hypotheses as each row of votes weighs them."""
    for metric in (bleu.METRIC, chrf.METRIC):
        hypotheses, _ = Scoring(metric, "none").encode(lists)
        beliefs = np.log(np.maximum(votes, _NO_VOTE))
        yield metric.name, expected_scores(metric, hypotheses, lists.offsets, beliefs)


def weighted_consensus(view: View, weights: Mapping[str, float]) -> Array:
    """How like the systems' outputs each hypothesis is, if better systems count for more.

    Which are better is judged for each sentence. Older models have only the overall ``weights``.
    """
    lists, votes = view.lists, np.stack([view.votes[label] for label in weights])
    shares = np.array(list(weights.values()))
    if strengths := view.references.strengths:
        leads = strengths.extra_leads(topics_of(lists, choices_of(lists, votes)))
        by_list = shares * np.exp((leads - leads.max(axis=1, keepdims=True)) / SYSTEM_SPREAD)
        votes = np.einsum("hs,sh->h", by_list[owners_of(lists.offsets)], votes)
    else:
        votes = shares @ votes
    return np.mean([scores[0] for _, scores in _likeness(lists, votes[None])], axis=0)


def systems(view: View) -> Iterator[Dense]:
    """How like each system's output a hypothesis is: a consensus whose weights are learned."""
    votes = np.stack(list(view.votes.values()))
    for name, scores in _likeness(view.lists, np.vstack([votes.sum(axis=0), votes])):
        yield Dense([f"{name} against {label}" for label in ("all systems", *view.votes)], scores)


def custom(view: View, function: FeatureFunction) -> Iterator[Events]:
    lists, written = view.as_written
    sources = written.lines(lists.vocabulary) if written else [None] * len(lists.ids)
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
