"""This module holds `Session`, which runs a model over VW text and writes the run's outputs."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

from features.batch import Batch
from features.errors import InputError
from features.files import FilePath, Source
from features.outputs import check_outputs, descriptor_named, text_output
from features.vw.reader import Piece, refuse
from features.vw.syntax import Syntax
from learners.linear.data import InFile, request_parser
from learners.linear.formatter import Formatter
from learners.linear.lookup import IndexedBatch
from learners.linear.metrics import metrics_for
from learners.linear.model import LinearModel
from learners.linear.predictor import OVERSIZED, Predictor
from learners.linear.results import IN_USE, SUMMED, ScoredGroups, Status
from learners.linear.runner import Diverged, Runner, SaveLine
from learners.linear.storage import streamed
from learners.model_file import write_model
from learners.options.table import Options
from learners.training.configuration import Configuration, FixedDataset
from learners.training.methods import train
from learners.training.passes import Callbacks, Trial
from learners.vw.logs import BadLines, Logs
from learners.vw.model_files import load_model, save_model
from learners.vw.paths import MODEL_OUTPUTS, check_files, inputs_of, path_to_save
from learners.vw.report import Report
from learners.vw.settings import output_from, schedule_from
from learners.vw.text_data import open_text

if TYPE_CHECKING:
    from features.names import NameIndex
    from learners.vw.audit import Auditor

#: A `RunRange` function runs the groups of a batch, from a start to an end.
RunRange = Callable[[int, int], Iterator[ScoredGroups]]
_REPORT_DUE = int(Status.REPORT_DUE)


def train_on_text(
    session: Session,
    source: Source | None = None,
    opened: tuple[InFile, InFile | None] | None = None,
) -> None:
    """Make all the passes, and leave the session with the model of the best pass.

    By default, read the files that ``session.options`` names. If ``source`` is given, read it in
    place of the data file. ``opened``, if given, is the training and validation data, already open.
    """
    options, runner = session.options, session.runner
    if options.dry_run:
        return
    settings, schedule = runner.model.settings, schedule_from(options)
    rereads = bool(options.dask) or (schedule.passes > 1 and session.needs_text)
    with contextlib.ExitStack() as stack:
        data, validation = opened or stack.enter_context(
            open_text(options, settings.bits, session.logs, session.bad_lines, rereads, source)
        )
        schedule = schedule._replace(passes=len(data.source_by_pass) or schedule.passes)
        dataset = FixedDataset(Configuration({}, options, settings, schedule), data, validation)
        result = train(dataset, options, session, runner)
        session.require_examples()
    assert result.trial
    session.trial = result.trial
    for note in result.notes if session.report else ():
        session.logs.say(note)
    if result.model is not runner.model:
        runner.use(result.model)


class Session(Callbacks):
    """A `Session` runs a model over VW text, and writes the predictions, report and model files.

    Use it in a ``with`` block. Set ``goes_on`` to true if more examples may follow the data file,
    as in a `Workspace` and in the daemon.
    """

    def __init__(
        self,
        options: Options,
        goes_on: bool = False,
        model: LinearModel | None = None,
        logs: Logs | None = None,
    ) -> None:
        super().__init__()
        check_files(options)
        self.options, self._goes_on = options, goes_on
        self.logs, self.bad_lines = logs or Logs(options), BadLines()
        self.needs_tags = bool(options.predictions or options.raw_predictions)
        self.needs_text = options.audit
        self.needs_model = goes_on or any(getattr(options, name) for name in MODEL_OUTPUTS)
        #: Whether the model was given its weights, and so is worth saving before it learns.
        self.has_weights = bool(options.initial_regressor)
        self._names: NameIndex | None = None
        self._outputs: list[tuple[Formatter, IO[bytes]]] = []
        self._streams: dict[str | int, IO[bytes]] = {}
        self._passes_done = 0
        self.use(model or load_model(options))

    def use(self, model: LinearModel) -> None:
        """Switch to this model, with a new runner and report. Output files stay open."""
        options = self.options
        self.runner = Runner(model, not options.testonly, options.threads)
        if options.audit or options.invert_hash or options.audit_regressor:
            self.runner.indexers.makes_grids = False  # These name each row's features in turn.
        metrics_for(model.task, options.metrics)
        if options.preserve_performance_counters:
            for name in SUMMED:
                self.runner.totals[name][IN_USE] = model.past_totals.get(name, 0)
        self.report = (
            None if options.quiet else Report(options, self.runner, schedule_from(options))
        )
        if self.report:
            self.logs.to_stderr, self.report.say = self.report.bar.say, self.logs.say
            model.rule.log = self.logs.say
        self.trial = Trial(self.runner)
        if self.writes_examples:
            self._open_outputs(self._stack)

    def __enter__(self) -> Session:
        with contextlib.ExitStack() as stack:
            self._open_outputs(stack)
            if self.report:
                stack.callback(self.report.bar.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        """Save the model and move the finished output files into place, unless the block failed."""
        if error[0]:
            self._stack.__exit__(*error)
            return
        with self._stack:
            if not self.options.testonly:
                self.runner.model.finish_minibatch()
            self.flush()
            self._note_run()
            self._require_weights([getattr(self.options, name) for name in MODEL_OUTPUTS])
            save_model(self.options, self.runner.model, self._names.names if self._names else {})
        if self.report:
            self.report.finish(self.trial)
        self.bad_lines.report(self.logs)

    def run_batch(
        self, runner: Runner, indexed: IndexedBatch, on_bad_line: Callable[[InputError], object]
    ) -> None:
        """Learn the batch and write its outputs, with the session's own runner and handlers."""
        self.run_and_report(indexed)

    def after_pass(self, progress: str, model: LinearModel) -> None:
        options, report = self.options, self.report
        self._passes_done, self.bad_lines.is_counting = self._passes_done + 1, False
        if report and options.dask:  # No example has passed through here, to make a row due.
            report.begin()
            report.row()
        if report:
            report.passes_done = self._passes_done
            if options.validate:
                report.say(progress)
        if options.save_per_pass:
            path = f"{options.final_regressor}.{self._passes_done}"
            check_outputs([path], inputs_of(options))
            self.save(path)

    def require_examples(self) -> None:
        options = self.options
        if not self.runner.totals["examples"].any():
            for first in self.bad_lines.first:
                raise InputError(f"every line is bad: {first.cause}", first.source, first.line)
            for path in () if options.data else sorted(options.cache_file, key=os.path.exists):
                raise InputError("there are no examples in a cache here, nor in any data", path)

    def _require_weights(self, paths: list[str | None]) -> None:
        """Raise `InputError` if the model has learned nothing and would be saved to these paths.

        An empty model may still be saved if that is plainly intended, as under ``--no_stdin``, but
        never over an existing file.
        """
        options, totals = self.options, self.runner.totals
        if self.has_weights or (totals["labeled_weight"][IN_USE] and not options.testonly):
            return
        has_examples = totals["examples"].any()
        is_listing = has_examples and not (options.final_regressor or options.export_vw)
        for path in filter(None, paths):
            is_taken = (
                descriptor_named(path) is None and os.path.isfile(path) and os.path.getsize(path)
            )
            if is_taken or not (options.no_stdin or options.dry_run or self._goes_on or is_listing):
                lack = (
                    "no labelled example was learned" if has_examples else "there are no examples"
                )
                source = options.data or (None if options.no_stdin or self._goes_on else "-")
                raise InputError(f"{lack}, so there is no model to save in {path}", source)

    def save(self, path: FilePath) -> None:
        """Save the model as it is now, after applying the update of any unfinished mini-batch."""
        self.runner.model.finish_minibatch()
        self._require_weights([os.fspath(path)])
        self._note_run()
        write_model(path, streamed(self.runner.model, self.options.predict_only_model))

    def save_as_told(self, tag: str) -> None:
        """Save the model for a line of the data whose ``tag`` is ``save`` or ``save_NAME``."""
        self.save(path_to_save(self.options, tag))

    def bind_learner(self) -> None:
        """Compile or load the training kernels ahead of time, without running an example."""
        empty, indexer = Batch.of([], [], [0]), self.runner.indexers.new_indexer()
        indexer.bind(0, looks_ahead=False, completes=False)
        indexer.lookup.summary["is_unit"] = True  # As most text is.
        self.runner.bind(IndexedBatch(empty, empty, indexer.lookup), 0, 0)

    def _note_run(self) -> None:
        """Record in the model this run's totals, and whether the data's negative label is 0."""
        if not self.options.testonly:
            self.runner.note_labels()
        totals = {name: self.runner.totals[name][IN_USE].item() for name in SUMMED}
        self.runner.model.past_totals = {**totals, "passes": len(self.trial.history)}

    def flush(self) -> None:
        for stream in self._streams.values():
            stream.flush()

    @property
    def writes_examples(self) -> bool:
        """Return whether an output needs each example, as ``-p`` and ``--invert_hash`` do."""
        return bool(self._streams or self._names)

    def _open_outputs(self, stack: contextlib.ExitStack) -> None:
        options, model, self._outputs = self.options, self.runner.model, []

        def stream(path: str) -> IO[bytes]:
            key = descriptor_named(path) or path
            if key not in self._streams:
                self._streams[key] = stack.enter_context(text_output(path))
            return self._streams[key]

        for path, output in (
            (options.predictions, output_from(options)),
            (options.raw_predictions, "raw"),
        ):
            if path:
                self._outputs.append((Formatter(model.task, output), stream(path)))
        if options.audit:
            stream("/dev/stdout")
        if options.invert_hash or options.audit_regressor:
            from features.names import NameIndex

            self._names = NameIndex(model.index.slot_count)

    def run_and_report(self, indexed: IndexedBatch, run_range: RunRange | None = None) -> None:
        """Learn or predict a batch, and write its predictions, audit and progress.

        If ``run_range`` is given, it is called to run the examples in place of the session's
        runner, and must itself handle bad lines and ``save`` lines.
        """
        piece, auditor = indexed.piece, None
        if piece and (self._names or self.options.audit):
            from features.vw.names import text_namer
            from learners.vw.audit import Auditor

            namer = text_namer(self.runner.model.settings.recipe, piece)
            if self._names:
                self._names.add(piece.batch, namer, piece.first_row)
            if self.options.audit:
                auditor = Auditor(self.runner, indexed, namer, piece.first_row, self._streams[1])
        if self.report:
            self.report.begin(piece)
            self.report.bar.move_to(indexed)
        try:
            self._run_and_write(indexed, auditor, run_range)
        finally:
            if auditor:  # What came before a bad line is printed too.
                auditor.flush()
        if piece and piece.is_urgent:
            self.flush()

    def _run_and_write(
        self, indexed: IndexedBatch, auditor: Auditor | None, run_range: RunRange | None
    ) -> None:
        batch, skips = indexed.batch, self.options.skip_bad_lines or bool(run_range)
        handlers = self.bad_lines.skip if skips else refuse, self.save_as_told
        run_range = run_range or functools.partial(self.runner.run_checked, indexed, *handlers)
        # Outputs that share a stream take turns, an example at a time.
        take_turns = len(self._outputs) + bool(auditor) > len(self._streams)
        step = 1 if auditor or take_turns else batch.group_count
        for start in range(0, batch.group_count, step):
            if auditor:
                auditor.look_before(start)
            for scored in run_range(start, start + step):
                if auditor:
                    auditor.add(scored)
                    if take_turns:
                        auditor.flush()
                for formatter, stream in self._outputs if scored.end > scored.start else ():
                    stream.write(formatter.of_groups(batch, scored, indexed.text))
                if (
                    skips
                    and scored.refusal
                    and not isinstance(scored.refusal, (SaveLine, Diverged))
                ):
                    for formatter, stream in self._outputs:
                        stream.write(formatter.of_skipped_group(batch, scored.end))
                if self.report:
                    self.report.add(batch, scored)


class RequestRunner:
    """A `RequestRunner` runs text from a `Workspace` or a daemon's client through a `Session`.

    First give the text to the `parser`. `run_one` is the fast path, for a single example that
    `Predictor.prepare_one` accepts. Otherwise pass each of `batches` to `Session.run_and_report`.
    """

    def __init__(
        self,
        session: Session,
        learns: bool,
        skips_bad_lines: bool = False,
        syntax: Syntax = Syntax.TEXT,
    ) -> None:
        self.session = session
        self.predictor = Predictor(session.runner, learns)
        model = session.runner.model
        self.parser = request_parser(model.settings, learns, skips_bad_lines, syntax)
        self.formatter = Formatter(model.task, output_from(session.options))
        self._has_log_loss = session.options.probabilities

    @property
    def is_oversized(self) -> bool:
        """Return whether unusually large text has left buffers that are worth freeing."""
        return self.predictor.is_oversized or self.parser.capacity > OVERSIZED

    def run_one(self) -> InputError | None:
        """Run the example that `Predictor.prepare_one` accepted, and add it to the report.

        Return None, or the error if the example could not be run.
        """
        predictor, report = self.predictor, self.session.report
        if (status := predictor.run_one()) > _REPORT_DUE:
            return predictor.refusal(status)
        if report and (status or (self._has_log_loss and not math.isnan(predictor.last.target[0]))):
            report.add(
                predictor.expanded, predictor.last_scored()._replace(is_report_due=bool(status))
            )
        return None

    def batches(
        self, on_bad_line: Callable[[InputError], object] = refuse
    ) -> Iterator[IndexedBatch]:
        """Yield everything that the parser holds as indexed batches, each with its text."""
        parser, predictor = self.parser, self.predictor
        if not (count := parser.group_count[0]):
            return
        binds = not (self.session.writes_examples or self.is_oversized)  # `run_one` writes nothing.
        parsed = parser.arrays.first_groups(count)
        for indexed, first_row in predictor.indexed(parser.arrays, count, on_bad_line, binds):
            piece = Piece(indexed.batch, predictor.indexer, parser, parsed, True, first_row)
            yield indexed._replace(text=parser.text, piece=piece)
