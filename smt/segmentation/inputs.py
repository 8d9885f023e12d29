"""This module reads what a tagger or a parser is applied to: text, n-best lists or a corpus."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import count

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.corpus.annotation import words_of
from smt.corpus.corpus import EMPTY_SENTENCE, MISSING, Corpus
from smt.corpus.formats import ANNOTATED, Opened, annotated_chunks, open_any
from smt.corpus.surface import NO_SPACE, surface_of
from smt.segmentation.segmenter import AtomReader, Segmenter
from smt.text.lines import BLOCK_BYTES, LineBlock, read_blocks
from smt.text.sentences import Sentences
from smt.text.tokenizer import Span, Tokenized, Tokenizer, token_spans
from smt.text.vocabulary import Coded, OtherLines, Vocabulary

_SPACING = (MISSING, NO_SPACE)


def token_chunks(
    path: FilePath,
    vocabulary: Vocabulary,
    kind: str = "auto",
    spans: Callable[[str], list[Span]] = token_spans,
    segmenter: Segmenter | None = None,
) -> Iterator[tuple[Corpus, Sentences]]:
    """Read a file of text, n-best lists or annotated sentences, many sentences at a time.

    Each item is a `Corpus` with the tokens as they are spelled, and the same sentences as ids in
    ``vocabulary``. ``kind`` is ``"raw"`` or ``"tokenized"`` for text and n-best lists, ``"corpus"``
    for an annotated corpus, or ``"auto"`` to detect which. It is ``"paragraphs"`` for text whose
    sentences must be found. The ``segmenter`` splits text. Without one, and in lists,
    ``spans`` does.
    """
    if kind == "paragraphs":
        corpora = _paragraph_corpora(
            _required(segmenter), _paragraph_chunks(read_blocks(path)), path
        )
        return ((corpus, words_of(corpus, vocabulary)) for corpus in corpora if len(corpus))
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
    tokenizer = Tokenizer(vocabulary, spans)
    if opened.format == "nbest":
        return _hypotheses(opened, tokenizer, kind)
    return _lines(opened.blocks, tokenizer, kind, segmenter)


def _lines(
    blocks: Iterable[LineBlock], tokenizer: Tokenizer, kind: str, segmenter: Segmenter | None
) -> Iterator[tuple[Corpus, Sentences]]:
    reader = AtomReader()
    for lines, first_line, source in blocks:
        runs = Sentences.of(lines, tokenizer.spellings)
        is_raw = tokenizer.are_raw(runs, kind)
        comments = [
            f"# sent_id = {number}\n# text = {' '.join(line.strip().splitlines())}"
            for number, line in enumerate(lines, first_line)
        ]
        if segmenter and is_raw.any():
            surface = segmenter.lines(reader, lines, is_raw)
            _mark_empty(comments, surface.offsets, first_line)
            corpus = surface.corpus(comments, source)
            yield corpus, words_of(corpus, tokenizer.vocabulary)
        else:
            tokens = tokenizer.split_where(runs, is_raw)
            _mark_empty(comments, tokens.sentences.offsets, first_line)
            yield _commented(tokens, tokenizer.spellings, comments, source), tokens.sentences


def _mark_empty(comments: list[str], offsets: Array, first_line: int) -> None:
    for empty in np.flatnonzero(np.diff(offsets) == 0).tolist():
        comments[empty] = f"# sent_id = {first_line + empty}\n{EMPTY_SENTENCE}"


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


def _required(segmenter: Segmenter | None) -> Segmenter:
    if segmenter is None:
        raise InputError(
            "this model has not learned where words and sentences end: train it again, on CoNLL-U"
            " that has '# text' comments or SpaceAfter=No"
        )
    return segmenter


def _paragraph_chunks(blocks: Iterable[LineBlock]) -> Iterator[str]:
    """Yield a file's text about a megabyte at a time, cut between paragraphs if possible.

    A longer paragraph is cut at the end of a line: if possible, one that ends in a full stop.
    """
    held: list[str] = []
    for block in blocks:
        held += block.lines
        cuts = range(len(held) - 1, 0, -1)
        cut = next((at for at in cuts if held[at].strip() and not held[at - 1].strip()), 0)
        if not cut and sum(map(len, held)) > BLOCK_BYTES:
            cuts = range(len(held), 0, -1)
            cut = next((at for at in cuts if held[at - 1].rstrip().endswith(".")), len(held))
        if cut:  # The next line's indentation belongs to the gap that this part ends with.
            indents = [line[: len(line) - len(line.lstrip())] for line in held[cut : cut + 1]]
            yield "\n".join([*held[:cut], "".join(indents)])
            del held[:cut]
    yield "\n".join([*held, ""])


def _paragraph_corpora(
    segmenter: Segmenter, texts: Iterable[str], source: FilePath = "<text>"
) -> Iterator[Corpus]:
    """Split consecutive parts of a text into sentences and words, and yield each as a `Corpus`."""
    reader, numbers, last_gap = AtomReader(), count(1), "\n\n"
    for text in texts:
        surface = segmenter.paragraphs(reader, text)
        comments = []
        for line, end in zip(surface.lines(), surface.offsets[1:].tolist()):
            start = "# newpar\n" * (last_gap.count("\n") > 1)
            comments.append(f"{start}# sent_id = {next(numbers)}\n# text = {line}")
            last_gap = surface.gaps[end - 1]
        yield surface.corpus(comments, source)


def segment_text(segmenter: Segmenter | None, text: str) -> Corpus:
    """Split a whole text into sentences and words."""
    return next(_paragraph_corpora(_required(segmenter), [text]))


def segmented(segmenter: Segmenter | None, gold: Corpus, kind: str) -> Corpus:
    """Return a corpus' text cut anew, as ``"paragraphs"`` or as ``"raw"`` lines, for evaluation."""
    if kind not in ("paragraphs", "raw"):
        raise InputError(f"the input is '{kind}', not one of corpus, raw, paragraphs")
    segmenter, written = _required(segmenter), surface_of(gold)
    if kind == "raw":
        surface = segmenter.lines(AtomReader(), written.lines(), np.ones(len(gold), bool))
    else:
        surface = segmenter.paragraphs(AtomReader(), written.text())
    return surface.corpus(["#"] * (len(surface.offsets) - 1), gold.source)
