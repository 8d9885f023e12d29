"""This module parses examples for a `Workspace`, and inspects them without running them."""

from __future__ import annotations

import functools
import itertools
import math
import re
import threading
from collections.abc import Sequence

import numpy as np

from features.batch import Batch, tag_of
from features.errors import InputError
from features.expansion import Expander
from features.names import Name, Namer
from features.recipe import Recipe
from features.vw.names import encode
from features.vw.parser import Namespaces, RequestParser
from features.vw.reader import MAX_LINE_BYTES
from features.vw.syntax import LARGEST_FLOAT, LabelKind
from learners.linear.data import request_parser
from learners.linear.model import LinearModel
from learners.linear.settings import Settings
from learners.vw.example import Example, Head, NotAnExample

SOURCE = "<example>"


def read_text(parser: RequestParser, text: str) -> None:
    """Parse text that must be one example."""
    text = text.replace("\n", " ") if parser.grammar.syntax else text  # JSON may be indented.
    encoded = f"{text}\n".encode(errors="surrogateescape")
    if len(encoded) > MAX_LINE_BYTES:
        raise InputError(f"the example is longer than {MAX_LINE_BYTES >> 20} MB, the limit")
    if not parser.parse_lines(encoded):
        _refuse(parser)


def read_examples(parser: RequestParser, lines: list[Example], is_grouped: bool) -> None:
    """Load ``parser`` with `Example` objects that together form one example, such as a group.

    If any of the lines was built or edited in Python, each candidate without a label gets its
    position in the group as its class.
    """
    texts = [f"{line.head}{line.bar}{line.text}" for line in lines if line.text is not None]
    if len(texts) == len(lines):
        return read_text(parser, "\n".join(texts))
    rows = [line.given() for line in lines]
    heads = [line.head or f"{position} " * is_grouped for position, line in enumerate(lines)]
    if not parser.parse_hashed(encode("|\n".join([*heads, ""])), rows):
        _refuse(parser)
    if lines[0].importance != 1:
        parser.arrays.labels["importance"][: len(lines)] = lines[0].importance


def _hashed_rows(parsed: Batch, bits: int) -> list[Namespaces]:
    """Return the hashes and the values of each row's features, by namespace."""
    hashes, runs, start = parsed.hashes & (1 << bits) - 1, parsed.runs.tolist(), 0
    features, rows = list(zip(hashes.tolist(), parsed.values.tolist())), []
    for first, last in itertools.pairwise(parsed.run_offsets.tolist()):
        rows.append(namespaces := Namespaces())
        for end, identity in runs[first:last]:
            if end > start:
                namespaces.setdefault(identity, []).extend(features[start:end])
            start = end
    return rows


def _head_text(parsed: Batch, row: int, kind: int, names: Sequence[str]) -> str:
    """Return a parsed row's label as VW text."""
    label, costs = parsed.labels[row], parsed.costs_of(row).tolist()
    target, importance, initial, action, probability = label[
        ["target", "importance", "initial", "action", "probability"]
    ].item()
    if label["is_shared"]:
        return "shared"
    if kind >= LabelKind.ACTION:
        evaluated = [str(number) for number, _ in costs[: kind == LabelKind.EVALUATED]]
        return " ".join(evaluated + [f"{action}:{target}:{probability}"] * bool(probability))
    if kind == LabelKind.LABELS:
        return ",".join(str(number) for number, _ in costs)
    if kind > LabelKind.CLASS:
        listed = costs if kind == LabelKind.COSTS else [(action, target)]
        return " ".join(
            f"{names[number - 1] if names else number}:{cost}".removesuffix(":nan")
            for number, cost in listed
        )
    if math.isnan(target):
        return ""
    if kind == LabelKind.CLASS:
        return f"{names[int(target) - 1] if names else int(target)} {importance}"
    return f"{target} {importance} {initial}"


def examples_in_json(
    workspace: object, parser: RequestParser, text: str, settings: Settings
) -> list[Example]:
    """Return an `Example` for each row of the one example that a text has in JSON."""
    read_text(parser, text)
    parsed, examples = parser.arrays.first_groups(1), []
    for row, namespaces in enumerate(_hashed_rows(parsed, settings.bits)):
        head = _head_text(parsed, row, parser.grammar.label_kind, settings.class_names)
        tag = re.sub(r"[ |]", "_", tag_of(parsed.labels[row], parser.text))
        examples.append(
            Example.of_hashed(workspace, f"{head} '{tag}" if tag else f"{head} ", namespaces)
        )
        examples[-1].importance = (
            parsed.labels["importance"][row].item()
            if parser.grammar.label_kind >= LabelKind.ACTION
            else 1
        )
    return examples


def _refuse(parser: RequestParser) -> None:
    if parser.fault_count[0]:
        raise parser.explain(parser.faults[0], SOURCE, 0)
    raise NotAnExample(f"expected one example, and the text holds {parser.group_count[0]}")


class Inspector:
    """An `Inspector` reads an example's label and features.

    It has arrays of its own, so that it does not disturb an example that is running.
    """

    def __init__(self, model: LinearModel) -> None:
        self._parser = request_parser(model.settings, False)
        self._model = model
        self._expander = functools.cache(Expander)
        self._lock = threading.RLock()

    def _read(self, example: Example) -> Batch:
        """Return a batch whose only row is the example.

        The example may be a group's shared line, which cannot be parsed alone. In a task with
        groups, a dummy candidate is therefore parsed after it.
        """
        is_grouped, lines = self._model.task.is_grouped, [example]
        if is_grouped:
            lines.append(Example(example.vw, "0 |"))
        read_examples(self._parser, lines, is_grouped)
        parsed = self._parser.arrays.first_groups(1)
        return parsed._replace(group_offsets=np.arange(parsed.row_count + 1)).first_groups(1)

    def head(self, example: Example) -> Head:
        with self._lock:
            parsed, text = self._read(example), self._parser.text
            label, costs = parsed.labels[0], parsed.costs.tolist()
            target, importance, initial = label[["target", "importance", "initial"]].item()
            kind, action, is_shared = (
                self._model.task.label_kind,
                int(label["action"]),
                label["is_shared"],
            )
            if kind == LabelKind.CANDIDATE:
                costs = [(action, -LARGEST_FLOAT if is_shared else target)]
            elif kind == LabelKind.ACTION and (is_shared or label["probability"]):
                costs = [(action, target)]
            probability = -1.0 if is_shared else label["probability"].item()
            return Head(target, importance, initial, costs, tag_of(label, text), probability)

    def given_features(self, example: Example) -> Namespaces:
        with self._lock:
            return _hashed_rows(self._read(example), self._model.settings.bits)[0]

    def _expanded(self, example: Example, recipe: Recipe) -> tuple[Batch, Batch]:
        parsed = self._read(example).copy()
        parsed.labels["is_shared"] = False
        parsed.hashes[:] &= (1 << (32 if example.text is None else self._model.settings.bits)) - 1
        return parsed, next(self._expander(recipe).pieces(parsed)).copy()

    def set_up_features(self, example: Example) -> Namespaces:
        settings, set_up, start = self._model.settings, Namespaces(), 0
        recipe = settings.recipe._replace(
            interactions=(), ignore_linear="", cross_shared=False, copies=()
        )
        with self._lock:
            parsed, expanded = self._expanded(example, recipe)
        indices = expanded.hashes.astype(np.int64) << settings.class_bits
        features = list(zip(indices.tolist(), expanded.values.tolist()))
        for identity, members in Namer(recipe, parsed, lambda _: Name("", "")).members(0).items():
            if members or identity in example.given():
                set_up[identity] = features[start : start + len(members)]
                start = start + len(members)
        return set_up

    def sum_of_squares(self, example: Example) -> float:
        with self._lock:
            values = self._expanded(example, self._model.settings.recipe._replace(copies=()))[
                1
            ].values
        return float(values @ values)
