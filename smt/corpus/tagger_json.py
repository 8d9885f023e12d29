"""The JSON of Polish taggers: sentences of ``{"orth": ..., "lexes": [{"base", "CTag"}]}``."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable
from typing import Any

from features.errors import InputError
from features.files import FilePath
from smt.corpus.corpus import Corpus

COMMENT_MARKS = ("#", "//")
_CELL = re.compile(r"[^\t\r\n\ud800-\udfff]+")


def parse_json(lines: Iterable[str], source: FilePath) -> Corpus:
    """Lines that are comments are skipped."""
    text = "\n".join("" if line.lstrip().startswith(COMMENT_MARKS) else line for line in lines)
    try:
        sentences = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is malformed: {error.msg}", source, error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply, or has a huge number", source) from None
    rows: list[list[tuple[str, ...]]] = []
    for number, sentence in enumerate(sentences, 1):
        if not isinstance(sentence, list):
            raise InputError(f"sentence {number} is not a list of tokens", source)
        rows.append([])
        for place, token in enumerate(sentence, 1):
            try:
                rows[-1].append(_reading(token))
            except InputError as error:
                place_name = f"sentence {number}, token {place}"
                raise InputError(f"{place_name}: {error.cause}", source) from None
    forms, lemmas, tags = ([[row[at] for row in each] for each in rows] for at in range(3))
    return dataclasses.replace(Corpus.of(forms, lemma=lemmas, xpos=tags), source=source)


def _reading(token: Any) -> tuple[str, ...]:
    """The form, and the lemma and tag of the first reading that the tagger chose."""
    try:
        readings = token["lexes"]
        chosen = [each for each in readings if each.get("disamb") is True]
        if not chosen and len(readings) != 1:
            raise InputError('none of its "lexes" has "disamb": true')
        reading = (chosen or readings)[0]
        cells = tuple(map(str.strip, (token["orth"], reading["base"], reading["CTag"])))
        if not all(map(_CELL.fullmatch, cells)):
            raise InputError("a form, lemma or tag is empty, or has a tab or a line break")
    except (KeyError, TypeError, AttributeError):
        raise InputError('it needs "orth", and "lexes" with "base" and "CTag"') from None
    return cells
