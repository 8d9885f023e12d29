"""Chooses all the forms of a sentence together, with the sequence learner."""

from __future__ import annotations

import numpy as np

from features.kernels import Array
from learners.model_file import StoredModel
from learners.structured.sequence import Beam, SequenceLearner, SequenceModel, Training
from smt.inflection.choices import Choices, Templates
from smt.inflection.labels import labels_of

TRAINING = {
    "crf": Training(rate=0.05, margin=0.0),
    "perceptron": Training(rate=0.1, margin=2.0, dropout=0.2),
}
_BEAM = Beam(width=16, window=8.0)


class SentenceChooser:
    """Rates candidates: a CRF by their probabilities, a perceptron by 1 on its best path."""

    def __init__(self, stored: StoredModel, templates: Templates, learner: str) -> None:
        self._model = SequenceModel.from_stored(stored, labels_of(()))
        self._templates, self._learner = templates, learner

    def rate(self, choices: Choices) -> Array:
        model = self._model._replace(labels=labels_of(choices.lexicon.tags))
        lattice = choices.lattice(self._templates)
        if self._learner == "crf":
            return model.marginals(lattice)
        return np.bincount(model.decode(lattice).chosen, minlength=len(choices.tags))


class SentenceTrainer:
    def __init__(self, templates: Templates, learner: str, bits: int, seed: int) -> None:
        self.templates = templates
        self._learner = SequenceLearner(
            labels_of(()), learner, bits, _BEAM, TRAINING[learner], seed
        )

    def learn(self, choices: Choices, correct: Array) -> None:
        self._learner.labels = labels_of(choices.lexicon.tags)
        self._learner.learn(choices.lattice(self.templates), correct)

    def snapshot(self) -> StoredModel:
        return self._learner.model().to_stored()
