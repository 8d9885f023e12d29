"""This module holds the models that a reranker learns from text before it learns its weights.

They are language models, lexicons, and the `Strengths` of the systems whose outputs were merged.
One system may be best at product descriptions, and another at news. Ridge regression learns such
strengths without domain labels. From the tf-idf of the stems in all systems' outputs for a
sentence, it predicts each system's *lead*: by how many points of the metric the system beats the
systems' weighted mean.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from features.kernels import Array
from features.spans import offsets_of, owners_of
from learners.model_file import StoredModel
from learners.solver import Solver, SparseMatrix, scores_of
from learners.structured.ranking import best_of_groups
from smt.data.aligner import Aligner, stems_of
from smt.metrics.metric import CorpusMetric
from smt.nbest import Lists
from smt.text.language_model import LanguageModel
from smt.text.sentences import Sentences

#: A system's vote is weighted by exp(-gap / SYSTEM_SPREAD), for its gap in points to the best.
SYSTEM_SPREAD = 4.0
_PENALTY, _TOLERANCE = 6.0, 1e-6
_HALF = np.uint64(32)


def choices_of(lists: Lists, votes: Array) -> Array:
    """Return the index of each system's top hypothesis in each merged list.

    The result has a row for each list and a column for each system. ``votes`` has a row for each
    system, with that system's vote for every hypothesis.
    """
    return np.stack([best_of_groups(row, lists.offsets) for row in votes], axis=1)


def output_stems(lists: Lists, choices: Array) -> Sentences:
    """Return, for each list, the distinct word stems in the systems' top hypotheses.

    ``choices`` has the indices of those hypotheses, from `choices_of`.
    """
    stems, offsets = stems_of(lists.hypotheses.take(choices.ravel()), lists.vocabulary)
    owners = owners_of(offsets[:: choices.shape[1]]).astype(np.uint64)
    pairs = np.unique(owners << _HALF | stems.astype(np.uint64))
    sizes = np.bincount((pairs >> _HALF).astype(np.int64), minlength=len(choices))
    return Sentences(pairs.astype(np.uint32), offsets_of(sizes))


def leads_of(statistics: Array, metric: CorpusMetric, shares: Array) -> Array:
    """Return by how many points of the ``metric`` each system beats the mean on each sentence.

    The result and ``statistics`` are indexed by list, then by system. ``shares`` has each system's
    weight in the mean. A translation is scored by its effect on the corpus score, times the number
    of sentences, so long sentences count for more.
    """
    swapped = statistics[:, 0].sum(axis=0) - statistics[:, :1] + statistics
    scores = metric.score(swapped) * len(statistics)
    return scores - np.average(scores, axis=1, weights=shares)[:, None]


class Strengths(NamedTuple):
    """`Strengths` predict from a sentence's stems which merged systems translate it best."""

    stems: Array  # Sorted hashes. A last row of the other two arrays is for any other stem.
    rarities: Array  # Inverse document frequencies.
    weights: Array  # By stem and system.

    @classmethod
    def fit(cls, topics: Sentences, leads: Array) -> Strengths:
        stems, counts = np.unique(topics.words, return_counts=True)
        rarities = (1 + np.log((1 + len(leads)) / (1 + np.append(counts, 0)))).astype(np.float32)
        model = cls(stems, rarities, np.zeros((len(rarities), leads.shape[1]), np.float32))
        if not len(stems):
            return model
        targets, once = leads - leads.mean(axis=0), np.ones((len(leads), 1))
        solver = Solver(model._design(topics), "squared", targets, leads.shape[1], once[:, 0], None)
        solver.penalties[:] = 1  # Tf-idf has scaled the stems already.
        weights = solver.solve(once, _PENALTY, model.weights[:, None].astype(float), _TOLERANCE)
        return model._replace(weights=weights[:, 0].astype(np.float32))

    def extra_leads(self, topics: Sentences) -> Array:
        """Predict how much better than usual each system does on each sentence, in metric points.

        ``topics`` has each sentence's stems, from `output_stems`. The result has a row for each
        sentence and a column for each system.
        """
        return scores_of(self._design(topics), self.weights)

    def _design(self, topics: Sentences) -> SparseMatrix:
        words, owners = topics.words, owners_of(topics.offsets)
        rows = np.where(np.isin(words, self.stems), self.stems.searchsorted(words), len(self.stems))
        values = self.rarities[rows]
        values /= np.sqrt(np.bincount(owners, values**2))[owners]
        return SparseMatrix(rows.astype(np.uint32), values, topics.offsets, len(self.rarities))

    def to_stored(self) -> StoredModel:
        return StoredModel("strengths", {}, self._asdict())

    @classmethod
    def from_stored(cls, stored: StoredModel) -> Strengths:
        return cls(**stored.arrays)


def calibrated(
    topics: Sentences, leads: Array, shares: Array, subsets: list[Array]
) -> list[Strengths]:
    """Fit `Strengths` to each of the ``subsets`` of lists, and shrink them to undo overfitting.

    ``topics`` has each list's word stems, ``leads`` has how far each system beats the mean on each
    list, and ``shares`` has the systems' overall weights. All models are multiplied by one factor
    from 0 to 1, chosen to best predict the leads of the lists that each model did not see. The
    factor is near 0 if the stems do not tell which system is better.
    """
    models = [Strengths.fit(topics.take(subset), leads[subset]) for subset in subsets]
    extra, covariance, variance = leads - leads.mean(axis=0), 0.0, 0.0
    for model, subset in zip(models, subsets):
        held = np.setdiff1d(np.arange(len(leads)), subset)
        if len(held):
            predicted = model.extra_leads(topics.take(held))
            covariance += (predicted * extra[held] * shares).sum()
            variance += (predicted**2 * shares).sum()
    slope = np.float32(np.clip(covariance / variance, 0, 1) if variance else 0)
    return [model._replace(weights=model.weights * slope) for model in models]


class CountedModels(NamedTuple):
    """`CountedModels` holds the language models, lexicons and `Strengths` learned from one text.

    The text is either monolingual target-language text or the training references.
    """

    language_models: Mapping[str, LanguageModel] = {}  # By their symbols, such as "lemma".
    frequent_words: Array = np.empty(0, np.uint32)  # Hashes, in lower case.
    lexicons: Mapping[str, Aligner] = {}  # By direction.
    has_readings: bool = False  # Whether the text could be given lemmas and tags.
    strengths: Strengths | None = None  # Of merged systems.

    def to_stored(self) -> StoredModel:
        names = {"language_models": [*self.language_models], "lexicons": [*self.lexicons]}
        settings = {**names, "has_readings": self.has_readings}
        parts = {name: model.to_stored() for name, model in self.language_models.items()}
        parts |= {name: lexicon.to_stored() for name, lexicon in self.lexicons.items()}
        parts |= {"strengths": self.strengths.to_stored()} if self.strengths else {}
        return StoredModel("knowledge", settings, {"frequent_words": self.frequent_words}, parts)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> CountedModels:
        names, parts = stored.settings, stored.parts
        return cls(
            {name: LanguageModel.from_stored(parts[name]) for name in names["language_models"]},
            stored.arrays["frequent_words"],
            {name: Aligner.from_stored(parts[name]) for name in names["lexicons"]},
            stored.settings["has_readings"],
            Strengths.from_stored(parts["strengths"]) if "strengths" in parts else None,
        )
