"""Bandits give VW's answers, and their models cross both ways."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from tests.learners.bandits.logs import log_for
from tests.learners.tools import assert_same_text, ours, vw

ADF = "--cb_explore_adf -q ui"
BANDITS = [
    f"{ADF} --epsilon 0.2",
    f"{ADF} --first 20 --epsilon 0.1",
    f"{ADF} --softmax --lambda 3 --epsilon 0.2",
    f"{ADF} --bag 4 --greedify --first_only --cb_type dr",
    f"{ADF} --cover 3",
    f"{ADF} --cover 2 --cb_type ips --epsilon 0.1 --psi 0.1 --nounif",
    f"{ADF} --squarecb --gamma_scale 3 --epsilon 0.1",
    f"{ADF} --squarecb --elim",
    f"{ADF} --regcb --mellowness 0.01",
    f"{ADF} --regcbopt --mellowness 0.001 --coin",
    f"{ADF} --explore_eval --target_rate 0.3",
    "--cb_adf --rank_all -q ui --cb_type dr --clip_p 0.3",
    "--cb_adf --cb_type dm -q ui",
    "--cb 3 -q ui",
    "--cb_explore 3 --bag 3 -q ui -b 10 --ngram 2",
    "--cbify 3 --loss0 -1 --loss1 0",
    "--cb 3 --eval",
]
TYPES = ["", "--cb_type ips", "--cb_type dr", "--clip_p 0.4"]
EXPLORERS = ["", "--first 9", "--softmax", "--bag 2", "--cover 2", "--squarecb", "--regcb"]
UPDATES = [
    "",
    "--sgd -l 0.05",
    "--ftrl --ftrl_alpha 0.05",
    "--coin",
    "--adaptive -l 0.3",
    "--l2 1e-4 --l1 1e-5",
]
EXTRAS = ["-q ui", "-q ::", "--noconstant", "-b 9", "--passes 2 --holdout_off -c -k", "--ngram 2"]
DRAWS = int(os.environ.get("LEVERET_DRAWS", "80")) // 10


def write_log(flags, seed=1, name="log"):
    Path(name).write_text(log_for(np.random.default_rng(seed), flags))


def progress(report):
    """The table and the losses. VW counts shared features otherwise under some flags."""
    rows = re.findall(r"(?m)^(?:[-\d]\S*|n\.a\.) +\S+ +\d+ +\S+ +\S+ +\S+", report)
    facts = re.findall(r"(?m)^(?:average|weighted|final [mr]|targeted|violation).* = .*", report)
    return "\n".join(" ".join(line.split()) for line in rows + facts)


def by_action(line):
    items, _, tag = line.partition(" ")
    return " ".join([*sorted(items.split(",")), tag])


def assert_same_run(flags, our_flags="", vw_flags=""):
    report, theirs = ours(f"{flags} {our_flags} -p ours"), vw(f"{flags} {vw_flags} -p theirs")
    both = [Path(name).read_text().splitlines() for name in ("ours", "theirs")]
    assert_same_text(*("\n".join(map(by_action, lines)) for lines in both), 1e-3)
    orders = ([re.findall(r"(\d+):", line) for line in lines] for lines in both)
    assert sum(one != other for one, other in zip(*orders)) <= 1  # Rounding may settle a near tie.
    assert_same_text(progress(report), progress(theirs.stdout + theirs.stderr), 1e-2)


@pytest.mark.parametrize("flags", BANDITS)
def test_answers_reports_and_models(flags):
    write_log(flags)
    write_log(flags, 2, "later")
    assert_same_run(
        f"-d log {flags}", "--export_vw ours.vw --readable_model ours.txt", "-f theirs.vw"
    )
    not_kept_by_vw = " ".join(re.findall(r"--(?:loss\d|target_rate) \S+", flags))
    assert_same_run(f"-d later {not_kept_by_vw}", "-i theirs.vw", "-i ours.vw")
    vw("--no_stdin -i ours.vw --readable_model theirs.txt")
    counters = (
        re.search(r"(?s)Checksum.*?\n(.*):1\n", Path(name).read_text())[1]
        for name in ("ours.txt", "theirs.txt")
    )
    assert next(counters) == next(counters)


@pytest.mark.parametrize("explorer", ["", "--regcb --mellowness 0.01"])
def test_a_model_that_only_predicts(explorer):
    write_log(ADF)
    Path("later").write_text(re.sub(r"(?m)^0:\S+", "", Path("log").read_text()))
    ours(f"log {ADF} {explorer} -f model --export_vw model.vw")
    assert_same_run("-d later -t", "-i model", "-i model.vw")


@pytest.mark.parametrize("seed", range(DRAWS))
def test_drawn_flags(seed):
    rng = np.random.default_rng(seed)
    task, explorer = (
        rng.choice(["--cb_explore_adf", "--cb_explore 3", "--cbify 3"]),
        rng.choice(EXPLORERS),
    )
    cost_type = "" if "cb" in explorer else rng.choice(TYPES)
    flags = " ".join(
        [task, explorer, cost_type, rng.choice(UPDATES), *rng.choice(EXTRAS, 2, False)]
    )
    write_log(flags, seed)
    assert_same_run(f"-d log {flags}")


@pytest.mark.parametrize("flags", [BANDITS[0], BANDITS[2], BANDITS[4], BANDITS[11], BANDITS[13]])
def test_audit(flags, capfd):
    Path("log").write_text(log_for(np.random.default_rng(1), flags, 12))
    ours(f"log {flags} --audit --quiet")
    audits = capfd.readouterr().out, vw(f"-d log {flags} --audit --quiet").stdout
    # Features that contribute equally come in no fixed order.
    in_order = (
        "\n".join(" ".join(sorted(line.split())) for line in text.split("\n")) for text in audits
    )
    assert_same_text(*(text.replace(":-0@", ":0@") for text in in_order), 1e-3)


@pytest.mark.parametrize("flags", [BANDITS[0], BANDITS[13], BANDITS[16]])
def test_vws_caches_are_read(flags):
    write_log(flags)
    vw(f"-d log {flags} --cache_file cache --quiet")
    ours(f"--cache_file cache {flags} -p cached")
    ours(f"log {flags} -p read")
    assert Path("cached").read_text() == Path("read").read_text()
