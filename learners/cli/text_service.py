"""This module serves clients that send VW text. Each reply is what ``-p`` would write."""

from __future__ import annotations

import functools
import io
import queue
import re
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from features.batch import BAD_LINE, Batch, tag_of
from features.errors import InputError
from features.kernels import Array, Bindings, jit, kernel
from features.threads import available_cores
from features.vw.syntax import LabelKind, Syntax
from learners.cli.server import Service, error_line
from learners.linear.lookup import IndexedBatch
from learners.linear.model import LinearModel
from learners.linear.results import SUMMED, ScoredGroups
from learners.linear.runner import BadLine, SaveLine
from learners.options.table import Options
from learners.vw.logs import Logs
from learners.vw.model_files import load_model
from learners.vw.paths import without_outputs
from learners.vw.session import RequestRunner, Session
from learners.vw.settings import syntax_from

_LARGEST_GRADIENT = 1e18  # Its square nearly fills 32 bits.
_TOO_LARGE = "the label, the importance and the values are too large to learn from in 32 bits"
_FEW = 10  # Up to this many examples are answered faster one by one than as a batch.
_LINE, _GROUP = re.compile(rb".*\n"), re.compile(rb"(?s).*?\n[ \t\r]*\n|.+")


@jit
def _gradient_bound(batch: Batch, row: int) -> float:
    label, largest = batch.labels[row], np.float32(1)
    is_labeled, size = not np.isnan(label.target), 1.0
    if is_labeled:
        size = max(size, abs(label.target)) / (label.probability or 1)
    for entry in batch.costs[label.cost_start : label.cost_end]:
        is_labeled, size = True, abs(entry.cost) if abs(entry.cost) > size else size
    for at in range(batch.row_offsets[row], batch.row_offsets[row + 1] * is_labeled):
        largest = max(largest, abs(batch.values[at]))
    return is_labeled * size * largest * np.sqrt(max(1, label.importance))


@kernel
def _refuse_overflows(batch: Batch, groups: Array) -> None:
    """Mark as bad each row whose gradient could overflow, to protect the clients' shared model."""
    for row in range(batch.group_offsets[groups[0]]):
        if _gradient_bound(batch, row) > _LARGEST_GRADIENT:
            batch.labels[row].role = BAD_LINE


class _Worker:
    """A worker answers requests, for one thread at a time."""

    def __init__(self, session: Session, save: Callable[[str], None]) -> None:
        self.session, self._save, self._learns = session, save, not session.options.testonly
        self._runner = self._new_runner()
        task = session.runner.model.task
        has_second_line = task.label_kind == LabelKind.LABELS and session.options.probabilities
        self._error_end = b"\n" * (task.output.ends_with_empty_line or has_second_line)
        self._request = _GROUP if self._runner.parser.grammar.spans_lines else _LINE
        self._check, self._checked = Bindings(_refuse_overflows), np.ones(1, np.int64)

    def _new_runner(self) -> RequestRunner:
        return RequestRunner(self.session, self._learns, True, syntax_from(self.session.options))

    def answer(self, text: bytes) -> bytes:
        runner = self._runner
        parser, predictor = runner.parser, runner.predictor
        try:
            is_one_example = parser.parse_lines(text)
        except (InputError, MemoryError) as error:  # A dictionary can make too many features.
            requests = self._request.findall(text)
            if len(requests) == 1:
                return self.error(error)
            return b"".join(map(self.answer, requests))
        if is_one_example and predictor.prepare_one(parser.arrays):
            if self._learns:
                self._check.bind(predictor.expanded, self._checked)()
            if refusal := runner.run_one():
                return self._refuse(refusal, predictor.expanded, 0, {})
            return runner.formatter.of_last_example(predictor, parser.text)
        if (
            1 < parser.group_count[0] <= _FEW
            and 1 < len(requests := self._request.findall(text)) <= 2 * _FEW
        ):
            return b"".join(map(self.answer, requests))
        answers = self._answer_all()
        if runner.is_oversized:  # Its memory would otherwise be held for good.
            self.session.runner.use(self.session.runner.model)
            self._runner = self._new_runner()
        return answers

    def error(self, cause: object) -> bytes:
        return error_line(cause) + self._error_end

    def _answer_all(self) -> bytes:
        """Run all the parsed requests as a batch, and return their replies."""
        parser, answers = self._runner.parser, io.BytesIO()
        errors = (parser.explain(fault, None, 0) for fault in parser.faults)
        faults, unanswered = {error.line: error for error in errors}, parser.group_count[0]

        def run_range(indexed: IndexedBatch, start: int, end: int) -> Iterator[ScoredGroups]:
            nonlocal unanswered
            for scored in self.session.runner.run(indexed, start, end):
                if scored.end > scored.start:
                    answers.write(
                        self._runner.formatter.of_groups(indexed.batch, scored, indexed.text)
                    )
                if scored.refusal:
                    answers.write(self._refuse(scored.refusal, indexed.batch, scored.end, faults))
                unanswered -= scored.end - scored.start + bool(scored.refusal)
                yield scored

        try:
            for indexed in self._runner.batches(lambda error: faults.update({error.line: error})):
                if self._learns:
                    _refuse_overflows(indexed.buffers, np.array([indexed.batch.group_count]))
                self.session.run_and_report(indexed, functools.partial(run_range, indexed))
        except (InputError, MemoryError, OSError) as error:  # Under -p, the disk may be full.
            self.session.logs.note(str(error), "error")
            answers.write(self.error(error) * unanswered)
        return answers.getvalue()

    def _refuse(
        self, refusal: Exception, batch: Batch, group: int, faults: dict[int | None, InputError]
    ) -> bytes:
        """Return the reply to an example that the learner did not run, which is usually an error.

        A ``save`` line also ends up here. It saves the model and, as in VW, gets no reply.
        """
        labels = batch.labels_of(group, group + 1)
        cause: object = refusal
        if isinstance(refusal, BadLine):
            lines = (labels["line"] + 1).tolist()
            cause = next((faults[line].cause for line in lines if line in faults), _TOO_LARGE)
        elif isinstance(refusal, SaveLine):
            try:
                self._save(tag_of(labels[0], self._runner.parser.text))
                return b""
            except (InputError, OSError) as error:
                cause = error
        return self.error(cause)


class TextService(Service):
    """A `TextService` answers VW text.

    When it learns, it has only one worker, so that no update is lost. When it only predicts, it may
    have several.
    """

    def __init__(self, options: Options, logs: Logs) -> None:
        self._options, self._session = options, Session(options, goes_on=True, logs=logs)
        self._takes_groups = self._session.runner.model.task.is_grouped
        self.is_grouped = self._takes_groups and not syntax_from(options)
        self._idle = queue.SimpleQueue[_Worker]()
        self._workers: list[_Worker] = []

    def __enter__(self) -> Self:
        self._warm_up(self._session.runner.model)
        self._session.__enter__()
        self._start_workers()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stop_workers()
        self._session.__exit__(*error)

    def answer(self, text: bytes) -> bytes:
        worker = self._idle.get()
        try:
            return worker.answer(text)
        finally:
            self._idle.put(worker)

    def error(self, cause: object) -> bytes:
        return self._workers[0].error(cause)

    def reload(self) -> None:
        model = load_model(self._options)
        if model.task.is_grouped != self._takes_groups:
            raise InputError("only one of the two models takes groups of lines")
        self._warm_up(model)
        self._stop_workers()
        try:
            self._session.use(model)
        finally:
            self._start_workers()

    def _save(self, tag: str) -> None:
        with self.saving(self._options.initial_regressor):
            self._session.save_as_told(tag)

    def _silent_worker(self, model: LinearModel) -> _Worker:
        options = without_outputs(self._options).without("audit", "preserve_performance_counters")
        return _Worker(Session(options.replace(quiet=True), True, model), self._save)

    def _warm_up(self, model: LinearModel) -> None:
        """Answer a dummy request with a blank model, so that no client waits for compilation."""
        if model.rule.needs_passes and not self._options.testonly:
            raise InputError(f"--{model.settings.rule} learns between passes, so serve it with -t")
        stand_in = LinearModel(model.settings, model.can_learn)  # Even predicting can draw numbers.
        if not self._options.testonly:
            model.add_scales()  # Scales change the kernel, so they are added first.
        if model.has_scales:
            stand_in.add_scales()
        worker = self._silent_worker(stand_in)
        example = b'{"_multi":[{}]}' if self._takes_groups else b"{}"
        requests = {
            Syntax.TEXT: b"1 | a\n\n" if self._takes_groups else b"| a\n",
            Syntax.JSON: example + b"\n",
            Syntax.DSJSON: b'{"c":%b}\n' % example,
        }
        for _ in range(2):
            worker.answer(requests[syntax_from(self._options)])

    def _start_workers(self) -> None:
        options, session = self._options, self._session
        model, count = session.runner.model, 1
        if options.testonly and not session.writes_examples:
            count = min(options.num_children or available_cores(), available_cores())
        self._workers = [_Worker(session, self._save)]
        self._workers += [self._silent_worker(model) for _ in range(count - 1)]
        for worker in self._workers:
            self._idle.put(worker)

    def _stop_workers(self) -> None:
        """Wait for each worker to finish its request, and add up their totals."""
        for _ in self._workers:
            self._idle.get()
        for worker in self._workers[1:]:
            for name in SUMMED:
                self._session.runner.totals[name] += worker.session.runner.totals[name]
