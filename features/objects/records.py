"""Dicts, token lists and data frames as batches, hashed as the same VW text would be.

A dict's keys, and a frame's columns, are namespaces. ``{"user": "ann"}`` is ``|user ann``,
``{"item": {"price": 2.5}}`` is ``|item price:2.5``, and ``{"age": 30}`` is ``|age :30``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from features.batch import RUN, Batch
from features.errors import InputError
from features.hashing import default_namespace_hash, hash_names
from features.kernels import Array
from features.names import Name
from features.objects.examples import Examples, finite_floats
from features.recipe import Recipe
from features.spans import offsets_of

_NAMELESS = ""
CATEGORY_MARK = " (category)"


class _Collector:
    """Flat lists of features, a run of them for each namespace of each example."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: list[Any] = []
        self.strings: dict[int, str] = {}  # The string values, by feature.
        self.run_ends: list[int] = []
        self.run_namespaces: list[int] = []
        self.namespaces: dict[Any, int] = {}

    def add_run(self, namespace: Any, content: Any) -> None:
        if isinstance(content, (str, Real, np.bool_)):
            self._add_pairs([(content, 1) if isinstance(content, str) else (_NAMELESS, content)])
        elif isinstance(content, Mapping):
            self._add_pairs(content.items())
        elif content is not None:
            # A set has no order, and the order of features affects rounding.
            tokens = sorted(content, key=str) if isinstance(content, (set, frozenset)) else content
            if set(map(type, tokens)) <= {str}:
                self.names += tokens
                self.values += [1] * len(tokens)
            else:
                self._add_pairs(_as_pairs(tokens))
        self.run_ends.append(len(self.names))
        self.run_namespaces.append(self.namespaces.setdefault(namespace, len(self.namespaces)))

    def _add_pairs(self, pairs: Iterable[Any]) -> None:
        for name, value in pairs:
            if isinstance(value, str):
                self.strings[len(self.names)], value = value, 1
            self.names.append(str(name))
            self.values.append(value)


def _as_pairs(tokens: Any) -> Iterable[Any]:
    """Numbers are a vector, except that a list of whole numbers is ids, as in VW text."""
    numbers = sum(isinstance(token, Real) for token in tokens)
    if 0 < numbers < len(tokens):
        raise ValueError("it mixes words and numbers; give numbers a name, as in {'age': 30}")
    if numbers and (
        isinstance(tokens, np.ndarray) or not all(isinstance(it, int) for it in tokens)
    ):
        return enumerate(tokens)
    return (token if isinstance(token, (tuple, list)) else (token, 1) for token in tokens)


def namespace_seeds(namespaces: list[str], recipe: Recipe) -> Array:
    seeds = hash_names(namespaces, recipe.hash_seed, recipe.hash_all)
    seeds[[not name for name in namespaces]] = default_namespace_hash(recipe.hash_seed)
    return seeds


def from_records(records: list[Any], recipe: Recipe) -> Examples:
    found, run_offsets = _Collector(), [0]
    for number, record in enumerate(records):
        try:
            if isinstance(record, (str, Real)) or record is None:
                raise TypeError(f"it is a {type(record).__name__}, and the first is not")
            for item in record.items() if isinstance(record, Mapping) else [("", record)]:
                found.add_run(*item)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"example {number} is not a dict or a list of features: {error}"
            ) from None
        run_offsets.append(len(found.run_ends))
    namespaces = [str(name) for name in found.namespaces]
    run_namespaces, ends = np.array(found.run_namespaces, int), np.array(found.run_ends, int)
    owners = np.repeat(run_namespaces, np.diff(ends, prepend=0))
    hashes = hash_names(found.names, namespace_seeds(namespaces, recipe)[owners], recipe.hash_all)
    chained = list(found.strings)
    hashes[chained] = hash_names(found.strings.values(), hashes[chained], recipe.hash_all)

    def name_of(feature: int) -> Name:
        namespace, name = namespaces[owners[feature]], found.names[feature]
        return (
            Name(namespace, name, found.strings.get(feature, "")) if name else Name("", namespace)
        )

    identities = np.array([recipe.namespace_id(name) for name in namespaces], np.uint8)
    values = finite_floats(found.values, "the feature values")
    if values.ndim != 1:
        raise InputError("a feature's value must be one number or one string")
    runs = ends, identities[run_namespaces], np.array(run_offsets)
    return _assemble(hashes, values, *runs, name_of)


def as_pandas(frame: Any) -> Any:
    return frame.to_pandas() if hasattr(frame, "to_pandas") else frame


def _is_category(column: Any) -> bool:
    """A column with no values at all has lost its type, and adds nothing as a category."""
    return column.dtype.name == "category" or column.dtype.kind == "O" or column.isna().all()


def frame_records(frame: Any) -> list[dict[Any, Any]]:
    """A frame's rows as the dicts that have the same features."""
    records = frame.to_dict("records")
    for name, column in frame.infer_objects().items():
        for record, is_missing in zip(records, column.isna() if _is_category(column) else ()):
            is_tokens = isinstance(record[name], (list, dict))
            record[name] = None if is_missing else record[name] if is_tokens else str(record[name])
    return records


def from_frame(frame: Any, recipe: Recipe) -> Examples:
    """Numbers are values. Anything else is a category, and a missing one is no feature."""
    columns = [str(name) for name in frame.columns]
    if len(set(columns)) < len(columns):
        raise InputError("two columns have the same name")
    shape, seeds = (len(frame), len(columns)), namespace_seeds(columns, recipe)
    hashes, values = np.empty(shape, np.uint32), np.empty(shape, np.float32)
    categories: dict[int, tuple[Array, list[str]]] = {}
    for place, (name, column) in enumerate(frame.items()):
        column = column.infer_objects()
        if not _is_category(column):
            if column.dtype.kind in "mM":
                raise InputError(f"column '{name}' holds times: turn them into numbers or text")
            numbers = column.astype(float) if column.hasnans else column
            hashes[:, place] = seeds[place]
            values[:, place] = finite_floats(numbers, f"the values of column '{name}'")
        else:
            try:
                codes, distinct = column.factorize()
            except TypeError:
                cause = f"column '{name}' holds lists or dicts: pass frame.to_dict('records')"
                raise InputError(cause) from None
            categories[place] = codes, [*map(str, distinct), ""]
            hashes[:, place] = hash_names(categories[place][1], seeds[place], recipe.hash_all)[
                codes
            ]
            values[:, place] = codes >= 0

    def name_of(feature: int) -> Name:
        row, place = divmod(feature, len(columns))
        if place not in categories:
            return Name("", columns[place])
        codes, names = categories[place]
        return Name(columns[place], names[codes[row]])

    identities = np.tile(
        np.array([recipe.namespace_id(it) for it in columns], np.uint8), len(frame)
    )
    runs = np.arange(1, hashes.size + 1), identities, np.arange(len(frame) + 1) * len(columns)
    return _assemble(hashes.reshape(-1), values.reshape(-1), *runs, name_of)._replace(
        columns=[it + CATEGORY_MARK * (at in categories) for at, it in enumerate(columns)]
    )


def _assemble(
    hashes: Array,
    values: Array,
    run_ends: Array,
    identities: Array,
    run_offsets: Array,
    name_of: Callable[[int], Name],
) -> Examples:
    """A batch of the features whose value is not zero."""
    kept = np.flatnonzero(values)
    ends = offsets_of(values != 0)[np.concatenate([[0], run_ends])]
    runs = np.zeros(len(run_ends), RUN)
    runs["end"], runs["namespace"] = ends[1:], identities
    batch = Batch.of(hashes[kept], values[kept], ends[run_offsets])
    return Examples(
        batch._replace(runs=runs, run_offsets=run_offsets), lambda at: name_of(kept[at])
    )
