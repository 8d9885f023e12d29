"""Answers a JSON object a line, for the model of a table, with what ``-p`` would write for it."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import threading
from argparse import Namespace
from typing import Any, Self

from features.errors import InputError
from features.files import stamp_if_any
from learners.estimators.loading import load
from learners.serving.server import error_line
from learners.tables.predicting import prediction_lines
from learners.vw.files import OUTPUTS, check_files, path_to_save

_SAVE_LINE = re.compile(rb"\s*'?(save(?:_[^\s|]*)?)[\s|]*")


def _parse(line: bytes) -> dict[str, Any] | str | InputError:
    """A row, the tag of a save line, or why it is neither."""
    if save := _SAVE_LINE.fullmatch(line):
        return save[1].decode(errors="surrogateescape")
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        return InputError(f"the model of a table takes a JSON object a line: {error}")
    return row if isinstance(row, dict) else InputError("a row must be a JSON object, in braces")


class TableService:
    """Without ``-t``, it learns from each row that has the label's column."""

    is_grouped, error = False, staticmethod(error_line)

    def __init__(self, flags: Namespace) -> None:
        for name in (*OUTPUTS, "audit"):
            if getattr(flags, name) and name != "final_regressor":
                raise InputError(f"--{name} cannot go with a daemon for a table")
        check_files(flags)
        self._flags, self._lock = flags, threading.Lock()
        self.last_saved: object = None
        self.reload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        if self._flags.final_regressor and not error[0]:
            self._save("save")

    def reload(self) -> None:
        model, flags = load(self._flags.initial_regressor), self._flags
        if (flags.probabilities or flags.link == "logistic") and not hasattr(model, "classes_"):
            raise InputError("the model is a regression, so it has no probabilities")
        if not (flags.testonly or flags.label or model.label_):
            raise InputError("to learn, name the key of the labels with --label; or else give -t")
        with contextlib.suppress(InputError):  # No client should wait for a kernel to be loaded.
            prediction_lines(model, [dict.fromkeys(model.schema_.names)], flags, False)
        with self._lock:
            self._model = model

    def answer(self, text: bytes) -> bytes:
        requests = [_parse(line) for line in text.split(b"\n") if line.strip()]
        answers: list[bytes] = []
        for is_question, some in itertools.groupby(requests, self._is_question):
            alike = list(some)
            answers += [self._predict(alike)] if is_question else map(self._take, alike)
        return b"".join(answers)

    def _label(self) -> str:
        return self._flags.label or self._model.label_

    def _is_question(self, request: Any) -> bool:
        return isinstance(request, dict) and (
            self._flags.testonly or request.get(self._label()) is None
        )

    def _features(self, row: dict[str, Any]) -> dict[str, Any]:
        return {
            key: it for key, it in row.items() if key not in (self._label(), self._flags.weight)
        }

    def _predict(self, rows: list[Any]) -> bytes:
        """All at once; or if one is bad, by halves."""
        try:
            with self._lock:
                return prediction_lines(
                    self._model, [*map(self._features, rows)], self._flags, False
                )
        except InputError as error:
            if (half := len(rows) // 2) == 0:
                return error_line(error.cause)
        return self._predict(rows[:half]) + self._predict(rows[half:])

    def _take(self, request: Any) -> bytes:
        try:
            if isinstance(request, InputError):
                raise request
            if isinstance(request, str):
                self._save(request)
                return b""
            rows, weight = [self._features(request)], request.get(self._flags.weight)
            with self._lock:
                answer = prediction_lines(self._model, rows, self._flags, False)
                weights = None if weight is None else [weight]
                self._model.partial_fit(rows, [request[self._label()]], sample_weight=weights)
            return answer
        except (InputError, OSError, OverflowError) as error:
            return error_line(getattr(error, "cause", error))

    def _save(self, tag: str) -> None:
        loaded = self._flags.initial_regressor
        with self._lock:
            before = stamp_if_any(loaded)
            self._model.save(path_to_save(self._flags, tag))
            if stamp_if_any(loaded) != before:
                self.last_saved = stamp_if_any(loaded)
