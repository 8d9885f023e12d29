"""This module opens a model file as the estimator that suits it."""

from __future__ import annotations

from typing import Any

from features.errors import InputError
from features.files import FilePath, read_bytes
from learners.estimators.classifiers import (
    CostSensitiveOneAgainstAll,
    LogisticRegression,
    MultiLabelClassifier,
    OneAgainstAll,
)
from learners.estimators.ldf import LDFClassifier
from learners.estimators.linear import LinearEstimator
from learners.estimators.perceptron import StructuredPerceptron
from learners.estimators.regression import LinearRegressor
from learners.linear.storage import settings_of
from learners.model import Model
from learners.model_file import refusing_malformed, require_kind
from learners.options.table import TASKS
from learners.vw.model_files import parse_any

#: A model that the command wrote opens as the first of these that has its task.
_KINDS: tuple[type[LinearEstimator], ...] = (
    LinearRegressor,
    OneAgainstAll,
    CostSensitiveOneAgainstAll,
    MultiLabelClassifier,
    LDFClassifier,
)
_BY_NAME: dict[str, type[Model]] = {
    kind.__name__: kind for kind in (*_KINDS, LogisticRegression, StructuredPerceptron)
}


def load(path: FilePath) -> Any:
    """Return the estimator that `save`, the ``leveret`` command or VW wrote to ``path``.

    >>> LogisticRegression().fit([["good"], ["bad"]], [1, 0]).save("opinions.model")
    >>> load("opinions.model").predict([["good"]]).tolist()
    [1]
    """
    stored = parse_any(read_bytes(path), path)
    with refusing_malformed(path):
        if entry := stored.settings.get("estimator"):
            return _BY_NAME[entry["class"]].from_stored(stored)
        require_kind(stored, LinearRegressor.kind)
        settings = settings_of(stored)
        if TASKS[settings.task].is_bandit:
            raise InputError(
                "this model is a bandit: open it with Workspace(initial_regressor=...)"
            )
        is_binary = settings.binary or {settings.loss, settings.link} & {"logistic", "hinge"}
        kind = next(kind for kind in _KINDS if settings.task in kind.scheme.tasks)
        if kind is LinearRegressor and is_binary:
            kind = LogisticRegression
        return kind.from_stored(stored)
