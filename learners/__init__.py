"""Batches to weights to predictions."""

from features.lazy import lazy_exports

_HOMES = {
    "LinearRegressor": "estimators.regression",
    "LogisticRegression": "estimators.classification",
    "OneAgainstAll": "estimators.classification",
    "CostSensitiveOneAgainstAll": "estimators.costs",
    "MultiLabelClassifier": "estimators.multilabel",
    "LDFClassifier": "estimators.candidates",
    "StructuredPerceptron": "estimators.perceptron",
    "SequenceLabeler": "structured.sequence.labeler",
    "NotFittedError": "model",
    "Workspace": "vw.workspace",
    "merge_models": "vw.workspace",
    "Example": "vw.example",
    **dict.fromkeys(("ExampleNamespace", "NamespaceId"), "vw.example"),
    **dict.fromkeys(("LabelType", "PredictionType", "SimpleLabel", "MulticlassLabel"), "vw.labels"),
    **dict.fromkeys(("MulticlassProbabilitiesLabel", "MultilabelLabel"), "vw.labels"),
    **dict.fromkeys(("CostSensitiveLabel", "CostSensitiveElement"), "vw.labels"),
    "load": "estimators.loading",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
