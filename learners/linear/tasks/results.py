"""What every task takes and gives."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.kernels import Array
from learners.linear.state import Learner


class Status(IntEnum):
    DONE = 0
    REPORT_DUE = 1
    DIVERGED = 2
    # The rest refuse the example, before it has changed anything.
    ZERO_AND_MINUS_ONE = 3
    NOT_TWO_CLASSES = 4
    NEGATIVE_COUNT = 5
    UNKNOWN_CLASS = 6
    NOT_A_CLASS = 7
    BAD_LINE = 8
    SAVE_LINE = 9


#: What became of one group.
OUTCOME = np.dtype(
    [
        ("prediction", "f4"),  # A number, a class, or the place of a row in its group.
        ("clipped", "f4"),  # A number's score, before the link.
        ("target", "f4"),  # NaN if unlabeled.
        ("weight", "f4"),
        ("loss", "f4"),  # Times the weight.
        ("first_class", "i1"),
        ("is_held_out", "?"),
    ],
    align=True,
)


class Results(NamedTuple):
    outcomes: Array  # OUTCOME, one for each group
    scores: Array  # One for each row and class.
    negatives_seen: Array  # Whether the labels 0 and -1 have occurred.
    label_counts: Array  # For the examples in use and those held out: by whole label, from -1.
    sample: Array  # OUTCOME, a uniform sample of the labeled examples
    sampled_from: Array  # int64, one element: how many there have been
    trace: Array  # For --audit: each LDF row's score, weights and squares just before it learns.


Update = Callable[..., bool]
Task = Callable[[Batch, int, int, Learner, bool, Results], Status]
