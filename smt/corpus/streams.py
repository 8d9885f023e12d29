"""Anything that has sentences, as a stream of tokens to tag: text, n-best lists or a corpus."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain

import numpy as np

from features.batch import offsets_of
from features.files import FilePath
from features.kernels import Array
from smt.corpus.cells import Coded, OtherLines
from smt.corpus.corpus import EMPTY_SENTENCE, MISSING, Corpus
from smt.corpus.reading import ANNOTATED, Opened, annotated_chunks, open_any
from smt.corpus.text import looks_raw, split_word
from smt.lines import Block, lines_of
from smt.nbest import Nbest, Sentences, Vocabulary
from smt.nbest.sentences import take_spans

_SPACING = ("SpaceAfter=No", MISSING)


def words_of(corpus: Corpus, vocabulary: Vocabulary, column: str = "form") -> Sentences:
    """A column as ids."""
    names, ids = corpus.coded(column)
    return Sentences(vocabulary.add(names)[ids], corpus.offsets)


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
        columns["misc"] = Coded(_SPACING, has_space)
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
    nbest = Nbest(opened.path if can_reopen else lines_of(opened.blocks), name=opened.path)
    for lists in nbest.chunks(spellings):
        sizes, sentences = np.diff(lists.offsets).tolist(), lists.hypotheses
        ranks = list(map(str, range(1, max(sizes) + 1)))
        starts = map("# sent_id = {}-".format, lists.ids.tolist())
        comments = [start + rank for start, size in zip(starts, sizes) for rank in ranks[:size]]
        for empty in np.flatnonzero(sentences.lengths == 0).tolist():
            comments[empty] += f"\n{EMPTY_SENTENCE}"
        yield _commented(sentences, spellings, comments, opened.path), sentences


def _commented(
    sentences: Sentences, spellings: Vocabulary, comments: list[str], source: FilePath
) -> Corpus:
    words, offsets = sentences
    lines = [""] * (2 * len(comments))
    lines[::2] = comments
    others = OtherLines(lines, np.repeat(offsets, 2)[1:-1])
    return Corpus({"form": Coded(spellings.words, words)}, offsets, source, others=others)
