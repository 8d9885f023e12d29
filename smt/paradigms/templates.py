"""Feature templates: facts about tokens, reached through links between tokens.

A template is a list of paths, such as ``"class governor.lemma"``. A path is any number of links,
then a fact: ``"verb.-1.lemma"`` is the lemma of the token before this token's verb. Every step is
one array operation over a whole chunk of sentences.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from features.hashing import hash_names, interact
from features.kernels import Array
from features.spans import owners_of

#: The symbol where a link finds nothing. Counts below it are their own symbols, so an array of
#: them is a fact as it stands.
NOWHERE = 64
_SCRAMBLE = np.uint32(0x9E3779B1)


class Symbols:
    """Strings as ids. Features use their hashes, so a model does not depend on the ids."""

    def __init__(self) -> None:
        self.texts = [*map(str, range(NOWHERE)), "<none>"]
        self._ids = {text: at for at, text in enumerate(self.texts)}
        self._hashes = np.empty(0, np.uint32)

    def ids(self, texts: Sequence[str]) -> Array:
        new = [text for text in dict.fromkeys(texts) if text not in self._ids]
        self._ids.update(zip(new, itertools.count(len(self.texts))))
        self.texts += new
        return np.fromiter(map(self._ids.__getitem__, texts), np.int32, len(texts))

    def spell(self, ids: Array) -> list[str]:
        return list(map(self.texts.__getitem__, ids.tolist()))

    @property
    def hashes(self) -> Array:
        if len(self._hashes) < len(self.texts):
            self._hashes = np.append(self._hashes, hash_names(self.texts[len(self._hashes) :]))
        return self._hashes


def listed(text: str) -> list[str]:
    """Templates that are written with commas between them."""
    return [template.strip() for template in text.split(",")]


def combined(*hashes: Array) -> Array:
    """One hash of several, element by element."""
    return functools.reduce(cast(Any, interact), hashes)


def slots_of(hashes: Array, size: int) -> Array:
    """Places in a table whose size is a power of two."""
    return np.ascontiguousarray(hashes) * _SCRAMBLE >> np.uint32(33 - size.bit_length())


def hash_templates(templates: Sequence[str], read: Callable[[str], Array], count: int) -> Array:
    """A table of ``count`` items by templates, given the hashes that each path leads to."""
    read = functools.cache(read)
    hashes = np.empty((len(templates), count), np.uint32)
    for row, template, seed in zip(hashes, templates, hash_names(templates)):
        row[:] = combined(np.array([seed]), *map(read, template.split()))
    return hashes.T


class Tokens:
    """A chunk of sentences, with named facts and links.

    Each array has one more entry than there are tokens: a link that finds nothing leads there.
    """

    def __init__(self, offsets: Array, symbols: Symbols) -> None:
        self.offsets, self.symbols = offsets, symbols
        self.nowhere = int(offsets[-1])
        self.positions = np.arange(self.nowhere + 1)
        self.sentence = np.append(owners_of(offsets), -1)
        self.facts: dict[str, Array] = {}
        self.links: dict[str, Array] = {}
        everywhere = np.ones(self.nowhere + 1, bool)
        for sign, step in (("-", self.before(everywhere)), ("+", self.after(everywhere))):
            self.links |= {f"{sign}1": step, f"{sign}2": step[step], f"{sign}3": step[step[step]]}

    def add_fact(self, name: str, symbols: Array) -> None:
        self.facts[name] = np.append(symbols[: self.nowhere], NOWHERE).astype(np.int32)

    def has(self, fact: str, *texts: str) -> Array:
        """Whether each token's fact is one of the texts."""
        return np.isin(self.facts[fact], self.symbols.ids(texts), kind="table")

    def before(self, wanted: Array, barrier: Array | None = None) -> Array:
        """A link to the nearest wanted token on the left, in the sentence and past no barrier."""
        stops = wanted if barrier is None else wanted | barrier
        found = np.maximum.accumulate(np.where(stops, self.positions, -1))
        return self._checked(np.append(-1, found[:-1]), wanted)

    def after(self, wanted: Array, barrier: Array | None = None) -> Array:
        """As `before`, on the right."""
        stops = wanted if barrier is None else wanted | barrier
        found = np.minimum.accumulate(np.where(stops, self.positions, self.nowhere)[::-1])[::-1]
        return self._checked(np.append(found[1:], self.nowhere), wanted)

    def _checked(self, found: Array, wanted: Array) -> Array:
        is_good = (found >= 0) & wanted[found] & (self.sentence[found] == self.sentence)
        return np.where(is_good, found, self.nowhere)

    def first_of(self, *links: Array) -> Array:
        """For each token, the first of the links that leads somewhere."""
        return np.select([link != self.nowhere for link in links], links, self.nowhere)

    def read(self, path: str, tokens: Array) -> Array:
        """The symbol at the end of a path from each of the tokens."""
        *links, fact = path.split(".")
        for link in links:
            tokens = self.links[link][tokens]
        return self.facts[fact][tokens]

    def hashed(self, templates: Sequence[str], tokens: Array) -> Array:
        """The hash of each template at each of the tokens: an array of tokens by templates."""
        hashes = self.symbols.hashes
        return hash_templates(templates, lambda path: hashes[self.read(path, tokens)], len(tokens))
