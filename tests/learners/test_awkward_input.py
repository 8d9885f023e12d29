"""Input one step beside the usual: each gives the right result, or is refused with its cause."""

import bz2
import io
import os
import pickle
import subprocess
import sys
import threading
import zipfile

import numpy as np
import pytest
from xopen import xopen

from features import InputError
from features.files import open_bytes
from learners import LDFClassifier, LinearRegressor, OneAgainstAll, Workspace
from learners.linear.model import LinearModel
from learners.linear.storage import restore
from learners.options.flags import parse_flags
from learners.vw.model_files import open_linear
from tests.learners.tools import MODES, assert_same_text, ours, random_examples, vw


@pytest.fixture
def trained(here):
    (here / "data").write_text("1 |a x\n-1 |a y\n")
    ours("data -f model")
    return (here / "model").read_bytes()


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("1 |a x\n", "-t -f model"),
        ("|a x\n", "-f model"),
        ("1 0 |a x\n", "--export_vw model"),
        ("1 |a x\n", "-t --readable_model model"),
        ("", "--no_stdin -f model"),
        ("save|\n1 |a x\n", "-f model"),
        ("x |a x\n", "--skip_bad_lines -f model"),
    ],
)
def test_an_empty_model_never_replaces_a_trained_one(here, trained, text, flags):
    (here / "data").write_text(text)
    with pytest.raises(InputError, match="model|every line"):
        ours(f"data {flags}")
    assert (here / "model").read_bytes() == trained


@pytest.mark.parametrize("body", ["1 / 0", "w.learn('1 | z'); 1 / 0", "pass"])
def test_a_workspace_that_dies_or_learns_nothing_saves_nothing(here, trained, body):
    program = f"from learners import Workspace; w = Workspace('--quiet -f model'); {body}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stderr.count("Traceback") == result.returncode == (body != "pass")
    assert (here / "model").read_bytes() == trained


@pytest.mark.parametrize(
    ("ending", "is_written"),
    [("sys.exit()", True), ("sys.exit(1)", True), ("del w; 1 / 0", True), ("1 / 0", False)],
)
def test_a_dropped_workspace_saves_unless_an_exception_ends_the_program(
    here, trained, ending, is_written
):
    program = "import sys, learners; w = learners.Workspace('--quiet -f model')\n"
    subprocess.run([sys.executable, "-c", f"{program}w.learn('1 | z')\n{ending}"], check=False)
    changed = [path.name for path in here.glob("*model*") if path.read_bytes() != trained]
    assert changed == ["model"] * is_written


@pytest.mark.unix("fork")
def test_a_forked_child_leaves_a_workspace_alone(here):
    program = """
import os, sys
from learners import Workspace
workspace = Workspace("--quiet -p out -f model")
workspace.learn("1 |a x")
if os.fork() == 0:
    sys.exit()
os.wait()
assert not os.path.exists("model")
workspace.learn("1 |a x")
workspace.finish()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert (here / "out").read_text() == "0\n0.506931\n"


def test_a_pickled_workspace_goes_on_and_writes_nothing(here):
    original = Workspace("--quiet --oaa 3 --scores -q ab -f model")
    first, second = random_examples(np.random.default_rng(0), "oaa", 2, unlabeled=0).splitlines()
    original.learn(first)
    with pickle.loads(pickle.dumps(original)) as copy:
        for workspace in (original, copy):
            workspace.learn(second)
        assert copy.predict(first) == original.predict(first)
        assert copy.get_sum_loss() == original.get_sum_loss()
    assert not (here / "model").exists()
    original.finish()


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("|u a\n|u t:12:30\n|u b\n", "-p", "0\nnan\n0\n"),
        ("1 | a\n9 | b\n1 | a\n", "--oaa 2 -p", "1\nnan\n1\n"),
        ("| a\n| " + "w " * 999 + "\n| b\n", "--interactions '    ' -r", "0\nnan\n0\n"),
        (
            "1 | a\n\nshared | s\n1 | a:1,5\n2 | b\n\n3 | c\n",
            "--csoaa_ldf m -p",
            "1\n\nnan\nnan\n\n3\n\n",
        ),
        ("shared | s\n\n3 | c\n", "--csoaa_ldf m --csoaa_rank -p", "nan\n\n3:0\n\n"),
    ],
)
def test_a_skipped_line_keeps_its_place(here, text, flags, expected):
    (here / "data").write_text(text)
    assert "skipped 1 " in ours(f"data --skip_bad_lines {flags} out")
    assert (here / "out").read_text() == expected


@pytest.mark.parametrize("mode", ["regression", "ldf"])
@pytest.mark.parametrize("line", ["save_half|", "save_half", "'save_half |"])
def test_a_save_line_saves_what_vw_saves(here, mode, line):
    task, flags = MODES[mode]
    text = random_examples(np.random.default_rng(0), task, unlabeled=0)
    (here / "test").write_text(text)
    (here / "data").write_text(f"{text}{line}\n{text}")
    with pytest.raises(InputError, match=r"^data:\d+: .*--save_folder"):
        ours(f"data {flags}")
    for name, program, allowed in (("ours", ours, "--save_folder ."), ("vw", vw, "")):
        program(f"-d data {flags} {allowed} -p {name}.p")
        program(f"-d test -t -i half -r {name}.r")
    for suffix in "pr":
        assert_same_text(*((here / f"{export}.{suffix}").read_text() for export in ("ours", "vw")))


@pytest.mark.unix("symbolic links for ordinary users")
def test_a_save_line_writes_only_where_it_is_allowed(here):
    (here / "folder").mkdir()
    (here / "folder/link").symlink_to(here / "outside")
    with Workspace("--quiet -f model --save_folder folder") as workspace:
        for line in ("1 | a", "1 | a", "save|", "save_one|", "save_folder/two|"):
            workspace.learn(line)
        assert {*os.listdir(), *os.listdir("folder")} == {"folder", "link", "model", "one", "two"}
        for name in ("../outside", here / "outside", "link"):
            with pytest.raises(InputError, match="not a file inside"):
                workspace.learn(f"save_{name}|")
    with pytest.raises(InputError, match="needs -f"):
        Workspace("--quiet").learn("save|")


@pytest.mark.unix("mkfifo")
@pytest.mark.parametrize(
    ("kind", "task"),
    [(LinearRegressor, "regression"), (OneAgainstAll, "oaa"), (LDFClassifier, "ldf")],
)
@pytest.mark.parametrize("passes", [1, 3])
def test_fitting_on_a_pipe_equals_fitting_on_a_file(here, kind, task, passes):
    text = random_examples(np.random.default_rng(0), task)
    (here / "data").write_text(text)
    os.mkfifo("fifo")
    threading.Thread(target=(here / "fifo").write_text, args=[text], daemon=True).start()
    piped, read = (kind(passes=passes).fit(path) for path in ("fifo", "data"))
    assert piped.top_features(5, "data") == read.top_features(5)
    with pytest.raises(InputError, match="stream"):
        piped.top_features()


@pytest.mark.parametrize("changed", ["1 | a\n", "1 | a\n-1 | b\n1 | c\n"])
def test_a_file_that_changes_between_passes_is_harmless_or_noticed(here, monkeypatch, changed):
    def outcomes():
        for train in (
            lambda: ours("data --passes 2"),
            lambda: LinearRegressor(passes=2).fit("data").history_[1].loss,
        ):
            (here / "data").write_text("1 | a\n-1 | b\n")
            yield train()

    expected = list(outcomes())
    monkeypatch.setattr(LinearModel, "finish_pass", lambda _: (here / "data").write_text(changed))
    assert list(outcomes()) == expected
    for flags in ("--passes 2 --audit", "--sweep b=10,12"):  # These read it again.
        (here / "data").write_text("1 | a\n-1 | b\n")
        with pytest.raises(InputError, match="changed while"):
            ours(f"data {flags}")


def test_a_model_that_is_cut_while_it_is_read_is_refused(trained):
    with open_linear("model") as stored, open_bytes("model") as content:
        assert content[:] == trained
        os.truncate("model", 100)
        with pytest.raises(InputError, match="changed while"):
            restore(stored)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ([f"{label}" for label in range(1, 11)], "--oaa 10"),
        ([f"{label}:0" for label in range(1, 6)], "--csoaa 5 --holdout_period 5"),
        (["-1", "1"], "--binary --holdout_period 2"),
    ],
)
def test_a_class_that_is_always_held_out_is_refused(here, labels, flags):
    lines = [f"{label} | w{at}\n" for at, label in enumerate(labels)] * 20
    (here / "data").write_text("".join(lines))
    with pytest.raises(InputError, match="never be learned.*--holdout_period.*--holdout_off"):
        ours(f"data --passes 5 {flags}")
    ours(f"data --passes 5 {flags} --holdout_off")
    (here / "data").write_text("".join(np.random.default_rng(0).permutation(lines)))
    ours(f"data --passes 5 {flags}")
    (here / "data").write_text("".join(lines[: len(labels)]))  # One example may well be chance.
    ours(f"data --passes 5 {flags}")


@pytest.mark.parametrize("repeats", [100, 20_000])
def test_the_summary_says_when_a_constant_would_do_better(here, repeats):
    (here / "data").write_text("2000 | a\n20000 | b\n200000 | c\n" * repeats)
    report = ours("data --loss_function quantile -p ours")
    vw("-d data --loss_function quantile -p vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())
    assert "the constant 20000 would do better" in report
    rate = report.split("-l ")[-1].split(",")[0]
    assert "would do better" not in ours(f"data --loss_function quantile -l {rate}")


@pytest.mark.parametrize("flags", ["", "--oaa 2", "--loss_function poisson", "--passes 3"])
def test_a_constant_is_compared_under_every_loss(here, flags):
    (here / "data").write_text("2 | a\n2 | a\n1 | b\n" * 200)
    assert "would do better" in ours(f"data {flags} -l 0")
    assert "would do better" not in ours(f"data {flags}")


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("data.vw", "1 |a x\n")
    return content.getvalue()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "content",
    [b"y,x\n1,2\n", b"1;2\n", b"1\t2\t3\n", b'{"x":1}\n', b"y|x\n1|2\n", b"7\n", zipped()],
)
def test_other_formats_are_refused_when_testing(here, mode, content):
    (here / "data").write_bytes(content)
    with pytest.raises(InputError, match="^data:[12]: "):
        ours(f"data -t {MODES[mode][1]} -p out")


def test_logistic_loss_refuses_other_classes(here):
    (here / "data").write_text("1 | a\n2 | b\n")
    with pytest.raises(InputError, match="data:2: .*--oaa"):
        ours("data --loss_function logistic")


@pytest.mark.parametrize("namespace", [b"\x84", b"\x85"])
def test_a_namespace_may_have_the_id_of_derived_features(here, namespace):
    (here / "data").write_bytes(b"1 |" + namespace + b" a |w bcd\n")
    ours("data --affix +2w --spelling w --invert_hash names")
    assert namespace + b"^a:" in (here / "names").read_bytes()
    assert b"affix^w+2=bc:" in (here / "names").read_bytes()


def test_compression_is_not_guessed_from_three_letters(here):
    text = b"BZh91|a x\n"
    (here / "plain").write_bytes(text)
    (here / "bzip2").write_bytes(bz2.compress(text))
    with xopen(here / "zstd.zst", "wb") as file:
        file.write(text)
    for name in ("plain", "bzip2", "zstd.zst"):
        ours(f"{name} -t -p out")
        assert (here / "out").read_text() == "0 BZh91\n"


@pytest.mark.parametrize(
    "flags",
    [
        "-d data -q ab ac",
        "--interactions ab abc -d data",
        "-d data -d data -qab bc --ngram=a2 b3 --ignore_linear a b --spelling a b",
        "-d data -l 0.1 -l 9 --power_t 0.3 --power_t 0.9 -b 9 -b 9 --cubic abc aab",
    ],
)
def test_flags_are_read_as_vw_reads_them(here, flags):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "regression"))
    ours(f"{flags} -p ours")
    vw(f"{flags} -p vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())


def test_the_data_file_may_follow_a_list(here):
    (here / "data").touch()
    for name in ("data", "absent.vw", "-"):
        flags = parse_flags(["--ignore", "a", "b", name])
        assert (flags.ignore, flags.data) == (("a", "b"), name)


@pytest.mark.parametrize("interval", ["1e1", "0", "0.5", "1.5e0"])
def test_progress_intervals_are_vws(here, interval):
    (here / "data").write_text("1 | a\n" * 40)
    reports = ours(f"data -P {interval}"), vw(f"-d data -P {interval}").stderr
    assert_same_text(
        *(report.split("predict features")[1].split("finished")[0] for report in reports)
    )


@pytest.mark.parametrize("flags", ["--oaa 3", "--predict_only_model -q ab", "--ftrl"])
def test_a_model_of_sparse_weights_loads(here, flags):
    (here / "data").write_text(random_examples(np.random.default_rng(0), "oaa"))
    vw(f"-d data --sparse_weights {flags} -f model")
    ours("-d data -t -i model -r ours")
    vw("-d data -t -i model -r vw")
    assert_same_text((here / "ours").read_text(), (here / "vw").read_text())


def test_a_workspace_splits_its_flags_at_spaces_only():
    workspace = Workspace(r"--quiet --noconstant --ignore \x20")
    workspace.learn("1 | a |x b")
    assert workspace.predict("| a") == 0 < workspace.predict("|x b")


def test_the_lines_of_a_group_may_keep_their_ends():
    workspace = Workspace("--quiet --csoaa_ldf m")
    workspace.learn(["1:1 | a\n", "2:0 | b\r\n"])
    assert workspace.predict(["1 | a\n", "2 | b\n"]) == 2
