"""The daemon, on loopback and on ports that it picks itself."""

import contextlib
import gc
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from features import system
from learners import LinearRegressor, OneAgainstAll, Workspace, load
from learners.cli import server
from learners.cli.server import Requests
from learners.cli.table_service import TableService
from learners.cli.text_service import TextService
from learners.options.flags import parse_flags
from learners.vw.logs import Logs
from tests.learners.tools import ours, random_examples

PATIENCE = 240  # Seconds; a first run compiles.
COMMAND = [sys.executable, "-m", "learners", "--port", "0", "--port_file", "port"]
# On Windows, only a console can send a signal. So this daemon signals itself when its input ends.
_STOPPING = """
import signal, threading, time
from features import system
from learners.cli import main
def stop():
    while not system.can_read(0):
        time.sleep(0.05)
    signal.raise_signal(signal.SIGBREAK)
threading.Thread(target=stop, daemon=True).start()
main()
"""
STOPPED_BY_INPUT = [sys.executable, "-c", _STOPPING, *COMMAND[3:]]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def daemon(flags):
    """It must end well on SIGTERM. What it says is in the file `log`."""
    with open("log", "w") as log:
        command = [*(STOPPED_BY_INPUT if os.name == "nt" else COMMAND), "--foreground"]
        process = subprocess.Popen([*command, *flags.split()], stdin=subprocess.PIPE, stderr=log)
    try:
        wait_until(lambda: os.path.exists("port") or process.poll() is not None)
        yield process
        if os.name != "nt":
            process.terminate()
        process.communicate(timeout=PATIENCE)
        assert process.returncode == 0
    finally:
        process.kill()
        process.wait()
        assert "Traceback" not in Path("log").read_text()


def connect():
    return socket.create_connection(("127.0.0.1", int(Path("port").read_text())), PATIENCE)


def ask(text):
    """As netcat does."""
    with connect() as client:
        client.sendall(text.encode())
        client.shutdown(socket.SHUT_WR)
        return client.makefile().read()


def service(flags):
    flags = parse_flags(f"--daemon --quiet {flags}".split())
    return TextService(flags, Logs(flags))


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("regression", "-q ::"),
        ("oaa", "--oaa 3"),
        ("oaa", "--oaa 3 --probabilities"),
        ("oaa", "--oaa 3 --scores"),
        ("oaa", "--oaa 3 --scores --link logistic"),
        ("ldf", "--csoaa_ldf mc -q ac --probabilities"),
        ("regression", "--bootstrap 3"),
        ("regression", "--lrq ab2 --lrqdropout"),
        ("csoaa", "--csoaa 3"),
        ("ldf", "--csoaa_ldf mc -q ac"),
        ("ldf", "--csoaa_ldf m --csoaa_rank"),
    ],
)
def test_the_answers_and_the_model_are_the_commands(here, task, flags):
    text = random_examples(np.random.default_rng(0), task, 90)
    (here / "data").write_text(text)
    ours(f"data {flags} -p expected --predict_only_model --readable_model expected.w")
    end = "\n\n" if task == "ldf" else "\n"
    examples = [example + end for example in text.split(end)[:-1]]
    requests = [*examples[:30], "".join(examples[30:60]), "".join(examples[60:63]), *examples[63:]]
    with service(f"{flags} --predict_only_model --readable_model actual.w") as responder:
        answers = b"".join(responder.answer(request.encode()) for request in requests)
    assert answers == (here / "expected").read_bytes()
    assert (here / "actual.w").read_text() == (here / "expected.w").read_text()


def test_a_model_with_a_softmax_gives_its_own_probabilities(here):
    model = OneAgainstAll().fit([["a"], ["b"], ["c"]], [1, 2, 3])
    model.save("model")
    with service("-t -i model --probabilities") as responder:
        answers = [responder.answer(b"| a\n") for _ in range(3)]
    for answer in answers:
        chances = [float(item.split(b":")[1]) for item in answer.split()]
        np.testing.assert_allclose(chances, model.predict_proba([["a"]])[0], rtol=1e-4)


@pytest.mark.parametrize("at_once", [False, True])
def test_a_bad_line_gets_one_error_and_changes_nothing(here, at_once):
    (here / "folder").mkdir()
    cases = {
        "1 | a:1,5": "decimal comma",
        "hello": "not an example",
        "7 | a": "logistic loss",
        "1 | a:1e30": "too large",
        "1 | " + "w " * 999: "50,000,000",
        "save|": "needs -f",
        "save_../out|": "not a file inside",
    }
    lines = [f"{line}\n".encode() for bad in cases for line in ("1 | a", bad)]
    flags = "--loss_function logistic --interactions \\x20\\x20\\x20\\x20"
    with service(f"{flags} --save_folder folder") as responder, service(flags) as spared:
        answers = b"".join(
            map(responder.answer, [b"".join(lines)] if at_once else lines)
        ).splitlines()
        assert answers[::2] == spared.answer(b"".join(lines[::2])).splitlines()
        assert responder.answer(b"save_in|\n") == b""
    for answer, cause in zip(answers[1::2], cases.values(), strict=True):
        assert answer.startswith(b"error: ") and cause.encode() in answer
    assert sorted(path.as_posix() for path in Path().rglob("*")) == ["folder", "folder/in"]


def test_a_save_holds_the_open_minibatch(here):
    with service("--minibatch 4 -l 0.05 -f model") as responder:
        responder.answer(b"1 | a\nsave|\n")
        assert Workspace("-t -i model --quiet").predict("| a") == pytest.approx(0.1)


def test_a_bad_group_gets_one_error(here):
    with service("--csoaa_ldf m -r raw") as responder:
        answers = responder.answer(b"1 | a\n2 | b\n\n1 | a:x:y:\n2 | b:1,5\n3 | c:1,5\n\n4 | d\n\n")
    first, bad, last, _ = answers.split(b"\n\n")
    assert (first, bad[:6], bad.count(b"\n"), last) == (b"1\n0", b"error:", 0, b"4")
    assert (here / "raw").read_text().split() == ["1:0", "2:0", "nan", "nan", "nan", "4:0"]


def test_an_error_has_as_many_lines_as_an_answer_of_several_labels(here):
    with service("--multilabel_oaa 2 --probabilities") as responder:
        lines = responder.answer(b"0 | a\n7 | a\n1 | b\n").splitlines()
        assert responder.error("too long") == b"error: too long\n\n"
    assert [line[:2] for line in lines[::2]] == [b"0:", b"er", b"0:"] and len(lines) == 6


@pytest.mark.parametrize("end", [b"\n", b"\n\n", b"\r\n \r\n"])
def test_requests_are_cut_right_however_they_arrive(end, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 60)
    rng, is_grouped = np.random.default_rng(0), len(end) > 1
    sent = [(b"1 | a\n" * is_grouped + b"x" * size) + end for size in rng.integers(1, 99, 200)]
    text, requests, received = b"".join(sent), Requests(is_grouped), b""
    while text:
        size = rng.integers(1, 30)
        for whole in requests.cut(text[:size]):
            assert whole is None or whole.endswith(end)
            received += whole or b"!"
        text = text[size:]
    assert received == b"".join(request if len(request) <= 60 else b"!" for request in sent)


def test_200_clients_lose_no_update_beside_slow_silent_and_vanished_ones(here):
    def teach(number):
        with clients[number] as client, client.makefile() as answers:
            for turn in range(5):
                client.sendall(f"1 '{number}.{turn}| w{number}\n".encode())
                assert answers.readline().split()[1] == f"{number}.{turn}"

    with daemon("-f model --noconstant"), contextlib.ExitStack() as stack:
        silent, halting, deaf, vanishing = (stack.enter_context(connect()) for _ in range(4))
        halting.sendall(b"1 | half")
        deaf.settimeout(0.5)
        with pytest.raises(TimeoutError):  # It reads no answer, so the daemon stops reading it.
            for _ in range(1000):
                deaf.sendall(b"'" + b"t" * 100_000 + b"| a\n")
        vanishing.sendall(b"1 | cut" if os.name != "nt" else b" ")  # Wine cannot reset a socket.
        vanishing.setsockopt(
            socket.SOL_SOCKET,
            socket.SO_LINGER,
            struct.pack("ii", 1, 0),
        )
        vanishing.close()
        clients = [connect() for _ in range(200)]
        with ThreadPoolExecutor(200) as threads:
            list(threads.map(teach, range(200)))
        assert ask("x" * (17 << 20) + "\nsave|\n| a").splitlines()[1:] == ["0"]
        assert os.path.exists("model") and silent
        with connect() as hasty:
            hasty.sendall(b"1 | last\n" * 5)
        stack.pop_all()  # They stay connected through SIGTERM.
    for client in (silent, halting, deaf):
        client.close()
    trained = Workspace("-i model --quiet")
    weights = [trained.get_weight_from_name(name) for name in ("half", "cut", "last", "w0", "w199")]
    assert weights[:2] == [0, 0] and weights[2:] == pytest.approx([weights[2]] * 3, rel=1e-5)
    assert "weighted label sum = 1005.0" in Path("log").read_text()


@pytest.mark.unix("SIGHUP")
def test_sighup_loads_a_new_model_and_not_a_damaged_one(here):
    for name, label in (("model", 1), ("new", -1)):
        (here / "data").write_text(f"{label} | a\n")
        ours(f"data -f {name} {'-b 20' * (label < 0)}")

    def keep_asking():
        with connect() as client, client.makefile() as answers:
            for _ in range(1_000_000):
                client.sendall(b"| a\n")
                if float(answers.readline()) < 0:
                    return True

    with daemon("-t -i model") as process, ThreadPoolExecutor() as threads:
        before = ask("| a\n")
        (here / "model").write_bytes((here / "new").read_bytes()[:-9])
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: "the old model goes on" in Path("log").read_text())
        assert ask("| a\n") == before
        asking = [threads.submit(keep_asking) for _ in range(3)]
        os.replace("new", "model")
        process.send_signal(signal.SIGHUP)
        assert all(future.result() for future in asking)
        assert ask("POST / HTTP/1.1\r\n\r\n| a\n").startswith("error: this is not an HTTP")
        with connect() as client:  # The daemon closes it, though the client does not.
            client.sendall(b"\0binary")
            assert "--sendto" in client.makefile().read()


@pytest.mark.unix("fork")
def test_in_the_background_it_is_ready_when_the_command_returns(here, leveret):
    assert "No such file" in leveret("--port", 0, "-i", "missing", status=1).stderr
    flags = ["--pid_file", "pid", "-f", "model"]
    result = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=PATIENCE)
    process = int(Path("pid").read_text())
    try:
        assert result.returncode == 0 and "listening on 127.0.0.1" in result.stderr
        assert ask("1 | a\n") == "0\n"
        os.kill(process, signal.SIGHUP)
        assert ask("| a\n") == "0.506931\n"
        assert "in use" in leveret("--port", Path("port").read_text().strip(), status=1).stderr
    finally:
        os.kill(process, signal.SIGTERM)
    wait_until(lambda: os.path.exists("model"))
    assert (
        leveret("--port", 0, "--no_daemon", "-t", "-i", "model", "-p", "-", stdin="| a").stdout
        == "0.506931\n"
    )


def test_the_model_of_a_table_takes_json(here, leveret):
    rng = np.random.default_rng(0)
    rows = [{"plan": "ab"[number % 2], "months": int(rng.integers(40))} for number in range(200)]
    labels = ["left" if row["months"] < 20 else "stayed" for row in rows]
    lines = [f"{row['plan']},{row['months']},{label}\n" for row, label in zip(rows, labels)]
    (here / "rows.csv").write_text("".join(["plan,months,churn\n", *lines]))
    leveret("rows.csv", "--label", "churn", "-f", "model", "--passes", 2)
    expected = leveret("rows.csv", "-t", "-i", "model", "--probabilities", "-p", "-").stdout
    bad = [
        "| a",
        "[1]",
        '{"mnoths": 3}',
        '{"months": "x"}',
        '{"months": 3, "churn": "other"}',
        "[" * 9999,
    ]
    requests = [*map(json.dumps, rows[:9]), *bad, *map(json.dumps, rows[9:])]
    with daemon("-i model -f taught --probabilities") as process:
        os.replace("model", "kept")
        (here / "model").write_text("junk")
        for number in system.HANG_UP:
            process.send_signal(number)
            wait_until(lambda: "not the model of a table" in (here / "log").read_text())
        answers = ask("\n".join(requests)).splitlines()
        assert all(answer.startswith("error: ") for answer in answers[9 : 9 + len(bad)])
        assert answers[:9] + answers[9 + len(bad) :] == expected.splitlines()
        assert ask(json.dumps(rows[0] | {"churn": "left"})) == expected.splitlines(True)[0]
    taught = load("kept").partial_fit(rows[:1], ["left"])
    assert load("taught").predict_proba(rows) == pytest.approx(taught.predict_proba(rows))


@pytest.fixture
def doubling(here):
    """A daemon that goes on learning y = 2x."""
    rows = [{"x": x, "y": 2 * x} for x in np.random.default_rng(0).uniform(0, 20, 200)]
    LinearRegressor().fit(rows, "y").save("model")
    return TableService(parse_flags(["-i", "model", "--daemon", "--weight", "w"]))


@pytest.mark.parametrize(
    "row",
    [
        {"x": 1e9, "y": 1},
        {"x": 10, "y": 1e30},
        {"x": 300, "y": 1},
        {"x": 10, "y": 1000},
        {"x": 65, "y": 1},
        {"x": 10, "y": 0, "w": 1e9},
    ],
)
def test_one_row_cannot_ruin_a_tables_model(doubling, row):
    doubling.answer(json.dumps(row).encode())
    assert float(doubling.answer(b'{"x": 10}')) == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize(
    "change",
    [{"v": [1e9, 1]}, {"d": {"a": 1e9}}, {"t": "0001-01-01"}, {"y": 1e9}, {"d": {"\ud800": 1}}],
)
def test_no_kind_of_column_lets_one_row_ruin_the_model(here, change):
    rows = [{"v": [x, 1.5], "d": {"a": x}, "t": f"2024-01-1{x}", "y": x} for x in range(10)]
    LinearRegressor(loss="poisson").fit(rows * 9, "y").save("model")
    served = TableService(parse_flags(["-i", "model", "--daemon"]))
    assert served.answer(json.dumps(rows[3] | change).encode()).startswith(b"error: ")
    assert not served.answer(json.dumps(rows[3]).encode()).startswith(b"error: ")


def test_a_tables_daemon_ignores_extra_keys_and_speaks_json(doubling):
    assert doubling.answer(b'{"x": 1, "request_id": "a7"}') == doubling.answer(b'{"x": 1}')
    answer = doubling.answer(b'{"request_id": "a7"}')
    assert answer.startswith(b"error: ") and b"null" in answer and b"None" not in answer


def megabytes(kind):
    status = Path("/proc/self/status")
    if not status.exists():
        pytest.skip("needs Linux's /proc to measure memory")
    return int(status.read_text().partition(f"{kind}:")[2].split()[0]) >> 10


def test_small_requests_keep_no_address_space(doubling):
    request = b'{"x": 10}\n{"x": 18}\n'
    doubling.answer(request)
    gc.disable()  # A collection would hide buffers that only a cycle keeps alive.
    try:
        before = megabytes("VmSize")
        for _ in range(50):
            doubling.answer(request)
        assert megabytes("VmSize") < before + 100
    finally:
        gc.enable()


def test_the_memory_of_a_huge_line_is_given_back(here):
    words = " ".join(f"w{number}" for number in range(5000))
    with service("-q ab") as served:
        served.answer(b"1 |a x |b y\n")
        before = megabytes("VmRSS")
        assert not served.answer(f"1 |a {words} |b {words}\n".encode()).startswith(b"error")
        assert megabytes("VmRSS") < before + 100
        assert float(served.answer(b"|a x |b y\n")) > 0
