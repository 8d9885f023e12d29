"""This module directs a run's messages: the log, and the report (VW's "driver output")."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable

from features.errors import InputError
from learners.options.table import LOG_LEVELS, Options

_BAD_LINES_SHOWN = 5


def _print_error(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _print_output(text: str) -> None:
    print(text, flush=True)


class Logs:
    """`Logs` writes messages as the logging flags ask, or only stores them if ``keeps`` is true."""

    def __init__(self, options: Options, keeps: bool = False) -> None:
        self._options = options
        self.keeps = keeps
        self._notes_left = options.limit_output or math.inf
        self.reported: list[str] = []
        self.noted: list[str] = []
        #: A progress bar replaces this function, so that messages do not overwrite the bar.
        self.to_stderr: Callable[[str], None] = _print_error
        #: Whether a failed write raises. A daemon must go on when its terminal or its disk fails.
        self.may_fail = True

    def say(self, text: str) -> None:
        """Write to the report (VW's "driver output"), which has the progress and the summary."""
        if self._options.dont_output_best_constant:
            text = re.sub(r"\nbest constant.*", "", text)
        self._write(text, self._options.driver_output, self.reported)

    def note(self, text: str, level: str = "info") -> None:
        """Log a message, unless ``--log_level`` or ``--limit_output`` suppresses it."""
        if (
            LOG_LEVELS.index(level) >= LOG_LEVELS.index(self._options.log_level)
            and self._notes_left
        ):
            self._notes_left -= 1
            self._write(text, self._options.log_output, self.noted)

    def _write(self, text: str, stream: str | None, kept: list[str]) -> None:
        if self.keeps:
            kept += text.split("\n")
            return
        try:
            (_print_output if stream == "stdout" else self.to_stderr)(text)
        except OSError:
            if self.may_fail:
                raise


class BadLines:
    """`BadLines` counts the lines that ``--skip_bad_lines`` skips, in the first pass only."""

    def __init__(self) -> None:
        self.first: list[InputError] = []
        self.count, self.is_counting = 0, True

    def skip(self, error: InputError) -> None:
        self.count += self.is_counting
        if self.is_counting and len(self.first) < _BAD_LINES_SHOWN:
            self.first.append(error)

    def report(self, logs: Logs) -> None:
        if self.count:
            first = map(str, sorted(self.first, key=lambda error: error.line or 0))
            logs.note("\n".join([f"skipped {self.count} bad line(s); the first:", *first]), "error")
