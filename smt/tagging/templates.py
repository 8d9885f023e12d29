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
from features.hashing import INTERACTION_PRIME, hash_names
from features.kernels import Array, jit, kernel
from features.kernels.lanes import Lanes, Vector, lane_count, load, store
from learners.structured.sequence.lattice import padded_table
from smt.text.sentences import Sentences

#: The row of facts that stands for what lies beyond a sentence, and for an anchor not found.
OUTSIDE = 0
OFFSETS = ("-3", "-2", "-1", "0", "1", "2", "3")

_TERM = re.compile(r"(\w+)\[([-\w]+)\]")
_AT_ONCE = 16
_TOKENS = Lanes(np.uint32, _AT_ONCE)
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

    def fill(self, facts: Array, neighbours: Array, tokens: Array | None = None) -> Array:
        """Each template's hash at each token, from `find_neighbours` and a row of facts a word.

        If only some ``tokens`` are asked for, the other rows are left unset.
        """
        tokens = np.arange(len(neighbours)) if tokens is None else tokens
        hashes = np.empty((len(neighbours), len(self.seeds)), np.uint32)
        scratch = np.zeros((len(self.facts) + 1 + len(self.seeds)) * _AT_ONCE, np.uint32)
        _fill(self, facts, neighbours, tokens, scratch, hashes)
        return hashes


@jit
def hash_template(templates: Templates, template: int, values: Array, zeros: Vector) -> Vector:
    """One template for a token in each lane. ``values`` has such a vector for each term."""
    hashed = zeros + templates.seeds[template]
    for column in range(templates.members.shape[1]):
        term = templates.members[template, column]
        hashed = hashed * INTERACTION_PRIME ^ load(values, term * lane_count(zeros), zeros)
    return hashed


@kernel
def _fill(
    templates: Templates,
    facts: Array,
    neighbours: Array,
    tokens: Array,
    scratch: Array,
    hashes: Array,
) -> None:
    results = len(templates.facts) + 1  # In the scratch, they follow the terms and the filler.
    for start in range(0, len(tokens), _AT_ONCE):
        batch = tokens[start : start + _AT_ONCE]
        for lane in range(len(batch)):
            words = neighbours[batch[lane]]
            for term in range(len(templates.facts)):
                word = words[templates.places[term]]
                scratch[term * _AT_ONCE + lane] = facts[word, templates.facts[term]]
        for template in range(len(templates.seeds)):
            hashed = hash_template(templates, template, scratch, _TOKENS)
            store(scratch, (results + template) * _AT_ONCE, hashed)
        for lane in range(len(batch)):
            row = hashes[batch[lane]]
            for template in range(len(templates.seeds)):
                row[template] = scratch[(results + template) * _AT_ONCE + lane]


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
            for step in range(end - start if sides[anchor] else 0):
                token = start + step if sides[anchor] < 0 else end - 1 - step
                neighbours[token, 2 * _REACH + 1 + anchor] = nearest
                role = roles[words[token]] >> 2 * anchor
                nearest = words[token] if role & 1 else OUTSIDE if role & 2 else nearest


def find_neighbours(sentences: Sentences, roles: Array, sides: Sequence[int]) -> Array:
    """For each token, the word at each of `OFFSETS` and then at each anchor.

    An anchor's side is -1 for left, 1 for right, or 0 to skip it. A word's ``roles`` have two bits
    for each anchor: the lower if it is what the anchor looks for, the higher if it ends the search.
    """
    neighbours = np.empty((len(sentences.words), len(OFFSETS) + len(sides)), np.int32)
    _find_neighbours(sentences, roles, np.array(sides, np.int64), neighbours)
    return neighbours
