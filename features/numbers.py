"""These kernels parse numbers in text, which must be padded as `hashing.padded` does.

`read_number` parses one number of any form. The others use SIMD vectors to parse several plain
numbers at once, one in each lane.
"""

from __future__ import annotations

import numpy as np

from features.kernels import Array, jit, kernel
from features.kernels.lanes import (
    Lanes,
    Vector,
    broadcast,
    convert,
    gather_words,
    lane_bits,
    load,
    store,
    where,
)

_LARGEST_EXPONENT = 300
_POWERS_OF_TEN = 10.0 ** np.arange(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)
_DIGITS_IN_A_WORD = 18
_LONGEST_DECIMAL = 24
_EXACT_DIGITS = 15  # In a float64.
_IN_EACH_BYTE = 0x01010101
DECIMALS_AT_ONCE = 16
_SPANS: Vector = Lanes(np.uint32, DECIMALS_AT_ONCE)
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
    """Return where the digits at ``text[at]`` end, and ``number`` with those digits appended."""
    whole, start = 0, at
    while is_digit(text[at]):
        whole, at = whole * 10 + (text[at] - _ZERO), at + 1
        if at - start == _DIGITS_IN_A_WORD:
            number, whole, start = number * 10.0**_DIGITS_IN_A_WORD + whole, 0, at
    return at, number * power_of_ten(at - start) + whole


@jit
def whole_number_lanes(
    text: Array, starts: Vector, lengths: Vector, word: Vector
) -> tuple[Vector, Vector]:
    """Parse several strings as whole numbers at once, one in each lane of the vectors.

    ``starts`` and ``lengths`` locate the strings in ``text``, and ``word`` has their first four
    bytes. Return the numbers modulo 2**32, and a mask of the strings that are all digits.
    """
    number, is_number, offset = lengths * 0, lengths > 0, 0
    while True:
        for shift in range(0, 32, 8):
            digit, is_past = ((word >> shift) & 0xFF) - _ZERO, lengths <= offset
            number = where(is_past, number, number * 10 + digit)
            is_number &= is_past | (digit <= 9)
            offset += 1
        if not lane_bits(is_number & (lengths > offset)):
            return number, is_number
        word = gather_words(text, where(lengths > offset, starts + offset, starts))[0]


@jit
def _value_of_digits(word: Vector) -> Vector:
    """Return the number whose four digits are a word's bytes. The lowest byte is the first."""
    pairs = (word * (10 << 8 | 1) >> 8) & 0x00FF00FF
    return pairs * (100 << 16 | 1) >> 16


@jit
def decimal_lanes(text: Array, starts: Vector, lengths: Vector) -> tuple[Vector, Vector]:
    """Parse several strings as decimals at once, one in each lane of the vectors.

    Return the numbers as float32, and a mask of the strings that are plain decimals such as -12.5.
    """
    number, is_decimal, _ = _decimal_lanes(text, starts, lengths)
    return convert(number, np.float32), is_decimal


@kernel
def read_decimals(text: Array, starts: Array, lengths: Array, numbers: Array) -> int:
    """Parse many strings such as -12.5 into the array ``numbers``, and return 1 on success.

    ``starts`` and ``lengths`` locate the strings in ``text``. Return 0 if a non-empty string is not
    a decimal, or is too long to read exactly. Array lengths must be multiples of
    `DECIMALS_AT_ONCE`.
    """
    for at in range(0, len(numbers), DECIMALS_AT_ONCE):
        sizes = load(lengths, at, _SPANS)
        number, is_decimal, is_exact = _decimal_lanes(text, load(starts, at, _SPANS), sizes)
        if lane_bits(~(is_decimal & is_exact) & (sizes > 0)):
            return 0
        store(numbers, at, number)
    return 1


@jit
def _decimal_lanes(text: Array, starts: Vector, lengths: Vector) -> tuple[Vector, Vector, Vector]:
    """Parse several decimals at once, as `decimal_lanes` does, but into float64.

    Return the numbers, a mask of the plain decimals, and a mask of those short enough to be exact.
    Each step takes four bytes of every string. The number is its digits, read as an integer,
    over a power of ten: 12.5 is 125 / 10.
    """
    words, lengths = gather_words(text, starts), where(lengths <= _LONGEST_DECIMAL, lengths, 0)
    is_negative = words[0] & 0xFF == _MINUS
    words = where(is_negative, words[0] + (_ZERO - _MINUS), words[0]), words[1], words[2], words[3]
    faults = point_count = lengths * 0
    digits = divisor = convert(faults, np.float64)
    offset = 0
    while lane_bits(lengths > offset):
        if offset and offset % 16 == 0:
            words = gather_words(text, starts + offset)
        # Bytes past the end are shifted out, in two halves, as a shift by 32 is undefined.
        half = 16 - 4 * min(max(lengths, offset) - offset, 4)
        word = (words[0] ^ _ZERO * _IN_EACH_BYTE) << half << half
        nines = broadcast(9 * _IN_EACH_BYTE, word) << half << half
        point = (word >> 4) & _IN_EACH_BYTE  # A point has this bit, and no digit has.
        word ^= point * (_POINT ^ _ZERO)
        over_nine = (word | word + (0x7F - 9) * _IN_EACH_BYTE) & 0x80 * _IN_EACH_BYTE
        faults |= over_nine | (word & point * 0xFF) | (point & point - 1)
        has_point = min(point, 1)
        word += (word & point - has_point) * 0xFF  # The digits before the point move up a byte.
        shift = convert(_value_of_digits(nines << 8 * has_point) + 1, np.float64)
        digits = digits * shift + convert(_value_of_digits(word), np.float64)
        divisor = divisor * shift + convert(_value_of_digits(point), np.float64)
        point_count, offset = point_count + has_point, offset + 4
        words = words[1], words[2], words[3], words[0]
    others = where(is_negative, point_count + 1, point_count)
    is_decimal = (faults == 0) & (point_count <= 1) & (lengths > others)
    size = digits / max(divisor, 1)
    return where(is_negative, -size, size), is_decimal, lengths <= others + _EXACT_DIGITS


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
    """Parse the number at ``text[start]``, and return the offset after it and its value.

    Return ``start, 0.0`` if there is no number there.
    """
    sign = text[start]
    first_digit = start + ((sign == _MINUS) | (sign == _PLUS))  # A branch would be mispredicted.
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
