"""From a corpus to a tagger's parts: its tags, its lexicon, its one or two passes, its chunker."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.threads import available_cores, map_ahead
from learners.epochs import Log, best_epoch
from learners.structured.rows import bits_for
from learners.structured.sequence import (
    Beam,
    Labels,
    Lattice,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)
from smt.corpus import MISSING, Corpus
from smt.corpus.corpus import UNKNOWN
from smt.corpus.streams import words_of
from smt.languages import Language
from smt.languages.tagging import ANY_LANGUAGE, MANY_TAGS
from smt.morphology import GLUE, class_of, detect_tagset, parse_tag
from smt.tagging.bound import BoundTagger
from smt.tagging.candidates import DictionaryLookup
from smt.tagging.chunker import CONTEXTS, Chunker, chunk_contexts, chunk_scores, with_ends
from smt.tagging.lattices import shortlist
from smt.tagging.lexicon import TagLexicon
from smt.tagging.model import TagModel
from smt.tagging.respelling import Token, respelled, truecased
from smt.tagging.tagset import FEW_TAGS, labels_for
from smt.text.cells import numbered
from smt.text.vocabulary import Vocabulary

MOST_TAGS = 2500

_BEAMS = {"perceptron": Beam(6), "crf": Beam(8, 8.0)}
_UPDATES = {
    "perceptron": UpdateOptions(rate=0.15, margin=2.0, dropout=0.2),
    "crf": UpdateOptions(rate=0.15, margin=1.0, dropout=0.2),
}
_QUICK_UPDATES, _QUICK_EPOCHS, _FOLDS = UpdateOptions(rate=0.07, margin=0.5), 3, 3
#: A second pass has several times the features, so each takes smaller steps.
_SECOND_RATE = 0.04


class _GoldLattice:
    """A corpus as the lattice of one pass, with its correct candidates."""

    def __init__(self, tagger: BoundTagger, corpus: Corpus, is_counted: bool) -> None:
        self._model, self._gold = tagger.model, numbered(corpus["xpos"], tagger.model.tags)
        self._counted = self._gold if is_counted else None
        self._words = tagger.look_up(words_of(corpus, tagger.vocabulary))
        self.lattice, self._entries = self._model.builders[0].build(*self._words, self._counted)
        self.correct = self.lattice.marks(self._gold)

    def advance(self, marginals: Array) -> None:
        """Become the second pass's lattice."""
        first_pass = (*self._words, self.lattice, self._entries, marginals)
        words, sentences, _ = shortlist(self._model.analyser, *first_pass)
        del first_pass, self.lattice  # Makes room for the next one.
        self.lattice, _ = self._model.builders[1].build(words, sentences, self._counted)
        self.correct = self.lattice.marks(self._gold)

    def accuracy(self, model: SequenceModel) -> float:
        paths = model.with_summed_edges().decode(self.lattice)
        return 100 * float(self.correct[paths.chosen].mean())


class TagTrainer(NamedTuple):
    """Its corpora have their tags in XPOS."""

    language: Language
    learner: str
    epochs: int
    seed: int
    log: Log

    def tag_model(self, corpus: Corpus, dev: Corpus | None) -> TagModel:
        language, tags = self.language, _checked_tags(corpus)
        rules, tagset, analyse = language.tagging_rules(), None, None
        if rules:
            if not any(parse_tag(tag).case for tag in tags):
                cause = f"'{language.code}' needs positional tags such as subst:sg:nom:f"
                remedy = "give no language to learn its own tags"
                raise InputError(f"{cause}, which the corpus lacks; {remedy}", corpus.source)
            tagset = detect_tagset(tags)
            dictionary = language.dictionary(tagset)
            analyse = functools.cache(dictionary.analyses) if dictionary else None

        is_whole = dev is not None or self.learner == "unigram"
        part, dev = (corpus, dev) if is_whole else corpus.set_aside()
        copies, new_tokens = respelled(part, rules, analyse)
        tags = sorted({*tags, *(tag for _, _, tag in new_tokens)} - {MISSING})
        if self.learner == "unigram":
            return TagModel(language, [*tags, UNKNOWN], _count(corpus, new_tokens, tags))
        features = [ANY_LANGUAGE if len(tags) <= FEW_TAGS else MANY_TAGS]
        if rules and analyse:
            tags += _unseen_tags(tags, {*corpus["form"], *rules.words_with_clitics}, analyse)
            features = rules.passes
        lexicon = _count(part, new_tokens, tags)
        labels = labels_for(tags, np.bincount(lexicon.tags, lexicon.counts, len(tags)), bool(rules))
        draft = TagModel(language, tags, lexicon, features, tagset, analyse=analyse)
        passes = self._passes(draft, labels, truecased(Corpus.joined([part, copies])), dev)
        if part is not corpus:  # Once the epoch is chosen, the held-out words are worth knowing.
            lexicon = _count(corpus, new_tokens, tags)
        return TagModel(language, tags, lexicon, features, tagset, passes)

    def chunker(self, corpus: Corpus, dev: Corpus | None) -> Chunker:
        corpus, dev = corpus.set_aside() if dev is None else (corpus, dev)
        gold = with_ends(corpus)
        labels = sorted(set(gold))
        contexts = np.vstack([contexts for _, _, contexts in chunk_contexts(CONTEXTS, corpus)])
        lattice = Lattice.full(corpus.offsets, contexts, len(labels))
        learner = self._new_learner(Labels.plain(len(labels)), corpus, 22, _UPDATES[self.learner])

        def judge(chunker: Chunker) -> float:
            assert dev is not None
            return chunk_scores(chunker.chunk(dev), dev["chunk"], dev.offsets)["chunk_f1"]

        return best_epoch(
            self.epochs,
            functools.partial(learner.learn, lattice, lattice.marks(numbered(gold, labels))),
            lambda: Chunker(labels, CONTEXTS, learner.model()),
            judge if dev is not None and dev.has("chunk") else None,
            "chunk F1",
            self.log,
        )

    def _new_learner(
        self, labels: Labels, corpus: Corpus, most_bits: int, updates: UpdateOptions
    ) -> SequenceLearner:
        bits = bits_for(corpus.token_count, most_bits)
        return SequenceLearner(labels, self.learner, bits, _BEAMS[self.learner], updates, self.seed)

    def _passes(
        self, model: TagModel, labels: Labels, corpus: Corpus, dev: Corpus | None
    ) -> list[SequenceModel]:
        tagger, updates, passes = BoundTagger(model, Vocabulary()), _UPDATES[self.learner], []
        gold = _GoldLattice(tagger, corpus, is_counted=True)
        held = None if dev is None else _GoldLattice(tagger, dev, is_counted=False)

        def train_quickly(sentences: Array) -> SequenceModel:
            learner = self._new_learner(labels, corpus, 21, _QUICK_UPDATES)
            for _ in range(_QUICK_EPOCHS):
                learner.learn(gold.lattice, gold.correct, sentences)
            return learner.model().with_summed_edges()

        if len(model.features) > 1:
            self.log("training the first pass")
            # The second pass must learn from guesses as poor as those on new text, so each third
            # of the corpus is guessed from the other two.
            folds = np.arange(len(corpus)) % _FOLDS
            parts = [np.flatnonzero(folds != it) for it in range(_FOLDS + 1)]  # The last is all.
            *stand_ins, first = map_ahead(train_quickly, parts, min(available_cores(), len(parts)))
            marginals = np.zeros(len(gold.correct))
            for fold, stand_in in enumerate(stand_ins):
                marginals += stand_in.marginals(gold.lattice, np.flatnonzero(folds == fold))
            gold.advance(marginals)
            if held:
                held.advance(first.marginals(held.lattice))
            passes, updates = [first], updates._replace(rate=_SECOND_RATE)
        learner = self._new_learner(labels, corpus, 22, updates)
        learn = functools.partial(learner.learn, gold.lattice, gold.correct)
        judge = held.accuracy if held else None
        last = best_epoch(self.epochs, learn, learner.model, judge, "tag accuracy", self.log)
        return [*passes, last]


def _checked_tags(corpus: Corpus) -> list[str]:
    tags = sorted(set(corpus["xpos"]) - {MISSING})
    if len(tags) > MOST_TAGS:
        cause = f"the corpus has {len(tags)} different tags, and the limit is {MOST_TAGS}"
        raise InputError(f"{cause}; are its columns in the right order?", corpus.source)
    for name in ("form", "lemma", "xpos"):
        for value in filter(re.compile(r"[\t\n]").search, set(corpus[name])):
            raise corpus.error(corpus[name].index(value), f"a {name} has a tab or a line break")
    return tags


def _count(corpus: Corpus, more: list[Token], tags: list[str]) -> TagLexicon:
    ids = {tag: at for at, tag in enumerate(tags)}
    tokens = [*zip(corpus["form"], corpus["lemma"], corpus["xpos"]), *more]
    return TagLexicon.count((form, ids[tag], lemma) for form, lemma, tag in tokens if tag in ids)


def _unseen_tags(tags: list[str], words: set[str], analyse: DictionaryLookup) -> list[str]:
    """Tags that the dictionary gives and the corpus happens to lack, of classes that it has."""
    found = {analysis.tag for word in words for analysis in analyse(word)}.difference(tags)
    classes = {class_of(tag.partition(GLUE)[0]) for tag in tags}
    return sorted(tag for tag in found if class_of(tag.partition(GLUE)[0]) in classes)
