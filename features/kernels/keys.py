"""This module names a kernel by a digest of all that defines it, so stale code is never found.

The digest covers source text, constants and argument types. It leaves out the versions of Python,
NumPy and Numba, since the machine code calls none of them. So one wheel serves them all.
"""

from __future__ import annotations

import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from features import system

_SOURCE_DIGEST = "source_digest"
_FOLDER = os.path.dirname(__file__)


def note_source(function: Callable[..., Any]) -> None:
    """Mark a function as one that kernels may call, and store in it a digest of its source.

    This is done on import, since the file may be replaced while the process runs.
    """
    code = function.__code__
    try:
        status = os.stat(code.co_filename)
        source = _file_digest(code.co_filename, status.st_size, status.st_mtime_ns)
    except OSError:
        source = None
    # Only bytecode defines a function that was typed in, or tells the lambdas on one line apart.
    needs_bytecode = source is None or code.co_name == "<lambda>"
    body = (code.co_code, code.co_names, code.co_consts) if needs_bytecode else None
    function.__dict__[_SOURCE_DIGEST] = source, code.co_firstlineno, body


@functools.cache
def _file_digest(path: str, *_stamp: int) -> bytes:
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).digest()


#: This package's own source shapes the code of every kernel.
_COMPILER_DIGESTS = [
    _file_digest(os.path.join(_FOLDER, name))
    for name in sorted(os.listdir(_FOLDER))
    if name.endswith(".py")
]


def symbol_of(
    function: Callable[..., Any], layout: Any, checked: bool
) -> tuple[str, list[FunctionType]]:
    """Return the name of a kernel's machine code, and the functions that the code is made of.

    ``layout`` describes the arguments' types, and ``checked`` says whether indices are checked.
    """
    from features.kernels.machine import ARCHITECTURE

    helpers: dict[FunctionType, None] = {}
    facts = [_COMPILER_DIGESTS, ARCHITECTURE, system.NAME, checked]
    facts += [*_layout_facts(layout), *_code_facts(function, helpers)]
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
    return f"{function.__name__.strip('<>')}_{digest}", [*helpers]


def _layout_facts(layout: Any) -> Iterator[object]:
    if layout[0] == "tuple":
        yield getattr(layout[1], "_fields", len(layout[2]))
        for item in layout[2]:
            yield from _layout_facts(item)
    else:
        yield layout[0], getattr(layout[1], "descr", layout[1]), layout[2:]


def _code_facts(value: object, helpers: dict[FunctionType, None]) -> Iterator[object]:
    """Yield all that defines a function or a constant.

    That includes the globals that a function uses, from any module, since Numba freezes them into
    the code. The kernel and the `jit` functions that it calls are collected in ``helpers``.
    """
    if isinstance(value, FunctionType):
        yield value.__qualname__, value.__dict__.get(_SOURCE_DIGEST)
        if value not in helpers and _SOURCE_DIGEST in value.__dict__:
            helpers[value] = None
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            for used in (value.__defaults__, *enclosed, *_globals_of(value)):
                yield from _code_facts(used, helpers)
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


def _globals_of(function: FunctionType) -> Iterator[object]:
    names, scope = sorted(function.__code__.co_names), function.__globals__
    used, modules_seen = [scope[name] for name in names if name in scope], {np}
    for value in used:  # The list grows while it is walked: `module.name` uses the module's global.
        if not isinstance(value, ModuleType):
            yield value
        elif value not in modules_seen:
            modules_seen.add(value)
            used += [vars(value)[name] for name in names if name in vars(value)]
