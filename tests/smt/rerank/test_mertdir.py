"""The programs of ``mertdir``, given the command lines that mert-moses.pl builds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sacrebleu import corpus_bleu

from features.errors import InputError
from smt import read_nbest
from smt.tuning.arguments import run_program
from smt.tuning.folder import PROGRAMS, write_programs
from smt.tuning.pool import read_pool

EXTRACT = "extractor --sctype BLEU --scconfig case:true --scfile {0}.s --ffile {0}.f -r ref -n {0}"
POOL = "--ffile a.f --ffile b.f --scfile a.s --scfile b.s"
MERT = "mert -d 3 --sctype=BLEU --ffile a.f,b.f --scfile a.s,b.s --ifile init -n 3"
LABELS = ("LM0", "WordPenalty0", "TranslationModel0")


@pytest.fixture
def lists(train):
    fields = [line.split("|||") for line in train.lists]
    for each in fields:
        each[2] += f"second_{each[1].split()[1][-1]}~{each[1].split()[0][-1]}= 1 "
    return ["|||".join(each) for each in fields]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, train, lists):
    """Two rounds, whose lists overlap."""

    def run(command):
        monkeypatch.setattr(sys, "argv", ["", *command.split()])
        run_program()
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    files = {"ref": train.references, "init": ["0.3 0.3 0.4", "0 0 0", "1 1 1"]}
    files |= {
        name: [nbest for at, nbest in enumerate(lists) if at % 10 not in left_out]
        for name, left_out in (("a", (8, 9)), ("b", (0, 1)))
    }
    files["dense"] = [f"{label}= 3e-1" for label in LABELS]
    for name, lines in files.items():
        Path(name).write_text("".join(f"{line}\n" for line in lines))
    for name in "ab":
        run(EXTRACT.format(name))
    return run


def decoded_bleu(lists, references, dense, sparse=()):
    weights = dict(zip(LABELS, dense)) | dict(sparse)

    def total(hypothesis):
        return sum(weights.get(name, 0) * value for name, (value,) in hypothesis.scores.items())

    lines = [max(entries, key=total).text for entries in read_nbest(lists)]
    return corpus_bleu(lines, [references], tokenize="none", force=True).score


def as_the_driver_reads(text):
    dense = [float(value) for value in re.findall(r"(?m)^F\d+ ([-.\d]+)$", text)]
    return dense, {
        name: float(value) for name, value in re.findall(r"(?m)^(.+_.+) ([-.\d]+)$", text)
    }


def test_rounds_are_pooled_without_repeats(run, lists):
    pool = read_pool(["a.f", "b.f", "a.f"], ["a.s", "b.s", "a.s"])
    assert pool.dense_names == [f"{label}_0" for label in LABELS] and len(pool.dense) == len(lists)


def test_mert_reports_the_score_of_its_point_and_then_stays_there(run, lists, train):
    point, score = re.fullmatch(r"Best point: ([-.\d ]+) => ([.\d]+)\n", run(MERT).err).groups()
    weights = np.array(point.split(), float)
    assert Path("weights.txt").read_text() == f"{point}\n" and np.abs(
        weights
    ).sum() == pytest.approx(1)
    assert 100 * float(score) == pytest.approx(
        decoded_bleu(lists, train.references, weights), abs=0.01
    )
    assert 100 * float(score) > decoded_bleu(lists, train.references, [0.3, 0.3, 0.4]) + 2
    Path("init").write_text(f"{point}\n0 0 0\n1 1 1\n")
    assert np.array(run(MERT).err.split()[2:5], float) == pytest.approx(weights, abs=1e-7)


def test_mert_leaves_the_other_weights_alone(run):
    first, *others = run(f"{MERT} -o LM0_0 -m 2 --threads 2").err.split()[2:5]
    assert others == ["0.3", "0.4"] and float(first) > 0.3


def test_kbmira_writes_whole_weights_with_the_sparse_ones(run, lists, train):
    Path("sparse").write_text("absent_here 0.5\n")
    log = run(f"kbmira -J 10 --dense-init dense --sparse-init sparse -r 1000 {POOL} -o out").err
    dense, sparse = as_the_driver_reads(Path("out").read_text())
    assert sparse["absent_here"] == 0.5 and sparse["second_a~a"] > 0 > sparse["second_ł~a"]
    score = decoded_bleu(lists, train.references, dense, sparse)
    assert score == pytest.approx(100 * float(log.split()[-1]), abs=0.01)
    assert score > decoded_bleu(lists, train.references, [0.3] * 3) + 3


def test_pro_hands_its_weights_or_its_failure_to_megam(run, lists, train):
    megam = "megam_i686.opt -fvals -maxi 30 -nobias binary data"
    run(f"pro {POOL} -o data")
    score = decoded_bleu(lists, train.references, *as_the_driver_reads(run(megam).out))
    assert score > decoded_bleu(lists, train.references, [0.3] * 3) + 3
    for command in (f"pro --unknown {POOL} -o data", megam):
        with pytest.raises(InputError):
            run(command)


def test_the_evaluator_scores_first_choices_as_configured(run):
    Path("one").write_text("a b c d e\n")
    Path("two").write_text("a b c d e f g h i\n")
    Path("c").write_text("0 ||| A b c d e f g h ||| F= 1 ||| 1\n")
    scores = [
        float(run(f"evaluator --reference one,two --sctype BLEU --scconfig {config} --nbest c").out)
        for config in ("case:false", "reflen:shortest,case:false", "reflen:average,case:true")
    ]
    assert scores == pytest.approx([np.exp(1 - 9 / 8), 1, 0.5**0.25], abs=1e-4)


def test_the_evaluators_first_reference_may_end_in_a_blank_line(run):
    Path("one").write_text("a b c d\n\n")
    Path("two").write_text("x\ne f g h\n")
    Path("c").write_text("0 ||| a b c d ||| F= 1 ||| 1\n1 ||| e f g h ||| F= 1 ||| 1\n")
    assert run("evaluator --reference one,two --nbest c").out == "1.0000\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (EXTRACT.format("a").replace("BLEU", "TER"), "no metric 'ter'"),
        (EXTRACT.format("a").replace("case:true", "weights:1"), "cannot have 'weights:1'"),
        (EXTRACT.format("a") + " -l filter", "cannot do what these ask for: -l"),
        (EXTRACT.format("a") + " -r ,", "--reference: it is empty"),
        (f"kbmira --type hypergraph {POOL} -o out", "hypergraph"),
        (f"kbmira --model-bg {POOL} -o out", "--model-bg"),
        (f"kbmira --sctype CHRF {POOL} -o out", "of bleu, not of CHRF"),
        (f"kbmira --dense-init ref {POOL} -o out", "ref:1: a weight is not a number"),
        ("pro --ffile a --scfile a.s -o out", "a: Leveret's extractor did not write this"),
        ("extractor -r ref -n a -F a", "also an input"),
        ("extractor -r ref -n a -F x -S x", "another output"),
        ("pro -F a.f -S a.s -o a.f", "also an input"),
        (f"kbmira --dense-init dense {POOL} -o dense", "also an input"),
        (MERT.replace("-d 3", "-d 4"), "-d is 4, but the lists have 3"),
    ],
)
def test_what_we_cannot_do_is_refused(run, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=message):
        run(command)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses")
def test_windows_refuses_to_write_the_scripts(leveret_smt, tmp_path):
    assert "not work on Windows" in leveret_smt("mertdir", "bin", cwd=tmp_path, status=1).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.unix("/bin/sh")
def test_the_scripts_run_from_anywhere_and_replace_only_their_own(run, leveret_smt, tmp_path):
    assert str(tmp_path / "bin") in leveret_smt("mertdir", "bin", cwd=tmp_path).stderr
    assert sorted(path.name for path in write_programs("bin").iterdir()) == sorted(PROGRAMS)
    command = "evaluator --reference ref --nbest a"
    found = subprocess.run(
        f"env -u PYTHONPATH bin/{command}".split(), capture_output=True, text=True
    )
    assert found.stdout == run(command).out
    Path("bin/mert").write_text("Moses' own")
    for folder, message in (("bin", "another program"), ("a b", "does not quote")):
        with pytest.raises(InputError, match=message):
            write_programs(folder)
