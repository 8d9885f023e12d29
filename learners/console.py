"""What both commands share: how they start, fail and stop."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from features.errors import InputError


def run_command(command: Callable[[], object]) -> NoReturn:
    """Run a command and end the process: one line for bad input, silence for a closed pipe."""
    # NumPy's BLAS starts a thread per core on import: that costs time, and our matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    status, message = 0, None
    try:
        command()
        sys.stdout.flush()
    except InputError as error:
        status, message = 1, str(error)
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        status, message = 1, str(InputError(error.strerror or str(error), error.filename))
    except MemoryError as error:
        status, message = 1, f"out of memory: {error}"
    except KeyboardInterrupt:
        status, message = 128 + signal.SIGINT, "interrupted"
    try:
        if message:
            print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(status)  # Tearing down NumPy and LLVM takes longer than a small run.


def at_least(lowest: int) -> Callable[[str], int]:
    """The type of a flag that takes a whole number."""

    def convert(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) < 1 << 62):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of {lowest} or more")
        return int(text)

    return convert


def announce_compiling() -> None:
    """Say, once, why the first run after installing is slow."""
    from features.kernels.cache import on_compile

    def announce() -> None:
        on_compile.remove(announce)
        print("Compiling for this processor; later runs start at once.", file=sys.stderr)

    on_compile.append(announce)
