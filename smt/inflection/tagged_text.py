"""Polish text as a corpus, with a tagger's lemmas and tags."""

from __future__ import annotations

import dataclasses
import functools
import operator
import os
from itertools import chain

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.kernels import Array
from features.spans import offsets_of
from smt.corpus import Corpus
from smt.corpus.streams import token_chunks
from smt.morphology import GLUE, Dictionary, detect_tagset
from smt.tagging.tagger import Tagger
from smt.text.vocabulary import Vocabulary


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
    for corpus, sentences in token_chunks(path, session.vocabulary, attested=session.attested):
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
