"""What the commands are given: a tagger, translations as text or lists, and text to learn from."""

from __future__ import annotations

import dataclasses
import functools
import operator
import os
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from features.batch import offsets_of
from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from smt.corpus import Corpus
from smt.corpus.reading import lines_of, open_any
from smt.corpus.streams import token_chunks
from smt.morphology import GLUE, Dictionary, detect_tagset
from smt.nbest import Nbest, Vocabulary
from smt.nbest.foreign import converter_for
from smt.nbest.reader import NbestInput
from smt.tagging.tagger import Tagger

_NBEST_ENTRY = re.compile(r"\s*\d+\s*\|\|\|")
_SOCKEYE_ENTRY = re.compile(r'\s*\{.*"translations?"\s*:')
_SAMPLE_LINES = 200


def polish_tagger(tagger: Tagger | FilePath) -> Tagger:
    path = tagger if isinstance(tagger, (str, os.PathLike)) else None
    loaded = tagger if isinstance(tagger, Tagger) else Tagger.load(tagger)
    if loaded.lang != "pl":
        raise InputError("inflection needs a Polish tagger: train one with --lang pl", path)
    return loaded


def tagged_text(path: FilePath, tagger: Tagger | FilePath) -> Corpus:
    """Raw or tokenized Polish text as a corpus to learn from, with the tagger's lemmas and tags."""
    tagger = polish_tagger(tagger)
    session, parts = tagger.bind(Vocabulary()), [Corpus.of([])]
    for corpus, sentences in token_chunks(path, session.vocabulary):
        parts.append(split_clitics(tagger.fill(corpus, session, session.tag(sentences)))[0])
    return dataclasses.replace(Corpus.joined(parts), source=path)


def split_clitics(corpus: Corpus) -> tuple[Corpus, Array]:
    """Split the words with glued tags as corpora do. Also returns each word's span of parts."""
    dictionary = Dictionary(detect_tagset(set(corpus["xpos"])))

    @functools.cache
    def parts_of(form: str, lemma: str, tag: str) -> list[tuple[str, str, str]]:
        tags = tag.split(GLUE)
        for stem, *clitics in dictionary.segmentations(form) if GLUE in tag else ():
            if len(clitics) == len(tags) - 1:
                rest = [(it.text, it.analyses[0].lemma, own) for it, own in zip(clitics, tags[1:])]
                return [(stem.text, lemma, tags[0]), *rest]
        return [(form, lemma, tag)]

    parts = list(map(parts_of, corpus["form"], corpus["lemma"], corpus["xpos"]))
    spans, flat = offsets_of(np.array(list(map(len, parts)), int)), list(chain.from_iterable(parts))
    names = enumerate(("form", "lemma", "xpos"))
    columns = {name: list(map(operator.itemgetter(at), flat)) for at, name in names}
    return Corpus(columns, spans[corpus.offsets], corpus.source), spans


def open_translations(translations: NbestInput) -> Nbest | Iterator[str]:
    """N-best lists in any format, or else lines of text, which are read as they are needed."""
    if isinstance(translations, Nbest):
        return translations
    path = translations if isinstance(translations, (str, os.PathLike)) else None
    lines: Iterator[str]
    if path is None:
        lines = (line.rstrip("\r\n") for line in translations)  # type: ignore[union-attr]
    else:
        opened = open_any(path)
        if opened.format in ("conllu", "json"):
            raise InputError("this is an annotated corpus, not text or n-best lists", path, 1)
        lines = lines_of(opened.blocks)
    head = list(islice(lines, _SAMPLE_LINES))
    if not _are_lists("\n".join(head)):
        return chain(head, lines)
    if path is not None and path != "-" and os.path.isfile(path):
        return Nbest(path)
    try:  # A pipe cannot be read again.
        lists = Nbest(chain(head, lines))
    except InputError as error:
        raise InputError(error.cause, path or error.source, error.line) from None
    lists.path = path or lists.path
    return lists


def _are_lists(head: str) -> bool:
    if head.lstrip().startswith("{"):  # Text may start with a placeholder, such as {name}.
        return bool(_SOCKEYE_ENTRY.match(head))
    return bool(_NBEST_ENTRY.match(head) or converter_for(head.encode()))


def first_entries(lists: Nbest) -> list[str]:
    """The decoder's choice for each sentence; nothing where it has no list."""
    lines = np.full(len(lists), "", object)
    for chunk in lists.chunks(vocabulary := Vocabulary()):
        lines[chunk.ids] = chunk.hypotheses.take(chunk.offsets[:-1]).lines(vocabulary)
    return lines.tolist()
