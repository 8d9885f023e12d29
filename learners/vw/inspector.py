"""This module parses examples for a `Workspace`, and inspects them without running them."""

from __future__ import annotations

import functools
import threading

import numpy as np

from features.batch import Batch, tag_of
from features.errors import InputError
from features.expansion import Expander
from features.names import Name, Namer
from features.recipe import Recipe
from features.vw.names import encode
from features.vw.parser import Namespaces, RequestParser
from features.vw.reader import MAX_LINE_BYTES
from features.vw.syntax import LARGEST_FLOAT
from learners.linear.data import grammar_for
from learners.linear.model import LinearModel
from learners.vw.example import Example, Head, NotAnExample

SOURCE = "<example>"


def read_text(parser: RequestParser, text: str) -> None:
    """Parse text that must be one example."""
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


def _refuse(parser: RequestParser) -> None:
    if parser.fault_count[0]:
        raise parser.explain(parser.faults[0], SOURCE, 0)
    raise NotAnExample(f"expected one example, and the text holds {parser.group_count[0]}")


class Inspector:
    """An `Inspector` reads an example's label and features.

    It has arrays of its own, so that it does not disturb an example that is running.
    """

    def __init__(self, model: LinearModel) -> None:
        self._parser = RequestParser(
            grammar_for(model.settings, False), bool(model.settings.recipe.dictionaries)
        )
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
            if self._model.task.is_grouped:
                costs = [(int(label["action"]), -LARGEST_FLOAT if label["is_shared"] else target)]
            return Head(target, importance, initial, costs, tag_of(label, text))

    def given_features(self, example: Example) -> Namespaces:
        with self._lock:
            parsed, namespaces, start = self._read(example), Namespaces(), 0
            hashes = parsed.hashes & (1 << self._model.settings.bits) - 1
            features = list(zip(hashes.tolist(), parsed.values.tolist()))
            for end, identity in parsed.runs.tolist():
                if end > start:
                    namespaces.setdefault(identity, []).extend(features[start:end])
                start = end
            return namespaces

    def _expanded(self, example: Example, recipe: Recipe) -> tuple[Batch, Batch]:
        parsed = self._read(example).copy()
        parsed.labels["is_shared"] = False
        parsed.hashes[:] &= (1 << (32 if example.text is None else self._model.settings.bits)) - 1
        return parsed, next(self._expander(recipe).pieces(parsed)).copy()

    def set_up_features(self, example: Example) -> Namespaces:
        settings, set_up, start = self._model.settings, Namespaces(), 0
        recipe = settings.recipe._replace(interactions=(), ignore_linear="", cross_shared=False)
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
            values = self._expanded(example, self._model.settings.recipe)[1].values
        return float(values @ values)
