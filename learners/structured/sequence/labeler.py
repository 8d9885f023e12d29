"""Sequence labelling from named features, for any task."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import TypeAlias

import numpy as np

from features.errors import InputError
from features.files import FilePath
from features.hashing import hash_names
from features.spans import offsets_of
from learners.model_file import StoredModel, read_model, refusing_malformed, write_model
from learners.structured.sequence.lattice import Labels, Lattice
from learners.structured.sequence.learning import SequenceLearner, Training
from learners.structured.sequence.model import SequenceModel
from learners.structured.sequence.search import Beam

#: For each sequence and each of its positions, the names of the features that are present.
Named: TypeAlias = Sequence[Sequence[Sequence[str]]]

_KIND = "sequence labeler"


class SequenceLabeler:
    """Gives each position one of the labels seen in training.

    >>> X = [[["w=time"], ["w=flies"]], [["w=flies"], ["w=bite"]]]
    >>> SequenceLabeler().fit(X, [["noun", "verb"], ["noun", "verb"]]).predict(X[:1])
    [['noun', 'verb']]
    """

    def __init__(
        self,
        learner: str = "crf",
        epochs: int = 10,
        bits: int = 22,
        beam: Beam = Beam(),  # noqa: B008 (immutable)
        training: Training = Training(),  # noqa: B008
        seed: int = 0,
    ) -> None:
        self.learner, self.epochs, self.bits = learner, epochs, bits
        self.beam, self.training, self.seed = beam, training, seed

    def fit(self, X: Named, y: Sequence[Sequence[str]]) -> SequenceLabeler:
        if list(map(len, X)) != list(map(len, y)) or not any(map(len, y)):
            raise InputError("training needs positions, and one label for each of them")
        classes, gold = np.unique(list(chain.from_iterable(y)), return_inverse=True)
        self.classes_: list[str] = classes.tolist()
        labels, lattice = Labels.plain(len(classes)), self._lattice(X)
        settings = self.learner, self.bits, self.beam, self.training, self.seed
        learner, correct = SequenceLearner(labels, *settings), lattice.marks(gold)
        for _ in range(self.epochs):
            learner.learn(lattice, correct)
        self.model_ = learner.model()
        return self

    def predict(self, X: Named) -> list[list[str]]:
        lattice = self._lattice(X)
        chosen = lattice.labels[self.model_.decode(lattice).chosen]
        names = list(map(self.classes_.__getitem__, chosen.tolist()))
        return [names[start:end] for start, end in pairwise(lattice.sequence_offsets.tolist())]

    def predict_proba(self, X: Named) -> list[np.ndarray]:
        """For each sequence, positions by `classes_`. Only a CRF's are calibrated."""
        lattice = self._lattice(X)
        table = self.model_.marginals(lattice).reshape(-1, len(self.classes_))
        return [table[start:end] for start, end in pairwise(lattice.sequence_offsets.tolist())]

    def save(self, path: FilePath) -> None:
        self._require_training()
        settings = {"learner": self.learner, "classes": self.classes_}
        write_model(path, StoredModel(_KIND, settings, {}, {"model": self.model_.to_stored()}))

    @classmethod
    def load(cls, path: FilePath) -> SequenceLabeler:
        stored = read_model(path, _KIND)
        with refusing_malformed(path):
            labeler = cls(stored.settings["learner"])
            labeler.classes_ = stored.settings["classes"]
            labels = Labels.plain(len(labeler.classes_))
            labeler.model_ = SequenceModel.from_stored(stored.parts["model"], labels)
        return labeler

    def _require_training(self) -> None:
        if not hasattr(self, "classes_"):
            raise InputError("the labeler is not trained: call fit first")

    def _lattice(self, X: Named) -> Lattice:
        self._require_training()
        positions = list(chain.from_iterable(X))
        if any(issubclass(kind, (str, dict)) for kind in set(map(type, positions))):
            raise InputError("a position must be a list of feature names, such as ['word=time']")
        sizes = np.fromiter(map(len, positions), np.int64, len(positions))
        contexts = np.zeros((len(positions), 1 + sizes.max(initial=0)), np.uint32)
        contexts[:, 0] = 1  # A bias for each label.
        is_used = np.arange(contexts.shape[1] - 1) < sizes[:, None]
        contexts[:, 1:][is_used] = hash_names(chain.from_iterable(positions))
        return Lattice.full(offsets_of([*map(len, X)]), contexts, len(self.classes_))
