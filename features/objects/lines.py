"""Lines of VW text in memory as a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from features.errors import InputError
from features.names import Name
from features.objects.examples import Examples
from features.recipe import Recipe
from features.vw.parser import parse_text
from features.vw.syntax import Grammar, LabelKind

MAX_TEXT_BYTES = 1 << 30
SOURCE = "<lines>"


def from_lines(lines: list[Any], recipe: Recipe, grammar: Grammar) -> Examples:
    """Each string is a line, as in a file. For candidates, a list of lines is a group."""
    is_grouped = grammar.label_kind == LabelKind.CANDIDATE
    if not isinstance(lines[0], (str, bytes)):
        lines = [line for group in lines for line in (*group, "")]
    try:
        encoded = [(it if isinstance(it, bytes) else it.encode()).rstrip(b"\r\n") for it in lines]
    except AttributeError:
        raise InputError("if one example is a line of VW text, all must be") from None
    if is_grouped and any(b"\n" in line for line in encoded):  # Then each string is a group.
        encoded = [line + b"\n" for line in encoded]
    text = b"\n".join([*encoded, b""])
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"more than {MAX_TEXT_BYTES >> 30} GB of lines: give the file's path")
    if b"|" not in text:
        raise InputError(
            "strings are read as VW text, which needs a |; give words as lists of tokens"
        )
    parser, batch = parse_text(grammar, text, SOURCE)

    @functools.cache
    def names() -> Callable[[int], Name]:
        from features.vw.names import text_names

        return text_names(recipe, parser, batch)

    return Examples(batch, lambda feature: names()(feature))
