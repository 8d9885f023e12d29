"""Text with many labels: the threshold, the calibration and `predict_top`."""

import copy

import numpy as np
import pytest
from sklearn import metrics

from features import InputError
from learners import CostSensitiveOneAgainstAll, LogisticRegression, MultiLabelClassifier
from learners.training import cross_validation


@pytest.mark.parametrize("is_solved", [True, False])
def test_the_threshold_raises_f1_and_leaves_the_probabilities_calibrated(is_solved, monkeypatch):
    monkeypatch.setattr(cross_validation, "MOST_WEIGHTS", 10**6 * is_solved)
    rng = np.random.default_rng(0)
    topics = rng.integers(30, size=4000)
    X = [[f"w{topic}", f"noise{rng.integers(20)}"] for topic in topics]
    y = np.eye(30, dtype=int)[
        np.where(rng.random(4000) < 0.45, topics, rng.integers(30, size=4000))
    ]
    model = MultiLabelClassifier().fit(X[:3000], y[:3000])
    predicted, chances = model.predict(X[3000:]), model.predict_proba(X[3000:])
    f1, plain = (
        metrics.f1_score(y[3000:], rows, average="micro") for rows in (predicted, chances > 0.5)
    )
    assert predicted.any(axis=1).all() and f1 > max(0.4, plain)
    assert chances.mean() == pytest.approx(y.mean(), rel=0.25)
    assert (copy.deepcopy(model).predict(X[3000:]) == predicted).all()
    assert (model.predict_top(X[3000:], 1)[:, 0] == chances.argmax(axis=1)).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_predict_top_ranks_the_classes(classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 3)), rng.choice([*"abcd"[:classes]], 60)
    model = LogisticRegression(l2=0.01).fit(X, y)
    assert (
        model.predict_top(X, 3) == model.classes_[np.argsort(-model.predict_proba(X))[:, :3]]
    ).all()
    costly = CostSensitiveOneAgainstAll().fit(X, rng.random((60, classes)))
    assert (costly.predict_top(X, k=1)[:, 0] == costly.predict(X)).all()
    with pytest.raises(InputError, match="k must be"):
        model.predict_top(X, 0)
