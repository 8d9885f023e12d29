"""This module parses lines of Moses' n-best format, and of its relatives, into `Lists`.

The kernels walk over padded bytes in which every line ends in a line feed. After parsing, any
subword pieces of a chunk are joined into words.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.hashing import TEXT_PADDING, padded
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, first_lane, lane_bits, load, trailing_zeros
from features.numbers import LOWER_CASE_BIT, is_digit, power_of_ten, read_number
from features.spans import owners_of, places_in_spans
from smt.nbest.formats import CLIP_HINT
from smt.nbest.layout import ABSENT, LARGEST_SCORE, MAX_WORDS, TOO_LONG, Layout
from smt.nbest.lists import Links, Lists, Origin, Scores
from smt.text.sentences import Sentences, word_spans_of
from smt.text.subwords import join_pieces
from smt.text.vocabulary import Vocabulary

LINE_FEED, SPACE, MINUS, POINT, ZERO, COLON, EQUALS, BAR = b"\n -.0:=|"
_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)
_HUGE = 10**17
_WORD, _WORD_BYTES = Lanes(np.uint64, 1), 8
_ONE, _ALL_BITS = np.uint64(1), np.uint64(2**64 - 1)


@jit
def find_either(text: Array, at: int, one: int, other: int) -> int:
    """Return the index of the next byte equal to ``one`` or ``other``. Such a byte must exist."""
    matches = np.uint64(0)
    while not matches:
        block = load(text, at, _BYTES)
        matches = lane_bits(block == one) | lane_bits(block == other)
        at += _WIDTH
    return at - _WIDTH + trailing_zeros(matches)


@jit
def token_end(text: Array, at: int, limit: int) -> int:
    spaces = np.uint64(0)
    while not spaces:
        spaces = lane_bits(load(text, at, _BYTES) <= SPACE)
        at += _WIDTH
    return min(at - _WIDTH + trailing_zeros(spaces), limit)


@jit
def skip_spaces(text: Array, at: int, limit: int) -> int:
    while at < limit and text[at] <= SPACE:
        at += 1
    return at


@jit
def skip_to_id(text: Array, at: int, limit: int) -> int:
    """Return the position of a line's sentence id, after any spaces and byte order marks."""
    while at < limit:
        if text[at] <= SPACE:
            at += 1
        elif text[at] == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF:
            at += 3
        else:
            break
    return at


@jit
def read_digits(text: Array, at: int) -> tuple[int, int]:
    """Parse the digits at ``at``; return their value, capped against overflow, and their end."""
    number = 0
    while is_digit(text[at]):
        number = min(number * 10 + (text[at] - ZERO), _HUGE)
        at += 1
    return number, at


@jit
def read_short_decimal(text: Array, at: int) -> tuple[float, int]:
    """Parse a short decimal such as ``-12.345`` at ``at``, and return its value and its end.

    This is the fast path for numbers of up to 8 bytes after the sign, as most scores are. For any
    other token, the end returned is ``at``.
    """
    is_negative = text[at] == MINUS
    start = at + is_negative
    block = load(text, start, _BYTES)
    size = trailing_zeros(lane_bits(block <= SPACE))
    point = min(trailing_zeros(lane_bits(block == POINT)), size)
    others = ~lane_bits(block - ZERO <= 9) & ~(_ONE << np.uint64(point & 63))
    if size > _WORD_BYTES or point == 0 or trailing_zeros(others) < size:
        return 0.0, at
    word, digits = first_lane(load(text, start, _WORD)), size - (point < size)
    before = _ALL_BITS >> np.uint64(64 - 8 * point)
    word = (word & before | word >> np.uint64(8) & ~before) << np.uint64(64 - 8 * digits)
    # Neighbouring digits are summed in pairs, then in fours, then all eight.
    word = (word & np.uint64(0x0F0F0F0F0F0F0F0F)) * np.uint64(10 << 8 | 1) >> np.uint64(8)
    word = (word & np.uint64(0x00FF00FF00FF00FF)) * np.uint64(100 << 16 | 1) >> np.uint64(16)
    word = (word & np.uint64(0x0000FFFF0000FFFF)) * np.uint64(10000 << 32 | 1) >> np.uint64(32)
    return np.int64(word) * power_of_ten(point - digits) * (1 - 2 * is_negative), start + size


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
    """Join the subword pieces at the byte positions ``starts`` into whole words.

    Return three things: a copy of ``origin`` with the words appended to its text, the words'
    (starts, lengths) in that text, and the offsets that divide the words among the hypotheses.
    """
    lines = np.empty(lengths.sum() + len(lengths) + len(offsets), np.uint8)
    _write_lines(origin.text, starts, lengths, offsets, lines)
    joined = padded(join_pieces(lines.tobytes(), scheme))
    starts, lengths, offsets = word_spans_of(joined)
    spans = (starts + len(origin.text)).astype(np.int32), lengths.astype(np.int32)
    return origin._replace(text=np.concatenate([origin.text, joined])), spans, offsets


FLOOR = -100.0  # Moses' own floor for log scores.
_INF = tuple(b"inf")
_WORD_SCORES = tuple(b"WordScores=")

_FEW_FIELDS, _BAD_SCORE, _NO_VALUE, _BAD_TOTAL, _BAD_LINK, _TOO_LONG, CHANGED = range(1, 8)
#: Why parsing stopped; ``{}`` is the token at which it did.
CAUSES = {
    _FEW_FIELDS: "this line has fewer fields between '|||' than the first lines, or no scores",
    _BAD_SCORE: f"'{{}}' in the scores is neither a label nor a number within ±{LARGEST_SCORE:g}",
    _NO_VALUE: "the label '{}' has no value",
    _BAD_TOTAL: f"the total score '{{}}' is not a number within ±{LARGEST_SCORE:g}, or not alone",
    _BAD_LINK: "'{}' in the word alignment is not a link such as 0-1",
    _TOO_LONG: TOO_LONG,
    CHANGED: "the file changed while it was being read",
}
_LINES, _WORDS, _LABELS, _VALUES, _LINKS, FAULT = range(6)


class Fields(NamedTuple):
    """`Fields` holds the arrays that `parse_lines` fills with words, scores and alignments.

    Words and labels are given as starts and lengths in the text. Line ``i`` has the words
    ``word_offsets[i]:word_offsets[i + 1]``, and likewise for labels and links.
    """

    ids: Array
    line_starts: Array
    totals: Array
    word_offsets: Array
    word_starts: Array
    word_lengths: Array
    label_offsets: Array
    label_starts: Array
    label_lengths: Array  # 0 for unlabelled numbers
    value_offsets: Array  # Per label, not per line.
    values: Array
    link_offsets: Array
    link_sources: Array
    link_targets: Array
    counts: Array  # The counts of lines, words, labels, values and links; then a fault's place.

    @classmethod
    def room_for(cls, size: int, lines: int) -> Fields:
        """Allocate arrays that are large enough for any text of ``size`` bytes and ``lines`` lines.

        At worst there is a token in every two bytes. Memory that is never written costs nothing.
        """
        arrays: dict[str, Array] = {name: np.empty(size // 2 + 1, np.int32) for name in cls._fields}
        arrays["values"] = arrays["values"].view(np.float32)
        for name in ("ids", "line_starts", "word_offsets", "label_offsets", "link_offsets"):
            arrays[name] = np.empty(lines + 1, np.int64)
        return cls(**arrays | {"totals": np.empty(lines), "counts": np.zeros(6, np.int64)})


@jit
def _field_end(text: Array, at: int) -> int:
    end = find_either(text, at, BAR, LINE_FEED)
    while text[end] == BAR and (text[end + 1] != BAR or text[end + 2] != BAR):
        end = find_either(text, end + 1, BAR, LINE_FEED)
    return end


@jit
def _source_span_end(text: Array, start: int, limit: int) -> int:
    """Return the end of the phrase marker at ``start``, or ``start`` if there is none.

    Moses marks the source words of each phrase as ``|0-1|`` or ``|0-1,wa=0-0 1-1 ,...|``.
    """
    _, dash = read_digits(text, start + 1)
    if dash == start + 1 or text[dash] != MINUS or not is_digit(text[dash + 1]):
        return start
    closing = find_either(text, dash, BAR, LINE_FEED)
    return closing + 1 if closing < limit else start


@jit
def _read_words(text: Array, at: int, limit: int, layout: Layout, out: Fields) -> int:
    count = first = out.counts[_WORDS]
    at = skip_spaces(text, at, limit)
    while at < limit:
        may_be_span = text[at] == BAR and layout.has_source_spans
        end = _source_span_end(text, at, limit) if may_be_span else at
        if end == at:
            end = word_end = token_end(text, at, limit)
            if layout.factor_delimiter:
                word_end = min(end, find_either(text, at + 1, layout.factor_delimiter, LINE_FEED))
            out.word_starts[count], out.word_lengths[count] = at, word_end - at
            count += 1
        at = skip_spaces(text, end, limit)
    out.counts[_WORDS] = count
    return _TOO_LONG if count - first > MAX_WORDS else 0


@jit
def _read_score(text: Array, at: int, limit: int, layout: Layout) -> tuple[float, int]:
    """Parse the number at ``at``, and return its value and the position after it.

    If the token is no number, or too large a one, the position returned is ``at``.
    """
    if text[at] > COLON:  # Most labels are ruled out here.
        return 0.0, at
    value, end = read_short_decimal(text, at)
    if end > at:
        return value, end
    end, value = read_number(text, at)
    if not (is_digit(text[end - 1]) or text[end - 1] == POINT):  # As in `1e`.
        end = at
    if end == at and layout.clips_infinity and _is_minus_infinity(text, at):
        value, end = FLOOR, at + 4
    is_whole_token = text[end] <= SPACE or end == limit
    return value, end if is_whole_token and abs(value) <= LARGEST_SCORE else at


@jit
def _is_minus_infinity(text: Array, at: int) -> bool:
    differs = text[at] != MINUS
    for letter in range(3):
        differs |= text[at + 1 + letter] | LOWER_CASE_BIT != _INF[letter]
    return not differs


@jit
def _is_word_scores(text: Array, at: int, end: int) -> bool:
    if end - at != len(_WORD_SCORES):
        return False
    differs = False
    for letter in range(len(_WORD_SCORES)):
        differs |= text[at + letter] != _WORD_SCORES[letter]
    return not differs


@jit
def _skip_numbers(text: Array, at: int, limit: int) -> int:
    """Return the position of the next score label, such as ``LM0=``, skipping any numbers."""
    at = skip_spaces(text, at, limit)
    while at < limit and find_either(text, at, EQUALS, LINE_FEED) >= token_end(text, at, limit):
        at = skip_spaces(text, token_end(text, at, limit), limit)
    return at


@jit
def _read_scores(text: Array, at: int, limit: int, layout: Layout, out: Fields) -> int:
    labels = first_label = out.counts[_LABELS]
    values = out.counts[_VALUES]
    awaits_value = False
    at = skip_spaces(text, at, limit)
    while at < limit:
        value, end = _read_score(text, at, limit, layout)
        if end > at:
            if labels == first_label:
                out.label_starts[labels], out.label_lengths[labels] = at, 0
                out.value_offsets[labels] = values
                labels += 1
            out.values[values] = value
            values += 1
            awaits_value = False
        else:  # A label: `LM0=`, the old `lm:`, or cdec's `LM0=-4.1`, whose value is read next.
            end = token_end(text, at, limit)
            if text[end - 1] != COLON:
                while end > at and text[end - 1] != EQUALS:
                    end -= 1
            if end <= at + 1:
                out.counts[FAULT] = at
                return _BAD_SCORE
            if awaits_value:
                break
            if _is_word_scores(text, at, end):  # Marian's scores, one for each word, are skipped.
                at = _skip_numbers(text, end, limit)
                continue
            out.label_starts[labels], out.label_lengths[labels] = at, end - at - 1
            out.value_offsets[labels] = values
            labels += 1
            awaits_value = True
        at = skip_spaces(text, end, limit)
    if awaits_value:
        out.counts[FAULT] = out.label_starts[labels - 1]
        return _NO_VALUE
    out.counts[_LABELS], out.counts[_VALUES] = labels, values
    return 0


@jit
def _read_links(text: Array, at: int, limit: int, out: Fields) -> int:
    count = out.counts[_LINKS]
    at = skip_spaces(text, at, limit)
    while at < limit:
        source, dash = read_digits(text, at)
        is_link = dash > at and text[dash] == MINUS and is_digit(text[dash + 1])
        target, end = read_digits(text, dash + 1)
        if not is_link or (text[end] > SPACE and end < limit) or max(source, target) >= 1 << 30:
            out.counts[FAULT] = at
            return _BAD_LINK
        out.link_sources[count], out.link_targets[count] = source, target
        count += 1
        at = skip_spaces(text, end, limit)
    out.counts[_LINKS] = count
    return 0


@kernel
def parse_lines(text: Array, size: int, layout: Layout, out: Fields) -> int:
    """Parse the n-best lines in ``text[:size]`` into the arrays of ``out``.

    Return 0, or an error code that is a key of `CAUSES`. The sentence ids are not checked, since
    `index_runs` has done that.
    """
    at, line, counts = skip_to_id(text, 0, size), 0, out.counts
    out.word_offsets[0] = out.label_offsets[0] = out.link_offsets[0] = 0
    while at < size:
        out.line_starts[line] = counts[FAULT] = at
        if line == len(out.totals):
            return CHANGED
        out.ids[line], _ = read_digits(text, at)
        at, field, status = _field_end(text, at), 0, 0
        while text[at] != LINE_FEED:
            start, field = at + 3, field + 1
            at = _field_end(text, start)
            if field == 1:
                status = _read_words(text, start, at, layout, out)
            elif field == layout.scores_field:
                status = _read_scores(text, start, at, layout, out)
            elif field == layout.alignment_field:
                status = _read_links(text, start, at, out)
            elif field == layout.total_field:
                start = skip_spaces(text, start, at)
                out.totals[line], end = _read_score(text, start, at, layout)
                if end == start or skip_spaces(text, end, at) < at:
                    counts[FAULT], status = start, _BAD_TOTAL
            if status:
                return status
        is_empty = counts[_WORDS] == out.word_offsets[line]
        last_needed = max(layout.scores_field, layout.total_field)
        if field < last_needed or (field < layout.alignment_field and not is_empty):
            return _FEW_FIELDS
        at, line = skip_to_id(text, at, size), line + 1
        out.word_offsets[line], out.label_offsets[line] = counts[_WORDS], counts[_LABELS]
        out.link_offsets[line] = counts[_LINKS]
    out.line_starts[line], counts[_LINES] = size, line
    out.value_offsets[counts[_LABELS]] = counts[_VALUES]
    return 0 if line == len(out.totals) else CHANGED


class RawLists(NamedTuple):
    """`RawLists` holds a chunk's unparsed lines, which can be sent to another process."""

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
        spans, offsets = (out.word_starts[:words], out.word_lengths[:words]), out.word_offsets
        if self.layout.subwords:
            origin, spans, offsets = joined_words(origin, *spans, offsets, self.layout.subwords)
        alignments = Links(out.link_sources[:links], out.link_targets[:links], out.link_offsets)
        lists = Lists(
            vocabulary,
            self.ids,
            np.append(np.searchsorted(out.ids[:count], self.ids), count),
            Sentences(origin.intern(vocabulary, *spans), offsets),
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
            self.layout,
            np.diff(out.word_offsets),
        )
        if self.layout.has_costs:
            lists.scores.values[:] *= -1
        if self.layout.total_field == ABSENT:
            lists.totals[:] = _stand_in_totals(lists)
        if self.layout.clips_infinity:
            # A long sentence's totals lie below the floor, and must not lose to a clipped total.
            lowest = np.minimum.reduceat(lists.totals, lists.offsets[:-1])[owners_of(lists.offsets)]
            np.copyto(lists.totals, lowest, where=lists.totals == FLOOR)
        return lists


def _cause(status: int, text: Array, place: int) -> str:
    token = b"".join(text[place : place + 60].tobytes().split(b"|||")[0].split()[:1])
    hint = f"; {CLIP_HINT}" if token.lower() == b"-inf" else ""
    return CAUSES[status].format(token.decode(errors="replace")) + hint


def _stand_in_totals(lists: Lists) -> Array:
    """Return a substitute total score for each hypothesis of a file that has no totals.

    If every line has only unlabelled scores, as Nematus writes, the total is the line's first
    score. Otherwise the hypotheses get 0, -1, -2 and so on down their list.
    """
    scores = lists.scores
    if scores.label_lengths.any() or (np.diff(scores.label_offsets) != 1).any():
        return -places_in_spans(lists.offsets)
    return scores.values[scores.value_offsets[:-1]]
