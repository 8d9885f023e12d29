"""What the n-best kernels use to walk over padded bytes in which every line ends in a line feed."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, lane_bits, load, trailing_zeros

LINE_FEED, SPACE, PLUS, MINUS, POINT, ZERO, COLON, EQUALS, BAR = b"\n +-.0:=|"
_LETTER_E, _LOWER_CASE_BIT = ord("e"), 32
_WIDTH = 32
_BYTES = Lanes(np.uint8, _WIDTH)
_LARGEST_EXPONENT = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
#: Digits past this are too fine for a float, and would overflow an integer.
_FULL_MANTISSA = 10**17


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
def is_digit(byte: int) -> bool:
    return np.uint8(byte - ZERO) < 10


@jit
def read_digits(text: Array, at: int) -> tuple[int, int]:
    """A whole number, which stops growing before it could overflow, and where it ends."""
    number = 0
    while is_digit(text[at]):
        number = min(number * 10 + (text[at] - ZERO), _FULL_MANTISSA)
        at += 1
    return number, at


@jit
def read_number(text: Array, start: int) -> tuple[float, int]:
    """A decimal number and where it ends, which is ``start`` if there is none."""
    is_negative = text[start] == MINUS
    at = start + (is_negative or text[start] == PLUS)
    mantissa = exponent = digits = 0
    is_fraction = False
    while True:
        if is_digit(text[at]):
            digits += 1
            if mantissa < _FULL_MANTISSA:
                mantissa = mantissa * 10 + (text[at] - ZERO)
                exponent -= is_fraction
            else:
                exponent += not is_fraction
        elif text[at] == POINT and not is_fraction:
            is_fraction = True
        else:
            break
        at += 1
    if digits == 0:
        return 0.0, start
    if text[at] | _LOWER_CASE_BIT == _LETTER_E:
        first_digit = at + 1 + (text[at + 1] == MINUS or text[at + 1] == PLUS)
        if is_digit(text[first_digit]):
            sign = -1 if text[at + 1] == MINUS else 1
            power, at = read_digits(text, first_digit)
            exponent += sign * power
    exponent = max(-_LARGEST_EXPONENT, min(exponent, _LARGEST_EXPONENT))
    value = mantissa * _POWERS_OF_TEN[_LARGEST_EXPONENT + exponent]
    return -value if is_negative else value, at
