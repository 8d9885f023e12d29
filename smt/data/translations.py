"""Opens translations, which may be text or n-best lists."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from features.errors import InputError
from smt.corpus.columns import has_tag_column
from smt.corpus.reading import ANNOTATED, Opened, annotated_chunks, open_any
from smt.data.dataset import open_dataset
from smt.nbest import Nbest
from smt.nbest.foreign import looks_like_lists
from smt.nbest.reader import NbestInput
from smt.nbest.strings import has_text_key
from smt.text.lines import lines_of
from smt.text.sentences import TextInput, read_text
from smt.text.subwords import in_whole_words
from smt.text.vocabulary import Vocabulary, canonical

_SAMPLE_LINES = 200


def open_translations(
    translations: NbestInput, clip_infinity: bool = False, expects_lists: bool = False
) -> Nbest | Iterator[str]:
    """N-best lists in any format, or else lines of text, which are read as they are needed.

    Python's lists of single words are more likely tokens, and refused unless one ``expects_lists``.
    """
    if isinstance(translations, Nbest):
        return translations
    if not isinstance(translations, (str, os.PathLike)):
        first = list(islice(items := iter(translations), 1))
        if first and isinstance(first[0], (list, tuple, np.ndarray)):
            lists = Nbest(chain(first, items), clip_infinity=clip_infinity)
            if not expects_lists:
                _refuse_tokens(lists)
            return lists
        lines = map(_without_line_end, chain(first, items))
        head = list(islice(lines, _SAMPLE_LINES))
        if looks_like_lists("\n".join(head).encode()):
            return Nbest(chain(head, lines), clip_infinity=clip_infinity)
        return chain(head, lines)
    opened = open_any(translations)
    has_objects = opened.format == "json" and has_text_key("".join(opened.sample[:10]))
    if opened.format == "nbest" or has_objects:
        if clip_infinity:
            return Nbest(lines_of(opened.blocks), clip_infinity=True, name=opened.path)
        return opened.lists()
    if opened.format in ANNOTATED:
        cause = "this is an annotated corpus, not text or n-best lists"
        hint = "; if its lines are sentences, write spaces for their tabs"
        raise InputError(cause + hint * (opened.format == "columns"), opened.path, 1)
    return _untagged_lines(opened)


def _refuse_tokens(lists: Nbest) -> None:
    if lists.layout.has_scores or lists.hypothesis_count == len(lists.ids):
        return
    if lists.read(lists.plan()[0], Vocabulary()).hypotheses.lengths.max() <= 1:
        raise InputError(
            "these look like lists of tokens: join each sentence's with spaces. "
            "If they are n-best lists, give smt.read_nbest(lists)"
        )


def read_sentences(text: TextInput) -> list[str]:
    """The lines of a text that are not blank, or the sentences of a corpus, in whole words."""
    return in_whole_words([line for line in _sentences_of(text) if line.strip()])


def _sentences_of(text: TextInput) -> list[str]:
    if not isinstance(text, (str, os.PathLike)):
        return read_text(text).lines
    opened = open_any(text)
    if opened.format == "nbest":
        raise InputError("these are n-best lists, not text with a sentence a line", text, 1)
    if opened.format in ANNOTATED:
        return [" ".join(it) for corpus in annotated_chunks(opened) for it in corpus.sentences()]
    return list(_untagged_lines(opened))


def without_answers(lines: Iterable[str], answers: Iterable[str]) -> list[str]:
    """Text that held the references would seem, in training, to know every right answer."""

    def letters(line: str) -> str:
        return "".join(canonical(line).lower().split())

    known = {"", *map(letters, answers)}
    return [line for line in lines if letters(line) not in known]


def _untagged_lines(opened: Opened) -> Iterator[str]:
    if opened.format == "table" and has_tag_column(opened.sample):
        cause = "the lines look like words with their tags: give a sentence a line, without tags"
        raise InputError(cause, opened.path, 1)
    return lines_of(opened.blocks)


def _without_line_end(line: object) -> str:
    if not isinstance(line, str):
        raise InputError(f"a translation must be a string, not a {type(line).__name__}")
    return line.rstrip("\r\n")


def first_entries(lists: Nbest, source: TextInput | None = None) -> list[str]:
    """The decoder's choice for each sentence, as written but for escapes; empty without a list.

    A source says how many sentences there are, and so allows ids that start again.
    """
    lines, vocabulary = np.full(open_dataset(lists, None, source).size, "", object), Vocabulary()
    for chosen in lists.plan():
        chunk = lists.read(chosen, vocabulary)
        lines[chunk.ids] = chunk.texts(chunk.offsets[:-1])
    return lines.tolist()
