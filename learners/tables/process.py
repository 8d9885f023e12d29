"""Sets up the process for reading tables."""

from __future__ import annotations

import sys
from typing import Any

from features.memory import recycle_freed_memory


class _WithoutPandas:
    """Arrow imports pandas if it can, which takes longer than learning a small table."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def tune_process() -> None:
    """What a command may do for speed, and a library may not."""
    sys.meta_path.insert(0, _WithoutPandas())
    recycle_freed_memory()
