"""As in VW, a `Workspace` that is dropped writes its files; but not if the program has failed.

Python tells nobody the status that it exits with. So we look at how the program's outermost frame
ended, and note what `sys.exit` is given.
"""

from __future__ import annotations

import dis
import functools
import os
import sys
import threading
from types import FrameType
from typing import Any

from features.errors import InputError
from learners.vw.files import MODEL_OUTPUTS, OUTPUTS
from learners.vw.session import Session

_statuses: list[object] = []


@functools.cache
def _watch_exit() -> None:
    original = sys.exit

    @functools.wraps(original)
    def exit_(status: Any = None, /) -> Any:
        if threading.current_thread() is threading.main_thread():
            _statuses[:] = [status]
        original(status)

    sys.exit = exit_


def _outermost_frame() -> FrameType | None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_back:
        frame = frame.f_back
    return frame


class Finisher:
    """Call it in place of the session's exit."""

    def __init__(self, session: Session) -> None:
        self._session, self._process, self._program = session, os.getpid(), _outermost_frame()
        if any(getattr(session.flags, name) for name in OUTPUTS):
            _watch_exit()

    def _has_failed(self) -> bool | None:
        """None after a `SystemExit` whose status we have not seen."""
        program = self._program
        if hasattr(sys, "ps1") or not program or program is _outermost_frame():
            return False
        if dis.opname[program.f_code.co_code[program.f_lasti]].startswith("RETURN"):
            return False
        if hasattr(sys, "last_value"):
            return True
        return _statuses[0] not in (None, 0) if _statuses else None

    def __call__(self) -> None:
        has_failed, flags = os.getpid() != self._process or self._has_failed(), self._session.flags
        for name in MODEL_OUTPUTS if has_failed is None else ():
            if os.path.isfile(path := getattr(flags, name) or ""):
                setattr(flags, name, f"{path}.unfinished")
                cause = "the workspace was not finished, and the program may have failed"
                print(
                    f"{cause}: {path} stays, and the new one is {path}.unfinished", file=sys.stderr
                )
        error = SystemExit() if has_failed else None
        try:
            self._session.__exit__(error and type(error), error, None)
        except InputError as refusal:  # Nobody is there to catch it.
            print(refusal, file=sys.stderr)
