"""This module runs a command-line program: it sets up streams and signals, and reports errors."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from features import system
from features.errors import InputError
from features.outputs import writer

_BROKEN_PIPE = 141  # A shell gives this status to a program that SIGPIPE has ended.


class _Signalled(BaseException):
    """`_Signalled` is raised on SIGTERM or SIGHUP, so that files and workers are cleaned up."""


def _stop(number: int, _frame: object) -> None:
    raise _Signalled(number)


def run_command(command: Callable[[], object]) -> NoReturn:
    """Call ``command``, and then exit the process with a suitable status.

    Bad input is reported in one line, without a traceback. A broken pipe exits silently.
    """
    # NumPy's BLAS starts a thread per core on import: that costs time, and our matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Numba would spend a tenth of a compilation on colouring errors that it then discards.
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    _prepare_streams()
    for number in (*system.TERMINATE, *system.HANG_UP):
        if signal.getsignal(number) == signal.SIG_DFL:  # Under nohup, it stays ignored.
            signal.signal(number, _stop)
    status, message = 0, None
    try:
        try:
            command()
        except SystemExit as exit_:  # From argparse, after its help or its own message.
            status = int(exit_.code or 0)
        sys.stdout.flush()
    except InputError as error:
        status, message = 1, str(error)
    except BrokenPipeError:
        status = _BROKEN_PIPE
    except OSError as error:
        status, message = 1, str(InputError(error.strerror or str(error), error.filename))
    except MemoryError as error:
        status, message = 1, f"out of memory: {error}"
    except KeyboardInterrupt:
        status, message = 128 + signal.SIGINT, "interrupted"
    except _Signalled as stop:
        os._exit(128 + stop.args[0])  # Flushing could wait for ever on a full pipe.
    try:
        if message:
            print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(status)  # Tearing down NumPy and LLVM takes longer than a small run.


def _prepare_streams() -> None:
    """Make output UTF-8 with line feeds, and make every failure of a standard stream raise."""
    # The next file opened would take a closed stream's descriptor. So fill the descriptor with the
    # null device, in the wrong mode, so that using the stream still fails.
    for stream, mode in ((sys.stdin, os.O_WRONLY), (sys.stdout, os.O_RDONLY)):
        if stream is None:
            os.open(os.devnull, mode)
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    # Under PYTHONUNBUFFERED, Python's own stream drops the rest of a short write.
    is_prompt = os.isatty(1) or getattr(sys.stdout, "write_through", False)
    output = writer(1, "<stdout>", closes=False)
    sys.stdout = io.TextIOWrapper(
        output, "utf-8", "surrogateescape", "\n", line_buffering=is_prompt
    )


def release() -> str:
    """Return the installed version of Leveret."""
    from importlib.metadata import version

    return version("leveret")


def at_least(lowest: int) -> Callable[[str], int]:
    """Return argparse's ``type`` for a whole number of ``lowest`` or more."""
    import argparse  # The command ``leveret`` starts sooner by not importing argparse.

    def convert(text: str) -> int:
        if not (text.isdecimal() and lowest <= int(text) < 1 << 62):
            raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of {lowest} or more")
        return int(text)

    return convert
