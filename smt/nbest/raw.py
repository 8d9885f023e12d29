"""A chunk's lines before they are parsed, which can be sent to another process."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.hashing import TEXT_PADDING
from features.kernels import Array
from smt.nbest.layout import ABSENT, Layout
from smt.nbest.lists import Links, Lists, Origin, Scores
from smt.nbest.parsing import CAUSES, FAULT, Fields, parse_lines
from smt.nbest.sentences import Sentences
from smt.nbest.vocabulary import Vocabulary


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
        word_ids = origin.intern(vocabulary, out.word_starts[:words], out.word_lengths[:words])
        alignments = Links(out.link_sources[:links], out.link_targets[:links], out.link_offsets)
        lists = Lists(
            vocabulary,
            self.ids,
            np.append(np.searchsorted(out.ids[:count], self.ids), count),
            Sentences(word_ids, out.word_offsets),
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
        if self.layout.total_field == ABSENT:
            lists.totals[:] = _stand_in_totals(lists)
        return lists


def _cause(status: int, text: Array, place: int) -> str:
    token = b"".join(text[place : place + 60].tobytes().split(b"|||")[0].split()[:1])
    hint = "; --clip-inf reads it as -100" if token.lower() == b"-inf" else ""
    return CAUSES[status].format(token.decode(errors="replace")) + hint


def _stand_in_totals(lists: Lists) -> Array:
    """Nematus' first bare number is its total. Named scores without one leave only the order."""
    scores = lists.scores
    if scores.label_lengths.any() or (np.diff(scores.label_offsets) != 1).any():
        return -lists.ranks
    return scores.values[scores.value_offsets[:-1]]
