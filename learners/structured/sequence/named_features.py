"""This module reads the features of sequences as python-crfsuite takes them: as names or dicts."""

from __future__ import annotations

import numbers
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from features.errors import InputError
from features.kernels import Array
from features.spans import offsets_of, padded_rows
from learners.structured.sequence.lattice import Lattice

#: For each sequence and each of its positions, a list of features' names or a dict of features.
Named: TypeAlias = Sequence[Sequence[Sequence[str] | Mapping[str, Any]]]
_BAD_SEQUENCE = "a sequence must be a list of positions, such as [['word=time'], ['word=flies']]"
_BAD_POSITION = "a position must be a list of feature names, such as ['word=time'], or a dict"
_LARGEST = 1e18  # Its square fits in 32 bits.


def require_lists(lists: Any, message: str, item_type: type | UnionType = object) -> Any:
    """Return ``lists`` if it is a list of lists of ``item_type``, or else raise ``message``.

    The error is an `InputError`. A string does not count as an inner list.
    """
    if not (
        isinstance(lists, Collection)
        and all(_is_list(kind) for kind in set(map(type, lists)))
        and all(issubclass(kind, item_type) for kind in set(map(type, chain.from_iterable(lists))))
    ):
        raise InputError(message)
    return lists


def _is_list(kind: type) -> bool:
    return issubclass(kind, Collection) and not issubclass(kind, str | bytes | Mapping)


def _text(name: object) -> str:
    if not isinstance(name, str | bytes):
        raise InputError(_BAD_POSITION)
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


def _flattened(position: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the items of a dict, with those of the dicts and lists inside it."""
    for key, value in position.items():
        name = prefix + _text(key)
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}:")
        elif not _is_list(type(value)):
            yield name, value
        elif all(isinstance(item, str | bytes) for item in value):
            yield from ((name, item) for item in value)
        else:
            raise InputError(
                f"the feature {name!r} is a list of numbers: give each a key of its own"
            )


def _feature(item: Any) -> tuple[str, float]:
    """Return the name and the value of a list's name, or of a dict's item."""
    if not isinstance(item, tuple):
        return _text(item), 1.0
    key, value = item
    if isinstance(value, str | bytes):
        return f"{_text(key)}:{_text(value)}", 1.0
    if not (isinstance(value, numbers.Real | np.bool_) and abs(float(value)) <= _LARGEST):
        raise InputError(f"the feature {key!r} is {value!r}: give a string, or a finite number")
    return _text(key), float(value)


def _numbered(positions: Sequence[Collection[Any]]) -> tuple[Array, Iterable[Any]]:
    """Return a number for each item of the positions, and the distinct items in that order."""
    numbers: dict[Any, int] = defaultdict(count().__next__)
    items = map(numbers.__getitem__, chain.from_iterable(positions))
    return np.fromiter(items, np.int64, sum(map(len, positions))), numbers


class NamedFeatures(NamedTuple):
    """`NamedFeatures` holds the features of many sequences, each as a number and a value.

    >>> features = NamedFeatures.of([[{"word": "a", "length": 2}, ["word:a"]]])
    >>> features.names, features.ids.tolist(), features.values.tolist()
    (['word:a', 'length'], [0, 1, 0], [1.0, 2.0, 1.0])
    """

    names: list[str]
    ids: Array  # Into the names.
    values: Array  # float32
    sizes: Array  # The number of features at each position.
    offsets: Array  # Each sequence's span of positions.

    @classmethod
    def of(cls, X: Named) -> NamedFeatures:
        given = list(chain.from_iterable(require_lists(X, _BAD_SEQUENCE)))
        is_dict = {kind: issubclass(kind, Mapping) for kind in set(map(type, given))}
        if not all(is_dict[kind] or _is_list(kind) for kind in is_dict):
            raise InputError(_BAD_POSITION)
        positions = [one.items() if is_dict[type(one)] else one for one in given]
        try:
            items, distinct = _numbered(positions)
        except TypeError:  # A dict or a list inside a dict cannot be hashed.
            positions = [
                [*_flattened(one)] if is_dict[type(one)] else [*map(_text, one)] for one in given
            ]
            items, distinct = _numbered(positions)
        features = list(map(_feature, distinct))
        ids, names = _numbered([[name for name, _ in features]])
        values = np.array([value for _, value in features], np.float32)
        sizes = np.fromiter(map(len, positions), np.int64, len(positions))
        return cls([*names], ids[items], values[items], sizes, offsets_of([*map(len, X)]))

    def lattice(self, contexts: Array, bias: int, label_count: int) -> Lattice:
        """Return a lattice in which each name is one of the ``contexts``, or 0 to leave it out.

        Every position also has the context ``bias``.
        """

        def table(items: Array, first: int, dtype: type) -> Array:
            rows = padded_rows(items, self.sizes, 0, dtype)
            return np.pad(rows, ((0, 0), (1, 0)), constant_values=first)

        named = np.where(self.values != 0, contexts[self.ids], 0)
        lattice = Lattice.full(self.offsets, table(named, bias, np.uint32), label_count)
        if np.isin(self.values, (0, 1)).all():
            return lattice
        return lattice._replace(values=table(self.values, 1, np.float32))
