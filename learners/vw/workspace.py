"""VW's line-by-line Python interface."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expander import IN_ORDER
from features.expansion import expand_groups
from features.files import FilePath
from features.vw.parser import TextParser
from features.vw.reader import MAX_LINE_BYTES, Piece
from learners.linear.data import grammar_for
from learners.linear.model import LinearModel
from learners.linear.preparing import Preparation, Prepared
from learners.linear.results import IN_USE, Status
from learners.linear.runner import Runner
from learners.linear.storage import restore, snapshot
from learners.vw.files import OUTPUTS
from learners.vw.flags import parse_flags
from learners.vw.options import output_from
from learners.vw.session import Session

Example = str | Sequence[str]
_FIRST_CAPACITY, _FIRST_ROW_SIZE = 1 << 16, 1 << 10
_NOT_COPIED = (*OUTPUTS, "data", "passes", "save_folder", "validate", "metrics")
_SOURCE = "<example>"
_REPORT_DUE = int(Status.REPORT_DUE)


class _Line:
    """The kernels bound to fixed arrays, so that one example costs four plain calls."""

    def __init__(self, runner: Runner, learns: bool, capacity: int) -> None:
        model, self._runner, self._namespaces = runner.model, runner, b""
        self._learns = learns
        finds_repeats = learns and model.rule.needs_running_sums()
        self.preparer = Preparation(model.settings, model.index, finds_repeats, learns).preparer()
        self.parser = TextParser(grammar_for(model.settings, learns), capacity)
        # Views, as NumPy's own indexing takes as long as a kernel.
        self.text, self._index_rows = self.parser.text.data, model.index.arrays.row_count.data
        self.size, self.groups, self.faults = (
            self.parser.tally[name].data for name in ("bytes", "groups", "faults")
        )
        self._results: object = None

    def bind(self, parsed: Batch, prepared: Prepared) -> None:
        """Fit the arrays, and any wildcards, to an example like the one just prepared."""
        source, plan, out = self.parser.arrays, self.preparer.plan, self.preparer.out
        self._rows, self._runs = len(out.labels), len(plan.next_run)
        self._namespaces = parsed.runs["namespace"].tobytes()
        self._row_counts, self._run_counts = source.group_offsets.data, source.run_offsets.data
        self._longest_row = prepared.lookup.summary["longest_row"].data
        self._row_size = max(_FIRST_ROW_SIZE, 2 * self._longest_row[0])
        self._expand = expand_groups.bind(source, IN_ORDER, np.array([0, 1]), plan, out)
        self._look_up = self.preparer.bind(1, looks_ahead=True, completes=True)
        buffers = out._replace(costs=source.costs)
        self.run = self._runner.bind(prepared._replace(buffers=buffers), self._rows, self._row_size)
        model = self._model = self._runner.model
        self._results, self._table, self._index = (
            self._runner.results,
            model.table,
            model.index.arrays,
        )
        self._ready_rows, self._is_unit = model.row_count, prepared.lookup.summary["is_unit"].data
        self._needs_unit_values = self._learns and not model.has_scales

    def prepare(self) -> bool:
        """The example that has just been parsed. False if it does not suit what is bound."""
        if self._results is not self._runner.results:
            return False
        rows, model = self._row_counts[1], self._model
        runs = self._run_counts[rows]
        if self.preparer.has_wildcards:
            present = self.parser.arrays.runs["namespace"][:runs].tobytes()
            if present.translate(None, self._namespaces):
                return False
        if rows > self._rows or runs > self._runs or self._index is not model.index.arrays:
            return False
        if self._expand() != 1 or self._look_up() or self._longest_row[0] > self._row_size:
            return False
        if self._needs_unit_values and not self._is_unit[0]:
            return False
        if self._index_rows[0] > self._ready_rows:
            model.make_room()
            self._ready_rows = model.row_count
        return self._table is model.table


class Workspace:
    """Learns from one example at a time.

    It takes VW's flags in the string ``arg_str``, in ``arg_list``, or as keyword ``flags``.

    >>> with Workspace("--oaa 3", quiet=True) as workspace:
    ...     for line in ["1 | rain", "2 | sun", "3 | fog"]:
    ...         workspace.learn(line)
    ...     workspace.predict("| sun")
    2
    """

    def __init__(
        self, arg_str: str | None = None, arg_list: Sequence[str] | None = None, **flags: Any
    ) -> None:
        words = [*(arg_str or "").split(), *(arg_list or ())]
        for name, given in flags.items():
            flag = f"-{name}" if len(name) == 1 else f"--{name}"
            for value in given if isinstance(given, (list, tuple)) else [given]:
                if value is not False and value is not None:
                    words += [flag] if value is True else [flag, str(value)]
        self._start(parse_flags(words))

    def _start(self, flags: Namespace, model: LinearModel | None = None) -> None:
        self._flags = flags
        if flags.sweep or flags.tune:
            raise InputError("a Workspace has one model: sweep with the command or an estimator")
        for name in ("passes", "validate", "metrics"):
            if getattr(flags, name) not in (None, 1) and not flags.data:
                raise InputError(f"--{name} needs a data file, as -d FILE")
        self._session, self._is_open = Session(flags, True, model).__enter__(), True
        if self._flags.data:
            try:
                self._session.pass_over_data()
                self._session.flush()
            except BaseException as error:
                self._session.__exit__(type(error), error, error.__traceback__)
                raise
        self._runner, self._task = self._session.runner, self._session.runner.model.task
        self._runner.job["holdout_period"] = self._runner.job["holdout_after"] = 0
        self._learns, self._output = self._runner.job["learns"].data, output_from(flags)
        self._lines = [_Line(self._runner, it, _FIRST_CAPACITY) for it in (False, True)]
        self._lock = threading.Lock()  # Kernels release the GIL, and all calls share their arrays.
        self._finalizer = weakref.finalize(self, _finish_dropped, self._session, os.getpid())
        self._is_quick = not self._session.needs_text

    def learn(self, example: Example) -> None:
        """Learn from a line of VW text or, under ``--csoaa_ldf``, from a list of lines."""
        with self._lock:
            self._run(example, not self._flags.testonly)

    def predict(self, example: Example) -> Any:
        """A number or a class; a list if the flags ask for probabilities, scores or a ranking."""
        with self._lock:
            line, results = self._run(example, False), self._runner.results
            prediction = results.outcomes["prediction"].item(0)
            return self._task.answer(self._output, line.parser.arrays, prediction, results.scores)

    def _run(self, example: Example, learns: bool) -> _Line:
        if not self._is_open:
            raise InputError("the workspace is finished")
        if not isinstance(example, (str, list, tuple)):
            raise InputError("an example is a line of VW text, or a list of lines")
        if not isinstance(example, str):
            example = "\n".join([line.rstrip("\r\n") for line in example])
        text = example.encode(errors="surrogateescape")
        line, size = self._lines[learns], len(text) + 1
        if size > line.parser.capacity:
            if size > MAX_LINE_BYTES:
                raise InputError(f"the example is longer than {MAX_LINE_BYTES >> 20} MB, the limit")
            line = self._lines[learns] = _Line(self._runner, learns, 2 * size)
        line.text[:size], line.size[0] = text + b"\n", size
        line.parser.read()
        if line.faults[0]:
            raise line.parser.explain(line.parser.faults[0], _SOURCE, 0)
        if line.groups[0] != 1:
            raise InputError(f"expected one example, and the text holds {line.groups[0]}")
        self._learns[0], report = learns, self._session.report
        # Up to the next row of the progress table, and while nothing is written, stay in kernels.
        if self._is_quick and not (report and report.is_nearly_due()) and line.prepare():
            if (status := line.run()) <= _REPORT_DUE:
                return line
            if status != Status.SAVE_LINE:
                raise self._runner.explain(status, line.parser.arrays, 0) or AssertionError
        parsed = line.parser.arrays.first_groups(1)
        (batch,) = line.preparer.pieces(parsed)
        piece = Piece(batch, line.preparer, line.parser, parsed, is_urgent=True)
        prepared = line.preparer.complete(batch)
        prepared = prepared._replace(text=line.parser.text, source=_SOURCE, piece=piece)
        line.bind(parsed, prepared)
        self._session.take(prepared)
        return line

    def parse(self, example: Example) -> Example:
        """Text needs no preparing here, so this returns it."""
        return example

    example = parse

    def finish_example(self, example: Example) -> None:
        """There is nothing to release."""

    def get_sum_loss(self) -> float:
        return float(self._runner.totals["loss"][IN_USE])

    def get_weighted_examples(self) -> float:
        return float(self._runner.totals["weight"][IN_USE])

    def save(self, path: FilePath) -> None:
        """Write the model, for ``-i`` or `learners.load`. An open mini-batch is closed first."""
        with self._lock:
            self._runner.model.finish_minibatch()
            self._session.save(path)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy goes on from the model and the totals, and writes none of the flags' files."""
        with self._lock:
            self._runner.model.finish_minibatch()
            flags = Namespace(**vars(self._flags) | dict.fromkeys(_NOT_COPIED))
            return flags, snapshot(self._runner.model), self._runner.totals.copy()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        flags, stored, totals = state
        self._start(flags, restore(stored, can_learn=not flags.testonly))
        self._runner.totals[:] = totals

    def finish(self) -> None:
        """Write what the flags ask for, such as ``-f``, and print the summary."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if self._is_open:
            self._is_open = False
            self._finalizer.detach()
            self._session.__exit__(*error)


def _finish_dropped(session: Session, process: int) -> None:
    """As in VW, dropping a workspace writes its files; but not in a crash, or in a forked child."""
    has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    error = SystemExit() if has_crashed or os.getpid() != process else None
    try:
        session.__exit__(error and type(error), error, None)
    except InputError as refusal:  # Nobody is there to catch it.
        print(refusal, file=sys.stderr)
