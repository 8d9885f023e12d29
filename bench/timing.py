"""Times a whole process beside its peer's, in alternating runs."""

from __future__ import annotations

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

LEVERET = (sys.executable, "-m", "learners")
LEVERET_SMT = (sys.executable, "-m", "smt")
VW = (sys.executable, "-m", "vowpalwabbit")

Command = Sequence[str | Path]


class Setting(NamedTuple):
    folder: Path  # For generated inputs and for outputs.
    scale: float  # 1 is the large size; the small one is 0.02, and the huge one 10.
    data: Path | None  # A folder of real data. Without it, suites generate theirs.
    only: str = ""  # A pattern for the workloads' names.

    def wants(self, name: str) -> bool:
        """Lets a suite skip making the inputs of workloads that will not run."""
        return bool(re.search(self.only, name))

    def dev(self, language: str) -> Command:
        """The option with which the manual trains on a real corpus."""
        return ("--dev", self.data / language / "dev.conllu.gz") if self.data else ()


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str  # The end of standard output, then of standard error.


class Workload(NamedTuple):
    name: str
    ours: Command
    peer: Command | None = None
    peer_name: str = "VW"
    items: int = 0  # How many of `unit` a run handles, for a rate.
    unit: str = ""
    #: Given our run and the peer's, says how their answers differ, or returns None.
    disagreement: Callable[[Run, Run], str | None] | None = None
    stdin: Path | None = None  # Piped to both.
    times_itself: bool = False  # Each prints `seconds = X` for the part that counts.
    warm_up: Command | None = None  # Stands in for a first run of ours that would take minutes.


def one_epoch(command: Command) -> Command | None:
    """The warm-up for a ``leveret-smt`` command, if it trains."""
    return (*command, "--epochs", "1") if "train" in command else None


# A child's peak memory starts from its parent's, so a small process does the starting.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
cpu_seconds = usage.ru_utime + usage.ru_stime
print("\\n", time.perf_counter() - start, cpu_seconds, megabytes, file=sys.stderr)
sys.exit(status != 0)
"""


def run_once(command: Command, stdin: Path | None = None) -> Run:
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
        feeder = stdin and stack.enter_context(
            subprocess.Popen(["cat", stdin], stdout=subprocess.PIPE)
        )
        status = subprocess.call(
            [sys.executable, "-I", "-S", "-c", _STOPWATCH, *command],
            stdin=feeder.stdout if feeder else subprocess.DEVNULL,
            stdout=streams[0],
            stderr=streams[1],
        )
        output = ""
        for stream in streams:
            stream.seek(max(0, stream.tell() - 4096))
            output += stream.read().decode(errors="replace")
    if status:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{output}")
    output, _, measured = output.rpartition("\n ")
    seconds, cpu_seconds, megabytes = map(float, measured.split())
    return Run(seconds, cpu_seconds, megabytes, output)


def reported(run: Run, name: str) -> float:
    """The number that a run printed as ``name = X``, or 0."""
    match = re.search(rf"{name} = ([-+0-9.e]+)", run.output)
    return float(match[1]) if match else 0.0


def compare(workload: Workload, repeats: int) -> list[Run]:
    """Median runs: ours, then the peer's if there is one. Answers must agree first."""
    commands = [command for command in (workload.ours, workload.peer) if command]
    # Compiles the kernels and warms the file cache.
    run_once(workload.warm_up or workload.ours, workload.stdin)
    rounds: list[list[Run]] = []
    for _ in range(repeats):
        rounds.append([run_once(command, workload.stdin) for command in commands])
        if workload.times_itself:
            rounds[-1] = [run._replace(seconds=reported(run, "seconds")) for run in rounds[-1]]
        if workload.disagreement and (difference := workload.disagreement(*rounds[-1])):
            raise RuntimeError(f"{workload.name}: {difference}")
    return [_median(runs) for runs in zip(*rounds)]


def _median(runs: Sequence[Run]) -> Run:
    return Run(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
        statistics.median(run.peak_megabytes for run in runs),
        runs[-1].output,
    )
