"""This module tells n-best formats apart, and rewrites the other formats as Moses' lines.

The other formats are Sockeye's and fairseq's output, lists of strings from Python or as JSON lines,
and *flat* lists. Flat lists have no sentence ids, and may have scores. OpenNMT writes one
hypothesis a line and a fixed number of lines for each sentence. tensor2tensor writes a whole list
on each line, with tabs between.
"""

from __future__ import annotations

import codecs
import contextlib
import functools
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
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
#: A line break is escaped as a control character, which still separates words. Where the text
#: has such a character itself, \x1e goes before it.
_CONTROLS = {"\n": "\x1c", "\r": "\x1d"} | {code: f"\x1e{code}" for code in "\x1c\x1d\x1e"}
_ESCAPES = str.maketrans({"&": "&amp;", "|": "&#124;"} | _CONTROLS)
_MEANINGS = {escape: character for character, escape in _CONTROLS.items()}
_ANY_TO_ESCAPE, _CARRIED = re.compile("[&|\n\r\x1c-\x1e]"), re.compile("|".join(_MEANINGS))
_JSON_LIST = re.compile(rb'\s*(\[\s*\]\s*)*\[\s*(\[\s*)?("|\{\s*"|\]\s*$)')
_TEXT_KEYS = ("text", "translation_text", "generated_text")
JSON_LINES = 'JSON needs a line for each sentence, such as ["Yes.", "Aye."]'
_SHAPE = "a list holds strings, or pairs of a string and its score"


def escaped(text: str) -> str:
    """Escape any text so that it can be the hypothesis of an n-best line. `restored` undoes this.

    >>> escaped("a|b &lt;"), restored(escaped("a|b &lt;"))
    ('a&#124;b &amp;lt;', 'a|b &lt;')
    """
    return text.translate(_ESCAPES) if _ANY_TO_ESCAPE.search(text) else text


def restored(text: str) -> str:
    return _CARRIED.sub(lambda match: _MEANINGS[match[0]], unescape(text))


def starts_like_json_lists(head: bytes) -> bool:
    return bool(_JSON_LIST.match(head))


def has_text_key(line: str) -> bool:
    """Return whether a line of JSON has a key for a hypothesis' text, such as ``"text"``.

    A line with ``"lexes"`` does not count, since it belongs to a tagged corpus.
    """
    return any(f'"{key}"' in line for key in _TEXT_KEYS) and '"lexes"' not in line


def json_lines(lists: Iterable[Any], path: FilePath) -> Iterator[bytes]:
    """Yield each n-best list of ``lists`` as one line of JSON.

    A score may be anything that ``float`` takes, such as a NumPy scalar.
    """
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
    """Return ``(text, score)``, or raise `ValueError` for too many words or too large a score.

    NaN and infinite scores are refused too, but ``-inf`` is allowed if ``clips`` is true.
    """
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
    """Count the lists of a file that has one list a line, from the file's current position.

    A stray blank line is refused. It may or may not stand for a sentence, and a wrong guess would
    shift all later lists. A blank line after every list is allowed as spacing.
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
    is_scored = any(entries and entries[0][1] is not None for entries in _lists(file, path, clips))
    file.seek(start)
    return moses_lines(_lists(file, path, clips), is_scored)


def moses_lines(lists: Iterable[list[Entry]], is_scored: bool) -> Iterator[bytes]:
    """Yield each hypothesis as a line of Moses' n-best format.

    If ``is_scored``, hypotheses without a score get 0, -1, -2 and so on down their list.
    """
    for sentence, entries in enumerate(lists):
        for place, (text, stated_score) in enumerate(entries):
            score = -place if stated_score is None else stated_score
            scores = b" Score= %r ||| %r" % (score, score) if is_scored else b""
            yield b"%d ||| %s |||%s\n" % (sentence, escaped(text).encode(), scores)


_SCORE = r" *(?P<score>[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf|nan))"
_SCORE_LAST = re.compile(rf"(?P<text>[^\t]*)\t{_SCORE} *(?:\t|$)", re.IGNORECASE)
_SCORE_FIRST = re.compile(rf"{_SCORE}(?:\t| \|\|\| ?)(?P<text>[^\t]*)$", re.IGNORECASE)
#: A score that is written in any other way must not be taken for a part of the text.
_UNREAD_SCORE = re.compile(r"""(?:[\t,;|] *| -)["(−-]*\d+[.,]\d+[")-]*\s*$""")
_SAMPLE_LINES = 200
#: Scores fall within a list, so a rise starts a new list. This many rises tell the list size.
_FEWEST_RISES = 10
SIZE_HINT = "if each sentence has N lines, give --list-size N"


def _pattern_of(lines: list[str]) -> re.Pattern[str] | None:
    """Return the regex that splits most of these lines into a text and a score, or None."""
    filled = [line for line in lines if line.strip()]
    for pattern in (_SCORE_LAST, _SCORE_FIRST):
        if 2 * sum(bool(pattern.match(line)) for line in filled) > len(filled):
            return pattern
    return None


def has_scored_lines(head: bytes) -> bool:
    """Return whether a file that starts with ``head`` has hypotheses with scores, and no ids."""
    return bool(_pattern_of(head.decode(errors="replace").splitlines()[:_SAMPLE_LINES]))


class _FlatFile:
    """A `_FlatFile` reads a file of hypotheses without sentence ids, and groups them in lists.

    It keeps no lines in memory, but reads the file again on each pass.
    """

    def __init__(self, file: IO[bytes], path: FilePath, clips: bool) -> None:
        self._file, self._start, self._path, self._clips = file, file.tell(), path, clips
        sample = [line for _, line in islice(self._lines(), _SAMPLE_LINES) if line.strip()]
        self.pattern = _pattern_of(sample)
        unread = sum(bool(_UNREAD_SCORE.search(line[-50:])) for line in sample)
        if not self.pattern and 2 * unread > len(sample):
            raise InputError("a score must follow a tab, and be written as -1.5 is", path, 1)

    def _lines(self) -> Iterator[tuple[int, str]]:
        self._file.seek(self._start)
        for number, line in enumerate(self._file, 1):
            if b"\r" in (line := line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")):
                raise InputError(BARE_RETURNS, self._path, number)
            try:
                yield number, line.decode()
            except UnicodeError:
                raise InputError("the text is not UTF-8", self._path, number) from None

    def _entries_in(self, line: str) -> Iterator[Entry]:
        if not self.pattern:
            yield checked_entry(line, None, self._clips)
            return
        position, end = 0, len(line.rstrip())
        while position < end:
            if not (match := self.pattern.match(line, position)):
                raise ValueError("a hypothesis lacks the score that the others have")
            yield checked_entry(match["text"], float(match["score"]), self._clips)
            position = match.end()

    def rows(self) -> Iterator[tuple[int, list[Entry]]]:
        """Yield each line's number, and the (text, score) pairs on that line.

        In a file with scores, a blank line has no pairs. In other files it is an empty hypothesis.
        """
        for number, line in self._lines():
            try:
                yield number, list(self._entries_in(line))
            except ValueError as error:
                raise InputError(str(error), self._path, number) from None

    def scored_lists(self, size: int | None) -> Iterator[list[Entry]]:
        count, widest, rises, period, previous = 0, 0, 0, 0, math.inf
        for _, entries in self.rows():
            if entries and (score := entries[0][1]) is not None:
                if score > previous:
                    rises, period = rises + 1, math.gcd(period, count)
                count, widest, previous = count + 1, max(widest, len(entries)), score
        if widest > 1:
            self._file.seek(self._start)
            count_lists(self._file, self._path)
            return (entries for _, entries in self.rows() if entries)
        detected = period if period > 1 and rises >= _FEWEST_RISES else None
        if size and detected and detected % size:
            cause = (
                f"--list-size is {size}, but the scores start again after every {detected} lines"
            )
            raise InputError(cause, self._path)
        if not (size := size or detected):
            raise InputError(f"the lines do not show where lists end: {SIZE_HINT}", self._path)
        return self._grouped((entry for _, row in self.rows() for entry in row), count, size)

    def plain_lists(self, size: int) -> Iterator[list[Entry]]:
        """Return the lists of a file without scores, which have ``size`` hypotheses each.

        A blank line is an empty hypothesis, unless blank lines follow every list or end the file.
        """
        total, filled, is_spaced, is_tabbed = 0, 0, size > 1, size > 1
        for total, line in self._lines():
            if line.strip():
                filled, is_spaced = total, is_spaced and total % (size + 1) > 0
                is_tabbed = is_tabbed and line.count("\t") == size - 1
        entries = (row[0] for number, row in self.rows() if number <= filled or not is_tabbed)
        if is_tabbed and filled:
            return ([(text, None) for text in line.split("\t")] for line, _ in entries)
        if is_spaced:
            entries = (entry for place, entry in enumerate(entries, 1) if place % (size + 1))
            total, filled = total - total // (size + 1), filled - filled // (size + 1)
        return self._grouped(entries, min(total, -(-filled // size) * size), size)

    def _grouped(self, entries: Iterator[Entry], count: int, size: int) -> Iterator[list[Entry]]:
        if count % size:
            cause = f"its {count} hypotheses do not divide into lists of {size}"
            raise InputError(cause, self._path)
        return (list(islice(entries, size)) for _ in range(count // size))


def from_flat_lists(
    file: IO[bytes], path: FilePath, clips: bool, size: int | None
) -> Iterator[bytes]:
    """Rewrite n-best lists that have no sentence ids as lines of Moses' format.

    ``size`` is the number of hypotheses in each list. It may be None if the file has scores. Scores
    fall within a list, so a rise in score shows where a new list starts.
    """
    flat = _FlatFile(file, path, clips)
    if flat.pattern:
        return moses_lines(flat.scored_lists(size), is_scored=True)
    if not size:
        raise InputError(f"the lines do not show where lists end: {SIZE_HINT}", path)
    return moses_lines(flat.plain_lists(size), is_scored=False)


Converter: TypeAlias = Callable[[IO[bytes], FilePath, bool], Iterator[bytes]]

_MOSES_LINE = re.compile(rb"\s*\d+\s*\|\|\|")
_FAIRSEQ_HYPOTHESIS = re.compile(rb"^H-\d+\t", re.MULTILINE)
_FAIRSEQ_LINE = re.compile(rb"([HDA])-(\d+)\t(.*)")
_SOCKEYE_RECORD = re.compile(rb'\s*\{.*"translations?"\s*:')
_SOCKEYE_ID_ZERO = re.compile(rb'"sentence_id"\s*:\s*0\b')


def looks_like_lists(head: bytes) -> bool:
    """Return whether a file that starts with ``head`` holds n-best lists rather than plain text."""
    if starts_like_json_lists(head):
        with contextlib.suppress(ValueError, RecursionError):  # Plain text may start with [" too.
            return isinstance(json.loads(head.lstrip().partition(b"\n")[0]), list)
    starts = _MOSES_LINE.match(head) or _SOCKEYE_RECORD.match(head)
    return bool(starts or _FAIRSEQ_HYPOTHESIS.search(head))


def converter_for(head: bytes, prefers_finished: bool, list_size: int | None) -> Converter | None:
    """Return the function that rewrites a file as Moses' lines, or None if it needs no rewriting.

    The format is detected from ``head``, the file's first bytes. For fairseq, ``prefers_finished``
    takes the detokenized text of the ``D-`` lines rather than the tokens of the ``H-`` lines.
    """
    if _MOSES_LINE.match(head):
        return None
    if _FAIRSEQ_HYPOTHESIS.search(head):
        return functools.partial(_from_fairseq, prefers_finished=prefers_finished)
    if not looks_like_lists(head) and (list_size or has_scored_lines(head)):
        return functools.partial(from_flat_lists, size=list_size)
    if head.lstrip().startswith(b"[") and (starts_like_json_lists(head) or b"|||" not in head):
        return from_json_lists
    return _from_sockeye if head.lstrip().startswith(b"{") else None


def holds_strings(converter: Converter | None) -> bool:
    """Return whether ``converter`` reads lists of plain strings: JSON lists or flat lists.

    These formats have a list for every sentence, and each hypothesis' spacing is kept exactly.
    """
    return getattr(converter, "func", converter) in (from_json_lists, from_flat_lists)


def _moses_line(sentence: int, words: bytes, scores: list[float], clips: bool) -> bytes:
    if not all(math.isfinite(score) or (clips and score < 0) for score in scores):
        raise ValueError(f"a score is not finite; {CLIP_HINT}")
    words = words.replace(b"|", b"&#124;").replace(b"\n", b" ")
    numbers = " ".join(map(repr, scores)).encode()
    return b"%d ||| %s ||| Score= %s ||| %r" % (sentence, words, numbers, scores[0])


def _is_finished_apart(file: IO[bytes]) -> bool:
    """Return whether fairseq's detokenization changed the words of any hypothesis.

    fairseq prints the tokens on an ``H-`` line and the detokenized text on a ``D-`` line. Its
    alignments refer to the tokens, so they would not fit a changed text.
    """
    start, hypothesis, differs = file.tell(), b"", False
    for match in filter(None, map(_FAIRSEQ_LINE.match, file)):
        if differs := match[1] == b"D" and match[3].split()[1:] != hypothesis.split()[1:]:
            break
        hypothesis = match[3]
    file.seek(start)
    return differs


def _from_fairseq(
    file: IO[bytes], path: FilePath, clips: bool, prefers_finished: bool
) -> Iterator[bytes]:
    """Rewrite fairseq's output. Lines keep their numbers, so that messages name the right line."""
    kinds = b"HD" if prefers_finished and _is_finished_apart(file) else b"HA"
    pending, skipped = b"", 0
    for number, line in enumerate(file, 1):
        match = _FAIRSEQ_LINE.match(line.rstrip(b"\r\n"))
        if match is None or match[1] not in kinds:
            pass
        elif match[1] == b"A":
            pending += b" ||| " + match[3] if pending else b""
        else:
            if match[1] == b"H":
                yield pending + b"\n" * skipped
                skipped = 0
            score, _, words = match[3].partition(b"\t")
            try:
                pending = _moses_line(int(match[2]), words, [float(score) * math.log(2)], clips)
            except ValueError:
                cause = "an H- line of fairseq needs a finite score, a tab and the hypothesis"
                hint = f"; {CLIP_HINT}" if score == b"-inf" else ""
                raise InputError(cause + hint, path, number) from None
        skipped += 1
    yield pending + b"\n"


def _from_sockeye(file: IO[bytes], path: FilePath, clips: bool) -> Iterator[bytes]:
    start = file.tell()
    first_id = 0 if any(map(_SOCKEYE_ID_ZERO.search, file)) else 1  # Sockeye itself counts from 1.
    file.seek(start)
    has_ids = any(b'"sentence_id"' in line for line in file)
    file.seek(start)
    if not has_ids:
        count_lists(file, path)
    records = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    for position, (number, line) in enumerate(records):
        try:
            record = json.loads(line)
            sentence = record.get("sentence_id")
            sentence = sentence - first_id if isinstance(sentence, int) else position
            for words, costs in _sockeye_hypotheses(record):
                # An empty input has an infinite cost, and nothing to be ranked against.
                scores = [-float(cost) if words or math.isfinite(cost) else 0.0 for cost in costs]
                yield _moses_line(sentence, words.encode(), scores, clips) + b"\n"
        except KeyError as error:
            cause = f"this Sockeye record has no {error}; other {JSON_LINES}"
            raise InputError(cause, path, number) from None
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(f"this is not a Sockeye record ({error})", path, number) from None


def _sockeye_hypotheses(record: dict[str, Any]) -> Iterator[tuple[str, list[float]]]:
    if "translations" not in record:
        yield record["translation"], [record["score"]]
        return
    if len(record["translations"]) != len(record["scores"]):
        raise ValueError("translations and scores differ in number")
    for words, costs in zip(record["translations"], record["scores"]):
        yield words, costs if isinstance(costs, list) else [costs]
