"""Runs a model over expanded batches, to learn or to predict."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.kernels import Array, Bindings
from features.memory import reserve
from learners.linear.loop import JOB, TOTALS, loop_kernel
from learners.linear.model import LinearModel
from learners.linear.storage import DIVERGED
from learners.linear.tasks.results import OUTCOME, Results, Status

_SCORES_AT_ONCE = 1 << 18
ZERO_AND_MINUS_ONE = "the data has both 0 and -1: use one as the negative class"
_SAMPLE_SIZE = 1 << 14
_LABELS_COUNTED = 100  # Of a regression, where small whole labels may well be classes.


class Span(NamedTuple):
    """Groups that have been run. The arrays are reused for the next span."""

    start: int
    end: int
    outcomes: Array  # OUTCOME, for these groups
    scores: Array  # By row of these groups, then by class.
    refusal: InputError | None  # Why the group at `end` was not run.
    is_report_due: bool


class Runner:
    """Keeps the totals of a run, and the arrays that results come back in."""

    def __init__(self, model: LinearModel, learns: bool = True) -> None:
        self._kernel = loop_kernel(model.settings.task, model.update_name if learns else "none")
        self.use(model)
        self.job = np.zeros(1, JOB)
        self.job["learns"], self.job["report_at"] = learns, np.inf
        self.totals = np.zeros(2, TOTALS)
        self.results = Results(
            outcomes=np.zeros(0, OUTCOME),
            scores=np.zeros(0, np.float32),
            negatives_seen=np.zeros(2, bool),
            label_counts=np.zeros((2, 2 + max(model.settings.classes, _LABELS_COUNTED)), np.int64),
            sample=reserve(_SAMPLE_SIZE, OUTCOME),
            sampled_from=np.zeros(1, np.int64),
            trace=np.zeros((0, 3), np.float32),
        )

    def use(self, model: LinearModel) -> None:
        """Go on with another model of the same settings."""
        self.model, self._longest_row, self._bindings = model, -1, Bindings(self._kernel)

    def bind(self, batch: Batch, rows: int) -> Callable[[], int]:
        """The kernel on this batch, with room for the scores of ``rows`` rows."""
        results, scores = self.results, rows * self.model.settings.classes
        if len(results.outcomes) < batch.group_count:
            results = results._replace(outcomes=reserve(2 * batch.group_count, OUTCOME))
        if len(results.scores) < scores:
            results = results._replace(scores=reserve(2 * scores, np.float32))
        self.results = results
        if self._longest_row < len(batch.hashes):
            self._longest_row = 2 * len(batch.hashes)
            self._learner = self.model.learner(self._longest_row)
        return self._bindings.bind(batch, self._learner, self.job, results, self.totals)

    def spans(self, batch: Batch, start: int = 0, end: int | None = None) -> Iterator[Span]:
        """Run the groups ``start:end``. A refused one is skipped if the caller goes on."""
        end = batch.group_count if end is None else end
        classes, job, offsets = self.model.settings.classes, self.job[0], batch.group_offsets
        # Only tasks of one row a group have several classes.
        most = max(1, _SCORES_AT_ONCE // classes) if classes > 1 else batch.row_count
        if job["learns"]:
            self.model.claim_rows(batch.hashes[: batch.row_offsets[offsets[end]]])
        run = self.bind(batch, min(most, batch.row_count))
        while start < end:
            job["group"], job["end"] = start, min(end, start + most)
            job["first_row"] = offsets[start]
            status = run()
            stop = int(job["group"])
            scores = self.results.scores[: (offsets[stop] - offsets[start]) * classes]
            refusal = self.explain(status, batch, stop)
            outcomes = self.results.outcomes[start:stop]
            yield Span(start, stop, outcomes, scores, refusal, status == Status.REPORT_DUE)
            start = stop + (refusal is not None)

    def run(self, batch: Batch) -> tuple[Array, Array]:
        """Run a whole batch. Returns copies of its outcomes, and its scores by row and class."""
        outcomes, scores = [np.zeros(0, OUTCOME)], [np.zeros(0, np.float32)]
        for span in self.spans(batch):
            if span.refusal:
                raise span.refusal
            outcomes.append(span.outcomes.copy())
            scores.append(span.scores.copy())
        classes = self.model.settings.classes
        return np.concatenate(outcomes), np.concatenate(scores).reshape(-1, classes)

    def explain(self, status: int, batch: Batch, group: int) -> InputError | None:
        """The error that a status stands for, if any."""
        if status <= Status.REPORT_DUE:
            return None
        if status == Status.DIVERGED:
            return Diverged(DIVERGED if self.job["learns"][0] else "the score overflows 32 bits")
        if status == Status.BAD_LINE:
            return BadLine("the line is malformed")
        if status == Status.SAVE_LINE:
            return SaveLine(
                "a save line needs the command or a Workspace, which know where to save"
            )
        label = batch.labels[batch.group_offsets[group]]
        if status == Status.UNKNOWN_CLASS:
            return InputError(self._unknown_class(batch, label))
        causes = {
            Status.ZERO_AND_MINUS_ONE: ZERO_AND_MINUS_ONE,
            Status.NOT_A_CLASS: "logistic loss needs labels from -1 to 1, not {:g}; for more than"
            " two classes add --oaa K",
            Status.NOT_TWO_CLASSES: "hinge loss needs the labels 1 and -1 (or 0), not {:g}",
            Status.NEGATIVE_COUNT: "Poisson loss needs labels of 0 or more, not {:g}",
        }
        return InputError(causes[Status(status)].format(label["target"]))

    def _unknown_class(self, batch: Batch, label: np.void) -> str:
        count = self.model.settings.classes
        listed = batch.costs["label"][label["cost_start"] : label["cost_end"]].tolist()
        listed = listed or [int(label["target"])]
        lowest = int(self.model.state["first_class"][0])
        if lowest < 0:
            lowest = min(next((it for it in listed if it in (0, count)), 1), 1)
        stranger = next(it for it in listed if not lowest <= it < lowest + count)
        return f"class {stranger} is outside the classes {lowest} to {lowest + count - 1}"


class BadLine(InputError):
    """A line that is being skipped, and that the reader reports."""


class SaveLine(InputError):
    """The data asks for the model to be saved here."""


class Diverged(InputError):
    """The numbers overflowed. Unlike a bad line, this cannot be skipped."""
