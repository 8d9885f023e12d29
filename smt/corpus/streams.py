"""Anything that has sentences, as a stream of tokens to tag: text, n-best lists or a corpus."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator

import numpy as np

from features.errors import InputError
from features.files import FilePath
from smt.corpus.corpus import EMPTY_SENTENCE, MISSING, Corpus
from smt.corpus.reading import ANNOTATED, Opened, annotated_chunks, open_any
from smt.text.cells import Coded, OtherLines
from smt.text.lines import LineBlock, lines_of
from smt.text.sentences import Sentences
from smt.text.tokenizer import Attestation, Tokenized, Tokenizer, token_spans
from smt.text.vocabulary import Vocabulary

_SPACING = (MISSING, "SpaceAfter=No")


def words_of(corpus: Corpus, vocabulary: Vocabulary, column: str = "form") -> Sentences:
    """A column as ids."""
    names, ids = corpus.coded(column)
    return Sentences(vocabulary.add(names)[ids], corpus.offsets)


def token_chunks(
    path: FilePath, vocabulary: Vocabulary, kind: str = "auto", attested: Attestation | None = None
) -> Iterator[tuple[Corpus, Sentences]]:
    """Sentences as they are spelled, and as ids in the vocabulary, which has canonical words.

    ``kind`` is ``"raw"`` or ``"tokenized"`` for text and lists, ``"corpus"``, or ``"auto"``.
    """
    opened = open_any(path)
    if kind == "corpus" or (kind == "auto" and opened.format in ANNOTATED):
        return ((corpus, words_of(corpus, vocabulary)) for corpus in annotated_chunks(opened))
    if kind == "auto" and opened.format == "table":
        cause = (
            "the lines have columns, so they may be a corpus or sentences: for a corpus, give two "
            "or three columns with tabs between them, or --input corpus; for sentences, give no "
            "tabs, or --input raw or --input tokenized"
        )
        raise InputError(cause, path, 1)
    tokenizer = Tokenizer(vocabulary, functools.partial(token_spans, attested=attested))
    if opened.format == "nbest":
        return _hypotheses(opened, tokenizer, kind)
    return (_lines(block, tokenizer, kind) for block in opened.blocks)


def _lines(block: LineBlock, tokenizer: Tokenizer, kind: str) -> tuple[Corpus, Sentences]:
    tokens = tokenizer.read(block.lines, kind)
    comments = [
        f"# sent_id = {number}\n# text = {line.strip()}".replace("\r", " ")
        for number, line in enumerate(block.lines, block.first_line)
    ]
    for empty in np.flatnonzero(tokens.sentences.lengths == 0).tolist():
        comments[empty] = f"# sent_id = {block.first_line + empty}\n{EMPTY_SENTENCE}"
    return _commented(tokens, tokenizer.spellings, comments, block.source), tokens.sentences


def _hypotheses(
    opened: Opened, tokenizer: Tokenizer, kind: str
) -> Iterator[tuple[Corpus, Sentences]]:
    """Each is named after its sentence's id and its rank: ``12-1`` is a first choice."""
    from smt.nbest import Nbest

    can_reopen = opened.path != "-" and os.path.isfile(opened.path)
    nbest = Nbest(opened.path if can_reopen else lines_of(opened.blocks), name=opened.path)
    for lists in nbest.chunks(tokenizer.spellings):
        tokens = tokenizer.split(lists.hypotheses, kind)
        sizes, sentences = np.diff(lists.offsets).tolist(), tokens.sentences
        ranks = list(map(str, range(1, max(sizes) + 1)))
        starts = map("# sent_id = {}-".format, lists.ids.tolist())
        comments = [start + rank for start, size in zip(starts, sizes) for rank in ranks[:size]]
        for empty in np.flatnonzero(sentences.lengths == 0).tolist():
            comments[empty] += f"\n{EMPTY_SENTENCE}"
        yield _commented(tokens, tokenizer.spellings, comments, opened.path), sentences


def _commented(
    tokens: Tokenized, spellings: Vocabulary, comments: list[str], source: FilePath
) -> Corpus:
    offsets = tokens.sentences.offsets
    lines = [""] * (2 * len(comments))
    lines[::2] = comments
    others = OtherLines(lines, np.repeat(offsets, 2)[1:-1])
    columns = {"form": Coded(spellings.words, tokens.spellings)}
    if tokens.is_glued.any():
        columns["misc"] = Coded(_SPACING, tokens.is_glued)
    return Corpus(columns, offsets, source, others=others)
