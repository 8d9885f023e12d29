"""This module writes tuned weights back in the formats that Moses reads."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.files import FilePath
from smt.rerank.config import ListSample
from smt.rerank.features import DENSE
from smt.rerank.features.decoder import LENGTH, sparse_hashes
from smt.rerank.reranker import Reranker
from smt.text.sentences import Text
from smt.text.vocabulary import composed
from smt.tuning.optimizers import WORD_PENALTY, decimal, numbers_of, read_sparse_weights

_SECTION = re.compile(r"\[([^\]]*)\]")
_BOOLEANS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)
#: What an unknown word adds to the unprinted score of UnknownWordPenalty.
_UNKNOWN_WORD = -100.0


class _Function(NamedTuple):
    """A `_Function` is a feature function, as a line of ``[feature]`` declares it."""

    is_tunable: bool
    components: list[bool] | None  # Which are tunable, and so printed in the lists.


class _Weights(NamedTuple):
    """A `_Weights` holds the values on a line of ``[weight]``."""

    line: int | None  # None for Moses' defaults.
    values: list[float]


def _sections(ini: Text) -> Iterator[tuple[str, int, str]]:
    """Yield the section, the line number and the text of each setting, without its comment."""
    section = "weight"  # A bare file of weights has no heading.
    for number, line in enumerate(ini.lines, 1):
        setting = line.partition("#")[0].strip()
        if heading := _SECTION.match(setting):
            section = heading[1]
        elif setting:
            yield section, number, setting


def weight_files_of(ini: Text) -> list[str]:
    return [setting for section, _, setting in _sections(ini) if section == "weight-file"]


def _read_functions(ini: Text) -> dict[str, _Function]:
    """Return the feature functions by name. Moses numbers unnamed ones of each kind from 0."""
    functions, unnamed = {}, Counter[str]()
    for section, number, setting in _sections(ini):
        if section != "feature":
            continue
        kind, *words = composed(setting).split()
        arguments = dict(word.partition("=")[::2] for word in words)
        name = arguments.get("name") or f"{kind}{unnamed[kind]}"
        unnamed[kind] += not arguments.get("name")
        components = arguments.get("tuneable-components", "").split(",")
        flags = [arguments.get("tuneable", "1"), *filter(None, components)]
        try:
            is_tunable, *tunable = (_BOOLEANS[flag.lower()] for flag in flags)
        except KeyError as error:
            raise InputError(
                f"{error} is not one of {', '.join(_BOOLEANS)}", ini.name, number
            ) from None
        functions[name] = _Function(is_tunable, tunable or None)
    return functions


def _read_weights(ini: Text) -> dict[str, _Weights]:
    """Return the weights by name. A later line wins, and ``[weight]`` beats ``[weight-add]``."""
    by_section: dict[str, dict[str, _Weights]] = {"weight-add": {}, "weight": {}}
    for section, number, setting in _sections(ini):
        if section == "weight-overwrite":
            cause = "[weight-overwrite] would override the new weights: move it into [weight]"
            raise InputError(cause, ini.name, number)
        if section in by_section:
            label, *values = composed(setting).split()
            if not label.endswith("=") or not values:
                raise InputError("a weight line reads 'Name= value ...'", ini.name, number)
            by_section[section][label[:-1]] = _Weights(number, numbers_of(values, ini.name, number))
    return by_section["weight-add"] | by_section["weight"]


def _changes(reranker: Reranker) -> tuple[dict[str, list[float]], dict[str, float]]:
    """Return the amounts that the reranker adds to the decoder's original weights.

    The first dict maps each dense label to a list of amounts, and the second maps each sparse label
    to one amount.
    """
    config, result = reranker.config_, reranker.result_
    weights, beta, bonus, _ = result.rule
    if config.features != [DENSE] or config.scores is None:
        cause = f"Moses cannot compute these features: {', '.join(config.features)}"
        raise InputError(f"{cause}. Train with --features dense")
    if "" in config.scores.widths:
        raise InputError("the model was trained on unlabelled scores, which match no Moses weight")
    if not config.uses_totals:
        raise InputError("the model was trained on lists without totals, which Moses did not print")
    if weights is None:
        return {}, {}
    slots = len(weights) - len(result.dense_names)
    learned = iter((weights[slots:].astype(float) / beta).tolist())
    dense = {label: [next(learned) for _ in range(n)] for label, n in config.scores.widths.items()}
    # Moses' word penalty is minus the length.
    penalties = [label for label in dense if WORD_PENALTY.fullmatch(label)]
    per_word = next(learned) + bonus / beta
    if per_word and not penalties:
        raise InputError(f"the lists had no word penalty to carry the weight of the {LENGTH}")
    for label in penalties[:1]:
        dense[label][0] -= per_word
    names = result.sparse_names
    values = weights[sparse_hashes(names) & np.uint32(slots - 1)].astype(float) / beta
    return dense, {name: value for name, value in zip(names, values.tolist()) if value}


def _tunable_places(function: _Function | None, count: int) -> list[int]:
    """Return the indices of a Moses feature function's tunable weights.

    The n-best lists have scores only for these.
    """
    flags = function and function.components
    return [at for at, flag in enumerate(flags or [True] * count) if flag]


def _has_unprinted_scores(functions: dict[str, _Function], weights: dict[str, _Weights]) -> bool:
    """Return whether the decoder's totals include untunable scores, which the lists omit."""
    for name, (is_tunable, components) in functions.items():
        values = weights[name].values if name in weights else [1.0] * len(components or [True])
        flags = components or [is_tunable] * len(values)
        is_frozen = any(value and not flag for value, flag in zip(values, flags))
        if is_frozen and not name.startswith("UnknownWordPenalty"):
            return True
    return False


def _check_totals(
    samples: Sequence[ListSample], weights: dict[str, list[float]], ini: Text
) -> None:
    """Refuse an ``ini`` whose ``weights`` do not reproduce the totals of the training lists.

    Only differences within a list are compared. They may be off by multiples of the unknown word
    penalty, whose score the lists do not print.
    """
    penalties = (values[0] for name, values in weights.items() if "UnknownWordPenalty" in name)
    per_unknown = _UNKNOWN_WORD * next(penalties, 1.0)

    def unexplained(total: float, scores: dict[str, list[float]]) -> tuple[float, float]:
        """Return the total minus the weighted sum of scores, and a bound on its rounding error."""
        pairs = [
            pair for name in scores for pair in zip(weights.get(composed(name), ()), scores[name])
        ]
        rounding = sum(abs(w) * (5e-4 + 1e-5 * abs(score)) for w, score in [(1.0, total), *pairs])
        return total - sum(weight * score for weight, score in pairs), rounding

    misses = []
    for sample in samples:
        (first, slack), *others = (unexplained(*hypothesis) for hypothesis in sample)
        for rest, rounding in others:
            gap = math.remainder(rest - first, per_unknown or math.inf)
            misses.append(abs(gap) > slack + rounding)
    if 50 * sum(misses) > len(misses):
        cause = (
            f"these weights do not give the totals of the training lists ({sum(misses)} of "
            f"{len(misses)} differ): give the whole configuration that decoded them"
        )
        raise InputError(cause, ini.name)


def _match_labels(
    dense: dict[str, list[float]],
    sparse: dict[str, float],
    functions: dict[str, _Function],
    weights: dict[str, _Weights],
    ini: Text,
) -> dict[str, list[int]]:
    """Return, for each dense score label, which weights on its ``[weight]`` line are tunable.

    The weights are given as positions on that line of the ``moses.ini``. There are two side
    effects. A feature function without a line is added to ``weights``, with Moses' default of 1.
    Labels that Moses takes as sparse are moved from ``dense`` to ``sparse``.
    """
    places = {}
    for label, changes in list(dense.items()):
        function = functions.get(label)
        places[label] = _tunable_places(function, len(changes))
        count = len(function.components) if function and function.components else len(changes)
        if function is not None:
            weights.setdefault(label, _Weights(None, [1.0] * count))
        elif label not in weights:
            has_producer = not functions or label.startswith(tuple(f"{n}_" for n in functions))
            if "_" not in label or count > 1 or not has_producer:
                raise InputError(
                    f"[weight] has no line for '{label}', which the lists have", ini.name
                )
            (sparse[label],) = dense.pop(label)  # Sparse to Moses, though nearly all lines have it.
            continue
        number, values = weights[label]
        if len(values) != count or len(places[label]) != len(changes):
            cause = (
                f"'{label}' has {len(values)} weights here and {len(changes)} in the lists: "
                "give the configuration that decoded them, with its [feature] section"
            )
            raise InputError(cause, ini.name, number)
    return places


def export_weights(
    reranker: Reranker, ini: Text, weight_file: FilePath | None = None
) -> tuple[list[str], list[str]]:
    """Return the lines of a new ``moses.ini`` and of its sparse weight file.

    ``ini`` is the configuration that decoded the lists. It is needed because the reranker holds
    only the amounts to add to the decoder's weights. Untunable weights and all other lines stay as
    they are.
    """
    dense, sparse = _changes(reranker)
    if not dense and not sparse:
        return list(ini.lines), []
    functions, weights = _read_functions(ini), _read_weights(ini)
    places = _match_labels(dense, sparse, functions, weights, ini)
    config = reranker.config_
    has_sparse = sparse or (config.scores and config.scores.has_sparse)
    old_files = weight_files_of(ini) if has_sparse else []
    old_sparse = read_sparse_weights(old_files[0]) if old_files else {}  # Moses reads no other.
    if not _has_unprinted_scores(functions, weights):
        printed = {composed(name): [value] for name, value in old_sparse.items()}
        printed |= {name: values for name, (_, values) in weights.items()}
        printed |= {label: [weights[label].values[at] for at in places[label]] for label in dense}
        _check_totals(config.total_samples, printed, ini)

    lines, added = list(ini.lines), []

    def change(name: str, by: dict[int, float]) -> None:
        number, values = weights[name]
        new = " ".join(decimal(value + by.get(at, 0.0)) for at, value in enumerate(values))
        if number is None:
            added.append(f"{name}= {new}")
        else:
            setting, mark, comment = lines[number - 1].partition("#")
            lines[number - 1] = f"{setting.split()[0]} {new}{' ' * bool(mark)}{mark}{comment}"

    for label, changes in dense.items():
        change(label, dict(zip(places[label], changes)))
    for name in [name for name in sparse if composed(name) in weights]:
        if composed(name) == name or composed(name) not in sparse:
            change(composed(name), {0: sparse.pop(name)})
    if added:
        lines += ["", "[weight]", *added]
    if not sparse:
        return lines, []
    if weight_file is None:
        raise InputError("the model has sparse weights: name a file for them with --weight-file")
    for name, by in sparse.items():
        old_sparse[name] = old_sparse.get(name, 0.0) + by
    weight_lines = [f"{name} {decimal(value)}" for name, value in old_sparse.items()]
    return _with_weight_file(lines, ini, weight_file), weight_lines


def _with_weight_file(lines: list[str], ini: Text, path: FilePath) -> list[str]:
    """Return ``lines`` with a new ``[weight-file]`` section that names only ``path``.

    ``lines`` is an edited copy of ``ini``, in which every line still has its old number.
    """
    old = {number for section, number, _ in _sections(ini) if section == "weight-file"}
    lines = ["" if number in old else line for number, line in enumerate(lines, 1)]
    lines = [line for line in lines if line.partition("#")[0].strip() != "[weight-file]"]
    return [*lines, "", "[weight-file]", str(path)]
