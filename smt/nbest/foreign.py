"""Tells formats apart, and rewrites Sockeye's and fairseq's output as Moses' lines."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

from features.errors import InputError
from features.files import FilePath
from smt.nbest.flat import from_flat_lists, has_scored_lines
from smt.nbest.strings import (
    CLIP_HINT,
    JSON_LINES,
    count_lists,
    from_json_lists,
    starts_like_json_lists,
)

Converter: TypeAlias = Callable[[IO[bytes], FilePath, bool], Iterator[bytes]]

_MOSES_LINE = re.compile(rb"\s*\d+\s*\|\|\|")
_FAIRSEQ_HYPOTHESIS = re.compile(rb"^H-\d+\t", re.MULTILINE)
_FAIRSEQ_LINE = re.compile(rb"([HDA])-(\d+)\t(.*)")
_SOCKEYE_RECORD = re.compile(rb'\s*\{.*"translations?"\s*:')
_SOCKEYE_ID_ZERO = re.compile(rb'"sentence_id"\s*:\s*0\b')


def looks_like_lists(head: bytes) -> bool:
    """Whether a file that starts so holds n-best lists, in any format, and not plain text."""
    if starts_like_json_lists(head):
        with contextlib.suppress(ValueError, RecursionError):  # A sentence may start so too.
            return isinstance(json.loads(head.lstrip().partition(b"\n")[0]), list)
    starts = _MOSES_LINE.match(head) or _SOCKEYE_RECORD.match(head)
    return bool(starts or _FAIRSEQ_HYPOTHESIS.search(head))


def converter_for(head: bytes, prefers_finished: bool, list_size: int | None) -> Converter | None:
    """How to rewrite a file that starts so; None if it needs no rewriting.

    ``prefers_finished`` takes fairseq's text after its own joining and detokenizing.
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
    """Return whether a format has every sentence, and hypotheses whose every space is their own."""
    return getattr(converter, "func", converter) in (from_json_lists, from_flat_lists)


def _moses_line(sentence: int, words: bytes, scores: list[float], clips: bool) -> bytes:
    if not all(math.isfinite(score) or (clips and score < 0) for score in scores):
        raise ValueError(f"a score is not finite; {CLIP_HINT}")
    words = words.replace(b"|", b"&#124;").replace(b"\n", b" ")
    numbers = " ".join(map(repr, scores)).encode()
    return b"%d ||| %s ||| Score= %s ||| %r" % (sentence, words, numbers, scores[0])


def _is_finished_apart(file: IO[bytes]) -> bool:
    """Whether fairseq's D- lines differ from the H- lines, to which its alignments belong."""
    start, hypothesis, differs = file.tell(), b"", False
    for found in filter(None, map(_FAIRSEQ_LINE.match, file)):
        if differs := found[1] == b"D" and found[3].split()[1:] != hypothesis.split()[1:]:
            break
        hypothesis = found[3]
    file.seek(start)
    return differs


def _from_fairseq(
    file: IO[bytes], path: FilePath, clips: bool, prefers_finished: bool
) -> Iterator[bytes]:
    """Each line stays at its number, so that later messages point at the right one."""
    kinds = b"HD" if prefers_finished and _is_finished_apart(file) else b"HA"
    pending, skipped = b"", 0
    for number, line in enumerate(file, 1):
        found = _FAIRSEQ_LINE.match(line.rstrip(b"\r\n"))
        if found is None or found[1] not in kinds:
            pass
        elif found[1] == b"A":
            pending += b" ||| " + found[3] if pending else b""
        else:
            if found[1] == b"H":
                yield pending + b"\n" * skipped
                skipped = 0
            score, _, words = found[3].partition(b"\t")
            try:
                pending = _moses_line(int(found[2]), words, [float(score) * math.log(2)], clips)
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
