"""What scikit-learn asks of an estimator. It is imported only when it does the asking."""

from __future__ import annotations

import functools
import sys
from typing import Any, Self

from learners.model import NotFittedError


@functools.cache
def _error_of_both(theirs: type) -> type[NotFittedError]:
    return type(
        "NotFittedError",
        (NotFittedError, theirs),
        {"__reduce__": lambda it: (NotFittedError, it.args)},
    )


class ForScikitLearn:
    """A mixin. ``_estimator_type`` is "classifier" or "regressor"."""

    _estimator_type: str
    is_fitted: Any
    get_params: Any
    #: Its conventions for `decision_function` differ from ours, and hold in the copies it makes.
    _follows_scikit_learn = False

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        twin = type(self)(**{name: clone(it, safe=False) for name, it in self.get_params().items()})
        twin._follows_scikit_learn = True
        return twin

    def __getstate__(self) -> Any:
        return *super().__getstate__(), self._follows_scikit_learn  # type: ignore[misc]

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        self._follows_scikit_learn = any(state[2:])  # A pickle of 0.3.0 lacks it.

    def __repr__(self) -> str:
        defaults = type(self)().get_params()
        given = (
            f"{name}={it!r}"
            for name, it in self.get_params().items()
            if repr(it) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(given)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        is_classifier = self._estimator_type == "classifier"
        return utils.Tags(
            self._estimator_type,
            utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags() if is_classifier else None,
            regressor_tags=None if is_classifier else utils.RegressorTags(),
            input_tags=utils.InputTags(sparse=True, allow_nan=True, string=True),
        )

    def require_fitted(self) -> None:
        """Raise `NotFittedError`, which is scikit-learn's too if that is in use."""
        if not self.is_fitted:
            theirs = sys.modules.get("sklearn.exceptions")
            error = _error_of_both(theirs.NotFittedError) if theirs else NotFittedError
            raise error(f"this {type(self).__name__} is not fitted: call fit or load first")
