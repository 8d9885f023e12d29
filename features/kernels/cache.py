"""This module finds a kernel's object file, and loads it without importing Numba.

The file is looked for among those that came with the wheel, and then in the user's cache. If it is
in neither, the kernel is compiled and the file is stored in the cache.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from features import system
from features.errors import InputError
from features.kernels.keys import symbol_of
from features.outputs import atomic_output

if TYPE_CHECKING:
    from features.kernels.machine import Target

SHIPPED_FOLDER = os.path.join(os.path.dirname(__file__), "compiled")

# A kernel takes three pointers. Declaring them would add a conversion to every call.
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int)
_RESULT_TYPES = {b"i": ctypes.c_int64, b"f": ctypes.c_double}
_DIGEST_SIZE = 32
_lock = threading.RLock()
_before_first_compiling: list[Callable[[], None]] = []


class Entry(NamedTuple):
    machine_code: Callable[..., int]
    result_type: Any


class _Notice:
    """The `_Notice` explains the wait while kernels are compiled, on standard error."""

    #: The commands set this. By default, the notice is given only if somebody is watching.
    is_wanted: bool | None = None
    _has_begun = False

    def give(self, kernel_name: str) -> None:
        is_watched = hasattr(sys, "ps1") or (sys.stderr and sys.stderr.isatty())
        if not (is_watched if self.is_wanted is None else self.is_wanted):
            return
        if not self._has_begun:
            self._has_begun, folder = True, cache_folder()
            outlook = f"They are kept in {folder} for later runs of the same kind."
            if not _is_cache_trusted():
                outlook = f"They cannot be kept, as {folder} is not a folder only you can write."
            elif not is_cache_writable():
                outlook = f"They cannot be kept, as {folder} is read-only."
            print(f"Compiling the kernels that this run lacks. {outlook}", file=sys.stderr)
        print(f"  compiling {kernel_name}", file=sys.stderr, flush=True)


notice = _Notice()


def cache_folder() -> str:
    """Return the folder for object files. It is not in the installation, which may be read-only."""
    chosen = os.environ.get("LEVERET_CACHE_DIR")
    return chosen or os.path.join(system.user_cache_folder(), "leveret")


def _is_cache_trusted() -> bool:
    """Create the cache folder, and return whether it is safe from other users' writes."""
    try:
        os.makedirs(cache_folder(), mode=0o755, exist_ok=True)
        return system.is_safe_from_others(os.stat(cache_folder()))
    except OSError:
        return False


def is_cache_writable() -> bool:
    return _is_cache_trusted() and os.access(cache_folder(), os.W_OK)


def load_entry(function: Callable[..., Any], layout: Hashable) -> Entry:
    """Load the machine code of ``function``, compiling it first if need be.

    ``layout`` describes the types of the arguments, as `calling._flatten` returns it.
    """
    from features.kernels.machine import link, targets

    with _lock:
        checked = os.environ.get("LEVERET_BOUNDSCHECK") == "1"
        symbol, helpers = symbol_of(function, layout, checked)
        if not all(found := [_find(symbol, target) for target in targets()]):
            while _before_first_compiling:
                _before_first_compiling.pop()()
            notice.give(f"{function.__module__}.{function.__name__}")
            from features.kernels.compiler import compile_kernel

            with _turn_to_compile(symbol):
                if not all(found := [_find(symbol, target) for target in targets()]):
                    found = compile_kernel(function, layout, helpers, symbol, checked, targets())
                    for target, compiled in zip(targets(), found):
                        _store_if_possible(_file_name(symbol, target), compiled)
        result_kind, object_file = found[0][:1], found[0][1:]
        return Entry(_PROTOTYPE(link(symbol, object_file)), _RESULT_TYPES[result_kind])


@contextlib.contextmanager
def _turn_to_compile(symbol: str) -> Iterator[None]:
    """Hold a lock for the block, so that only one process at a time compiles this kernel."""
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        # Without a writable folder that supports locks, each process compiles for itself.
        with contextlib.suppress(OSError, NotImplementedError):
            if is_cache_writable():
                stack.enter_context(FileLock(os.path.join(cache_folder(), "locks", symbol)))
        yield


@contextlib.contextmanager
def compiling_alongside(bind_kernels: Callable[[], object]) -> Iterator[None]:
    """Within the block, compile further kernels in parallel, if the cache turns out cold.

    When the first kernel in the block has to be compiled, a forked process calls ``bind_kernels``.
    The kernels which that call compiles are then in the cache by the time they are needed.
    """

    def start() -> None:
        if is_cache_writable() and threading.active_count() == 1 and os.fork() == 0:
            try:
                os.closerange(0, 3)
                notice.is_wanted = False
                bind_kernels()
            finally:
                os._exit(0)

    if system.CAN_FORK:
        _before_first_compiling.append(start)
    try:
        yield
    finally:
        _before_first_compiling.clear()


def _file_name(symbol: str, target: Target) -> str:
    return f"{symbol}.{target.name}.o"


def _checksum(name: str, compiled: bytes) -> bytes:
    return hashlib.sha256(name.encode() + compiled).digest()


def _find(symbol: str, target: Target) -> bytes:
    """Return a kernel as `compile_kernel` made it, or no bytes if it has no sound file."""
    name = _file_name(symbol, target)
    if shipped := _read(SHIPPED_FOLDER, name, lambda _: True):  # It is as safe as this source.
        return shipped
    # Whoever can write a folder further up could swap ours, so the file is checked too.
    return _read(cache_folder(), name, system.is_safe_from_others) if _is_cache_trusted() else b""


def _read(folder: str, name: str, is_trusted: Callable[[os.stat_result], bool]) -> bytes:
    with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb") as file:
        checksum, compiled = file.read(_DIGEST_SIZE), file.read()
        if is_trusted(os.fstat(file.fileno())) and _checksum(name, compiled) == checksum:
            return compiled
    return b""


def _store_if_possible(name: str, compiled: bytes) -> None:
    if is_cache_writable():
        path = os.path.join(cache_folder(), name)
        with contextlib.suppress(OSError, InputError), atomic_output(path) as file:
            system.make_safe_from_others(file.fileno())
            file.write(_checksum(name, compiled) + compiled)
