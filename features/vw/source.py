"""A file of VW text that can be read more than once."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Generator
from typing import Any

from features.files import FilePath, open_input
from features.vw.reader import Piece, Reader, size_of


class TextSource:
    """Each pass parses the text again, on a spare core, so there is no cache to go stale.

    If there will be several passes, a pipe or a compressed file is copied to an unnamed
    temporary file during the first.
    """

    def __init__(self, path: FilePath, reader: Reader, passes: int = 1) -> None:
        self.name, self.reader, self._passes = os.fspath(path), reader, passes
        self._stack = contextlib.ExitStack()
        self._file: Any = self._stack.enter_context(open_input(path))
        self.size = size_of(self._file)  #: Bytes in a pass, or infinity until that is known.
        self._start = self._file.tell() if self.size < float("inf") else None

    def __enter__(self) -> TextSource:
        return self

    def __exit__(self, *_error: object) -> None:
        self._stack.close()

    def pieces(self) -> Generator[Piece, None, None]:
        """One pass."""
        if self._start is not None:
            self._file.seek(self._start)
        if self._start is not None or self._passes == 1:
            yield from self.reader.pieces(self._file, self.name)
            return
        import tempfile

        copy: io.BufferedRandom = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        yield from self.reader.pieces(self._file, self.name, copy_to=copy.write)
        self._file, self._start, self.size = copy, 0, copy.tell()
