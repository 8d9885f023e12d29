"""The bar that appears on a terminal once a run proves slow."""

from __future__ import annotations

import math
import sys
import time
from typing import Any

from learners.linear.preparing import Prepared

_DELAY = 0.5  # Seconds.


class ProgressBar:
    """It counts the bytes of text in some passes, and then starts again."""

    def __init__(self, passes: int) -> None:
        self._passes, self._started = passes, time.monotonic()
        self._is_terminal = sys.stderr.isatty()
        self._pass = self._last = 0
        self._bar: Any = None

    def say(self, text: str) -> None:
        (self._bar.write if self._bar is not None else print)(text, file=sys.stderr)

    def move_to(self, prepared: Prepared) -> None:
        done, size = prepared.progress
        self._pass, self._last = (self._pass + (done < self._last)) % self._passes, done
        if not self._is_terminal or time.monotonic() - self._started < _DELAY:
            return
        done += self._pass * int(size) if size < math.inf else 0
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(initial=done, unit="B", unit_scale=True, leave=False)
        self._bar.total = size * self._passes if size < math.inf else None
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
