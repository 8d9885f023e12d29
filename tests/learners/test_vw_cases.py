"""Command sequences over the files of VW's own test suite."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from features.errors import InputError
from tests.learners.tools import assert_same_text, numbers_in, ours, vw

pytestmark = pytest.mark.shipped
CASES_FILE = Path(__file__).parents[3] / "shared/data/vw-cases/cases.json"
CASES = json.loads(CASES_FILE.read_text()) if CASES_FILE.exists() else [{"id": "absent"}]


def cases(select):
    chosen = [case for case in CASES if select(case.get("differs", ""))] or CASES[:1]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case["id"])


@pytest.fixture
def predictions(shared_data, tmp_path, monkeypatch):
    def run(program, steps, edit=None):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for file in (shared_data / "vw-cases/files").iterdir():
            if file.name in str(steps):
                shutil.copyfile(file, folder / file.name)
        monkeypatch.chdir(folder)
        if edit:
            edit(folder)
        reports = [program(step) for step in steps]
        return (folder / "pred.txt").read_text(), reports

    return run


@cases(lambda differs: not differs)
def test_predictions_match_vw(predictions, case):
    assert_same_text(predictions(ours, case["steps"])[0], predictions(vw, case["steps"])[0])


@cases(lambda differs: "refused" in differs)
def test_impossible_labels_are_refused(predictions, case):
    with pytest.raises(InputError, match=r":\d+: .*(class|hinge)"):
        predictions(ours, case["steps"])


@cases(lambda differs: "negative class" in differs)
def test_zero_is_what_vw_makes_of_minus_one(predictions, case):
    def relabel(folder):
        data = folder / case["steps"][0][1]
        lines = data.read_text().splitlines(keepends=True)
        data.unlink()
        data.write_text(
            "".join("-1" + line[1:] if line.startswith("0 ") else line for line in lines)
        )

    assert_same_text(
        predictions(ours, case["steps"])[0], predictions(vw, case["steps"], relabel)[0]
    )


@cases(lambda differs: "best pass" in differs)
def test_the_best_pass_is_vws_model_after_that_pass(predictions, case):
    train, test = case["steps"]
    actual, (report, _) = predictions(ours, case["steps"])
    at = train.index("--passes") + 1

    def vw_stopped_after(passes):
        return predictions(vw, [[*train[:at], str(passes), *train[at + 1 :]], test])

    def held_out_loss(text):
        return float(text.split("average loss = ")[1].split()[0])

    # VW reports the best loss so far, so the first run to reach ours ends on the best pass.
    for passes in range(2, int(train[at]) + 1):
        expected, (trained, _) = vw_stopped_after(passes)
        if held_out_loss(trained.stderr) == pytest.approx(held_out_loss(report), abs=1e-5):
            break
    if passes == 2 and not np.allclose(numbers_in(actual), numbers_in(expected), atol=1e-4):
        # Pass 1 was best; with a patience of 1, VW keeps it too.
        patient = [*train, "--early_terminate", "1"]
        expected, _ = predictions(vw, [patient, test])
    assert_same_text(actual, expected)


@cases(lambda differs: "remembers" in differs)
def test_a_model_remembers_what_vw_must_be_told_again(predictions, case):
    first, second = case["steps"]
    actual, _ = predictions(ours, case["steps"])
    if "--oaa" in first:  # VW forgets state that no flag restores: compare with one run.
        passes = [*first, "--passes", "2", "-c", "--holdout_off", "-p", "pred.txt"]
        lines = predictions(vw, [passes])[0].splitlines(keepends=True)
        expected = "".join(lines[len(lines) // 2 :])
    else:
        forgotten = ("--l1", "--l2", "--ftrl_alpha", "--ftrl_beta")
        again = [
            word
            for at, flag in enumerate(first)
            if flag in forgotten
            for word in first[at : at + 2]
        ]
        expected, _ = predictions(vw, [first, [*second, *again]])
    assert_same_text(actual, expected)
