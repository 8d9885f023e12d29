"""VW's line-by-line Python interface."""

from __future__ import annotations

import copy
import os
import re
import weakref
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any, Self

from features.batch import tag_of
from features.errors import InputError
from features.files import FilePath
from learners.linear.model import LinearModel
from learners.linear.results import IN_USE, SUMMED
from learners.linear.runner import SaveLine
from learners.linear.storage import restore, snapshot
from learners.vw.describing import Description
from learners.vw.dropping import Finisher
from learners.vw.example import Example, LastRun, NotAnExample
from learners.vw.feeding import Feeder
from learners.vw.files import without_outputs
from learners.vw.flags import parse_flags
from learners.vw.inspecting import SOURCE, read_examples, read_text
from learners.vw.labels import LabelType
from learners.vw.logs import Logs
from learners.vw.options import output_from
from learners.vw.session import Session
from learners.vw.weights import merged

#: Under ``--csoaa_ldf``, a list of the others is a group.
Given = str | Example | Mapping[Any, Any] | Sequence[Any]
_BLANK_ENDS = re.compile(r"\A\s*\n|\n\s*\Z")


class Workspace(Description):
    """Learns from one example at a time.

    It takes VW's flags in the string ``arg_str``, in ``arg_list``, or as keyword ``flags``. With
    ``enable_logging``, it keeps its report for `get_log`, and does not print it.

    >>> with Workspace("--oaa 3", quiet=True) as workspace:
    ...     for line in ["1 | rain", "2 | sun", "3 | fog"]:
    ...         workspace.learn(line)
    ...     workspace.predict("| sun")
    2
    """

    def __init__(
        self,
        arg_str: str | None = None,
        enable_logging: bool = False,
        arg_list: Sequence[str] | None = None,
        **flags: Any,
    ) -> None:
        if not isinstance(enable_logging, int):
            raise InputError("give a list of flags by its keyword, as arg_list=[...]")
        words = [*(arg_str or "").split(), *(arg_list or ())]
        for name, given in flags.items():
            flag = f"-{name}" if len(name) == 1 else f"--{name}"
            for value in given if isinstance(given, (list, tuple)) else [given]:
                if value is not False and value is not None:
                    words += [flag] if value is True else [flag, str(value)]
        self._start(parse_flags(words), words, keeps_logs=enable_logging)

    def _start(
        self,
        flags: Namespace,
        words: list[str],
        model: LinearModel | None = None,
        keeps_logs: bool = False,
    ) -> None:
        if flags.sweep or flags.tune:
            raise InputError("a Workspace has one model: sweep with the command or an estimator")
        if flags.daemon:
            raise InputError("a Workspace does not serve: run leveret --daemon")
        is_cached = flags.passes != 1 or all(map(os.path.exists, flags.cache_file))
        has_data = bool(flags.data or (flags.cache_file and flags.passes and is_cached))
        for name in ("passes", "validate", "metrics"):
            if getattr(flags, name) not in (None, 1) and not has_data:
                raise InputError(f"--{name} needs a data file, as -d FILE")
        flags.no_stdin = True
        session = Session(flags, True, model, Logs(flags, keeps_logs)).__enter__()
        try:
            if has_data:
                session.pass_over_data()
                session.flush()
            elif keeps_logs and session.report:
                session.report.begin()
        except BaseException as error:
            session.__exit__(type(error), error, error.__traceback__)
            raise
        self._describe(session, words)
        session.runner.job["holdout_period"] = session.runner.job["holdout_after"] = 0
        self._may_learn, self._output = not flags.testonly, output_from(flags)
        self._task, self._needs_passes = self._model.task, self._model.rule.needs_passes
        self._feeders, self._aside = [Feeder(session, it) for it in (False, True)], list[Feeder]()
        self.finished, self.parser_ran = False, has_data
        self._finalizer = weakref.finalize(self, Finisher(session))

    def learn(self, ec: Given, label: object = None) -> None:
        """From a line of VW text, an `Example`, or a dict of namespaces with its ``label``."""
        with self._lock:
            self._weights.page, learns = None, self._may_learn
            if learns and self._needs_passes:
                raise InputError(f"--{self._model.settings.rule} learns only from the file of -d")
            if isinstance(text := self._text_or_examples(ec, label), str):
                read_text(self._feeders[learns], text)
                self._run(self._feeders[learns])
            else:
                self._run_examples(text, learns and not any(it.is_test_only for it in text))

    def predict(self, ec: Given, prediction_type: int | None = None) -> Any:
        """A number or a class; a list if the flags ask for probabilities, scores or a ranking."""
        with self._lock:
            given = self._text_or_examples(ec)
            if isinstance(given, str) and prediction_type is None:
                read_text(self._feeders[False], given)
                self._run(self._feeders[False])
                return self._answer(self._feeders[False])
            is_own = isinstance(ec[0] if ec and isinstance(ec, list) else ec, Example)
            lines = self._lines_of(given)
            self._run_examples(lines, learns=False, counts=not is_own)
            return lines[0].get_prediction(prediction_type)

    learn_multi, predict_multi = learn, predict

    def _text_or_examples(self, given: Any, label: object = None) -> str | list[Example]:
        if self.finished:
            raise InputError("the workspace is finished")
        if isinstance(given, str) and label is None:
            return given if given.strip("\r\n") or self._task.is_grouped else "|"  # As in VW.
        if isinstance(given, Example) and label is None:
            return [given]
        items = given if isinstance(given, (list, tuple)) else [given]
        if any(it is None for it in items):
            raise NotAnExample("None is not an example")
        if label is None and all(isinstance(it, str) for it in items):
            return "\n".join([line.rstrip("\r\n") for line in items])
        lines = [it if isinstance(it, Example) else Example(self, it) for it in items]
        if label is not None:
            labels = label if isinstance(label, (list, tuple)) else [label]
            if self.get_label_type() == LabelType.MULTILABEL:
                labels = [",".join(map(str, labels))]
            if len(labels) != len(lines):
                raise InputError(f"there are {len(labels)} labels for {len(lines)} lines")
            for line, text in zip(lines, labels):
                line.set_label_string(text)
        return lines

    def _lines_of(self, given: str | list[Example], label_type: int | None = None) -> list[Example]:
        if not isinstance(given, str):
            return given
        lines = _BLANK_ENDS.sub("", given).split("\n")
        if len(lines) > 1 and not self._task.is_grouped:
            raise NotAnExample(f"expected one example, and the text holds {len(lines)}")
        return [Example(self, line, label_type) for line in lines]

    def _run(self, feeder: Feeder) -> None:
        if not feeder.is_ready():
            for indexed in feeder.pieces():
                feeder.session.take(indexed._replace(source=SOURCE))
        elif refusal := feeder.run():
            if not isinstance(refusal, SaveLine):
                raise refusal
            self._session.save_as_told(tag_of(feeder.buffers.labels[0], feeder.parser.text))

    def _answer(self, feeder: Feeder) -> Any:
        prediction, scores = feeder.views.prediction[0], feeder.session.runner.results.scores
        return self._task.answer(self._output, feeder.parser.arrays, prediction, scores)

    def _run_examples(self, lines: list[Example], learns: bool, counts: bool = True) -> None:
        """One that ``counts`` goes into the totals and the outputs."""
        feeder = self._feeders[learns] if counts else self._feeder_aside()
        read_examples(feeder, lines, self._task.is_grouped)
        self._run(feeder)
        views, answer, lanes = feeder.views, self._answer(feeder), feeder.session.runner.score_count
        prediction, number = views.prediction[0], views.examples[IN_USE] - 1 if counts else 0
        classes = self._model.settings.classes
        for row, line in enumerate(lines):
            if self._task.is_grouped and self._output == "probabilities":
                prediction = [0.0, *answer][row + len(answer) + 1 - len(lines)]
            scores = views.scores[row * lanes : row * lanes + min(lanes, classes)].tolist()
            size = views.row_offsets[row + 1] - views.row_offsets[row]
            line.scored = LastRun(
                answer, prediction, views.loss[0], views.first_class[0], scores, size, number
            )
            line.is_pending, line.setup_done = not counts, True

    def _session_aside(self, audits: bool = False) -> Session:
        """On the same model, with totals of its own and no outputs."""
        flags = without_outputs(self._session.flags)
        flags.quiet, flags.testonly, flags.audit = True, flags.testonly or audits, audits
        return Session(flags, True, self._model)

    def _feeder_aside(self) -> Feeder:
        self._aside = self._aside or [Feeder(self._session_aside(), learns=False)]
        return self._aside[0]

    def scored_now(self, example: Example) -> Example:
        """A copy that has been predicted, as if it stood alone."""
        with self._lock:
            self._run_examples([example := copy.copy(example)], learns=False, counts=False)
        return example

    def parse(self, str_ex: Given, labelType: int | None = None) -> Any:
        """An `Example`; or under ``--csoaa_ldf`` a list, with one for each line."""
        lines = self._lines_of(self._text_or_examples(str_ex), labelType)
        return lines if self._task.is_grouped else lines[0]

    def example(self, stringOrDict: Any = None, labelType: int | None = None) -> Any:
        """An `Example` of a line, of a dict of namespaces, or of nothing yet."""
        has_lines = isinstance(stringOrDict, str) and "\n" in stringOrDict.strip()
        if has_lines or isinstance(stringOrDict, (list, tuple)):
            return self.parse(stringOrDict, labelType)
        return Example(self, stringOrDict, labelType)

    def finish_example(self, ex: Given) -> None:
        """One that was only predicted now goes into the totals and the outputs."""
        lines = [it for it in (ex if isinstance(ex, list) else [ex]) if isinstance(it, Example)]
        with self._lock:
            if any(it.is_pending for it in lines) and not self.finished:
                self._run_examples([*map(copy.copy, lines)], learns=False)
        for line in lines:
            line.is_pending, line.finished = False, True

    def setup_example(self, example: Example) -> None:
        example.setup_example()

    def unsetup_example(self, example: Example) -> None:
        example.unsetup_example()

    def audit_example(self, example: Given) -> None:
        """Print what ``--audit`` would, by the weights as they are now."""
        lines = self._lines_of(self._text_or_examples(example))
        with self._lock, self._session_aside(audits=True) as session:
            read_examples(feeder := Feeder(session, learns=False), lines, self._task.is_grouped)
            self._run(feeder)

    def run_parser(self) -> None:
        """There is nothing left to do: the data was read at the start."""

    def save(self, filename: FilePath) -> None:
        """Write the model, for ``-i`` or `learners.load`. An open mini-batch is closed first."""
        with self._lock:
            self._weights.page = None
            self._session.save(filename)

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy goes on from the model and the totals, and writes none of the flags' files."""
        with self._lock:
            self._model.finish_minibatch()
            flags, totals = without_outputs(self._session.flags), self._session.runner.totals.copy()
            return flags, self._words, snapshot(self._model), totals, self._session.has_weights

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        flags, words, stored, totals, has_weights = state
        self._start(flags, words, restore(stored, can_learn=not flags.testonly))
        self._session.runner.totals[:], self._session.has_weights = totals, has_weights

    def finish(self) -> None:
        """Write what the flags ask for, such as ``-f``, and print the summary."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        with self._lock:
            if not self.finished:
                self.finished = True
                self._finalizer.detach()
                self._session.__exit__(*error)


def merge_models(base_model: Workspace | None, models: Sequence[Workspace]) -> Workspace:
    """A workspace with the average of ``models``, which all started from ``base_model``, if any.

    >>> first, second = Workspace(quiet=True), Workspace(quiet=True)
    >>> first.learn("1 | tea"), second.learn("-1 | jam")
    (None, None)
    >>> both = merge_models(None, [first, second])
    >>> both.predict("| tea") > 0 > both.predict("| jam")
    True
    """
    if not models:
        raise InputError("there are no models to merge")

    def gain(workspace: Workspace, name: str) -> Any:
        total = workspace._session.runner.totals[name]
        has_base = workspace._session.flags.preserve_performance_counters
        return total - base_model._session.runner.totals[name] if base_model and has_base else total

    weights = [gain(it, "labeled_weight")[IN_USE] for it in models]
    model = merged(base_model._model if base_model else None, [it._model for it in models], weights)
    result, first = Workspace.__new__(Workspace), models[0]
    result._start(without_outputs(first._session.flags), first._words, model)
    result._session.has_weights = True
    for name in SUMMED:
        start = base_model._session.runner.totals[name] if base_model else 0
        result._session.runner.totals[name] = start + sum(gain(it, name) for it in models)
    return result
