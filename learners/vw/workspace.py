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
from features.expander import IN_ORDER, Expander
from features.expansion import expand_groups
from features.files import FilePath
from features.vw.parser import TextParser, make_grammar
from features.vw.reader import MAX_LINE_BYTES, Piece
from learners.linear.loop import IN_USE
from learners.linear.model import LinearModel
from learners.linear.passes import LABEL_KINDS
from learners.linear.probabilities import candidate_probabilities, class_probabilities, linked
from learners.linear.runner import Runner
from learners.linear.storage import restore, snapshot
from learners.linear.tasks.results import Status
from learners.vw.flags import parse_flags
from learners.vw.session import OUTPUTS, Session

Example = str | Sequence[str]
_FIRST_CAPACITY = 1 << 16
_NOT_COPIED = (*OUTPUTS, "data", "passes", "save_folder")


class _Line:
    """The three kernels bound to fixed arrays, so that one example costs three plain calls."""

    def __init__(self, runner: Runner, is_training: bool, capacity: int) -> None:
        settings = runner.model.settings
        kind = LABEL_KINDS[settings.task]
        grammar = make_grammar(settings.recipe, kind, settings.class_names, is_training)
        self.parser, self.expander = TextParser(grammar, capacity), Expander(settings.recipe)
        self.text = self.parser.text.data
        self.counts = self.parser.tally.view(np.int64).data  # Bytes, lines, groups, faults.
        self._runner, self._namespaces = runner, b""

    def bind(self, parsed: Batch) -> None:
        """Fit the arrays, and any wildcards, to an example like this one."""
        self.expander.prepare(parsed)
        source, plan, out = self.parser.arrays, self.expander.plan, self.expander.out
        self._rows, self._runs = len(out.labels), len(plan.next_run)
        self._namespaces = parsed.runs["namespace"].tobytes()
        self._row_counts, self._run_counts = source.group_offsets.data, source.run_offsets.data
        self.expand = expand_groups.bind(source, IN_ORDER, np.array([0, 1]), plan, out)
        self.run = self._runner.bind(out._replace(costs=source.costs), self._rows)
        self.results = self._runner.results

    def fits(self) -> bool:
        """Whether the example that has just been parsed suits what is bound."""
        if not hasattr(self, "run") or self.results is not self._runner.results:
            return False
        rows = self._row_counts[1]
        runs = self._run_counts[rows]
        if self.expander.has_wildcards:
            present = self.parser.arrays.runs["namespace"][:runs].tobytes()
            if present.translate(None, self._namespaces):
                return False
        return rows <= self._rows and runs <= self._runs


class Workspace:
    """Takes VW's flags, as a string or as keywords, and learns from one example at a time.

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
        if (self._flags.passes or 1) > 1 and not self._flags.data:
            raise InputError("--passes needs a data file, as -d FILE")
        self._session, self._is_open = Session(flags, True, model).__enter__(), True
        if self._flags.data:
            try:
                self._session.pass_over_data()
                self._session.flush()
            except BaseException as error:
                self._session.__exit__(type(error), error, error.__traceback__)
                raise
        self._runner, self._settings = self._session.runner, self._session.runner.model.settings
        self._runner.job["holdout_period"] = self._runner.job["holdout_after"] = 0
        self._job = self._runner.job.view(np.int64).data  # Its first fields: group, end, first row.
        self._learns = self._runner.job["learns"].data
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
            return self._answer(self._run(example, False))

    def _answer(self, line: _Line) -> Any:
        flags, settings = self._flags, self._settings
        results = self._runner.results
        prediction = float(results.outcomes["prediction"][0])
        if settings.task == "scalar":
            return prediction
        if settings.task != "ldf":
            scores = results.scores[None, : settings.classes]
            if flags.probabilities:
                return class_probabilities(scores)[0].tolist()
            return linked(settings.link, scores)[0].tolist() if flags.scores else int(prediction)
        labels = line.parser.arrays.labels[: line.parser.arrays.group_offsets[1]]
        if not (settings.ldf_ranks or flags.probabilities):
            return int(labels["action"][int(prediction)])
        scores = results.scores[int(labels["is_shared"][0]) : len(labels)]
        if settings.ldf_ranks:
            return scores.tolist()
        return candidate_probabilities(scores, np.array([0, len(scores)])).tolist()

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
        line.text[:size], line.counts[0] = text + b"\n", size
        line.parser.read()
        if line.counts[3]:
            raise line.parser.explain(line.parser.faults[0], "<example>", 0)
        if line.counts[2] != 1:
            raise InputError(f"expected one example, and the text holds {line.counts[2]}")
        self._learns[0], job = learns, self._job
        # Up to the next row of the progress table, and while nothing is written, stay in kernels.
        report = self._session.report
        if (
            self._is_quick
            and not (report and report.is_nearly_due())
            and line.fits()
            and line.expand() == 1
        ):
            job[0], job[1], job[2] = 0, 1, 0
            status = line.run()
            if (
                status
                and status != Status.SAVE_LINE
                and (refusal := self._runner.explain(status, line.parser.arrays, 0))
            ):
                raise refusal
            if status != Status.SAVE_LINE:
                return line
        parsed = line.parser.arrays.first_groups(1)
        (batch,) = line.expander.pieces(parsed)
        line.bind(parsed)
        piece = Piece(batch, batch, line.parser, parsed, is_urgent=True)
        self._session.take(piece, "<example>")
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
