"""What we assume of Numba's lower layers. A failure here means: adapt numba_internals.py."""

import inspect
from pathlib import Path

import numba
import pytest
from numba.core.codegen import JITCodeLibrary
from numba.core.cpu import CPUTargetOptions
from numba.core.registry import cpu_target

from features.kernels import numba_internals


@pytest.mark.parametrize("method", ["_optimize_final_module", "_finalize_final_module"])
def test_the_steps_that_we_skip_are_still_part_of_finalizing(method):
    assert method in inspect.getsource(JITCodeLibrary.finalize), f"Numba has dropped {method}"


@pytest.mark.parametrize("name", ["_library_class", "set_env"])
def test_the_code_generator_has_what_we_replace(name):
    assert hasattr(type(cpu_target.target_context.codegen()), name), f"Numba has dropped {name}"


@pytest.mark.parametrize("option", numba_internals.JIT_OPTIONS)
def test_our_options_exist(option):
    assert hasattr(CPUTargetOptions, option), f"Numba has dropped the option {option}"


def test_bitcode_comes_without_machine_code_and_numba_is_left_as_it_was():
    dispatcher = numba.njit(no_cpython_wrapper=True, **numba_internals.JIT_OPTIONS)(lambda x: x / 2)
    codegen = dispatcher.targetctx.codegen()
    with numba_internals.global_compiler_lock:
        with numba_internals._leaving_machine_code_to_us(codegen):  # As from a finalizer.
            bitcode, name, result = numba_internals.compile_to_bitcode(dispatcher, (numba.int64,))
        assert not {"_library_class", "set_env"} & vars(codegen).keys()
    assert bitcode.startswith(b"BC") and name.encode() in bitcode and result == numba.float64
    assert not codegen._engine.get_function_address(name)


def test_no_other_file_reaches_below_the_documented_interface():
    home = Path(numba_internals.__file__)
    for path in home.parent.parent.rglob("*.py"):
        assert path == home or "numba.core" not in path.read_text(), path
