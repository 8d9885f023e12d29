"""This module writes and reads an estimator's own entry in its model file.

That entry has the estimator's class, its parameters, and all that it learned besides weights.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from typing import Any

from features.errors import InputError
from learners.model import Model
from learners.model_file import StoredModel

#: JSON would make strings of the keys of these parameters, so they are stored as pairs.
_MAPPINGS = ("class_weight", "bins")


def with_estimator(stored: StoredModel, estimator: Model, learned: dict[str, Any]) -> StoredModel:
    """Return the stored model with an entry added for the estimator's class and parameters.

    The entry also has the items of ``learned``, such as the class labels. A user's subclass is
    stored under the name of its nearest Leveret base class.
    """
    kind = next(base for base in type(estimator).__mro__ if base.__module__.startswith(__package__))
    values = {name: getattr(estimator, name) for name in inspect.signature(kind).parameters}
    parameters = {name: value for name, value in values.items() if not callable(value)}
    for name in _MAPPINGS:
        if isinstance(parameters.get(name), Mapping):
            parameters[name] = {"pairs": [*parameters[name].items()]}
    entry = {"class": kind.__name__, "parameters": parameters, **learned}
    return stored._replace(settings={**stored.settings, "estimator": entry})


def as_plain_json(stored: StoredModel) -> StoredModel:
    """Return the stored model with its settings converted to plain JSON types.

    Raise `InputError` if a class label is an object that JSON cannot hold.
    """

    def listed(values: Any) -> Any:
        return list(values) if isinstance(values, (range, set)) else values.tolist()

    try:
        return stored._replace(settings=json.loads(json.dumps(stored.settings, default=listed)))
    except AttributeError:
        cause = "a model file holds only labels that are numbers, strings or tuples of them"
        raise InputError(f"{cause}: pickle this estimator instead") from None


def stored_parameters(stored: StoredModel, kind: type) -> dict[str, Any]:
    """Return the constructor's parameters that were saved with an estimator.

    Raise `InputError` unless the saved class is ``kind`` or one of its bases.
    """
    entry = stored.settings["estimator"]
    if entry["class"] not in [base.__name__ for base in kind.__mro__]:
        raise InputError(f"this is a {entry['class']}, where a {kind.__name__} is needed")
    parameters = dict(entry["parameters"])
    # JSON has made a list of the empty tuple, which is the default of several parameters.
    parameters |= {name: () for name, value in parameters.items() if value == []}
    for name in _MAPPINGS:
        if isinstance(parameters.get(name), dict):
            parameters[name] = {hashable(key): value for key, value in parameters[name]["pairs"]}
    return parameters


def hashable(label: object) -> object:
    """Return a class label that was read from JSON, with its lists turned back into tuples."""
    return tuple(map(hashable, label)) if isinstance(label, list) else label
