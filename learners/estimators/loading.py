"""Opens a model file as the estimator that suits it."""

from __future__ import annotations

from typing import Any

from features.files import FilePath, read_bytes
from learners.estimators.candidates import LDFClassifier
from learners.estimators.classification import LogisticRegression, OneAgainstAll
from learners.estimators.costs import CostSensitiveOneAgainstAll
from learners.estimators.multilabel import MultiLabelClassifier
from learners.estimators.perceptron import StructuredPerceptron
from learners.estimators.regression import LinearRegressor
from learners.linear.storage import settings_of
from learners.model_file import refusing_malformed, require_kind
from learners.vw.opening import parse_any

#: The first that takes a task gets the command's models of it.
_KINDS: tuple[Any, ...] = (
    LinearRegressor,
    OneAgainstAll,
    CostSensitiveOneAgainstAll,
    MultiLabelClassifier,
    LDFClassifier,
)
_BY_NAME = {it.__name__: it for it in (*_KINDS, LogisticRegression, StructuredPerceptron)}


def load(path: FilePath) -> Any:
    """The estimator that `save`, the ``leveret`` command or VW 9 wrote to ``path``.

    >>> LogisticRegression().fit([["good"], ["bad"]], [1, 0]).save("opinions.model")
    >>> load("opinions.model").predict([["good"]]).tolist()
    [1]
    """
    stored = parse_any(read_bytes(path), path)
    with refusing_malformed(path):
        if own := stored.settings.get("estimator"):
            return _BY_NAME[own["class"]].from_stored(stored)
        require_kind(stored, LinearRegressor.kind)
        settings = settings_of(stored)
        is_binary = settings.binary or {settings.loss, settings.link} & {"logistic", "hinge"}
        kind = next(it for it in _KINDS if settings.task in it._tasks)
        if kind is LinearRegressor and is_binary:
            kind = LogisticRegression
        return kind.from_stored(stored)
