"""This module chooses the processors that kernels are compiled for, and loads object files.

Kernels are compiled for an instruction-set level, not for one model of processor, so that wheels
and caches serve other machines too.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
from typing import NamedTuple

import llvmlite.binding as llvm

from features.errors import InputError

ARCHITECTURE = llvm.get_process_triple().partition("-")[0]


class Target(NamedTuple):
    """A `Target` is a processor or level as LLVM names it, with a name for files."""

    name: str
    processor: str
    features: str = ""


_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
#: The levels of x86-64, best first, with the features that each needs. The first is v4 with the
#: byte instructions of Ice Lake and Zen 4, which find the delimiters in text faster.
_LEVELS = {
    Target("x86-64-v4-vbmi2", "x86-64-v4", "+avx512vbmi,+avx512vbmi2"): (
        f"{_V4} avx512vbmi avx512vbmi2"
    ),
    Target("x86-64-v4", "x86-64-v4"): _V4,
    Target("x86-64-v3", "x86-64-v3"): _V3,
}
_OLDEST = Target("x86-64-v2", "x86-64-v2")  # NumPy and Arrow need this much too.


def _supported_levels() -> list[Target]:
    """Return the levels that this machine can run, best first."""
    if ARCHITECTURE != "x86_64":
        return [Target("generic", "generic")]
    present = llvm.get_host_cpu_features()
    levels = [level for level, needs in _LEVELS.items() if all(map(present.get, needs.split()))]
    return [*levels, _OLDEST]


def _target_named(name: str) -> Target:
    if name == "native":
        processor, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        digest = hashlib.sha256(features.encode()).hexdigest()[:8]
        return Target(f"{processor}-{digest}", processor, features)
    levels = {level.name: level for level in (*_LEVELS, _OLDEST)}
    if name not in levels and re.match(r"x86.64.|v\d", name):
        raise InputError(f"LEVERET_CPU has '{name}', and the levels are {', '.join(levels)}")
    return levels.get(name, Target(name, name))


@functools.cache
def targets() -> list[Target]:
    """Return the targets to compile for. This process runs the code for the first.

    That is the best level that the machine supports, unless ``LEVERET_CPU`` lists others.
    """
    names = os.environ.get("LEVERET_CPU", "").lower().replace(",", " ").split()
    chosen, supported = [*map(_target_named, names)], _supported_levels()
    if chosen and chosen[0] in _LEVELS and chosen[0] not in supported:
        raise InputError(f"LEVERET_CPU starts with {names[0]}, which this processor cannot run")
    return chosen or supported[:1]


def portable_targets() -> list[str]:
    """Return the names of this machine's level, and of the other levels of its architecture."""
    levels = [_supported_levels()[0], *(_LEVELS if ARCHITECTURE == "x86_64" else ())]
    return [*dict.fromkeys(level.name for level in levels)]


def target_machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    backend = llvm.Target.from_triple(llvm.get_process_triple())
    return backend.create_target_machine(target.processor, target.features, opt=3, jit=True)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(targets()[0]))


def link(symbol: str, object_file: bytes) -> int:
    """Return a function's address. Load its object file first, unless that is loaded already."""
    engine = _engine()
    if not engine.get_function_address(symbol):
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
    return engine.get_function_address(symbol)
