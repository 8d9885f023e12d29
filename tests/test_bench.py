"""The benchmark's own logic. Nothing here depends on how fast anything is."""

import json
import subprocess
import sys

import pytest

from bench.suites.linear import beside_vw
from bench.synthetic import generate
from bench.timing import compare


@pytest.mark.unix("wait4")
def test_a_users_file_gives_a_table_json_and_a_chart(tmp_path):
    data = generate(tmp_path, "topics10", 0.05)
    command = [sys.executable, "-m", "bench", "--file", data, "--flags=--oaa 10", "--repeats", "1"]
    assert f"| {data.name} |" in subprocess.check_output([*command, "--out", tmp_path], text=True)
    (result,) = json.loads((tmp_path / "own.json").read_text())
    assert result["ratio"] == result["peer"]["seconds"] / result["ours"]["seconds"]
    assert data.name in (tmp_path / "own.svg").read_text()


@pytest.mark.unix("wait4")
def test_no_time_is_reported_for_a_different_answer(tmp_path):
    with pytest.raises(RuntimeError, match="our loss"):
        compare(beside_vw("unequal", generate(tmp_path, "text", 0.05), "", vw_flags="-l 0.01"), 1)
