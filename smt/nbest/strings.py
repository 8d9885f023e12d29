"""Lists of strings, from Python or as JSON lines, rewritten as Moses' lines."""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any, TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from smt.nbest.layout import LARGEST_SCORE, MAX_WORDS, TOO_LONG
from smt.text.lines import BARE_RETURNS
from smt.text.vocabulary import unescape

#: A hypothesis and its score, if it has one.
Entry: TypeAlias = tuple[str, float | None]

CLIP_HINT = "--clip-inf reads -inf as -100"
#: A line break is carried as a control character, which parts words as it did. Where the text
#: has such a character itself, a third goes before it.
_CONTROLS = {"\n": "\x1c", "\r": "\x1d"} | {it: f"\x1e{it}" for it in "\x1c\x1d\x1e"}
_ESCAPES = str.maketrans({"&": "&amp;", "|": "&#124;"} | _CONTROLS)
_MEANINGS = {carried: meant for meant, carried in _CONTROLS.items()}
_ANY_TO_ESCAPE, _CARRIED = re.compile("[&|\n\r\x1c-\x1e]"), re.compile("|".join(_MEANINGS))
_JSON_LIST = re.compile(rb'\s*(\[\s*\]\s*)*\[\s*(\[\s*)?("|\{\s*"|\]\s*$)')
_TEXT_KEYS = ("text", "translation_text", "generated_text")
JSON_LINES = 'JSON needs a line for each sentence, such as ["Yes.", "Aye."]'
_SHAPE = "a list holds strings, or pairs of a string and its score"


def escaped(text: str) -> str:
    """Any text as the hypothesis of a line. `restored` undoes this.

    >>> escaped("a|b &lt;"), restored(escaped("a|b &lt;"))
    ('a&#124;b &amp;lt;', 'a|b &lt;')
    """
    return text.translate(_ESCAPES) if _ANY_TO_ESCAPE.search(text) else text


def restored(text: str) -> str:
    return _CARRIED.sub(lambda found: _MEANINGS[found[0]], unescape(text))


def starts_like_json_lists(head: bytes) -> bool:
    return bool(_JSON_LIST.match(head))


def has_text_key(line: str) -> bool:
    """Whether JSON has the objects of hypotheses, and so not those of a tagger's tokens."""
    return any(f'"{key}"' in line for key in _TEXT_KEYS) and '"lexes"' not in line


def json_lines(lists: Iterable[Any], path: FilePath) -> Iterator[bytes]:
    """Python's lists in the form that a file would have. Scores may be any library's numbers."""
    for number, hypotheses in enumerate(lists, 1):
        try:
            if isinstance(hypotheses, (str, bytes, dict)):
                raise TypeError(f"this is a {type(hypotheses).__name__}")
            yield json.dumps(list(hypotheses), default=float).encode() + b"\n"
        except (TypeError, ValueError) as error:
            raise InputError(f"{_SHAPE} ({error})", path, number) from None


def _text_and_score(entry: Any) -> Entry:
    if isinstance(entry, dict):
        entry = [next((entry[key] for key in _TEXT_KEYS if key in entry), None), entry.get("score")]
    text, score = entry if isinstance(entry, list) and len(entry) == 2 else (entry, None)
    if not isinstance(text, str) or not (score is None or type(score) in (int, float)):
        raise ValueError(f"{_SHAPE}, not {json.dumps(entry, ensure_ascii=False)[:60]}")
    return text, score


def is_too_long(text: str) -> bool:
    return len(text) > 2 * MAX_WORDS and len(text.split()) > MAX_WORDS


def checked_entry(text: str, score: float | None, clips: bool) -> Entry:
    """Return a hypothesis with its score, or raise `ValueError` if either is past its limit."""
    if is_too_long(text):
        raise ValueError(TOO_LONG)
    if score is not None and not (abs(score) <= LARGEST_SCORE or (clips and score == -math.inf)):
        hint = f"; {CLIP_HINT}" if score == -math.inf else ""
        raise ValueError(f"the score {score} is not a number within ±{LARGEST_SCORE:g}{hint}")
    return text, score


def _lists(file: IO[bytes], path: FilePath, clips: bool) -> Iterator[list[Entry]]:
    for number, line in enumerate(file, 1):
        try:
            if not (text := line.decode().removeprefix("\ufeff").strip()):
                continue
            if not isinstance(record := json.loads(text), list):
                raise ValueError(f"each line must be a list; {_SHAPE}")
            entries = [checked_entry(*_text_and_score(entry), clips) for entry in record]
            if len({score is None for _, score in entries}) > 1:
                raise ValueError("some hypotheses of this list have a score, and some have none")
            "".join(text for text, _ in entries).encode()  # JSON can spell half a character.
            yield entries
        except UnicodeError:
            raise InputError("the text is not UTF-8", path, number) from None
        except (json.JSONDecodeError, RecursionError) as error:
            cause = f"each line must be a whole list in JSON ({getattr(error, 'msg', 'too deep')})"
            raise InputError(BARE_RETURNS if "]\r[" in text else cause, path, number) from None
        except ValueError as error:
            raise InputError(str(error), path, number) from None


def count_lists(file: IO[bytes], path: FilePath) -> int:
    """Count the lines of a file that has a list on each, from where it stands.

    A blank line among them is refused, since whether it stands for a sentence decides where all
    later lists belong. One after every list is only spacing.
    """
    start = file.tell()
    filled = (at for at, line in enumerate(file, 1) if line.removeprefix(codecs.BOM_UTF8).strip())
    numbers = np.fromiter(filled, np.int64)
    file.seek(start)
    steps = np.diff(numbers, prepend=0)
    if len(steps) < 3 or steps[0] > 1 or (steps[1:] != steps[1]).any():
        for place in np.flatnonzero(steps > 1)[:1]:
            cause = "this line is blank: remove it. In JSON lists, [] is a sentence without one"
            raise InputError(cause, path, int(numbers[place]) - 1)
    return len(numbers)


def from_json_lists(file: IO[bytes], path: FilePath, clips: bool) -> Iterator[bytes]:
    start = file.tell()
    is_scored = any(found and found[0][1] is not None for found in _lists(file, path, clips))
    file.seek(start)
    return moses_lines(_lists(file, path, clips), is_scored)


def moses_lines(lists: Iterable[list[Entry]], is_scored: bool) -> Iterator[bytes]:
    """Yield each hypothesis as a line. Beside lists with scores, one without is scored by place."""
    for sentence, entries in enumerate(lists):
        for place, (text, given) in enumerate(entries):
            score = -place if given is None else given
            scores = b" Score= %r ||| %r" % (score, score) if is_scored else b""
            yield b"%d ||| %s |||%s\n" % (sentence, escaped(text).encode(), scores)
