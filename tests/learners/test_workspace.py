import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from learners import Workspace
from tests.learners.tools import ours, random_examples

# One program for both packages, which differs in its import alone.
PROGRAM = """import Workspace
import json, os, sys
workspace, answers = Workspace(sys.argv[1], quiet=True), []
for example in json.loads(sys.argv[2]):
    answers.append(workspace.predict(example))
    workspace.learn(example)
print(json.dumps(answers), flush=True)
os._exit(0)  # VW can abort while it frees its examples.
"""


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("regression", "-q :: --ngram 2"),
        ("binary", "--loss_function logistic --link logistic"),
        ("oaa", "--oaa 3"),
        ("oaa", "--oaa 3 --probabilities --loss_function logistic"),
        ("csoaa", "--csoaa 3"),
        ("ldf", "--csoaa_ldf mc -q ac"),
        ("ldf", "--csoaa_ldf m --csoaa_rank"),
        ("ldf", "--csoaa_ldf mc --probabilities"),
    ],
)
def test_it_answers_as_vws_workspace_does(task, flags):
    text = random_examples(np.random.default_rng(0), task, unlabeled=0).strip("\n")
    examples = [it.split("\n") for it in text.split("\n\n")] if task == "ldf" else text.split("\n")
    for group in examples if "--csoaa_rank" in flags else ():  # VW's list is indexed by id.
        first = int(group[0].startswith("shared"))
        group[first:] = [f"{at}{line[1:]}" for at, line in enumerate(group[first:])]
    actual, expected = (
        json.loads(
            subprocess.check_output(
                [sys.executable, "-c", f"from {package} {PROGRAM}", flags, json.dumps(examples)]
            )
        )
        for package in ("learners", "vowpalwabbit")
    )
    for ours_, theirs in zip(actual, expected, strict=True):
        assert ours_ == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("writes", [False, True])
def test_it_equals_the_command(here, writes, capsys):
    lines = random_examples(np.random.default_rng(0), "regression").splitlines()
    lines.insert(9, "1 |a " + " ".join(f"long{it}" for it in range(20_000)) + "|b " + "x " * 40)
    (here / "data").write_text("\n".join(lines))
    report = ours("data -q ab -f expected -p expected.p --predict_only_model")
    with Workspace(
        q=["ab"], f="actual", p="actual.p" if writes else None, predict_only_model=True
    ) as it:
        for line in lines:
            it.learn(line)
    assert (here / "actual").read_bytes() == (here / "expected").read_bytes()
    assert capsys.readouterr().err.split("\nfinished")[1] == report.split("\nfinished")[1]
    if writes:
        assert (here / "actual.p").read_text() == (here / "expected.p").read_text()


def test_it_trains_on_a_file_saves_and_resumes(here):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "regression"))
    first = Workspace("-d data --passes 20 --quiet")
    first.save("model")
    second = Workspace(i="model", quiet=True)
    for workspace in (first, second):
        workspace.learn("1 |a red")
    assert first.predict("|a red") == second.predict("|a red") != 0


def test_bad_examples_are_refused_and_harmless():
    workspace = Workspace("--oaa 2 --indexing 1 --quiet")
    for line in ("1 | a", "2 | b"):
        workspace.learn(line)
    for line, cause in [("7 | a", "class 7"), ("1 | a:1,5", "comma"), ("1 | a\n2 | b", "holds 2")]:
        with pytest.raises(ValueError, match=cause):
            workspace.learn(line)
    assert [workspace.predict(it) for it in ("| a", "| b")] == [1, 2]
    workspace.finish()
    with pytest.raises(ValueError, match="finished"):
        workspace.predict("| a")


def test_threads_can_share_it_and_dropping_it_saves(here):
    workspace = Workspace("--quiet -f model")
    for line in ("1 | a", "-1 | b"):
        workspace.learn(line)
    lines = ["| a", "| b"] * 3000
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(workspace.predict, lines)) == list(map(workspace.predict, lines))
    del workspace
    gc.collect()
    assert Workspace("--quiet -i model").predict("| a") > 0
