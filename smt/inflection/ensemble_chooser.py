"""The CRF and a recurrent network together: each is as good alone, but their errors differ."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from features.kernels import Array
from features.spans import offsets_of
from learners.model_file import StoredModel
from learners.structured.network import Network, NetworkInput, NetworkLearner
from smt.languages import FormRules
from smt.paradigms.choices import Choices, ChoiceTemplates, slots_of
from smt.paradigms.features import EMBEDDED
from smt.paradigms.labels import labels_of
from smt.paradigms.sentence_chooser import SentenceChooser, SentenceTrainer

_MOST_ROW_BITS = 18


def _network_input(
    choices: Choices, embedded: Sequence[str], templates: ChoiceTemplates, network: Network
) -> NetworkInput:
    tokens = choices.tokens
    counts = np.zeros(tokens.nowhere, np.int64)
    counts[choices.positions] = np.diff(choices.candidate_offsets[choices.option_offsets])
    spellings = slots_of(choices.option_features(templates), len(network.feature_weights))
    return NetworkInput(
        tokens.offsets,
        slots_of(choices.hashed(embedded, tokens.positions[:-1]), len(network.embeddings)),
        offsets_of(counts),
        choices.tags,
        choices.per_candidate(spellings),
        choices.labels.attributes,
    )


class EnsembleChooser:
    """Rates a candidate by the geometric mean of its two probabilities."""

    def __init__(self, stored: StoredModel, templates: ChoiceTemplates, rules: FormRules) -> None:
        self._crf = SentenceChooser(stored.parts["crf"], templates, "crf", rules)
        self._network = Network(**stored.arrays).checked(labels_of(rules).width)
        self._embedded = stored.settings["embedded"]

    def rate(self, choices: Choices) -> Array:
        given = _network_input(choices, self._embedded, self._crf.templates, self._network)
        return np.sqrt(self._crf.rate(choices) * self._network.probabilities(given))


class EnsembleTrainer:
    def __init__(
        self, crf: SentenceTrainer, rules: FormRules, tokens: int, epochs: int, seed: int
    ) -> None:
        rows, self._crf = 1 << min(_MOST_ROW_BITS, tokens.bit_length()), crf
        self._learner = NetworkLearner(rows, labels_of(rules).width, tokens * epochs, seed)

    def learn(self, choices: Choices, correct: Array) -> None:
        """The two share nothing that changes, so they learn side by side."""
        given = _network_input(choices, EMBEDDED, self._crf.templates, self._learner.network)
        with ThreadPoolExecutor(1) as thread:
            crf = thread.submit(self._crf.learn, choices, correct)
            self._learner.learn(given, correct)
            crf.result()

    def snapshot(self) -> StoredModel:
        arrays = {name: it.copy() for name, it in self._learner.network._asdict().items()}
        parts = {"crf": self._crf.snapshot()}
        return StoredModel("ensemble", {"embedded": EMBEDDED}, arrays, parts)
