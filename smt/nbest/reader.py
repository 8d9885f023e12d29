"""This module reads n-best lists chunk by chunk, in order of id.

Opening a file indexes where each sentence's lines lie. The lines may then be in any order, and
still only a chunk of them is in memory at a time.
"""

from __future__ import annotations

import codecs
import functools
import itertools
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath, bytes_at, open_input
from features.hashing import TEXT_PADDING
from features.kernels import Array, kernel
from features.outputs import scratch_file
from features.spans import offsets_of, split_by_size, take_spans
from features.system import read_at
from features.threads import map_ahead
from smt.nbest.formats import converter_for, count_lists, from_json_lists, holds_strings, json_lines
from smt.nbest.layout import ABSENT, detect_layout
from smt.nbest.lists import Hypothesis, Lists, Origin
from smt.nbest.parser import (
    BAR,
    CAUSES,
    CHANGED,
    LINE_FEED,
    RawLists,
    find_either,
    read_digits,
    skip_spaces,
    skip_to_id,
)
from smt.text.lines import BARE_RETURNS
from smt.text.sentences import with_gaps_filled
from smt.text.vocabulary import Vocabulary

MAX_LINE_BYTES = 1 << 20
MAX_SENTENCES = 50_000_000

#: A run is adjacent lines with one id: its bytes, first line number, and count of non-blank lines.
RUN = np.dtype([("id", "i8"), ("start", "i8"), ("end", "i8"), ("line", "i8"), ("size", "i8")])
_SHORTEST_LINE = len("0|||\n")


class _Progress(NamedTuple):
    position: Array  # One element: the position of the next byte of the file.
    line: Array  # One element: the number of that byte's line.


@kernel
def _find_runs(text: Array, size: int, progress: _Progress, runs: Array) -> int:
    """Record in ``runs`` each run of adjacent lines with one sentence id in ``text[:size]``.

    Return the number of runs, or -1 at a line without an id. An unfinished last line is not read.
    """
    count = start = 0
    text[size] = LINE_FEED
    while start < size:
        end = find_either(text, start, LINE_FEED, LINE_FEED)
        if end == size:
            break
        first = skip_to_id(text, start, end)
        if first < end:
            sentence, at = read_digits(text, first)
            bars = skip_spaces(text, at, end)
            if at == first or (text[bars], text[bars + 1], text[bars + 2]) != (BAR, BAR, BAR):
                return -1
            if count == 0 or runs[count - 1].id != sentence:
                run = runs[count]
                run.id, run.size = sentence, 0
                run.start, run.line = progress.position[0], progress.line[0]
                count += 1
            runs[count - 1].end = progress.position[0] + end + 1 - start
            runs[count - 1].size += 1
        progress.position[0] += end + 1 - start
        progress.line[0] += 1
        start = end + 1
    return count


def index_runs(descriptor: int, start: int, path: FilePath) -> Array:
    """Scan a file from byte ``start`` for its runs: adjacent lines with the same sentence id.

    Return a `RUN` record for each, ordered by id and then by position in the file.
    """
    text = np.zeros(MAX_LINE_BYTES + TEXT_PADDING, np.uint8)
    room = np.empty(MAX_LINE_BYTES // _SHORTEST_LINE + 1, RUN)
    progress = _Progress(np.array([start]), np.array([1]))
    blocks = [room[:0]]
    while size := read_at(descriptor, text[:MAX_LINE_BYTES].data, start):
        if size < MAX_LINE_BYTES and text[size - 1] != LINE_FEED:
            text[size] = LINE_FEED
            size += 1
        count = _find_runs(text, size, progress, room)
        if count < 0:
            line = bytes_at(descriptor, progress.position[0], 200).split(b"\n")[0]
            raise InputError(_why_no_id(line), path, int(progress.line[0]))
        if progress.position[0] == start:
            cause = f"the line is longer than {MAX_LINE_BYTES} bytes, which is the limit"
            raise InputError(cause, path, int(progress.line[0]))
        blocks.append(room[:count].copy())
        start = int(progress.position[0])
    runs = np.concatenate(blocks)
    for run in runs[runs["id"] >= MAX_SENTENCES][:1]:
        raise InputError(f"the sentence id is past the limit, {MAX_SENTENCES}", path, run["line"])
    return runs[np.argsort(runs["id"], kind="stable")]


def _why_no_id(line: bytes) -> str:
    if b"\0" in line:
        return "the text is not UTF-8"
    if b"|||" not in line:
        return (
            "this is not an n-best line, 'ID ||| WORDS ||| SCORES ||| TOTAL': it has no '|||'. "
            "If each sentence has N lines, give --list-size N. "
            "'leveret-smt merge' makes lists from systems' plain outputs"
        )
    bad_id = line.split(b"|||")[0].strip().decode(errors="replace")
    return f"the sentence id '{bad_id}' is not a whole number from 0 up"


CHUNK_BYTES = 4 << 20
MAX_LIST_BYTES = 256 << 20
_LAYOUT_LINES = 200
_SAMPLES, _SAMPLE_BYTES = 32, 1 << 15


class _Verbatim(NamedTuple):
    """A `_Verbatim` wraps an open file of lists, to tell `Nbest` not to join its subword pieces."""

    file: IO[bytes]


class Nbest:
    """An `Nbest` reads a file's n-best lists. Iterating gives each sentence's `Hypothesis` list.

    Opening finds where each list lies; reading a chunk then parses only that chunk. Input that is
    compressed, piped or in a foreign format goes through a temporary file. The parameters are
    those of `read_nbest`.

    >>> nbest = Nbest(["1 ||| a b ||| LM0= -3 ||| -1.5", "1 ||| a ||| LM0= -4 ||| -2"])
    >>> [[entry.text for entry in entries] for entries in nbest]
    [[], ['a b', 'a']]
    """

    def __init__(
        self,
        source: FilePath | Iterable[Any] | _Verbatim,
        *,
        factor_delimiter: str = "|",
        clip_infinity: bool = False,
        list_size: int | None = None,
        name: FilePath = "<lists>",  # What messages call a source that is not a path.
    ) -> None:
        self.path: FilePath = source if isinstance(source, (str, os.PathLike)) else name
        if list_size is not None and not (isinstance(list_size, Integral) and list_size > 0):
            raise InputError(f"list_size must be a whole number from 1 up, not {list_size!r}")
        joins = not isinstance(source, _Verbatim)
        file = self._given = source.file if isinstance(source, _Verbatim) else _opened(source, name)
        weakref.finalize(self, file.close)
        self._options: dict[str, Any] = {
            "factor_delimiter": factor_delimiter,
            "clip_infinity": clip_infinity,
            "list_size": list_size,
        }
        self._least_size = 0
        if convert := converter_for(head_of(file), joins, list_size):
            file = _spooled(convert(file, self.path, clip_infinity))
            weakref.finalize(self, file.close)
        self._descriptor = file.fileno()
        first_lines = head_of(file).lstrip().split(b"\n", _LAYOUT_LINES)[:_LAYOUT_LINES]
        if first_lines[0].count(b"\r") > 1:
            raise InputError(BARE_RETURNS, self.path, 1)
        layout = detect_layout(first_lines, factor_delimiter, clip_infinity, self.path)
        if holds_strings(convert):
            layout = layout._replace(keeps_spacing=True)
        if convert is from_json_lists:
            head_of(self._given)
            self._least_size = count_lists(self._given, self.path)
        self.layout = layout.with_subwords(_spread_lines(self._descriptor)) if joins else layout
        self._is_foreign = convert is not None
        #: Whether even a sentence without hypotheses has a line, so the sentence count is exact.
        self.has_every_sentence = holds_strings(convert) or layout.is_merged
        self._runs = index_runs(self._descriptor, file.tell(), self.path)
        #: The sentences that have a list.
        self.ids, first_runs = np.unique(self._runs["id"], return_index=True)
        self._run_offsets = np.append(first_runs, len(self._runs))
        bytes_before = offsets_of(self._runs["end"] - self._runs["start"])
        self._list_bytes = np.diff(bytes_before[self._run_offsets])
        for run in self._runs[first_runs[self._list_bytes > MAX_LIST_BYTES]][:1]:
            cause = f"this list is larger than {MAX_LIST_BYTES >> 20} MB, which is the limit"
            raise InputError(cause, self.path, run["line"])

    def __len__(self) -> int:
        """Return the number of sentences: the highest id plus 1, or the number of JSON lists."""
        return max(int(self.ids[-1]) + 1 if len(self.ids) else 0, self._least_size)

    def __iter__(self) -> Iterator[list[Hypothesis]]:
        nonempty = (
            entries for lists in self.chunks(Vocabulary()) for entries in lists.as_objects()
        )
        return with_gaps_filled(((entries[0].id, entries) for entries in nonempty), len(self), list)

    def verbatim(self) -> Nbest:
        """Return the same lists with subword pieces not joined, for models trained on pieces."""
        if not (self._is_foreign or self.layout.subwords):
            return self
        file = open(os.dup(self._given.fileno()), "rb")  # noqa: SIM115 (the lists close it)
        return Nbest(_Verbatim(file), **self._options, name=self.path)

    @property
    def has_alignments(self) -> bool:
        return self.layout.alignment_field != ABSENT

    @property
    def has_totals(self) -> bool:
        return self.layout.total_field != ABSENT

    @property
    def hypothesis_count(self) -> int:
        return int(self._runs["size"].sum())

    def refuse_restarts(self) -> None:
        """Raise `InputError` if the sentence ids start over, as in files joined with ``cat``.

        The repeated ids could be new sentences, or more hypotheses for the same ones. Call this
        when no source or references tell how many sentences there are.
        """
        runs = self._runs[np.argsort(self._runs["start"])]
        runs = runs[np.diff(runs["id"], prepend=-1) != 0]  # Indexing splits runs at block ends.
        if len(runs) == len(self.ids):
            return
        firsts = np.flatnonzero(np.diff(runs["id"], prepend=MAX_SENTENCES) < 0)
        # A shard may lack its first few lists. Shuffled lines fall back to any id.
        slack = np.diff(firsts, append=len(runs)) // 10
        # fairseq prints in any order, but never splits a list.
        if self._is_foreign or (runs["id"][firsts] <= self.ids[0] + slack).all():
            run = np.delete(runs, np.unique(runs["id"], return_index=True)[1])[0]
            cause = (
                f"the ids start again, with a second list for sentence {run['id']}. If these are "
                "other sentences, take each shard by itself, or number them on. If they are the "
                "same, give a source with a line for each id, or sort the lines (sort -s -n)"
            )
            raise InputError(cause, self.path, run["line"])

    def chunks(self, vocabulary: Vocabulary) -> Iterator[Lists]:
        """Iterate over all lists. A thread reads ahead, and adds their words to the vocabulary."""
        self.refuse_restarts()
        return map_ahead(lambda chosen: self.read(chosen, vocabulary), self.plan(), threads=1)

    def plan(self, chosen: Array | None = None) -> list[Array]:
        """Divide lists into chunks of about `CHUNK_BYTES`, and return each chunk's indices.

        ``chosen`` has the lists' indices into `ids` in rising order, by default all of them. Pass
        each chunk's indices to `read`.
        """
        chosen = np.arange(len(self.ids)) if chosen is None else chosen
        return split_by_size(chosen, self._list_bytes[chosen], CHUNK_BYTES) if len(chosen) else []

    def read(self, chosen: Array, vocabulary: Vocabulary) -> Lists:
        """Return the lists at the given positions in `ids`. Threads may call this concurrently."""
        return self.fetch(chosen).parse(vocabulary)

    def fetch(self, chosen: Array) -> RawLists:
        """Return the unparsed lines of the lists at the given positions in `ids`."""
        runs = self._runs[take_spans(self._run_offsets, chosen)[0]]
        places = offsets_of(runs["end"] - runs["start"])
        origin = Origin(self.path, self._read_runs(runs, places), places[:-1], runs["line"])
        return RawLists(origin, self.layout, self.ids[chosen], int(runs["size"].sum()))

    def line_positions(self, chosen: Array) -> Array:
        """Return the index of each hypothesis of the chosen lists among all those in the file."""
        offsets, places = self._runs_in_file
        return take_spans(offsets, places[take_spans(self._run_offsets, chosen)[0]])[0]

    def list_offsets(self) -> Array:
        """Return offsets such that list ``i`` has the hypotheses ``offsets[i]:offsets[i + 1]``.

        Lists and hypotheses are counted in order of sentence id, not in file order.
        """
        return offsets_of(self._runs["size"])[self._run_offsets]

    def list_sizes_in_file(self) -> Array:
        """Return, in file order, the size of each run of adjacent lines with one sentence id."""
        runs = self._runs[np.argsort(self._runs["start"])]
        firsts = np.flatnonzero(np.diff(runs["id"], prepend=-1))
        return np.diff(offsets_of(runs["size"])[np.append(firsts, len(runs))])

    @functools.cached_property
    def _runs_in_file(self) -> tuple[Array, Array]:
        """Return the file order of the runs: the groups of adjacent lines with one sentence id.

        The result is ``(offsets, places)``. The file's run ``i`` has the file's hypotheses
        ``offsets[i]:offsets[i + 1]``. `_runs` is sorted by id, and ``_runs[j]`` is run
        ``places[j]``.
        """
        order = np.argsort(self._runs["start"])
        return offsets_of(self._runs["size"][order]), np.argsort(order)

    def _read_runs(self, runs: Array, places: Array) -> Array:
        text = np.empty(places[-1] + TEXT_PADDING, np.uint8)
        text[places[-1] :] = 0
        jumps = np.flatnonzero(runs["start"][1:] != runs["end"][:-1]) + 1
        for first, end in zip([0, *jumps], [*jumps, len(runs)]):
            piece = text[places[first] : places[end]]
            if read_at(self._descriptor, piece.data, runs["start"][first]) < len(piece) - 1:
                raise InputError(CAUSES[CHANGED], self.path)
            piece[-1] = 10  # The file's last line may lack its line feed.
        return text


#: An iterable holds lines, or for each sentence its strings or (string, score) pairs.
NbestInput: TypeAlias = FilePath | Nbest | Iterable[Any]


def read_nbest(
    source: NbestInput,
    *,
    factor_delimiter: str = "|",
    clip_infinity: bool = False,
    list_size: int | None = None,
) -> Nbest:
    """Open the lists in ``source``: a file, standard input (``-``), lines, or nested lists.

    Each inner list holds strings or (string, score) pairs, best first, and a file may have one such
    list a line in JSON. Otherwise the format is that of Moses, cdec, Joshua, Marian, Nematus,
    Sockeye or fairseq. Subword pieces are joined. If words have factors, which ``factor_delimiter``
    separates, only the first factor is kept. ``clip_infinity`` reads a score of ``-inf`` as -100.
    ``list_size`` is the number of lines for each sentence in a flat file, which has no ids.

    >>> [[entry.text for entry in entries] for entries in read_nbest(["0 ||| a|DT ||| F= 1 ||| 1"])]
    [['a']]
    >>> nbest = read_nbest([["a", "b"], [("sle@@ eps", -1.5)]])
    >>> [[entry.text for entry in entries] for entries in nbest]
    [['a', 'b'], ['sleeps']]
    """
    if isinstance(source, Nbest):
        return source
    return Nbest(
        source, factor_delimiter=factor_delimiter, clip_infinity=clip_infinity, list_size=list_size
    )


def head_of(file: IO[bytes]) -> bytes:
    """Return a file's first bytes. Leave the file at its start, or just after a byte order mark."""
    head = bytes_at(file.fileno(), 0, MAX_LINE_BYTES)
    return head[file.seek(len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)) :]


def _spread_lines(descriptor: int) -> list[bytes]:
    """Return all the lines of a small file, or lines sampled from all over a large one.

    The last line of each sampled block may be incomplete.
    """
    size = os.fstat(descriptor).st_size
    if size <= _SAMPLES * _SAMPLE_BYTES:
        return bytes_at(descriptor, 0, size).split(b"\n")
    starts = range(0, size, size // _SAMPLES + 1)
    return [
        line for at in starts for line in bytes_at(descriptor, at, _SAMPLE_BYTES).split(b"\n")[1:]
    ]


def _opened(source: FilePath | Iterable[Any], name: FilePath) -> IO[bytes]:
    if isinstance(source, (str, os.PathLike)):
        return with_random_access(source)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        cause = f"give a path, lines, or a list for each sentence, not a {type(source).__name__}"
        raise InputError(cause, name)
    first = list(itertools.islice(items := iter(source), 1))
    if first and not isinstance(first[0], str):
        return _spooled(json_lines(itertools.chain(first, items), name))
    return with_random_access(map(_as_line, itertools.chain(first, items)))


def _as_line(line: object) -> str:
    if not isinstance(line, str):
        raise InputError(f"the first item is a line, so none can be a {type(line).__name__}")
    return line


def _spooled(pieces: Iterable[bytes]) -> IO[bytes]:
    spool, _ = scratch_file()
    with spool:
        spool.writelines(pieces)
        spool.flush()
        return open(os.dup(spool.fileno()), "rb")


def with_random_access(source: FilePath | Iterable[str]) -> IO[bytes]:
    """Open the file itself if it is plain and can seek, or else a temporary copy of its text."""
    if not isinstance(source, (str, os.PathLike)):
        return _spooled(line.rstrip("\r\n").encode() + b"\n" for line in source)
    with open_input(source) as file:
        if file.seekable() and file.tell() == 0:
            return open(os.dup(file.fileno()), "rb")
        return _spooled(iter(lambda: file.read(CHUNK_BYTES), b""))
