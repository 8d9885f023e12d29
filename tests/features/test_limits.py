"""A container's limits, from made-up control groups."""

import pytest

from features import limits, memory, threads


@pytest.mark.parametrize(
    ("membership", "files", "is_limited"),
    [
        ("0::/pod/box", {"pod/cpu.max": "50000 100000", "pod/box/memory.max": "1000000"}, True),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, False),
        (
            "3:cpu,cpuacct:/box\n2:memory:/box",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000000",
            },
            True,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_cores_and_memory_are_the_containers(tmp_path, monkeypatch, membership, files, is_limited):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", str(tmp_path / "membership"))
    monkeypatch.setattr(limits, "_ROOT", str(tmp_path))
    monkeypatch.setattr(threads, "container_cores", limits.container_cores.__wrapped__)
    monkeypatch.setattr(memory, "container_memory", limits.container_memory.__wrapped__)
    if is_limited:
        assert (threads.available_cores(), memory.physical_memory()) == (1, 1_000_000)
    else:
        assert threads.container_cores() == memory.container_memory() == []
