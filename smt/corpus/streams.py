"""Text, n-best lists or a corpus on their way into a tagger or a parser: checked, and cut up."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.spans import are_below, are_offsets
from smt.corpus.corpus import EMPTY_SENTENCE, MISSING, Corpus
from smt.corpus.reading import ANNOTATED, Opened, annotated_chunks, open_any
from smt.text.cells import Coded, OtherLines
from smt.text.lines import LineBlock
from smt.text.sentences import Sentences
from smt.text.tokenizer import Attestation, Tokenized, Tokenizer, token_spans
from smt.text.vocabulary import Vocabulary

_SPACING = (MISSING, "SpaceAfter=No")
#: A corpus, lists of tokens, or tokenized lines.
SentencesInput: TypeAlias = Corpus | Iterable[str | Sequence[str]]

#: Lattices of this many tokens stay in the processor's cache.
_PIECE_TOKENS = 16384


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
    for lists in opened.lists().chunks(tokenizer.spellings):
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


def corpus_of(sentences: SentencesInput) -> Corpus:
    if isinstance(sentences, Corpus):
        return sentences
    if isinstance(sentences, str):
        raise InputError("give a list of sentences, not one string")
    return Corpus.of(each.split() if isinstance(each, str) else each for each in sentences)


def checked(sentences: Sentences, vocabulary: Vocabulary) -> Sentences:
    """Sentences that a kernel can trust."""
    words = np.ascontiguousarray(sentences.words, np.int32)
    offsets = np.ascontiguousarray(sentences.offsets, np.int64)
    if not are_offsets(offsets, len(words)):
        raise InputError("sentence offsets must rise from 0 to the number of words")
    if not are_below(words, len(vocabulary)):
        raise InputError("a word id is not in the vocabulary")
    return Sentences(words, offsets)


def pieces(sentences: Sentences) -> Iterator[tuple[slice, slice, Sentences]]:
    """Runs of sentences: their numbers, their tokens' numbers, and the sentences themselves."""
    words, offsets = sentences
    cuts = np.searchsorted(offsets, np.arange(0, len(words), _PIECE_TOKENS))
    for first, last in pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist()):
        tokens = slice(offsets[first], offsets[last])
        piece = Sentences(words[tokens], offsets[first : last + 1] - offsets[first])
        yield slice(first, last), tokens, piece
