"""One run of the ``leveret`` command: load, pass over the data, write the outputs."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
from argparse import Namespace
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from features.batch import Batch
from features.errors import InputError
from features.expander import IN_ORDER, Expander
from features.files import FilePath, Source, rereadable
from features.hashing import CONSTANT_HASH
from features.outputs import atomic_output, check_outputs, descriptor_named, is_stream
from features.vw.reader import Piece, Reader, refuse, size_of
from learners.linear.loop import IN_USE
from learners.linear.model import LinearModel
from learners.linear.passes import Schedule, Training, run_passes, run_piece, text_reader
from learners.linear.runner import Diverged, Runner, SaveLine
from learners.linear.state import WEIGHT
from learners.linear.storage import open_linear, restore, settings_of, streamed
from learners.model_file import write_model
from learners.vw.options import settings_from
from learners.vw.report import Report

if TYPE_CHECKING:
    from features.names import NameIndex
    from learners.vw.audit import Auditor
    from learners.vw.predictions import PredictionWriter

_MODEL_OUTPUTS = ("final_regressor", "export_vw", "readable_model", "invert_hash")
OUTPUTS = (*_MODEL_OUTPUTS, "predictions", "raw_predictions")
_COUNTERS = ("examples", "features", "weight", "labeled_weight", "label_sum", "loss")
_BAD_LINES_SHOWN = 5


def load_model(flags: Namespace) -> LinearModel:
    """The model that the flags describe: a new one, or the one that ``-i`` names."""
    can_learn = not flags.testonly or bool(flags.final_regressor or flags.export_vw)
    if flags.initial_regressor:
        with open_linear(flags.initial_regressor) as stored:
            model = restore(stored, settings_from(flags, settings_of(stored)), can_learn)
        if not can_learn:  # As in VW: pending L2 would otherwise shrink initial values too.
            model.fold()
        return model
    model = LinearModel(settings_from(flags), can_learn)
    if flags.constant and not flags.ftrl:  # As in VW, FTRL starts from zero.
        bits = model.settings.class_bits  # VW sets the slot that the constant has without classes.
        row, position = divmod(CONSTANT_HASH % (1 << model.settings.bits), 1 << bits)
        model.table[row, WEIGHT, position : min(position + 1, model.settings.classes)] = (
            flags.constant
        )
    return model


def save_model(flags: Namespace, model: LinearModel, names: NameIndex | None = None) -> None:
    weights_only = flags.predict_only_model
    stored = streamed(model, weights_only) if flags.final_regressor else None
    if flags.export_vw:
        from learners.vw.binary import export_vw

        export_vw(model, flags.export_vw, weights_only)
    for path, index in ((flags.readable_model, None), (flags.invert_hash, names)):
        if path:
            from learners.vw.readable import write_readable

            write_readable(model, path, weights_only, index.names if index else None)
    if stored:  # Last, so that a failure of the others leaves the old model.
        write_model(flags.final_regressor, stored)


def schedule_from(flags: Namespace) -> Schedule:
    passes, holds_out = flags.passes or 1, not flags.holdout_off
    after = flags.holdout_after if holds_out and flags.holdout_after else 0
    period = (flags.holdout_period or 10) if holds_out and passes > 1 and not after else 0
    patience = 3 if flags.early_terminate is None else flags.early_terminate
    return Schedule(passes, period, after, patience, flags.predict_only_model)


def _inside(folder: str | None, name: str) -> str:
    """Data may name a file only in the folder, by its path from here or from there."""
    if folder is None:
        raise InputError("the data may name a file to save only with --save_folder FOLDER")
    allowed = os.path.join(os.path.realpath(folder), "")
    for path in () if "\0" in name else map(os.path.realpath, (name, os.path.join(folder, name))):
        if path.startswith(allowed) and not is_stream(path):
            return path
    raise InputError(f"{name!r} is not a file inside --save_folder {folder}")


class Session:
    """Use it in a ``with`` block. ``goes_on`` says that more examples may follow the data."""

    def __init__(
        self, flags: Namespace, goes_on: bool = False, model: LinearModel | None = None
    ) -> None:
        for name in ("predictions", "raw_predictions"):
            if getattr(flags, name) == "stdout":
                setattr(flags, name, "/dev/stdout")
        outputs = [getattr(flags, it) for it in OUTPUTS]
        if flags.testonly and flags.final_regressor and not flags.initial_regressor:
            raise InputError("-t learns nothing, so -f would save an empty model: did you mean -i?")
        if flags.save_folder and not os.path.isdir(flags.save_folder):
            raise InputError("--save_folder needs a folder that exists", flags.save_folder)
        check_outputs(outputs, inputs=[flags.data or "-"])
        check_outputs(outputs[1:], inputs=[flags.initial_regressor])  # -f may update it in place.
        self.flags, self.schedule = flags, schedule_from(flags)
        self.runner = Runner(model or load_model(flags), learns=not flags.testonly)
        if flags.preserve_performance_counters:
            for name in _COUNTERS:
                self.runner.totals[name][IN_USE] = self.runner.model.past_totals.get(name, 0)
        self.report = None if flags.quiet else Report(flags, self.runner, self.schedule)
        self.on_bad_line = self._skip if flags.skip_bad_lines else refuse
        self.goes_on, self._training = goes_on, Training([], math.inf, None)
        self._names: NameIndex | None = None
        self._writers: list[PredictionWriter] = []
        self._streams: dict[str | int, IO[bytes]] = {}
        self._bad_lines: list[InputError] = []
        self._bad_line_count = self._passes_done = 0

    def __enter__(self) -> Session:
        with contextlib.ExitStack() as stack:
            self._open_outputs(stack)
            if self.report:
                stack.callback(self.report.close)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        """Without an error, save the models and let the outputs replace older files."""
        if error[0]:
            self._stack.__exit__(*error)
            return
        with self._stack:
            self.runner.model.finish_minibatch()
            self.flush()
            self.note_run()
            self.require_weights([getattr(self.flags, name) for name in _MODEL_OUTPUTS])
            save_model(self.flags, self.runner.model, self._names)
        if self.report:
            self.report.finish(self._training)
        if self._bad_line_count:
            print(f"skipped {self._bad_line_count} bad line(s); the first:", file=sys.stderr)
            print(*sorted(self._bad_lines, key=lambda it: it.line or 0), sep="\n", file=sys.stderr)

    def run(self) -> None:
        with self:
            self.pass_over_data()

    def pass_over_data(self) -> None:
        """All the passes, after which the model is the best pass's."""
        flags, runner = self.flags, self.runner
        saves = any(getattr(flags, name) for name in _MODEL_OUTPUTS)
        if flags.dask:
            from learners.cluster.command import train_from_flags

            self._training = train_from_flags(flags, runner, self.schedule, self.report)
        else:
            settings = runner.model.settings
            reader = text_reader(settings, not flags.testonly, flags.threads, self.on_bad_line)
            path = flags.data or (os.devnull if flags.no_stdin else "-")
            once = contextlib.nullcontext(Source(path))
            with rereadable(path) if self.schedule.passes > 1 else once as source:
                one_pass = functools.partial(self._one_pass, source, reader)
                self._training = run_passes(runner, self.schedule, one_pass, saves or self.goes_on)
        if not runner.totals["examples"].any():
            if flags.cache_file and not flags.data:
                raise InputError("Leveret cannot read VW's caches: name the text with -d")
            if self._bad_lines:
                first = self._bad_lines[0]
                raise InputError(f"every line is bad: {first.cause}", first.source, first.line)
        if self._training.best:
            runner.use(restore(self._training.best))

    def require_weights(self, paths: list[str | None]) -> None:
        """Refuse to save a model that has learned nothing, unless that is meant and harmless."""
        flags, totals = self.flags, self.runner.totals
        if flags.initial_regressor or (totals["labeled_weight"][IN_USE] and not flags.testonly):
            return
        has_examples = totals["examples"].any()
        is_listing = has_examples and not (flags.final_regressor or flags.export_vw)
        for path in filter(None, paths):
            is_taken = (
                descriptor_named(path) is None and os.path.isfile(path) and os.path.getsize(path)
            )
            if is_taken or not (flags.no_stdin or self.goes_on or is_listing):
                lack = (
                    "no labelled example was learned" if has_examples else "there are no examples"
                )
                source = flags.data or (None if flags.no_stdin or self.goes_on else "-")
                raise InputError(f"{lack}, so there is no model to save in {path}", source)

    def save(self, path: FilePath) -> None:
        """Write the model as it is now."""
        self.require_weights([os.fspath(path)])
        self.note_run()
        write_model(path, streamed(self.runner.model, self.flags.predict_only_model))

    def _save_as_told(self, tag: str) -> None:
        """For a line of the data that is ``save`` or ``save_NAME``."""
        flags, name = self.flags, tag.partition("_")[2]
        if not (name or flags.final_regressor):
            raise InputError("a save line needs -f, to say where")
        path = _inside(flags.save_folder, name) if name else flags.final_regressor
        check_outputs([path], [flags.data or "-", flags.predictions, flags.raw_predictions])
        self.save(path)

    def bind_learner(self) -> None:
        """Load the kernels that come after the reader's, without running an example."""
        empty = Batch.of([], [], [0])
        self.runner.bind(empty, 0)
        Expander(self.runner.model.settings.recipe).expand(empty, IN_ORDER, np.zeros(2, np.int64))

    def note_run(self) -> None:
        """Let the model remember this run's totals, and its name for the negative class."""
        if self.runner.results.negatives_seen[0] and not self.flags.testonly:
            self.runner.model.negative_label = 0
        totals = {name: self.runner.totals[name][IN_USE].item() for name in _COUNTERS}
        self.runner.model.past_totals = {**totals, "passes": len(self._training.history)}

    def flush(self) -> None:
        for stream in self._streams.values():
            stream.flush()

    @property
    def needs_text(self) -> bool:
        """Whether anything is written or named for each example."""
        return bool(self._streams or self._names)

    def _open_outputs(self, stack: contextlib.ExitStack) -> None:
        flags, model = self.flags, self.runner.model

        def stream(path: str) -> IO[bytes]:
            key = descriptor_named(path) or path
            if key not in self._streams:
                self._streams[key] = stack.enter_context(atomic_output(path))
            return self._streams[key]

        kind = (
            "probabilities" if flags.probabilities else "scores" if flags.scores else "predictions"
        )
        for path, content in ((flags.predictions, kind), (flags.raw_predictions, "raw")):
            if path:
                from learners.vw.predictions import PredictionWriter

                self._writers.append(PredictionWriter(stream(path), model.settings, content))
        if flags.audit:
            stream("/dev/stdout")
        if flags.invert_hash:
            from features.names import NameIndex

            self._names = NameIndex(len(model.table))

    def _skip(self, error: InputError) -> None:
        if self._passes_done == 0:
            self._bad_line_count += 1
            if len(self._bad_lines) < _BAD_LINES_SHOWN:
                self._bad_lines.append(error)

    def _one_pass(self, source: Source, reader: Reader) -> None:
        with source.open() as file, contextlib.closing(reader.pieces(file, source.name)) as pieces:
            for piece in pieces:
                if self.report:
                    self.report.show_progress(reader.bytes_read, size_of(file))
                self.take(piece, source.name)
        self._passes_done += 1
        if self.report:
            self.report.passes_done = self._passes_done

    def take(self, piece: Piece, source: str | None) -> None:
        """Run a piece, and write all that the flags ask about it."""
        if self._names and self._passes_done == 0:
            from features.vw.names import text_namer

            namer = text_namer(self.runner.model.settings.recipe, piece)
            self._names.add(piece.batch, namer, piece.first_row)
        if self.report:
            self.report.begin(piece)
        with contextlib.ExitStack() as stack:
            auditor = None
            if self.flags.audit:
                from learners.vw.audit import Auditor

                auditor = Auditor(self.runner, piece, self._streams[1])
                stack.callback(auditor.flush)  # What came before a bad line is printed too.
            self._run_groups(piece, source, auditor)
        if piece.is_urgent:
            self.flush()

    def _run_groups(self, piece: Piece, source: str | None, auditor: Auditor | None) -> None:
        count, on_bad_line = piece.batch.group_count, self.on_bad_line
        # Outputs that share a stream take turns, an example at a time.
        take_turns = len(self._writers) + bool(auditor) > len(self._streams)
        step = 1 if auditor or take_turns else count
        for start in range(0, count, step):
            if auditor:
                auditor.look_before(start)
            groups = start, start + step
            for span in run_piece(
                self.runner, piece, source, on_bad_line, *groups, self._save_as_told
            ):
                if auditor:
                    auditor.add(span)
                    if take_turns:
                        auditor.flush()
                for writer in self._writers if span.end > span.start else ():
                    writer.write(piece.batch, span, piece.parser.text)
                if (
                    span.refusal
                    and not isinstance(span.refusal, (SaveLine, Diverged))
                    and self.flags.skip_bad_lines
                ):
                    for writer in self._writers:
                        writer.write_gap(piece.batch, span.end)
                if self.report:
                    self.report.add(piece.batch, span)
