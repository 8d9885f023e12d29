"""This module has VW's `Example`, which holds a line's label, features and latest prediction.

As in VW, an example's features can be read, pushed and popped.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from features.errors import InputError
from features.vw.parser import Namespaces
from features.vw.syntax import LARGEST_FLOAT
from learners.vw.labels import AbstractLabel, LabelType, PredictionType, get_label_class_from_enum

_HASH_MASK = (1 << 64) - 1


class NamespaceId:
    """A `NamespaceId` picks a namespace of the example ``ex``. ``id`` is its name or position.

    >>> NamespaceId(None, "user").ord_ns
    117
    """

    def __init__(self, ex: Any, id: int | str) -> None:
        self.id = None if isinstance(id, str) else id
        self.full = id or " " if isinstance(id, str) else None
        self.ord_ns = ex.namespace(id) if self.full is None else self.full.encode()[0]
        self.ns = chr(self.ord_ns)


Namespace: TypeAlias = NamespaceId | str | int


class ExampleNamespace:
    """An `ExampleNamespace` is a view of the namespace ``ns`` of an example, as ``ex[ns]`` gives.

    If ``ns_hash`` is given, `push_feature` hashes names with that seed in place of the namespace's.

    >>> from learners import Workspace
    >>> list(Workspace(quiet=True).example("|a x:2")["a"].iter_features())
    [(55432, 2.0)]
    """

    def __init__(self, ex: Features, ns: NamespaceId, ns_hash: int | None = None) -> None:
        self.ex, self.ns, self.ns_hash = ex, ns, ns_hash

    def num_features_in(self) -> int:
        return self.ex.num_features_in(self.ns)

    def __getitem__(self, i: int) -> tuple[int, float]:
        return self.ex.feature(self.ns, i), self.ex.feature_weight(self.ns, i)

    def iter_features(self) -> Iterator[tuple[int, float]]:
        return map(self.__getitem__, range(self.num_features_in()))

    def push_feature(self, feature: str | int, v: float = 1.0) -> None:
        self.ex.push_feature(self.ns, feature, v, self.ns_hash)

    def pop_feature(self) -> bool:
        return self.ex.pop_feature(self.ns)

    def push_features(
        self, feature_list: Iterable[Any], feature_list_legacy: Iterable[Any] | None = None
    ) -> None:
        self.ex.push_features(self.ns, feature_list_legacy or feature_list)


class Features:
    """`Features` holds an example's features. They stay as text, for speed, until changed.

    An example is *set up* once it is parsed from text, run, or given to `setup_example`. It then
    shows its features as the model sees them: with n-grams and the constant, without ignored
    features, and each under the index of its weight (for the first class, if there are several).
    """

    _set_up: Namespaces | None = None

    def __init__(self, vw: Any, text: str | None) -> None:
        self.vw, self.text, self.setup_done = vw, text, text is not None
        self._given: Namespaces | None = {} if text is None else None

    def given(self) -> Namespaces:
        """Return the hashed features by namespace, without n-grams or the constant added."""
        if self._given is None:
            self._given = self.vw.inspector.given_features(self)
        return self._given

    def _shown(self) -> Namespaces:
        if not self.setup_done:
            return self.given()
        if self._set_up is None:
            self._set_up = self.vw.inspector.set_up_features(self)
        return self._set_up

    def _to_change(self) -> Namespaces:
        namespaces = self.given()
        self.text, self._set_up, self.setup_done = None, None, False
        return namespaces

    def setup_example(self) -> None:
        self.setup_done = True

    def unsetup_example(self) -> None:
        self.setup_done = False

    def get_ns(self, id: Namespace) -> NamespaceId:
        return id if isinstance(id, NamespaceId) else NamespaceId(self, id)

    def _identity(self, ns: Namespace) -> int:
        name = ns or " " if isinstance(ns, str) else self.get_ns(ns).full
        return self.vw.namespace_id(name) if name else self.get_ns(ns).ord_ns

    def __getitem__(self, id: Namespace) -> ExampleNamespace:
        return ExampleNamespace(self, self.get_ns(id))

    def num_namespaces(self) -> int:
        return len(self._shown())

    def namespace(self, i: int) -> int:
        return list(self._shown())[i]

    def _members(self, ns: Namespace) -> list[tuple[int, float]]:
        return self._shown().get(self._identity(ns), [])

    def num_features_in(self, ns: Namespace) -> int:
        return len(self._members(ns))

    def feature(self, ns: Namespace, i: int) -> int:
        return self._members(ns)[i][0]

    def feature_weight(self, ns: Namespace, i: int) -> float:
        """Return the feature's value, which VW calls its weight."""
        return self._members(ns)[i][1]

    def sum_feat_sq(self, ns: Namespace) -> float:
        return float(sum(value * value for _, value in self._members(ns)))

    def iter_features(self) -> Iterator[tuple[int, float]]:
        for members in self._shown().values():
            yield from members

    def get_feature_id(self, ns: Namespace, feature: int | str, ns_hash: int | None = None) -> int:
        if not isinstance(feature, str):
            return feature
        return self.vw.hash_feature(feature, self._seed(ns) if ns_hash is None else ns_hash)

    def _seed(self, ns: Namespace) -> int:
        if isinstance(ns, str):
            return self.vw.hash_space(ns or " ")
        return self.vw.hash_space((ns := self.get_ns(ns)).full or ns.ns)

    def push_feature(
        self, ns: Namespace, feature: str | int, v: float = 1.0, ns_hash: int | None = None
    ) -> None:
        self._push(
            self._identity(ns), self._seed(ns) if ns_hash is None else ns_hash, [(feature, v)]
        )

    def push_hashed_feature(self, ns: Namespace, f: int, v: float = 1.0) -> None:
        self.push_feature(ns, f, v, 0)

    def push_features(self, ns: Namespace, featureList: Iterable[Any]) -> None:
        """Add features to a namespace, from a list or from a dict of values.

        An item of the list is a name or an index, either alone or paired with its value.
        """
        self._push(self._identity(ns), self._seed(ns), featureList)

    def push_feature_list(self, vw: object, ns: int, ns_hash: int, features: Iterable[Any]) -> None:
        self._push(ns, ns_hash, features)

    def push_feature_dict(self, vw: object, namespaces: Mapping[str | int, Any]) -> None:
        for name, features in namespaces.items():
            name = name or " " if isinstance(name, str) else chr(name)
            self._push(self.vw.namespace_id(name), self.vw.hash_space(name), features)

    def _push(self, identity: int, seed: int, features: Any) -> None:
        if isinstance(features, str) or not hasattr(features, "__iter__"):
            raise InputError(f"a namespace takes a list or a dict of features, not {features!r}")
        pairs = features.items() if hasattr(features, "items") else features
        hashed, hash_feature = [], self.vw.feature_hasher
        for pair in pairs:
            if isinstance(pair, str):
                hashed.append((hash_feature(pair, seed), 1.0))
                continue
            try:
                name, value = pair if isinstance(pair, (tuple, list)) else (pair, 1.0)
                index = hash_feature(name, seed) if isinstance(name, str) else name.__index__()
                is_sound = abs(value) <= LARGEST_FLOAT
            except (TypeError, ValueError, AttributeError):
                is_sound = False
            if not is_sound:
                raise InputError(f"{pair!r} is not a name or an index, with a finite value if any")
            if value:
                hashed.append((index & _HASH_MASK, float(value)))
        self._to_change().setdefault(identity, []).extend(hashed)

    def pop_feature(self, ns: Namespace) -> bool:
        """Remove the namespace's last feature, and return whether there was one."""
        identity = self._identity(ns)
        members = self._to_change().get(identity)
        return bool(members and members.pop())

    def ensure_namespace_exists(self, ns: Namespace) -> None:
        self._push(self._identity(ns), 0, ())

    push_namespace = ensure_namespace_exists

    def pop_namespace(self) -> bool:
        """Remove the last namespace, and return whether there was one."""
        namespaces = self._to_change()
        return bool(namespaces and namespaces.popitem())

    def erase_namespace(self, ns: int | str) -> None:
        """Empty a namespace. As in VW, an integer ``ns`` is ``ord`` of the name's first letter."""
        self._to_change().get(ns if isinstance(ns, int) else self._identity(ns), []).clear()


_NO_CLASS = (1 << 32) - 1


class NotAnExample(InputError, TypeError):
    """`NotAnExample` says that an input is not one example. As in VW, it is a `TypeError`."""


class Head(NamedTuple):
    """A `Head` holds the label and the tag, which stand before a line's first bar."""

    target: float
    importance: float
    initial: float
    costs: list[tuple[int, float]]
    tag: str
    probability: float  # That of a bandit's logged action, or -1 on a shared line.


class LastRun(NamedTuple):
    """A `LastRun` holds the results of the last time that the model scored a line."""

    answer: Any = 0  # As `Workspace.predict` gives it.
    prediction: float = 0.0
    loss: float = 0.0
    first_class: int = 1
    scores: Sequence[float] = (0.0,)  # By class.
    feature_count: int = 0
    number: int = 0  # How many examples came before this line.


class Example(Features):
    """An `Example` is one line of data for the workspace ``vw``.

    ``initStringOrDictOrRawExample`` is VW text, or a dict of each namespace's features, or nothing.
    ``labelType`` chooses the kind of label that `get_label` returns. The default is the task's
    kind.

    >>> from learners import Workspace
    >>> workspace = Workspace(quiet=True)
    >>> example = Example(workspace, {"item": ["tea", ("price", 2.5)]})
    >>> example.set_label_string("1")
    >>> example.learn()
    >>> example.get_prediction(), example.get_updated_prediction() > 0.5
    (0.0, True)
    """

    #: These are the fields of a `LastRun`. Few programs read them, and a plain tuple is faster.
    last_run: tuple[Any, ...] = ()
    #: Whether the example has been predicted, and is yet to be counted and written.
    is_pending = False
    finished = is_test_only = False
    #: A bandit's label has no place for this, which only a log's ``pdrop`` sets.
    importance = 1.0
    _parsed: Head | None = None

    def __init__(
        self,
        vw: Any,
        initStringOrDictOrRawExample: object = None,
        labelType: int | None = None,
    ) -> None:
        content = initStringOrDictOrRawExample
        while callable(content):
            content = content()
        #: The line before its first bar, and that bar if it has one. `text` is the rest.
        self.head, self.bar, text = "", "|", None
        if isinstance(content, str):
            self.head, self.bar, text = (content.rstrip("\r\n") or "|").partition("|")
        super().__init__(vw, text)
        if text is None and content is not None:
            if not isinstance(content, Mapping):
                raise NotAnExample("an example is a line of VW text, or a dict of namespaces")
            self.push_feature_dict(vw, content)
        self.labelType = LabelType(labelType) if labelType else vw.get_label_type()

    @classmethod
    def of_hashed(cls, vw: Any, head: str, namespaces: Namespaces) -> Example:
        """Return an example with this label and tag, and with features that are hashed already."""
        example = cls(vw)
        example.head, example._given, example.setup_done = head, namespaces, True
        return example

    @property
    def scored(self) -> LastRun:
        return LastRun(*self.last_run)

    @property
    def stride(self) -> int:
        return self.vw.get_stride()

    def learn(self) -> None:
        self.vw.learn(self)

    def set_label_string(self, string: object) -> None:
        """Set the label from VW text or from a label object. The tag is kept."""
        string = string.as_text() if isinstance(string, AbstractLabel) else string
        if "|" in (text := str(string)) or "\n" in text:
            raise InputError(f"{string!r} is more than a label")
        tag = self.get_tag()
        self.head, self._parsed = f"{text} '{tag}" if tag else f"{text} ", None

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
        """Return the example's latest prediction, in the form that `Workspace.predict` gives.

        If ``prediction_type`` is ``MULTICLASS``, return only the predicted class.
        """
        if prediction_type == PredictionType.MULTICLASS:
            return self.get_multiclass_prediction()
        return self.last_run[0] if self.last_run else 0

    def get_simplelabel_label(self) -> float:
        """Return the label. As in VW, the largest float means that there is no label."""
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

    get_costsensitive_prediction = get_cbandits_prediction = get_multiclass_prediction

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

    get_cbandits_num_costs, get_cbandits_class = (
        get_costsensitive_num_costs,
        get_costsensitive_class,
    )
    get_cbandits_cost, get_cbandits_weight = get_costsensitive_cost, get_simplelabel_weight
    get_cbandits_partial_prediction = get_costsensitive_wap_value

    def get_cbandits_probability(self, i: int) -> float:
        head = self._head()
        return 0.0 if math.isnan(head.costs[i][1]) and head.probability > 0 else head.probability

    def get_multilabel_labels(self) -> list[int]:
        return [label for label, _ in self._head().costs]

    def get_scalars(self) -> list[Any]:
        return answer if isinstance(answer := self.scored.answer, list) else []

    get_action_scores = get_multilabel_predictions = get_scalars

    def get_prob(self) -> float:
        """Return a candidate's probability, under ``--csoaa_ldf --probabilities``."""
        return self.scored.prediction

    def get_partial_prediction(self) -> float:
        """Return the score before clipping and the link function.

        With classes, this is the predicted class's score. Under ``--ect``, it is the score of the
        last binary decision in the tournament that chose the class.
        """
        scores, place = self.scored.scores, int(self.scored.prediction) - self.scored.first_class
        return scores[place if 1 < len(scores) > place else 0]

    def get_updated_prediction(self) -> float:
        """Return what `get_partial_prediction` would give with the current weights."""
        return self.vw.scored_now(self).get_partial_prediction()

    def get_loss(self) -> float:
        return self.scored.loss

    def get_feature_number(self) -> int:
        """Return the number of features. As in VW, interactions count once the example has run."""
        return self.scored.feature_count or sum(1 for _ in self.iter_features())

    def get_total_sum_feat_sq(self) -> float:
        return self.vw.inspector.sum_of_squares(self)

    def get_example_counter(self) -> int:
        return self.scored.number

    def get_ft_offset(self) -> int:
        return 0


def _or_largest(number: float) -> float:
    return LARGEST_FLOAT if math.isnan(number) else number
