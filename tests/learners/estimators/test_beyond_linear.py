"""The hidden layer, factors and several labels, from Python."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model
from sklearn.multiclass import OneVsRestClassifier

import learners
from learners import LinearRegressor, LogisticRegression, MultiLabelClassifier
from tests.learners.tools import LINEAR, ours


def test_a_hidden_layer_learns_what_no_line_can(tmp_path):
    X = np.random.default_rng(0).normal(2000, 30, size=(4000, 2))
    y = (X[:, 0] > 2000) ^ (X[:, 1] > 2000)
    assert LogisticRegression(**LINEAR).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) < 0.65
    LogisticRegression(hidden_units=8).fit(X[:3000], y[:3000]).save(tmp_path / "model")
    model = learners.load(tmp_path / "model")
    assert model.score(X[3000:], y[3000:]) > 0.9
    with pytest.raises(ValueError, match="only a linear model"):
        model.top_features()


def test_factors_predict_pairs_that_were_never_seen():
    rng = np.random.default_rng(0)
    tastes, traits = rng.normal(size=(2, 120, 2))
    users, items = np.divmod(rng.permutation(120 * 120)[:9000], 120)
    ratings = pd.DataFrame({"user": users, "item": items}).astype("category")
    ratings["stars"] = 3 + (tastes[users] * traits[items]).sum(axis=1)
    train, test, pair = ratings[:8000], ratings[8000:], [("user", "item")]
    assert LinearRegressor(interactions=pair).fit(train, "stars").score(test, test.stars) < 0.1
    model = LinearRegressor(interactions=pair, factors=4).fit(train, "stars")
    assert model.score(test, test.stars) > 0.8
    assert model.predict(test[:1].to_dict("records")) == model.predict(test)[0]


def test_several_labels_equal_a_logistic_regression_for_each():
    X, y = datasets.make_multilabel_classification(200, random_state=0)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(C=0.5, tol=1e-9)).fit(X, y)
    model = MultiLabelClassifier(l2=0.01).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    np.testing.assert_array_equal(model.predict(X), theirs.predict(X))


def test_the_commands_models_of_several_labels_and_of_tournaments_load(here):
    (here / "sets").write_text("0,2 | a\n1 | b\n" * 9)
    ours("sets --multilabel_oaa 3 -f model")
    for model in (learners.load("model"), MultiLabelClassifier().fit("sets")):
        assert model.predict(["| a", "| b"]) == [[0, 2], [1]]
    (here / "classes").write_text("3 | a\n1 | b\n2 | c\n" * 9)
    ours("classes --ect 3 -f model")
    assert learners.load("model").predict(["| a", "| b"]).tolist() == [3, 1]


def test_the_commands_model_of_pairs_loads(here):
    (here / "groups").write_text("1:1 | a\n2:0 | b\n\n" * 9)
    ours("groups --wap_ldf m -f model")
    assert learners.load("model").predict([[["a"], ["b"]], [["b"], ["a"]]]).tolist() == [1, 0]


def test_the_accuracy_of_several_labels_counts_whole_sets():
    X, y = datasets.make_multilabel_classification(200, random_state=0)
    model = MultiLabelClassifier(l2=0.01, metrics="accuracy")
    model.fit(X[:150], y[:150], validation=(X[150:], y[150:]))
    expected = (model.predict(X[150:]) == y[150:]).all(axis=1).mean()
    assert model.metrics_["accuracy"] == pytest.approx(expected)
