"""This module adds scikit-learn's protocols to estimators, and imports that library lazily."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any, Self

from learners.model import NotFittedError

if TYPE_CHECKING:
    from sklearn.utils import Tags
    from sklearn.utils.metadata_routing import MetadataRequest

#: The metadata that scikit-learn can route to each method.
_ROUTED = {
    "fit": ("sample_weight",),
    "partial_fit": ("sample_weight", "classes"),
    "score": ("sample_weight",),
}


@functools.cache
def _error_of_both(sklearn_error: type) -> type[NotFittedError]:
    return type(
        "NotFittedError",
        (NotFittedError, sklearn_error),
        {"__reduce__": lambda error: (NotFittedError, error.args)},
    )


class ForScikitLearn:
    """This mixin adds scikit-learn's protocols to a classifier or a regressor."""

    _estimator_type: str
    is_fitted: Any
    get_params: Any
    #: Which metadata each method has asked for, and under which name.
    _requests: dict[str, dict[str, bool | str | None]] = {}  # noqa: RUF012 (never changed in place)

    def __sklearn_clone__(self) -> Self:
        from sklearn.base import clone

        parameters = {name: clone(value, safe=False) for name, value in self.get_params().items()}
        twin = type(self)(**parameters)
        if self._requests:
            twin._requests = self._requests
        return twin

    def __getstate__(self) -> tuple[Any, ...]:
        return *super().__getstate__(), self._requests  # type: ignore[misc]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        super().__setstate__(state)  # type: ignore[misc]
        if state[2]:
            self._requests = state[2]

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that each method wants from a pipeline or a search."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        for method, names in _ROUTED.items():
            for name, alias in (dict.fromkeys(names) | self._requests.get(method, {})).items():
                getattr(request, method).add_request(param=name, alias=alias)
        return request

    def _request(self, method: str, requests: dict[str, bool | str | None]) -> Self:
        if unknown := requests.keys() - _ROUTED[method]:
            raise TypeError(f"{method} takes {' and '.join(_ROUTED[method])}, not {min(unknown)}")
        self._requests = self._requests | {method: self._requests.get(method, {}) | requests}
        return self

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn to route metadata to `fit`, as in ``sample_weight=True``."""
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """Ask for metadata for `partial_fit`, as `set_fit_request` does for `fit`."""
        return self._request("partial_fit", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask for metadata for `score`, as `set_fit_request` does for `fit`."""
        return self._request("score", requests)

    def __sklearn_is_fitted__(self) -> bool:
        return self.is_fitted

    def __sklearn_tags__(self) -> Tags:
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
        """Raise `NotFittedError` unless the estimator is fitted.

        If scikit-learn has been imported, the error is also an instance of its `NotFittedError`.
        """
        if not self.is_fitted:
            exceptions = sys.modules.get("sklearn.exceptions")
            error = _error_of_both(exceptions.NotFittedError) if exceptions else NotFittedError
            raise error(f"this {type(self).__name__} is not fitted: call fit or load first")
