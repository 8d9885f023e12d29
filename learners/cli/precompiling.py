"""``leveret --compile`` fills the cache with the kernels of the work that `usual_work` lists."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from features.errors import InputError
from features.kernels.cache import cache_folder, is_cache_writable
from features.kernels.machine import portable_targets, targets
from features.threads import default_threads

_WORKER = "learners.cli.usual_work"


def compile_usual_work(is_quiet: bool) -> None:
    """Compile the usual work for every instruction-set level, or for those in ``LEVERET_CPU``.

    A process compiles only one kernel at a time, so several processes share the work.
    """
    targets()  # This checks LEVERET_CPU.
    if not is_cache_writable():
        raise InputError("the cache must be a folder that only you can write", cache_folder())
    levels, folder = os.environ.get("LEVERET_CPU") or ",".join(portable_targets()), cache_folder()
    environment = os.environ | {"LEVERET_CPU": levels, "LEVERET_CACHE_DIR": os.path.abspath(folder)}
    if not is_quiet:
        print(f"Compiling the usual work for {levels} into {folder}", file=sys.stderr, flush=True)
    count, workers = default_threads(), {}
    with contextlib.ExitStack() as stack:
        for number in range(count):
            scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            log = Path(scratch, "log")
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", _WORKER, str(number), str(count), scratch],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL if is_quiet else sys.__stderr__,
                stderr=stack.enter_context(log.open("wb")),
            )
            workers[stack.enter_context(worker)] = log
            stack.callback(worker.terminate)
        for worker, log in workers.items():
            if status := worker.wait():
                cause = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
                raise InputError(f"compiling failed with status {status}: {cause}")
