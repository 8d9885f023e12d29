"""Any number of labels for each example."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from features.batch import COST
from features.errors import InputError
from features.kernels import Array
from features.objects import Examples
from features.spans import offsets_of, owners_of
from features.tables.labels import positions_of
from learners.datasets.inputs import Inputs, LabelledData, require_count
from learners.datasets.labels import coded, listed_classes, plain
from learners.estimators.classification import ClassEstimator, labels_in_text
from learners.estimators.linear import as_one
from learners.linear.settings import Settings
from learners.logistic import sigmoid
from learners.model_file import StoredModel


def _is_matrix(labels: Any) -> bool:
    return getattr(labels, "ndim", 1) == 2


def _label_sets(labels: Any, classes: list[Any]) -> list[list[Any]]:
    if _is_matrix(labels):
        matrix = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels)
        if matrix.shape[1] != len(classes) or not np.isin(matrix, (0, 1)).all():
            raise InputError(f"a matrix of labels needs {len(classes)} columns of 0 and 1")
        return [[classes[at] for at in np.flatnonzero(row)] for row in matrix]
    if not all(isinstance(it, (list, tuple, set, frozenset, np.ndarray)) for it in labels):
        raise InputError("each example needs a list or a set of labels")
    return [list(dict.fromkeys(it)) for it in labels]


@dataclass(kw_only=True, eq=False)
class MultiLabelClassifier(ClassEstimator):
    """One score for each label; all above 0 are chosen.

    The labels are a list or a set for each example, or an array of 0 and 1 by example and label.
    Predictions have the same form.

    >>> X, y = [["tea"], ["jam"], ["tea", "jam"], ["ink"]], [{"hot"}, {"red"}, {"hot", "red"}, []]
    >>> MultiLabelClassifier().fit(X, y).predict(X)
    [['hot'], ['red'], ['hot', 'red'], []]
    """

    _tasks = ("multilabel",)

    loss: str = "logistic"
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
        """Learn afresh. ``classes`` lists all labels, or names the columns of a matrix."""
        self._learn(LabelledData(Inputs(X), y, sample_weight, classes), client, validation)
        self._gives_matrix = _is_matrix(y)
        return self

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """One more pass, in order. Give ``classes`` first, unless these examples have them all."""
        self._learn(LabelledData(Inputs(X, is_partial=True), y, sample_weight, classes))
        self._gives_matrix = _is_matrix(y)
        return self

    def _task(self, given: LabelledData, settings: Settings) -> tuple[Settings, list[Any]]:
        settings, targets = settings._replace(task="multilabel"), given.targets
        if given.classes is not None:
            classes = listed_classes(given.classes)
        elif targets is None:
            classes = list(range(labels_in_text(given.inputs, settings)[-1] + 1))
        elif _is_matrix(targets):
            classes = [*map(plain, getattr(targets, "columns", range(targets.shape[1])))]
        else:
            classes = coded([it for labels in _label_sets(targets, []) for it in labels]).distinct
        if not classes:
            raise InputError("no example has any label")
        return settings._replace(classes=len(classes)), classes

    def _label(
        self, examples: Examples, targets: Any, settings: Settings, classes: list[Any]
    ) -> Examples:
        batch, sets = examples.batch, _label_sets(targets, classes)
        require_count(batch.row_count, len(sets), "sets of labels")
        offsets = offsets_of([*map(len, sets)])
        positions = positions_of([it for labels in sets for it in labels], classes)
        listed = np.zeros(len(positions), COST)
        listed["label"] = positions[np.lexsort((positions, owners_of(offsets)))]
        batch.labels["cost_start"], batch.labels["cost_end"] = offsets[:-1], offsets[1:]
        batch.labels["target"] = 0  # So that an empty set is learned too.
        return examples._replace(batch=batch._replace(costs=listed))

    def decision_function(self, X: Any) -> Array:
        """Scores by example and label."""
        return self._run(X)[1]

    def predict_proba(self, X: Any) -> Array:
        """Each label's own probability, by example and label."""
        return sigmoid(self.decision_function(X))

    def predict(self, X: Any) -> Any:
        """The labels of each example."""
        is_chosen = self.decision_function(X) > 0
        if self._gives_matrix:
            return is_chosen.astype(int)
        return [self.classes_[it].tolist() for it in is_chosen]

    def explain(self, example: Any, label: Any = None) -> list[tuple[str, float]]:
        """Each feature's part in the score of ``label``: by default, of the likeliest."""
        if label is None:
            label = self._classes[self.decision_function(as_one(example, self._columns)).argmax()]
        return self._explain_one(example, label)

    def _learned(self) -> dict[str, Any]:
        return super()._learned() | {"gives_matrix": self._gives_matrix}

    def _restore(self, stored: StoredModel) -> None:
        super()._restore(stored)
        self._gives_matrix = stored.settings.get("estimator", {}).get("gives_matrix", False)
        if "estimator" not in stored.settings:
            self._classes = list(range(len(self._classes)))
