"""Classifiers: logistic regression, and one-against-all."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from learners.estimators.base import plain
from learners.estimators.inputs import Inputs
from learners.estimators.linear import Labelled, LinearEstimator, as_one
from learners.linear.data import InFile
from learners.linear.probabilities import class_probabilities
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of
from learners.model_file import StoredModel


def labels_in_text(inputs: Inputs, settings: Settings) -> list[Any]:
    """The distinct labels, or listed classes, of VW text."""
    if inputs.labels is None:
        examples, found = inputs.examples(settings, True), set()
        for batch in (
            [examples.batch] if examples else InFile(inputs.source()).batches(settings, True)
        ):
            labels = task_of(settings).labels_in(batch)
            found.update(np.unique(labels[~np.isnan(labels)]).tolist())
        if not found or any(label % 1 for label in found):
            raise InputError(
                "the lines need classes for labels: whole numbers, or the names in `classes`"
            )
        inputs.labels = sorted(map(int, found))
    return inputs.labels


def numbered_classes(labels: list[int]) -> list[int]:
    """VW's classes for these labels: from 1, or from 0 if that is among them."""
    if labels[0] < 0:
        raise InputError(f"VW text numbers its classes from 0 or 1, and this has {labels[0]}")
    return list(range(min(labels[0], 1), labels[-1] + 1))


def _distinct(labels: Any) -> tuple[list[Any], Array]:
    """The distinct labels, sorted if they can be, and each label's place among them."""
    if hasattr(labels, "isna") and np.any(np.asarray(labels.isna())):
        raise InputError("the labels contain NaN or missing values")
    if getattr(labels, "shape", ())[1:] == (1,):
        labels = np.asarray(labels)[:, 0]
    if hasattr(labels, "__array__") and (array := np.asarray(labels)).dtype != object:
        if array.ndim != 1:
            raise InputError(f"the labels must be one to an example, not of shape {array.shape}")
        distinct, places = np.unique(array.reshape(-1), return_inverse=True)
        found = distinct.tolist()
    else:
        try:
            labels = list(labels)
            found = [plain(label) for label in dict.fromkeys(labels)]
        except TypeError as error:
            raise InputError(f"the labels must be a sequence of hashable values: {error}") from None
        with contextlib.suppress(TypeError):
            found = sorted(found)
        places = np.fromiter(
            map({it: at for at, it in enumerate(found)}.get, labels), int, len(labels)
        )
    if any(isinstance(label, float) and not np.isfinite(label) for label in found):
        raise InputError("the labels contain NaN or infinity")
    return found, places


@dataclass(kw_only=True, eq=False)
class ClassEstimator(LinearEstimator):
    """An estimator that predicts one of `classes_`."""

    @property
    def classes_(self) -> Array:
        self.require_fitted()
        if len(set(map(type, self._classes))) == 1 and isinstance(
            self._classes[0], (int, float, str)
        ):
            return np.array(self._classes)
        return np.fromiter(self._classes, object, len(self._classes))

    def _position(self, label: Any) -> int:
        if label not in self._classes:
            raise InputError(f"{label!r} is not one of the classes {self._classes}")
        return self._classes.index(label)

    def _weights(self, slots: Array, label: Any) -> Array:
        weights = super()._weights(slots, label)
        if label is None:
            return weights
        position = self._position(label)
        return (
            weights * (2 * position - 1)
            if self.settings_.task == "scalar"
            else weights[:, [position]]
        )

    def _class_suffixes(self, label: Any) -> list[str]:
        is_single = label is not None or self.settings_.task == "scalar"
        return [""] if is_single else [f"[{it}]" for it in self._classes]

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each example."""
        outcomes, scores, _ = self._run(X)
        if self.settings_.task == "scalar":
            return self.classes_[(scores[:, 0] > 0).astype(int)]
        return self.classes_[(outcomes["prediction"] - outcomes["first_class"]).astype(int)]

    def explain(self, example: Any, label: Any = None) -> list[tuple[str, float]]:
        """Each feature's name and its weight times its value, largest first.

        They sum to the score of ``label``: by default the predicted class or, of two, the second.
        """
        if label is None and self.settings_.task != "scalar":
            label = plain(self.predict(as_one(example, self._columns))[0])
        return self._explain(as_one(example, self._columns), None, label)[0]

    def _learned(self) -> dict[str, Any]:
        return {**super()._learned(), "classes": self._classes}

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        assert self._model
        settings, first = self._model.settings, int(self._model.state_of("first_class") != 0)
        numbers = [*range(first, first + settings.classes)]
        if settings.task == "scalar":
            numbers = [self._model.negative_label, 1]
        classes = (
            stored.settings.get("estimator", {}).get("classes") or settings.class_names or numbers
        )
        if len(classes) != len(numbers):
            raise ValueError("its classes do not fit its weights")
        self._classes = [_hashable(label) for label in classes]


def _hashable(label: Any) -> Any:
    return tuple(map(_hashable, label)) if isinstance(label, list) else label


def with_classes(settings: Settings, task: str, classes: list[Any]) -> Settings:
    """Settings under which the command reads and prints these classes."""
    settings = settings._replace(task=task, classes=len(classes), first_class=1)
    names = tuple(map(str, classes))
    for first in (0, 1):
        if names == tuple(map(str, range(first, first + len(classes)))):
            return settings._replace(first_class=first)
    are_usable = len(set(names)) == len(names) and all(names)
    return settings._replace(class_names=names) if are_usable else settings


@dataclass(kw_only=True, eq=False)
class OneAgainstAll(ClassEstimator):
    """One score for each class; the highest wins. Labels may be any hashable values.

    >>> examples = [{"user": "ann", "item": "tea"}, {"user": "ann", "item": "jam"},
    ...             {"user": "bob", "item": "tea"}, {"user": "bob", "item": "jam"}]
    >>> model = OneAgainstAll(interactions=[("user", "item")])
    >>> model.fit(examples, ["buy", "skip", "skip", "view"]).predict(examples).tolist()
    ['buy', 'skip', 'skip', 'view']
    >>> model.explain(examples[0])[0][0]
    'user^ann*item^tea'
    """

    _tasks: ClassVar[tuple[str, ...]] = ("oaa",)

    loss: str = "logistic"
    _two_classes_share_a_score: ClassVar[bool] = False

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        validation: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn afresh. ``validation`` is ``(X, y)``, or text. A Dask ``client`` spreads the work.

        ``classes`` lists all labels. It names those of VW text, and saves searching a file.
        """
        return self._learn(Labelled(Inputs(X), y, sample_weight, classes), client, validation)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, in order. Give ``classes`` first, unless these examples have them all."""
        if self.is_fitted and classes is not None and {*map(plain, classes)} != {*self._classes}:
            raise InputError(
                f"the classes cannot change from {self._classes} to {[*map(plain, classes)]}"
            )
        return self._learn(Labelled(Inputs(X, is_partial=True), y, sample_weight, classes))

    def _label(
        self, examples: Examples, answers: Any, first_class: int, classes: list[Any]
    ) -> Examples:
        """A ``first_class`` of -1 means two classes that share a score."""
        (found, places), batch = _distinct(answers), examples.batch
        positions = {it: position for position, it in enumerate(classes)}
        if strangers := [it for it in found if it not in positions]:
            raise InputError(f"{strangers[0]!r} is not one of the classes {classes}")
        if len(places) != batch.row_count:
            raise InputError(f"there are {batch.row_count} examples, but {len(places)} labels")
        targets = np.array([positions[it] for it in found]) * (2 if first_class < 0 else 1)
        batch.labels["target"] = (targets + first_class)[places]
        return examples

    def _task(self, given: Labelled, settings: Settings) -> tuple[Settings, list[Any]]:
        inputs, are_in_text, are_inferred = (
            given.inputs,
            given.answers is None,
            given.classes is None,
        )
        classes = [] if are_inferred else [plain(it) for it in dict.fromkeys(given.classes)]
        classes = classes or ([] if are_in_text else _distinct(given.answers)[0])
        if are_in_text and not classes:
            classes = labels_in_text(inputs, settings)
            if not (self._two_classes_share_a_score and set(classes) <= {-1, 0, 1}):
                classes = numbered_classes(classes)
        if self._two_classes_share_a_score:
            if are_inferred and inputs.is_partial and classes in ([-1], [0], [1]):
                classes = [-1 if classes == [-1] or (are_in_text and classes == [1]) else 0, 1]
            if classes in ([-1, 1], [0, 1], [-1, 0, 1]) if are_in_text else len(classes) == 2:
                link = "logistic" if self.loss == "logistic" else "identity"
                return settings._replace(link=link, binary=link == "identity"), classes
        if len(classes) < 2:
            advice = ": list them all as `classes`" if inputs.is_partial else ""
            raise InputError(
                f"the labels have {len(classes)} class, and 2 or more are needed{advice}"
            )
        return with_classes(settings, "oaa", classes), classes

    def decision_function(self, X: Any) -> Array:
        """Scores by example and class; one to an example if two classes share a score."""
        scores = self._run(X)[1]
        return scores[:, 0] if self.settings_.task == "scalar" else scores

    def predict_proba(self, X: Any) -> Array:
        """Probabilities by example and class. They are calibrated only under logistic loss."""
        scores = self._run(X)[1]
        return class_probabilities(np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores)


@dataclass(kw_only=True, eq=False)
class LogisticRegression(OneAgainstAll):
    """Two classes share one score; with more, this is `OneAgainstAll`.

    >>> model = LogisticRegression().fit([["good", "tea"], ["bad", "tea"]], ["yes", "no"])
    >>> model.predict([["good", "jam"]]).tolist()
    ['yes']
    >>> sorted(name for name, weight in model.top_features(2))
    ['bad', 'good']
    """

    _tasks = ("scalar", "oaa")
    _two_classes_share_a_score: ClassVar[bool] = True
