"""Tuned weights, written back in the forms that Moses reads."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from features.errors import InputError
from features.files import FilePath
from smt.lines import read_lines
from smt.nbest import Text
from smt.rerank.features import DENSE
from smt.rerank.features.decoder import LENGTH, sparse_hashes
from smt.rerank.reranker import Reranker

_SECTION = re.compile(r"\s*\[([\w-]+)\]\s*")
_TUNABLE_COMPONENTS = re.compile(r"\btuneable-components=(\S+)")


def _decimal(value: float) -> str:
    """Moses' tuning driver misreads exponents."""
    return np.format_float_positional(value, 9, fractional=False, trim="-")


def _sections(ini: Text) -> Iterator[tuple[str, int, str]]:
    """Each line with its section and its number."""
    section = "weight"  # A bare file of weights has no heading.
    for number, line in enumerate(ini.lines, 1):
        if heading := _SECTION.fullmatch(line):
            section = heading[1]
        yield "" if heading or line.strip()[:1] in ("", "#") else section, number, line


def weight_files_of(ini: Text) -> list[str]:
    return [line.strip() for section, _, line in _sections(ini) if section == "weight-file"]


def _numbers(words: list[str], path: FilePath, line: int) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        raise InputError("a weight is not a number", path, line) from None


def _changes(reranker: Reranker) -> tuple[dict[str, list[float]], dict[str, float]]:
    """What to add to the dense and sparse weights that made the totals, by label."""
    recipe, outcome = reranker.recipe_, reranker.outcome_
    weights, beta, bonus, _ = outcome.decision
    if recipe.features != [DENSE] or recipe.scores is None:
        cause = f"Moses cannot compute these features: {', '.join(recipe.features)}"
        raise InputError(f"{cause}. Train with --features dense")
    if "" in recipe.scores.widths:
        raise InputError("the model was trained on unlabelled scores, which match no Moses weight")
    if weights is None:
        return {}, {}
    slots = len(weights) - len(outcome.dense_names)
    learned = iter((weights[slots:].astype(float) / beta).tolist())
    dense = {label: [next(learned) for _ in range(n)] for label, n in recipe.scores.widths.items()}
    # Moses' word penalty is minus the length.
    penalties = [label for label in dense if re.fullmatch(r"WordPenalty\d*|w", label)]
    per_word = next(learned) + bonus / beta
    if per_word and not penalties:
        raise InputError(f"the lists had no word penalty to carry the weight of the {LENGTH}")
    for label in penalties[:1]:
        dense[label][0] -= per_word
    names = outcome.sparse_names
    values = weights[sparse_hashes(names) & np.uint32(slots - 1)].astype(float) / beta
    return dense, {name: value for name, value in zip(names, values.tolist()) if value}


def _tunable_places(ini: Text, label: str, count: int) -> list[int]:
    """Which of a function's weights its scores in the lists belong to."""
    for section, _, line in _sections(ini):
        flags = _TUNABLE_COMPONENTS.search(line)
        if section == "feature" and flags and f"name={label}" in line.split():
            on = ("true", "yes", "1")
            return [at for at, flag in enumerate(flags[1].lower().split(",")) if flag in on]
    return list(range(count))


def export_weights(
    reranker: Reranker, ini: Text, weight_file: FilePath | None = None
) -> tuple[list[str], list[str]]:
    """The lines of a new ``moses.ini`` and of its sparse weight file.

    ``ini`` is the configuration that decoded the lists: the model holds changes to its weights.
    Untunable weights and all other lines stay as they are.
    """
    dense, sparse = _changes(reranker)
    lines = list(ini.lines)
    last_lines: dict[str, tuple[int, list[float]]] = {}  # A repeated name replaces the earlier.
    old_sparse: dict[str, float] = {}
    for section, number, line in _sections(ini):
        if section == "weight":
            label, *values = line.split()
            if not label.endswith("=") or not values:
                raise InputError("a weight line reads 'Name= value ...'", ini.name, number)
            last_lines[label[:-1]] = number, _numbers(values, ini.name, number)
        elif section == "weight-file" and sparse:
            old_sparse |= _read_weight_file(line.strip())
            lines[number - 1] = ""
    for label, changes in dense.items():
        if label not in last_lines:
            raise InputError(f"[weight] has no line for '{label}', which the lists have", ini.name)
        number, weights = last_lines[label]
        places = _tunable_places(ini, label, len(changes))
        if len(places) != len(changes) or places[-1] >= len(weights):
            cause = f"'{label}' has {len(weights)} weights here and {len(changes)} in the lists"
            raise InputError(cause, ini.name, number)
        for place, change in zip(places, changes):
            weights[place] += change
        lines[number - 1] = " ".join([f"{label}=", *map(_decimal, weights)])
    if not sparse:
        return lines, []
    if weight_file is None:
        raise InputError("the model has sparse weights: name a file for them with --weight-file")
    for name, change in sparse.items():
        if name in last_lines:
            number, (old, *_) = last_lines[name]
            lines[number - 1] = f"{name}= {_decimal(old + change)}"
        else:
            old_sparse[name] = old_sparse.get(name, 0.0) + change
    lines = [line for line in lines if line.strip() != "[weight-file]"]
    weight_lines = [f"{name} {_decimal(value)}" for name, value in old_sparse.items()]
    return [*lines, "", "[weight-file]", str(weight_file)], weight_lines


def _read_weight_file(path: str) -> dict[str, float]:
    weights = {}
    for number, line in enumerate(read_lines(path), 1):
        if words := line.split():
            if len(words) != 2:
                raise InputError("a line of a weight file reads 'name value'", path, number)
            (weights[words[0]],) = _numbers(words[1:], path, number)
    return weights
