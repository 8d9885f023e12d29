"""This module turns a line of JSON into an array of *tokens*, which kernels can walk.

The library msgspec parses each line first, and says what is wrong with a bad one. It builds no
objects, as those alone would take longer than VW's whole run, and a dict would drop a repeated key.
The kernel here only finds the values in a line that is known to be sound.
"""

from __future__ import annotations

import codecs

import msgspec
import numpy as np

from features.kernels import Array, jit
from features.kernels.lanes import Lanes, Vector, lane_bits, load, trailing_zeros
from features.numbers import LOWER_CASE_BIT, is_digit, read_number
from features.vw.syntax import NEWLINE

NULL, FALSE, TRUE, NUMBER, STRING, ARRAY, OBJECT, _CLOSER, _FILLER = range(9)
#: The items of an array, or the keys and values of an object, follow its own token.
TOKEN = np.dtype(
    [
        ("kind", "i4"),
        ("start", "i4"),  # A string's span of the text. Other values have an empty one.
        ("end", "i4"),
        ("after", "i4"),  # The token after this value and all that it contains.
        ("number", "f8"),
    ]
)
_KINDS = np.full(256, _FILLER, np.uint8)  # What a byte starts.
_KINDS[list(b'nft"[{]}-0123456789')] = (
    NULL,
    FALSE,
    TRUE,
    STRING,
    ARRAY,
    OBJECT,
    _CLOSER,
    _CLOSER,
    *[NUMBER] * 11,
)
_ESCAPED = np.arange(256, dtype=np.uint8)
_ESCAPED[list(b"bfnrt")] = list(b"\b\f\n\r\t")
_QUOTE, _BACKSLASH, _LOWER_U, _LOWER_A, _ZERO = b'"\\ua0'
_BYTES: Vector = Lanes(np.uint8, 16)


def syntax_errors(text: bytes) -> dict[int, str]:
    """Return the cause for each line of a text that is neither JSON nor empty, by its index."""
    parse, causes = msgspec.json.Decoder(msgspec.Raw).decode, {}
    for number, line in enumerate(text.split(b"\n")):
        try:
            parse(line.removeprefix(codecs.BOM_UTF8))
        except (msgspec.DecodeError, RecursionError) as error:
            if line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r"):
                causes[number] = str(error).removeprefix("JSON is malformed: ")
    return causes


@jit
def _hexadecimal(text: Array, at: int) -> int:
    code = 0
    for place in range(at, at + 4):
        digit = int(np.int64(text[place]))
        code = 16 * code + (
            digit - _ZERO if is_digit(digit) else (digit | LOWER_CASE_BIT) - _LOWER_A + 10
        )
    return code


@jit
def _unescape(text: Array, at: int, end: int) -> tuple[int, int]:
    """Write the character of the escape at ``at`` to ``text[end:]``. Return both offsets after."""
    if text[at + 1] != _LOWER_U:
        text[end] = _ESCAPED[text[at + 1]]
        return at + 2, end + 1
    code, at = _hexadecimal(text, at + 2), at + 6
    if code >> 10 == 0x36 and text[at] == _BACKSLASH and text[at + 1] == _LOWER_U:  # A surrogate.
        code, at = 0x10000 + ((code & 0x3FF) << 10 | _hexadecimal(text, at + 2) & 0x3FF), at + 6
    more = int(code >= 0x80) + int(code >= 0x800) + int(code >= 0x10000)  # As UTF-8 has it.
    text[end] = (0xFF80 >> more if more else 0) | code >> 6 * more
    for place in range(1, more + 1):
        text[end + place] = 0x80 | code >> 6 * (more - place) & 0x3F
    return at, end + 1 + more


@jit
def _read_string(text: Array, at: int, token: np.record) -> int:
    """Read the string that starts at ``at``, unescaping it in place. Return the offset after it."""
    token.start, stops = at, np.uint64(0)
    while not stops:
        window = load(text, at, _BYTES)
        stops = lane_bits((window == _QUOTE) | (window == _BACKSLASH))
        at += trailing_zeros(stops) if stops else 16
    end = at
    while text[at] != _QUOTE:
        if text[at] == _BACKSLASH:
            at, end = _unescape(text, at, end)
        else:
            text[end], at, end = text[at], at + 1, end + 1
    token.end = end
    return at + 1


@jit
def read_tokens(text: Array, at: int, tokens: Array) -> tuple[int, int]:
    """Fill ``tokens`` from the sound line at ``at``. Return their number, and the line's end."""
    count, innermost = 0, 0
    while text[at] != NEWLINE:
        kind, token = _KINDS[text[at]], tokens[count]
        if kind == _CLOSER:  # Until now, `after` has held the enclosing value.
            opener = tokens[innermost]
            innermost, opener.after = opener.after, count
        if kind >= _CLOSER:
            at += 1
            continue
        token.kind, token.start, token.end, token.after = kind, at, at, count + 1
        if kind == STRING:
            at = _read_string(text, at + 1, token)
        elif kind == NUMBER:
            at, token.number = read_number(text, at)
        elif kind >= ARRAY:
            token.after, innermost, at = innermost, count, at + 1
        else:
            at, token.number = at + 4 + (kind == FALSE), 1.0 if kind == TRUE else 0.0
        count += 1
    return count, at
