"""``source``: the words of a hypothesis with the source words that they are aligned to."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from features.kernels import Array
from smt.nbest.sentences import owners_of, take_spans
from smt.rerank.features.parts import Events
from smt.rerank.features.view import Slots, View

LINKS = ["source word", "source[-1] source word", "source[-1] word"]
LINKS_WITH_READINGS = ["source lemma", "source inflection", "source[-1] inflection"]
UNALIGNED_SOURCE = ["unaligned"]
TARGET = []
TARGET_WITH_READINGS = []


def source(view: View) -> Iterator[Events]:
    lists, sources = view.lists, view.sources
    assert sources is not None
    links, source_slots = lists.checked_links(sources), Slots.of(sources)
    words = source_slots.spread(lists.vocabulary.hashes[sources.words], view.boundary)
    sentence_of = owners_of(lists.offsets)
    owners = owners_of(links.offsets)
    link_sources = source_slots.starts[sentence_of[owners]] + links.sources
    link_targets = view.slots.starts[owners] + links.targets

    def at_link(term: str) -> Array:
        if term.startswith("source"):
            return words[view.locate(term, link_sources)[1]]
        return view.at(term, link_targets)

    templates = LINKS + LINKS_WITH_READINGS * (view.readings is not None)
    yield Events(links.offsets, templates, at_link)

    positions, offsets = take_spans(sources.offsets, sentence_of)
    is_unaligned = np.ones(len(positions), bool)
    is_unaligned[offsets[owners] + links.sources] = False
    unaligned = np.flatnonzero(is_unaligned)
    slots = source_slots.of_words[positions[unaligned]]
    yield Events(
        np.searchsorted(unaligned, offsets),
        UNALIGNED_SOURCE,
        lambda term: words[view.locate(term, slots)[1]],
    )
