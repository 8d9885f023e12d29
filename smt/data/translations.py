"""This module opens translations, as text or n-best lists, and merges several systems' output."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.spans import split_spans
from smt.corpus.formats import ANNOTATED, Opened, annotated_chunks, has_tag_column, open_any
from smt.data.dataset import open_dataset
from smt.nbest import Nbest
from smt.nbest.formats import JSON_LINES, escaped, has_text_key, is_too_long, looks_like_lists
from smt.nbest.layout import SYSTEM, TOO_LONG, VOTES
from smt.nbest.reader import NbestInput
from smt.text.lines import lines_of
from smt.text.punctuation import looks_raw
from smt.text.sentences import Text, TextInput, read_text, with_gaps_filled
from smt.text.subwords import in_whole_words
from smt.text.vocabulary import Vocabulary, canonical, composed, unescape

_SAMPLE_LINES = 200


def open_translations(
    translations: NbestInput, clip_infinity: bool = False, expects_lists: bool = False
) -> Nbest | Iterator[str]:
    """Open translations as an `Nbest` if they are n-best lists, and else as an iterator of lines.

    Input such as ``[["a", "cat"], ["it", "is"]]`` is probably tokenized sentences and not n-best
    lists, so it is refused unless ``expects_lists``.
    """
    if isinstance(translations, Nbest):
        return translations
    if not isinstance(translations, (str, os.PathLike)):
        first = list(islice(items := iter(translations), 1))
        if first and isinstance(first[0], (list, tuple, np.ndarray)):
            lists = Nbest(chain(first, items), clip_infinity=clip_infinity)
            if not expects_lists:
                _refuse_tokens(lists)
            return lists
        lines = map(_without_line_end, chain(first, items))
        head = list(islice(lines, _SAMPLE_LINES))
        if looks_like_lists("\n".join(head).encode()):
            return Nbest(chain(head, lines), clip_infinity=clip_infinity)
        return chain(head, lines)
    opened = open_any(translations)
    has_objects = opened.format == "json" and has_text_key("".join(opened.sample[:10]))
    if opened.format == "nbest" or has_objects:
        if clip_infinity:
            return Nbest(lines_of(opened.blocks), clip_infinity=True, name=opened.path)
        return opened.lists()
    if opened.format in ANNOTATED:
        cause = "this is an annotated corpus, not text or n-best lists"
        hint = "; if its lines are sentences, write spaces for their tabs"
        raise InputError(cause + hint * (opened.format == "columns"), opened.path, 1)
    return _untagged_lines(opened)


def _refuse_tokens(lists: Nbest) -> None:
    if lists.layout.has_scores or lists.hypothesis_count == len(lists.ids):
        return
    if lists.read(lists.plan()[0], Vocabulary()).hypotheses.lengths.max() <= 1:
        raise InputError(
            "these look like lists of tokens: join each sentence's with spaces. "
            "If they are n-best lists, give smt.read_nbest(lists)"
        )


def read_sentences(text: TextInput) -> list[str]:
    """Return a text's non-blank lines or a corpus' sentences, with subword pieces joined."""
    return in_whole_words([line for line in _sentences_of(text) if line.strip()])


def _sentences_of(text: TextInput) -> list[str]:
    if not isinstance(text, (str, os.PathLike)):
        return read_text(text).lines
    opened = open_any(text)
    if opened.format == "nbest":
        raise InputError("these are n-best lists, not text with a sentence a line", text, 1)
    if opened.format in ANNOTATED:
        return [
            " ".join(words) for corpus in annotated_chunks(opened) for words in corpus.sentences()
        ]
    return list(_untagged_lines(opened))


def without_answers(lines: Iterable[str], answers: Iterable[str]) -> list[str]:
    """Return the ``lines`` that are not among the reference translations in ``answers``.

    A model trained on those would know the answers. Letter case and spacing are ignored.
    """

    def letters(line: str) -> str:
        return "".join(canonical(line).lower().split())

    known = {"", *map(letters, answers)}
    return [line for line in lines if letters(line) not in known]


def _untagged_lines(opened: Opened) -> Iterator[str]:
    if opened.format == "table" and has_tag_column(opened.sample):
        cause = "the lines look like words with their tags: give a sentence a line, without tags"
        raise InputError(cause, opened.path, 1)
    return lines_of(opened.blocks)


def _without_line_end(line: object) -> str:
    if not isinstance(line, str):
        raise InputError(f"a translation must be a string, not a {type(line).__name__}")
    return line.rstrip("\r\n")


def first_entries(lists: Nbest, source: TextInput | None = None) -> list[str]:
    """Return each sentence's first hypothesis, unescaped, or "" if it has no list.

    ``source`` tells how many sentences there are. Without it, a file whose sentence ids start over
    is refused, since a repeated id could be a new sentence or more hypotheses for an old one.
    """
    lines, vocabulary = np.full(open_dataset(lists, None, source).size, "", object), Vocabulary()
    for chosen in lists.plan():
        chunk = lists.read(chosen, vocabulary)
        lines[chunk.ids] = chunk.texts(chunk.offsets[:-1])
    return lines.tolist()


MAX_SYSTEMS = 100
_GAP = "Gap."
_COMPRESSION = re.compile(r"\.(gz|bz2|xz|zst)$")
_LINES_INSPECTED = 1000
#: A line of JSON, or a list as Python prints it.
_STRUCTURE = re.compile(r"""\s*[\[{][\s\[({]*["'].*[\]}],?\s*""")

#: One system's hypotheses for a sentence, best first, with their totals.
_Entries = Sequence[tuple[str, float]]


class _System(NamedTuple):
    source: FilePath
    least: int  # The number of sentences, without blank lines at the end.
    most: int  # The number with those blank lines.
    has_totals: bool
    entries: Iterator[_Entries]


def system_names(paths: Sequence[str]) -> list[str]:
    """Name each system by the parts of its path that the paths do not all share.

    A system thus gets the same name from its training file as from its test file.

    >>> system_names(["train/hyp.A.gz", "train/hyp.B"]), system_names(["a/dev.txt", "b/dev.txt"])
    (['A', 'B'], ['a', 'b'])
    """
    plain = (os.path.normpath(path).replace(os.sep, "/") for path in paths)
    parts = [re.split(r"[/._-]", _COMPRESSION.sub("", path)) for path in plain]
    shared = Counter(parts[0])
    for pieces in parts[1:]:
        shared &= Counter(pieces)
    names = ["-".join(filter(None, (Counter(pieces) - shared).elements())) for pieces in parts]
    return [name or "first" for name in names]


def _label(name: str) -> str:
    """Make a score label from a system's name: spaces, ``=``, ``|`` and ``_`` become ``-``.

    In an n-best line, the first three would end the label, and ``_`` would mark it as sparse.
    """
    return re.sub(r"[\s=|_]", "-", composed(str(name)))


def _numbered_entries(nbest: Nbest) -> Iterator[tuple[int, _Entries]]:
    for lists in nbest.chunks(Vocabulary()):
        entries = list(zip(lists.texts(lists.everything), lists.totals.tolist()))
        yield from zip(lists.ids.tolist(), split_spans(entries, lists.offsets))


def _refuse_structure(lines: list[str], path: FilePath) -> None:
    """Refuse lines that look like data, such as JSON, so they are not merged as translations."""
    structured = sum(bool(_STRUCTURE.fullmatch(line)) for line in lines)
    if lines[:1] in (["["], ["{"]) or 2 * structured > sum(map(bool, lines)):
        cause = f"this is neither a translation a line nor lists that can be read: {JSON_LINES}"
        raise InputError(cause, path, 1)


def _open(name: str, source: NbestInput, clip_infinity: bool) -> _System:
    path = source if isinstance(source, (str, os.PathLike)) else f"<{name}>"
    opened = open_translations(source, clip_infinity, expects_lists=True)
    if isinstance(opened, Nbest):
        lists = with_gaps_filled(_numbered_entries(opened), len(opened), list)
        return _System(path, len(opened), len(opened), opened.has_totals, lists)
    lines = in_whole_words(list(opened))
    _refuse_structure(lines[:_LINES_INSPECTED], path)
    for number, line in enumerate(lines, 1):
        if is_too_long(line):
            raise InputError(TOO_LONG, path, number)
    if not looks_raw(lines[:_LINES_INSPECTED]):  # Only Moses' tokenized text is escaped.
        lines = list(map(unescape, lines))
    entries = ([(line, 0.0)] for line in lines)
    return _System(path, Text(lines, path).filled_count, len(lines), False, entries)


def _sentence_count(systems: Sequence[_System]) -> int:
    longest = max(systems, key=lambda system: system.least)
    for system in systems:
        if system.most < longest.least or not longest.least:
            cause = f"has {system.most} sentences, but {longest.source} has {longest.least}"
            raise InputError(cause if longest.least else "there is nothing to merge", system.source)
    return min(system.most for system in systems)


def _merged_list(sentence: int, labels: Sequence[str], systems: Sequence[_System]) -> Iterable[str]:
    texts: dict[str, str] = {}
    ballots: list[dict[str, tuple[float, float]]] = []  # Per system: each text's vote and gap.
    system_entries = [next(system.entries) for system in systems]
    # Every sentence gets a line, or empty sentences at the end would be lost.
    for entries in system_entries if any(system_entries) else [[("", 0.0)]] * len(systems):
        ballots.append({})
        for rank, (text, total) in enumerate(entries, 1):
            key = " ".join(composed(text).split())
            texts.setdefault(key, text)
            ballots[-1].setdefault(key, (1 / rank, total - entries[0][1]))
    absent = [(0.0, min((gap for _, gap in ballot.values()), default=0.0)) for ballot in ballots]
    votes = {key: sum(ballot[key][0] for ballot in ballots if key in ballot) for key in texts}
    for key in sorted(texts, key=lambda key: (not key, -votes[key])):
        scores = f"{VOTES}= {votes[key]:.6g}"
        for label, system, ballot, otherwise in zip(labels, systems, ballots, absent):
            vote, gap = ballot.get(key, otherwise)
            scores += f" {SYSTEM}{label}= {vote:.6g}"
            scores += f" {_GAP}{label}= {gap:.6g}" if system.has_totals else ""
        yield f"{sentence} ||| {escaped(texts[key])} ||| {scores} ||| {math.log(votes[key]):.6g}"


def merge(systems: Mapping[str, NbestInput], *, clip_infinity: bool = False) -> Iterator[str]:
    """Return lines of n-best lists with the distinct hypotheses of ``systems``, most votes first.

    ``systems`` maps each name to a path, lines of output, or lists. A system gives each hypothesis
    a vote of 1 / its rank in that system's list. A line's total score is the log of its summed
    votes. ``clip_infinity`` is as for `read_nbest`.

    >>> print(*merge({"a": ["Yes."], "b": ["Aye."], "c": ["Aye."]}), sep="\\n")
    0 ||| Aye. ||| Votes= 2 System.a= 0 System.b= 1 System.c= 1 ||| 0.693147
    0 ||| Yes. ||| Votes= 1 System.a= 1 System.b= 0 System.c= 0 ||| 0
    """
    if not isinstance(systems, Mapping):
        raise InputError("systems go by name, as in merge({'a': 'a.txt', 'b': 'b.txt'})")
    if not 1 <= len(systems) <= MAX_SYSTEMS:
        raise InputError(f"merging takes from 1 to {MAX_SYSTEMS} systems, which is the limit")
    labels = list(map(_label, systems))
    if len(set(labels)) < len(labels):
        raise InputError(f"two systems have the same name: {', '.join(labels)}")
    opened = [_open(name, source, clip_infinity) for name, source in systems.items()]
    sentences = range(_sentence_count(opened))
    return (line for at in sentences for line in _merged_list(at, labels, opened))
