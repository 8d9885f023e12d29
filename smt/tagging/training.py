"""From a corpus to a tag model: its tags, its lexicon and its features."""

from __future__ import annotations

import functools
import re

import numpy as np

from features.errors import InputError
from smt.corpus import MISSING, Corpus
from smt.corpus.splitting import set_aside
from smt.morphology import GLUE, Dictionary, detect_tagset, parse_tag
from smt.tagging.designs import ANY_LANGUAGE, MANY_TAGS, POLISH
from smt.tagging.lexicon import Lexicon
from smt.tagging.model import TagModel
from smt.tagging.passes import train_passes
from smt.tagging.respelling import Analyser, Token, respelled, truecased
from smt.tagging.schedule import Schedule
from smt.tagging.tagset import FEW_TAGS, labels_for, word_class

MOST_TAGS = 2500

#: With the endings, these give the tags of whole words that a corpus has only in pieces.
_STEMS = """robił robiła robiło robili robiły zrobił zrobiła zrobiło zrobili zrobiły
    mógł mogł pomógł pomogł powinien powinna powinni powinny gdy"""
_ENDINGS = "m ś em eś śmy ście by bym byś byśmy byście"


def train_tags(
    corpus: Corpus, dev: Corpus | None, lang: str | None, schedule: Schedule
) -> TagModel:
    """The corpora have their tags in XPOS."""
    tags = sorted(set(corpus["xpos"]) - {MISSING})
    if len(tags) > MOST_TAGS:
        cause = f"the corpus has {len(tags)} different tags, and the limit is {MOST_TAGS}"
        raise InputError(f"{cause}; are its columns in the right order?", corpus.source)
    for name in ("form", "lemma", "xpos"):
        for value in filter(re.compile(r"[\t\n]").search, set(corpus[name])):
            raise corpus.error(corpus[name].index(value), f"a {name} has a tab or a line break")
    tagset = analyse = None
    if lang == "pl":
        if not any(parse_tag(tag).case for tag in tags):
            cause = "Polish needs positional tags such as subst:sg:nom:f, which the corpus lacks"
            raise InputError(f"{cause}; give no language to learn its own tags", corpus.source)
        tagset = detect_tagset(tags)
        analyse = functools.cache(Dictionary(tagset).analyses)

    is_whole = dev is not None or schedule.learner == "unigram"
    part, dev = (corpus, dev) if is_whole else set_aside(corpus)
    copies, new_tokens = respelled(part, analyse)
    tags = sorted({*tags, *(tag for _, _, tag in new_tokens)} - {MISSING})
    if schedule.learner == "unigram":
        return TagModel(tags, _count(corpus, new_tokens, tags), [], None).as_unigram()
    if analyse:
        tags += _unseen_tags(tags, corpus, analyse)
    designs = POLISH if analyse else [ANY_LANGUAGE if len(tags) <= FEW_TAGS else MANY_TAGS]
    lexicon = _count(part, new_tokens, tags)
    labels = labels_for(tags, np.bincount(lexicon.tags, lexicon.counts, len(tags)), lang)
    draft = TagModel(tags, lexicon, designs, tagset, analyse=analyse)
    passes = train_passes(draft, labels, truecased(Corpus.joined([part, copies])), dev, schedule)
    if part is not corpus:  # Once the epoch is chosen, the held-out words are worth knowing.
        lexicon = _count(corpus, new_tokens, tags)
    return TagModel(tags, lexicon, designs, tagset, passes)


def _count(corpus: Corpus, more: list[Token], tags: list[str]) -> Lexicon:
    ids = {tag: at for at, tag in enumerate(tags)}
    tokens = [*zip(corpus["form"], corpus["lemma"], corpus["xpos"]), *more]
    return Lexicon.count((form, ids[tag], lemma) for form, lemma, tag in tokens if tag in ids)


def _unseen_tags(tags: list[str], corpus: Corpus, analyse: Analyser) -> list[str]:
    """Tags that the dictionary gives and the corpus happens to lack, of classes that it has."""
    words = {*corpus["form"], *(stem + end for stem in _STEMS.split() for end in _ENDINGS.split())}
    found = {analysis.tag for word in words for analysis in analyse(word)}.difference(tags)
    classes = {word_class(tag.partition(GLUE)[0]) for tag in tags}
    return sorted(tag for tag in found if word_class(tag.partition(GLUE)[0]) in classes)
