import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"

# The whole suite runs on bounds-checked kernels, unless the caller asks otherwise.
os.environ.setdefault("LEVERET_BOUNDSCHECK", "1")
os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")  # As the commands do.
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), *filter(None, [os.getenv("PYTHONPATH")])])
# Numba leaves millions of objects, which the usual threshold would have scanned again and again.
gc.set_threshold(100_000)


def pytest_runtest_setup(item):
    os.environ.pop("PYTHONUTF8", None)  # The commands must write UTF-8 by themselves.
    for marker in item.iter_markers("unix") if sys.platform == "win32" else ():
        pytest.skip(f"Windows has no {marker.args[0]}")
    if item.get_closest_marker("cluster") and "WINELOADER" in os.environ:
        pytest.skip(
            "Dask's scheduler never starts under Wine, whose clock is finer than it expects"
        )


@pytest.fixture(autouse=True)
def _usual_notice(monkeypatch):
    """A command that a test runs in this process must not make later tests report compiling."""
    monkeypatch.setattr("features.kernels.cache.notice.is_wanted", None)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real data in ../shared/data, which cannot be redistributed")
    return SHARED_DATA


def _command(module):
    def run(*args, stdin=None, cwd=None, env=None, status=0):
        """Run the command in a process of its own, and check its exit status."""
        result = subprocess.run(
            [sys.executable, "-m", module, *map(str, args)],
            input=stdin or "",
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            encoding="utf-8",
        )
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def leveret():
    return _command("learners")


@pytest.fixture(scope="session")
def leveret_smt():
    return _command("smt")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
