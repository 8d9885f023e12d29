"""What we assume of Numba's lower layers. A failure here means: adapt numba_internals.py."""

from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.cpu import CPUTargetOptions
from numba.core.registry import cpu_target

from features.kernels import kernel, numba_internals


@pytest.mark.parametrize(
    "ours", [numba_internals._PartOfKernel, numba_internals._Lowerer, numba_internals._Lowering]
)
def test_what_we_override_still_exists(ours):
    overridden = {name for name in vars(ours) if not name.startswith("__")} - {"linked"}
    assert not {name for name in overridden if not hasattr(ours.__base__, name)}


def test_our_passes_are_among_numbas_and_in_its_order():
    ordinary = numba.njit(lambda: 0)
    ordinary()
    (compiled,) = ordinary.overloads.values()
    steps = (step.partition("_")[2] for step in compiled.metadata["pipeline_times"]["nopython"])
    ours = [step.name().replace("kernel_", "native_") for step in numba_internals._PASSES]
    assert all(name in steps for name in ours)


@pytest.mark.parametrize("name", ["_library_class", "set_env"])
def test_the_code_generator_has_what_we_replace(name):
    assert hasattr(type(cpu_target.target_context.codegen()), name), f"Numba has dropped {name}"


@pytest.mark.parametrize("option", sorted({*numba_internals.JIT_OPTIONS} - {"pipeline_class"}))
def test_our_options_exist(option):
    assert hasattr(CPUTargetOptions, option), f"Numba has dropped the option {option}"


def test_llvm_code_comes_without_machine_code_and_numba_is_left_as_it_was():
    dispatcher = numba.njit(no_cpython_wrapper=True, **numba_internals.JIT_OPTIONS)(lambda x: x / 2)
    codegen = dispatcher.targetctx.codegen()
    with numba_internals.global_compiler_lock:
        with numba_internals._leaving_machine_code_to_us(codegen):  # As from a finalizer.
            module, name, result = numba_internals.compile_to_llvm(dispatcher, (numba.int64,))
        assert not {"_library_class", "set_env"} & vars(codegen).keys()
    assert not module.get_function(name).is_declaration and result == numba.float64
    assert not codegen._engine.get_function_address(name)


def _mixed(whole, real, small):
    total = whole // 3 + (whole % 5 << 2) - (small & whole) + small**2
    total += real / whole + real**3 + (small < whole) + np.float32(real) * small
    return total


def test_operators_give_what_they_give_in_numba():
    ours, theirs = kernel(_mixed), numba.njit(_mixed)
    for whole, real, small in np.random.default_rng(0).integers(-50, 50, (200, 3)).tolist():
        arguments = whole or 1, real / 7, small
        assert ours(*arguments) == theirs(*arguments)


def test_no_other_file_reaches_below_the_documented_interface():
    home = Path(numba_internals.__file__)
    for path in home.parent.parent.rglob("*.py"):
        assert path == home or "numba.core" not in path.read_text(), path
