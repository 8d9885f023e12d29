"""What a bandit does with bad logs, passes and sweeps, in Python and as a daemon."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import learners
from features.errors import InputError
from tests.learners.bandits.logs import log_for
from tests.learners.test_serving import service
from tests.learners.tools import assert_same_text, ours

ADF = "--cb_explore_adf -q ui"
GOOD = {ADF: "shared |u a\n0:1:0.5 |i b\n|i c\n\n", "--cb 3": "1:1:0.5 |u a\n"}
PROGRAM = """import Workspace
import json, os, sys
flags, events = json.loads(sys.argv[1])
workspace = Workspace(flags, quiet=True)
print(workspace.get_label_type().name, workspace.get_prediction_type().name)
for number, event in enumerate(events):
    if "--eval" not in flags:  # VW cannot predict then.
        answer = workspace.predict(event)
        print(type(answer), answer)
    parsed = workspace.parse(event)
    if "cbify" not in flags and not event.startswith("shared"):
        print([str(line.get_label()) for line in (parsed if "adf" in flags else [parsed])])
    workspace.learn(parsed if number % 2 else event)
    if number % 2:
        workspace.finish_example(parsed)
sys.stdout.flush()
os._exit(0)  # VW can abort while it frees its examples.
"""


def log(flags, count=60):
    return log_for(np.random.default_rng(0), flags, count)


def events_of(text, flags):
    return text.strip("\n").split("\n\n" if "adf" in flags else "\n")


@pytest.mark.parametrize(
    ("flags", "bad", "line", "cause"),
    [
        (ADF, "0:1:0 |i a\n\n", 5, "probability above 0"),
        (ADF, "|i a\n0:1:1.01 |i a\n\n", 6, "probability above 0"),
        (ADF, "0:1:1e-40 |i a\n\n", 5, "the least is 1e-15"),
        (ADF, "0:1 |i a\n\n", 5, "probability above 0"),
        (ADF, "0:nan:0.5 |i a\n\n", 5, "not a finite number"),
        (ADF, "0:1e39:0.5 |i a\n\n", 5, "not a finite number"),
        (ADF, "0:1:0.5 |i a\n|i b\n0:1:0.5 |i c\n\n", 7, "second action"),
        (ADF, "shared:1:0.5 |u a\n|i a\n\n", 5, "shared line has a cost"),
        (ADF, "0:1:0.5|i a\n\n", 5, "may be a label or a tag"),
        ("--cb 3", "4:1:0.5 |u a\n", 2, "action 4 is not from 1 to 3"),
        ("--cb 3", "0:1:0.5 |u a\n", 2, "action 0 is not from 1 to 3"),
        ("--cb 3", "1:1:0.5 7 |u a\n", 2, "action 7 is not from 1 to 3"),
        ("--cb 3", "1:1:0.5 2:1:0.5 |u a\n", 2, "second action"),
        ("--cb 3", "1:1 |u a\n", 2, "probability above 0"),
        ("--cb 3", "tea:1:0.5 |u a\n", 2, "not a whole number"),
    ],
)
def test_a_bad_event_is_refused_or_skipped(flags, bad, line, cause):
    Path("good").write_text(GOOD[flags] * 2)
    Path("bad").write_text(GOOD[flags] + bad + GOOD[flags])
    Path("model").write_text("the old model")
    with pytest.raises(InputError, match=f"^bad:{line}: .*{cause}"):
        ours(f"bad {flags} -f model")
    assert Path("model").read_text() == "the old model"
    ours(f"good {flags} -p expected")
    ours(f"bad {flags} -p actual --skip_bad_lines")
    first, second, _ = Path("expected").read_text().split("\n\n")
    assert Path("actual").read_text() == f"{first}\n\nnan\n\n{second}\n\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ccb_explore_adf", "conditional"),
        ("--slates", "slates"),
        ("--cats 4", "continuous"),
        ("--automl 3", "--sweep"),
        ("--cb 2 --cb_force_legacy", "since 8.11"),
        ("--cb_adf --epsilon 0.1", "--epsilon needs --cb_explore_adf"),
        ("--cb_explore_adf --bag 2 --softmax", "--softmax cannot go with --bag"),
        ("--cb_explore_adf --regcb --cb_type dr", "cannot go with --cb_type dr"),
        ("--cb_explore_adf --oaa 3", "cannot go with"),
        ("--cb_adf --nn 3", "--cb_adf cannot go with --nn"),
        ("--cb 2 --eval --cb_type dm", "biased"),
        ("--cb 300 -b 8", "need -b 9"),
        ("--cb_adf --metrics auc", "ips, snips, dr, and no auc"),
        ("--metrics ips", "no ips"),
    ],
)
def test_refused_flags(flags, cause):
    with pytest.raises(InputError, match=cause):
        ours(f"--no_stdin {flags}")


@pytest.mark.parametrize("flags", [f"{ADF} --cover 3", "--cb_explore 3 --bag 3 -q ui"])
def test_resuming_is_like_going_on(flags):
    events, end = events_of(log(flags), flags), "\n\n" if "adf" in flags else "\n"
    for name, part in ("whole", events), ("first", events[:30]), ("second", events[30:]):
        Path(name).write_text(end.join(part) + end)
    ours(f"whole {flags} -p expected")
    ours(f"first {flags} -p early -f model")
    ours("second -i model -p late")
    assert Path("early").read_text() + Path("late").read_text() == Path("expected").read_text()


def test_a_loaded_bandit_can_explore_otherwise_but_keeps_its_regressors():
    Path("log").write_text(log(ADF))
    ours("log --cb_adf -q ui -f plain")
    ours(f"log {ADF} --first 3 -f first")
    for name in "plain", "first":
        ours(f"log -t -i {name} --cb_explore_adf --softmax -p {name}.p")
    assert Path("plain.p").read_text() == Path("first.p").read_text()
    with pytest.raises(InputError, match="--cb_type is mtr in the model"):
        ours("log -i plain --cb_type dr")
    with pytest.raises(InputError, match="Workspace"):
        learners.load("plain")


def test_held_out_events_are_not_learned():
    events = events_of(log(ADF), ADF)
    Path("log").write_text("\n\n".join(events))
    Path("kept").write_text("\n\n".join(events[:40]))
    for name, flags in ("log", "--holdout_after 40"), ("kept", ""):
        ours(f"{name} {ADF} {flags} --predict_only_model --readable_model {name}.txt")
    assert Path("log.txt").read_text() == Path("kept.txt").read_text()


def test_a_sweep_in_lanes_gives_the_losses_of_separate_runs(capfd):
    Path("log").write_text(log(ADF, 200))
    ours(f"log {ADF} --sweep epsilon=0.1,0.5 --sweep l=0.02,1 -f best")
    rows = [row.split() for row in capfd.readouterr().out.splitlines()[1:-1]]
    assert len(rows) == 4
    for epsilon, rate, loss, *rest in rows:
        report = ours(f"log {ADF} --epsilon {epsilon} -l {rate} -f alone")
        assert float(re.search(r"average loss = (\S+)", report)[1]) == pytest.approx(
            float(loss), abs=1e-4
        )
        if "*" in rest:
            for name in "best", "alone":
                ours(f"log -i {name} -p {name}.p")
            assert_same_text(Path("best.p").read_text(), Path("alone.p").read_text())


@pytest.mark.parametrize(
    "flags", [ADF, "--cb_adf -q ui --cb_type dm", "--cb 3", "--cbify 3", "--cb 3 --eval"]
)
def test_the_workspace_takes_and_returns_what_vws_does(flags):
    pytest.importorskip("vowpalwabbit")
    given = json.dumps([flags, events_of(log(flags), flags)])
    outputs = (
        subprocess.check_output(
            [sys.executable, "-c", f"from {package} {PROGRAM}", given], text=True
        )
        for package in ("learners", "vowpalwabbit")
    )
    assert_same_text(*outputs)


@pytest.mark.parametrize("flags", [ADF, "--cb_adf -q ui --cb_type dm", "--cb 3", "--cbify 3"])
def test_the_daemon_answers_as_the_command_writes(flags):
    text, end = log(flags), "\n\n" if "adf" in flags else "\n"
    Path("log").write_text(text)
    ours(f"log {flags} -p expected")
    requests = [f"{event}{end}".encode() for event in events_of(text, flags)]
    with service(flags) as served:
        answers = [*map(served.answer, requests[:30]), served.answer(b"".join(requests[30:]))]
        refusal = served.answer(f"9:1:7 |u a{end}".encode())
    assert b"".join(answers).decode() == Path("expected").read_text()
    assert refusal.startswith(b"error") and refusal.endswith(b"\n\n") == ("cbify" not in flags)
