"""Every form of input, and models that cross to and from the command."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import learners
from learners import LDFClassifier, LinearRegressor, LogisticRegression, OneAgainstAll
from learners.sklearn import LeveretClassifier, LeveretRegressor
from tests.learners.tools import numbers_in, ours, random_examples, vw

ONE_PASS = {"passes": 1, "shuffle": False}


def test_matrices_of_any_layout_equal_their_vw_lines():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 6)).round(2) * (rng.random((50, 6)) < 0.6)
    y = rng.choice([-1, 1], 50)
    lines = [
        f"{label} | " + " ".join(f"{at}:{x}" for at, x in enumerate(row))
        for label, row in zip(y, X)
    ]
    expected = LogisticRegression(**ONE_PASS).fit(lines).decision_function(lines)
    with_zeros = sparse.csr_matrix(np.ones_like(X))
    with_zeros.data[:] = X.reshape(-1)
    for form in (X, X.tolist(), np.asfortranarray(X), sparse.coo_array(X), with_zeros):
        actual = LogisticRegression(**ONE_PASS).fit(form, y).decision_function(form)
        np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert with_zeros.nnz == X.size


def test_frames_and_dicts_equal_their_vw_lines():
    frame = pd.DataFrame({"user": ["ann", "bob", "cy"], "age": [1, -1, 0.5], "url": list("xyx")})
    dicts = [{"user": "ann", "age": 1, "url": ["x"]}, {"user": {"bob": 1}, "age": -1, "url": "y"}]
    dicts.append({"user": "cy", "age": 0.5, "url": [("x", 1.0)]})
    lines = ["|user ann |age :1 |url x", "|user bob |age :-1 |url y", "|user cy |age :.5 |url x"]
    results = []
    for form in (frame, frame.astype({"url": "category"}), dicts, lines):
        model = OneAgainstAll(interactions=[("user", "age")], **ONE_PASS).fit(form, ["a", "b", "c"])
        results.append(model.decision_function(form))
    for result in results[1:]:
        np.testing.assert_allclose(result, results[0], atol=1e-6)
    model = LinearRegressor(interactions=[("user", "age")]).fit(frame, [1, 2, 3])
    names = {name for name, _ in model.explain(frame.iloc[[0]])}
    assert names == {"user^ann", "age", "url^x", "user^ann*age", "Constant"}
    with pytest.raises(ValueError, match="'usr'"):
        LinearRegressor(interactions=[("usr", "age")]).fit(frame, [1, 2, 3])


@pytest.mark.parametrize(
    "labels", [[("a", 1), ("b", 2), None], [10, 30, 20], ["1", 1, 2.5], [True, False]]
)
def test_labels_may_be_any_hashable_values(labels, tmp_path):
    X = [[f"w{row}"] for row in range(len(labels))]
    LogisticRegression().fit(X, labels).save(tmp_path / "model")
    assert learners.load(tmp_path / "model").predict(X).tolist() == labels


def test_a_matrix_of_another_width_is_refused():
    with pytest.raises(ValueError, match="3 features.*2 features"):
        LinearRegressor().fit(np.eye(2), [0, 1]).predict(np.eye(3))


@pytest.mark.parametrize("bad", ["1 | new:1e30", "9 | x", "oops | x"])
def test_a_failure_late_in_partial_fit_is_undone(bad, tmp_path):
    lines = ["1 | x", "2 | y", "3 | z"]
    model = OneAgainstAll(**ONE_PASS).fit(lines)
    before = model.decision_function(lines)
    (tmp_path / "data").write_text("\n".join([*lines, bad]))
    for data in ([*lines, bad], tmp_path / "data"):
        with pytest.raises(ValueError, match="diverged|class"):
            model.partial_fit(data)
        np.testing.assert_array_equal(model.decision_function(lines), before)


def test_rows_one_at_a_time_learn_as_they_do_together_whatever_fails_between():
    lines = random_examples(np.random.default_rng(0), "oaa").splitlines()
    model = OneAgainstAll(interactions=["ab"])
    for line in lines:
        model.partial_fit([line], classes=[1, 2, 3])
        with pytest.raises(ValueError, match="class"):
            model.partial_fit([line, "9 |a x"])
    together = OneAgainstAll(interactions=["ab"]).partial_fit(lines)
    np.testing.assert_array_equal(model.decision_function(lines), together.decision_function(lines))


def test_defaults_need_no_tuning():
    X, y = datasets.load_iris(return_X_y=True)
    train, test, train_y, test_y = train_test_split(X, y, test_size=0.5, random_state=0)
    for model in (OneAgainstAll(), LogisticRegression(minibatch=10)):
        assert np.mean(model.fit(train, train_y).predict(test) == test_y) >= 0.9
    np.testing.assert_allclose(model.predict_proba(test).sum(axis=1), 1)
    X, y = datasets.load_diabetes(return_X_y=True)
    assert cross_val_score(LeveretRegressor(), X, 1000 * y).mean() > 0.45
    assert (
        cross_val_score(LeveretClassifier(), *datasets.load_digits(return_X_y=True)).mean() >= 0.89
    )


def test_holdout_keeps_the_best_pass():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 300)), rng.integers(2, size=200)
    model = LogisticRegression(passes=50, holdout_period=4).fit(X, y)
    losses = [record.held_out_loss for record in model.history_]
    assert len(losses) == np.argmin(losses) + 4
    chances = model.predict_proba(X[3::4])[np.arange(50), y[3::4]]
    assert -np.log(chances).mean() == pytest.approx(min(losses), rel=1e-4)


def test_shared_features_are_crossed_by_default():
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(200, 2))
    costs = np.stack([contexts[:, 0] > 0, contexts[:, 0] <= 0], axis=1)
    groups = [np.eye(2)] * 200
    model = LDFClassifier().fit(groups, costs, shared=contexts)
    assert np.mean(model.predict(groups, contexts) == costs.argmin(axis=1)) > 0.95


@pytest.mark.parametrize(
    ("kind", "task", "flags"),
    [
        ("LinearRegressor", "regression", ""),
        ("LogisticRegression", "binary", "--loss_function logistic"),
        ("OneAgainstAll", "oaa", "--oaa 3 --loss_function logistic --indexing 1"),
        ("CostSensitiveOneAgainstAll", "csoaa", "--csoaa 3 --indexing 1"),
        ("LDFClassifier", "ldf", "--csoaa_ldf mc"),
    ],
)
def test_models_cross_between_python_and_the_command(here, kind, task, flags):
    (here / "data").write_text(random_examples(np.random.default_rng(0), task))
    lines = (here / "data").read_text().splitlines()
    ours(f"data {flags} -q ab -b 18 -f command")
    ours("data -t -i command -r expected")
    from_command = learners.load("command")
    assert type(from_command).__name__ == kind
    for data in (lines, "data", here / "data"):
        model = getattr(learners, kind)(interactions=["ab"], bits=18, **ONE_PASS).fit(data)
        model.save("python")
        ours("data -t -i python -r actual")
        assert (here / "actual").read_text() == (here / "expected").read_text()
        np.testing.assert_array_equal(from_command.predict(data), model.predict(data))
    assert model.top_features(2) == from_command.top_features(2, lines)


def test_whole_names_are_exported_only_if_vw_keeps_them_apart(here):
    lines = ["1 |user ann |item tea", "2 |user bob |item tea |price p"]
    model = LinearRegressor(interactions=[("user", "item")]).fit(lines)
    model.save("model")
    (here / "data").write_text("\n".join(lines))
    ours("--no_stdin -i model --export_vw exported")
    vw("-d data -t -i exported -p out")
    np.testing.assert_allclose(
        numbers_in((here / "out").read_text()), model.predict(lines), atol=1e-5
    )
    model.partial_fit(["1 |url x"]).save("model")
    with pytest.raises(ValueError, match="merge the namespace 'user'"):
        ours("--no_stdin -i model --export_vw exported")


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.parametrize(
    "kind", [LogisticRegression, OneAgainstAll, LinearRegressor, LeveretRegressor]
)
def test_scikit_learns_own_checks(kind):
    check_estimator(kind(), on_skip=None)


def test_pipeline_in_a_grid_search():
    grid = {
        "leveretclassifier__l2": np.array([0, 1e-4]),
        "leveretclassifier__passes": np.array([20]),
    }
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LeveretClassifier()), grid, error_score="raise"
    )
    assert search.fit(*datasets.load_wine(return_X_y=True)).best_score_ > 0.9


def test_learners_import_neither_scipy_nor_scikit_learn():
    program = (
        "from learners import *; import sys; print(*{name.split('.')[0] for name in sys.modules})"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"scipy", "sklearn", "numba", "pandas"} & set(imported)


def test_shared_lines_are_crossed_too_and_shared_features_cannot_be_forgotten(tmp_path):
    lines = ["shared |s x", "1:0 |t a", "2:1 |t b", "", "shared |s y", "1:1 |t a", "2:0 |t b"]
    (tmp_path / "data").write_text("\n".join(lines))
    for data in (lines, [lines[:3], lines[4:]], tmp_path / "data"):
        model = LDFClassifier(passes=9).fit(data)
        assert model.predict(data).tolist() == [0, 1]
    with pytest.raises(ValueError, match="shared"):
        model.predict([[{"t": "a"}, {"t": "b"}]])


def test_plain_sgd_converges_by_default():
    X = np.random.default_rng(0).normal(size=(60, 3))
    np.testing.assert_allclose(
        LinearRegressor(update="sgd").fit(X, X[:, 0]).predict(X), X[:, 0], atol=0.01
    )


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_a_regression_fits_labels_of_any_size(scale):
    X = np.random.default_rng(0).normal(size=(500, 1))
    y = scale * (10 + X[:, 0])
    for model in (LinearRegressor(passes=3).fit(X, y), LinearRegressor().partial_fit(X, y)):
        np.testing.assert_allclose(model.predict(X), y, rtol=0.01)


def test_categories_stay_categories():
    frame = pd.DataFrame({"zip": pd.Categorical([1, 2, 3]), "name": ["a", None, "b"]})
    assert LDFClassifier().fit([frame[["zip"]]], [[1, 0, 1]]).predict([frame[["zip"]]]) == [1]
    model = LinearRegressor().fit(frame, [1, 5, 2])
    assert dict(model.explain(frame.iloc[1])).keys() == {"zip^2", "name^(missing)", "Constant"}
    assert model.predict(frame[1:2].assign(name=np.nan)) == model.predict(frame[1:2])
    assert (model.predict(frame.astype({"zip": int})) == model.predict(frame)).all()


def test_ambiguous_inputs_are_refused():
    model = LinearRegressor().fit([{"v": np.array([1, 2])}, {"v": [2, 1.0]}], [0, 1])
    assert model.predict([{"v": [1.0, 2]}, {"v": np.array([2, 1])}]).round().tolist() == [0, 1]
    for attempt, cause in [
        (lambda: model.predict([{"v": ["a", 30]}]), "mixes words and numbers"),
        (lambda: model.predict(["|a x", "", "|a y"]), "one answer"),
        (lambda: LinearRegressor(interactions=("user", "item")).fit([{"user": "a"}], [1]), "whole"),
    ]:
        with pytest.raises(ValueError, match=cause):
            attempt()


def test_a_failed_fit_leaves_an_adapter_as_it_was():
    adapter = LeveretClassifier().fit(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="1 class"):
        adapter.fit(np.eye(2), [0, 0])
    assert adapter.predict(np.eye(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("negative", [0, -1])
def test_a_model_of_the_commands_predicts_the_labels_that_it_learned(here, negative):
    (here / "data").write_text(f"1 | good\n{negative} | bad\n" * 5)
    ours("data --loss_function logistic -f model")
    ours("--no_stdin -i model -f again")
    for path in ("model", "again"):
        assert learners.load(path).predict(["| bad", "| good"]).tolist() == [negative, 1]
