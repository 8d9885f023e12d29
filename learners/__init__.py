"""This package has the learners, which turn batches into weights and predictions."""

from features.lazy import lazy_exports

_HOMES = {
    "LinearRegressor": "estimators.regression",
    "LogisticRegression": "estimators.classifiers",
    "OneAgainstAll": "estimators.classifiers",
    "CostSensitiveOneAgainstAll": "estimators.classifiers",
    "MultiLabelClassifier": "estimators.classifiers",
    "LDFClassifier": "estimators.ldf",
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
    **dict.fromkeys(("CBLabel", "CBLabelElement", "CBEvalLabel"), "vw.labels"),
    "load": "estimators.loader",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
