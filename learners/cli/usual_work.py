"""This module lists the usual work, and does it on made-up data so that its kernels are compiled.

``leveret --compile`` does this to fill the cache, and ``make wheel`` ships the result. A kernel is
compiled anew for each type of argument and each width of vector, so the list repeats a command for
every kind of data that leads to other code.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import learners
from features.objects import Centres, SparseRows
from learners import LDFClassifier, LinearRegressor, Workspace
from learners.cli import run
from learners.console import run_command

#: Each of these numbers of classes has its own shape of weight table: see `model.block_width`.
_CLASS_COUNTS = (2, 4, 8, 16, 32)
_WORDS = ("sunny", "damp", "quiet", "noisy", "new", "old", "large", "small", "green", "grey")


class MadeUpData:
    """A `MadeUpData` makes up ``rows`` examples, whose labels tell one of ``classes`` classes."""

    def __init__(self, classes: int, rows: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.labels = random.permutation(rows) % classes + 1
        self.numbers = random.normal(self.labels[:, None], size=(rows, 3)).round(2)
        self.texts = [" ".join(words) for words in random.choice(_WORDS, (rows, 8))]
        self.columns: dict[str, Any] = {
            "area": self.numbers[:, 0],
            "rooms": random.integers(1, 500, rows),
            "town": random.choice(_WORDS, rows).tolist(),
            "listed": (np.datetime64("2022-01-01") + np.arange(rows)).astype(str).tolist(),
            "remarks": self.texts,
        }
        self.dicts = [dict(zip(self.columns, row)) for row in zip(*self.columns.values())]

    def write_text(self, label: str) -> None:
        """Write ``words.vw``, whose values are all 1, and ``numbers.vw``, which has others too.

        ``label`` is the format of an example's start, which may refer to its class as ``{0}``.
        """
        end = "\n\n" if "\n" in label else "\n"
        for name, value in (("words", "="), ("numbers", ":")):
            lines = (
                f"{label.format(number)} |w {text} |n x{value}{numbers[0]}{end}"
                for number, text, numbers in zip(self.labels, self.texts, self.numbers)
            )
            Path(f"{name}.vw").write_text("".join(lines), "utf-8")

    def write_table(self, labels: Any) -> None:
        rows = [[*self.columns, "y"], *zip(*self.columns.values(), labels)]
        Path("table.csv").write_text("\n".join(",".join(map(str, row)) for row in rows), "utf-8")


def _leveret(command: str) -> None:
    run(command.split())


def _leveret_smt(command: str) -> bytes:
    words = [sys.executable, "-P", "-m", "smt", *command.split()]
    return subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout


def _learn_text(task: str, label: str, made_up: MadeUpData) -> None:
    made_up.write_text(label)
    for data in ("words.vw", "numbers.vw"):
        _leveret(f"{data} {task} -f model -p predictions")
        _leveret(f"{data} -i model -f model")
        _leveret(f"{data} -t -i model -p predictions -r scores")
        _leveret(f"{data} {task} -q wn --cubic wwn --ngram 2 --passes 2 -c --l1 1e-9 -f model")
        _leveret(f"{data} -t -i model -p predictions")
        _leveret("--no_stdin -i model --export_vw model.vw")
        _leveret(f"{data} -t -i model.vw -p predictions")
        example = Path(data).read_text("utf-8").split("\n\n" if "\n" in label else "\n")[0]
        with Workspace(f"{task} --quiet") as workspace:
            workspace.learn(example)
            workspace.predict(example)


def _learn_table(labels: Any, made_up: MadeUpData) -> None:
    made_up.write_table(labels)
    _leveret("table.csv --label y -f model")
    _leveret("table.csv -t -i model -p predictions")


def _fit(estimator: str, labels: Any, made_up: MadeUpData) -> None:
    arrays = made_up.numbers, made_up.numbers.astype(np.float32), made_up.numbers > 1
    words = [text.split() for text in made_up.texts]
    for data in (*arrays, words, made_up.dicts, pa.table(made_up.columns)):
        model = getattr(learners, estimator)().fit(data, labels)
        model.predict(data)
        model.save("model")
        model = learners.load("model")
        getattr(model, "predict_proba", model.predict)(data)


def _regress(made_up: MadeUpData) -> None:
    _learn_text("", "{0}.5", made_up)
    _learn_table(made_up.numbers[:, 1], made_up)
    _fit("LinearRegressor", made_up.numbers[:, 1], made_up)
    # This is the one kernel that only SciPy's matrices need, and SciPy may not be installed.
    Centres([0], [1.0]).subtracted_from_rows(SparseRows(np.ones(1), np.arange(1), np.arange(2)))


def _learn_large_tables(made_up: MadeUpData) -> None:
    """Learn tables so large that they are parsed by a kernel, and validated on fewer folds."""
    _learn_table(made_up.numbers[:, 1], made_up)
    for columns in (10, 30):
        LinearRegressor().fit(np.tile(made_up.numbers, columns), made_up.labels)


def _learn_curves(made_up: MadeUpData) -> None:
    """Learn labels that no line fits, with few classes and with many."""
    wave = np.sin(4 * made_up.numbers[:, 0])
    for numbers in (made_up.numbers, made_up.numbers.astype(np.float32)):
        LinearRegressor().fit(numbers, wave).predict(numbers)
        for classes in (2, 3, 5):
            labels = np.digitize(wave, np.linspace(-1, 1, classes + 1)[1:-1])
            learners.LogisticRegression().fit(numbers, labels).predict(numbers)


def _tell_two_classes_apart(made_up: MadeUpData) -> None:
    made_up.labels = made_up.labels % 2 * 2 - 1
    _learn_text("--loss_function logistic --link logistic", "{0}", made_up)
    _learn_text("--loss_function hinge --binary", "{0}", made_up)
    _learn_table(made_up.labels, made_up)
    _fit("LogisticRegression", made_up.labels, made_up)


def _classify(made_up: MadeUpData) -> None:
    task, names = f"--oaa {made_up.labels.max()}", [f"class{label}" for label in made_up.labels]
    _learn_text(task, "{0}", made_up)
    _learn_text(f"{task} --loss_function logistic --probabilities", "{0}", made_up)
    _learn_table(names, made_up)
    for estimator in ("LogisticRegression", "OneAgainstAll"):
        _fit(estimator, names, made_up)


def _learn_streams(made_up: MadeUpData) -> None:
    """Learn dicts one at a time. The classifier meets every number of classes on its way."""
    for model in (LinearRegressor(), learners.LogisticRegression()):
        for row, label in zip(made_up.dicts, made_up.labels):
            model.predict_one(row)
            model.learn_one(row, label)


def _weigh_costs(made_up: MadeUpData) -> None:
    _learn_text(f"--csoaa {made_up.labels.max()}", "{0}:0.5 1:1", made_up)
    costs = abs(made_up.labels[:, None] - np.unique(made_up.labels))
    _fit("CostSensitiveOneAgainstAll", costs, made_up)


def _rank_candidates(made_up: MadeUpData) -> None:
    groups = [[text.split()[:4], text.split()[4:]] for text in made_up.texts]
    LDFClassifier().fit(groups, abs(made_up.numbers[:, :2]).tolist()).predict(groups)
    for mode in ("m", "mc"):
        _learn_text(f"--csoaa_ldf {mode}", "shared |s a{0}\n1:0 |w b\n2:1", made_up)


def _explore(made_up: MadeUpData) -> None:
    _learn_text("--cb_explore_adf", "shared |s a{0}\n|w b\n0:1:0.5", made_up)
    Path("log.json").write_text('{"_multi":[{"a":1,"_label":"0:1:0.5"},{"b":1}]}', "utf-8")
    _leveret("log.json --json --cb_explore_adf --metrics dr")


def _score_and_rerank(_: MadeUpData) -> None:
    _leveret_smt("demo --write lists")
    train, test = "lists/train.nbest -r lists/train.ref", "lists/test.nbest"
    dev = "--dev lists/dev.nbest --dev-ref lists/dev.ref"
    # Lists without alignments are aligned to the source by a model.
    lines = Path("lists/train.nbest").read_text("utf-8").splitlines()
    Path("bare").write_text("\n".join("|||".join(line.split("|||")[:4]) for line in lines), "utf-8")
    Path("merged").write_bytes(_leveret_smt("merge lists/train.a lists/train.b lists/train.c"))
    for command in (
        "rerank train merged -r lists/train.ref -s lists/train.src -o model",
        "rerank train bare -r lists/train.ref -s lists/train.src -o model",
        "score lists/test.a -r lists/test.ref --baseline lists/test.b",
        f"oracle {test} -r lists/test.ref",
        f"rerank mbr {test}",
        f"rerank train {train} --metric chrf -o model",
        f"rerank apply model {test}",
        f"rerank train {train} -s lists/train.src {dev} --dev-source lists/dev.src -o model",
        f"rerank apply model {test} -s lists/test.src --nbest",
    ):
        _leveret_smt(command)


class Job(NamedTuple):
    """A `Job` is a part of the usual work, with the size of the data that it needs."""

    work: Callable[[MadeUpData], None]
    classes: int = 2
    rows: int = 400

    def do(self, seed: int = 0) -> None:
        """Do the work in the current folder, which should be empty."""
        self.work(MadeUpData(self.classes, self.rows, seed))


USUAL_WORK = {
    "scoring and reranking": Job(_score_and_rerank),
    "regression": Job(_regress),
    "two classes": Job(_tell_two_classes_apart),
    "curves and pairs": Job(_learn_curves, rows=1000),
    "large tables": Job(_learn_large_tables, rows=40_000),
    "learn_one": Job(_learn_streams, max(_CLASS_COUNTS)),
    "--csoaa_ldf": Job(_rank_candidates),
    "--cb_explore_adf": Job(_explore),
    **{f"--oaa {count}": Job(_classify, count) for count in _CLASS_COUNTS},
    **{f"--csoaa {count}": Job(_weigh_costs, count) for count in _CLASS_COUNTS},
}


def _do_share(number: int, count: int, scratch: Path) -> None:
    """Do every ``count``-th job, from job ``number`` on, each in a new folder in ``scratch``."""
    for at, (name, job) in [*enumerate(USUAL_WORK.items())][number::count]:
        (folder := scratch / str(at)).mkdir()
        with contextlib.chdir(folder):
            job.do()
        print(f"  ready: {name}", flush=True)


if __name__ == "__main__":
    run_command(lambda: _do_share(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])))
