"""Reads decimal numbers from padded text inside kernels, eight digits at a time."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, first_lane, load, trailing_zeros

_EIGHT_BYTES = Lanes(np.uint64, 1)
_LARGEST_EXPONENT = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_WHOLE_POWERS_OF_TEN = 10 ** np.arange(9)
_PLUS, _MINUS, _POINT, _ZERO, _LOWER_A, _LOWER_E, _LOWER_X = b"+-.0aex"
LOWER_CASE_BIT = 0x20


@jit
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@jit
def power_of_ten(exponent: int) -> float:
    exponent = max(-_LARGEST_EXPONENT, min(exponent, _LARGEST_EXPONENT))
    return _POWERS_OF_TEN[np.uintp(exponent + _LARGEST_EXPONENT)]


@jit
def _leading_digits(text: Array, start: int) -> tuple[int, int]:
    """The count and the value of up to eight digits, without a branch on their number."""
    digits = load(text, start, _EIGHT_BYTES) ^ 0x3030303030303030
    above_nine = ((digits + 0x7676767676767676) | digits) & 0x8080808080808080
    count = trailing_zeros(first_lane(above_nine)) >> 3
    half_shift = 32 - 4 * count  # In two halves, because a shift by 64 is undefined.
    digits = digits << half_shift << half_shift
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF
    digits = (digits * 10000 + (digits >> 32)) & 0xFFFFFFFF
    return count, int(np.int64(first_lane(digits)))


@jit
def _append_digits(text: Array, at: int, number: float) -> tuple[int, float]:
    """Extend a number by the run of digits at ``at``; also returns the run's end."""
    while True:
        count, digits = _leading_digits(text, at)
        number = number * _WHOLE_POWERS_OF_TEN[np.uintp(count)] + digits
        at += count
        if count < 8:
            return at, number


@jit
def whole_number(text: Array, start: int, end: int) -> int:
    """The value modulo 2**32 of a span of digits, or -1 for any other span."""
    number = 0
    while start < end and is_digit(text[start]):
        count, digits = _leading_digits(text, start)
        if start + count > end:  # The digits run on past the span.
            digits //= _WHOLE_POWERS_OF_TEN[np.uintp(start + count - end)]
            count = end - start
        number = (number * _WHOLE_POWERS_OF_TEN[np.uintp(count)] + digits) & 0xFFFFFFFF
        start += count
    return number if start == end else -1


@jit
def _read_hexadecimal(text: Array, at: int) -> tuple[int, float]:
    number = 0.0
    while True:
        letter = (text[at] | LOWER_CASE_BIT) - _LOWER_A
        if not (is_digit(text[at]) or 0 <= letter < 6):
            return at, number
        number = number * 16 + (text[at] - _ZERO if is_digit(text[at]) else letter + 10)
        at += 1


@jit
def read_number(text: Array, start: int) -> tuple[int, float]:
    """The end and the value of the number at ``start``. If there is none, the end is ``start``."""
    sign = text[start]
    first_digit = start + (sign == _MINUS or sign == _PLUS)
    at, number = _append_digits(text, first_digit, 0.0)
    digits, exponent = at - first_digit, 0
    if text[at] == _POINT:
        fraction = at + 1
        at, number = _append_digits(text, fraction, number)
        digits, exponent = digits + at - fraction, fraction - at
    if digits == 0:
        return start, 0.0
    if text[at] | LOWER_CASE_BIT == _LOWER_E:
        exponent_sign = text[at + 1]
        at += 1 + (exponent_sign == _MINUS or exponent_sign == _PLUS)
        at, written = _append_digits(text, at, 0.0)
        exponent += int(min(written, 1e6)) * (-1 if exponent_sign == _MINUS else 1)
    elif text[at] | LOWER_CASE_BIT == _LOWER_X and at == first_digit + 1 and number == 0:
        end, number = _read_hexadecimal(text, at + 1)
        at = end if end > at + 1 else at
    number *= power_of_ten(exponent)
    return at, -number if sign == _MINUS else number
