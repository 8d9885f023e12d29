"""This module reads a container's limits on cores and memory from Linux's control groups."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator

_MEMBERSHIP, _ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"


def _words_in(path: str) -> list[str]:
    with contextlib.suppress(OSError), open(path) as file:
        return file.read().split()
    return []


def _folders(controller: str) -> Iterator[str]:
    """Yield the folders of this process's cgroup and of its ancestors, as each may set a limit."""
    for line in _words_in(_MEMBERSHIP):
        _, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        # Version 2 has one tree for all controllers, and names none.
        if not controllers or controller in controllers.split(","):
            names = [name for name in path.split("/") if name]
            for depth in range(len(names) + 1):
                yield os.path.join(_ROOT, controllers and controller, *names[:depth])


def _numbers_in(folder: str, *names: str) -> list[int]:
    """Return the numbers in the named files. "max" and -1 mean no limit, and are left out."""
    words = (word for name in names for word in _words_in(os.path.join(folder, name)))
    return [int(word) for word in words if word.isdecimal()]


@functools.cache
def container_cores() -> list[int]:
    """Return each limit on this process's cores, rounded up."""
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    shares = (_numbers_in(folder, *names) for folder in _folders("cpu"))
    return [max(1, -(-share[0] // share[1])) for share in shares if len(share) == 2]


@functools.cache
def container_memory() -> list[int]:
    """Return each limit on this process's memory, in bytes."""
    names = "memory.max", "memory.limit_in_bytes"
    return [size for folder in _folders("memory") for size in _numbers_in(folder, *names)]
