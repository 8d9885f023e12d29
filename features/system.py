"""This module holds all that differs between operating systems.

No other module asks which system it runs on. Start-up time counts, so slow imports are put off.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import os
import signal
import stat
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

from features.errors import InputError

if TYPE_CHECKING:
    import mmap
    import socket

NAME = sys.platform
_IS_WINDOWS = NAME == "win32"


def require_unix(what: str) -> None:
    if _IS_WINDOWS:
        raise InputError(f"{what} does not work on Windows")


@functools.cache
def c_library() -> Any:
    import ctypes

    return ctypes.CDLL("ucrtbase" if _IS_WINDOWS else None)


# Files

_PATIENCE_SECONDS, _PAUSE_SECONDS = 5.0, 0.01
_ACCESS_LIST = 4  # DACL_SECURITY_INFORMATION
_position_lock = threading.Lock()


def user_cache_folder() -> str:
    variable = "LOCALAPPDATA" if _IS_WINDOWS else "XDG_CACHE_HOME"
    return os.environ.get(variable) or os.path.expanduser(os.path.join("~", ".cache"))


def read_at(descriptor: int, buffer: memoryview, start: int) -> int:
    """Read into ``buffer`` from a file's byte ``start``, and return how many bytes were read.

    The file's position does not change, and several threads may read at once.
    """
    if not _IS_WINDOWS:
        return os.preadv(descriptor, [buffer], start)
    with _position_lock, io.FileIO(descriptor, closefd=False) as file:
        position = file.tell()
        try:
            file.seek(start)
            return file.readinto(buffer) or 0
        finally:
            file.seek(position)


def temporary_file() -> tuple[int, str]:
    """Create a file that vanishes once it is closed, even if the process is killed.

    Return its descriptor, and a path at which `open_temporary` opens it again.
    """
    import tempfile

    with tempfile.TemporaryFile() as file:
        descriptor = os.dup(file.fileno())
        return descriptor, str(file.name) if _IS_WINDOWS else f"/dev/fd/{descriptor}"


def open_temporary(path: str, flags: int) -> int:
    """Open a `temporary_file` again. This is an ``opener`` for `open`."""
    return os.open(path, flags | getattr(os, "O_TEMPORARY", 0))


def replace_file(draft: str, target: str) -> None:
    """Rename ``draft`` to ``target`` in one step.

    Windows refuses while another program has either open, as a virus scanner does for a moment.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS * _IS_WINDOWS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(_PAUSE_SECONDS)
    try:
        os.replace(draft, target)
    except PermissionError as error:
        error.strerror = f"{error.strerror}{'; another program may have it open' * _IS_WINDOWS}"
        raise


def copy_permissions(old_path: str, new_path: str, descriptor: int, widest_mode: int) -> None:
    """Give a new file, which is open as ``descriptor``, the owners and permissions of an old."""
    if sys.platform == "win32":
        import ctypes

        security, size = ctypes.windll.advapi32, 1 << 17  # An access list has at most 64 kB.
        rights, needed = ctypes.create_string_buffer(size), ctypes.byref(ctypes.c_ulong())
        if security.GetFileSecurityW(old_path, _ACCESS_LIST, rights, size, needed):
            security.SetFileSecurityW(new_path, _ACCESS_LIST, rights)
        return
    old = os.stat(old_path)
    for owners in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):  # Only root may give a file away.
            os.fchown(descriptor, *owners)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode) & widest_mode)


def is_safe_from_others(status: os.stat_result) -> bool:
    """Return whether only this user and root can write a file or folder.

    Windows has no such mode bits. There, the folders of a user's profile are private.
    """
    others = stat.S_IWGRP | stat.S_IWOTH
    return _IS_WINDOWS or (status.st_uid in (0, os.geteuid()) and not status.st_mode & others)


def make_safe_from_others(descriptor: int) -> None:
    """Make a file this user's own, which others can read but not write."""
    if not _IS_WINDOWS:
        os.fchown(descriptor, os.geteuid(), -1)
        os.fchmod(descriptor, 0o644)


# Pipes


def is_broken_pipe(error: OSError, descriptor: int) -> bool:
    """Return whether a write failed as nobody reads the pipe. Windows calls that a bad argument."""
    codes = (errno.EPIPE, errno.EINVAL) if _IS_WINDOWS else (errno.EPIPE,)
    return error.errno in codes and stat.S_ISFIFO(os.fstat(descriptor).st_mode)


def widen_pipe(descriptor: int, size: int) -> None:
    """Let a pipe hold ``size`` bytes, if the descriptor is a pipe's and the system can."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, size)


def bytes_waiting(descriptor: int) -> int:
    """Return how many bytes can be read at once. Raise `OSError` if the system cannot tell."""
    if sys.platform != "win32":
        import fcntl
        import termios

        return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
    else:
        import ctypes
        import msvcrt

        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            return status.st_size - os.lseek(descriptor, 0, os.SEEK_CUR)
        pipe, count = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor)), ctypes.c_ulong()
        if not ctypes.windll.kernel32.PeekNamedPipe(pipe, None, 0, None, ctypes.byref(count), None):
            raise ctypes.WinError()
        return count.value


def can_read(descriptor: int, seconds: float | None = 0) -> bool:
    """Return whether input has data or has ended, after waiting up to ``seconds`` for that."""
    if not _IS_WINDOWS:
        import select

        return bool(select.select([descriptor], [], [], seconds)[0])
    if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
        return not os.isatty(descriptor)
    start = time.monotonic()
    with contextlib.suppress(OSError):  # The pipe has been closed.
        while not bytes_waiting(descriptor):
            if seconds is not None and time.monotonic() - start >= seconds:
                return False
            time.sleep(_PAUSE_SECONDS)
    return True


# Memory

_POPULATE_WRITE = 23  # Advice that changes no contents. Python has no name for it.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # Options of mallopt.
HAS_HUGE_PAGES = NAME == "linux"


def installed_memory() -> int:
    if sys.platform != "win32":
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    else:
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # A MEMORYSTATUSEX, which starts with its own size.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]


def map_zeros(size: int, huge_pages: bool) -> mmap.mmap:
    """Map ``size`` bytes of zeros, which a forked process does not share."""
    import mmap

    memory = mmap.mmap(-1, size) if _IS_WINDOWS else mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if huge_pages and HAS_HUGE_PAGES:
        with contextlib.suppress(OSError):  # Linux may be built without them.
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def claim_huge_page(address: int) -> None:
    """Have Linux allocate the huge page at ``address`` now."""
    from ctypes import c_size_t

    c_library().madvise(c_size_t(address), c_size_t(1), _POPULATE_WRITE)


def recycle_freed_memory() -> None:
    """Make glibc keep freed memory for reuse, instead of returning it to the system.

    Otherwise each new large array would pay for its page faults again.
    """
    if tune := getattr(c_library(), "mallopt", None):
        tune(_TRIM_THRESHOLD, 128 << 20)
        tune(_MMAP_THRESHOLD, 16 << 20)


# Processes and sockets

CAN_FORK = not _IS_WINDOWS
#: The signal of a terminal that closes, which also makes a daemon reload. Windows has none.
HANG_UP: tuple[int, ...] = () if _IS_WINDOWS else (signal.SIGHUP,)
#: The signals that ask a process to end, besides Ctrl+C. On Windows, that includes Ctrl+Break.
TERMINATE = tuple(
    getattr(signal, name) for name in ("SIGTERM", "SIGBREAK") if hasattr(signal, name)
)
#: Unix needs SO_REUSEADDR to reopen a port at once. On Windows, it would share a port in use.
REUSES_ADDRESSES = not _IS_WINDOWS


def command_line(words: list[str]) -> str:
    """Join words, quoted so that they can be pasted into this system's shell."""
    import shlex

    if not _IS_WINDOWS:
        return shlex.join(words)
    escaped = (word.replace('"', '""') for word in words)
    return " ".join(word if shlex.quote(word) == word else f'"{word}"' for word in escaped)


def allow_descriptors(wanted: int) -> int:
    """Raise the limit on open descriptors to ``wanted`` if need be, and return how many fit."""
    if _IS_WINDOWS:
        return wanted
    import resource

    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= allowed < wanted:
        wanted = wanted if most == resource.RLIM_INFINITY else min(wanted, most)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
    return wanted


def end_input(connection: socket.socket) -> None:
    """Make a connection's input end after what has arrived. Windows would discard that."""
    from socket import SHUT_RD

    if not _IS_WINDOWS:
        connection.shutdown(SHUT_RD)


#: How long to wait for the threads of connections that were cut off. Windows may never wake them.
CUT_OFF_SECONDS = 2 if _IS_WINDOWS else None
