"""This module holds the binary, multiclass, cost-sensitive and multilabel classifiers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from features.batch import COST
from features.errors import InputError
from features.kernels import Array
from features.objects import Examples, finite_floats
from features.spans import offsets_of, owners_of
from features.tables.labels import positions_of, sorted_if_possible
from learners.datasets.inputs import Inputs, LabelledData, importances_of, require_count
from learners.datasets.labels import coded, listed_classes
from learners.datasets.objects import LabelScheme, unclipped
from learners.estimators.explanations import Explanation
from learners.estimators.linear import LinearEstimator
from learners.estimators.scikit_learn import ForScikitLearn
from learners.estimators.streams import checked_class, with_class
from learners.linear.data import InFile
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.linear.tasks.task import task_of
from learners.model_file import StoredModel
from learners.options.parameters import plain, with_parameters
from learners.options.table import Options

_MANY_CLASSES = 20
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*(e-?\d+)?")


def _labels_in_text(inputs: Inputs, settings: Settings) -> list[int]:
    """Return the sorted, distinct class numbers that occur in the labels of VW text."""
    if inputs.labels is None:
        examples, task, seen = inputs.examples(settings, True), task_of(settings), set()
        batches = [examples.batch] if examples else InFile(inputs.source()).batches(settings, True)
        for batch in batches:
            labels = batch.costs["label"] if len(batch.costs) else task.labels_in(batch)
            seen.update(np.unique(labels[~np.isnan(labels)]).tolist())
        if not seen or any(label % 1 for label in seen):
            raise InputError(
                "the lines need classes for labels: whole numbers, or the names in `classes`"
            )
        inputs.labels = sorted(map(int, seen))
    return inputs.labels


def _numbered_classes(labels: list[int]) -> list[int]:
    """Return all class numbers up to the largest label, starting at 1, or at 0 if 0 is a label."""
    if labels[0] < 0:
        raise InputError(f"VW text numbers its classes from 0 or 1, and this has {labels[0]}")
    return list(range(min(labels[0], 1), labels[-1] + 1))


def _with_classes(settings: Settings, task: str, classes: list[Any]) -> Settings:
    """Return the settings with this task and these classes filled in.

    Classes other than 0, 1, ... or 1, 2, ... are stored by name, as by ``--named_labels``, so that
    the ``leveret`` command can read and print them.
    """
    names, has_indexing = tuple(map(str, classes)), task != "ect"
    settings = settings.replace(
        task=task, classes=len(classes), first_class=1 if has_indexing else None
    )
    for first in (0, 1) if has_indexing else (1,):
        if names == tuple(map(str, range(first, first + len(classes)))):
            return settings.replace(first_class=first) if has_indexing else settings
    are_usable = len(set(names)) == len(names) and all(names)
    return settings.replace(class_names=names) if are_usable else settings


class ClassLabels(LabelScheme):
    """`ClassLabels` is the `LabelScheme` for multiclass labels, with one score for each class."""

    tasks: ClassVar[tuple[str, ...]] = ("oaa", "ect")
    label_type, has_classes = "class", True
    two_share_a_score = False

    def task_for(
        self, data: LabelledData, options: Options, settings: Settings
    ) -> tuple[Settings, list[Any]]:
        classes = sorted_if_possible(listed_classes(data.classes)) or self._find_classes(
            data, settings
        )
        is_binary = len(classes) == 2
        if data.targets is None:
            is_binary = classes in ([-1, 1], [0, 1], [-1, 0, 1])
        if len(classes) < 2:
            cause = f"the labels have {len(classes)} class, and 2 or more are needed"
            raise InputError(cause + ": list them all as `classes`" * data.inputs.is_partial)
        return self._with_task(settings, classes, is_binary), classes

    def with_classes(self, settings: Settings, classes: list[Any]) -> Settings:
        blank = settings.replace(link="identity", binary=False, class_names=(), first_class=None)
        task = "ect" if settings.task == "ect" else "scalar"
        return self._with_task(blank.replace(task=task, classes=1), classes, len(classes) == 2)

    def _with_task(self, settings: Settings, classes: list[Any], is_binary: bool) -> Settings:
        if is_binary and self.two_share_a_score and settings.task != "ect":
            link = "logistic" if settings.loss == "logistic" else "identity"
            return settings.replace(link=link, binary=link == "identity")
        return _with_classes(settings, "ect" if settings.task == "ect" else "oaa", classes)

    def _find_classes(self, data: LabelledData, settings: Settings) -> list[Any]:
        is_in_text, may_share = data.targets is None, self.two_share_a_score
        if is_in_text:
            classes = _labels_in_text(data.inputs, settings)
            if not (may_share and set(classes) <= {-1, 0, 1}):
                classes = _numbered_classes(classes)
        else:
            classes, positions = coded(data.targets)
            _refuse_continuous(classes, len(positions))
        if may_share and data.inputs.is_partial and classes in ([-1], [0], [1]):
            return [-1 if classes == [-1] or (is_in_text and classes == [1]) else 0, 1]
        return classes

    def attach(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        (distinct, positions), batch = coded(targets), examples.batch
        numbers = positions_of(distinct, classes)
        require_count(batch.row_count, len(positions))
        if not task_of(settings).has_one_score:
            numbers += settings.lowest_class
        elif settings.loss != "logistic":  # Logistic loss reads 0 as -1; its metrics need the 0.
            numbers = 2 * numbers - 1
        batch.labels["target"] = numbers[positions]
        return examples


class BinaryOrClassLabels(ClassLabels):
    """`BinaryOrClassLabels` is like `ClassLabels`, but gives a two-class model a single score."""

    tasks, two_share_a_score = ("scalar", "oaa"), True


def _refuse_continuous(classes: list[Any], examples: int) -> None:
    if len(classes) > max(_MANY_CLASSES, examples / 2):
        fractions = sum(bool(_FRACTION.fullmatch(str(label))) for label in classes)
        if 2 * fractions > len(classes):
            raise InputError("Unknown label type: the labels are continuous, as for a regression")


def _leads(by_score: Array) -> Array:
    """Reduce an array with a row for each of two classes to one row: the second minus the first.

    scikit-learn expects that of a binary classifier. Any other array is returned unchanged.
    """
    return by_score[1:] - by_score[:1] if len(by_score) == 2 else by_score


@with_parameters("all", "linear", "table", "classifier", loss="logistic")
class OneAgainstAll(ForScikitLearn, LinearEstimator):
    """This classifier gives each class a score, and the highest wins. A label can be any value.

    X is a table, a matrix, a list of dicts, of token lists or of VW lines, or a file's path. With a
    table, y and ``sample_weight`` may be names of columns. VW text carries its own labels.

    >>> examples = [{"user": "ann", "item": "tea"}, {"user": "ann", "item": "jam"},
    ...             {"user": "bob", "item": "tea"}, {"user": "bob", "item": "jam"}]
    >>> model = OneAgainstAll(interactions=[("user", "item")])
    >>> model.fit(examples, ["buy", "skip", "skip", "view"]).predict(examples).tolist()
    ['buy', 'skip', 'skip', 'view']
    >>> model.explain(examples[0])[0][0]
    'user^ann*item^tea'
    """

    scheme: ClassVar[LabelScheme] = ClassLabels()
    _estimator_type = "classifier"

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
        """Train a new model. ``validation`` is held-out data, as ``(X, y)`` or as VW text.

        ``classes`` lists all possible labels. For VW text, it gives the classes their names, and
        avoids a scan of the file to find them. With a Dask ``client``, training runs on its
        cluster.
        """
        return self._fit(LabelledData(Inputs(X), y, sample_weight, classes), validation, client)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Update the model with one pass over these examples, in their order.

        On the first call, every class must appear in y or in ``classes``.
        """
        if self.is_fitted and classes is not None and not self._stream_if_any():
            old, new = self.pipeline_.classes, [*map(plain, classes)]
            if {*old} != {*new}:
                raise InputError(f"the classes cannot change from {old} to {new}")
        return self._fit(LabelledData(Inputs(X, is_partial=True), y, sample_weight, classes))

    def predict(self, X: Any) -> Array:
        """Return one of `classes_` for each example."""
        return self.pipeline_.predict_classes(X, vars(self))

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities, with a row for each example and a column for each class.

        They are calibrated only if the loss is logistic.
        """
        return self.pipeline_.probabilities(self._predictions(X))

    def predict_top(self, X: Any, k: int = 5) -> Array:
        """Return each example's ``k`` likeliest classes, best first, as a row of an array."""
        return self.pipeline_.top_classes(X, k, vars(self))

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn from the dict ``x``, whose class is ``y`` and whose weight is ``w``, as river does.

        It needs no earlier `fit`, and keys and classes may appear at any time.
        """
        stream = self._stream or self._stream_if_any()
        y = y if type(y) in (bool, int, str) else checked_class(y)
        if stream and (known := stream.targets.get(y)):
            stream.learn(x, known[0], w if known[1] == 1 else w * known[1])
        elif not self._pipeline:
            self._learn_first(x, y, w, [False, True] if type(y) is bool else [y])
        elif not stream and y in self._pipeline.classes:
            self.partial_fit([x], [y], sample_weight=[w])
        else:
            self._pipeline.settle(self.options())
            before = self._pipeline, stream
            self._pipeline, self._stream = with_class(self._pipeline, y), None
            try:
                self.learn_one(x, y, w)
            except BaseException:
                self._pipeline, self._stream = before
                raise

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Return the class of the dict ``x``, or None if nothing has been learned."""
        if stream := self._stream or self._stream_if_any():
            return stream.predict(x)
        return plain(self.predict([x])[0]) if self._pipeline else None

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Return the probability of each class seen so far, for the dict ``x``."""
        if stream := self._stream or self._stream_if_any():
            return stream.probabilities(x)
        if not self._pipeline:
            return {}
        return dict(zip(self._pipeline.classes, self.predict_proba([x])[0].tolist()))

    def decision_function(self, X: Any) -> Array:
        """Return the scores, with a row for each example and a column for each class.

        With two classes, return one number for each example. It is positive if the second class
        wins.
        """
        scores = self.raw_scores(X)
        return scores if scores.shape[1] > 2 else _leads(scores.T)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, over the examples that have a label."""
        (distinct, positions), predicted = coded(y), self.predict(X)
        require_count(len(predicted), len(positions))
        is_right = np.fromiter(distinct, object)[positions] == predicted
        weights = (positions >= 0) * (
            1 if sample_weight is None else importances_of(sample_weight, len(positions))
        )
        return float(np.average(is_right, weights=weights))

    def explain(self, example: Any, label: Any = None) -> Explanation:
        """Return (feature name, weight times value) for each feature, largest first.

        These sum to the score of the class ``label``. The default is the predicted class or, in a
        binary model with a single score, the second class.
        """
        if label is None and not self.model_.task.has_one_score:
            label = plain(self.predict(self._as_sequence(example))[0])
        return self._explanation(example, label)

    @property
    def coef_(self) -> Array:
        """Return the coefficients of the unscaled columns, with a row for each class.

        Two classes have just one row, as in scikit-learn. A column that is not numeric gets NaN.
        """
        return _leads(self.pipeline_.coefficients(self.n_features_in_)[0])

    @property
    def intercept_(self) -> Array:
        """Return the intercept of each row of `coef_`.

        If all columns are numeric, these are the scores of an example whose values are all 0.
        """
        return _leads(self.pipeline_.coefficients(self.n_features_in_)[1])


@with_parameters()
class LogisticRegression(OneAgainstAll):
    """This classifier learns a single score for two classes, and is `OneAgainstAll` for more.

    >>> model = LogisticRegression().fit([["good", "tea"], ["bad", "tea"]], ["yes", "no"])
    >>> model.predict([["good", "jam"]]).tolist()
    ['yes']
    >>> sorted(name for name, weight in model.top_features(2))
    ['bad', 'good']
    """

    scheme = BinaryOrClassLabels()


def _cost_matrix(costs: object) -> Array:
    if (matrix := finite_floats(costs, "the costs")).ndim != 2:
        raise InputError(f"the costs must be an array of examples by classes, not {matrix.shape}")
    return matrix


class CostLabels(LabelScheme):
    """`CostLabels` is the `LabelScheme` in which each example has a cost for every class."""

    tasks, has_classes = ("csoaa",), True

    def task_for(
        self, data: LabelledData, options: Options, settings: Settings
    ) -> tuple[Settings, list[Any]]:
        if data.classes is not None:
            classes = [*map(plain, data.classes)]
        elif data.targets is None:
            classes = _numbered_classes(
                _labels_in_text(data.inputs, settings.replace(task="csoaa"))
            )
        else:
            classes = list(range(_cost_matrix(data.targets).shape[1]))
        return _with_classes(unclipped(settings, data.inputs), "csoaa", classes), classes

    def attach(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        batch, matrix, count = examples.batch, _cost_matrix(targets), len(classes)
        if matrix.shape != (batch.row_count, count):
            expected = f"{batch.row_count} examples by {count} classes"
            raise InputError(f"the costs must be {expected}, not of shape {matrix.shape}")
        if matrix.size >= 1 << 31:
            raise InputError("more than 2**31 costs at once: use partial_fit")
        listed = np.empty(matrix.shape, COST)
        listed["label"], listed["cost"] = np.arange(count) + settings.lowest_class, matrix
        batch.labels["cost_start"] = np.arange(batch.row_count) * count
        batch.labels["cost_end"] = batch.labels["cost_start"] + count
        return examples._replace(batch=batch._replace(costs=listed.reshape(-1)))


@with_parameters("all", "linear", "table", loss="squared")
class CostSensitiveOneAgainstAll(LinearEstimator):
    """This classifier predicts each class's cost, and chooses the cheapest.

    ``costs`` is an array of examples by classes, and a prediction is the number of a column.

    >>> model = CostSensitiveOneAgainstAll().fit([["rain"], ["sun"]], [[0, 5, 1], [3, 0, 1]])
    >>> model.predict([["rain"], ["sun"]]).tolist()
    [0, 1]
    """

    scheme = CostLabels()

    def fit(
        self,
        X: Any,
        costs: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        validation: Any = None,
        client: Any = None,
    ) -> Self:
        """Train a new model on ``costs``, an array of examples by classes.

        ``classes`` gives a name to each column of ``costs``, or to each class of VW text. `predict`
        then returns these names.
        """
        return self._fit(LabelledData(Inputs(X), costs, sample_weight, classes), validation, client)

    def partial_fit(
        self, X: Any, costs: Any = None, sample_weight: Any = None, *, classes: Any = None
    ) -> Self:
        """Make one more pass, over these examples in their order."""
        return self._fit(LabelledData(Inputs(X, is_partial=True), costs, sample_weight, classes))

    def predict(self, X: Any) -> Array:
        """Return the cheapest of `classes_` for each example."""
        return self.pipeline_.predict_classes(X, vars(self))

    def predict_top(self, X: Any, k: int = 5) -> Array:
        """Return each example's ``k`` cheapest classes, best first, as a row of an array."""
        return self.pipeline_.top_classes(X, k, vars(self))

    def decision_function(self, X: Any) -> Array:
        """Return the costs by example and class. A class that a VW line omits costs infinity."""
        return self.raw_scores(X)

    def explain(self, example: Any, label: Any = None) -> Explanation:
        """Return each feature's name and its contribution to the cost of the class ``label``.

        The default is the predicted class, which is the cheapest.
        """
        if label is None:
            label = plain(self.predict(self._as_sequence(example))[0])
        return self._explanation(example, label)


def _is_matrix(labels: object) -> bool:
    return getattr(labels, "ndim", 1) == 2


def _label_sets(labels: Any, classes: list[Any]) -> list[list[Any]]:
    if _is_matrix(labels):
        matrix = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
        if matrix.shape[1] != len(classes) or not np.isin(matrix, (0, 1)).all():
            raise InputError(f"a matrix of labels needs {len(classes)} columns of 0 and 1")
        return [[classes[at] for at in np.flatnonzero(row)] for row in matrix]
    if not all(isinstance(row, (list, tuple, set, frozenset, np.ndarray)) for row in labels):
        raise InputError("each example needs a list or a set of labels")
    return [list(dict.fromkeys(row)) for row in labels]


class SetLabels(LabelScheme):
    """`SetLabels` is the `LabelScheme` for multilabel data, given as sets or as a 0/1 matrix."""

    tasks, has_classes = ("multilabel",), True

    def task_for(
        self, data: LabelledData, options: Options, settings: Settings
    ) -> tuple[Settings, list[Any]]:
        settings, targets = settings.replace(task="multilabel"), data.targets
        if data.classes is not None:
            classes = listed_classes(data.classes)
        elif targets is None:
            classes = list(range(_labels_in_text(data.inputs, settings)[-1] + 1))
        elif _is_matrix(targets):
            classes = [*map(plain, getattr(targets, "columns", range(targets.shape[1])))]
        else:
            classes = coded([label for row in _label_sets(targets, []) for label in row]).distinct
        if not classes:
            raise InputError("no example has any label")
        return settings.replace(classes=len(classes)), classes

    def attach(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        batch, sets = examples.batch, _label_sets(targets, classes)
        require_count(batch.row_count, len(sets), "sets of labels")
        offsets = offsets_of([*map(len, sets)])
        positions = positions_of([label for row in sets for label in row], classes)
        listed = np.zeros(len(positions), COST)
        listed["label"] = positions[np.lexsort((positions, owners_of(offsets)))]
        batch.labels["cost_start"], batch.labels["cost_end"] = offsets[:-1], offsets[1:]
        batch.labels["target"] = 0  # So that an empty set is learned too.
        return examples._replace(batch=batch._replace(costs=listed))

    def classes_of(self, model: LinearModel) -> list[Any]:
        return list(range(model.settings.classes))


@with_parameters("all", "linear", "table", loss="logistic")
class MultiLabelClassifier(LinearEstimator):
    """This classifier gives each label a score, and chooses those above a threshold.

    The threshold is 0, unless `fit` finds one with a better F1 on held-out data.

    The labels are a list or a set for each example, or an array of 0 and 1 by example and label.
    Predictions have the same form.

    >>> X, y = [["tea"], ["jam"], ["tea", "jam"], ["ink"]], [{"hot"}, {"red"}, {"hot", "red"}, []]
    >>> MultiLabelClassifier().fit(X, y).predict(X)
    [['hot'], ['red'], ['hot', 'red'], []]
    """

    scheme = SetLabels()
    _gives_matrix = False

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
        """Train a new model.

        ``classes`` lists all possible labels. If y is a 0/1 matrix, it names that matrix's columns.
        """
        self._fit(LabelledData(Inputs(X), y, sample_weight, classes), validation, client)
        self._gives_matrix = _is_matrix(y)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Update the model with one pass over these examples, in their order.

        On the first call, every label must appear in y or in ``classes``.
        """
        self._fit(LabelledData(Inputs(X, is_partial=True), y, sample_weight, classes))
        self._gives_matrix = _is_matrix(y)
        return self

    def predict(self, X: Any) -> Array | list[list[Any]]:
        """Return the labels of each example."""
        is_chosen = self.pipeline_.chosen_labels(self._predictions(X))
        if self._gives_matrix:
            return is_chosen.astype(int)
        return [self.classes_[row].tolist() for row in is_chosen]

    def predict_proba(self, X: Any) -> Array:
        """Return the probabilities by example and label. A row need not sum to 1."""
        return self.pipeline_.probabilities(self._predictions(X))

    def predict_top(self, X: Any, k: int = 5) -> Array:
        """Return each example's ``k`` likeliest labels, best first, as a row of an array."""
        return self.pipeline_.top_classes(X, k, vars(self))

    def decision_function(self, X: Any) -> Array:
        """Return the scores by example and label."""
        return self.raw_scores(X)

    def explain(self, example: Any, label: Any = None) -> Explanation:
        """Return each feature's name and its contribution to the score of ``label``.

        The default is the label with the highest score.
        """
        if label is None:
            label = self.pipeline_.classes[self.raw_scores(self._as_sequence(example)).argmax()]
        return self._explanation(example, label)

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | {"gives_matrix": self._gives_matrix}

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        self._gives_matrix = stored.settings.get("estimator", {}).get("gives_matrix", False)
