"""Feature templates, such as ``"word[-1] suffix3[0]"``, and the kernel that fills them in.

A term is a fact about the word at a place. A place is an offset from the token, or an *anchor*:
the nearest word of some kind, such as the verb to the left. Models store their templates.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from features.errors import InputError
from features.hashing import hash_names, interact
from features.kernels import Array, jit, kernel
from learners.structured.sequence.lattice import padded_table
from smt.nbest import Sentences

#: The row of facts that stands for what lies beyond a sentence, and for an anchor not found.
OUTSIDE = 0
OFFSETS = ("-3", "-2", "-1", "0", "1", "2", "3")

_TERM = re.compile(r"(\w+)\[([-\w]+)\]")
_REACH = len(OFFSETS) // 2


class Templates(NamedTuple):
    seeds: Array  # uint32 (templates,)
    members: Array  # int32 (templates, any), terms; one past the last fills unused places
    facts: Array  # int32 (terms,)
    places: Array  # int32 (terms,)

    @classmethod
    def of(cls, templates: Sequence[str], facts: Sequence[str], places: Sequence[str]) -> Templates:
        """Anything in a template but its terms only serves to tell it from the others."""
        found = [_TERM.findall(template) for template in templates]
        terms = list(dict.fromkeys(term for each in found for term in each))
        for fact, place in terms:
            if fact not in facts or place not in places:
                raise InputError(f"a feature uses {fact}[{place}], which is unknown")
        members = [list(map(terms.index, each)) for each in found]
        return cls(
            hash_names(templates),
            padded_table(members, np.int32, len(terms)),
            np.array([facts.index(fact) for fact, _ in terms], np.int32),
            np.array([places.index(place) for _, place in terms], np.int32),
        )

    def fill(self, facts: Array, neighbours: Array) -> Array:
        """Each template's hash at each token, from `find_neighbours` and a row of facts a word."""
        hashes = np.empty((len(neighbours), len(self.seeds)), np.uint32)
        _fill(self, facts, neighbours, np.zeros(len(self.facts) + 1, np.uint32), hashes)
        return hashes


@jit
def fill_one(templates: Templates, values: Array, hashes: Array) -> None:
    """Hash each template, given the value of each term."""
    for template in range(len(templates.seeds)):
        hashed = templates.seeds[template]
        for column in range(templates.members.shape[1]):
            hashed = interact(hashed, values[templates.members[template, column]])
        hashes[template] = hashed


@kernel
def _fill(
    templates: Templates, facts: Array, neighbours: Array, values: Array, hashes: Array
) -> None:
    for token in range(len(neighbours)):
        for term in range(len(templates.facts)):
            values[term] = facts[neighbours[token, templates.places[term]], templates.facts[term]]
        fill_one(templates, values, hashes[token])


@kernel
def _find_neighbours(sentences: Sentences, roles: Array, sides: Array, neighbours: Array) -> None:
    words, offsets = sentences
    for sentence in range(len(offsets) - 1):
        start, end = offsets[sentence], offsets[sentence + 1]
        for token in range(start, end):
            for place in range(2 * _REACH + 1):
                other = token + place - _REACH
                neighbours[token, place] = words[other] if start <= other < end else OUTSIDE
        for anchor in range(len(sides)):
            nearest = OUTSIDE
            for step in range(end - start):
                token = start + step if sides[anchor] < 0 else end - 1 - step
                neighbours[token, 2 * _REACH + 1 + anchor] = nearest
                role = roles[words[token]] >> 2 * anchor
                nearest = words[token] if role & 1 else OUTSIDE if role & 2 else nearest


def find_neighbours(sentences: Sentences, roles: Array, sides: Sequence[int]) -> Array:
    """For each token, the word at each of `OFFSETS` and then at each anchor.

    An anchor looks left if its side is negative. A word's ``roles`` have two bits for each
    anchor: the lower if it is what the anchor looks for, the higher if it ends the search.
    """
    neighbours = np.empty((len(sentences.words), len(OFFSETS) + len(sides)), np.int32)
    _find_neighbours(sentences, roles, np.array(sides, np.int64), neighbours)
    return neighbours
