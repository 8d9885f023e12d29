"""Training sentences as translations would spell them, so that one model reads both ways."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from features.spans import owners_of
from smt.corpus import MISSING, Corpus
from smt.languages import ALL_WORDS
from smt.languages.tagging import TaggingRules
from smt.tagging.candidates import DictionaryLookup
from smt.tagging.tagset import glued, tag_of

Token = tuple[str, str, str]  # Form, lemma and full tag.

_NEGATIONS = ALL_WORDS.negative_clitics


def truecased(corpus: Corpus) -> Corpus:
    """Every other sentence starts in lower case, if the corpus has its first word so."""
    forms = list(corpus["form"])
    known, lemmas = set(forms), corpus["lemma"]
    for first in corpus.offsets[:-1][np.diff(corpus.offsets) > 0][::2].tolist():
        lowered, lemma = forms[first].lower(), lemmas[first]
        if forms[first].istitle() and (lowered in known if lemma == MISSING else lemma.islower()):
            forms[first] = lowered
    return corpus.replace(form=forms)


def respelled(
    corpus: Corpus,
    columns: Sequence[str],
    rules: TaggingRules | None,
    analyse: DictionaryLookup | None,
) -> tuple[Corpus, list[Token]]:
    """Copies of the sentences that translations split otherwise, and the tokens new in them.

    Moses cuts ``did n't`` as ``didn 't``, and leaves ``chciał by m`` as ``chciałbym``.
    """
    tokens = list(zip(corpus["form"], corpus["lemma"], corpus["xpos"]))
    clitics = {it for it in set(tokens) if rules.is_clitic(it[0], it[2])} if rules else set()
    suspects = [at for at, it in enumerate(tokens) if it[0] in _NEGATIONS or it in clitics]
    sentences: list[list[Token]] = []
    new_tokens: list[Token] = []
    for sentence, _ in groupby(owners_of(corpus.offsets)[suspects].tolist()):
        original = tokens[corpus.offsets[sentence] : corpus.offsets[sentence + 1]]
        copy = _respell(original, columns, clitics, analyse)
        if copy != original:
            sentences.append(copy)
            new_tokens += [token for token in copy if token not in original]
    forms, lemmas, tags = ([[token[at] for token in each] for each in sentences] for at in range(3))
    return Corpus.of(forms, lemma=lemmas, xpos=tags), new_tokens


def _respell(
    sentence: list[Token],
    columns: Sequence[str],
    clitics: set[Token],
    analyse: DictionaryLookup | None,
) -> list[Token]:
    copy = sentence[:1]
    for form, lemma, tag in sentence[1:]:
        stem, stem_lemma, stem_tag = copy[-1]
        joined = analyse(stem + form) if analyse and (form, lemma, tag) in clitics else []
        if form in _NEGATIONS:
            copy[-1:] = [(stem + form[0], stem_lemma, stem_tag), (form[1:], lemma, tag)]
        elif joined and tag_of(whole := glued(stem_tag, tag, columns)) in [it.tag for it in joined]:
            copy[-1] = (stem + form, stem_lemma, whole)
        else:
            copy.append((form, lemma, tag))
    return copy
