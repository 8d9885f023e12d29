"""The kernel that hashes templates: from a template's seed, it chains the value of each term."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import INTERACTION_PRIME
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_count, load, store
from features.spans import offsets_of
from smt.templates.notation import ZERO, Term, parse_template

_AT_ONCE = 16
_TOKENS = Lanes(np.uint32, _AT_ONCE)


class TemplatePlan(NamedTuple):
    """Templates for kernels."""

    seeds: Array  # uint32
    offsets: Array  # int64, each template's span of members
    members: Array  # int32, numbers of terms; one past the last stands for `ZERO`
    facts: Array  # int32, each term's column in a table of facts
    places: Array  # int32, and in a table of places


class TemplateSet:
    """Templates that are hashed together. ``prefix`` keeps them apart from others of the same text.

    >>> templates = TemplateSet(["word", "word[-1] word"])
    >>> templates.terms
    [Term(fact='word', place='0'), Term(fact='word', place='-1')]
    >>> templates.hash_columns(lambda term: np.array([7, 8, 7]), 3).shape
    (3, 2)
    """

    def __init__(self, templates: Sequence[str], prefix: str = "") -> None:
        parsed = [parse_template(template, prefix) for template in templates]
        members = [term for terms, _ in parsed for term in terms]
        #: Each template's terms, and the distinct ones of all.
        self.terms_of = [terms for terms, _ in parsed]
        self.terms = [term for term in dict.fromkeys(members) if term.fact != ZERO]
        numbers = {term: at for at, term in enumerate(self.terms)}
        self._by_column = TemplatePlan(
            np.array([seed for _, seed in parsed], np.uint32),
            offsets_of([len(terms) for terms in self.terms_of]),
            np.array([numbers.get(term, len(numbers)) for term in members], np.int32),
            np.arange(len(numbers), dtype=np.int32),
            np.zeros(len(numbers), np.int32),
        )

    def plan(self, facts: Sequence[str], places: Sequence[str]) -> TemplatePlan:
        """For `hash_tables` and `hash_template`, given the names of the tables' columns."""
        for fact, place in self.terms:
            if fact not in facts or place not in places:
                raise InputError(f"a feature uses {fact}[{place}], which is unknown")
        return self._by_column._replace(
            facts=np.array([facts.index(term.fact) for term in self.terms], np.int32),
            places=np.array([places.index(term.place) for term in self.terms], np.int32),
        )

    def hash_columns(self, read: Callable[[Term], Array], count: int) -> Array:
        """The hashes of ``count`` items by templates, given each term's value for each item."""
        columns = np.zeros((len(self.terms), count + _AT_ONCE), np.uint32)
        for column, term in zip(columns, self.terms):
            column[:count] = read(term)
        hashes = np.empty((count, len(self.terms_of)), np.uint32)
        _hash_columns(self._by_column, columns, _scratch(self._by_column), hashes)
        return hashes


@functools.lru_cache(maxsize=256)
def template_set(*templates: str, prefix: str = "") -> TemplateSet:
    """The `TemplateSet` of these ``templates`` and this ``prefix``, parsed only once.

    >>> template_set("word") is template_set("word")
    True
    """
    return TemplateSet(templates, prefix)


def hash_tables(
    plan: TemplatePlan, facts: Array, places: Array, tokens: Array | None = None
) -> Array:
    """As `hash_columns`, where ``places[token, place]`` is a row of ``facts``, such as a word's.

    If only some ``tokens`` are asked for, the other rows are left unset.

    >>> plan, facts = TemplateSet(["word"]).plan(["word"], ["0"]), np.array([[7]], np.uint32)
    >>> hash_tables(plan, facts, np.zeros((3, 1), np.int32)).shape
    (3, 1)
    """
    tokens = np.arange(len(places)) if tokens is None else tokens
    hashes = np.empty((len(places), len(plan.seeds)), np.uint32)
    _hash_tables(plan, facts, places, tokens, _scratch(plan), hashes)
    return hashes


def _scratch(plan: TemplatePlan) -> Array:
    """A vector for each term, one of zeros, and one for each template's result."""
    return np.zeros((len(plan.facts) + 1 + len(plan.seeds)) * _AT_ONCE, np.uint32)


@jit
def hash_template(plan: TemplatePlan, template: int, values: Array, zeros: Vector) -> Vector:
    """One template for a token in each lane. ``values`` has such a vector for each term."""
    hashed = zeros + plan.seeds[template]
    for member in range(plan.offsets[template], plan.offsets[template + 1]):
        value = load(values, plan.members[member] * lane_count(zeros), zeros)
        hashed = hashed * INTERACTION_PRIME ^ value
    return hashed


@jit
def _hash_scratch(plan: TemplatePlan, scratch: Array) -> None:
    for template in range(len(plan.seeds)):
        hashed = hash_template(plan, template, scratch, _TOKENS)
        store(scratch, (len(plan.facts) + 1 + template) * _AT_ONCE, hashed)


@jit
def _copy_lane(plan: TemplatePlan, scratch: Array, lane: int, row: Array) -> None:
    for template in range(len(plan.seeds)):
        row[template] = scratch[(len(plan.facts) + 1 + template) * _AT_ONCE + lane]


@kernel
def _hash_columns(plan: TemplatePlan, columns: Array, scratch: Array, hashes: Array) -> None:
    for start in range(0, len(hashes), _AT_ONCE):
        for term in range(len(columns)):
            store(scratch, term * _AT_ONCE, load(columns[term], start, _TOKENS))
        _hash_scratch(plan, scratch)
        for lane in range(min(_AT_ONCE, len(hashes) - start)):
            _copy_lane(plan, scratch, lane, hashes[start + lane])


@kernel
def _hash_tables(
    plan: TemplatePlan, facts: Array, places: Array, tokens: Array, scratch: Array, hashes: Array
) -> None:
    for start in range(0, len(tokens), _AT_ONCE):
        batch = tokens[start : start + _AT_ONCE]
        for lane in range(len(batch)):
            rows = places[batch[lane]]
            for term in range(len(plan.facts)):
                scratch[term * _AT_ONCE + lane] = facts[rows[plan.places[term]], plan.facts[term]]
        _hash_scratch(plan, scratch)
        for lane in range(len(batch)):
            _copy_lane(plan, scratch, lane, hashes[batch[lane]])
