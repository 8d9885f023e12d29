"""This module describes a word by its letters alone: its shape, its length and its affixes.

An `EditRule` records how one spelling becomes another, and can be applied to other words.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from features.hashing import hash_names
from features.kernels import Array
from smt.text.vocabulary import composed, lowered

_LONGEST_PREFIX, _SHORTEST_STEM = 5, 3


def shared_length(one: str, other: str) -> int:
    """Return the length of the common prefix of two words."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _lower(word: str) -> str:
    """Lower a word's case but keep its length. `str.lower` makes two letters of the Turkish İ."""
    return word.replace("İ", "i").lower()


class EditRule(NamedTuple):
    """An `EditRule` takes a prefix and an ending off a word, and adds a new ending.

    >>> EditRule.between("Nejlepšího", "lepší").apply("Nejnovějšího")
    'novější'
    """

    prefix: str
    old_ending: str
    new_ending: str
    lowers: bool

    @classmethod
    def between(cls, old: str, new: str) -> EditRule | None:
        """Return the rule that turns ``old`` into ``new``, or None if they share no stem."""
        lower, target = _lower(old), _lower(new)
        start, size = 0, shared_length(lower, target)
        for at in range(1, min(_LONGEST_PREFIX + 1, len(lower)) if size < _SHORTEST_STEM else 0):
            if (shared := shared_length(lower[at:], target)) >= max(_SHORTEST_STEM, size + 1):
                start, size = at, shared
        if not size:
            return None
        return cls(lower[:start], lower[start + size :], new[size:], new.islower() and old != lower)

    def apply(self, word: str) -> str | None:
        """Return the edited word, or None if the word lacks what the rule takes off."""
        lower, end = _lower(word), len(word) - len(self.old_ending)
        if end <= len(self.prefix) or not (
            lower.startswith(self.prefix) and lower.endswith(self.old_ending)
        ):
            return None
        stem = word[len(self.prefix) : end]
        return (_lower(stem) if self.lowers else stem) + self.new_ending


def cased_like(model: str, form: str) -> str:
    """Return a lower-case ``form`` in the letter case of ``model``, a lemma or a replaced word.

    >>> [cased_like(*pair) for pair in [("McCain", "mccaina"), ("KOT", "kota"), ("On", "jemu")]]
    ['McCaina', 'KOTA', 'Jemu']
    """
    if model.islower():
        return form
    if model.isupper() and len(model) > 1:
        stem, hyphen, ending = form.partition("-")  # As in PRL-u.
        return form.upper() if "-" in model else stem.upper() + hyphen + ending
    letters = (new.upper() if old.isupper() else new for old, new in zip(model, form))
    return "".join(letters) + form[len(model) :]


SPELLING_FACTS = (
    *("word", "shape", "length"),
    *(f"suffix{size}" for size in range(1, 6)),
    *(f"prefix{size}" for size in range(1, 5)),
)
_REPEATS = re.compile(r"(.)\1+")


class _Shapes(dict[int, str]):
    def __missing__(self, code: int) -> str:
        sign = chr(code)
        kinds = {"X": sign.isupper(), "x": sign.isalpha(), "0": sign.isdigit()}
        return self.setdefault(code, next(filter(kinds.get, kinds), sign))


_SHAPES = _Shapes()


def fold(word: str) -> str:
    """Return a word in lower case and with straight apostrophes, so its variants count as one."""
    return lowered(word).replace("’", "'")


def spelling_facts(words: Sequence[str]) -> Array:
    """Return a row for each word with the hashes of its form, shape, length and affixes."""
    folded = list(map(fold, words))
    outlines = [composed(word).translate(_SHAPES) for word in words]
    shapes = {outline: _REPEATS.sub(r"\1\1", outline)[:12] for outline in set(outlines)}
    columns = [folded, list(map(shapes.__getitem__, outlines))]
    columns.append([str(min(len(word), 12)) for word in folded])
    columns += [[word[-size:] for word in folded] for size in range(1, 6)]
    columns += [[word[:size] for word in folded] for size in range(1, 5)]
    return hash_names(chain.from_iterable(columns)).reshape(len(columns), -1).T
