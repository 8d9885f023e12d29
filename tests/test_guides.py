"""Each guide runs from start to end, and prints what its page shows."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_project import GUIDES

BLOCK = re.compile(r"^```(sh|python|text)\n(.*?)^```", re.S | re.M)
NUMBER = re.compile(r"\d+\.?\d*")
PROGRAMS = {"leveret": "learners", "leveret-smt": "smt", "vw": "vowpalwabbit"}


def run_shell(code, folder):
    """Run a block, follow its `cd`, and return the lines that it printed."""
    script = [f'{name}() {{ "{sys.executable}" -m {to} "$@"; }}' for name, to in PROGRAMS.items()]
    script += ["set -e -o pipefail", code, f"pwd > '{folder}/.cwd'"]
    with open(folder / ".output", "w+") as output:  # A daemon would hold a pipe open.
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        status = subprocess.call(["bash", "-c", "\n".join(script)], **streams)
    printed = (folder / ".output").read_text()
    assert status == 0, printed
    os.chdir((folder / ".cwd").read_text().strip())
    return [line.strip() for line in printed.splitlines()]


def starts_like(printed, shown):
    """Numbers may differ by 2%, since the page rounds them and processors round differently."""
    if not NUMBER.sub("0", printed).startswith(NUMBER.sub("0", shown)):
        return False
    pairs = zip(NUMBER.findall(printed), NUMBER.findall(shown))
    return all(float(ours) == pytest.approx(float(page), rel=0.02) for ours, page in pairs)


@pytest.mark.unix("bash")
@pytest.mark.parametrize("guide", GUIDES, ids=lambda page: page.name)
def test_a_guide_runs_and_prints_what_it_shows(guide, tmp_path, monkeypatch):
    pytest.importorskip("morfeusz2" if "translation" in guide.name else "vowpalwabbit")
    monkeypatch.chdir(tmp_path)
    scope, printed = {}, []
    try:
        for language, code in BLOCK.findall(guide.read_text()):
            if language == "sh":
                printed = run_shell(code, tmp_path)
            elif language == "python":
                exec(compile(code, guide, "exec"), scope)
            else:
                for shown in code.splitlines():
                    assert any(starts_like(line, shown) for line in printed), "\n".join(printed)
    except BaseException:
        with contextlib.suppress(OSError):  # A failure must not leave the daemon running.
            os.kill(int(Path("pid").read_text()), signal.SIGTERM)
        raise
