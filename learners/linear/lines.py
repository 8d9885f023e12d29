"""This module writes lines of predictions, with numbers formatted as by C's printf.

A kernel writes a batch's lines from a `Lines` tuple. Building that tuple takes dozens of NumPy
calls, which would double a daemon's round trip. So the usual outputs also have *short cuts*: plain
Python functions that format a single example. A test checks that both ways give the same text.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from features.kernels import Array, jit, kernel
from features.numbers import power_of_ten
from learners.linear.results import LastExample

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

#: The styles of a value: left out; %.0f if whole, else %.6f; %g; %.6f without trailing zeros; %.6f.
OMITTED, FIXED, GENERAL, TRIMMED, DECIMALS = range(5)
#: These keys are not written. An item with `AFTER_COMMA` follows a comma, not the separator.
NO_KEY, AFTER_COMMA = -1, -2
LONGEST_ITEM = 64  # In bytes, not counting a key's name.

_NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _LOWER_E, _COMMA = b"\n +-.0:e,"
_INFINITY = np.frombuffer(b"inf", np.uint8)
_SIGNIFICANT = USUAL_DECIMALS = 6

#: A short cut takes the example and the text of its tags. It may decline, with an empty answer.
ShortCut = Callable[[LastExample, Array], bytes]
#: Below this, Python writes the same digits as the kernel.
LARGEST_SHORT_NUMBER = 1e9
MOST_SHORT_ITEMS = 100


class Lines(NamedTuple):
    """`Lines` describes the output lines that `write_lines` is to write.

    A line has items, each of the form ``key``, ``value`` or ``key:value``, and then an example's
    tag.
    """

    offsets: Array  # Each line's span of items.
    keys: Array  # int64; empty if there are none
    values: Array  # float64
    style: int
    tag_starts: Array
    tag_ends: Array
    ends_group: Array  # Whether an empty line follows each line; empty if none does.
    separator: int = _SPACE
    starts_with_separator: bool = False
    items_after_tag: int = 0
    is_padded: Array = np.zeros(0, bool)  # Whether a space follows a line's items; may be empty.
    decimals: int = USUAL_DECIMALS


def lines_of(
    tags: Array,
    style: int,
    keys: ArrayLike = (),
    values: ArrayLike = (),
    offsets: ArrayLike | None = None,
    ends: ArrayLike = (),
) -> Lines:
    """Build `Lines` with one line for each label record in ``tags``, ending in that label's tag.

    ``offsets`` say where each line's ``keys`` and ``values`` start. Without ``offsets``, each line
    has one item. ``ends`` is true for each line that is to be followed by an empty line.
    """
    return Lines(
        np.arange(len(tags) + 1) if offsets is None else np.ascontiguousarray(offsets, np.int64),
        np.ascontiguousarray(keys, np.int64).reshape(-1),
        np.asarray(values, np.float32).astype(np.float64, order="C").reshape(-1),  # As VW has them.
        style,
        np.ascontiguousarray(tags["tag_start"]),
        np.ascontiguousarray(tags["tag_end"]),
        np.ascontiguousarray(ends, bool),
    )


@jit
def write_byte(out: Array, at: int, byte: int) -> int:
    out[at] = byte
    return at + 1


@jit
def write_bytes(out: Array, at: int, text: Array, start: int, end: int) -> int:
    for offset in range(end - start):
        out[at + offset] = text[start + offset]
    return at + end - start


@jit
def write_decimal(out: Array, at: int, number: int, decimals: int, trims: bool) -> int:
    """Write ``number / 10**decimals`` as text at ``out[at]``, and return where the text ends."""
    rest, ten = np.uint64(number), np.uint64(10)
    while trims and decimals > 0 and rest % ten == 0:
        rest, decimals = rest // ten, decimals - 1
    digits = decimals + 1
    while rest >= power_of_ten(digits):
        digits += 1
    end = at + digits + (decimals > 0)
    for place in range(end - 1, at - 1, -1):
        if place == end - 1 - decimals and decimals > 0:
            out[place] = _POINT
        else:
            out[place], rest = _ZERO + np.int64(rest % ten), rest // ten
    return end


@jit
def _write_general(out: Array, at: int, size: float) -> int:
    exponent = math.floor(math.log10(size))
    digits = int(np.rint(size * power_of_ten(_SIGNIFICANT - 1 - exponent)))
    if digits == 10**_SIGNIFICANT:
        digits, exponent = digits // 10, exponent + 1
    is_plain = -4 <= exponent < _SIGNIFICANT
    at = write_decimal(out, at, digits, _SIGNIFICANT - 1 - (exponent if is_plain else 0), True)
    if is_plain:
        return at
    out[at], out[at + 1] = _LOWER_E, _MINUS if exponent < 0 else _PLUS
    out[at + 2], out[at + 3] = _ZERO + abs(exponent) // 10, _ZERO + abs(exponent) % 10
    return at + 4


@jit
def write_value(out: Array, at: int, value: float, style: int, decimals: int) -> int:
    out[at], size = _MINUS, abs(value)
    at += value < 0
    if not size < np.inf:
        return write_bytes(out, at, _INFINITY, 0, len(_INFINITY))
    if style == GENERAL and size > 0:
        return _write_general(out, at, size)
    zeros = 0
    while size >= 1e15:  # Far beyond the digits that float32 has.
        size, zeros = np.rint(size / 10), zeros + 1
    if size == np.rint(size) and (style != DECIMALS or size > 1e12):
        decimals = 0
    while size * power_of_ten(decimals) > 1e18:  # The digits must fit 64 bits.
        decimals -= 1
    number = int(np.rint(size * power_of_ten(decimals)))
    at = write_decimal(out, at, number, decimals, style == TRIMMED)
    for _ in range(zeros):
        at = write_byte(out, at, _ZERO)
    return at


@jit
def _write_tag(lines: Lines, line: int, text: Array, out: Array, at: int) -> int:
    if len(lines.is_padded) and lines.is_padded[line]:
        at = write_byte(out, at, _SPACE)
    if lines.tag_ends[line] > lines.tag_starts[line]:
        at = write_byte(out, at, _SPACE)
        at = write_bytes(out, at, text, lines.tag_starts[line], lines.tag_ends[line])
    return at


@kernel
def write_lines(lines: Lines, text: Array, names: Array, name_offsets: Array, out: Array) -> int:
    """Write the lines to ``out``, and return their size in bytes.

    The tags come from ``text``. If there are ``names``, key ``k`` is written as the ``k``-th name.
    """
    at = 0
    for line in range(len(lines.offsets) - 1):
        start, end = lines.offsets[line], lines.offsets[line + 1]
        for item in range(start, end + 1):
            if item == end - lines.items_after_tag:
                at = _write_tag(lines, line, text, out, at)
            if item == end:
                break
            key = lines.keys[item] if len(lines.keys) else NO_KEY
            if item > start or lines.starts_with_separator:
                at = write_byte(out, at, _COMMA if key == AFTER_COMMA else lines.separator)
            if key >= 0:
                if len(names):
                    at = write_bytes(out, at, names, name_offsets[key - 1], name_offsets[key])
                else:
                    at = write_decimal(out, at, key, 0, False)
                if lines.style != OMITTED:
                    at = write_byte(out, at, _COLON)
            if lines.style != OMITTED:
                at = write_value(out, at, lines.values[item], lines.style, lines.decimals)
        at = write_byte(out, at, _NEWLINE)
        if len(lines.ends_group) and lines.ends_group[line]:
            at = write_byte(out, at, _NEWLINE)
    return at


def fixed_number(number: float) -> bytes:
    """Format a number in the style `FIXED`: with six decimals, or with none if it is whole."""
    return b"%d" % number if number.is_integer() else b"%.6f" % number


def line_end(last: LastExample, text: Array, row: int = 0) -> bytes:
    """Return the end of a row's line: its tag, if it has one, and a line feed."""
    start, end = last.tag_starts[row], last.tag_ends[row]
    return b" %b\n" % text[start:end].tobytes() if end > start else b"\n"


def ranking_items(ranked: list[tuple[float, float]]) -> bytes:
    """Format pairs of a value and a key as ``key:value,...`` in the style `TRIMMED`.

    Return empty bytes if they are too many or too large for a short cut.
    """
    if not 0 < len(ranked) <= MOST_SHORT_ITEMS:
        return b""
    if max(max(ranked)[0], -min(ranked)[0]) >= LARGEST_SHORT_NUMBER:
        return b""
    return b",".join(
        [(b"%d:%.6f" % (key, value + 0)).rstrip(b"0").rstrip(b".") for value, key in ranked]
    )


def cost_shares(costs: Iterable[float]) -> array[float]:
    """Return sigmoid(-cost) for each of one group's costs, normalised to sum to 1, as float32.

    This is `probabilities.candidate_probabilities` in plain Python.
    """
    chances = [1 / (1 + math.exp(min(cost, 700))) for cost in costs]
    total = sum(chances)
    return array("f", [chance / total for chance in chances])


def number_line(last: LastExample, text: Array) -> bytes:
    """Format the last example's prediction, a number or a class's number, as a line with its tag.

    Return empty bytes if the number is so large that `write_lines` must format it.
    """
    number = last.prediction[0]
    return (
        fixed_number(number) + line_end(last, text) if abs(number) < LARGEST_SHORT_NUMBER else b""
    )
