"""Leveret beside the installed VW, on data and flags that the tests draw themselves."""

import os
import re

import numpy as np
import pytest

from tests.learners.tools import MODES, assert_same_text, ours, random_examples, vw

DRAWS = int(os.environ.get("LEVERET_DRAWS", "80"))
TASKS = [
    ("regression", ["", "--loss_function classic", "--loss_function quantile --quantile_tau 0.3"]),
    ("regression", ["--link glf1", "--min_prediction -0.5 --max_prediction 1", "-C 0.7"]),
    ("binary", ["--loss_function logistic --link logistic", "--loss_function hinge", "--binary"]),
    ("counts", ["--loss_function poisson --link poisson -l 0.05"]),
    ("oaa", ["--oaa 3", "--oaa 11 --scores", "--oaa 3 --probabilities --loss_function logistic"]),
    ("csoaa", ["--csoaa 3", "--csoaa 9 --loss_function quantile"]),
    ("ldf", ["--csoaa_ldf m", "--csoaa_ldf mc", "--csoaa_ldf mc --probabilities"]),
]
UPDATES = [
    *(
        "",
        "",
        "",
        "--sgd -l 0.01",
        "--invariant -l 0.1",
        "--adaptive -l 0.1",
        "--normalized -l 0.1",
    ),
    *("--adaptive --invariant", "--adaptive --normalized -l 0.1", "--normalized --invariant"),
    *("--ftrl", "--ftrl --ftrl_alpha 0.1 --ftrl_beta 0.5"),
    *("--coin", "--coin --ftrl_alpha 1 --ftrl_beta 0.5"),
]
EXTRAS = [
    *("-q ab", "-q ba -q aa", "-q ::", "-q a:", "--cubic abc", "--cubic bab", "--cubic :::"),
    *("--cubic a::", "--interactions abca", r"-q '\x20a'", "--permutations", "--ngram 2"),
    *("--leave_duplicate_interactions", "--ngram a3 --skips a2", "--ngram 3 --skips 1"),
    *("--affix +2a,-3,-1a", "--spelling a --spelling _", "--ignore b", "--keep ac"),
    *("--ignore_linear a", "--hash all", "--hash_seed 7", "--noconstant", "-b 8", "--l1 0.001"),
    *("--l2 0.001", "--power_t 0.3", "--initial_t 3", "--initial_weight 0.01"),
    "--passes 3 -c -k --holdout_off --decay_learning_rate 0.8",
]


@pytest.mark.parametrize("seed", range(DRAWS))
def test_drawn_flags(here, seed):
    rng = np.random.default_rng(seed)
    task, choices = TASKS[seed % len(TASKS)]
    flags = f"{rng.choice(choices)} {rng.choice(UPDATES)} {' '.join(rng.choice(EXTRAS, 3, False))}"
    if re.search(r" --invariant -l.*--ignore_linear", flags):  # A deliberate difference.
        flags = flags.replace("--ignore_linear a", "")
    # VW's test groups disturb its clock under LDF.
    (here / "data").write_text(random_examples(rng, task, unlabeled=0 if task == "ldf" else 0.1))
    print(flags)
    ours(f"-d data {flags} -p ours.p -r ours.r")
    vw(f"-d data {flags} -p vw.p -r vw.r")
    if "--oaa" not in flags or not re.search("--scores|--probabilities", flags):
        assert_same_text((here / "ours.r").read_text(), (here / "vw.r").read_text(), 1e-3)
    lines, vw_lines = ((here / name).read_text().splitlines() for name in ("ours.p", "vw.p"))
    pairs = [*zip(lines, vw_lines, strict=True)]
    # VW's probabilities can underflow to 0/0. Ours must then still be probabilities.
    for line in (line for line, vw_line in pairs if "nan" in vw_line):
        chances = [float(item.rpartition(":")[2]) for item in line.split() if re.match(r"\d", item)]
        assert chances and all(0 <= chance <= 1 for chance in chances)
        assert len(chances) == 1 or sum(chances) == pytest.approx(1, abs=1e-4)
    sound = [pair for pair in pairs if "nan" not in pair[1]]
    assert sound
    assert_same_text(*map("\n".join, zip(*sound)), 1e-3)


@pytest.mark.parametrize("classes", [1, 2, 7, 20, 70])
@pytest.mark.parametrize("update", ["", "--power_t 0.3 --initial_weight 0.001", "--ftrl", "--coin"])
def test_long_rows_whose_features_share_weights(here, classes, update):
    rng, lines = np.random.default_rng(classes), []
    for size in [*range(35), 511, 512, 513, 1100]:
        pairs = zip(rng.zipf(1.3, size) % 999, rng.normal(size=size) * rng.choice([1, 1, 9], size))
        label = rng.integers(classes) + 1 if classes > 1 else rng.choice([-1, 1])
        lines.append(f"{label} | {' '.join(f'{name}:{value:.2f}' for name, value in pairs)}\n")
    (here / "data").write_text("".join(rng.permutation(lines * 2)))
    flags = f"-d data --loss_function logistic {update} {f'--oaa {classes}' * (classes > 1)}"
    ours(f"{flags} -r ours")
    vw(f"{flags} -r vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text(), 1e-3)


@pytest.mark.parametrize("extreme", ["1e20 |a x", "1 1e38 |a x"])
def test_a_gradient_that_overflows_harms_no_other_weight(here, extreme):
    (here / "data").write_text(f"{extreme}\n1 | 0 1 2 3\n1 | 0 1 2\n")
    ours("-d data -r ours")
    vw("-d data -r vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())


@pytest.fixture(params=MODES)
def mode(request, here):
    task, flags = MODES[request.param]
    rng = np.random.default_rng(1)
    for name in ("train", "test"):
        (here / name).write_text(random_examples(rng, task, unlabeled=0))
    return flags


@pytest.mark.parametrize(
    "extra", ["", "--predict_only_model", "--ftrl", "--coin", "--sgd -l 0.01 --l1 0.001"]
)
def test_models_cross_in_both_directions(here, mode, extra):
    flags = rf"{mode} {extra} -q '\x20a' --ngram b2 --affix +2a --hash_seed 3 -b 16"
    ours(f"-d train {flags} --export_vw exported")
    vw(f"-d train {flags} -f native")
    vw("-d test -t -i native -r expected")
    vw("-d test -t -i exported -r from_export")
    ours("-d test -t -i native -r from_import")
    for name in ("from_export", "from_import"):
        assert_same_text((here / name).read_text(), (here / "expected").read_text())


@pytest.mark.parametrize("update", ["", "--ftrl", "--coin", "--sgd -l 0.01", "--normalized -l 0.1"])
def test_training_goes_on_from_the_others_model(here, update):
    rng = np.random.default_rng(2)
    (here / "data").write_text(random_examples(rng, "regression", unlabeled=0))
    ours(f"-d data {update} --export_vw exported")
    vw(f"-d data {update} -f native")
    vw("-d data -i native -r expected")
    vw("-d data -i exported -r from_export")
    ours("-d data -i native -r from_import")
    for name in ("from_export", "from_import"):
        assert_same_text((here / name).read_text(), (here / "expected").read_text())


def test_invert_hash(here, mode):
    # Which of two names for one slot is shown is arbitrary, so leave out such pairs.
    (here / "train").write_text(re.sub(r" (:|007)[^ ]*", "", (here / "train").read_text()))
    flags = f"-d train {mode} -q bc --ngram 2 --affix -2a --spelling b --predict_only_model -b 24"
    ours(f"{flags} --invert_hash ours")
    vw(f"{flags} --invert_hash vw")
    assert_same_text(*((here / name).read_text("latin-1") for name in ("ours", "vw")))


@pytest.mark.parametrize(
    "flags", ["", "--ftrl", "--sgd -l 0.01 --ngram 2 -q ab", "--predict_only_model"]
)
def test_readable_model(here, flags):
    (here / "data").write_text(random_examples(np.random.default_rng(3), "regression", unlabeled=0))
    ours(f"-d data {flags} --readable_model ours")
    vw(f"-d data {flags} --readable_model vw")
    unshared = r"(dump_interval|sum_loss_since|sd::oec).*"  # Of VW's progress table.
    assert_same_text(*(re.sub(unshared, "", (here / name).read_text()) for name in ("ours", "vw")))


def test_audit(mode, leveret):
    flags = f"-d train {mode} --cubic abb --audit --quiet -b 24"

    def entries(text):  # Features of nearly equal effect may swap places.
        return "\n".join(field for line in text.splitlines() for field in sorted(line.split("\t")))

    assert_same_text(entries(leveret(*flags.split()).stdout), entries(vw(flags).stdout), 1e-3)


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("regression", ""),
        ("regression", "-P 7 --passes 4 -c --holdout_period 4"),
        ("binary", "--loss_function logistic -P 1.5"),
        ("binary", "--loss_function hinge --binary"),
        ("oaa", "--oaa 3 --probabilities --loss_function logistic"),
        ("csoaa", "--csoaa 3"),
    ],
)
def test_progress_table_and_summary(here, task, flags):
    (here / "data").write_text(random_examples(np.random.default_rng(4), task, unlabeled=0))
    table = r"(?s)average  since.*total feature number = \d+"
    actual, expected = ours(f"-d data {flags}"), vw(f"-d data {flags}").stderr
    assert_same_text(re.search(table, actual)[0], re.search(table, expected)[0], 1e-3)


@pytest.mark.parametrize("flags", ["", "--loss_function logistic"])
def test_a_tiny_value_does_not_stop_learning(here, flags):
    (here / "data").write_text("1 0.0001 |a tiny:1e-25 x\n" + "1 |a x\n-1 |a y\n" * 5)
    ours(f"-d data {flags} -r ours")
    vw(f"-d data {flags} -r vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())


def test_testing_folds_l2_and_honours_holdout(here):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "regression"))
    reports = []
    for name, program in (("ours", ours), ("vw", vw)):
        program("-d data --l2 0.01 -f model")
        report = program(f"-d data -t -i model --holdout_after 20 -r {name}")
        reports.append(re.search("average loss = .*", getattr(report, "stderr", report))[0])
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())
    assert_same_text(*reports)
