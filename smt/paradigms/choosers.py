"""This module has the models that choose all the forms of a sentence together.

A `SentenceChooser` uses the sequence learner. An `EnsembleChooser` combines a CRF with recurrent
networks, which are about as accurate but make different errors. Each chooser has a trainer.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import offsets_of, take_spans
from features.threads import run_together
from learners.model_file import StoredModel
from learners.structured.network import Network, NetworkInput, NetworkLearner
from learners.structured.sequence import (
    Beam,
    Lattice,
    SequenceLearner,
    SequenceModel,
    UpdateOptions,
)
from learners.structured.weights import bits_for, rounded
from smt.languages import FormRules
from smt.paradigms.choices import Choices, ChoiceTemplates, labels_of


class SequenceOptions(NamedTuple):
    """A `SequenceOptions` says how the sequence learner is set up for a task."""

    learner: str
    beam: Beam
    updates: UpdateOptions


def table_bits(tokens: int, most: int) -> int:
    """Return how many hash bits the weight table needs for this number of training ``tokens``.

    ``most`` is the upper limit. The table gets extra room, since each lemma has many forms.
    """
    return bits_for(tokens, most, spare=8)


class SentenceChooser:
    """A `SentenceChooser` scores each word's candidates (a form with a tag) with a sequence model.

    A CRF gives each candidate its probability. A perceptron gives 1 on its best path, and 0
    elsewhere.
    """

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
    """A `SentenceTrainer` trains a `SentenceChooser`'s CRF or perceptron on chunks of sentences."""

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
        """Learn from a chunk of sentences. ``correct`` is a mask of the correct candidates.

        Tokens with no correct candidate are skipped, or the learner would reinforce its own guess.
        """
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
        """Continue training with new ``templates``, starting from the averaged weights so far."""
        self.templates, self._learner.weights = templates, self._learner.weights.restarted()

    def set_rate(self, rate: float, dropout: float) -> None:
        self._learner.training = self._learner.training._replace(rate=rate, dropout=dropout)

    def snapshot(self) -> StoredModel:
        return self._learner.model().to_stored()


def _network_input(
    choices: Choices, embedded: Sequence[str], templates: ChoiceTemplates
) -> NetworkInput:
    tokens = choices.tokens.positions[:-1]
    counts = np.zeros(len(tokens), np.int64)
    counts[choices.positions] = np.diff(choices.candidate_offsets[choices.option_offsets])
    return NetworkInput(
        choices.tokens.offsets,
        tokens,
        choices.hashed(embedded, tokens),
        offsets_of(counts),
        choices.tags,
        choices.per_candidate(choices.option_features(templates)),
        choices.labels.attributes,
    )


class EnsembleChooser:
    """An `EnsembleChooser` rates candidates with a CRF and recurrent networks together.

    A candidate's rating is a weighted geometric mean of the probabilities that they give it.
    """

    def __init__(self, stored: StoredModel, templates: ChoiceTemplates, rules: FormRules) -> None:
        self._crf = SentenceChooser(stored.parts["crf"], templates, "crf", rules)
        networks = [part for name, part in stored.parts.items() if name.startswith("network")]
        self._networks = [Network.from_stored(part, labels_of(rules).width) for part in networks]
        self.templates, self._stored = templates, stored

    def to_stored(self) -> StoredModel:
        return self._stored

    def rate_each(self, choices: Choices) -> tuple[Array, Array]:
        """Return the CRF's probabilities, and the geometric mean of the networks' probabilities."""
        inputs = _network_input(choices, self._stored.settings["embedded"], self.templates)
        product = np.prod([network.probabilities(inputs) for network in self._networks], axis=0)
        return self._crf.rate(choices), product ** (1 / len(self._networks))

    def combined(self, crf: Array, network: Array) -> Array:
        weight = self._stored.settings.get("network_weight", 0.5)
        return crf ** (1 - weight) * network**weight

    def rate(self, choices: Choices) -> Array:
        return self.combined(*self.rate_each(choices))


class EnsembleTrainer:
    """An `EnsembleTrainer` trains a CRF and recurrent networks on the same sentences.

    ``embedded`` lists the feature templates whose values the networks embed for every token.
    """

    def __init__(
        self,
        crf: SentenceTrainer,
        networks: Sequence[NetworkLearner],
        embedded: Sequence[str],
        network_weight: float = 0.5,
    ) -> None:
        self._network_weight = network_weight
        self._crf, self._networks, self._embedded = crf, networks, embedded

    def learn(self, choices: Choices, correct: Array) -> None:
        """Train the CRF and the networks in parallel threads, as they share no mutable state."""
        inputs = _network_input(choices, self._embedded, self._crf.templates)
        calls = [functools.partial(network.learn, inputs, correct) for network in self._networks]
        run_together([*calls, functools.partial(self._crf.learn, choices, correct)])

    def switch_task(
        self, templates: ChoiceTemplates, embedded: Sequence[str], tokens: int, epochs: int
    ) -> None:
        """Continue training with new features. ``embedded`` is the networks' new input templates.

        ``tokens`` (the data's size) and ``epochs`` set the networks' new learning rate schedules.
        """
        self._crf.switch_task(templates)
        for network in self._networks:
            network.restart(tokens, epochs)
        self._embedded = embedded

    def snapshot(self) -> StoredModel:
        crf = self._crf.snapshot()
        crf = crf._replace(arrays={"weights": rounded(crf.arrays["weights"])})
        parts = {"crf": crf}
        for number, network in enumerate(self._networks, 1):
            parts[f"network {number}"] = network.model().to_stored()
        settings = {"embedded": list(self._embedded), "network_weight": self._network_weight}
        return StoredModel("ensemble", settings, {}, parts)
