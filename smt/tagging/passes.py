"""Trains the sequence models of a tagger: one pass, or a quick one and a careful one."""

from __future__ import annotations

import functools

import numpy as np

from features.kernels import Array
from features.threads import available_cores, map_ahead
from learners.structured.sequence import Labels, SequenceLearner, SequenceModel, Training
from smt.corpus import Corpus
from smt.corpus.streams import words_of
from smt.tagging.model import TagModel
from smt.tagging.schedule import SEARCH, TRAINING, Schedule, best_epoch, bits_for, numbered
from smt.tagging.session import TagSession
from smt.tagging.shortlists import shortlist
from smt.text.vocabulary import Vocabulary

_QUICK = Training(rate=0.07, margin=0.5)
#: The second pass has several times the features, so each takes smaller steps.
_CAREFUL = {name: training._replace(rate=0.04) for name, training in TRAINING.items()}
_QUICK_EPOCHS, _FOLDS = 3, 3


class _Examples:
    """A corpus as the lattice of one pass."""

    def __init__(self, session: TagSession, corpus: Corpus, is_counted: bool) -> None:
        self._model, self._gold = session.model, numbered(corpus["xpos"], session.model.tags)
        self._counted = self._gold if is_counted else None
        self._words = session.describe(words_of(corpus, session.vocabulary))
        self.lattice, self._entries = self._model.builders[0].build(*self._words, self._counted)
        self.correct = self.lattice.marks(self._gold)

    def advance(self, marginals: Array) -> None:
        """Become the second pass's lattice."""
        first_pass = (*self._words, self.lattice, self._entries, marginals)
        words, sentences, _ = shortlist(self._model.describer, *first_pass)
        del first_pass, self.lattice  # Makes room for the next one.
        self.lattice, _ = self._model.builders[1].build(words, sentences, self._counted)
        self.correct = self.lattice.marks(self._gold)

    def accuracy(self, model: SequenceModel) -> float:
        paths = model.with_summed_edges().decode(self.lattice)
        return 100 * float(self.correct[paths.chosen].mean())


def train_passes(
    model: TagModel, labels: Labels, corpus: Corpus, dev: Corpus | None, schedule: Schedule
) -> list[SequenceModel]:
    session, name = TagSession(model, Vocabulary()), schedule.learner
    examples = _Examples(session, corpus, is_counted=True)
    held = None if dev is None else _Examples(session, dev, is_counted=False)

    def new_learner(most_bits: int, training: Training) -> SequenceLearner:
        bits = bits_for(corpus.token_count, most_bits)
        return SequenceLearner(labels, name, bits, SEARCH[name], training, schedule.seed)

    def train_quickly(sentences: Array) -> SequenceModel:
        learner = new_learner(21, _QUICK)
        for _ in range(_QUICK_EPOCHS):
            learner.learn(examples.lattice, examples.correct, sentences)
        return learner.model().with_summed_edges()

    passes = []
    if len(model.designs) > 1:
        schedule.report("training the first pass")
        # The second pass must learn from guesses as poor as those on new text, so each third of
        # the corpus is guessed from the other two.
        folds = np.arange(len(corpus)) % _FOLDS
        parts = [np.flatnonzero(folds != fold) for fold in range(_FOLDS + 1)]  # The last is all.
        *stand_ins, first = map_ahead(train_quickly, parts, min(available_cores(), len(parts)))
        marginals = np.zeros(len(examples.correct))
        for fold, stand_in in enumerate(stand_ins):
            marginals += stand_in.marginals(examples.lattice, np.flatnonzero(folds == fold))
        passes.append(first)
        examples.advance(marginals)
        if held:
            held.advance(first.marginals(held.lattice))
    learner = new_learner(22, (_CAREFUL if passes else TRAINING)[name])
    learn = functools.partial(learner.learn, examples.lattice, examples.correct)
    judge = held.accuracy if held else None
    return [*passes, best_epoch(schedule, learn, learner.model, judge, "tag accuracy")]
