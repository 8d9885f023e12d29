"""Tells the formats apart by their content, and reads annotated corpora in any of them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

from features.errors import InputError
from features.files import FilePath
from smt import nbest
from smt.corpus.columns import (
    QUOTED,
    SENTENCE_ENDS,
    column_names,
    is_quoted,
    is_tabbed,
    may_be_columns,
    parse_columns,
)
from smt.corpus.conllu import parse_conllu
from smt.corpus.corpus import Corpus
from smt.corpus.tagger_json import COMMENT_MARKS, parse_json
from smt.nbest.foreign import looks_like_lists
from smt.text.lines import LineBlock, lines_of, read_blocks

CorpusInput: TypeAlias = FilePath | Corpus

ANNOTATED = ("conllu", "columns", "json")
_SAMPLE_LINES = 200
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?( *(\t[^\t]*){5,}|( +\S+){7} +[\d_]\S* +\S+(?<=_))")
_CONLLU_COMMENT = re.compile(r"# *(sent_id|text|global\.columns) *=")
_JSON_START = re.compile(r'(\[\s*)+(\]\s*,\s*\[\s*)*\{\s*"')


class Opened(NamedTuple):
    """A file whose start has been looked at."""

    #: One of `ANNOTATED`, ``"nbest"``, ``"text"``, or ``"table"`` for columns that
    #: could as well be sentences.
    format: str
    sample: list[str]  # The first lines that are not blank, stripped.
    blocks: Iterator[LineBlock]
    path: FilePath

    def lists(self) -> nbest.Nbest:
        """The file as n-best lists. One that can be opened again is not copied."""
        can_reopen = self.path != "-" and os.path.isfile(self.path)
        return nbest.Nbest(self.path if can_reopen else lines_of(self.blocks), name=self.path)


def open_any(path: FilePath) -> Opened:
    blocks = read_blocks(path)
    first = list(islice(blocks, 1))
    lines = first[0].lines if first else []
    sample = list(islice(filter(None, map(str.strip, lines)), _SAMPLE_LINES))
    return Opened(_format_of(sample), sample, chain(first, blocks), path)


def _format_of(sample: list[str]) -> str:
    if not sample:
        return "text"
    rows = [line for line in sample if not line.startswith("#")]
    if _CONLLU_COMMENT.match(sample[0]) or any(map(_CONLLU_ROW.fullmatch, rows[:3])):
        return "conllu"
    if _JSON_START.match("".join(it[:200] for it in sample if not it.startswith(COMMENT_MARKS))):
        return "json"
    if looks_like_lists("\n".join(sample).encode()):
        return "nbest"
    sample = [line[:1000] for line in sample]
    names = column_names(sample)
    if is_quoted(sample) or (
        names and (sample[0] == "<s>" or "chunk" in names or is_tabbed(sample))
    ):
        return "columns"
    return "table" if may_be_columns(sample) else "text"


def annotated_chunks(opened: Opened) -> Iterator[Corpus]:
    """Whole sentences of a file that is known to be a corpus."""
    if opened.format == "json":
        return iter([parse_json(lines_of(opened.blocks), opened.path)])
    if is_quoted(opened.sample):
        raise InputError(QUOTED, opened.path, 1)
    if opened.format == "conllu":
        return map(parse_conllu, _whole_sentences(opened.blocks))
    if (names := column_names(opened.sample)) is None:
        cause = (
            "this is not an annotated corpus: not CoNLL-U, JSON, or the columns "
            "'form tag', 'form lemma tag' or 'form tag chunk'"
        )
        raise InputError(cause, opened.path, 1)
    return (parse_columns(block, names) for block in _whole_sentences(opened.blocks, SENTENCE_ENDS))


def _whole_sentences(
    blocks: Iterable[LineBlock], ends: tuple[str, ...] = ("",)
) -> Iterator[LineBlock]:
    """Blocks of stripped lines, cut anew so that each stops after one of the lines in ``ends``."""
    held: list[str] = []
    for lines, first_line, source in blocks:
        lines = list(map(str.strip, lines))
        cut = next((at for at in range(len(lines), 0, -1) if lines[at - 1] in ends), 0)
        if cut:
            yield LineBlock(held + lines[:cut], first_line - len(held), source)
            held = []
        held += lines[cut:]
        next_line = first_line + len(lines)
    if held:
        yield LineBlock([*held, ends[0]], next_line - len(held), source)


def corpus_chunks(path: FilePath) -> Iterator[Corpus]:
    """The annotated corpus at ``path``, about a megabyte of whole sentences at a time.

    >>> from pathlib import Path
    >>> _ = Path("corpus.txt").write_text("Hares\\tNNS\\nrun\\tVBP\\n\\n")
    >>> [chunk["xpos"] for chunk in corpus_chunks("corpus.txt")]
    [['NNS', 'VBP']]
    """
    return annotated_chunks(open_any(path))


def read_corpus(source: CorpusInput) -> Corpus:
    """A whole annotated corpus, from a path or as it is given. One without tokens is refused.

    >>> read_corpus(Corpus.of([["Hares", "run"]])).token_count
    2
    """
    parts = [source] if isinstance(source, Corpus) else list(corpus_chunks(source))
    if not any(part.token_count for part in parts):
        name = source.source if isinstance(source, Corpus) else source
        raise InputError("the corpus has no tokens", name)
    return parts[0] if len(parts) == 1 else Corpus.joined(parts)
