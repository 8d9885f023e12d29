"""This module has `Model`, which gives every model its parameters, saving, loading and pickling."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, Self, TypeVar

from features.errors import InputError
from features.files import FilePath
from learners.model_file import (
    StoredModel,
    read_model,
    refusing_malformed,
    require_kind,
    write_model,
)

AnyModel = TypeVar("AnyModel", bound="Model")


class NotFittedError(InputError, AttributeError):
    """A `NotFittedError` says that a model was used before it was fitted or loaded."""


class Model:
    """`Model` is the base class of everything that can be fitted, saved and loaded.

    A subclass keeps each parameter of its constructor in an attribute of the same name. Its ``fit``
    changes nothing until it has succeeded, and then sets `is_fitted`. Its `_stored` returns what
    was learned, and its `_restore` loads that again.
    """

    #: The name of this kind of model in a model file.
    kind: ClassVar[str]
    #: Raise this number when stored data changes its meaning. `_migrated` then upgrades old files.
    version: ClassVar[int] = 1
    is_fitted = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters by name. ``deep`` exists only for scikit-learn."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        values = self.get_params().items()
        changed = (
            f"{name}={value!r}"
            for name, value in values
            if repr(value) != repr(defaults[name].default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def require_fitted(self) -> None:
        """Raise `NotFittedError` unless the model was fitted or loaded."""
        if not self.is_fitted:
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted: call fit or load first"
            )

    def save(self, path: FilePath) -> None:
        """Write a model file, which holds no code. A failure leaves any older file whole."""
        write_model(path, self.to_stored())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Return the model that `save` wrote to ``path``, in this release or an earlier one."""
        with refusing_malformed(path):
            return cls.from_stored(read_model(path))

    def to_stored(self) -> StoredModel:
        """Return the model as `save` writes it, so that another model can include it as a part."""
        self.require_fitted()
        stored = self._stored()
        return stored._replace(settings={**stored.settings, "version": self.version})

    @classmethod
    def from_stored(cls, stored: StoredModel, **parameters: Any) -> Self:
        """Rebuild a model from the result of `to_stored`.

        ``parameters`` are constructor arguments that a file cannot hold, such as functions.
        """
        require_kind(stored, cls.kind)
        settings = dict(stored.settings)
        version, stored = settings.pop("version", 1), stored._replace(settings=settings)
        if version > cls.version:
            raise InputError(f"this {cls.kind} is from a later release: upgrade Leveret")
        if version < cls.version:
            stored = cls._migrated(stored, version)
        model = cls(**cls._parameters(stored) | parameters)
        model._restore(stored)
        model.is_fitted = True
        return model

    def __getstate__(self) -> tuple[dict[str, Any], StoredModel | None]:
        parameters = self.get_params()
        parameters.pop("log", None)  # The log belongs to this process, and is often a lambda.
        return parameters, self._stored() if self.is_fitted else None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        parameters, stored = state[:2]
        type(self).__init__(self, **parameters)
        if stored:
            self._restore(stored)
            self.is_fitted = True

    def _stored(self) -> StoredModel:
        raise NotImplementedError

    def _restore(self, stored: StoredModel) -> None:
        raise NotImplementedError

    @classmethod
    def _parameters(cls, stored: StoredModel) -> dict[str, Any]:
        """Return the constructor's arguments for a stored model."""
        raise NotImplementedError

    @classmethod
    def _migrated(cls, stored: StoredModel, version: int) -> StoredModel:
        """Convert a stored model from an earlier ``version`` to the current version."""
        raise NotImplementedError


def set_parameters(self: AnyModel, **parameters: Any) -> AnyModel:
    """Change parameters, for the next ``fit``.

    This function is the method ``set_params`` of the models that a grid search can tune. Their
    constructors only store the parameters.
    """
    require_known(type(self), parameters, self.get_params())
    vars(self).update(parameters)
    return self


def require_known(kind: type, names: Iterable[str], known: Iterable[str]) -> None:
    """Raise a `TypeError` if one of ``names`` is not among the ``known`` parameters of a class."""
    if unknown := {*names} - {*known}:
        raise TypeError(f"{kind.__name__} has no parameter '{min(unknown)}'")
