"""What the n-best kernels use to walk over padded bytes in which every line ends in a line feed."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, first_lane, lane_bits, load, trailing_zeros
from features.numbers import is_digit, power_of_ten

LINE_FEED, SPACE, MINUS, POINT, ZERO, COLON, EQUALS, BAR = b"\n -.0:=|"
_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)
_HUGE = 10**17
_WORD, _WORD_BYTES = Lanes(np.uint64, 1), 8
_ONE, _ALL_BITS = np.uint64(1), np.uint64(2**64 - 1)


@jit
def find_either(text: Array, at: int, one: int, other: int) -> int:
    """The next place of either byte. One of them must come."""
    found = np.uint64(0)
    while not found:
        block = load(text, at, _BYTES)
        found = lane_bits(block == one) | lane_bits(block == other)
        at += _WIDTH
    return at - _WIDTH + trailing_zeros(found)


@jit
def token_end(text: Array, at: int, limit: int) -> int:
    found = np.uint64(0)
    while not found:
        found = lane_bits(load(text, at, _BYTES) <= SPACE)
        at += _WIDTH
    return min(at - _WIDTH + trailing_zeros(found), limit)


@jit
def skip_spaces(text: Array, at: int, limit: int) -> int:
    while at < limit and text[at] <= SPACE:
        at += 1
    return at


@jit
def skip_to_id(text: Array, at: int, limit: int) -> int:
    """Past spaces, and the byte order marks that files joined with `cat` have inside them."""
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
    """A whole number, which stops growing before it could overflow, and where it ends."""
    number = 0
    while is_digit(text[at]):
        number = min(number * 10 + (text[at] - ZERO), _HUGE)
        at += 1
    return number, at


@jit
def read_short_decimal(text: Array, at: int) -> tuple[float, int]:
    """A whole token such as ``-12.345``, of up to 8 bytes after its sign, and its end; else ``at``.

    Most scores are such. No branch depends on their digits, which a processor could not foresee.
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
