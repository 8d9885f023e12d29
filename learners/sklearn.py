"""The estimators on scikit-learn's own base class, with its ``random_state`` for their ``seed``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from learners.estimators.classification import LogisticRegression
from learners.estimators.regression import LinearRegressor


@dataclass(kw_only=True, eq=False, repr=False)
class _Seeded(BaseEstimator):
    random_state: Any = 0

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(1 << 31))


@dataclass(kw_only=True, eq=False, repr=False)
class LeveretClassifier(LogisticRegression, _Seeded):
    """`learners.LogisticRegression` with ``random_state``."""

    _seed = _Seeded._seed


@dataclass(kw_only=True, eq=False, repr=False)
class LeveretRegressor(LinearRegressor, _Seeded):
    """`learners.LinearRegressor` with ``random_state``."""

    _seed = _Seeded._seed
