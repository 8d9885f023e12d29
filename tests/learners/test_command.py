"""The `leveret` command where it departs from VW on purpose, and as a citizen of a shell."""

import gzip
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from features.errors import InputError
from tests.learners.tools import assert_same_text, numbers_in, ours, random_examples, vw

COMMAND = [sys.executable, "-m", "learners"]


@pytest.fixture
def run(here):
    def predictions(text, flags="", output="-p"):
        (here / "data").write_text(text)
        predictions.report = ours(f"data {flags} {output} out")
        return (here / "out").read_text()

    return predictions


def test_inputs_from_users_reports(run, here):
    assert run("2 |f size:3\n\n\n") == "0\n"
    assert run("1 |a x\n" * 3) == "0\n0.506931\n0.738497\n" == run("1\t|a x\n" * 3)
    assert run("1 |f up\n-1 |f down\n1 |f up", "--passes 6 -f m").count("\n") == 18
    assert "passes used = 6" in run.report and (here / "m").exists()
    groups = "1:0 |i\n2:1 |i tea\n\nshared |u ann\n1:1 |i\n2:0 |i jam"
    assert run(groups, "--csoaa_ldf m") == "1\n0\n\n1\n0\n\n"
    assert "-q ui would cross them" in run.report
    raw = run("0 |f red\n1 |f green\n2 |f blue\n0 |f red", "--oaa 3 --indexing 0", "-r")
    assert np.argmax(numbers_in(raw.splitlines()[1])[1::2]) == 0
    run(random_examples(np.random.default_rng(0), "oaa"), "--oaa 3 --passes 3 --invert_hash names")
    rows = (here / "names").read_text().split("l2_state 1\n")[1].splitlines()
    assert rows and all(row.count(":") >= 2 for row in rows)


def test_data_never_names_a_file_to_write(run, here):
    assert run("save_stolen|a x\n") == "0 save_stolen\n"
    assert not (here / "stolen").exists()
    assert run("1|a x\n", "-t") == "0 1\n"


@pytest.mark.parametrize("flags", ["--binary", "--loss_function logistic", "--loss_function hinge"])
def test_zero_is_the_negative_class(run, flags):
    assert run("0 | a\n1 | b\n0 | a\n", flags) == run("-1 | a\n1 | b\n-1 | a\n", flags)
    with pytest.raises(InputError, match="data:3: .*both 0 and -1"):
        run("0 | a\n1 | b\n-1 | a\n", flags)


@pytest.mark.parametrize(("task", "flags"), [("binary", "--binary"), ("oaa", "--oaa 3")])
def test_a_link_changes_no_decision(run, task, flags):
    text = random_examples(np.random.default_rng(0), task)
    assert run(text, f"{flags} --link logistic") == run(text, flags)


def test_classes_from_zero_are_saved(run):
    run("0 | a\n1 | b\n2 | c\n" * 9, "--oaa 3 -f model")
    assert run("| a\n| b\n| c\n", "-t -i model") == "0\n1\n2\n"


def test_one_end_of_the_range_leaves_the_other_free(run):
    assert set(run("-9 | a\n9 | b\n" * 40, "--max_prediction 1").split()[-2:]) > {"1"}
    assert numbers_in(run("-9 | a\n" * 40, "--max_prediction 1"))[-1] < -5


def test_ldf_holds_out_whole_groups_and_reports_the_right_loss(run):
    group = "shared |s x\n1:0.25 |a x\n2:1 |a y\n\n"
    run(group * 20 + "1 |a x\n2 |a y\n", "--csoaa_ldf mc --probabilities --passes 2")
    assert "examples per pass = 19" in run.report and "average loss = 0.250000 h" in run.report


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("oops \n", "", "^data:1: "),
        ("", "", "^data: there are no examples"),
        ("1 |title big", "--ngram title2", "--ngram t2"),
        ("1 | a\n4 | a", "--oaa 3", "data:2: class 4 is outside the classes 1 to 3"),
        ("0 | a\n3 | a", "--oaa 3", "data:2: class 3 is outside the classes 0 to 2"),
        ("9:1 | a", "--csoaa 3", "data:1: class 9"),
        ("cow | a", "--oaa 2 --named_labels cat,dog", "data:1: .*'cow'"),
        ("2 | a", "--loss_function hinge", "data:1: hinge"),
        ("shared | a\n\n1:0 | b", "--csoaa_ldf m", "data:1: .*no candidates"),
        ("1 | a:1e19\n-1 | a:1e19\n" * 9, "--sgd -l 1e19", r"data:\d: .*lower the learning rate"),
        ("1 | a", "--slates", "--slates is not supported"),
        ("1 | a", "--passe 2", "did you mean --passes"),
        ("1 | a", "-b 33", "from 1 to 32"),
        ("1 | a", "--oaa 2000000", "--oaa: .* from 1 to"),
        ("1 | a", "-l nan", "learning_rate"),
        ("1 | a", "--minibatch 2 --invariant", "--invariant"),
        ("1 | a", "--minibatch 2 --ftrl", "--ftrl"),
        ("1 | a", "-i model -b 20", "-b is 18 in the model"),
        ("1 | a", "-i absent", "^absent: No such file"),
        ("1 | a", "--readable_model data", "also an input"),
        ("1 | a", "-r out", "also another output"),
        ("1 | a", "--export_vw absent/file", "folder"),
    ],
)
def test_a_refusal_replaces_nothing(run, here, text, flags, cause):
    run("1 | a\n", "-f model")
    before = {name: (here / name).read_bytes() for name in ("model", "out")}
    with pytest.raises(InputError, match=cause):
        run(text, f"{flags} -f model")
    assert {path.name: path.read_bytes() for path in here.iterdir()} == {
        **before,
        "data": text.replace("\n", os.linesep).encode(),
    }


def test_skipped_lines_are_counted_and_have_no_effect(run):
    clean = "1 | a\n2 | b\n1 | a c\n"
    noisy = "1 | a\nx | b\n2 | b\n7 | a\n1 | a:1,5\n1 | a c\n"
    assert run(noisy, "--oaa 2 --skip_bad_lines --quiet --passes 2", "-r").replace(
        "nan\n", ""
    ) == run(clean, "--oaa 2 --passes 2", "-r")
    run(noisy, "--oaa 2 --skip_bad_lines --quiet --passes 2")
    assert [line.split(": ")[0] for line in run.report.splitlines()[1:]] == [
        "data:2",
        "data:4",
        "data:5",
    ]
    assert "skipped 3" in run.report


def test_a_crowded_table_gets_advice(run):
    run("1 | " + " ".join(f"w{number}" for number in range(200)), "-b 8")
    assert "try -b 11" in run.report or "try -b 12" in run.report


def test_numbers_print_as_printf_does(run, here):
    rng = np.random.default_rng(0)
    scores = (rng.normal(size=500) * 10.0 ** rng.integers(-12, 12, 500)).astype(np.float32).tolist()
    fixed = run("".join(f"0 0 {score!r} |\n" for score in scores), "--noconstant", "-r").split()
    assert fixed == [f"{score:.0f}" if score % 1 == 0 else f"{score:.6f}" for score in scores]
    groups = "".join(f"1 | x:{score!r}\n\n" for score in scores)
    general = run(groups, "--noconstant --csoaa_ldf m --initial_weight 1", "-r").split()
    assert general == [f"1:{score:g}" for score in scores]


def test_bad_input_is_one_line_and_status_one(leveret):
    assert (
        leveret("--quiet", stdin="1 | a\nx | b\n", status=1).stderr
        == "<stdin>:2: the label 'x' is not a number\n"
    )
    assert "--minibatch N|all" in leveret("--help").stdout


def test_passes_and_threads_on_a_pipe_equal_a_file(leveret, here):
    text = random_examples(np.random.default_rng(0), "regression", 300) * 30
    (here / "data").write_text(text)
    (here / "packed").write_bytes(gzip.compress(text.encode()))
    flags = ["--passes", "3", "-q", "ab", "--quiet", "-p", "/dev/stdout"]
    expected = leveret("data", *flags, "--threads", 1).stdout
    assert leveret(*flags, "--threads", 3, stdin=text).stdout == expected
    assert leveret("packed", *flags).stdout == expected


@pytest.mark.parametrize(("task", "mode"), [("oaa", "--oaa 11"), ("regression", "")])
def test_a_generic_processor_gives_vws_answers(leveret, here, task, mode):
    text = random_examples(np.random.default_rng(0), task, classes=11)
    dense = " ".join(f"{at}:{at % 3 * 0.25}" for at in range(40))
    (here / "data").write_text(f"1 |c {dense} |c {'w ' * 40}\n{text}" * 2)
    flags = f"-d data {mode} -q ab --quiet -r stdout"
    generic = leveret(*flags.split(), env={"LEVERET_CPU": "generic", "LEVERET_BOUNDSCHECK": "0"})
    assert_same_text(generic.stdout, vw(flags).stdout)


def test_it_answers_a_line_at_a_time_in_utf_8_with_line_feeds(here):
    environment = {**os.environ, "PYTHONIOENCODING": "cp437"}
    with subprocess.Popen(
        [*COMMAND, "--quiet", "-p", "stdout"], 0, stdin=-1, stdout=-1, stderr=-1, env=environment
    ) as process:
        for expected in ("0 żółw\n", "0.506931 żółw\n"):
            process.stdin.write("1 żółw|a x\r\n".encode())
            assert process.stdout.readline() == expected.encode()
        errors = process.communicate("ż |a\n".encode())[1]
    assert errors == "<stdin>:3: the label 'ż' is not a number\n".encode()


@pytest.mark.unix("signals between processes")
def test_ctrl_c_stops_it_and_leaves_no_file(here):
    def listen():  # A shell's background jobs ignore Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    flags = ["--quiet", "-p", "/dev/stdout", "-f", "model"]
    with subprocess.Popen(
        [*COMMAND, *flags], stdin=-1, stdout=-1, stderr=-1, bufsize=0, preexec_fn=listen
    ) as process:
        process.stdin.write(b"1 |a x\n")
        assert process.stdout.readline() == b"0\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert process.stderr.read() == b"interrupted\n"
    assert not list(here.iterdir())


def test_a_closed_pipe_ends_the_run_quietly(here):
    (here / "data").write_text("1 |a x\n" * 300_000)
    with subprocess.Popen(
        [*COMMAND, "data", "--quiet", "-p", "-"], stdout=-1, stderr=-1
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.unix("pseudo-terminals")
def test_a_terminal_gets_a_bar_with_the_time_left(here):
    (here / "data").write_text("1 |a x\n" * 1000)
    screen, terminal = os.openpty()
    command = [*COMMAND, "data", "--passes", "100000000", "--holdout_off"]
    with subprocess.Popen(
        command, stderr=terminal, env={**os.environ, "TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    ) as process:
        os.close(terminal)
        deadline, shown = threading.Timer(300, process.kill), b""
        deadline.start()
        while b"%|" not in shown or b"<" not in shown:
            shown += os.read(screen, 4096)
        deadline.cancel()
        process.kill()
    assert b"B/s" in shown
