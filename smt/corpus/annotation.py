"""This module prepares the input of a tagger or a parser, and tidies a corpus for its output.

A corpus is turned into word ids, checked, and cut into batches. When a model rewrites columns,
values elsewhere that would contradict them are cleared or updated.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import are_below, are_offsets
from smt.corpus.corpus import MISSING, Corpus
from smt.corpus.surface import TEXT_COMMENT, gap_after, multiword_ranges
from smt.text.sentences import Sentences
from smt.text.vocabulary import Coded, OtherLines, Vocabulary, composed

_EMPTY_NODE = re.compile(r"\d+\.\d+ *\t")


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
    misc = corpus.coded("misc").spelled(gap_after)
    spaces = np.array(misc.names, object)[misc.ids]
    for at, span in multiword_ranges(corpus):
        cells = lines[at].split("\t")
        if is_new[span].any():
            cells[1] = "".join(words[span])
            lines[at] = "\t".join(cells)
        words[span], spaces[span] = "", ""
        words[span.start], spaces[span.start] = cells[1], gap_after(cells[-1])
    for at, match in enumerate(map(TEXT_COMMENT.match, lines)):
        span = slice(places[at], ends[at])
        is_wordless = lines[at + 1 : at + 2] == [""] and places[at + 1] == places[at]
        if match and not is_wordless and is_new[span].any():
            lines[at] = f"# text = {''.join(words[span] + spaces[span]).rstrip()}"
    return dataclasses.replace(revised, others=corpus.others._replace(lines=lines))


#: A corpus, lists of tokens, or tokenized lines.
SentencesInput: TypeAlias = Corpus | Iterable[str | Sequence[str]]

#: Lattices of this many tokens stay in the processor's cache.
_PIECE_TOKENS = 16384


def words_of(corpus: Corpus, vocabulary: Vocabulary, column: str = "form") -> Sentences:
    """Return a column of the corpus as sentences of ids in the vocabulary."""
    names, ids = corpus.coded(column)
    return Sentences(vocabulary.add(names)[ids], corpus.offsets)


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
