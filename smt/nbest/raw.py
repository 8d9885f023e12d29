"""A chunk's lines before they are parsed, which can be sent to another process."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.hashing import TEXT_PADDING
from features.kernels import Array
from features.spans import owners_of
from smt.nbest.foreign import CLIP_HINT
from smt.nbest.layout import ABSENT, Layout
from smt.nbest.lists import Links, Lists, Origin, Scores
from smt.nbest.parsing import CAUSES, FAULT, FLOOR, Fields, parse_lines
from smt.text.sentences import Sentences
from smt.text.vocabulary import Vocabulary


class RawLists(NamedTuple):
    origin: Origin
    layout: Layout
    ids: Array
    hypothesis_count: int

    def parse(self, vocabulary: Vocabulary) -> Lists:
        origin, count = self.origin, self.hypothesis_count
        size = len(origin.text) - TEXT_PADDING
        out = Fields.room_for(size, count)
        if status := parse_lines(origin.text, size, self.layout, out):
            raise origin.error_at(out.counts[FAULT], _cause(status, origin.text, out.counts[FAULT]))
        _, words, labels, values, links, _ = out.counts.tolist()
        spans = out.word_starts[:words], out.word_lengths[:words]
        alignments = Links(out.link_sources[:links], out.link_targets[:links], out.link_offsets)
        lists = Lists(
            vocabulary,
            self.ids,
            np.append(np.searchsorted(out.ids[:count], self.ids), count),
            Sentences(origin.intern(vocabulary, *spans), out.word_offsets),
            *spans,
            out.totals,
            Scores(
                out.label_offsets,
                out.label_starts[:labels],
                out.label_lengths[:labels],
                out.value_offsets[: labels + 1],
                out.values[:values],
            ),
            None if self.layout.alignment_field == ABSENT else alignments,
            out.line_starts,
            origin,
        )
        if self.layout.has_costs:
            lists.scores.values[:] *= -1
        if self.layout.total_field == ABSENT:
            lists.totals[:] = _stand_in_totals(lists)
        if self.layout.clips_infinity:
            # A long sentence's totals lie below the floor, and must not lose to a clipped one.
            lowest = np.minimum.reduceat(lists.totals, lists.offsets[:-1])[owners_of(lists.offsets)]
            np.copyto(lists.totals, lowest, where=lists.totals == FLOOR)
        return lists


def _cause(status: int, text: Array, place: int) -> str:
    token = b"".join(text[place : place + 60].tobytes().split(b"|||")[0].split()[:1])
    hint = f"; {CLIP_HINT}" if token.lower() == b"-inf" else ""
    return CAUSES[status].format(token.decode(errors="replace")) + hint


def _stand_in_totals(lists: Lists) -> Array:
    """Nematus' first bare number is its total. Named scores without one leave only the order."""
    scores = lists.scores
    if scores.label_lengths.any() or (np.diff(scores.label_offsets) != 1).any():
        return -lists.ranks
    return scores.values[scores.value_offsets[:-1]]
