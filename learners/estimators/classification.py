"""Classifiers: logistic regression, and one-against-all."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from features.tables.labels import positions_of, sorted_if_possible
from learners.datasets.inputs import Inputs, LabelledData, importances_of, require_count
from learners.datasets.labels import coded, listed_classes, plain
from learners.estimators.base import hashable
from learners.estimators.compatibility import ForScikitLearn
from learners.estimators.linear import LinearEstimator, as_one
from learners.estimators.parameters import TableParameters
from learners.linear.data import InFile
from learners.linear.probabilities import class_probabilities
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of
from learners.logistic import sigmoid
from learners.model_file import StoredModel

_MANY_CLASSES = 20
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*(e-?\d+)?")
_SIGNS = np.array([-1.0, 1.0])


def _refuse_continuous(classes: list[Any], examples: int) -> None:
    if len(classes) > max(_MANY_CLASSES, examples / 2):
        fractions = sum(bool(_FRACTION.fullmatch(str(it))) for it in classes)
        if 2 * fractions > len(classes):
            raise InputError("Unknown label type: the labels are continuous, as for a regression")


def _leads(by_score: Array) -> Array:
    """Return one row for two classes, as scikit-learn expects: the second's less the first's."""
    return by_score[1:] - by_score[:1] if len(by_score) == 2 else by_score


def labels_in_text(inputs: Inputs, settings: Settings) -> list[Any]:
    """The distinct labels, or listed classes, of VW text."""
    if inputs.labels is None:
        examples, task, found = inputs.examples(settings, True), task_of(settings), set()
        batches = [examples.batch] if examples else InFile(inputs.source()).batches(settings, True)
        for batch in batches:
            labels = batch.costs["label"] if len(batch.costs) else task.labels_in(batch)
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


@dataclass(kw_only=True, eq=False, repr=False)
class ClassEstimator(TableParameters, LinearEstimator):
    """An estimator that predicts one of `classes_`."""

    @property
    def classes_(self) -> Array:
        self.require_fitted()
        if "classes" not in self._derived:
            types = set(map(type, self._classes))
            is_plain = len(types) == 1 and issubclass(types.pop(), (int, float, str))
            self._derived["classes"] = (
                np.array(self._classes) if is_plain else np.fromiter(self._classes, object)
            )
        return self._derived["classes"]

    @property
    def _has_one_score(self) -> bool:
        """Which two classes share."""
        return self.model_.task.has_one_score

    def _weights(self, slots: Array, label: Any) -> Array:
        weights = super()._weights(slots, label)
        if label is None:
            return weights
        (position,) = positions_of([label], self._classes)
        return weights * (2 * position - 1) if self._has_one_score else weights[:, [position]]

    def _class_suffixes(self, label: Any) -> list[str]:
        is_single = label is not None or self._has_one_score
        return [""] if is_single else [f"[{it}]" for it in self._classes]

    def predict(self, X: Any) -> Array:
        """One of `classes_` for each example."""
        return self.classes_.take(self.class_numbers(X))

    def class_numbers(self, X: Any) -> Array:
        """As `predict`, but each class is its place in `classes_`."""
        outcomes, scores, _ = self._run(X)
        if self._has_one_score:
            return (scores[:, 0] > 0).view(np.int8)
        return (outcomes["prediction"] - outcomes["first_class"]).astype(int)

    def explain(self, example: Any, label: Any = None) -> list[tuple[str, float]]:
        """Each feature's name and its weight times its value, largest first.

        They sum to the score of ``label``: by default the predicted class or, of two, the second.
        """
        if label is None and not self._has_one_score:
            label = plain(self.predict(as_one(example, self._columns))[0])
        return self._explain_one(example, label)

    def _learned(self) -> dict[str, Any]:
        return {**super()._learned(), "classes": self._classes}

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        assert self._model
        settings, first = self._model.settings, int(self._model.state_of("first_class") != 0)
        numbers = [*range(first, first + settings.classes)]
        if self._model.task.has_one_score:
            numbers = [self._model.negative_label, 1]
        classes = (
            stored.settings.get("estimator", {}).get("classes") or settings.class_names or numbers
        )
        if len(classes) != len(numbers):
            raise ValueError("its classes do not fit its weights")
        self._classes = [hashable(label) for label in classes]
        self._use(self._preprocessing.with_classes(self._classes))


def with_classes(settings: Settings, task: str, classes: list[Any]) -> Settings:
    """Settings under which the command reads and prints these classes."""
    settings = settings._replace(task=task, classes=len(classes), first_class=1)
    names = tuple(map(str, classes))
    for first in (0, 1):
        if names == tuple(map(str, range(first, first + len(classes)))):
            return settings._replace(first_class=first)
    are_usable = len(set(names)) == len(names) and all(names)
    return settings._replace(class_names=names) if are_usable else settings


@dataclass(kw_only=True, eq=False, repr=False)
class OneAgainstAll(ForScikitLearn, ClassEstimator):
    """One score for each class; the highest wins. Labels may be any hashable values.

    >>> examples = [{"user": "ann", "item": "tea"}, {"user": "ann", "item": "jam"},
    ...             {"user": "bob", "item": "tea"}, {"user": "bob", "item": "jam"}]
    >>> model = OneAgainstAll(interactions=[("user", "item")])
    >>> model.fit(examples, ["buy", "skip", "skip", "view"]).predict(examples).tolist()
    ['buy', 'skip', 'skip', 'view']
    >>> model.explain(examples[0])[0][0]
    'user^ann*item^tea'
    """

    _tasks: ClassVar[tuple[str, ...]] = ("oaa", "ect")

    _manual: ClassVar[str] = 'class_weight: a factor for each class\'s examples, or "balanced".'
    _label_type = "class"
    _estimator_type = "classifier"

    loss: str = "logistic"
    class_weight: Mapping[Any, float] | str | None = None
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
        return self._learn(LabelledData(Inputs(X), y, sample_weight, classes), client, validation)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, in order. Give ``classes`` first, unless these examples have them all."""
        if self.is_fitted and classes is not None and {*map(plain, classes)} != {*self._classes}:
            raise InputError(
                f"the classes cannot change from {self._classes} to {[*map(plain, classes)]}"
            )
        return self._learn(LabelledData(Inputs(X, is_partial=True), y, sample_weight, classes))

    def _label(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        (found, places), batch = coded(targets), examples.batch
        numbers = positions_of(found, classes)
        require_count(batch.row_count, len(places))
        if not task_of(settings).has_one_score:
            numbers += settings.lowest_class
        elif (
            settings.loss != "logistic"
        ):  # That takes 0 for -1, and a probability's error is from 0.
            numbers = 2 * numbers - 1
        batch.labels["target"] = numbers[places]
        return examples

    def _find_classes(self, given: LabelledData, settings: Settings) -> list[Any]:
        is_in_text, may_share = given.targets is None, self._two_classes_share_a_score
        if is_in_text:
            classes = labels_in_text(given.inputs, settings)
            if not (may_share and set(classes) <= {-1, 0, 1}):
                classes = numbered_classes(classes)
        else:
            classes, places = coded(given.targets)
            _refuse_continuous(classes, len(places))
        if may_share and given.inputs.is_partial and classes in ([-1], [0], [1]):
            return [-1 if classes == [-1] or (is_in_text and classes == [1]) else 0, 1]
        return classes

    def _task(self, given: LabelledData, settings: Settings) -> tuple[Settings, list[Any]]:
        classes = sorted_if_possible(listed_classes(given.classes))
        classes = classes or self._find_classes(given, settings)
        is_binary = len(classes) == 2
        if given.targets is None:
            is_binary = classes in ([-1, 1], [0, 1], [-1, 0, 1])
        if is_binary and self._two_classes_share_a_score:
            link = "logistic" if self.loss == "logistic" else "identity"
            return settings._replace(link=link, binary=link == "identity"), classes
        if len(classes) < 2:
            cause = f"the labels have {len(classes)} class, and 2 or more are needed"
            raise InputError(cause + ": list them all as `classes`" * given.inputs.is_partial)
        return with_classes(settings, "oaa", classes), classes

    def decision_function(self, X: Any) -> Array:
        """Return the scores by example and class; or of two classes, the second one's lead."""
        scores = self.raw_scores(X)
        return scores if scores.shape[1] > 2 else _leads(scores.T)[0]

    @property
    def coef_(self) -> Array:
        """The weight of one unit of each column, by score; NaN for a column that is no number."""
        return _leads(self._raw_weights()[0])

    @property
    def intercept_(self) -> Array:
        """The scores of a row of zeros, if all columns are numbers."""
        return _leads(self._raw_weights()[1])

    def predict_proba(self, X: Any) -> Array:
        """Probabilities by example and class. They are calibrated only under logistic loss."""
        scores = self.raw_scores(X)
        if scores.shape[1] > 1:
            return class_probabilities(scores, self.settings_.softmax)
        return sigmoid(scores * _SIGNS)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, over the examples that have a label."""
        (distinct, positions), predicted = coded(y), self.predict(X)
        require_count(len(predicted), len(positions))
        is_right = np.fromiter(distinct, object)[positions] == predicted
        weights = (positions >= 0) * (
            1 if sample_weight is None else importances_of(sample_weight, len(positions))
        )
        return float(np.average(is_right, weights=weights))


@dataclass(kw_only=True, eq=False, repr=False)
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
