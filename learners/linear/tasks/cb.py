"""This module holds ``--cb`` and ``--cb_explore``, bandits whose events are single lines."""

from __future__ import annotations

from features.batch import Batch
from features.vw.syntax import LabelKind
from learners.linear.tasks.cb_adf import Bandit


class NumberedBandit(Bandit):
    """A `NumberedBandit` has the actions 1 to K. Each gets a copy of the line, as its own row."""

    label_kind, is_grouped = LabelKind.LOGGED, False

    def label_fault(self, batch: Batch, group: int, first_class: int) -> str:
        row, count = batch.group_offsets[group], self.settings.classes
        named = [*batch.costs_of(row)["label"].tolist(), batch.labels["action"][row]]
        action = next(action for action in named if not 1 <= action <= count)
        return f"the action {action} is not from 1 to {count}"


TASK = NumberedBandit
