"""The learners beyond the linear model, beside the installed VW.

Each pair of a task and a stack of reductions is a kernel to compile, so cases share them.
"""

import re
import struct

import numpy as np
import pytest

from bench.suites.learners import rings
from features.errors import InputError
from learners import Workspace
from learners.vw.binary import add_to_checksum
from tests.learners.tools import assert_same_text, numbers_in, ours, random_examples, vw

LOGISTIC, PASSES = "--loss_function logistic", "-c -k --holdout_off --passes"
LEARNERS = {
    "nn": ("regression", "--nn 5 --inpass"),
    "lrq": ("regression", "--lrq ab3 --lrq ac2"),
    "lrqfa": ("regression", "--lrqfa ab3"),
    "rank": ("regression", "--rank 3 -q ab -l 0.1 -b 10"),
    "bootstrap": ("regression", "--bootstrap 5"),
    "ect": ("oaa", "--ect 7 --error 2"),
    "multilabel": ("labels", "--multilabel_oaa 7"),
    "wap": ("ldf", "--wap_ldf m"),
    "pistol": ("regression", "--pistol"),
}
CASES = [
    *LEARNERS.values(),
    ("regression", "--nn 7 --random_seed 5 --noconstant"),
    ("regression", "--nn 5 --inpass -b 8"),
    ("regression", f"--nn 6 --l2 1e-5 {PASSES} 2"),
    ("binary", f"--nn 6 --dropout {LOGISTIC} --link logistic"),
    ("oaa", "--oaa 7 --nn 5 --scores"),
    ("oaa", "--oaa 7 --nn 5 --multitask --inpass --scores"),
    ("regression", f"--lrq aa20 --lrq ac3 --lrqdropout --random_seed 4 {PASSES} 3"),
    ("regression", "--lrq ab3 --l1 0.001 --l2 0.01 -b 8"),
    ("binary", f"--lrqfa aa3 {LOGISTIC}"),
    ("regression", f"--rank 20 -q ab -l 0.05 --l2 0.01 -b 10 {PASSES} 2"),
    ("counts", "--bootstrap 7 --bs_type vote --random_seed 1"),
    ("binary", f"--bootstrap 5 {LOGISTIC} --link logistic"),
    ("binary", "--bootstrap 5 --binary"),
    ("oaa", "--ect 7"),
    ("oaa", f"--ect 9 --error 3 {LOGISTIC} {PASSES} 3"),
    ("labels", f"--multilabel_oaa 7 {LOGISTIC} --probabilities"),
    ("oaa", "--oaa 7 --oaa_subsample 2 --random_seed 3"),
    ("binary", "--classweight 1:2 --classweight -1:0.3"),
    ("binary", f"--pistol {LOGISTIC} --ftrl_alpha 2"),
    ("binary", f"--bfgs --l2 1 {LOGISTIC} {PASSES} 20"),
    ("counts", f"--bfgs --l2 1 --mem 2 --no_bias_regularization {PASSES} 9"),
    ("counts", f"--bfgs --l2 1 --hessian_on --termination 0.01 {PASSES} 20"),
    ("counts", f"--conjugate_gradient --l2 1 {PASSES} 9"),
    ("regression", "--loss_function expectile --expectile_q 0.2"),
    ("regression", "--random_weights --random_seed 3 -b 10"),
    ("regression", "--normal_weights -b 10"),
    ("regression", "--truncated_normal_weights -b 10"),
]


def write_examples(path, task, seed=0, unlabeled=0.1):
    text = random_examples(np.random.default_rng(seed), task, 60, 7, unlabeled * (task != "ldf"))
    path.write_text(re.sub(r" :[0-9.]+", "", text))  # VW seeds nameless features' factors apart.


def assert_same_files(folder, expected, *others, tolerance=1e-3):
    for name in others:
        assert_same_text((folder / name).read_text(), (folder / expected).read_text(), tolerance)


def loss_in(report):
    return float(re.search(r"average loss = (\S+)", report)[1])


@pytest.mark.parametrize(("task", "flags"), CASES)
def test_predictions_are_vws(here, task, flags):
    write_examples(here / "data", task)
    ours(f"-d data {flags} -p ours.p -r ours.r")
    vw(f"-d data {flags} -p vw.p -r vw.r")
    assert_same_files(here, "vw.p", "ours.p")
    # VW writes no scores for some, a line for each step of others, or a past pass's.
    if not re.search("--(ect|multilabel|scores|dropout|bfgs|conjugate)", flags):
        assert_same_files(here, "vw.r", "ours.r")


@pytest.mark.parametrize("name", LEARNERS)
def test_models_cross_in_both_directions(here, name):
    task, flags = LEARNERS[name]
    write_examples(here / "train", task)
    write_examples(here / "test", task, seed=1)
    flags = flags.replace("--lrqfa ab3", "--lrqfa abc3")
    ours(f"-d train {flags} --export_vw exported -f own")
    vw(f"-d train {flags} -f native")
    for program, model, out in (vw, "native", "a"), (ours, "native", "b"), (ours, "own", "c"):
        program(f"-d test -t -i {model} -p {out}")
    vw("-d test -t -i exported -p d")
    assert_same_files(here, "a", "b")
    assert_same_files(here, "c", "d")


@pytest.mark.parametrize("name", LEARNERS)
def test_two_halves_are_one_run(here, name):
    task, flags = LEARNERS[name]
    flags += {"nn": " --dropout", "lrq": " --lrqdropout"}.get(name, "")
    write_examples(here / "first", task)
    write_examples(here / "second", task, seed=1)
    (here / "both").write_text((here / "first").read_text() + (here / "second").read_text())
    ours(f"first {flags} -f half")
    ours("second -i half -p resumed")
    ours(f"both {flags} -p whole")
    assert (here / "whole").read_text().endswith((here / "resumed").read_text())


@pytest.mark.parametrize(
    ("flags", "name", "values"),
    [("--nn 5", "learning_rate", "0.1,0.3,1"), ("", "lrq", "ab2,ac3"), ("", "bootstrap", "5,7")],
)
def test_a_sweep_scores_each_setting_as_a_run_of_its_own(here, capsys, flags, name, values):
    write_examples(here / "data", "regression")
    ours(f"data {flags} --passes 3 --sweep {name}={values}")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:-1]]
    assert [row[0] for row in rows] == values.split(",")
    for value, loss, *_ in rows:
        assert float(loss) == loss_in(ours(f"data {flags} --passes 3 --{name} {value}"))


@pytest.mark.parametrize("flags", ["--bootstrap 5", "--nn 5 --noconstant", "--lrq ab3"])
def test_validation_leaves_the_learning_alone(here, flags):
    write_examples(here / "data", "regression")
    ours(f"data {flags} --passes 3 --holdout_off -p alone")
    ours(f"data {flags} --passes 3 --validate data -p validated --pass_memory 0")
    assert (here / "alone").read_text() == (here / "validated").read_text()


def test_a_workspace_learns_as_the_command_does(here):
    write_examples(here / "data", "regression", unlabeled=0)
    ours("data --lrq ab3 --readable_model command")
    with Workspace("--lrq ab3 --quiet --readable_model python") as workspace:
        for line in (here / "data").read_text().splitlines():
            workspace.learn(line)
    texts = [(here / name).read_text().partition("l2_state")[2] for name in ("command", "python")]
    assert texts[0] == texts[1] != ""


def test_factors_and_a_hidden_layer_fit_what_a_linear_model_cannot(here):
    rng = np.random.default_rng(0)
    (here / "rings").write_text("".join(re.sub(" 4:.*", "", rings(rng)) for _ in range(3000)))
    tastes, pairs = rng.normal(size=(2, 30, 2)), rng.integers(30, size=(3000, 2))
    lines = (
        f"{tastes[0, user] @ tastes[1, item]:.2f} |u {user} |i {item}\n" for user, item in pairs
    )
    (here / "ratings").write_text("".join(lines))
    for linear, extra in (f"rings {LOGISTIC}", "--nn 8"), ("ratings", "--lrq ui4"):
        losses = [loss_in(ours(f"{linear} --passes 20 {added}")) for added in ("", extra)]
        assert losses[1] < 0.6 * losses[0]


def test_bfgs_without_l2_finds_the_least_squares(here):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 3)) * [1, 10, 0.1]
    labels = points @ [1, 0.1, -5] + rng.normal(size=200)
    lines = (f"{y} | 1:{a} 2:{b} 3:{c}\n" for y, (a, b, c) in zip(labels, points))
    (here / "data").write_text("".join(lines))
    flags = "--noconstant --min_prediction -99 --max_prediction 99 --readable_model text"
    report = ours(f"data --bfgs --termination 1e-7 {PASSES} 99 {flags}")
    weights = numbers_in((here / "text").read_text().partition("l2_state 1")[2])[1::2]
    np.testing.assert_allclose(weights, np.linalg.lstsq(points, labels)[0], rtol=1e-3)
    assert int(re.search(r"passes used = (\d+)", report)[1]) < 20


def test_bfgs_saves_the_weights_that_the_holdout_judged(here):
    write_examples(here / "data", "binary", unlabeled=0)
    (here / "held").write_text("".join((here / "data").read_text().splitlines(True)[9::10]))
    report = ours(f"data --bfgs --l2 3 {LOGISTIC} --passes 6 -f model")
    assert loss_in(ours("held -t -i model")) == loss_in(report)


def test_a_mask_lets_only_its_weights_learn(here):
    write_examples(here / "data", "regression")
    vw("-d data --l1 0.01 -f mask --predict_only_model")
    for program, name in (ours, "ours"), (vw, "vw"):
        outputs = f"-r {name} --readable_model {name}.txt --predict_only_model"
        program(f"-d data --feature_mask mask {outputs}")
    assert_same_files(here, "vw", "ours")
    assert_same_files(here, "vw.txt", "ours.txt")


def test_the_audit_of_a_model_and_its_id(here):
    (here / "data").write_text("1 |a x y |b z\n-1 |a x w\n")
    ours("data -q ab --id first --export_vw model")
    for program, name in (ours, "ours"), (vw, "vw"):
        program(f"-d data -i model --audit_regressor {name}")
    assert_same_files(here, "vw", "ours")
    ours("data -i model --readable_model text")
    assert "Id first\n" in (here / "text").read_text()


@pytest.mark.parametrize("version", ["8.0.0", "8.0.1", "8.0.2", "8.6.1", "8.11.0"])
def test_the_layouts_of_vw_8(here, version):
    def string(text):
        return [struct.pack("<I", len(text) + 1), text.encode() + b"\0"]

    number, checksum = tuple(map(int, version.split("."))), 0
    fields = [*string("") * (number > (8, 0, 2)), b"m", struct.pack("<f", -9), struct.pack("<f", 9)]
    fields += [struct.pack("<I", integer) for integer in (18, 0, 0, 0)] + string(" --link logistic")
    head = b"".join(string(version) + fields)
    for field in [head] if version == "8.0.1" else fields:
        checksum = add_to_checksum(checksum, field)
    head += struct.pack("<II", 4, checksum) * (number > (8, 0, 0))
    rows = b"\0" + struct.pack("<If", 7, 0.5)
    if version == "8.11.0":  # Resumable.
        state = struct.pack("<f4d3f3d2Q2dQ", *[1] * 6, -9, 9, *[1] * 8)
        rows = b"\1" + state + struct.pack("<I3f", 7, 0.5, 2, 1)
    (here / "model").write_bytes(head + rows)
    (here / "data").write_text("| 7:2\n")
    ours("data -t -i model -p ours")
    vw("-d data -t -i model -p vw")
    assert (here / "ours").read_text() == (here / "vw").read_text() == "0.731059\n"


def test_labels_are_a_set(here):
    for name, heads in ("tidy", ("0,2", "1")), ("loose", ("2,0,2,", "1,")):
        (here / name).write_text("".join(f"{head} | x{at}\n" for at, head in enumerate(heads)) * 3)
        ours(f"{name} --multilabel_oaa 7 -p {name}.p")
    assert (here / "loose.p").read_text() == (here / "tidy.p").read_text()
    assert (here / "tidy.p").read_text().endswith("0,2 \n1 \n")


@pytest.mark.parametrize(
    ("line", "flags", "cause"),
    [
        ("7 | x", "--multilabel_oaa 7", "data:1: class 7 is outside the classes 0 to 6"),
        ("1;2 | x", "--multilabel_oaa 7", "data:1: .*not a whole number"),
        ("1 2 | x", "--multilabel_oaa 7", "data:1: '2' is one word too many"),
        ("0 | x", "--ect 7", "data:1: class 0 is outside the classes 1 to 7"),
        ("1 | x", "--ect 3 --error 2", "--error must be"),
        ("1 | x", "--lrq ab", "--lrq ab: write"),
        ("1 | x", "--lrq a:4", "--lrq a:4: write"),
        ("1 | x", "--rank 2 -q ::", "only pairs of named"),
        ("1 | x", "--rank 2 --adaptive", "--rank cannot go with --adaptive"),
        ("1 | x", "--nn 100 -b 6", "need -b 7"),
        ("1 | x", "--dropout", "--dropout needs --nn"),
        ("1 | x", "--bfgs", "needs --passes 2"),
        ("1 | x", "--csoaa 3 --classweight 1:2", "cannot go with --csoaa"),
        ("1 | x", "--classweight 1=2", "is not like"),
        ("1 |a x", "--lrq ab3 -q ab --export_vw out", "cannot pass between them"),
        (f"1 |a {'x ' * 3000}", "--lrq aa9", "the limit"),
    ],
    ids=lambda text: text[:24],
)
def test_refusals(here, line, flags, cause):
    (here / "data").write_text(f"{line}\n")
    with pytest.raises(InputError, match=cause):
        ours(f"data {flags}")
