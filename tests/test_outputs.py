"""Every command that writes notices when it cannot, and leaves nothing behind when stopped."""

import os
import re
import signal
import stat
import subprocess
import sys

import pytest

import smt
from features import InputError
from features.outputs import atomic_output
from learners import Workspace
from tests.learners.tools import limit_file_size

# The first input is the one that is left waiting for a signal. OUT is a file to write.
TRAINING = {
    "learn": "learners {data.vw} --quiet -f OUT",
    "rerank": "smt rerank train {a.nbest} -r a.ref -s a.src --epochs 1 -o OUT",
    "dense": "smt rerank train {a.nbest} -r a.ref --features dense --epochs 1 -o OUT",
    "tagger": "smt tagger train {en.conllu} --epochs 1 -o OUT",
    "parser": "smt parser train {en.conllu} --epochs 1 -o OUT",
    "polish": "smt tagger train {pl.conllu} --lang pl --epochs 1 -o OUT",
    "inflect": "smt inflect train {pl.conllu} --epochs 1 -o OUT",
    "postedit": "smt postedit train {a.nbest} -r a.ref --tagger polish --epochs 1 -o OUT",
}
# Each command has a pattern that all its output must match. None stands for a model, which
# must load. "hypotheses" and "lists" stand for output that is compared with the n-best lists.
FLOAT = r"-?[\d.]+(e-\d+)?"
NAMED = r"(a\^[xy]|Constant):\d+:.*\n"
ABLATE = "smt ablate {a.nbest} -r a.ref --features ngram --epochs 1"
CONLLU = r"((#.*\n)*(\d+(\t[^\t\n]+){9}\n)+\n){60}"
RESULTS = {
    **dict.fromkeys(TRAINING.values()),
    "learners {data.vw} --quiet -p OUT": rf"0\n({FLOAT}\n){{17}}",
    "learners {data.vw} --quiet -r OUT": rf"0\n({FLOAT}\n){{17}}",
    "learners {data.vw} --quiet --export_vw OUT": None,
    "learners {data.vw} --quiet --readable_model OUT": r"Version 9(.*\n)+(\d+:.*\n){3}",
    "learners {data.vw} --quiet --invert_hash OUT": rf"Version 9(.*\n)+({NAMED}){{3}}",
    "learners {data.vw} --quiet -p -": rf"0\n({FLOAT}\n){{17}}",
    "learners {data.vw} --quiet --audit": rf"({FLOAT}\n\t.*a\^[xy]:.*\n){{18}}",
    "learners --help": r"usage: leveret(.*\n)+.*--learning_rate(.*\n)+",
    "smt demo": r"(.*\n)+  BLEU before: 4.*\n  BLEU after:  [67](.*\n)+",
    "smt score {a.ref} -r a.ref": r"BLEU = 100.00 .*\n",
    "smt oracle {a.nbest} -r a.ref": "hypotheses",
    "smt rerank apply rerank {a.nbest} -s a.src": "hypotheses",
    "smt rerank apply rerank {a.nbest} -s a.src --nbest": "lists",
    "smt rerank mbr {a.nbest}": "hypotheses",
    "smt rerank export dense {moses.ini}": rf"\[weight\]\n(\w+0= {FLOAT}\n){{3}}",
    ABLATE: r"(.*\n)*.*decoder.*\n.*ngram.*\n.*oracle(.*\n)+",
    f"{ABLATE} --report OUT": r"(?is)<!doctype html>.*ngram.*</html>\s*",
    "smt tagger apply tagger {a.src}": CONLLU,
    "smt tagger eval tagger {en.conllu}": r"(\w.* 100.00\n){6}tag +100.00\n",
    "smt parser apply parser {a.src}": CONLLU,
    "smt parser eval parser {en.conllu}": r"(\w+ +100.00\n){5}uas +100.00\n(\w+ +100.00\n){4}",
    "smt inflect apply inflect {pl.conllu}": CONLLU,
    "smt inflect eval inflect {pl.conllu}": r"accuracy +[789]\S+  of 414 tokens\n(.*\n){8}",
    "smt inflect ldf {pl.conllu}": r"(shared \|s .*\n(\d+:[01] .*\|t .*\n)+\n)+",
    "smt postedit apply postedit {a.ref}": r"([\w ]+ \.\n){60}",
}
COMMANDS = [*RESULTS]


def start(command, folder, output="out", source=None, limit=None, **streams):
    def prepare():
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        if limit:
            limit_file_size(limit)

    words = [
        str(source) if source and word[0] == "{" else word.strip("{}") for word in command.split()
    ]
    return subprocess.Popen(
        [sys.executable, "-B", "-m", *(str(output) if word == "OUT" else word for word in words)],
        cwd=folder,
        env={**os.environ, "PYTHONUNBUFFERED": "1"},
        preexec_fn=prepare if os.name == "posix" else None,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


def finish(process):
    output, errors = process.communicate(timeout=600)
    assert b"Traceback" not in errors
    return process.returncode, output, errors.decode()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    pytest.importorskip("morfeusz2")
    from bench.suites.inflection import generated_corpus
    from smt.rerank.synthetic import sample
    from tests.smt.grammar import treebank

    folder = tmp_path_factory.mktemp("inputs")
    sample(60).write(folder, "a")
    (folder / "data.vw").write_text("1 |a x\n-1 |a y\n" * 9)
    (folder / "en.conllu").write_text(treebank(30).conllu(), "utf-8")
    (folder / "pl.conllu").write_text(generated_corpus(60, 0).conllu(), "utf-8")
    (folder / "moses.ini").write_text(
        "[weight]\nLM0= 0.5\nWordPenalty0= 0\nTranslationModel0= 0.5\n"
    )
    for name, command in TRAINING.items():
        status, _, errors = finish(start(command, folder, name))
        assert status == 0, errors
    return folder


@pytest.mark.shipped
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_writes_its_result(command, inputs, tmp_path):
    status, output, errors = finish(start(command, inputs, tmp_path / "out"))
    assert status == 0, errors
    expected, lists = RESULTS[command], (inputs / "a.nbest").read_text().splitlines()
    if expected is None:
        return check_model(command, tmp_path / "out")
    text = (tmp_path / "out").read_text() if "OUT" in command else output.decode()
    if expected == "lists":
        assert sorted(text.splitlines()) == sorted(lists)
    elif expected == "hypotheses":
        chosen = [f"{number} ||| {line} " for number, line in enumerate(text.splitlines())]
        assert len(chosen) == 60 and {*chosen} <= {line.partition(" ||| LM")[0] for line in lists}
    else:
        assert re.fullmatch(expected, text), text


def check_model(command, path):
    if command.startswith("learners"):
        workspace = Workspace(f"-i {path} --quiet")
        assert workspace.predict("|a x") > 0.5 > -0.5 > workspace.predict("|a y")
    else:
        kinds = {"rerank": "Reranker", "inflect": "Inflector", "postedit": "PostEditor"}
        job = command.split()[1]
        assert getattr(smt, kinds.get(job, job.title())).load(path).is_fitted


@pytest.mark.unix("limit on a file's size")
@pytest.mark.parametrize("command", COMMANDS)
def test_a_failed_write_is_an_error(command, inputs, tmp_path):
    old, to_file = tmp_path / "out", "OUT" in command
    old.write_text("old")
    with open(tmp_path / "stdout", "wb") as limited:
        stdout = subprocess.DEVNULL if to_file else limited
        status, _, errors = finish(start(command, inputs, old, limit=10, stdout=stdout))
    assert (status, errors.splitlines()[-1]) == (
        1,
        f"{old if to_file else '<stdout>'}: File too large",
    )
    assert old.read_text() == "old" and len(os.listdir(tmp_path)) == 2


# All commands write through one function. The test above shows that each of them uses it.
WRITERS = [TRAINING["learn"], "smt rerank mbr {a.nbest}"]


@pytest.mark.unix("/dev/full")
@pytest.mark.parametrize("command", WRITERS)
def test_a_full_disk_is_noticed(command, inputs):
    with open("/dev/full", "wb") as full:
        status, _, errors = finish(start(command, inputs, "-", stdout=full))
    assert (status, errors.splitlines()[-1]) == (1, "<stdout>: No space left on device")


@pytest.mark.parametrize("command", WRITERS)
def test_a_closed_pipe_is_noticed(command, inputs):
    reader, pipe = os.pipe()
    os.close(reader)
    status, _, errors = finish(start(command, inputs, "-", stdout=pipe))
    os.close(pipe)
    assert status == 141 and "pipe" not in errors


@pytest.mark.unix("SIGTERM")
@pytest.mark.parametrize("command", [command for command in COMMANDS if "OUT" in command])
def test_a_signal_leaves_the_old_file_and_no_other(command, inputs, tmp_path):
    number = (signal.SIGTERM, signal.SIGHUP)[COMMANDS.index(command) % 2]
    (tmp_path / "out").write_text("old")
    os.mkfifo(tmp_path / "fifo")
    process = start(command, inputs, tmp_path / "out", tmp_path / "fifo")
    with open(tmp_path / "fifo", "wb"):
        process.send_signal(number)
        assert finish(process)[0] == 128 + number
    assert sorted(os.listdir(tmp_path)) == ["fifo", "out"]
    assert (tmp_path / "out").read_text() == "old"


@pytest.mark.unix("/dev/fd")
@pytest.mark.parametrize("name", ["/dev/fd/1", "/proc/self/fd/1", "/dev/stdout", "link"])
def test_an_open_descriptor_is_appended_to(tmp_path, name):
    (tmp_path / "data").write_text("1 |a x\n")
    (tmp_path / "log").write_text("before\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    with open(tmp_path / "log", "ab") as log:
        assert finish(start("learners data -p OUT", tmp_path, name, stdout=log))[0] == 0
    assert (tmp_path / "log").read_text() == "before\n0\n"


@pytest.mark.unix("shell that closes streams")
@pytest.mark.parametrize(
    ("redirection", "message"),
    [
        ("<&-", "<stdin>: Bad file descriptor\n"),
        ("</dev/null data >&-", "<stdout>: Bad file descriptor\n"),
    ],
)
def test_a_closed_stream_is_refused(tmp_path, redirection, message):
    (tmp_path / "data").write_text("1 |a x\n")
    command = f"'{sys.executable}' -m learners --quiet -p - -f model {redirection}"
    result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr, os.listdir(tmp_path)) == (1, message, ["data"])


def test_an_empty_name_is_refused(leveret, leveret_smt):
    for flag in ("-f", "-i", "-d", "-p"):
        assert "empty" in leveret(flag, "", stdin="1 | a\n", status=1).stderr
    assert "empty" in leveret_smt("tagger", "train", "-", "--dev", "", "-o", "m", status=1).stderr


@pytest.mark.unix("owners and mode bits")
def test_replacing_keeps_the_owner_and_respects_the_mode(tmp_path):
    path, owner = tmp_path / "model", os.geteuid() or 4321
    path.write_text("old")
    os.chown(path, owner, -1)
    path.chmod(0o640)
    with pytest.raises(KeyboardInterrupt), atomic_output(path):
        raise KeyboardInterrupt
    with atomic_output(path) as file:
        file.write(b"new")
    assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (owner, 0o640)
    path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"), atomic_output(path):
        pass
    assert (path.read_text(), os.listdir(tmp_path)) == ("new", ["model"])
