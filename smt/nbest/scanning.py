"""What the n-best kernels use to walk over padded bytes in which every line ends in a line feed."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, lane_bits, load, trailing_zeros
from features.numbers import is_digit

LINE_FEED, SPACE, MINUS, POINT, ZERO, COLON, EQUALS, BAR = b"\n -.0:=|"
_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)
_HUGE = 10**17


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
