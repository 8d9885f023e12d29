"""This module has the feature sets over words, and runs users' own feature functions.

``ngram``, ``consensus`` and ``systems`` need only the lists. ``source`` and ``context`` pair the
words of a hypothesis with the words of its source.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, owners_of, places_in_spans, take_spans
from smt.metrics import bleu, chrf
from smt.metrics.consensus import expected_scores, standardized
from smt.metrics.metric import Scoring
from smt.nbest import Hypothesis, Lists
from smt.rerank.counted_models import SYSTEM_SPREAD, choices_of, output_stems
from smt.rerank.features.counted import endings_of
from smt.rerank.features.parts import BOUNDARY, Dense, Events, View
from smt.templates import Term, Tokens
from smt.text.vocabulary import named

LINKS = [
    "source word",
    "source[-1] word",
    "source[+1] word",
    "source[-1] source word",
    "source source[+1] word",
]
LINKS_WITH_READINGS = [
    *(f"source{place} lemma" for place in ("", "[-1]", "[+1]")),
    *(f"source{place} inflection" for place in ("", "[-2]", "[-1]", "[+1]")),
    "source[-1] source lemma",
    "source source[+1] lemma",
    *(f"source {category}" for category in ("class", "number", "case")),
    *(f"source[-1] {category}" for category in ("case", "number", "person", "gender")),
    "source[-2] case",
    "source_ending inflection",
    "source_ending class",
    "source_last_letter class number",
]
#: ``jump`` is how far the source moved since the last aligned word; it also marks unaligned words.
ORDER = ["word jump", "origin jump", "origin[aligned] jump", "origin[aligned] origin jump"]
ORDER_WITH_READINGS = ["class[-1] class jump", "origin[aligned] class jump"]
UNALIGNED = ["unaligned", "unaligned[-1] unaligned", "unaligned unaligned[+1]"]
#: A tense, a person or a choice of words often hangs on a source word far from the aligned one.
WHOLE_SOURCE = ["any_source word"]
WHOLE_SOURCE_WITH_READINGS = ["any_source lemma", "any_source inflection"]

#: ``any_source`` reads only this many words of a source, which keeps its cost linear.
_LONGEST_CONTEXT = 40
_JUMPS = ["<-2", "-2", "-1", "0", "+1", "+2", ">2", "first", "unaligned"]
_FIRST, _UNALIGNED = _JUMPS.index("first"), _JUMPS.index("unaligned")


def source(view: View) -> Iterator[Events]:
    """Yield features of aligned and unaligned word pairs, reordering, and skipped source words."""
    lists, sources = view.lists, view.sources
    assert sources is not None
    has_readings = view.readings is not None
    links, hashes = lists.checked_links(sources), lists.vocabulary.hashes[sources.words]
    tokens = Tokens(sources.offsets, view.outside)
    tokens.add_fact("source", hashes)
    tokens.add_fact("unaligned", hashes)
    if has_readings:
        distinct, places = np.unique(sources.words, return_inverse=True)
        for name, letters in (("source_ending", 2), ("source_last_letter", 1)):
            endings = (lists.vocabulary.words[word][-letters:] for word in distinct)
            tokens.add_fact(name, view.symbols.hash(endings)[places])

    sentence_of, owners = owners_of(lists.offsets), owners_of(links.offsets)
    link_sources = sources.offsets[sentence_of[owners]] + links.sources
    link_targets = view.offsets[owners] + links.targets

    def column(term: Term) -> Array:
        if term.fact in tokens.facts:
            return tokens.read(term, tokens.positions).take(link_sources)
        return view.column(term).take(link_targets)

    yield Events(links.offsets, LINKS + LINKS_WITH_READINGS * has_readings, column)

    _add_order(view, tokens.facts["source"], link_sources, link_targets)
    yield view.at_each_token(ORDER + ORDER_WITH_READINGS * has_readings)

    positions, offsets = take_spans(sources.offsets, sentence_of)
    is_unaligned = np.ones(len(positions), bool)
    is_unaligned[offsets[owners] + links.sources] = False
    unaligned = np.flatnonzero(is_unaligned)
    spans, skipped = np.searchsorted(unaligned, offsets), positions[unaligned]
    yield Events(spans, UNALIGNED, lambda term: tokens.read(term, skipped))

    for template in WHOLE_SOURCE_WITH_READINGS if has_readings else WHOLE_SOURCE:
        yield view.at_each_token([template])._replace(context=_context(hashes, sources.offsets))


def context(view: View) -> Iterator[Events]:
    """Yield features that pair target words or their endings with every source word and bigram.

    A source bigram such as "didn 't" shows a tense or a mood that neither word shows alone.
    """
    sources = view.sources
    assert sources is not None
    words = [word.lower() for word in named(view.lists.vocabulary.words, sources.words)]
    earlier = np.where(
        places_in_spans(sources.offsets) > 0, np.roll(np.array(words, object), 1), BOUNDARY
    )
    singles = _context(view.symbols.hash(words), sources.offsets)
    pairs = _context(view.symbols.hash(map(" ".join, zip(earlier, words))), sources.offsets)
    if view.readings is None:
        view.add_word_fact("ending", endings_of(view))
        crossings = [("ending", pairs), ("ending", singles)]
    else:
        crossings = [("inflection", pairs), ("word", singles), ("class[-1] class", singles)]
    for terms, hashes in crossings:
        yield view.at_each_token([f"any_source {terms}"])._replace(context=hashes)


def _context(hashes: Array, offsets: Array) -> tuple[Array, Array]:
    kept = np.flatnonzero(places_in_spans(offsets) < _LONGEST_CONTEXT)
    return hashes[kept], np.searchsorted(kept, offsets)


def _add_order(view: View, source_words: Array, link_sources: Array, link_targets: Array) -> None:
    """Add three facts about each target word to the view, for the reordering features.

    ``origin`` is the last source word that the word is aligned to. ``aligned`` points to the
    nearest earlier target word that has an alignment. ``jump`` is how far apart the origins of
    these two target words lie in the source.
    """
    origins = np.full(view.nowhere + 1, -1)
    np.maximum.at(origins, link_targets, link_sources)
    view.links["aligned"] = view.before(origins >= 0)
    previous = origins[view.links["aligned"]]
    jumps = np.where(previous >= 0, np.clip(origins - previous, -3, 3) + 3, _FIRST)
    view.facts["jump"] = view.symbols.hash(_JUMPS)[np.where(origins >= 0, jumps, _UNALIGNED)]
    view.facts["origin"] = source_words[origins]  # Index -1 holds the value for "no word".


#: From a hypothesis and its source sentence, if there is one, to values by name.
FeatureFunction: TypeAlias = Callable[[Hypothesis, str | None], Mapping[str, float]]

_SHARPNESSES = (3.0, 0.0)
_NO_VOTE = 1e-12
_calling_users_code = threading.Lock()  # Users' functions need not be thread-safe.


def ngrams_of(column: str) -> list[str]:
    return [column, f"{column}[-1] {column}", f"{column}[-2] {column}[-1] {column}"]


def ngram(view: View) -> Iterator[Events]:
    yield view.at_each_token(ngrams_of("word"))


def consensus(view: View) -> Iterator[Dense]:
    lists = view.lists
    beliefs = np.outer(_SHARPNESSES, standardized(lists.totals, lists.offsets))
    names = [f"expected BLEU at sharpness {sharpness:g}" for sharpness in _SHARPNESSES]
    yield Dense(names, expected_scores(bleu.METRIC, lists.hypotheses, lists.offsets, beliefs))


def _similarities(lists: Lists, votes: Array) -> Iterator[tuple[str, Array]]:
    """Yield (metric name, scores) for BLEU and chrF, scoring each hypothesis against its list.

    A score is a weighted mean over the list's hypotheses, each used as the reference. Each row of
    ``votes`` is one set of weights, and gives one row of scores.
    """
    for metric in (bleu.METRIC, chrf.METRIC):
        hypotheses, _ = Scoring(metric, "none").encode(lists)
        beliefs = np.log(np.maximum(votes, _NO_VOTE))
        yield metric.name, expected_scores(metric, hypotheses, lists.offsets, beliefs)


def weighted_consensus(view: View, weights: Mapping[str, float]) -> Array:
    """Return each hypothesis' similarity to the systems' outputs, weighting better systems more.

    The similarity is the mean of BLEU and chrF. ``weights`` has each system's overall weight. If
    the model has `Strengths`, which older models lack, they adjust the weights for each sentence.
    """
    lists, votes = view.lists, np.stack([view.votes[label] for label in weights])
    shares = np.array(list(weights.values()))
    if strengths := view.references.strengths:
        leads = strengths.extra_leads(output_stems(lists, choices_of(lists, votes)))
        by_list = shares * np.exp((leads - leads.max(axis=1, keepdims=True)) / SYSTEM_SPREAD)
        votes = np.einsum("hs,sh->h", by_list[owners_of(lists.offsets)], votes)
    else:
        votes = shares @ votes
    return np.mean([scores[0] for _, scores in _similarities(lists, votes[None])], axis=0)


def systems(view: View) -> Iterator[Dense]:
    """Yield each hypothesis' BLEU and chrF against each merged system's output, and against all.

    The reranker can thus learn how much it is worth to agree with each system.
    """
    votes = np.stack(list(view.votes.values()))
    for name, scores in _similarities(view.lists, np.vstack([votes.sum(axis=0), votes])):
        yield Dense([f"{name} against {label}" for label in ("all systems", *view.votes)], scores)


def custom(view: View, function: FeatureFunction) -> Iterator[Events]:
    lists, written = view.as_written
    sources = written.lines(lists.vocabulary) if written else [None] * len(lists.ids)
    with _calling_users_code:
        results = [
            function(hypothesis, source)
            for hypotheses, source in zip(lists.as_objects(is_composed=True), sources)
            for hypothesis in hypotheses
        ]
    values = np.array([value for features in results for value in features.values()], np.float32)
    if not np.isfinite(values).all():
        name = function.__name__
        raise InputError(f"the feature function {name} gave a value that is not finite")
    names = view.symbols.hash(str(name) for features in results for name in features)
    yield Events(offsets_of(list(map(len, results))), ["name"], lambda _: names, values)
