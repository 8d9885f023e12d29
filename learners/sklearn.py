"""Adapters on scikit-learn's base classes, for pipelines and searches. They take matrices."""

from __future__ import annotations

import functools
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from features.kernels import Array
from learners.estimators.classification import LogisticRegression
from learners.estimators.regression import LinearRegressor

_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "dtype": (np.float64, np.float32)}


def _unchanged_on_error(fit: Any) -> Any:
    """scikit-learn's validation records the new input's shape before fitting can fail."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded


class _Adapter(BaseEstimator):
    """The parameters are those of the estimator inside, which is ``learner_`` once fitted.

    That has ``metrics_``, ``best_params_`` and ``trials_``. ``validation`` is ``(X, y)``.
    """

    def __init__(
        self,
        *,
        loss: str | None = None,
        passes: int | None = None,
        learning_rate: float | None = None,
        power_t: float = 0.5,
        update: str = "default",
        minibatch: int | str | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        bits: int | None = None,
        interactions: Any = (),
        constant: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
        holdout_period: int | None = None,
        metrics: Any = (),
        sweep: Any = None,
        tune: bool = False,
        pass_memory: int | None = None,
    ) -> None:
        self.loss, self.passes, self.learning_rate = loss, passes, learning_rate
        self.power_t, self.update, self.minibatch = power_t, update, minibatch
        self.l1, self.l2, self.bits, self.interactions = l1, l2, bits, interactions
        self.constant, self.shuffle, self.random_state = constant, shuffle, random_state
        self.holdout_period, self.metrics, self.pass_memory = holdout_period, metrics, pass_memory
        self.sweep, self.tune = sweep, tune

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def _new(self, kind: Any) -> Any:
        parameters = {name: it for name, it in self.get_params().items() if it is not None}
        seed = check_random_state(parameters.pop("random_state", None)).randint(1 << 31)
        return kind(**parameters, seed=seed)

    def _validation(self, pair: Any) -> Any:
        return pair and validate_data(self, *pair, reset=False, **_CHECKS)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_CHECKS)


class LeveretClassifier(ClassifierMixin, _Adapter):
    """`learners.LogisticRegression` for scikit-learn."""

    @_unchanged_on_error
    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        X, y = validate_data(self, X, y, **_CHECKS)
        check_classification_targets(y)
        learner, validation = self._new(LogisticRegression), self._validation(validation)
        self.learner_ = learner.fit(X, y, sample_weight, validation=validation)
        self.classes_ = np.unique(y)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=is_first, **_CHECKS)
        check_classification_targets(y)
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        classes = self.classes_ if classes is None else np.unique(classes)
        learner = self._new(LogisticRegression) if is_first else self.learner_
        self.learner_, self.classes_ = learner.partial_fit(X, y, classes, sample_weight), classes
        return self

    def predict(self, X: Any) -> Array:
        X = self._checked(X)
        return self.learner_.predict(X).astype(self.classes_.dtype)

    def decision_function(self, X: Any) -> Array:
        X = self._checked(X)
        return self.learner_.decision_function(X)

    def predict_proba(self, X: Any) -> Array:
        X = self._checked(X)
        return self.learner_.predict_proba(X)


class LeveretRegressor(RegressorMixin, _Adapter):
    """`learners.LinearRegressor` for scikit-learn."""

    @_unchanged_on_error
    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, **_CHECKS)
        learner, validation = self._new(LinearRegressor), self._validation(validation)
        self.learner_ = learner.fit(X, y, sample_weight, validation=validation)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        is_first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=is_first, y_numeric=True, **_CHECKS)
        learner = self._new(LinearRegressor) if is_first else self.learner_
        self.learner_ = learner.partial_fit(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        X = self._checked(X)
        return self.learner_.predict(X)
