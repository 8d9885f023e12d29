"""Starts a daemon and times its clients: ``clients.py DATA CLIENTS COMMAND...``.

With 0 clients, one waits for each answer. Otherwise so many stream all the data at once.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_ROUND_TRIPS, _STARTING_SECONDS = 20_000, 300


@contextlib.contextmanager
def _daemon(command: list[str]) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as folder:
        file, deadline = Path(folder, "port"), time.monotonic() + _STARTING_SECONDS
        flags = ["--daemon", "--foreground", "--quiet", "--port", "0", "--port_file", str(file)]
        with subprocess.Popen([*command, *flags], start_new_session=True) as process:
            try:
                while not (file.exists() and file.read_text()):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError("the daemon did not start")
                    time.sleep(0.01)
                yield int(file.read_text())
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # VW's children too.


def _round_trips(port: int, lines: list[bytes], end: bytes) -> tuple[float, bytes]:
    """The time is the median's, times their number: other processes disturb that least."""
    times, answers = [], []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for line in lines:
            start = time.perf_counter()
            connection.sendall(line)
            answer = connection.recv(1 << 16)
            while answer and not answer.endswith(end):
                answer += connection.recv(1 << 16)
            answers.append(answer)
            times.append(time.perf_counter() - start)
    return statistics.median(times) * len(times), b"".join(answers)


def _stream(port: int, text: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", port)) as connection, ThreadPoolExecutor() as pool:
        pool.submit(connection.sendall, text)
        answers, left = [], text.count(b"\n") - text.count(b"shared |")
        while left and (answer := connection.recv(1 << 20)):
            answers.append(answer)
            left -= answer.count(b"\n")
    return b"".join(answers)


def main() -> None:
    text, clients = Path(sys.argv[1]).read_bytes(), int(sys.argv[2])
    end = b"\n\n" if text.startswith(b"shared") else b"\n"
    lines = [line + end for line in text.split(end, _ROUND_TRIPS)[:-1]]
    with _daemon(sys.argv[3:]) as port, ThreadPoolExecutor(clients or 1) as pool:
        _round_trips(port, lines[:100], end)
        if clients:
            start = time.perf_counter()
            answers, *_ = pool.map(_stream, [port] * clients, [text] * clients)
            seconds = time.perf_counter() - start
        else:
            seconds, answers = _round_trips(port, lines, end)
    numbers = [
        abs(float(answer.split()[0].rpartition(b":")[2]))
        for answer in answers.splitlines()
        if answer
    ]
    print(f"seconds = {seconds}\nanswers = {len(numbers)}\nmean = {statistics.fmean(numbers)}")


if __name__ == "__main__":
    main()
