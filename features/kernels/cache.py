"""This module caches compiled kernels as object files, and loads them without importing Numba.

A file's name is a digest of everything that shapes its code, so a stale one is never found.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import stat
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.outputs import atomic_output

JIT_MARK = "callable_from_kernels"

# A kernel takes three pointers. Declaring them would add a conversion to every call.
_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int)
_RESULT_TYPES = {b"i": ctypes.c_int64, b"f": ctypes.c_double}
_DIGEST_SIZE = 32
_lock = threading.RLock()

#: Called before a kernel is compiled. The commands use it to explain the wait.
on_compile: list[Callable[[], None]] = []


class Entry(NamedTuple):
    machine_code: Callable[..., int]
    result_type: Any


def cache_folder() -> str:
    """Return the folder for object files. It is not in the installation, which may be read-only."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("LEVERET_CACHE_DIR") or os.path.join(user_cache, "leveret")


def is_cache_usable() -> bool:
    """Create the cache folder, and return whether it is safe from other users' writes."""
    try:
        os.makedirs(cache_folder(), mode=0o700, exist_ok=True)
        return _is_private(os.stat(cache_folder()))
    except OSError:
        return False


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def load_entry(function: Callable[..., Any], layout: Hashable) -> Entry:
    """Load the machine code of ``function`` from the cache, compiling it first if need be.

    ``layout`` describes the types of the arguments, as `calling._flatten` returns it.
    """
    from features.kernels.machine import link

    with _lock:
        helpers: dict[FunctionType, None] = {}
        checked = os.environ.get("LEVERET_BOUNDSCHECK") == "1"
        facts = [*_toolchain(), checked, *_layout_facts(layout), *_code_facts(function, helpers)]
        symbol = f"{function.__name__}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"
        compiled = _read_verified(symbol)
        if compiled is None:
            for announce in on_compile.copy():
                announce()
            from features.kernels.compiler import compile_kernel

            with _turn_to_compile(symbol):
                if (compiled := _read_verified(symbol)) is None:
                    compiled = compile_kernel(function, layout, helpers, symbol, checked)
                    _write_if_possible(symbol, compiled)
        return Entry(_PROTOTYPE(link(symbol, compiled[1:])), _RESULT_TYPES[compiled[:1]])


@contextlib.contextmanager
def _turn_to_compile(symbol: str) -> Iterator[None]:
    """Hold a lock for the block, so that only one process at a time compiles this kernel.

    All kernels share one lock file, in which each locks a byte chosen by its ``symbol``.
    """
    import fcntl

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Without a writable folder, each process compiles.
            file = stack.enter_context(open(_cached("lock"), "ab"))
            fcntl.lockf(file, fcntl.LOCK_EX, 1, int(symbol[-7:], 16))
        yield


@contextlib.contextmanager
def before_compiling(action: Callable[[], None]) -> Iterator[None]:
    """Within the block, call ``action`` before the first kernel is compiled, if any is."""

    def once() -> None:
        on_compile.remove(once)
        action()

    on_compile.append(once)
    try:
        yield
    finally:
        if once in on_compile:
            on_compile.remove(once)


def compiling_alongside(
    bind_kernels: Callable[[], object],
) -> contextlib.AbstractContextManager[None]:
    """Return a context that compiles further kernels in parallel, if the cache turns out cold.

    When the first kernel in the block has to be compiled, a forked process calls ``bind_kernels``.
    The kernels which that call compiles are then in the cache by the time they are needed.
    """

    def start() -> None:
        if is_cache_usable() and threading.active_count() == 1 and os.fork() == 0:
            try:
                os.closerange(0, 3)
                on_compile.clear()
                bind_kernels()
            finally:
                os._exit(0)

    return before_compiling(start)


def _cached(name: str) -> str:
    if not is_cache_usable():
        raise PermissionError(cache_folder())
    return os.path.join(cache_folder(), name)


def _digest(symbol: str, compiled: bytes) -> bytes:
    return hashlib.sha256(symbol.encode() + compiled).digest()


def _read_verified(symbol: str) -> bytes | None:
    try:
        with open(_cached(f"{symbol}.o"), "rb") as file:
            # Whoever can write a folder further up could have swapped ours since it was checked.
            is_private = _is_private(os.fstat(file.fileno()))
            digest, compiled = file.read(_DIGEST_SIZE), file.read()
    except OSError:
        return None
    return compiled if is_private and _digest(symbol, compiled) == digest else None


def _write_if_possible(symbol: str, compiled: bytes) -> None:
    with contextlib.suppress(OSError, InputError), atomic_output(_cached(f"{symbol}.o")) as file:
        os.fchown(file.fileno(), os.geteuid(), -1)
        os.fchmod(file.fileno(), 0o644)
        file.write(_digest(symbol, compiled) + compiled)


@functools.cache
def _toolchain() -> list[object]:
    import llvmlite

    from features.kernels.machine import processor

    numba_spec = importlib.util.find_spec("numba")
    assert numba_spec is not None and numba_spec.origin is not None
    here = os.path.dirname(__file__)
    sources = sorted(file.path for file in os.scandir(here) if file.name.endswith(".py"))
    sources.append(os.path.join(os.path.dirname(numba_spec.origin), "_version.py"))
    digest = hashlib.sha256()
    for path in sources:
        with open(path, "rb") as file:
            digest.update(file.read())
    return [digest.digest(), sys.version, np.__version__, llvmlite.__version__, processor()]


def _layout_facts(layout: Any) -> Iterator[object]:
    if layout[0] == "tuple":
        yield getattr(layout[1], "_fields", len(layout[2]))
        for item in layout[2]:
            yield from _layout_facts(item)
    else:
        yield layout[0], getattr(layout[1], "descr", layout[1]), layout[2:]


def _code_facts(value: object, helpers: dict[FunctionType, None]) -> Iterator[object]:
    """Yield all that defines a function or a constant, to be digested into a kernel's cache key.

    That includes the globals that a function uses, from any module, since Numba freezes them into
    the code. The kernel and the `jit` functions that it calls are collected in ``helpers``.
    """
    if isinstance(value, FunctionType):
        yield value.__qualname__
        if value not in helpers and (not helpers or JIT_MARK in value.__dict__):
            helpers[value] = None
            yield value.__defaults__
            for cell in value.__closure__ or ():
                yield from _code_facts(cell.cell_contents, helpers)
            yield from _body_facts(value.__code__, value.__globals__, helpers)
    elif isinstance(value, np.ndarray):
        yield value.dtype.descr, value.shape, value.tobytes()
    elif isinstance(value, type):
        members = getattr(value, "__members__", None)
        yield value.__qualname__, getattr(value, "_fields", None), members and dict(members)
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _code_facts(item, helpers)
    else:
        yield getattr(value, "__name__", value)


def _body_facts(
    code: CodeType, scope: dict[str, Any], helpers: dict[FunctionType, None]
) -> Iterator[object]:
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _body_facts(constant, scope, helpers)
        else:
            yield constant
    used = [scope[name] for name in code.co_names if name in scope]
    modules_seen = {np}
    for value in used:  # Grows while it is walked: `module.name` uses the module's global.
        if not isinstance(value, ModuleType):
            yield from _code_facts(value, helpers)
        elif value not in modules_seen:
            modules_seen.add(value)
            used += [vars(value)[name] for name in code.co_names if name in vars(value)]
