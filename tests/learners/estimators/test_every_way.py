"""Every estimator, fitted in every way, and the conventions that scikit-learn's tools rely on."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import datasets, linear_model, metrics
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import learners
from features import InputError
from features.objects import Centres
from learners import LinearRegressor, LogisticRegression, OneAgainstAll, Workspace
from learners.training import cross_validation
from tests.learners.tools import LINEAR

#: Each estimator's labels for some classes, and the class that one of its predictions stands for.
LABELS = {
    "LinearRegressor": (lambda best: best * 1.0, round),
    "LogisticRegression": (lambda best: best, int),
    "OneAgainstAll": (lambda best: best, int),
    "CostSensitiveOneAgainstAll": (lambda best: 1.0 - np.eye(3)[best], int),
    "MultiLabelClassifier": (lambda best: [{0, one} for one in best.tolist()], max),
    "LDFClassifier": (lambda best: 1.0 - np.eye(3)[best], int),
    "StructuredPerceptron": (lambda best: 1.0 - np.eye(3)[best], int),
}
GROUPED = {"LDFClassifier", "StructuredPerceptron"}
CONTAINERS = {
    "tokens": lambda best: [[f"k{one}"] for one in best],
    "frame": lambda best: pd.DataFrame({"key": [f"k{one}" for one in best]}),
    "array": lambda best: np.eye(3)[best],
    "sparse": lambda best: sparse.csr_array(np.eye(3)[best]),
}
WAYS = {
    "solver": {},
    "tuned passes": {},
    "given passes": {"passes": 5},
    "holdout": {"passes": 5, "holdout_period": 5},
    "sweep": {"sweep": {"l2": [0, 1e-6]}},
    "tune": {"tune": True},
    "validation": {},
    "weights": {},
    "partial_fit": {},
}
NEED_HELD_OUT_DATA = {"holdout", "sweep", "tune", "validation"}


def test_the_table_of_estimators_is_complete():
    exported = {name: getattr(learners, name) for name in learners.__all__}
    assert {*LABELS, "SequenceLabeler"} == {
        name for name in exported if hasattr(exported[name], "top_features")
    }


@pytest.mark.parametrize(
    ("name", "way"),
    [
        (name, way)
        for name in LABELS
        for way in WAYS
        if name != "StructuredPerceptron" or way not in NEED_HELD_OUT_DATA
    ],
)
def test_every_estimator_fits_in_every_way(name, way, monkeypatch):
    best = np.random.default_rng(0).integers(3, size=400)
    labels_for, class_of = LABELS[name]
    groups = [[[f"k{one}-{option}"] for option in range(3)] for one in best]
    if way == "tuned passes":
        monkeypatch.setattr(cross_validation, "MOST_VALUES", 0)
    for X in [groups] if name in GROUPED else [make(best) for make in CONTAINERS.values()]:
        model, y = getattr(learners, name)(**WAYS[way]), labels_for(best)
        extras = {"validation": {"validation": (X, y)}, "weights": {"sample_weight": best + 1}}
        if way == "partial_fit":
            model.partial_fit(X, y).partial_fit(X, y)
        else:
            model.fit(X, y, **extras.get(way, {}))
        assert [*map(class_of, model.predict(X))] == best.tolist()


def test_hundreds_of_labels_are_calibrated():
    X, y = [[f"w{row % 400}"] for row in range(800)], [{row % 400} for row in range(800)]
    scores = learners.MultiLabelClassifier().fit(X, y).decision_function(X[:400])
    assert np.mean(scores.argmax(axis=1) == np.arange(400)) > 0.95


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[[0.5, 1.0]]], [["a"]]),
        ([[0.5, 1.0]], [["a", "b"]]),
        ([["word"]], [["a"]]),
        ([0.5], ["a"]),
        ([[["w"], ["x"]]], [["a", None]]),
        (None, None),
    ],
)
def test_a_sequence_labeler_says_what_it_takes(X, y):
    with pytest.raises(InputError, match="list"):
        learners.SequenceLabeler().fit(X, y)


@pytest.mark.parametrize("estimator", [LogisticRegression, OneAgainstAll])
def test_two_classes_are_scored_as_scikit_learn_expects(estimator):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = estimator().partial_fit(X, y, classes=[1, 0])
    assert model.classes_.tolist() == [0, 1]
    assert metrics.get_scorer("roc_auc")(model, X, y) > 0.9
    assert cross_val_score(estimator(), X, y, scoring="roc_auc", error_score="raise").min() > 0.95


@pytest.mark.parametrize("estimator", [LinearRegressor, LogisticRegression, OneAgainstAll])
def test_coefficients_give_the_scores_and_rank_the_columns(estimator):
    X = np.random.default_rng(0).normal(7, 3, size=(300, 5))
    y = (X[:, 1] > X[:, 3]).astype(int)
    model = estimator(**LINEAR).fit(X, y)
    scores = getattr(model, "decision_function", model.predict)(X)
    np.testing.assert_allclose((X @ model.coef_.T + model.intercept_).ravel(), scores, atol=2e-3)
    assert RFE(estimator(), n_features_to_select=2).fit(X, y).support_.tolist() == [0, 1, 0, 1, 0]


def test_weights_are_routed_through_a_search_and_a_pipeline():
    X, y = datasets.load_diabetes(return_X_y=True)
    weights = 1 + 9 * (y > 200)
    predictions = []
    with sklearn.config_context(enable_metadata_routing=True):
        for model in (LinearRegressor(l2=1e-9), linear_model.LinearRegression()):
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
            search = GridSearchCV(pipeline, {}, error_score="raise")
            predictions.append(search.fit(X, y, sample_weight=weights).predict(X))
        with pytest.raises(ValueError, match="sample_weight"):
            GridSearchCV(LinearRegressor(), {}).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(*predictions, rtol=1e-3)


def test_a_failed_partial_fit_leaves_no_trace_of_its_large_numbers():
    rows = [{"x": x, "y": 2 * x} for x in np.random.default_rng(0).normal(size=500)]
    spared, tried = (LinearRegressor().partial_fit(rows, "y") for _ in range(2))
    with pytest.raises(InputError, match="nonsense"):
        tried.set_params(metrics="nonsense").partial_fit([{"x": 20.0, "y": 40.0}], "y")
    later = [row | {"y": row["x"]} for row in rows[:50]]
    models = (model.set_params(metrics=()).partial_fit(later, "y") for model in (spared, tried))
    np.testing.assert_array_equal(*(model.predict(rows) for model in models))


def test_a_softmax_keeps_large_scores_apart():
    y = np.arange(200) % 10
    assert OneAgainstAll().fit(y[:, None] * 1.0, y).score(y[:, None] * 1.0, y) == 1


@pytest.mark.parametrize("seed", range(20))
def test_centring_a_sparse_matrix_equals_numpys_subtraction(seed):
    rng = np.random.default_rng(seed)
    offsets = np.cumsum([0, *rng.integers(12, size=30)])
    # The entries are in no order, and some are repeated.
    entries = rng.integers(-2, 3, offsets[-1]), rng.integers(40, size=offsets[-1]), offsets
    X, columns = sparse.csr_matrix(entries, (30, 40)), np.unique(rng.integers(40, size=1 + seed))
    means = rng.integers(1, 4, len(columns)) / 2
    centred = Centres(columns.tolist(), means.tolist()).subtracted_from(X)
    assert (centred.toarray() == X.toarray() - np.bincount(columns, means, 40)).all()


@pytest.mark.parametrize(("low", "high"), [(1990, 2020), (0, 1)])
def test_a_dense_column_of_a_wide_sparse_matrix_is_centred(low, high, here):
    rng = np.random.default_rng(0)
    dense = rng.uniform(low, high, 3000)
    words = sparse.random(3000, 200_000, 2e-4, rng=rng, data_rvs=np.ones)
    X, y = sparse.hstack([dense[:, None], words]).tocsr(), (dense - low) / (high - low)
    model = LinearRegressor().fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.9
    expected = model.predict(X[:1])[0]
    assert sum(part for _, part in model.explain(X[:1])) == pytest.approx(expected, abs=1e-3)
    assert model.predict([*X[:1].toarray()])[0] == pytest.approx(expected, abs=1e-3)
    model.save("model")
    assert learners.load("model").predict(X[:1])[0] == expected
    line = " ".join(f"{column}:{value}" for column, value in zip(X[0].indices, X[0].data))
    with Workspace("-t -i model --quiet") as workspace:
        assert workspace.predict(f"| {line}") == pytest.approx(expected, abs=1e-3)


def test_timestamps_are_centred_in_a_sparse_matrix_whose_arrays_are_strided():
    seconds = np.random.default_rng(0).integers(50, size=300)
    plain = sparse.csr_matrix(1.7e9 + seconds[:, None])
    data, indices = (np.stack([array] * 2, 1)[:, 0] for array in (plain.data, plain.indices))
    X = sparse.csr_matrix((data, indices, plain.indptr), plain.shape)
    assert LinearRegressor().fit(X, seconds).score(X, seconds) > 0.999
