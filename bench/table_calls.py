"""Times one way to learn from a table: ``python -m bench.table_calls TASK WHO DATA``."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.python_calls import timed
from bench.real_tables import TABLES
from features.files import read_bytes
from learners import LinearRegressor, LogisticRegression

#: fastText's defaults learn little from so few documents. These are its tutorial's.
_FASTTEXT = ["-wordNgrams", "2", "-epoch", "25", "-lr", "1.0", "-thread", "2", "-verbose", "0"]
_SPLITS, _MANY_ROWS = 5, 20_000


def pipeline(X: Any, has_classes: bool) -> Any:
    """What a careful user of scikit-learn writes."""
    from sklearn import compose, impute, linear_model, preprocessing
    from sklearn.pipeline import make_pipeline

    numbers = list(X.select_dtypes("number"))
    columns = compose.make_column_transformer(
        (
            make_pipeline(impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()),
            numbers,
        ),
        (
            preprocessing.OneHotEncoder(handle_unknown="ignore"),
            [column for column in X if column not in numbers],
        ),
    )
    if has_classes:
        return make_pipeline(
            columns, linear_model.LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
        )
    # Its default, leave-one-out, needs a dense matrix of rows or columns squared.
    return make_pipeline(
        columns, linear_model.RidgeCV(np.logspace(-4, 4, 10), cv=5 if len(X) > 100_000 else None)
    )


def held_out_loss(model: Any, X: Any, y: Any) -> float:
    if not hasattr(model, "classes_"):
        return float(np.mean((model.predict(X) - y) ** 2))
    chances = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return float(-np.log(np.maximum(chances, np.finfo(float).eps)).mean())


def split(name: str, seed: int) -> tuple[Any, Any, Any, Any]:
    """X and y to fit on, and a quarter of them to test on."""
    frame, label = TABLES[name]()
    frame = frame.dropna(subset=label)
    is_test = np.random.default_rng(seed).random(len(frame)) < 0.25
    X, y = frame.drop(columns=label), frame[label]
    return X[~is_test], y[~is_test], X[is_test], y[is_test]


def time_fit(who: str, name: str) -> None:
    """The mean over some splits of a small table, since the loss on one is noisy."""
    seconds, losses = [], []
    for seed in range(_SPLITS):
        X, y, later, later_y = split(name, seed)
        has_classes = y.dtype.kind not in "fi"
        model = (LogisticRegression if has_classes else LinearRegressor)()
        if who == "leveret" and not seed:  # Loads the kernels, as importing loads a peer's code.
            model.fit(X[:: len(X) // 100], y[:: len(X) // 100])
        model = model if who == "leveret" else pipeline(X, has_classes)
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
        losses.append(held_out_loss(model, later, later_y))
        if len(X) > _MANY_ROWS:
            break
    print("seconds =", np.mean(seconds), "\nloss =", np.mean(losses))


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
    X, y, later, _ = split(name, 0)
    model, rows = (
        LogisticRegression().fit(X[:20_000], y[:20_000]),
        later[:10_000].to_dict("records"),
    )
    model.predict(rows[:1])
    timed(lambda: [model.predict([row]) for row in rows])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[f"time_{sys.argv[1]}"](*sys.argv[2:])
