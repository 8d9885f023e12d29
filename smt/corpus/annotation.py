"""This module prepares the input of a tagger or a parser, and tidies a corpus for its output.

Text, n-best lists or a corpus are turned into word ids, checked, and cut into batches. When a model
rewrites columns, values elsewhere that would contradict them are cleared or updated.
"""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from features.spans import are_below, are_offsets
from smt.corpus.corpus import EMPTY_SENTENCE, MISSING, Corpus
from smt.corpus.formats import ANNOTATED, Opened, annotated_chunks, open_any
from smt.text.lines import LineBlock
from smt.text.sentences import Sentences
from smt.text.tokenizer import Attestation, Tokenized, Tokenizer, token_spans
from smt.text.vocabulary import Coded, OtherLines, Vocabulary, composed

_EMPTY_NODE = re.compile(r"\d+\.\d+ *\t")
_RANGE = re.compile(r"(\d{1,9})-(\d{1,9}) *\t")
_TEXT = re.compile(r"# *text *=")


def differs(old: Corpus, new: Corpus, name: str, view: Callable[[str], str] = str) -> Array:
    """Return a mask of the tokens whose value in the column ``name`` changed from old to new.

    Two values are equal if the function ``view`` maps them alike. A ``_`` in ``old`` never counts.
    """
    (old_names, old_ids), (new_names, new_ids) = old.coded(name), new.coded(name)
    numbers = Vocabulary(lambda value: view(composed(value))).add([*old_names, *new_names])
    was_given = np.fromiter(map(MISSING.__ne__, old_names), np.bool_, len(old_names))
    return was_given[old_ids] & (numbers[old_ids] != numbers[len(old_names) + new_ids])


def cleared(corpus: Corpus, name: str, is_stale: Array) -> Corpus:
    """Return the corpus with ``_`` in the column ``name`` wherever ``is_stale`` is true."""
    if name not in corpus.columns or not is_stale.any():
        return corpus
    names, ids = corpus.coded(name)
    return corpus.replace(**{name: Coded([*names, MISSING], np.where(is_stale, len(names), ids))})


def without_enhanced_graph(corpus: Corpus) -> Corpus:
    """Return the corpus without CoNLL-U's enhanced dependencies: DEPS and the empty nodes."""
    columns = {name: column for name, column in corpus.columns.items() if name != "deps"}
    others = corpus.others
    if others and "deps" in corpus.columns:
        is_kept = [not _EMPTY_NODE.match(line) for line in others.lines]
        places = others.places[np.array(is_kept, bool)]
        others = OtherLines(list(compress(others.lines, is_kept)), places)
    return dataclasses.replace(corpus, columns=columns, others=others)


def with_forms(corpus: Corpus, forms: list[str]) -> Corpus:
    """Return the corpus with its word forms replaced by ``forms``.

    CoNLL-U's multiword tokens (such as ``1-2``) and ``# text`` comments are updated to match. A
    form that differs from the old one only in Unicode normalization keeps its old bytes.
    """
    old = np.array(corpus["form"], object)
    is_new = differs(corpus, corpus.replace(form=forms), "form") | (old == MISSING)
    words = np.where(is_new, np.array(forms, object), old)
    revised = corpus.replace(form=words.tolist())
    if not corpus.others:
        return revised
    lines, places = list(corpus.others.lines), corpus.others.places.tolist()
    ends = np.append(corpus.offsets, corpus.token_count)
    ends = ends[np.searchsorted(corpus.offsets, places, "right")].tolist()  # Where sentences end.
    misc = corpus.coded("misc").spelled(_space_after)
    spaces = np.array(misc.names, object)[misc.ids]
    for at, match in enumerate(map(_RANGE.match, lines)):
        if match and (size := min(int(match[2]) - int(match[1]) + 1, ends[at] - places[at])) > 0:
            span, cells = slice(places[at], places[at] + size), lines[at].split("\t")
            if is_new[span].any():
                cells[1] = "".join(words[span])
                lines[at] = "\t".join(cells)
            words[span], spaces[span] = "", ""
            words[span.start], spaces[span.start] = cells[1], _space_after(cells[-1])
    for at, match in enumerate(map(_TEXT.match, lines)):
        span = slice(places[at], ends[at])
        is_wordless = lines[at + 1 : at + 2] == [""] and places[at + 1] == places[at]
        if match and not is_wordless and is_new[span].any():
            lines[at] = f"# text = {''.join(words[span] + spaces[span]).rstrip()}"
    return dataclasses.replace(revised, others=corpus.others._replace(lines=lines))


def _space_after(misc: str) -> str:
    return "" if "SpaceAfter=No" in misc.split("|") else " "


_SPACING = (MISSING, "SpaceAfter=No")
#: A corpus, lists of tokens, or tokenized lines.
SentencesInput: TypeAlias = Corpus | Iterable[str | Sequence[str]]

#: Lattices of this many tokens stay in the processor's cache.
_PIECE_TOKENS = 16384


def words_of(corpus: Corpus, vocabulary: Vocabulary, column: str = "form") -> Sentences:
    """Return a column of the corpus as sentences of ids in the vocabulary."""
    names, ids = corpus.coded(column)
    return Sentences(vocabulary.add(names)[ids], corpus.offsets)


def token_chunks(
    path: FilePath, vocabulary: Vocabulary, kind: str = "auto", attested: Attestation | None = None
) -> Iterator[tuple[Corpus, Sentences]]:
    """Read a file of text, n-best lists or annotated sentences, many sentences at a time.

    Each item is a `Corpus` with the tokens as they are spelled, and the same sentences as ids in
    ``vocabulary``. ``kind`` is ``"raw"`` or ``"tokenized"`` for text and n-best lists, ``"corpus"``
    for an annotated corpus, or ``"auto"`` to detect which. In raw text, a word with full stops or
    hyphens inside stays whole if ``attested(word)`` is not zero.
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
    """Yield the hypotheses of n-best lists in batches, as `token_chunks` does.

    Each gets a ``sent_id`` comment: ``12-1`` is the first hypothesis of the list with id 12.
    """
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
    return Corpus.of(
        sentence.split() if isinstance(sentence, str) else sentence for sentence in sentences
    )


def checked(sentences: Sentences, vocabulary: Vocabulary) -> Sentences:
    """Return the sentences as contiguous arrays, after checking their offsets and word ids.

    Numba kernels do not check bounds, so a bad value raises `InputError` here.
    """
    words = np.ascontiguousarray(sentences.words, np.int32)
    offsets = np.ascontiguousarray(sentences.offsets, np.int64)
    if not are_offsets(offsets, len(words)):
        raise InputError("sentence offsets must rise from 0 to the number of words")
    if not are_below(words, len(vocabulary)):
        raise InputError("a word id is not in the vocabulary")
    return Sentences(words, offsets)


def pieces(sentences: Sentences) -> Iterator[tuple[slice, slice, Sentences]]:
    """Cut the sentences into batches whose lattices fit in the processor's cache.

    For each batch, yield its slice of the sentences, its slice of the tokens, and the batch itself
    as `Sentences`.
    """
    words, offsets = sentences
    cuts = np.searchsorted(offsets, np.arange(0, len(words), _PIECE_TOKENS))
    for first, last in pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist()):
        tokens = slice(offsets[first], offsets[last])
        piece = Sentences(words[tokens], offsets[first : last + 1] - offsets[first])
        yield slice(first, last), tokens, piece
