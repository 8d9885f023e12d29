"""This module defines `InputError`, which all bad input raises."""

from __future__ import annotations

import os
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


class InputError(ValueError):
    """An `InputError` reports bad input as ``FILE:LINE: cause``, omitting unknown parts."""

    def __init__(self, cause: str, source: FilePath | None = None, line: int | None = None) -> None:
        super().__init__(cause, source, line)
        self.cause, self.source, self.line = cause, source, line

    def __str__(self) -> str:
        source = "<stdin>" if self.source == "-" else self.source
        place = ":".join(str(part) for part in (source, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause
