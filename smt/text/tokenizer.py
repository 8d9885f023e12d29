"""This module tokenizes raw text.

Tokens are unchanged substrings of the text, so its spacing and its bytes can be restored.
"""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, compress, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import regex

from features.kernels import Array
from features.spans import offsets_of, owners_at, take_spans
from smt.text.markup import PLACEHOLDER
from smt.text.punctuation import ATTACHED_MARK, CLOSERS, count_marks
from smt.text.sentences import Sentences
from smt.text.vocabulary import PerWord, Vocabulary, named, unescape

#: How well a dictionary or a corpus attests a word; 0 if it does not.
Attestation: TypeAlias = Callable[[str], float]
Span: TypeAlias = tuple[int, int]

_LETTER = r"[\w\p{N}\u00ad\u2060]"  # With the soft hyphen and the word joiner.
_ENGLISH_CLITIC = rf"(?:n['’]t|['’](?:s|m|d|re|ve|ll))(?!{_LETTER})"
_WORD = rf"(?:(?!(?<=\w){_ENGLISH_CLITIC}){_LETTER})+"
#: These two patterns match the address of a page or a mailbox, and one of Moses' escapes.
ADDRESS = r"(?:https?://|www\.)\S*[\w/] | [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
ESCAPE = r"&(?:amp|lt|gt|apos|quot|\#\d+);"
_PLACEHOLDER = regex.compile(PLACEHOLDER, regex.VERBOSE)
_TOKEN = regex.compile(
    rf"""
      {ADDRESS} | {ESCAPE}
    | (?:[A-Z]\.){{2,}} | (?:Mrs?|Ms|Dr|e\.g|i\.e)\.
    | \d+(?:[.,:/]\d+)+
    | (?<=\w){_ENGLISH_CLITIC}
    | {_WORD}(?:(?!{_ENGLISH_CLITIC})['’]{_WORD})*
    | \.{{2,}} | -{{2,}} | \S
    """,
    regex.VERBOSE,
)
_FIRST_COMBINING = "\u0300"  # Each character below it is a cluster, and is in NFC.
_GRAPHEME = regex.compile(r"\X")
_COMPOUND = regex.compile(r"\w{1,32}+(?:[.-]\w++){1,5}")
#: A word and one mark, as most runs with marks are. "Mr." and combining characters do not match.
_WORD_AND_MARK = regex.compile(r"[^\P{L}\u0300-\U0010ffff]+(?<!^(?:Mrs?|Ms|Dr))[.,;:!?]")
_UNSPACED = regex.compile(r"\S+")
_UNSPACED_LETTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_OPENING = regex.compile(r"[(¿¡–—\p{Quotation_Mark}]")
_CLOSING = regex.compile(r"[)…\p{Terminal_Punctuation}\p{Quotation_Mark}]+")
_FINAL_MARK = regex.compile(rf"\w[\p{{Terminal_Punctuation}}…]{CLOSERS}$")
_STAND_IN = "word"  # Too long to be an abbreviation.
_FIRST_INDIC = "\u0900"  # No letter below it forms a cluster with a mark that follows.


def token_spans(
    line: str, attested: Attestation | None = None, placeholders: bool = False
) -> list[Span]:
    """Return where each token of a raw line starts and ends, never inside a grapheme cluster.

    A word with full stops or hyphens inside stays whole if ``attested(word)`` is not zero, which
    means that a dictionary or a corpus has it. With ``placeholders``, so do ``%d`` and the like.

    >>> token_spans(" Ala,  kot"), token_spans("m.in.", {"m.in"}.__contains__)
    ([(1, 4), (4, 5), (7, 10)], [(0, 4), (4, 5)])
    """
    spans = []
    for run in _UNSPACED.finditer(line):
        text, start = run[0], run.start()
        places: Sequence[int] = range(start, run.end() + 1)
        if max(text) < _FIRST_COMBINING:
            outline = text
        else:
            # The pattern sees one character for each cluster, the same in any normal form.
            clusters = _GRAPHEME.findall(text)
            outline = "".join([unicodedata.normalize("NFC", cluster)[0] for cluster in clusters])
            places = list(accumulate(map(len, clusters), initial=start))
        at, is_compound = 0, "-" in outline or "." in outline[:-1]
        while at < len(outline) and (token := _TOKEN.match(outline, at)):
            end = ((placeholders and _PLACEHOLDER.match(outline, at)) or token).end()
            compound = _COMPOUND.match(outline, at) if is_compound else None
            if attested and compound and compound.end() > end:
                has_stop = "." in compound[0] and outline.startswith(".", compound.end())
                ends = range(compound.end(), compound.end() + 1 + has_stop)
                weights = {cut: attested(line[places[at] : places[cut]]) for cut in ends}
                end = max(ends, key=weights.__getitem__) if any(weights.values()) else end
            spans.append((places[at], places[end]))
            at = end
    return spans


def word_spans(line: str) -> list[Span]:
    """Return where each token of a raw line starts and ends, without ever splitting a word.

    Unlike `token_spans`, this splits off only the quotes, commas and the like around a word.

    >>> line = "(plik.txt), @kot 10-go..."
    >>> [line[start:end] for start, end in word_spans(line)]
    ['(', 'plik.txt', ')', ',', '@kot', '10-go', '...']
    """
    if _WORD_AND_MARK.fullmatch(line):
        return [(0, len(line) - 1), (len(line) - 1, len(line))]
    spans = []
    for run in _UNSPACED.finditer(line):
        run_spans = [(run.start() + start, run.start() + end) for start, end in token_spans(run[0])]
        tokens = [unescape(line[start:end]) for start, end in run_spans]
        first = 0
        last = len(run_spans)
        while first < last and _OPENING.fullmatch(tokens[first]):
            first += 1
        while first < last and _CLOSING.fullmatch(tokens[last - 1]):
            last -= 1
        word = [(run_spans[first][0], run_spans[last - 1][1])] if first < last else []
        spans += run_spans[:first] + word + run_spans[last:]
    return spans


class Tokenized(NamedTuple):
    sentences: Sentences  # Ids in the tokenizer's `vocabulary`.
    spellings: Array  # Each token as it is written, as an id in the tokenizer's `spellings`.
    is_glued: Array  # int8, whether the next token follows without a space.
    sizes: Array  # The number of tokens that each run of the input became.


# sacremoses is no faster (0.14 s against 0.13 for 2,000 lines of Czech, and 0.3 s to load), gives
# no spans, and cuts flags and emoji sequences apart.
class Tokenizer:
    """A `Tokenizer` splits raw lines into tokens, and leaves tokenized lines alone.

    A *run* is a string between spaces, such as ``kota.``. Each distinct run is split only once.

    >>> tokenizer = Tokenizer(vocabulary := Vocabulary())
    >>> tokenizer.read(["an e-mail , Mr. Hare", "Mam kota."]).sentences.lines(vocabulary)
    ['an e-mail , Mr. Hare', 'Mam kota .']
    """

    def __init__(
        self, vocabulary: Vocabulary, spans: Callable[[str], list[Span]] = token_spans
    ) -> None:
        self.vocabulary, self.spellings = vocabulary, Vocabulary(clean=str)
        self._ids = PerWord(self.spellings, vocabulary.add)
        self._marks = PerWord(self.spellings, _mark_counts)
        self._splits = np.empty(0, np.int64)  # Each spelling's index into `_offsets`, or -1.
        self._offsets = np.zeros(1, np.int64)  # Each split's span of the pieces.
        self._pieces, self._is_glued = np.empty(0, np.int32), np.empty(0, np.int8)
        self._cut = functools.lru_cache(1024)(functools.partial(_cut, spans))
        self.start_text()

    def start_text(self) -> None:
        """Forget earlier lines, so that they do not affect the guess of whether a line is raw."""
        self._totals = np.zeros(3, np.int64)

    def read(self, lines: Sequence[str], kind: str = "auto") -> Tokenized:
        """Tokenize lines whose ``kind`` is ``"raw"``, ``"tokenized"`` or ``"auto"``.

        With ``"auto"``, a line counts as raw if its punctuation is mostly attached to words. An
        unclear line is judged by all the text since `start_text`.
        """
        return self.split(Sentences.of(lines, self.spellings), kind)

    def split(self, runs: Sentences, kind: str = "auto") -> Tokenized:
        """Tokenize as `read` does, given lines that are already split at spaces.

        The words of ``runs`` are ids in the vocabulary ``self.spellings``.
        """
        return self.split_where(runs, self.are_raw(runs, kind))

    def are_raw(self, runs: Sentences, kind: str) -> Array:
        """Return whether each line is raw. A guess counts towards the guesses for later lines."""
        return self._guess(runs) if kind == "auto" else np.full(len(runs.lengths), kind == "raw")

    def split_where(self, runs: Sentences, is_raw: Array) -> Tokenized:
        """Tokenize as `split` does, given whether each line is raw."""
        (words, offsets), sizes = runs, np.ones(len(runs.words), np.int32)
        is_glued = np.zeros(len(words), np.int8)
        if is_raw.any():
            is_split = is_raw.repeat(runs.lengths)
            splits = self._splits_of(words[is_split])
            pieces, spans = take_spans(self._offsets, splits)
            sizes[is_split] = np.diff(spans)
            words, is_piece = words.repeat(sizes), is_split.repeat(sizes)
            offsets, is_glued = offsets_of(sizes)[offsets], np.zeros(len(words), np.int8)
            words[is_piece], is_glued[is_piece] = self._pieces[pieces], self._is_glued[pieces]
        return Tokenized(Sentences(self._ids.rows().take(words), offsets), words, is_glued, sizes)

    def _guess(self, runs: Sentences) -> Array:
        """Guess from the punctuation whether each sentence is raw, that is, not yet tokenized."""
        by_spelling = self._marks.rows()
        places = np.flatnonzero(by_spelling.view(np.uint64).astype(bool).take(runs.words))
        marks = by_spelling[runs.words[places]]
        lines = owners_at(runs.offsets, places)
        is_last = places + 1 == runs.offsets[lines + 1]
        attached, detached, unsure, stops = (
            np.bincount(lines, counts, len(runs.offsets) - 1)
            for counts in (
                np.where(is_last, marks["attached_if_last"], marks["attached"]),
                *(marks[name] for name in ("detached", "unsure", "stop")),
            )
        )
        self._totals += [int(counts.sum()) for counts in (attached, detached, unsure)]
        all_attached, all_detached, all_unsure = self._totals.tolist()
        is_mostly_raw = all_attached > all_detached or (all_unsure > 0 and not all_detached)
        # French and Hindi put a space before some marks, but never before a comma or a stop.
        return (attached > detached) | is_mostly_raw & ((attached > 0) | (stops == 0))

    def _splits_of(self, runs: Array) -> Array:
        missing = len(self.spellings) - len(self._splits)
        self._splits = np.append(self._splits, np.full(missing, -1))
        new = np.unique(runs[self._splits[runs] < 0])
        texts = named(self.spellings.words, new)
        is_word = np.fromiter(map(_is_plain_word, texts), np.bool_, len(texts))
        pieces_by_run = list(map(self._pieces_of, compress(texts, (~is_word).tolist())))
        pieces, words = list(chain.from_iterable(pieces_by_run)), new[is_word]
        ids = self.spellings.add(text for text, _ in pieces)
        is_glued = np.array([0] * len(words) + [is_glued for _, is_glued in pieces], np.int8)
        self._pieces = np.concatenate([self._pieces, words, ids])
        self._is_glued = np.append(self._is_glued, is_glued)
        self._splits[np.append(words, new[~is_word])] = len(self._offsets) - 1 + np.arange(len(new))
        sizes = [1] * len(words) + list(map(len, pieces_by_run))
        ends = self._offsets[-1] + np.cumsum(sizes, dtype=np.int64)
        self._offsets = np.append(self._offsets, ends)
        return self._splits[runs]

    def _pieces_of(self, run: str) -> list[tuple[str, bool]]:
        short = _simplified(run)
        if short is run:
            return self._cut(run)
        (first, is_glued), *others = self._cut(short)
        return [(run[: len(run) - len(short) + len(first)], is_glued), *others]


def tokenized(runs: Sentences, vocabulary: Vocabulary) -> Sentences:
    """Tokenize sentences that were split only at spaces. Each Han or kana character is a token.

    Both ``runs`` and the result hold ids in ``vocabulary``, to which new tokens are added.

    >>> runs = Sentences.of(["Yes, 我有"], vocabulary := Vocabulary())
    >>> tokenized(runs, vocabulary).lines(vocabulary)
    ['Yes , 我 有']
    """
    words, places = runs.distinct(vocabulary)
    spaced = _UNSPACED_LETTER.sub(r" \g<0> ", "\n".join(words)).split("\n") if words else []
    return places.expanded(Tokenizer(vocabulary).read(spaced, "raw").sentences)


def _cut(spans: Callable[[str], list[Span]], run: str) -> list[tuple[str, bool]]:
    """Split a string without spaces into pairs: a token, and whether the next token touches it."""
    pairs = pairwise([*spans(run), (-1, -1)])
    return [(run[start:end], end == following) for (start, end), (following, _) in pairs]


def _is_plain_word(text: str) -> bool:
    """Return whether a string is one that no tokenizer splits."""
    return text.isalpha() and (text.isascii() or max(text) < _FIRST_INDIC)


def _simplified(run: str) -> str:
    """Replace the word before trailing punctuation by a stand-in: "hares," becomes "word,".

    Such strings all split alike, so they can share a cache entry. Others are returned unchanged.
    """
    word = run.rstrip('.,:;!?")“”')
    is_plain = len(word) >= len(_STAND_IN) and _is_plain_word(word)
    return _STAND_IN + run[len(word) :] if is_plain else run


#: A run's counts of punctuation. ``unsure`` is a mark that may end an abbreviation, and ``stop`` a
#: lone stop or comma. The record is 8 bytes, so that one comparison finds the runs without marks.
_MARK_COUNTS = np.dtype(
    [(name, np.uint16) for name in ("attached", "attached_if_last", "detached")]
    + [("unsure", np.uint8), ("stop", np.uint8)]
)


def _mark_counts(runs: list[str]) -> Array:
    marks = np.zeros(len(runs), _MARK_COUNTS)
    marked = [at for at, run in enumerate(runs) if not run.isalnum()]
    marks[marked] = [_marks_of(_simplified(runs[at])) for at in marked]
    return marks


@functools.lru_cache(1024)
def _marks_of(run: str) -> tuple[int, ...]:
    inside, (at_end, detached) = len(ATTACHED_MARK.findall(f"{run} a")), count_marks([run])
    counts = inside, at_end, detached, bool(_FINAL_MARK.search(unescape(run))), run in (".", ",")
    return tuple(min(count, 255) for count in counts)
