"""This module defines the learning kernel's request (`JOB`), its `Status` and its `Results`."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from features.errors import InputError
from features.kernels import Array


class Status(IntEnum):
    """A `Status` says why the learning kernel has returned."""

    DONE = 0
    REPORT_DUE = 1
    DIVERGED = 2
    # The rest refuse the example, before it has changed anything.
    BAD_LABEL = 3
    BAD_LINE = 4
    SAVE_LINE = 5


JOB = np.dtype(
    [
        ("start", "i8"),  # The groups to run.
        ("end", "i8"),
        ("stop", "i8"),  # How far the kernel has got; after a refusal, to the refused group.
        ("runs", "?"),  # Score and learn the learner's own blocks.
        ("finishes", "?"),  # From the scores of all blocks, find the outcomes and add them up.
        ("learns", "?"),
        ("counts_groups", "?"),  # Whether the holdout counts groups, and not lines.
        ("counted_before", "i8"),  # The groups or lines before this batch in the pass.
        ("holdout_period", "i8"),  # 0 for none.
        ("holdout_after", "i8"),  # 0 for none.
        ("features", "i8"),  # How many the last finished group has.
        ("rows_in_count", "i8"),  # See `Task.rows_in_count`.
        ("report_at", "f8"),  # Return once the examples weigh this much.
    ],
    align=True,
)
#: What became of one group.
OUTCOME = np.dtype(
    [
        ("prediction", "f4"),  # A number, a class, or the place of a row in its group.
        ("clipped", "f4"),  # A number's score, before the link.
        ("target", "f4"),  # NaN if unlabeled.
        ("weight", "f4"),
        ("loss", "f4"),  # Already multiplied by the weight.
        ("chance_ratio", "f4"),  # A bandit's chance of the logged action, over the logged chance.
        ("corrected_cost", "f4"),  # The doubly robust estimate of a bandit's cost.
        ("first_class", "i1"),
        ("is_held_out", "?"),
    ],
    align=True,
)
#: Running totals. There are two *accounts*: the examples in use, and the held-out examples.
TOTALS = np.dtype(
    [
        ("examples", "i8"),
        ("features", "i8"),
        ("weight", "f8"),
        ("labeled_weight", "f8"),
        ("label_sum", "f8"),
        ("loss", "f8"),
        ("distinct_labels", "i8"),  # Counted up to 3.
        ("labels", "f4", 2),
    ],
    align=True,
)
IN_USE, HELD_OUT = 0, 1
#: The totals that add up over runs and over workers.
SUMMED = ("examples", "features", "weight", "labeled_weight", "label_sum", "loss")


class Results(NamedTuple):
    """`Results` are the arrays that the learning kernel writes to."""

    outcomes: Array  # OUTCOME, by variant and group
    scores: Array  # By row, and then by class or variant.
    totals: Array  # TOTALS, by variant and account
    negatives_seen: Array  # Whether the labels 0 and -1 have occurred.
    label_counts: Array  # By account, and then by whole-number label, from -1.
    sample: Array  # OUTCOME, a uniform sample of the first variant's labeled examples
    sampled_from: Array  # int64, one element: how many examples the sample was drawn from
    trace: Array  # For --audit: see the module `trace`.


class LastExample(NamedTuple):
    """A `LastExample` holds the results and the labels of the single example that has just run.

    Its fields are memoryviews, which Python indexes faster than NumPy arrays.
    """

    prediction: memoryview[Any]
    target: memoryview[Any]
    loss: memoryview[Any]
    first_class: memoryview
    tag_starts: memoryview  # These four have an entry for each row.
    tag_ends: memoryview
    actions: memoryview
    is_shared: memoryview
    scores: memoryview[Any]
    group_offsets: memoryview
    row_offsets: memoryview  # These are of the expanded rows.
    examples: memoryview  # The runner's counts of the examples in use and held out.


class ScoredGroups(NamedTuple):
    """`ScoredGroups` holds one model variant's results for the groups ``start:end`` of a batch.

    The kernel's next call may overwrite the arrays.
    """

    start: int
    end: int
    outcomes: Array  # OUTCOME, for these groups
    scores: Array  # By row of these groups, then by class.
    refusal: InputError | None = None  # Why the group at `end` was not run.
    is_report_due: bool = False
    details: Array = np.zeros(0, np.float32)  # By row: what a reduction adds to a lone score.
