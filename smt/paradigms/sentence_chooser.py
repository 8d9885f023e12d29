"""Chooses all the forms of a sentence together, with the sequence learner."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import take_spans
from learners.model_file import StoredModel
from learners.structured.rows import bits_for
from learners.structured.sequence import (
    Beam,
    Lattice,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)
from smt.languages import FormRules
from smt.paradigms.choices import Choices, ChoiceTemplates
from smt.paradigms.labels import labels_of


class SequenceOptions(NamedTuple):
    """How the sequence learner is set up for a task."""

    learner: str
    beam: Beam
    updates: UpdateOptions


def table_bits(tokens: int, most: int) -> int:
    """A lemma has many more candidates than a word has tags, and so more features."""
    return bits_for(tokens, most, spare=8)


class SentenceChooser:
    """Rates candidates: a CRF by their probabilities, a perceptron by 1 on its best path."""

    def __init__(
        self, stored: StoredModel, templates: ChoiceTemplates, learner: str, rules: FormRules
    ) -> None:
        self._model = SequenceModel.from_stored(stored, labels_of(rules))
        self.templates, self._learner = templates, learner

    def to_stored(self) -> StoredModel:
        return self._model.to_stored()

    def rate(self, choices: Choices) -> Array:
        model = self._model._replace(labels=choices.labels)
        lattice = choices.lattice(self.templates)
        if self._learner == "crf":
            return model.marginals(lattice)
        return np.bincount(model.decode(lattice).chosen, minlength=len(choices.tags))


class SentenceTrainer:
    """Hands chunks of choices to the sequence learner, as lattices."""

    def __init__(
        self,
        templates: ChoiceTemplates,
        options: SequenceOptions,
        rules: FormRules,
        bits: int,
        seed: int,
    ) -> None:
        (learner, beam, updates), self.templates = options, templates
        self._learner = SequenceLearner(labels_of(rules), learner, bits, beam, updates, seed)

    def learn(self, choices: Choices, correct: Array) -> None:
        """Positions with no correct candidate are left out: the learner would believe itself."""
        lattice = choices.lattice(self.templates)
        kept = np.flatnonzero(np.logical_or.reduceat(correct, lattice.candidate_offsets[:-1]))
        candidates, offsets = take_spans(lattice.candidate_offsets, kept)
        labelled = Lattice.of(
            np.searchsorted(kept, lattice.sequence_offsets),
            offsets,
            lattice.labels[candidates],
            lattice.contexts[kept],
            lattice.features.take(candidates, axis=0),
            lattice.edge_contexts[kept],
        )
        self._learner.labels = choices.labels
        self._learner.learn(labelled, correct[candidates])

    def switch_task(self, templates: ChoiceTemplates) -> None:
        """Go on with other features, from the average of the weights so far."""
        self.templates, self._learner.weights = templates, self._learner.weights.restarted()

    def set_rate(self, rate: float, dropout: float) -> None:
        self._learner.training = self._learner.training._replace(rate=rate, dropout=dropout)

    def snapshot(self) -> StoredModel:
        return self._learner.model().to_stored()
