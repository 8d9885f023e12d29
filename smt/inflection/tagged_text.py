"""This module turns plain text into a corpus, with a tagger's lemmas and tags."""

from __future__ import annotations

import dataclasses
import functools
import operator
from itertools import chain

from features.files import FilePath
from features.kernels import Array
from features.spans import offsets_of
from smt.corpus import Corpus
from smt.languages import Language, language_for
from smt.morphology import GLUE, detect_tagset
from smt.paradigms.table import tagger_language
from smt.segmentation.inputs import token_chunks
from smt.tagging import Tagger
from smt.text.vocabulary import Vocabulary


def inflecting_tagger(path: FilePath, lang: str | None = None) -> Tagger:
    """Load a tagger for use in inflection.

    Raise an error if its language has no dictionary of forms, or differs from a given ``lang``.
    """
    tagger = Tagger.load(path)
    tagger_language(tagger.lang, path)
    tagger.require_lang(lang)
    return tagger


def tagged_text(path: FilePath, tagger: Tagger) -> Corpus:
    """Return raw or tokenized text as a corpus to learn from, with the tagger's lemmas and tags."""
    bound, parts = tagger.bind(Vocabulary()), [Corpus.of([])]
    for corpus, sentences in token_chunks(path, bound.vocabulary, spans=tagger.spans(bound)):
        tagged = tagger.fill(corpus, bound, bound.tag(sentences))
        parts.append(split_clitics(tagged, language_for(tagger.lang))[0])
    return dataclasses.replace(Corpus.joined(parts), source=path)


def split_clitics(corpus: Corpus, language: Language) -> tuple[Corpus, Array]:
    """Split clitics off as separate tokens, so that ``miałem`` becomes ``miał`` and ``em``.

    Split only words with ``+`` in their tag. Return the corpus, and each old word's token offsets.
    """
    dictionary = language.dictionary(detect_tagset(set(corpus["xpos"])))

    @functools.cache
    def parts_of(form: str, lemma: str, tag: str) -> list[tuple[str, str, str]]:
        tags = tag.split(GLUE)
        for stem, *clitics in dictionary.segmentations(form) if dictionary and GLUE in tag else ():
            if len(clitics) == len(tags) - 1:
                rest = [
                    (clitic.text, clitic.analyses[0].lemma, clitic_tag)
                    for clitic, clitic_tag in zip(clitics, tags[1:])
                ]
                return [(stem.text, lemma, tags[0]), *rest]
        return [(form, lemma, tag)]

    parts = list(map(parts_of, corpus["form"], corpus["lemma"], corpus["xpos"]))
    spans, flat = offsets_of(list(map(len, parts))), list(chain.from_iterable(parts))
    names = enumerate(("form", "lemma", "xpos"))
    columns = {name: list(map(operator.itemgetter(at), flat)) for at, name in names}
    return Corpus(columns, spans[corpus.offsets], corpus.source), spans
