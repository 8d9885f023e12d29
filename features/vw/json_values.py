"""This module parses lines of JSON into a form that kernels can walk.

The library msgspec parses each line, and packs its values again as MessagePack. There, each value
is a *token* that starts with its type and size, numbers are binary, and strings have no escapes. So
no Python code runs for each feature.
"""

from __future__ import annotations

import codecs
import itertools
import json
from typing import NamedTuple

import msgspec
import numpy as np

from features.kernels import Array, jit, kernel
from features.spans import offsets_of

NULL, FALSE, TRUE, NUMBER, STRING, ARRAY, OBJECT, INVALID = range(8)
_INVALID_BYTE, _DOUBLE_BYTE, _UNSIGNED_64_BYTE, _LARGE_OBJECT_BYTE = 0xC1, 0xCB, 0xCF, 0xDF


def _first_bytes() -> Array:
    """Return what each first byte of a token says: its type, its value, and the bytes to come.

    The value is a number, or the size of a string, an array or an object. Further bytes are shifted
    into it.
    """
    table = np.zeros((256, 3), np.int64)
    for kind, first, count in (NUMBER, 0, 128), (OBJECT, 0x80, 16), (ARRAY, 0x90, 16):
        table[first : first + count] = [(kind, value, 0) for value in range(count)]
    table[0xA0:0xC0] = [(STRING, size, 0) for size in range(32)]
    table[0xC0:0xC4, 0] = NULL, INVALID, FALSE, TRUE
    table[_DOUBLE_BYTE] = NUMBER, 0, 8
    table[0xCC:0xD4] = [(NUMBER, sign, width) for sign in (0, -1) for width in (1, 2, 4, 8)]
    table[0xD9:0xDC] = [(STRING, 0, width) for width in (1, 2, 4)]
    table[0xDC:0xE0] = [(kind, 0, width) for kind in (ARRAY, OBJECT) for width in (2, 4)]
    table[0xE0:] = [(NUMBER, value, 0) for value in range(-32, 0)]
    return table.reshape(-1)


_FIRST_BYTES = _first_bytes()


class JsonToken(NamedTuple):
    """A `JsonToken` is one packed value. The items of an array or an object follow its token."""

    kind: int
    start: int  # A string's bytes are ``start:end``.
    end: int  # The next token is here.
    size: int  # The items of an array, or the pairs of an object.
    number: float


@jit
def token_at(text: Array, at: int) -> JsonToken:
    form = 3 * np.int64(text[at])
    kind, value, start = _FIRST_BYTES[form], _FIRST_BYTES[form + 1], at + 1 + _FIRST_BYTES[form + 2]
    for place in range(at + 1, start):
        value = value << 8 | np.int64(text[place])
    number = np.float64(np.uint64(value)) if text[at] == _UNSIGNED_64_BYTE else np.float64(value)
    number = np.int64(value).view(np.float64) if text[at] == _DOUBLE_BYTE else number
    return JsonToken(kind, start, start + value * (kind == STRING), value, number)


@jit
def _items_in(token: JsonToken) -> int:
    return token.size * ((token.kind == ARRAY) + 2 * (token.kind == OBJECT))


@jit
def end_of_value(text: Array, token: JsonToken) -> int:
    """Return the offset after a value, with all that it contains."""
    at, left = token.end, _items_in(token)
    while left:
        item = token_at(text, at)
        at, left = item.end, left + _items_in(item) - 1
    return at


@kernel
def _count_strings(text: Array) -> int:
    at = count = 0
    while at < len(text):
        token = token_at(text, at)
        at, count = token.end, count + (token.kind == STRING)
    return count


class PackedLines(NamedTuple):
    """`PackedLines` holds the values of some lines of JSON. An empty line has no bytes."""

    content: Array
    offsets: Array  # Each line's span of the content.
    causes: dict[int, str]  # Why some lines are not JSON. Each of those is one `INVALID` token.


def _packed_pairs(pairs: list[tuple[str, object]]) -> msgspec.Raw:
    items = map(msgspec.msgpack.encode, itertools.chain(*pairs))
    return msgspec.Raw(bytes([_LARGE_OBJECT_BYTE]) + len(pairs).to_bytes(4) + b"".join(items))


def _pack(lines: list[bytes], keeps_repeated_keys: bool) -> PackedLines:
    decode, encode = msgspec.json.Decoder().decode, msgspec.msgpack.Encoder().encode
    packed, causes = list[bytes](), {}
    for line in lines:
        try:
            value = decode(line)
            if keeps_repeated_keys:
                value = json.loads(line, object_pairs_hook=_packed_pairs)
            packed.append(encode(value))
        except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
            causes[len(packed)] = str(error)
            packed.append(bytes([_INVALID_BYTE]) if line.strip() else b"")
    content = np.frombuffer(b"".join(packed), np.uint8)
    return PackedLines(content, offsets_of([*map(len, packed)]), causes)


def pack_lines(text: bytes) -> PackedLines:
    """Parse text that has a JSON value on each line, and ends with a line feed."""
    lines = [line.removeprefix(codecs.BOM_UTF8) for line in text.split(b"\n")[:-1]]
    packed = _pack(lines, keeps_repeated_keys=False)
    # A key may come twice in an object, as a word may in a sentence. A dict drops one, which shows
    # in the number of strings. Only the slower parser of the standard library can keep both.
    quotes = np.count_nonzero(np.frombuffer(text, np.uint8) == ord('"'))
    escaped = text.count(b'\\"') if b"\\" in text else 0
    is_whole = quotes - escaped == 2 * _count_strings(packed.content)
    return packed if is_whole else _pack(lines, keeps_repeated_keys=True)
