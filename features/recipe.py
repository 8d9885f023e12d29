"""This module holds the settings that make a model's features, such as n-grams and interactions."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from features.errors import InputError

# A namespace's id is one character. VW text gives each its first byte, as VW does.
DEFAULT_NAMESPACE = " "
WILDCARD = ":"
CONSTANT_ID, SHARED_ID, CANDIDATE_ID, AFFIX_ID, SPELLING_ID = 0x80, 0x82, 0x83, 0x84, 0x85
DICTIONARY_ID = 0x87
TERMS_ID = 0x81  # The features of a table's curves and pairs have this id, which nothing crosses.
#: These ids stand for whole names. No UTF-8 text starts with one of these bytes.
WHOLE_NAME_IDS = range(0x86, 0xC0)

MAX_ORDER = 32  # This limits the length of an interaction or an n-gram, and the number of skips.
MAX_INTERACTIONS = 1_000_000
_NO_LIMIT = (1 << 31) - 1


class Recipe(NamedTuple):
    """A `Recipe` holds a model's feature settings, in which each namespace is a one-byte id.

    The id is usually the name's first letter, as in VW. These fields mean what VW's flags of the
    same or a like name do: ``interactions``, ``ngrams``, ``skips``, ``affixes``, ``spelling``,
    ``ignore``, ``keep``, ``ignore_linear``, ``hash_all``, ``hash_seed``, ``constant``,
    ``chain_hash``, ``permutations``, ``duplicate_interactions``, ``redefinitions`` and
    ``dictionaries``. ``sorts`` is ``--sort_features``, and ``limits`` is ``--feature_limit``. VW
    has no flags like ``whole_names``, ``cross_shared``, ``sort_bits``, ``dictionary_texts`` and
    ``copies``; see their comments.

    >>> Recipe(interactions=("a:",)).expanded_interactions(b"ab")
    ['aa', 'ab']
    """

    interactions: tuple[str, ...] = ()
    whole_names: tuple[str, ...] = ()  # Namespaces kept apart from others with their first byte.
    ngrams: tuple[str, ...] = ()  # "2" for every namespace, or "a2".
    skips: tuple[str, ...] = ()
    affixes: str = ""  # As VW's --affix: "+3a,-2".
    spelling: str = ""
    ignore: str = ""
    keep: str = ""
    ignore_linear: str = ""
    hash_all: bool = False
    hash_seed: int = 0
    constant: bool = True
    permutations: bool = False
    duplicate_interactions: bool = False
    cross_shared: bool = False  # All of a group's shared features times all of a candidate's.
    redefinitions: tuple[str, ...] = ()  # As VW's --redefine: "n:=abc".
    sorts: bool = False
    limits: tuple[str, ...] = ()  # As `ngrams`.
    sort_bits: int = 32  # VW sorts features, also for `limits`, by the bits that -b keeps.
    dictionaries: tuple[str, ...] = ()  # As VW's --dictionary: "w:FILE".
    dictionary_texts: tuple[str, ...] = ()  # The files' contents, so that a model needs no files.
    chain_hash: bool = False
    copies: tuple[int, ...] = ()  # For a bandit on single lines: its actions, and its regressors.

    @property
    def rows_per_line(self) -> int:
        """Return how many expanded rows each line gives: one for each of its ``copies``."""
        return math.prod(self.copies)

    @classmethod
    def of(
        cls,
        interactions: Iterable[str | Sequence[str]] = (),
        ngrams: int = 1,
        skips: int = 0,
        constant: bool = True,
        namespaces: Iterable[str] | None = None,
    ) -> Recipe:
        """Build and check a recipe from the parameters of the Python API.

        An interaction is a tuple of names, such as ``("user", "item")``, or VW's first letters,
        such as ``"ui"``. ``namespaces`` lists the names in the data. VW would merge ``user`` and
        ``url``, which share a first letter; with n-grams or a wildcard, they are kept apart.
        """
        if isinstance(interactions, str):
            raise InputError("interactions must be a list, such as [('user', 'item')]")
        terms = [term if isinstance(term, str) else tuple(map(str, term)) for term in interactions]
        named = {name for term in terms if not isinstance(term, str) for name in term}
        if namespaces and (ngrams != 1 or WILDCARD in named):
            letters = collections.Counter(map(cls().namespace_id, namespaces))
            named |= {name for name in namespaces if letters[cls().namespace_id(name)] > 1}
        recipe = cls(
            whole_names=tuple(sorted(named - {"", WILDCARD})),
            ngrams=() if ngrams == 1 else (str(ngrams),),
            skips=(str(skips),) if skips else (),
            constant=bool(constant),
        )
        recipe.check()
        ids = (
            term if isinstance(term, str) else map(chr, map(recipe.namespace_id, term))
            for term in terms
        )
        recipe = recipe._replace(interactions=tuple(map("".join, ids)))
        recipe.check()
        return recipe

    def check(self) -> None:
        """Refuse settings that are malformed or past the limits."""
        for pattern in self.interactions:
            if not 2 <= len(pattern) <= MAX_ORDER:
                raise InputError(f"interaction '{pattern}' needs 2 to {MAX_ORDER} namespaces")
        if self.skips and not self.ngrams:
            raise InputError("--skips needs --ngram")
        if len(self.whole_names) > len(WHOLE_NAME_IDS):
            raise InputError(f"interactions can name at most {len(WHOLE_NAME_IDS)} namespaces")
        if not 0 <= self.hash_seed < 1 << 32:
            raise InputError("--hash_seed must be from 0 to 4294967295")
        ids = "".join((*self.interactions, self.spelling, self.ignore, self.keep))
        if max(ids + self.ignore_linear + self.affixes, default="") > "\xff":
            raise InputError("a namespace id must be one byte")
        per_namespace("--ngram", self.ngrams)
        per_namespace("--skips", self.skips)
        self.affix_rules(), self.renamed_ids(), self.feature_limits()
        if self.sorts and self.ngrams:
            raise InputError("--sort_features cannot go with --ngram, which needs the words' order")
        if not 1 <= self.sort_bits <= 32:
            raise InputError("a hash has 32 bits")
        if self.dictionaries and DICTIONARY_ID in WHOLE_NAME_IDS[: len(self.whole_names)]:
            raise InputError("--dictionary cannot go with interactions of whole names")

    def namespace_id(self, name: str) -> int:
        if name in self.whole_names:
            return WHOLE_NAME_IDS[self.whole_names.index(name)]
        if not name:
            return ord(DEFAULT_NAMESPACE)
        first = name.encode(errors="surrogateescape")[0]
        return self.renamed_ids()[first] if self.redefinitions else first

    def renamed_ids(self) -> list[int]:
        """Return a list that maps each of the 256 namespace ids to its id after ``--redefine``.

        As in VW, the default namespace is never renamed.
        """
        ids = list(range(256))
        for argument in self.redefinitions:
            new, is_sound, olds = argument.partition(":=")
            if not is_sound or len(new) > 1 or max(argument) > "\xff":
                raise InputError(
                    f"--redefine {argument}: write N:=S, where N is one letter or none"
                )
            for old in range(256) if WILDCARD in olds else map(ord, olds):
                ids[old] = ord(new or DEFAULT_NAMESPACE)
        return ids

    def feature_limits(self) -> list[int]:
        return per_namespace("--feature_limit", self.limits, _NO_LIMIT, _NO_LIMIT)

    def affix_rules(self) -> list[tuple[int, int]]:
        """Parse ``affixes`` into (namespace id, length) pairs, in the order in which they apply.

        A positive length means a prefix, and a negative length means a suffix.
        """
        rules = []
        for item in self.affixes.split(",") if self.affixes else ():
            match = re.fullmatch(r"([-+]?[1-7])([^|:]?)", item)
            if not match:
                raise InputError(f"--affix '{item}': write a length of 1 to 7, as in +3a or -2")
            rules.append((ord(match[2] or DEFAULT_NAMESPACE), int(match[1])))
        return rules[::-1]

    def expanded_interactions(self, present: Iterable[int]) -> list[str]:
        """Return the interactions in VW's order, expanding ``:`` to each id in ``present``."""
        if self.cross_shared:
            return [chr(SHARED_ID) + chr(CANDIDATE_ID)]
        whole = WHOLE_NAME_IDS[: len(self.whole_names) if self.dictionaries else None]
        choices = [chr(byte) for byte in sorted(present) if 0x20 <= byte <= 0x7E or byte in whole]
        patterns = self._tidy(self.interactions)
        filled = (self._fill_wildcards(pattern, choices) for pattern in patterns)
        expanded = list(itertools.islice(itertools.chain(*filled), MAX_INTERACTIONS + 1))
        if len(expanded) > MAX_INTERACTIONS:
            raise InputError(f"the wildcards make more than {MAX_INTERACTIONS:,} interactions")
        return self._tidy(expanded)

    def _fill_wildcards(self, pattern: str, choices: list[str]) -> Iterable[str]:
        count = pattern.count(WILDCARD)
        template = pattern.replace("%", "%%").replace(WILDCARD, "%s")
        if self.duplicate_interactions:
            return (template % chosen for chosen in itertools.product(choices, repeat=count))
        multisets = itertools.combinations_with_replacement(choices, count)
        return (template % (chosen if count <= 2 else chosen[::-1]) for chosen in multisets)

    def _tidy(self, interactions: Iterable[str]) -> list[str]:
        tidy, seen = [], set()
        for interaction in sorted(interactions, key=lambda ids: (len(ids), ids)):
            ascending = "".join(sorted(interaction))
            if self.duplicate_interactions or ascending not in seen:
                seen.add(ascending)
                has_repeats = len(set(interaction)) < len(interaction)
                tidy.append(ascending if has_repeats else interaction)
        return tidy


def per_namespace(
    flag: str, arguments: Iterable[str], default: int = 0, most: int = MAX_ORDER
) -> list[int]:
    """Parse the arguments of a flag such as ``--ngram`` into a number for each namespace id.

    The argument ``2`` sets all 256 ids, and ``a2`` sets only the namespace ``a``.
    """
    numbers = [default] * 256
    for argument in arguments:
        match = re.fullmatch(r"([^0-9]?)([0-9]+)", argument)
        if not match or match[1] > "\xff":
            word = re.fullmatch(r"([^0-9]).*?([0-9]+)", argument)
            example = f"{word[1]}{word[2]}" if word else "2"
            raise InputError(
                f"{flag} {argument}: write a number, after at most the namespace's first letter,"
                f" as in {flag} {example}"
            )
        if int(match[2]) > most:
            raise InputError(f"{flag} {argument}: the limit is {most}")
        for namespace in [ord(match[1])] if match[1] else range(256):
            numbers[namespace] = int(match[2])
    return numbers


def escaped(ids: str) -> str:
    """Return namespace ids as a flag's argument, with hex escapes for all but visible ASCII."""
    return re.sub(r"[^!-~]", lambda byte: f"\\x{ord(byte[0]):02x}", ids)
