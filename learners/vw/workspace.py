"""This module has `Workspace`, which is VW's Python interface for learning line by line."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
import os
import re
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from features.batch import tag_of
from features.errors import InputError
from features.files import FilePath
from features.hashing import name_hasher
from features.kernels import Array
from features.vw.syntax import LabelKind
from learners.linear.model import LinearModel
from learners.linear.results import HELD_OUT, IN_USE, SUMMED
from learners.linear.rules.rule import rule_of
from learners.linear.runner import SaveLine
from learners.linear.storage import restore, snapshot
from learners.options.flags import BY_FLAG, flags_by_section, parse_flags
from learners.options.option import Option
from learners.options.table import Options
from learners.vw.example import Example, NotAnExample
from learners.vw.inspector import SOURCE, Inspector, examples_in_json, read_examples, read_text
from learners.vw.labels import LabelType, PredictionType
from learners.vw.logs import Logs
from learners.vw.paths import without_outputs
from learners.vw.readable import as_json
from learners.vw.session import RequestRunner, Session, train_on_text
from learners.vw.settings import output_from, stored_flags, syntax_from
from learners.vw.weights import Weights, merged

#: An example is VW text, an `Example` or a dict. Under ``--csoaa_ldf``, a list of them is a group.
Given = str | Example | Mapping[Any, Any] | Sequence[Any]
_BLANK_ENDS = re.compile(r"\A\s*\n|\n\s*\Z")
_IS_TEST_ONLY, _IS_PENDING = map(operator.attrgetter, ("is_test_only", "is_pending"))
_LABEL_TYPES = {
    LabelKind.NUMBER: LabelType.SIMPLE,
    LabelKind.CLASS: LabelType.MULTICLASS,
    LabelKind.COSTS: LabelType.COST_SENSITIVE,
    LabelKind.CANDIDATE: LabelType.COST_SENSITIVE,
    LabelKind.ACTION: LabelType.CONTEXTUAL_BANDIT,
    LabelKind.LOGGED: LabelType.CONTEXTUAL_BANDIT,
    LabelKind.EVALUATED: LabelType.CONTEXTUAL_BANDIT_EVAL,
}


class VWOption(NamedTuple):
    """A `VWOption` describes one flag, as `Workspace.get_config` lists it."""

    name: str
    help_str: str
    short_name: str
    value: Any
    value_supplied: bool

    def is_flag(self) -> bool:
        return isinstance(self.value, bool)

    def __str__(self) -> str:
        values = self.value if isinstance(self.value, list) else [self.value]
        words = [
            f"--{self.name}" if value is True else f"--{self.name}={value}" for value in values
        ]
        return " ".join(words) * self.value_supplied


class Workspace:
    """A `Workspace` learns from and predicts one example at a time.

    It takes VW's flags in the string ``arg_str``, in ``arg_list``, or as keyword ``flags``. With
    ``enable_logging``, it keeps its report for `get_log`, and does not print it.

    >>> with Workspace("--oaa 3", quiet=True) as workspace:
    ...     for line in ["1 | rain", "2 | sun", "3 | fog"]:
    ...         workspace.learn(line)
    ...     workspace.predict("| sun")
    2
    """

    #: VW's older names for the kinds of label and prediction.
    lDefault, lBinary = 0, LabelType.SIMPLE
    lSimple, lMulticlass, lCostSensitive, lContextualBandit = tuple(LabelType)[:4]
    lContextualBanditEval, lMultilabel = tuple(LabelType)[4:]
    pSCALAR, pSCALARS, pACTION_SCORES, pACTION_PROBS = tuple(PredictionType)[:4]
    pMULTICLASS, pMULTILABELS, pPROB, pMULTICLASSPROBS = tuple(PredictionType)[4:]

    def __init__(
        self,
        arg_str: str | None = None,
        enable_logging: bool = False,
        arg_list: Sequence[str] | None = None,
        **flags: object,
    ) -> None:
        if not isinstance(enable_logging, int):
            raise InputError("give a list of flags by its keyword, as arg_list=[...]")
        words = [*(arg_str or "").split(), *(arg_list or ())]
        for name, argument in flags.items():
            flag = f"-{name}" if len(name) == 1 else f"--{name}"
            for value in argument if isinstance(argument, (list, tuple)) else [argument]:
                if value is not False and value is not None:
                    words += [flag] if value is True else [flag, str(value)]
        self._start(parse_flags(words), words, keeps_logs=enable_logging)

    def _start(
        self,
        options: Options,
        words: list[str],
        model: LinearModel | None = None,
        keeps_logs: bool = False,
    ) -> None:
        if options.sweep or options.tune:
            raise InputError("a Workspace has one model: sweep with the command or an estimator")
        if options.daemon:
            raise InputError("a Workspace does not serve: run leveret --daemon")
        is_cached = options.passes != 1 or all(map(os.path.exists, options.cache_file))
        has_data = bool(options.data or (options.cache_file and options.passes and is_cached))
        for name in ("passes", "validate", "metrics"):
            if options.given.get(name, 1) != 1 and not has_data:
                raise InputError(f"--{name} needs a data file, as -d FILE")
        options.no_stdin = True
        with contextlib.ExitStack() as stack:
            session = stack.enter_context(Session(options, True, model, Logs(options, keeps_logs)))
            if has_data:
                train_on_text(session)
                session.flush()
            elif keeps_logs and session.report:
                session.report.begin()
            stack.pop_all()
        session.runner.job["holdout_period"] = session.runner.job["holdout_after"] = 0
        self._session, self._words, self._model = session, words, session.runner.model
        self._lock = threading.RLock()  # Kernels release the GIL, and all calls share their arrays.
        self._weights, settings = Weights(self._model, options.testonly), self._model.settings
        self._hash_space = name_hasher(settings.recipe.hash_all)
        self.feature_hasher = name_hasher(settings.recipe.hash_all, settings.bits)
        self._may_learn, self._output = not options.testonly, output_from(options)
        self._task, self._needs_passes = self._model.task, self._model.rule.needs_passes
        self._label_type = _LABEL_TYPES.get(self._task.label_kind, LabelType.MULTILABEL)
        self._runners = [RequestRunner(session, learns) for learns in (False, True)]
        self._string_runners = self._runners  # Those take `Example`s, whose labels are always text.
        if syntax := syntax_from(options):
            self._string_runners = [
                RequestRunner(session, learns, False, syntax) for learns in (False, True)
            ]
        self.finished, self.parser_ran = False, has_data
        self._finalizer = weakref.finalize(self, _finish_dropped, session, os.getpid())

    def learn(self, ec: Given, label: object = None) -> None:
        """Learn from a line of VW text, an `Example`, or a dict of namespaces with a ``label``."""
        with self._lock:
            self._weights.page, learns = None, self._may_learn
            if learns and self._needs_passes:
                raise InputError(f"--{self._model.settings.rule} learns only from the file of -d")
            if isinstance(text := self._text_or_examples(ec, label), str):
                read_text(self._string_runners[learns].parser, text)
                self._run(self._string_runners[learns])
            else:
                self._run_examples(text, learns and not any(map(_IS_TEST_ONLY, text)))

    def predict(self, ec: Given, prediction_type: int | None = None) -> Any:
        """Predict one example without learning from it.

        Depending on the flags, the result is a number, a class, or a list of probabilities, scores,
        candidates or labels.
        """
        with self._lock:
            content = self._text_or_examples(ec)
            if isinstance(content, str) and prediction_type is None:
                runner = self._string_runners[False]
                read_text(runner.parser, content)
                self._run(runner)
                return runner.formatter.value_of_last_example(
                    runner.predictor, runner.parser.arrays
                )
            is_example = isinstance(ec[0] if ec and isinstance(ec, list) else ec, Example)
            lines = self._lines_of(content)
            self._run_examples(lines, learns=False, counts=not is_example)
            return lines[0].get_prediction(prediction_type)

    learn_multi, predict_multi = learn, predict

    def _text_or_examples(self, content: Any, label: object = None) -> str | list[Example]:
        if self.finished:
            raise InputError("the workspace is finished")
        if isinstance(content, str) and label is None:
            return content if content.strip("\r\n") or self._task.is_grouped else "|"  # As in VW.
        if isinstance(content, Example) and label is None:
            return [content]
        items = content if isinstance(content, (list, tuple)) else [content]
        if any(item is None for item in items):
            raise NotAnExample("None is not an example")
        if label is None and all(isinstance(item, str) for item in items):
            return "\n".join([line.rstrip("\r\n") for line in items])
        lines = [item if isinstance(item, Example) else Example(self, item) for item in items]
        if label is not None:
            labels = label if isinstance(label, (list, tuple)) else [label]
            if self.get_label_type() == LabelType.MULTILABEL:
                labels = [",".join(map(str, labels))]
            if len(labels) != len(lines):
                raise InputError(f"there are {len(labels)} labels for {len(lines)} lines")
            for line, text in zip(lines, labels):
                line.set_label_string(text)
        return lines

    def _lines_of(
        self, content: str | list[Example], label_type: int | None = None
    ) -> list[Example]:
        if not isinstance(content, str):
            return content
        if (parser := self._string_runners[False].parser).grammar.syntax:
            with self._lock:
                return examples_in_json(self, parser, content, self._model.settings)
        if "\n" not in content:
            return [Example(self, content, label_type)]
        lines = _BLANK_ENDS.sub("", content).split("\n")
        if len(lines) > 1 and not self._task.is_grouped:
            raise NotAnExample(f"expected one example, and the text holds {len(lines)}")
        return [Example(self, line, label_type) for line in lines]

    def _run(self, runner: RequestRunner) -> None:
        """Run the one example that the runner's parser has just read."""
        if not runner.predictor.prepare_one(runner.parser.arrays):
            for indexed in runner.batches():
                runner.session.run_and_report(indexed._replace(source=SOURCE))
        elif refusal := runner.run_one():
            if not isinstance(refusal, SaveLine):
                raise refusal
            self._session.save_as_told(
                tag_of(runner.predictor.expanded.labels[0], runner.parser.text)
            )

    def _run_examples(self, lines: list[Example], learns: bool, counts: bool = True) -> None:
        """Learn or predict the lines of one example, and store the results in those `Example`s.

        If ``counts`` is true, the example is also added to the totals and written to the outputs.
        """
        runner = self._runners[learns] if counts else self._runner_aside
        read_examples(runner.parser, lines, self._task.is_grouped)
        self._run(runner)
        answer = runner.formatter.value_of_last_example(runner.predictor, runner.parser.arrays)
        views, lanes = runner.predictor.last, runner.session.runner.score_count
        prediction, number = views.prediction[0], views.examples[IN_USE] - 1 if counts else 0
        width, offsets = min(lanes, self._model.settings.classes), views.row_offsets
        for row, line in enumerate(lines):
            if self._task.is_grouped and self._output == "probabilities":
                prediction = [0.0, *answer][row + len(answer) + 1 - len(lines)]
            scores = views.scores[row * lanes : row * lanes + width].tolist()
            size, loss = offsets[row + 1] - offsets[row], views.loss[0]
            line.last_run = answer, prediction, loss, views.first_class[0], scores, size, number
            line.is_pending, line.setup_done = not counts, True

    def _session_aside(self, audits: bool = False) -> Session:
        """Return a second session on the same model, with its own totals and no output files."""
        options = without_outputs(self._session.options).replace(quiet=True, audit=audits)
        return Session(options.replace(testonly=options.testonly or audits), True, self._model)

    @functools.cached_property
    def _runner_aside(self) -> RequestRunner:
        return RequestRunner(self._session_aside(), learns=False)

    def scored_now(self, example: Example) -> Example:
        """Return a copy of the example, predicted on its own with the current weights."""
        with self._lock:
            self._run_examples([example := copy.copy(example)], learns=False, counts=False)
        return example

    def parse(self, str_ex: Given, labelType: int | None = None) -> Any:
        """Return an `Example`, or under ``--csoaa_ldf`` a list with an `Example` for each line."""
        lines = self._lines_of(self._text_or_examples(str_ex), labelType)
        return lines if self._task.is_grouped else lines[0]

    def example(self, stringOrDict: Any = None, labelType: int | None = None) -> Any:
        """Return an `Example` made from a line or a dict of namespaces, or an empty one."""
        has_lines = isinstance(stringOrDict, str) and "\n" in stringOrDict.strip()
        if has_lines or isinstance(stringOrDict, (list, tuple)):
            return self.parse(stringOrDict, labelType)
        return Example(self, stringOrDict, labelType)

    def finish_example(self, ex: Given) -> None:
        """Finish an example. If it was only predicted, add it to the totals and the outputs now."""
        given = ex if isinstance(ex, list) else [ex]
        lines = [item for item in given if isinstance(item, Example)]
        if any(map(_IS_PENDING, lines)):
            with self._lock:
                if not self.finished:
                    read_examples(self._runners[False].parser, lines, self._task.is_grouped)
                    self._run(self._runners[False])
        for line in lines:
            line.is_pending, line.finished = False, True

    def setup_example(self, example: Example) -> None:
        example.setup_example()

    def unsetup_example(self, example: Example) -> None:
        example.unsetup_example()

    def audit_example(self, example: Given) -> None:
        """Print what ``--audit`` would print for the example, with the current weights."""
        lines = self._lines_of(self._text_or_examples(example))
        with self._lock, self._session_aside(audits=True) as session:
            runner = RequestRunner(session, learns=False)
            read_examples(runner.parser, lines, self._task.is_grouped)
            self._run(runner)

    def run_parser(self) -> None:
        """Do nothing, because the data file was read when the workspace was created."""

    def save(self, filename: FilePath) -> None:
        """Save the model, for ``-i`` or `learners.load`, after finishing any open mini-batch."""
        with self._lock:
            self._weights.page = None
            self._session.save(filename)

    @functools.cached_property
    def inspector(self) -> Inspector:
        return Inspector(self._model)

    def hash_space(self, name: str) -> int:
        """Return the seed with which a namespace's features are hashed."""
        return self._hash_space(name, self._model.settings.recipe.hash_seed)

    def hash_feature(self, name: str, namespace_hash: int) -> int:
        """Return a feature's hash. In a model without classes, this is the index of its weight."""
        return self.feature_hasher(name, namespace_hash)

    def namespace_id(self, name: str) -> int:
        """Return a namespace's id, which is normally the first byte of its name.

        A namespace that an interaction names in full, and not by its letter, has a special id.
        """
        recipe = self._model.settings.recipe
        return (
            recipe.namespace_id(name) if name in recipe.whole_names else (name or " ").encode()[0]
        )

    def num_weights(self) -> int:
        return 1 << self._model.settings.bits

    def get_stride(self) -> int:
        """Return how many numbers VW keeps for each weight."""
        return self._weights.stride

    def get_weight(self, index: int, offset: int = 0) -> float:
        """Return a weight as it is stored. As in VW, pending L1 and L2 are not yet applied."""
        with self._lock:
            return self._weights.get(index, offset)

    def set_weight(self, index: int, offset: int, value: float) -> None:
        with self._lock:
            self._weights.set(index, offset, value)
            self._session.has_weights = True

    def _index_of(self, feature_name: str, namespace_name: str) -> int:
        hash_ = self.hash_feature(feature_name, self.hash_space(namespace_name))
        return hash_ << self._model.settings.class_bits

    def get_weight_from_name(self, feature_name: str, namespace_name: str = " ") -> float:
        """Return a feature's weight. In a model with classes, return the first class's weight."""
        return self.get_weight(self._index_of(feature_name, namespace_name))

    def set_weight_from_name(self, feature_name: str, namespace_name: str, value: float) -> None:
        self.set_weight(self._index_of(feature_name, namespace_name), 0, value)

    def json_weights(self) -> str:
        """Return the weights that are not 0, with their indices, as JSON."""
        with self._lock:
            return as_json(self._model)

    def get_label_type(self) -> LabelType:
        return self._label_type

    def get_prediction_type(self) -> PredictionType:
        settings = self._model.settings
        if settings.explorer and settings.task != "cbify":
            return PredictionType.ACTION_PROBS
        if settings.task == "cb_adf" or (settings.ldf_ranks and self._model.task.is_grouped):
            return PredictionType.ACTION_SCORES
        if output_from(self._session.options) != "predictions":
            return PredictionType.SCALARS
        return {
            LabelType.SIMPLE: PredictionType.SCALAR,
            LabelType.MULTILABEL: PredictionType.MULTILABELS,
        }.get(self.get_label_type(), PredictionType.MULTICLASS)

    def get_sum_loss(self) -> float:
        return float(self._session.runner.totals["loss"][IN_USE])

    def get_holdout_sum_loss(self) -> float:
        return float(self._session.runner.totals["loss"][HELD_OUT])

    def get_weighted_examples(self) -> float:
        return float(self._session.runner.totals["weight"][IN_USE])

    def get_id(self) -> str:
        return self._model.settings.model_id

    def get_arguments(self) -> str:
        """Return the flags that were given, and then those that a loaded model adds."""
        stored = stored_flags(self._model.settings, False).split(" --")[1:]
        added = [
            f"--{flag}" for flag in stored if not self._is_typed(BY_FLAG[f"--{flag.split()[0]}"])
        ]
        return "".join(f" {word}" for word in (*self._words, *added))

    def _is_typed(self, option: Option) -> bool:
        return any(word.partition("=")[0] in option.flags for word in self._words)

    def get_config(self, filtered_enabled_reductions_only: bool = True) -> dict[str, Any]:
        """Return all flags as VW does: ``{section: [(section, [VWOption, ...])]}``.

        The sections are the headings of ``--help``.
        """

        def described(option: Option) -> VWOption:
            short, is_given = option.flags[0][1:] * (len(option.flags) > 1), self._is_typed(option)
            value: Any = option.name in self._session.options.given
            if option.value.metavar:
                value = getattr(self._session.options, option.name)
            value = list(value) if option.value.repeats else value
            return VWOption(option.flag[2:], option.help, short, value, is_given)

        return {
            title: [(title, [*map(described, options)])]
            for title, options in flags_by_section().items()
        }

    def get_enabled_learners(self) -> list[str]:
        """Return VW's names for the update rule, the link, the reductions and the task."""
        settings = self._model.settings
        rule = "gd" if rule_of(settings).takes_switches else settings.rule
        tasks = [flag for flag, value in self._model.task.vw_options()[:1] if value]
        return [rule, f"scorer-{settings.link}", *reversed(settings.reductions), *tasks]

    get_enabled_reductions = get_enabled_learners

    def get_learner_metrics(self) -> dict[str, float]:
        """Return the value of each metric that ``--metrics`` names.

        A bandit also has each interval's ends, as in "ips_low", and the logging policy's cost.
        """
        trial = self._session.trial
        return trial.estimates.as_numbers() if trial.estimates else dict(trial.metrics)

    def get_driver_output(self) -> list[str]:
        """Return the lines of the report so far."""
        if not self._session.logs.keeps:
            raise InputError("lines are kept only with enable_logging=True")
        return list(self._session.logs.reported)

    def get_log_output(self) -> list[str]:
        """Return the notes and warnings so far."""
        return self.get_log()[len(self._session.logs.reported) :]

    def get_log(self) -> list[str]:
        return self.get_driver_output() + self._session.logs.noted

    def __getstate__(self) -> tuple[Any, ...]:
        """Return the state to pickle. A copy keeps the model and totals, but writes no outputs."""
        with self._lock:
            self._model.finish_minibatch()
            options = without_outputs(self._session.options)
            totals = self._session.runner.totals.copy()
            return options, self._words, snapshot(self._model), totals, self._session.has_weights

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        options, words, stored, totals, has_weights = state
        self._start(options, words, restore(stored, can_learn=not options.testonly))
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


def _finish_dropped(session: Session, process: int) -> None:
    """Finish a workspace that is garbage-collected or still open at exit, as VW does.

    Nothing is saved if an exception is ending the program, or in a forked child, which must leave
    its parent's files alone.
    """
    has_crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")  # A REPL survives errors.
    error = SystemExit() if has_crashed or os.getpid() != process else None
    try:
        session.__exit__(error and type(error), error, None)
    except InputError as refusal:  # A finalizer has no caller to catch the error.
        print(refusal, file=sys.stderr)


def merge_models(base_model: Workspace | None, models: Sequence[Workspace]) -> Workspace:
    """Return a workspace with the average of ``models``.

    If ``base_model`` is given, all the models must have started from it.

    >>> first, second = Workspace(quiet=True), Workspace(quiet=True)
    >>> first.learn("1 | tea"), second.learn("-1 | jam")
    (None, None)
    >>> both = merge_models(None, [first, second])
    >>> both.predict("| tea") > 0 > both.predict("| jam")
    True
    """
    if not models:
        raise InputError("there are no models to merge")

    def gain(workspace: Workspace, name: str) -> Array:
        total = workspace._session.runner.totals[name]
        has_base = workspace._session.options.preserve_performance_counters
        return total - base_model._session.runner.totals[name] if base_model and has_base else total

    weights = [gain(workspace, "labeled_weight")[IN_USE] for workspace in models]
    model = merged(
        base_model._model if base_model else None,
        [workspace._model for workspace in models],
        weights,
    )
    result, first = Workspace.__new__(Workspace), models[0]
    result._start(without_outputs(first._session.options), first._words, model)
    result._session.has_weights = True
    for name in SUMMED:
        start = base_model._session.runner.totals[name] if base_model else 0
        result._session.runner.totals[name] = start + sum(
            gain(workspace, name) for workspace in models
        )
    return result
