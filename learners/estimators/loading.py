"""Opens a model file as the estimator that suits it."""

from __future__ import annotations

from typing import Any

from features.files import FilePath, read_bytes
from learners.estimators import perceptron
from learners.estimators.candidates import LDFClassifier
from learners.estimators.classification import LogisticRegression, OneAgainstAll
from learners.estimators.costs import CostSensitiveOneAgainstAll
from learners.estimators.regression import LinearRegressor
from learners.linear.settings import Settings
from learners.linear.storage import checked_linear, parse_any, settings_of
from learners.model_file import refusing_malformed

_BY_TASK = {"oaa": OneAgainstAll, "csoaa": CostSensitiveOneAgainstAll, "ldf": LDFClassifier}
_BY_NAME = {
    kind.__name__: kind
    for kind in (
        *_BY_TASK.values(),
        LinearRegressor,
        LogisticRegression,
        perceptron.StructuredPerceptron,
    )
}


def load(path: FilePath) -> Any:
    """The estimator in a file that `save`, the ``leveret`` command or VW 9 wrote."""
    stored = parse_any(read_bytes(path), path)
    if stored.kind != perceptron.KIND:
        stored = checked_linear(stored, path)
    with refusing_malformed(path):
        own = stored.settings.get("estimator", {})
        if own:
            estimator = _BY_NAME[own["class"]](**own["parameters"])
        else:
            estimator = _estimator_for(settings_of(stored))
        estimator._restore(stored, own)
    return estimator


def _estimator_for(settings: Settings) -> Any:
    is_binary = (
        settings.binary or settings.loss in ("logistic", "hinge") or settings.link == "logistic"
    )
    kind = _BY_TASK.get(settings.task, LogisticRegression if is_binary else LinearRegressor)
    return kind(bits=settings.bits, loss=settings.loss, l1=settings.l1, l2=settings.l2)
