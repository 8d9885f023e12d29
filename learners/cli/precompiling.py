"""``leveret --compile`` fills the cache with the kernels of the work that `usual_work` lists."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tempfile

from features.errors import InputError
from features.kernels.cache import cache_folder, is_cache_writable
from features.kernels.machine import portable_targets
from features.threads import default_threads, run_together

#: A worker starts a line with this when it has finished a job.
READY = "  ready: "


def compile_usual_work(is_quiet: bool) -> None:
    """Compile the usual work for every instruction-set level, or for those in ``LEVERET_CPU``.

    A process compiles only one kernel at a time, so several processes share the work.
    """
    if not is_cache_writable():
        raise InputError("the cache must be a folder that only you can write", cache_folder())
    levels, folder = os.environ.get("LEVERET_CPU") or ",".join(portable_targets()), cache_folder()
    environment = os.environ | {"LEVERET_CPU": levels, "LEVERET_CACHE_DIR": os.path.abspath(folder)}
    count = default_threads()

    def say(line: str) -> None:
        if not is_quiet:
            print(line, end="", file=sys.stderr, flush=True)

    def run_worker(number: int) -> None:
        command = [sys.executable, "-P", "-m", "learners.cli.usual_work", str(number), str(count)]
        with (
            tempfile.TemporaryDirectory() as scratch,
            subprocess.Popen(
                [*command, scratch],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            ) as worker,
        ):
            line = ""
            for line in worker.stdout or ():
                if line.startswith(READY):
                    say(line)
        if worker.returncode:
            raise InputError(f"compiling failed with status {worker.returncode}: {line.strip()}")

    say(f"Compiling the usual work for {levels.replace(',', ', ')} into {folder}\n")
    run_together([functools.partial(run_worker, number) for number in range(count)])
