"""VW's `Example`: a line's label and features, and what the model last made of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from features.errors import InputError
from features.vw.syntax import LARGEST_FLOAT
from learners.vw.example_features import Features
from learners.vw.labels import AbstractLabel, LabelType, PredictionType, get_label_class_from_enum

_NO_CLASS = (1 << 32) - 1


class NotAnExample(InputError, TypeError):
    """VW raises a `TypeError` for these."""


class Head(NamedTuple):
    """What stands before a line's first bar."""

    target: float
    importance: float
    initial: float
    costs: list[tuple[int, float]]
    tag: str


class LastRun(NamedTuple):
    """What a run has made of a line."""

    answer: Any = 0  # As `Workspace.predict` gives it.
    prediction: float = 0.0
    loss: float = 0.0
    first_class: int = 1
    scores: Sequence[float] = (0.0,)  # By class.
    feature_count: int = 0
    number: int = 0  # The examples before it.


_NOT_SCORED = LastRun()


class Example(Features):
    """A line for the workspace ``vw``.

    ``initStringOrDictOrRawExample`` is VW text, or a dict of each namespace's features, or nothing.
    ``labelType`` says what `get_label` gives, if that is not to be the task's own kind.

    >>> from learners import Workspace
    >>> workspace = Workspace(quiet=True)
    >>> example = Example(workspace, {"item": ["tea", ("price", 2.5)]})
    >>> example.set_label_string("1")
    >>> example.learn()
    >>> example.get_prediction(), example.get_updated_prediction() > 0.5
    (0.0, True)
    """

    def __init__(
        self,
        vw: Any,
        initStringOrDictOrRawExample: Any = None,
        labelType: int | None = None,
    ) -> None:
        given = initStringOrDictOrRawExample
        while callable(given):
            given = given()
        #: The line before its first bar, and that bar if it has one. `text` is the rest.
        self.head, self.bar, text = "", "|", None
        if isinstance(given, str):
            self.head, self.bar, text = (given.rstrip("\r\n") or "|").partition("|")
        super().__init__(vw, text)
        if isinstance(given, Mapping):
            self.push_feature_dict(vw, given)
        elif text is None and given is not None:
            raise NotAnExample("an example is a line of VW text, or a dict of namespaces")
        self.labelType = LabelType(labelType) if labelType else vw.get_label_type()
        self.scored, self.is_test_only = _NOT_SCORED, False
        #: Whether it has been predicted, and is yet to be counted and written.
        self.is_pending = self.finished = False
        self._parsed: Head | None = None

    @property
    def stride(self) -> int:
        return self.vw.get_stride()

    def learn(self) -> None:
        self.vw.learn(self)

    def set_label_string(self, string: object) -> None:
        """The label as VW text has it, or as an object. The tag stays."""
        string = string.as_text() if isinstance(string, AbstractLabel) else string
        if {*str(string)} & {*"|\n"}:
            raise InputError(f"{string!r} is more than a label")
        tag = self.get_tag()
        self.head, self._parsed = f"{string} '{tag}" if tag else f"{string} ", None

    def set_test_only(self, test_only: bool) -> None:
        self.is_test_only = test_only

    def _head(self) -> Head:
        self._parsed = self._parsed or self.vw.inspector.head(self)
        return self._parsed

    def get_tag(self) -> str:
        return self._head().tag if self.head[-1:].strip() or "'" in self.head else ""

    def get_label(self, label_class: int | type[AbstractLabel] | None = None) -> Any:
        if not isinstance(label_class, type):
            label_class = get_label_class_from_enum(label_class or self.labelType)
        return label_class.from_example(self)

    def get_prediction(self, prediction_type: int | None = None) -> Any:
        """As `Workspace.predict` gives it; for `PredictionType.MULTICLASS`, the class alone."""
        if prediction_type == PredictionType.MULTICLASS:
            return self.get_multiclass_prediction()
        return self.scored.answer

    def get_simplelabel_label(self) -> float:
        """As in VW, the largest float stands for none."""
        return _or_largest(self._head().target)

    def get_simplelabel_weight(self) -> float:
        return self._head().importance

    def get_simplelabel_initial(self) -> float:
        return self._head().initial

    def get_simplelabel_prediction(self) -> float:
        return self.scored.prediction

    def get_multiclass_label(self) -> int:
        return _NO_CLASS if math.isnan(target := self._head().target) else int(target)

    get_multiclass_weight = get_simplelabel_weight

    def get_multiclass_prediction(self) -> int:
        answer = self.scored.answer
        return answer if isinstance(answer, int) else int(self.scored.prediction)

    get_costsensitive_prediction = get_multiclass_prediction

    def get_costsensitive_num_costs(self) -> int:
        return len(self._head().costs)

    def get_costsensitive_class(self, i: int) -> int:
        return self._head().costs[i][0]

    def get_costsensitive_cost(self, i: int) -> float:
        return _or_largest(self._head().costs[i][1])

    def get_costsensitive_partial_prediction(self, i: int) -> float:
        scores = self.scored.scores
        place = self.get_costsensitive_class(i) - self.scored.first_class
        return scores[place if len(scores) > 1 else 0]

    def get_costsensitive_wap_value(self, i: int) -> float:
        return 0.0

    def get_multilabel_labels(self) -> list[int]:
        return [label for label, _ in self._head().costs]

    def get_scalars(self) -> list[Any]:
        return answer if isinstance(answer := self.scored.answer, list) else []

    get_action_scores = get_multilabel_predictions = get_scalars

    def get_prob(self) -> float:
        """A candidate's probability, under ``--csoaa_ldf --probabilities``."""
        return self.scored.prediction

    def get_partial_prediction(self) -> float:
        """The score before clipping and the link. With classes, it is the predicted one's.

        Under ``--ect``, it is that of the last match on the way to the class.
        """
        scores, place = self.scored.scores, int(self.scored.prediction) - self.scored.first_class
        return scores[place if 1 < len(scores) > place else 0]

    def get_updated_prediction(self) -> float:
        """`get_partial_prediction` by the weights as they are now."""
        return self.vw.scored_now(self).get_partial_prediction()

    def get_loss(self) -> float:
        return self.scored.loss

    def get_feature_number(self) -> int:
        """As in VW, interactions count once the example has run."""
        return self.scored.feature_count or sum(1 for _ in self.iter_features())

    def get_total_sum_feat_sq(self) -> float:
        return self.vw.inspector.sum_of_squares(self)

    def get_example_counter(self) -> int:
        return self.scored.number

    def get_ft_offset(self) -> int:
        return 0


def _or_largest(number: float) -> float:
    return LARGEST_FLOAT if math.isnan(number) else number
