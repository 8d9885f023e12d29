"""Answers VW text with what ``-p`` would write for it.

The usual answers to a single example, in plain Python.

They equal the tasks' own lines. Those take dozens of NumPy calls, which are nothing to a batch, but
would double or triple a round trip.
"""

from __future__ import annotations

import functools
import io
import math
import queue
import re
from argparse import Namespace
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from features.batch import BAD_LINE, Batch, tag_of
from features.errors import InputError
from features.kernels import Array, Bindings, jit, kernel
from features.threads import available_cores
from features.vw.syntax import LabelKind
from learners.cli.server import Service, error_line
from learners.linear.lookup import IndexedBatch
from learners.linear.model import LinearModel
from learners.linear.results import SUMMED, ScoredGroups
from learners.linear.runner import BadLine, SaveLine
from learners.linear.tasks.ldf import Ldf
from learners.linear.tasks.oaa import Oaa
from learners.linear.tasks.task import Task
from learners.vw.feeding import Feeder
from learners.vw.files import load_model, without_outputs
from learners.vw.logs import Logs
from learners.vw.options import output_from
from learners.vw.predictions import PredictionWriter
from learners.vw.session import Session

_EXACT = 1e9  # Below it, Python writes the digits that the kernel does.
_MOST_ITEMS = 100
#: It may decline, with an empty answer.
ShortCut = Callable[[Feeder], bytes]


def short_cut(task: Task, output: str) -> ShortCut | None:
    settings = task.settings
    if settings.class_names or settings.bootstrap:
        return None
    if isinstance(task, Ldf):
        return _ranking if settings.ldf_ranks else _choice if output == "predictions" else _chances
    if output == "predictions":
        return _number if task.label_kind <= LabelKind.COSTS else None
    is_plain = not settings.softmax if output == "probabilities" else settings.link == "identity"
    if isinstance(task, Oaa) and is_plain and settings.classes <= _MOST_ITEMS:
        return functools.partial(_by_class, settings.classes, output == "probabilities")
    return None


def _fixed(number: float) -> bytes:
    return b"%d" % number if number.is_integer() else b"%.6f" % number


def _ending(feeder: Feeder, row: int = 0) -> bytes:
    start, end = feeder.views.tag_starts[row], feeder.views.tag_ends[row]
    return b" %b\n" % feeder.parser.text[start:end].tobytes() if end > start else b"\n"


def _shares(costs: Iterable[float]) -> array[float]:
    chances = [1 / (1 + math.exp(min(cost, 700))) for cost in costs]
    total = sum(chances)
    return array("f", [it / total for it in chances])


def _number(feeder: Feeder) -> bytes:
    number = feeder.views.prediction[0]
    return _fixed(number) + _ending(feeder) if abs(number) < _EXACT else b""


@functools.cache
def _class_template(first: int, count: int) -> bytes:
    return b" ".join(b"%d:%%g" % it for it in range(first, first + count))


def _by_class(count: int, as_probabilities: bool, feeder: Feeder) -> bytes:
    scores = feeder.views.scores[:count]
    values = _shares([-it for it in scores]) if as_probabilities else [it + 0 for it in scores]
    return _class_template(feeder.views.first_class[0], count) % tuple(values) + _ending(feeder)


def _candidates(feeder: Feeder) -> range:
    rows = range(feeder.views.is_shared[0], feeder.views.group_offsets[1])
    return rows if len(rows) <= _MOST_ITEMS else range(0)


def _choice(feeder: Feeder) -> bytes:
    actions, rows = feeder.views.actions, _candidates(feeder)
    chosen = actions[int(feeder.views.prediction[0])]
    lines = [b"%d%b" % (chosen * (actions[row] == chosen), _ending(feeder, row)) for row in rows]
    return b"".join(lines) + b"\n" if rows else b""


def _chances(feeder: Feeder) -> bytes:
    rows, ending = _candidates(feeder), _ending(feeder)
    chances = _shares(feeder.views.scores[rows.start : rows.stop])
    return ending.join([*map(_fixed, chances), b"\n"]) if rows else b""


def _ranking(feeder: Feeder) -> bytes:
    views = feeder.views
    ranked = sorted([(views.scores[row], views.actions[row]) for row in _candidates(feeder)])
    if not ranked or max(-ranked[0][0], ranked[-1][0]) >= _EXACT:
        return b""
    items = [(b"%d:%.6f" % (action, it + 0)).rstrip(b"0").rstrip(b".") for it, action in ranked]
    return b",".join(items) + _ending(feeder) + b"\n"


_LARGEST_GRADIENT = 1e18  # Its square nearly fills 32 bits.
_TOO_LARGE = "the label, the importance and the values are too large to learn from in 32 bits"
_FEW = 10  # Examples, which are quicker one by one than as a batch.
_LINE, _GROUP = re.compile(rb".*\n"), re.compile(rb"(?s).*?\n[ \t\r]*\n|.+")


@jit
def _gradient_bound(batch: Batch, row: int) -> float:
    label, largest = batch.labels[row], np.float32(1)
    is_labeled, size = not np.isnan(label.target), 1.0
    if is_labeled:
        size = max(size, abs(label.target))
    for entry in batch.costs[label.cost_start : label.cost_end]:
        is_labeled, size = True, abs(entry.cost) if abs(entry.cost) > size else size
    for at in range(batch.row_offsets[row], batch.row_offsets[row + 1] * is_labeled):
        largest = max(largest, abs(batch.values[at]))
    return is_labeled * size * largest * np.sqrt(max(1, label.importance))


@kernel
def _refuse_overflows(batch: Batch, groups: Array) -> None:
    """One such example would spoil the model for every client."""
    for row in range(batch.group_offsets[groups[0]]):
        if _gradient_bound(batch, row) > _LARGEST_GRADIENT:
            batch.labels[row].role = BAD_LINE


class _Worker:
    """Answers for one thread at a time."""

    def __init__(self, session: Session, save: Callable[[str], None]) -> None:
        self.session, self._save, self._learns = session, save, not session.flags.testonly
        self._feeder = Feeder(session, self._learns, skips_bad_lines=True)
        task, output = session.runner.model.task, output_from(session.flags)
        self._answers = io.BytesIO()
        has_second_line = task.label_kind == LabelKind.LABELS and output == "probabilities"
        self._error_end = b"\n" * (task.is_grouped or has_second_line)
        self._writer = PredictionWriter(self._answers, task, output)
        self._short_cut = short_cut(task, output)
        self._request = _GROUP if task.is_grouped else _LINE
        self._check, self._checked = Bindings(_refuse_overflows), np.ones(1, np.int64)

    def answer(self, text: bytes) -> bytes:
        feeder = self._feeder
        try:
            feeder.read(text)
        except (InputError, MemoryError) as error:  # A dictionary can make too many features.
            requests = self._request.findall(text)
            if len(requests) == 1:
                return self.error(error)
            return b"".join(map(self.answer, requests))
        if not feeder.is_ready():
            if 1 < feeder.groups[0] <= _FEW:
                requests = self._request.findall(text)
                if 1 < len(requests) <= 2 * _FEW:
                    return b"".join(map(self.answer, requests))
            answers = self._answer_all()
            if feeder.is_oversized:  # Its memory would otherwise be held for good.
                self.session.runner.use(self.session.runner.model)
                self._feeder = Feeder(self.session, self._learns, skips_bad_lines=True)
            return answers
        if self._learns:
            self._check.bind(feeder.buffers, self._checked)()
        if refusal := feeder.run():
            return self._refuse(refusal, feeder.buffers, 0, {})
        if self._short_cut and (answer := self._short_cut(feeder)):
            return answer
        self._writer.write(feeder.buffers, feeder.span(), feeder.parser.text)
        return self._written()

    def error(self, cause: object) -> bytes:
        return error_line(cause) + self._error_end

    def _written(self) -> bytes:
        written = self._answers.getvalue()
        self._answers.truncate(self._answers.seek(0))
        return written

    def _answer_all(self) -> bytes:
        parser, self._left = self._feeder.parser, self._feeder.groups[0]
        faults = {it.line: it for it in (parser.explain(it, None, 0) for it in parser.faults)}
        try:
            for indexed in self._feeder.pieces(lambda error: faults.update({error.line: error})):
                if self._learns:
                    _refuse_overflows(indexed.buffers, np.array([indexed.batch.group_count]))
                self.session.take(indexed, functools.partial(self._spans, indexed, faults))
        except (InputError, MemoryError, OSError) as error:  # Such as a full disk, under -p.
            self.session.logs.note(str(error), "error")
            self._answers.write(self.error(error) * self._left)
        return self._written()

    def _spans(
        self, indexed: IndexedBatch, faults: Any, start: int, end: int
    ) -> Iterator[ScoredGroups]:
        for scored in self.session.runner.run(indexed, start, end):
            if scored.end > scored.start:
                self._writer.write(indexed.batch, scored, indexed.text)
            if scored.refusal:
                self._answers.write(self._refuse(scored.refusal, indexed.batch, scored.end, faults))
            self._left -= scored.end - scored.start + bool(scored.refusal)
            yield scored

    def _refuse(self, refusal: Exception, batch: Batch, group: int, faults: Any) -> bytes:
        """As in VW, a save line that succeeds has no answer."""
        labels = batch.labels_of(group, group + 1)
        cause: object = refusal
        if isinstance(refusal, BadLine):
            lines = (labels["line"] + 1).tolist()
            cause = next((faults[it].cause for it in lines if it in faults), _TOO_LARGE)
        elif isinstance(refusal, SaveLine):
            try:
                self._save(tag_of(labels[0], self._feeder.parser.text))
                return b""
            except (InputError, OSError) as error:
                cause = error
        return self.error(cause)


class TextService(Service):
    """One worker learns, so that no update is lost. Several can predict with one model."""

    def __init__(self, flags: Namespace, logs: Logs) -> None:
        self._flags, self._session = flags, Session(flags, goes_on=True, logs=logs)
        self.is_grouped = self._session.runner.model.task.is_grouped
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
        model = load_model(self._flags)
        if model.task.is_grouped != self.is_grouped:
            raise InputError("only one of the two models takes groups of lines")
        self._warm_up(model)
        self._stop_workers()
        try:
            self._session.use(model)
        finally:
            self._start_workers()

    def _save(self, tag: str) -> None:
        with self.saving(self._flags.initial_regressor):
            self._session.save_as_told(tag)

    def _silent_worker(self, model: LinearModel) -> _Worker:
        flags = without_outputs(self._flags)
        flags.quiet, flags.audit, flags.preserve_performance_counters = True, False, False
        return _Worker(Session(flags, True, model), self._save)

    def _warm_up(self, model: LinearModel) -> None:
        """No client should wait for a kernel to be compiled."""
        if model.rule.needs_passes and not self._flags.testonly:
            raise InputError(f"--{model.settings.rule} learns between passes, so serve it with -t")
        stand_in = LinearModel(model.settings, model.can_learn)  # Even predicting can draw numbers.
        if not self._flags.testonly:
            model.add_scales()  # Now, as they change the kernel.
        if model.has_scales:
            stand_in.add_scales()
        worker = self._silent_worker(stand_in)
        for _ in range(2):
            worker.answer(b"1 | a\n\n" if self.is_grouped else b"| a\n")

    def _start_workers(self) -> None:
        flags, session = self._flags, self._session
        model, count = session.runner.model, 1
        if flags.testonly and not session.needs_text:
            count = min(flags.num_children or available_cores(), available_cores())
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
