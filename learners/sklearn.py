"""This module has estimators that subclass `BaseEstimator`, and take a ``random_state``."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from learners.estimators.classifiers import LogisticRegression
from learners.estimators.regression import LinearRegressor
from learners.options.option import Parameter
from learners.options.parameters import with_parameters
from learners.options.table import Options

if TYPE_CHECKING:
    from numpy.random import RandomState

_RANDOM_STATE = Parameter("random_state", 0, "scikit-learn's kind of seed, in place of ``seed``")


def _seeded(options: Options, random_state: int | RandomState | None) -> Options:
    return options.replace(random_seed=int(check_random_state(random_state).randint(1 << 31)))


@with_parameters(_RANDOM_STATE)
class LeveretClassifier(LogisticRegression, BaseEstimator):
    """This is `learners.LogisticRegression` with ``random_state``."""

    def options(self) -> Options:
        return _seeded(super().options(), self.random_state)


@with_parameters(_RANDOM_STATE)
class LeveretRegressor(LinearRegressor, BaseEstimator):
    """This is `learners.LinearRegressor` with ``random_state``."""

    def options(self) -> Options:
        return _seeded(super().options(), self.random_state)
