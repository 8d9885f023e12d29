"""The CRF and recurrent networks together: each is as good alone, but their errors differ."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from features.kernels import Array
from features.spans import offsets_of
from features.threads import run_together
from learners.model_file import StoredModel
from learners.structured.network import Network, NetworkInput, NetworkLearner
from learners.structured.rows import rounded
from smt.languages import FormRules
from smt.paradigms.choices import Choices, ChoiceTemplates
from smt.paradigms.labels import labels_of
from smt.paradigms.sentence_chooser import SentenceChooser, SentenceTrainer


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
    """Rates a candidate by a weighted geometric mean of its two probabilities."""

    def __init__(self, stored: StoredModel, templates: ChoiceTemplates, rules: FormRules) -> None:
        self._crf = SentenceChooser(stored.parts["crf"], templates, "crf", rules)
        networks = [part for name, part in stored.parts.items() if name.startswith("network")]
        self._networks = [Network.from_stored(it, labels_of(rules).width) for it in networks]
        self.templates, self._stored = templates, stored

    def to_stored(self) -> StoredModel:
        return self._stored

    def rate_each(self, choices: Choices) -> tuple[Array, Array]:
        """The CRF's probabilities, and the geometric mean of the networks'."""
        given = _network_input(choices, self._stored.settings["embedded"], self.templates)
        product = np.prod([it.probabilities(given) for it in self._networks], axis=0)
        return self._crf.rate(choices), product ** (1 / len(self._networks))

    def combined(self, crf: Array, network: Array) -> Array:
        weight = self._stored.settings.get("network_weight", 0.5)
        return crf ** (1 - weight) * network**weight

    def rate(self, choices: Choices) -> Array:
        return self.combined(*self.rate_each(choices))


class EnsembleTrainer:
    """``embedded`` are the templates that the networks read of every token."""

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
        """They share nothing that changes, so they learn side by side."""
        given = _network_input(choices, self._embedded, self._crf.templates)
        calls = [functools.partial(it.learn, given, correct) for it in self._networks]
        run_together([*calls, functools.partial(self._crf.learn, choices, correct)])

    def switch_task(
        self, templates: ChoiceTemplates, embedded: Sequence[str], tokens: int, epochs: int
    ) -> None:
        """Go on with other features, for some epochs over so many tokens."""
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
