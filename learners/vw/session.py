"""One run of the ``leveret`` command: load, pass over the data, write the outputs."""

from __future__ import annotations

import contextlib
import functools
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any

from features.batch import Batch
from features.errors import InputError
from features.files import FilePath, Source
from features.outputs import check_outputs, descriptor_named, text_output
from features.vw.reader import refuse
from learners.linear.data import InFile
from learners.linear.lookup import IndexedBatch
from learners.linear.metrics import metrics_for
from learners.linear.model import LinearModel
from learners.linear.results import IN_USE, SUMMED, ScoredGroups
from learners.linear.runner import Diverged, Runner, SaveLine
from learners.linear.storage import streamed
from learners.model_file import write_model
from learners.training.passes import BestModel, Resources, Trainer, Trial
from learners.vw.files import (
    MODEL_OUTPUTS,
    BadLines,
    check_files,
    inputs_of,
    load_model,
    path_to_save,
    save_model,
)
from learners.vw.logs import Logs
from learners.vw.options import output_from, schedule_from
from learners.vw.report import Report
from learners.vw.sources import pass_sources

if TYPE_CHECKING:
    from features.names import NameIndex
    from learners.vw.audit import Auditor
    from learners.vw.predictions import PredictionWriter

#: Runs a piece's groups from a start to an end.
Spans = Callable[[int, int], Iterator[ScoredGroups]]


def resources_from(flags: Namespace) -> Resources:
    return Resources(flags.threads, None if flags.pass_memory is None else flags.pass_memory << 20)


def in_file(flags: Namespace, source: Source, bad_lines: BadLines) -> InFile:
    on_bad_line = bad_lines.skip if flags.skip_bad_lines else refuse
    return InFile(source, threads=flags.threads, on_bad_line=on_bad_line)


class Session:
    """Use it in a ``with`` block. ``goes_on`` says that more examples may follow the data."""

    def __init__(
        self,
        flags: Namespace,
        goes_on: bool = False,
        model: LinearModel | None = None,
        logs: Logs | None = None,
    ) -> None:
        check_files(flags)
        self.flags, self.schedule, self.goes_on = flags, schedule_from(flags), goes_on
        self.logs, self.bad_lines = logs or Logs(flags), BadLines()
        #: Whether the model was given its weights, and so is worth saving before it learns.
        self.has_weights = bool(flags.initial_regressor)
        self._names: NameIndex | None = None
        self._writers: list[PredictionWriter] = []
        self._streams: dict[str | int, IO[bytes]] = {}
        self._passes_done, self._parts = 0, list[Source]()
        self.use(model or load_model(flags))

    def use(self, model: LinearModel) -> None:
        """Start afresh with this model. Open outputs stay open."""
        flags = self.flags
        self.runner = Runner(model, not flags.testonly, flags.threads)
        metrics_for(model.task, self.schedule.metrics)
        if flags.preserve_performance_counters:
            for name in SUMMED:
                self.runner.totals[name][IN_USE] = model.past_totals.get(name, 0)
        self.report = None if flags.quiet else Report(flags, self.runner, self.schedule)
        if self.report:
            self.logs.to_stderr, self.report.say = self.report.bar.say, self.logs.say
        self.trial = Trial(self.runner)
        if self.needs_text:
            self._open_outputs(self._stack)

    def __enter__(self) -> Session:
        with contextlib.ExitStack() as stack:
            self._open_outputs(stack)
            if self.report:
                stack.callback(self.report.bar.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        """Without an error, save the models and let the outputs replace older files."""
        if error[0]:
            self._stack.__exit__(*error)
            return
        with self._stack:
            if not self.flags.testonly:
                self.runner.model.finish_minibatch()
            self.flush()
            self.note_run()
            self.require_weights([getattr(self.flags, name) for name in MODEL_OUTPUTS])
            save_model(self.flags, self.runner.model, self._names)
        if self.report:
            self.report.finish(self.trial)
        self.bad_lines.report(self.logs)

    def run(self, source: Source | None = None, validation: Source | None = None) -> None:
        with self:
            self.pass_over_data(source, validation)

    def pass_over_data(
        self, source: Source | None = None, validation: Source | None = None
    ) -> None:
        """All the passes, after which the model is the best pass's. The flags name the sources."""
        flags, runner, winner = self.flags, self.runner, BestModel()
        if flags.dry_run:
            return
        if flags.dask:
            from learners.vw.dask import check_flags

            check_flags(flags)
        # An audit needs the text itself.
        rereads = flags.dask or (self.schedule.passes > 1 and flags.audit)
        with contextlib.ExitStack() as stack:
            bits = runner.model.settings.bits
            sources = (
                [source]
                if source
                else stack.enter_context(pass_sources(flags, bits, rereads, self.logs))
            )
            if len(sources) > 1:
                self.schedule = self.schedule._replace(passes=len(sources))
            if len({*sources}) > 1:
                self._parts, rereads = sources, True
            data, held_out = in_file(flags, sources[0], self.bad_lines), None
            if flags.validate:
                held_out = in_file(flags, validation or Source(flags.validate), self.bad_lines)
            resources = resources_from(flags)._replace(log=self._after_pass)
            keeps = self.schedule.passes > 1 and not rereads
            trainer = Trainer(
                data, held_out, runner.indexers, resources, keeps, bool(self._writers)
            )
            one_pass = functools.partial(self._one_pass, trainer)
            if flags.dask:
                from learners.vw.dask import cluster_passes

                one_pass = stack.enter_context(
                    cluster_passes(flags.dask, runner, data, self.report)
                )
            saves = self.goes_on or any(getattr(flags, name) for name in MODEL_OUTPUTS)
            (self.trial,) = trainer.train(
                [runner], self.schedule, winner if saves else None, one_pass
            )
            self.require_examples()
        if winner.best:
            runner.use(winner.best.model)

    def _after_pass(self, progress: str) -> None:
        flags = self.flags
        if self.report and flags.validate:
            self.report.say(progress)
        self._passes_done += 1
        if flags.save_per_pass:
            path = f"{flags.final_regressor}.{self._passes_done}"
            check_outputs([path], inputs_of(flags))
            self.save(path)

    def require_examples(self) -> None:
        flags = self.flags
        if not self.runner.totals["examples"].any():
            for first in self.bad_lines.first:
                raise InputError(f"every line is bad: {first.cause}", first.source, first.line)
            for path in () if flags.data else sorted(flags.cache_file, key=os.path.exists):
                raise InputError("there are no examples in a cache here, nor in any data", path)

    def require_weights(self, paths: list[str | None]) -> None:
        """Refuse to save a model that has learned nothing, unless that is meant and harmless."""
        flags, totals = self.flags, self.runner.totals
        if self.has_weights or (totals["labeled_weight"][IN_USE] and not flags.testonly):
            return
        has_examples = totals["examples"].any()
        is_listing = has_examples and not (flags.final_regressor or flags.export_vw)
        for path in filter(None, paths):
            is_taken = (
                descriptor_named(path) is None and os.path.isfile(path) and os.path.getsize(path)
            )
            if is_taken or not (flags.no_stdin or flags.dry_run or self.goes_on or is_listing):
                lack = (
                    "no labelled example was learned" if has_examples else "there are no examples"
                )
                source = flags.data or (None if flags.no_stdin or self.goes_on else "-")
                raise InputError(f"{lack}, so there is no model to save in {path}", source)

    def save(self, path: FilePath) -> None:
        """Write the model as it is now. An open mini-batch is closed, or the file would lack it."""
        self.runner.model.finish_minibatch()
        self.require_weights([os.fspath(path)])
        self.note_run()
        write_model(path, streamed(self.runner.model, self.flags.predict_only_model))

    def save_as_told(self, tag: str) -> None:
        """For a line of the data that is ``save`` or ``save_NAME``."""
        self.save(path_to_save(self.flags, tag))

    def bind_learner(self) -> None:
        """Load the kernels that come after the reader's, without running an example."""
        empty, indexer = Batch.of([], [], [0]), self.runner.indexers.new_indexer()
        indexer.bind(0, looks_ahead=False, completes=False)
        indexer.lookup.summary["is_unit"] = True  # As most text is.
        self.runner.bind(IndexedBatch(empty, empty, indexer.lookup), 0, 0)

    def note_run(self) -> None:
        """Let the model remember this run's totals, and its name for the negative class."""
        if not self.flags.testonly:
            self.runner.note_labels()
        totals = {name: self.runner.totals[name][IN_USE].item() for name in SUMMED}
        self.runner.model.past_totals = {**totals, "passes": len(self.trial.history)}

    def flush(self) -> None:
        for stream in self._streams.values():
            stream.flush()

    @property
    def needs_text(self) -> bool:
        """Whether anything is written or named for each example."""
        return bool(self._streams or self._names)

    def _open_outputs(self, stack: contextlib.ExitStack) -> None:
        flags, model, self._writers = self.flags, self.runner.model, []

        def stream(path: str) -> IO[bytes]:
            key = descriptor_named(path) or path
            if key not in self._streams:
                self._streams[key] = stack.enter_context(text_output(path))
            return self._streams[key]

        for path, output in (
            (flags.predictions, output_from(flags)),
            (flags.raw_predictions, "raw"),
        ):
            if path:
                from learners.vw.predictions import PredictionWriter

                self._writers.append(PredictionWriter(stream(path), model.task, output))
        if flags.audit:
            stream("/dev/stdout")
        if flags.invert_hash or flags.audit_regressor:
            from features.names import NameIndex

            self._names = NameIndex(model.index.slot_count)

    def _one_pass(self, trainer: Trainer) -> None:
        self.bad_lines.is_counting = self._passes_done == 0  # Through the validation data too.
        data = trainer.data
        if self._parts:
            data = in_file(self.flags, self._parts[self._passes_done], self.bad_lines)
        for indexed in data.indexed(trainer.indexers):
            self.take(indexed)
        if self.report:
            self.report.passes_done = self._passes_done + 1

    def take(self, indexed: IndexedBatch, spans: Spans | None = None) -> None:
        """Run a piece, and write all that the flags ask about it.

        ``spans`` stands in for the runner's own, and then deals with each refusal.
        """
        piece = indexed.piece
        if piece and self._names and (self.goes_on or self._parts or self._passes_done == 0):
            from features.vw.names import text_namer

            namer = text_namer(self.runner.model.settings.recipe, piece)
            self._names.add(piece.batch, namer, piece.first_row)
        if self.report:
            self.report.begin(piece)
            self.report.bar.move_to(indexed)
        if self.flags.audit:
            from learners.vw.audit import Auditor

            auditor = Auditor(self.runner, indexed, self._streams[1])
            try:
                self._run_groups(indexed, auditor, spans)
            finally:  # What came before a bad line is printed too.
                auditor.flush()
        else:
            self._run_groups(indexed, None, spans)
        if piece and piece.is_urgent:
            self.flush()

    def _run_groups(
        self, indexed: IndexedBatch, auditor: Auditor | None, spans: Spans | None
    ) -> None:
        batch, skips = indexed.batch, self.flags.skip_bad_lines or bool(spans)
        handlers = self.bad_lines.skip if skips else refuse, self.save_as_told
        spans = spans or functools.partial(self.runner.run_checked, indexed, *handlers)
        # Outputs that share a stream take turns, an example at a time.
        take_turns = len(self._writers) + bool(auditor) > len(self._streams)
        step = 1 if auditor or take_turns else batch.group_count
        for start in range(0, batch.group_count, step):
            if auditor:
                auditor.look_before(start)
            for scored in spans(start, start + step):
                if auditor:
                    auditor.add(scored)
                    if take_turns:
                        auditor.flush()
                for writer in self._writers if scored.end > scored.start else ():
                    writer.write(batch, scored, indexed.text)
                if (
                    skips
                    and scored.refusal
                    and not isinstance(scored.refusal, (SaveLine, Diverged))
                ):
                    for writer in self._writers:
                        writer.write_gap(batch, scored.end)
                if self.report:
                    self.report.add(batch, scored)
