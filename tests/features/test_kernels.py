"""Compiling and caching, in processes of their own."""

import os
import subprocess
import sys
import weakref
from typing import NamedTuple

import numpy as np
import pytest

from features.kernels import Bindings, kernel, machine
from features.kernels.lanes import Lanes, lane_bits, load, sqrt, store, where
from features.kernels.machine import portable_targets

PROGRAM = """
import sys
import numpy as np
import helper
from features.kernels import kernel

@kernel
def last(numbers, index):
    return helper.scaled(numbers[index])

print(last(np.arange(4), int(sys.argv[1])), "numba" in sys.modules)
"""
HELPER = """
from features.kernels import jit
FACTOR = {factor}

@jit
def scaled(number):
    return number {operator} FACTOR
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def start(factor=2, operator="*", index=3, **variables):
        (tmp_path / "helper.py").write_text(HELPER.format(factor=factor, operator=operator))
        environment = {**os.environ, "LEVERET_CACHE_DIR": str(tmp_path / "cache"), **variables}
        command = [sys.executable, "-B", tmp_path / "program.py", str(index)]
        return subprocess.Popen(
            command, env=environment, stdout=-1, stderr=subprocess.STDOUT, text=True
        )

    return start


def output(process):
    return process.communicate()[0].strip()


def test_a_second_process_needs_no_numba_and_never_runs_stale_code(program):
    assert output(program()) == "6 True"
    assert output(program()) == "6 False"
    assert output(program(factor=5)) == "15 True"
    assert output(program(operator="+")) == "5 True"


def test_a_cache_serves_each_level_that_it_was_filled_for(program, tmp_path):
    levels = portable_targets()
    oldest = min(levels)  # This machine can run it.
    assert output(program(LEVERET_CPU=",".join(levels))) == "6 True"
    assert len(list((tmp_path / "cache").glob("*.o"))) == len(levels)
    (tmp_path / "cache").chmod(0o555)
    assert output(program()) == output(program(LEVERET_CPU=oldest)) == "6 False"
    assert output(program(LEVERET_CPU="native")) == "6 True"


@pytest.mark.skipif(machine.ARCHITECTURE != "x86_64", reason="only x86-64 has levels")
@pytest.mark.parametrize(
    ("processor_lacks", "level"),
    [("sse4a", "v4-vbmi2"), ("avx512vbmi2", "v4"), ("avx512bw", "v3"), ("bmi2", "v2")],
)
def test_the_best_level_that_the_processor_supports_is_chosen(monkeypatch, processor_lacks, level):
    present = {name: name != processor_lacks for name in machine.llvm.get_host_cpu_features()}
    monkeypatch.setattr(machine.llvm, "get_host_cpu_features", lambda: present)
    assert portable_targets()[0] == f"x86-64-{level}"


def test_a_misspelt_level_is_named(program):
    assert "LEVERET_CPU has 'v3', and the levels are" in output(program(LEVERET_CPU="V3"))


def test_an_interactive_python_says_what_it_compiles(program, tmp_path):
    (tmp_path / "program.py").write_text(f"import sys; sys.ps1 = '>>> '{PROGRAM}")
    assert output(program()).splitlines() == [
        "Compiling the kernels that this run lacks. "
        f"They are kept in {tmp_path / 'cache'} for later runs of the same kind.",
        "  compiling __main__.last",
        "6 True",
    ]
    assert output(program()) == "6 False"
    assert "cannot be kept" in output(program(LEVERET_CACHE_DIR=str(tmp_path / "program.py")))


def test_two_first_runs_at_once_and_a_damaged_cache(program, tmp_path):
    assert [output(process)[0] for process in (program(), program())] == ["6", "6"]
    (compiled,) = (tmp_path / "cache").glob("*.o")
    compiled.write_bytes(compiled.read_bytes()[:-50])
    assert output(program()) == "6 True"


def test_it_works_where_nothing_can_be_written(program, tmp_path):
    assert output(program(LEVERET_CACHE_DIR=str(tmp_path / "program.py" / "cache"))) == "6 True"


@pytest.mark.parametrize("index", [4, -1])
def test_bounds_checks_reach_every_index(program, index):
    assert "IndexError" in output(program(index=index, LEVERET_BOUNDSCHECK="1"))


def test_the_users_own_numba_code_works_after_ours(tmp_path):
    program = """
import numba, numpy as np
from features.kernels import kernel
def largest(numbers):
    return max(abs(numbers[0]), numbers[1:].sum())
print(kernel(largest)(np.arange(4)), numba.njit(largest)(np.arange(4)))
"""
    environment = {**os.environ, "LEVERET_CACHE_DIR": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", program], env=environment).strip() == b"6 6"
    )


def test_bindings_follow_the_arguments_and_let_old_ones_go():
    bindings, arrays = (
        Bindings(kernel(lambda array: array[0])),
        [np.array([number]) for number in range(99)],
    )
    assert [bindings.bind(array)() for array in arrays * 2] == [*range(99)] * 2
    assert bindings.bind(arrays[0]) is bindings.bind(arrays[0])
    forgotten = weakref.ref(arrays.pop(1))
    assert forgotten() is None


class Arguments(NamedTuple):
    matrix: np.ndarray
    records: np.ndarray
    scale: np.float32
    lanes: Lanes


@kernel
def _roots(arguments, numbers, negate):
    vector = load(numbers, 1, arguments.lanes) * arguments.scale
    store(numbers, 1, where(vector > 0, sqrt(vector), 0 - vector if negate else vector))
    arguments.records[0].bits = lane_bits(vector > 0)
    return arguments.matrix[1, 2]


@pytest.mark.parametrize("width", [1, 8])
def test_arguments_arrive_and_vectors_work_at_any_width(width):
    numbers = np.random.default_rng(width).normal(size=10).astype(np.float32)
    expected, scaled = numbers.copy(), numbers[1 : 1 + width] * 2
    expected[1 : 1 + width] = np.where(scaled > 0, np.sqrt(np.abs(scaled)), -scaled)
    records, matrix = np.zeros(1, [("bits", "u8")]), np.arange(6.0).reshape(2, 3) / 2
    assert (
        _roots(Arguments(matrix, records, np.float32(2), Lanes(np.float32, width)), numbers, True)
        == 2.5
    )
    np.testing.assert_array_equal(numbers, expected)
    assert records["bits"][0] == (scaled > 0) @ (1 << np.arange(width))
    with pytest.raises(TypeError, match="contiguous"):
        _roots(
            Arguments(matrix, records, np.float32(2), Lanes(np.float32, width)), numbers[::2], True
        )


@pytest.mark.unix("mode bits")
def test_a_cache_that_others_can_write_is_not_used(program, tmp_path):
    assert [output(program()) for _ in range(2)] == ["6 True", "6 False"]
    (compiled,) = (tmp_path / "cache").glob("*.o")
    compiled.chmod(0o666)
    assert [output(program()) for _ in range(2)] == ["6 True", "6 False"]
    (tmp_path / "cache").chmod(0o777)
    assert [output(program()) for _ in range(2)] == ["6 True", "6 True"]
