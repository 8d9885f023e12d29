"""Given categories as bit sets, and the candidates that have them.

A token's *constraint* is an int64 with a bit for each value that it may have, in each category
that is given. A category without bits is left to the model.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np

from features.errors import InputError
from features.hashing import hash_names
from features.kernels import Array
from features.spans import offsets_of, owners_of
from smt.languages import Language
from smt.morphology import CATEGORIES, GLUE, parse_tag
from smt.morphology.bits import AGREEING
from smt.paradigms.choices import Choices
from smt.paradigms.table import Paradigms
from smt.templates import Tokens

#: More facts of a lemma. Its onset may change the preposition before it, and verbs that differ only
#: in a prefix often govern alike.
_PARTS = {"onset": slice(2), **{f"suffix{size}": slice(-size, None) for size in (2, 4, 5, 6)}}


class Categories:
    """A language's categories. Of those that cannot all be had, the earlier ones are kept."""

    def __init__(self, language: Language) -> None:
        if (rules := language.category_rules()) is None:
            raise InputError(f"the categories of the language '{language.code}' are not known")
        self.rules, self.values = rules, {**CATEGORIES, **rules.categories}
        self.category_of = {it: name for name, values in self.values.items() for it in values}
        self._bits = {value: 1 << at for at, value in enumerate(self.category_of)}
        self.masks = {name: self.bits(values) for name, values in self.values.items()}
        self.of_tag = functools.cache(self._of_tag)

    def bits(self, values: Iterable[str]) -> int:
        return sum({self._bits.get(value, 0) for value in values})

    def spell(self, bits: int) -> str:
        return " or ".join(value for value, bit in self._bits.items() if bits & bit)

    def _of_tag(self, tag: str) -> int:
        fields = tag.partition(GLUE)[0].split(":")[1:]
        return self.bits([*fields, parse_tag(tag).person, *self.rules.implied(tag)])

    def narrowed(self, constraints: Array, offsets: Array, bits: Array) -> tuple[Array, Array]:
        """Which cells to keep, and the part of each constraint that no cell meets.

        Each constraint has a span of cells, whose tags have these ``bits``. None is left empty.
        """
        is_kept, unmet = np.ones(len(bits), bool), np.zeros_like(constraints)
        owners, used = owners_of(offsets), np.bitwise_or.reduce(constraints)
        shared = bits & constraints[owners]
        for mask in (it for it in self.masks.values() if it & used):
            fits = is_kept & (shared & mask != 0)
            is_met = np.logical_or.reduceat(fits, offsets[:-1])
            is_kept = np.where(is_met[owners], fits, is_kept)
            unmet |= constraints & mask * ~is_met
        return is_kept, unmet

    def of_tags(self, tags: Iterable[str]) -> Array:
        return np.fromiter(map(self.of_tag, tags), np.int64)

    def share(self, tokens: Tokens, constraints: Array, asked: Array) -> None:
        """Add to the constraints what those of agreeing words imply.

        ``asked`` also has what no candidate meets, such as the person of a past verb.
        """

        def may_be(value: str) -> Array:
            given = np.append(asked, 0) & self.masks[self.category_of[value]]
            return (given == 0) | (given & self._bits[value] != 0)

        agreements = self.rules.agreements(tokens, may_be)
        # Both ways, so that a verb reaches its subject's adjectives, and they the verb.
        for dependents, heads, names in agreements + agreements[::-1]:
            for mask in map(self.masks.__getitem__, names):
                for givers, takers in (dependents, heads), (heads, dependents):
                    is_open = (constraints[takers] & mask == 0) & (constraints[givers] & mask != 0)
                    constraints[takers[is_open]] |= constraints[givers[is_open]] & mask

    def unmet(self, constraints: Array, bits: Array) -> Array:
        """The part of each constraint that a tag with these ``bits`` does not meet."""
        return self.narrowed(constraints, np.arange(len(bits) + 1), bits)[1]


@functools.cache
def categories_of(language: Language) -> Categories:
    return Categories(language)


class ConstrainedChoices(Choices):
    """Choices among the candidates that meet the constraints, which are also facts of the tokens.

    A word stays in the chain even with one candidate left, so that its neighbours agree with it.
    With ``shares``, words that surely agree also take each other's constraints.
    """

    def __init__(
        self,
        paradigms: Paradigms,
        words: Array,
        offsets: Array,
        constraints: Array,
        shares: bool = False,
    ) -> None:
        super().__init__(paradigms, words, offsets)
        categories = categories_of(paradigms.language)
        distinct, which = np.unique(paradigms.word_facts["lemma"][words], return_inverse=True)
        lemmas = paradigms.spell(distinct)
        for name, letters in _PARTS.items():
            self.tokens.add_fact(name, hash_names(it[letters] for it in lemmas)[which])
        self.tokens.add_fact("cluster", hash_names(map(paradigms.rules.cluster, lemmas))[which])
        asked, constraints = constraints, constraints.copy()
        constraints[self.positions] &= ~self._keep(constraints)
        if shares and constraints.any():
            categories.share(self.tokens, constraints, asked)
            constraints[self.positions] &= ~self._keep(constraints)
        for name in AGREEING:
            self.tokens.add_fact(f"given_{name}", constraints & categories.masks[name])

    def _keep(self, constraints: Array) -> Array:
        """Drop candidates. Returns the part of each position's constraint that none could meet."""
        categories, cells = categories_of(self.paradigms.language), self.candidate_offsets
        bits, spans = categories.of_tags(self.paradigms.tags)[self.tags], cells[self.option_offsets]
        is_kept, unmet = categories.narrowed(constraints[self.positions], spans, bits)
        sizes = np.diff(offsets_of(is_kept)[cells])
        options = np.flatnonzero(sizes)
        self.tags, self.candidate_offsets = self.tags[is_kept], offsets_of(sizes[options])
        self.option_offsets = np.searchsorted(options, self.option_offsets)
        self.forms, self.option_tokens = self.forms[options], self.option_tokens[options]
        self.option_facts = {name: fact[options] for name, fact in self.option_facts.items()}
        return unmet
