"""Sentences with named facts and links, each of which is one array over all their tokens."""

from __future__ import annotations

import functools

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array
from features.spans import owners_of
from smt.templates.links import BARRIER, WANTED, follow_links
from smt.templates.notation import HERE, Term


@functools.cache
def _hashes(texts: tuple[str, ...]) -> list[int]:
    return hash_names(texts).tolist()


class Tokens:
    """Facts are hashes or small numbers, and links are places among the tokens.

    Each array has one more entry than there are tokens. A link that finds nothing leads there,
    where every fact is ``outside``.

    >>> tokens = Tokens(np.array([0, 3]), outside=0)
    >>> tokens.add_fact("word", hash_names(["nie", "mam", "kota"]))
    >>> tokens.links["negation"] = tokens.before(tokens.has("word", "nie"))
    >>> tokens.follow("negation.1").tolist()
    [3, 1, 1, 3]
    """

    def __init__(self, offsets: Array, outside: int) -> None:
        self.offsets, self.outside, self.nowhere = offsets, outside, int(offsets[-1])
        self.positions = np.arange(self.nowhere + 1, dtype=np.int32)
        self.facts: dict[str, Array] = {}
        self.links: dict[str, Array] = {HERE: self.positions}

    @functools.cached_property
    def sentence(self) -> Array:
        """Each token's sentence; -1 for nowhere."""
        return np.append(owners_of(self.offsets), -1)

    def add_fact(self, name: str, values: Array) -> None:
        fact = self.facts[name] = np.empty(self.nowhere + 1, np.uint32)
        fact[:-1], fact[-1] = values[: self.nowhere], self.outside

    def has(self, fact: str, *texts: str) -> Array:
        """Whether each token's fact is the hash of one of the texts."""
        found = np.zeros(self.nowhere + 1, bool)
        for hashed in _hashes(texts):
            found |= self.facts[fact] == hashed
        return found

    def before(self, wanted: Array, barrier: Array | None = None) -> Array:
        """A link to the nearest wanted token on the left, in the sentence and past no barrier."""
        return self._nearest(-1, wanted, barrier)

    def after(self, wanted: Array, barrier: Array | None = None) -> Array:
        """As `before`, on the right."""
        return self._nearest(1, wanted, barrier)

    def first_of(self, *links: Array) -> Array:
        """For each token, the first of the links that leads somewhere."""
        return np.select([link != self.nowhere for link in links], links, self.nowhere)

    def follow(self, place: str) -> Array:
        """Where a path of links leads from each token."""
        if place not in self.links:
            path, dot, last = place.rpartition(".")
            if dot:  # Not kept, since a link on the way may yet be replaced.
                return self.follow(last).take(self.follow(path))
            if not place.removeprefix("-").isdecimal():
                raise InputError(f"a feature uses the link '{place}', which is unknown")
            self.links[place] = self._link(steps=[int(place)])
        return self.links[place]

    def read(self, term: Term, tokens: Array) -> Array:
        """A term's value for some tokens."""
        for link in () if term.place == HERE else term.place.split("."):
            tokens = self.follow(link).take(tokens)
        return self.facts[term.fact].take(tokens)

    def _nearest(self, side: int, wanted: Array, barrier: Array | None) -> Array:
        roles = wanted.view(np.int8) * np.int8(WANTED)
        if barrier is not None:
            roles |= barrier.view(np.int8) * np.int8(BARRIER)
        return self._link(sides=[side], roles=roles)

    def _link(self, **search: Array | list[int]) -> Array:
        link = follow_links(self.positions, self.offsets, self.nowhere, **search).ravel()  # type: ignore[arg-type]
        link[-1] = self.nowhere
        return link
