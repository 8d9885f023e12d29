"""This module stands in for ``vowpalwabbit.pyvw``. It also has the older names of VW 8."""

from learners.vw.example import Example, ExampleNamespace, NamespaceId
from learners.vw.labels import (
    AbstractLabel,
    CBEvalLabel,
    CBLabel,
    CBLabelElement,
    CostSensitiveElement,
    CostSensitiveLabel,
    LabelType,
    MulticlassLabel,
    MulticlassProbabilitiesLabel,
    MultilabelLabel,
    PredictionType,
    SimpleLabel,
    get_label_class_from_enum,
)
from learners.vw.workspace import VWOption, Workspace, merge_models

__all__ = [
    "AbstractLabel",
    "CBEvalLabel",
    "CBLabel",
    "CBLabelElement",
    "CostSensitiveElement",
    "CostSensitiveLabel",
    "Example",
    "ExampleNamespace",
    "LabelType",
    "MulticlassLabel",
    "MulticlassProbabilitiesLabel",
    "MultilabelLabel",
    "NamespaceId",
    "PredictionType",
    "SimpleLabel",
    "VWOption",
    "Workspace",
    "get_label_class_from_enum",
    "merge_models",
]

vw, example, namespace_id, example_namespace = Workspace, Example, NamespaceId, ExampleNamespace
abstract_label, simple_label, multiclass_label = AbstractLabel, SimpleLabel, MulticlassLabel
multiclass_probabilities_label = MulticlassProbabilitiesLabel
cost_sensitive_label, get_prediction = CostSensitiveLabel, Example.get_prediction
