"""Times one Python interface on a VW file: ``python -m bench.python_calls NAME FILE``."""

from __future__ import annotations

import importlib
import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from features import FeatureHasher

PASSES = 5


def _classifier(choice: str, classes: int) -> Any:
    name, loss = choice.split("/")
    if name == "leveret":
        from learners import LogisticRegression

        return LogisticRegression(passes=PASSES, loss=loss)
    if name == "SGDClassifier":
        from sklearn.linear_model import SGDClassifier

        return SGDClassifier(
            loss.replace("logistic", "log_loss"), max_iter=PASSES, tol=None, random_state=0
        )
    from vowpalwabbit.sklearn import VWClassifier, VWMultiClassifier

    if classes == 2:
        return VWClassifier(passes=PASSES, loss_function=loss)
    return VWMultiClassifier(
        oaa=classes, passes=PASSES, bit_precision=22, convert_labels=False, loss_function=loss
    )


def time_fit(name: str, lines: list[str]) -> None:
    """Fit on four fifths of the lines, as unit rows of a sparse matrix; test on the rest."""
    from sklearn.preprocessing import normalize

    X = normalize(FeatureHasher(bits=17).to_scipy(lines).astype(np.float64))
    y, cut = np.array([int(line.split()[0]) for line in lines]), len(lines) * 4 // 5
    train, classes = X[:cut], len(set(y.tolist()))
    if name.startswith("leveret"):  # Loads the kernels, as importing loads a peer's code.
        _classifier(name, classes).fit(train[:500], y[:500])
    model = _classifier(name, classes)
    timed(lambda: model.fit(train, y[:cut]))
    print("accuracy =", np.mean(model.predict(X[cut:]) == y[cut:]))


def time_calls(package: str, method: str, lines: list[str]) -> None:
    workspace = importlib.import_module(package).Workspace("--quiet -q ui --loss_function logistic")
    call = getattr(workspace, method)
    for line in lines[:100]:
        workspace.learn(line)
    call(lines[0])
    timed(lambda: [call(line) for line in lines])
    print("prediction =", workspace.predict(lines[0]))


def time_events(package: str, text: str) -> None:
    """Predict and then learn each event of a bandit's log."""
    workspace = importlib.import_module(package).Workspace("--quiet --cb_explore_adf -q ui")
    events = [(re.sub(r"(?m)^0:\S+ ", "", event), event) for event in text.strip().split("\n\n")]

    def run(part: list[tuple[str, str]]) -> None:
        for request, logged in part:
            workspace.predict(request)
            workspace.learn(logged)

    run(events[:20])
    timed(lambda: run(events[20:]))
    print("prediction =", max(workspace.predict(events[0][0])))


def time_stream(package: str, lines: list[str]) -> None:
    """Predict and then learn dicts of eight numbers, as many as there are lines."""
    if package == "river":
        from river import linear_model, preprocessing

        model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    else:
        model = importlib.import_module(package).LogisticRegression()
    random = np.random.default_rng(0)
    numbers, weights = random.normal(size=(len(lines), 8)), random.normal(size=(2, 8))
    drift = np.linspace(0, 1, len(lines))[:, None]
    scores = (numbers * (weights[0] * drift + weights[1] * (1 - drift))).sum(axis=1)
    rows = [dict(zip("abcdefgh", row)) for row in (numbers * np.logspace(-2, 3, 8) + 7).tolist()]
    examples = [*zip(rows, (scores + random.logistic(size=len(lines)) / 4 > 0).tolist())]
    right = []

    def run(part: list[tuple[dict[str, float], bool]]) -> None:
        for row, label in part:
            right.append(model.predict_one(row) == label)
            model.learn_one(row, label)

    run(examples[:100])
    timed(lambda: run(examples[100:]))
    print("accuracy =", np.mean(right))


def timed(work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print("seconds =", time.perf_counter() - start)


def main(name: str, path: str) -> None:
    with open(path, encoding="utf-8") as file:
        lines = file.read().splitlines()
    if name.endswith(":stream"):
        time_stream(name.partition(":")[0], lines)
    elif name.endswith(":events"):
        time_events(name.partition(":")[0], "\n".join(lines))
    elif ":" in name:
        package, method = name.split(":")
        time_calls(package, method, lines)
    else:
        time_fit(name, lines)
    sys.stdout.flush()
    os._exit(0)  # VW can abort while it frees its examples.


if __name__ == "__main__":
    main(*sys.argv[1:])
