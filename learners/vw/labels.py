"""This module has the label and prediction types of VW's Python interface, with VW's numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any


class LabelType(IntEnum):
    """A `LabelType` is a kind of label, as `Workspace.get_label_type` returns it.

    >>> LabelType(2).name
    'MULTICLASS'
    """

    SIMPLE = 1
    MULTICLASS = 2
    COST_SENSITIVE = 3
    CONTEXTUAL_BANDIT = 4
    CONTEXTUAL_BANDIT_EVAL = 9
    MULTILABEL = 10


class PredictionType(IntEnum):
    """A `PredictionType` is a kind of prediction, as `Workspace.get_prediction_type` returns it.

    >>> PredictionType(0).name
    'SCALAR'
    """

    SCALAR = 0
    SCALARS = 1
    ACTION_SCORES = 2
    ACTION_PROBS = 3
    MULTICLASS = 4
    MULTILABELS = 5
    PROB = 6
    MULTICLASSPROBS = 7


class AbstractLabel:
    """`AbstractLabel` is the base class of labels. ``str`` formats a label as VW does."""

    def as_text(self) -> str:
        """Return the label as it is written before a line's first bar."""
        return str(self)

    @staticmethod
    def from_example(example: Any) -> AbstractLabel:
        raise NotImplementedError


def _weighted(label: float, weight: float) -> str:
    return f"{label}" if weight == 1 else f"{label}:{weight}"


@dataclass
class SimpleLabel(AbstractLabel):
    """A `SimpleLabel` has a numeric ``label``, a ``weight`` and an ``initial`` score.

    It also holds the model's ``prediction``.

    >>> str(SimpleLabel(1.0, weight=2.0))
    '1.0:2.0'
    """

    label: float = 0.0
    weight: float = 1.0
    initial: float = 0.0
    prediction: float = 0.0

    @staticmethod
    def from_example(example: Any) -> SimpleLabel:
        parts = ("label", "weight", "initial", "prediction")
        return SimpleLabel(*(getattr(example, f"get_simplelabel_{part}")() for part in parts))

    def __str__(self) -> str:
        return _weighted(self.label, self.weight)

    def as_text(self) -> str:
        return f"{self.label} {self.weight} {self.initial}"


@dataclass
class MulticlassLabel(AbstractLabel):
    """A `MulticlassLabel` has a class as its ``label``, a ``weight``, and the ``prediction``.

    >>> str(MulticlassLabel(3))
    '3'
    """

    label: int = 1
    weight: float = 1.0
    prediction: int = 1

    @staticmethod
    def from_example(example: Any) -> MulticlassLabel:
        parts = ("label", "weight", "prediction")
        return MulticlassLabel(*(getattr(example, f"get_multiclass_{part}")() for part in parts))

    def __str__(self) -> str:
        return _weighted(self.label, self.weight)

    def as_text(self) -> str:
        return f"{self.label} {self.weight}"


@dataclass
class MulticlassProbabilitiesLabel(AbstractLabel):
    """A `MulticlassProbabilitiesLabel` has each class's probability as its ``prediction``.

    >>> str(MulticlassProbabilitiesLabel([0.25, 0.75]))
    '1:0.25 2:0.75'
    """

    prediction: list[float] = field(default_factory=list)

    @staticmethod
    def from_example(example: Any) -> MulticlassProbabilitiesLabel:
        return MulticlassProbabilitiesLabel(example.get_scalars())

    def __str__(self) -> str:
        return " ".join(
            f"{label}:{probability}" for label, probability in enumerate(self.prediction, 1)
        )


@dataclass
class CostSensitiveElement:
    """A `CostSensitiveElement` has one class's ``label``, ``cost`` and ``partial_prediction``.

    Leveret always leaves ``wap_value`` at 0.

    >>> CostSensitiveElement(2, 0.5).cost
    0.5
    """

    label: int
    cost: float = 0.0
    partial_prediction: float = 0.0
    wap_value: float = 0.0


@dataclass
class CostSensitiveLabel(AbstractLabel):
    """A `CostSensitiveLabel` has the ``costs`` of the classes, and the ``prediction``.

    >>> str(CostSensitiveLabel([CostSensitiveElement(1, 0.5), CostSensitiveElement(2)]))
    '1:0.5 2:0.0'
    """

    costs: list[CostSensitiveElement] = field(default_factory=list)
    prediction: float = 0.0

    @staticmethod
    def from_example(example: Any) -> CostSensitiveLabel:
        parts = ("class", "cost", "partial_prediction")
        costs = [
            CostSensitiveElement(
                *(getattr(example, f"get_costsensitive_{part}")(at) for part in parts)
            )
            for at in range(example.get_costsensitive_num_costs())
        ]
        return CostSensitiveLabel(costs, example.get_costsensitive_prediction())

    def __str__(self) -> str:
        return " ".join(f"{element.label}:{element.cost}" for element in self.costs)


@dataclass
class MultilabelLabel(AbstractLabel):
    """A `MultilabelLabel` has any number of ``labels``.

    >>> str(MultilabelLabel([0, 2]))
    '0,2'
    """

    labels: list[int]

    @staticmethod
    def from_example(example: Any) -> MultilabelLabel:
        return MultilabelLabel(example.get_multilabel_labels())

    def __str__(self) -> str:
        return ",".join(map(str, self.labels))


@dataclass
class CBLabelElement:
    """A `CBLabelElement` has one ``action``, with its ``cost`` and logged ``probability``.

    Leveret always leaves ``partial_prediction`` at 0.

    >>> CBLabelElement(2, 0.5, probability=0.25).cost
    0.5
    """

    action: int = 0
    cost: float = 0.0
    partial_prediction: float = 0.0
    probability: float = 0.0


@dataclass
class CBLabel(AbstractLabel):
    """A `CBLabel` has the ``costs`` of a bandit's event, and the event's ``weight``.

    >>> str(CBLabel([CBLabelElement(2, 0.5, probability=0.25)]))
    '2:0.5:0.25'
    """

    costs: list[CBLabelElement] = field(default_factory=list)
    weight: float = 1.0

    @staticmethod
    def from_example(example: Any) -> CBLabel:
        parts = ("class", "cost", "partial_prediction", "probability")
        costs = [
            CBLabelElement(*(getattr(example, f"get_cbandits_{part}")(at) for part in parts))
            for at in range(example.get_cbandits_num_costs())
        ]
        return CBLabel(costs, example.get_cbandits_weight())

    def __str__(self) -> str:
        return " ".join(f"{one.action}:{one.cost}:{one.probability}" for one in self.costs)

    def as_text(self) -> str:
        return " ".join(
            "shared"
            if one.probability == -1
            else str(CBLabel([one]) if one.probability else one.action)
            for one in self.costs
        )


@dataclass
class CBEvalLabel(AbstractLabel):
    """A `CBEvalLabel` has the ``action`` to evaluate, and the logged ``cb_label``.

    >>> str(CBEvalLabel(1, CBLabel([CBLabelElement(2, 0.5, probability=0.25)])))
    '1 2:0.5:0.25'
    """

    action: int
    cb_label: CBLabel

    @staticmethod
    def from_example(example: Any) -> CBEvalLabel:
        listed = CBLabel.from_example(example)
        return CBEvalLabel(listed.costs[0].action, CBLabel(listed.costs[1:], listed.weight))

    def __str__(self) -> str:
        return f"{self.action} {self.cb_label}"


_CLASSES: dict[int, type[AbstractLabel]] = {
    LabelType.SIMPLE: SimpleLabel,
    LabelType.MULTICLASS: MulticlassLabel,
    LabelType.COST_SENSITIVE: CostSensitiveLabel,
    LabelType.CONTEXTUAL_BANDIT: CBLabel,
    LabelType.CONTEXTUAL_BANDIT_EVAL: CBEvalLabel,
    LabelType.MULTILABEL: MultilabelLabel,
}


def get_label_class_from_enum(label_type: int) -> type[AbstractLabel]:
    return _CLASSES[label_type]
