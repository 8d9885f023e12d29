"""Checks that every estimator must pass."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import learners

WORDS = [f"w{number}" for number in range(12)]


def problem(name, count=120, seed=0):
    """Arguments of `fit`, and a function that scores predictions from 0 to 1."""
    rng = np.random.default_rng(seed)
    best = rng.integers(3, size=count)
    X = [{"key": f"k{key}", "noise": list(map(str, rng.choice(WORDS, 2)))} for key in best]
    costs = 1.0 - np.eye(3)[best]
    groups = [[[f"k{key}-{option}"] for option in range(3)] for key in best]
    arguments, right = {
        "LinearRegressor": ((X, best * 1.0), best),
        "LogisticRegression": ((X, best == 1), best == 1),
        "OneAgainstAll": ((X, best), best),
        "CostSensitiveOneAgainstAll": ((X, costs), best),
        "LDFClassifier": ((groups, costs), best),
        "StructuredPerceptron": ((groups, costs), best),
    }[name]
    return arguments, lambda predicted: np.mean(np.round(predicted * 1.0) == right)


@pytest.fixture(
    params=[
        export
        for export in learners.__all__
        if hasattr(getattr(learners, export), "top_features")
        and export not in ("MultiLabelClassifier", "SequenceLabeler")
    ]
)
def name(request):
    return request.param


def new(name, **parameters):
    return getattr(learners, name)(**parameters)


def scores(model, X):
    return np.array(getattr(model, "decision_function", model.predict)(X))


def test_it_learns_and_keeps_a_history(name):
    (X, y), accuracy = problem(name)
    model = new(name, passes=8)
    assert model.fit(X, y) is model
    assert accuracy(model.predict(X)) == 1
    assert len(model.history_) == 8
    assert model.history_[-1].loss < model.history_[0].loss
    assert len(model.predict([])) == 0


def test_partial_fits_equal_one_pass(name):
    (X, y), _ = problem(name)
    whole = new(name, passes=1, shuffle=False).fit(X, y)
    parts = new(name).partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    np.testing.assert_array_equal(scores(parts, X), scores(whole, X))


@pytest.mark.parametrize("way", ["file", "pickle"])
def test_a_copy_predicts_and_trains_on_alike(name, way, tmp_path):
    (X, y), _ = problem(name)
    model = new(name, passes=2, ngrams=2).fit(X, y)
    model.save(tmp_path / "model")
    stored = pickle.dumps(model) if way == "pickle" else (tmp_path / "model").read_bytes()
    copy = pickle.loads(stored) if way == "pickle" else learners.load(tmp_path / "model")
    assert type(copy) is type(model)
    assert not re.search(b"w1[01]|k1-0", stored)
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    np.testing.assert_array_equal(
        *(scores(estimator.partial_fit(X, y), X) for estimator in (copy, model))
    )
    assert copy.top_features(3, X) == model.top_features(3)


def test_a_weight_of_zero_leaves_an_example_out(name):
    (X, y), _ = problem(name)
    weighted = new(name, passes=1, shuffle=False).fit(X, y, sample_weight=[1] * 60 + [0] * 60)
    half = new(name, passes=1, shuffle=False).fit(X[:60], y[:60])
    np.testing.assert_array_equal(scores(weighted, X), scores(half, X))


def test_an_explanation_sums_to_the_score(name):
    (X, y), _ = problem(name)
    model = new(name, passes=2).fit(X, y)
    explanation, score = model.explain(X[0]), scores(model, X[:1])[0]
    if name in ("LDFClassifier", "StructuredPerceptron"):
        explanation, score = explanation[0], score[0]
    elif np.ndim(score):
        score = score[model.predict(X[:1])[0]]
    assert sum(part for _, part in explanation) == pytest.approx(score, abs=1e-5)
    assert model.top_features(1)[0][0].startswith("k")


def test_errors_are_clear_and_change_nothing(name):
    (X, y), _ = problem(name)
    with pytest.raises(learners.NotFittedError, match="fit"):
        new(name).predict(X)
    with pytest.raises(TypeError, match="speed"):
        new(name, speed=11)
    model = new(name, passes=2).fit(X, y)
    before = scores(model, X)
    with_nan = {"a": {"x": np.nan}}
    bad_X = [*X[:-1], [with_nan] * 3 if isinstance(X[0], list) else with_nan]
    for fit in (model.fit, model.partial_fit):
        for arguments, cause in [
            ((X, y[:-1]), "119"),
            ((bad_X, y), "NaN"),
            ((X, np.array(y, float) * np.nan), "NaN"),
            ((X,), "labels"),
            (([], y[:0]), "no examples|class|costs"),
        ]:
            with pytest.raises(ValueError, match=cause):
                fit(*arguments)
        with pytest.raises(ValueError, match="negative"):
            fit(X, y, sample_weight=-np.ones(len(X)))
    with pytest.raises(ValueError, match="passes"):
        model.set_params(passes=0).fit(X, y)
    np.testing.assert_array_equal(scores(model, X), before)
    assert len(model.history_) == 2


def test_threads_can_predict_at_once(name):
    (X, y), _ = problem(name)
    model, many = new(name, passes=2).fit(X, y), X * 50
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: scores(model, many), range(8)))
    assert all(np.array_equal(result, scores(model, many)) for result in results)
