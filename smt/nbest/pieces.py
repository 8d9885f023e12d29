"""A chunk's subword pieces, joined into words."""

from __future__ import annotations

import numpy as np

from features.hashing import padded
from features.kernels import Array, kernel
from smt.nbest.lists import Origin
from smt.nbest.scanning import LINE_FEED, SPACE
from smt.text.sentences import word_spans_of
from smt.text.subwords import join_pieces


@kernel
def _write_lines(text: Array, starts: Array, lengths: Array, offsets: Array, lines: Array) -> None:
    end = 0
    for hypothesis in range(len(offsets) - 1):
        lines[end], end = LINE_FEED, end + 1
        for piece in range(offsets[hypothesis], offsets[hypothesis + 1]):
            for at in range(lengths[piece]):
                lines[end + at] = text[starts[piece] + at]
            end += lengths[piece] + 1
            lines[end - 1] = SPACE
    lines[end] = LINE_FEED


def joined_words(
    origin: Origin, starts: Array, lengths: Array, offsets: Array, scheme: int
) -> tuple[Origin, tuple[Array, Array], Array]:
    """The origin with the words after its text, their spans there, and each hypothesis' words."""
    lines = np.empty(lengths.sum() + len(lengths) + len(offsets), np.uint8)
    _write_lines(origin.text, starts, lengths, offsets, lines)
    joined = padded(join_pieces(lines.tobytes(), scheme))
    starts, lengths, offsets = word_spans_of(joined)
    spans = (starts + len(origin.text)).astype(np.int32), lengths.astype(np.int32)
    return origin._replace(text=np.concatenate([origin.text, joined])), spans, offsets
