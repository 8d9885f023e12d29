"""This module describes the processor that kernels are compiled for, and loads object files."""

from __future__ import annotations

import functools
import os

import llvmlite.binding as llvm


@functools.cache
def processor() -> tuple[str, str]:
    """Return the processor's name and features: the host's, unless ``LEVERET_CPU`` is set."""
    if name := os.environ.get("LEVERET_CPU"):
        return name, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def link(symbol: str, object_file: bytes) -> int:
    """Return a function's address. Load its object file first, unless that is loaded already."""
    engine = _engine()
    if not engine.get_function_address(symbol):
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        engine.finalize_object()
    return engine.get_function_address(symbol)
