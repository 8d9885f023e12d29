"""This module labels sequences from named features, with any set of labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from types import UnionType
from typing import Any, TypeAlias

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.spans import offsets_of, padded_rows, split_spans
from learners.epochs import Log, check_epochs, silent
from learners.model import Model
from learners.model_file import StoredModel
from learners.structured.sequence.lattice import Beam, Labels, Lattice
from learners.structured.sequence.model import SequenceLearner, SequenceModel, UpdateOptions

#: For each sequence and each of its positions, the names of the features that are present.
Named: TypeAlias = Sequence[Sequence[Sequence[str]]]
_LABEL_TYPES = str | int | float | np.number | np.bool_
_BAD_SEQUENCE = "a sequence must be a list of positions, such as [['word=time'], ['word=flies']]"
_BAD_POSITION = "a position must be a list of feature names, such as ['word=time']"


class SequenceLabeler(Model):
    """A `SequenceLabeler` gives each position of a sequence one of the labels seen in training.

    Training makes ``epochs`` passes, and reports each pass's mistakes to ``log``. ``learner``,
    ``bits``, ``beam``, ``training`` and ``seed`` are as for `SequenceLearner`.

    >>> X = [[["w=time"], ["w=flies"]], [["w=flies"], ["w=bite"]]]
    >>> SequenceLabeler().fit(X, [["noun", "verb"], ["noun", "verb"]]).predict(X[:1])
    [['noun', 'verb']]
    """

    kind = "sequence labeler"

    def __init__(
        self,
        learner: str = "crf",
        epochs: int = 10,
        bits: int = 22,
        beam: Beam = Beam(),  # noqa: B008 (immutable)
        training: UpdateOptions = UpdateOptions(),  # noqa: B008
        seed: int = 0,
        log: Log = silent,
    ) -> None:
        self.learner, self.epochs, self.bits = learner, epochs, bits
        self.beam, self.training, self.seed, self.log = beam, training, seed, log

    def fit(self, X: Named, y: Sequence[Sequence[str]]) -> SequenceLabeler:
        """Learn the labels ``y`` of the sequences ``X``. A failure leaves the labeler as it was."""
        check_epochs(self.epochs, self.seed)
        lengths = list(map(len, _require_lists(X, _BAD_SEQUENCE)))
        _require_lists(y, "y must have a list of labels for each sequence", _LABEL_TYPES)
        if lengths != list(map(len, y)) or not any(lengths):
            raise InputError("training needs positions, and one label for each of them")
        classes, gold = np.unique(list(chain.from_iterable(y)), return_inverse=True)
        labels, lattice = Labels.plain(len(classes)), _lattice(X, len(classes))
        settings = self.learner, self.bits, self.beam, self.training, self.seed
        learner, correct = SequenceLearner(labels, *settings), lattice.marks(gold)
        for epoch in range(1, self.epochs + 1):
            mistakes = learner.learn(lattice, correct)
            self.log(f"epoch {epoch}: {mistakes} mistakes")
        self.model_, self.classes_, self.is_fitted = learner.model(), classes.tolist(), True
        return self

    def predict(self, X: Named) -> list[list[str]]:
        """Return the best labels for each sequence."""
        self.require_fitted()
        lattice = _lattice(X, len(self.classes_))
        chosen = lattice.labels[self.model_.decode(lattice).chosen]
        names = list(map(self.classes_.__getitem__, chosen.tolist()))
        return split_spans(names, lattice.sequence_offsets)

    def predict_proba(self, X: Named) -> list[np.ndarray]:
        """Return for each sequence the probabilities ``[position, label]``, in `classes_` order.

        They are calibrated only if the learner is the CRF.
        """
        self.require_fitted()
        lattice = _lattice(X, len(self.classes_))
        table = self.model_.marginals(lattice).reshape(-1, len(self.classes_))
        return split_spans(table, lattice.sequence_offsets)

    def _stored(self) -> StoredModel:
        settings: dict[str, Any] = {"learner": self.learner, "classes": self.classes_}
        settings["options"] = {
            name: int(getattr(self, name)) for name in ("epochs", "bits", "seed")
        }
        settings["training"] = np.array(self.training, float).tolist()
        return StoredModel(self.kind, settings, {}, {"model": self.model_.to_stored()})

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        settings = stored.settings  # The first release kept only the learner and the classes.
        training = UpdateOptions(*settings.get("training", ()))
        return {"learner": settings["learner"], "training": training, **settings.get("options", {})}

    def _restore(self, stored: StoredModel) -> None:
        self.classes_ = stored.settings["classes"]
        labels = Labels.plain(len(self.classes_))
        self.model_ = SequenceModel.from_stored(stored.parts["model"], labels)
        self.beam = self.model_.beam


def _are_all(items: Iterable[object], wanted: type | UnionType) -> bool:
    return all(issubclass(kind, wanted) for kind in set(map(type, items)))


def _require_lists(lists: Any, message: str, item_type: type | UnionType = object) -> Any:
    """Return ``lists`` if it is a list of lists of ``item_type``, or else raise ``message``.

    The error is an `InputError`. A string does not count as an inner list.
    """
    if not (
        isinstance(lists, Collection)
        and _are_all(lists, Collection)
        and not any(issubclass(kind, str | bytes | dict) for kind in set(map(type, lists)))
        and _are_all(chain.from_iterable(lists), item_type)
    ):
        raise InputError(message)
    return lists


def _lattice(X: Named, label_count: int) -> Lattice:
    positions = list(chain.from_iterable(_require_lists(X, _BAD_SEQUENCE)))
    _require_lists(positions, _BAD_POSITION, str | bytes)
    sizes = np.fromiter(map(len, positions), np.int64, len(positions))
    named = padded_rows(hash_names(chain.from_iterable(positions)), sizes, 0, np.uint32)
    contexts = np.pad(named, ((0, 0), (1, 0)), constant_values=1)  # A bias for each label.
    return Lattice.full(offsets_of([*map(len, X)]), contexts, label_count)
