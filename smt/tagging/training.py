"""Trains a tag model, and what the chunker and the parser share with that."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from features.errors import InputError
from features.kernels import Array
from learners.structured.sequence import Beam, Lattice, SequenceLearner, SequenceModel, Training
from smt.corpus import MISSING, Corpus
from smt.corpus.streams import words_of
from smt.morphology import GLUE, Dictionary, detect_tagset, parse_tag
from smt.nbest import Vocabulary
from smt.tagging import designs
from smt.tagging.lexicon import Lexicon
from smt.tagging.model import TagModel
from smt.tagging.respelling import Analyser, respelled, truecased
from smt.tagging.session import Session
from smt.tagging.tagset import FEW_TAGS, labels_for, word_class

Model = TypeVar("Model")

MOST_TAGS = 4000
SEARCH = {"perceptron": Beam(6), "crf": Beam(8, 8.0)}
TRAINING = {
    "perceptron": Training(rate=0.03, margin=2.0, dropout=0.2),
    "crf": Training(rate=0.04, margin=1.0, dropout=0.2),
}


class Schedule(NamedTuple):
    learner: str
    epochs: int
    seed: int
    report: Callable[[str], object]

    def checked(self) -> Schedule:
        if self.epochs < 1 or self.seed < 0:
            raise InputError("training needs at least one epoch, and a seed of 0 or more")
        return self


def set_aside(corpus: Corpus) -> tuple[Corpus, Corpus | None]:
    """A training part, and up to 500 evenly spread sentences to choose the epoch on."""
    if len(corpus) < 200:
        return corpus, None
    is_held = np.arange(1, len(corpus) + 1) % max(20, len(corpus) // 500) == 0
    return corpus.take(np.flatnonzero(~is_held)), corpus.take(np.flatnonzero(is_held))


def best_epoch(
    schedule: Schedule,
    learn: Callable[[], object],
    snapshot: Callable[[], Model],
    judge: Callable[[Model], float] | None,
    measure: str,
) -> Model:
    """The model after the epoch that is judged best, or without a judge after the last."""
    best: tuple[float, int, Model] | None = None
    for epoch in range(1, schedule.epochs + 1):
        learn()
        if judge is not None:
            model = snapshot()
            score = judge(model)
            schedule.report(f"epoch {epoch}: {measure} {score:.2f} on held-out sentences")
            if best is None or score >= best[0]:
                best = score, epoch, model
    if best is None:
        return snapshot()
    schedule.report(f"keeping epoch {best[1]}")
    return best[2]


def bits_for(tokens: int, most: int) -> int:
    """Small corpora give small models."""
    return min(most, max(14, tokens.bit_length() + 5))


def numbered(values: list[str], names: list[str]) -> Array:
    """Each value's place among the names, or -1."""
    ids = {name: at for at, name in enumerate(names)}
    return np.array([ids.get(value, -1) for value in values], np.int32)


def train_tags(
    corpus: Corpus, dev: Corpus | None, lang: str | None, schedule: Schedule
) -> TagModel:
    """The corpora have their tags in XPOS."""
    tags = sorted(set(corpus["xpos"]) - {MISSING})
    if not tags:
        raise InputError("the corpus has no tags", corpus.source)
    if len(tags) > MOST_TAGS:
        cause = f"the corpus has {len(tags)} different tags, and the limit is {MOST_TAGS}"
        raise InputError(f"{cause}; are its columns in the right order?", corpus.source)
    tagset = analyse = None
    if lang == "pl" and schedule.learner != "unigram":
        if not any(parse_tag(tag).case for tag in tags):
            cause = "Polish needs positional tags such as subst:sg:nom:f, which the corpus lacks"
            raise InputError(
                f"{cause}; leave the language out to learn its own tags", corpus.source
            )
        tagset = detect_tagset(tags)
        analyse = functools.cache(Dictionary(tagset).analyses)

    whole = corpus
    if dev is None and schedule.learner != "unigram":
        corpus, dev = set_aside(corpus)
    copies, new_tokens = respelled(corpus, analyse)
    tags = sorted({*tags, *(tag for _, _, tag in new_tokens)} - {MISSING})
    if analyse:
        tags += _unseen_tags(tags, whole, analyse)
    design = (
        designs.POLISH
        if analyse
        else designs.ANY_LANGUAGE
        if len(tags) <= FEW_TAGS
        else designs.MANY_TAGS
    )

    def count(counted: Corpus) -> Lexicon:
        ids = {tag: at for at, tag in enumerate(tags)}
        tokens = [*zip(counted["form"], counted["lemma"], counted["xpos"]), *new_tokens]
        return Lexicon.count((form, ids[tag], lemma) for form, lemma, tag in tokens if tag in ids)

    model = TagModel(tags, count(corpus), design, tagset, analyse=analyse)
    if schedule.learner == "unigram":
        return model.as_unigram()
    sequence = _learn(model, truecased(Corpus.joined([corpus, copies])), dev, lang, schedule)
    return TagModel(
        tags, model.lexicon if corpus is whole else count(whole), design, tagset, sequence
    )


def _unseen_tags(tags: list[str], corpus: Corpus, analyse: Analyser) -> list[str]:
    """Tags that the dictionary gives and the corpus happens to lack, of classes that it has."""
    stems = (
        "robił",
        "zrobił",
        "mógł",
        "pomógł",
        "robiła",
        "zrobiła",
        "robiło",
        "robili",
        "zrobili",
    )
    stems += (
        "robiły",
        "zrobiły",
        "mogł",
        "pomogł",
        "powinien",
        "powinna",
        "powinni",
        "powinny",
        "gdy",
    )
    endings = ("m", "ś", "em", "eś", "śmy", "ście")
    whole_words = [
        stem + mood + end for stem in stems for mood in ("", "by") for end in ("", *endings)
    ]
    words = {*corpus["form"], *whole_words}
    found = Counter(analysis.tag for word in words for analysis in analyse(word))
    classes = {word_class(tag.partition(GLUE)[0]) for tag in tags} | {"aglt"}
    return sorted(
        tag for tag in found.keys() - tags if word_class(tag.partition(GLUE)[0]) in classes
    )


def _learn(
    model: TagModel, corpus: Corpus, dev: Corpus | None, lang: str | None, schedule: Schedule
) -> SequenceModel:
    session = Session(model, Vocabulary())

    def lattice_of(part: Corpus, is_counted: bool) -> tuple[Lattice, Array]:
        gold = numbered(part["xpos"], model.tags)
        sentences = words_of(part, session.vocabulary)
        lattice, _ = model.builder.build(*session.describe(sentences), gold if is_counted else None)
        return lattice, lattice.marks(gold)

    lattice, correct = lattice_of(corpus, True)
    judge = None
    if dev is not None:
        dev_lattice, dev_correct = lattice_of(dev, False)

        def judge(sequence: SequenceModel) -> float:
            return 100 * dev_correct[sequence.decode(dev_lattice).chosen].mean()

    counts = np.bincount(model.lexicon.tags, model.lexicon.counts, len(model.tags))
    labels, name = labels_for(model.tags, counts, lang), schedule.learner
    bits = bits_for(corpus.token_count, 22)
    learner = SequenceLearner(labels, name, bits, SEARCH[name], TRAINING[name], schedule.seed)
    learn = functools.partial(learner.learn, lattice, correct)
    return best_epoch(schedule, learn, learner.model, judge, "tag accuracy")
