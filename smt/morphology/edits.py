"""How one spelling becomes another, in a way that can be applied to other words."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

_LONGEST_PREFIX, _SHORTEST_STEM = 5, 3


def shared_length(one: str, other: str) -> int:
    """How many first letters two words have in common."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _lower(word: str) -> str:
    """Letter for letter, whereas `str.lower` makes two of the Turkish İ."""
    return word.replace("İ", "i").lower()


class EditRule(NamedTuple):
    """Take off a prefix and an ending, and add an ending.

    >>> EditRule.between("Nejlepšího", "lepší").apply("Nejnovějšího")
    'novější'
    """

    prefix: str
    old_ending: str
    new_ending: str
    lowers: bool

    @classmethod
    def between(cls, old: str, new: str) -> EditRule | None:
        """None if the two have no stem in common."""
        lower, target = _lower(old), _lower(new)
        start, size = 0, shared_length(lower, target)
        for at in range(1, min(_LONGEST_PREFIX + 1, len(lower)) if size < _SHORTEST_STEM else 0):
            if (shared := shared_length(lower[at:], target)) >= max(_SHORTEST_STEM, size + 1):
                start, size = at, shared
        if not size:
            return None
        return cls(lower[:start], lower[start + size :], new[size:], new.islower() and old != lower)

    def apply(self, word: str) -> str | None:
        """None if the word lacks what the rule takes off."""
        lower, end = _lower(word), len(word) - len(self.old_ending)
        if end <= len(self.prefix) or not (
            lower.startswith(self.prefix) and lower.endswith(self.old_ending)
        ):
            return None
        stem = word[len(self.prefix) : end]
        return (_lower(stem) if self.lowers else stem) + self.new_ending
