"""Reads numbers from padded text inside kernels: one of any form, or a vector of plain ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Vector, gather_words, lane_bits, where

NOT_DECIMAL = 255

_LARGEST_EXPONENT = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_DIGITS_IN_A_WORD = 18
_LONGEST_DECIMAL = 24
_MOST_DIGITS = 400_000_000  # Below this, another digit fits 32 bits. Later ones are beyond float32.
_SIGNED_TENTHS = np.outer(10.0 ** -np.arange(_LONGEST_DECIMAL), [1, -1]).reshape(-1)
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
def _append_digits(text: Array, at: int, number: float) -> tuple[int, float]:
    """Extend a number by the run of digits at ``at``; also returns the run's end."""
    whole, start = 0, at
    while is_digit(text[at]):
        whole, at = whole * 10 + (text[at] - _ZERO), at + 1
        if at - start == _DIGITS_IN_A_WORD:
            number, whole, start = number * 10.0**_DIGITS_IN_A_WORD + whole, 0, at
    return at, number * power_of_ten(at - start) + whole


@jit
def whole_number_lanes(text: Array, starts: Vector, lengths: Vector) -> tuple[Vector, Vector]:
    """For each lane's span: its value modulo 2**32, and whether it is all digits."""
    number, is_number, offset = lengths * 0, lengths > 0, 0
    while lane_bits(is_number & (lengths > offset)):
        word = gather_words(text, where(lengths > offset, starts + offset, starts))[0]
        for shift in range(0, 32, 8):
            digit, is_past = ((word >> shift) & 0xFF) - _ZERO, lengths <= offset
            number = where(is_past, number, number * 10 + digit)
            is_number &= is_past | (digit <= 9)
            offset += 1
    return number, is_number


@jit
def decimal_lanes(text: Array, starts: Vector, lengths: Vector) -> tuple[Vector, Vector]:
    """For each lane's span, such as -12.5: its first nine or ten digits, and its form.

    The form holds the sign and the number of decimals. It is NOT_DECIMAL for anything else.
    """
    is_negative = gather_words(text, starts)[0] & 0xFF == _MINUS
    sign = where(is_negative, lengths * 0 + 1, 0)
    starts, lengths = starts + sign, lengths - sign
    digits = decimals = points = lengths * 0
    is_decimal, offset = (lengths > 0) & (lengths <= _LONGEST_DECIMAL), 0
    while lane_bits(is_decimal & (lengths > offset)):
        word = gather_words(text, where(is_decimal & (lengths > offset), starts + offset, starts))[
            0
        ]
        for shift in range(0, 32, 8):
            byte, is_past = (word >> shift) & 0xFF, lengths <= offset
            is_digit_, is_point = byte - _ZERO <= 9, (byte == _POINT) & (lengths > offset)
            counts = is_digit_ & (digits < _MOST_DIGITS) & (lengths > offset)
            digits = where(counts, digits * 10 + (byte - _ZERO), digits)
            decimals = where(counts, decimals + points, decimals)
            is_decimal &= is_past | counts | is_point | (is_digit_ & (points > 0))
            points = where(is_point, points + 1, points)
            offset += 1
    return digits, where(
        is_decimal & (points <= 1) & (lengths > points), 2 * decimals + sign, NOT_DECIMAL
    )


@jit
def decimal_value(digits: Any, form: Any) -> float:
    return digits * _SIGNED_TENTHS[form]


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
    return at, number * power_of_ten(exponent) * (1 - 2 * (sign == _MINUS))
