"""Trees from other parsers, bracketed or in CoNLL-U, as the same `Trees` that ours gives."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from features.spans import offsets_of, owners_at, owners_of
from smt.corpus import MISSING, Corpus, read_corpus
from smt.corpus.conllu import parse_conllu
from smt.corpus.corpus import EMPTY_SENTENCE, UNKNOWN
from smt.corpus.reading import annotated_chunks, open_any
from smt.text.lines import LineBlock, lines_of
from smt.trees.brackets import parse_brackets
from smt.trees.heads import read_heads
from smt.trees.phrases import NO_PARENT, Annotation, Trees, from_dependencies


def read_trees(path: FilePath) -> Annotation:
    """All of the file at ``path``. Among bracketed trees of a line each, a blank one has failed.

    >>> from pathlib import Path
    >>> _ = Path("trees.txt").write_text("(NP (DT the) (NN sky))")
    >>> read_trees("trees.txt").tags
    ['DT', 'NN']
    """
    opened = open_any(path)
    if opened.format == "conllu":
        return _of_corpus(read_corpus(Corpus.joined(list(annotated_chunks(opened)))))
    return parse_trees(*_records(lines_of(opened.blocks)), path, is_conllu=False)


def _records(lines: Iterable[str]) -> tuple[list[str], list[int]]:
    """Lines joined until their brackets balance, and where each such record starts."""
    records: list[list[str]] = []
    starts, depth = [], 0
    for number, line in enumerate(lines, 1):
        if depth <= 0:
            records.append([])
            starts.append(number)
        records[-1].append(line)
        depth = max(depth, 0) + line.count("(") - line.count(")")
    texts = [" ".join(record).strip() for record in records]
    while texts and not texts[-1]:
        texts.pop()
    is_spaced = len(texts) > 3 and not any(texts[1::2])
    if is_spaced or any(len(record) > 1 for record in records):  # Blank lines only separate.
        return list(filter(None, texts)), [start for start, text in zip(starts, texts) if text]
    return texts, starts


def parse_trees(
    records: list[str],
    lines: list[int],
    path: FilePath,
    is_conllu: bool,
    lengths: Array | None = None,
    with_feats: bool = False,
) -> Annotation:
    """One tree from each record, which starts at the given line of the file.

    With the ``lengths`` of the sentences that were parsed, a tree of another length is refused,
    and a sentence without a tree gets that many words tagged ``<UNK>``. ``with_feats``, a tag from
    CoNLL-U is followed by UPOS and FEATS, with tabs between.
    """

    def fail(record: int, cause: str) -> InputError:
        return InputError(cause, path, lines[record])

    if is_conllu:
        found = _of_conllu(records, lines, path, with_feats)
    else:
        found = parse_brackets(records, fail)
    if lengths is None:
        return found
    sizes = np.diff(found.offsets)
    for record in np.flatnonzero((sizes != lengths) & (sizes > 0))[:1]:
        cause = f"the tree has {sizes[record]} words, and its hypothesis {lengths[record]}"
        raise fail(record, cause)
    return found if (sizes == lengths).all() else _padded(found, offsets_of(lengths))


def _of_conllu(
    records: list[str], lines: list[int], path: FilePath, with_feats: bool
) -> Annotation:
    # The comment makes a record without words count as a sentence.
    texts = [f"{record.strip()}\n{EMPTY_SENTENCE}\n" for record in records]
    block = LineBlock(list(map(str.strip, "\n".join(texts).split("\n"))), 0, path)
    try:
        return _of_corpus(parse_conllu(block), with_feats)
    except InputError as error:
        starts = offsets_of(np.array([text.count("\n") + 1 for text in texts]))
        record = owners_at(starts, error.line or 0)
        line = lines[record] + int(error.line - starts[record])
        raise InputError(error.cause, path, line) from None


def _of_corpus(given: Corpus, with_feats: bool = False) -> Annotation:
    corpus = given.composed()
    tags, (names, ids) = corpus[corpus.tag_column], corpus.coded(corpus.tag_column)
    heads, is_parsed = read_heads(corpus)
    trees = from_dependencies(heads, ids, list(names), corpus.offsets, is_parsed)
    if with_feats:
        tags = list(map("\t".join, zip(tags, corpus["upos"], corpus["feats"])))
    return Annotation(tags, corpus["lemma"], trees, given["form"], corpus.offsets)


def _padded(found: Annotation, offsets: Array) -> Annotation:
    """With unknown words for the sentences that had none."""
    names, labels, parents, anchors, is_parsed = found.trees
    words = np.flatnonzero((np.diff(found.offsets) > 0)[owners_of(offsets)])
    places = np.append(words, offsets[-1] + np.arange(len(labels) - len(words)))
    size = offsets[-1] + len(labels) - len(words)

    def spread(values: Array | list[str], filler: object, count: int) -> Array:
        spread = np.full(count, filler, object if isinstance(values, list) else np.int64)
        spread[places[: len(values)]] = np.array(values, spread.dtype)
        return spread

    trees = Trees(
        [*names, UNKNOWN],
        spread(labels, len(names), size),
        spread(np.append(places, NO_PARENT)[parents], NO_PARENT, size),
        spread(places[anchors], np.arange(size), size),
        is_parsed,
    )
    columns = (found.tags, UNKNOWN), (found.lemmas, MISSING), (found.forms, MISSING)
    tags, lemmas, forms = (spread(*column, offsets[-1]).tolist() for column in columns)
    return Annotation(tags, lemmas, trees, forms, offsets)
