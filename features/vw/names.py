"""Reads the names of parsed features back from their text."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import numpy as np

from features.batch import Batch
from features.names import Name, Namer
from features.recipe import AFFIX_ID, SPELLING_ID, Recipe
from features.vw.namespaces import SHAPES
from features.vw.parser import TextParser
from features.vw.reader import Piece

_NAME = re.compile(rb"[^ \t\r\n|:]*")
_STRING_VALUE = re.compile(rb"[^ \t\r\n|]*")
_NAME_BEFORE_VALUE = re.compile(rb"(?s).*[ \t|]([^ \t|]*):[ \t]*$")


def decode(text: bytes) -> str:
    """VW text is bytes; those that are not UTF-8 survive being written out again."""
    return text.decode(errors="surrogateescape")


def text_namer(recipe: Recipe, piece: Piece) -> Namer:
    return Namer(recipe, piece.parsed, text_names(recipe, piece.parser, piece.parsed))


def text_names(recipe: Recipe, parser: TextParser, parsed: Batch) -> Callable[[int], Name]:
    """The name of each feature of the batch that the parser has just made."""
    text, starts = parser.text[: parser.tally["bytes"][0]].tobytes(), parser.names.starts
    run_ends, rules = parsed.runs["end"].copy(), recipe.affix_rules()

    def read(pattern: re.Pattern[bytes], start: int) -> bytes:
        match = pattern.match(text, start)
        return match[0] if match else b""

    @functools.cache
    def name_of(feature: int) -> Name:
        start = int(starts[feature])
        bar = text.rfind(b"|", 0, start)
        namespace, name, value = decode(read(_NAME, bar + 1)), read(_NAME, start), b""
        if text[start - 1] in b": \t" and (named := _NAME_BEFORE_VALUE.match(text, bar, start)):
            name, value = named[1], read(_STRING_VALUE, start)
        if not (rules or recipe.spelling):
            return Name(namespace, decode(name), decode(value))
        run = int(np.searchsorted(run_ends, feature, "right"))
        letter = namespace[:1]
        if parsed.runs["namespace"][run] == SPELLING_ID:
            shape = decode(name.translate(SHAPES.tobytes()))
            return Name("spelling", f"{letter}_{shape}" if letter else shape)
        if parsed.runs["namespace"][run] == AFFIX_ID:
            lengths = [size for owner, size in rules if owner == recipe.namespace_id(namespace)]
            length = lengths[(feature - run_ends[run - 1]) % len(lengths)]
            affix = name[:length] if length > 0 else name[length:]
            return Name("affix", f"{letter}{length:+}={decode(affix)}")
        return Name(namespace, decode(name), decode(value))

    return name_of
