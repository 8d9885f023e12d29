"""After `leveret --compile`, the usual work compiles nothing, on any machine of the same level."""

import os
import shutil
import subprocess
import sys

import pytest

from features.kernels.machine import portable_targets
from learners.cli.usual_work import USUAL_WORK
from tests.test_project import ROOT

# Other data than `--compile` makes up: other seeds, sizes and numbers of classes.
OTHER_WORK = """
import os, sys
from features.kernels import cache
from learners.cli.usual_work import USUAL_WORK
assert cache.SHIPPED_FOLDER.startswith(sys.argv[1])
for number, job in enumerate(USUAL_WORK.values()):
    os.mkdir(folder := os.path.join(sys.argv[1], str(number)))
    os.chdir(folder)
    classes = {4: 3, 8: 5, 16: 20, 32: 45}.get(job.classes, job.classes)
    job._replace(classes=classes, rows=job.rows + 123).do(seed=1)
print(number + 1, "numba" in sys.modules)
"""


def test_the_usual_work_compiles_nothing_afterwards(leveret, tmp_path):
    cache, level = tmp_path / "cache", min(portable_targets())
    variables = {"LEVERET_CACHE_DIR": str(cache), "LEVERET_CPU": level, "LEVERET_BOUNDSCHECK": "0"}
    report = leveret("--compile", env=variables).stderr
    assert all(f"ready: {name}\n" in report for name in USUAL_WORK)

    # As a wheel does, put the object files in a copy of the packages, and start with no cache.
    for package in ("features", "learners", "smt"):
        shutil.copytree(ROOT / package, tmp_path / "site" / package, copy_function=shutil.copyfile)
    cache.rename(tmp_path / "site/features/kernels/compiled")
    result = subprocess.run(
        [sys.executable, "-P", "-c", OTHER_WORK, tmp_path],
        env={**os.environ, **variables, "PYTHONPATH": str(tmp_path / "site")},
        input="",
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    assert [line for line in result.stderr.splitlines() if "compiling" in line] == []
    assert result.stdout.splitlines()[-1] == f"{len(USUAL_WORK)} False"
    assert list(cache.glob("*.o")) == []


@pytest.mark.parametrize("flags", ["data.vw", "--nn 3", "--quiet -f model"])
def test_compiling_takes_no_other_flags(leveret, flags):
    assert "takes no data" in leveret("--compile", *flags.split(), status=1).stderr


def test_compiling_fails_if_nothing_can_be_kept(leveret, tmp_path):
    (tmp_path / "file").touch()
    variables = {"LEVERET_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert "only you can write" in leveret("--compile", env=variables, status=1).stderr
