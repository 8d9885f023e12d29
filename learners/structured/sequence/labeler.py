"""This module labels sequences from named features, with any set of labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array
from features.spans import are_below, offsets_of, split_spans
from learners.epochs import Log, check_epochs, silent
from learners.model import Model, set_parameters
from learners.model_file import StoredModel
from learners.structured.sequence.lattice import Beam, Labels, Lattice
from learners.structured.sequence.model import SequenceLearner, SequenceModel, UpdateOptions
from learners.structured.sequence.named_features import Named, NamedFeatures, require_lists
from learners.structured.sequence.spans import span_scores
from learners.structured.weights import checked_weights

if TYPE_CHECKING:
    from sklearn.utils import Tags

_LABEL_TYPES = str | int | float | np.number | np.bool_
_SPAN_LABEL = re.compile(r"O|[BIESLU]([-_].+)?")
#: A weight is dropped if it adds less than this to any score.
_NEGLIGIBLE = 0.02


def _indexed_labels(count: int) -> Labels:
    return Labels.plain(count)._replace(is_indexed=True)


def _row_starts(rows: Array | int, count: int) -> Any:
    """Return where rows of ``count`` weights start. They follow the edges. Row 0 is the bias."""
    return 1 + count * count + rows * count


def _table_size(features: int, labels: Labels) -> int:
    return _row_starts(1 + features, len(labels.attributes)) + labels.width


class SequenceLabeler(Model):
    """A `SequenceLabeler` gives each position of a sequence one of the labels seen in training.

    A position is a list of features' names, or a dict as in python-crfsuite. Training makes
    ``epochs`` passes, and reports each pass's mistakes to ``log``. ``l1`` and ``l2`` are penalties,
    as crfsuite's c1 and c2 are. There are at most ``2 ** bits`` weights, and the rarest features
    are left out if more are needed. ``learner``, ``beam``, ``training`` and ``seed`` are as for
    `SequenceLearner`.

    >>> X = [[["w=time"], ["w=flies"]], [["w=flies"], ["w=bite"]]]
    >>> SequenceLabeler().fit(X, [["noun", "verb"], ["noun", "verb"]]).predict(X[:1])
    [['noun', 'verb']]
    """

    kind, version = "sequence labeler", 2
    set_params = set_parameters

    def __init__(
        self,
        learner: str = "crf",
        epochs: int = 12,
        bits: int = 26,
        beam: Beam = Beam(24, 10.0),  # noqa: B008 (immutable)
        training: UpdateOptions = UpdateOptions(rate=0.8),  # noqa: B008
        seed: int = 0,
        log: Log = silent,
        *,
        l1: float = 0.1,
        l2: float = 0.1,
    ) -> None:
        self.l1, self.l2 = l1, l2
        self.learner, self.epochs, self.bits = learner, epochs, bits
        self.beam, self.training, self.seed, self.log = beam, training, seed, log

    def __sklearn_tags__(self) -> Tags:
        from sklearn import utils

        return utils.Tags(None, utils.TargetTags(required=True))

    def fit(self, X: Named, y: Sequence[Sequence[str]]) -> SequenceLabeler:
        """Learn the labels ``y`` of the sequences ``X``. A failure leaves the labeler as it was."""
        check_epochs(self.epochs, self.seed)
        if not (0 <= self.l1 < np.inf and 0 <= self.l2 < np.inf):
            raise InputError(f"l1 and l2 must be 0 or more, not {self.l1} and {self.l2}")
        features = NamedFeatures.of(X)
        classes, gold = np.unique(_flat_labels(y, features.offsets), return_inverse=True)
        count, labels = len(classes), _indexed_labels(len(classes))
        frequencies = np.bincount(features.ids, features.values != 0, len(features.names))
        kept = np.argsort(-frequencies, kind="stable")[: 2 ** max(self.bits, 0) // count]
        contexts, scales = np.zeros(len(features.names), np.int64), np.zeros(len(features.names))
        contexts[kept] = _row_starts(1 + np.arange(len(kept)), count)
        # Each feature is learned on a scale from -1 to 1, so that one rate suits all.
        np.maximum.at(scales, features.ids, np.abs(features.values).astype(float))
        scales[scales < 1e-18] = 1
        scaled = features._replace(values=features.values / scales[features.ids])
        lattice = scaled.lattice(contexts, _row_starts(0, count), count)
        row_scales = np.append(1, scales[kept])

        def scales_at(slots: Array) -> Array:
            return row_scales[((slots - _row_starts(0, count)) // count).clip(0)]

        settings = self.learner, self.bits, self.beam, self.training, self.seed
        learner = SequenceLearner(labels, *settings, size=_table_size(len(kept), labels))
        correct = lattice.marks(gold)
        for epoch in range(1, self.epochs + 1):
            mistakes = learner.learn(lattice, correct)
            if self.l1 or self.l2:
                learner.penalise(self.l1, self.l2, scales_at)
            self.log(f"epoch {epoch}: {mistakes} mistakes")
        averaged = learner.model().weights
        slots = np.flatnonzero((np.abs(averaged) >= _NEGLIGIBLE) & (learner.weights.current != 0))
        weights = (averaged[slots] / scales_at(slots)).astype(np.float32)
        self.classes_ = classes.tolist()
        self._keep([features.names[at] for at in kept.tolist()], slots, weights)
        return self

    def _keep(self, names: list[str], slots: Array, weights: Array) -> None:
        """Make the model from the ``weights`` at ``slots``, without the names that have none."""
        count, labels = len(self.classes_), _indexed_labels(len(self.classes_))
        is_named = slots >= _row_starts(1, count)
        rows, columns = np.divmod(slots[is_named] - _row_starts(1, count), count)
        used, new_rows = np.unique(rows, return_inverse=True)
        table, slots = np.zeros(_table_size(len(used), labels), np.float32), slots.copy()
        slots[is_named] = _row_starts(1 + new_rows, count) + columns
        table[slots] = weights
        starts = _row_starts(1 + np.arange(len(used)), count).tolist()
        #: Where each feature's weights start. A model of version 1 hashes the names instead.
        self._starts: dict[str, int] | None = dict(zip(map(names.__getitem__, used), starts))
        self.model_ = SequenceModel(checked_weights(table, labels.width), labels, self.beam)
        self.is_fitted = True

    def _lattice(self, X: Named) -> Lattice:
        self.require_fitted()
        features, count = NamedFeatures.of(X), len(self.classes_)
        if self._starts is None:
            return features.lattice(hash_names(features.names), 1, count)
        contexts = np.array([self._starts.get(name, 0) for name in features.names], np.int64)
        return features.lattice(contexts, _row_starts(0, count), count)

    def predict(self, X: Named) -> list[list[str]]:
        """Return the best labels for each sequence."""
        lattice = self._lattice(X)
        chosen = lattice.labels[self.model_.decode(lattice).chosen]
        names = list(map(self.classes_.__getitem__, chosen.tolist()))
        return split_spans(names, lattice.sequence_offsets)

    def predict_proba(self, X: Named) -> list[np.ndarray]:
        """Return for each sequence the probabilities ``[position, label]``, in `classes_` order.

        They are calibrated only if the learner is the CRF.
        """
        lattice = self._lattice(X)
        # The beam's window would give unlikely labels a probability of 0.
        model = self.model_._replace(beam=Beam(self.model_.beam.width))
        table = model.marginals(lattice).reshape(-1, len(self.classes_))
        return split_spans(table, lattice.sequence_offsets)

    def _found_and_gold(self, X: Named, y: Sequence[Sequence[str]]) -> tuple[Any, Any, Array]:
        found = self.predict(X)
        offsets = offsets_of([*map(len, found)])
        return list(chain.from_iterable(found)), _flat_labels(y, offsets), offsets

    def score(self, X: Named, y: Sequence[Sequence[str]]) -> float:
        """Return the share of positions that get the right label."""
        found, gold, _ = self._found_and_gold(X, y)
        return float(np.mean(np.array(found, object) == np.array(gold, object)))

    def span_f1(self, X: Named, y: Sequence[Sequence[str]]) -> float:
        """Return the F1 of the spans that labels such as B-NP mark, as ``conlleval`` does."""
        found, gold, offsets = self._found_and_gold(X, y)
        for label in sorted({*found, *gold}, key=str):
            if not (isinstance(label, str) and _SPAN_LABEL.fullmatch(label)):
                raise InputError(f"spans need labels such as B-NP, I-NP and O, not {label!r}")
        return span_scores(found, gold, offsets).f1

    def top_features(self, count: int = 10, *, label: Any = None) -> list[tuple[str, float]]:
        """Return the names and weights of the ``count`` strongest features, of either sign.

        Each name ends in its label, as in "word:York[I-LOC]", unless ``label`` picks one label.
        """
        self.require_fitted()
        if self._starts is None:
            raise InputError("this labeler is from a release that kept no names: fit it again")
        if label is not None and label not in self.classes_:
            raise InputError(f"the label {label!r} is not among the labeler's classes_")
        names, width = list(self._starts), len(self.classes_)
        weights = self.model_.weights[_row_starts(1, width) :][: len(names) * width]
        slots = np.flatnonzero(weights)
        slots = slots if label is None else slots[slots % width == self.classes_.index(label)]
        slots = slots[np.argsort(-np.abs(weights[slots]), kind="stable")[: max(count, 0)]]
        endings = [f"[{name}]" * (label is None) for name in self.classes_]
        return [(names[at // width] + endings[at % width], float(weights[at])) for at in slots]

    def _stored(self) -> StoredModel:
        settings: dict[str, Any] = {"learner": self.learner, "classes": self.classes_}
        settings["options"] = {
            name: int(getattr(self, name)) for name in ("epochs", "bits", "seed")
        } | {"l1": float(self.l1), "l2": float(self.l2)}
        settings["training"] = np.array(self.training, float).tolist()
        settings["names"] = None if self._starts is None else list(self._starts)
        model = self.model_.to_stored()
        if self._starts is not None:
            slots = np.flatnonzero(self.model_.weights).astype(np.uint32)
            model = model._replace(arrays={"slots": slots, "weights": self.model_.weights[slots]})
        return StoredModel(self.kind, settings, {}, {"model": model})

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        settings = stored.settings  # The first release kept only the learner and the classes.
        training = UpdateOptions(*settings.get("training", ()))
        return {"learner": settings["learner"], "training": training, **settings["options"]}

    def _restore(self, stored: StoredModel) -> None:
        model, names = stored.parts["model"], stored.settings["names"]
        self.classes_, self.beam = stored.settings["classes"], Beam.from_settings(model.settings)
        if names is None:
            self._starts = None
            self.model_ = SequenceModel.from_stored(model, Labels.plain(len(self.classes_)))
        elif are_below(model.arrays["slots"], _row_starts(1 + len(names), len(self.classes_))):
            self._keep(names, model.arrays["slots"].astype(np.int64), model.arrays["weights"])
        else:
            raise InputError("the model's weights are malformed")

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        options = {"epochs": 10, "bits": 22, "l1": 0.0, "l2": 0.0}
        options |= stored.settings.get("options", {})
        return stored._replace(settings={**stored.settings, "options": options, "names": None})


def _flat_labels(y: Sequence[Sequence[str]], offsets: Array) -> list[str]:
    """Return all the labels, after checking that they fit sequences with these ``offsets``."""
    require_lists(y, "y must have a list of labels for each sequence", _LABEL_TYPES)
    if np.diff(offsets).tolist() != list(map(len, y)) or not offsets[-1]:
        raise InputError("there must be positions, and one label for each of them")
    return list(chain.from_iterable(y))
