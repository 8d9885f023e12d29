"""This module names the features of expanded rows. It runs only when names are asked for."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from features.batch import Batch
from features.expansion import DROPPED, OWN, SHARED, namespace_table
from features.hashing import NGRAM_PRIME
from features.kernels import Array
from features.recipe import CONSTANT_ID, DEFAULT_NAMESPACE, Recipe
from features.spans import owners_at


class Name(NamedTuple):
    namespace: str
    name: str
    string_value: str = ""


class _Ngram(tuple[int, ...]):
    """An `_Ngram` is a tuple of the indices of an n-gram's words in the unexpanded batch.

    It has its own class because a plain tuple stands for an interaction: see `Namer.origins`.
    """


_CONSTANT = -1
_MOST_RECENT = 1 << 20


class Namer:
    """A `Namer` names the features of expanded rows, including n-grams and interactions.

    ``source`` is the batch before expansion, and ``name_of(i)`` gives the name of its feature
    ``i``. ``names_in(row)``, if given, quickly returns a dict from position to full name, for some
    of a row's features.
    """

    def __init__(
        self,
        recipe: Recipe,
        source: Batch,
        name_of: Callable[[int], Name],
        names_in: Callable[[int], dict[int, str]] = lambda _: {},
    ) -> None:
        self._recipe, self._source, self.rows_per_line = recipe, source, recipe.rows_per_line
        self._name_of, self._names_in = name_of, names_in
        self._is_shared, self._group_starts = source.labels["is_shared"], source.group_offsets.data

    def origins(self, row: int) -> list[Any]:
        """Return what each feature of an expanded row is made of, in the row's order.

        A plain feature gives its index in the unexpanded batch, the constant gives `_CONSTANT`, and
        an n-gram gives an `_Ngram`. An interaction gives a tuple with one of these for each factor.
        """
        return self._expand(self.members(row), tuple)

    def names(self, row: int) -> list[str]:
        """Return the names of an expanded row's features, in the row's order.

        This is faster than calling `describe` on each of the `origins`, since a feature that takes
        part in many interactions is described only once.
        """
        known, describe = self._names_in(row), self.describe
        if self._is_shared[first := self._first_of_group(row)]:
            known |= self._names_in(first)
        described = {
            identity: [known.get(origin) or describe(origin) for origin in origins]
            for identity, origins in self.members(row).items()
        }
        return self._expand(described, "*".join)

    def _first_of_group(self, row: int) -> int:
        return self._group_starts[bisect.bisect_right(self._group_starts, row) - 1]

    def members(self, row: int) -> dict[int, list[Any]]:
        """Return a dict from each namespace id in a row to a list of the namespace's features.

        Features are given as in `origins`. The lists include n-grams, the constant and shared
        features, but not interactions.
        """
        if self._is_shared[row]:
            return {}
        namespaces = self._namespaces(row, OWN)
        if self._recipe.constant:
            namespaces.setdefault(CONSTANT_ID, []).append(_CONSTANT)
        if self._is_shared[first := self._first_of_group(row)]:
            for identity, shared in self._namespaces(first, SHARED).items():
                namespaces.setdefault(identity, []).extend(shared)
        return namespaces

    def _expand(
        self, namespaces: dict[int, list[Any]], multiply: Callable[[Any], Any]
    ) -> list[Any]:
        features: list[Any] = []
        for identity, members in namespaces.items():
            if chr(identity) not in self._recipe.ignore_linear:
                features += members
        for terms in _interactions(self._recipe, frozenset(namespaces)):
            features += map(multiply, self._products(terms, namespaces))
        return features

    def _namespaces(self, row: int, side: int) -> dict[int, list[Any]]:
        source, rules = self._source, _rules(self._recipe)
        start = int(source.row_offsets[row])
        runs = [(int(source.row_offsets[row + 1]), ord(DEFAULT_NAMESPACE))]
        if len(source.run_offsets):
            runs = source.runs[source.run_offsets[row] : source.run_offsets[row + 1]].tolist()
        namespaces: dict[int, list[Any]] = {}
        for end, written in runs:
            if (identity := rules[written].merged_into[side]) != DROPPED:
                namespaces.setdefault(identity, []).extend(range(start, end))
            start = end
        for identity, members in namespaces.items():
            rule = rules[identity]
            members += list(_ngrams(members, rule.ngram, rule.skips))
            if self._recipe.sorts or len(members) > rule.limit:
                members[:] = self._distinct(members)[: rule.limit]
        return namespaces

    def _distinct(self, members: list[Any]) -> list[Any]:
        """Sort one namespace's features by hash and drop repeats, as ``--sort_features`` does."""
        source, mask, by_key = self._source, (1 << self._recipe.sort_bits) - 1, dict[int, Any]()
        for member in members:
            words = source.hashes[[*member] if isinstance(member, _Ngram) else [member]].tolist()
            key = functools.reduce(lambda left, right: left * NGRAM_PRIME + right, words) & mask
            by_key.setdefault(key, member)
        return [by_key[key] for key in sorted(by_key)]

    def _products(self, terms: str, namespaces: dict[int, list[Any]]) -> Iterator[tuple[Any, ...]]:
        if self._recipe.permutations or len(set(terms)) == len(terms):
            return itertools.product(*(namespaces.get(ord(term), ()) for term in terms))
        repeats = (
            itertools.combinations_with_replacement(namespaces.get(ord(term), ()), len(list(same)))
            for term, same in itertools.groupby(terms)
        )
        return (sum(parts, ()) for parts in itertools.product(*repeats))

    def describe(self, origin: Any) -> str:
        """Return a feature's name as VW writes it, such as ``user^ann*item^tea``."""
        if isinstance(origin, int):
            name = Name("", "Constant") if origin == _CONSTANT else self._name_of(origin)
        elif isinstance(origin, _Ngram):
            words = [self._name_of(position) for position in origin]
            name = Name(words[0].namespace, "^".join(word.name for word in words))
        else:
            return "*".join(map(self.describe, origin))
        prefix = name.namespace and f"{name.namespace}^"
        return prefix + name.name + (name.string_value and f"^{name.string_value}")


class _Rule(NamedTuple):
    """A `_Rule` has some fields of a row of `namespace_table`, which are faster to read here."""

    merged_into: list[int]
    ngram: int
    skips: int
    limit: int


@functools.lru_cache(maxsize=64)
def _rules(recipe: Recipe) -> list[_Rule]:
    table = namespace_table(recipe)
    return [*map(_Rule, *(table[field].tolist() for field in _Rule._fields))]


@functools.lru_cache(maxsize=256)
def _interactions(recipe: Recipe, present: frozenset[int]) -> list[str]:
    return recipe.expanded_interactions(present)


def _ngrams(words: list[int], longest: int, skips: int) -> Iterator[_Ngram]:
    for length in range(2, longest + 1):
        # Increasing offsets in lexicographic order are the gaps in lexicographic order.
        for offsets in itertools.combinations(
            range(1, min(length + skips, len(words))), length - 1
        ):
            yield from map(_Ngram, zip(words, *(words[offset:] for offset in offsets)))


class NameIndex:
    """A `NameIndex` maps each index in the weight table to the first feature name seen for it."""

    def __init__(self, slot_count: int) -> None:
        self.names: dict[int, str] = {}
        self._slot_mask = np.uint32(slot_count - 1)
        # Named slots, by their low bits. Few features get past this to the dict.
        self._recent = np.full(min(slot_count, _MOST_RECENT), -1)

    def add(self, expanded: Batch, namer: Namer, first_row: int = 0) -> None:
        """Record the names of the features in ``expanded`` whose weights have no name yet.

        ``expanded`` may cover only part of the batch that ``namer`` names, from ``first_row`` on.
        """
        slots: Array = expanded.hashes & self._slot_mask
        places = slots & np.uint32(len(self._recent) - 1)
        unknown = np.flatnonzero(self._recent[places] != slots)
        features = np.sort(unknown[np.unique(slots[unknown], return_index=True)[1]])
        self._recent[places[features]] = slots[features]
        features = features[[slot not in self.names for slot in slots[features].tolist()]]
        rows = owners_at(expanded.row_offsets, features)
        new_features = zip(
            rows.tolist(),
            (features - expanded.row_offsets[rows]).tolist(),
            slots[features].tolist(),
        )
        for row, in_row in itertools.groupby(new_features, key=lambda new: new[0]):
            origins = namer.origins(first_row + row // namer.rows_per_line)
            self.names.update((slot, namer.describe(origins[place])) for _, place, slot in in_row)
