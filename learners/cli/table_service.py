"""This module serves a model that was trained on a table.

A client sends each row as a line of JSON, and gets back the line that ``-p`` would write for it.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import threading
from typing import Any

import numpy as np

from features.errors import InputError
from features.tables.columns import DAY_SECONDS, NESTED, NUMERIC, Column, Kind
from features.tables.labels import numbers_in, weights_in
from features.tables.table import ColumnNames, as_table, nearest
from learners.cli.server import Service, error_line
from learners.cli.table_flags import apply_update_flags, check_against_model
from learners.cli.table_outputs import answer_lines, check_model, encoder_of, formatter_for
from learners.cli.tables import save_estimator
from learners.estimators.loader import load
from learners.estimators.pipeline import Pipeline
from learners.linear.index import BLANK
from learners.linear.state import SCALE
from learners.options.table import Options
from learners.vw.paths import OUTPUTS, check_files, path_to_save

_SAVE_LINE = re.compile(rb"\s*'?(save(?:_[^\s|]*)?)[\s|]*")
#: A row counts for less from the first distance, in deviations, and is refused from the second.
_FAR, _FARTHEST = 5, 100
_HEAVIEST, _MOST_GROWTH = 1000, 10


def _parse(line: bytes) -> dict[str, Any] | str | InputError:
    """Parse one line from a client, and return its JSON object as a dict.

    For a command to save the model, ``save`` or ``save_NAME``, return that word. For any other
    line, return an `InputError` without raising it.
    """
    if save := _SAVE_LINE.fullmatch(line):
        return save[1].decode(errors="surrogateescape")
    try:
        row = json.loads(line)
        if b"\\ud" in line.lower():  # JSON can spell half a character, which this refuses.
            json.dumps(row, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        return InputError(f"the model of a table takes a JSON object a line: {error}")
    return row if isinstance(row, dict) else InputError("a row must be a JSON object, in braces")


def _error(error: Exception) -> bytes:
    """Return the reply for an error, in the client's terms.

    A request has only one row, so the prefix "row 0" is dropped. JSON's null replaces None.
    """
    cause = str(getattr(error, "cause", error)).removeprefix("row 0, ")
    return error_line(cause.replace("give None if", "give null if"))


def _deviations(pipeline: Pipeline, row: dict[str, Any], label: str) -> dict[str, float]:
    """Return how many standard deviations each number in a row is from its column's mean.

    The result is keyed by column name. For a regression it includes the column named ``label``.
    """
    encoder, labels, table = encoder_of(pipeline), pipeline.preprocessing.labels, as_table([row])
    assert table
    schema, positions = encoder.schema, encoder.schema.positions(*NUMERIC)
    scaling, numbers = schema.scaling.part(positions), schema.numbers(table)[0]
    years = np.nan_to_num(abs(numbers - scaling.mean)) / (365 * DAY_SECONDS)
    deviations = {  # Time is meant to go on, so a date's deviation is at least a year.
        schema.names[at]: min(size, age) if schema.columns[at].kind == Kind.DATE else size
        for at, size, age in zip(positions, scaling.deviations(numbers).tolist(), years.tolist())
    }
    column = encoder.with_targets(label).label
    if labels and column:
        deviations[label] = labels.deviations(numbers_in(table, column)).item()
    elif (
        pipeline.model.settings.loss == "poisson" and column
    ):  # Real counts vary by about their mean.
        expected = max(1, pipeline.predict([row]).outcomes["prediction"].item())
        deviations[label] = numbers_in(table, column).item() / expected
    return deviations


def _growth(pipeline: Pipeline, row: dict[str, Any]) -> float:
    """Return the largest factor by which a value in the row exceeds its feature's maximum so far.

    This catches outliers in columns of lists or dicts. Without such columns, the result is 0.
    """
    encoder, table, model = encoder_of(pipeline), as_table([row]), pipeline.model
    assert table
    if not encoder.schema.positions(*NESTED):
        return 0.0
    batch = encoder.examples(table, model.settings.recipe).batch
    rows = model.index.rows_of(batch.hashes)
    largest = model.get_rows(rows)[:, SCALE].max(axis=1).clip(1)
    return float((abs(batch.values) / largest)[rows != BLANK].max(initial=0))


class TableService(Service):
    """A `TableService` answers rows of JSON. Without ``-t``, it learns those that have a label."""

    def __init__(self, options: Options) -> None:
        unserved = (name for name in (*OUTPUTS, "audit") if name != "final_regressor")
        options.refuse(unserved, "a daemon for a table")
        check_files(options)
        self._options, self._lock = options, threading.Lock()
        self.reload()

    def __exit__(self, *error: object) -> None:
        if self._options.final_regressor and not error[0]:
            self._save("save")

    def reload(self) -> None:
        model, options = load(self._options.initial_regressor or ""), self._options
        pipeline, formatter = model.pipeline_, formatter_for(model.pipeline_)
        check_model(pipeline, options)
        check_against_model(options, pipeline)
        if not options.testonly:
            apply_update_flags(pipeline, options)
        if not (options.testonly or options.label or model.label_):
            raise InputError("to learn, name the key of the labels with --label; or else give -t")
        with contextlib.suppress(InputError):  # No client should wait for a kernel to be loaded.
            answer_lines(
                pipeline, formatter, pipeline.predict([dict.fromkeys(model.schema_.names)]), options
            )
        with self._lock:
            self._model = model
            self._formatter = formatter
            self._names = ColumnNames(model.schema_.names)

    def _lines(self, rows: list[dict[str, Any]]) -> bytes:
        pipeline = self._model.pipeline_
        return answer_lines(
            pipeline,
            self._formatter,
            pipeline.predict(rows, None, vars(self._model)),
            self._options,
        )

    def answer(self, text: bytes) -> bytes:
        requests = [_parse(line) for line in text.split(b"\n") if line.strip()]
        answers: list[bytes] = []
        for is_query, group in itertools.groupby(requests, self._is_query):
            alike = list(group)
            answers += [self._predict(alike)] if is_query else map(self._learn_or_save, alike)
        return b"".join(answers)

    def _label(self) -> str:
        return self._options.label or self._model.label_

    def _is_query(self, request: object) -> bool:
        return isinstance(request, dict) and (
            self._options.testonly or request.get(self._label()) is None
        )

    def _weight(self) -> str | None:
        column = self._model.encoder_.weight
        return self._options.weight or (column and column.name)

    def _features(self, row: dict[str, Any]) -> dict[str, Any]:
        """Return the row with only the keys that are the model's columns."""
        schema, targets = self._model.schema_, (self._label(), self._weight())
        if row.keys() <= self._names.positions.keys():
            return row
        if schema.is_growing:
            return {key: value for key, value in row.items() if key not in targets}
        names = {key: self._names.find(key) for key in row if key not in targets}
        features = {
            name: row[key]
            for key, name in names.items()
            if name and (name == key or name not in row)
        }
        absent = [name for name in schema.names if name not in features]
        for key in (key for key, name in names.items() if absent and not name):
            if similar := nearest(key, absent):  # Ignoring it would lose a value silently.
                raise InputError(f"the key '{key}' is not a column; did you mean '{similar}'?")
        return features

    def _predict(self, rows: list[Any]) -> bytes:
        """Predict the rows as one batch, and return the replies.

        If the batch fails, retry each half, so that only the bad rows get an error.
        """
        try:
            with self._lock:
                return self._lines([*map(self._features, rows)])
        except InputError as error:
            if (half := len(rows) // 2) == 0:
                return _error(error)
        return self._predict(rows[:half]) + self._predict(rows[half:])

    def _learn_or_save(self, request: dict[str, Any] | str | InputError) -> bytes:
        try:
            if isinstance(request, InputError):
                raise request
            if isinstance(request, str):
                self._save(request)
                return b""
            features, label = self._features(request), self._label()
            row = features | {label: request[label]}
            with self._lock:
                answer = self._lines([features])
                self._model.partial_fit(
                    [row], label, sample_weight=[self._importance(request, row)]
                )
            return answer
        except (InputError, OSError, OverflowError) as error:
            return _error(error)

    def _importance(self, request: dict[str, Any], row: dict[str, Any]) -> float:
        """Return a row's weight. An outlier counts for less, and an extreme outlier is refused."""
        model, name = self._model, self._weight()
        weight = 1.0
        if name and request.get(name) is not None:
            table = as_table([{name: request[name]}])
            assert table
            weight = weights_in(table, Column(name, Kind.NUMBER), np.ones(1, bool)).item()
        if weight > _HEAVIEST * max(1, model.model_.state_of("time") / model.schema_.row_count):
            raise InputError(f"not learned: '{name}' is over {_HEAVIEST:,} times the usual weight")
        deviations = _deviations(model.pipeline_, row, self._label())
        name, distance = max(deviations.items(), key=lambda item: item[1], default=("", 0))
        if distance > _FARTHEST:
            cause = (
                f"'{name}' is {distance:.3g} deviations from its mean, and the limit is {_FARTHEST}"
            )
            raise InputError(f"not learned: {cause}")
        if (growth := _growth(model.pipeline_, row)) > _MOST_GROWTH:
            cause = (
                f"a value is {growth:.3g} times the largest so far, and the limit is {_MOST_GROWTH}"
            )
            raise InputError(f"not learned: {cause}")
        # A squared gradient grows as the fourth power of the distance, and stays in AdaGrad's sums.
        return weight * (_FAR / max(distance, _FAR)) ** 4

    def _save(self, tag: str) -> None:
        with self._lock, self.saving(self._options.initial_regressor):
            save_estimator(self._model, path_to_save(self._options, tag), self._options)
