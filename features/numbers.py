"""Reads decimal numbers from padded text inside kernels, eight digits at a time."""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, first_lane, load, trailing_zeros

_EIGHT_BYTES: Vector = Lanes(np.uint64, 1)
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
def _digit_count(word: Vector) -> int:
    """How many of eight bytes are digits, before the first that is not."""
    digits = word ^ 0x3030303030303030
    return (
        trailing_zeros(first_lane(((digits + 0x7676767676767676) | digits) & 0x8080808080808080))
        >> 3
    )


@jit
def _shifted_up(word: Vector, count: int) -> Vector:
    """By 0 to 8 bytes: in two halves, because a shift by 64 bits is undefined."""
    return word << 4 * count << 4 * count


@jit
def _digits_value(word: Vector, count: int) -> int:
    """The number in a word's first bytes, without a branch on how many they are."""
    digits = _shifted_up(word & 0x0F0F0F0F0F0F0F0F, 8 - count)
    digits = (digits * (1 + (10 << 8)) >> 8) & 0x00FF00FF00FF00FF
    digits = (digits * (1 + (100 << 16)) >> 16) & 0x0000FFFF0000FFFF
    return int(np.int64(first_lane(digits * (1 + (10000 << 32)) >> 32)))


@jit
def _digits_end(text: Array, at: int) -> int:
    while True:
        count = _digit_count(load(text, at, _EIGHT_BYTES))
        at += count
        if count < 8:
            return at


@jit
def _read_digits(text: Array, at: int, point: int, gap: int) -> tuple[int, float]:
    """The end and the value of a run of digits that steps over ``gap`` bytes at ``point``."""
    first, number = at, 0.0
    while True:
        before, after = load(text, at, _EIGHT_BYTES), load(text, at + gap, _EIGHT_BYTES)
        word = before ^ (
            (before ^ after) & _shifted_up(_EIGHT_BYTES - 1, max(0, min(point - at, 8)))
        )
        count = _digit_count(word)
        digits = _digits_value(word, count)
        number = digits if at == first else number * power_of_ten(count) + digits
        at += count
        if count < 8:
            return at + gap, number


@jit
def whole_number(text: Array, start: int, end: int) -> int:
    """The value modulo 2**32 of a span of digits, or -1 for any other span."""
    number, at = 0, start
    while at < end:
        word, count = load(text, at, _EIGHT_BYTES), min(end - at, 8)
        if _digit_count(word) < count:
            return -1
        if at > start:
            number *= _WHOLE_POWERS_OF_TEN[np.uintp(count)]
        number, at = (number + _digits_value(word, count)) & 0xFFFFFFFF, at + 8
    return number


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
    first_digit = start + (
        (sign == _MINUS) | (sign == _PLUS)
    )  # No branch: signs are unpredictable.
    point = _digits_end(text, first_digit)
    gap = int(text[point] == _POINT)
    at, number = _read_digits(text, first_digit, point, gap)
    exponent = point + gap - at
    if at == first_digit + gap:
        return start, 0.0
    if text[at] | LOWER_CASE_BIT == _LOWER_E:
        exponent_sign = text[at + 1]
        at += 1 + (exponent_sign == _MINUS or exponent_sign == _PLUS)
        at, written = _read_digits(text, at, at, 0)
        exponent += int(min(written, 1e6)) * (-1 if exponent_sign == _MINUS else 1)
    elif text[at] | LOWER_CASE_BIT == _LOWER_X and at == first_digit + 1 and number == 0:
        end, number = _read_hexadecimal(text, at + 1)
        at = end if end > at + 1 else at
    return at, number * power_of_ten(exponent) * (1 - 2 * (sign == _MINUS))
