"""Mini-batch descent beside a plain NumPy version of its formulas."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from learners import LinearRegressor, OneAgainstAll


def naive(X, targets, importances, size, is_sgd, loss, passes, rate=0.5, power=0.5):
    X = np.hstack([X, np.ones((len(X), 1))])
    weights, squares = np.zeros((2, X.shape[1], targets.shape[1]))
    scale, batches = np.zeros((X.shape[1], 1)), 0
    for start in list(range(0, len(X), size)) * passes:
        x, y, h = (array[start : start + size] for array in (X, targets, importances[:, None]))
        slopes = (
            2 * (x @ weights - y) if loss == "squared" else -y / (1 + np.exp(y * (x @ weights)))
        )
        gradient, batches = x.T @ (h * slopes) / len(x), batches + 1
        if is_sgd:
            weights -= rate * batches**-power * gradient
        else:
            squares += gradient**2
            scale = np.maximum(scale, np.abs(x).max(axis=0)[:, None])
            weights -= rate * gradient / np.where(squares > 0, np.sqrt(squares) * scale, 1)
    return X @ weights


@pytest.mark.parametrize("size", [1, 7, "all"])
@pytest.mark.parametrize("update", ["sgd", "default"])
def test_updates_equal_the_formulas(size, update):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 8)) * (rng.random((60, 8)) < 0.3)
    y, classes, importances = rng.normal(size=60), rng.permutation(60) % 11, rng.uniform(0.5, 2, 60)
    options = {"minibatch": size, "update": update, "passes": 3, "shuffle": False}
    common = importances, 60 if size == "all" else size, update == "sgd"
    actual = LinearRegressor(**options).fit(X, y, importances).predict(X)
    np.testing.assert_allclose(actual, naive(X, y[:, None], *common, "squared", 3)[:, 0], atol=1e-4)
    actual = OneAgainstAll(**options).fit(X, classes, importances).decision_function(X)
    signs = 2 * np.eye(11)[classes] - 1
    np.testing.assert_allclose(actual, naive(X, signs, *common, "logistic", 3), atol=1e-4)


@pytest.mark.parametrize("update", ["sgd", "default"])
def test_full_batches_with_l2_reach_the_exact_solution(update):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 4)), rng.normal(size=50)
    options = {"learning_rate": 0.1, "power_t": 0, "constant": False, "passes": 500}
    model = LinearRegressor(minibatch="all", update=update, l2=0.4, **options).fit(X, y)
    exact = Ridge(alpha=0.4 * 50 / 2, fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.predict(X), exact.predict(X), atol=1e-4)
