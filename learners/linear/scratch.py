"""The arrays that a learner works in, which no two threads or views may share."""

from __future__ import annotations

from typing import Any

import numpy as np

from features.kernels.lanes import Lanes
from features.memory import reserve
from learners.linear.rows import STAGED_ARRAYS
from learners.linear.state import WIDEST, Learner, PerLane


def scratch_for(longest_row: int, width: int, blocks: int) -> dict[str, Any]:
    """Those fields of a `Learner`."""
    room = -(-longest_row // WIDEST) * WIDEST + 2 * WIDEST
    per_lane = PerLane(*np.zeros((len(PerLane._fields), max(blocks * width, 3 * WIDEST)), "f4"))
    per_lane.wanted[:], per_lane.target[:] = 1, np.nan
    return {
        "per_lane": per_lane,
        "rows": reserve(room, np.uint32),
        "staging": reserve(STAGED_ARRAYS * room, np.float32).reshape(-1, room),
        "work": reserve(4 * room * width, np.float32),
        "lanes": Lanes(np.float32, width),
    }


def view_of(learner: Learner, width: int, blocks: int = 1) -> Learner:
    """Another learner on the same table."""
    return learner._replace(**scratch_for(len(learner.rows), width, blocks))
