"""Times one way to learn from a table: ``python -m bench.table_calls TASK WHO DATA``."""

from __future__ import annotations

import functools
import itertools
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.python_calls import timed
from bench.real_tables import TABLES
from features.files import read_bytes
from learners import LinearRegressor, LogisticRegression, MultiLabelClassifier

#: fastText's defaults learn little from so few documents. These are its tutorial's.
_FASTTEXT = ["-wordNgrams", "2", "-epoch", "25", "-lr", "1.0", "-thread", "2", "-verbose", "0"]
_MANY_ROWS = 9000


class TunedTrees:
    """LightGBM, with its leaves and its number of trees chosen on a held-out fifth."""

    def __init__(self, has_classes: bool) -> None:
        import lightgbm

        self._kind = functools.partial(
            lightgbm.LGBMClassifier if has_classes else lightgbm.LGBMRegressor,
            learning_rate=0.04,
            colsample_bytree=0.7,
            min_child_samples=10,
            n_jobs=1,  # More threads would only add CPU time.
            verbose=-1,
        )
        self._stopping = functools.partial(lightgbm.early_stopping, 50, verbose=False)

    def fit(self, X: Any, y: Any) -> Any:
        held, trials = np.random.default_rng(0).random(len(X)) < 0.2, []
        for leaves in (4, 12, 31):
            model = self._kind(num_leaves=leaves, n_estimators=3000)
            model.fit(
                X[~held], y[~held], eval_set=[(X[held], y[held])], callbacks=[self._stopping()]
            )
            trials.append(
                (min(model.best_score_["valid_0"].values()), leaves, model.best_iteration_)
            )
        _, leaves, trees = min(trials)
        return self._kind(num_leaves=leaves, n_estimators=trees).fit(X, y)


def model_for(who: str, has_classes: bool) -> Any:
    if who == "LightGBM":
        return TunedTrees(has_classes)
    if who == "EBM":
        from interpret import glassbox

        kind = "Classifier" if has_classes else "Regressor"
        return getattr(glassbox, f"ExplainableBoosting{kind}")(n_jobs=1)
    parameters = {"bins": None, "interactions": ()} if who == "linear" else {}
    return (LogisticRegression if has_classes else LinearRegressor)(**parameters)


def for_peers(X: Any) -> Any:
    """The frame with dates as numbers, and other strings as categories."""
    for name in X.select_dtypes(exclude=["number", "bool"]):
        dates = pd.to_datetime(X[name], format="ISO8601", errors="coerce")
        X = X.assign(
            **{name: dates.astype("int64") if dates.notna().all() else X[name].astype("category")}
        )
    return X


def held_out_loss(model: Any, X: Any, y: Any) -> float:
    if not hasattr(model, "classes_"):
        return float(np.mean((model.predict(X) - y) ** 2))
    chances = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return float(-np.log(np.maximum(chances, np.finfo(float).eps)).mean())


def splits(name: str, is_for_peer: bool = False) -> Iterator[tuple[Any, Any, Any, Any]]:
    """X and y to fit on, and a third of them to test on. A small table gets all three folds."""
    frame, label = TABLES[name]()
    frame = frame.dropna(subset=label)
    X, y, folds = (
        frame.drop(columns=label),
        frame[label],
        np.random.default_rng(0).permutation(len(frame)) % 3,
    )
    X = for_peers(X) if is_for_peer else X
    for fold in range(3 if len(X) < _MANY_ROWS else 1):
        yield X[folds != fold], y[folds != fold], X[folds == fold], y[folds == fold]


def time_fit(who: str, name: str, folds: str = "3") -> None:
    """The mean CPU time of a fit, and the mean held-out loss."""
    seconds, losses = list[float](), []
    for X, y, later, later_y in itertools.islice(
        splits(name, who in ("LightGBM", "EBM")), int(folds)
    ):
        model = model_for(who, y.dtype.kind not in "fi" or y.nunique() == 2)
        if who in ("leveret", "linear") and not seconds:  # As importing loads a peer's code.
            model.fit(X[:: len(X) // 200], y[:: len(X) // 200])
        start = time.process_time()
        model = model.fit(X, y)
        seconds.append(time.process_time() - start)
        losses.append(held_out_loss(model, later, later_y))
    print("seconds =", np.mean(seconds), "\nloss =", np.mean(losses))


def time_generated(who: str, rows: str, columns: str) -> None:
    """A large table of numbers, of which a few have curves and a pair."""
    random = np.random.default_rng(0)
    X = random.normal(size=(int(rows) + 10_000, int(columns)))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + random.normal(size=len(X))
    start = time.process_time()
    model = model_for(who, False).fit(X[10_000:], y[10_000:])
    print("seconds =", time.process_time() - start)
    print("loss =", held_out_loss(model, X[:10_000], y[:10_000]))


def time_labels(who: str, path: str) -> None:
    """Lines of labels, a tab and a text. The last quarter is held out, for micro-averaged F1."""
    from sklearn import feature_extraction, metrics, multiclass, preprocessing, svm
    from sklearn.pipeline import make_pipeline

    lines = (line.split("\t") for line in read_bytes(path).decode().splitlines())
    labels, texts = zip(*((names.split(), text) for names, text in lines))
    count, has_sets = len(texts) * 3 // 4, max(map(len, labels)) > 1
    y = preprocessing.MultiLabelBinarizer().fit_transform(labels) if has_sets else np.ravel(labels)
    if who == "leveret":
        X = pd.DataFrame({"text": texts})
        model = (MultiLabelClassifier if has_sets else LogisticRegression)().fit(X[:900], y[:900])
    else:
        X, machine = texts, svm.LinearSVC()
        words = feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        model = make_pipeline(
            words, multiclass.OneVsRestClassifier(machine) if has_sets else machine
        )
    timed(lambda: model.fit(X[:count], y[:count]))
    print("F1 =", metrics.f1_score(y[count:], model.predict(X[count:]), average="micro"))


def documents(path: Path) -> tuple[Any, Any]:
    """VW text as a frame with one column."""
    labels, _, words = zip(
        *(line.partition(" ") for line in read_bytes(path).decode().splitlines())
    )
    return pd.DataFrame(
        {"text": pd.Series(words).str.replace(r"\|\S* ", "", regex=True)}
    ), np.array(labels)


def time_text(who: str, train: str, test: str) -> None:
    (X, y), (later, later_y) = documents(Path(train)), documents(Path(test))
    if who == "leveret":
        model = LogisticRegression().fit(X[:500], y[:500])
        timed(lambda: model.fit(X, y))
        print("accuracy =", model.score(later, later_y))
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, texts, labels in (("train", X, y), ("test", later, later_y)):
            Path(folder, name).write_text("".join("__label__" + labels + " " + texts.text + "\n"))
        command = ["fasttext", "supervised", "-input", "train", "-output", "model", *_FASTTEXT]
        timed(lambda: subprocess.check_call(command, cwd=folder))
        report = subprocess.check_output(["fasttext", "test", "model.bin", "test"], cwd=folder)
    print("accuracy =", report.split()[3].decode())


def time_dicts(_who: str, name: str) -> None:
    X, y, later, _ = next(splits(name))
    model, rows = (
        LogisticRegression().fit(X[:20_000], y[:20_000]),
        later[:10_000].to_dict("records"),
    )
    model.predict(rows[:1])
    timed(lambda: [model.predict([row]) for row in rows])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[f"time_{sys.argv[1]}"](*sys.argv[2:])
