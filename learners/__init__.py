"""Batches to weights to predictions."""

from features.lazy import lazy_exports

_HOMES = {
    "LinearRegressor": "estimators.regression",
    "LogisticRegression": "estimators.classification",
    "OneAgainstAll": "estimators.classification",
    "CostSensitiveOneAgainstAll": "estimators.costs",
    "LDFClassifier": "estimators.candidates",
    "StructuredPerceptron": "estimators.perceptron",
    "SequenceLabeler": "structured.sequence.labeler",
    "NotFittedError": "model",
    "Workspace": "vw.workspace",
    "load": "estimators.loading",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
