"""Anything that has sentences, as a stream of tokens to tag: text, n-best lists or a corpus."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from features.batch import offsets_of
from features.files import FilePath
from features.kernels import Array
from smt.corpus.blocks import Block
from smt.corpus.corpus import EMPTY_SENTENCE, MISSING, Corpus, named
from smt.corpus.reading import ANNOTATED, Opened, annotated_chunks, lines_of, open_any
from smt.corpus.text import looks_raw, split_word
from smt.nbest import Sentences, Vocabulary, read_nbest
from smt.nbest.sentences import owners_of, take_spans

_SPACING = ("SpaceAfter=No", MISSING)
_RESERVED_BY_MOSES = str.maketrans(
    {"&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;", " ": "_"}
)


def words_of(corpus: Corpus, vocabulary: Vocabulary, column: str = "form") -> Sentences:
    """A column as ids."""
    distinct = dict.fromkeys(corpus[column])
    ids = dict(zip(distinct, vocabulary.add(distinct).tolist()))
    words = np.fromiter(map(ids.__getitem__, corpus[column]), np.int32, corpus.token_count)
    return Sentences(words, corpus.offsets)


def token_chunks(
    path: FilePath, vocabulary: Vocabulary, kind: str = "auto"
) -> Iterator[tuple[Corpus, Sentences]]:
    """Sentences as they are spelled, and as ids in the vocabulary, which undoes Moses' escapes.

    ``kind`` is ``"raw"`` or ``"tokenized"`` for text, ``"corpus"``, or ``"auto"``.
    """
    opened = open_any(path)
    if kind == "corpus" or (kind == "auto" and opened.format in ANNOTATED):
        for corpus in annotated_chunks(opened):
            yield corpus, words_of(corpus, vocabulary)
        return
    spellings, ids = Vocabulary(clean=str), np.empty(0, np.int32)
    if kind == "auto" and opened.format == "nbest":
        chunks = _hypotheses(opened, spellings)
    else:
        is_raw = kind == "raw" or (kind == "auto" and looks_raw(opened.sample))
        tokenizer = _Tokenizer(spellings) if is_raw else None
        chunks = (_lines(block, spellings, tokenizer) for block in opened.blocks)
    for corpus, (words, offsets) in chunks:
        ids = np.append(ids, vocabulary.add(spellings.words[len(ids) : len(spellings)]))
        yield corpus, Sentences(ids[words], offsets)


class _Tokenizer:
    """Splits each distinct run of characters once."""

    def __init__(self, spellings: Vocabulary) -> None:
        self._runs, self._spellings = Vocabulary(clean=str), spellings
        self._tokens, self._sizes = np.empty(0, np.int32), np.empty(0, np.int64)

    def split(self, lines: list[str]) -> tuple[Sentences, Array]:
        """The tokens, and whether a space follows each."""
        # A run must have no space of any kind inside it.
        runs = Sentences.of([" ".join(line.split()) for line in lines], self._runs)
        new = list(map(split_word, self._runs.words[len(self._sizes) :]))
        self._tokens = np.append(self._tokens, self._spellings.add(chain.from_iterable(new)))
        self._sizes = np.append(self._sizes, np.fromiter(map(len, new), np.int64, len(new)))
        positions, run_offsets = take_spans(offsets_of(self._sizes), runs.words)
        ends_run = np.zeros(len(positions), np.int8)
        ends_run[run_offsets[1:] - 1] = 1
        return Sentences(self._tokens[positions], run_offsets[runs.offsets]), ends_run


def _lines(
    block: Block, spellings: Vocabulary, tokenizer: _Tokenizer | None
) -> tuple[Corpus, Sentences]:
    columns = {}
    if tokenizer:
        sentences, has_space = tokenizer.split(block.lines)
        columns["misc"] = named(_SPACING, has_space)
    else:
        sentences = Sentences.of(block.lines, spellings)
    comments = [
        f"# sent_id = {number}\n# text = {line.strip()}".replace("\r", " ")
        for number, line in enumerate(block.lines, block.first_line)
    ]
    for empty in np.flatnonzero(sentences.lengths == 0).tolist():
        comments[empty] = f"# sent_id = {block.first_line + empty}\n{EMPTY_SENTENCE}"
    corpus = _commented(sentences, spellings, comments, block.source)
    return corpus.replace(**columns), sentences


def _hypotheses(opened: Opened, spellings: Vocabulary) -> Iterator[tuple[Corpus, Sentences]]:
    """Each is named after its sentence's id and its rank: ``12-1`` is a first choice."""
    can_reopen = opened.path != "-" and os.path.isfile(opened.path)
    for lists in read_nbest(opened.path if can_reopen else lines_of(opened.blocks)).chunks(
        spellings
    ):
        owners, sentences = owners_of(lists.offsets), lists.hypotheses
        ranks = np.arange(1, len(owners) + 1) - lists.offsets[owners]
        comments = list(map("# sent_id = {}-{}".format, lists.ids[owners].tolist(), ranks.tolist()))
        for empty in np.flatnonzero(sentences.lengths == 0).tolist():
            comments[empty] += f"\n{EMPTY_SENTENCE}"
        yield _commented(sentences, spellings, comments, opened.path), sentences


def _commented(
    sentences: Sentences, spellings: Vocabulary, comments: list[str], source: FilePath
) -> Corpus:
    words, offsets = sentences
    layout = np.full(len(words) + 2 * len(comments), None)
    starts = offsets + 2 * np.arange(len(offsets))
    layout[starts[:-1]], layout[starts[1:] - 1] = np.array(comments, object), ""
    corpus = Corpus({"form": named(spellings.words, words)}, offsets, source)
    return dataclasses.replace(corpus, layout=layout)


def factors(corpus: Corpus, tag_column: str = "xpos") -> str:
    """A line of Moses' ``word|lemma|tag`` for each sentence.

    Words keep their spelling, but for bars and spaces. The other factors are escaped.

    >>> factors(Corpus.of([["a", "|"]], lemma=[["a", "|"]], xpos=[["DT", "SYM"]]))
    'a|a|DT &#124;|&#124;|SYM\\n'
    """
    in_words = {ord(sign): _RESERVED_BY_MOSES[ord(sign)] for sign in "| "}
    columns = [_translated(corpus["form"], in_words)]
    columns += [_translated(corpus[name], _RESERVED_BY_MOSES) for name in ("lemma", tag_column)]
    tokens = list(map("|".join, zip(*columns)))
    spans = pairwise(corpus.offsets.tolist())
    return "".join([" ".join(tokens[start:end]) + "\n" for start, end in spans])


def _translated(column: list[str], table: dict[int, str]) -> Iterator[str]:
    return map({value: value.translate(table) for value in set(column)}.__getitem__, column)
