"""``source`` and ``context``: the words of a hypothesis with those of its source."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.kernels import Array
from features.spans import owners_of, places_in_spans, take_spans
from smt.rerank.features.counted import endings_of
from smt.rerank.features.parts import Events
from smt.rerank.features.view import BOUNDARY, View
from smt.templates import Term, Tokens
from smt.text.cells import named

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

#: A longer source is represented by its start in the last two, which keeps their cost linear.
_LONGEST_CONTEXT = 40
_JUMPS = ["<-2", "-2", "-1", "0", "+1", "+2", ">2", "first", "unaligned"]
_FIRST, _UNALIGNED = _JUMPS.index("first"), _JUMPS.index("unaligned")


def source(view: View) -> Iterator[Events]:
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
    """Pairs of source words, such as "didn 't", tell a tense or a mood that neither does alone."""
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
    """``origin`` is a word's last aligned source word, and ``aligned`` the last word with one."""
    origins = np.full(view.nowhere + 1, -1)
    np.maximum.at(origins, link_targets, link_sources)
    view.links["aligned"] = view.before(origins >= 0)
    previous = origins[view.links["aligned"]]
    jumps = np.where(previous >= 0, np.clip(origins - previous, -3, 3) + 3, _FIRST)
    view.facts["jump"] = view.symbols.hash(_JUMPS)[np.where(origins >= 0, jumps, _UNALIGNED)]
    view.facts["origin"] = source_words[origins]  # At -1 is what lies outside.
