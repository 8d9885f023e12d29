"""Where a run's words go: the report, which VW calls the driver's output, and the log."""

from __future__ import annotations

import math
import re
import sys
from argparse import Namespace
from collections.abc import Callable

from learners.vw.flags.running import LOG_LEVELS


def _print_error(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _print_output(text: str) -> None:
    print(text, flush=True)


class Logs:
    """Follows the logging flags. One that ``keeps`` its lines prints none."""

    def __init__(self, flags: Namespace, keeps: bool = False) -> None:
        self._flags, self.keeps, self._notes_left = flags, keeps, flags.limit_output or math.inf
        self.reported: list[str] = []
        self.noted: list[str] = []
        #: A progress bar replaces this, to keep its own line apart.
        self.to_stderr: Callable[[str], None] = _print_error
        #: A daemon goes on when its terminal or its disk fails.
        self.may_fail = True

    def say(self, text: str) -> None:
        """Add to the report."""
        if self._flags.dont_output_best_constant:
            text = re.sub(r"\nbest constant.*", "", text)
        self._write(text, self._flags.driver_output, self.reported)

    def note(self, text: str, level: str = "info") -> None:
        """Add to the log."""
        if LOG_LEVELS.index(level) >= LOG_LEVELS.index(self._flags.log_level) and self._notes_left:
            self._notes_left -= 1
            self._write(text, self._flags.log_output, self.noted)

    def _write(self, text: str, stream: str | None, kept: list[str]) -> None:
        if self.keeps:
            kept += text.split("\n")
            return
        try:
            (_print_output if stream == "stdout" else self.to_stderr)(text)
        except OSError:
            if self.may_fail:
                raise
